"""`bf`, `mvbf`, `lf` and `nlf`: the formulas of a model, held as text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Any, overload

from stanreg.core.arguments import entry_point
from stanreg.core.errors import FormulaError, choose, listing, suggestion
from stanreg.formula.nodes import Binary, Name, Node, deparse, summands, variables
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
    #: The parameters whose further formulas are non-linear.
    curves: tuple[str, ...] = ()
    #: `center` and `cmc` of single parameters.
    centers: Mapping[str, bool] = field(default_factory=dict)
    cmcs: Mapping[str, bool] = field(default_factory=dict)
    #: Parameters that are the same as another: that of another nest, or of a mixture's other component.
    equal: Mapping[str, str] = field(default_factory=dict)

    def by_parameter(self) -> dict[str, Node]:
        """The right side of each further formula, by the parameter that it predicts."""
        right_sides: dict[str, Node] = {}
        for text in self.further:
            left, right = both_sides(text)
            for target in summands(left):
                if not isinstance(target, Name):
                    raise FormulaError(
                        f"The left side of {text!r} must name a parameter, not {deparse(target)!r}. "
                        "For a second response, use mvbf()."
                    )
                if target.name in right_sides or target.name in {*self.fixed, *self.equal}:
                    raise FormulaError(f"{target.name!r} is given twice. Keep one formula or one value.")
                right_sides[target.name] = right
        return right_sides

    def curve_sides(self) -> dict[str, Node]:
        """The right side of each non-linear formula by its parameter, which is "" for the response's own."""
        main = {"": both_sides(self.main)[1]} if self.nl else {}
        return main | {name: right for name, right in self.by_parameter().items() if name in self.curves}

    def nonlinear_parameters(self) -> list[str]:
        """The parameters that non-linear formulas use, each after those that its own formula uses."""
        parameters = list(self.by_parameter())
        needs = {
            curve: [name for name in parameters if name in variables(right)]
            for curve, right in self.curve_sides().items()
        }
        named = [name for name in parameters if any(name in needed for needed in needs.values())]
        try:
            return list(TopologicalSorter({name: needs.get(name, ()) for name in named}).static_order())
        except CycleError as error:
            circle = listing(dict.fromkeys(error.args[1]))
            raise FormulaError(
                f"The formulas of {circle} need their own results. Break the circle."
            ) from None

    def lines(self) -> list[str]:
        values = {name: f"{value:g}" for name, value in self.fixed.items()} | dict(self.equal)
        return [self.main, *self.further, *(f"{name} = {value}" for name, value in values.items())]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    @overload
    def __add__(self, other: "Further") -> "Formula": ...
    @overload
    def __add__(self, other: "Formula | Formulas") -> "Formulas": ...
    def __add__(self, other: "Further | Formula | Formulas") -> "Formula | Formulas":
        if isinstance(other, Further):
            return other.added_to(self)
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

    def __add__(self, other: "Further | Formula | Formulas") -> "Formulas":
        if not isinstance(other, Further):
            return mvbf(self, other)
        if len(self.responses) > 1 and other.resp is None:
            raise FormulaError(
                "With several responses, lf() and nlf() need resp=, or to be added to one bf()."
            )
        responses = list(self.responses)
        place = 0
        if other.resp is not None:
            place = _place(other.resp, [_response_name(response) for response in responses])
        responses[place] = other.added_to(responses[place])
        return replace(self, responses=tuple(responses))


def _response_name(formula: Formula) -> str:
    left = both_sides(formula.main)[0]
    if isinstance(left, Binary) and left.op == "|":
        left = left.left
    return deparse(left)


def _place(resp: str, names: list[str]) -> int:
    """The position of a response among the names. As in brms, it may be given without its punctuation."""
    for k, name in enumerate(names):
        if resp in (name, "".join(filter(str.isalnum, name))):
            return k
    raise FormulaError(f"resp={resp!r} is not the response of one bf(). {suggestion(resp, names)}")


@dataclass(frozen=True)
class Further:
    """Formulas of parameters, with options of their own. Make it with `lf` or `nlf`, and add it to a `bf`."""

    formulas: tuple[str, ...]
    resp: str | None = None
    nl: bool = False
    center: bool | None = None
    cmc: bool | None = None

    def __post_init__(self) -> None:
        _check_texts(self.formulas)
        choose("center", self.center, (None, True, False))
        choose("cmc", self.cmc, (None, True, False))

    def added_to(self, formula: Formula) -> Formula:
        """A response's formulas with these among them."""
        if self.resp is not None:
            _place(self.resp, [_response_name(formula)])
        names = list(Formula(formula.main, self.formulas).by_parameter())
        formula = replace(formula, further=(*formula.further, *self.formulas))
        if self.nl:
            formula = replace(formula, curves=(*formula.curves, *names))
        if self.center is not None:
            formula = replace(formula, centers={**formula.centers, **dict.fromkeys(names, self.center)})
        if self.cmc is not None:
            formula = replace(formula, cmcs={**formula.cmcs, **dict.fromkeys(names, self.cmc)})
        return formula


