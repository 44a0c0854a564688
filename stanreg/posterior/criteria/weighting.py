"""Model weights (Yao et al. 2018) from pointwise elpd, as observations x models.

A row's elpd is the total over `counts` equal observations.
"""

import numpy as np
from scipy.special import softmax

_BOOTSTRAP_DRAWS = 1000


def pseudo_bma(elpd: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Akaike weights, averaged over a Bayesian bootstrap of the observations."""
    single = elpd / np.maximum(counts, 1)[:, None]
    shares = (rng.standard_gamma(counts) for _ in range(_BOOTSTRAP_DRAWS))
    return softmax([counts.sum() * share / share.sum() @ single for share in shares], axis=1).mean(axis=0)


def stacking(elpd: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weights of the mixture with the highest elpd."""
    from scipy.optimize import minimize

    single, size = elpd / np.maximum(counts, 1)[:, None], counts.sum()
    density, count = np.exp(single - single.max(axis=1, keepdims=True)), elpd.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # With their sum as a penalty, the best weights add up to one without a constraint.
        mixture = density @ weights
        return size * weights.sum() - counts @ np.log(mixture), size - (counts / mixture) @ density

    options = {"ftol": 1e-15, "gtol": 1e-9}
    best = minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(1e-12, 1)] * count, options=options).x
    return best / best.sum()
