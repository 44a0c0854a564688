"""Model weights (Yao et al. 2018) from pointwise elpd, as observations x models.

A row's elpd is the total over `counts` equal observations.
"""

import numpy as np
from scipy.special import softmax

_BOOTSTRAP_DRAWS = 1000
#: The least stacking weight, which keeps the log of the mixture finite.
_LEAST_WEIGHT = 1e-12


def _per_observation(elpd: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The elpd of just one of the observations that each row stands for."""
    return elpd / np.maximum(counts, 1)[:, None]


def pseudo_bma(elpd: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Akaike weights, averaged over a Bayesian bootstrap of the observations."""
    single = _per_observation(elpd, counts)
    totals = []
    for _ in range(_BOOTSTRAP_DRAWS):
        gammas = rng.standard_gamma(counts)
        dirichlet = gammas / gammas.sum()
        totals.append(counts.sum() * dirichlet @ single)
    return softmax(totals, axis=1).mean(axis=0)


def stacking(elpd: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weights of the mixture with the highest elpd."""
    from scipy.optimize import minimize

    single = _per_observation(elpd, counts)
    densities = np.exp(single - single.max(axis=1, keepdims=True))
    observations = counts.sum()
    models = elpd.shape[1]

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # With their sum as a penalty, the best weights add up to one without a constraint.
        mixture = densities @ weights
        loss = observations * weights.sum() - counts @ np.log(mixture)
        gradient = observations - (counts / mixture) @ densities
        return loss, gradient

    equal_weights = np.full(models, 1 / models)
    bounds = [(_LEAST_WEIGHT, 1)] * models
    options = {"ftol": 1e-15, "gtol": 1e-9}
    best = minimize(loss_and_gradient, equal_weights, jac=True, bounds=bounds, options=options).x
    return best / best.sum()
