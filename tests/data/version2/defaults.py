"""Models whose default priors have changed, or which are now refused."""

import numpy as np

from stanreg import Model
from tests.support import read_sim, scattered_fit

ROWS = read_sim().iloc[:24].copy()
ROWS["gappy"] = (300 + 50 * ROWS.y).mask(np.arange(24) == 5)
ROWS["tied"] = np.where(np.arange(24) % 3 == 0, 1000 * ROWS.pos, 0.0)
ROWS["raw"] = 700.5 + np.arange(24)
ROWS["exact"] = 1 + 2 * ROWS.x
ROWS["around"] = np.linspace(-3, 3, 24)
FITS = {
    "gaps": lambda: scattered_fit(Model("gappy | mi() ~ x", ROWS), 4),
    "tied": lambda: scattered_fit(Model("tied ~ x", ROWS), 4),
    "raw_weights": lambda: scattered_fit(Model("y | weights(raw) ~ x", ROWS), 4),
    "exact": lambda: scattered_fit(Model("exact ~ x", ROWS), 4),
    "angles": lambda: scattered_fit(Model("around ~ x", ROWS, "von_mises"), 4),
    "series": lambda: scattered_fit(Model("y ~ x + ar(time, g)", ROWS), 4),
}


def questions(name, fit):
    return {
        "log_lik": lambda: np.nan_to_num(fit.log_lik(draw_ids=[2])),
        "posterior_epred": lambda: fit.posterior_epred(ROWS.iloc[:6], draw_ids=[2]),
    }
