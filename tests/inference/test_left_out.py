"""Leaving out groups, and observations with effects of their own, against closed forms and fine grids."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import ArgumentError, DataError, Model
from stanreg.posterior.criteria.new_groups import joint_log_lik
from tests.support import quick_fit, scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
DRAWS = 4000


class Normal:
    """A linear model with known variances: exact draws, and exact predictions of any rows from any others."""

    def __init__(self, design, prior_sds, noise, y):
        self.design, self.y = np.asarray(design, float), np.asarray(y)
        self.covariance = self.design * np.square(prior_sds) @ self.design.T + np.diag(np.square(noise))
        weighted = self.design.T / np.square(np.asarray(noise))
        self.posterior = np.linalg.inv(weighted @ self.design + np.diag(1 / np.square(prior_sds)))
        self.mean = self.posterior @ weighted @ self.y

    def draws(self, names):
        values = np.random.default_rng(1).multivariate_normal(self.mean, self.posterior, DRAWS)
        return pd.DataFrame(values, columns=names)

    def given_others(self, held_out):
        cross = self.covariance[np.ix_(held_out, ~held_out)]
        regression = np.linalg.solve(self.covariance[np.ix_(~held_out, ~held_out)], cross.T).T
        covariance = self.covariance[np.ix_(held_out, held_out)] - regression @ cross.T
        return stats.multivariate_normal(regression @ self.y[~held_out], covariance)

    def elpd(self, labels):
        masks = [np.asarray(labels == label) for label in np.unique(labels)]
        return np.array([self.given_others(mask).logpdf(self.y[mask]) for mask in masks])


def meta_analysis():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"study": range(20), "s": rng.uniform(0.05, 0.4, 20)}, 100 + np.arange(20))
    data["y"] = rng.normal(1, np.hypot(1, data.s))
    exact = Normal(np.column_stack([np.ones(20), np.eye(20)]), [10] + [1] * 20, data.s, data.y)
    draws = exact.draws(["b_Intercept", *(f"r_study[{k},Intercept]" for k in range(20))])
    return Model("y | se(s) ~ (1 | study)", data).from_draws(draws.assign(sd_study__Intercept=1.0)), exact


@pytest.mark.parametrize("effects", ["(1 | g)", "(x || g)", "(x || g) + (1 | h)"])
def test_leaving_out_groups_matches_the_closed_form(effects):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"g": np.repeat(range(15), 8), "h": np.repeat(range(30), 4), "x": rng.normal(size=120)}
    )
    data = data.iloc[5:]
    data = data.assign(y=rng.normal(rng.normal(size=15)[data.g] + data.x, 0.5))
    columns = {"b_Intercept": np.ones(len(data)), "b_x": data.x}
    columns |= {f"r_g[{k},Intercept]": data.g == k for k in range(15)}
    known = {"sigma": 0.5, "sd_g__Intercept": 0.8}
    if "x" in effects:
        columns |= {f"r_g[{k},x]": (data.g == k) * data.x for k in range(15)}
        known["sd_g__x"] = 0.8
    if "h" in effects:
        columns |= {f"r_h[{k},Intercept]": data.h == k for k in range(1, 30)}
        known["sd_h__Intercept"] = 0.8
    prior_sds = [10, 10] + [0.8] * (len(columns) - 2)
    exact = Normal(np.column_stack(list(columns.values())), prior_sds, np.full(len(data), 0.5), data.y)
    fit = Model(f"y ~ x + {effects}", data).from_draws(exact.draws(list(columns)).assign(**known))
    loo = fit.loo(group="g")
    np.testing.assert_allclose(loo.elpd, exact.elpd(data.g), atol=0.1)
    assert loo.pointwise.index.tolist() == list(range(15))
    assert "15 levels of 'g'" in repr(loo)
    with pytest.raises(DataError, match="same group="):
        stanreg.loo_compare(loo, fit.loo())


def test_a_meta_analysis_has_its_effects_integrated(tmp_path):
    fit, exact = meta_analysis()
    loo = fit.loo()
    expected = exact.elpd(np.arange(20))
    np.testing.assert_allclose(loo.elpd, expected, atol=0.04)
    in_sample = special.logsumexp(fit.log_lik(), axis=0) - np.log(DRAWS)
    np.testing.assert_allclose(loo.pointwise["p_loo"], in_sample - expected, atol=0.04)
    assert not loo.advice()
    np.testing.assert_array_equal(fit.loo(moment_match=True, k_threshold=-1).elpd, loo.elpd)
    assert "integrated out, for 20" in repr(loo)
    assert fit.score()["elpd"] == pytest.approx(loo.elpd.sum())
    saved = stanreg.load(fit.add_criterion("loo").save(tmp_path / "fit.stanreg"))
    assert repr(saved.loo()) == repr(loo)


@pytest.mark.parametrize(
    ("grouping", "family", "law", "tolerance"),
    [
        ("row", "poisson", stats.norm(0, 1.5), 0.003),
        ("gr(row, dist = 'student')", "poisson", stats.t(4, 0, 1.5), 0.01),
        ("row", "zero_inflated_poisson", stats.norm(0, 1.5), 0.02),
    ],
)
def test_an_effect_for_each_count_integrates_as_on_a_fine_grid(grouping, family, law, tolerance):
    counts = np.array([0, 1, 3, 40, 900])
    zi = 0.2 * family.startswith("zero")
    grid = np.linspace(-60, 12, 72_001)
    likelihood = zi * (counts[:, None] == 0) + (1 - zi) * stats.poisson.pmf(counts[:, None], np.exp(grid))
    density = likelihood * law.pdf(grid)
    rng = np.random.default_rng(1)
    draws = {
        f"r_row[{k},Intercept]": rng.choice(grid, 500, p=row / row.sum()) for k, row in enumerate(density)
    }
    draws |= {"b_Intercept": 0.0, "sd_row__Intercept": 1.5, "df_row": 4.0, "zi": zi}
    model = Model(f"y ~ (1 | {grouping})", {"y": counts, "row": range(5)}, family)
    prediction = model.from_draws(pd.DataFrame(draws))._state.prediction()
    log_lik = joint_log_lik(prediction.under, prediction.draws, model.data[:0], np.arange(5), 1, seen=True)
    harmonic_mean = np.log(500) - special.logsumexp(-log_lik, axis=1)
    np.testing.assert_allclose(harmonic_mean, np.log(density.sum(axis=1) * 0.001), atol=tolerance)


def test_groups_with_a_high_k_are_refitted():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"g": np.repeat(list("abc"), 10), "y": rng.normal(np.repeat([0, 0.3, 3], 10))})
    prior = [stanreg.prior("normal(0, 10)", class_="Intercept"), stanreg.prior("constant(1)", class_="sigma")]
    fit = quick_fit("y ~ 1", data, prior=prior, iter=2000)
    assert "of 3 groups" in fit.loo(group="g", ndraws=1000).advice()
    mended = fit.loo(group="g", reloo=True, k_threshold=-np.inf)
    np.testing.assert_allclose(
        mended.elpd, Normal(np.ones((30, 1)), [10], np.ones(30), data.y).elpd(data.g), rtol=0.1
    )
    assert (mended.pointwise["pareto_k"] == 0).all()


def test_what_cannot_be_left_out_is_refused():
    data = pd.DataFrame({"g": np.repeat(list("abc"), 4), "t": np.tile(range(4), 3), "y": np.sin(range(12))})
    fit = scattered_fit(Model("y ~ ar(t, g) + (1 | g)", data))
    assert len(fit.loo(group="g").pointwise) == 3
    for arguments, cause in [
        ({"group": "t"}, "runs through several groups"),
        ({"group": np.zeros(12)}, "in one group"),
        ({"group": "g", "newdata": data}, "no newdata"),
        ({"group": "g", "moment_match": True}, "use reloo"),
    ]:
        with pytest.raises(ArgumentError, match=cause):
            fit.loo(**arguments)


def regression(rows=40, slope=True, ndraws=DRAWS):
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=rows), "t": 1950 + np.arange(rows)}, 7 + np.arange(rows))
    data["y"] = rng.normal(1 + data.x)
    design = np.column_stack([np.ones(rows), data.x])[:, : 1 + slope]
    exact = Normal(design, [3] * (1 + slope), np.ones(rows), data.y)
    prior = [stanreg.prior("normal(0, 3)"), stanreg.prior("constant(1)", class_="sigma")]
    model = Model("y ~ 0 + Intercept" + " + x" * slope, data, prior=prior)
    return model.from_draws(
        exact.draws(["b_Intercept", "b_x"][: 1 + slope]).assign(sigma=1.0)[:ndraws]
    ), exact


def left_out_laws(exact, labels):
    """Each row's predictive mean and variance, without the rows that share its label."""
    means, variances = np.empty((2, len(labels)))
    for label in np.unique(labels):
        law = exact.given_others(held_out := np.asarray(labels == label))
        means[held_out] = law.mean
        variances[held_out] = np.diag(law.cov)
    return means, variances


