"""`sar()` and `fcor()`, against SciPy's multivariate densities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import ArgumentError, DataError, FormulaError, Model, bf, prior
from stanreg.model.program import Program
from stanreg.posterior.density.joint import total_log_likelihood
from tests.support import (
    assert_stan_matches_numpy,
    at_points,
    interpreted,
    quick_fit,
    scattered_fit,
)

pytestmark = pytest.mark.filterwarnings("ignore:stanli. parts of this model")

N = 20
RNG = np.random.default_rng(3)
PLACES = RNG.random((N, 2))
DISTANCES = np.linalg.norm(PLACES[:, None] - PLACES, axis=2)
#: The three nearest neighbours, which is not symmetric, has complex eigenvalues and lacks some eigenvectors.
W = np.isin(DISTANCES.argsort(axis=1).argsort(axis=1), [1, 2, 3]) / 3
M = 2 * np.exp(-3 * DISTANCES)
DATA = pd.DataFrame({"x": RNG.normal(size=N), "g": np.arange(N) % 4}, index=np.arange(N) + 100)
DATA["y"] = np.linalg.solve(np.eye(N) - 0.5 * W, RNG.normal(1 + 2 * DATA.x))
TERMS = {"lagsar": "sar(W)", "errorsar": 'sar(W, type = "error")', "fcor": "fcor(M)"}
DATA2 = {"W": W, "M": M}
AT = {"b_Intercept": 0.7, "b_x": 1.5, "sigma": 1.3, "nu": 5.0, "lagsar": 0.4, "errorsar": 0.4}
MU = 0.7 + 1.5 * DATA.x.to_numpy()
SPREAD = np.linalg.inv(np.eye(N) - 0.4 * W)


def model(kind, family="gaussian"):
    return Model(f"y ~ x + {TERMS[kind]}", DATA, family, data2=DATA2)


def at_one_point(kind, family="gaussian", count=1):
    return model(kind, family).from_draws({name: np.full(count, value) for name, value in AT.items()})


def moments(kind):
    mean = SPREAD @ MU if kind == "lagsar" else MU
    return mean, 1.3**2 * (M if kind == "fcor" else SPREAD @ SPREAD.T)


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("kind", TERMS)
def test_densities_are_scipys(kind, family):
    mean, scale = moments(kind)

    def log_density(rows):
        parts = mean[rows], scale[np.ix_(rows, rows)]
        law = stats.multivariate_t(*parts, df=5) if family == "student" else stats.multivariate_normal(*parts)
        return law.logpdf(DATA.y.to_numpy()[rows])

    fit = at_one_point(kind, family)
    joint = log_density(np.arange(N))
    assert total_log_likelihood(fit._state.prediction())[0].item() == pytest.approx(joint)
    given_others = [joint - log_density(np.delete(np.arange(N), row)) for row in range(N)]
    np.testing.assert_allclose(fit.log_lik()[0], given_others)
    np.testing.assert_allclose(fit.posterior_epred()[0], mean)
    np.testing.assert_allclose(fit.posterior_linpred()[0], MU)
    assert_stan_matches_numpy(model(kind, family))


@pytest.mark.parametrize("kind", TERMS)
def test_draws_have_the_mean_and_covariance(kind):
    mean, scale = moments(kind)
    draws = at_one_point(kind, "student", 5000).posterior_predict(seed=1)
    distances = np.square(np.linalg.solve(np.linalg.cholesky(scale), (draws - mean).T)).mean(axis=0)
    assert stats.kstest(distances, stats.f(N, 5).cdf).pvalue > 0.01

    program = Program(model(kind), generated=("y_rep",))
    stan = interpreted(program)
    fit, variables = at_points(program, stan, np.full((60, stan.n_unconstrained), 0.3))
    draw = fit.as_draws_df().iloc[0]
    whitening = np.linalg.inv(np.linalg.cholesky(M)) if kind == "fcor" else np.eye(N) - draw[kind] * W
    innovations = (variables["y_rep"] - fit.posterior_epred()) @ whitening.T / draw.sigma
    assert stats.kstest(innovations.ravel(), "norm").pvalue > 0.001


def test_a_vector_holds_variances_and_sigma_may_be_predicted():
    variances = np.linspace(1, 3, N)
    built = Model(bf("y ~ x + fcor(v)", "sigma ~ 0 + x"), DATA, data2={"v": variances})
    assert_stan_matches_numpy(built)
    fit = built.from_draws({"b_Intercept": [0.7], "b_x": [1.5], "b_sigma_x": [0.2]})
    expected = stats.norm(MU, np.exp(0.2 * DATA.x) * np.sqrt(variances)).logpdf(DATA.y)
    np.testing.assert_allclose(fit.log_lik()[0], expected)


def test_the_posterior_of_a_lag_is_the_exact_one():
    flat = [prior("", "Intercept"), prior("", "sigma")]
    fit = quick_fit("y ~ x + sar(W)", DATA, data2=DATA2, prior=flat, iter=3000)
    grid = np.linspace(1 / np.linalg.eigvals(W).real.min(), 1, 1001)[1:-1]
    X = np.c_[np.ones(N), DATA.x]
    filters = np.eye(N) - grid[:, None, None] * W
    squares = np.linalg.lstsq(X, (filters @ DATA.y.to_numpy()).T)[1]
    density = np.linalg.det(filters) * squares ** (-(N - 3) / 2)
    mean = np.average(grid, weights=density)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    draws = fit.as_draws_df().lagsar
    assert draws.mean() == pytest.approx(mean, abs=0.12 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.1)
    with pytest.raises(ArgumentError, match="cannot be held out"):
        fit.kfold()


def test_effects_of_a_lag_are_total_impacts():
    fit = at_one_point("lagsar", count=2)
    assert fit.avg_slopes(variables="x")["estimate"].item() == pytest.approx(1.5 * SPREAD.sum() / N)
    curve = fit.conditional_effects()["x"]
    np.testing.assert_allclose(curve["estimate__"], (0.7 + 1.5 * curve["x"]) / 0.6)
    np.testing.assert_allclose(fit.posterior_epred(DATA.assign(x=0.0 * DATA.x + 1))[0], 2.2 / 0.6)
    np.testing.assert_allclose(fit.posterior_epred(incl_autocor=False)[0], MU)
    grouped = Model("y ~ x + (1 | g) + sar(W)", DATA, data2=DATA2)
    scattered = scattered_fit(grouped, count=1)
    draw = scattered.as_draws_df().iloc[0]
    assert scattered.avg_slopes(variables="x")["estimate"].item() == pytest.approx(
        draw.b_x / (1 - draw.lagsar)
    )


@pytest.mark.parametrize("kind", TERMS)
def test_a_saved_fit_knows_its_rows(kind, tmp_path):
    fit = scattered_fit(model(kind))
    fit.save(tmp_path / "fit")
    loaded = stanreg.load(tmp_path / "fit")
    np.testing.assert_allclose(loaded.log_lik(DATA), fit.log_lik())
    assert np.isfinite(loaded.posterior_epred(DATA[:3])).all()
    for rows in (DATA[:3], DATA[::-1]):
        with pytest.raises(DataError, match="of the fitted rows alone"):
            loaded.posterior_predict(rows)


@pytest.mark.parametrize(
    ("formula", "matrix", "error", "message"),
    [
        ("y ~ sar(V)", W, DataError, "needs data2"),
        ("y ~ sar(A)", W[1:, 1:], DataError, "has 19 rows"),
        ("y ~ sar(A)", W[1:], DataError, "square matrix"),
        ("y ~ sar(A)", M, DataError, "0 on its diagonal"),
        ("y ~ sar(A)", np.triu(W), DataError, "both directions"),
        ("y ~ sar(A)", pd.DataFrame(W, DATA.index[::-1]), DataError, "another order"),
        ("y ~ sar(A, type = 'both')", W, FormulaError, "'lag', 'error'"),
        ("y ~ fcor(A)", W, DataError, "positive definite"),
        ("y ~ fcor(A)", -M, DataError, "positive definite"),
        ("y ~ fcor(A) + ar()", M, FormulaError, "belongs once"),
        ("y | weights(g) ~ fcor(A)", M, FormulaError, "does not combine with weights"),
        (bf("y ~ sar(A)", "sigma ~ x"), W, FormulaError, "one sigma"),
        (bf("g ~ sar(A)", family="poisson"), W, FormulaError, "gaussian or student"),
    ],
)
def test_refusals(formula, matrix, error, message):
    with pytest.raises(error, match=message):
        Model(formula, DATA, data2={"A": matrix})
