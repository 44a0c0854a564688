"""Cox models on brms's baseline, and mixtures whose components were truncated one by one."""

import numpy as np

from stanreg import Model, mixture
from tests.support import read_sim, scattered_fit

ROWS = read_sim().iloc[:30].assign(entry=lambda d: d.pos / 3, late=lambda d: np.arange(len(d)) % 4 == 0)
TWO = mixture("lognormal", nmix=2)
FITS = {
    "cox": lambda: scattered_fit(Model("pos | cens(late) ~ x + (1 | g)", ROWS, "cox"), 4),
    "cox_strata": lambda: scattered_fit(
        Model("pos | cens(late) + trunc(lb = entry) + bhaz(gr = flag, df = 6) ~ x", ROWS, "cox"), 4
    ),
    "truncated_mixture": lambda: scattered_fit(Model("pos | trunc(lb = entry) ~ x", ROWS, TWO), 4),
    "censored_truncated_mixture": lambda: scattered_fit(
        Model("pos | cens(late) + trunc(lb = entry, ub = 500) ~ x", ROWS, TWO), 4
    ),
}


def questions(name, fit):
    some = ROWS.iloc[:4]
    return {
        "log_lik": lambda: fit.log_lik(draw_ids=[2]),
        "posterior_epred": lambda: fit.posterior_epred(some, draw_ids=[2]),
        "survival": lambda: fit.survival_curves(some, times=[1, 2])["estimate"],
    }
