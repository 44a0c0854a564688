"""mi(), me(), subset() and index(), against SciPy's densities and the normal distribution's closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import Model, bf, mvbf, prior
from stanreg.model.program import Program
from stanreg.posterior.density.true_values import complete_log_density
from tests.support import at_points, interpreted, quick_fit, random_points, scattered_fit

N = 24
rng = np.random.default_rng(3)
D = pd.DataFrame(rng.normal(size=(N, 4)), 100 + np.arange(N), ["y", "x", "z", "w"])
D = D.assign(
    se=rng.uniform(0.2, 0.6, N), g=np.arange(N) // 3, o=np.arange(N) % 3 + 1, id=np.arange(N), first=np.arange(N) < 10,
    xm=D.x.where(np.arange(N) % 4 > 0), ym=D.y.where(np.arange(N) % 5 > 0), ref=np.arange(N) % 10,
)  # fmt: skip
D = D.assign(
    z=D.z - D.z.mean(), pos=np.exp(D.xm), share=stats.norm.cdf(D.xm), level=np.sin(D.g) * 2, level_se=0.3
)
normal = stats.norm.logpdf


def joined(*formulas):
    return mvbf(*formulas, rescor=False)


def filled(column, draw, stem):
    return np.array([draw.get(f"{stem}[{k + 1}]", value) for k, value in enumerate(D[column])])


def line(draw, resp, **columns):
    return draw[f"b_{resp}Intercept"] + sum(draw[name] * values for name, values in columns.items())


def evaluated(model, tuned=False):
    """Draws at random points, Stan's log likelihood there, and Stan's variables."""
    program = Program(model, generic=True, without=() if tuned else ["marginal_latent"])
    assert [one.id for one in program.reformulations] == ["marginal_latent"] * tuned
    stan, priors = interpreted(program), interpreted(program, prior_only=1)
    points = random_points(stan)
    fit, variables = at_points(program, stan, points)
    target = np.array([stan.log_prob_grad(q)[0] - priors.log_prob_grad(q)[0] for q in points])
    # Without the likelihood, unknown responses have a standard normal stand-in.
    target -= sum(0.5 * np.square(z).sum(axis=1) for name, z in variables.items() if name.startswith("zmi"))
    return [row for _, row in fit.as_draws_df().iterrows()], target, fit


def assert_same_density(target, expected):
    np.testing.assert_allclose(target - target[0], np.subtract(expected, expected[0]), atol=1e-8)


@pytest.mark.parametrize(
    ("column", "family", "law"),
    [
        ("xm", "gaussian", lambda d: stats.norm(d["b_xm_Intercept"], d["sigma_xm"])),
        ("pos", "lognormal", lambda d: stats.lognorm(d["sigma_pos"], scale=np.exp(d["b_pos_Intercept"]))),
        (
            "share",
            "beta",
            lambda d: stats.beta(*d["phi_share"] * special.expit(np.r_[1, -1] * d["b_share_Intercept"])),
        ),
    ],
)
def test_missing_values_enter_both_formulas(column, family, law):
    model = Model(joined(f"y ~ mi({column}) * z", bf(f"{column} | mi() ~ 1", family=family)), D)
    draws, target, fit = evaluated(model)
    outcome, own = [], []
    for d in draws:
        x = filled(column, d, f"Ymi_{column}")
        mu = line(d, "y_", b_y_z=D.z, **{f"bsp_y_mi{column}": x, f"bsp_y_mi{column}:z": x * D.z})
        outcome.append(normal(D.y, mu, d["sigma_y"]))
        own.append(law(d).logpdf(x))
    assert fit.nobs() == N
    assert_same_density(target, np.add(outcome, own).sum(axis=1))
    np.testing.assert_allclose(fit.log_lik(resp="y"), outcome)
    np.testing.assert_allclose(fit.log_lik(), outcome + np.where(D.xm.isna(), 0, own))
    np.testing.assert_allclose(fit.log_lik(resp=column), np.where(D.xm.isna(), np.nan, own))


def test_a_mixture_takes_missing_values_and_a_subset():
    family = stanreg.mixture("gaussian", nmix=2)
    draws, target, _ = evaluated(
        Model(joined("y ~ 1", bf("xm | mi() + subset(first) ~ 1", family=family)), D)
    )
    expected = []
    for d in draws:
        x = filled("xm", d, "Ymi_xm")[:10]
        parts = [
            d[f"theta{k}_xm"] * stats.norm.pdf(x, d[f"b_mu{k}_xm_Intercept"], d[f"sigma{k}_xm"])
            for k in (1, 2)
        ]
        expected.append(np.log(sum(parts)).sum() + normal(D.y, d["b_y_Intercept"], d["sigma_y"]).sum())
    assert_same_density(target, expected)


def test_noisy_response_measures_its_true_values():
    draws, target, fit = evaluated(Model("ym | mi(se) ~ 1", D))
    true = [filled("ym", d, "Yl") for d in draws]
    expected = [
        normal(x, d["b_Intercept"], d["sigma"]).sum() + np.nansum(normal(D.ym, x, D.se))
        for d, x in zip(draws, true, strict=True)
    ]
    assert_same_density(target, expected)
    np.testing.assert_allclose(
        fit.log_lik(), [normal(D.ym, d["b_Intercept"], np.hypot(d["sigma"], D.se)) for d in draws]
    )


def test_correlated_residuals_take_missing_responses():
    draws, target, _ = evaluated(Model("mvbind(ym, xm) | mi() ~ 1", D))
    expected = []
    for d in draws:
        sds, r = np.array([d["sigma_ym"], d["sigma_xm"]]), d["rescor__ym__xm"]
        law = stats.multivariate_normal(
            d[["b_ym_Intercept", "b_xm_Intercept"]], np.outer(sds, sds) * [[1, r], [r, 1]]
        )
        expected.append(law.logpdf(np.c_[filled("ym", d, "Ymi_ym"), filled("xm", d, "Ymi_xm")]).sum())
    assert_same_density(target, expected)


def test_subsets_have_rows_of_their_own_and_index_joins_them():
    data = D.assign(y=D.y.where(~D["first"]), z=D.z.where(D["first"]))
    model = Model(
        joined("y | subset(!first) ~ mi(xm, idx = ref)", "xm | mi() + subset(first) + index(id) ~ scale(z)"),
        data,
    )
    draws, target, fit = evaluated(model)
    z, outcome, own = stats.zscore(D.z[:10], ddof=1), [], []
    for d in draws:
        x = filled("xm", d, "Ymi_xm")[:10]
        outcome.append(normal(D.y[10:], line(d, "y_", bsp_y_mixmidxEQref=x[D.ref[10:]]), d["sigma_y"]))
        own.append(normal(x, line(d, "xm_", b_xm_scalez=z), d["sigma_xm"]).sum())
    assert_same_density(target, np.sum(outcome, axis=1) + own)
    np.testing.assert_allclose(fit.log_lik(resp="y"), outcome)
    np.testing.assert_allclose(fit.log_lik(data.iloc[10:], resp="y"), outcome)
    assert fit.pp_check("loo_pit", resp="y").axes[0].has_data()
    with pytest.raises(stanreg.StanregError, match="resp="):
        fit.fitted()


def test_subsets_share_the_levels_of_correlated_group_effects():
    model = Model(
        joined("y | subset(g > 2) ~ (1 | p | g)", bf("o | subset(g < 5) ~ (1 | p | g)", family="poisson")), D
    )
    draws, target, _ = evaluated(model)
    expected = []
    for d in draws:
        mu, rate = (
            d[f"b_{r}_Intercept"] + d[[f"r_g__{r}[{g},Intercept]" for g in D.g]].to_numpy() for r in "yo"
        )
        expected.append(
            normal(D.y, mu, d["sigma_y"])[D.g > 2].sum()
            + stats.poisson.logpmf(D.o, np.exp(rate))[D.g < 5].sum()
        )
    assert_same_density(target, expected)


def test_noisy_predictors_interact_with_each_other_and_with_monotonic_ones():
    model = Model("y ~ me(x, se):me(w, 0.3) + me(x, se):mo(o) + me(level, level_se, gr = g)", D)
    draws, target, fit = evaluated(model)
    expected = []
    for d in draws:
        x, w, level = (
            filled("x", d, "Xme_mex"),
            filled("w", d, "Xme_mew"),
            d[[f"Xme_melevel[{g}]" for g in D.g]].to_numpy(),
        )
        steps = np.array([0, 2 * d["simo_mexse:moo1[1]"], 2])[D.o - 1]
        columns = {"bsp_mexse:mew0.3": x * w, "bsp_mexse:moo": x * steps, "bsp_melevellevel_segrEQg": level}
        expected.append(normal(D.y, line(d, "", **columns), d["sigma"]))
    assert_same_density(target, np.sum(expected, axis=1))
    np.testing.assert_allclose(fit.log_lik(), expected)


@pytest.mark.filterwarnings("ignore:.*varies no more")
def test_correlated_true_values_have_their_conditional_normal_in_stan_and_on_new_rows():
    means, sds, data = [0.5, -1.0], np.array([1.0, 2.0]), D.iloc[:4].assign(w=D.w * 3)
    priors = [prior("constant(0)"), prior("lkj(3)", "corme")]
    for coef, mean, sd in zip(("mex", "mew"), means, sds, strict=True):
        priors += [
            prior(f"constant({mean})", "meanme", coef=coef),
            prior(f"constant({sd})", "sdme", coef=coef),
        ]
    formula = "y ~ me(x, se) + me(w, 1)"
    draws = quick_fit(formula, data, prior=priors, iter=2500, reformulate=False).as_draws_df()
    measured, grid = data[["x", "w"]].to_numpy() - means, np.linspace(-0.995, 0.995, 200)
    covariances = [np.outer(sds, sds) * [[1, r], [r, 1]] for r in grid]
    errors = [np.diag([se**2, 1]) for se in data.se]
    weights = (1 - grid**2) ** 2 * [
        np.prod([stats.multivariate_normal(cov=c + e).pdf(m) for e, m in zip(errors, measured, strict=True)])
        for c in covariances
    ]
    shrunk = np.array([means + c @ np.linalg.solve(c + errors[0], measured[0]) for c in covariances])
    assert draws["corme__mex__mew"].mean() == pytest.approx(np.average(grid, weights=weights), abs=0.03)
    np.testing.assert_allclose(
        draws[["Xme_mex[1]", "Xme_mew[1]"]].mean(), np.average(shrunk, 0, weights), atol=0.06
    )

    fit = Model(formula, data).from_draws(draws.assign(b_Intercept=0, bsp_mew1=1, corme__mex__mew=grid[180]))
    new, c = fit.posterior_epred(data.iloc[:1], seed=1), covariances[180]
    assert new.mean() == pytest.approx(shrunk[180, 1], abs=0.06)
    assert new.var() == pytest.approx((c - c @ np.linalg.solve(c + errors[0], c))[1, 1], rel=0.1)


def test_mecor_false_leaves_out_the_correlations():
    assert "corme" not in set(Model(bf("y ~ me(x, se) + me(w, se)", mecor=False), D).default_prior()["class"])


INTEGRATED = joined(bf("ym | mi(se) ~ mi(xm) * z + me(w, se)"), bf("xm | mi() ~ z", "sigma ~ z"))


def joint_normal(d, row):
    """Of one row's true (xm, w, ym), and then their three measurements."""
    slopes = [d["bsp_ym_mixm"] + d["bsp_ym_mixm:z"] * row.z, d["bsp_ym_mewse"]]
    means = [line(d, "xm_", b_xm_z=row.z), d["meanme_mew"]]
    means.append(line(d, "ym_", b_ym_z=row.z) + np.dot(slopes, means))
    root = np.array([[1, 0, 0], [0, 1, 0], [*slopes, 1]]) * [
        np.exp(line(d, "sigma_xm_", b_sigma_xm_z=row.z)),
        d["sdme_mew"],
        d["sigma_ym"],
    ]
    return np.tile(means, 2), np.tile(root @ root.T, (2, 2)) + np.diag([0, 0, 0, 0, row.se**2, row.se**2])


