"""Time and peak memory of each public feature, on a small input and on one ten times larger. Linux only."""

import gc
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import stanreg
from benchmarks import peers, rates
from benchmarks.meters import timed
from benchmarks.record import Record, cell
from benchmarks.workloads import ONE, Workload, columns, grouped, softmax_large
from stanreg.sklearn import BayesianClassifier

SIZES = (2000, 20_000)
#: An R call is cut off once it has taken this many times our time, but not within a second.
PATIENCE = 6
#: The R counterpart of a step: the fit that it needs, and its code.
IN_R = {
    "`loo(moment_match=True)`, Gaussian with one outlier": ("outlying", "loo(fit, moment_match = TRUE)"),
    "`loo_predict`, two quantiles": ("outlying", 'loo_predict(fit, "quantile", c(0.05, 0.95))'),
    "`loo_R2`": ("outlying", "loo_R2(fit)"),
    '`pp_check("km_overlay")`': (
        "lifetimes",
        'pp_check(fit, "km_overlay", ndraws = 50)',
    ),
} | {
    name: ("softmax", code)
    for name, code in {
        "`bridge_sampler`": "bridge_sampler(fit, silent = TRUE)",
        "`avg_slopes` with `hypothesis`": 'avg_slopes(fit, variables = "x1", hypothesis = ~pairwise)',
        "`avg_comparisons` with `cross`": 'avg_comparisons(fit, variables = c("x1", "x2"), cross = TRUE)',
        "`predictions` with `rope`": "predictions(fit, equivalence = c(0, 0.1))",
        "`predictions` on a `datagrid`": "predictions(fit, newdata = datagrid(x1 = c(-1, 0, 1)))",
        "`pp_check`, bars": 'pp_check(fit, "bars", ndraws = 1000)',
        "`predict_proba`": "colMeans(posterior_epred(fit))",
        "`predict_label`": "max.col(colMeans(posterior_epred(fit)))",
        "`loo_epred`": "loo_epred(fit)",
        "`loo_subsample`": "loo_subsample(fit)",
        "`pp_average`": "pp_average(fit, fit, weights = c(1, 1), method = 'posterior_epred')",
        "`score`, by LOO": "list(loo(fit), loo_epred(fit))",
        "`score` of given rows": "list(log_lik(fit, data), colMeans(posterior_epred(fit, data)))",
        "`confusion_matrix`, by LOO": "table(data$y, max.col(matrix(loo_epred(fit), nrow(data))))",
        "`describe_posterior`": "bayestestR::describe_posterior(fit, rope_range = c(-0.1, 0.1), rope_ci = 1)",
        "`model_table` to Word": (
            'modelsummary::modelsummary(fit, statistic = "conf.int", gof_map = NA, output = "table.html")'
        ),
    }.items()
}


