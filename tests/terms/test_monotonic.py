import numpy as np
import pandas as pd
import pytest

from stanreg import Model, StanregError, prior
from tests.support import quick_fit


def test_levels_lie_at_the_cumulated_steps():
    data = pd.DataFrame({"y": [1.0, 2, 4, 3, 7], "dose": [2, 3, 5, 5, 2]})
    steps = {"simo_modose1[1]": 0.5, "simo_modose1[2]": 0.2, "simo_modose1[3]": 0.3}
    draws = pd.DataFrame([{"b_Intercept": 1, "bsp_modose": 2, "sigma": 1} | steps])
    fit = Model("y ~ mo(dose)", data).from_draws(draws)
    np.testing.assert_allclose(fit.posterior_epred({"dose": [2, 3, 4, 5]}), [[1, 4, 5.2, 7]])
    for dose in (6, 2.5):
        with pytest.raises(StanregError, match="whole numbers from 2 to 5"):
            fit.posterior_epred({"dose": [dose]})


def test_a_dirichlet_prior_reaches_its_simplex(sim):
    priors = [prior("normal(0, 1)"), prior("dirichlet(c(6, 3, 1))", "simo", coef="moo1")]
    draws = quick_fit("y ~ mo(o)", sim, prior=priors, sample_prior="only").as_draws_df()
    np.testing.assert_allclose(draws.filter(like="simo").mean(), [0.6, 0.3, 0.1], atol=0.03)
