"""Willingness to pay and market shares, where tastes vary between people."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

import stanreg
from benchmarks.coverage.study import Interval, Study, from_row

MODES = ["bus", "car", "train"]
PEOPLE = 50
TRIPS_EACH = 8
FAMILY = stanreg.choice("trip", "mode")
COST = -1.0
HOURS = -1.5
CONSTANTS = np.array([0.0, 0.8, 0.3])
#: Each person has an independent taste of this spread for each mode, the reference among them.
TASTE_SD = 0.8
SCENARIO = pd.DataFrame({"trip": 1, "mode": MODES, "cost": [1.0, 3.0, 2.0], "hours": [1.5, 0.5, 1.0]})
#: People simulated for the scenario's true shares, which then have an error below 0.001.
POPULATION = 200_000
#: The utility of an hour in each of two latent classes.
CLASS_HOURS = np.array([-0.5, -3.0])


def offers(rng: np.random.Generator) -> pd.DataFrame:
    trip = np.arange(PEOPLE * TRIPS_EACH).repeat(len(MODES))
    data = pd.DataFrame({"trip": trip, "person": trip // TRIPS_EACH, "mode": np.resize(MODES, len(trip))})
    return data.assign(cost=rng.uniform(1, 4, len(trip)), hours=rng.uniform(0.3, 2, len(trip)))


def with_choices(data: pd.DataFrame, utility: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    noisy = utility + rng.gumbel(size=len(data))
    return data.assign(took=noisy == noisy.groupby(data.trip).transform("max"))


def mixed_logit(rng: np.random.Generator, brm: Callable[..., stanreg.Fit]) -> dict[str, Interval]:
    data = offers(rng)
    tastes = rng.normal(CONSTANTS, TASTE_SD, (PEOPLE, len(MODES)))
    utility = tastes.repeat(TRIPS_EACH, axis=0).ravel() + COST * data.cost + HOURS * data.hours
    fit = brm(
        "took ~ mode + cost + hours + (0 + mode | person)",
        with_choices(data, utility, rng),
        FAMILY,
        iter=1000,
    )

    average = fit.wtp("cost").set_index("term")
    personal = fit.wtp("cost", by="person").set_index(["term", "person"])
    shares = fit.market_shares(newdata=SCENARIO).set_index("mode")
    strangers = rng.normal(CONSTANTS, TASTE_SD, (POPULATION, len(MODES)))
    attributes = (COST * SCENARIO.cost + HOURS * SCENARIO.hours).to_numpy()
    true_shares = special.softmax(strangers + attributes, axis=1).mean(axis=0)
    return {
        "The population's willingness to pay for an hour": from_row(average.loc["hours"], HOURS / -COST),
        "The population's for the car": from_row(average.loc["modecar"], CONSTANTS[1] / -COST),
        "One person's for the car": from_row(
            personal.loc["modecar", 0], (tastes[0, 1] - tastes[0, 0]) / -COST
        ),
        "The car's share in one scenario": from_row(shares.loc["car"], true_shares[1]),
    }


def latent_classes(rng: np.random.Generator, brm: Callable[..., stanreg.Fit]) -> dict[str, Interval]:
    data = offers(rng)
    hours = rng.choice(CLASS_HOURS, PEOPLE)
    utility = COST * data.cost + hours[data.person] * data.hours
    family = stanreg.mixture(FAMILY, nmix=2, gr="person")
    weak = stanreg.prior("normal(0, 3)")
    fit = brm("took ~ cost + hours", with_choices(data, utility, rng), family, prior=weak, iter=1000)
    first = fit.wtp("cost", by="person").iloc[0]
    return {"One person's willingness to pay for an hour": from_row(first, hours[0] / -COST)}


STUDIES = [Study("Mixed logit", mixed_logit), Study("Latent class logit", latent_classes)]
