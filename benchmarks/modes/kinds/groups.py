"""Multilevel models: between groups against within them, the prior against the groups, precise against vague."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import stanreg
from benchmarks.modes.case import Case, Reference, log_uniform, standard_scores
from benchmarks.modes.quadrature import SCALE_PRIOR, integrate, outer, scale_axis, tabulated
from stanreg import prior

#: The standard deviation of the priors that take no part in a conflict.
WIDE = 10
WIDE_PRIORS = [prior(f"normal(0, {WIDE})", "Intercept"), prior(f"normal(0, {WIDE})", "b")]
SD_PRIOR = prior(SCALE_PRIOR, "sd")
SIGMA_PRIOR = prior(SCALE_PRIOR, "sigma")
BETWEEN_SLOPE = 0.5


@dataclass(frozen=True)
class TwoSlopes:
    """A centred predictor with one slope between groups and another within them."""

    g: np.ndarray
    #: The predictor's mean in each group, and each row's deviation from it.
    means: np.ndarray
    deviations: np.ndarray
    within_slope: float
    #: The standard deviation of the noise, on the scale of the link.
    noise: float

    @property
    def x(self) -> np.ndarray:
        return self.means[self.g] + self.deviations

    @property
    def signal(self) -> np.ndarray:
        return BETWEEN_SLOPE * self.means[self.g] + self.within_slope * self.deviations

    @property
    def same_group(self) -> np.ndarray:
        return self.g[:, None] == self.g


def two_slopes(rng: np.random.Generator, rows: int, family: str = "gaussian") -> TwoSlopes:
    """Groups of so many rows, in which the two slopes are about equally costly to ignore."""
    count = int(rng.integers(30, 60)) // rows
    if family == "student":  # Heavy tails fill the valley between the modes, and more groups deepen it again.
        count *= 2
    noise = log_uniform(rng, 0.07, 0.15)
    # Under the within slope the groups' effects must be large, which costs each group this many nats.
    cost = rng.uniform(3, 4.5)
    difference = rng.choice([-1, 1]) * noise * np.exp(cost) / np.sqrt(rows)
    # Under the between slope a misfit of this many noise sds costs as much.
    misfit = np.sqrt(2 * cost / rows)
    if family != "poisson":  # A free dispersion grows to absorb a misfit, which makes it cheaper.
        misfit = np.sqrt(np.expm1(misfit**2))
    misfit *= log_uniform(rng, 0.6, 1.25)
    deviations = rng.normal(size=(count, rows))
    deviations -= deviations.mean(axis=1, keepdims=True)
    deviations *= misfit * noise / abs(difference) / deviations.std()
    g = np.repeat(np.arange(count), rows)
    return TwoSlopes(g, standard_scores(rng, count), deviations.ravel(), BETWEEN_SLOPE + difference, noise)


def within_lognormal(rng: np.random.Generator) -> Case:
    design = two_slopes(rng, int(rng.integers(2, 4)))
    log_y = rng.normal(1 + design.signal, design.noise)
    population = WIDE**2 * outer(np.ones(len(log_y)), design.x)

    def covariance(sd: float) -> np.ndarray:
        return population + sd**2 * design.same_group

    data = pd.DataFrame({"y": np.exp(log_y), "x": design.x, "g": design.g})
    quadrature = partial(integrate, log_y, covariance, [scale_axis("sd_g__Intercept")])
    return Case("y ~ x + (1 | g)", data, [*WIDE_PRIORS, SD_PRIOR, SIGMA_PRIOR], "lognormal", quadrature)


def within_other_family(family: str, rng: np.random.Generator) -> Case:
    design = two_slopes(rng, int(rng.integers(2, 4)), family)
    precision = design.noise**-2
    # Poisson counts need this mean to be so precise. Other counts are larger, and owe their noise to the shape.
    intercept = np.log(precision) + (0 if family == "poisson" else 2)
    predictor = intercept + design.signal
    y = _response(family, predictor, design.noise, rng)
    difference = design.within_slope - BETWEEN_SLOPE
    inflated_noise = np.hypot(design.noise, difference * design.deviations.std())
    within = {"b": [design.within_slope], "sd_1": abs(difference), "z_1": -np.sign(difference) * design.means}
    between = {"b": [BETWEEN_SLOPE], "sd_1": design.noise / 5, "z_1": np.zeros(len(design.means))}
    starts = [
        {"Intercept": intercept} | within | _dispersion(family, design.noise),
        {"Intercept": intercept} | between | _dispersion(family, inflated_noise),
    ]
    return Case(
        "y ~ x + (1 | g)",
        pd.DataFrame({"y": y, "x": design.x, "g": design.g}),
        [*WIDE_PRIORS, SD_PRIOR],
        stanreg.Gamma(link="log") if family == "Gamma" else family,
        starts=starts,
        compared=["b_x", "sd_g__Intercept"],
    )


def _response(family: str, predictor: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Draws of the family with about this much noise on the scale of its link."""
    if family == "student":
        return predictor + noise * rng.standard_t(8, len(predictor))
    if family == "poisson":
        return rng.poisson(np.exp(predictor))
    rates = rng.gamma(noise**-2, noise**2 * np.exp(predictor))
    return rates if family == "Gamma" else rng.poisson(rates)


