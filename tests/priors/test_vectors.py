"""Priors on whole vectors: multivariate ones, and truncated ones whose arguments are parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import CompileError, Model, PriorError, prior, stanvar
from stanreg.model.program import Program
from tests.support import at_points, interpreted, quick_fit, random_points

rng = np.random.default_rng(4)
D = pd.DataFrame(rng.normal(size=(30, 3)), columns=["x", "z", "y"]).assign(g=list("abc") * 10)
MEAN, V = np.array([1, -2]), np.array([[2, 0.9], [0.9, 1]])
GIVEN = (
    stanvar(MEAN, "m")
    + stanvar(V, "V")
    + stanvar(np.linalg.cholesky(V), "L")
    + stanvar(np.linalg.inv(V), "P")
)
NORMAL, STUDENT = stats.multivariate_normal(MEAN, V), stats.multivariate_t(MEAN, V, 4)


def stans_prior(own, **options):
    """The slopes and sigma at some points, and what the prior adds to Stan's density there, up to a constant."""
    flat = prior("", lb=own.lb, ub=own.ub)
    programs = [Program(Model("y ~ x + z", D, prior=one, **options)) for one in (own, flat)]
    stan, without = map(interpreted, programs)
    points = random_points(stan)
    fit = at_points(programs[0], stan, points)[0]
    return fit, np.array([stan.log_prob_grad(q)[0] - without.log_prob_grad(q)[0] for q in points])


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("multi_normal(m, V)", NORMAL),
        ("multi_normal_cholesky(c(1, -2), L)", NORMAL),
        ("multi_normal_prec(m, P)", NORMAL),
        ("multi_student_t(4, m, V)", STUDENT),
        ("multi_student_t_cholesky(4, m, L)", STUDENT),
    ],
)
def test_multivariate_priors(text, law):
    fit, added = stans_prior(prior(text), stanvars=GIVEN)
    d = fit.as_draws_df()
    expected = law.logpdf(d[["b_x", "b_z"]])
    assert np.ptp(added - expected) < 1e-8
    others = Model("y ~ x + z", D).from_draws(d).as_draws_df().lprior
    np.testing.assert_allclose(d.lprior - others, expected)


def test_arguments_may_be_stan_code_and_use_the_programs_sizes():
    own = prior("multi_normal(rep_vector(0, K), 1/2 * sigma^2 * V)")
    fit, added = stans_prior(own, stanvars=stanvar(V, "V", scode="matrix[K, K] V;"))
    rows = fit.as_draws_df().itertuples()
    assert (
        np.ptp(
            added - [stats.multivariate_normal.logpdf([d.b_x, d.b_z], cov=d.sigma**2 * V / 2) for d in rows]
        )
        < 1e-8
    )


@pytest.mark.parametrize(
    ("formula", "family"), [("g ~ x + z", "categorical"), ("y ~ x + z + (1 | g)", "student")]
)
def test_reformulations_keep_a_multivariate_prior(formula, family):
    own = prior("multi_normal(c(1, -2), diag_matrix(c(1e-4, 1e-4)))")
    means = quick_fit(formula, D, family, prior=own, iter=300).as_draws_df().mean()
    assert means.filter(regex="^b_.*[xz]$").tolist() == pytest.approx(
        [1, -2] * (1 + (family != "student")), abs=0.01
    )


def test_draws_from_a_multivariate_prior():
    fit = quick_fit("y ~ x + z", D, prior=prior("multi_normal(m, V)"), stanvars=GIVEN, sample_prior="yes")
    np.testing.assert_allclose(fit.as_draws_df()[["prior_b_x", "prior_b_z"]].cov(), V, atol=0.3)
    assert fit.hypothesis("x = z")["Evid.Ratio"].item() > 1


@pytest.mark.parametrize(
    ("formula", "priors", "message"),
    [
        ("y ~ x", prior("multi_normal(m, V)"), "length 1"),
        ("y ~ x + z", prior("multi_normal(m, L)"), "symmetric"),
        ("y ~ x + z", prior("multi_normal_cholesky(m, V)"), "lower triangular"),
        ("y ~ x + z", prior("multi_normal(m, W)"), "stanvar"),
        ("y ~ x + z", prior("multi_normal(m, V)", class_="sigma"), "whole vector"),
        ("y ~ x + z", prior("multi_normal(m, V)") + prior("normal(0, 1)", coef="x"), "cannot have another"),
        ("y ~ x + z", prior("multi_normal(m, sigma * V)", lb=0), "normalised"),
    ],
)
def test_refusals(formula, priors, message):
    with pytest.raises(PriorError, match=message):
        Model(formula, D, prior=priors, stanvars=GIVEN)


@pytest.mark.parametrize("upper", [None, 3])
@pytest.mark.parametrize(("text", "mean"), [("0", 0), ("m", MEAN)])
def test_a_truncated_vector_is_normalised(text, mean, upper):
    fit, added = stans_prior(
        prior(f"normal({text}, 1 + sigma)", lb=-1, ub=upper), stanvars=stanvar(MEAN * 1.0, "m")
    )
    d = fit.as_draws_df()
    scale = 1 + d[["sigma"]].to_numpy()
    law = stats.truncnorm((-1 - mean) / scale, ((upper or np.inf) - mean) / scale, mean, scale)
    assert np.ptp(added - law.logpdf(d[["b_x", "b_z"]]).sum(axis=1)) < 1e-8


def fit_with(code):
    return quick_fit("y ~ x + z", D, stanvars=stanvar(scode=code, block="model"), iter=100, chains=1)


@pytest.mark.parametrize(
    "code", ["b ~ normal(0, 1 + sigma) T[-9, ];", "b[1:2] ~ normal(0, 1) T[, 9 + sigma];"]
)
def test_stanli_refuses_the_users_own_truncated_vector(code):
    with pytest.raises(CompileError, match="leaves the truncation out"):
        fit_with(code)


@pytest.mark.parametrize(
    "code",
    [
        "for (k in 1:K) b[k] ~ normal(0, 1 + sigma) T[-0.1, ]; // b ~ normal(0, sigma) T[0, ];",
        "b ~ normal(0, 1) T[-0.1, ]; Y ~ normal(0, sigma) T[-9, 9];",
    ],
)
def test_stanli_runs_the_truncations_that_it_reads_right(code):
    assert fit_with(code).as_draws_df()[["b_x", "b_z"]].min(axis=None) >= -0.1
