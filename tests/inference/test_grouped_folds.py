"""Folds by group score whole groups, with the effects of a held-out group integrated out."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from stanreg import ArgumentError, DataError, Model, StanregWarning, load, loo_compare, model_weights
from stanreg.posterior.criteria.new_groups import joint_log_lik
from stanreg.posterior.prediction import Prediction
from tests.support import quick_fit, real_data

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
RNG = np.random.default_rng(1)
ROWS = pd.DataFrame({"g": np.repeat(list("abc"), 30), "h": np.repeat(range(9), 10), "x": RNG.normal(size=90)})
ROWS["y"] = np.repeat([0, 2.5, -1], 30) + ROWS.x * np.repeat([1, -1, 0], 30) + RNG.normal(0, 0.1, 90)
ROWS["count"] = RNG.poisson(np.repeat([1, 60, 0.05], 30))
DRAW = {"b_Intercept": 0.3, "sigma": 0.1, "sd_g__Intercept": 1.0, "sd_g__x": 0.7, "cor_g__Intercept__x": 0.5}
DRAW |= {"sd_h__Intercept": 0.4, "df_g": 4.0}
HELD_OUT = ROWS[ROWS.g != "a"]


def integrated(formula, family="gaussian", count=400):
    """The log densities of the groups b and c, given one set of parameters."""
    model = Model(formula, ROWS, family)
    effects = {
        name: 0.0 for parameter in model.parameters for name in parameter.names if name.startswith("r_")
    }
    draws = model.from_draws(pd.DataFrame(DRAW | effects, range(count)))._state.draws
    sets = pd.factorize(HELD_OUT.g)[0]
    values = joint_log_lik(lambda some: Prediction(model, some, HELD_OUT), draws, ROWS[:30], sets, seed=1)
    return special.logsumexp(values, axis=1) - np.log(count)


def test_slopes_and_nested_effects_integrate_to_the_multivariate_normal():
    expected = []
    for _, rows in HELD_OUT.groupby("g"):
        design = np.column_stack([np.ones(30), rows.x])
        covariance = design @ [[1, 0.35], [0.35, 0.49]] @ design.T + 0.01 * np.eye(30)
        covariance += 0.16 * np.equal.outer(rows.h.to_numpy(), rows.h.to_numpy())
        expected.append(stats.multivariate_normal(np.full(30, 0.3), covariance).logpdf(rows.y))
    np.testing.assert_allclose(integrated("y ~ (x | g) + (1 | h)"), expected, atol=0.05)


@pytest.mark.parametrize(
    ("grouping", "law", "tolerance"),
    [("g", stats.norm(), 0.03), ("gr(g, dist = 'student')", stats.t(4), 0.2)],
)
def test_counts_integrate_as_on_a_fine_grid(grouping, law, tolerance):
    grid = np.linspace(-15, 6, 21_001)
    expected = [
        special.logsumexp(
            stats.poisson.logpmf(counts.to_numpy()[:, None], np.exp(0.3 + grid)).sum(0) + law.logpdf(grid)
        )
        for _, counts in HELD_OUT.groupby("g")["count"]
    ]
    found = integrated(f"count ~ (1 | {grouping})", "poisson", 3000)
    np.testing.assert_allclose(found, np.add(expected, np.log(0.001)), atol=tolerance)


@pytest.fixture(scope="module")
def states():
    data = real_data("plm", "Produc")
    fits = {
        "small": "log(gsp) ~ log(emp) + (1 | state)",
        "large": "log(gsp) ~ log(emp) + log(pc) + (1 | state)",
    }
    fits = {name: quick_fit(formula, data) for name, formula in fits.items()}
    return data, fits, {name: fit.kfold(2, "grouped", "state") for name, fit in fits.items()}


def test_the_errors_of_folds_by_state_come_from_the_48_states(states):
    data, _, scored = states
    assert scored["small"].pointwise.index.tolist() == sorted(set(data.state))
    assert "48 levels of 'state' is scored whole" in repr(scored["small"])
    differences = scored["large"].elpd - scored["small"].elpd
    assert loo_compare(scored)["se_diff"].max() == pytest.approx(48**0.5 * differences.std(ddof=1))
    assert model_weights(scored).sum() == pytest.approx(1)


def test_a_held_out_state_has_its_marginal_density(states):
    data, _, scored = states
    in_first = scored["small"].diagnostics["fold"] == 1
    draws = quick_fit("log(gsp) ~ log(emp) + (1 | state)", data[~data.state.map(in_first)]).as_draws_df()
    expected = []
    for _, rows in data[data.state.map(in_first)].groupby("state"):
        means = draws["b_Intercept"].to_numpy() + np.outer(np.log(rows.emp), draws["b_logemp"])
        residuals = np.log(rows.gsp.to_numpy())[:, None] - means
        # The mean of 17 residuals and their spread around it are independent.
        sigma, tau = draws["sigma"].to_numpy(), draws["sd_state__Intercept"].to_numpy()
        within = stats.norm.logpdf(residuals - residuals.mean(0), 0, sigma).sum(0)
        between = stats.norm.logpdf(residuals.mean(0), 0, np.sqrt(tau**2 + sigma**2 / 17))
        log_lik = within + between - stats.norm.logpdf(0, 0, sigma / 17**0.5)
        expected.append(special.logsumexp(log_lik) - np.log(len(draws)))
    assert np.median(np.abs(scored["small"].elpd[in_first] - expected)) < 0.15


def test_other_units_are_not_compared(states):
    _, fits, scored = states
    by_row = fits["large"].kfold(2, "grouped", "state", joint=False, iter=200)
    by_region = fits["large"].kfold(2, "grouped", "region", iter=200)
    assert (len(by_row.pointwise), len(by_region.pointwise)) == (816, 9)
    for other in (by_row, by_region):
        for compare in (loo_compare, model_weights):
            with pytest.raises(DataError, match="same group= and joint="):
                compare(scored["small"], other)


def test_whole_folds_listed_folds_and_counts(tmp_path):
    rows = ROWS.assign(n=1 + np.arange(90) % 3)
    fit = quick_fit("y | weights(n) ~ x", rows)
    by_group = fit.add_criterion("kfold", group="g").criteria["kfold"]
    assert by_group.diagnostics["observations"].tolist() == [60, 60, 60]
    np.testing.assert_allclose(fit.kfold(folds=rows.g, joint=True).elpd, by_group.elpd)
    assert len(fit.kfold(folds=rows.g, group="h", joint="group").elpd) == 9
    again = load(fit.save(tmp_path / "fit"))
    assert loo_compare(fit, again, "kfold")["elpd_kfold"].tolist() == [by_group.elpd.sum()] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"joint": "group"}, "needs group="),
        ({"joint": "rows"}, "joint"),
        ({"folds": "stratified", "group": "g", "joint": "group"}, "whole in one fold"),
    ],
)
def test_impossible_sets_are_refused(options, message):
    with pytest.raises(ArgumentError, match=message):
        Model("y ~ 1", ROWS).from_draws(pd.DataFrame([DRAW] * 2)).kfold(**options)


@pytest.mark.filterwarnings("default::stanreg.StanregWarning")
def test_loo_advises_no_refit_of_a_series():
    rows = pd.DataFrame({"time": range(20), "y": [*np.random.default_rng(1).normal(size=19), 30]})
    fit = quick_fit("y ~ ar(time)", rows)
    with pytest.warns(StanregWarning, match="loo\\(newdata\\).*moment_match") as caught:
        text = repr(fit.loo()) + str(caught[0].message)
    assert "reloo" not in text
    assert "kfold" not in text
    assert "moment_match" not in repr(fit.loo(ndraws=500, seed=1))
