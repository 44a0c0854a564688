"""The multinomial probit, for choices and for categories, against SciPy's multivariate normal."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import stanreg
from stanreg import (
    DataError,
    FamilyError,
    FormulaError,
    LimitError,
    Model,
    bf,
    categorical,
    choice,
    mixture,
    mvbf,
)
from stanreg.families.orthant import log_orthant
from stanreg.model.program import Program
from tests.support import assert_stan_matches_numpy, at_points, interpreted, read_sim, real_data

PROBIT = choice("trip", "mode", link="probit")
#: The error of a probability that the manual states for errors that are not nearly singular.
TOLERANCE = 3e-3


def trips(modes=4, count=20):
    """Shuffled rows of situations, each of which offers some of the modes a, b, c, ..."""
    rng = np.random.default_rng(0)
    labels = list("abcdefghi"[:modes])
    sizes = [modes, *rng.integers(1, modes + 1, count - 1)]
    offers = [(trip, mode) for trip, size in enumerate(sizes) for mode in rng.permutation(labels)[:size]]
    data = pd.DataFrame(offers, columns=["trip", "mode"]).sample(frac=1, random_state=1)
    data = data.assign(cost=rng.normal(size=len(data)), person=data.trip % 5, w=1 + data.trip % 2)
    return data.assign(y=(data.cost + rng.normal(size=len(data))).groupby(data.trip).rank() == 1)


def errors(labels):
    """A covariance of all alternatives' errors against the first's, and its parameters by their public names."""
    count = len(labels)
    levels = stats.wishart(count + 8, np.eye(count)).rvs(random_state=count)
    covariance = levels - levels[0] - levels[:, [0]] + levels[0, 0]
    covariance /= covariance[1, 1]
    sd = np.sqrt(covariance.diagonal())
    parameters = {f"sigma_{labels[k]}": [sd[k]] for k in range(2, count)}
    for k in range(2, count):
        for j in range(1, k):
            parameters[f"errcor__{labels[j]}__{labels[k]}"] = [covariance[j, k] / sd[j] / sd[k]]
    return covariance, parameters


def chances(utilities, covariance):
    """Each alternative's probability that no other exceeds it."""
    if len(utilities) == 1:
        return np.ones(1)
    found = []
    for winner in range(len(utilities)):
        leads = -np.delete(np.eye(len(utilities)), winner, axis=0)
        leads[:, winner] = 1
        law = stats.multivariate_normal(cov=leads @ covariance @ leads.T, seed=1, abseps=2e-4)
        found.append(law.cdf(leads @ utilities))
    return np.array(found)


def offer_chances(data, covariance, slope=-0.6):
    def of(offer):
        places = [ord(mode) - ord("a") for mode in offer["mode"]]
        found = chances(slope * offer.cost.to_numpy(), covariance[np.ix_(places, places)])
        return pd.Series(found, offer.index)

    return pd.concat(of(offer) for _, offer in data.groupby("trip"))[data.index]


@pytest.mark.parametrize("modes", [2, 3, 4, 8])
def test_choices_have_the_multivariate_normals_probabilities(modes):
    data = trips(modes, 12)
    covariance, parameters = errors("abcdefgh"[:modes])
    draws = pd.DataFrame({"b_cost": [-0.6]} | parameters)
    model = Model("y | weights(w) ~ cost", data, PROBIT, prior=stanreg.prior("normal(0, 1)"))
    fit, expected = model.from_draws(draws.iloc[[0] * 3000]), offer_chances(data, covariance)
    fitted = fit.posterior_epred(draw_ids=[1])[0]
    np.testing.assert_allclose(fitted, expected, atol=TOLERANCE if modes > 2 else 1e-12)
    np.testing.assert_allclose(np.bincount(data.trip, fitted), 1)
    chosen = data.assign(p=expected)[data.y].set_index("trip").loc[data.trip.unique()]
    np.testing.assert_allclose(fit.log_lik(draw_ids=[1])[0] / chosen.w, np.log(chosen.p), atol=0.01)
    np.testing.assert_allclose(fit.posterior_predict(seed=1).mean(axis=0), expected, atol=0.035)


def test_categories_have_them_too_against_any_reference():
    data = pd.DataFrame({"x": np.linspace(-1, 1, 9), "y": list("abc") * 3})
    covariance, parameters = errors("bac")
    slopes = {"b_mua_Intercept": [0.3], "b_muc_Intercept": [-0.2], "b_mua_x": [1.0], "b_muc_x": [-0.5]}
    model = Model("y ~ x", data, categorical("probit", refcat="b"))
    fit = model.from_draws(pd.DataFrame(slopes | parameters).iloc[[0] * 3000])
    expected = np.array([chances([0, 0.3 + x, -0.2 - 0.5 * x], covariance) for x in data.x])[:, [1, 0, 2]]
    np.testing.assert_allclose(fit.posterior_epred(draw_ids=[1])[0], expected, atol=TOLERANCE)
    np.testing.assert_allclose(fit.log_lik()[0], np.log(expected[range(9), [0, 1, 2] * 3]), atol=0.01)
    drawn = fit.posterior_predict(seed=1)
    np.testing.assert_allclose((drawn[..., None] == np.array(list("abc"))).mean(axis=0), expected, atol=0.035)


