import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import Model, bf, cumulative, prior, stanvar
from stanreg.model.program import exported_program
from stanreg.posterior.density.joint import Joint
from tests.support import at_points, interpreted, quick_fit, random_points, scattered_fit

rng = np.random.default_rng(1)
D = pd.DataFrame(rng.normal(1, 1, (24, 4)), columns=["x", "z", "y", "v"])
D = D.assign(g=list("abcd") * 6, h=list("ppqq") * 6, o=[1, 2, 3, 4, 4, 2] * 4, t=range(24), w=1e-9)
D["u"] = np.tile([0.0, 1, 2.5, 3, 5, 6], 4)
A = pd.DataFrame(0.4 + 0.6 * np.diag([1, 2, 3, 4]), list("abcd"), list("abcd"))
D["person"], D["visit"] = np.divmod(np.arange(24) * 8 // 7, 3)
W = pd.DataFrame(np.eye(4, k=1) + np.eye(4, k=-1), list("abcd"), list("abcd"))
B = prior("normal(0, 1)")
SCALED = prior("normal(m, 1)") + prior("normal(0, 1 + sigma)", class_="Intercept", lb=-1)
RISING = B + [prior(f"normal({k - 2}, {k})", class_="Intercept", coef=str(k)) for k in (1, 2, 3)]
BOUNDED = prior("normal(1, 2)", coef="x", lb=-1, ub=2) + prior("", coef="z", lb=-3, ub=1)
CASES = {
    "bounds": ("y | weights(w) ~ x + z", {"prior": BOUNDED + prior("normal(-1, 1)", class_="sigma")}),
    "expressions": ("y | weights(w) ~ x", {"prior": SCALED, "stanvars": stanvar(2.0, "m")}),
    "correlations": ("y | weights(w) ~ (x + z | g)", {"prior": prior("lkj(2)", class_="cor")}),
    "strata": ("y | weights(w) ~ (x | gr(g, by = h))", {}),
    "covariance": ("y | weights(w) ~ (x || gr(g, cov = A))", {"data2": {"A": A}}),
    "varying steps": ("y | weights(w) ~ mo(o) + (mo(o) | g)", {}),
    "varying thresholds": ("o | weights(w) ~ (cs(1) | g)", {"family": "acat"}),
    "multivariate": (
        "y | weights(w) ~ x + z",
        {"prior": prior("multi_student_t(4, c(1, 2), V)"), "stanvars": stanvar(A.iloc[:2, :2], "V")},
    ),
    "thresholds": ("o | weights(w) ~ x", {"family": "cumulative", "prior": B}),
    "unequal thresholds": ("o | weights(w) ~ x", {"family": "cumulative", "prior": RISING}),
    "equidistant": (
        "o | weights(w) ~ x",
        {"family": cumulative(threshold="equidistant"), "prior": B + prior("gamma(2, 1)", class_="delta")},
    ),
    "cs": ("o | weights(w) ~ cs(x)", {"family": "acat", "prior": B}),
    "softmax": ("g | weights(w) ~ x + (1 | i | h)", {"family": "categorical", "prior": B}),
    "simplex": (
        "y | weights(w) ~ mo(o)",
        {"prior": B + prior("dirichlet(c(1, 2, 3))", class_="simo", coef="moo1")},
    ),
    "horseshoe": ("y | weights(w) ~ x + z", {"prior": prior("horseshoe(3, scale_global = 0.5)")}),
    "R2D2": ("y | weights(w) ~ x + z + mo(o)", {"prior": prior("R2D2(0.3, 4, 2)")}),
    "smooth": ("y | weights(w) ~ s(x, k = 5)", {"prior": B}),
    "exact process": ("y | weights(w) ~ gp(u)", {}),
    "approximate process": ("y | weights(w) ~ gp(x, k = 5)", {}),
    "latent residuals": ("o | weights(w) ~ ar(t)", {"family": "poisson"}),
    "latent covariance": ("o | weights(w) ~ arma(t, h, cov = TRUE)", {"family": "poisson"}),
    "latent unstructured": ("o | weights(w) ~ unstr(visit, person)", {"family": "poisson"}),
    "unstructured": ("y ~ unstr(visit, person)", {"family": "student", "prior": prior("lkj(2)", "cortime")}),
    "Matérn process": ("y | weights(w) ~ gp(u, cov = 'matern52')", {}),
    "proper field": ("y | weights(w) ~ car(W, g)", {"data2": {"W": W}}),
    "tuned proper field": ("y | weights(w) ~ car(W, g)", {"data2": {"W": W}}),
    "tuned bym2": ("o | weights(w) ~ x + car(W, g, 'bym2')", {"data2": {"W": W}, "family": "poisson"}),
    "rescor": ("mvbind(y, v) | weights(w) ~ 1", {"family": "student"}),
    "curve": (
        bf("y | weights(w) ~ a * x", "a ~ (1 | g)", nl=True),
        {"prior": prior("normal(0, 1)", nlpar="a")},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_joint_density_is_stans_in_other_coordinates(case):
    formula, options = CASES[case]
    model = Model(formula, D.assign(w=0.7), **options)
    program = exported_program(model, (), case.startswith("tuned"))
    stan = interpreted(program)
    points, step = random_points(stan, 3), 1e-6
    size = points.shape[1]
    around = points[:, None] + step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    joint = Joint(at_points(program, stan, around.reshape(-1, size))[0]._state)
    free = joint.coordinates(np.arange(len(joint.draws)))
    assert joint.constrained(free)[0].values == pytest.approx(joint.draws.take(joint.names), abs=1e-7)
    free = free.reshape(size, *around.shape[:2])
    jacobians = np.linalg.slogdet(
        (free[..., 1 : size + 1] - free[..., size + 1 :]).swapaxes(0, 1) / (2 * step)
    )[1]
    gaps = joint.log_density(free[..., 0])[0] + jacobians - [stan.log_prob_grad(point)[0] for point in points]
    assert np.ptp(gaps) < 1e-3


@pytest.mark.parametrize(
    "case", ["bounds", "expressions", "correlations", "thresholds", "unequal thresholds", "horseshoe", "R2D2"]
)
def test_priors_integrate_to_one(case):
    formula, options = CASES[case]
    # Under such weights the likelihood is one.
    fit = quick_fit(formula, D, **options, iter=2000, reformulate=False)
    assert fit.bridge_sampler().logml == pytest.approx(0, abs=0.1)


def test_a_correlation_rounded_to_one_keeps_its_coordinates_finite():
    model = Model("y ~ (x | g)", D)
    draws = scattered_fit(model).as_draws_df().assign(cor_g__Intercept__x=1.0)
    assert np.isfinite(Joint(model.from_draws(draws)._state).coordinates(np.arange(20))).all()


def test_lprior_is_that_of_brms():
    priors = prior("normal(1, 2)", lb=-1) + prior("normal(0, 3)", class_="Intercept")
    priors += prior("normal(0, 1)", class_="sd") + prior("lkj(2)", class_="cor")
    fit = scattered_fit(Model("o ~ x + (x | g)", D, "cumulative", prior=priors))
    d = fit.as_draws_df()
    thresholds = d.filter(like="b_Intercept").sub(d.b_x * D.x.mean(), axis=0)
    expected = stats.truncnorm.logpdf(d.b_x, -1, np.inf, 1, 2) + stats.norm.logpdf(thresholds, 0, 3).sum(
        axis=1
    )
    expected += stats.halfnorm.logpdf(d.filter(like="sd_g")).sum(axis=1)
    expected += np.log(0.75 * (1 - d.cor_g__Intercept__x**2))
    assert d.lprior.to_numpy() == pytest.approx(expected.to_numpy())
    assert fit.as_draws_df(["b_x", "lprior"]).lprior.equals(d.lprior)


def test_another_reference_category_keeps_the_joint_density():
    fit = scattered_fit(Model("g ~ x + (1 | h)", D, "categorical", prior=B))
    assert fit.relevel("c").as_draws_df().lprior.to_numpy() == pytest.approx(
        fit.as_draws_df().lprior.to_numpy()
    )
