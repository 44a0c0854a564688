"""Time and peak memory of each public feature, on a small input and on one ten times larger. Linux only."""

import gc
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import stanreg
from benchmarks import pages
from benchmarks.waits import timed
from benchmarks.workloads import columns, grouped, softmax_large
from stanreg.sklearn import BayesianClassifier

ROWS = 2000


def resident(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def cost(step) -> tuple[float, float]:
    """Seconds, and the megabytes by which this process's memory rose at its peak."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    return timed(step), max(0, resident("VmHWM") - before)


def steps(rows: int, folder: Path) -> dict:
    rng, formula = np.random.default_rng(1), f"y ~ {columns(10)}"
    data, groups = softmax_large(rng, rows), grouped(rng, levels=rows // 10, outcome="count")
    many = grouped(rng, levels=rows)
    X = data.drop(columns="y")
    model = stanreg.Model(formula, data, "categorical")
    fit = model.fit(seed=1, silent=True)
    stanreg.brm("y ~ x + (1 | g)", groups, "poisson", chains=1, iter=10, silent=True)
    proper = {"prior": stanreg.prior("normal(0, 1)"), "seed": 1, "silent": True}
    weighed = stanreg.brm(formula, data, "categorical", **proper)
    multilevel = stanreg.brm("y ~ x + (1 | g)", groups, "poisson", **proper)
    x = np.append(rng.normal(size=rows - 1), 2 * rows**0.5)
    outlying = stanreg.brm("y ~ x", {"x": x, "y": np.append(rng.normal(size=rows - 1), 8)}, **proper)
    timed_rows = data.assign(t=rng.weibull(1.5, rows) * np.exp(data["x1"] / 2), lost=rng.random(rows) < 0.3)
    lifetimes = stanreg.brm("t | cens(lost) ~ x1", timed_rows, "weibull", seed=1, silent=True)
    data.to_csv(folder / "data.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "stanreg",
        "fit",
        formula,
        folder / "data.csv",
        "--family",
        "categorical",
    ]
    return {
        "`model_matrix`": lambda: stanreg.model_matrix(formula, data),
        "`Model` and `stancode`": lambda: stanreg.stancode(formula, data, "categorical"),
        "`standata`, `(x \\| g)` with ten times the rows": lambda: stanreg.standata("y ~ x + (x | g)", many),
        "`fit`": lambda: model.fit(seed=2, silent=True),
        "`fit`, Poisson with `(1 \\| g)`": lambda: stanreg.brm(
            "y ~ x + (1 | g)", groups, "poisson", seed=1, silent=True
        ),
        "`summary`": lambda: str(fit),
        "`fitted`": fit.fitted,
        "`predict`": fit.predict,
        "`waic`": fit.waic,
        "`loo`": fit.loo,
        "`loo(moment_match=True)`, Gaussian with one outlier": lambda: outlying.loo(moment_match=True),
        "`bridge_sampler`": weighed.bridge_sampler,
        "`bridge_sampler`, Poisson with `(1 \\| g)`": multilevel.bridge_sampler,
        "`prior_sensitivity`": weighed.prior_sensitivity,
        "`conditional_effects`": fit.conditional_effects,
        "`avg_slopes` of one predictor": lambda: fit.avg_slopes(variables="x1"),
        "`avg_slopes` with `hypothesis`": lambda: fit.avg_slopes(variables="x1", hypothesis="pairwise"),
        "`avg_comparisons` with `cross`": lambda: fit.avg_comparisons(variables=["x1", "x2"], cross=True),
        "`predictions` with `rope`": lambda: fit.predictions(rope=(0, 0.1)),
        "`predictions` on a `datagrid`": lambda: fit.predictions(fit.datagrid(x1=[-1, 0, 1])),
        "`epred_draws`, 100 draws": lambda: fit.epred_draws(ndraws=100),
        "`linpred_draws`, 100 draws": lambda: fit.linpred_draws(ndraws=100),
        "`predicted_draws`, 100 draws": lambda: fit.predicted_draws(ndraws=100),
        "`survival_curves`, averaged at 10 times": lambda: lifetimes.survival_curves(
            times=range(1, 11), by=True
        ),
        "`survival_curves`, a hazard for each row": lambda: lifetimes.survival_curves(times=1, type="hazard"),
        "`survival_curves`, a restricted mean for each row": lambda: lifetimes.survival_curves(
            times=1, type="rmst"
        ),
        '`pp_check("km_overlay")`': lambda: lifetimes.pp_check("km_overlay"),
        "`pp_check`, bars": lambda: fit.pp_check("bars"),
        "`pp_check`, calibration": fit.pp_check,
        "`pp_check`, binned residuals": lambda: fit.pp_check("error_binned"),
        "`predict_proba`": fit.predict_proba,
        "`predict_label`": fit.predict_label,
        "`score`, by LOO": fit.score,
        "`score` of given rows": lambda: fit.score(data),
        "`confusion_matrix`, by LOO": fit.confusion_matrix,
        "`describe_posterior`": lambda: fit.describe_posterior(rope=(-0.1, 0.1)),
        "`model_table` to Word": lambda: stanreg.model_table(fit).to_docx(folder / "table.docx"),
        "`BayesianClassifier`, fit and predict": lambda: (
            BayesianClassifier(formula).fit(X, data["y"]).predict(X)
        ),
        "`report`": lambda: fit.report(folder / "report.html"),
        "`export`": lambda: model.export(folder / "exported"),
        "`save`": lambda: fit.save(folder / "fit.stanreg"),
        "`load`": lambda: stanreg.load(folder / "fit.stanreg"),
        "`stanreg fit` (another process)": lambda: subprocess.run(command, check=True, capture_output=True),
    }


def measure() -> None:
    import matplotlib.pyplot  # noqa: F401  So that no one step pays for it.

    results: dict[str, list[str]] = {}
    for rows in (ROWS, 10 * ROWS):
        with tempfile.TemporaryDirectory() as folder:
            for name, step in steps(rows, Path(folder)).items():
                seconds, megabytes = cost(step)
                results.setdefault(name, []).extend([f"{seconds:.2f}", f"{megabytes:.0f}"])
    header = ["Feature", *(f"{rows:,} rows, {unit}" for rows in (ROWS, 10 * ROWS) for unit in ("s", "MB"))]
    pages.publish(
        "performance.md", "features", pages.table(header, [[name, *row] for name, row in results.items()])
    )
