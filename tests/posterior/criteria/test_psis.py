import numpy as np
import pytest
from scipy import signal, special

from stanreg.core import diagnostics
from stanreg.posterior.criteria.psis import relative_efficiency, smoothed_log_weights


@pytest.fixture
def log_lik():
    """Four chains for each of 24 observations, from antithetic to sticky and from light tails to heavy."""
    rng = np.random.default_rng(1)
    draws = [
        signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=2000))
        for phi in np.linspace(-0.5, 0.8, 24)
    ]
    return -0.5 * (rng.uniform(0.1, 1.2, (24, 1)) * np.array(draws) + rng.normal(size=(24, 1))) ** 2


def test_relative_efficiency_equals_arviz(log_lik):
    expected = diagnostics.ess_mean(np.exp(log_lik).reshape(24, 4, -1)) / 2000
    np.testing.assert_allclose(relative_efficiency(log_lik, 4), expected, rtol=1e-9)
    np.testing.assert_allclose(relative_efficiency(log_lik - 5000, 4), expected, rtol=1e-6)


def test_weights_equal_arviz(log_lik):
    r_eff = np.linspace(0.2, 2, 24)
    weights, k = smoothed_log_weights(log_lik, r_eff)
    assert k.min() < 0.3 < 0.7 < k.max()
    for row in range(24):
        # ArviZ rounds the tail's length down and R up, so ask it for R's length.
        length = np.ceil(3 * np.sqrt(2000 / r_eff[row])) + 1e-6
        expected, expected_k = diagnostics.array_stats().psislw(log_lik[row], r_eff=2000 * (3 / length) ** 2)
        np.testing.assert_allclose(k[row], expected_k, atol=1e-8)
        np.testing.assert_allclose(weights[row], expected, atol=1e-8)


def test_constant_and_impossible_observations_leave_the_others_alone(log_lik):
    before = smoothed_log_weights(log_lik, relative_efficiency(log_lik, 4))
    log_lik[0], log_lik[1, 7], log_lik[2] = -3.0, -np.inf, -np.inf
    weights, k = smoothed_log_weights(log_lik, relative_efficiency(log_lik, 4))
    assert list(k[:3]) == [0, np.inf, np.inf]
    np.testing.assert_allclose(weights[0], -np.log(2000))
    assert weights[1, 7] == pytest.approx(0)
    np.testing.assert_allclose(special.logsumexp(weights, axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(weights[3:], before[0][3:])


@pytest.mark.parametrize("draws", [2, 5, 20])
def test_too_few_draws_for_a_tail_give_plain_importance_weights(log_lik, draws):
    few = log_lik[:, :draws]
    weights, k = smoothed_log_weights(few, relative_efficiency(few, 1))
    assert np.isposinf(k).all()
    np.testing.assert_allclose(weights, special.log_softmax(-few, axis=1), atol=1e-12)
