"""`bf` and `mvbf`: the formulas of a model, held as text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from stanreg.core.arguments import entry_point
from stanreg.core.errors import FormulaError, choose
from stanreg.formula.nodes import Name, Node, deparse, summands
from stanreg.formula.update import sides


def both_sides(text: str) -> tuple[Node, Node]:
    """The two sides of a formula that must have both."""
    left, right = sides(text)
    if left is None:
        raise FormulaError(f"{text!r} needs a left side, as in 'y ~ x'.")
    return left, right


@dataclass(frozen=True)
class Formula:
    """The formulas of one response. Make it with `bf`."""

    main: str
    further: tuple[str, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)
    nl: bool = False
    rescor: bool | None = None
    family: Any = None
    center: bool = True
    cmc: bool | None = None
    mecor: bool | None = None

    def by_parameter(self) -> dict[str, Node]:
        """The right side of each further formula, by the parameter that it predicts."""
        found: dict[str, Node] = {}
        for text in self.further:
            left, right = both_sides(text)
            for target in summands(left):
                if not isinstance(target, Name):
                    raise FormulaError(
                        f"The left side of {text!r} must name a parameter, not {deparse(target)!r}. "
                        "For a second response, use mvbf()."
                    )
                if target.name in found or target.name in self.fixed:
                    raise FormulaError(f"{target.name!r} is given twice. Keep one formula or one value.")
                found[target.name] = right
        return found

    def lines(self) -> list[str]:
        return [self.main, *self.further, *(f"{name} = {value:g}" for name, value in self.fixed.items())]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __add__(self, other: "Formula | Formulas") -> "Formulas":
        return mvbf(self, other)


@dataclass(frozen=True)
class Formulas:
    """The formulas of several responses. Make it with `mvbf`."""

    responses: tuple[Formula, ...]
    rescor: bool | None = None

    def lines(self) -> list[str]:
        return [line for response in self.responses for line in response.lines()]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __add__(self, other: "Formula | Formulas") -> "Formulas":
        return mvbf(self, other)


def bf(
    formula: str,
    *further: str,
    nl: bool = False,
    rescor: bool | None = None,
    family: Any = None,
    center: bool = True,
    cmc: bool | None = None,
    mecor: bool | None = None,
    **fixed: float,
) -> Formula:
    """Describe a response with several formulas, as in `bf("y ~ x", "sigma ~ z")`.

    Args:
        formula: The formula of the response.
        further: Formulas of other parameters; `"a + b ~ 1"` gives two the same one.
        nl: Read the first formula as arithmetic over data and the parameters of the others.
        rescor: For `mvbind()` responses, whether their residuals are correlated.
        family: This response's family, which overrides the model's.
        center: Put the intercept's prior at the predictors' means, as brms does.
        cmc: Cell-mean coding: whether `0 + f` gives every level of a factor a column. False leaves out the
            first formula's reference level. By default only an ordinal family's `disc` leaves it out, since
            the thresholds set its scale; True keeps every level there too.
        mecor: Whether the true values of the model's `me()` terms are correlated, as they are by default.
        fixed: Parameters held at a value, as in `quantile=0.25`.

    Returns:
        A formula for `brm` or `Model`.

    Examples:
        >>> import stanreg
        >>> print(stanreg.bf("y ~ x", "sigma ~ z"))
        y ~ x
        sigma ~ z
    """
    for text in (formula, *further):
        if not isinstance(text, str):
            raise FormulaError(f"A formula is text such as 'y ~ x', not {type(text).__name__}.")
        both_sides(text)
    choose("cmc", cmc, (None, True, False))
    choose("mecor", mecor, (None, True, False))
    if "decomp" in fixed:
        raise FormulaError("Leave out decomp=: the warm-up already adapts to correlated predictors.")
    for name, value in fixed.items():
        if not isinstance(value, Real) or value != value:
            raise FormulaError(
                f"bf() fixes {name!r} at a number, not at {value!r}. To predict it, add '{name} ~ x'."
            )
    values = {name: float(value) for name, value in fixed.items()}
    return Formula(formula, further, values, nl, rescor, family, center, cmc, mecor=mecor)


@entry_point
def mvbf(*formulas: str | Formula | Formulas, rescor: bool | None = None) -> Formulas:
    """Join the formulas of several responses into one multivariate model.

    Residuals are correlated by default if all responses are `gaussian`, or all `student`.

    Args:
        formulas: For each response, text or what `bf` returns.
        rescor: Whether the residuals are correlated.

    Returns:
        A formula for `brm` or `Model`.

    Examples:
        >>> import stanreg
        >>> print(stanreg.mvbf("y1 ~ x", "y2 ~ z", rescor=False))
        y1 ~ x
        y2 ~ z
    """
    responses: list[Formula] = []
    for given in formulas:
        formula = given if isinstance(given, Formula | Formulas) else bf(given)
        responses.extend(formula.responses if isinstance(formula, Formulas) else [formula])
        rescor = formula.rescor if rescor is None else rescor
    if not responses:
        raise FormulaError("mvbf() needs at least one formula.")
    return Formulas(tuple(responses), rescor)