def marginal(d):
    total = 0
    for row in D.itertuples():
        (mean, covariance), seen = joint_normal(d, row), np.array([row.xm, row.w, row.ym])
        at = 3 + np.flatnonzero(~np.isnan(seen))
        total += stats.multivariate_normal(mean[at], covariance[np.ix_(at, at)]).logpdf(seen[at - 3])
    return total


def test_integrated_density_is_the_marginal_normal():
    draws, target, _ = evaluated(Model(INTEGRATED, D), tuned=True)
    assert_same_density(target, list(map(marginal, draws)))


def test_correlated_true_values_are_integrated_and_drawn_back():
    model, names = Model("y ~ me(x, se) + me(w, 0.5):o + me(z, 0.7)", D), ["mex", "mew", "mez"]

    def law(d, row):
        cor = np.array(
            [[d.get(f"corme__{a}__{b}", d.get(f"corme__{b}__{a}", 1)) for a in names] for b in names]
        )
        means, sds = (d[[f"{stem}_{name}" for name in names]].to_numpy(float) for stem in ("meanme", "sdme"))
        slopes = [d["bsp_mexse"], d["bsp_mew0.5:o"] * row.o, d["bsp_mez0.7"]]
        A = np.vstack([np.eye(3), np.eye(3), slopes])
        errors = np.square([0, 0, 0, row.se, 0.5, 0.7, d["sigma"]])
        covariance = A @ (np.outer(sds, sds) * cor) @ A.T + np.diag(errors)
        return means, covariance, [row.x, row.w, row.z, row.y - d["b_Intercept"]] - A[3:] @ means

    draws, target, _ = evaluated(model, tuned=True)
    laws = [[law(d, row) for row in D.itertuples()] for d in draws]
    assert_same_density(
        target, [sum(stats.multivariate_normal(cov=c[3:, 3:]).logpdf(r) for _, c, r in own) for own in laws]
    )
    d, run = repeated(model)
    means, covariance, residuals = law(d, next(D[1:].itertuples()))
    drawn = np.column_stack([run[f"Xme_1_{k}"][:, 1] for k in (1, 3, 2)])  # Interactions come last.
    assert_conditional_normal(drawn - means, covariance, np.arange(3, 7), residuals)


