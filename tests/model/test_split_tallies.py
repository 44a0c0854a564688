"""Rows split by kind have the textbook program's density and gradient, also far in the tails."""

import numpy as np
import pytest

from stanreg import Model, bf, family
from stanreg.model.program import Program
from stanreg.model.reformulations.split_tallies import SplitTallies
from stanreg.model.reformulations.standardised import Standardised
from stanreg.model.reformulations.tallies import Tallies
from tests.support import at_points, interpreted, random_points, read_sim

SIM = read_sim().iloc[:81]
SIM = SIM.assign(
    wt=SIM.wt * (np.arange(len(SIM)) % 7 > 0),
    y=SIM.y / 10,
    later=SIM.pos + 1,
    kind=np.resize(["none", "left", "right", "interval", "none"], len(SIM)),
    top=np.resize([np.inf, 500, 1e30], len(SIM)),
    sign=np.resize([1, -1, 0], len(SIM)),
    some=SIM["count"] + 1,
    few=np.where(SIM.b == "trt", np.minimum(SIM.ord, 3), SIM.ord),
)
BINARY = family("bernoulli", "probit")
BINOMIAL = family("binomial", "probit")
ORDINAL = family("cumulative", "probit")
CENSORED = "pos | cens(kind, later)"

CASES = [
    ("bin | weights(wt) ~ a + (1 | site)", BINARY),
    ("succ | trials(n) ~ x", BINOMIAL),
    ("ord ~ 1", ORDINAL),
    ("bin ~ x", ORDINAL),
    (bf("ord | weights(wt) ~ b + (b | site)", "disc ~ 0 + a"), ORDINAL),
    (bf("few | thres(gr = b) ~ a", disc=2), ORDINAL),
    (bf("ord | weights(wt) ~ x", "disc ~ b"), family("cumulative", threshold="equidistant")),
    ("few | thres(gr = b) ~ a", "cumulative"),
    (bf("y | weights(wt) ~ a", "sigma ~ b"), "gaussian"),
    (f"{CENSORED} + trunc(lb = -1, ub = top) ~ a", "gaussian"),
    (bf(f"{CENSORED} + weights(wt) + trunc(lb = 0) ~ x", "sigma ~ b"), "lognormal"),
    (bf("pos | trunc(lb = 0.01, ub = 500) ~ b", sigma=1), "lognormal"),
    (bf("rt | weights(wt) ~ b + (1 | site)", "sigma ~ a"), "shifted_lognormal"),
    (bf("later ~ b", "ndt ~ a"), "shifted_lognormal"),
    ("rt | trunc(ub = 50) ~ a", "shifted_lognormal"),
    ("rt | weights(wt) ~ x", "exgaussian"),
    (bf("rt ~ b", "beta ~ a"), "exgaussian"),
    (bf("rt ~ b", "sigma ~ a"), "exgaussian"),
    (bf("pos | weights(wt) ~ a", "shape ~ b"), "gamma"),
    ("pos | cens(rcens) + weights(wt) ~ b", "weibull"),
    (bf("pos | cens(rcens) + trunc(lb = 0.01) ~ x", "shape ~ b"), "weibull"),
    ("some | trunc(lb = 1) + weights(wt) ~ a", "poisson"),
    ("some | trunc(lb = 1) ~ x", "negbinomial"),
    (bf("zcount | weights(wt) ~ a + (1 | site)", "zi ~ b"), "zero_inflated_poisson"),
    ("some ~ a", "zero_inflated_poisson"),
    ("zcount | weights(wt) ~ x", "zero_inflated_negbinomial"),
    (bf("zsucc | trials(n) ~ a", "zi ~ b"), "zero_inflated_binomial"),
    ("zcount | weights(wt) ~ a", "hurdle_poisson"),
    (bf("zcount ~ x", "hu ~ a"), "hurdle_negbinomial"),
    (bf("zpos | weights(wt) ~ a", "hu ~ x", "sigma ~ b"), "hurdle_lognormal"),
    ("zpos ~ a", "hurdle_gamma"),
    (bf("zprop | weights(wt) ~ a", "phi ~ b"), "zero_inflated_beta"),
    ("zoprop ~ x", "zero_one_inflated_beta"),
    (bf("zoprop | weights(wt) ~ a", "zoi ~ b", "coi ~ b"), "zero_one_inflated_beta"),
    ("few | thres(gr = b) + weights(wt) ~ a", family("sratio", "probit")),
    (bf("ord ~ x", "disc ~ 0 + b"), "cratio"),
    ("rt | trunc(lb = 0.01, ub = top) + weights(wt) ~ b", "shifted_lognormal"),
    (bf("rt | cens(rcens) + trunc(lb = 0.01) ~ b", "beta ~ a"), "exgaussian"),
    (f"{CENSORED} ~ a", "weibull"),
    (f"{CENSORED} + weights(wt) ~ b", "gamma"),
    ("some | trunc(lb = 1, ub = 500) ~ a", "poisson"),
    ("some | cens(rcens) + trunc(lb = 1) + weights(wt) ~ a", "negbinomial"),
]
SPECIAL_TERMS = [
    (Tallies, "succ | trials(n) ~ mo(o) * b + (mo(o) | site)", "binomial"),
    (Tallies, "count ~ b + gp(o, by = a)", "poisson"),
    (Tallies, bf("bin ~ exp(u) * (v - o)", "u ~ b", "v ~ (1 | site)", nl=True), "bernoulli"),
    (SplitTallies, bf("y ~ gp(o, k = 4)", "sigma ~ mo(o)"), "gaussian"),
    (SplitTallies, bf("ord ~ u * o", "u ~ 0 + b", nl=True), ORDINAL),
]


