import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import DataError, Model, bf, prior
from tests.support import assert_stan_matches_numpy, scattered_fit

RESPONSES = {
    "multinomial": "cbind(a, b, c) | trials(n)",
    "dirichlet_multinomial": "cbind(a, b, c) | trials(n)",
    "dirichlet": "cbind(p, q, r)",
}
each_family = pytest.mark.parametrize("name", RESPONSES)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    n = np.r_[0, rng.integers(1, 9, 29)]
    columns = [*rng.multinomial(n, [0.2, 0.5, 0.3]).T, *rng.dirichlet([2, 3, 4], 30).T]
    return pd.DataFrame(dict(zip("abcpqr", columns, strict=True))).assign(
        n=n, x=rng.normal(size=30), w=rng.random(30)
    )


def known_fit(name, data, count=1):
    """The reference is the second column, and phi is 4."""
    first, second, third = "pqr" if name == "dirichlet" else "abc"
    model = Model(f"{RESPONSES[name]} ~ x", data, stanreg.family(name, refcat=second))
    values = {f"b_mu{first}_Intercept": 0.3, f"b_mu{first}_x": -1, f"b_mu{third}_Intercept": -0.2}
    fit = model.from_draws(pd.DataFrame([values | {f"b_mu{third}_x": 0.5, "phi": 4}] * count))
    return fit, special.softmax(np.c_[0.3 - data.x, 0 * data.x, 0.5 * data.x - 0.2], axis=1)


def scipy_law(name, shares, trials):
    if name == "dirichlet":
        return stats.dirichlet(4 * shares)
    if name == "multinomial":
        return stats.multinomial(trials, shares)
    return stats.dirichlet_multinomial(4 * shares, trials)


@each_family
def test_density_and_mean_are_scipys(name, data):
    fit, shares = known_fit(name, data)
    y = data[list("pqr" if name == "dirichlet" else "abc")].to_numpy()
    for row in range(1, len(data)):
        law = scipy_law(name, shares[row], data.n[row])
        density = law.logpdf if name == "dirichlet" else law.logpmf
        assert fit.log_lik()[0, row] == pytest.approx(density(y[row]))
        np.testing.assert_allclose(fit.posterior_epred()[0, row], law.mean())
    assert name == "dirichlet" or fit.log_lik()[0, 0] == 0


@each_family
def test_draws_have_scipys_moments(name, data):
    fit, shares = known_fit(name, data, 8000)
    draws = fit.posterior_predict(data.iloc[[1]], seed=1)[:, 0]
    law = scipy_law(name, shares[1], data.n[1])
    np.testing.assert_allclose(draws.sum(axis=1), 1 if name == "dirichlet" else data.n[1])
    np.testing.assert_allclose(draws.mean(axis=0), law.mean(), rtol=0.05)
    np.testing.assert_allclose(draws.var(axis=0), np.diag(law.cov()), rtol=0.1)


@each_family
def test_stan_agrees_with_own_formulas_weights_and_another_reference(name, data):
    first, _, third = "pqr" if name == "dirichlet" else "abc"
    response = RESPONSES[name] + (" | " if name == "dirichlet" else " + ") + "weights(w)"
    formula = bf(f"{response} ~ x", f"mu{first} ~ w", *(["phi ~ x"] if name != "multinomial" else []))
    model = Model(formula, data, stanreg.family(name, refcat=third))
    assert_stan_matches_numpy(model, generated=("log_lik", "y_rep"))


@each_family
def test_the_tails_stay_finite(name, data):
    far = prior("constant(900)", dpar="muq" if name == "dirichlet" else "mub")
    model = Model(f"{RESPONSES[name]} ~ x", data, name, prior=far)
    assert_stan_matches_numpy(model)
    assert np.isfinite(scattered_fit(model).posterior_predict(seed=1)).all()


@each_family
def test_relevel_and_gaps_in_new_data(name, data):
    fit, _ = known_fit(name, data)
    np.testing.assert_allclose(fit.relevel("r" if name == "dirichlet" else "c").log_lik(), fit.log_lik())
    gappy = fit.posterior_predict(data.iloc[1:3].assign(x=[np.nan, 0]))
    assert np.isnan(gappy[0]).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("response", "name", "change", "message"),
    [
        ("cbind(a, b, c) | trials(n)", "multinomial", {"n": 99}, "in row 3, but the counts must sum"),
        ("cbind(a, b, c) | trials(n)", "multinomial", {"b": -1}, "'b' is -1 in row 3"),
        ("cbind(p, q, r)", "dirichlet", {"q": 0.999}, "in row 3, but the shares must sum to 1"),
        ("cbind(p, q, r)", "dirichlet", {"q": 0.0}, "'q' is 0.0 in row 3"),
        ("cbind(p, p)", "dirichlet", {}, "'p' twice"),
        ("p", "dirichlet", {}, "a column for each category"),
    ],
)
def test_bad_responses_are_refused(data, response, name, change, message):
    for column, value in change.items():
        data.loc[3, column] = value
    with pytest.raises(DataError, match=message):
        Model(f"{response} ~ x", data, name)
