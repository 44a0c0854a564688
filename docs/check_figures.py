"""Redraw the figures of checking.md and scoring.md from the pages' own fits: `python docs/check_figures.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import stanreg

rng = np.random.default_rng(1)
d = pd.DataFrame({"dose": rng.normal(size=200), "clinic": rng.choice(["north", "south"], 200)})
d["visits"] = rng.poisson(np.exp(1 + 0.4 * d["dose"]) * rng.gamma(2, 0.5, 200))
fit = stanreg.brm("visits ~ dose + clinic", d, family="poisson", seed=1, backend="stanli")

rng = np.random.default_rng(1)
d = pd.DataFrame({"income": rng.normal(size=600), "age": rng.normal(size=600)})
utility = np.column_stack([np.zeros(600), 1.2 * d["income"], d["age"] ** 2 - d["income"] - 1])
d["mode"] = np.array(["bus", "car", "walk"])[(utility + rng.gumbel(size=(600, 3))).argmax(axis=1)]
nominal = stanreg.brm("mode ~ income + age", d[:500], family="categorical", seed=1, backend="stanli")
left, right = Figure(figsize=(10, 4), layout="constrained").subplots(1, 2)
nominal.pp_check("error_binned", x="age", ax=right)

checks = fit.check()

figures = {
    "table": checks[checks["flagged"]].plot(),
    "calibration": nominal.pp_check(ax=left),
    "hist": fit.mcmc_plot("hist", variable="^b_", regex=True),
    "rootogram": fit.pp_check(seed=1),
    "loo_pit": fit.pp_check("loo_pit", seed=1),
}
for name, figure in figures.items():
    figure.savefig(Path(__file__).parent / "images" / f"check_{name}.png", dpi=75)
