"""Standardised effects are an exact change of variables, and one that the sampler finds easy."""

import numpy as np
import pandas as pd
import pytest

from stanreg import Model, PriorError, StanregWarning, bf, brm, choice, family, mvbf, prior
from stanreg.codegen.render import render
from stanreg.engine.job import Settings
from stanreg.engine.program import parameters
from stanreg.inference.sampling import prepared
from stanreg.model.laplace.approximation import approximate
from stanreg.model.program import Program
from stanreg.model.reformulations.selection import REFORMULATIONS
from stanreg.results.health import problems
from tests.support import at_points, interpreted, quick_fit, random_points, read_sim, real_data, tuned_program

SIM = read_sim().iloc[:72]
SIM = SIM.assign(
    g=np.arange(72) // 12, h=np.arange(72) ** 2 % 7, pair=np.arange(72) // 6, trip=np.arange(72) // 3
)
SIM = SIM.assign(other=(SIM.g + 1 + SIM.h % 2) % 6, took=(SIM.groupby("trip").y.rank() == 3).astype(int))
BOUNDED = [
    prior("normal(0, 1)", coef="x", lb=0),
    prior("constant(0.3)", coef="z"),
    prior("uniform(0.1, 3)", "sd", coef="x", group="g"),
    prior("lkj(3)", "cor"),
]
CURVE = [prior("normal(0, 2)", nlpar="a"), prior("normal(0, 0.5)", nlpar="k")]
MODELS = {
    "one effect": ("count ~ x + (1 | g)", "poisson"),
    "no intercept": ("count ~ 0 + (0 + x | g)", "poisson"),
    "uncorrelated": ("bin ~ x + (x || g)", "bernoulli"),
    "three effects": ("count ~ x + (x + z | g)", "negbinomial"),
    "nested": ("count ~ x + (1 | g) + (1 | pair)", "poisson"),
    "crossed": ("y ~ x + (x | g) + (z | h)", "gaussian"),
    "integrated": ("y ~ x + (x | g)", "gaussian"),
    "members": ("y ~ x + (1 | mm(g, other))", "gaussian"),
    "thresholds alone": ("ord ~ 1 + (1 | g)", "cumulative"),
    "equidistant": ("ord ~ x + (1 | g)", family("cumulative", "probit", threshold="equidistant")),
    "by threshold": ("ord ~ cs(x) + (1 | g)", "acat"),
    "softmax": ("mode ~ x + (1 | g)", "categorical"),
    "tree": ("ord ~ x + (1 | a | g)", "cond_log_2"),
    "scale": (bf("y ~ x + (1 | a | g)", "sigma ~ z + (1 | a | g)"), "student"),
    "zeros": (bf("zcount ~ x + (1 | g)", "zi ~ (1 | h)"), "zero_inflated_poisson"),
    "quantile": ("y ~ x + (1 | g)", "asym_laplace"),
    "choice": ("took ~ x + (0 + x | g)", choice(situation="trip")),
    "two responses": (mvbf("y ~ x + (1 | a | g)", "w ~ (1 | a | g)"), "gaussian"),
    "smooth": ("count ~ s(x, k = 5) + (1 | g)", "poisson"),
    "two penalties": ("y ~ b + s(x, by = b, k = 4)", "gaussian"),
    "bounds": ("count ~ x + z + (x | g)", "poisson", BOUNDED),
    "curve": (bf("y ~ a * exp(k * x)", "a ~ (1 | i | g)", "k ~ z + (1 | i | g)", nl=True), "gaussian", CURVE),
    "product": (
        bf("bin ~ exp(k) * a", "a ~ x + (1 | g)", "k ~ 0 + (1 | h)", nl=True),
        "bernoulli",
        CURVE[:1],
    ),
    "fixed scale": ("bin ~ x + (1 | g)", "bernoulli", prior("constant(1)", "sd")),
}


def model_of(name):
    formula, kind, *priors = MODELS[name]
    return Model(formula, SIM, kind, prior=priors[0] if priors else None)


