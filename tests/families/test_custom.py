import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import CompileError, FamilyError, Model, bf, custom_family, prior, stanvar
from stanreg.engine.generate import generate
from stanreg.engine.job import Settings
from stanreg.families.registry import families
from stanreg.model.program import Program
from tests.support import (
    assert_stan_matches_numpy,
    at_points,
    exhaustive,
    interpreted,
    outside_data,
    quick_fit,
    random_points,
    scattered_fit,
)

CHAIN = """
vector chain_shares(real mu, real mub, real muc, int n_cat) {
  vector[n_cat] share;
  share[1] = inv_logit(mu);
  share[2] = inv_logit(-mu) * inv_logit(mub);
  share[3] = inv_logit(-mu) * inv_logit(-mub) * inv_logit(muc);
  share[4] = inv_logit(-mu) * inv_logit(-mub) * inv_logit(-muc);
  return share;
}
real chain_lpmf(int y, real mu, real mub, real muc, int n_cat) {
  return categorical_lpmf(y | chain_shares(mu, mub, muc, n_cat));
}
"""
NORMAL = "real bell_lpdf(real y, real mu, real sigma) { return normal_lpdf(y | mu, sigma); }"
NORMAL_RNG = "real bell_rng(real mu, real sigma) { return normal_rng(mu, sigma); }"
BETA_BINOMIAL = """real spread_lpmf(int y, real mu, real phi, int size) {
  return beta_binomial_lpmf(y | size, mu * phi, (1 - mu) * phi);
}"""


def functions(*code):
    return stanvar(scode="\n".join(code), block="functions")


def chain():
    family = custom_family("chain", ["mu", "mub", "muc"], type="int", vars="n_cat", specials="categorical")
    return {"family": family, "stanvars": functions(CHAIN) + stanvar(4, "n_cat", "int n_cat;")}


def bell(**options):
    return custom_family("bell", ["mu", "sigma"], ["identity", "log"], lb=[None, 0], **options)


def spread(var):
    return custom_family("spread", ["mu", "phi"], ["logit", "log"], "int", var, lb=0, ub=[1, None])


def scattered(model, count=20):
    fit = scattered_fit(model, count)
    fit._state.settings = Settings(backend="stanli")
    return fit


def parameter(fit, name, newdata=None):
    return fit.posterior_epred(newdata, dpar=name)


@pytest.fixture
def d():
    rng = np.random.default_rng(1)
    size = rng.integers(0, 9, 24)
    columns = {"x": rng.normal(size=24), "y": rng.normal(size=24), "w": rng.uniform(1, 2, 24)}
    return pd.DataFrame(columns | {"size": size, "k": rng.binomial(size, 0.4), "label": list("abcd") * 6})


@pytest.mark.parametrize(
    "backend", ["stanli", pytest.param("cmdstanpy", marks=[pytest.mark.cmdstan, exhaustive])]
)
@pytest.mark.filterwarnings("ignore:p_waic")
def test_a_density_alone_gives_the_published_waic(backend):
    priors = [
        prior("normal(0, 20)", kind, dpar=own) for kind in ("Intercept", "b") for own in ("", "mub", "muc")
    ]
    data = outside_data("CondLogistRegData1")
    fit = quick_fit("Y ~ 1 + X1 + X2", data, prior=priors, iter=1500, backend=backend, **chain())
    assert fit.waic().estimates.loc["waic", "Estimate"] == pytest.approx(461.5, abs=1.2)
    assert fit.fixef().loc["mub_X2", "Estimate"] == pytest.approx(-5.19, abs=0.1)
    np.testing.assert_allclose(fit.posterior_epred(ndraws=20).sum(axis=2), 1)


def test_categories_follow_from_the_density(d):
    model = Model("label ~ x", d, **chain())
    fit, new = scattered(model, 300), pd.DataFrame({"x": [-3, np.nan, 2]})
    a, b, c = (special.expit(parameter(fit, name, new)) for name in ("mu", "mub", "muc"))
    expected = np.stack([a, (1 - a) * b, (1 - a) * (1 - b) * c, (1 - a) * (1 - b) * (1 - c)], axis=-1)
    np.testing.assert_allclose(fit.posterior_epred(new), expected)
    assert (fit.posterior_predict(seed=1) == "b").mean() == pytest.approx(
        fit.posterior_epred()[..., 1].mean(), abs=0.02
    )
    assert "y_rep[n] = categorical_rng" in model.stancode("y_rep")


