"""Priors that a program takes from its data, and the programs that models share."""

import numpy as np
import pytest
from scipy import stats

from stanreg import Model, bf, brm, prior
from stanreg.codegen.render import render
from stanreg.engine.job import Settings
from stanreg.inference.sampling import prepared
from stanreg.model.program import Program
from tests.support import at_points, interpreted, random_points

ANYWHERE = {
    "normal(0.3, 2)": stats.norm(0.3, 2),
    "std_normal()": stats.norm(),
    "student_t(4, 0.3, 2)": stats.t(4, 0.3, 2),
    "cauchy(0.3, 2)": stats.cauchy(0.3, 2),
    "logistic(0.3, 2)": stats.logistic(0.3, 2),
    "double_exponential(0.3, 2)": stats.laplace(0.3, 2),
}
POSITIVE = {
    "exponential(3)": stats.expon(scale=1 / 3),
    "gamma(2.5, 3)": stats.gamma(2.5, scale=1 / 3),
    "lognormal(0.3, 2)": stats.lognorm(2, scale=np.exp(0.3)),
    "inv_gamma(2.5, 3)": stats.invgamma(2.5, scale=3),
}
BOUNDED = {"beta(2.5, 3)": stats.beta(2.5, 3), "uniform(0, 3)": stats.uniform(0, 3)}
LAWS = ANYWHERE | POSITIVE | BOUNDED
#: Starts by name rule out whitened coordinates.
NAMED = {"init": {"Intercept": 0}}


def text(formula, data, family, priors=None, **settings):
    model = Model(formula, data, family, prior=priors)
    return prepared(model, Settings(backend="cmdstanpy", **settings)).job.code


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(
    ("formula", "family", "where", "name"),
    [
        ("y ~ x + z", "gaussian", {"class_": "sigma"}, "sigma"),
        ("y ~ x + z", "gaussian", {"coef": "z"}, "b_z"),
        ("c ~ x + z", "categorical", {"coef": "x", "dpar": "muq"}, "b_muq_x"),
    ],
)
def test_a_common_prior_has_scipys_density(sim, law, formula, family, where, name):
    model = Model(formula, sim, family, prior=prior(law, **where))
    program = Program(model, generic=True)
    places = program.data["prior_ends"]
    # The same program and coordinates with that one prior flat.
    flat = {"b_normal_2": np.full_like(program.data["b_normal_2"], 1e12)}
    own = [one for one in program.declared if one.common is not None]
    at = next(k for k, one in enumerate(own) if name in one.parameter.names)
    laws = program.data["prior_laws"].copy()
    laws[places[at] : places[at + 1]] = 0
    stan, without = interpreted(program), interpreted(program, prior_laws=laws, **flat)
    points = random_points(stan)
    found = np.array([stan.log_prob_grad(q)[0] - without.log_prob_grad(q)[0] for q in points])
    expected = LAWS[law].logpdf(at_points(program, stan, points)[0].as_draws_df()[name].to_numpy())
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-8)


@pytest.mark.parametrize("settings", [{}, NAMED], ids=["whitened", "textbook"])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_priors_and_bars_share_a_program(sim, response, family, settings):
    changes = [
        ("||", None),
        ("|", [prior("cauchy(0, 1)"), prior("exponential(2)", "sd"), prior("lkj(2)", "cor")]),
        ("||", [prior("normal(0, 1)"), prior("gamma(2, 2)", "sd"), prior("logistic(0, 3)", "Intercept")]),
        ("|", [prior("lognormal(0, 1)", "sd", coef="x", group="g")]),
    ]
    texts = {text(f"{response} ~ x + (x {bar} g)", sim, family, own, **settings) for bar, own in changes}
    assert len(texts) == 1


def test_a_rare_prior_still_gets_its_statement(sim):
    assert "~ weibull(" in text("y ~ x", sim, "gaussian", prior("weibull(2, 1)", "sigma"))


