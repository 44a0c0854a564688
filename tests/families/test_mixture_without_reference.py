"""`mixture(refcat=NA)`."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import FamilyError, FormulaError, Model, bf, mixture, nlf, prior
from tests.support import assert_stan_matches_numpy, quick_fit, scattered_fit

FAMILY = mixture("gaussian", nmix=2, refcat=pd.NA)
FORMULA = bf("y ~ 1", "theta1 ~ x", "theta2 ~ x")
SLOPES = [prior("normal(0, 1)", dpar=name) for name in ("theta1", "theta2")]
pytestmark = pytest.mark.filterwarnings("ignore:The data cannot tell")


def test_the_shares_are_the_softmax_of_all_predictors(sim, tmp_path):
    model = Model(FORMULA, sim, FAMILY, prior=SLOPES)
    assert_stan_matches_numpy(model)
    scattered_fit(model).save(tmp_path / "fit")
    fit = stanreg.load(tmp_path / "fit")
    draws = {name: values.to_numpy()[:, None] for name, values in fit.as_draws_df().items()}
    logits = [draws[f"b_theta{k}_Intercept"] + draws[f"b_theta{k}_x"] * sim.x.to_numpy() for k in "12"]
    densities = [stats.norm(draws[f"b_mu{k}_Intercept"], draws[f"sigma{k}"]).pdf(sim.y) for k in "12"]
    np.testing.assert_allclose(fit.log_lik(), np.log((special.softmax(logits, 0) * densities).sum(axis=0)))


def test_the_data_tell_the_differences_and_the_priors_the_rest():
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    upper = rng.random(200) < special.expit(1.5 * x)
    data = {"x": x, "y": rng.normal(8 * upper)}
    draws = quick_fit(FORMULA, data, FAMILY, prior=SLOPES).as_draws_df()
    assert (draws.b_theta2_x - draws.b_theta1_x).mean() == pytest.approx(1.5, abs=0.5)
    assert (draws.b_theta2_x + draws.b_theta1_x).std() == pytest.approx(np.sqrt(2), rel=0.2)


def test_shares_may_be_sums_of_common_parts(sim):
    formula = bf("y ~ 1", nlf("theta1 ~ a + b"), nlf("theta2 ~ a"), "a ~ 1", "b ~ x")
    priors = prior("constant(0)", nlpar="a") + prior("normal(0, 1)", nlpar="b")
    assert_stan_matches_numpy(Model(formula, sim, FAMILY, prior=priors))


def test_refusals(sim):
    with pytest.raises(stanreg.ImproperPosteriorError, match="b_theta1_x"):
        Model(FORMULA, sim, FAMILY)
    with pytest.raises(FormulaError, match="each of the shares"):
        Model(bf("y ~ 1", "theta1 ~ x"), sim, FAMILY)
    with pytest.raises(FormulaError, match="To predict all"):
        Model(FORMULA, sim, mixture("gaussian", nmix=2))
    with pytest.raises(FamilyError, match="None or pandas"):
        mixture("gaussian", nmix=2, refcat=1)
