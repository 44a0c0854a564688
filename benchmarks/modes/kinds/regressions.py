"""Plain regressions: the bulk against outliers, and a heavy-tailed prior against the data."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.modes.case import Case, Reference, log_uniform, standard_scores
from benchmarks.modes.quadrature import Axis, tabulated
from stanreg import prior

WIDE = 10
INTERCEPT_PRIOR = prior(f"normal(0, {WIDE})", "Intercept")


def leverage(rng: np.random.Generator) -> Case:
    """A robust regression with a cluster of outliers that lies far out in several predictors."""
    count = int(rng.integers(40, 70))
    size = int(rng.integers(2, 5))
    outliers = round(count * rng.uniform(0.09, 0.27))
    x = rng.normal(size=(count, size))
    direction = rng.normal(size=size)
    distance = rng.uniform(5, 10)
    x[:outliers] = 0.2 * x[:outliers] + distance * direction / np.linalg.norm(direction)
    x -= x.mean(axis=0)
    y = rng.normal(x @ rng.normal(size=size), 0.2)
    y[:outliers] += rng.choice([-1, 1]) * distance * log_uniform(rng, 0.7, 2)
    names = [f"x{k + 1}" for k in range(size)]
    bulk_alone = _least_squares(x[outliers:], y[outliers:]) | {"nu": 1.5}
    all_rows = _least_squares(x, y) | {"nu": 20.0}
    return Case(
        f"y ~ {' + '.join(names)}",
        pd.DataFrame(x, columns=names).assign(y=y),
        [INTERCEPT_PRIOR, prior(f"normal(0, {WIDE})", "b")],
        "student",
        starts=[bulk_alone, all_rows],
        compared=[*(f"b_{name}" for name in names), "sigma"],
    )


def _least_squares(x: np.ndarray, y: np.ndarray) -> dict:
    design = np.column_stack([np.ones(len(y)), x])
    coefficients = np.linalg.lstsq(design, y)[0]
    return {"Intercept": coefficients[0], "b": coefficients[1:], "sigma": np.std(y - design @ coefficients)}


def heavy_tailed_prior(rng: np.random.Generator) -> Case:
    """A clear slope in a Poisson or logistic regression, under a narrow Student prior at zero."""
    if rng.uniform() < 0.5:
        family = "poisson"
        x = standard_scores(rng, 60)
        slope = rng.uniform(0.8, 1.1)
        y = rng.poisson(np.exp(slope * x))
        cumulant = np.exp
    else:
        family = "bernoulli"
        x = standard_scores(rng, 150)
        slope = rng.uniform(1.5, 2.5)
        y = rng.binomial(1, special.expit(slope * x))
        cumulant = partial(np.logaddexp, 0)
    intercept = Axis("b_Intercept", stats.norm(0, WIDE), np.arange(-2, 2, 0.04))

    def log_likelihood(b: float) -> np.ndarray:
        """At each node of the intercept, up to a constant."""
        predictor = intercept.values()[:, None] + b * x
        return (y * predictor - cumulant(predictor)).sum(axis=1)

    # The prior's tail beyond the slope is about (scale / slope)^df, which is to cancel the likelihood's gain.
    gain = log_likelihood(slope).max() - log_likelihood(0).max()
    df = int(rng.integers(4, 9))
    scale = float(f"{slope / np.sqrt(df) * np.exp((rng.uniform(-12, 12) - gain) / df):.3g}")

    def quadrature() -> Reference:
        # These nodes are as close as the prior is narrow near zero, and logarithmic far from it.
        reach = np.arcsinh(3 * slope / scale)
        nodes = np.arange(-reach, reach, 0.03)
        axis = Axis("b_x", stats.t(df, 0, scale), nodes, lambda places: scale * np.sinh(places))
        log_prior = axis.log_weights()[:, None] + intercept.log_weights()
        return tabulated(log_prior + [log_likelihood(b) for b in axis.values()], [axis, intercept])

    priors = [INTERCEPT_PRIOR, prior(f"student_t({df}, 0, {scale})", "b")]
    return Case("y ~ x", pd.DataFrame({"y": y, "x": x}), priors, family, quadrature)
