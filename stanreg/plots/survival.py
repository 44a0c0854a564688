"""The Kaplan–Meier curve of the data among those of the model's replicates."""

import numpy as np

from stanreg.families.additions.observation import NONE, RIGHT
from stanreg.plots.drawing import wrapped
from stanreg.plots.frequencies import Panels
from stanreg.plots.overlays import Curve, overlay
from stanreg.plots.replicates import Replicates
from stanreg.plots.style import INK

_MOST_STEPS, _MOST_MARKS = 1000, 200


def kaplan_meier(times: np.ndarray, events: np.ndarray, entries: np.ndarray) -> Curve:
    """The times of events, and the survival just after each. A row is at risk from its entry to its time."""
    steps, deaths = np.unique(times[events], return_counts=True)
    at_risk = np.searchsorted(np.sort(entries), steps, "right") - np.searchsorted(np.sort(times), steps)
    return steps, np.cumprod(1 - deaths / at_risk)


def _height(curve: Curve, times: np.ndarray) -> np.ndarray:
    return np.append(1.0, curve[1])[np.searchsorted(curve[0], times, "right")]


def _stairs(curve: Curve, start: float, end: float) -> Curve:
    steps = curve[0][curve[0] <= end]
    steps = np.concatenate([[start], steps[:: 1 + len(steps) // _MOST_STEPS], [end]])
    return steps.repeat(2)[1:], _height(curve, steps).repeat(2)[:-1]


def km_overlay(data: Replicates, grid: Panels) -> None:
    """Replicates are censored only at a horizon, and are shown as far as the data were followed."""
    known = data.response.known(data.prediction().frame)
    codes = known.get("cens", np.full(len(data.frame), NONE))[data.rows]
    entries = known.get("lb", np.full(len(data.frame), -np.inf))[data.rows]
    # The estimator knows only right-censoring, so the model fills in the other kinds.
    events = codes != RIGHT
    data.censored = data.censored & events
    data.complete_censored()
    times, sampled = np.where(events, data.y, data.recorded), data.sample(50)
    for axes, own in grid:
        start, end = min(0.0, times[own].min()), times[own].max()
        observed = kaplan_meier(times[own], events[own], entries[own])
        others = [kaplan_meier(one, one < data.family.horizon, entries[own]) for one in sampled[:, own]]
        overlay(axes, _stairs(observed, start, end), [_stairs(one, start, end) for one in others])
        if 0 < len(marks := np.unique(times[own][~events[own]])) <= _MOST_MARKS:
            axes.plot(marks, _height(observed, marks), "|", color=INK, markersize=7, label="censored")
        axes.set(xlabel=wrapped(data.name), ylabel="Survival probability", ylim=(0, 1.02))
