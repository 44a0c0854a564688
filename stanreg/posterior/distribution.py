"""A new response's distribution within each draw: its probabilities, densities and quantiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.errors import ArgumentError, FamilyError, choose
from stanreg.families.additions import observation, truncation
from stanreg.families.base import Family
from stanreg.families.builtin.bernoulli import Bernoulli
from stanreg.families.categories import Categories
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.posterior import quantities
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity

#: Each output, and the options that it takes.
_OPTIONS = {
    "random": {"negative_rt"},
    "probability": {"q", "lower_tail", "log"},
    "pit": {"q", "lower_tail", "log"},
    "density": {"q", "log"},
    "quantile": {"p", "lower_tail"},
}


def _of_new_response(p: Values) -> Values:
    """The parameters without censoring and weights, and with any error of measurement in `sigma`."""
    p = p.renamed({}, without=("cens", "rcens", "weights"))
    if "noise" in p:
        p = p.with_value("sigma", np.hypot(p["noise"], p["sigma"])).renamed({}, without=("noise",))
    return p


def _log_between(family: Family, low: np.ndarray, high: np.ndarray, p: Values) -> np.ndarray:
    """log P(low < Y <= high)."""
    if family.support.integer:
        low = np.floor(low)
        high = np.floor(high)
    if "trials" in p:
        low = np.where(low >= p["trials"], np.inf, low)
        high = np.where(high >= p["trials"], np.inf, high)
    if family.categories:
        codes = np.arange(len(family.categories))[:, None, None]
        return np.log((family.mean(p) * ((codes > low) & (codes <= high))).sum(axis=0))
    support = family.support
    impossible = ~support.cuts_above(low) | ~(support.cuts_below(high) | np.isposinf(high))
    return np.where(impossible, -np.inf, observation.log_probability(family, low, high, p))


def _log_tail(family: Family, y: np.ndarray, p: Values, lower_tail: bool) -> np.ndarray:
    """log P(Y <= y), or log P(Y > y)."""
    endless = np.full(y.shape, np.inf)
    return _log_between(family, -endless, y, p) if lower_tail else _log_between(family, y, endless, p)


def _log_density(family: Family, y: np.ndarray, p: Values) -> np.ndarray:
    """The log density or probability, which is -inf at a value that the response cannot take."""
    lower, upper = observation.bounds(family, p)
    impossible = family.support.excludes(y) | (y > upper) | (y < lower + family.support.integer)
    if "trials" in p:
        impossible = impossible | (y > p["trials"])
    if family.components:
        return np.where(impossible, -np.inf, family.log_density(y, p))
    return np.where(impossible, -np.inf, observation.log_likelihood(family, y, p))


def cdf(family: Family, y: np.ndarray, recorded: Values) -> np.ndarray:
    """Rows x draws of P(Y <= y), within any truncation."""
    log_mass = _log_tail(family, y, _of_new_response(recorded), lower_tail=True)
    return np.broadcast_to(np.minimum(np.exp(log_mass), 1), recorded.shape)


def recorded_interval(family: Family, y: np.ndarray, recorded: Values) -> tuple[np.ndarray, np.ndarray]:
    """The interval, open below, that holds each response. It is empty for a value that has only a density."""
    support = family.support
    is_atom = support.integer | (support.has_zeros & ((y == support.lower) | (y == support.upper)))
    start = y - 1 if support.integer else np.where(is_atom, np.nextafter(y, -np.inf), y)
    end = y
    if "cens" in recorded:
        censored = recorded["cens"] != 0
        interval = observation.censoring_interval(family, y, recorded)
        start = np.where(censored, interval[0], start)
        end = np.where(censored, interval[1], end)
    return start, end


def _log_pit(
    family: Family, y: np.ndarray, recorded: Values, lower_tail: bool, rng: np.random.Generator
) -> np.ndarray:
    """The log of a tail's probability, with a random share of that of `y` itself, or of its censoring interval."""
    p = _of_new_response(recorded)
    start, end = recorded_interval(family, y, recorded)
    at_end = _log_tail(family, end, p, lower_tail)
    if np.array_equal(start, end):
        return at_end
    share = rng.random(p.shape)
    return np.logaddexp(np.log(share) + at_end, np.log1p(-share) + _log_tail(family, start, p, lower_tail))


def _quantile(family: Family, share: np.ndarray, p: Values) -> np.ndarray:
    """The smallest value at or below which this share of the probability lies; for categories, its code."""
    if family.categories:
        return (family.mean(p)[:-1].cumsum(axis=0) < share).sum(axis=0).astype(float)
    p = observation.adjusted(p)
    if family.has_residuals and not ("lb" in p or "ub" in p):
        standard = special.stdtrit(p["nu"], share) if "nu" in p else special.ndtri(share)
        return p["mu"] + p["sigma"] * standard
    cells = p.cells(np.ones(p.shape, bool))
    shares = np.broadcast_to(share, p.shape).reshape(-1, 1)
    values = truncation.quantile_between(family, *observation.bounds(family, cells), cells, shares)
    return np.minimum(values.reshape(p.shape), family.horizon)