@pytest.mark.parametrize("example", [regression, meta_analysis])
def test_left_out_predictions_match_the_closed_form(example):
    fit, exact = example()
    means, variances = left_out_laws(exact, np.arange(fit.nobs()))
    np.testing.assert_allclose(fit.loo_epred(), means, atol=0.06)
    np.testing.assert_allclose(fit.loo_predict(), means, atol=0.06)
    np.testing.assert_allclose(fit.loo_predict("var", seed=1), variances, rtol=0.12)
    quantiles = fit.loo_predict("quantile", [0.1, 0.9], seed=1)
    np.testing.assert_allclose(
        quantiles.T, stats.norm(means, np.sqrt(variances)).ppf([[0.1], [0.9]]), atol=0.15
    )
    assert quantiles.index.equals(fit.data.index)
    expected = 1 - np.var(exact.y - means) / np.var(exact.y)
    assert fit.loo_R2(robust=True).loc["R2", "Estimate"] == pytest.approx(expected, abs=0.03)


def test_a_table_of_counts_has_the_r_squared_of_its_rows():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 12, 28]})
    draws = pd.DataFrame(
        np.random.default_rng(1).normal([-1, 2], 0.3, (2000, 2)), columns=["b_Intercept", "b_x"]
    )
    short = Model("y | weights(n) ~ x", table, "bernoulli").from_draws(draws)
    long = Model("y ~ x", table.loc[table.index.repeat(table.n)], "bernoulli").from_draws(draws)
    np.testing.assert_allclose(short.loo_R2(), long.loo_R2(), atol=0.02)


