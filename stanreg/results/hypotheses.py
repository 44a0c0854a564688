"""The table of evidence for hypotheses about parameters."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.posterior.hypotheses.evidence import difference, evidence, resolve
from stanreg.posterior.hypotheses.joint import JointHypothesis, bayes_factor, joint_evidence, read_hypothesis
from stanreg.posterior.hypotheses.savage_dickey import savage_dickey
from stanreg.posterior.hypotheses.text import Hypothesis
from stanreg.posterior.prediction import generator
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import PROBS, Summariser
from stanreg.results.estimates import by_level


def _read(given: Any) -> list[Hypothesis | JointHypothesis]:
    """The hypotheses in a text, a list of texts, or a dict of them by label."""
    if isinstance(given, Mapping):
        hypotheses = [replace(read_hypothesis(text), label=str(name)) for name, text in given.items()]
    elif pd.api.types.is_list_like(given):
        hypotheses = [read_hypothesis(text) for text in given]
    else:
        hypotheses = [read_hypothesis(given)]
    if not hypotheses:
        raise ArgumentError("Give at least one hypothesis, such as 'x > 0'.")
    return hypotheses


def _prefix(class_: str | None, group: str) -> str:
    """What stands before a hypothesis's names to make them those of parameters."""
    if group:
        return f"{class_}_{group}__"
    if class_:
        return f"{class_}_"
    return ""


def _names(claim: Hypothesis | JointHypothesis, prefix: str, available: Collection[str]) -> dict[str, str]:
    if isinstance(claim, JointHypothesis):
        return claim.names(prefix, available)
    return resolve(claim, prefix, available)


def _evidence(
    claim: Hypothesis | JointHypothesis,
    names: Mapping[str, str],
    draws: Callable[[str], np.ndarray],
    **options: Any,
) -> pd.DataFrame:
    """A row for each row of the parameters' draws."""
    values_of = partial(difference, names=names, draws=draws)
    if isinstance(claim, JointHypothesis):
        return joint_evidence(claim, values_of, **options)
    return evidence(claim, values_of(claim), **options)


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
    summarise = partial(_evidence, alpha=alpha, robust=robust, probs=probs)
    hypotheses = _read(hypothesis)
    rng = generator(seed or 0)
    if scope != "standard":
        return _for_each_level(fit, hypotheses, scope, group, summarise)
    tables = []
    for claim in hypotheses:
        names = _names(claim, _prefix(class_, group), fit.draws.names)
        table = summarise(claim, names, lambda name: fit.draws.take([name]))
        if isinstance(claim, JointHypothesis):
            table = table.assign(**bayes_factor(fit, claim, names, table["Post.Prob"].item(), rng))
        elif claim.sign == "=" and fit.model.sample_prior == "yes":
            fit.require_unedited("The evidence ratio of an equality")
            fit.require_unadjusted("The evidence ratio of an equality")
            table = table.assign(**savage_dickey(fit, claim, names, rng))
        tables.append(table)
    return pd.concat(tables, ignore_index=True).fillna({"Evid.Bound": "", "BF.Bound": ""})


def _for_each_level(
    fit: FitState, hypotheses: list[Hypothesis | JointHypothesis], scope: str, group: str,
    summarise: Callable[..., pd.DataFrame],
) -> pd.DataFrame:  # fmt: skip
    """A row for each hypothesis and each level of a grouping factor."""
    summaries = by_level(fit, scope, Summariser(PROBS))
    choose("group", group, summaries)
    levels = summaries[group].index.unique(0)
    coefficients = summaries[group].index.unique(1)
    draws = dict(zip(coefficients, by_level(fit, scope, None)[group].T, strict=True))
    tables = []
    for claim in hypotheses:
        table = summarise(claim, _names(claim, "", draws), draws.__getitem__)
        tables.append(table.set_axis(levels.rename("Group")))
    return pd.concat(tables).reset_index()
