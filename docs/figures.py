"""Redraw the pictures of effects.md from the model on that page: python docs/figures.py"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from stanreg import brm, cond_log

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--backend", default="cmdstanpy")
backend = parser.parse_args().backend

rng = np.random.default_rng(1)
d = pd.DataFrame({"distance": rng.uniform(0, 10, 300), "income": rng.normal(0, 1, 300)})
d["area"] = rng.choice(["town", "village"], 300)
walks = rng.logistic(size=300) < 3 - d.distance
drives = rng.logistic(size=300) < 2 * d.income + 0.2 * d.distance + (d.area == "village") - 1.5
d["mode"] = np.where(walks, "walk", np.where(drives, "car", "bus"))
fit = brm("mode ~ distance + income + area", d, cond_log(("walk", ("car", "bus"))), seed=1, backend=backend)

figures = {
    "effects": fit.conditional_effects(["distance", "area"]).plot(points=True),
    "comparisons": fit.avg_comparisons().plot(),
    "probabilities": fit.plot_probabilities(by="area"),
    "boundaries": fit.plot_boundaries("distance", "income", seed=1),
}

for name, figure in figures.items():
    figure.savefig(Path(__file__).parent / "images" / f"{name}.png", dpi=80)
