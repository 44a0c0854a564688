"""Power-scaling sensitivity (Kallioinen and others, 2024), with the defaults of R's priorsense.

The prior or the likelihood is raised to a power near one by reweighting the draws. A parameter's sensitivity is how
fast its distribution then moves, in cumulative Jensen-Shannon distance.
"""

from numbers import Real

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, suggestion, warn
from stanreg.posterior.criteria.psis import pareto_k_limit, smoothed_log_weights
from stanreg.posterior.density.joint import require_exact_posterior, total_log_likelihood
from stanreg.posterior.density.parameters import lprior, tags_of
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState, Names

#: The powers on either side of one, between which the derivative is taken.
_POWERS = np.array([0.99, 1.01])
#: A log density that varies by less than this over the draws is constant but for rounding.
_ROUNDING = 1e-9
CONFLICT = "potential prior-data conflict"
STRONG_PRIOR = "potential strong prior / weak likelihood"


def prior_sensitivity(
    fit: FitState, names: list[str], threshold: float, selection: Names = None
) -> pd.DataFrame:
    """The columns `prior`, `likelihood` and `diagnosis`, by parameter."""
    if not (isinstance(threshold, Real) and threshold > 0):
        raise ArgumentError(f"threshold is a positive number such as 0.05, not {threshold!r}.")
    require_exact_posterior(fit, "Power-scaling")
    values = fit.draws.take(names)
    to_prior = _sensitivities(values, lprior(fit.model, fit.draws, _selected_tags(fit, selection)), "prior")
    to_likelihood = _sensitivities(values, _log_likelihood(fit), "likelihood")
    diagnosis = np.select([to_prior < threshold, to_likelihood < threshold], ["-", STRONG_PRIOR], CONFLICT)
    columns = {"prior": to_prior, "likelihood": to_likelihood, "diagnosis": diagnosis}
    return pd.DataFrame(columns, pd.Index(names, name="variable"))


def _selected_tags(fit: FitState, selection: Names) -> list[str] | None:
    """The tags whose priors are scaled; None for all priors."""
    if selection is None:
        return None
    known = tags_of(fit.model)
    tags = np.atleast_1d(selection).tolist()
    for tag in tags or [""]:
        if tag not in known:
            mend = suggestion(tag, known) if known else "Give one, as in prior('normal(0, 1)', tag='slopes')."
            raise ArgumentError(f"No prior of this fit has the tag {tag!r}. {mend}")
    return tags


def _sensitivities(values: np.ndarray, log_density: np.ndarray, component: str) -> np.ndarray:
    """The sensitivity of each of parameters x draws to the power of a density, whose name is `component`."""
    from arviz_stats.base import array_stats

    if not np.isfinite(log_density).all():
        raise ArgumentError(
            f"The {component} is zero or infinite at some draws, so it cannot be power-scaled."
        )
    sensitivities = np.zeros(len(values))
    if np.ptp(log_density) < _ROUNDING:
        return sensitivities
    # The smoother divides by the density that it is given, and the weights are the density^(power - 1).
    log_weights, pareto_k = smoothed_log_weights(np.outer(1 - _POWERS, log_density), np.ones(len(_POWERS)))
    if (pareto_k[np.isfinite(pareto_k)] > pareto_k_limit(len(log_density))).any():
        warn(f"The sensitivity to the {component} rests on a few draws. Refit with a larger iter.")
    weakened, strengthened = np.exp(log_weights)[:, None]
    varying = np.flatnonzero(np.ptp(values, axis=1))
    for row in varying:
        sensitivities[row] = array_stats.power_scale_sense(
            values[row][None], weakened, strengthened, *_POWERS
        )
    return sensitivities


def _log_likelihood(fit: FitState) -> np.ndarray:
    """Each draw's total log likelihood. With latent values, that of the observed responses alone."""
    if not fit.model.latent:
        total, _ = total_log_likelihood(fit.prediction(seed=0))
        return total
    total = np.zeros(len(fit.draws))
    for resp in fit.model.separately():
        pointwise = log_likelihood(fit.prediction(seed=0, resp=resp), sequential=True).array()
        total += np.nansum(pointwise, axis=1)
    return total
