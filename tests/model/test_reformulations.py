"""Each reformulation has the textbook program's density, up to a constant, or else its posterior."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from stanreg import Model, bf, choice, family
from stanreg.model.program import Program
from stanreg.model.reformulations.collapse import Collapse
from stanreg.model.reformulations.least_squares import Cells, SufficientStatistics
from stanreg.model.reformulations.marginal import MarginalGroups
from stanreg.model.reformulations.marginal_process import MarginalProcess
from stanreg.model.reformulations.panel import Panel
from stanreg.model.reformulations.split_tallies import SplitTallies
from stanreg.model.reformulations.standardised import Standardised
from stanreg.model.reformulations.steps import BernoulliSteps
from stanreg.model.reformulations.tallies import Tallies
from stanreg.model.reformulations.taste_panel import TastePanel
from stanreg.model.reformulations.vectorised_logits import VectorisedLogits
from tests.support import at_points, interpreted, quick_fit, random_points, read_sim

SIM = read_sim()
LARGE = SIM.sample(2400, replace=True, random_state=1)
LARGE = LARGE.assign(x=LARGE.x + np.random.default_rng(1).normal(0, 0.1, len(LARGE)))
UNREACHED = SIM.assign(ord=pd.Categorical(SIM.ord, range(1, 8), ordered=True))


def situations():
    """People with 1 to 200 situations of one to four alternatives, ranked to varying depths."""
    rng = np.random.default_rng(2)
    people = np.repeat(np.arange(6), [1, 3, 7, 20, 40, 200])
    sizes = rng.choice([1, 2, 3, 4], len(people), p=[0.05, 0.1, 0.25, 0.6])
    rank = np.concatenate([1 + rng.permutation(size) for size in sizes])
    d = pd.DataFrame({"who": people, "task": np.arange(len(people)), "wt": rng.uniform(0, 2, len(people))})
    d = d.loc[d.index.repeat(sizes)].reset_index(drop=True)
    d = d.assign(what=d.groupby("task").cumcount().astype(str), y=rank == 1)
    d = d.assign(rank=np.where(rank <= 1 + d.task % 3, rank, np.nan))
    d[["x", "z", "w"]] = rng.normal(size=(len(d), 3))
    return d.sample(frac=1, random_state=1)


CHOICES, CHOICE = situations(), choice("task", "what")
PAIRS_AND_MORE = CHOICES[CHOICES.duplicated("task", keep=False)]
EXTREMES = PAIRS_AND_MORE.assign(
    y=PAIRS_AND_MORE.groupby("task").w.transform(lambda w: 1 * (w == w.max()) - (w == w.min()))
)
BEST_WORST = choice("task", "what", best_worst=True)
SIGNED_BEST_WORST = choice("task", "what", best_worst=True, signs={"x": 1})


def program(model, piece, generic=True, **options):
    made = Program(model, generic=generic, tuned=True, **options)
    assert piece in map(type, made.reformulations)
    return made


def assert_constant(differences, size):
    assert np.isfinite(differences).all()
    assert np.ptp(differences) < 1e-7 + 1e-11 * np.abs(size).max()


SAME_PARAMETERS = [
    (Panel, "bin | weights(wt) ~ a + (1 | site)", SIM, "bernoulli"),
    (Panel, "bin ~ (1 | site)", SIM, "bernoulli"),
    (Panel, "bin ~ x + z + (x | site)", LARGE, "bernoulli"),
    (Panel, "bin ~ 0 + x + z + (0 + x + z || g)", SIM, "bernoulli"),
    (Panel, "bin ~ 0 + (0 + x | g)", SIM, "bernoulli"),
    (Panel, "succ | trials(n) ~ x + offset(w) + (0 + x | g)", SIM, "binomial"),
    (Panel, "count | rate(pos) + weights(wt) ~ b + (1 | site)", SIM, "poisson"),
    (Panel, "count | rate(pos) ~ x + offset(z) + (b + x | site)", LARGE, "poisson"),
    (Panel, "y ~ x + z + (0 + x + z | who)", CHOICES, CHOICE),
    (Panel, "y | weights(wt) ~ what + x + offset(w) + (0 + x | who)", CHOICES, CHOICE),
    (Panel, "rank ~ x + z + (0 + what || who)", CHOICES, choice("task", "what", ranked=True)),
    (Panel, "y | weights(wt) ~ what + offset(z) + (0 + x | who)", EXTREMES, BEST_WORST),
    (
        TastePanel,
        "y | weights(wt) ~ what + x + z + (0 + x + z | who)",
        CHOICES,
        choice("task", "what", price="x"),
    ),
    (TastePanel, "y ~ x + z + (0 + x | who) + (0 + z | who)", EXTREMES, SIGNED_BEST_WORST),
    (TastePanel, bf("y ~ x + z", "scale ~ (1 | who)"), CHOICES, CHOICE),
    (Tallies, "bin | weights(wt) ~ a + (1 | site) + (1 | g)", SIM, "bernoulli"),
    (Tallies, "succ | trials(n) ~ x + s(z, k = 4)", SIM, "binomial"),
    (Tallies, "mode ~ b + (b | site)", SIM, family("categorical", refcat="walk")),
    (Tallies, "cbind(k1, k2, k3) | trials(n) ~ b + (1 | site)", SIM, "multinomial"),
    (Tallies, bf("ord ~ b + (1 | site)", "mub ~ a"), SIM, "cond_log_2"),
    (Tallies, "ord | weights(wt) ~ b + (1 | site)", SIM, "cumulative"),
    (Tallies, "ord ~ x", LARGE, family("cumulative", threshold="equidistant")),
    (Tallies, "bin ~ (1 | site)", SIM, "cumulative"),
    (Tallies, "count | rate(pos) + weights(wt) ~ b + (1 | site) + (1 | a)", SIM, "poisson"),
    (Tallies, "count | weights(wt) ~ b + offset(z) + (1 | site)", SIM, "negbinomial"),
    (SplitTallies, bf("zsucc | trials(n) ~ b + (1 | site)", "zi ~ 1"), SIM, "zero_inflated_binomial"),
    (Cells, "y | weights(wt) ~ x + offset(w) + (b || site) + (1 | a)", SIM, "gaussian"),
    (Cells, "y ~ 0 + (1 | site) + (0 + x | a)", SIM, "gaussian"),
    (SufficientStatistics, "y ~ x + z + a", LARGE, "gaussian"),
    (SufficientStatistics, "y | weights(wt) ~ 0 + x + offset(z)", LARGE, "gaussian"),
    (SufficientStatistics, bf("y ~ 1", sigma=2), LARGE, "gaussian"),
    (Collapse, "mode ~ a + b", LARGE, "categorical"),
    (Collapse, "bin | weights(wt) ~ a + (1 | site)", LARGE, family("bernoulli", "cauchit")),
    (BernoulliSteps, "ord ~ cs(b) + (1 | site)", LARGE, "sratio"),
    (BernoulliSteps, "ord | weights(wt) ~ x", UNREACHED, "sratio"),
    (BernoulliSteps, "ord | weights(wt) ~ 1", SIM, "cratio"),
    (Tallies, bf("ord ~ b", "mub ~ 1"), LARGE, "cond_log_1"),
    (VectorisedLogits, "mode | weights(wt) ~ x", LARGE, "categorical"),
    (Collapse, "ord ~ cs(b)", LARGE, "acat"),
    (Collapse, "o | cens(rcens) + trunc(lb = 1) ~ b", LARGE, "geometric"),
    (VectorisedLogits, "mode ~ x + a", LARGE, family("categorical", refcat="walk")),
    (VectorisedLogits, "mode ~ 0 + Intercept + x", LARGE, "categorical"),
    (Tallies, "mode ~ b + (1 | site)", SIM, family("categorical", refcat="sum")),
    (VectorisedLogits, "bin ~ x + z", LARGE, "bernoulli"),
    (BernoulliSteps, "ord ~ cs(x) + cs(b)", SIM, "sratio"),
    (BernoulliSteps, "ord ~ z + cs(x) + offset(w) + (1 | g)", SIM, "cratio"),
    (BernoulliSteps, "ord ~ 1", SIM, family("sratio", threshold="equidistant")),
    (Tallies, "ord ~ x + b", LARGE, "cond_log_2"),
    (Tallies, bf("ord ~ x + (1 | g)", "mub ~ 1"), LARGE, "cond_log_1"),
]


@pytest.mark.filterwarnings("ignore:'ord' never takes", "ignore:The data cannot tell")
@pytest.mark.parametrize("generic", [True, False])
@pytest.mark.parametrize(("piece", "formula", "data", "kind"), SAME_PARAMETERS)
def test_density_equals_the_textbook_one(piece, formula, data, kind, generic):
    fast = interpreted(program(Model(formula, data, kind), piece, generic, without=[Standardised.id]))
    plain_program = Program(Model(formula, data, kind, reformulate=False), generic=generic)
    plain = interpreted(plain_program)
    # At a radius of 2 the exponential of a group effect already makes logits that need the stable form.
    radii = {SufficientStatistics: (1, 8), Collapse: (1, 8), TastePanel: (1, 2)}
    for radius in radii.get(piece, (1, 8, 400)):
        if radius > 100 and (piece in (Tallies, Cells, Panel) or "(1 |" in str(formula)):
            continue  # A scale or a mean of exp(400) overflows in any form.
        points = random_points(plain, radius=radius) / (8 if re.search("cens|rate", str(formula)) else 1)
        moved = same_values(plain, fast, points)
        (ours, our_slopes), (theirs, their_slopes) = (
            zip(*map(stan.log_prob_grad, at), strict=True) for stan, at in ((fast, moved), (plain, points))
        )
        assert_constant(np.subtract(ours, theirs), theirs)
        np.testing.assert_allclose(np.sort(our_slopes), np.sort(their_slopes), rtol=1e-5, atol=1e-5)


def same_values(plain, fast, points):
    """The same points in the order of the reformulated program's parameters."""

    def plain_name(name):
        # One matrix for all categories is the same numbers as one vector for each.
        stem, _, index = name.rstrip("]").partition("[")
        stem, _, category = stem.partition("_mu")
        if category.isdigit():
            index = ",".join(filter(None, [index, str(int(category) - 1)]))
            return f"{stem}[{index}]"
        return name

    theirs, ours = ([*map(plain_name, one.constrained_names[: one.n_unconstrained])] for one in (plain, fast))
    if set(ours) != set(theirs):
        return points  # A Bernoulli model's vector has become a matrix of one column.
    return points[:, [theirs.index(name) for name in ours]]


