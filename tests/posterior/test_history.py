"""Under latent classes, a known person's further rows are predicted given their fitted ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanreg import Model, choice, mixture, prior
from tests.support import scattered_fit

SLOPES = np.array([-2.0, 1.5])
SHARES = np.array([0.3, 0.7])


def tasks(count, seed):
    """Eight people's choices between two offers. The tasks are numbered from 0 each time."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"task": np.arange(8 * count).repeat(2), "offer": ["a", "b"] * 8 * count})
    data["person"] = data.task // count
    data["x"] = rng.normal(size=len(data))
    utility = SLOPES[data.person % 2] * data.x + rng.gumbel(size=len(data))
    return data.assign(y=utility == utility.groupby(data.task).transform("max"))


def chances(data):
    """Rows x classes."""
    return np.column_stack([(b * data.x).groupby(data.task).transform(special.softmax) for b in SLOPES])


def likelihoods(data):
    """People x classes."""
    return pd.DataFrame(chances(data)[data.y]).groupby(data.person[data.y].to_numpy()).prod().to_numpy()


FITTED = tasks(4, seed=0)
HELD_OUT = tasks(4, seed=1)
JOINT = SHARES * likelihoods(FITTED)
MEMBERSHIP = JOINT / JOINT.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def fit():
    family = mixture(choice("task", "offer"), nmix=2, gr="person")
    draws = {"b_mu1_x": SLOPES[0], "b_mu2_x": SLOPES[1], "theta1": SHARES[0], "theta2": SHARES[1]}
    return Model("y ~ x", FITTED, family, prior=prior("normal(0, 3)")).from_draws(pd.DataFrame([draws] * 3))


def test_held_out_choices_are_predicted_and_scored_given_the_fitted_ones(fit):
    expected = (chances(HELD_OUT) * MEMBERSHIP[HELD_OUT.person]).sum(axis=1)
    np.testing.assert_allclose(fit.posterior_epred(HELD_OUT)[0], expected)
    np.testing.assert_allclose(fit.fitted(HELD_OUT.drop(columns="y"))["Estimate"], expected)
    np.testing.assert_allclose(fit.predictions(HELD_OUT)["estimate"], expected)
    by_person = np.log((MEMBERSHIP * likelihoods(HELD_OUT)).sum(axis=1))
    np.testing.assert_allclose(fit.log_lik(HELD_OUT)[0], by_person)
    score = fit.score(HELD_OUT)
    assert score["elpd"] == pytest.approx(by_person.sum())
    assert score["accuracy"] == pytest.approx(np.mean(expected[HELD_OUT.y] > 0.5))


def test_strangers_have_the_shares_of_the_classes(fit):
    expected = chances(HELD_OUT) @ SHARES
    np.testing.assert_allclose(fit.posterior_epred(HELD_OUT.assign(person=HELD_OUT.person + 8))[0], expected)
    np.testing.assert_allclose(fit.posterior_epred(HELD_OUT.drop(columns="person"))[0], expected)
    np.testing.assert_allclose(fit.posterior_epred(HELD_OUT, re_formula="~0")[0], expected)
    np.testing.assert_allclose(fit.posterior_epred(HELD_OUT, dpar="theta1"), SHARES[0])


def test_no_fitted_choice_counts_twice(fit):
    marginal = np.log(JOINT.sum(axis=1))
    np.testing.assert_allclose(fit.log_lik()[0], marginal)
    np.testing.assert_allclose(fit.log_lik(FITTED)[0], marginal)
    np.testing.assert_allclose(fit.log_lik(FITTED[FITTED.person == 3].reset_index())[0], marginal[3])
    both = pd.concat([FITTED, HELD_OUT.assign(task=HELD_OUT.task + 100)], ignore_index=True)
    np.testing.assert_allclose(fit.log_lik(both)[0], np.log((JOINT * likelihoods(HELD_OUT)).sum(axis=1)))


def test_both_sides_of_a_scenario_know_the_same_about_people(fit):
    unchanged = fit.market_shares(FITTED.assign(x=FITTED.x + 1).drop(columns="y"))
    np.testing.assert_allclose(unchanged.query("term == 'change'")["estimate"], 0, atol=1e-12)


def test_any_mixture_with_gr_remembers_its_clusters():
    data = pd.DataFrame({"who": list("aabb"), "k": [0, 1, 6, 4]})
    draws = {"b_mu1_Intercept": [0.0], "b_mu2_Intercept": [np.log(4)], "theta1": [0.5], "theta2": [0.5]}
    fit = Model("k ~ 1", data, mixture("poisson", nmix=2, gr="who")).from_draws(draws)
    joint = stats.poisson.pmf([[6], [4]], [1, 4]).prod(axis=0)
    expected = [joint @ [1, 4] / joint.sum(), 2.5]
    np.testing.assert_allclose(fit.posterior_epred({"who": ["b", "new"]})[0], expected)


def test_a_persons_history_holds_while_another_factor_is_integrated():
    data = pd.DataFrame({"who": list("aabb"), "item": list("pqpq"), "k": [0, 1, 6, 4]})
    fit = scattered_fit(Model("k ~ (1 | item)", data, mixture("poisson", nmix=2, gr="who")), 3)
    draws = fit.draws
    joint, means = [], []
    for k in (1, 2):
        intercept = draws[f"b_mu{k}_Intercept"]
        rates = np.exp(intercept + draws.take([f"r_item__mu{k}[{item},Intercept]" for item in "pq"]))
        joint.append(draws[f"theta{k}"] * stats.poisson.pmf([[6], [4]], rates).prod(axis=0))
        means.append(np.exp(intercept + draws[f"sd_item__mu{k}_Intercept"] ** 2 / 2))
    found = fit.predictions({"who": ["b"]}, summary=False)[:, 0]
    np.testing.assert_allclose(found, np.average(means, axis=0, weights=joint), rtol=1e-3)
