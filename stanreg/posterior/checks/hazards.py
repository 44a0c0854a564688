"""The check of proportional hazards: whether a predictor's effect on the hazard drifts over follow-up."""

from collections.abc import Iterator

import numpy as np

from stanreg.families.additions.observation import NONE, RIGHT
from stanreg.families.builtin.cox import event_times
from stanreg.families.values import Values
from stanreg.posterior.checks.base import BAND, Check, Panel
from stanreg.posterior.checks.batches import Batch
from stanreg.posterior.checks.cumulative import SMALLEST_TAIL
from stanreg.posterior.checks.observations import MIN_OBSERVATIONS, Observations
from stanreg.posterior.checks.patterns import MAX_DIMENSIONS
from stanreg.posterior.distribution import cdf

#: Families of proportional hazards besides cox, which count as such if their times are censored.
_PARAMETRIC = ("weibull", "exponential")
#: Follow-up is cut into this many periods, with equal numbers of events.
_PERIODS = 6


def _cumulative_hazard(probability: np.ndarray) -> np.ndarray:
    return -np.log1p(-np.minimum(probability, 1 - SMALLEST_TAIL))


class Periods:
    """Each observation's events in each period of follow-up, and the number that the model expects there."""

    reads = "cumulative hazards"

    def __init__(self, observations: Observations, failed: np.ndarray) -> None:
        self.family = observations.family
        self.failed = failed[:, None]
        times = event_times(observations.y, observations.known)[failed]
        cuts = np.unique(np.quantile(times, np.arange(1, _PERIODS) / _PERIODS, method="lower"))
        #: The ends of all periods but the last, and each period's median time of an event.
        self.cuts = cuts[cuts < times.max()]
        period = np.searchsorted(self.cuts, times)
        self.middles = np.array([np.median(times[period == k]) for k in range(len(self.cuts) + 1)])
        self._latest: tuple[Batch, np.ndarray, np.ndarray] | None = None

    def reader(self, p: Values) -> np.ndarray:
        """Cuts x rows x draws: the hazard from a row's entry up to each cut."""
        probabilities = [cdf(self.family, np.full((p.shape[0], 1), cut), p) for cut in self.cuts]
        return _cumulative_hazard(np.stack(probabilities))

    def events(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Periods x observations x draws: the observed events minus the expected, and the expected."""
        if self._latest is None or self._latest[0] is not batch:
            at_exit = _cumulative_hazard(np.where(self.failed, batch.uniform, batch.below))
            at_cuts = batch.readings[self.reads]
            expected = np.diff(np.minimum(at_cuts, at_exit), axis=0, prepend=0, append=at_exit)
            period = (at_cuts < at_exit).sum(axis=0)
            observed = self.failed & (period == np.arange(len(expected))[:, None, None])
            self._latest = (batch, observed - expected, expected)
        return self._latest[1:]


class ProportionalHazards(Check):
    """The score test of a log hazard ratio that is linear in the rank of time, as in Grambsch and Therneau's test."""

    reads = Periods.reads

    def __init__(
        self, periods: Periods, name: str, values: np.ndarray, subject: str, time_label: str
    ) -> None:
        self.name = f"proportional hazards in {name}"
        self.periods = periods
        self.reader = periods.reader
        self.values = values
        self.subject = subject
        self.time_label = time_label

    def _by_period(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Periods x draws: the score for the predictor's coefficient, given the baseline, and its information."""
        excess, expected = self.periods.events(batch)
        total = np.maximum(expected.sum(axis=1), SMALLEST_TAIL)
        mean_at_risk = self.values @ expected / total
        score = self.values @ excess - mean_at_risk * excess.sum(axis=1)
        information = self.values**2 @ expected - total * mean_at_risk**2
        return score, np.maximum(information, np.sqrt(SMALLEST_TAIL))

    def scores(self, batch: Batch) -> np.ndarray:
        score, information = self._by_period(batch)
        ranks = np.arange(len(score))[:, None]
        drift = ranks - (ranks * information).sum(axis=0) / information.sum(axis=0)
        return ((drift * score).sum(axis=0) / np.sqrt((drift**2 * information).sum(axis=0)))[None, None]

    def finding(self, mean_scores: np.ndarray) -> str:
        return f"the hazard ratio of {self.subject} {'rises' if mean_scores[0] > 0 else 'falls'} over time"

    def panel(self, batch: Batch, outcome: int) -> Panel:
        score, information = self._by_period(batch)
        excess = (score / np.sqrt(information)).mean(axis=1)
        margin = np.full(len(excess), BAND)
        y_label = f"Excess hazard of {self.subject}, as a z-score"
        return Panel(self.periods.middles, excess, -margin, margin, self.time_label, y_label)


def hazard_checks(observations: Observations) -> Iterator[Check]:
    """A check for each predictor, if the model is one of proportional hazards."""
    family = observations.family
    if family.name != "cox" and not (family.name in _PARAMETRIC and "cens" in observations.known):
        return
    failed = observations.known.get("cens", np.full(len(observations), NONE)) != RIGHT
    if failed.sum() < MIN_OBSERVATIONS:
        return
    periods = Periods(observations, failed)
    if not len(periods.cuts):
        return
    time_label = observations.response.syntax.text
    for column in observations.predictors:
        if column.is_number:
            yield ProportionalHazards(periods, column.name, column.ranks(), column.name, time_label)
        elif column.labels and len(column.labels) <= MAX_DIMENSIONS:
            # Each level is set against the rest, and of two levels the second says it all.
            first = 1 if len(column.labels) == 2 else 0
            for code, label in list(enumerate(column.labels))[first:]:
                indicator = (column.values == code).astype(float)
                yield ProportionalHazards(
                    periods, column.name, indicator, f"{column.name} = {label}", time_label
                )
