"""Redraw the figures of checking.md from the page's own fit: `python docs/check_figures.py`."""

from pathlib import Path

import numpy as np
import pandas as pd

import stanreg

rng = np.random.default_rng(1)
d = pd.DataFrame({"dose": rng.normal(size=200), "clinic": rng.choice(["north", "south"], 200)})
d["visits"] = rng.poisson(np.exp(1 + 0.4 * d["dose"]) * rng.gamma(2, 0.5, 200))
fit = stanreg.brm("visits ~ dose + clinic", d, family="poisson", seed=1, backend="stanli")

figures = {
    "hist": fit.mcmc_plot("hist", variable="^b_", regex=True),
    "rootogram": fit.pp_check(seed=1),
    "loo_pit": fit.pp_check("loo_pit", seed=1),
}
for name, figure in figures.items():
    figure.savefig(Path(__file__).parent / "images" / f"check_{name}.png", dpi=75)
