import numpy as np
import pytest
from scipy import integrate, special

from stanreg.design.kernels import FREEDOM, Kernel
from stanreg.terms.process_paths import posterior_path


def matern(name, distance):
    nu = FREEDOM[name] / 2
    r = np.sqrt(2 * nu) * distance
    return 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)


@pytest.mark.parametrize("name", ["exponential", "matern32", "matern52"])
def test_kernel_and_spectrum_are_materns(name):
    origin, point = np.zeros((1, 2)), np.array([[0.3, 0.4]])
    assert Kernel(name).correlations(origin, point) == pytest.approx(matern(name, 0.5))
    assert Kernel(name, True).correlations(origin, point) == pytest.approx(matern(name, point).prod())

    def spectrum(dimensions):
        return lambda w: w ** (dimensions - 1) * np.exp(Kernel(name).log_spectrum(w**2, dimensions))

    assert integrate.quad(spectrum(1), 0, np.inf, weight="cos", wvar=0.5)[0] / np.pi == pytest.approx(
        matern(name, 0.5)
    )
    assert integrate.quad(spectrum(2), 0, np.inf)[0] == pytest.approx(2 * np.pi)


@pytest.mark.parametrize(
    "kernel", [Kernel("exponential"), Kernel("matern52"), Kernel("matern32", True)], ids=str
)
def test_paths_have_the_conditional_covariance(kernel):
    rng = np.random.default_rng(1)
    known, new = rng.uniform(size=(8, 2)), np.array([[0.5, 0.5], [0.55, 0.5], [3, 3]])
    paths = np.array([posterior_path(kernel, known, np.zeros(8), new, 1e-9, rng) for _ in range(1500)])
    across = kernel.correlations(new, known)
    expected = kernel.correlations(new, new) - across @ np.linalg.solve(
        kernel.correlations(known, known), across.T
    )
    sds = np.sqrt(expected.diagonal())
    np.testing.assert_allclose(np.cov((paths / sds).T), expected / np.outer(sds, sds), atol=0.12)