REFITS = {"backend": "stanli", "chains": 1, "iter": 3000, "warmup": 200, "seed": 1, "silent": True}


def test_folds_predict_their_own_rows(tmp_path):
    fit, exact = regression(12)
    folds = np.arange(12) % 3
    result = fit.add_criterion("kfold", folds=folds, **REFITS).kfold()
    means, variances = left_out_laws(exact, folds)
    np.testing.assert_allclose(result.epred().mean(axis=0), means, atol=0.08)
    np.testing.assert_allclose(result.predict(seed=1).var(axis=0), variances, rtol=0.12)
    with pytest.raises(ArgumentError, match=r"Run kfold\(\) again"):
        stanreg.load(fit.save(tmp_path / "fit.stanreg")).kfold().epred()
    with pytest.raises(ArgumentError, match="Only kfold"):
        fit.loo().epred()


@pytest.mark.parametrize("horizon", [1, 3])
def test_leaving_out_the_future_matches_the_closed_form(horizon):
    fit, exact = regression(60)

    def evidence(rows):
        return stats.multivariate_normal(np.zeros(rows), exact.covariance[:rows, :rows]).logpdf(
            exact.y[:rows]
        )

    result = fit.lfo("t", 1953, horizon, k_threshold=-0.3, **REFITS)
    expected = [evidence(past + horizon) - evidence(past) for past in range(3, 61 - horizon)]
    np.testing.assert_allclose(result.elpd, expected, atol=0.15 * horizon)
    assert result.pointwise.index[0] == 1953
    assert 1 < result.diagnostics["refit"].sum() < 30
    assert stanreg.loo_compare(result, result)["elpd_lfo"].tolist() == [pytest.approx(result.elpd.sum())] * 2


