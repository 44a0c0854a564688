"""New rows that come after a fitted series, and so continue it."""

from typing import Any

import numpy as np
import pandas as pd

from stanreg.terms.scope import Request, Scope
from stanreg.terms.series import Series

#: Times are evenly spaced if their gaps differ by less than this factor, as the days of months do.
_EVEN_SPACING = 1.15
#: A longer wait between two rows counts as this many steps, by which a stationary series has forgotten its past.
_LONGEST_WAIT = 1000


def _rows_by_series(series: Series, frame: pd.DataFrame) -> dict[tuple[Any, ...], np.ndarray]:
    """For the labels of each series, the positions of its rows in the order of time."""
    keys = series.keys(frame).dropna()
    ordered = keys.sort_values(keys.columns[-1], kind="stable")
    rows: dict[tuple[Any, ...], list[int]] = {}
    for row, *labels, _ in ordered.itertuples():
        rows.setdefault(tuple(labels), []).append(row)
    return {labels: np.array(positions) for labels, positions in rows.items()}


def observed_responses(scope: Scope, frame: pd.DataFrame) -> np.ndarray:
    """The response of each row; NaN where the frame does not give it."""
    response = scope.response
    if not all(name in frame for name in response.syntax.response_columns):
        return np.full(len(frame), np.nan)
    return response.family.encode(response.observed(frame), response.known(frame, likelihood=False))


class Continuation:
    """Which of a request's rows continue a fitted series, and how far ahead of its end they are.

    New data may give a series other responses than it was fitted with. Those are then a history of their own,
    and nothing is continued, unless the residuals are `latent` and so known only from the fit.
    """

    def __init__(self, series: Series, scope: Scope, request: Request, latent: bool = False) -> None:
        self._fitted = scope.rows.frame
        self._new = request.rows.frame
        #: The labels and the fitted rows of each series that is continued.
        self.labels: list[tuple[Any, ...]] = []
        self.histories: list[np.ndarray] = []
        #: The rows that continue each of them, in the order of time.
        self.futures: list[np.ndarray] = []
        #: For each row, the steps since the end of its history; 0 if it continues none.
        self.ahead = np.zeros(len(self._new), int)
        if request.original or request.rows is scope.rows:
            return

        series.arrange(self._new, 0)  # Refuses a repeated time.
        histories = _rows_by_series(series, self._fitted)
        fitted_times = series.times(self._fitted)
        new_times = series.times(self._new)
        spacing = _spacing(fitted_times, list(histories.values()))
        fitted_y = new_y = None
        if not latent:
            fitted_y = observed_responses(scope, self._fitted)
            new_y = observed_responses(scope, self._new)
        for labels, rows in _rows_by_series(series, self._new).items():
            history = histories.get(labels, np.zeros(0, int))
            if not len(history) and not latent:
                continue
            past = fitted_times[history]
            times = new_times[rows]
            if series.time is None:
                past = np.arange(len(history), dtype=float)
                times = self._start(scope, history, rows) + np.arange(len(rows), dtype=float)
            later = times > past.max(initial=-np.inf)
            if fitted_y is not None and new_y is not None:
                at_same_times = pd.Series(fitted_y[history], past).reindex(times[~later]).to_numpy()
                given = new_y[rows[~later]]
                if not np.isclose(given, at_same_times, rtol=1e-6, atol=0)[~np.isnan(given)].all():
                    continue
            if later.any():
                self.labels.append(labels)
                self.histories.append(history)
                self.futures.append(rows[later])
                self.ahead[rows[later]] = _steps_ahead(past, times[later], spacing if series.time else None)

    def __bool__(self) -> bool:
        return bool(self.futures)

    def _start(self, scope: Scope, history: np.ndarray, rows: np.ndarray) -> int:
        """The step at which rows without times begin: where they repeat the fitted rows, or else after those."""
        columns = [name for name in self._new if self._new[name].iloc[rows].notna().any()]
        fitted = self._fitted[columns].iloc[history].to_numpy(object)
        new = self._new[columns].iloc[rows].to_numpy(object)
        if not columns:
            return len(history)
        if not all(name in columns for name in scope.response.syntax.response_columns):
            # Predictors alone often repeat by chance, so all fitted rows must be there, and differ among themselves.
            varied = (fitted != fitted[:1]).any()
            return 0 if varied and np.array_equal(new[: len(fitted)], fitted) else len(history)
        for start in np.flatnonzero((fitted == new[0]).all(axis=1)):
            overlap = fitted[start : start + len(new)]
            repeats = new[: len(overlap)]
            if ((repeats == overlap) | pd.isna(repeats)).all():
                return int(start)
        return len(history)


def _spacing(times: np.ndarray, histories: list[np.ndarray]) -> float | None:
    """The time from one fitted row to the next; None unless it is always the same."""
    gaps = np.concatenate([np.diff(times[rows]) for rows in histories])
    return float(gaps.mean()) if len(gaps) and gaps.max() < _EVEN_SPACING * gaps.min() else None


def _steps_ahead(past: np.ndarray, future: np.ndarray, spacing: float | None) -> np.ndarray:
    """The steps from the last past time to each future one. Without an even spacing, each row is one step."""
    if spacing is None:
        return 1 + np.arange(len(future))
    end = past[-1] if len(past) else future[0] - spacing
    waits = np.round(np.diff(future, prepend=end) / spacing)
    return np.clip(waits, 1, _LONGEST_WAIT).astype(int).cumsum()
