"""What the figure of a `cond_log` model's tree shows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from stanreg.core.errors import ArgumentError
from stanreg.core.parameter import COEFFICIENTS
from stanreg.posterior.effects.boundaries import outcome_labels
from stanreg.posterior.effects.question import EffectQuestion
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import interval_summariser
from stanreg.results.coefficients import basis_weights
from stanreg.results.tables.cells import cell_text
from stanreg.results.term_names import term_names

if TYPE_CHECKING:
    from stanreg.plots.style import Figure

_MASS = 0.95
#: The most coefficients in a node's box.
_MOST_LINES = 6


def _text(draws: np.ndarray, digits: int | None) -> str:
    median, error, low, high = interval_summariser(_MASS, robust=True)(draws)
    return cell_text(np.array([median, low, high]), error, False, digits).replace("-", "−")


def _node_lines(fit: FitState, resp: str | None) -> dict[str, list[str]]:
    """For each node, a line for each of its first coefficients."""
    response = fit.model.response(resp)
    names = term_names(fit.model)
    weights = basis_weights(fit.model)
    lines: dict[str, list[str]] = {}
    for node in getattr(response.family, "splits", {}):
        terms = response.predictors[node].terms if node in response.predictors else []
        parameters = [parameter for term in terms for parameter in term.parameters]
        parameters = sorted(parameters, key=lambda parameter: parameter.section.rank)
        variables = [
            name
            for parameter in parameters
            if parameter.section.title == COEFFICIENTS
            for name in parameter.names
        ]
        variables = [name for name in variables if name in fit.draws and name not in weights]
        shown = variables if len(variables) <= _MOST_LINES else variables[: _MOST_LINES - 1]
        lines[node] = [
            f"{names[name].term if name in names else name}: {_text(fit.draws[name], None)}" for name in shown
        ]
        if len(shown) < len(variables):
            lines[node].append(f"and {len(variables) - len(shown)} more")
    return lines


def plot_tree(fit: FitState, resp: str | None, ax: Any) -> "Figure":
    """The tree, with each node's coefficients and the average probability of each branch and category."""
    from stanreg.plots.tree import draw_tree

    family = fit.model.response(resp).family
    if not hasattr(family, "splits"):
        raise ArgumentError(f"A {family.name} model has no tree. Fit one with family=cond_log(tree).")
    options = {
        "by": True,
        "conf_level": _MASS,
        "summary": False,
        "re_formula": "auto",
        "resp": resp,
        "seed": 1,
    }
    averages = EffectQuestion(fit, None, options, as_observed=True).predictions(None)
    chances = dict(zip(outcome_labels(family), averages.T, strict=True))
    leaves = {label: _text(draws, 2) for label, draws in chances.items()}
    left_shares = {}
    for node, sides in family.splits.items():
        left, right = (sum(chances[label] for label in side) for side in sides)
        left_shares[node] = float(np.median(left / (left + right)))
    return draw_tree(family.splits, _node_lines(fit, resp), left_shares, leaves, ax)