@pytest.mark.cmdstan
@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_one_textbook_program_fits_both_bars(sim):
    options = {"chains": 2, "iter": 1000, "seed": 1, "silent": True, **NAMED}
    for bar in ("|", "||"):
        compiled, reference = (
            brm(f"count ~ x + (x {bar} g)", sim, "poisson", backend=backend, **options).as_draws_df()
            for backend in ("cmdstanpy", "stanli")
        )
        assert list(compiled) == list(reference)
        names = [name for name in compiled if name.startswith(("b_", "sd_", "cor_"))]
        assert len(names) == (5 if bar == "|" else 4)
        assert ((compiled[names].mean() - reference[names].mean()).abs() < 0.4 * reference[names].std()).all()


def test_gaussian_groups_share_a_program_whatever_their_offset_and_slopes(sim):
    formulas = ["y ~ (x | g)", "y ~ x + offset(z) + (x + z || g)", "y ~ a * x + (0 + a | g)"]
    assert len({text(formula, sim, "gaussian") for formula in formulas}) == 1


@pytest.mark.parametrize(
    ("response", "family", "groups"),
    [
        ("y", "gaussian", ""),
        ("y", "gaussian", "+ (1 | g)"),
        ("count", "poisson", ""),
        ("count", "poisson", "+ (x | g)"),
        ("count", "zero_inflated_poisson", ""),
    ],
)
def test_a_model_shares_its_program_with_or_without_an_intercept(sim, response, family, groups):
    sides = ["x", "1", "0 + Intercept + x", "0 + a"]
    assert len({text(f"{response} ~ {side} {groups}", sim, family) for side in sides}) == 1


@pytest.mark.parametrize("groups", ["", "+ (1 | g) + (1 | a)"])
def test_poisson_models_share_a_program_whatever_their_exposure(sim, groups):
    formulas = ["count ~ x", "count ~ x + offset(log(w))", "count | rate(w) ~ x"]
    assert len({text(formula + groups, sim, "poisson") for formula in formulas}) == 1


@pytest.mark.parametrize(("shift", "in_program"), [(0, False), (-800, True)])
def test_a_poisson_offset_has_scipys_density_at_any_size(sim, shift, in_program):
    data = sim.assign(known=sim["x"] / 2 + shift)
    model = Model("count | weights(wt) ~ 1 + offset(known)", data, "poisson", prior=prior("", "Intercept"))
    program = Program(model, generic=True)
    assert ("offsets" in render(program)) == in_program
    stan = interpreted(program)
    points = random_points(stan)
    intercepts = at_points(program, stan, points)[0].as_draws_df()["b_Intercept"].to_numpy()
    means = np.exp(intercepts[:, None] + data["known"].to_numpy())
    expected = stats.poisson.logpmf(data["count"].to_numpy(), means) @ data["wt"].to_numpy()
    found = [stan.log_prob_grad(q)[0] for q in points]
    np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-6)


def test_a_further_parameter_shares_its_program_with_or_without_an_intercept(sim):
    formulas = [
        bf("y ~ x", "sigma ~ a"),
        bf("y ~ 0 + x", "sigma ~ 0 + a"),
        bf("y ~ x", "sigma ~ 1", center=False),
    ]
    assert len({text(formula, sim, "gaussian") for formula in formulas}) == 1


@pytest.mark.parametrize(
    "options", [NAMED, {"priors": prior("normal(Intercept, 1)")}], ids=["starts by name", "prior"]
)
def test_an_intercept_that_the_user_names_stays_one_number(sim, options):
    assert "real<offset=Intercept_offset" in text("y ~ x", sim, "gaussian", **options)


@pytest.mark.parametrize(("count", "vectorised"), [(50, False), (51, True)])
def test_normal_priors_have_one_density_in_the_table_and_beside_it(count, vectorised):
    rng, names = np.random.default_rng(1), [f"x{k}" for k in range(count)]
    data = dict(zip(["y", *names], rng.normal(size=(count + 1, 80)), strict=True))
    priors = prior("normal(0.3, 2)") + prior("constant(1)", "sigma")
    program = Program(Model(f"y ~ 0 + {' + '.join(names)}", data, prior=priors), generic=True, padded=True)
    assert ("~ normal(" in render(program)) == vectorised
    stan = interpreted(program, prior_only=1)
    points = random_points(stan)
    expected = stats.norm(0.3, 2).logpdf(at_points(program, stan, points)[1]["b"]).sum(axis=1)
    found = [stan.log_prob_grad(q)[0] for q in points]
    np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-8)
