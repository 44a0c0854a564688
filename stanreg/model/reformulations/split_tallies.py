"""Tallied rows for likelihoods that treat rows of different kinds differently.

Zeros, censored rows and the outer categories each have a formula of their own, for which the textbook program loops
over the rows. Here the data are split by kind beforehand, and each kind takes whole-vector operations.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stanreg.core.fragment import Fragment
from stanreg.families import zeros
from stanreg.families.additions.observation import NONE
from stanreg.families.base import Family, Known
from stanreg.families.builtin.bernoulli import Bernoulli
from stanreg.families.builtin.binomial import Binomial
from stanreg.families.builtin.exgaussian import Exgaussian
from stanreg.families.builtin.gamma import Gamma
from stanreg.families.builtin.gaussian import Gaussian
from stanreg.families.builtin.lognormal import Lognormal, ShiftedLognormal
from stanreg.families.builtin.negbinomial import Negbinomial
from stanreg.families.builtin.ordinal import ContinuationRatio, Cumulative, StoppingRatio
from stanreg.families.builtin.poisson import Poisson
from stanreg.families.builtin.weibull import Weibull
from stanreg.model.reformulations import intervals
from stanreg.model.reformulations.intervals import Intervals
from stanreg.model.reformulations.row_groups import RowGroups
from stanreg.model.reformulations.tallies import TalliedRows, padded_to_even
from stanreg.terms.scope import Build
from stanreg.terms.thresholds import Thresholds

TEMPLATE = "reformulations/split_tallies.stan.j2"
#: A loop over tail functions is no quicker here than in the textbook program, so it must be this many times shorter.
LEAST_REDUCTION = 2


class Served(NamedTuple):
    """The links of `mu` and the additions, besides weights, with which a family's rows can be split."""

    links: tuple[str, ...]
    additions: tuple[str, ...] = ()


#: By exact type, since a subclass may have another density.
FAMILIES: dict[type[Family], Served] = {
    Bernoulli: Served(("probit",)),
    Binomial: Served(("probit",), ("trials",)),
    Cumulative: Served(("probit", "logit"), ("thres",)),
    StoppingRatio: Served(("probit", "logit"), ("thres",)),
    ContinuationRatio: Served(("probit", "logit"), ("thres",)),
    Gaussian: Served(("identity",), ("cens", "trunc")),
    Lognormal: Served(("identity",), ("cens", "trunc")),
    ShiftedLognormal: Served(("identity",), ("cens", "trunc")),
    Exgaussian: Served(("identity",), ("cens", "trunc")),
    Gamma: Served(("log",), ("cens", "trunc")),
    Weibull: Served(("log",), ("cens", "trunc")),
    Poisson: Served(("log",), ("cens", "trunc")),
    Negbinomial: Served(("log",), ("cens", "trunc")),
    zeros.ZeroInflatedPoisson: Served(("log",)),
    zeros.ZeroInflatedNegbinomial: Served(("log",)),
    zeros.ZeroInflatedBinomial: Served(("logit",), ("trials",)),
    zeros.ZeroInflatedBeta: Served(("logit",)),
    zeros.ZeroOneInflatedBeta: Served(("logit",)),
    zeros.HurdlePoisson: Served(("log",)),
    zeros.HurdleNegbinomial: Served(("log",)),
    zeros.HurdleLognormal: Served(("identity",)),
    zeros.HurdleGamma: Served(("log",)),
}


class Kind(NamedTuple):
    """Rows that take one formula. Those of a covariate pattern that agree in `keys` are tallied into one case."""

    name: str
    rows: np.ndarray
    weights: np.ndarray
    #: Values for each of `rows` that the formula reads.
    keys: Mapping[str, np.ndarray] = {}
    #: Values in which the formula is linear, so that a case needs only their weighted mean.
    means: Mapping[str, np.ndarray] = {}


