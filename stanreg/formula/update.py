"""R's `update()` for formulas."""

from stanreg.core.errors import FormulaError, warn
from stanreg.formula.algebra import Terms, expand, is_bar
from stanreg.formula.nodes import Binary, Call, Name, Node, Paren, Unary, chain, deparse, unchain, variables
from stanreg.formula.parse import parse

_DOT = Name(".")


def sides(formula: str) -> tuple[Node | None, Node]:
    """The left side of a formula, if it has one, and its right side."""
    match parse(formula):
        case Binary("~", left, right):
            return left, right
        case Unary("~", right):
            return None, right
    raise FormulaError(f"{formula[:200]!r} is not a formula. Write one with '~', as in 'y ~ x'.")


def update_formula(old: str, new: str, nonlinear: bool = False) -> str:
    """The formula `new`, with each `.` standing for the same side of `old`.

    A `nonlinear` right side is arithmetic: the dot stands for the whole curve, and nothing is simplified.
    """
    old_left, old_right = sides(old)
    left, right = sides(new)
    left = _response(old_left, left or _DOT)
    updated = _substitute(right, old_right)
    # Only a changed sum of terms is simplified, and not one that holds the data's own dot.
    simplify = not nonlinear and right != _DOT and "." in variables(right) and "." not in variables(old_right)
    if simplify:
        _check_removals(right, old_right)
        text = expand(updated).text()
    else:
        text = deparse(updated)
    return f"~{text}" if left is None else f"{deparse(left)} ~ {text}"


def _check_removals(new: Node, old: Node) -> None:
    """Warn of removing a term that the formula lacks, which would refit the old model."""
    first, links = chain(new)
    removed = [term for op, node in links if op == "-" for term in expand(_substitute(node, old)).terms]
    before = expand(_substitute(unchain(first, [link for link in links if link[0] != "-"]), old))
    present = set(map(frozenset, before.terms))
    if absent := tuple(term for term in removed if frozenset(term) not in present):
        warn(
            f"The formula has no term {Terms(True, absent).text()} to remove. Its terms are {before.text()}."
        )


def _response(old: Node | None, new: Node) -> Node | None:
    """In `log(.) ~ .`, the dot is the response alone, and additions such as `| weights(w)` stay."""
    if new == _DOT:
        return old
    if "." not in variables(new):
        return new
    if old is None:
        raise FormulaError(f"The old formula has no response for the '.' in {deparse(new)}. Name one.")
    if not (isinstance(old, Binary) and is_bar(old)):
        return _substitute(new, old)
    if isinstance(new, Binary) and is_bar(new):
        return Binary("|", _substitute(new.left, old.left), _substitute(new.right, old.right))
    return Binary("|", _substitute(new, old.left), old.right)


def _substitute(node: Node, value: Node) -> Node:
    match node:
        case Name("."):
            return value
        case Paren(inner):
            return Paren(_substitute(inner, value))
        case Unary(op, operand):
            return Unary(op, _substitute(operand, value))
        case Call(name, args, kwargs):
            named = tuple((key, _substitute(arg, value)) for key, arg in kwargs)
            return Call(name, tuple(_substitute(arg, value) for arg in args), named)
        case Binary():
            first, links = chain(node)
            return unchain(_substitute(first, value), [(op, _substitute(arg, value)) for op, arg in links])
    return node