def _check_texts(texts: Iterable[Any]) -> None:
    for text in texts:
        if not isinstance(text, str):
            raise FormulaError(f"A formula is text such as 'y ~ x', not {type(text).__name__}.")
        both_sides(text)


@entry_point
def lf(
    *formulas: str, resp: str | None = None, center: bool | None = None, cmc: bool | None = None
) -> Further:
    """Linear formulas of parameters, with options of their own.

    Args:
        formulas: Text such as `"sigma ~ z"` or `"a + b ~ 1"`.
        resp: The response that they belong to, when they are added to several.
        center: Give the intercept a prior of class `Intercept`, at the predictors' means. By default a
            distributional parameter follows `bf`, and a non-linear one's intercept is of class `b`.
        cmc: Whether `0 + f` gives every level of a factor a column.

    Returns:
        Something to add to what `bf` returns, or to pass among its further formulas.

    Examples:
        >>> import stanreg
        >>> print(stanreg.bf("y ~ x") + stanreg.lf("sigma ~ 0 + f", cmc=False))
        y ~ x
        sigma ~ 0 + f
    """
    return Further(formulas, resp, center=center, cmc=cmc)


@entry_point
def nlf(formula: str, *, resp: str | None = None) -> Further:
    """A non-linear formula of a distributional parameter, or of a parameter of another curve.

    Args:
        formula: Arithmetic over data and parameters that have formulas of their own, on the scale of the link.
        resp: The response that it belongs to, when it is added to several.

    Returns:
        Something to add to what `bf` returns, or to pass among its further formulas.

    Examples:
        >>> import stanreg
        >>> print(stanreg.bf("y ~ x") + stanreg.nlf("sigma ~ a * exp(b * x)") + stanreg.lf("a + b ~ 1"))
        y ~ x
        sigma ~ a * exp(b * x)
        a + b ~ 1
    """
    return Further((formula,), resp, nl=True)


def bf(
    formula: str,
    *further: str | Further,
    nl: bool = False,
    rescor: bool | None = None,
    family: Any = None,
    center: bool = True,
    cmc: bool | None = None,
    mecor: bool | None = None,
    **fixed: float | str,
) -> Formula:
    """Describe a response with several formulas, as in `bf("y ~ x", "sigma ~ z")`.

    Args:
        formula: The formula of the response.
        further: Formulas of other parameters, as text or from `lf` and `nlf`; `"a + b ~ 1"` gives two the same one.
        nl: Read the first formula as arithmetic over data and the parameters of the others.
        rescor: For `mvbind()` responses, whether their residuals are correlated.
        family: This response's family, which overrides the model's.
        center: Put the intercept's prior at the predictors' means, as brms does.
        cmc: Cell-mean coding: whether `0 + f` gives every level of a factor a column. False leaves out the
            first formula's reference level. By default only an ordinal family's `disc` leaves it out, since
            the thresholds set its scale; True keeps every level there too.
        mecor: Whether the true values of the model's `me()` terms are correlated, as they are by default.
        fixed: Parameters held at a value, as in `quantile=0.25`, or at another's: `sigma2="sigma1"` in a mixture,
            and `lambda_b="lambda_a"` for two nests.

    Returns:
        A formula for `brm` or `Model`.

    Examples:
        >>> import stanreg
        >>> print(stanreg.bf("y ~ x", "sigma ~ z"))
        y ~ x
        sigma ~ z
    """
    _check_texts([formula])
    choose("cmc", cmc, (None, True, False))
    choose("mecor", mecor, (None, True, False))
    if "decomp" in fixed:
        raise FormulaError("Leave out decomp=: the warm-up already adapts to correlated predictors.")
    # Only a parameter that is one of several, numbered or labelled, can have a like.
    labelled = [name for name in fixed if name[-1].isdigit() or "_" in name]
    equal = {name: other for name, other in fixed.items() if name in labelled and isinstance(other, str)}
    for name, value in fixed.items():
        if name not in equal and (not isinstance(value, Real) or value != value):
            raise FormulaError(
                f"bf() fixes {name!r} at a number, not at {value!r}. To predict it, add '{name} ~ x'."
            )
    values = {name: float(value) for name, value in fixed.items() if name not in equal}
    whole = Formula(formula, (), values, nl, rescor, family, center, cmc, mecor=mecor, equal=equal)
    for part in further:
        whole += part if isinstance(part, Further) else lf(part)
    return whole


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
        if isinstance(formula, Formulas):
            responses += formula.responses
        else:
            responses.append(formula)
        if rescor is None:
            rescor = formula.rescor
    if not responses:
        raise FormulaError("mvbf() needs at least one formula.")
    return Formulas(tuple(responses), rescor)