def _check_family(family: Family, output: str) -> None:
    if family.unit or family.vector_valued:
        raise FamilyError(
            f"output={output!r} needs one value a row, which the {family.name} family does not have. "
            "Use log_lik() for the observed responses, or posterior_epred()."
        )
    if output == "density":
        return
    if family.categories and family.intercept != "thresholds":
        raise FamilyError(
            f"output={output!r} needs an order, which the categories of the {family.name} family lack. "
            "Use output='density' or posterior_epred() for their probabilities."
        )
    for member in family.components or (family,):
        if not member.categories and type(member).log_cdf is Family.log_cdf:
            raise FamilyError(
                f"output={output!r} needs a distribution function, which the {member.name} family lacks. "
                "Summarise the draws of posterior_predict()."
            )


def _by_row(name: str, given: Any, prediction: Prediction) -> pd.Series:
    """An argument's value for each row, from one for all or one for each."""
    index = prediction.frame.index
    if pd.api.types.is_scalar(given):
        given = [given] * len(index)
    if not pd.api.types.is_list_like(given) or np.shape(given) != (len(index),):
        raise ArgumentError(f"{name} is one value, or one for each of the {len(index)} rows.")
    values = pd.Series(list(given), index, name=name)
    if values.isna().any():
        raise ArgumentError(f"{name} has missing values. Give every row one.")
    return values


def _encoded(q: Any, response: Response, prediction: Prediction) -> np.ndarray:
    """Rows x 1: these values of the response, as its family reads them."""
    values = _by_row("q", q, prediction)
    family = (response.family.components or (response.family,))[0]
    if isinstance(family, Categories | Bernoulli):
        return family.encode(values.to_frame(), {})[:, None]
    if values.dtype.kind not in "iuf":
        raise ArgumentError(f"q needs numbers for the {family.name} family, not {values.iloc[0]!r}.")
    return values.to_numpy(float)[:, None]


def _shares(p: Any, lower_tail: bool, prediction: Prediction) -> np.ndarray:
    """Rows x 1: the probability below each quantile."""
    values = _by_row("p", 0 if p is None else p, prediction)
    if values.dtype.kind not in "iuf" or not values.between(0, 1, "neither").all():
        raise ArgumentError(f"output='quantile' needs p, a probability above 0 and below 1, not {p!r}.")
    shares = values.to_numpy(float)[:, None]
    return shares if lower_tail else 1 - shares


def _of_each_response(
    prediction: Prediction, compute: Callable[[int, Values, Chunk], np.ndarray], observed: bool
) -> Quantity:
    """A value for each response. `compute` takes the response's place, its parameters and the chunk."""
    responses = prediction.responses
    likelihood = quantities.likelihood_of(prediction)
    in_series = prediction.request.autocorrelation and any(response.covariance for response in responses)

    def stacked(chunk: Chunk) -> np.ndarray:
        ps = chunk.ps
        if in_series:
            ps = likelihood.given_series(chunk.ys, ps, prediction.draws, sequential=True)
        values = [np.broadcast_to(compute(place, p, chunk), p.shape) for place, p in enumerate(ps)]
        return values[0] if len(values) == 1 else np.stack(values)

    axis = None if len(responses) == 1 else pd.Index([response.name for response in responses], name="resp")
    return Quantity(prediction, stacked, axis, observed=observed or in_series)


def _quantiles(prediction: Prediction, p: Any, lower_tail: bool) -> np.ndarray:
    shares = _shares(p, lower_tail, prediction)
    families = [response.family for response in prediction.responses]

    def compute(place: int, values: Values, chunk: Chunk) -> np.ndarray:
        return _quantile(families[place], shares[chunk.rows], _of_new_response(values))

    quantity = _of_each_response(prediction, compute, observed=False)
    return quantities.decoded(quantity, quantity.array())


def _log_values(prediction: Prediction, output: str, q: Any, lower_tail: bool) -> np.ndarray:
    responses = prediction.responses
    given = [] if q is None else [_encoded(q, response, prediction) for response in responses]

    def compute(place: int, recorded: Values, chunk: Chunk) -> np.ndarray:
        family = responses[place].family
        y = given[place][chunk.rows] if given else chunk.ys[place]
        p = _of_new_response(recorded)
        if output == "density":
            values = _log_density(family, y, p)
        elif output == "pit":
            values = _log_pit(family, y, p if given else recorded, lower_tail, chunk.rng)
        else:
            values = _log_tail(family, y, p, lower_tail)
        return np.where(np.isnan(y), np.nan, values)

    # A response time's density is that at the observed boundary.
    observed = not given or any("dec" in response.additions for response in responses)
    return _of_each_response(prediction, compute, observed).array()


def posterior_predict(
    prediction: Prediction, output: str, q: Any, p: Any, lower_tail: bool, log: bool, negative_rt: bool
) -> np.ndarray:
    """Draws x rows [x responses] of new responses, or of what `output` names."""
    choose("output", output, _OPTIONS)
    choose("lower_tail", lower_tail, (True, False))
    choose("log", log, (True, False))
    used = {
        "q": q is not None,
        "p": p is not None,
        "lower_tail": not lower_tail,
        "log": log,
        "negative_rt": negative_rt,
    }
    for name in used:
        if used[name] and name not in _OPTIONS[output]:
            suited = " or ".join(repr(kind) for kind in _OPTIONS if name in _OPTIONS[kind])
            raise ArgumentError(f"{name} belongs to output={suited}, not to {output!r}.")
    if output == "random":
        draw = quantities.signed_response_times if negative_rt else quantities.predicted_responses
        return draw(prediction)
    for response in prediction.responses:
        _check_family(response.family, output)
    if output == "quantile":
        return _quantiles(prediction, p, lower_tail)
    values = _log_values(prediction, output, q, lower_tail)
    return values if log else np.exp(values, out=values)
