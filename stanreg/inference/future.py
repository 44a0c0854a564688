"""Leave-future-out cross-validation, with refits where Pareto k demands them (Bürkner, Gabry and Vehtari 2020).

A fit to the times before `start` is carried forward by importance sampling: its draws are weighted by their
likelihood of each time that has since been seen. Once those weights are too uneven, the model is fitted again.
"""

from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.bars import progress_bar
from stanreg.core.errors import ArgumentError, listing
from stanreg.design.table import column
from stanreg.inference.criteria import advised, check_threshold
from stanreg.inference.refits import Refit, scores_of_refits
from stanreg.posterior.criteria import psis, scores
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.folds import JointSets, observation_labels, sets_of, without_whole
from stanreg.posterior.criteria.new_groups import joint_log_lik
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.prediction import CHUNK_CELLS, Prediction
from stanreg.posterior.state import FitState
from stanreg.terms.autocorrelation import Autocorrelation
from stanreg.terms.matrix_covariance import MatrixCovariance

#: The numbers in the log likelihood of the times that are scored at once.
_STRETCH_CELLS = 20 * CHUNK_CELLS


def _times(whole: Prediction, time: Any) -> JointSets:
    """A set of observations for each time, in rising order."""
    values = column(whole.model.all_columns(), time) if isinstance(time, str) else time
    labels = observation_labels(whole, values, "time")
    declared = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
    if not declared and any(isinstance(label, str) for label in labels.categories):
        raise ArgumentError(
            "The order of these times is unknown. Make them numbers or dates, or declare their order with "
            "pandas.Categorical(values, times_in_order)."
        )
    times = sets_of(whole, labels, time if isinstance(time, str) else "time")
    if len(times.table) < 2:
        raise ArgumentError("All observations have the same time, so there is no future to predict.")
    return times


def _check_series(whole: Prediction, times: JointSets) -> None:
    """Refuse a model in which a row depends on the responses of later times."""
    by_row = pd.Series(times.codes[whole.units.astype(int)])
    for term in whole.model.terms_of(Autocorrelation):
        if isinstance(term, MatrixCovariance):
            raise ArgumentError(
                f"Under {term.series.text} all rows depend on each other, so none is in the future."
            )
        steps = term.series.arrange(whole.frame, 0)[0]
        in_order = by_row.iloc[np.argsort(steps, kind="stable")]
        series = pd.Series(term.series.codes(whole.frame))
        if (in_order.groupby(series).diff() < 0).any():
            raise ArgumentError(
                f"time runs against the order of {term.series.text}. Give that term's own time."
            )


def _first_predicted(labels: pd.Index, start: Any) -> int:
    """The position of the first time at or after `start`."""
    if start is None:
        return len(labels) // 2
    position = 0
    try:
        if pd.api.types.is_scalar(start) and not pd.isna(start) and not isinstance(start, bool):
            is_label = not labels.is_monotonic_increasing or isinstance(labels[0], str)
            position = labels.tolist().index(start) if is_label else int((labels < start).sum())
    except (TypeError, ValueError):
        pass
    if not 0 < position < len(labels):
        raise ArgumentError(
            f"start is the first time to predict: a value of time after {listing([labels[0]])}, up to "
            f"{listing([labels[-1]])}. It cannot be {start!r}."
        )
    return position


def _log_lik(prediction: Prediction, times: JointSets, first: int, stop: int) -> np.ndarray:
    """Times x draws, for the times at these positions: each one's log likelihood, given the earlier ones."""
    sets = np.where((times.codes >= first) & (times.codes < stop), times.codes - first, -1)
    return joint_log_lik(prediction.under, prediction.draws, prediction.frame[:0], sets, prediction.seed)


def _windows(log_lik: np.ndarray, horizon: int) -> np.ndarray:
    """The sum over each run of `horizon` times."""
    return np.lib.stride_tricks.sliding_window_view(log_lik, horizon, axis=0).sum(axis=-1)


