"""Marginal means, average effects and conditional effects in multilevel models, which are about all groups."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import stanreg
from benchmarks.coverage.study import Interval, Study, from_row

Brm = Callable[..., stanreg.Fit]
#: The coefficients of the intercept, `treated` and `x`, and their standard deviations between subjects.
COEFFICIENTS = np.array([0.3, 0.0, 0.5])
SDS = np.array([0.8, 0.6, 0.4])
SUBJECTS = 40
ROWS_A_SUBJECT = 10
#: For each family, the inverse link and a function that draws responses with given means.
FAMILIES: dict[str, tuple[Callable, Callable]] = {
    "gaussian": (lambda eta: eta, lambda rng, mean: rng.normal(mean, 0.5)),
    "bernoulli": (lambda eta: 1 / (1 + np.exp(-eta)), lambda rng, mean: rng.binomial(1, mean)),
    "poisson": (np.exp, lambda rng, mean: rng.poisson(mean)),
}


def marginal_means(rng: np.random.Generator, brm: Brm) -> dict[str, Interval]:
    """Each of ten workers uses each of three machines three times."""
    means = np.array([52.0, 60.0, 60.0])
    worker, machine, _ = np.indices((10, 3, 3)).reshape(3, -1)
    effects = rng.normal(0, 5, (10, 1)) + rng.normal(0, 4, (10, 3))
    score = rng.normal(means[machine] + effects[worker, machine])
    data = pd.DataFrame({"score": score, "worker": worker, "machine": np.array(list("ABC"))[machine]})
    fit = brm("score ~ machine + (1 | worker) + (1 | worker:machine)", data)
    table = fit.predictions("balanced", by="machine")
    contrasts = fit.predictions("balanced", by="machine", hypothesis="sequential")
    return {
        "a marginal mean": from_row(table.iloc[0], means[0]),
        "a contrast of marginal means": from_row(contrasts.iloc[0], means[1] - means[0]),
        "a contrast that is zero": from_row(contrasts.iloc[1], 0.0),
    }


def population_mean(family: str, treated: float, x: np.ndarray) -> float:
    """The true mean over all subjects, averaged over the values of `x`."""
    design = np.column_stack([np.ones_like(x), np.full_like(x, treated), x])
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    eta = (design @ COEFFICIENTS)[:, None] + np.linalg.norm(design * SDS, axis=1)[:, None] * nodes
    return float(np.mean(FAMILIES[family][0](eta) @ weights) / weights.sum())


def varying_slopes(family: str) -> Study:
    """Subjects differ in their level, in the effect of a treatment, and in their slope."""
    inverse_link, respond = FAMILIES[family]

    def replicate(rng: np.random.Generator, brm: Brm) -> dict[str, Interval]:
        subject = np.arange(SUBJECTS).repeat(ROWS_A_SUBJECT)
        treated = np.arange(len(subject)) % 2
        x = rng.uniform(-1, 1, len(subject))
        coefficients = rng.normal(COEFFICIENTS, SDS, (SUBJECTS, len(SDS)))[subject]
        eta = coefficients[:, 0] + coefficients[:, 1] * treated + coefficients[:, 2] * x
        data = pd.DataFrame({"y": respond(rng, inverse_link(eta)), "treated": treated, "x": x, "id": subject})
        fit = brm("y ~ treated + x + (treated + x | id)", data, family, iter=1000)

        def average(step: float) -> float:
            return np.mean([population_mean(family, arm, x[treated == arm] + step) for arm in (0, 1)])

        effect = population_mean(family, 1, x) - population_mean(family, 0, x)
        slope = (average(1e-4) - average(-1e-4)) / 2e-4
        curve = fit.conditional_effects("x", {"treated": [1]}, {"x": [1]})["x"].iloc[0]
        height = population_mean(family, 1, np.ones(1))
        return {
            "avg_predictions": from_row(fit.avg_predictions().iloc[0], average(0)),
            "avg_comparisons": from_row(fit.avg_comparisons(variables="treated").iloc[0], effect),
            "avg_slopes": from_row(fit.avg_slopes(variables="x").iloc[0], slope),
            "conditional_effects": Interval(curve["lower__"], curve["upper__"], height),
        }

    return Study(f"Varying slopes, {family}", replicate)


STUDIES = [Study("Workers and machines", marginal_means), *map(varying_slopes, FAMILIES)]
