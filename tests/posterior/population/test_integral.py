"""Population means against brute force: each row's mean in groups whose effects are set to a dense grid of values."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import stanreg
from stanreg import Model, bf
from stanreg.core.links import CDF_LINKS, LINKS
from stanreg.posterior.population import integral
from stanreg.terms.group import Group
from tests.support import scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
DRAWS = 3


def simulated(size=48):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"x": rng.normal(size=size), "y": rng.normal(size=size), "t": rng.gamma(3, size=size)}
    )
    data["g"] = np.arange(size) % 4
    data["h"] = rng.permutation(np.arange(size) % 3)
    data["side"] = np.where(data.g < 2, "left", "right")
    data["yes"] = rng.integers(2, size=size)
    data["count"] = rng.poisson(2, size)
    data["rank"] = rng.integers(1, 4, size)
    data["dose"] = rng.integers(3, size=size)
    data["w"] = rng.uniform(0.2, 0.8, size)
    data["trip"] = np.arange(size) // 3
    data["person"] = data.trip // 4
    data["mode"] = ["bus", "car", "walk"] * (size // 3)
    data["chosen"] = data.y.groupby(data.trip).rank() == 1
    return data


DATA = simulated()
ROWS = DATA.head(3)


def fit_with(formula, family="gaussian", sd=1.0, data=DATA, **options):
    """Arbitrary draws, in which the sds of the group effects are near `sd`."""
    model = Model(formula, data, family, **options)
    draws = table_of(scattered_fit(model, DRAWS))
    for k, name in enumerate(draws.filter(regex="^sds?_")):
        draws[name] = sd * np.roll([0.7, 1.0, 0.85], k)
    return model.from_draws(draws)


def table_of(fit):
    return pd.DataFrame(fit.draws.values.T, columns=fit.draws.names)


def brute_force(fit, ask, nodes=41, reach=7):
    """Draws x values: the mean of `ask` over fits in which all levels have the effects at one node of a grid."""
    blocks = list(dict.fromkeys(term.block for term in fit.model.terms_of(Group)))
    sizes = [len(block.coefficients) for block in blocks]
    grid = np.array(list(product(np.linspace(-reach, reach, nodes), repeat=sum(sizes))))
    grid = grid[np.linalg.norm(grid, axis=1) <= reach]
    weights = special.softmax(-np.square(grid).sum(axis=1) / 2)
    draws = table_of(fit)
    copies = draws.loc[draws.index.repeat(len(grid))].reset_index(drop=True)
    for block, normals in zip(blocks, np.hsplit(grid, np.cumsum(sizes)[:-1]), strict=True):
        sds = draws[list(block.sds[0].names)].to_numpy()
        roots = sds[..., None] * np.linalg.cholesky(block.correlation_matrices(fit.draws, 0))
        for k, effects in enumerate(np.einsum("dij,nj->idn", roots, normals)):
            copies[list(block.names_of(k))] = effects.reshape(-1, 1).repeat(len(block.grouping), axis=1)
    values = ask(fit.model.from_draws(copies)).reshape(DRAWS, len(grid), -1)
    return np.einsum("n,dnv->dv", weights, values)


def population(fit, rows=ROWS, **options):
    return fit.predictions(rows, group_effects="integrate", summary=False, **options)


@pytest.mark.parametrize("link", [*CDF_LINKS, "softplus", "sqrt", "log"])
def test_the_mean_under_every_link_agrees_with_scipy(link):
    family = stanreg.bernoulli(link) if link in CDF_LINKS else stanreg.poisson(link)
    model = Model("yes ~ (1 | g)", DATA, family)
    sds = [0.01, 0.5, 2, 3] if link == "log" else [0.01, 0.5, 2, 8]
    pairs = list(product([-7.0, -1.0, 2.5], [*sds, 30, 500] if link == "logit" else sds))
    draws = pd.DataFrame(pairs, columns=["b_Intercept", "sd_g__Intercept"])
    draws = draws.assign(**{f"r_g[{level},Intercept]": 0.0 for level in range(4)})

    def integrand(z, eta, sd):
        return LINKS[link].inverse(np.array(eta + sd * z)) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    with np.errstate(all="ignore"):
        exact = [
            integrate.quad(integrand, -12, 12, (eta, sd), points=[-eta / max(sd, 1)])[0] for eta, sd in pairs
        ]
    np.testing.assert_allclose(population(model.from_draws(draws))[:, 0], exact, rtol=2e-5, atol=2e-6)


CURVE = bf("y ~ a * exp(-exp(k) * t)", "a ~ 1 + (1 | p | g)", "k ~ 1 + (1 | p | g)", nl=True)
CURVE_PRIORS = [stanreg.prior("normal(0, 1)", nlpar=name) for name in "ak"]
MODELS = {
    "slopes": ("yes ~ x + (x | g)", "bernoulli", {}),
    "crossed": ("yes ~ x + (1 | g) + (1 | h)", stanreg.bernoulli("probit"), {}),
    "nested": ("count ~ x + (1 | g / h)", "negbinomial", {}),
    "rate": ("count | rate(t) ~ x + (x || g)", "poisson", {}),
    "lognormal": ("t ~ x + (x | g)", "lognormal", {}),
    "monotonic": ("yes ~ mo(dose) + (mo(dose) | g)", "bernoulli", {}),
    "inflated": (bf("count ~ x + (1 | g)", "zi ~ (1 | g)"), "zero_inflated_poisson", {}),
    "correlated": (bf("count ~ x + (1 | p | g)", "zi ~ (1 | p | g)"), "zero_inflated_poisson", {}),
    "hurdle": ("count ~ x + (1 | g)", "hurdle_poisson", {}),
    "truncated": ("t | trunc(lb = 0) ~ x + (1 | g)", "gaussian", {}),
    "cumulative": ("rank ~ x + (x | g)", "cumulative", {}),
    "disc": (bf("rank ~ x + (1 | g)", "disc ~ 0 + (1 | h)"), stanreg.cumulative("probit"), {"sd": 0.4}),
    "thresholds": ("rank ~ x + (cs(1) | g)", "sratio", {}),
    "categorical": ("mode ~ x + (1 | p | g)", "categorical", {}),
    "mixture": (
        bf("t ~ x", "mu1 ~ (1 | g)", "theta1 ~ (1 | h)"),
        stanreg.mixture("lognormal", "lognormal"),
        {},
    ),
    "curve": (CURVE, "gaussian", {"prior": CURVE_PRIORS}),
    "choice": ("chosen ~ mode + x + (0 + x + w | person)", stanreg.choice("trip", "mode"), {}),
    "wide": ("rank ~ x + (1 | g)", "acat", {"sd": 8}),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_population_mean_agrees_with_brute_force(name):
    formula, family, options = MODELS[name]
    fit = fit_with(formula, family, **options)
    exact = brute_force(fit, lambda grid: grid.posterior_epred(ROWS), nodes=401 if name == "wide" else 57)
    np.testing.assert_allclose(population(fit), exact, rtol=2e-5, atol=2e-6)


def test_more_effects_than_predictors_are_reduced_without_loss():
    fit = fit_with("mode ~ x + (1 | p | g) + (0 + x | h)", "categorical")
    exact = brute_force(fit, lambda grid: grid.posterior_epred(ROWS), nodes=11, reach=5)
    np.testing.assert_allclose(population(fit), exact, atol=2e-4)


def test_situations_of_unequal_size_share_a_persons_tastes():
    fit = fit_with("chosen ~ mode + x + (0 + x + w + t | person)", stanreg.choice("trip", "mode"), sd=0.5)
    rows = DATA.iloc[[0, 4, 1, 2, 3]]
    exact = brute_force(fit, lambda grid: grid.posterior_epred(rows), nodes=21, reach=6)
    np.testing.assert_allclose(population(fit, rows), exact, atol=2e-5)


def test_alternatives_of_different_levels_have_effects_of_their_own():
    data = DATA.assign(maker=np.where(DATA["mode"] == "car", 0, 1 + DATA.trip % 3))
    fit = fit_with("chosen ~ x + (1 | maker)", stanreg.choice("trip", "mode"), data=data)
    utilities = np.exp(np.outer(fit.draws["b_x"], ROWS.x))
    odds = np.log(utilities[:, 1] / (utilities[:, 0] + utilities[:, 2]))
    sds = np.sqrt(2) * fit.draws["sd_maker__Intercept"]
    exact = [stats.norm(mean, sd).expect(special.expit) for mean, sd in zip(odds, sds, strict=True)]
    np.testing.assert_allclose(population(fit, data.head(3))[:, 1], exact, atol=1e-5)


def test_one_parameter_and_several_responses():
    formula = bf("y ~ x + (1 | p | g)", "sigma ~ (1 | p | g)") + bf(
        "count ~ x + (1 | h)", family="hurdle_poisson"
    )
    fit = fit_with(formula)
    sigma = np.exp(fit.draws["b_sigma_y_Intercept"] + fit.draws["sd_g__sigma_y_Intercept"] ** 2 / 2)
    np.testing.assert_allclose(population(fit, resp="y", dpar="sigma")[:, 0], sigma)
    exact = brute_force(fit, lambda grid: grid.posterior_epred(ROWS), nodes=21)
    np.testing.assert_allclose(population(fit), exact, rtol=1e-5, atol=1e-6)


def test_a_parameter_that_is_itself_a_curve():
    formula = bf("y ~ a * t", stanreg.nlf("a ~ exp(k)"), "k ~ 1 + (1 | g)", nl=True)
    fit = fit_with(formula, prior=CURVE_PRIORS[1])
    exact = np.exp(fit.draws["b_k_Intercept"] + fit.draws["sd_g__k_Intercept"] ** 2 / 2)
    np.testing.assert_allclose(population(fit, nlpar="a")[:, 0], exact, rtol=1e-5)
    np.testing.assert_allclose(population(fit), np.outer(exact, ROWS.t), rtol=1e-5)


def variance_of(fit, rows):
    """The variance of the group effects in a log-linear model, from its population's and its median group's means."""
    return 2 * np.log(population(fit, rows) / fit.predictions(rows, group_effects="exclude", summary=False))


def test_members_count_by_their_weights_and_a_repeated_one_once():
    fit = fit_with("count ~ (1 | mm(g, h, weights = cbind(w, 1 - w)))", "poisson")
    rows = pd.DataFrame({"g": [0, 1], "h": [2, 1], "w": 0.25})
    variance = np.square(fit.draws["sd_mmgh__Intercept"])
    np.testing.assert_allclose(variance_of(fit, rows), np.outer(variance, [0.625, 1]))
    np.testing.assert_allclose(variance_of(fit, rows[["w"]]), np.outer(variance, [0.625, 0.625]))


def test_strata_and_known_covariances_set_the_variance():
    fit = fit_with("count ~ (1 | gr(g, by = side))", "poisson")
    sds = table_of(fit).filter(like="sd_g")
    np.testing.assert_allclose(variance_of(fit, {"side": ["left", "right"]}), np.square(sds))
    known = pd.DataFrame(np.diag([1.0, 2, 3, 4]) + 0.5)
    fit = fit_with("count ~ x + (1 | gr(g, cov = A))", "poisson", data2={"A": known})
    variance = np.square(fit.draws["sd_g__Intercept"])
    np.testing.assert_allclose(variance_of(fit, {"x": [0], "g": [3]})[:, 0], 4.5 * variance)
    np.testing.assert_allclose(variance_of(fit, {"x": [0]})[:, 0], 3 * variance)


def test_a_smooth_of_independent_effects_is_a_grouping_factor():
    fit = fit_with('count ~ x + s(id, bs = "re")', "poisson", data=DATA.assign(id=DATA.g.astype(str)))
    variance = np.square(table_of(fit).filter(like="sds_").to_numpy())
    np.testing.assert_allclose(variance_of(fit, {"x": [0]}), variance)
    assert fit.avg_comparisons().group_effects == {"id": "integrate"}
    assert fit.avg_predictions(by="id").group_effects == {"id": "include"}
    curve = fit.conditional_effects("x", int_conditions={"x": [0]})["x"]
    assert curve["estimate__"][0] == pytest.approx(
        np.median(np.exp(fit.draws["b_Intercept"] + variance[:, 0] / 2))
    )


def test_effects_that_follow_students_t():
    model = fit_with('yes ~ (1 | gr(g, dist = "student"))', "bernoulli", sd=2)
    draws = table_of(model).assign(df_g=[1.5, 4, 30])
    effects = [stats.t(row.df_g, row.b_Intercept + 1, row.sd_g__Intercept) for row in draws.itertuples()]
    exact = [integrate.quad(lambda u, t=t: special.expit(u) * t.pdf(u), -np.inf, np.inf)[0] for t in effects]
    fit = model.model.from_draws(draws.assign(b_Intercept=draws.b_Intercept + 1))
    np.testing.assert_allclose(population(fit)[:, 0], exact, atol=2e-5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ('count ~ x + (1 | gr(g, dist = "student"))', "poisson"),
        ("t ~ x + (1 | g)", stanreg.Gamma("inverse")),
        (bf("t ~ x", "sigma ~ (1 | g)"), "lognormal"),
    ],
)
def test_an_infinite_mean_is_never_reported(formula, family):
    # Near the centre, the inverse link keeps every mean positive.
    fit = scattered_fit(Model(formula, DATA, family), DRAWS, radius=0.02)
    with pytest.raises(stanreg.StanregError, match="population of 'g' is not finite"):
        population(fit)
    with pytest.warns(stanreg.StanregWarning, match="median group"):
        assert fit.avg_predictions().group_effects == {"g": "exclude"}
    assert fit.avg_predictions(type="link").group_effects == {"g": "integrate"}


def test_slopes_are_those_of_the_population_mean():
    fit = fit_with("rank ~ x + (x | g)", "sratio")
    exact = brute_force(fit, lambda grid: grid.slopes(ROWS, variables="x", summary=False))
    slopes = fit.slopes(ROWS, variables="x", group_effects="integrate", summary=False)
    np.testing.assert_allclose(slopes, exact, atol=1e-5)


def test_the_hazard_is_that_of_the_populations_survivors():
    fit = fit_with("t | cens(yes) ~ x + (1 | g)", "weibull")

    def curves(fit, kind, **options):
        return fit.survival_curves(ROWS, [0.5, 3], kind, summary=False, **options)

    survival = brute_force(fit, lambda grid: curves(grid, "survival"), nodes=201)
    density = brute_force(fit, lambda grid: curves(grid, "survival") * curves(grid, "hazard"), nodes=201)
    area = brute_force(fit, lambda grid: curves(grid, "rmst"), nodes=201)
    for kind, exact in {"survival": survival, "hazard": density / survival, "rmst": area}.items():
        np.testing.assert_allclose(curves(fit, kind, group_effects="integrate"), exact, rtol=2e-5)


def test_many_tastes_and_large_averages_stay_within_the_stated_error(monkeypatch):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(3000, 5)), columns=list("abcde"))
    data = data.assign(trip=data.index // 6, mode=data.index % 6, person=data.index // 600)
    data["chosen"] = data["mode"] == data.trip % 6
    data["a"] += data["mode"] / 3
    formula = "chosen ~ a + (0 + a + b + c + d + e || person)"
    fit = fit_with(formula, stanreg.choice("trip", "mode"), data=data)
    attributes = data[list("abcde")].to_numpy().reshape(-1, 6, 5)
    draw = table_of(fit).iloc[0]
    tastes = (
        stats.qmc.MultivariateNormalQMC(np.zeros(5), seed=1).random(2**15)
        * draw.filter(like="sd_").to_numpy()
    )
    tastes[:, 0] += draw["b_a"]
    first = special.softmax(attributes[0] @ tastes.T, axis=0).mean(axis=1)
    np.testing.assert_allclose(population(fit, data.head(6))[0], first, atol=2e-3)
    shares = special.softmax(attributes @ tastes[:1024].T, axis=1).mean(axis=(0, 2))
    monkeypatch.setattr(integral, "WORK", 1)
    # Two Monte Carlo errors, since situations with unrelated attributes gain little from sharing a rule.
    spread = special.softmax(attributes @ tastes[:64].T, axis=1).std()
    error = spread / integral.LEAST_NODES_OF_AVERAGE**0.5
    np.testing.assert_allclose(fit.market_shares(summary=False)[0], shares, atol=2 * error)
