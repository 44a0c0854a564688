"""What a row of the calibration is, and the priors and effects that several share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from stanreg import prior

NORMAL = prior("normal(0, 1.5)") + prior("normal(0, 1.5)", "Intercept")
SCALES = prior("lognormal(0, 0.5)", "sd")
SIGMA = prior("exponential(1)", "sigma")
KERNEL = prior("lognormal(0, 0.5)", "sdgp") + prior("lognormal(-1, 0.5)", "lscale", coef="gpz")
CORRELATED = NORMAL + SCALES + prior("lkj(2)", "cor") + prior("lognormal(-0.5, 0.5)", "sigma")
SHAPE = prior("lognormal(1, 0.5)", "shape")


@dataclass(frozen=True)
class Generator:
    name: str
    formula: object
    family: object
    priors: list
    #: Gives the data and the true parameters under their public names.
    simulate: Callable[[np.random.Generator], tuple[pd.DataFrame, dict[str, float]]]
    #: The id of the one reformulation to use, even where it would not pay; "none" for the textbook program.
    forced: str = ""
    options: dict = field(default_factory=dict)
    data2: dict = field(default_factory=dict)


def line(rng, x, truth, prefix=""):
    """A linear predictor whose intercept has its prior at the mean of x."""
    centred, slope = rng.normal(0, 1.5, 2)
    truth |= {f"b_{prefix}Intercept": centred - slope * x.mean(), f"b_{prefix}x": slope}
    return centred + slope * (x - x.mean())


def intercepts(rng, truth, group, levels, owner="", log_sd=0):
    """Each row's effect of one grouping factor. `owner` is the category or parameter whose predictor it is in."""
    sd, stem = rng.lognormal(log_sd, 0.5), f"r_{group}__{owner}" if owner else f"r_{group}"
    r = rng.normal(0, sd, levels.max() + 1)
    truth |= {f"sd_{group}__{owner and owner + '_'}Intercept": sd}
    truth |= {f"{stem}[{j},Intercept]": value for j, value in enumerate(r)}
    return r[levels]
