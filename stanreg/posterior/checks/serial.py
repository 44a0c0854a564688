"""The check for correlation between the residuals of neighbouring rows."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError
from stanreg.posterior.checks.base import Check, Panel, binned
from stanreg.posterior.checks.batches import Batch
from stanreg.posterior.checks.observations import MIN_OBSERVATIONS, Column, Observations
from stanreg.terms.series import Series

#: Rows are taken to be sorted by the response if it keeps one direction in runs of this mean length, or over so many
#: changes that chance is ruled out.
_SORTED_RUN = 8
_SORTED_CHANGES = 15
#: Rises and falls must differ by this share of the changes. A few rows may be out of place.
_NET_DIRECTION = 0.8


class SerialCorrelation(Check):
    """The correlation at lag 1 within series, as in Durbin and Watson's test."""

    name = "serial correlation"

    def __init__(self, earlier: np.ndarray, later: np.ndarray, order: str) -> None:
        self.earlier = earlier
        self.later = later
        #: The order of the rows, in words.
        self.order = order

    def scores(self, batch: Batch) -> np.ndarray:
        products = batch.scaled[:, self.earlier] * batch.scaled[:, self.later]
        return products.sum(axis=1, keepdims=True) / math.sqrt(len(self.later))

    def finding(self, mean_scores: np.ndarray) -> str:
        return f"{'positive' if mean_scores[0] > 0 else 'negative'} correlation {self.order}"

    def panel(self, batch: Batch, outcome: int) -> Panel:
        residuals = batch.normal[outcome]
        previous = Column("Previous residual", residuals[self.earlier].mean(axis=1))
        return binned(previous, residuals[self.later], "Mean residual")


def serial_checks(observations: Observations) -> Iterator[Check]:
    """The check, along the user's time, the model's own, or else the order of the rows where that can mean time."""
    series, within = _series(observations)
    terms = (term for predictor in observations.response.all_predictors for term in predictor.terms)
    stated = (getattr(term, "series", None) for term in terms)
    modelled = next((candidate for candidate in stated if isinstance(candidate, Series)), None)
    is_table = len(np.unique(observations.rows)) < len(observations)
    if observations.time is not None:
        if is_table:
            raise DataError(
                "Under weights(), a row is several observations, which have no order. Leave time= out."
            )
        times = _times(observations.time)
        order = f"along {observations.time.name}{within}"
    elif modelled:
        series = modelled.codes(observations.frame)
        times = modelled.times(observations.frame)
        order = f"is left by {modelled.text}"
    elif is_table or "cens" in observations.known or _is_sorted_by_response(observations):
        return
    else:
        times = np.arange(len(observations))
        order = f"in the order of the rows{within}"
    rows = np.lexsort((times, series))
    rows = rows[np.isfinite(times[rows]) & np.isfinite(series[rows])]
    neighbours = series[rows[:-1]] == series[rows[1:]]
    if neighbours.sum() >= MIN_OBSERVATIONS:
        yield SerialCorrelation(rows[:-1][neighbours], rows[1:][neighbours], order)
    elif observations.time is not None:
        raise DataError(f"Fewer than {MIN_OBSERVATIONS} rows follow another{within}. Leave time= out.")


def _series(observations: Observations) -> tuple[np.ndarray, str]:
    """Each observation's series, and the grouping in words: the user's, or else the model's first."""
    groups = observations.group or next(iter(observations.groupings), None)
    series = groups.values if groups else np.zeros(len(observations))
    if observations.situations is not None:
        offers = observations.offers()
        series = series * offers.distinct + offers.values
    return series, f" within {groups.name}" if groups else ""


def _times(values: pd.Series) -> np.ndarray:
    if values.dtype.kind not in "iufmM" and not isinstance(values.dtype, pd.CategoricalDtype):
        raise DataError(
            f"The order of time={values.name!r} is unknown. Make it a number or a date, or declare its order with "
            "pandas.Categorical(values, times_in_order)."
        )
    codes = pd.factorize(values, sort=True)[0]
    return np.where(codes < 0, np.nan, codes)


def _is_sorted_by_response(observations: Observations) -> bool:
    """Whether the response keeps rising, or keeps falling, over all rows or within each run of like factors."""
    if observations.y.ndim > 1:
        return False
    numbers = [column for column in observations.predictors if column.is_number]
    factors = [column for column in observations.predictors if not column.is_number]
    everywhere = np.ones(len(observations) - 1, bool)
    in_run = np.all([everywhere, *(np.diff(column.values) == 0 for column in factors)], axis=0)

    def is_monotone(values: np.ndarray, steps: np.ndarray) -> bool:
        signs = np.sign(np.diff(values)[steps])
        return bool(abs(signs.sum()) >= _NET_DIRECTION * np.abs(signs).sum())

    def sorts(steps: np.ndarray) -> bool:
        # A response that only grows with time is in the order of time.
        explained = any(is_monotone(column.values, steps) for column in numbers)
        long_runs = float(np.mean(~steps)) <= 1 / _SORTED_RUN
        many_changes = int(np.count_nonzero(np.diff(observations.y)[steps])) >= _SORTED_CHANGES
        return (long_runs or many_changes) and is_monotone(observations.y, steps) and not explained

    return sorts(everywhere) or sorts(in_run)
