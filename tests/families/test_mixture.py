"""Mixtures and latent classes: their likelihood, in Stan and in NumPy, against SciPy."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stanreg
from stanreg import Model, bf, mixture, prior
from stanreg.model.program import Program
from tests.families.recipes import NAMES, recipe
from tests.support import (
    assert_stan_matches_numpy,
    at_points,
    interpreted,
    quick_fit,
    random_points,
    scattered_fit,
)

WIDE = prior("normal(0, 2)")
CHOICE = stanreg.choice("task", "what")
NESTED = stanreg.choice("task", "what", nests={"ab": ["a", "b"]})


def table(rows=36):
    rng = np.random.default_rng(3)
    n = np.arange(rows)
    d = pd.DataFrame(
        {"x": rng.normal(size=rows), "y": rng.gamma(3, 0.5, rows), "k": rng.integers(0, 5, rows)}
    )
    d = d.assign(who=np.array(list("pqrs"))[n // 3 % 4], task=n // 3, what=np.tile(list("abc"), rows // 3))
    d = d.assign(z=d.who.map(dict(zip("pqrs", [-1, 0.2, 0.5, 1.5], strict=True))), c=n % 3 - 1, u=d.y / 9)
    rank = pd.Series(rng.random(rows)).groupby(d.task).rank()
    return d.assign(
        w=d.z + 2, place=rank, picked=rank == 1, label=rng.choice(list("abc"), rows), rest=4 - d.k
    )


D = table()
MODELS = {
    "three families": (["y ~ x"], mixture("gaussian", "student", "lognormal")),
    "positive": (["y ~ x", "shape1 ~ x"], mixture(stanreg.Gamma("log"), "exponential", "weibull")),
    "predicted spreads": (["y ~ x", "sigma1 ~ x", "nu2 ~ x"], mixture("student", nmix=2)),
    "predicted shares": (["y ~ 1", "theta1 ~ x", "theta3 ~ z"], mixture("gaussian", nmix=3)),
    "groups": (["y ~ x + (1 | who)", "theta2 ~ (1 | who)"], mixture("gaussian", nmix=2)),
    "bounded": (["y | cens(c) + trunc(lb = 0, ub = 9) + weights(w) ~ x"], mixture("gaussian", "lognormal")),
    "late entry": (["y | trunc(lb = y / 2) ~ x", "theta2 ~ x"], mixture("lognormal", nmix=2)),
    "bounded classes": (["y | trunc(ub = 9) ~ x"], mixture("lognormal", nmix=2, gr="who")),
    "known errors": (["y | se(w, sigma = TRUE) ~ x"], mixture("gaussian", "student")),
    "counts": (["k | rate(w) ~ x"], mixture("poisson", "negbinomial")),
    "zeros": (["k | trunc(ub = 6) ~ x"], mixture("hurdle_poisson", "zero_inflated_poisson", "poisson")),
    "trials": (["k | trials(4) ~ x"], mixture("binomial", "beta_binomial")),
    "ordinal": (["k ~ x"], mixture("cumulative", "cumulative", "sratio", gr="who")),
    "binary classes": (["picked | weights(w) ~ x", "theta2 ~ z"], mixture("bernoulli", nmix=2, gr="who")),
    "categorical classes": (["label ~ x"], mixture("categorical", nmix=2, gr="who")),
    "multinomial": (["cbind(k, rest) | trials(4) ~ x"], mixture("multinomial", nmix=2)),
    "choices": (["picked ~ x"], mixture(CHOICE, nmix=2)),
    "choice classes": (["picked | weights(w) ~ x", "theta2 ~ z"], mixture(CHOICE, nmix=2, gr="who")),
    "nested classes": (["picked ~ x"], mixture(NESTED, nmix=2, gr="who")),
    "ranked classes": (["place ~ x"], mixture(stanreg.choice("task", "what", ranked=True), nmix=2, gr="who")),
    "two responses": (["mvbind(y, u) ~ x"], mixture("gaussian", nmix=2)),
}  # fmt: skip


def model(name, data=D):
    formulas, family = MODELS[name]
    return Model(
        bf(*formulas), data, family, prior=() if name in ("two responses", "predicted shares") else WIDE
    )


def line(fit, name, x=D.x):
    """Draws x rows of a predictor."""
    own = [
        fit.draws[key][:, None] if key in fit.draws else 0
        for key in (f"b_{name}_Intercept", f"b_{name}_{x.name}")
    ]
    return own[0] + own[1] * x.to_numpy()


def steady(fit, name):
    return fit.draws[name][:, None]


@pytest.mark.parametrize("name", MODELS)
def test_stan_and_numpy_have_the_same_likelihood(name):
    assert_stan_matches_numpy(model(name))


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"cox", "logistic_normal"}))
def test_every_family_has_latent_classes(name):
    formula, data, family = recipe(name, rows=24)
    data = data.assign(person=np.arange(len(data)) // 12)
    assert_stan_matches_numpy(
        Model(formula, data, mixture(family, nmix=2, gr="person"), prior=WIDE), generated=()
    )


@pytest.mark.filterwarnings("ignore:stanli")
@pytest.mark.parametrize("name", ["bounded", "ordinal", "multinomial", "nested classes", "ranked classes"])
def test_stan_and_numpy_draw_alike(name):
    program = Program(given := model(name), generated="y_rep")
    stan = interpreted(program)
    fit, found = at_points(program, stan, random_points(stan, 1, radius=1.5).repeat(400, axis=0))
    ours = fit.posterior_predict(seed=1) + bool(given.responses[0].family.intercept == "thresholds")
    error = np.sqrt(2 * ours.var(axis=0) / 400)
    assert (np.abs(found["y_rep"].mean(axis=0) - ours.mean(axis=0)) <= 4.5 * error + 0.02).all()


def test_density_mean_and_membership_of_three_families():
    fit = scattered_fit(model("three families"))
    laws = [
        stats.norm(line(fit, "mu1"), steady(fit, "sigma1")),
        stats.t(steady(fit, "nu2"), line(fit, "mu2"), steady(fit, "sigma2")),
        stats.lognorm(steady(fit, "sigma3"), scale=np.exp(line(fit, "mu3"))),
    ]
    shares = [steady(fit, f"theta{k}") for k in (1, 2, 3)]
    joint = np.array([share * law.pdf(D.y) for share, law in zip(shares, laws, strict=True)])
    np.testing.assert_allclose(fit.log_lik(), np.log(joint.sum(axis=0)))
    np.testing.assert_allclose(
        fit.posterior_epred(), sum(map(np.multiply, shares, (law.mean() for law in laws)))
    )
    membership = np.moveaxis(joint / joint.sum(axis=0), 0, -1)
    np.testing.assert_allclose(fit.pp_mixture(summary=False), membership)
    np.testing.assert_allclose(fit.pp_mixture(summary=False, log=True), np.log(membership), atol=1e-12)
    np.testing.assert_allclose(fit.pp_mixture()["Estimate"].unstack(), membership.mean(axis=0))


def test_predicted_shares_are_a_softmax_against_the_one_without_a_formula():
    fit = scattered_fit(model("predicted shares"))
    logits = np.array([line(fit, "theta1"), 0 * line(fit, "theta1"), line(fit, "theta3", D.z)])
    shares = special.softmax(logits, axis=0)
    densities = [stats.norm.pdf(D.y, line(fit, f"mu{k}"), steady(fit, f"sigma{k}")) for k in (1, 2, 3)]
    np.testing.assert_allclose(fit.log_lik(), np.log((shares * densities).sum(axis=0)))
    np.testing.assert_allclose(fit.posterior_epred(dpar="theta2"), shares[1])
    np.testing.assert_allclose(fit.posterior_linpred(dpar="theta3"), logits[2])


def test_the_whole_is_censored_truncated_and_weighted():
    fit, y, total, survival = scattered_fit(model("bounded")), D.y.to_numpy(), 0, 0
    laws = {
        "theta1": stats.norm(line(fit, "mu1"), steady(fit, "sigma1")),
        "theta2": stats.lognorm(steady(fit, "sigma2"), scale=np.exp(line(fit, "mu2"))),
    }
    mass = sum(steady(fit, share) * (law.cdf(9) - law.cdf(0)) for share, law in laws.items())
    for share, law in laws.items():
        scale = steady(fit, share) / mass
        total += scale * np.choose(D.c + 1, [law.cdf(y) - law.cdf(0), law.pdf(y), law.cdf(9) - law.cdf(y)])
        survival += scale * (law.cdf(9) - law.cdf(np.linspace(0, 2, 401)[:, None, None]))
    np.testing.assert_allclose(fit.log_lik(), D.w.to_numpy() * np.log(total))
    for kind, expected in (("survival", survival[-1]), ("rmst", np.trapezoid(survival, dx=0.005, axis=0))):
        found = fit.survival_curves(D.head(3), times=[2], type=kind)["estimate"]
        np.testing.assert_allclose(found, np.median(expected, axis=0)[:3], rtol=1e-4)
    assert 0 < fit.posterior_predict(seed=1).min() < fit.posterior_predict(seed=1).max() < 9


def test_means_and_draws_are_those_of_the_truncated_whole():
    data = pd.DataFrame({"t": [2.0, 5.0], "entry": [0.5, 3.0]})
    given = Model("t | trunc(lb = entry) ~ 1", data, mixture("lognormal", nmix=2))
    values = {
        "b_mu1_Intercept": 0,
        "b_mu2_Intercept": 2,
        "sigma1": 0.6,
        "sigma2": 0.4,
        "theta1": 0.7,
        "theta2": 0.3,
    }
    fit = given.from_draws(pd.DataFrame(values, range(4000)))
    rng = np.random.default_rng(0)
    early = rng.random(1_000_000) < 0.7
    population = rng.lognormal(np.where(early, 0, 2), np.where(early, 0.6, 0.4))
    seen = [population[population > entry] for entry in data.entry]
    np.testing.assert_allclose(fit.posterior_epred(ndraws=1)[0], [times.mean() for times in seen], rtol=0.005)
    beyond = [np.mean(times > 4) for times in seen]
    np.testing.assert_allclose((fit.posterior_predict(seed=1) > 4).mean(axis=0), beyond, atol=0.025)
    np.testing.assert_allclose(fit.survival_curves(data, times=4)["estimate"], beyond, atol=0.003)
    np.testing.assert_allclose(fit.posterior_epred(dpar="theta1", ndraws=1), 0.7)


def test_delayed_entry_recovers_the_survival_of_the_population():
    rng = np.random.default_rng(2)
    times = rng.lognormal(rng.choice([0, 2.2], 700), 0.4)
    data = pd.DataFrame({"t": times, "entry": rng.uniform(0, 3, 700)}).query("t > entry")
    fit = quick_fit("t | trunc(lb = entry) ~ 1", data, mixture("lognormal", nmix=2))
    curve = fit.survival_curves(pd.DataFrame({"entry": [0]}), times=3).iloc[0]
    assert curve["conf_low"] < 0.5 < curve["conf_high"] < 0.62  # Of the rows that were seen, 0.73 outlive 3.


def test_the_rows_of_a_latent_class_are_truncated_given_their_class():
    fit = scattered_fit(model("bounded classes"))
    total = 0
    for k in (1, 2):
        law = stats.lognorm(steady(fit, f"sigma{k}"), scale=np.exp(line(fit, f"mu{k}")))
        by_person = pd.DataFrame((law.pdf(D.y) / law.cdf(9)).T).groupby(D.who.to_numpy(), sort=False).prod()
        total += steady(fit, f"theta{k}") * by_person.to_numpy().T
    np.testing.assert_allclose(fit.log_lik(), np.log(total))


def test_fixed_shares_are_scaled_to_one():
    given = Model(bf("k ~ x", theta1=1, theta2=3), D, mixture("poisson", nmix=2))
    assert_stan_matches_numpy(given)
    fit = scattered_fit(given)
    first, second = (stats.poisson.pmf(D.k, np.exp(line(fit, name))) for name in ("mu1", "mu2"))
    np.testing.assert_allclose(fit.log_lik(), np.log(0.25 * first + 0.75 * second))
    assert set(fit.draws["theta2"]) == {0.75}


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_components_can_share_a_parameter(tmp_path):
    given = Model(bf("y ~ x", sigma2="sigma1"), D, mixture("gaussian", nmix=3))
    assert_stan_matches_numpy(given)
    assert given.classes[0].exchangeable == [[0, 1]]
    fit = stanreg.load(scattered_fit(given).save(tmp_path / "fit.stanreg"))
    densities = [
        steady(fit, f"theta{k}") * stats.norm.pdf(D.y, line(fit, f"mu{k}"), steady(fit, sigma))
        for k, sigma in enumerate(["sigma1", "sigma1", "sigma3"], 1)
    ]
    np.testing.assert_allclose(fit.log_lik(), np.log(sum(densities)))
    assert (
        "sigma2"
        not in quick_fit("y ~ 1", D, TWO, iter=20).update(bf("y ~ x", sigma2="sigma1")).update(". ~ 1").draws
    )


def test_one_class_is_the_baseline_that_is_scored_by_person():
    one, two = (scattered_fit(Model("k ~ x", D, mixture("poisson", nmix=k, gr="who"))) for k in (1, 2))
    by_row = pd.DataFrame(stats.poisson.logpmf(D.k, np.exp(line(one, "mu1"))).T)
    np.testing.assert_allclose(one.log_lik(), by_row.groupby(D.who).sum().T)
    assert_stan_matches_numpy(one.model)
    with pytest.raises(stanreg.DataError, match="nmix=1"), warnings.catch_warnings(action="ignore"):
        stanreg.loo_compare(two, scattered_fit(Model("k ~ x", D, "poisson")))


@pytest.mark.filterwarnings("ignore:The coefficient of")
def test_a_persons_willingness_to_pay_follows_the_membership():
    fit = scattered_fit(Model("picked ~ x + y", D, mixture(CHOICE, nmix=2, gr="who")))
    ratios = np.transpose([-fit.draws[f"b_mu{k}_y"] / fit.draws[f"b_mu{k}_x"] for k in (1, 2)])
    expected = np.median((fit.pp_mixture(summary=False) * ratios[:, None]).sum(axis=2), axis=0)
    found = fit.wtp("x", by="who")
    assert found["who"].tolist() == list("pqrs")
    np.testing.assert_allclose(found["estimate"], expected)


def test_a_person_is_one_observation_of_a_latent_class_logit():
    shuffled = D.sample(frac=1, random_state=1)
    fit = scattered_fit(model("choice classes", shuffled))
    joint, people = [], ["p", "q", "r", "s"]
    second = special.expit(line(fit, "theta2", D.z))
    chances = [
        special.softmax(line(fit, name).reshape(-1, 12, 3), axis=2).reshape(-1, 36) for name in ("mu1", "mu2")
    ]
    for share, chance in zip((1 - second, second), chances, strict=True):
        picks = [(D.who == who) & D.picked for who in people]
        joint.append(np.transpose([share[:, own][:, 0] * chance[:, own].prod(axis=1) for own in picks]))
    order = [people.index(who) for who in shuffled.who.unique()]
    weights = D.groupby("who").w.first().to_numpy()
    np.testing.assert_allclose(fit.log_lik(), (weights * np.log(sum(joint)))[:, order])
    found = fit.pp_mixture()["Estimate"].unstack().loc[people, "P(K = 2 | Y)"]
    np.testing.assert_allclose(found, (joint[1] / sum(joint)).mean(axis=0))
    expected = (1 - second) * chances[0] + second * chances[1]
    np.testing.assert_allclose(fit.posterior_epred(D.drop(columns="who")), expected)
    np.testing.assert_allclose(fit.predict_proba(D), expected.mean(axis=0).reshape(12, 3))


def test_the_rows_of_a_person_are_drawn_from_one_class():
    given = Model("y ~ 1", D, mixture("gaussian", nmix=2, gr="who", order="none"))
    values = {
        "b_mu1_Intercept": -9,
        "b_mu2_Intercept": 9,
        "sigma1": 1,
        "sigma2": 1,
        "theta1": 0.2,
        "theta2": 0.8,
    }
    fit = given.from_draws(pd.DataFrame([values] * 1000))
    program = Program(given, generated="y_rep")
    stan = interpreted(program)
    point = stan.unconstrain(
        {"Intercept_mu1": -9, "Intercept_mu2": 9, "sigma1": 1, "sigma2": 1, "theta": np.array([0.2, 0.8])}
    )
    in_stan = at_points(program, stan, np.tile(point, (200, 1)))[1]["y_rep"]
    for sampled in (fit.posterior_predict(seed=1), in_stan):
        high = pd.DataFrame(sampled.T > 0).groupby(D.who).mean()
        assert high.isin([0, 1]).all(axis=None)
        assert high.mean(axis=None) == pytest.approx(0.8, abs=0.05)
        assert (high.loc["p"] != high.loc["q"]).mean() == pytest.approx(0.32, abs=0.1)
    strangers = fit.posterior_predict(D.drop(columns="who"), seed=1) > 0
    assert (strangers[:, 0] != strangers[:, 1]).mean() == pytest.approx(0.32, abs=0.05)


def test_a_gap_costs_a_person_only_that_row():
    fit, gappy = scattered_fit(model("categorical classes")), D.assign(x=D.x.mask(D.index == 1))
    np.testing.assert_allclose(fit.log_lik(gappy), fit.log_lik(D.drop(index=1)))
    assert np.isnan(fit.posterior_epred(gappy)).all(axis=(0, 2)).tolist() == (D.index == 1).tolist()
    assert fit.score(D)["elpd"] == pytest.approx(np.log(np.exp(fit.log_lik()).mean(axis=0)).sum())


def test_the_exported_program_keeps_the_intercepts_in_order():
    program = Program(Model("y ~ x", D, mixture("gaussian", nmix=3)))
    stan = interpreted(program)
    found = at_points(program, stan, random_points(stan, radius=2))[1]
    assert (np.diff([found[f"Intercept_mu{k}"] for k in (1, 2, 3)], axis=0) > 0).all()


TWO = mixture("gaussian", nmix=2)
REFUSED = {
    "two components or more": lambda: mixture("gaussian"),
    "nmix is a whole number": lambda: mixture("gaussian", "student", nmix=[1, 2, 3]),
    "the limit is 30": lambda: mixture("gaussian", nmix=10**9),
    "cannot join gaussian": lambda: mixture("gaussian", "poisson"),
    "cannot join hurdle_gamma": lambda: mixture("hurdle_gamma", "gaussian"),
    "cannot join cumulative": lambda: mixture("cumulative", "categorical"),
    "cannot be a component": lambda: mixture(TWO, "gaussian"),
    "cox.. cannot be": lambda: mixture("cox", nmix=2),
    "order": lambda: mixture("gaussian", nmix=2, order="sigma"),
    "needs one intercept": lambda: Model("y ~ 0 + x", D, mixture("gaussian", nmix=2, order="mu")),
    "needs positive numbers": lambda: Model("x ~ 1", D, mixture("gaussian", "lognormal")),
    "all but one": lambda: Model(bf("y ~ 1", "theta1 + theta2 ~ x"), D, TWO),
    "cannot be set equal": lambda: Model(bf("y ~ 1", mu2="sigma1"), D, TWO),
    "Fix all": lambda: Model(bf("y ~ 1", theta1=0.3), D, TWO),
    "cannot predict theta2": lambda: Model(
        bf("y ~ 1", "theta2 ~ x"), D, mixture("gaussian", nmix=2, gr="who")
    ),
    "differs between the rows": lambda: Model("y | weights(u) ~ 1", D, mixture("gaussian", nmix=2, gr="who")),
    "more than one what": lambda: Model("picked ~ x", D, mixture(CHOICE, nmix=2, gr="what")),
    "cancels": lambda: Model("picked ~ x + (1 | who)", D, mixture(CHOICE, nmix=2, gr="who")),
    "separated": lambda: Model("picked ~ I(place < 2)", D, mixture("bernoulli", nmix=2, gr="who")),
    "has no components": lambda: scattered_fit(Model("y ~ x", D)).pp_mixture(),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_their_cause(message):
    with pytest.raises(stanreg.StanregError, match=message):
        REFUSED[message]()
