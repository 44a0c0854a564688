"""Choices, maps and grouped thresholds, as version 2 read them."""

import numpy as np
import pandas as pd

from stanreg import Model, choice
from tests.support import scattered_fit

FAMILY = choice("trip", "mode")
_RNG = np.random.default_rng(0)
TRIPS = pd.DataFrame({"trip": np.arange(24).repeat(3), "mode": ["bus", "car", "train"] * 24})
TRIPS["person"] = TRIPS.trip // 6
TRIPS["cost"] = _RNG.normal(size=72).round(2)
TRIPS["y"] = (np.arange(3) == _RNG.integers(3, size=(24, 1))).ravel().astype(int)
NUMBERED = TRIPS.assign(mode=[1, 2, 3] * 24)

#: Five areas in a row, of which the middle one has no rows.
MAP = pd.DataFrame(np.eye(5, k=1) + np.eye(5, k=-1), list("abcde"), list("abcde"))
AREAS = pd.DataFrame({"area": list("abde") * 4, "y": _RNG.normal(size=16).round(2)})

RATINGS = pd.DataFrame({"g": list("ab") * 8, "x": _RNG.normal(size=16).round(2)})
RATINGS["y"] = pd.Categorical.from_codes([0, 0, 1, 1, 2, 0, 3, 1] * 2, list("pqrs"), ordered=True)

MODELS = {
    "every_alternative": lambda: Model("y ~ mode + cost + (0 + mode | person)", TRIPS, FAMILY),
    "numbered": lambda: Model("y ~ mode + cost", NUMBERED, FAMILY),
    "map": lambda: Model('y ~ car(W, gr = area, type = "icar")', AREAS, data2={"W": MAP}),
    "thresholds": lambda: Model("y | thres(gr = g) ~ x", RATINGS, "cumulative"),
}
FITS = {name: lambda make=make: scattered_fit(make(), 4) for name, make in MODELS.items()}


def questions(name, fit):
    return {
        "log_lik": lambda: fit.log_lik(draw_ids=[2]),
        "posterior_epred": lambda: fit.posterior_epred(fit.model.data.iloc[:6], draw_ids=[2]),
    }
