"""What can be asked of the predictor: expectations, linear predictors, draws, errors and log likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.core.indexes import label_index, nested_index
from stanreg.families.additions import observation
from stanreg.families.builtin.wiener import Wiener
from stanreg.families.pools import Pools
from stanreg.families.values import NLPAR, Values
from stanreg.model.likelihood import Correlated, Independent
from stanreg.model.response import Response
from stanreg.model.tastes.response import LOG_SCALE, SCALE
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.summaries import Summariser
from stanreg.terms.autocorrelation import Arma
from stanreg.terms.base import Share


@dataclass(frozen=True)
class Quantity:
    """Something with a value for each row and draw, and perhaps for each label of one more axis."""

    prediction: Prediction
    compute: Callable[[Chunk], np.ndarray]
    axis: pd.Index | None = None
    #: It needs the observed response.
    observed: bool = False
    #: It has a value for each observation, which may span several rows.
    by_unit: bool = False

    def reduce(self, function: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
        """[Labels x] rows x `size`: a function of each row's draws, without ever holding all of them."""
        lead = () if self.axis is None else (len(self.axis),)
        count = len(self.prediction.draws)

        def reduced(chunk: Chunk) -> np.ndarray:
            values = self.compute(chunk)
            shape = (*lead, len(chunk.rows), count)
            return function(values if self.by_unit else np.broadcast_to(values, shape))

        return self.prediction.collect(reduced, (*lead, size), self.observed, self.by_unit)

    def array(self) -> np.ndarray:
        """Draws x rows [x labels]."""
        return self.reduce(np.asarray, len(self.prediction.draws)).T

    def on_observations(self, wanted: np.ndarray) -> np.ndarray:
        """[Labels x] rows x draws, for the rows of the observations of a mask. No others are computed or held."""
        prediction = self.prediction.with_observations(wanted)
        kept = wanted if self.by_unit else np.isin(prediction.units, np.flatnonzero(wanted))
        places = np.cumsum(kept) - 1
        lead = () if self.axis is None else (len(self.axis),)
        result = np.full((*lead, kept.sum(), len(prediction.draws)), np.nan)
        for rows, values in prediction.map(self.compute, self.observed):
            at = np.unique(prediction.units[rows]).astype(int) if self.by_unit else rows
            if not kept[at].all():
                values = np.broadcast_to(values, (*lead, len(at), result.shape[-1]))[..., kept[at], :]
            result[..., places[at[kept[at]]], :] = values
        return result

    def table(self, summariser: Summariser) -> pd.DataFrame:
        """Summaries on the data's own index, with the labels as further levels."""
        return self.framed(self.reduce(summariser, len(summariser.columns)), summariser.columns)

    def framed(self, values: np.ndarray, columns: Sequence[str]) -> pd.DataFrame:
        """[Labels x] rows x columns, as such a table."""
        index = self.prediction.unit_index if self.by_unit else self.prediction.frame.index
        if self.axis is not None:
            levels = [index.get_level_values(k).repeat(len(self.axis)) for k in range(index.nlevels)]
            labels = self.axis[np.tile(np.arange(len(self.axis)), len(index))]
            levels += [labels.get_level_values(k) for k in range(labels.nlevels)]
            index = nested_index(levels, [*index.names, *labels.names])
            values = values.swapaxes(0, 1).reshape(-1, values.shape[-1])
        return pd.DataFrame(values, index, columns)


def _axis(labels: Sequence[Any] | None, name: str = "category") -> pd.Index | None:
    return None if labels is None else label_index(labels, name)


def _joined(
    prediction: Prediction, compute: Callable[[Chunk], Sequence[np.ndarray]], axes: Sequence[pd.Index | None]
) -> Quantity:
    """One response's quantity, or several responses' along one axis, each with all of its categories."""
    if len(axes) == 1:
        return Quantity(prediction, lambda chunk: compute(chunk)[0], axes[0])
    names = [response.name for response in prediction.responses]
    labels = [[""] if axis is None else list(axis) for axis in axes]

    def stacked(chunk: Chunk) -> np.ndarray:
        pairs = zip(compute(chunk), labels, strict=True)
        return np.concatenate(
            [np.broadcast_to(values, (len(own), *chunk.ps[0].shape)) for values, own in pairs]
        )

    if all(axis is None for axis in axes):
        return Quantity(prediction, stacked, _axis(names, "resp"))
    owners = [name for name, own in zip(names, labels, strict=True) for _ in own]
    categories = label_index(label for own in labels for label in own)
    return Quantity(prediction, stacked, nested_index([owners, categories], ["resp", "category"]))