def textbook_values(values, data):
    """The textbook program's parameters, from the effects themselves."""
    found = dict(values)
    for name, r in values.items():
        s = name[1:]
        if name.startswith("r_"):
            r = r.reshape(len(r), -1)
            root = np.atleast_1d(values[f"sd{s}"])[:, None] * values.get(f"L{s}", np.eye(r.shape[1]))
            found[f"z{s}"] = np.linalg.solve(root, r.T)
        elif name.startswith("s_"):
            sd = values[f"sds{s}"][data[f"blocks{s}"] - 1]
            found[f"z_s{s}"] = r / sd * np.sqrt(1 + sd**2 * data[f"info_s{s}"])
            found[f"trend{s}"] = values[f"bs{s}"] + data[f"overlap{s}"] @ r
        elif f"{name}_order" in data:
            found[f"{name}_free"] = r[np.argsort(data[f"{name}_order"])[: len(r) - data[f"{name}_nfixed"]]]
    return found


@pytest.mark.parametrize("name", MODELS)
def test_the_density_is_the_textbook_one_times_the_jacobian(name):
    made, textbook = (
        tuned_program(model_of(name)),
        Program(
            model_of(name),
            generic=True,
            without=[one.id for one in REFORMULATIONS if one.id != "marginal_groups"],
        ),
    )
    assert made.build.whitened
    fast, plain, declared = interpreted(made), interpreted(textbook), parameters(render(textbook))

    def mapped(points):
        variables = at_points(made, fast, points)[1]
        draws = (
            textbook_values({k: v[at] for k, v in variables.items()}, textbook.data)
            for at in range(len(points))
        )
        return np.array(
            [plain.unconstrain({k: np.ravel(one.get(k, []), order="F") for k in declared}) for one in draws]
        )

    gaps = []
    for point in [*random_points(fast, 2, radius=1), *random_points(fast, 2, radius=4, seed=1)]:
        steps = 1e-5 * np.eye(len(point))
        centre, above, below = np.split(
            mapped(np.vstack([point, point + steps, point - steps])), [1, len(point) + 1]
        )
        expected = plain.log_prob_grad(centre[0])[0] + np.linalg.slogdet((above - below) / 2e-5)[1]
        gaps.append(fast.log_prob_grad(point)[0] - expected)
    assert np.ptp(gaps) < 1e-4


@pytest.mark.parametrize("name", ["crossed", "softmax", "choice", "two responses", "smooth"])
def test_the_approximation_spares_the_pilot_run(name):
    formula, kind = MODELS[name]
    fit = quick_fit(formula, SIM, kind, iter=1000)
    assert "standardised_effects" in fit.reformulations
    assert fit.info.adaptation == "short warm-up from the Laplace approximation"


def test_correlated_and_uncorrelated_effects_share_a_program():
    models = (Model(f"count ~ x + (x {bar} g)", SIM, "poisson") for bar in ("|", "||"))
    assert len({render(tuned_program(model)) for model in models}) == 1


def test_starts_by_name_are_the_textbook_parameters():
    fit = quick_fit("count ~ x + (1 | g)", SIM, "poisson", init={"b": [0.1], "sd_1": 0.5})
    assert "standardised_effects" not in fit.reformulations


def opposite_slopes(size, rng):
    """Counts that fall with x within each group, and rise with it between the groups."""
    g = np.repeat(np.arange(40), size)
    between, within = rng.normal(0, 1, 40)[g], rng.normal(0, 0.06, len(g))
    return pd.DataFrame({"g": g, "x": between + within, "y": rng.poisson(np.exp(3 + between - within))})


@pytest.mark.parametrize(("size", "slope"), [(5, 1), (60, -1)])
def test_the_mode_with_the_mass_is_sampled(size, slope):
    # The slope between groups misfits each row by about 0.5 * 33 * 0.12^2 = 0.24; that within costs each group 3 to 4.
    fit = quick_fit("y ~ x + (1 | g)", opposite_slopes(size, np.random.default_rng(1)), "poisson")
    assert fit.fixef().loc["x", "Estimate"] == pytest.approx(slope, abs=0.2)