class SplitTallies(TalliedRows):
    id = "split_rows"
    label = "rows tallied and split by kind, with a vectorised likelihood"

    @cached_property
    def y(self) -> np.ndarray:
        return self.response.encoded(self.model.rows.frame)

    @cached_property
    def known(self) -> Known:
        return self.response.known(self.model.rows.frame)

    @property
    def gate(self) -> str:
        """The name of the probability of zero-inflation or of a hurdle; "" for none."""
        return getattr(self.response.family, "gate", "")

    @property
    def base(self) -> Family:
        """The family without its zero-inflation or hurdle."""
        family = self.response.family
        return family.base if isinstance(family, zeros.ZeroInflated) else family

    @cached_property
    def bounds(self) -> Intervals:
        return intervals.of_bounds(self.base, self.y, self.known, self.weights)

    @property
    def uncensored(self) -> np.ndarray:
        return np.broadcast_to(self.known.get("cens", NONE) == NONE, len(self.y))

    def applies(self) -> bool:
        response = self.response
        family = response.family
        served = FAMILIES.get(type(family))
        if served is None or len(self.model.responses) > 1:
            return False
        further = [dpar for dpar in family.dpars if dpar.name in response.predictors and not dpar.main]
        return (
            family.link in served.links
            and set(response.additions) <= {"weights", *served.additions}
            and all(dpar.link in ("log", "logit") for dpar in further)
            and not response.fixed.keys() & {self.gate, "coi"}
            and not (isinstance(self.base, Negbinomial) and "shape" in response.predictors)
            and self.has_patterns()
        )

    @property
    def skips_zero(self) -> bool:
        """Whether the counts are truncated at zero, by a hurdle or by `trunc(lb = 1)`, and not otherwise."""
        family = self.response.family
        if isinstance(family, zeros.ZeroInflated):
            return family.skips_zero
        if not family.support.integer or self.response.additions.keys() & {"cens", "trunc"} != {"trunc"}:
            return False
        at_one = np.all(self.known.get("lb", 0) == 1)
        return bool(at_one and np.isinf(self.bounds.high).all())

    def _has_vectorised_tails(self) -> bool:
        """Whether whole-vector operations give the probabilities of its censoring and truncation."""
        if isinstance(self.base, Weibull):
            return bool(np.isinf(self.bounds.high).all())
        return type(self.base) in (Gaussian, Lognormal)

    def _loops_over_bounds(self) -> bool:
        """Whether its censoring and truncation are left to the family's own tail functions."""
        bounded = bool(self.response.additions.keys() & {"cens", "trunc"})
        return bounded and not self.skips_zero and not self._has_vectorised_tails()

    def pays(self) -> bool:
        if self._loops_over_bounds() and LEAST_REDUCTION * len(self.patterns) > len(self.y):
            return False
        if isinstance(self.base, Negbinomial):
            return self.has_moderate_counts()
        if isinstance(self.base, StoppingRatio):
            # Bernoulli steps serve the rest.
            return self.base.link == "probit" or self.response.fixed.get("disc") != 1.0
        if type(self.base) in (Gaussian, Lognormal):
            # The simplest of these models have a `_glm` function of Stan's.
            return len(self.response.predictors) > 1 or bool(self.gate or self.response.additions)
        return True

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        kinds = {kind.name: self._cases(kind) for kind in self._kinds() if kind.weights.any()}
        data: dict[str, Any] = {}
        for kind, cases in kinds.items():
            data[f"N_{kind}"] = len(cases["rows"])
            data |= {f"{name}_{kind}": values for name, values in cases.items()}
        if self.gate:
            data["totals"] = self._tally(1)
        if isinstance(self.base, Negbinomial):
            data |= self.exceedances(self.y * self.uncensored)
        context = {
            "base": self.base.name.lower(),
            "link": self.base.link,
            "gate": self.gate,
            "skips_zero": self.skips_zero,
            "dpars": self.response.operands(),
            "kinds": kinds,
        }
        parts = ["predictors"]
        if "bounded" in kinds:
            parts.append("family")
        return self.with_likelihood(tree, TEMPLATE, context, data, parts)

    def _cases(self, kind: Kind) -> dict[str, np.ndarray]:
        """Stan's data for the cases of one kind: `rows`, which are their patterns, `weights`, keys and means."""
        counted = kind.weights != 0
        weights = kind.weights[counted]
        keys = {"rows": self.patterns.of[kind.rows] + 1, **kind.keys}
        keys = {name: values[counted] for name, values in keys.items()}
        cases = RowGroups.alike_in(list(keys.values()))
        totals = cases.sums(weights)
        # The first case, with no weight, makes their number even.
        order = padded_to_even(np.arange(len(cases)))
        data = {name: values[cases.first][order] for name, values in keys.items()}
        for name, values in kind.means.items():
            data[name] = (cases.sums(weights * values[counted]) / totals)[order]
        return data | {"weights": padded_to_even(totals)}

    def _kinds(self) -> Iterator[Kind]:
        """The kinds of row that the likelihood has a formula for."""
        y = self.y
        weights = self.weights
        if isinstance(self.base, Cumulative | StoppingRatio):
            thresholds = self.model.terms_of(Thresholds)[0]
            sets = thresholds.codes(self.model.rows.frame)
            categories = intervals.of_categories(thresholds, sets, y, weights)
            if isinstance(self.base, StoppingRatio):
                categories = intervals.as_steps(categories, y)
            yield from self._of_intervals(categories, int)
        elif self.base.link == "probit":
            failures = self.known.get("trials", 1) - y
            yield from self._of_intervals(intervals.of_successes(weights * y, weights * failures), float)
        elif self.gate:
            subsets = self.response.family.subsets(y)
            yield self._zeros(np.flatnonzero(subsets["outer"]))
            yield self._observed(np.flatnonzero(subsets["inner"]))
        else:
            yield self._observed(np.flatnonzero(self.uncensored))
            if self._loops_over_bounds():
                yield self._bounded()
            elif self._has_vectorised_tails():
                yield from self._of_intervals(self.bounds, float)

    def _zeros(self, rows: np.ndarray) -> Kind:
        """The zeros, and the ones of a family that inflates those too."""
        keys = {}
        means = {}
        if "trials" in self.known:
            keys["trials"] = self.known["trials"][rows].astype(float)
        if self.gate == "zoi":
            means["y"] = self.y[rows]
        return Kind("zero", rows, self.weights[rows], keys, means)

    def _bounded(self) -> Kind:
        """The intervals of censoring and truncation, for the family's own tail functions to take one by one."""
        low = self.bounds.low
        high = self.bounds.high
        if self.base.support.integer:  # Stan's whole numbers have no infinity.
            low = np.maximum(low, -1).astype(int)
            high = np.minimum(high, np.iinfo(np.int32).max).astype(int)
        return Kind("bounded", self.bounds.rows, self.bounds.weights, {"low": low, "high": high})

    def _of_intervals(self, spans: Intervals, end_type: DTypeLike) -> Iterator[Kind]:
        """The tails, which have one end and a side of it (1 below, -1 above), and the intervals with two ends."""
        closed = spans.where((spans.low > -np.inf) & (spans.high < np.inf))
        ends = {"low": closed.low.astype(end_type), "high": closed.high.astype(end_type)}
        yield Kind("interval", closed.rows, closed.weights, ends)
        if self.base.link == "logit":
            # A logistic interval's probability is the product of its two tails, and a function of its width.
            above = spans.where(spans.low > -np.inf)
            below = spans.where(spans.high < np.inf)
        else:
            above = spans.where(spans.high == np.inf)
            below = spans.where(spans.low == -np.inf)
        tails = above.join(below)
        end = np.concatenate([above.low, below.high]).astype(end_type)
        side = np.repeat([-1.0, 1.0], [len(above.rows), len(below.rows)])
        yield Kind("tail", tails.rows, tails.weights, {"end": end, "side": side})

    def _observed(self, rows: np.ndarray) -> Kind:
        """The rows that take the family's own density, with its sufficient statistics where it has some."""
        y = self.y[rows].astype(float)
        weights = self.weights[rows]
        name = self.base.name.lower()
        if name in ("shifted_lognormal", "exgaussian", "weibull"):
            return Kind("observed", rows, weights, keys={"y": y})
        if name == "lognormal":
            y = np.log(y)
        means = {"y": y}
        if name in ("gaussian", "lognormal"):
            patterns = RowGroups(self.patterns.of[rows])
            totals = patterns.sums(weights)
            centres = patterns.sums(weights * y) / np.where(totals > 0, totals, 1)
            means["variance"] = np.square(y - centres[patterns.of])
        elif name == "gamma":
            means["log_y"] = np.log(y)
        elif name == "beta":
            means = {"log_y": np.log(y), "log1m_y": np.log1p(-y)}
        elif name == "binomial":
            means["trials"] = self.known["trials"][rows]
        return Kind("observed", rows, weights, means=means)