def by_response(quantity: Quantity, values: np.ndarray, axis: int) -> list[np.ndarray]:
    """The values of a quantity of several responses, cut along the axis of its labels into those of each."""
    assert quantity.axis is not None
    firsts = np.flatnonzero(~quantity.axis.get_level_values("resp").duplicated())
    return np.split(values, firsts[1:], axis=axis)


def _each(
    prediction: Prediction, compute: Callable[[Response, Values], np.ndarray], axes: Sequence[pd.Index | None]
) -> Quantity:
    return _joined(prediction, lambda chunk: list(map(compute, prediction.responses, chunk.ps)), axes)


def _categories(prediction: Prediction) -> list[pd.Index | None]:
    return [_axis(response.family.categories) for response in prediction.responses]


def _scale_of_utility(prediction: Prediction, natural: bool) -> Quantity:
    """The scale of a choice model, which is part of its utility's curve and no parameter of the family."""
    unshifted = prediction.responses[0].nlpars[LOG_SCALE].bind(prediction.request)[""]

    def compute(chunk: Chunk) -> np.ndarray:
        shifted = LOG_SCALE + NLPAR
        log = chunk.ps[0][shifted] if shifted in chunk.ps[0] else unshifted(chunk.rows)
        return np.exp(log) if natural else log

    return Quantity(prediction.with_only(()), compute)


def parameter(prediction: Prediction, dpar: str | None, nlpar: str | None, natural: bool) -> Quantity:
    """One distributional or non-linear parameter, on its natural scale or on that of its link."""
    responses = prediction.responses
    if dpar and nlpar:
        raise ArgumentError("Give dpar or nlpar, not both.")
    if dpar == SCALE and LOG_SCALE in responses[0].nlpars:
        return _scale_of_utility(prediction, natural)
    for response in responses:
        valid = list(response.nlpars) if nlpar else [one.name for one in response.family.dpars]
        choose("nlpar" if nlpar else "dpar", nlpar or dpar, valid)
    flat = [None] * len(responses)
    if nlpar:
        shares: list[Share] = [response.nlpars[nlpar].bind(prediction.request)[""] for response in responses]
        return _joined(prediction.with_only(()), lambda chunk: [share(chunk.rows) for share in shares], flat)
    needed = [name for response in responses for name in response.family.needed_for(str(dpar))]
    return _each(
        prediction.with_only(needed),
        lambda one, p: one.family.natural(p, str(dpar)) if natural else p.linear(str(dpar)),
        flat,
    )


def expectation(prediction: Prediction, dpar: str | None = None, nlpar: str | None = None) -> Quantity:
    """The response's mean, or each category's probability."""
    if dpar or nlpar:
        return parameter(prediction, dpar, nlpar, natural=True)
    return _each(prediction, lambda one, p: observation.expectation(one.family, p), _categories(prediction))


def expectation_per_trial(prediction: Prediction) -> Quantity:
    """The expectation, with a count out of `trials()` turned into the probability in one trial."""
    # Only in a truncated or custom family can the share of successes depend on the number of trials.
    plain = [
        one for one in prediction.responses if not ("trunc" in one.additions or one.family.runs_user_code)
    ]

    def share(response: Response, p: Values) -> np.ndarray:
        mean = observation.expectation(response.family, p)
        return mean / p["trials"] if "trials" in p else mean

    return _each(prediction.with_one_trial(plain), share, _categories(prediction))


def linear_predictor(
    prediction: Prediction, dpar: str | None = None, nlpar: str | None = None, transform: bool = False
) -> Quantity:
    """The predictor on its link's scale: one for each predicted category, node or threshold, if it has several."""
    if dpar or nlpar:
        return parameter(prediction, dpar, nlpar, natural=transform)
    if transform:
        several = any(response.family.categories for response in prediction.responses)
        return expectation(prediction, None if several else "mu")
    axes = []
    for one in prediction.responses:
        channels = [term.channel for predictor in one.predictors.values() for term in predictor.terms]
        axes.append(_axis(one.family.linear_labels(channels)))
    main = [dpar.name for one in prediction.responses for dpar in one.family.dpars if dpar.main]
    return _each(prediction.with_only(main), lambda one, p: one.family.linear(p), axes)


def likelihood_of(prediction: Prediction) -> Independent:
    """The joint likelihood of the responses asked for."""
    whole = prediction.model.likelihood
    return whole if len(prediction.responses) == len(whole.responses) else Independent(prediction.responses)


