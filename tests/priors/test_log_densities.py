"""The priors' log densities, against SciPy's."""

import numpy as np
import pytest

from stanreg.priors.distributions import Vocabulary, read
from stanreg.priors.log_densities import LOG_DENSITIES

PRIORS = [
    "normal(1, 2)",
    "std_normal()",
    "student_t(3, -1, 2.5)",
    "cauchy(0.5, 3)",
    "logistic(1, 0.5)",
    "exponential(0.2)",
    "gamma(0.4, 3)",
    "inv_gamma(0.4, 0.3)",
    "lognormal(-1, 0.7)",
    "beta(1, 3.5)",
    "weibull(2, 3)",
]
POINTS = np.array([[-1e4, -2, 0, 1e-30], [0.3, 1, 7, 1e4]])


def test_every_closed_form_has_a_case():
    assert {text.partition("(")[0] for text in PRIORS} > set(LOG_DENSITIES)


@pytest.mark.parametrize("text", PRIORS)
def test_inside_and_outside_the_support_and_at_its_edges(text):
    distribution = read(text, Vocabulary({}, (), (), ()))
    expected = distribution.frozen().logpdf(POINTS)
    np.testing.assert_allclose(distribution.log_density(POINTS), expected, rtol=1e-12)
