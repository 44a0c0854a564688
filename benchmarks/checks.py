"""How often `fit.check()` flags true models, and how often it finds faults.

`python -m benchmarks.checks [replications] [word]` prints the two tables of the manual, for all scenarios or for those
whose names hold the word. Every data set comes from plain NumPy, and is fitted afresh with stanli.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, special

import stanreg

ROWS = 200
GROUPS = 25
SAMPLER = {"backend": "stanli", "chains": 1, "iter": 700, "warmup": 300, "silent": True}


def predictors(rng) -> pd.DataFrame:
    x, z = rng.normal(size=(2, ROWS))
    groups = np.arange(ROWS) * GROUPS // ROWS
    return pd.DataFrame({"x": x, "z": z, "arm": rng.integers(2, size=ROWS), "g": groups})


def linear(rng, d, sd=0.0, curve=0.0, slopes=0.0):
    """The predictor, with group intercepts and slopes of these standard deviations, and a parabola in x."""
    effects = rng.normal(size=(2, GROUPS))[:, d.g]
    return (
        0.5 * d.x
        - 0.3 * d.z
        + 0.4 * d.arm
        + sd * effects[0]
        + slopes * effects[1] * d.x
        + curve * (d.x**2 - 1)
    )


def gaussian(rng, ar=0.0, spread=0.0, **shape):
    d = predictors(rng)
    noise = signal.lfilter([1], [1, -ar], rng.normal(size=ROWS))
    return d.assign(y=linear(rng, d, **shape) + noise * np.exp(spread * d.arm))


def counts(rng, size=None, zeros=0.0, **shape):
    d = predictors(rng)
    frailty = rng.gamma(size, 1 / size, ROWS) if size else 1
    return d.assign(
        y=rng.poisson(np.exp(1 + linear(rng, d, **shape)) * frailty) * (rng.random(ROWS) >= zeros)
    )


def binary(rng, intercept=0.0, **shape):
    d = predictors(rng)
    return d.assign(y=rng.binomial(1, special.expit(intercept + linear(rng, d, **shape))))


def ordinal(rng, **shape):
    d = predictors(rng)
    return d.assign(y=1 + np.searchsorted([-1, 0.2, 1.4], linear(rng, d, **shape) + rng.logistic(size=ROWS)))


def nominal(rng, sd=0.0, curve=0.0):
    d = predictors(rng)
    utilities = np.column_stack([np.zeros(ROWS), linear(rng, d, sd, curve), -linear(rng, d, sd)])
    return d.assign(y=np.array(["a", "b", "c"])[np.argmax(utilities + rng.gumbel(size=(ROWS, 3)), axis=1)])


def choices(rng, curve=0.0):
    d = pd.DataFrame({"trip": np.arange(3 * ROWS) // 3, "mode": ["a", "b", "c"] * ROWS})
    d["x"] = rng.normal(size=len(d))
    utility = 0.5 * (d["mode"] == "b") - d.x + curve * d.x**2 + rng.gumbel(size=len(d))
    return d.assign(y=utility == utility.groupby(d.trip).transform("max"))


def lifetimes(rng, treated_shape=1.3):
    """Weibull times, about a quarter of them censored. The hazards are proportional if the shapes are equal."""
    d = predictors(rng)
    shapes = np.where(d.arm, treated_shape, 1.3)
    times = (rng.exponential(size=ROWS) / np.exp(linear(rng, d))) ** (1 / shapes)
    ends = rng.uniform(0, 3.5, ROWS)
    return d.assign(y=np.minimum(times, ends), lost=times > ends)


@dataclass(frozen=True)
class Scenario:
    name: str
    simulate: Callable[[np.random.Generator], pd.DataFrame]
    family: Any
    formula: str = "y ~ x + z + arm"
    #: The check that should find its fault; none for a true model.
    fault: str = ""
    prior: Any = None


GROUPED = "y ~ x + z + arm + (1 | g)"
CENSORED = "y | cens(lost) ~ x + z + arm"
CHOICE = (stanreg.choice("trip", "mode"), "y ~ mode + x")
#: Rare events are at times separated, which flat priors do not allow.
WIDE = stanreg.prior("normal(0, 5)")
SCENARIOS = [
    Scenario("Gaussian", gaussian, "gaussian"),
    Scenario("Gaussian with groups", partial(gaussian, sd=0.7), "gaussian", GROUPED),
    Scenario("Poisson", counts, "poisson"),
    Scenario("Poisson with groups", partial(counts, sd=0.5), "poisson", GROUPED),
    Scenario("Negative binomial", partial(counts, size=2), "negbinomial"),
    Scenario("Bernoulli, 7% events", partial(binary, intercept=-3), "bernoulli", prior=WIDE),
    Scenario("Bernoulli with groups", partial(binary, sd=1), "bernoulli", GROUPED),
    Scenario("Cumulative", ordinal, "cumulative"),
    Scenario("Softmax", nominal, "categorical"),
    Scenario("Softmax with groups", partial(nominal, sd=0.7), "categorical", GROUPED),
    Scenario("Choice", choices, *CHOICE),
    Scenario("Cox, censored", lifetimes, "cox", CENSORED),
    Scenario("Poisson for counts of shape 8", partial(counts, size=8), "poisson", fault="dispersion"),
    Scenario("Poisson with 10% added zeros", partial(counts, zeros=0.1), "poisson", fault="zeros"),
    Scenario("Gaussian, missing 0.25 x²", partial(gaussian, curve=0.25), "gaussian", fault="trend in x"),
    Scenario("Bernoulli, missing 0.8 x²", partial(binary, curve=0.8), "bernoulli", fault="trend in x"),
    Scenario(
        "Softmax, missing 0.8 x² in one category",
        partial(nominal, curve=0.8),
        "categorical",
        fault="trend in x",
    ),
    Scenario("Choice, missing 0.4 x²", partial(choices, curve=0.4), *CHOICE, fault="trend in x"),
    Scenario(
        "Gaussian, AR(1) errors of 0.3", partial(gaussian, ar=0.3), "gaussian", fault="serial correlation"
    ),
    Scenario(
        "Cox, Weibull shapes of 1.3 and 0.8 by arm",
        partial(lifetimes, treated_shape=0.8),
        "cox",
        CENSORED,
        "proportional hazards in arm",
    ),
]


def flags(scenario: Scenario, replications: int) -> Counter:
    """How often each check was flagged, and under "any" how often some check was."""
    tally: Counter = Counter()
    for seed in range(replications):
        data = scenario.simulate(np.random.default_rng([seed, SCENARIOS.index(scenario)]))
        fit = stanreg.brm(scenario.formula, data, scenario.family, prior=scenario.prior, seed=seed, **SAMPLER)
        table = fit.check(seed=seed)
        tally.update(table["check"][table["flagged"]])
        tally["any"] += bool(table["flagged"].any())
    return tally


def main(replications: int = 120, word: str = "") -> None:
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    chosen = [scenario for scenario in SCENARIOS if word in scenario.name]
    print(f"| True model | Tables with any flag, of {replications} |\n|---|---|")
    for scenario in chosen:
        if not scenario.fault:
            print(f"| {scenario.name} | {flags(scenario, replications)['any']} |", flush=True)
    # Power is far from 0 and 1, and needs less precision.
    fewer = max(replications // 2, 1)
    print(f"\n| Wrong model | Its check | Flagged, of {fewer} | Any flag |\n|---|---|---|---|")
    for scenario in chosen:
        if scenario.fault:
            tally = flags(scenario, fewer)
            print(
                f"| {scenario.name} | {scenario.fault} | {tally[scenario.fault]} | {tally['any']} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 120, *sys.argv[2:])
