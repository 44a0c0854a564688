"""Ordered categories: cumulative, sequential and adjacent-category models."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, choose, listing, warn
from stanreg.core.links import CDF_LINKS, LINKS, POSITIVE_LINKS, log_diff_exp, log_sum_exp
from stanreg.design.levels import Levels
from stanreg.families.base import Dpar, Form, Known, Pull, binary_pulls, mu
from stanreg.families.categories import Categories, check_category_count
from stanreg.families.values import Values

DISC = Dpar("disc", POSITIVE_LINKS, lower=0, intercept_prior="normal(0, 1)", fixed=1.0)


#: Whole numbers that span at most this many steps are the points of a rating scale.
_SCALE_STEPS = 20
_DECLARE = "pd.Categorical(values, categories, ordered=True)"


def _numeric_levels(values: pd.Series) -> Levels:
    """Every point of a rating scale from the lowest seen to the highest; of other numbers, those that occur."""
    levels = Levels.learn(values)
    labels = levels.labels
    span = labels[-1] - labels[0]
    if any(label % 1 for label in labels) or not len(labels) <= span < max(2 * len(labels), _SCALE_STEPS + 1):
        return levels
    points = [labels[0] + step for step in range(int(span) + 1)]
    skips = f"{values.name!r} skips {listing(point for point in points if point not in labels)}"
    if span > _SCALE_STEPS:
        warn(
            f"{skips}, and the model has only the categories that occur. To keep the others, use {_DECLARE}."
        )
        return levels
    warn(
        f"{skips}, which the model keeps as empty categories of the scale. "
        f"If the numbers are only codes, declare those that exist with {_DECLARE}."
    )
    return Levels(tuple(points))


class Ordinal(Categories):
    """Categories in order, cut by thresholds. `threshold` is "flexible", "equidistant" or "sum_to_zero"."""

    dpars: tuple[Dpar, ...] = (mu(*CDF_LINKS), DISC)
    template = "families/ordinal.stan.j2"
    additions = frozenset({"weights", "thres"})
    intercept = "thresholds"
    #: The thresholds must increase.
    ordered_thresholds: ClassVar[bool] = False

    def __init__(self, link: str | None = None, threshold: str = "flexible", **links: str) -> None:
        super().__init__(link, **links)
        if links.get("link_disc") == "identity":
            self.dpars = self.with_dpar("disc", intercept_prior="lognormal(0, 1)").dpars
        choose("threshold", threshold, ("flexible", "equidistant", "sum_to_zero"))
        self.equidistant, self.sum_to_zero = threshold == "equidistant", threshold == "sum_to_zero"
        if threshold != "flexible":
            self.options["threshold"] = threshold

    def learn_levels(self, values: pd.Series, known: Known) -> Levels:
        name = values.name
        if pd.api.types.is_numeric_dtype(values):
            if "thres" in known:
                count = int(known["thres"].max()) + 1
                check_category_count(count, name, values.iloc[0])
                return Levels.learn(pd.Series(np.arange(1, count + 1)))
            return _numeric_levels(values)
        levels = Levels.learn(values, keep_unused=True)
        if not levels.ordered:
            raise DataError(
                f"{self.name} needs ordered categories, but the order of {name!r} is unknown. List its "
                f"{len(levels)} categories from lowest to highest: data[{name!r}] = pd.Categorical(data[{name!r}], "
                "[lowest, ..., highest], ordered=True). On the command line, use --ordered."
            )
        check_category_count(len(levels), name, values.iloc[0])
        seen = set(values.unique())
        if empty := [label for label in levels.labels if label not in seen]:
            warn(
                f"{name!r} never takes {listing(empty)}. It keeps its place, and the priors shape its thresholds."
            )
        return levels

    def notes(self) -> dict[str, str]:
        return {"Levels": " < ".join(self.levels.names)}

    def linear(self, p: Values) -> np.ndarray:
        return p.linear("mu") + p["cs"] if "cs" in p else p.linear("mu")

    def linear_labels(self, channels: Collection[str]) -> list[Any] | None:
        """With `cs()`, the category below each threshold."""
        return list(self.levels.labels[:-1]) if "cs" in channels else None

    def distances(self, p: Values) -> np.ndarray:
        """Thresholds x rows x draws: how far each threshold lies above the predictor."""
        gaps = p["disc"] * (p["thresholds"] - self.linear(p))
        return np.broadcast_to(gaps, (len(gaps), *p.shape))


def _padded(values: np.ndarray, before: float | None = None, after: float | None = None) -> np.ndarray:
    """Add a constant layer at either end of the leading axis."""
    first, last = ([] if edge is None else [np.full_like(values[:1], edge)] for edge in (before, after))
    return np.concatenate([*first, values, *last])


class Cumulative(Ordinal):
    """A latent variable with location `mu`, cut at increasing thresholds."""

    name = "cumulative"
    form = Form.CUMULATIVE
    log_concave = ("logit", "probit", "cloglog")
    ordered_thresholds = True

    def dichotomies(self) -> list[tuple[Sequence[Any], Sequence[Any]]]:
        labels = self.levels.labels
        return [(labels[:k], labels[k:]) for k in range(1, len(labels))]

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        for k in range(len(self.levels) - 1):
            yield from binary_pulls(k, y > k, y <= k)

    def _between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        # Subtract in whichever tail is nearer, where the difference does not cancel.
        link, upper_tail = LINKS[self.link], low > 0
        result = np.empty(low.shape)
        result[upper_tail] = log_diff_exp(link.log1m(low[upper_tail]), link.log1m(high[upper_tail]))
        result[~upper_tail] = log_diff_exp(link.log(high[~upper_tail]), link.log(low[~upper_tail]))
        return result

    def log_probabilities(self, p: Values) -> np.ndarray:
        cuts = _padded(self.distances(p), -np.inf, np.inf)
        return self._between(cuts[:-1], cuts[1:])

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        cuts = _padded(self.distances(p), -np.inf, np.inf)
        below = y[:, 0].astype(np.intp)
        rows = np.arange(len(y))
        return self._between(cuts[below, rows], cuts[below + 1, rows])

    def mean(self, p: Values) -> np.ndarray:
        cumulative = LINKS[self.link].inverse(self.distances(p))
        if "cs" in p:
            # Beyond the data, thresholds with slopes of their own can cross. Putting them back in order keeps each
            # probability from falling below zero (Chernozhukov, Fernandez-Val and Galichon 2010).
            cumulative = np.sort(cumulative, axis=0)
        return np.diff(cumulative, axis=0, prepend=0, append=1)


class StoppingRatio(Ordinal):
    """Steps taken in order; the link gives the chance of stopping at each."""

    name = "sratio"
    log_concave = ("logit", "probit", "cloglog")
    form = Form.LOGISTIC_STEPS

    def dichotomies(self) -> list[tuple[Sequence[Any], Sequence[Any]]]:
        labels = self.levels.labels
        return [(labels[k - 1 : k], labels[k:]) for k in range(1, len(labels))]

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        for k in range(len(self.levels) - 1):
            yield from binary_pulls(k, y > k, y == k)

    def stop_and_go(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        link = LINKS[self.link]
        return link.log(distances), link.log1m(distances)

    def log_probabilities(self, p: Values) -> np.ndarray:
        stop, go = self.stop_and_go(self.distances(p))
        return _padded(np.cumsum(go, axis=0), before=0) + _padded(stop, after=0)


class ContinuationRatio(StoppingRatio):
    """Steps taken in order; the link gives the chance of going on from each."""

    name = "cratio"
    form = Form.LOGISTIC_STEPS

    def stop_and_go(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        go, stop = super().stop_and_go(-distances)
        return stop, go


class AdjacentCategory(Ordinal):
    """The link gives the chance of each category against the one below it."""

    name = "acat"
    log_concave = ("logit",)

    def dichotomies(self) -> list[tuple[Sequence[Any], Sequence[Any]]]:
        labels = self.levels.labels
        return [(labels[k - 1 : k], labels[k : k + 1]) for k in range(1, len(labels))]

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        for seen in range(len(self.levels)):
            rows = np.flatnonzero(y == seen)
            for rival in range(len(self.levels)):
                if steps := range(min(seen, rival), max(seen, rival)):
                    yield Pull(rows, dict.fromkeys(steps, 1 if seen > rival else -1))

    def log_probabilities(self, p: Values) -> np.ndarray:
        odds = -self.distances(p)
        if self.link != "logit":
            odds = LINKS[self.link].log(odds) - LINKS[self.link].log1m(odds)
        scores = _padded(np.cumsum(odds, axis=0), before=0)
        return scores - log_sum_exp(scores)