def grouped_counts(levels=5, size=30):
    rng = np.random.default_rng(3)
    g = np.repeat(np.arange(levels), size)
    x, z = rng.normal(size=(2, len(g)))
    effects = rng.normal(0, 0.7, (3, levels))[:, g]
    return pd.DataFrame(
        {"g": g, "x": x, "z": z, "y": rng.poisson(np.exp(2 + effects[0] + effects[1] * x + effects[2] * z))}
    )


@pytest.mark.parametrize("term", ["(1 | g)", "(0 + x | g)", "(x || g)", "(x + b | g)"])
def test_integrated_effects_give_the_multivariate_normal(term):
    data = SIM.iloc[:45]  # Some levels have fewer rows than effects.
    model = Model(f"y ~ z + offset(w) + {term}", data)
    made = program(model, MarginalGroups)
    stan, priors = interpreted(made), interpreted(made, prior_only=1)
    points = np.vstack([random_points(stan), random_points(stan, radius=4)])
    fit, variables = at_points(made, stan, points)
    columns = {"Intercept": np.ones(len(data)), "x": data.x, "btrt": data.b == "trt"}
    Z = np.column_stack([columns[name] for name in fit.ranef()["g"].index.unique("coef")]).astype(float)
    same = data.g.to_numpy()[:, None] == data.g.to_numpy()
    expected = []
    for k, mean in enumerate(fit.posterior_epred(re_formula="~0")):
        root = np.atleast_1d(variables["sd_1"][k])[:, None] * (
            variables["L_1"][k] if "L_1" in variables else np.eye(Z.shape[1])
        )
        covariance = same * (Z @ root @ root.T @ Z.T) + variables["sigma"][k] ** 2 * np.eye(len(data))
        expected.append(stats.multivariate_normal(mean, covariance).logpdf(data.y))
    ours = [stan.log_prob_grad(q)[0] - priors.log_prob_grad(q)[0] for q in points]
    np.testing.assert_allclose(
        np.subtract(ours, ours[0]), np.subtract(expected, expected[0]), rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize("without", [[], [Standardised.id]])
@pytest.mark.parametrize("term", ["(x || g)", "(x + z | g)"])
def test_integrated_effects_are_drawn_from_their_conditional_normal(term, without):
    data = SIM.iloc[:45]
    made = program(Model(f"y ~ b + {term}", data), MarginalGroups, without=without)
    stan = interpreted(made)
    fit, variables = at_points(made, stan, np.repeat(random_points(stan, radius=1), 20, axis=0))
    Z = np.column_stack([np.ones(len(data)), data.x, data.z])[:, : variables["sd_1"].shape[1]]
    scores = []
    for k, mean in enumerate(fit.posterior_epred(re_formula="~0")):
        root = variables["sd_1"][k][:, None] * (variables["L_1"][k] if "L_1" in variables else np.eye(2))
        for effects, rows in zip(variables["r_1"][k], data.groupby("g").indices.values(), strict=True):
            own, residual = (one[rows] / variables["sigma"][k] for one in (Z, data.y.to_numpy() - mean))
            precision = np.linalg.inv(root @ root.T) + own.T @ own
            centre = np.linalg.solve(precision, own.T @ residual)
            scores.append((effects - centre) @ np.linalg.cholesky(precision))
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-3
    np.testing.assert_allclose(np.cov(np.transpose(scores)), np.eye(Z.shape[1]), atol=0.15)


@pytest.mark.parametrize(
    ("term", "axes"), [("gp(z, scale = FALSE)", "z"), ("gp(z, x, scale = F, iso = F)", "zx")]
)
def test_integrated_process_gives_the_multivariate_normal_and_its_conditional(term, axes):
    data = SIM.iloc[:25].round({"x": 0, "z": 0})  # Some rows share a point.
    made = program(Model(f"y ~ b + offset(w) + {term}", data), MarginalProcess)
    stan, priors = interpreted(made), interpreted(made, prior_only=1)
    points = np.vstack([random_points(stan), random_points(stan, radius=3)])

    def parts(draw):
        """The residuals without the process, their covariance, and the process's part of it."""
        scaled = data[list(axes)].to_numpy() / draw.filter(like="lscale").to_numpy()
        kernel = draw.filter(like="sdgp").item() ** 2 * np.exp(-0.5 * cdist(scaled, scaled, "sqeuclidean"))
        residual = data.y - data.w - draw.b_Intercept - draw.b_btrt * (data.b == "trt")
        return residual.to_numpy(), kernel + draw.sigma**2 * np.eye(len(data)), kernel

    draws = at_points(made, stan, points)[0].as_draws_df()
    expected = [
        stats.multivariate_normal(cov=V).logpdf(r) for r, V, _ in (parts(d) for _, d in draws.iterrows())
    ]
    ours = [stan.log_prob_grad(q)[0] - priors.log_prob_grad(q)[0] for q in points]
    np.testing.assert_allclose(np.subtract(ours, ours[0]), np.subtract(expected, expected[0]), rtol=1e-4)

    fit = quick_fit(f"y ~ b + offset(w) + {term}", data, iter=1000)
    scores = []
    for (_, draw), mean in zip(fit.as_draws_df().iterrows(), fit.posterior_epred(), strict=True):
        residual, covariance, kernel = parts(draw)
        gain = np.linalg.solve(covariance, kernel).T
        process = mean - (data.y.to_numpy() - residual)
        scores.append((process - gain @ residual) / np.sqrt(np.diag(kernel - gain @ kernel)))
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-4


@pytest.mark.parametrize(
    ("piece", "formula", "data", "kind"),
    [
        (MarginalGroups, "y ~ x + (x | g)", SIM.iloc[:100], "gaussian"),
        (MarginalGroups, "y ~ x + (1 | g)", SIM.iloc[:100], "gaussian"),
        (Standardised, "y ~ x + (1 | g)", grouped_counts(12, 4), "poisson"),
    ],
)
def test_posterior_equals_the_textbook_one(piece, formula, data, kind):
    fast, plain = (quick_fit(formula, data, kind, iter=4000, reformulate=flag) for flag in (True, False))
    assert piece.id in fast.reformulations
    assert piece.label in str(fast)
    assert plain.reformulations == ()
    ours, theirs = fast.summarise_draws(), plain.summarise_draws()
    assert list(ours.index) == list(theirs.index)
    error = theirs["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / theirs["ess_bulk"])
    assert (np.abs(ours["mean"] - theirs["mean"]) < 4.5 * error).all()
    np.testing.assert_allclose(ours["mad"], theirs["mad"], rtol=0.15)


def test_reformulations_of_different_parts_combine():
    chosen = Program(Model("mode ~ a + b", LARGE, "categorical"), generic=True, threads=2).reformulations
    assert [piece.id for piece in chosen] == ["collapsed_rows", "vectorised_softmax", "threaded_rows"]


def test_the_interpreter_keeps_the_glm():
    assert quick_fit("mode ~ a", SIM, "categorical").reformulations == ()


@pytest.mark.parametrize(
    ("formula", "data", "kind"),
    [
        ("y ~ x + z", SIM, "gaussian"),
        (bf("y ~ x + (1 | g)", "sigma ~ z"), SIM, "gaussian"),
        ("count | weights(wt) ~ x", SIM, "negbinomial"),
        ("succ | trials(n) ~ x", SIM, "binomial"),
        ("zcount ~ x", SIM, "zero_inflated_poisson"),
        ("pos ~ x", SIM, "weibull"),
        ("ord ~ x", SIM, "cumulative"),
        ("ord ~ x + (1 | g)", SIM, "acat"),
        ("ord ~ x", SIM, "cond_log_2"),
        ("mode ~ x + (1 | g)", SIM, "categorical"),
        ("cbind(k1, k2, k3) | trials(n) ~ x", SIM, "multinomial"),
        ("mode ~ x + z", LARGE, "categorical"),
        ("mode ~ a + b", LARGE, "categorical"),
        ("o ~ b", LARGE, "poisson"),
        ("pos ~ x + offset(z)", SIM, "lognormal"),
        ("y2 ~ x", SIM, "skew_normal"),
    ],
)
def test_threads_leave_the_density_alone(formula, data, kind):
    model = Model(formula, data, kind)
    threaded = Program(model, generic=True, threads=3)
    assert any(piece.threaded for piece in threaded.reformulations)
    ours, theirs = (
        interpreted(threaded),
        interpreted(Program(model, generic=True, without=[Tallies.id, SplitTallies.id, Panel.id])),
    )
    points = random_points(theirs)
    expected = [theirs.log_prob_grad(point)[0] for point in points]
    assert_constant(np.subtract([ours.log_prob_grad(point)[0] for point in points], expected), expected)


@pytest.mark.parametrize(
    ("piece", "formula", "data", "kind"),
    [
        (Tallies, "mode ~ x + (1 | site)", SIM, "categorical"),
        (Tallies, "ord ~ x + (1 | site)", SIM, "cumulative"),
        (Tallies, "bin ~ x + (1 | site) + (1 | g)", SIM, "bernoulli"),
        (Panel, "bin ~ x + (1 | site)", SIM, "bernoulli"),
        (Panel, "y ~ x + (0 + x + z | who)", CHOICES, CHOICE),
    ],
)
@pytest.mark.parametrize("size", [None, 290, 590, 720])
def test_the_density_stays_exact_where_an_exponential_would_overflow(piece, formula, data, kind, size):
    """Every row is far out, or else one alone, on either side of where the direct forms give way."""
    rows = np.arange(len(data))
    far = 1000 * np.sin(rows) if size is None else size * (rows == 0)
    model = Model(f"{formula} + offset(far)", data.assign(far=far), kind)
    made = program(model, piece, without=[Standardised.id])
    stan, priors = interpreted(made), interpreted(made, prior_only=1)
    points = random_points(stan)
    expected = at_points(made, stan, points)[0].log_lik().sum(axis=1)
    assert_constant(
        [stan.log_prob_grad(q)[0] - priors.log_prob_grad(q)[0] for q in points] - expected, expected
    )


def test_a_panels_empty_places_bear_an_intercept_too_large_for_exp():
    data = LARGE.assign(year=2000 + LARGE.x)
    made = program(
        Model("count ~ 0 + Intercept + year + (1 | g)", data, "poisson"), Panel, without=[Standardised.id]
    )
    assert (made.data["totals"] == 0).any()
    stan, priors = interpreted(made), interpreted(made, prior_only=1)
    others = {"sd_1": 1, "z_1": np.zeros(data.g.nunique())}
    points = np.array([stan.unconstrain({"b": [b, -b / 2000], **others}) for b in (0, 600, 800)])
    expected = [
        stats.poisson.logpmf(data["count"], np.exp(b - b / 2000 * data.year)).sum() for b in (0, 600, 800)
    ]
    ours = [stan.log_prob_grad(q)[0] - priors.log_prob_grad(q)[0] for q in points]
    np.testing.assert_allclose(np.diff(ours), np.diff(expected), rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("count", "geometric"),
        ("succ | trials(n)", "beta_binomial"),
        ("cbind(k1, k2, k3) | trials(n)", "dirichlet_multinomial"),
        ("zcount", "zero_inflated_poisson"),
    ],
)
def test_a_relative_of_a_tallied_family_keeps_its_own_density(formula, kind):
    model = Model(f"{formula} ~ x + (1 | site)", SIM, kind)
    assert not Tallies(model).applies()
    assert not Panel(model).applies()


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("y ~ x + (1 | what)", CHOICE),
        (bf("y ~ x + (0 + x | who)", lambda_a=0.5), choice("task", "what", nests={"a": ["0", "1"]})),
    ],
)
def test_a_panel_needs_plain_picks_within_one_level(formula, kind):
    model = Model(formula, CHOICES, kind)
    model.inherited = (Panel.id,)
    assert Program(model, generic=True).reformulations == []
