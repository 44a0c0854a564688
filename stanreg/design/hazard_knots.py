"""Knots for a baseline hazard that follow the times of events."""

import heapq

import numpy as np

#: The time by which this share of the events has passed is added before taking logs, so the first interval is finite.
_EARLY_SHARE = 0.3
#: The default number of splines is this multiple of the cube root of the events, within the bounds that follow.
_SPLINES_PER_ROOT = 3.5
_FEWEST_SPLINES = 5
_MOST_SPLINES = 30


def default_intervals(times: np.ndarray, counts: np.ndarray) -> int:
    """How many intervals to cut the follow-up into: more for more events, but at most one for each distinct time."""
    splines = np.clip(round(_SPLINES_PER_ROOT * np.cbrt(counts.sum())), _FEWEST_SPLINES, _MOST_SPLINES)
    return int(max(1, min(splines - 1, len(np.unique(times)))))


def event_knots(
    times: np.ndarray, counts: np.ndarray, start: float, end: float, intervals: int
) -> np.ndarray:
    """Both ends and the knots between them. The interval in most need is split at an event, again and again.

    An interval's need is its number of events times its width in log time.
    """
    points, places = np.unique(np.r_[start, end, times.clip(start, end)], return_inverse=True)
    at_point = np.bincount(places, np.r_[0, 0, counts])
    # The events at a knot count half on each side of it.
    passed = np.cumsum(at_point) - at_point / 2

    early = max(1, np.searchsorted(passed, _EARLY_SHARE * passed[-1]))
    log_times = np.log(points - start + points[early] - start)

    def need(first: int | np.ndarray, last: int | np.ndarray) -> np.ndarray:
        # By events alone, a long quiet stretch would share its spline with the fading burst before it.
        return (passed[last] - passed[first]) * (log_times[last] - log_times[first])

    knots = [start, end]
    waiting = [(0.0, 0, len(points) - 1)]
    while waiting and len(knots) <= intervals:
        _, first, last = heapq.heappop(waiting)
        inner = np.arange(first + 1, last)
        if not len(inner):
            continue
        split = int(inner[np.maximum(need(first, inner), need(inner, last)).argmin()])
        knots.append(points[split])
        heapq.heappush(waiting, (-float(need(first, split)), first, split))
        heapq.heappush(waiting, (-float(need(split, last)), split, last))

    # Once every event's time is a knot, the widest intervals are halved.
    placed = np.sort(knots)
    while len(placed) <= intervals:
        widest = np.diff(placed).argmax()
        placed = np.insert(placed, widest + 1, placed[widest : widest + 2].mean())
    return placed
