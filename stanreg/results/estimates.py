"""Tables of a fit's parameters."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import choose
from stanreg.core.parameter import COEFFICIENTS
from stanreg.posterior import groups, summaries
from stanreg.posterior.density.parameters import lprior, lprior_if_known
from stanreg.posterior.state import FitState, Names
from stanreg.posterior.summaries import Summariser


def coefficients(fit: FitState) -> dict[str, np.ndarray]:
    """The draws of the population-level coefficients, by label."""
    shown = [parameter for parameter in fit.model.parameters if parameter.section.title == COEFFICIENTS]
    pairs = [pair for parameter in shown for pair in zip(parameter.row_labels, parameter.names, strict=True)]
    counts = Counter(label for label, _ in pairs)
    # Labels of different classes can collide, as a column `mox` and the term `mo(x)` do.
    return {name if counts[label] > 1 else label: fit.draws[name] for label, name in pairs}


def fixef(fit: FitState, summariser: Summariser | None, pars: Names = None) -> pd.DataFrame:
    """The population-level coefficients; without a summariser, their draws."""
    found = coefficients(fit)
    labels = list(found) if pars is None else [pars] if isinstance(pars, str) else list(pars)
    for label in labels:
        choose("coefficient", label, found)
    values = np.array([found[label] for label in labels]).reshape(len(labels), len(fit.draws))
    return summariser.frame(values, labels) if summariser else pd.DataFrame(values.T, columns=labels)


def by_level(fit: FitState, scope: str, summariser: Summariser | None, names: Names = None) -> dict[str, Any]:
    """Each grouping factor's effects ("ranef"), or those plus the population-level ones ("coef")."""
    found, added = groups.blocks_by_group(fit.model, names), coefficients(fit) if scope == "coef" else {}
    tables = {}
    for name, blocks in found.items():
        restated = groups.restated_effects(fit.model, name) if scope == "coef" else {}
        tables[name] = groups.by_level(blocks, fit.draws, added, summariser, restated)
    return tables


def summarise_draws(fit: FitState, names: list[str]) -> pd.DataFrame:
    """Summaries and diagnostics. Those of a pooled fit are judged within each data set."""
    table = summaries.summarise_draws(fit.draws, names)
    return table.assign(**fit.convergence_of(names)) if fit.imputations > 1 else table


def describe_posterior(fit: FitState, names: list[str], summariser: Summariser, rope: Any) -> pd.DataFrame:
    """Medians, intervals, the evidence about sign and size, and diagnostics."""
    values = fit.draws.take(names)
    table = summariser.frame(values, names).drop(columns="Est.Error")
    table = table.set_axis(["median", "conf_low", "conf_high"], axis=1)
    table["pd"] = summaries.probability_of_direction(values)
    if rope is not None:
        table["p_rope"] = summaries.share_in_rope(values, summaries.read_rope(rope))
    # An approximation's draws are independent, so their diagnostics would be perfect and mean nothing.
    chains = fit.info is None or fit.info.algorithm == "sampling"
    return table.join(fit.convergence_of(names) * (1 if chains else np.nan)).rename_axis("variable")


def rhats(fit: FitState) -> pd.DataFrame:
    """R-hat as data sets x parameters."""
    rows = [part.convergence["rhat"] for part in fit.parts]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="dataset"))


def draws_table(fit: FitState, variable: Names, regex: bool) -> pd.DataFrame:
    """A row a draw, with its chain and number."""
    asked = [variable] if isinstance(variable, str) else list(variable or ())
    by_name = "lprior" in asked and "lprior" not in fit.draws
    names = fit.select([name for name in asked if name != "lprior"] if by_name else variable, regex)
    count, extra = len(fit.draws), {}
    chain, iteration = np.divmod(np.arange(count), count // fit.draws.chains)
    if by_name or (variable is None and "lprior" not in fit.draws):
        density = (lprior if by_name else lprior_if_known)(fit.model, fit.draws)
        extra = {} if density is None else {"lprior": density}
    extra |= {"lp__": fit.stats["lp__"].ravel()} if variable is None and "lp__" in fit.stats else {}
    extra |= {".chain": chain + 1, ".iteration": iteration + 1, ".draw": np.arange(1, count + 1)}
    parameters = pd.DataFrame(fit.draws.take(names).T, columns=names, copy=False)
    return pd.concat([parameters, pd.DataFrame(extra)], axis=1)
