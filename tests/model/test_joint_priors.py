import numpy as np
import pytest
from scipy import stats

from stanreg import Model, PriorError, bf, prior
from stanreg.model.program import Program
from tests.support import at_points, interpreted, quick_fit, random_points

COUNT, PROBS = 200_000, [0.25, 0.5, 0.75]


def horseshoe(rng):
    total = 3 * 0.5 * np.abs(rng.standard_t(4, COUNT) * rng.standard_t(3, COUNT))
    slab = 1.5**2 * stats.invgamma.rvs(3, scale=3, size=COUNT, random_state=rng)
    return np.sqrt(slab * total**2 / (slab + total**2))


def r2d2(rng):
    explained = rng.beta(0.3 * 6, 0.7 * 6, COUNT)
    return 3 * np.sqrt(explained / (1 - explained) * rng.beta(2, 1, COUNT))


@pytest.mark.parametrize(
    ("text", "scales"), [("horseshoe(3, 0.5, 4, 1.5, 6)", horseshoe), ("R2D2(0.3, 6, c(2, 1))", r2d2)]
)
def test_the_prior_is_the_published_one_scaled_by_sigma(sim, text, scales):
    rng = np.random.default_rng(1)
    draws = quick_fit(bf("y ~ x + z", sigma=3), sim, prior=prior(text), sample_prior="only", iter=6000).draws
    expected = scales(rng)
    np.testing.assert_allclose(np.quantile(draws["sdb_x"], PROBS), np.quantile(expected, PROBS), rtol=0.1)
    assert np.std(draws["b_x"] / draws["sdb_x"]) == pytest.approx(1, abs=0.06)


def test_partial_centring_leaves_the_posterior_alone(sim):
    """Against the non-centred program, the density differs by the Jacobian alone."""
    program = Program(Model("y ~ x + z", sim, prior=prior("horseshoe()")), generic=True)
    centred, plain = interpreted(program), interpreted(program, info_b=np.zeros(2))
    points = random_points(centred)
    spread = at_points(program, centred, points)[1]["spread_b"]
    moved = np.column_stack([points[:, :-2], points[:, -2:] / spread])
    differences = [
        centred.log_prob_grad(q)[0] - plain.log_prob_grad(r)[0] for q, r in zip(points, moved, strict=True)
    ]
    assert spread.min() > 1.5
    np.testing.assert_allclose(differences, -np.log(spread).sum(axis=1), atol=1e-6)


def test_each_category_gets_its_own(sim):
    model = Model("mode ~ x + z", sim, "categorical", prior=prior("horseshoe()"))
    names = {name for parameter in model.parameters for name in parameter.names}
    others = sorted(set(sim["mode"]))[1:]
    assert model.has_joint_prior
    assert {name for name in names if "global" in name} == {f"hs_global_mu{label}" for label in others}


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        (prior("horseshoe()", coef="x"), "whole of class 'b'"),
        (prior("horseshoe()", "sigma"), "whole of class 'b'"),
        (prior("horseshoe()", lb=0), "cannot have bounds"),
        (prior("R2D2()") + prior("normal(0, 1)", coef="x"), "'x' cannot have"),
        (prior("horseshoe(df = -1)"), "positive number"),
        (prior("horseshoe(scale = 1)"), "no argument 'scale'"),
        (prior("R2D2(1.5)"), "between 0 and 1"),
        (prior("R2D2(cons_D2 = c(1, 2, 3))"), "or 2 of them"),
    ],
)
def test_refusals(sim, priors, message):
    with pytest.raises(PriorError, match=message):
        Model("y ~ x + z", sim, prior=priors)