def test_priors_are_those_of_brms(d):
    table = Model("label ~ x", d, **chain()).default_prior().query("`class` == 'Intercept'")
    assert dict(zip(table.dpar, table.prior, strict=True)) == {
        "": "student_t(3, 0, 2.5)",
        "mub": "",
        "muc": "",
    }
    model = Model("label ~ x", d, prior=prior("normal(0, 7)"), **chain())
    assert {slot.dpar for slot, one in model.assigned.items() if one.text == "normal(0, 7)"} == {"mu"}
    table = stanreg.default_prior("k | vint(size) ~ x", d, spread("vint1[n]"))
    assert table.set_index("class").prior["phi"] == "gamma(0.01, 0.01)"


@pytest.mark.parametrize(("addition", "var"), [("vint(size)", "vint1[n]"), ("trials(size)", "trials[n]")])
def test_additions_reach_the_density(d, addition, var):
    formula = bf(f"k | {addition} + weights(w) ~ x", "phi ~ x")
    fit = scattered(Model(formula, d, spread(var), stanvars=functions(BETA_BINOMIAL)), 200)
    mu, phi = parameter(fit, "mu"), parameter(fit, "phi")
    law = stats.betabinom(d["size"].to_numpy(), mu * phi, (1 - mu) * phi)
    np.testing.assert_allclose(fit.log_lik(), d.w.to_numpy() * law.logpmf(d.k), atol=1e-10)
    if var == "vint1[n]":
        with pytest.raises(FamilyError, match="posterior_epred="):
            fit.fitted()
    else:
        np.testing.assert_allclose(fit.posterior_epred(), law.mean(), atol=1e-10)
        assert fit.posterior_predict(seed=1).mean() == pytest.approx(law.mean().mean(), abs=0.1)


def test_a_stanvar_by_row_serves_only_the_fitted_rows(d):
    stanvars = functions(BETA_BINOMIAL) + stanvar(d["size"], "size")
    fit = scattered(Model("k ~ x", d, spread("size[n]"), stanvars=stanvars))
    mu, phi = parameter(fit, "mu"), parameter(fit, "phi")
    np.testing.assert_allclose(
        fit.log_lik(), stats.betabinom.logpmf(d.k, d["size"], mu * phi, (1 - mu) * phi), atol=1e-10
    )
    with pytest.raises(FamilyError, match="new data"):
        fit.log_lik(d.iloc[::-1])
    with pytest.raises(FamilyError, match="each of the 23 rows"):
        Model("k ~ x", d.iloc[1:], spread("size[n]"), stanvars=stanvars).stancode()


def test_vars_may_be_transformed_data_and_parameters(d):
    stanvars = [
        functions(
            "real t_lpdf(real y, real mu, real df, vector s) { return student_t_lpdf(y | df, mu, s[2]); }"
        ),
        stanvar(2.5, "half"),
        stanvar(scode="real df = 2 * half;", block="tdata"),
        stanvar(scode="vector<lower=0>[2] s;", block="parameters"),
    ]
    model = Model("y ~ x", d, custom_family("t", vars=["df", "s"]), stanvars=stanvars)
    fit = scattered(model)
    np.testing.assert_allclose(
        fit.log_lik(), stats.t.logpdf(d.y, 5, parameter(fit, "mu"), fit.draws["s[2]"][:, None])
    )


def test_a_density_of_all_rows_at_once(d):
    def fit(body):
        code = f"real bell_lpdf(vector y, vector mu, real sigma, array[] real shift) {{ return {body}; }}"
        return scattered(
            Model("y | vreal(w) ~ x", d, bell(vars="vreal1", loop=False), stanvars=functions(code))
        )

    plain = fit("normal_lpdf(y | mu + to_vector(shift), sigma)")
    expected = stats.norm.logpdf(d.y, parameter(plain, "mu") + d.w.to_numpy(), parameter(plain, "sigma"))
    np.testing.assert_allclose(plain.log_lik(), expected)
    with pytest.raises(FamilyError, match="not the sum"):
        fit("normal_lpdf(y | mu + mean(shift), sigma)").log_lik()


def test_the_programs_agree_with_the_callable(d):
    family = bell(log_lik=lambda y, p: stats.norm.logpdf(y, p["mu"], p["sigma"]))
    assert_stan_matches_numpy(
        Model(bf("y | weights(w) ~ x", "sigma ~ x"), d, family, stanvars=functions(NORMAL))
    )


