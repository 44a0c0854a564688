import numpy as np
import pytest

from stanreg.core.diagnostics import ess_bulk, ess_mean, ess_tail, rhat

STATISTICS = (rhat, ess_bulk, ess_tail, ess_mean)
# Recorded from R's posterior package.
FROM_R = {
    "plain": (1.01029913, 247.434615, 430.691707, 246.604095),
    "one chain": (0.999705648, 102.941871, 139.254486, 102.310204),
    "odd length": (1.03173537, 75.3204867, 94.6180199, 74.4517005),
    "antithetic": (1.01119304, 3000, 758.093197, 3000),
    "apart": (1.22852321, 14.1240471, 68.9362659, 13.6141271),
    "unequal scales": (1.17426701, 274.923166, 29.6816405, 261.45843),
    "ties": (1.00838465, 261.095661, 341.85919, 260.969216),
    "binary": (1.01044102, 329.732848, np.nan, 329.732848),
}


def series(name):
    """Autocorrelated chains from NumPy's frozen generator."""
    chains, draws = {"one chain": (1, 400), "odd length": (3, 101)}.get(name, (4, 250))
    x = np.random.RandomState(5).standard_normal((chains, draws))
    for t in range(1, draws):
        x[:, t] += (-0.7 if name == "antithetic" else 0.6) * x[:, t - 1]
    if name == "apart":
        x[0] += 2
    if name == "unequal scales":
        x[0] *= 4
    return {"ties": np.round(x), "binary": 1.0 * (x > 0)}.get(name, x)


@pytest.mark.parametrize("name", FROM_R)
def test_equal_to_r(name):
    found = [statistic(series(name)) for statistic in STATISTICS]
    np.testing.assert_allclose(found, FROM_R[name], rtol=1e-6)


@pytest.mark.parametrize("at", range(4))
def test_leading_axes_with_undefined_entries_among_them(at):
    plain, constant = series("plain"), np.ones((4, 250))
    infinite = np.where(plain > 2, np.inf, plain)
    stack = np.array([[plain, constant, infinite], [plain * np.nan, series("ties"), plain * 1e-20]])
    expected = [[FROM_R["plain"][at], np.nan, np.nan], [np.nan, FROM_R["ties"][at], FROM_R["plain"][at]]]
    np.testing.assert_allclose(STATISTICS[at](stack), expected, rtol=1e-6)


@pytest.mark.parametrize("statistic", STATISTICS)
def test_too_few_draws_or_no_quantities(statistic):
    assert np.isnan(statistic(series("plain")[:, :3]))
    assert statistic(np.empty((0, 4, 100))).shape == (0,)
