import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from stanreg import LimitError, Model, StanregError, prior
from stanreg.design.distances import diameter
from stanreg.posterior import prediction
from tests.support import quick_fit, scattered_fit

X = np.repeat(np.linspace(0, 4, 6), 2)
DATA = pd.DataFrame({"x": X, "y": np.sin(2 * X) + np.tile([0.2, -0.2], 6)})
FIXED = [prior("constant(1.5)", "sdgp"), prior("constant(0.15)", "lscale"), prior("constant(0.5)", "sigma")]


def kernel(a, b):
    return 1.5**2 * np.exp(-0.5 * np.square(np.subtract.outer(a, b) / (4 * 0.15)))


@pytest.mark.parametrize(
    ("term", "reformulate"), [("gp(x)", True), ("gp(x)", False), ("gp(x, k = 20)", True)]
)
def test_the_posterior_is_the_closed_form(term, reformulate):
    new = np.array([0.8, 1.3, 3.5, 4.6])
    gain = np.linalg.solve(kernel(X, X) + 0.25 * np.eye(len(X)), kernel(X, new)).T
    fit = quick_fit(f"y ~ 0 + {term}", DATA, prior=FIXED, iter=3000, reformulate=reformulate)
    draws = fit.posterior_epred({"x": new}, seed=1)
    np.testing.assert_allclose(draws.mean(axis=0), gain @ DATA.y, atol=0.08)
    np.testing.assert_allclose(
        draws.var(axis=0), np.diag(kernel(new, new) - gain @ kernel(X, new)), rtol=0.12
    )
    np.testing.assert_allclose(fit.posterior_epred({"x": new[[2]]}, seed=1), draws[:, [2]], atol=1e-9)


@pytest.mark.parametrize("reformulate", [True, False])
def test_each_covariate_has_its_own_length_scale(reformulate):
    data = pd.DataFrame({"u": [0, 1, 0], "v": [0, 0, 1], "y": [1.0, 0, 0]})
    lengths = [
        prior(f"constant({value})", "lscale", coef=f"gpuv{axis}") for axis, value in (("u", 5), ("v", 0.2))
    ]
    priors = [FIXED[0], FIXED[2], *lengths]
    formula = "y ~ 0 + gp(u, v, iso = FALSE, scale = FALSE)"
    fit = quick_fit(formula, data, prior=priors, iter=3000, reformulate=reformulate)
    covariance = 1.5**2 * np.exp(-0.5 * squareform(pdist(data[["u", "v"]] / [5, 0.2], "sqeuclidean")))
    expected = covariance @ np.linalg.solve(covariance + 0.25 * np.eye(3), data.y)
    np.testing.assert_allclose(fit.posterior_epred().mean(axis=0), expected, atol=0.05)


def test_a_large_exact_process_is_refused():
    with pytest.raises(LimitError, match="adding k"):
        Model("y ~ gp(x)", {"x": np.arange(3000.0), "y": np.sin(np.arange(3000))})


def test_diameter():
    points = np.random.default_rng(1).exponential(size=(700, 3))
    assert diameter(points) == pytest.approx(pdist(points).max())


@pytest.mark.parametrize("columns", [["x"], ["x", "z"]])
def test_new_points_are_drawn_jointly(columns, monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_CELLS", 3000)
    known = pd.DataFrame({"x": [0.0, 1, 2, 6], "z": [0.0, 1, 0, 1], "y": [0.5, -1, 0, 1]})
    new = pd.DataFrame({"x": [3.5, 4, 4.5, 8], "z": 0.5})
    model = Model(f"y ~ 0 + gp({', '.join(columns)}, scale = FALSE)", known)
    stem = "gp" + "".join(columns)
    values = {f"fgp_{stem}[{k + 1}]": y for k, y in enumerate(known.y)}
    values |= {f"sdgp_{stem}": 1.5, f"lscale_{stem}": 1.0, "sigma": 1.0}
    fit = model.from_draws(pd.DataFrame(values, range(2000)))

    points = pd.concat([known, new, new.assign(x=new.x + 0.1)])[columns]
    whole = 1.5**2 * np.exp(-0.5 * squareform(pdist(points, "sqeuclidean")))
    gain = np.linalg.solve(whole[:4, :4], whole[:4, 4:]).T
    mean, covariance = gain @ known.y, whole[4:, 4:] - gain @ whole[:4, 4:]
    asked = [
        (fit.avg_predictions(new, seed=1), np.repeat([0.25, 0], 4)),
        (fit.avg_comparisons(new, variables={"x": 0.1}, seed=1), np.repeat([-0.25, 0.25], 4)),
    ]
    for table, contrast in asked:
        sd = np.sqrt(contrast @ covariance @ contrast)
        standardised = (table[["conf_low", "estimate", "conf_high"]] - contrast @ mean) / sd
        np.testing.assert_allclose(standardised, [[-1.96, 0, 1.96]], atol=0.2)


def test_an_exponential_process_has_no_slopes(sim):
    fit = scattered_fit(Model("count ~ x + gp(time, cov = 'exponential')", sim[:30], "poisson"), count=2)
    assert len(fit.avg_slopes(variables="x")) == 1
    with pytest.raises(StanregError, match="too rough to have a slope in time"):
        fit.avg_slopes()