def _dispersion(family: str, noise: float) -> dict[str, float]:
    """The family's further parameters at this much noise."""
    if family == "student":
        return {"sigma": noise, "nu": 10.0}
    return {} if family == "poisson" else {"shape": noise**-2}


def within_beside_slopes(rng: np.random.Generator) -> Case:
    """Two slopes of x, while the slope of another predictor varies by group."""
    design = two_slopes(rng, rows=4)
    z = standard_scores(rng, len(design.g))
    slopes = rng.normal(1, log_uniform(rng, 0.05, 1), len(design.means))
    y = rng.normal(design.signal + slopes[design.g] * z, design.noise)
    population = WIDE**2 * outer(np.ones(len(y)), design.x, z)

    def covariance(sd_intercept: float, sd_slope: float) -> np.ndarray:
        return population + design.same_group * (sd_intercept**2 + sd_slope**2 * outer(z))

    data = pd.DataFrame({"y": y, "x": design.x, "z": z, "g": design.g})
    quadrature = partial(integrate, y, covariance, [scale_axis("sd_g__Intercept"), scale_axis("sd_g__z")])
    priors = [*WIDE_PRIORS, SD_PRIOR, SIGMA_PRIOR]
    return Case("y ~ x + z + (1 + z || g)", data, priors, quadrature=quadrature)


def slopes_against_prior(rng: np.random.Generator) -> Case:
    """The groups agree on a slope that its prior rules out. A large sd of their slopes explains that too."""
    count = int(rng.integers(4, 9))
    g = np.repeat(np.arange(count), 6)
    x = standard_scores(rng, len(g))
    slope = log_uniform(rng, 3, 20)
    spread = log_uniform(rng, 0.1, 0.4)
    slopes = slope + spread * standard_scores(rng, count)
    y = rng.normal(rng.normal(size=count)[g] + slopes[g] * x, 0.3)
    cost_of_large_sd = count * np.log(slope / spread)
    prior_sd = round(slope / np.sqrt(2 * cost_of_large_sd) * log_uniform(rng, 0.8, 1.5), 3)
    population = outer(np.full(len(y), WIDE), prior_sd * x)
    same_group = g[:, None] == g

    def covariance(sd_intercept: float, sd_slope: float) -> np.ndarray:
        return population + same_group * (sd_intercept**2 + sd_slope**2 * outer(x))

    priors = [WIDE_PRIORS[0], prior(f"normal(0, {prior_sd})", "b"), SD_PRIOR, SIGMA_PRIOR]
    quadrature = partial(integrate, y, covariance, [scale_axis("sd_g__Intercept"), scale_axis("sd_g__x")])
    return Case("y ~ x + (1 + x || g)", pd.DataFrame({"y": y, "x": x, "g": g}), priors, quadrature=quadrature)


def studies(rng: np.random.Generator) -> Case:
    """A meta-analysis in which precise studies agree, and vague ones scatter more than their errors allow."""
    precise = int(rng.integers(6, 16))
    vague = int(rng.integers(4, 9))
    small_error = log_uniform(rng, 0.005, 0.05)
    cost_of_heterogeneity = (precise - 1) * np.log(1 / small_error)
    scatter = np.sqrt(2 * cost_of_heterogeneity / vague) * log_uniform(rng, 0.8, 1.5)
    errors = np.repeat([small_error, 1.0], [precise, vague])
    deviations = [small_error * rng.normal(size=precise), scatter * standard_scores(rng, vague)]
    y = 0.5 + np.concatenate(deviations)

    def quadrature() -> Reference:
        axis = scale_axis("sd_study__Intercept", step=0.05)
        covariances = [WIDE**2 + np.diag(errors**2 + sd**2) for sd in axis.values()]
        factors = [stats.Covariance.from_cholesky(np.linalg.cholesky(matrix)) for matrix in covariances]
        log_likelihood = [stats.multivariate_normal(cov=factor).logpdf(y) for factor in factors]
        return tabulated(axis.log_weights() + log_likelihood, [axis])

    data = pd.DataFrame({"y": y, "se": errors, "study": np.arange(len(y))})
    return Case("y | se(se) ~ 1 + (1 | study)", data, [WIDE_PRIORS[0], SD_PRIOR], quadrature=quadrature)
