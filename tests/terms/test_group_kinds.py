"""Monotonic and category-specific effects that vary by group, and groups that follow Student's t."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import FormulaError, Model, bf, prior
from stanreg.model.program import Program
from tests.support import assert_stan_matches_numpy, interpreted, quick_fit, random_points, scattered_fit

rng = np.random.default_rng(3)
D = pd.DataFrame(rng.normal(size=(72, 3)), columns=["x", "z", "y"])
D = D.assign(g=list("abcdef") * 12, h=rng.choice(list("abcdef"), 72), o=rng.integers(0, 4, 72))
D = D.assign(r=rng.integers(1, 5, 72), n=rng.poisson(3, 72), b=np.where(D.g < "d", "p", "q"))
T = 'gr(g, dist = "student")'
MODELS = [
    ("y ~ mo(o) * x + (mo(o) * x | g)", "gaussian"),
    ("n ~ mo(o) + (0 + mo(o) | mm(g, h))", "poisson"),
    ("r ~ cs(x) + (cs(x) | p | g) + (0 + z | p | g)", "sratio"),
    ("r ~ x + (cs(1) | g) + (cs(0 + z) || mm(g, h))", "acat"),
    ("r ~ x + (cs(1) | g)", "cumulative"),
    (f"y ~ x + (1 | {T})", "gaussian"),
    (f"y ~ x + (1 | {T}) + (1 | b)", "gaussian"),
    (f"n ~ x + (x | {T}) + (0 + z | {T})", "poisson"),
    ('r ~ x + (1 | gr(g, by = b, dist = "student"))', "cumulative"),
]


def effects(draws, coef):
    """Draws x rows."""
    return draws[[f"r_g[{level},{coef}]" for level in D.g]].to_numpy()


@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_tuned_and_textbook_programs_have_one_density(formula, family):
    model = Model(formula, D, family)
    assert_stan_matches_numpy(Model(formula, D, family, reformulate=False), radius=0.05)
    tuned, textbook = interpreted(Program(model, tuned=True)), interpreted(Program(model))
    assert tuned.n_unconstrained == textbook.n_unconstrained
    assert sorted(tuned.constrained_names) == sorted(textbook.constrained_names)
    assert_stan_matches_numpy(model, radius=0.05, generated=())


@pytest.mark.parametrize("formula", [f"y ~ x + (1 | {T}) + (1 | h)", f"y ~ me(x, e) + (1 | {T})"])
def test_reformulations_keep_the_heavy_tails(formula):
    priors = prior("constant(2)", class_="df") + prior("constant(0.1)", class_="sd")
    data = pd.concat([D] * 2).assign(e=0.3)
    data["y"] += 3 * (data.g == "a")
    fits = [quick_fit(formula, data, prior=priors, reformulate=tuned, iter=500) for tuned in (True, False)]
    assert fits[0].reformulations
    tuned, textbook = (fit.as_draws_df()["r_g[a,Intercept]"].mean() for fit in fits)
    # Normal effects of that scale would be shrunk to under 1.
    assert tuned == pytest.approx(textbook, abs=0.1) and tuned > 2


def test_a_monotonic_slope_shares_the_population_steps():
    fit = scattered_fit(Model("y ~ mo(o) + (mo(o) | g)", D))
    d = fit.as_draws_df()
    heights = 3 * np.cumsum(np.c_[np.zeros(len(d)), d.filter(like="simo_moo1")], axis=1)[:, D.o]
    slopes = d[["bsp_moo"]].to_numpy() + effects(d, "moo")
    np.testing.assert_allclose(
        fit.posterior_epred(), d[["b_Intercept"]].to_numpy() + effects(d, "Intercept") + slopes * heights
    )
    assert "cor_g__Intercept__moo" in d
    without = fit.posterior_epred(re_formula="~(1 | g)")
    np.testing.assert_allclose(fit.posterior_epred() - without, effects(d, "moo") * heights, atol=1e-12)
    np.testing.assert_allclose(fit.coef(summary=False)["g"][:, 0, 1], slopes[:, 0])


def test_effects_at_each_threshold():
    fit = scattered_fit(Model("r ~ x + (cs(x) | g)", D, "sratio"))
    d = fit.as_draws_df()
    slope = d[["b_x"]].to_numpy() + effects(d, "x[1]")
    threshold = d[["b_Intercept[1]"]].to_numpy() - effects(d, "Intercept[1]")
    np.testing.assert_allclose(
        fit.posterior_epred()[..., 0], special.expit(threshold - slope * D.x.to_numpy())
    )
    table = fit.coef()["g"].loc["a", "Estimate"]
    assert list(table.index) == [f"{name}[{k}]" for name in ("Intercept", "x") for k in (1, 2, 3)]
    assert table[["Intercept[1]", "x[1]"]].tolist() == pytest.approx(
        [threshold[:, 0].mean(), slope[:, 0].mean()]
    )
    assert fit.posterior_linpred(re_formula="~0").shape == (20, 72, 3)
    new = fit.posterior_epred({"x": [1], "g": ["new"]}, allow_new_levels=True, sample_new_levels="gaussian")
    np.testing.assert_allclose(new.sum(axis=-1), 1)


def test_coef_adds_a_varying_slope_to_each_thresholds():
    fit = scattered_fit(Model("r ~ cs(x) + (0 + x | g)", D, "sratio"))
    d = fit.as_draws_df()
    assert fit.coef()["g"].loc[("b", "x[2]"), "Estimate"] == pytest.approx(
        (d["bcs_x[2]"] + d["r_g[b,x]"]).mean()
    )


def test_old_and_new_levels_follow_students_t():
    priors = prior("constant(3)", class_="df") + prior("constant(2)", class_="sd")
    priors += prior("constant(0)", class_="Intercept")
    fit = quick_fit(f"y ~ (1 | {T})", D, prior=priors, sample_prior="only", iter=2000)
    options = {"allow_new_levels": True, "sample_new_levels": "gaussian", "seed": 1}
    for drawn in (fit.ranef(summary=False)["g"], fit.posterior_epred({"g": list("uvwxyz")}, **options)):
        assert np.mean(np.abs(drawn) > stats.t(3, 0, 2).isf(0.05)) == pytest.approx(0.1, abs=0.015)


def test_the_degrees_of_freedom_keep_their_prior_and_are_shared():
    formula = bf(f"y | weights(w) ~ (1 | {T})", f"sigma ~ 0 + (1 | {T})")
    priors = prior("gamma(20, 3)", class_="df", group="g") + prior(
        "normal(0, 0.1)", class_="sd", dpar="sigma"
    )
    fit = quick_fit(formula, D.assign(w=1e-9), prior=priors, iter=2000)
    assert [name for name in fit.variables() if name.startswith("df")] == ["df_g"]
    assert fit.as_draws_df().df_g.mean() == pytest.approx(20 / 3, abs=0.2)
    # Under such weights the likelihood is one.
    assert fit.bridge_sampler().logml == pytest.approx(0, abs=0.1)


def test_sum_to_zero_thresholds():
    family = stanreg.cumulative(threshold="sum_to_zero")
    model = Model("r ~ x + (1 | g)", D.assign(x=D.x + 5), family)
    assert_stan_matches_numpy(model, generated=())
    stan = interpreted(Program(model, tuned=True))
    assert np.isfinite(stan.log_prob_grad(random_points(stan)[0])[0])
    fit = scattered_fit(model)
    d = fit.as_draws_df()
    np.testing.assert_allclose(d.filter(like="b_Intercept").sum(axis=1), 0, atol=1e-12)
    assert_stan_matches_numpy(Model("r | thres(gr = b) ~ x", D, stanreg.sratio(threshold="sum_to_zero")))
    with pytest.raises(stanreg.ImproperPosteriorError, match="sum-to-zero"):
        Model("r ~ x", D, family, prior=prior("", class_="Intercept"))


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ (mo(o) | g)", "gaussian", "outside the group-level term too"),
        ("y ~ mo(o) + (mo(o):x | g)", "gaussian", "outside the group-level term too"),
        ("y ~ (cs(x) | g)", "gaussian", "ordinal family"),
        ("r ~ (x + cs(1) | g)", "acat", "Write two terms"),
    ],
)
def test_refusals(formula, family, message):
    with pytest.raises(FormulaError, match=message):
        Model(formula, D, family)
