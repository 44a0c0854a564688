"""Projections and the forward search, against SciPy's minimisation of the Kullback-Leibler divergence."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import stanreg
from stanreg.fit.selection import Projection
from stanreg.posterior.selection.candidates import Candidates
from stanreg.posterior.selection.coefficients import Coefficients
from stanreg.posterior.selection.reference import Reference
from stanreg.posterior.selection.search import forward_search
from stanreg.posterior.selection.submodel import projected
from tests.support import scattered_fit

ROWS = 60
WEAK = stanreg.prior("normal(0, 2)")
CDFS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda x: -np.expm1(-np.exp(x)),
    "cauchit": stats.cauchy.cdf,
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=["x", "z", "v", "y"])
    frame["x"] += 0.6 * frame.z + 1
    return frame.assign(
        k=np.tile([1, 2, 3, 4], 15), hit=np.tile([0, 1], 30), w=rng.uniform(0.5, 2, ROWS), n=rng.integers(4, 9, ROWS),
        far=frame.x + 1e7, f=rng.choice(list("abc"), ROWS), g=np.repeat(list("pqrstu"), 10),
    )  # fmt: skip


def fit_of(formula, data, family="gaussian", draws=3):
    return scattered_fit(stanreg.Model(formula, data, family, prior=WEAK), draws, radius=0.8)


def project(fit, terms):
    candidates = Candidates.of(fit.model.responses[0], None)
    return Projection(projected(fit._state, candidates, terms, 400), terms, stanreg.Fit)


def least_divergence(reference, chances, start, weights=1.0):
    """The parameters at which `chances`, as rows x outcomes, are nearest to those of the reference."""

    def divergence(theta):
        return np.sum(weights * special.rel_entr(reference, np.maximum(chances(theta), 1e-300)).sum(axis=1))

    return optimize.minimize(divergence, start, method="BFGS", jac="3-point", options={"gtol": 1e-7}).x


def test_gaussian_with_weights_and_an_offset(data):
    fit = fit_of("y | weights(w) ~ x + z + offset(v)", data)
    draws = project(fit, ["x"]).as_draws_df()
    for draw, (mean, sigma) in enumerate(zip(fit.posterior_epred(), fit.draws["sigma"], strict=True)):

        def divergence(theta, mean=mean, sigma=sigma):
            error = mean - theta[0] - theta[1] * data.x - data.v
            return data.w @ (theta[2] + (sigma**2 + error**2) / (2 * np.exp(2 * theta[2])))

        best = optimize.minimize(divergence, np.zeros(3), jac="3-point").x
        expected = [*best[:2], np.exp(best[2])]
        np.testing.assert_allclose(draws.loc[draw, ["b_Intercept", "b_x", "sigma"]], expected, atol=1e-4)


@pytest.mark.parametrize("link", CDFS)
def test_binomial(data, link):
    fit = fit_of("k | trials(n) ~ x + z", data, stanreg.binomial(link=link))
    draws = project(fit, ["x"]).fixef(summary=False).to_numpy()

    def both(chance):
        return np.column_stack([chance, 1 - chance])

    for draw, mean in zip(draws, fit.posterior_epred(), strict=True):
        best = least_divergence(
            both(mean / data.n), lambda b: both(CDFS[link](b[0] + b[1] * data.x)), [0, 0], data.n
        )
        np.testing.assert_allclose(draw, best, atol=1e-4)


def test_poisson_with_exposures(data):
    fit = fit_of("k | rate(w) ~ x + z", data, "poisson")
    draws = project(fit, ["x"]).fixef(summary=False).to_numpy()
    for draw, mean in zip(draws, fit.posterior_epred(), strict=True):
        best = optimize.minimize(
            lambda b, mean=mean: special.kl_div(mean, data.w * np.exp(b[0] + b[1] * data.x)).sum(), [0, 0],
            jac="3-point",
        )  # fmt: skip
        np.testing.assert_allclose(draw, best.x, atol=1e-4)


@pytest.mark.parametrize("shape", [0.7, 5.0, 2000.0])
def test_negative_binomial_and_its_shape(data, shape):
    model = stanreg.Model("k ~ x + z", data, "negbinomial")
    fit = model.from_draws({"b_Intercept": [0.3], "b_x": [0.2], "b_z": [0.6], "shape": [shape]})

    def chances(mean, shape):
        return stats.nbinom.pmf(np.arange(300), shape, (shape / (shape + np.asarray(mean)))[:, None])

    reference = chances(fit.posterior_epred()[0], shape)
    best = least_divergence(
        reference, lambda b: chances(np.exp(b[0] + b[1] * data.x), np.exp(b[2])), [0, 0.5, 1]
    )
    draw = project(fit, ["x"]).as_draws_df().loc[0, ["b_Intercept", "b_x", "shape"]]
    np.testing.assert_allclose(draw, [*best[:2], np.exp(best[2])], rtol=1e-3, atol=1e-4)


def ordinal_chances(family, cdf, distances):
    ones = np.ones((len(distances), 1))
    if family == "cumulative":
        return np.diff(cdf(distances), prepend=0, append=1)
    if family == "acat":
        return special.softmax(np.hstack([0 * ones, -distances]).cumsum(axis=1), axis=1)
    stop = cdf(distances) if family == "sratio" else 1 - cdf(-distances)
    return np.hstack([stop, ones]) * np.hstack([ones, 1 - stop]).cumprod(axis=1)


@pytest.mark.parametrize(
    ("family", "link"),
    [("cumulative", "logit"), ("cumulative", "probit"), ("cumulative", "cloglog"), ("sratio", "logit"),
     ("cratio", "cloglog"), ("acat", "logit")],
)  # fmt: skip
def test_ordinal(data, family, link):
    fit = fit_of("k ~ x + z", data, stanreg.family(family, link=link))
    draws = project(fit, ["x"]).fixef(summary=False).to_numpy()

    def chances(theta):
        return ordinal_chances(family, CDFS[link], theta[:3] - theta[3] * data[["x"]].to_numpy())

    for draw, reference in zip(draws, fit.posterior_epred(), strict=True):
        np.testing.assert_allclose(draw, least_divergence(reference, chances, [-1, 0, 1, 0]), atol=2e-4)


@pytest.mark.parametrize("refcat", [1, 3, "sum"])
def test_softmax_takes_a_factor_whole(data, refcat):
    fit = fit_of("k ~ x + z + f", data, "categorical").relevel(refcat)
    X = np.column_stack([np.ones(ROWS), data.f == "b", data.f == "c", data.x])

    def chances(theta):
        return special.softmax(np.column_stack([np.zeros(ROWS), X @ theta.reshape(4, 3)]), axis=1)

    submodel = project(fit, ["f", "x"])
    best = least_divergence(fit.posterior_epred()[1], chances, np.zeros(12))
    np.testing.assert_allclose(submodel.posterior_epred(data[["x", "f"]])[1], chances(best), atol=1e-5)
    if isinstance(refcat, str):
        np.testing.assert_allclose(
            submodel.fixef(summary=False).filter(regex="_x$").sum(axis=1), 0, atol=1e-8
        )


def test_multinomial_counts_each_trial(data):
    counts = data.assign(a=data.n - 2, b=1, c=1)
    fit = fit_of("cbind(a, b, c) | trials(n) ~ x + z", counts, "multinomial")
    shares = fit.posterior_epred()
    np.testing.assert_allclose(project(fit, []).posterior_epred().sum(axis=1), shares.sum(axis=1), atol=1e-3)


def test_group_effects_take_up_what_is_left_out_under_their_prior(data):
    fit = fit_of("y ~ x + z + (1 | g)", data, draws=1)
    sd, sigma = fit.draws["sd_g__Intercept"][0], fit.draws["sigma"][0]
    # The term that is left out is regressed on the rest by generalised least squares.
    Z = pd.get_dummies(data.g).to_numpy(float)
    X = np.column_stack([np.ones(ROWS), data.x])
    lost = fit.draws["b_z"][0] * data.z.to_numpy()
    inverse = np.linalg.inv(sd**2 * Z @ Z.T + sigma**2 * np.eye(ROWS))
    slopes = np.linalg.solve(X.T @ inverse @ X, X.T @ inverse @ lost)
    effects = sd**2 * Z.T @ inverse @ (lost - X @ slopes)
    submodel = project(fit, ["x"])
    expected = fit.posterior_epred()[0] - lost + X @ slopes + Z @ effects
    np.testing.assert_allclose(submodel.posterior_epred()[0], expected, atol=1e-6)
    np.testing.assert_allclose(
        submodel.as_draws_df()["sd_g__Intercept"], np.sqrt(sd**2 + np.mean(effects**2))
    )


@pytest.mark.parametrize(
    ("formula", "family", "kept"),
    [("y ~ x + s(z, k = 5) + v + (1 + x | g)", "gaussian", ["x", "s(z, k = 5)"]),
     ("k ~ x * f + v + (1 | id | g)", "categorical", ["x", "f", "x:f"]),
     ("k ~ far + v + offset(z) + (x || g)", "cumulative", ["far"]),
     ("hit ~ 0 + Intercept + x + v", "bernoulli", ["x"])],
)  # fmt: skip
def test_leaving_out_a_term_without_effect_changes_nothing(data, formula, family, kept):
    model = stanreg.Model(formula, data, family, prior=WEAK)
    draws = scattered_fit(model, 5).as_draws_df()
    draws[draws.filter(regex="_v$").columns] = 0.0
    fit = model.from_draws(draws)
    new = data.drop(columns=["v", "y", "k", "hit"])
    np.testing.assert_allclose(project(fit, kept).posterior_epred(new), fit.posterior_epred(), atol=1e-4)


def test_widely_scattered_draws_each_reach_their_minimum(data):
    model = stanreg.Model("hit ~ x + z", data, "bernoulli", prior=WEAK)
    values = np.random.default_rng(1).normal(0, 6, (40, 3))
    fit = model.from_draws(pd.DataFrame(values, columns=["b_Intercept", "b_x", "b_z"]))
    # Under the logit, the minimum matches the reference's means of the sufficient statistics.
    error = project(fit, ["x"]).posterior_epred() - fit.posterior_epred()
    np.testing.assert_allclose(error @ np.column_stack([np.ones(ROWS), data.x]), 0, atol=1e-3)


def ranking_of(fit, hold=None):
    response = fit.model.responses[0]
    candidates = Candidates.of(response, hold)
    reference = Reference(response, Coefficients(response, candidates), fit.draws, np.ones(fit.nobs()))
    return forward_search(reference, candidates, len(candidates))


def test_the_search_is_that_of_projecting_every_candidate():
    rng = np.random.default_rng(5)
    names = list("abcdefgh")
    frame = pd.DataFrame(rng.normal(size=(150, 8)) + rng.normal(size=(150, 1)), columns=names)
    model = stanreg.Model(f"y ~ {' + '.join(names)}", frame.assign(y=np.tile([0, 1], 75)), "bernoulli")
    values = rng.normal(size=9) + rng.normal(0, 0.2, (10, 9))
    fit = model.from_draws(pd.DataFrame(values, columns=[f"b_{name}" for name in ["Intercept", *names]]))
    target = fit.posterior_epred().mean(axis=0)

    def divergence(terms):
        X = np.column_stack([np.ones(150), frame[terms]])
        return optimize.minimize(
            lambda b: np.sum(np.logaddexp(0, X @ b) - target * (X @ b)), np.zeros(X.shape[1])
        ).fun

    expected = []
    for _ in names:
        expected.append(min(set(names) - set(expected), key=lambda name: divergence([*expected, name])))
    assert ranking_of(fit) == expected


def test_an_interaction_waits_for_its_margins(data):
    model = stanreg.Model("y ~ x * z + v", data)
    fit = model.from_draws(
        {"b_Intercept": [0], "b_x": [0], "b_z": [0], "b_v": [0.01], "b_x:z": [5], "sigma": [1]}
    )
    assert ranking_of(fit)[2:] == ["x:z", "v"]
    assert ranking_of(fit, hold="z : x") == ["v"]
