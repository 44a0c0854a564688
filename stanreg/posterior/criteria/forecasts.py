"""Each observation's prediction and its observed value, from which scores and calibration are computed."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError
from stanreg.families.additions import observation
from stanreg.families.values import Values
from stanreg.model.likelihood import Independent
from stanreg.model.response import Response
from stanreg.posterior.counts import observation_counts, single_log_likelihood
from stanreg.posterior.criteria import psis
from stanreg.posterior.criteria.own_effects import own_effects_integrated
from stanreg.posterior.labels import Layout
from stanreg.posterior.prediction import Chunk, Prediction


@dataclass(frozen=True)
class Forecasts:
    """Arrays of observations x labels, or of one value an observation. Incomplete observations have no weight."""

    labels: pd.Index
    #: The labels' probabilities, or the mean of a number.
    expected: np.ndarray
    #: The share of the observation's trials under each label, or the number.
    observed: np.ndarray
    #: The predictive variance of `observed`, if it was asked for.
    variance: np.ndarray
    #: The posterior standard deviation of `expected`, if it was asked for.
    uncertainty: np.ndarray
    #: The observation's weight times its trials; 0 if it is censored.
    weights: np.ndarray
    #: The number of independent observations in the row: its count in a table of counts, or else 1.
    copies: np.ndarray
    #: The log predictive density of all of the copies.
    elpd: np.ndarray
    complete: np.ndarray
    censored: np.ndarray
    #: Its Pareto k is too high.
    unreliable: np.ndarray


def _average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean over the draws."""
    return np.einsum("...ns,ns->...n", values, weights)


def _variance(values: np.ndarray, centre: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean square around `centre`, over the draws."""
    return _average(np.square(values - centre[..., None]), weights)


def _known(p: Values, name: str, default: float) -> np.ndarray:
    """Each row's value of an addition, or the default if the response has none."""
    return p[name][:, 0] if name in p else np.full(p.shape[0], default)


class _Forecaster:
    """Computes one response's forecasts for a chunk of rows."""

    def __init__(self, prediction: Prediction, response: Response, leave_out: bool, spreads: bool) -> None:
        self.prediction = prediction
        self.response = response
        self.leave_out = leave_out
        self.spreads = spreads
        self.place = list(prediction.responses).index(response)
        self.layout = Layout(prediction, response)
        self.joint_log_lik = single_log_likelihood(prediction).compute
        counts = observation_counts(prediction)
        self.copies = np.ones(len(prediction.unit_index)) if counts is None else np.maximum(counts, 1)

    def _scores(self, chunk: Chunk, units: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each observation: the log weights of the draws, its Pareto k, and the response's elpd."""
        draws = self.prediction.draws
        log_lik = self.joint_log_lik(chunk)
        if self.leave_out:
            log_weights, k = psis.leave_one_out_weights(log_lik, draws.chains)
        else:
            log_weights = np.full((len(units), 1), -np.log(len(draws)))
            k = np.zeros(len(units))
        if len(self.prediction.responses) > 1:
            # All responses of a row are left out, but only this one is scored.
            alone = Independent([self.response])
            ys = [chunk.ys[self.place]]
            ps = alone.given_series(ys, [chunk.ps[self.place]], draws, sequential=False)
            log_lik = alone.log_lik(ys, ps, draws) / self.copies[units, None]
        log_lik = np.where(np.isnan(log_lik), -np.inf, log_lik)
        return log_weights, k, psis.log_mean_exp(log_lik + log_weights) + np.log(len(draws))

    def _by_row(self, chunk: Chunk, weights: np.ndarray, trials: np.ndarray) -> dict[str, np.ndarray]:
        """The fields of `Forecasts` that have a value for each label, as [categories x] rows."""
        family = self.response.family
        p = chunk.ps[self.place]
        means = observation.expectation(family, p)
        means = np.broadcast_to(means, np.broadcast_shapes(means.shape, p.shape))
        expected = _average(means, weights)
        variance = np.full(expected.shape, np.nan)
        uncertainty = np.full(expected.shape, np.nan)
        if self.spreads:
            uncertainty = np.sqrt(_variance(means, expected, weights))
            if self.layout.labelled and "trials" not in p:
                variance = expected * (1 - expected)
            else:
                replicates = family.numeric(observation.simulate(family, p, chunk.rng))
                variance = _variance(replicates, expected, weights)
        divisor = np.maximum(trials, 1)
        return {
            "expected": expected / divisor,
            "observed": family.numeric(chunk.ys[self.place])[..., 0] / divisor,
            "variance": variance / divisor**2,
            "uncertainty": uncertainty / divisor,
        }

    def __call__(self, chunk: Chunk) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The values that differ by label, and those that are the same in all rows of a case."""
        p = chunk.ps[self.place]
        unit_codes = self.prediction.units[chunk.rows].astype(int)
        units, first_rows, unit_of_row = np.unique(unit_codes, return_index=True, return_inverse=True)
        log_weights, k, elpd = self._scores(chunk, units)
        weights = np.broadcast_to(np.exp(log_weights)[unit_of_row], p.shape)
        trials = _known(p, "trials", 1) if self.layout.labelled else np.ones(len(chunk.rows))
        # The cases of a cluster are left out together, and the first holds their joint density.
        elpd_by_row = np.zeros(len(chunk.rows))
        elpd_by_row[first_rows] = elpd
        by_case = {
            "elpd": elpd_by_row,
            "k": k[unit_of_row],
            "copies": self.copies[unit_codes],
            "weights": _known(p, "weights", 1) * trials,
            "censored": _known(p, "cens", 0) != 0,
        }
        return self._by_row(chunk, weights, trials), by_case


def forecasts(
    prediction: Prediction, response: Response, leave_out: bool, spreads: bool = False
) -> Forecasts:
    """One response's forecasts. To `leave_out` an observation, the prediction must cover all responses."""
    if leave_out and (len(prediction.draws) < 2 or prediction.request.re_terms is not None):
        raise ArgumentError(
            "Leaving one out needs the whole model and many draws. Drop re_formula, ndraws and draw_ids, "
            "or give newdata."
        )
    if leave_out:
        prediction = own_effects_integrated(prediction)
    forecaster = _Forecaster(prediction, response, leave_out, spreads)
    layout = forecaster.layout
    shape: tuple[int, ...] = (len(prediction.frame),)
    if response.family.categories:
        shape = (len(response.family.categories), *shape)
    by_row: dict[str, np.ndarray] = defaultdict(lambda: np.full(shape, np.nan))
    by_case: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(layout.size))
    complete = np.zeros(layout.size, bool)
    for rows, (row_values, case_values) in prediction.map(forecaster, observed=True):
        for name, values in row_values.items():
            by_row[name][..., rows] = values
        cases, first_rows = np.unique(prediction.cases[rows].astype(int), return_index=True)
        for name, values in case_values.items():
            by_case[name][cases] = values[first_rows]
        complete[cases] = True
    if not by_case["weights"].any():
        raise DataError(f"No row has an observed {response.syntax.text!r} and all its predictors.")

    censored = by_case["censored"] != 0
    return Forecasts(
        labels=layout.labels,
        expected=layout.table(by_row["expected"], 1),
        observed=layout.table(by_row["observed"], 1),
        variance=layout.table(by_row["variance"]),
        uncertainty=layout.table(by_row["uncertainty"]),
        weights=by_case["weights"] * ~censored,
        copies=np.maximum(by_case["copies"], 1),
        elpd=by_case["elpd"] * by_case["copies"],
        complete=complete,
        censored=censored,
        unreliable=by_case["k"] > psis.pareto_k_limit(len(prediction.draws)),
    )
