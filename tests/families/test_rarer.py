"""The rarer families: brms's default priors, and densities and means beyond the batteries' one point."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import stanreg
from stanreg.families.values import Values
from tests.families.recipes import recipe
from tests.support import assert_stan_matches_numpy, tuned_program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:stanli. parts of this model")

VAGUE, WIDE = "gamma(0.01, 0.01)", "student_t(3, 0, 2.5)"
#: From brms 2.23: a parameter's default prior as one number, and that of its intercept.
DEFAULTS = [
    ("wiener", "bs", "gamma(1, 1)", "normal(-0.6, 1.3)"),
    ("wiener", "bias", "beta(1, 1)", "logistic(0, 1)"),
    ("hurdle_cumulative", "hu", "beta(1, 1)", "logistic(0, 1)"),
    ("frechet", "nu", "gamma(2, 0.1)", "normal(2.7, 0.8)"),
    ("com_poisson", "shape", VAGUE, WIDE),
    ("discrete_weibull", "shape", VAGUE, WIDE),
    ("xbeta", "kappa", VAGUE, WIDE),
    ("xbeta", "phi", VAGUE, WIDE),
    ("logistic_normal", "sigmas2", WIDE, WIDE),
]


def at(rows=1, **values):
    return Values({name: np.array([float(one)]) for name, one in values.items()}, {}, (rows, 1))


@pytest.mark.parametrize(("name", "dpar", "plain", "predicted"), DEFAULTS)
def test_default_priors_are_those_of_brms(name, dpar, plain, predicted):
    formula, data, family = recipe(name)
    assert stanreg.default_prior(formula, data, family).set_index("class")["prior"][dpar] == plain
    table = stanreg.default_prior(stanreg.bf(formula, f"{dpar} ~ x"), data, family)
    assert table.query("`class` == 'Intercept' and dpar == @dpar")["prior"].tolist() == [predicted]


@pytest.mark.parametrize(
    ("mu", "shape"), [(0.01, 0.05), (3, 0.2), (7.5, 30), (99, 1), (210, 0.5), (410, 4), (5e4, 1)]
)
def test_com_poisson_is_its_sum(mu, shape):
    family, k = stanreg.com_poisson(), np.arange(60_000.0)
    logs = special.log_softmax(shape * (k * np.log(mu) - special.gammaln(k + 1)))
    y = np.unique([0, int(mu), int(1.1 * mu) + 3])
    p = at(len(y), mu=mu, shape=shape)
    np.testing.assert_allclose(family.log_density(k[y, None], p)[:, 0], logs[y], atol=1e-8)
    np.testing.assert_allclose(
        family.log_cdf(k[y, None], p)[:, 0], np.logaddexp.accumulate(logs)[y], atol=1e-8
    )
    np.testing.assert_allclose(family.mean(p), np.exp(logs) @ k, rtol=1e-8)
    drawn = family.sample(at(4000, mu=mu, shape=shape), np.random.default_rng(1))
    assert (drawn <= mu).mean() == pytest.approx(np.exp(logs[k <= mu]).sum(), abs=0.03)


@pytest.mark.parametrize(
    ("mu", "shape"), [(0.5, 0.3), (0.999, 1), (0.9999, 2.5), (1 - 1e-15, 9), (1e-5, 0.5)]
)
def test_discrete_weibull_mean_is_its_sum(mu, shape):
    expected = np.sum(mu ** np.arange(1.0, 1e6) ** shape)
    assert stanreg.discrete_weibull().mean(at(mu=mu, shape=shape)).item() == pytest.approx(expected, rel=1e-7)


def test_xbeta_is_a_censored_beta():
    law, y = stats.beta(1.2, 2.8, -0.25, 1.5), np.array([[0], [0.3], [1]])
    found = stanreg.xbeta().log_density(y, at(3, mu=0.3, phi=4, kappa=0.25))
    np.testing.assert_allclose(found[:, 0], [law.logcdf(0), law.logpdf(0.3), law.logsf(1)])


def test_zero_inflated_beta_binomial_is_a_mixture():
    y = np.arange(4.0)[:, None]
    p = at(4, mu=0.3, phi=4, zi=0.2).with_value("trials", np.full((4, 1), 3))
    expected = 0.8 * stats.betabinom.pmf(y, 3, 1.2, 2.8) + 0.2 * (y == 0)
    np.testing.assert_allclose(np.exp(stanreg.zero_inflated_beta_binomial().log_density(y, p)), expected)


@pytest.mark.parametrize("labels", [[0, 1, 2, 3], ["unsure", "low", "mid", "high"]])
def test_the_hurdle_stands_apart_from_the_scale(labels):
    y = labels if labels[0] == 0 else pd.Categorical(labels, labels, ordered=True)
    model = stanreg.Model("y ~ 1", pd.DataFrame({"y": y}), stanreg.hurdle_cumulative("probit"))
    fit = model.from_draws({"b_Intercept[1]": [-0.5], "b_Intercept[2]": [1.0], "hu": [0.2]})
    expected = np.r_[0.2, 0.8 * np.diff(stats.norm.cdf([-np.inf, -0.5, 1, np.inf]))]
    np.testing.assert_allclose(fit.posterior_epred()[0, 0], expected)
    np.testing.assert_allclose(fit.log_lik()[0], np.log(expected))
    assert fit.avg_predictions(categorical=False)["estimate"].item() == pytest.approx(expected @ np.arange(4))


def test_zero_is_the_hurdle_even_where_nobody_gave_it():
    with pytest.warns(stanreg.StanregWarning, match="skips 1"):
        model = stanreg.Model("y ~ 1", pd.DataFrame({"y": [2, 3]}), "hurdle_cumulative")
    assert model.responses[0].family.categories == (0, 1, 2, 3)
    for y, cause in ([0, 1], "at least two"), ([-1, 0, 1], "not negative"):
        with pytest.raises(stanreg.DataError, match=cause):
            stanreg.Model("y ~ 1", pd.DataFrame({"y": y}), "hurdle_cumulative")


@pytest.mark.parametrize("formula", ["zord | thres(gr = flag) ~ x", "zord ~ cs(I(x / 30))"])
def test_a_hurdle_beside_other_thresholds(formula):
    assert_stan_matches_numpy(stanreg.Model(formula, *recipe("hurdle_cumulative")[1:]), radius=0.1)


def test_log_ratios_are_jointly_normal():
    data = recipe("logistic_normal", rows=5)[1]
    model = stanreg.Model("cbind(s1, s2, s3) ~ 1", data, stanreg.logistic_normal(refcat="s2"))
    values = {
        "b_mus1_Intercept": 0.4,
        "b_mus3_Intercept": -1,
        "sigmas1": 0.7,
        "sigmas3": 1.5,
        "lncor__s1__s3": -0.6,
    }
    fit, shares = model.from_draws(pd.DataFrame(values, [0])), data[["s1", "s2", "s3"]].to_numpy()
    law = stats.multivariate_normal([0.4, -1], [[0.49, -0.63], [-0.63, 2.25]])
    expected = law.logpdf(np.log(shares[:, ::2] / shares[:, 1:2])) - np.log(shares).sum(axis=1)
    np.testing.assert_allclose(fit.log_lik()[0], expected)
    mean = integrate.cubature(
        lambda x: law.pdf(x)[:, None] * special.softmax(np.insert(x, 1, 0, axis=1), axis=1),
        [-9, -12],
        [9, 12],
    )
    np.testing.assert_allclose(fit.posterior_epred()[0, 0], mean.estimate, atol=1e-5)
    assert_stan_matches_numpy(model)
    with pytest.raises(stanreg.FamilyError, match="Refit"):
        fit.relevel("s1")


@pytest.mark.parametrize("count", [2, 6])
def test_logistic_normal_of_few_or_many_shares(count):
    names = list("abcdef")[:count]
    data = pd.DataFrame(np.random.default_rng(1).dirichlet(np.ones(count), 8), columns=names)
    formula = f"cbind({', '.join(names)}) ~ 1"
    assert_stan_matches_numpy(model := stanreg.Model(formula, data, "logistic_normal"))
    public = [name for one in model.parameters for name in one.names if name]
    fit = model.from_draws(
        pd.DataFrame({name: 1.0 if "sigma" in name else 0.3 for name in public}, range(40_000))
    )
    drawn = fit.posterior_predict(data[:1], seed=1).mean(axis=0)
    np.testing.assert_allclose(fit.posterior_epred(data[:1], ndraws=1)[0], drawn, atol=0.004)
    for refcat in (pd.NA, "sum"):
        with pytest.raises(stanreg.FamilyError, match="one of its columns"):
            stanreg.Model(formula, data, stanreg.logistic_normal(refcat=refcat))


@pytest.mark.parametrize("name", sorted({"zero_inflated_beta_binomial", *(one[0] for one in DEFAULTS)}))
def test_the_approximation_serves_group_effects(name):
    formula, data, family = recipe(name)
    program = tuned_program(stanreg.Model(f"{formula} + (1 | site)", data, family))
    assert "standardised_effects" in [one.id for one in program.reformulations]


def test_ordered_beta_is_an_ordered_logit_around_a_beta():
    y = np.array([[0.0], [0.4], [1.0]])
    given = at(3, mu=0.3, phi=4, cutzero=-2, cutone=np.log(3.5)).with_value("mu", np.array([0.4]), "logit")
    below = stats.logistic(0.4).cdf([-2, 1.5])
    mean = stats.logistic.cdf(0.4)
    expected = [below[0], (below[1] - below[0]) * stats.beta(4 * mean, 4 * (1 - mean)).pdf(0.4), 1 - below[1]]
    np.testing.assert_allclose(np.exp(stanreg.ordered_beta().log_density(y, given)[:, 0]), expected)