def tallied(model, piece=SplitTallies):
    program = Program(model, generic=True, without=[Standardised.id])
    assert piece in map(type, program.reformulations)
    return program


def log_likelihoods(program, points):
    """Stan's log likelihood at each point, up to a constant, and its gradient."""
    stan = interpreted(program)
    priors = interpreted(program, prior_only=1)
    values, gradients = zip(*map(stan.log_prob_grad, points), strict=True)
    prior_values, prior_gradients = zip(*map(priors.log_prob_grad, points), strict=True)
    return np.subtract(values, prior_values), np.subtract(gradients, prior_gradients)


def assert_numpy_likelihood(program, points):
    """Stan's likelihood and its slope are those of `log_lik`, which NumPy computes from the data's own rows."""
    step = 1e-6 * np.random.default_rng(1).normal(size=points.shape)
    fit, _ = at_points(program, interpreted(program), np.vstack([points, points + step, points - step]))
    expected, above, below = np.split(fit.log_lik().sum(axis=1), 3)
    values, gradients = log_likelihoods(program, points)
    size = np.abs(expected).max()
    np.testing.assert_allclose(values - values[0], expected - expected[0], rtol=0, atol=1e-8 + 1e-11 * size)
    rises = (gradients * step).sum(axis=1)
    np.testing.assert_allclose(rises, (above - below) / 2, rtol=1e-4, atol=1e-11 + 1e-14 * size)


@pytest.mark.filterwarnings("ignore::stanreg.core.errors.StanregWarning")
@pytest.mark.parametrize(("formula", "kind"), CASES)
def test_the_density_and_gradient_are_the_textbook_programs(formula, kind):
    program = tallied(Model(formula, SIM, kind))
    stan = interpreted(program)
    textbook = interpreted(Program(Model(formula, SIM, kind, reformulate=False), generic=True))
    points = random_points(stan, radius=0.7)
    order = [stan.constrained_names.index(name) for name in textbook.constrained_names[: points.shape[1]]]
    constants = [stan.log_prob_grad(point)[0] - textbook.log_prob_grad(point[order])[0] for point in points]
    assert np.ptp(constants) < 1e-8
    # The textbook program's own gradient is no reference: that of Stan's normal_lcdf is approximate.
    assert_numpy_likelihood(program, points)


@pytest.mark.filterwarnings("ignore::stanreg.core.errors.StanregWarning")
@pytest.mark.parametrize(("piece", "formula", "kind"), SPECIAL_TERMS)
def test_special_terms_are_tallied(piece, formula, kind):
    program = tallied(Model(formula, SIM, kind), piece)
    assert program.data["N"] < len(SIM)
    assert_numpy_likelihood(program, random_points(interpreted(program)))


@pytest.mark.filterwarnings("ignore::stanreg.core.errors.StanregWarning")
@pytest.mark.parametrize(
    ("formula", "kind", "sizes"),
    [
        ("bin ~ sign", BINARY, (9, 33, 36, 1000)),
        (bf("ord ~ sign", "disc ~ 0 + b"), ORDINAL, (9, 33, 36, 1000)),
        (bf("ord ~ sign", "disc ~ 0 + b"), "cumulative", (40, 590, 1000)),
        (bf("ord ~ b", "disc ~ 0 + sign"), "cumulative", (8, 14)),
        (bf(f"{CENSORED} + trunc(lb = -1, ub = 500) ~ sign", sigma=1), "gaussian", (9, 36, 1000)),
        (bf("rt ~ sign", sigma=1), "exgaussian", (9, 36, 1000)),
        (bf("zcount ~ b", "zi ~ sign"), "zero_inflated_poisson", (40, 590, 1000)),
        ("zcount ~ sign", "zero_inflated_negbinomial", (40, 1000)),
        ("zcount ~ sign", "hurdle_poisson", (12, 16, 40)),
    ],
)
def test_the_density_stays_exact_where_the_direct_forms_give_way(formula, kind, sizes):
    """One coefficient carries the rows from near the centre to far into both tails, and so across the change."""
    program = tallied(Model(formula, SIM, kind))
    stan = interpreted(program)
    name = next(f"b{suffix}" for suffix in ("_disc", "_zi", "") if _has_sign(program, suffix))
    coordinate = stan.constrained_names.index(f"{name}[1]")
    points = random_points(stan, count=2, radius=0.1)
    unit = at_points(program, stan, np.eye(stan.n_unconstrained)[[coordinate]])[1][name].item()
    for size in sizes:
        points[1, coordinate] = size / unit
        assert_numpy_likelihood(program, points)


def _has_sign(program, suffix):
    return any(name == f"b{suffix}_sign" for parameter in program.public for name in parameter.names)


@pytest.mark.filterwarnings("ignore::stanreg.core.errors.StanregWarning")
@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("zcount | cens(rcens) ~ x", "zero_inflated_poisson"),
        (bf("zcount ~ x", zi=0.2), "zero_inflated_poisson"),
        (bf("zcount ~ x", "shape ~ b"), "zero_inflated_negbinomial"),
        (bf("zcount ~ x", "zi ~ b"), family("zero_inflated_poisson", link_zi="identity")),
        ("y | se(se) ~ x", "gaussian"),
        ("ord ~ cs(x)", ORDINAL),
        (bf("y ~ x + ar(time, g)", "sigma ~ b"), "gaussian"),
    ],
)
def test_a_model_without_a_formula_here_keeps_its_own_density(formula, kind):
    assert not SplitTallies(Model(formula, SIM, kind)).applies()
