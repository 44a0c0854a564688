import numpy as np
import pytest
from scipy import stats

from stanreg import Model, StanregWarning, prior


@pytest.mark.parametrize("counted", [False, True])
def test_an_outlier_gets_its_exact_density(counted):
    rng = np.random.default_rng(1)
    x, y = np.append(rng.normal(size=15), 9), np.append(rng.normal(size=15), 14)
    n = np.append(np.full(15, 1 + counted), 1)
    X = np.column_stack([np.ones(16), x])

    def posterior(n):
        covariance = np.linalg.inv(X.T * n @ X + np.eye(2) / 25)
        return covariance @ (X.T * n) @ y, covariance

    b = rng.multivariate_normal(*posterior(n), 4000)
    priors = prior("normal(0, 5)") + prior("constant(1)", class_="sigma")
    model = Model("y | weights(n) ~ 0 + Intercept + x", {"x": x, "y": y, "n": n}, prior=priors)
    fit = model.from_draws({"b_Intercept": b[:, 0], "b_x": b[:, 1], "sigma": 1.0})
    mean, covariance = posterior(np.append(n[:-1], 0))
    exact = stats.norm.logpdf(y[-1], X[-1] @ mean, np.sqrt(1 + X[-1] @ covariance @ X[-1]))
    with pytest.warns(StanregWarning, match="moment_match=True"):
        plain = fit.loo()
    matched = fit.loo(moment_match=True)
    assert abs(plain.elpd[-1] - exact) > 1
    assert matched.elpd[-1] == pytest.approx(exact, abs=0.15)
    assert matched.pointwise["pareto_k"].max() < 0.7 < matched.pointwise["influence_pareto_k"].iloc[-1]
    assert matched.pointwise[~plain.unreliable()].equals(plain.pointwise[~plain.unreliable()])
    assert list(fit.add_criterion("loo", moment_match=True).loo().elpd) == list(matched.elpd)
