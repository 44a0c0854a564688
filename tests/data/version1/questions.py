"""The rows of the version-1 fits, and what each fit is asked. Changing either outdates `answers.json`."""

import numpy as np
import pandas as pd

from tests.support import read_sim


def rows(new=False):
    """The fitted rows, or six new ones with other values of the covariates."""
    d, i = read_sim().iloc[:36].copy(), np.arange(36)
    if new:
        for name in ("x", "z", "w"):
            d[name] = 0.7 * d[name] + 0.3 * d[name].mean()
    d["s3"] = 1 - d.s1 - d.s2
    d["trip"], d["option"], d["person"] = i // 3, ["bus", "car", "rail"] * 12, i // 9
    d["chosen"], d["income"] = (i % 3 == (i // 3 + i // 12) % 3) * 1, 10 + i // 3 % 5
    d["step"], d["freq"] = d.groupby("site").cumcount(), 1 + i % 4
    d["team"] = d.h % 2
    d["interval"], d["upper"] = np.where(i % 4 == 1, "interval", d.cens), d.pos + 1
    d["grade"] = pd.Categorical(d.a, ["low", "mid", "high"], ordered=True)
    d["unused"] = pd.Categorical(d.a, ["low", "never", "mid", "high"], ordered=True)
    d["gaps"], d["codes"] = d.ord.map({1: 1, 2: 2, 3: 9, 4: 10}), d.ord.map({1: 1, 2: 2, 3: 50, 4: 99})
    d["from0"], d["from3"] = d.ord - 1, d.ord + 2
    d["blank_mode"] = d["mode"].replace("bus", "")
    d["empty"], d["blank_g"] = d.a.replace("low", ""), d.g.replace("g09", "")
    d["dose"] = np.float32([0.1, 0.5, 0.3] * 12)
    d["spaces"] = d.a.replace("mid", "  ")
    d["date"] = [f"2024-01-{day:02}" for day in 1 + i % 3 * 7]
    d["band"] = pd.cut(d.z, [-1, 2, 4, 10])
    d["month"] = pd.Categorical(pd.PeriodIndex([f"2024-{month:02}" for month in 1 + i % 3], freq="M"))
    d["words"] = d["mode"].map({"bus": "sum", "car": "mean", "walk": "real"})
    d["my var"], d["holes"] = d.x**2, d.x.where(i % 9 != 7)
    return d.iloc[:6] if new else d


def questions(fit):
    """Functions that give arrays of numbers, by the answer's name."""
    asked = {
        "summary": lambda: fit.posterior_summary().iloc[:30, :2],
        "fixef": lambda: fit.fixef().iloc[:, 0],
    }
    names = [response.name for response in fit.model.responses]
    for place, data in (("own", None), ("new", rows(new=True))):
        asked[f"log_lik {place}"] = lambda data=data: fit.log_lik(data, draw_ids=[2], seed=1)
        for name in names:
            options = {"draw_ids": [2], "seed": 1} | ({"resp": name} if len(names) > 1 else {})
            for method in ("posterior_linpred", "posterior_epred"):
                key = " ".join(filter(None, (method, place, options.get("resp"))))
                asked[key] = lambda m=method, data=data, options=options: getattr(fit, m)(data, **options)
    for name, stored in fit.criteria.items():
        asked[f"stored {name}"] = lambda name=name, stored=stored: (
            stored if name == "bayes_R2" else stored.pointwise[f"elpd_{name}"]
        )
    return asked
