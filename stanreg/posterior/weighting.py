"""Model weights (Yao et al. 2018) from pointwise elpd, as observations x models."""

import numpy as np

_BOOTSTRAP_DRAWS = 1000


def akaike(elpd: np.ndarray) -> np.ndarray:
    """Weights in proportion to the exponential of each model's total."""
    from scipy.special import softmax

    return softmax(elpd, axis=-1)


def pseudo_bma(elpd: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Akaike weights, averaged over a Bayesian bootstrap of the observations."""
    shares = (rng.standard_exponential(len(elpd)) for _ in range(_BOOTSTRAP_DRAWS))
    return akaike(np.array([share / share.mean() @ elpd for share in shares])).mean(axis=0)


def stacking(elpd: np.ndarray) -> np.ndarray:
    """The weights of the mixture with the highest elpd."""
    from scipy.optimize import minimize

    density, count = np.exp(elpd - elpd.max(axis=1, keepdims=True)), elpd.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # With their sum as a penalty, the best weights add up to one without a constraint.
        mixture = density @ weights
        return len(elpd) * weights.sum() - np.log(mixture).sum(), len(elpd) - (1 / mixture) @ density

    options = {"ftol": 1e-15, "gtol": 1e-9}
    best = minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(1e-12, 1)] * count, options=options).x
    return best / best.sum()
