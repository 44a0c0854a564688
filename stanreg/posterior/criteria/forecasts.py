"""Each observation's prediction and its observed value, from which scores and calibration are computed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError
from stanreg.families.additions import observation
from stanreg.model.likelihood import Independent
from stanreg.model.response import Response
from stanreg.posterior.counts import observation_counts, single_log_likelihood
from stanreg.posterior.criteria import psis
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
    return np.einsum("...ns,ns->...n", values, weights)


def _spread(values: np.ndarray, centre: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _average(np.square(values - centre[..., None]), weights)


def forecasts(
    prediction: Prediction, response: Response, leave_out: bool, spreads: bool = False
) -> Forecasts:
    """One response's forecasts. To `leave_out` an observation, the prediction must cover all responses."""
    if leave_out and (len(prediction.draws) < 2 or prediction.request.re_terms is not None):
        raise ArgumentError(
            "Leaving one out needs the whole model and many draws. Drop re_formula, ndraws and draw_ids, "
            "or give newdata."
        )
    family, place, draws = response.family, list(prediction.responses).index(response), prediction.draws
    layout, whole = Layout(prediction, response), single_log_likelihood(prediction).compute
    counts = observation_counts(prediction)
    copies = np.ones(len(prediction.unit_index)) if counts is None else np.maximum(counts, 1)

    def compute(chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        y, p = chunk.ys[place], chunk.ps[place]
        units, first, of_row = np.unique(prediction.units[chunk.rows].astype(int), True, True)
        cases, leads = np.unique(prediction.cases[chunk.rows].astype(int), return_index=True)
        own = joint = whole(chunk)
        if len(prediction.responses) > 1:
            alone = Independent([response])
            own = alone.log_lik([y], alone.given_series([y], [p], draws, False), draws) / copies[units, None]
        logs, k = np.full((len(units), 1), -np.log(len(draws))), np.zeros(len(units))
        if leave_out:
            logs, k = psis.smoothed_log_weights(joint, psis.relative_efficiency(joint, draws.chains))
        elpd = psis.log_mean_exp(np.where(np.isnan(own), -np.inf, own) + logs) + np.log(len(draws))

        def given(name: str, default: float) -> np.ndarray:
            return p[name][:, 0] if name in p else np.full(len(chunk.rows), default)

        trials = given("trials", 1) if layout.labelled else np.ones(len(chunk.rows))
        weights, divisor = np.broadcast_to(np.exp(logs)[of_row], p.shape), np.maximum(trials, 1)
        means = observation.expectation(family, p)
        means = np.broadcast_to(means, np.broadcast_shapes(means.shape, p.shape))
        expected = _average(means, weights)
        variance = uncertainty = np.full(expected.shape, np.nan)
        if spreads:
            uncertainty, variance = np.sqrt(_spread(means, expected, weights)), expected * (1 - expected)
            if "trials" in p or not layout.labelled:
                sampled = family.numeric(observation.simulate(family, p, chunk.rng))
                variance = _spread(sampled, expected, weights)
        observed = family.numeric(y)[..., 0]
        by_row = np.array([expected, observed, variance / divisor, uncertainty]) / divisor
        # The cases of a cluster are left out together, and the first holds their joint density.
        scored = np.zeros(len(chunk.rows))
        scored[first] = elpd
        facts = [k[of_row], copies[units][of_row], given("weights", 1) * trials, given("cens", 0) != 0]
        return by_row, cases, np.array([scored, *facts])[:, leads]

    categories = [len(family.categories)] if family.categories else []
    by_row = np.full((4, *(categories), len(prediction.frame)), np.nan)
    by_case, complete = np.zeros((5, layout.size)), np.zeros(layout.size, bool)
    for rows, (values, cases, facts) in prediction.map(compute, observed=True):
        by_row[..., rows], by_case[:, cases], complete[cases] = values, facts, True
    elpd, k, repeats, weights, censored = by_case
    if not weights.any():
        raise DataError(f"No row has an observed {response.syntax.text!r} and all its predictors.")
    return Forecasts(
        layout.labels, layout.table(by_row[0], 1), layout.table(by_row[1], 1), layout.table(by_row[2]),
        layout.table(by_row[3]), weights * (censored == 0), np.maximum(repeats, 1), elpd * repeats,
        complete, censored != 0, k > psis.pareto_k_limit(len(draws)),
    )  # fmt: skip