def _path_noises(prediction: Prediction) -> dict[int, np.ndarray]:
    """By the place of each response that is forecast, the noise that makes each draw one path of its series."""
    noises = {}
    for k, response in enumerate(prediction.responses):
        terms = [term for predictor in response.predictors.values() for term in predictor.terms_of(Arma)]
        if terms and prediction.request.autocorrelation and "trunc" not in response.additions:
            noise = terms[0].simulated_noise(prediction.request)
            if noise is not None:
                noises[k] = noise
    return noises


def simulation(prediction: Prediction, numeric: bool) -> Quantity:
    """New responses: as codes, or with `numeric` on the scale of the expectation."""
    likelihood, families = likelihood_of(prediction), [response.family for response in prediction.responses]
    noises = {} if isinstance(likelihood, Correlated) else _path_noises(prediction)

    def compute(chunk: Chunk) -> list[np.ndarray]:
        sampled = likelihood.sample(chunk.ps, prediction.draws, chunk.rng)
        for k, noise in noises.items():
            on_path = chunk.ps[k]["mu"] + noise[chunk.rows]
            sampled[k] = np.where(np.isnan(on_path), sampled[k], on_path)
        return [family.numeric(y) if numeric else y for family, y in zip(families, sampled, strict=True)]

    axes = [_axis(family.categories) if numeric or family.vector_valued else None for family in families]
    return _joined(prediction, compute, axes)


def predicted_responses(prediction: Prediction) -> np.ndarray:
    """Draws x rows of new responses, as the outcome's own labels."""
    quantity = simulation(prediction, numeric=False)
    return decoded(quantity, quantity.array())


def decoded(quantity: Quantity, sampled: np.ndarray) -> np.ndarray:
    """The codes of a simulation as the outcome's own labels."""
    families = [one.family for one in quantity.prediction.responses]
    if len(families) == 1:
        return families[0].decode(sampled)
    parts = by_response(quantity, sampled, axis=-1)
    labels = [family.decode(codes) for family, codes in zip(families, parts, strict=True)]
    return np.concatenate(
        labels, axis=-1, dtype=object if any(one.dtype == object for one in labels) else None
    )


def signed_response_times(prediction: Prediction) -> np.ndarray:
    """Draws x rows of a diffusion's response times, negative for the lower boundary."""
    family, *others = (response.family for response in prediction.responses)
    if others or not isinstance(family, Wiener):
        raise ArgumentError(
            "negative_rt needs one response, of the wiener family. Leave it out, or give resp=."
        )
    return Quantity(prediction, lambda chunk: family.signed_sample(chunk.ps[0], chunk.rng)).array()


def errors(prediction: Prediction, method: str) -> Quantity:
    """The observed response minus its prediction; for labels, the indicator of each category."""
    choose("method", method, ("posterior_predict", "posterior_epred"))
    expected = method == "posterior_epred"
    predicted = expectation(prediction) if expected else simulation(prediction, numeric=True)

    def observed(chunk: Chunk) -> list[np.ndarray]:
        return [one.family.numeric(y) for one, y in zip(prediction.responses, chunk.ys, strict=True)]

    actual = _joined(prediction, observed, _categories(prediction)).compute
    return replace(predicted, compute=lambda chunk: actual(chunk) - predicted.compute(chunk), observed=True)


def log_likelihood(prediction: Prediction, sequential: bool = False) -> Quantity:
    """The log density of each observation given the others, over all responses asked for.

    With `sequential` it is given the earlier ones alone, so that the sum is the joint density of a series.
    """
    likelihood, count, model = likelihood_of(prediction), len(prediction.draws), prediction.model
    if cause := model.unscorable(prediction.responses):
        raise ArgumentError(cause)

    def compute(chunk: Chunk) -> np.ndarray:
        ps = likelihood.given_series(chunk.ys, chunk.ps, prediction.draws, sequential)
        values = likelihood.log_lik(chunk.ys, ps, prediction.draws)
        if (impossible := prediction.out_of_range(chunk.ps)).any():
            impossible = np.broadcast_to(impossible, chunk.ps[0].shape)
            undefined = Pools(prediction.units[chunk.rows]).reduce(np.logical_or, impossible)
            values = np.where(undefined, np.nan, values)
        return np.broadcast_to(values, (len(values), count))

    return Quantity(prediction, compute, observed=True, by_unit=True)
