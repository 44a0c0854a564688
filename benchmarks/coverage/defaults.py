"""Intervals about what the fit has not seen: a new level, the future of a series, and the elpd of new data."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special, stats

import stanreg
from benchmarks.coverage.study import Interval, Study
from stanreg.posterior.criteria.criterion import Criterion

Brm = Callable[..., stanreg.Fit]
#: The true elpd is the mean score of this many new observations or groups.
NEW_UNITS = 2000


def from_draws(draws: np.ndarray, truth: float) -> Interval:
    return Interval(*np.quantile(draws, [0.025, 0.975]), truth)


def from_comparison(criteria: dict[str, Criterion], truth: float) -> Interval:
    """The interval for the elpd of "large" less that of "small"."""
    table = stanreg.loo_compare(criteria)
    difference = table.loc["large", "elpd_diff"] - table.loc["small", "elpd_diff"]
    return Interval(*stats.norm.interval(0.95, difference, table["se_diff"].max()), truth)


def meta_analysis(rng: np.random.Generator, brm: Brm) -> dict[str, Interval]:
    """Eight studies, and a ninth to come."""
    effects = rng.normal(-0.7, 0.5, 9)
    errors = rng.uniform(0.1, 0.3, 9)
    studies = pd.DataFrame({"study": range(9), "y": rng.normal(effects, errors), "se": errors})
    fit = brm("y | se(se) ~ 1 + (1 | study)", studies[:8])
    options = {"newdata": studies[8:], "allow_new_levels": True, "seed": 1}
    return {
        "A new study's effect": from_draws(fit.posterior_epred(**options), effects[8]),
        "A new study's estimate": from_draws(fit.posterior_predict(**options), studies["y"][8]),
    }


def autoregression(rng: np.random.Generator, coefficients: list[float], shape: tuple[int, int]) -> np.ndarray:
    """Steps x series with standard normal innovations, after a run that forgets the start."""
    values = rng.normal(size=(100 + shape[0], shape[1]))
    for step in range(len(coefficients), len(values)):
        values[step] += sum(weight * values[step - lag] for lag, weight in enumerate(coefficients, 1))
    return values[100:]


def forecast(rng: np.random.Generator, brm: Brm) -> dict[str, Interval]:
    """A series of 120 steps, and the next five."""
    y = 10 + autoregression(rng, [1.0, -0.3], (125, 1))[:, 0]
    fit = brm("y ~ ar(time, p = 2)", {"time": np.arange(120), "y": y[:120]})
    paths = fit.posterior_predict({"time": np.arange(120, 125)}, seed=1)
    return {
        "The next value": from_draws(paths[:, 0], y[120]),
        "Five steps ahead, asked alone": from_draws(fit.posterior_predict({"time": [124]}, seed=1), y[124]),
        "The total of the next five": from_draws(paths.sum(axis=1), y[120:].sum()),
    }


def panel_forecast(rng: np.random.Generator, brm: Brm) -> dict[str, Interval]:
    """Thirty series of five steps with a covariance, and the next two steps of one."""
    y = autoregression(rng, [0.7], (7, 30))
    rows = pd.DataFrame({"time": np.repeat(range(5), 30), "id": np.tile(range(30), 5), "y": y[:5].ravel()})
    paths = brm("y ~ ar(time, id, cov = TRUE)", rows).posterior_predict(
        {"time": [5, 6], "id": [0, 0]}, seed=1
    )
    return {
        "The next value": from_draws(paths[:, 0], y[5, 0]),
        "The change after it": from_draws(paths[:, 1] - paths[:, 0], y[6, 0] - y[5, 0]),
    }


def thinned_draws(fit: stanreg.Fit) -> dict[str, np.ndarray]:
    """Every tenth draw of each parameter. A model without the slope has one of zero."""
    draws = {name: values.to_numpy() for name, values in fit.as_draws_df()[::10].items()}
    return {"b_x": np.zeros(len(draws["sigma"]))} | draws


def mean_score(log_lik: np.ndarray) -> float:
    """The mean log predictive density, from units x draws."""
    return float(np.mean(special.logsumexp(log_lik, axis=1) - np.log(log_lik.shape[1])))


def elpd_of_rows(rng: np.random.Generator, brm: Brm) -> dict[str, Interval]:
    """A regression on 200 rows, with and without its slope."""
    x = rng.normal(size=200 + NEW_UNITS * 10)
    y = rng.normal(0.6 * x)
    criteria = {}
    scores = {}
    for name, formula in {"small": "y ~ 1", "large": "y ~ x"}.items():
        fit = brm(formula, {"x": x[:200], "y": y[:200]})
        draws = thinned_draws(fit)
        means = draws["b_Intercept"] + np.outer(x[200:], draws["b_x"])
        scores[name] = mean_score(stats.norm.logpdf(y[200:, None], means, draws["sigma"]))
        criteria[name] = fit.loo()
    return {"`loo`": from_comparison(criteria, 200 * (scores["large"] - scores["small"]))}


def elpd_of_groups(rng: np.random.Generator, brm: Brm) -> dict[str, Interval]:
    """Sixty groups of eight rows, with and without a predictor that describes the group."""
    groups = 60
    size = 8
    x = rng.normal(size=groups + NEW_UNITS)
    y = rng.normal(rng.normal(x)[:, None], 0.5, (len(x), size))
    rows = pd.DataFrame(
        {"g": np.repeat(range(groups), size), "x": x[:groups].repeat(size), "y": y[:groups].ravel()}
    )
    group_means = y[groups:].mean(axis=1, keepdims=True)
    squares = size * y[groups:].var(axis=1, keepdims=True)
    criteria = {}
    scores = {}
    for name, formula in {"small": "y ~ (1 | g)", "large": "y ~ x + (1 | g)"}.items():
        fit = brm(formula, rows, iter=1000)
        draws = thinned_draws(fit)
        sigma = draws["sigma"]
        # A group's mean and the spread around it are independent. Constants cancel between the models.
        means = draws["b_Intercept"] + np.outer(x[groups:], draws["b_x"])
        between = stats.norm.logpdf(
            group_means, means, np.sqrt(draws["sd_g__Intercept"] ** 2 + sigma**2 / size)
        )
        within = -(size - 1) * np.log(sigma) - squares / (2 * sigma**2)
        scores[name] = mean_score(between + within)
        criteria[name] = fit.kfold(K=4, group="g")
    return {"`kfold` by group": from_comparison(criteria, groups * (scores["large"] - scores["small"]))}


STUDIES = [
    Study("A meta-analysis", meta_analysis),
    Study("Forecasts under `ar(p = 2)`", forecast),
    Study("Forecasts under `ar(cov = TRUE)`", panel_forecast),
    Study("A difference of elpd, for new rows", elpd_of_rows),
    Study("A difference of elpd, for new groups", elpd_of_groups),
]