@pytest.mark.parametrize("cov", ["FALSE", "TRUE"])
def test_forecasts_of_an_autoregression_match_a_grid(cov):
    y = np.random.default_rng(1).normal(size=30)
    for t in range(1, 30):
        y[t] += 0.7 * y[t - 1]
    data = pd.DataFrame({"t": range(30), "y": y}).sample(frac=1, random_state=1)
    prior = [stanreg.prior("normal(0, 0.3)", class_="ar"), stanreg.prior("constant(1)", class_="sigma")]
    prior.append(stanreg.prior("constant(0)", class_="Intercept"))
    fit = scattered_fit(Model(f"y ~ ar(t, cov = {cov})", data, prior=prior))
    ar = np.linspace(-0.999, 0.999, 2000)[:, None]
    first = stats.norm.logpdf(y[0], 0, (1 - ar**2) ** -0.5 if cov == "TRUE" else 1)
    log_joint = stats.norm.logpdf(ar, 0, 0.3) + first + stats.norm.logpdf(y[1:], ar * y[:-1]).cumsum(axis=1)
    expected = np.diff(special.logsumexp(log_joint, axis=0))[8:]
    np.testing.assert_allclose(fit.lfo("t", 10, **REFITS).elpd, expected, atol=0.08)
    with pytest.raises(ArgumentError, match="runs against"):
        fit.lfo(-data.t, -10)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("t", 20), "after 1950, up to 1989"),
        (("t", "soon"), "first time to predict"),
        (("t", 1988, 3), "horizon"),
        ((["a", "b"] * 20,), "order of these times"),
    ],
)
def test_bad_times(arguments, cause):
    with pytest.raises(ArgumentError, match=cause):
        regression()[0].lfo(*arguments)


def test_a_subsample_estimates_loo_within_its_error():
    fit, flat = (regression(300, slope, 600)[0] for slope in (True, False))
    whole = fit.loo().estimates
    np.testing.assert_allclose(fit.loo_subsample(300).estimates[["Estimate", "SE"]], whole)
    samples = pd.DataFrame([fit.loo_subsample(30, seed=seed).estimates.iloc[0] for seed in range(25)])
    spread = np.sqrt(np.square(samples["subsampling SE"]).mean())
    assert samples["Estimate"].mean() == pytest.approx(whole.iloc[0, 0], abs=0.6 * spread)
    assert samples["Estimate"].std() == pytest.approx(spread, rel=0.5)
    first = fit.loo_subsample(50)
    ranked = stanreg.loo_compare(first, flat.loo_subsample(first)).iloc[1]
    columns = ["elpd_diff", "se_diff"]
    np.testing.assert_allclose(ranked[columns], stanreg.loo_compare(fit, flat).iloc[1][columns], rtol=0.03)
    with pytest.raises(DataError, match="same subsample"):
        stanreg.loo_compare(first, flat.loo_subsample(50, seed=2))


def test_averaged_predictions_mix_the_models_by_their_weights():
    (fit, exact), (flat, flat_exact) = regression(), regression(slope=False)
    rows = pd.DataFrame({"x": [-2.0, 2.0]})
    expected = 0.75 * (exact.mean[0] + exact.mean[1] * rows.x) + 0.25 * flat_exact.mean[0]
    options = {"weights": {"flat": 1, "slope": 3}, "newdata": rows, "seed": 1}
    fits = {"slope": fit, "flat": flat}
    np.testing.assert_allclose(stanreg.pp_average(fits, **options)["Estimate"], expected, atol=0.06)
    draws = stanreg.pp_average(fits, method="posterior_epred", summary=False, **options)
    np.testing.assert_allclose(draws.mean(axis=0), expected, atol=0.02)
    assert (draws[:, 0] == draws[:, 1]).sum() == DRAWS / 4
    assert stanreg.pp_average(fits).attrs["weights"] == stanreg.model_weights(fits).to_dict()
    with pytest.raises(ArgumentError, match="each of the 2 models"):
        stanreg.pp_average(fits, weights=[1, -1])
