"""A family defined in this one file, outside the package."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg.families.base import FAMILIES, SIGMA, Family, mu
from tests.support import quick_fit


@pytest.fixture
def gumbel(tmp_path):
    class Gumbel(Family):
        name = "outside_gumbel"
        dpars = (mu("identity"), SIGMA)
        template = tmp_path / "gumbel.stan.j2"

        def log_density(self, y, p):
            return stats.gumbel_r.logpdf(y, p["mu"], p["sigma"])

        def mean(self, p):
            return p["mu"] + np.euler_gamma * p["sigma"]

        def sample(self, p, rng):
            return rng.gumbel(p["mu"], p["sigma"], p.shape)

    Gumbel.template.write_text("{% macro distribution(p) %}gumbel({{ p.mu }}, {{ p.sigma }}){% endmacro %}")
    yield Gumbel.name
    del FAMILIES[Gumbel.name]


def test_a_new_family_fits_predicts_and_scores(gumbel):
    rng = np.random.default_rng(1)
    x = rng.normal(size=300)
    y = rng.gumbel(1 + 2 * x, 0.5)
    fit = quick_fit("y ~ x", pd.DataFrame({"x": x, "y": y}), gumbel)
    np.testing.assert_allclose(fit.fixef()["Estimate"], [1, 2], atol=0.1)
    predicted = fit.predict({"x": [1.0]}, seed=1)["Estimate"].item()
    assert predicted == pytest.approx(3 + 0.5 * np.euler_gamma, abs=0.15)
    truth = stats.gumbel_r.logpdf(y, 1 + 2 * x, 0.5).sum()
    assert fit.loo().estimates.loc["elpd_loo", "Estimate"] == pytest.approx(truth, abs=6)
