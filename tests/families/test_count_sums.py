import numpy as np
import pytest
from scipy import special, stats

import stanreg
from stanreg.families.values import Values

COUNTS = np.array([3, 0, 50, 51, 1, 17, 3, 400.0])[:, None]
MEANS = np.array([1e-9, 0.3, 4, 45, 900, 1e9]) * np.linspace(1, 2, len(COUNTS))[:, None]


@pytest.mark.parametrize("shape", [None, 1e-3, 1, 7.5, 1e4])
def test_sums_agree_with_scipy_far_into_the_tail(shape):
    parameters = {"mu": MEANS} if shape is None else {"mu": MEANS, "shape": np.full(MEANS.shape[1], shape)}
    family = stanreg.poisson() if shape is None else stanreg.negbinomial()
    exact = stats.poisson(MEANS) if shape is None else stats.nbinom(shape, shape / (shape + MEANS))
    values = np.arange(COUNTS.max() + 1)[:, None, None]
    expected = special.logsumexp(np.where(values <= COUNTS, exact.logpmf(values), -np.inf), axis=0)
    with np.errstate(divide="ignore"):
        found = family.log_cdf(COUNTS, Values(parameters, {}, MEANS.shape))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_a_negative_mean_has_no_distribution():
    p = Values({"mu": np.array([[-0.1, 2]])}, {}, (1, 2))
    found = stanreg.poisson().log_cdf(np.ones((1, 1)), p)
    np.testing.assert_allclose(found, [[np.nan, np.log(3) - 2]])