def repeated(model):
    """One point's parameters, and many runs of the generated quantities there."""
    program = Program(model, generic=True)
    stan = interpreted(program)
    point = random_points(stan, 1, radius=1, seed=2)
    still = {"warmup": 0, "adapt_engaged": False, "step_size": 1e-300, "max_depth": 1}
    run = stan.sample(chains=1, inits=point, samples=4000, refresh=0, seed=1, **still)
    return at_points(program, stan, point)[0].as_draws_df().iloc[0], run


def assert_conditional_normal(deviations, covariance, at, residuals):
    gain = covariance[:3, at] @ np.linalg.inv(covariance[np.ix_(at, at)])
    root = np.linalg.cholesky(covariance[:3, :3] - gain @ covariance[at, :3])
    z = np.linalg.solve(root, (deviations - gain @ residuals).T)
    np.testing.assert_allclose(z.mean(axis=1), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(z), np.eye(3), atol=0.08)


@pytest.mark.parametrize("position", [0, 4])
def test_integrated_values_are_drawn_back_from_their_conditional_normal(position):
    (d, run), row = repeated(Model(INTEGRATED, D)), D.iloc[position]
    drawn = np.c_[run["Ymi_y2"][:, position // 4], run["Xme_1_1"][:, position], run["Yl_y1"][:, position]]
    (mean, covariance), seen = joint_normal(d, row), np.array([row.xm, row.w, row.ym])
    at = 3 + np.flatnonzero(~np.isnan(seen))
    assert_conditional_normal(drawn - mean[:3], covariance, at, seen[at - 3] - mean[at])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ me(level, level_se, gr = g)",
        bf("y ~ me(x, se):me(w, se)", mecor=False),
        bf("y ~ 1", "sigma ~ me(x, se)"),
        "y | weights(se) ~ me(x, se)",
        bf("o ~ me(x, se) + (1 | g)", family="poisson"),
        bf("ym | mi() ~ (1 | g)", family="student"),
        "y | subset(first) ~ (1 | g)",
    ],
)
def test_reformulations_decline_what_they_cannot_serve(formula):
    assert not Program(Model(formula, D), generic=True).reformulations


