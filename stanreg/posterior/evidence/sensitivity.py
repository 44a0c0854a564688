"""Power-scaling sensitivity (Kallioinen and others, 2024), with the defaults of R's priorsense."""

from numbers import Real

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, warn
from stanreg.posterior.criteria.psis import pareto_k_limit, smoothed_log_weights
from stanreg.posterior.density.joint import require_exact_posterior, total_log_likelihood
from stanreg.posterior.density.parameters import lprior
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState

_POWERS = np.array([0.99, 1.01])
CONFLICT, STRONG_PRIOR = "potential prior-data conflict", "potential strong prior / weak likelihood"


def _sensitivity(values: np.ndarray, log_density: np.ndarray, component: str) -> np.ndarray:
    """How fast each row's distribution moves, in cumulative Jensen-Shannon distance, as the density's power does."""
    from arviz_stats.base import array_stats

    if not np.isfinite(log_density).all():
        raise ArgumentError(
            f"The {component} is zero or infinite at some draws, so it cannot be power-scaled."
        )
    found = np.zeros(len(values))
    if np.ptp(log_density) < 1e-9:
        return found
    log_weights, k = smoothed_log_weights(np.outer(1 - _POWERS, log_density), np.ones(2))
    if (k[np.isfinite(k)] > pareto_k_limit(len(log_density))).any():
        warn(f"The sensitivity to the {component} rests on a few draws. Refit with a larger iter.")
    lower, upper = np.exp(log_weights)[:, None]
    for row in np.flatnonzero(np.ptp(values, axis=1)):
        found[row] = array_stats.power_scale_sense(values[row][None], lower, upper, *_POWERS)
    return found


def _log_likelihood(fit: FitState) -> np.ndarray:
    if not fit.model.latent:
        return total_log_likelihood(fit.prediction(seed=0))[0]
    responses = fit.model.separately()
    each = (log_likelihood(fit.prediction(seed=0, resp=resp), sequential=True).array() for resp in responses)
    return np.sum([np.nansum(values, axis=1) for values in each], axis=0)


def prior_sensitivity(fit: FitState, names: list[str], threshold: float) -> pd.DataFrame:
    """The columns `prior`, `likelihood` and `diagnosis`, by parameter."""
    if not (isinstance(threshold, Real) and threshold > 0):
        raise ArgumentError(f"threshold is a positive number such as 0.05, not {threshold!r}.")
    require_exact_posterior(fit, "Power-scaling")
    values = fit.draws.take(names)
    prior = _sensitivity(values, lprior(fit.model, fit.draws), "prior")
    likelihood = _sensitivity(values, _log_likelihood(fit), "likelihood")
    diagnosis = np.where(prior < threshold, "-", np.where(likelihood < threshold, STRONG_PRIOR, CONFLICT))
    columns = {"prior": prior, "likelihood": likelihood, "diagnosis": diagnosis}
    return pd.DataFrame(columns, pd.Index(names, name="variable"))