def resident(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def cost(step) -> dict:
    """Seconds, and the megabytes by which this process's memory rose at its peak."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    return {"seconds": timed(step), "megabytes": max(0, resident("VmHWM") - before)}


def steps(rows: int, folder: Path) -> tuple[dict, dict]:
    """The fits that R needs, with their formulas and families, and the steps to time."""
    rng, formula = np.random.default_rng(1), f"y ~ {columns(10)}"
    data, groups = softmax_large(rng, rows), grouped(rng, levels=rows // 10, outcome="count")
    many = grouped(rng, levels=rows)
    X = data.drop(columns="y")
    model = stanreg.Model(formula, data, "categorical")
    fit = model.fit(seed=1, silent=True)
    rates.compile_program(Workload("groups", ONE, "poisson", lambda _: groups))
    proper = {"prior": stanreg.prior("normal(0, 1)"), "seed": 1, "silent": True}
    weighed = stanreg.brm(formula, data, "categorical", **proper)
    multilevel = stanreg.brm("y ~ x + (1 | g)", groups, "poisson", **proper)
    x = np.append(rng.normal(size=rows - 1), 2 * rows**0.5)
    outlying = stanreg.brm("y ~ x", {"x": x, "y": np.append(rng.normal(size=rows - 1), 8)}, **proper)
    timed_rows = data.assign(
        t=rng.weibull(1.5, rows) * np.exp(data["x1"] / 2), lost=rng.binomial(1, 0.3, rows)
    )
    lifetimes = stanreg.brm("t | cens(lost) ~ x1", timed_rows, "weibull", seed=1, silent=True)
    estimates = {"y": rng.normal(size=rows), "error": np.full(rows, 0.3), "study": np.arange(rows)}
    one_a_row = stanreg.brm("y | se(error) ~ (1 | study)", estimates, seed=1, silent=True)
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
    fits = {
        "softmax": (weighed, formula, "categorical"),
        "outlying": (outlying, "y ~ x", "gaussian"),
        "lifetimes": (lifetimes, "t | cens(lost) ~ x1", "weibull"),
    }
    return fits, {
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
        "`varsel`, with its five refits": fit.varsel,
        "`waic`": fit.waic,
        "`loo`": fit.loo,
        "`loo(moment_match=True)`, Gaussian with one outlier": lambda: outlying.loo(moment_match=True),
        "`loo(group=)`, Poisson with `(1 \\| g)`": lambda: multilevel.loo(group="g"),
        "`loo`, with an effect a row integrated": one_a_row.loo,
        "`loo_epred`": weighed.loo_epred,
        "`loo_predict`, two quantiles": lambda: outlying.loo_predict("quantile", [0.05, 0.95]),
        "`loo_R2`": outlying.loo_R2,
        "`loo_subsample`": weighed.loo_subsample,
        "`lfo`, Gaussian": lambda: outlying.lfo(np.arange(rows)),
        "`kfold(K=2)` and its `epred`, 100 draws": lambda: outlying.kfold(2).epred(ndraws=100),
        "`pp_average`": lambda: stanreg.pp_average(weighed, fit, weights=[1, 1], method="posterior_epred"),
        '`posterior_predict(output="pit")`, 1,000 draws': lambda: lifetimes.posterior_predict(
            output="pit", ndraws=1000
        ),
        "`bridge_sampler`": weighed.bridge_sampler,
        "`bridge_sampler`, Poisson with `(1 \\| g)`": multilevel.bridge_sampler,
        "`prior_sensitivity`": weighed.prior_sensitivity,
        "`conditional_effects`": fit.conditional_effects,
        "`avg_slopes` of one predictor": lambda: fit.avg_slopes(variables="x1"),
        "`avg_slopes` with `hypothesis`": lambda: fit.avg_slopes(variables="x1", hypothesis="pairwise"),
        "`avg_comparisons` with `cross`": lambda: fit.avg_comparisons(variables=["x1", "x2"], cross=True),
        "`predictions` with `rope`": lambda: fit.predictions(rope=(0, 0.1)),
        "`predictions` with an HDI, plotted": lambda: (
            fit.predictions(interval="hdi").plot().savefig(folder / "rows.png")
        ),
        "`avg_comparisons` to Word": lambda: stanreg.model_table(fit.avg_comparisons(variables="x1")).to_docx(
            folder / "effects.docx"
        ),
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
        "`survival_curves`, the median of the average": lambda: lifetimes.survival_curves(
            type="median", by=True
        ),
        "`icc`": multilevel.icc,
        "`hypothesis`, joint": lambda: multilevel.hypothesis("0 < x < 0.3"),
        "`fit`, with survey weights": lambda: stanreg.brm(
            "lost | weights(1 + t, survey = TRUE) ~ x1 + x2", timed_rows, "bernoulli", seed=1, silent=True
        ),
        '`pp_check("km_overlay")`': lambda: lifetimes.pp_check("km_overlay"),
        "`pp_check`, bars": lambda: fit.pp_check("bars"),
        "`pp_check`, calibration": fit.pp_check,
        "`pp_check`, binned residuals": lambda: fit.pp_check("error_binned"),
        "`check`": fit.check,
        "`check`, Poisson with `(1 \\| g)`": multilevel.check,
        "`residuals`, quantile": lambda: fit.residuals(type="quantile"),
        "`residuals`, Pearson": lambda: fit.residuals(type="pearson"),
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


def measure(record: Record) -> None:
    import matplotlib.pyplot  # noqa: F401  So that no one step pays for it.

    for rows in SIZES[-1:] if record.trial else SIZES:
        with tempfile.TemporaryDirectory() as folder:
            fits, timings = steps(200 if record.trial else rows, Path(folder))
            ours = {
                name: record.measure("features", name, str(rows), cost, step)
                for name, step in timings.items()
            }
    calls = [
        {"name": name, "fit": fit, "code": code}
        | ({} if record.trial else {"limit": max(PATIENCE * ours[name]["seconds"], 1)})
        for name, (fit, code) in IN_R.items()
        if "seconds" in ours[name]
    ]
    publish(record)
    for answer in peers.methods(fits, calls) if record.peers else ():
        record.save("features", answer.pop("name"), "R", answer)


def publish(record: Record) -> None:
    rows = []
    for name, results in record.load("features").items():
        sized, theirs = [results.get(str(size), {}) for size in SIZES], results.get("R", {})
        row = [
            name,
            *(cell(one, *figure) for one in sized for figure in (("seconds", ".2f"), ("megabytes", ".0f"))),
        ]
        over, spent = "over " * ("over" in theirs), theirs.get("over", theirs.get("seconds"))
        if spent is not None and "seconds" in sized[-1]:
            rows.append([*row, f"{over}{spent:.1f}", f"{over}{spent / sized[-1]['seconds']:.1f}×"])
        else:
            rows.append([*row, cell(theirs, "seconds", ".1f"), ""])
    header = [
        "Feature",
        *(f"{size:,} rows, {unit}" for size in SIZES for unit in ("s", "MB")),
        "R, s",
        "Ratio",
    ]
    record.publish("features", header, rows)
