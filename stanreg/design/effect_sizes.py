"""Each study's estimate and standard error for a meta-analysis, from the summaries of its two arms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import entry_point
from stanreg.core.errors import ArgumentError, DataError, choose
from stanreg.design.table import as_frame, column, row_label

#: The summaries that each measure is made of.
_NEEDS = {
    "RR": ("events", "n"),
    "OR": ("events", "n"),
    "RD": ("events", "n"),
    "MD": ("mean", "sd", "n"),
    "SMD": ("mean", "sd", "n"),
}
#: Haldane's correction, which is added to all four cells of a study that has an empty one.
_CORRECTION = 0.5


def _arms(frame: pd.DataFrame, argument: str, names: Any) -> np.ndarray:
    """The two columns that an argument names, as arms x studies."""
    if not isinstance(names, list | tuple) or len(names) != 2:
        raise ArgumentError(f"{argument} names two columns: the treated arm's, and then the control arm's.")
    for name in names:
        if not pd.api.types.is_numeric_dtype(column(frame, name)):
            raise DataError(f"The column {name!r} must hold numbers. Convert it with pd.to_numeric.")
    return frame[list(names)].to_numpy(float, na_value=np.nan).T


def _refuse(frame: pd.DataFrame, is_bad: np.ndarray, rule: str) -> None:
    if is_bad.any():
        raise DataError(f"{rule} Correct the row {row_label(frame.index, is_bad[0] | is_bad[1])}.")


def _of_counts(measure: str, events: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The difference between the arms, and its sampling variance by the delta method."""
    added = _CORRECTION * ((events == 0) | (events == n)).any(axis=0)
    events = events + added
    n = n + 2 * added
    risk = events / n
    if measure == "RR":
        values = np.log(risk)
        variances = (1 - risk) / events
    elif measure == "OR":
        values = np.log(risk / (1 - risk))
        variances = 1 / events + 1 / (n - events)
    else:
        values = risk
        variances = risk * (1 - risk) / n
    return values[0] - values[1], variances.sum(axis=0)


def _of_means(measure: str, mean: np.ndarray, sd: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The difference between the arms, and its sampling variance. The standardised one is that of Hedges (1981)."""
    from scipy.special import gammaln

    difference = mean[0] - mean[1]
    if measure == "MD":
        return difference, (sd**2 / n).sum(axis=0)
    freedom = n.sum(axis=0) - 2
    pooled_sd = np.sqrt(((n - 1) * sd**2).sum(axis=0) / freedom)
    unbiasing = np.exp(gammaln(freedom / 2) - gammaln((freedom - 1) / 2)) / np.sqrt(freedom / 2)
    standardised = unbiasing * difference / pooled_sd
    return standardised, (1 / n).sum(axis=0) + standardised**2 / (2 * n.sum(axis=0))


@entry_point
def effect_sizes(
    data: Any,
    measure: str,
    *,
    n: Sequence[str],
    events: Sequence[str] | None = None,
    mean: Sequence[str] | None = None,
    sd: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Add each study's `effect` and its standard error `se`, for `"effect | se(se) ~ 1 + (1 | study)"`.

    Each summary is a pair of columns: the treated arm's, and then the control arm's. A study with an empty cell gets
    a half added to each of its four. The results are those of `escalc` in R's metafor.

    Args:
        measure: From `events` and `n`: "RR" or "OR", the log of the risk or odds ratio, or "RD", the risk
            difference. From `mean`, `sd` and `n`: "MD", the difference in means, or "SMD", Hedges's g.
        n: The numbers of participants.
        events: The numbers of those who had the event.
        mean: The outcome's means.
        sd: Its standard deviations.

    Returns:
        The data with the two new columns, which are missing where a summary is.

    Examples:
        >>> from stanreg import effect_sizes
        >>> trials = {"ill": [4, 6], "treated": [120, 300], "ill0": [11, 29], "controls": [140, 300]}
        >>> trials = effect_sizes(trials, "RR", events=["ill", "ill0"], n=["treated", "controls"])
    """
    choose("measure", measure, _NEEDS)
    frame = as_frame(data)
    stated = {"n": n, "events": events, "mean": mean, "sd": sd}
    if {name for name, columns in stated.items() if columns is not None} != set(_NEEDS[measure]):
        raise ArgumentError(f"The measure {measure!r} takes exactly these: {', '.join(_NEEDS[measure])}.")
    for name in ("effect", "se"):
        if name in frame:
            raise DataError(f"The data already have a column {name!r}. Rename or drop it.")
    arms = {name: _arms(frame, name, stated[name]) for name in _NEEDS[measure]}
    for name, values in arms.items():
        _refuse(frame, np.isinf(values), f"{name} must be finite.")
    if events is not None:
        _refuse(frame, arms["n"] < 1, "Each arm needs a participant.")
        _refuse(
            frame, (arms["events"] < 0) | (arms["events"] > arms["n"]), "events must lie between 0 and n."
        )
        _refuse(frame, arms["events"] % 1 > 0, "events are counts, not shares.")
        effect, variance = _of_counts(measure, **arms)
    else:
        _refuse(frame, arms["n"] < 2, "Each arm needs two participants.")
        _refuse(frame, arms["sd"] <= 0, "sd must be above zero.")
        effect, variance = _of_means(measure, **arms)
    return frame.assign(effect=effect, se=np.sqrt(variance))
