"""Hierarchical terms defined wholly outside the package: a random walk, and a distributed lag."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import Model, bf
from stanreg.core.errors import DataError, FormulaError
from stanreg.core.learned import remembered
from stanreg.design.variable import Variable
from stanreg.model.program import Program
from stanreg.terms.independent_effects import IndependentEffects
from tests.model.test_on_cmdstan import IDS, Reference
from tests.support import quick_fit, tuned_program


class Walk(IndependentEffects):
    """Its effects are the steps between the observed times."""

    functions = ("walk",)

    def __init__(self, call, scope):
        self.time = Variable.learn(call.args[0], scope.rows.frame)
        self.times = remembered("walk", self.time.label, np.unique, self.time.numbers(scope.rows.frame))
        self.declare(scope, self.time.label, shape="sqrt(gap)", data={"gap": np.diff(self.times)})

    def design(self, rows):
        return self.time.numbers(rows.frame)[:, None] >= self.times[1:]


class Lags(IndependentEffects):
    """Later lags are shrunk more."""

    functions = ("fading_lags",)
    shape = "exp(-fade * lag)"
    numbers = (0, 1, 2)

    def __init__(self, call, scope):
        self.lags = [Variable.learn(argument, scope.rows.frame) for argument in call.args]
        self.declare(scope, self.lags[0].label, self.shape, {"fade": "gamma(4, 8)"}, {"lag": self.numbers})

    def design(self, rows):
        return pd.DataFrame({lag.label: lag.numbers(rows.frame) for lag in self.lags})


TIMES = np.array([0, 1, 4, 6, 7, 11])
LAGS = "fading_lags(x0, x1, x2)"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(48, 3)), columns=["x0", "x1", "x2"])
    frame["t"] = np.tile(TIMES, 8)
    frame["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.t, "D")
    frame["g"] = rng.integers(5, size=48)
    frame["y"] = np.sin(frame.t) + 0.5 * frame.x0 + rng.normal(0, 0.5, 48)
    return frame


@pytest.mark.parametrize(
    "formula", ["y ~ x0 + walk(as.numeric(date)) + (1 | g)", bf(f"y ~ {LAGS} + (1 | g)", "sigma ~ walk(t)")]
)
def test_the_density_is_the_textbook_one_times_the_jacobian(rows, formula):
    program = tuned_program(Model(formula, rows))
    assert program.build.whitened
    reference = Reference(program, Program(Model(formula, rows, reformulate=False), without=IDS))
    points = np.random.default_rng(1).uniform(-1, 1, (3, reference.reformulated.size))
    gaps = [
        reference.reformulated.stan.log_prob_grad(point)[0] - reference.log_density(point) for point in points
    ]
    assert np.ptp(gaps) < 1e-5


def test_a_saved_walk_has_the_exact_predictions_and_evidence(rows, tmp_path):
    priors = [stanreg.prior("constant(0.5)", class_="sigma"), stanreg.prior("constant(0.7)", class_="sdwalk")]
    fitted = quick_fit("y ~ 0 + walk(t)", rows, prior=priors, iter=2000)
    assert "standardised_effects" in fitted.reformulations
    fitted.save(tmp_path / "walk.stanreg")
    fit = stanreg.load(tmp_path / "walk.stanreg")

    # Brownian motion from zero has the covariance sd^2 min(s, t).
    covariance = 0.7**2 * np.minimum.outer(rows.t.to_numpy(), rows.t.to_numpy()) + 0.5**2 * np.eye(len(rows))
    last_observed = [1, 4, 11]
    means = 0.7**2 * np.minimum.outer(last_observed, rows.t.to_numpy()) @ np.linalg.solve(covariance, rows.y)
    predicted = fit.fitted(newdata=pd.DataFrame({"t": [1, 5, 99]}))
    np.testing.assert_allclose(predicted["Estimate"], means, atol=0.02)
    evidence = stats.multivariate_normal(cov=covariance).logpdf(rows.y)
    assert fit.bridge_sampler(seed=1).logml == pytest.approx(evidence, abs=0.05)


@pytest.mark.parametrize(
    ("member", "value", "error", "message"),
    [
        ("shape", "lag ^ -fade", FormulaError, "not finite for effect 1"),
        ("shape", "1 + lag", FormulaError, "does not read the scale 'fade'"),
        ("numbers", (0, 1), FormulaError, "each of the design's 3 columns"),
        ("design", lambda _, rows: rows.frame.x0, FormulaError, "a column for each effect"),
        ("design", lambda _, rows: rows.frame[["x0", "x1", "x2"]].shift(), DataError, "missing or infinite"),
    ],
)
def test_an_author_is_told_what_is_wrong(rows, monkeypatch, member, value, error, message):
    monkeypatch.setattr(Lags, member, value)
    with pytest.raises(error, match=message):
        Model(f"y ~ {LAGS}", rows)
