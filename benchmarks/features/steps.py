"""Each feature's call, beside the call that gives the same answer in R. Files go to the working folder."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import stanreg
from benchmarks.features.inputs import ATTRIBUTES, PRICE, QUIET, SOFTMAX
from stanreg.sklearn import BayesianClassifier


@dataclass(frozen=True)
class Step:
    """A row of the table."""

    name: str
    #: The attribute of `Inputs` that `ours` is given. Making it is not timed.
    subject: str
    ours: Callable[[Any], Any]
    #: R code, which finds brms's copy of the subject in `fit` and `data`, and the functions of methods.R.
    in_r: str = ""


def _classify(data: pd.DataFrame) -> np.ndarray:
    predictors = data.drop(columns="y")
    return BayesianClassifier(SOFTMAX).fit(predictors, data["y"]).predict(predictors)


def _fit_by_command(path: Path) -> None:
    command = [sys.executable, "-m", "stanreg", "fit", SOFTMAX, path, "--family", "categorical"]
    subprocess.run(command, check=True, capture_output=True)


FITTING = [
    Step("`model_matrix`", "labels", lambda data: stanreg.model_matrix(SOFTMAX, data)),
    Step("`Model` and `stancode`", "labels", lambda data: stanreg.stancode(SOFTMAX, data, "categorical")),
    Step(
        "`standata`, `(x \\| g)` with ten times the rows",
        "many_groups",
        lambda data: stanreg.standata("y ~ x + (x | g)", data),
    ),
    Step("`fit`", "softmax_model", lambda model: model.fit(**QUIET)),
    Step("`fit`, Poisson", "multilevel_model", lambda model: model.fit(**QUIET)),
    Step(
        "`fit`, logistic with survey weights, strata and clusters",
        "survey_model",
        lambda model: model.fit(**QUIET),
    ),
    Step("`BayesianClassifier`, fit and predict", "labels", _classify),
    Step("`stanreg fit` (another process)", "labels_file", _fit_by_command),
]

ESTIMATES = [
    Step("`summary`", "softmax", str),
    Step(
        "`describe_posterior`",
        "softmax",
        lambda fit: fit.describe_posterior(rope=(-0.1, 0.1)),
        "bayestestR::describe_posterior(fit, rope_range = c(-0.1, 0.1), rope_ci = 1)",
    ),
    Step(
        "`hypothesis`, an interval, Poisson",
        "multilevel",
        lambda fit: fit.hypothesis("0 < x < 0.5"),
        'hypothesis(fit, "abs(x - 0.25) < 0.25")',
    ),
    Step("`icc`, Poisson", "multilevel", lambda fit: fit.icc(), "performance::variance_decomposition(fit)"),
    Step(
        "`plot_forest` to PNG, a study for 100 rows",
        "studies",
        lambda fit: fit.plot_forest().savefig("forest.png"),
        "to_png(metafor::forest(metafor::rma(data$y, sei = data$error), addpred = TRUE))",
    ),
]

PREDICTIONS = [
    Step("`fitted`", "softmax", lambda fit: fit.fitted(), "fitted(fit)"),
    Step("`predict`", "softmax", lambda fit: fit.predict(), "predict(fit)"),
    Step("`predict_proba`", "softmax", lambda fit: fit.predict_proba(), "colMeans(posterior_epred(fit))"),
    Step(
        '`posterior_predict(output="pit")`, Weibull, 1,000 draws',
        "lifetimes",
        lambda fit: fit.posterior_predict(output="pit", ndraws=1000),
    ),
    Step(
        "`pp_average`, Gaussian, 1,000 draws",
        "outlying",
        lambda fit: stanreg.pp_average(fit, fit, weights=[1, 1], ndraws=1000),
        "pp_average(fit, fit, weights = c(1, 1), ndraws = 1000)",
    ),
    Step("`epred_draws`, 100 draws", "softmax", lambda fit: fit.epred_draws(ndraws=100)),
    Step("`linpred_draws`, 100 draws", "softmax", lambda fit: fit.linpred_draws(ndraws=100)),
    Step("`predicted_draws`, 100 draws", "softmax", lambda fit: fit.predicted_draws(ndraws=100)),
]

EFFECTS = [
    Step(
        "`conditional_effects`",
        "softmax",
        lambda fit: fit.conditional_effects(),
        "conditional_effects(fit, categorical = TRUE)",
    ),
    Step(
        "`avg_slopes` with `hypothesis`",
        "softmax",
        lambda fit: fit.avg_slopes(variables="x1", hypothesis="pairwise"),
        'avg_slopes(fit, variables = "x1", hypothesis = ~pairwise)',
    ),
    Step(
        "`avg_comparisons` with `cross`",
        "softmax",
        lambda fit: fit.avg_comparisons(variables=["x1", "x2"], cross=True),
        'avg_comparisons(fit, variables = c("x1", "x2"), cross = TRUE)',
    ),
    Step(
        "`predictions` with `rope`",
        "softmax",
        lambda fit: fit.predictions(rope=(0, 0.1)),
        "predictions(fit, equivalence = c(0, 0.1))",
    ),
    Step(
        "`predictions` at 50 values, with an HDI, plotted to PNG",
        "softmax",
        lambda fit: (
            fit.predictions(fit.datagrid(x1=np.linspace(-2, 2, 50)), interval="hdi")
            .plot()
            .savefig("curves.png")
        ),
        'with_hdi(to_png(print(plot_predictions(fit, list(x1 = seq(-2, 2, length.out = 50), "group")))))',
    ),
    Step(
        '`avg_comparisons(group_effects="integrate")`, Poisson',
        "multilevel",
        lambda fit: fit.avg_comparisons(variables="x", group_effects="integrate"),
        'avg_comparisons(fit, variables = "x", newdata = transform(data, g = -1 - g), '
        'allow_new_levels = TRUE, sample_new_levels = "gaussian")',
    ),
    Step(
        "`survival_curves`, averaged at 10 times",
        "lifetimes",
        lambda fit: fit.survival_curves(times=range(1, 11), by=True),
    ),
    Step(
        "`survival_curves`, a hazard for each row",
        "lifetimes",
        lambda fit: fit.survival_curves(times=1, type="hazard"),
    ),
    Step(
        "`survival_curves`, a restricted mean for each row, 1,000 draws",
        "lifetimes",
        lambda fit: fit.survival_curves(times=1, type="rmst", ndraws=1000),
    ),
    Step(
        "`survival_curves`, the median of the average, 1,000 draws",
        "lifetimes",
        lambda fit: fit.survival_curves(type="median", by=True, ndraws=1000),
    ),
]

#: Four products, described by their attributes alone, and the same with one of them dearer.
MARKET = pd.DataFrame(
    np.random.default_rng(1).normal(size=(4, ATTRIBUTES)), columns=[f"x{k + 1}" for k in range(ATTRIBUTES)]
).assign(alternative=range(4))
DEARER = MARKET.assign(**{PRICE: MARKET[PRICE] + [0.5, 0, 0, 0]})
SIMULATOR = [
    Step(
        "`market_shares` of one market for all respondents, conjoint, a respondent for 20 rows",
        "conjoint",
        lambda fit: fit.market_shares(newdata=MARKET, group_effects="include"),
    ),
    Step(
        "`market_shares` of one market by segment, conjoint",
        "conjoint",
        lambda fit: fit.market_shares(newdata=MARKET, by="segment"),
    ),
    Step(
        "`market_shares` of one market for the population, conjoint",
        "conjoint",
        lambda fit: fit.market_shares(newdata=MARKET),
    ),
    Step(
        "`price_sweep` at 11 prices, conjoint",
        "conjoint",
        lambda fit: fit.price_sweep(PRICE, 0, newdata=MARKET),
    ),
    Step("`surplus`, conjoint", "conjoint", lambda fit: fit.surplus(DEARER, newdata=MARKET)),
    Step("`wtp`, three quantiles, conjoint", "conjoint", lambda fit: fit.wtp(quantiles=[0.1, 0.5, 0.9])),
    Step("`part_worths` of each respondent, conjoint", "conjoint", lambda fit: fit.part_worths("person")),
    Step("`importances`, conjoint", "conjoint", lambda fit: fit.importances()),
]

CHECKS = [
    Step(
        "`pp_check`, bars",
        "softmax",
        lambda fit: fit.pp_check("bars"),
        'pp_check(fit, "bars", ndraws = 1000)',
    ),
    Step("`pp_check`, calibration", "softmax", lambda fit: fit.pp_check()),
    Step("`pp_check`, binned residuals", "softmax", lambda fit: fit.pp_check("error_binned")),
    Step(
        '`pp_check("km_overlay")`',
        "lifetimes",
        lambda fit: fit.pp_check("km_overlay"),
        'pp_check(fit, "km_overlay", ndraws = 50)',
    ),
    Step(
        "`residuals`, quantile, by LOO, Poisson",
        "multilevel",
        lambda fit: fit.residuals(type="quantile"),
        "loo_residuals(fit, data$y)",
    ),
    Step(
        "`residuals`, quantile, of new rows, Poisson",
        "multilevel",
        lambda fit: fit.residuals(fit.data.assign(x=-fit.data["x"], y=fit.data["y"] + 1), type="quantile"),
        "residuals(dharma(fit, transform(data, x = -x, y = y + 1)), quantileFunction = qnorm)",
    ),
    Step(
        "`residuals`, Pearson, Poisson",
        "multilevel",
        lambda fit: fit.residuals(type="pearson"),
        'residuals(fit, type = "pearson")',
    ),
    Step("`check`", "softmax", lambda fit: fit.check()),
    Step("`check`, Poisson", "multilevel", lambda fit: fit.check(), "dharma_tests(fit, data)"),
]

VALIDATION = [
    Step("`waic`", "softmax", lambda fit: fit.waic(), "waic(fit)"),
    Step("`loo`", "softmax", lambda fit: fit.loo(), "loo(fit)"),
    Step(
        "`loo_subsample`",
        "softmax",
        lambda fit: fit.loo_subsample(),
        "loo_subsample(fit, observations = min(400, nrow(data) - 1))",
    ),
    Step(
        "`loo(moment_match=True)`, Gaussian",
        "outlying",
        lambda fit: fit.loo(moment_match=True),
        "loo(fit, moment_match = TRUE)",
    ),
    Step("`loo(group=)`, Poisson", "multilevel", lambda fit: fit.loo(group="g")),
    Step("`loo`, each study's effect integrated, a study for 10 rows", "effect_a_row", lambda fit: fit.loo()),
    Step("`loo_epred`, Gaussian", "outlying", lambda fit: fit.loo_epred(), "loo_epred(fit)"),
    Step(
        "`loo_predict`, two quantiles, Gaussian",
        "outlying",
        lambda fit: fit.loo_predict("quantile", [0.05, 0.95]),
        'loo_predict(fit, "quantile", c(0.05, 0.95))',
    ),
    Step("`loo_R2`, Gaussian", "outlying", lambda fit: fit.loo_R2(), "loo_R2(fit)"),
    Step(
        "`kfold(K=2)` and its `epred`, Gaussian",
        "outlying",
        lambda fit: fit.kfold(2).epred(),
        'kfold_predict(kfold(fit, K = 2, save_fits = TRUE, iter = 2000, warmup = 1000, init = "random", '
        'cores = job$cores), method = "posterior_epred")',
    ),
    Step("`lfo`, Gaussian", "outlying", lambda fit: fit.lfo(np.arange(fit.nobs()))),
    Step("`varsel` with its five refits, Gaussian on ten predictors", "sparse", lambda fit: fit.varsel()),
    Step("`score`, by LOO", "softmax", lambda fit: fit.score(), "list(loo(fit), loo_epred(fit))"),
    Step(
        "`confusion_matrix` of given rows",
        "softmax",
        lambda fit: fit.confusion_matrix(fit.data),
        "table(data$y, max.col(colMeans(posterior_epred(fit, data))))",
    ),
    Step(
        "`bridge_sampler`", "softmax", lambda fit: fit.bridge_sampler(), "bridge_sampler(fit, silent = TRUE)"
    ),
    Step("`bridge_sampler`, Poisson", "multilevel", lambda fit: fit.bridge_sampler()),
    Step("`prior_sensitivity`", "softmax", lambda fit: fit.prior_sensitivity()),
]

FILES = [
    Step(
        "`model_table` of a fit, to Word",
        "softmax",
        lambda fit: stanreg.model_table(fit).to_docx("table.docx"),
        'modelsummary::modelsummary(fit, statistic = "conf.int", gof_map = NA, output = "table.html")',
    ),
    Step(
        "`model_table` of `avg_comparisons`, to Word, Gaussian",
        "outlying",
        lambda fit: stanreg.model_table(fit.avg_comparisons()).to_docx("effects.docx"),
        'modelsummary::modelsummary(avg_comparisons(fit), statistic = "conf.int", gof_map = NA, '
        'output = "effects.html")',
    ),
    Step("`report`", "softmax", lambda fit: fit.report("report.html")),
    Step("`export`", "softmax_model", lambda model: model.export("exported")),
    Step("`save`", "softmax", lambda fit: fit.save("fit.stanreg")),
    Step("`load`", "saved", stanreg.load),
]

STEPS = [*FITTING, *ESTIMATES, *PREDICTIONS, *EFFECTS, *SIMULATOR, *CHECKS, *VALIDATION, *FILES]