def _carried_forward(
    prediction: Prediction, times: JointSets, first: int, horizon: int, k_threshold: float | None
) -> np.ndarray:
    """Forecasts x (elpd, Pareto k), from draws fitted to the times before `first`, until k is too high."""
    draws = prediction.draws
    limit = psis.pareto_k_limit(len(draws)) if k_threshold is None else k_threshold
    end = len(times.table) - horizon + 1
    longest = max(1, _STRETCH_CELLS // len(draws))
    seen = np.zeros((1, len(draws)))
    results = []
    start = first
    while start < end:
        # Stretches double, since the weights last about as long as the past that was fitted.
        stop = min(end, start + min(longest, max(start - first, first)))
        log_lik = _log_lik(prediction, times, start, stop + horizon - 1)
        log_ratios = np.vstack([seen, log_lik[: stop - start]]).cumsum(axis=0)
        seen = log_ratios[-1:]
        log_weights, k = psis.smoothed_log_weights(-log_ratios[:-1], np.ones(stop - start))
        elpd = psis.log_mean_exp(_windows(log_lik, horizon) + log_weights) + np.log(len(draws))
        too_high = ~(k <= limit) | np.isnan(elpd)
        too_high[0] &= start > first
        results.append(np.column_stack([elpd, k])[~np.logical_or.accumulate(too_high)])
        if too_high.any():
            break
        start = stop
    return np.vstack(results)


def _in_sample(whole: Prediction, times: JointSets, first: int, horizon: int) -> np.ndarray:
    """The whole fit's log density of each forecast's times."""
    end = len(times.table) - horizon + 1
    longest = max(1, _STRETCH_CELLS // len(whole.draws))
    densities = []
    for start in range(first, end, longest):
        stop = min(end, start + longest) + horizon - 1
        sets = np.where((times.codes >= start) & (times.codes < stop), times.codes - start, -1)
        log_lik = joint_log_lik(whole.under, whole.draws, whole.frame, sets, whole.seed)
        densities.append(psis.log_mean_exp(_windows(log_lik, horizon)))
    return np.concatenate(densities)


def lfo(
    fit: FitState, time: Any, start: Any, horizon: int, k_threshold: float | None, overrides: dict[str, Any]
) -> Criterion:
    """The criterion, with a row for each forecast under the first time that it predicts."""
    check_threshold(k_threshold)
    whole = fit.prediction()
    scores.require_posterior(fit.model)
    fit.require_unadjusted("lfo()")
    if fit.model.latent:
        raise ArgumentError(
            "With mi() or me(), a refit has no latent values for the future rows. Use kfold() with folds by time."
        )
    times = _times(whole, time)
    _check_series(whole, times)
    first = _first_predicted(times.table.index, start)
    horizon = whole_number("horizon", horizon, 1, len(times.table) - first)
    end = len(times.table) - horizon + 1

    draw_counts = []

    def forecasts_from(position: int) -> np.ndarray:
        def score(refit: Refit) -> np.ndarray:
            draw_counts.append(len(refit.draws))
            prediction = fit.prediction(seed=refit.seed).under(refit.draws)
            return _carried_forward(prediction, times, position, horizon, k_threshold)

        future = without_whole(whole, np.flatnonzero(times.codes >= position))
        return scores_of_refits(fit, [future], overrides, score, forward=True)[0]

    stretches = []
    refitted = np.zeros(end, bool)
    position = first
    with progress_bar("Forecasting", total=end - first) as bar:
        while position < end:
            refitted[position] = True
            stretches.append(forecasts_from(position))
            position += len(stretches[-1])
            bar.update(len(stretches[-1]))

    elpd, k = np.vstack(stretches).T
    table = times.table.iloc[first:end]
    penalty = _in_sample(whole, times, first, horizon) - elpd
    columns = {"elpd_lfo": elpd, "p_lfo": penalty, "lfoic": -2 * elpd, "pareto_k": k}
    observations = _windows(times.table["observations"].to_numpy(), horizon)[first:]
    diagnostics = table.assign(observations=observations, horizon=horizon, pareto_k=k, refit=refitted[first:])
    scored_data = ScoredData.of(whole.responses, whole.frame)
    return advised(
        Criterion("lfo", pd.DataFrame(columns, table.index), diagnostics, draw_counts[0], scored_data)
    )
