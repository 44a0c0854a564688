"""The probability integral transform, against closed forms."""

import numpy as np
import pandas as pd
from scipy import stats

import stanreg
from stanreg.posterior.criteria.pit import pit


def test_leaving_out_matches_the_conjugate_normal():
    rng = np.random.default_rng(1)
    y = np.array([-1.2, -0.4, 0.1, 0.5, 1.1, 1.4])
    draws = pd.DataFrame({"b_Intercept": rng.normal(y.mean(), 6**-0.5, 40_000), "sigma": 1.0})
    fit = stanreg.Model("y ~ 1", {"y": y}).from_draws(draws)
    left_out, unreliable = pit(fit._state.prediction(seed=1), fit.model.response(), True)
    kept, _ = pit(fit._state.prediction(seed=1), fit.model.response(), False)
    np.testing.assert_allclose(left_out, stats.norm.cdf(y, (y.sum() - y) / 5, np.sqrt(1 + 1 / 5)), atol=0.01)
    np.testing.assert_allclose(kept, stats.norm.cdf(y, y.mean(), np.sqrt(1 + 1 / 6)), atol=0.01)
    assert not unreliable.any()


def test_counts_are_uniform_only_under_the_right_model():
    model = stanreg.Model("y ~ 1", {"y": np.random.default_rng(1).poisson(0.7, 1000)}, "poisson")

    def uniformity(mean):
        fit = model.from_draws(pd.DataFrame({"b_Intercept": np.full(400, np.log(mean))}))
        return stats.kstest(pit(fit._state.prediction(seed=1), model.response(), True)[0], "uniform").pvalue

    assert uniformity(0.7) > 0.01
    assert uniformity(1.0) < 1e-6


def test_every_kind_of_censoring_keeps_it_uniform():
    rng = np.random.default_rng(1)
    y, limit = rng.normal(size=(2, 10_000))
    scheme = rng.integers(3, size=len(y))
    kind = np.select([(scheme == 0) & (y > limit), (scheme == 1) & (y < limit), scheme == 2], [1, -1, 2], 0)
    recorded = np.select([kind == 0, kind == 2], [y, np.floor(y)], limit)
    model = stanreg.Model("y | cens(kind, end) ~ 1", {"y": recorded, "kind": kind, "end": recorded + 1})
    fit = model.from_draws({"b_Intercept": np.zeros(100), "sigma": 1})
    values = pit(fit._state.prediction(seed=1), model.response(), True)[0]
    assert stats.kstest(values, "uniform").pvalue > 0.01