@pytest.mark.parametrize("correlation", [-0.7, 0.0, 0.5, 0.9])
@pytest.mark.parametrize("means", [(-4, -4), (-6, 1), (2, -9), (-20, -15), (-300, 5)])
def test_logs_stay_accurate_in_the_tails(means, correlation):
    first, second = sorted(means)

    def log_density(above):
        """Of the lower element's excess over zero, with the other's chance to be positive."""
        z = above - first
        return stats.norm.logpdf(z) + special.log_ndtr(
            (second + correlation * z) / np.sqrt(1 - correlation**2)
        )

    grid = np.linspace(0, 3, 20001) ** 2
    logs = log_density(grid)
    expected = logs.max() + np.log(integrate.simpson(np.exp(logs - logs.max()), x=grid))
    covariance = np.array([[1, correlation], [correlation, 1]])[..., None]
    assert log_orthant(np.array(means, float)[:, None], covariance)[0] == pytest.approx(
        expected, abs=0.01, rel=1e-3
    )


def test_an_elasticity_is_that_of_scipys_probabilities():
    data = trips(3, 8).assign(cost=lambda rows: rows.cost + 3)
    covariance, parameters = errors("abc")
    model = Model("y ~ cost", data, PROBIT, prior=stanreg.prior("normal(0, 1)"))
    found = model.from_draws({"b_cost": [-0.6]} | parameters).elasticities("cost").query("changed == 'b'")
    shares = [
        offer_chances(data.assign(cost=data.cost * np.where(data["mode"] == "b", factor, 1)), covariance)
        .groupby(data["mode"])
        .sum()
        for factor in np.exp([-0.01, 0.01])
    ]
    np.testing.assert_allclose(found.estimate, np.log(shares[1] / shares[0]) / 0.02, rtol=0.01)


SIM = read_sim().iloc[:40]


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        ("y ~ cost", trips(2), PROBIT),
        (bf("y | weights(w) ~ mode + cost", sigma_d="sigma_c"), trips(5, 40), PROBIT),
        ("mode | weights(wt) ~ x", SIM, categorical("probit", refcat="car")),
        (mvbf("mode ~ x", "a ~ x"), SIM, categorical("probit")),
    ],
)
def test_stan_agrees(formula, data, family):
    assert_stan_matches_numpy(Model(formula, data, family), generated=("log_lik", "y_rep"))


def test_stan_draws_choices_with_their_probabilities():
    program = Program(Model("y ~ cost", trips(), PROBIT), generated=["y_rep"])
    stan = interpreted(program)
    point = np.full((1, stan.n_unconstrained), 0.5)
    still = {"adapt_engaged": False, "step_size": 1e-300, "max_depth": 1, "refresh": 0}
    run = stan.sample(chains=1, inits=point, warmup=0, samples=1000, seed=1, **still)
    expected = at_points(program, stan, point)[0].posterior_epred()[0]
    np.testing.assert_allclose(run["y_rep"].mean(axis=0), expected, atol=0.06)


def test_the_likelihood_of_commuters_modes_is_mlogits():
    """mlogit simulates it with 200 draws, which moves the sum over 453 people by a few tenths."""
    wide = real_data("Ecdat", "Mode").rename(columns=lambda name: name.replace(".", "_"))
    data = stanreg.choice_data(
        wide, choice="choice", varying=["cost", "time"], situation="trip", alternative="mode"
    )
    data["mode"] = data["mode"].astype(str)
    best = {"b_modecar": 1.824456, "b_modecarpool": -1.243246, "b_moderail": 0.299668, "b_cost": -0.418722,
            "b_time": -0.046717, "sigma_carpool": 1.310044, "sigma_rail": 1.116319, "errcor__car__carpool": 0.207013,
            "errcor__car__rail": 0.605187, "errcor__carpool__rail": -0.508229}  # fmt: skip
    fit = Model("choice ~ mode + cost + time", data, PROBIT).from_draws(pd.DataFrame([best]))
    assert fit.log_lik().sum() == pytest.approx(-348.15, abs=0.5)


def apart():
    data = trips(3, 60)
    offered = data.groupby("trip")["mode"].transform(lambda modes: {"a", "c"} <= set(modes))
    return data[~offered.astype(bool)]


REFUSED = [
    (LimitError, "at most 8", lambda: Model("y ~ cost", trips(9), PROBIT)),
    (FamilyError, "alternative=", lambda: choice("trip", link="probit")),
    (FamilyError, "work of nests", lambda: choice("trip", "mode", "probit", nests={"n": ["a", "b"]})),
    (FamilyError, "single choices", lambda: choice("trip", "mode", "probit", best_worst=True)),
    (FamilyError, "cannot be a component", lambda: mixture(PROBIT, nmix=2)),
    (FamilyError, "cannot be a component", lambda: mixture(categorical("probit"), nmix=2)),
    (FamilyError, "one reference", lambda: Model("mode ~ x", SIM, categorical("probit", refcat="sum"))),
    (FormulaError, "'mode ~ b \\+ x'", lambda: Model("mode ~ b", SIM, categorical("probit"))),
    (
        FormulaError,
        "not identified",
        lambda: Model("y ~ mode", trips(3, 60).groupby("trip").filter(lambda offer: len(offer) == 3), PROBIT),
    ),
    (FormulaError, "own errors", lambda: Model("y ~ cost + (0 + mode | trip)", trips(), PROBIT)),
    (DataError, "both 'a' and 'c'", lambda: Model("y ~ cost", apart(), PROBIT)),
]


@pytest.mark.parametrize(("error", "message", "build"), REFUSED)
def test_what_is_not_identified_or_not_served_is_refused(error, message, build):
    with pytest.raises(error, match=message):
        build()


def test_a_new_alternative_has_no_errors():
    data = trips(3)
    fit = Model("y ~ cost", data, PROBIT).from_draws({"b_cost": [-1.0]} | errors("abc")[1])
    tram = data[data["mode"] == "a"].assign(mode="tram")
    with pytest.raises(DataError, match="fitted without 'tram'"):
        fit.market_shares(pd.concat([data, tram]), like={"tram": "a"})
