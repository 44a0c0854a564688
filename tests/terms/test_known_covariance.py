import numpy as np
import pandas as pd
import pytest

from stanreg import Model

LEVELS = ["c", "a", "d", "b"]
A = pd.DataFrame(0.7 ** np.abs(np.subtract.outer(range(4), range(4))), LEVELS, LEVELS)
DATA = {"y": [1.0, 2, 3, 5], "x": [0, 1, 2, 3], "g": list("aabb")}
EFFECTS = pd.DataFrame([[2, 0.1], [-1, 0.4]], ["a", "b"], ["Intercept", "x"])
SIGMA = np.array([[4, -0.6], [-0.6, 0.25]])


def fit_with(matrix):
    draws = {f"r_g[{level},{coef}]": value for (level, coef), value in EFFECTS.stack().items()}
    draws |= {"b_Intercept": 0, "sigma": 1, "sd_g__Intercept": 2, "sd_g__x": 0.5, "cor_g__Intercept__x": -0.6}
    model = Model("y ~ (x | gr(g, cov = A))", DATA, data2={"A": matrix})
    return model.from_draws(pd.DataFrame(draws, range(8000)))


@pytest.mark.parametrize("method", ["uncertainty", "gaussian"])
def test_a_new_level_in_the_matrix_has_its_conditional_normal(method):
    fit, options = (
        fit_with(A[sorted(LEVELS)]),
        {"allow_new_levels": True, "sample_new_levels": method, "seed": 1},
    )
    draws = fit.posterior_epred({"x": [0, 1, 0, 1], "g": list("ccdd")}, **options)
    np.testing.assert_allclose(fit.posterior_epred({"x": [0], "g": ["d"]}, **options)[:, 0], draws[:, 2])
    draws[:, 1::2] -= draws[:, ::2]
    old, new = ["a", "b"], ["c", "d"]
    gain = A.loc[new, old].to_numpy() @ np.linalg.inv(A.loc[old, old])
    left = A.loc[new, new] - gain @ A.loc[old, new].to_numpy()
    np.testing.assert_allclose(draws.mean(axis=0), (gain @ EFFECTS.to_numpy()).ravel(), atol=0.05)
    np.testing.assert_allclose(np.cov(draws.T), np.kron(left, SIGMA), atol=0.07)


def test_a_clone_has_its_twins_effects():
    clone = A.loc[list("aba"), list("aba")].set_axis(list("abe")).set_axis(list("abe"), axis=1)
    draws = fit_with(clone).posterior_epred({"x": [1], "g": ["e"]}, allow_new_levels=True)
    np.testing.assert_allclose(draws, 2.1, atol=1e-6)


def test_a_level_outside_the_matrix_has_no_relatives():
    draws = fit_with(2 * A).posterior_epred({"x": [0], "g": ["z"]}, allow_new_levels=True, seed=1)
    np.testing.assert_allclose([draws.mean(), draws.var()], [0, 2 * SIGMA[0, 0]], atol=0.3)