def test_new_rows_draw_missing_predictors_and_effects_take_true_values():
    model = Model(joined("y ~ mi(xm) + me(w, se)", "xm | mi() ~ z"), D)
    values = {name: 0.0 for one in model.parameters for name in one.names}
    values |= {"bsp_y_mixm": 2, "bsp_y_mewse": 3, "b_xm_z": 1, "sigma_xm": 0.5, "sigma_y": 1, "sdme_mew": 1}
    fit = model.from_draws(pd.DataFrame([values] * 4000))
    new = pd.DataFrame({"xm": [1, np.nan, 0], "z": 3, "w": [0, 0, 1], "se": [0, 0, 1]})
    found = fit.posterior_epred(new, resp="y", seed=1)
    np.testing.assert_allclose(found.mean(axis=0), [2, 6, 1.5], atol=0.1)
    np.testing.assert_allclose(found.std(axis=0), [0, 1, 3 / np.sqrt(2)], atol=0.1)
    slopes = fit.avg_slopes(resp="y").set_index("term")["estimate"]
    assert slopes.to_dict() == pytest.approx({"xm": 2, "w": 3})
    curve = fit.conditional_effects("w", resp="y", resolution=2).data
    assert np.diff(curve["estimate__"]) / np.diff(curve["w"]) == pytest.approx([3])


