"""From text to an expression tree."""

from stanreg.core.errors import FormulaError, LimitError
from stanreg.core.limits import MAX_FORMULA_LENGTH
from stanreg.formula.nodes import Node


def parse(text: str) -> Node:
    """Read a formula, prior or hypothesis with R's tokens and precedence."""
    from stanreg.formula.grammar import RParser  # formulae is slow to import

    if not isinstance(text, str):
        raise FormulaError(f"A formula is a string such as 'y ~ x', not a {type(text).__name__}.")
    if not text.strip():
        raise FormulaError("The formula is empty. Write one such as 'y ~ x'.")
    if len(text) > MAX_FORMULA_LENGTH:
        raise LimitError(
            f"The text has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}. "
            "In a formula, write '.' for all other columns."
        )
    return RParser(text).parse()
