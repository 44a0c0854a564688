import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

from stanreg import Model, StanregError, prior
from stanreg.model.program import Program
from stanreg.posterior import prediction
from stanreg.posterior.density.joint import total_log_likelihood
from tests.support import at_points, interpreted, quick_fit, random_points

#: Three series with different times, their rows mixed.
D = pd.DataFrame({"g": list("abcabacbac"), "t": [5, 1, 2, 1, 7, 2, 5, 2, 7, 7]})
D["y"] = np.random.default_rng(1).normal(size=10)
TIMES, PAIRS = [1, 2, 5, 7], {(1, 2): 0.5, (1, 5): 0.2, (1, 7): -0.1, (2, 5): 0.4, (2, 7): 0.3, (5, 7): 0.6}
DRAW = {"b_Intercept": 0.3, "sigma": 1.5, "nu": 9.0, "ar[1]": -0.6, "ma[1]": 0.3, "cosy": 0.4}
DRAW |= {f"cortime__{a}__{b}": value for (a, b), value in PAIRS.items()}


def stationary(ar, ma):
    """From the weights of the series' infinite moving average."""
    weights = np.append(1, (ar + ma) * ar ** np.arange(200))
    return lambda t: linalg.toeplitz([weights[k:] @ weights[: 201 - k] for k in range(len(t))])


FORMS = {
    "ar(t, g, cov = TRUE)": stationary(-0.6, 0),
    "ma(t, g, cov = TRUE)": stationary(0, 0.3),
    "arma(t, g, cov = TRUE)": stationary(-0.6, 0.3),
    "cosy(t, g)": lambda t: 0.4 + 0.6 * np.eye(len(t)),
    "unstr(t, g)": lambda t: np.array([[PAIRS.get((min(a, b), max(a, b)), 1) for a in t] for b in t]),
}


def at(term, family="gaussian", count=1):
    return Model(f"y ~ {term}", D, family).from_draws(pd.DataFrame([DRAW] * count))


def scale_matrix(term):
    whole = np.zeros((10, 10))
    for _, one in D.sort_values("t").groupby("g"):
        whole[np.ix_(one.index, one.index)] = 2.25 * FORMS[term](one.t.tolist())
    return whole


def joint(term, family, without=-1):
    total = 0
    for _, one in D[D.index != without].groupby("g"):
        shape = scale_matrix(term)[np.ix_(one.index, one.index)]
        total += stats.multivariate_t(shape=shape, df=9 if family == "student" else np.inf).logpdf(
            one.y - 0.3
        )
    return total


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("term", FORMS)
def test_log_lik_is_given_the_rest_of_the_series(term, family, monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 2)
    fit, whole = at(term, family), joint(term, family)
    np.testing.assert_allclose(fit.log_lik()[0], [whole - joint(term, family, row) for row in range(10)])
    total, singles = total_log_likelihood(fit._state.prediction(), [3])
    np.testing.assert_allclose([total[0], singles[0, 0]], [whole, fit.log_lik()[0, 3]])
    np.testing.assert_allclose(fit.posterior_epred(), 0.3)


@pytest.mark.parametrize(
    ("term", "family"), [("unstr(t, g)", "gaussian"), ("arma(t, g, cov = TRUE)", "student")]
)
def test_predictions_are_correlated_within_a_series(term, family):
    fit, expected = at(term, family, 20_000), scale_matrix(term) * (9 / 7 if family == "student" else 1)
    np.testing.assert_allclose(np.cov(fit.posterior_predict(seed=1).T), expected, atol=0.17)
    program = Program(fit._state.model, generated=("y_rep",))
    stan = interpreted(program)
    assert np.isfinite(at_points(program, stan, random_points(stan))[1]["y_rep"]).all()


def test_the_marginal_likelihood_is_the_joint_density():
    fixed = [prior(f"constant({DRAW[name]})", name) for name in ("sigma", "cosy")]
    fit = quick_fit("y ~ cosy(t, g)", D, prior=[*fixed, prior("normal(0, 1)", "Intercept")], iter=2000)
    expected = stats.multivariate_normal(cov=scale_matrix("cosy(t, g)") + 1).logpdf(D.y)
    assert fit.bridge_sampler().logml == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ ar(t, g, p = 2, cov = TRUE)", "needs the order 1"),
        ("y ~ unstr(t)", "repeats a time"),
        ("y ~ unstr(gr = g)", "needs a time and a group"),
        ("y ~ cosy(gr = y)", "the longest has 1"),
        ("y ~ cosy(t, g) + ar(t, g)", "belongs once"),
        ("y | weights(t) ~ cosy(t, g)", r"does not combine with weights\(\)"),
        ("mvbind(y, t) ~ cosy(gr = g)", "rescor=False"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(StanregError, match=message):
        Model(formula, D)


def test_an_unstructured_series_has_only_the_fitted_times():
    with pytest.raises(StanregError, match="t has the level 3"):
        at("unstr(t, g)").posterior_predict({"g": ["a"], "t": [3]})