@pytest.mark.parametrize("options", [{"iter": 700}, {"iter": 400, "warmup": 200}, {"iter": 700, "chains": 1}])
def test_two_modes_that_matter_keep_their_shares(options):
    rng, g = np.random.default_rng(1), np.repeat(np.arange(40), 14)
    between, within = rng.normal(0, 1, 40)[g], rng.normal(0, 0.064, len(g))
    rng.integers(8, size=len(g))
    data = {"g": g, "x": between + within, "y": rng.poisson(np.exp(3 + between - within))}
    fit = quick_fit("y ~ x + (1 | g)", data, "poisson", **options)
    # By quadrature over the slope and the scale, 79% of the mass is near -0.7 and 21% near 1.
    np.testing.assert_allclose(fit.info.mode_shares[:2], [0.79, 0.21], atol=0.05)
    means = fit.as_draws_df().groupby(".chain").b_x.mean()
    np.testing.assert_allclose(means, [-0.7, 1][: len(means)], atol=0.25)
    assert "several modes" in " ".join(problems(fit._state))


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        (prior("constant(0)", "Intercept", coef="2"), "Ordered thresholds"),
        (prior("normal(0, 1)", "Intercept", lb=0), "Ordered thresholds"),
        (prior("constant(sd_1)", coef="x"), "takes a number"),
    ],
)
def test_priors_that_the_textbook_program_refuses_are_refused(stated, message):
    with pytest.raises(PriorError, match=message):
        tuned_program(Model("ord ~ x + (1 | g)", SIM, "cumulative", prior=stated))


def test_the_checksum_of_an_export_is_free_of_the_approximation():
    model = model_of("one effect")
    assert model.standata(tuned=True)["data_checksum"] == model.standata()["data_checksum"]


def test_only_a_stated_depth_is_warned_of():
    with pytest.warns(StanregWarning, match="largest tree depth"):
        brm("count ~ (1 | g)", SIM, "poisson", backend="stanli", seed=1, control={"max_treedepth": 2})


def test_each_mode_gets_coordinates_of_its_own():
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(12), 4)
    data = {"x": rng.normal(size=48), "g": g}
    data["y"] = 4 * data["x"] + rng.normal(size=12)[g] + rng.normal(size=48)
    priors = [prior("normal(0, 3)", nlpar=name) for name in "ac"]
    model = Model(bf("y ~ a^2 * x + c", "a ~ 1", "c ~ (1 | g)", nl=True), data, prior=priors)
    ready = prepared(model, Settings(backend="stanli"))
    halves = []
    for mode in ready.job.search.that_matter:
        stan = interpreted(ready.program, **mode.starts[0].data)
        centre = np.zeros(stan.n_unconstrained)
        halves.append(
            (
                at_points(ready.program, stan, centre[None])[0].as_draws_df().iloc[0],
                stan.log_prob_grad(centre),
            )
        )
    (first, (_, first_gradient)), (second, (_, second_gradient)) = halves
    # The posterior is symmetric in a, and each mode's own coordinates put zero at its centre.
    assert first.b_a_Intercept == pytest.approx(-second.b_a_Intercept, abs=0.01)
    assert abs(first.b_a_Intercept) == pytest.approx(2, abs=0.15)
    assert max(np.abs(first_gradient).max(), np.abs(second_gradient).max()) < 2.5


@pytest.mark.parametrize("name", ["three effects", "nested", "thresholds alone", "curve", "bounds", "choice"])
def test_coordinates_retuned_to_draws_are_centred_on_them(name):
    model = model_of(name)
    ready = prepared(model, Settings(backend="cmdstanpy"))
    (piece,) = (one for one in ready.program.reformulations if one is ready.job.retuning)
    assert set(piece.variables_to_retune()) <= set(ready.job.keep)
    program = tuned_program(model)
    stan = interpreted(program)
    # Draws that lie around a point far from the approximation's own centre.
    rng = np.random.default_rng(1)
    elsewhere = rng.uniform(-2, 2, stan.n_unconstrained)
    fit, draws = at_points(program, stan, elsewhere + rng.normal(0, 0.01, (200, len(elsewhere))))
    data = program.reformulations[-1].data_from(draws)

    retuned = interpreted(program, **data)
    centre = (
        at_points(program, retuned, np.zeros((1, len(elsewhere))))[0]
        .as_draws_df()
        .filter(regex="^(b|sd|cor)_")
    )
    before = at_points(program, stan, np.zeros((1, len(elsewhere))))[0].as_draws_df()[centre.columns]
    wanted = fit.as_draws_df()[centre.columns].mean()
    np.testing.assert_allclose(centre.iloc[0], wanted, rtol=0.01, atol=0.01)
    assert np.abs(before.iloc[0] - wanted).max() > 0.1


def test_a_climb_that_loses_itself_is_not_reported_as_a_mode():
    fish = real_data("pscl", "bioChemists").iloc[::4]
    model = Model(bf("art ~ ment + (1 | kid5)", "zi ~ ment + (1 | kid5)"), fish, "zero_inflated_poisson")
    modes = approximate(model).search.modes
    assert all(mode.peak.detail.change < 3 for mode in modes)
