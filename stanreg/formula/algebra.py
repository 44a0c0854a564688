"""R's term algebra: what `+ - * : / ^ %in% .` mean on the right of a formula."""

import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from stanreg.core.errors import FormulaError, LimitError
from stanreg.core.limits import MAX_EXPANSION_STEPS, MAX_TERMS
from stanreg.formula.nodes import Binary, Literal, Name, Node, Paren, Unary, chain, deparse, unchain

OPERATORS = ("+", "-", "*", ":", "/", "^", "%in%")

# An ordered set of terms. A term is an integer with one bit for each of its factors.
_TermSet = dict[int, None]


@dataclass(frozen=True)
class Terms:
    """An expanded right-hand side: each term is a tuple of factors, all in R's order."""

    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    #: Cell-mean coding: without an intercept, the first factor gets a column for every level.
    cmc: bool = True

    def text(self) -> str:
        """A right-hand side, without the `~`, that expands to these terms."""
        labels = [":".join(map(_factor_text, term)) for term in self.terms]
        return " + ".join(labels if self.intercept else ["0", *labels]) or "1"


def _factor_text(node: Node) -> str:
    return deparse(Paren(node) if isinstance(node, Binary | Unary) else node)


def is_bar(node: Node) -> bool:
    """Whether a factor is a group-level term, `x | g` or `x || g`."""
    return isinstance(node, Binary) and node.op in ("|", "||")


def expand(rhs: Node, dot: Sequence[str] = ()) -> Terms:
    """Expand a right-hand side. Calls and bars are atomic factors; `.` stands for the columns in `dot`."""
    expansion = _Expansion(dot)
    masks = sorted(expansion.terms(rhs, adding=True), key=int.bit_count)
    factors = list(expansion.bits)
    return Terms(expansion.intercept, tuple(tuple(factors[i] for i in _positions(mask)) for mask in masks))


def _positions(mask: int) -> Iterable[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class _Expansion:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.intercept = True
        self.bits: dict[Node, int] = {}
        self.steps = 0

    def terms(self, node: Node, adding: bool) -> _TermSet:
        """The terms of a node. `adding` is false under a minus sign, where 0 and 1 swap meanings."""
        match node:
            case Paren(inner) | Unary("+", inner):
                return self.terms(inner, adding)
            case Unary("-", inner):
                self.terms(inner, not adding)
                return {}
            case Literal(value):
                if value not in (0, 1):
                    raise FormulaError(
                        f"{deparse(node)} is not a term. Write arithmetic inside I(), as in I(2 * x), "
                        "and an unusual column name in backquotes."
                    )
                self.intercept = bool(value) == adding
                return {}
            case Name("."):
                if not self.dot:
                    raise FormulaError("'.' stands for no column here. Name the predictors.")
                columns = dict.fromkeys(self.factor(Name(name)) for name in self.dot)
                return self.checked(columns, steps=len(columns))
            case Name("NULL"):
                return {}
            case Unary("~") | Binary("~" | "="):
                raise FormulaError(f"{deparse(node)} is not a term. Write a formula as 'y ~ x + z'.")
            case Binary(op) if op in OPERATORS:
                first, links = chain(node)
                # Whatever lies under another operator, as in `x %% 2 + z`, is one factor.
                start = max((i + 1 for i, (op, _) in enumerate(links) if op not in OPERATORS), default=0)
                terms = self.terms(unchain(first, links[:start]), adding)
                for op, right in links[start:]:
                    terms = self.checked(self.apply(op, terms, right, adding))
                return terms
        return {self.factor(node): None}

    def factor(self, node: Node) -> int:
        self.checked(self.bits)
        return self.bits.setdefault(node, 1 << len(self.bits))

    def apply(self, op: str, left: _TermSet, operand: Node, adding: bool) -> _TermSet:
        if op == "^":
            return self.power(left, operand)
        right = self.terms(operand, adding != (op == "-"))
        if op == "+":
            left.update(right)
            return left
        if op == "-":
            for term in right:
                left.pop(term, None)
            return left
        if not left and op in ("*", "/"):
            raise FormulaError(
                f"No term stands before '{op} {deparse(operand)}'. Put arithmetic in I(), as in I(1/x)."
            )
        if op == "%in%":
            return self.product(left, [reduce(operator.or_, right, 0)])
        if op == "/":
            return left | self.product([reduce(operator.or_, left)], right)
        return self.product(left, right) if op == ":" else left | right | self.product(left, right)

    def power(self, base: _TermSet, exponent: Node) -> _TermSet:
        value = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(value, float) or not value.is_integer() or value < 1:
            raise FormulaError(
                f"'^{deparse(exponent)}' must give the order of interactions, as in (a + b + c)^2. "
                "Write a power inside I(), as in I(x^0.5)."
            )
        terms = base
        for _ in range(min(int(value) - 1, len(base))):
            terms = self.product(base, terms)
        return terms

    def product(self, left: Iterable[int], right: Collection[int]) -> _TermSet:
        terms: _TermSet = {}
        for a in left:
            terms.update(dict.fromkeys(a | b for b in right))
            self.checked(terms, steps=len(right))
        return terms

    def checked(self, terms: dict, steps: int = 0) -> dict:
        self.steps += steps
        if len(terms) > MAX_TERMS or self.steps > MAX_EXPANSION_STEPS:
            raise LimitError(
                f"The formula is too large to expand; the limit is {MAX_TERMS:,} terms. "
                "Use fewer predictors or interactions of a lower order."
            )
        return terms
