"""The simulated data and the fits that the features are timed on. Each is made when it is first needed."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import stanreg
from benchmarks.workloads import columns, conjoint, grouped, softmax_large
from stanreg.engine.job import Settings
from stanreg.engine.run import prepare
from stanreg.inference.sampling import prepared

SOFTMAX = f"y ~ {columns(10)}"
MULTILEVEL = "y ~ x + (1 | g)"
LIFETIMES = "t | cens(lost) ~ x1"
META_ANALYSIS = "y | se(error) ~ (1 | study)"
SURVEY = "lost | weights(1 + t, survey = TRUE, strata = region, cluster = village) ~ x1 + x2"
#: Marginal likelihoods need proper priors. methods.R states the same one.
PRIOR = stanreg.prior("normal(0, 1)")
QUIET = {"seed": 1, "silent": True}
#: A conjoint study has a respondent for so many rows, which makes 1,000 at the larger size.
ROWS_A_RESPONDENT = 20
ATTRIBUTES = 6
PRICE = "x1"
DRAWS = 4000
#: How brms holds each fit that R needs. Only a compiled model has a log density there, or can be refitted.
BRMS_MODELS = {
    "softmax": {"formula": SOFTMAX, "family": "categorical", "compiled": True},
    "outlying": {"formula": "y ~ x", "family": "gaussian", "compiled": True},
    "multilevel": {"formula": MULTILEVEL, "family": "poisson", "compiled": False},
    "lifetimes": {"formula": LIFETIMES, "family": "weibull", "compiled": False},
    "studies": {"formula": META_ANALYSIS, "family": "gaussian", "compiled": False},
}


def _rng(stream: int) -> np.random.Generator:
    """Each data set has its own numbers, so that none depends on which came before."""
    return np.random.default_rng([1, stream])


def _meta_analysis(studies: int) -> stanreg.Fit:
    estimates = {
        "y": _rng(0).normal(size=studies),
        "error": np.full(studies, 0.3),
        "study": np.arange(studies),
    }
    return stanreg.brm(META_ANALYSIS, estimates, **QUIET)


class Inputs:
    """What the steps work on, at one number of rows."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def compile_programs(self) -> None:
        """Compile the programs whose sampling is timed."""
        settings = Settings(silent=True)
        flat = stanreg.Model(SOFTMAX, self.labels, "categorical")
        for model in (flat, self.softmax_model, self.multilevel_model, self.survey_model):
            prepare(prepared(model, settings).job, settings)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return softmax_large(_rng(1), self.rows)

    @cached_property
    def labels_file(self) -> Path:
        path = Path("labels.csv")
        self.labels.to_csv(path, index=False)
        return path

    @cached_property
    def many_groups(self) -> pd.DataFrame:
        return grouped(_rng(2), levels=self.rows)

    @cached_property
    def people(self) -> pd.DataFrame:
        """Censored lifetimes, of people in villages of twenty within five regions."""
        rng = _rng(3)
        villages = np.arange(self.rows) // 20
        return self.labels.assign(
            t=rng.weibull(1.5, self.rows) * np.exp(self.labels["x1"] / 2),
            lost=rng.binomial(1, 0.3, self.rows),
            village=villages,
            region=villages % 5,
        )

    @cached_property
    def softmax_model(self) -> stanreg.Model:
        return stanreg.Model(SOFTMAX, self.labels, "categorical", prior=PRIOR)

    @cached_property
    def multilevel_model(self) -> stanreg.Model:
        counts = grouped(_rng(4), levels=self.rows // 10, outcome="count")
        return stanreg.Model(MULTILEVEL, counts, "poisson", prior=PRIOR)

    @cached_property
    def survey_model(self) -> stanreg.Model:
        return stanreg.Model(SURVEY, self.people, "bernoulli")

    @cached_property
    def softmax(self) -> stanreg.Fit:
        return self.softmax_model.fit(**QUIET)

    @cached_property
    def multilevel(self) -> stanreg.Fit:
        return self.multilevel_model.fit(**QUIET)

    @cached_property
    def lifetimes(self) -> stanreg.Fit:
        return stanreg.brm(LIFETIMES, self.people, "weibull", **QUIET)

    @cached_property
    def outlying(self) -> stanreg.Fit:
        """A Gaussian regression whose last row has a high Pareto k."""
        x, y = _rng(5).normal(size=(2, self.rows))
        x[-1] = 2 * self.rows**0.5
        y[-1] = 8
        return stanreg.brm("y ~ x", {"x": x, "y": y}, prior=PRIOR, **QUIET)

    @cached_property
    def sparse(self) -> stanreg.Fit:
        """A Gaussian regression on ten predictors, of which three matter."""
        data = self.labels.copy()
        data["y"] = _rng(6).normal(data["x1"] - 0.5 * data["x2"] + 0.25 * data["x3"])
        return stanreg.brm(SOFTMAX, data, prior=PRIOR, **QUIET)

    @cached_property
    def effect_a_row(self) -> stanreg.Fit:
        return _meta_analysis(self.rows // 10)

    @cached_property
    def studies(self) -> stanreg.Fit:
        """A forest plot holds at most 200 studies, so there is one for a hundred rows."""
        return _meta_analysis(max(self.rows // 100, 5))

    @cached_property
    def conjoint(self) -> stanreg.Fit:
        """A mixed logit in willingness-to-pay space. Its draws are made up, which does not change the time."""
        rng = _rng(7)
        data = conjoint(rng, self.rows // ROWS_A_RESPONDENT, count=ATTRIBUTES)
        data["segment"] = data["person"] % 3
        formula = f"y ~ {columns(ATTRIBUTES)} + (0 + {columns(ATTRIBUTES)} | person)"
        model = stanreg.Model(formula, data, stanreg.choice("situation", "alternative", price=PRICE))
        names = [name for parameter in model.parameters for name in parameter.names if name]
        usual = {"b": (-0.7, 0.03), "sd": (0.7, 0.03), "cor": (0.2, 0.03), "r": (0, 0.7)}
        centres, spreads = np.transpose([usual[name.partition("_")[0]] for name in names])
        return model.from_draws(
            pd.DataFrame(rng.normal(centres, spreads, (DRAWS, len(names))), columns=names)
        )

    @cached_property
    def saved(self) -> Path:
        return self.softmax.save("saved.stanreg")
