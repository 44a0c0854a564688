"""Zero-inflation and hurdles, around any family."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.links import log1m_exp
from stanreg.families.additions.truncation import sample_between
from stanreg.families.base import Family, Known, Pull
from stanreg.families.builtin.beta import Beta
from stanreg.families.builtin.binomial import BetaBinomial, Binomial
from stanreg.families.builtin.gamma import Gamma
from stanreg.families.builtin.lognormal import Lognormal
from stanreg.families.builtin.negbinomial import Negbinomial
from stanreg.families.builtin.poisson import Poisson
from stanreg.families.kinds import PHI, probability_pulls, share
from stanreg.families.numerics import log_plus
from stanreg.families.support import Support
from stanreg.families.values import Values


class ZeroInflated(Family):
    """A zero with probability `zi`, and otherwise a draw from the family `around`, which may be zero too."""

    around: ClassVar[type[Family]]
    #: The parameter that is the probability of bypassing that family.
    gate: ClassVar[str] = "zi"
    #: That family's own zeros are left out.
    skips_zero: ClassVar[bool] = False
    template = "families/zeros.stan.j2"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "around" in vars(cls):
            base, support = cls.around, cls.around.support
            description = support.description if support.integer else f"{support.description}, or 0"
            facts = {
                "dpars": (*base.dpars, share(cls.gate)),
                "support": replace(support, description=description, includes_lower=True),
                "additions": base.additions - {"rate", "mi"},
                "required_additions": base.required_additions,
                "prior_link": base.prior_link,
                "mu_range": base.mu_range,
            }
            for name in facts.keys() - vars(cls).keys():
                setattr(cls, name, facts[name])

    @property
    def base(self) -> Family:
        """The inner family, with this one's links."""
        base = self.around()
        base.dpars = self.dpars[: len(base.dpars)]
        return base

    @property
    def tail_directions(self) -> dict[int, int]:
        return self.base.tail_directions

    def _inner(self, y: np.ndarray) -> np.ndarray:
        """Which responses only the inner family can give."""
        return y > 0

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        inner = self._inner(y)
        if not inner.any():
            return 0.0, 1.0
        return self.base.typical(y[inner], {name: values[inner] for name, values in known.items()})

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        base, inner = self.base, self._inner(y)
        yield from probability_pulls(self.dpars[len(base.dpars)], ~inner, inner)
        rows = np.flatnonzero(inner | (self.support.integer and not self.skips_zero))
        # Above a hurdle, ones are the least that the counts can be.
        own = list(base.pulls(y[rows] - self.skips_zero, {name: known[name][rows] for name in known}))
        yield from (replace(pull, rows=rows[pull.rows]) for pull in own)
        for dpar in base.dpars:
            if not any(dpar.name in pull.weights for pull in own):
                yield Pull(rows, {dpar.name: 1}, pinned=True)

    def fragment(self) -> Fragment:
        return Fragment(self.template, {"family": self}, parts={"base": self.base.fragment()})

    def subsets(self, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"inner": self._inner(y), "outer": ~self._inner(y)}

    def _log_weight(self, p: Values) -> np.ndarray:
        """The log of what multiplies the inner family's density above zero."""
        if not self.skips_zero:
            return p.log1m(self.gate)
        zero = self._log_inner_zero(p)
        # A mean that is next to nothing is the chance of any count.
        return p.log1m(self.gate) - np.where(zero > -1e-200, p.log("mu"), log1m_exp(zero))

    def _log_inner_zero(self, p: Values) -> np.ndarray:
        return self.base.log_density(np.zeros((p.shape[0], 1)), p)

    def _log_outer(self, y: np.ndarray, p: Values) -> np.ndarray:
        if self.skips_zero or not self.support.integer:
            return p.log(self.gate)
        return np.logaddexp(p.log(self.gate), p.log1m(self.gate) + self._log_inner_zero(p))

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        result, inner = np.empty(p.shape), self._inner(y[:, 0])
        some = p.take(np.flatnonzero(inner))
        result[inner] = self._log_weight(some) + self.base.log_density(y[inner], some)
        result[~inner] = self._log_outer(y[~inner], p.take(np.flatnonzero(~inner)))
        return result

    def mean(self, p: Values) -> np.ndarray:
        if self.skips_zero:
            return np.exp(self._log_weight(p) + p.log("mu"))
        return np.exp(self._log_weight(p)) * self.base.mean(p)

    def _outer_draws(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.zeros(1)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        zero = np.zeros((p.shape[0], 1))
        base = self.base
        inner = sample_between(base, zero, zero + np.inf, p, rng) if self.skips_zero else base.sample(p, rng)
        return np.where(rng.random(p.shape) < p[self.gate], self._outer_draws(p, rng), inner)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        if self.skips_zero:
            return np.maximum(log1m_exp(np.minimum(self.log_sf(y, p), 0)), p.log(self.gate))
        return np.logaddexp(p.log(self.gate), p.log1m(self.gate) + self.base.log_cdf(y, p))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return self._log_weight(p) + self.base.log_sf(y, p)

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        base = self.base
        inner = np.where((y > 0) | self.support.integer, base.log_excess(y, p), -np.inf)
        return self._log_weight(p) + log_plus(inner, base.mean(p) - self.mean(p), base.log_sf(y, p))


class Hurdle(ZeroInflated):
    """A zero with probability `hu`, and otherwise a draw above zero from the family `around`."""

    gate = "hu"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.skips_zero = cls.support.integer


class ZeroInflatedPoisson(ZeroInflated):
    """Poisson counts, with further zeros in the share `zi`."""

    name = "zero_inflated_poisson"
    around = Poisson


class ZeroInflatedNegbinomial(ZeroInflated):
    """Negative binomial counts, with further zeros in the share `zi`."""

    name = "zero_inflated_negbinomial"
    around = Negbinomial


class ZeroInflatedBinomial(ZeroInflated):
    """Binomial counts, with further zeros in the share `zi`."""

    name = "zero_inflated_binomial"
    around = Binomial


class ZeroInflatedBetaBinomial(ZeroInflated):
    """Beta-binomial counts, with further zeros in the share `zi`."""

    name = "zero_inflated_beta_binomial"
    around = BetaBinomial
    dpars = (*Binomial.dpars, PHI, share("zi"))


class ZeroInflatedBeta(ZeroInflated):
    """Proportions below 1, of which the share `zi` are 0."""

    name = "zero_inflated_beta"
    around = Beta


class ZeroOneInflatedBeta(ZeroInflated):
    """Proportions, of which the share `zoi` are 0 or 1; the share `coi` of those are 1."""

    name = "zero_one_inflated_beta"
    around = Beta
    gate = "zoi"
    dpars = (*Beta.dpars, share("zoi"), share("coi"))
    support = Support("numbers from 0 to 1", 0, 1)
    additions = frozenset({"weights"})

    def _inner(self, y: np.ndarray) -> np.ndarray:
        return (y > 0) & (y < 1)

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        yield from super().pulls(y, known)
        yield from probability_pulls(self.dpars[-1], y == 1, y == 0)

    def _log_outer(self, y: np.ndarray, p: Values) -> np.ndarray:
        return p.log("zoi") + np.where(y == 1, p.log("coi"), p.log1m("coi"))

    def mean(self, p: Values) -> np.ndarray:
        return super().mean(p) + p["zoi"] * p["coi"]

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.logaddexp(p.log("zoi") + p.log1m("coi"), p.log1m("zoi") + self.base.log_cdf(y, p))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return np.logaddexp(p.log("zoi") + p.log("coi"), super().log_sf(y, p))

    def _outer_draws(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return rng.random(p.shape) < p["coi"]


class HurdlePoisson(Hurdle):
    """Zeros in the share `hu`, and Poisson counts above zero."""

    name = "hurdle_poisson"
    around = Poisson


class HurdleNegbinomial(Hurdle):
    """Zeros in the share `hu`, and negative binomial counts above zero."""

    name = "hurdle_negbinomial"
    around = Negbinomial


class HurdleGamma(Hurdle):
    """Zeros in the share `hu`, and gamma-distributed amounts."""

    name = "hurdle_gamma"
    around = Gamma


class HurdleLognormal(Hurdle):
    """Zeros in the share `hu`, and lognormal amounts."""

    name = "hurdle_lognormal"
    around = Lognormal
