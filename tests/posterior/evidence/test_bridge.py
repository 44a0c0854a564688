import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanreg import ArgumentError, DataError, Model, PriorError, bayes_factor, post_prob, prior, stanvar
from tests.support import quick_fit

FIXED = prior("constant(1)", class_="sigma")


def linear(columns, count=2000):
    """Exact draws for unit normal priors and a known sigma, and the exact log marginal likelihood."""
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"x": rng.normal(2, 1, 30), "z": rng.normal(size=30)})
    d["y"] = rng.normal(0.3 * d.x)
    X = np.column_stack([np.ones(30), d[columns] - d[columns].mean()])
    covariance = np.linalg.inv(X.T @ X + np.eye(X.shape[1]))
    b = rng.multivariate_normal(covariance @ X.T @ d.y, covariance, count)
    b[:, 0] -= b[:, 1:] @ d[columns].mean()
    priors = prior("normal(0, 1)") + prior("normal(0, 1)", class_="Intercept") + FIXED
    draws = pd.DataFrame(b, columns=[f"b_{name}" for name in ["Intercept", *columns]]).assign(sigma=1.0)
    fit = Model(f"y ~ {' + '.join(columns)}", d, prior=priors).from_draws(draws)
    return fit, stats.multivariate_normal(cov=X @ X.T + np.eye(30)).logpdf(d.y)


def test_linear_models_have_their_closed_forms():
    (small, first), (large, second) = linear(["x"]), linear(["x", "z"])
    bridge = small.bridge_sampler()
    assert bridge.logml == pytest.approx(first, abs=0.01)
    assert 0 < bridge.error < 0.01
    assert bayes_factor(bridge, large) == pytest.approx(np.exp(first - second), rel=0.02)
    assert bayes_factor(large, small, log=True) == pytest.approx(second - first, abs=0.02)
    found = post_prob({"small": small, "large": large}, prior_prob={"large": 0.8, "small": 0.2})
    assert found["small"] == pytest.approx(special.expit(first - second - np.log(4)), abs=0.01)


@pytest.mark.parametrize("recorded", [True, False])
def test_a_large_regression_is_weighed_precisely_with_or_without_stans_density(recorded):
    rng, names = np.random.default_rng(1), [f"x{k}" for k in range(40)]
    X = rng.normal(size=(2500, 40))
    y = rng.normal(X @ rng.normal(0, 0.3, 40))
    data, priors = pd.DataFrame(X, columns=names).assign(y=y), prior("normal(0, 1)") + FIXED
    fit = quick_fit(f"y ~ 0 + {' + '.join(names)}", data, prior=priors, chains=4, iter=2000)
    if not recorded:
        fit.stats["lp__"] = rng.normal(fit.stats["lp__"])
    precision = X.T @ X + np.eye(40)
    exact = y @ X @ np.linalg.solve(precision, X.T @ y) - np.linalg.slogdet(precision)[1]
    bridge = fit.bridge_sampler(seed=1)
    assert bridge.logml == pytest.approx(exact / 2 + stats.norm.logpdf(y).sum(), abs=0.003)
    assert bridge.error < 0.011


def test_hundreds_of_gaussian_levels_and_an_honest_error():
    rng, levels, size = np.random.default_rng(2), 300, 3
    g = np.repeat(np.arange(levels), size)
    y = rng.normal(0.7 * rng.normal(size=levels)[g])
    means = y.reshape(levels, size).mean(axis=1)
    sd = np.arange(0.3, 1.2, 0.0002)
    spread = sd**2 + 1 / size
    pooled = 1 + levels / spread
    # The intercept and the effects integrate out in closed form, and sd by quadrature.
    grid = -0.5 * (levels * np.log(spread * size) + np.log(pooled) + means @ means / spread) - sd
    grid += 0.5 * (means.sum() / spread) ** 2 / pooled - 0.5 * (np.square(y - means[g]).sum())
    exact = special.logsumexp(grid) + np.log(0.0002) - len(y) / 2 * np.log(2 * np.pi)
    k = rng.choice(len(sd), 4000, p=special.softmax(grid))
    intercept = rng.normal(means.sum() / spread[k] / pooled[k], pooled[k] ** -0.5)
    variance = 1 / (size + sd[k, None] ** -2)
    effects = rng.normal(variance * size * (means - intercept[:, None]), np.sqrt(variance))
    draws = pd.DataFrame(effects, columns=[f"r_g[{j},Intercept]" for j in range(levels)])
    priors = prior("normal(0, 1)", class_="Intercept") + prior("exponential(1)", class_="sd") + FIXED
    fit = Model("y ~ (1 | g)", {"y": y, "g": g}, prior=priors).from_draws(
        draws.assign(b_Intercept=intercept, sd_g__Intercept=sd[k], sigma=1.0)
    )
    bridge = fit.bridge_sampler()
    assert abs(bridge.logml - exact) < 3 * bridge.error < 0.1