def test_marginal_likelihood_integrates_over_all_true_values():
    fixed = {"b_ym_z": 0.2, "bsp_ym_mixm": 0.5, "bsp_ym_mixm:z": 0.3, "bsp_ym_mewse": -0.4, "b_xm_z": 0.1}
    fixed |= {"b_sigma_xm_z": 0.1, "b_sigma_xm_Intercept": 0, "b_ym_Intercept": 0, "b_xm_Intercept": 0}
    fixed |= {"meanme_mew": 0.3, "sdme_mew": 1.2, "sigma_ym": 0.8}
    formula, priors = INTEGRATED, [prior("normal(0, 1)", coef="z", resp="ym")]
    for one in Model(formula, D).parameters:
        for name, slot in zip(one.names or ["Intercept"], one.slots, strict=False):
            address = {"coef": slot.coef, "resp": slot.resp, "dpar": "" if slot.main else slot.dpar}
            priors += [prior(f"constant({fixed.get(name, 0)})", slot.class_, **address)] * (name != "b_ym_z")
    fit = quick_fit(formula, D, prior=priors, iter=3000)
    grid = np.linspace(-2, 2, 21)
    exact = special.logsumexp([marginal(fixed | {"b_ym_z": b}) + normal(b) for b in grid]) + np.log(0.2)
    assert fit.bridge_sampler(seed=1).logml == pytest.approx(exact, abs=0.15)


@pytest.mark.parametrize(
    "formula",
    [
        joined("y ~ mi(xm) + cosy(id, g)", "xm | mi() ~ z"),
        joined("y | subset(first) ~ z", bf("pos | mi(se) ~ z", family="Gamma")),
        "mvbind(ym, xm) | mi() ~ 1",
    ],
)
def test_joint_density_of_data_and_true_values_is_stans(formula):
    _, target, fit = evaluated(Model(formula, D))
    assert_same_density(target, complete_log_density(fit._state.model, fit._state.draws, "stanli"))


def test_rows_are_dropped_only_where_nothing_covers_the_gap():
    with pytest.warns(stanreg.StanregWarning, match="Dropped 5 of 24"):
        assert len(Model(joined("ym ~ mi(xm)", "xm | mi() ~ 1"), D).data) == N - 5


def test_exported_log_lik_is_the_fits_own():
    program = Program(Model(joined("y ~ mi(xm)", "xm | mi() ~ z"), D), generated=("log_lik", "y_rep"))
    stan = interpreted(program)
    fit, variables = at_points(program, stan, random_points(stan))
    np.testing.assert_allclose(variables["log_lik_y1"] + variables["log_lik_y2"], fit.log_lik())


def test_priors_alone_impute_from_the_prior_predictive():
    priors = [prior("constant(1)", resp="y"), prior("constant(0)", "Intercept", resp="y")]
    priors += [prior("constant(7)", "Intercept", resp="xm"), prior("constant(2)", "sigma", resp="xm")]
    fit = quick_fit(joined("y ~ mi(xm)", "xm | mi() ~ 1"), D, prior=priors, sample_prior="only")
    imputed = fit.posterior_epred(resp="y", seed=1)[:, D.xm.isna()]
    assert (imputed.mean(), imputed.std()) == pytest.approx((7, 2), abs=0.15)


def test_loo_refuses_fitted_rows_as_new_ones():
    with pytest.raises(stanreg.StanregError, match="Leave newdata out"):
        scattered_fit(Model("y ~ me(x, se)", D)).loo(newdata=D)


def test_a_measured_response_without_a_closed_form_has_no_loo():
    with pytest.raises(stanreg.StanregError, match="true value of its own"):
        scattered_fit(Model("y | mi(se) ~ 1", D, "student")).loo()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ mi(xm)", "needs a model of its own"),
        ("ym | mi() ~ mi(ym)", "both sides"),
        (bf("o | mi() ~ 1", family="poisson"), "does not suit"),
        ("y | mi(0 * se) ~ 1", "positive standard error"),
        ("y ~ me(x, 0)", "positive standard errors"),
        ("y ~ me(x, se) + me(x, 1):z", "one way"),
        ("y ~ me(x, se, gr = g)", "one value for each level"),
        ("y ~ (me(x, se) | g)", "special term"),
        ("ym | mi() ~ ar(id)", "do not combine"),
        ("y | subset(o) ~ 1", "True and False"),
        (joined("y ~ mi(xm)", "xm | mi() + subset(first) ~ 1"), r"index\(id\)"),
        (joined("y ~ mi(xm, idx = id)", "xm | mi() + subset(first) + index(id) ~ 1"), "no fitted row"),
        (joined("y ~ mi(xm, idx = g)", "xm | mi() + index(g) ~ 1"), "different value"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(stanreg.StanregError, match=message):
        Model(formula, D)
