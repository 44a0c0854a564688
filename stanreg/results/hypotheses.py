"""The table of evidence for hypotheses about parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.posterior.hypotheses.evidence import difference, evidence, resolve
from stanreg.posterior.hypotheses.savage_dickey import savage_dickey
from stanreg.posterior.hypotheses.text import Hypothesis
from stanreg.posterior.prediction import generator
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import PROBS, Summariser
from stanreg.results.estimates import by_level


def _read(given: Any) -> list[Hypothesis]:
    if isinstance(given, Mapping):
        found = [replace(Hypothesis.read(text), label=str(name)) for name, text in given.items()]
    else:
        found = [Hypothesis.read(text) for text in (given if pd.api.types.is_list_like(given) else [given])]
    if not found:
        raise ArgumentError("Give at least one hypothesis, such as 'x > 0'.")
    return found


def hypothesis_table(
    fit: FitState, hypothesis: Any, class_: str | None, group: str, scope: str, alpha: float, robust: bool,
    seed: int | None, probs: Sequence[float] | None,
) -> pd.DataFrame:  # fmt: skip
    """What `Fit.hypothesis` returns."""
    choose("scope", scope, ("standard", "ranef", "coef"))
    if not isinstance(alpha, Real) or not 0 < alpha <= 0.5:
        raise ArgumentError(f"alpha must be above 0 and at most 0.5, such as 0.05, not {alpha!r}.")
    if probs is not None and not (len(ends := Summariser(probs).probs) == 2 and ends[0] < ends[1]):
        raise ArgumentError(f"probs are the two ends of an interval, such as (0.05, 0.95), not {probs!r}.")
    summarise = partial(evidence, alpha=alpha, robust=robust, probs=probs)
    hypotheses, rng, tables = _read(hypothesis), generator(seed or 0), []
    if scope != "standard":
        return _for_each_level(fit, hypotheses, scope, group, summarise)
    prefix = f"{class_}_{group}__" if group else f"{class_}_" if class_ else ""
    for one in hypotheses:
        names = resolve(one, prefix, fit.draws.names)
        table = summarise(one, difference(one, names, fit.draws.__getitem__)[None])
        if one.sign == "=" and fit.model.sample_prior == "yes":
            table = table.assign(**savage_dickey(fit, one, names, rng))
        tables.append(table)
    return pd.concat(tables, ignore_index=True).fillna({"Evid.Bound": ""})


def _for_each_level(
    fit: FitState, hypotheses: list[Hypothesis], scope: str, group: str, summarise: Callable[..., pd.DataFrame],
) -> pd.DataFrame:  # fmt: skip
    summaries = by_level(fit, scope, Summariser(PROBS))
    choose("group", group, summaries)
    levels, labels = (summaries[group].index.unique(k) for k in (0, 1))
    draws, tables = dict(zip(labels, by_level(fit, scope, None)[group].T, strict=True)), []
    for one in hypotheses:
        values = difference(one, resolve(one, "", draws), draws.__getitem__)
        tables.append(summarise(one, values).set_axis(levels.rename("Group")))
    return pd.concat(tables).reset_index()
