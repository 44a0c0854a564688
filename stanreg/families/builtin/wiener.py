"""The Wiener diffusion model of two-choice response times, and its addition `dec()`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stanreg.core.links import POSITIVE_LINKS
from stanreg.families.additions.base import Addition
from stanreg.families.base import Dpar, Known, mu
from stanreg.families.kinds import NDT, Delayed, share
from stanreg.families.numerics import log_normal_density
from stanreg.families.support import POSITIVE, Support, refuse_rows
from stanreg.families.values import Values

SEPARATION = Dpar("bs", POSITIVE_LINKS, lower=0, prior="gamma(1, 1)", intercept_prior="normal(-0.6, 1.3)")
_DECISIONS = {"lower": 0, "0": 0, "0.0": 0, "false": 0, "upper": 1, "1": 1, "1.0": 1, "true": 1}


class Dec(Addition):
    """The boundary at which each diffusion ended: 0 for the lower, and 1 for the upper."""

    name = "dec"
    example = "decision"
    support = Support("0 or 1", 0, 1, integer=True)
    likelihood_only = True

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        given = self.series("x", frame)
        places, labels = pd.factorize(given)
        codes = np.array([*(_DECISIONS.get(str(label).lower(), np.nan) for label in labels), np.nan])[places]
        needed = "dec() needs 'lower' or 'upper'; 0 or 1; or False and True"
        refuse_rows(np.isnan(codes) & (places >= 0), given, needed)
        return {"dec": codes}


def _log_clear(u: np.ndarray, w: np.ndarray) -> np.ndarray:
    """The log probability that a path which first reaches 0 at time `u`, from `w`, has not touched 1.

    Either series of Navarro and Fuss (2009) is exact to 1e-11 on its side of 0.4.
    """
    early = 1 + sum((1 + k / w) * np.exp(-k * (w + k / 2) / u) for k in (-4, -2, 2, 4))
    late = sum(k * np.sin(k * np.pi * w) * np.exp((1 - k**2) * np.pi**2 * u / 2) for k in (1, 2, 3))
    alone = np.log(w) - 1.5 * np.log(u) + log_normal_density(w / np.sqrt(u))
    return np.where(u < 0.4, np.log(early), np.log(np.pi * late) - np.pi**2 * u / 2 - alone)


def _towards(upper: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray]:
    """The start's distance from one boundary as a share of `bs`, and the drift towards that boundary."""
    return np.where(upper, np.exp(p.log1m("bias")), p["bias"]), np.where(upper, p["mu"], -p["mu"])


def _favoured(p: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the boundary that the drift favours: the start's share of the way to it, the pull, and its chance."""
    ahead, force = _towards(p["mu"] < 0, p)[0], np.maximum(2 * np.abs(p["mu"]) * p["bs"], 1e-100)
    return ahead, force, np.expm1(-force * ahead) / np.expm1(-force)


def _passage_times(distance: np.ndarray, speed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws of the time to reach a lone boundary: inverse Gaussian, in a form that allows a speed of zero."""
    half, pull = np.square(rng.standard_normal(distance.shape)) / 2, distance * speed
    root = np.square(distance) / (pull + half + np.sqrt(half * (half + 2 * pull)))
    smaller = rng.random(distance.shape) * (distance + speed * root) < distance
    return np.where(smaller, root, np.square(distance / np.where(smaller, 1, speed)) / root)


class Wiener(Delayed):
    """Times of decisions: `ndt`, plus a diffusion with drift `mu` from `bias * bs` until it reaches 0 or `bs`."""

    name = "wiener"
    dpars = (
        mu("identity", "log", "softplus", "squareplus"),
        SEPARATION,
        NDT,
        replace(share("bias"), start=0.5),
    )
    support = POSITIVE
    template = "families/wiener.stan.j2"
    additions = frozenset({"weights", "dec"})
    required_additions = frozenset({"dec"})

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        return 0.0, 1.0

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        (w, drift), time = _towards(p["dec"] == 1, p), y - p["ndt"]
        distance = w * p["bs"]
        z = (distance - drift * time) / np.sqrt(time)
        alone = np.log(distance) - 1.5 * np.log(time) + log_normal_density(z)
        return np.where(time <= 0, -np.inf, alone + _log_clear(time / np.square(p["bs"]), w))

    def mean(self, p: Values) -> np.ndarray:
        ahead, force, chance = _favoured(p)
        weak = ahead * (1 - ahead) * (1 + force * (1 - 2 * ahead) / 6)
        return p["ndt"] + np.square(p["bs"]) * np.where(force < 1e-4, weak, 2 * (chance - ahead) / force)

    def signed_sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        """Response times, which are negative for the lower boundary."""
        upper = (rng.random(p.shape) < _favoured(p)[2]) == (p["mu"] >= 0)
        w, drift, separation = np.broadcast_arrays(*_towards(upper, p), p["bs"])
        time = np.full(p.shape, np.nan)
        waiting = (w > 0) & (w < 1) & (separation > 0) & np.isfinite(drift * separation)
        # A path to that boundary alone counts if it kept clear of the other.
        while waiting.any():
            start, apart = w[waiting], separation[waiting]
            time[waiting] = tried = _passage_times(start * apart, np.abs(drift[waiting]), rng)
            waiting[waiting] = np.log(rng.random(len(tried))) > _log_clear(tried / np.square(apart), start)
        return np.where(upper, 1, -1) * (p["ndt"] + time)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        return np.abs(self.signed_sample(p, rng))
