"""Deep in both tails, Stan's log density, CDF and survival function are NumPy's, and have the right gradient."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import stanreg
from stanreg.model.program import Program
from tests.families.recipes import NAMES, recipe, with_addition
from tests.support import at_points, interpreted, random_points

pytestmark = pytest.mark.filterwarnings("ignore:stanli. parts of this model")

CENSORABLE = [name for name in NAMES if "cens" in recipe(name)[2].additions]
#: Values at which the distribution is narrow or lopsided.
SHARP = {"alpha": [6, -6], "nu": [300], "shape": [60], "phi": [400], "kappa": [200], "beta": [0.02]}
CASES = [(name, {}) for name in CENSORABLE] + [
    (name, {dpar.name: value})
    for name in CENSORABLE
    for dpar in recipe(name)[2].dpars
    for value in SHARP.get(dpar.name, [])
]


def far_model(name, fixed):
    """One response, observed and censored on each side, under predictors that are far from it."""
    formula, data, family = recipe(name)
    y = data[formula.split()[0]]
    row = data[(y > 0) & (y < data["n"] if "trials" in formula else True)].head(1)
    reach = (
        300
        if family.link == "identity"
        else 5
        if name == "weibull"
        else 1
        if name == "frechet" and fixed
        else 12
    )
    offsets = reach * np.array([-1, -0.3, -0.1, -0.03, 0, 0.03, 0.1, 0.3, 1])
    grid = pd.merge(pd.DataFrame({"far": offsets}), pd.DataFrame({"kind": [-1, 0, 1]}), how="cross")
    formula = with_addition(formula, "cens(kind)").replace("~ x", "~ 1 + offset(far)")
    formula = (
        formula.replace("cens(kind)", "cens(kind) + bhaz(Boundary.knots = c(0, 9))")
        if name == "cox"
        else formula
    )
    return stanreg.Model(stanreg.bf(formula, **fixed), row.merge(grid, how="cross"), family)


@pytest.mark.parametrize(("name", "fixed"), CASES, ids=str)
def test_tails_match_numpy(name, fixed):
    program = Program(far_model(name, fixed), generic=True, generated=("log_lik",))
    stan, priors = interpreted(program), interpreted(program, prior_only=1)
    point, steps = random_points(stan, 1)[0], 1e-6 * np.eye(stan.n_unconstrained)
    fit, variables = at_points(program, stan, np.vstack([point, point + steps, point - steps]))
    expected = fit.log_lik()
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(variables["log_lik"][0], expected[0], rtol=1e-6, atol=1e-7)
    above, below = np.split(expected[1:].sum(axis=1), 2)
    gradient = stan.log_prob_grad(point)[1] - priors.log_prob_grad(point)[1]
    slopes = (above - below) / 2e-6
    np.testing.assert_allclose(gradient, slopes, rtol=2e-3, atol=1e-6 * np.abs(expected[0]).sum())


@pytest.mark.parametrize("shape", [0.01, 3, 1e5, 1e13])
@pytest.mark.parametrize("count", [0, 4, 20_000])
def test_negative_binomial_tails_at_any_size(shape, count):
    data = pd.DataFrame({"y": count, "kind": [-1, 1] * 3, "mu": np.repeat([0.99, 1, 1.01], 2) * (count + 1)})
    model = stanreg.Model("y | cens(kind) ~ 0 + offset(log(mu))", data, "negbinomial")
    program = Program(model, generic=True, generated=("log_lik",))
    found = at_points(program, interpreted(program), np.log([[shape]]))[1]["log_lik"][0]
    law = stats.poisson(data.mu) if shape > 1e9 else stats.nbinom(shape, shape / (shape + data.mu))
    expected = np.where(data.kind < 0, law.logcdf(count), law.logsf(count))
    np.testing.assert_allclose(found, expected, atol=1e-4 if shape > 1e9 else 1e-8)


def test_a_left_censored_outlier_has_the_skew_normal_tail():
    data = pd.DataFrame({"y": [-9.0, 0.1, 0.5], "kind": [-1, 0, 0]})
    model = stanreg.Model(stanreg.bf("y | cens(kind) ~ 0", sigma=1), data, "skew_normal")
    program = Program(model, generated=("log_lik",))
    variables = at_points(program, interpreted(program), np.array([[3.0]]))[1]
    alpha = variables["alpha"].item()
    scale = 1 / stats.skewnorm.std(alpha)
    z = -9 / scale + stats.skewnorm.mean(alpha)

    def log_density(t):
        return np.log(2) + stats.norm.logpdf(t) + special.log_ndtr(alpha * t)

    area = integrate.quad(lambda t: np.exp(log_density(t) - log_density(z)), z - 2, z)[0]
    assert log_density(z) < -100
    assert variables["log_lik"][0, 0] == pytest.approx(log_density(z) + np.log(area), abs=1e-6)


@pytest.mark.parametrize("name", ["skew_normal", "exgaussian", "Gamma"])
@pytest.mark.parametrize("predicted", [False, True])
def test_gradient_on_ordinary_rows_of_which_none_is_left_censored(name, predicted):
    formula, data, family = recipe(name, rows=12)
    further = [f"{dpar.name} ~ x" for dpar in family.dpars[1:] if predicted]
    model = stanreg.Model(stanreg.bf(with_addition(formula, "cens(bin)"), *further), data, family)
    stan = interpreted(Program(model, generic=True))
    point, steps = random_points(stan, 1)[0], 1e-6 * np.eye(stan.n_unconstrained)
    slopes = [stan.log_prob_grad(point + step)[0] - stan.log_prob_grad(point - step)[0] for step in steps]
    np.testing.assert_allclose(stan.log_prob_grad(point)[1], np.divide(slopes, 2e-6), rtol=1e-3, atol=1e-3)
