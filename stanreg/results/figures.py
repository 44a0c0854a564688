"""Figures of the parameters of one fit or several. Matplotlib is imported only when one is drawn."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stanreg.core.errors import ArgumentError
from stanreg.posterior.state import FitState, Names
from stanreg.results.coefficients import slopes
from stanreg.results.group_rows import group_rows
from stanreg.results.tables.counts import GROUP
from stanreg.results.term_names import term_names

if TYPE_CHECKING:
    from stanreg.plots.style import Figure

#: The options that some types of plot take.
OF_MCMC = ("prob", "prob_outer", "point_est", "bins", "lags")


def _selections(fits: Mapping[Any, FitState], variable: Names, regex: bool) -> dict[Any, list[str]]:
    """Each fit's parameters. A name needs to match in only one of the fits."""
    if variable is None:
        return {label: fit.headline for label, fit in fits.items()}
    selected: dict[Any, dict[str, None]] = {label: {} for label in fits}
    for wanted in np.atleast_1d(variable).tolist():
        refusals = []
        for label, fit in fits.items():
            try:
                selected[label] |= dict.fromkeys(fit.select([wanted], regex))
            except ArgumentError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(fits):
            raise refusals[0]
    return {label: list(names) for label, names in selected.items()}


def _term_labels(fits: Mapping[Any, FitState], names: Mapping[Any, list[str]]) -> dict[str, str]:
    """A reader's name for each of the parameters, unless two would share it."""
    labels = {}
    for key, fit in fits.items():
        terms = term_names(fit.model)
        shown = set(names[key])
        for parameter in fit.model.parameters:
            group = GROUP.fullmatch(parameter.section.subtitle)
            for variable in shown.intersection(parameter.names, terms):
                name = terms[variable]
                labels[variable] = ": ".join(filter(None, [name.category, group and group[1], name.term]))
    uses = Counter(labels.values())
    return {variable: label for variable, label in labels.items() if uses[label] == 1}


def mcmc_plot(
    fits: Any, type: str, variable: Names, regex: bool, options: dict[str, Any], ax: Any = None
) -> "Figure":
    """The parameters of one fit, or of a dict or list of fits side by side."""
    from stanreg.plots import mcmc
    from stanreg.plots.drawing import wrapped

    if not isinstance(fits, Mapping):
        listed = fits if isinstance(fits, list | tuple) else [fits]
        fits = {f"fit {k}": fit for k, fit in enumerate(listed, 1)}
    if not fits or not all(isinstance(fit, FitState) for fit in fits.values()):
        raise ArgumentError(
            "mcmc_plot takes a fit, or a dict or list of fits, as in {'first': a, 'second': b}."
        )
    names = _selections(fits, variable, regex)
    labels: dict[str, str] = {}
    title = ""
    if type in ("intervals", "areas"):
        coefficients = {key: slopes(fit) for key, fit in fits.items()}
        if variable is None and any(coefficients.values()):
            names = coefficients
        names, labels, title = group_rows(fits, names)
        labels = _term_labels(fits, names) | labels
    sources = {
        key: (fit.draws, fit.stats, {name: labels.get(name, name) for name in names[key]})
        for key, fit in fits.items()
    }
    figure = mcmc.mcmc_plot(sources, type, variable is not None, options, ax)
    if title:
        (ax or figure.axes[0]).set_title(wrapped(title, 60), fontsize=10)
    return figure
