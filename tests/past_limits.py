"""Input far past each stated limit. `python -m tests.past_limits FOLDER` tries it all, with memory and CPU time
capped, and prints what each attempt raised as JSON."""

import json
import resource
import sys
import warnings
import zipfile
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

import stanreg
from stanreg import Model, prior

# Address space, most of which the imported libraries reserve without using it.
MEMORY_BYTES = 3 * 2**30
CPU_SECONDS = 60
ROWS = 20_000


def bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("fit.json", bytes(2**25))
    return path


def attempts(folder):
    """Calls that must be refused, by name."""
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(ROWS, 41)), columns=["y", *(f"x{k}" for k in range(40))])
    d = d.assign(row=range(ROWS), few=np.arange(ROWS) % 2, many=np.arange(ROWS) % 3000)
    line = Model("y ~ x0 + x1", d).from_draws({"b_Intercept": [0], "b_x0": [1], "b_x1": [1], "sigma": [1]})
    labels = Model("few ~ x0 + x1", d, "categorical").from_draws(
        {f"b_mu1_{name}": rng.normal(size=1000) for name in ("Intercept", "x0", "x1")}
    )
    columns, wide = [f"x{k}" for k in range(40)], np.arange(10_000.0)
    rounded = "round(" * 50 + "a" + ")" * 50
    deep = reduce(lambda tree, label: (label, tree), range(1, 5000), 0)
    counts = stanreg.custom_family("counts", ["mu"], "logit", "int", "trials[n]")
    density = "real counts_lpmf(int y, real mu, int n) { return binomial_lpmf(y | n, mu); }"

    def model(formula, family="gaussian", **options):
        return lambda: Model(formula, d, family, **options).stancode()

    def many_trials():
        code, data = stanreg.stanvar(scode=density, block="functions"), {"k": [1], "n": [10**9]}
        Model("k | trials(n) ~ 1", data, counts, stanvars=code).from_draws({"b_Intercept": [0]}).fitted()

    return {
        "formula length": model("y ~ " + "x0 + " * 10**6 + "x1"),
        "prior length": lambda: Model("y ~ x0", d, prior=prior("normal(0, " + "1 + " * 10**6 + "1)")),
        "hypothesis length": lambda: line.hypothesis("x0 + " * 10**6 + "x1 > 0"),
        "Stan length": model(
            stanreg.bf(f"y ~ {rounded}", "a ~ 1", nl=True), prior=prior("normal(0, 1)", nlpar="a")
        ),
        "formula nesting": model("y ~ " + "log(" * 20_000 + "x0" + ")" * 20_000),
        "prior nesting": lambda: Model(
            "y ~ x0", d, prior=prior("normal(0, " + "(" * 20_000 + "1" + ")" * 20_001)
        ),
        "hypothesis nesting": lambda: line.hypothesis("(" * 20_000 + "x0" + ")" * 20_000 + " > 0"),
        "tree nesting": lambda: stanreg.cond_log(deep),
        "terms": model("y ~ " + " * ".join(columns)),
        "products": model("y ~ " + ":".join(["(" + " * ".join(columns[:13]) + ")"] * 2)),
        "sequence": model("y ~ I(row %in% 1:1e12)"),
        "design columns": model("y ~ factor(many):factor(-many)"),
        "smooth columns": model("y ~ s(x0, by = factor(many), k = 20)"),
        "gp columns": model("y ~ gp(x0, x1, x2, k = 1000)"),
        "levels": model("y ~ factor(row)"),
        "breaks": model("y ~ cut(x0, 1e9)"),
        "ordered levels": model("y ~ ordered(many)"),
        "monotonic levels": model("y ~ mo(I(row * 1000))"),
        "degree": model("y ~ poly(x0, 1e9)"),
        "df": model("y ~ bs(x0, df = 1e9)"),
        "k": model("y ~ s(x0, k = 1e9)"),
        "lags": model("y ~ ar(p = 1e9)"),
        "covariates": model(f"y ~ s({', '.join(columns)})"),
        "penalty": model("y ~ s(x0, m = 1e9)"),
        "tensor columns": model("y ~ t2(x0, x1, x2, k = 50)"),
        "gp points": model("y ~ gp(x0)"),
        "categories": model("row ~ x0", "categorical"),
        "ordinal categories": model("row ~ x0", "cumulative"),
        "thresholds": model("I(few + 1) | thres(1e9) ~ x0", "cumulative"),
        "searched categories": lambda: stanreg.compare_trees(
            "I(row %% 40) ~ x0", d.head(400), backend="stanli"
        ),
        "components": lambda: stanreg.mixture("gaussian", nmix=10**9),
        "trials": many_trials,
        "unpacked fit": lambda: stanreg.load(bomb(folder / "fit.stanreg")),
        "grid": lambda: line.predictions(variables={"x0": wide.tolist(), "x1": wide.tolist()}),
        "panels": lambda: line.conditional_effects("x0", conditions={"x1": wide[:200]}, resolution=2).plot(),
        "groups": lambda: labels.plot_probabilities(d.head(200)),
        "boundaries": lambda: labels.plot_boundaries("x0", "x1", ndraws=1000, resolution=300),
    }


def outcome(attempt):
    try:
        attempt()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "accepted"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    print(json.dumps({name: outcome(attempt) for name, attempt in attempts(Path(sys.argv[1])).items()}))
