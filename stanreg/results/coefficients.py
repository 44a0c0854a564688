"""The parts that coefficients play for a reader: intercepts, weights of a basis, and levels against a reference."""

from collections.abc import Iterator
from typing import NamedTuple

from stanreg.core.parameter import COEFFICIENTS, INTERCEPTS
from stanreg.design.contrasts import Coding, written_name
from stanreg.design.table import INTERCEPT
from stanreg.formula.functions import function_name
from stanreg.formula.nodes import Call, deparse
from stanreg.model.checked import CheckedModel
from stanreg.posterior.state import FitState
from stanreg.results.term_names import TermName, within
from stanreg.terms.population import Population
from stanreg.terms.smooth import Smooth


class Reference(NamedTuple):
    """The level of a factor that has no coefficient."""

    name: TermName
    #: The parameters of the other levels.
    compared: tuple[str, ...]


def _by_term(population: Population) -> Iterator[tuple[tuple[Coding, ...], tuple[str, ...]]]:
    """Each term's variables, with the names of its coefficients."""
    design = population.design
    names: dict[int, list[str]] = {}
    for name, place in zip(population.slopes.names, population.places, strict=True):
        names.setdefault(design.assign[place], []).append(name)
    for index, codings in enumerate(design.codings.values()):
        if index in names:
            yield codings, tuple(names[index])


def references(model: CheckedModel) -> Iterator[Reference]:
    """The reference level of each main effect that compares levels with one."""
    for population in model.terms_of(Population):
        for (coding, *others), names in _by_term(population):
            if not others and coding.reference is not None:
                text = f"{written_name(coding.variable.node)} [{coding.reference}]"
                yield Reference(within(population.scope, text), names)


def basis_weights(model: CheckedModel) -> dict[str, str]:
    """The parameters that weigh a basis function, and so mean nothing alone, each with the name of its curve."""
    weights: dict[str, str] = {}
    for smooth in model.terms_of(Smooth):
        weights |= dict.fromkeys(smooth.slopes.names, smooth.covariates.text)
    for population in model.terms_of(Population):
        for codings, names in _by_term(population):
            for node in (coding.variable.node for coding in codings):
                if isinstance(node, Call) and function_name(node) in ("bs", "ns"):
                    weights |= dict.fromkeys(names, deparse(node))
    for response in model.responses:
        for name, parameter in response.wholes.sampled:
            if name == "sbhaz":
                weights |= dict.fromkeys(parameter.names, "the baseline hazard")
    return weights


def slopes(fit: FitState) -> list[str]:
    """The coefficients of the summary, without intercepts, thresholds and the weights of bases."""
    model = fit.model
    left_out = set(basis_weights(model))
    for population in model.terms_of(Population):
        # An intercept that is not centred stands among the slopes.
        left_out.update(
            name
            for name, coef in zip(population.slopes.names, population.coefs, strict=True)
            if coef == INTERCEPT and not population.scope.nlpar
        )
    shown = set(fit.headline) - left_out
    parameters = [parameter for parameter in model.parameters if parameter.section.title == COEFFICIENTS]
    return [
        name
        for parameter in parameters
        if parameter.section != INTERCEPTS
        for name in parameter.names
        if name in shown
    ]
