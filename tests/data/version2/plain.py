"""Everyday models, whose defaults have not changed."""

from stanreg import Model
from tests.support import quick_fit, read_sim, scattered_fit

ROWS = read_sim().iloc[:36]
FITS = {
    "sampled": lambda: quick_fit("y ~ x + (1 | g)", ROWS, iter=120, warmup=100),
    "softmax": lambda: scattered_fit(Model("mode ~ x", ROWS, "categorical"), 4),
    "smooth": lambda: scattered_fit(Model("y ~ s(x, k = 5)", ROWS), 4),
}


def questions(name, fit):
    return {
        "log_lik": lambda: fit.log_lik(draw_ids=[2]),
        "posterior_epred": lambda: fit.posterior_epred(ROWS.iloc[:6], draw_ids=[2]),
    }
