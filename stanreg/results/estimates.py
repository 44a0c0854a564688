"""Tables of a fit's parameters."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import choose
from stanreg.core.parameter import COEFFICIENTS
from stanreg.posterior import groups, summaries
from stanreg.posterior.density.parameters import known_lpriors, lprior, lprior_columns
from stanreg.posterior.state import FitState, Names
from stanreg.posterior.summaries import Summariser


def coefficients(fit: FitState) -> dict[str, np.ndarray]:
    """The draws of the population-level coefficients, by label."""
    shown = [parameter for parameter in fit.model.parameters if parameter.section.title == COEFFICIENTS]
    pairs = [pair for parameter in shown for pair in zip(parameter.row_labels, parameter.names, strict=True)]
    counts = Counter(label for label, _ in pairs)
    # Labels of different classes can collide, as a column `mox` and the term `mo(x)` do.
    return {name if counts[label] > 1 else label: fit.draws[name] for label, name in pairs}


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def fixef(fit: FitState, summariser: Summariser | None, pars: Names = None) -> pd.DataFrame:
    """The population-level coefficients; without a summariser, their draws."""
    draws = coefficients(fit)
    labels = list(draws) if pars is None else _listed(pars)
    for label in labels:
        choose("coefficient", label, draws)
    values = np.array([draws[label] for label in labels]).reshape(len(labels), len(fit.draws))
    if summariser is None:
        return pd.DataFrame(values.T, columns=labels)
    return summariser.frame(values, labels)


def by_level(fit: FitState, scope: str, summariser: Summariser | None, names: Names = None) -> dict[str, Any]:
    """Each grouping factor's effects ("ranef"), or those plus the population-level ones ("coef")."""
    added = coefficients(fit) if scope == "coef" else {}
    signed = groups.signed_effects(fit.model) if scope == "coef" else {}
    tables = {}
    for name, blocks in groups.blocks_by_group(fit.model, names).items():
        restated = groups.restated_effects(fit.model, name) if scope == "coef" else {}
        tables[name] = groups.by_level(blocks, fit.draws, added, summariser, restated, signed)
    return tables


def summarise_draws(fit: FitState, names: list[str]) -> pd.DataFrame:
    """Summaries and diagnostics. Those of a pooled fit are judged within each data set."""
    table = summaries.summarise_draws(fit.draws, names)
    if fit.imputations > 1:
        return table.assign(**fit.convergence_of(names))
    return table


def describe_posterior(fit: FitState, names: list[str], summariser: Summariser, rope: Any) -> pd.DataFrame:
    """Medians, intervals, the evidence about sign and size, and diagnostics."""
    values = fit.draws.take(names)
    table = summariser.frame(values, names).drop(columns="Est.Error")
    table = table.set_axis(["median", "conf_low", "conf_high"], axis=1)
    table["pd"] = summaries.probability_of_direction(values)
    if rope is not None:
        table["p_rope"] = summaries.share_in_rope(values, summaries.read_rope(rope))
    diagnostics = fit.convergence_of(names)
    if fit.info and fit.info.algorithm != "sampling":
        # An approximation's draws are independent, so their diagnostics would be perfect and mean nothing.
        diagnostics = diagnostics * np.nan
    return table.join(diagnostics).rename_axis("variable")


def rhats(fit: FitState) -> pd.DataFrame:
    """R-hat as data sets x parameters."""
    rows = [part.convergence["rhat"] for part in fit.parts]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="dataset"))


def draws_table(fit: FitState, variable: Names, regex: bool) -> pd.DataFrame:
    """A row a draw, with its chain and number. By default it has `lprior` and `lp__` too, where they are known."""
    extra: dict[str, Any] = {}
    if variable is None:
        names = fit.select(None)
        if "lprior" not in fit.draws and not fit.edited:
            extra |= known_lpriors(fit.model, fit.draws)
        if "lp__" in fit.stats:
            extra["lp__"] = fit.stats["lp__"].ravel()
    else:
        for name, tags in lprior_columns(fit.model).items():
            if name in _listed(variable) and name not in fit.draws:
                fit.require_unedited(name)
                extra[name] = lprior(fit.model, fit.draws, tags)
        names = fit.select([name for name in _listed(variable) if name not in list(extra)], regex)
    count = len(fit.draws)
    chain, iteration = np.divmod(np.arange(count), count // fit.draws.chains)
    extra |= {".chain": chain + 1, ".iteration": iteration + 1, ".draw": np.arange(1, count + 1)}
    parameters = pd.DataFrame(fit.draws.take(names).T, columns=names, copy=False)
    return pd.concat([parameters, pd.DataFrame(extra)], axis=1)
