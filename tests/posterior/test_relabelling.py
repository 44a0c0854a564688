"""Label switching: exchangeable classes come back in one order, and other modes are still reported."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import Model, bf, mixture, prior
from stanreg.core.draws import Draws
from stanreg.engine.labels import Labels, switched
from stanreg.posterior.relabelling import relabelled
from tests.support import quick_fit, scattered_fit

RNG = np.random.default_rng(2)
X, SECOND = RNG.normal(size=120), np.arange(120) // 4 % 3 == 0
X -= X.mean()
D = pd.DataFrame(
    {"x": X, "who": np.arange(120) // 4, "crossing": RNG.normal(np.where(SECOND, 2, -2) * X, 0.5)}
)
D = D.assign(z=RNG.normal(size=30).repeat(4), apart=RNG.normal(6 * SECOND, 0.7), k=RNG.integers(1, 4, 120))
TWO = mixture("gaussian", nmix=2)


def quiet_fit(*arguments, **options):
    with warnings.catch_warnings(action="error", category=stanreg.StanregWarning):
        return stanreg.brm(*arguments, backend="stanli", silent=True, **options)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_classes_that_only_slopes_tell_apart_have_one_order_and_one_mode(seed):
    fit = quiet_fit("crossing ~ x", D, TWO, seed=seed)
    assert fit.draws["b_mu1_x"].max() < -1 < 1 < fit.draws["b_mu2_x"].min()
    assert fit.draws["theta2"].mean() == pytest.approx(1 / 3, abs=0.06)
    assert fit.info.mode_shares[0] > 0.99


def test_a_stated_order_holds_in_every_draw_and_its_bayes_factors_stay():
    options = {"prior": prior("normal(0, 3)"), "iter": 1000, "sample_prior": "yes"}
    stated = quick_fit("crossing ~ x", D, mixture("gaussian", nmix=2, order="mu"), **options)
    assert (stated.draws["b_mu1_Intercept"] < stated.draws["b_mu2_Intercept"]).all()
    by_slope = quick_fit("crossing ~ x", D, TWO, **options)
    assert np.isnan(by_slope.hypothesis("mu1_x = -2")["Evid.Ratio"].item())
    assert stated.hypothesis("mu1_x = -2")["Evid.Ratio"].item() > 1


def test_chains_that_start_under_other_labels_agree():
    starts = [
        {"Intercept_mu1": 6 * k, "Intercept_mu2": 6 - 6 * k, "sigma1": 1, "sigma2": 1} for k in (0, 1, 0, 1)
    ]
    fit = quiet_fit("apart ~ 1", D, mixture("gaussian", nmix=2, order="none"), init=starts, seed=1)
    assert fit.draws["b_mu1_Intercept"].max() < 1 < 5 < fit.draws["b_mu2_Intercept"].min()


def test_pilot_chains_under_other_labels_are_one_mode():
    fit = quick_fit("apart ~ (1 | k)", D, TWO, iter=700, prior=prior("normal(0, 0.3)", "sd"))
    assert "pilot" in fit.info.adaptation
    assert fit.info.mode_shares[0] > 0.99
    assert fit.draws["b_mu1_Intercept"].max() < 2 < 4 < fit.draws["b_mu2_Intercept"].min()


def test_only_a_copy_under_other_labels_counts_as_switched():
    def draws(first, second):
        return {"a": RNG.normal(first, 0.1, 50), "b": RNG.normal(second, 0.1, 50)}

    labels = [Labels([["a"], ["b"]])]
    assert switched(draws(0, 5), draws(5, 0), labels, 4)
    assert not switched(draws(0, 5), draws(8, 0), labels, 4)
    assert not switched(draws(0, 5), draws(0, 5), labels, 4)


def test_two_ways_to_cover_three_clusters_are_two_modes_of_equal_weight():
    y = (stats.norm.ppf(np.linspace(0.02, 0.98, 40)) + np.array([[-12], [0], [12]])).ravel()
    with pytest.warns(stanreg.StanregWarning, match="several modes"):
        fit = stanreg.brm("y ~ 1", {"y": y}, TWO, backend="stanli", seed=1, silent=True)
    np.testing.assert_allclose(fit.info.mode_shares[:2], 0.5, atol=0.02)


@pytest.mark.parametrize("second", [1.0, 2.0])
def test_posterior_and_marginal_likelihood_match_a_grid(second):
    """With equal priors the draws are sorted, and with unequal ones Stan keeps them in order."""
    y = np.array([0, 1, 1, 2, 2, 3, 3, 4, 6, 7, 2, 5])
    priors = prior("normal(1, 0.7)", "Intercept", dpar="mu1") + prior(
        f"normal({second}, 0.7)", "Intercept", dpar="mu2"
    )
    fit = quick_fit("y ~ 1", {"y": y}, mixture("poisson", nmix=2), prior=priors, iter=4000)
    axis, share = np.linspace(-2.5, 5, 180), (np.arange(40) + 0.5) / 40
    low, high, theta = np.meshgrid(axis, axis, share, indexing="ij", sparse=True)
    mass = stats.norm.pdf(low, 1, 0.7) * stats.norm.pdf(high, second, 0.7) * np.heaviside(high - low, 0.5)
    joint = mass / mass.sum() / len(share)
    for one in y:
        joint = joint * (
            theta * stats.poisson.pmf(one, np.exp(low)) + (1 - theta) * stats.poisson.pmf(one, np.exp(high))
        )
    for name, values in (("b_mu1_Intercept", low), ("b_mu2_Intercept", high), ("theta1", theta)):
        assert fit.draws[name].mean() == pytest.approx((joint * values).sum() / joint.sum(), abs=0.04)
    assert fit.bridge_sampler(seed=1).logml == pytest.approx(np.log(joint.sum()), abs=0.06)


def test_the_marginal_likelihood_counts_both_numberings_of_classes_that_lie_apart():
    formula = bf("crossing ~ 0 + x", sigma1=0.5, sigma2=0.5, theta1=1, theta2=1)
    fit = quick_fit(formula, D, mixture("gaussian", nmix=2, gr="who"), prior=prior("normal(0, 2)"), iter=1000)
    axis = np.linspace(-3, 3, 301)
    each = stats.norm.logpdf(D.crossing, axis[:, None] * X, 0.5).reshape(-1, 30, 4).sum(axis=2)
    weights = stats.norm.logpdf(axis, 0, 2) + np.log(0.02)
    joint = (np.logaddexp(each[:, None], each) + np.log(0.5)).sum(axis=2) + weights + weights[:, None]
    assert fit.bridge_sampler(seed=1).logml == pytest.approx(special.logsumexp(joint), abs=0.05)


@pytest.mark.parametrize(
    ("formulas", "family"),
    [
        (
            ["apart ~ x + (x | who) + s(z, k = 4)", "sigma1 + sigma2 + sigma3 ~ x"],
            mixture("gaussian", nmix=3),
        ),
        (["apart ~ 0 + x", "theta2 ~ z + (1 | k)"], TWO),
        (["apart ~ 0 + x", "theta1 + theta3 ~ z"], mixture("gaussian", nmix=3, gr="who")),
        (["apart ~ x"], mixture("student", "gaussian", nmix=[2, 1])),
        (["k ~ x"], mixture("categorical", nmix=2, gr="who")),
        (["k ~ x"], mixture("cumulative", nmix=2, gr="who")),
    ],
)
def test_relabelling_changes_no_draws_density(formulas, family, monkeypatch):
    model = Model(bf(*formulas), D, family, prior=prior("normal(0, 1)"))
    monkeypatch.setattr("stanreg.inference.sampling.relabelled", lambda _, draws: draws)
    before = scattered_fit(model, radius=1.5)
    moved: Draws = relabelled(model, before.draws)
    assert (moved.values != before.draws.values).any()
    after = model.from_draws(pd.DataFrame(moved.values.T, columns=moved.names))
    np.testing.assert_allclose(after.log_lik(), before.log_lik())
    np.testing.assert_allclose(after.as_draws_df()["lprior"], before.as_draws_df()["lprior"])


@pytest.mark.parametrize(
    ("formula", "priors"),
    [
        (bf("apart ~ x"), prior("normal(0, 1)", dpar="mu1")),
        (bf("apart ~ x"), prior("dirichlet(5, 1)", "theta")),
        (bf("apart ~ x", "mu2 ~ 1"), ()),
        (bf("apart ~ x", theta1=1, theta2=2), ()),
        (bf("apart ~ x", "theta2 ~ z"), prior("normal(1, 1)", dpar="theta2")),
        (bf("apart ~ (1 | id | who)"), ()),
    ],
)
def test_classes_that_differ_in_form_or_prior_keep_their_labels(formula, priors):
    (classes,) = Model(formula, D, TWO, prior=priors).classes
    assert not classes.alike
    assert classes.floors(generic=True) == {"Intercept_mu2": "Intercept_mu1"}
