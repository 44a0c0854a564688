"""Every registered family in NumPy: against SciPy, and its density against its CDF, mean and draws."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import stanreg
from stanreg.families.additions import observation
from stanreg.families.values import Values
from tests.families.recipes import NAMES, recipe
from tests.support import scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AT = {"cutzero": -1.5, "cutone": 0.9,
    "mu": 0.6, "sigma": 0.8, "nu": 5.0, "alpha": -3.0, "quantile": 0.3, "beta": 1.3, "kappa": 2.5, "ndt": 0.1,
    "shape": 1.7, "phi": 6.0, "zi": 0.2, "hu": 0.3, "zoi": 0.25, "coi": 0.4,
}  # fmt: skip
OMEGA = 0.8 / stats.skewnorm(-3).std()


def whole_numbers(weights):
    return stats.rv_discrete(values=(np.arange(len(weights)), weights / weights.sum()))


SCIPY = {
    "gaussian": stats.norm(0.6, 0.8),
    "student": stats.t(5, 0.6, 0.8),
    "skew_normal": stats.skewnorm(-3, 0.6 - OMEGA * stats.skewnorm(-3).mean(), OMEGA),
    "asym_laplace": stats.laplace_asymmetric(np.sqrt(0.3 / 0.7), 0.6, 0.8 / np.sqrt(0.21)),
    "exgaussian": stats.exponnorm(1.3 / 0.8, 0.6 - 1.3, 0.8),
    "von_mises": stats.vonmises(2.5, 0.6),
    "lognormal": stats.lognorm(0.8, scale=np.exp(0.6)),
    "shifted_lognormal": stats.lognorm(0.8, 0.1, np.exp(0.6)),
    "Gamma": stats.gamma(1.7, scale=0.6 / 1.7),
    "exponential": stats.expon(scale=0.6),
    "weibull": stats.weibull_min(1.7, scale=0.6 / special.gamma(1 + 1 / 1.7)),
    "frechet": stats.invweibull(5, scale=0.6 / special.gamma(0.8)),
    "inverse.gaussian": stats.invgauss(0.6 / 1.7, scale=1.7),
    "Beta": stats.beta(3.6, 2.4),
    "bernoulli": stats.bernoulli(0.6),
    "binomial": stats.binom(12, 0.6),
    "beta_binomial": stats.betabinom(12, 3.6, 2.4),
    "poisson": stats.poisson(0.6),
    "negbinomial": stats.nbinom(1.7, 1.7 / 2.3),
    "geometric": stats.geom(1 / 1.6, loc=-1),
    "discrete_weibull": whole_numbers(
        -np.diff(stats.weibull_min(1.7, scale=(-np.log(0.6)) ** (-1 / 1.7)).sf(np.arange(41)))
    ),
    "com_poisson": whole_numbers(stats.poisson(0.6).pmf(np.arange(40)) ** 1.7),
}
#: Families of one number a row. The others have categories, or learn from their data.
SCALAR = [
    name for name in NAMES if name in (*SCIPY, "xbeta", "ordered_beta") or hasattr(recipe(name)[2], "around")
]
WITH_CDF = [name for name in SCALAR if "trunc" in stanreg.family(name).additions]


def values(family, rows=1, draws=1, **known):
    given = {dpar.name: np.full(draws, AT[dpar.name]) for dpar in family.dpars}
    known |= {"trials": 12} if "trials" in family.additions else {}
    return Values(given | {k: np.full((rows, 1), float(v)) for k, v in known.items()}, {}, (rows, draws))


def call(family, method, y):
    y = np.atleast_1d(y).astype(float)[:, None]
    return getattr(family, method)(y, values(family, len(y)))[:, 0]


def points(family):
    if family.name == "bernoulli":
        return np.arange(2)
    y = np.array([0, 1, 2, 5, 11] if family.support.integer else [-2.5, -0.4, 0.15, 0.5, 0.9, 2.8])
    return y[(y >= family.support.lower) & (y < family.support.upper)]


def moments(family, low=-np.inf, high=np.inf):
    """The probability above `low` up to `high`, and the first two moments there, from the density alone."""
    support, powers = family.support, np.arange(3)
    if support.integer:
        y = np.arange({"bernoulli": 2}.get(family.name, 13 if "trials" in family.additions else 300))
        y = y[(y > low) & (y <= high)]
        total = np.exp(call(family, "log_density", y)) @ y[:, None] ** powers
    else:
        ends = max(low, support.lower), min(high, support.upper)
        cuts = np.unique([*ends, *np.clip([0.1, 0.6], *ends)])[:, None]

        def integrand(y, power):
            return np.exp(call(family, "log_density", y.ravel())).reshape(y.shape) * y**power

        total = integrate.tanhsinh(integrand, cuts[:-1], cuts[1:], args=(powers,), atol=0).integral.sum(
            axis=0
        )
        atoms = (
            [0, 1]
            if family.name in ("zero_one_inflated_beta", "xbeta", "ordered_beta")
            else [0]
            if support.has_zeros
            else []
        )
        total += sum(np.exp(call(family, "log_density", y)) * y**powers for y in atoms if low < y <= high)
    return total[0], total[1] / total[0], total[2] / total[0]


@pytest.mark.parametrize("name", SCIPY)
def test_density_is_scipys(name):
    family, reference = stanreg.family(name), SCIPY[name]
    y = points(family)
    expected = reference.logpmf(y) if family.support.integer else reference.logpdf(y)
    np.testing.assert_allclose(call(family, "log_density", y), expected, rtol=1e-9)


@pytest.mark.parametrize("name", SCALAR)
def test_mean_and_draws_follow_the_density(name):
    family = stanreg.family(name)
    mass, mean, square = moments(family)
    assert mass == pytest.approx(1, rel=1e-7)
    if name != "von_mises":  # Its mean is a direction.
        assert family.mean(values(family)).item() == pytest.approx(mean, rel=1e-7)
    draws = family.sample(values(family, draws=20_000), np.random.default_rng(1))
    assert draws.mean() == pytest.approx(mean, abs=4 * np.sqrt((square - mean**2) / draws.size))
    for y in points(family)[1:4]:
        assert (draws <= y).mean() == pytest.approx(moments(family, high=y)[0], abs=0.014)


@pytest.mark.parametrize("name", WITH_CDF)
def test_tails_are_those_of_the_density(name):
    family = stanreg.family(name)
    y = points(family)
    below, above = [moments(family, high=one)[0] for one in y], [moments(family, low=one)[0] for one in y]
    np.testing.assert_allclose(np.exp(call(family, "log_cdf", y)), below, rtol=1e-6)
    np.testing.assert_allclose(np.exp(call(family, "log_sf", y)), above, rtol=1e-6)


@pytest.mark.parametrize("name", WITH_CDF)
def test_truncated_mean_and_draws(name):
    family = stanreg.family(name)
    integer = family.support.integer
    far = 0.97 if family.support.upper == 1 else 11 if integer else 3.0
    for known in [{"lb": 1, "ub": 4}, {"ub": 2}] if integer else [{"lb": 0.3, "ub": 0.9}, {"ub": 0.2}]:
        for bounds in (known, {"lb": far}):
            low, high = bounds.get("lb", -np.inf) - integer, bounds.get("ub", np.inf)
            _, mean, square = moments(family, low, high)
            assert observation.expectation(family, values(family, **bounds)).item() == pytest.approx(
                mean, 1e-6
            )
            draws = observation.simulate(family, values(family, 1, 400, **bounds), np.random.default_rng(2))
            assert ((draws > low) & (draws <= high)).all()
            assert draws.mean() == pytest.approx(mean, abs=4.5 * np.sqrt((square - mean**2) / draws.size))


@pytest.mark.parametrize("name", SCALAR)
def test_density_is_finite_in_the_tails(name):
    family = stanreg.family(name, "log" if name == "inverse.gaussian" else None)
    y = points(family).astype(float)[:, None]
    # Under a log link, the log density itself passes the largest float at 800.
    far = 100 if family.link == "log" else 800
    p = values(family, len(y), 2).with_value("mu", np.array([-far, far], float), family.link)
    for dpar in family.dpars:
        if dpar.name in ("zi", "hu", "zoi", "coi"):
            p = p.with_value(dpar.name, np.array([800.0, -800.0]), "logit")
    assert np.isfinite(family.log_density(y, p)).all()
    if name in WITH_CDF and family.link != "logit":
        assert np.isfinite([family.log_cdf(y, p), family.log_sf(y, p)]).all()


def test_truncation_far_from_the_mean():
    poisson, gaussian = stanreg.family("poisson"), stanreg.family("gaussian")
    p, k = values(poisson, ub=5).with_value("mu", np.array([5000.0])), np.arange(6)
    weights = special.softmax(stats.poisson.logpmf(k, 5000))
    assert observation.expectation(poisson, p).item() == pytest.approx(weights @ k, rel=1e-8)
    assert observation.log_likelihood(poisson, np.array([[4.0]]), p).item() == pytest.approx(
        np.log(weights[4])
    )
    p = values(gaussian, lb=0).with_value("mu", np.array([-400.0]))
    # The Mills ratio's series, in units of sigma.
    assert observation.expectation(gaussian, p).item() == pytest.approx(
        0.8 * (1 / 500 - 2 / 500**3), rel=1e-6
    )


@pytest.mark.parametrize("name", [name for name in NAMES if name not in SCALAR])
def test_draws_of_other_families_match_their_mean(name):
    model = stanreg.Model(*recipe(name, rows=30), prior=stanreg.prior("normal(0, 5)"))
    one = scattered_fit(model, count=1).as_draws_df().drop(columns=[".chain", ".iteration", ".draw"])
    fit = model.from_draws(one.loc[one.index.repeat(4000)].reset_index(drop=True))
    drawn, expected = fit.predict(seed=1), fit.fitted()
    error = (drawn["Estimate"] - expected["Estimate"]) / (drawn["Est.Error"] / np.sqrt(4000))
    assert np.nanmax(np.abs(error[drawn["Est.Error"] > 0.05])) < 4.5
    steep = one.assign(
        **{column: 40.0 if name == "cox" else 400.0 for column in one if column.endswith("_x")}
    )
    assert np.isfinite(model.from_draws(steep).log_lik()).all()
