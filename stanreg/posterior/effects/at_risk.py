"""The numbers at risk that stand under survival curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.families.additions.observation import LEFT, NONE
from stanreg.model.response import Response
from stanreg.posterior.effects.row_keys import written

#: More strata than this are counted as one.
_MOST_STRATA = 8
_MOST_TIMES = 8
#: Steps between round numbers, within a power of ten.
_STEPS = np.array([1, 2, 5, 10])


def _round_times(times: np.ndarray) -> np.ndarray:
    """The times themselves if they are few, or else round ones over their range."""
    times = np.unique(times)
    if len(times) <= _MOST_TIMES:
        return times
    least = np.ptp(times) / _MOST_TIMES
    steps = _STEPS * 10 ** np.floor(np.log10(least))
    step = steps[steps > least][0]
    return (step * np.arange(np.floor(times[0] / step), np.floor(times[-1] / step) + 1)).round(12)


def numbers_at_risk(
    response: Response, times: np.ndarray, curves: pd.DataFrame, by: Sequence[str], data: pd.DataFrame
) -> dict[str, Any]:
    """How many of the model's cases are known to be at risk at some round times, in each stratum of the curves.

    `data` has the columns `by` for the response's rows. A case is at risk after its entry and up to its own time.
    """
    frame = response.rows.frame
    known = response.known(frame)
    exits = response.encoded(frame)
    entries = known.get("lb", np.full(len(frame), -np.inf))
    cases = response.counts(frame)
    if cases is None:
        cases = np.ones(len(frame))
    times = _round_times(times)
    # Those who are there from the start count at the start.
    entered = (entries[:, None] < times) | (entries[:, None] <= entries.min()) & (entries[:, None] == times)
    # Of a left-censored case it is known only that the event came earlier.
    exits = np.where(known.get("cens", NONE) == LEFT, np.maximum(entries, 0), exits)
    at_risk = cases[:, None] * (entered & (exits[:, None] >= times))
    if len(set(written(curves, by))) > _MOST_STRATA:
        by = []
    strata = written(data, by, bare=by)
    counts = {
        label: at_risk[strata == label].sum(axis=0).astype(int).tolist()
        for label in dict.fromkeys(written(curves, by, bare=by))
    }
    return {"times": times.tolist(), "by": list(by), "counts": counts}