def test_new_responses_from_the_users_rng(d):
    fit = scattered(Model("y ~ x", d, bell(), stanvars=functions(NORMAL, NORMAL_RNG)), 100)
    drawn = fit.posterior_predict(seed=1)
    assert (
        stats.kstest(((drawn - parameter(fit, "mu")) / parameter(fit, "sigma")).ravel(), "norm").pvalue > 0.01
    )
    np.testing.assert_array_equal(drawn, fit.posterior_predict(seed=1))
    assert (drawn != fit.posterior_predict(seed=2)).all()


def test_censoring_and_truncation(d):
    tails = [NORMAL.replace("lpdf", suffix) for suffix in ("lcdf", "lccdf")]
    d = d.assign(y=d.y.abs(), c=[0, 1] * 12)
    model = Model(
        "y | cens(c) + trunc(lb = 0) ~ x", d, bell(), stanvars=functions(NORMAL, NORMAL_RNG, *tails)
    )
    fit = scattered(model, 100)
    fit.draws.values[fit.draws.names.get_loc("sigma"), ::2] *= 5
    mu, sigma = parameter(fit, "mu"), parameter(fit, "sigma")
    law = stats.truncnorm(-mu / sigma, np.inf, mu, sigma)
    np.testing.assert_allclose(fit.log_lik(), np.where(d.c, law.logsf(d.y), law.logpdf(d.y)), atol=1e-9)
    assert stats.kstest(law.cdf(fit.posterior_predict(seed=1)).ravel(), "uniform").pvalue > 0.01
    program = Program(model, generated="log_lik")
    stan = interpreted(program)
    fit, variables = at_points(program, stan, random_points(stan))
    np.testing.assert_allclose(variables["log_lik"], fit.log_lik(backend="stanli"))


def test_a_saved_fit_needs_only_its_callables_again(d, tmp_path):
    family = bell(posterior_epred=lambda p: p["mu"] + 1, posterior_predict=lambda p, rng: rng.normal(p["mu"]))
    fit = scattered(Model("y ~ x", d, family, stanvars=functions(NORMAL)))
    bare = stanreg.load(fit.save(tmp_path / "fit.stanreg"))
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(bare.log_lik).result(), fit.log_lik())
    with pytest.raises(FamilyError, match=r"bell_rng.*load\(path, family=\)"):
        bare.predict()
    whole = stanreg.load(tmp_path / "fit.stanreg", family=family)
    np.testing.assert_allclose(whole.posterior_epred(), parameter(fit, "mu") + 1)
    np.testing.assert_array_equal(whole.posterior_predict(seed=1), fit.posterior_predict(seed=1))
    assert not {"bell", "custom"} & set(families())
    assert b"bell" in pickle.dumps(bare.model)


def test_wrong_answers_from_the_users_code_are_refused(d):
    with pytest.raises(FamilyError, match=r"shape \(20, 24\)"):
        scattered(
            Model("y ~ x", d, bell(posterior_epred=lambda p: p["mu"].T), stanvars=functions(NORMAL))
        ).fitted()
    with pytest.raises(FamilyError, match="3 categories sum to"):
        scattered(Model("label ~ x", d[d.label != "d"], **chain())).fitted()
    family = custom_family("bell", ["mu", "sigma"], lb=[None, 0])
    draws = {"b_Intercept": [0], "b_sigma_Intercept": [-1]}
    with pytest.raises(FamilyError, match="rejects its arguments"):
        Model(bf("y ~ 1", "sigma ~ 1"), d, family, stanvars=functions(NORMAL)).from_draws(draws).log_lik(
            backend="stanli"
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a b"}, "Stan density"),
        ({"dpars": "m"}, "'mu'"),
        ({"dpars": ["mu", "b"]}, "already in use"),
        ({"links": ["log", "log"]}, "one for each"),
        ({"links": "logti"}, "logit"),
        ({"vars": "x); }"}, "Stan names"),
        ({"vars": "vint1"}, r"vint1\[n\]"),
        ({"specials": "categorical"}, "type='int'"),
        ({"lb": 1, "ub": 0}, "below"),
        ({"log_lik": "f"}, "Python function"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(stanreg.StanregError, match=message):
        custom_family(**{"name": "own"} | options)


def test_what_the_model_lacks_is_named(d):
    with pytest.raises(FamilyError, match=r"vint\(a\)"):
        Model("k ~ x", d, spread("vint1[n]"))
    with pytest.raises(FamilyError, match=r"bell_lpdf.*define 'bell_rng'"):
        quick_fit("y ~ x", d, bell(), stanvars=functions(NORMAL_RNG))
    with pytest.raises(FamilyError, match="bell_rng"):
        Model("y ~ x", d, bell(), stanvars=functions(NORMAL)).stancode("y_rep")


@pytest.mark.parametrize("backend", ["stanli", pytest.param("cmdstanpy", marks=pytest.mark.cmdstan)])
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nreal f(real a) {\n\n  return a +* 2;\n}", r"line 4 of stanvar 2.*\n +return a \+\* 2;"),
        ("real f(real a) {\n  return absent;\n}", r"(?s)line 2 of stanvar 2.*absent.*not in scope"),
        ("real f(real a) {\n  return a;", "at or before line 2 of stanvar 2"),
    ],
)
def test_a_stan_error_points_into_the_snippet(d, backend, code, message):
    with pytest.raises(CompileError, match=message):
        quick_fit("y ~ x", d, bell(), stanvars=functions(NORMAL) + functions(code), backend=backend)