def test_poisson_groups_match_quadrature():
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(8), 4)
    y = rng.poisson(np.exp(0.3 + rng.normal(size=8)[g]))
    priors = prior("normal(0, 1)", class_="Intercept") + prior("normal(0, 1)", class_="sd")
    fit = quick_fit("y ~ (1 | g)", {"y": y, "g": g}, "poisson", prior=priors, iter=2000)
    intercepts, eta = np.arange(-3, 3, 0.05), np.arange(-12, 6, 0.02)
    likelihood = stats.poisson.pmf(y[:, None], np.exp(eta)).reshape(8, 4, -1).prod(axis=1)
    grid = [
        (likelihood @ stats.norm.pdf(eta[:, None], intercepts, sd) * 0.02).prod(axis=0)
        * stats.halfnorm.pdf(sd)
        for sd in np.arange(0.025, 4, 0.05)
    ]
    exact = np.log(np.sum(grid * stats.norm.pdf(intercepts)) * 0.05**2)
    assert fit.bridge_sampler().logml == pytest.approx(exact, abs=0.05)


def test_refusals_name_their_cause():
    rng = np.random.default_rng(1)
    d = {"x": rng.normal(size=30), "y": rng.normal(size=30)}
    draws = pd.DataFrame(rng.uniform(0.5, 1, (200, 3)), columns=["b_Intercept", "b_x", "sigma"])
    proper, (other, _) = {"prior": prior("normal(0, 1)")}, linear(["x"])
    with pytest.raises(PriorError, match=r"proper priors.*'x'.*class_='b'"):
        Model("y ~ x", d).from_draws(draws).bridge_sampler()
    with pytest.raises(PriorError, match="stanvars"):
        code = stanvar(scode="target += -sigma;", block="model")
        Model("y ~ x", d, stanvars=code, **proper).from_draws(draws).bridge_sampler()
    with pytest.raises(ArgumentError, match="ignore the data"):
        Model("y ~ x", d, sample_prior="only", **proper).from_draws(draws).bridge_sampler()
    with pytest.raises(DataError, match="different"):
        bayes_factor(Model("y ~ x", d, **proper).from_draws(draws), other)
    with pytest.raises(ArgumentError, match="prior_prob"):
        post_prob(other, other, prior_prob=[1, -1])


def test_crossed_and_nested_levels_have_their_closed_form():
    rng = np.random.default_rng(3)
    d = pd.DataFrame({"g": np.repeat(np.arange(120), 4), "h": rng.integers(30, size=480)}).eval("s = g // 4")
    Z = np.column_stack([np.ones(480), *(pd.get_dummies(d[name]) for name in "ghs")])
    d["y"] = y = rng.normal(Z @ rng.normal(size=Z.shape[1]))
    priors = prior("normal(0, 1)", class_="Intercept") + prior("constant(1)", class_="sd") + FIXED
    covariance = np.linalg.inv(Z.T @ Z + np.eye(Z.shape[1]))
    names = ["b_Intercept", *(f"r_{name}[{j},Intercept]" for name in "ghs" for j in np.unique(d[name]))]
    draws = pd.DataFrame(rng.multivariate_normal(covariance @ Z.T @ y, covariance, 4000), columns=names)
    fixed = dict.fromkeys(["sigma", *(f"sd_{name}__Intercept" for name in "ghs")], 1.0)
    fit = Model("y ~ (1 | g) + (1 | h) + (1 | s)", d, prior=priors).from_draws(draws.assign(**fixed))
    bridge = fit.bridge_sampler()
    exact = stats.multivariate_normal(cov=Z @ Z.T + np.eye(480)).logpdf(y)
    assert abs(bridge.logml - exact) < 3 * bridge.error < 0.1