def test_stanvars_add_data_parameters_and_generated_quantities(d):
    stanvars = [
        stanvar([2.0, 5.0], "steps"),
        stanvar(scode="real<lower=0> tau;", block="parameters"),
        stanvar(scode="tau ~ lognormal(log(0.01), 0.1);", block="model"),
        stanvar(scode="vector[2] change = steps * b[1];", block="genquant", position="end"),
    ]
    draws = quick_fit("y ~ x", d, prior=prior("normal(0, tau)"), stanvars=stanvars, iter=2000).as_draws_df()
    assert draws["tau"].mean() == pytest.approx(0.01, rel=0.05)
    assert draws["b_x"].std() == pytest.approx(0.01, rel=0.15)
    np.testing.assert_allclose(draws["change[2]"], 5 * draws["b_x"])


def test_exposed_functions(d):
    further = (
        "matrix outer(vector a, row_vector b) { return a * b; }\nint total(array[] int a) { return sum(a); }"
    )
    stanvars = functions(NORMAL, NORMAL_RNG, CHAIN, further)
    exposed = scattered(Model("y ~ x", d, stanvars=stanvars)).expose_functions()
    np.testing.assert_allclose(
        exposed["bell_lpdf"]([[0], [1]], [1, 2, 3], sigma=2), stats.norm.logpdf([[0], [1]], [1, 2, 3], 2)
    )
    np.testing.assert_allclose(exposed["chain_shares"](0, 0, 0, 4), [0.5, 0.25, 0.125, 0.125])
    np.testing.assert_array_equal(exposed["outer"]([1, 2], [3, 4, 5]), np.outer([1, 2], [3, 4, 5]))
    assert exposed["total"]([[1, 2], [3, 4]]).tolist() == [3, 7]
    assert exposed["bell_rng"](np.zeros(500), 2, seed=1).std() == pytest.approx(2, rel=0.1)
    for arguments in ((0, 0, 0), (0, 0, 0, 4.5)):
        with pytest.raises(stanreg.ArgumentError, match="n_cat"):
            exposed["chain_shares"](*arguments)


def test_truncated_draws_never_mix_up_the_users_parameters(d):
    code = [text.replace("real sigma", "real s").replace("sigma", "s") for text in (NORMAL, NORMAL_RNG)]
    tails = [code[0].replace("lpdf", suffix) for suffix in ("lcdf", "lccdf")]
    stanvars = functions(*code, *tails) + stanvar(scode="real<lower=0> s;", block="parameters")
    family = custom_family("bell", vars="s")
    fit = scattered(Model("y | trunc(lb = 0) ~ x", d.assign(y=d.y.abs()), family, stanvars=stanvars))
    with pytest.raises(FamilyError, match="Make them dpars"):
        fit.posterior_predict(seed=1)


@pytest.mark.filterwarnings("error")
def test_effects_and_checks_run_on_the_fits_own_backend(d, monkeypatch):
    def uncompiled(*arguments):
        assert arguments[-1] == "stanli"
        return generate(*arguments)

    monkeypatch.setattr("stanreg.engine.generate.generate", uncompiled)
    fit = scattered(Model("k | trials(size) ~ x", d, spread("trials[n]"), stanvars=functions(BETA_BINOMIAL)))
    mu, after = parameter(fit, "mu"), parameter(fit, "mu", d.assign(x=d.x + 1))
    size = d["size"].to_numpy()
    slope = np.average(mu * (1 - mu), axis=1, weights=size) * fit.draws["b_x"]
    assert fit.avg_slopes(variables="x")["estimate"].item() == pytest.approx(np.median(slope), rel=1e-4)
    expected = np.where(size > 0, np.median(after - mu, axis=0), np.nan)
    np.testing.assert_allclose(fit.comparisons(variables="x")["estimate"], expected, atol=1e-9)
    assert fit.pp_check(ndraws=3).axes
