"""The log joint density over free coordinates of the public parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, listing
from stanreg.model.checked import CheckedModel
from stanreg.posterior.criteria.scores import require_posterior
from stanreg.posterior.density.effects import Decomposition, Effects
from stanreg.posterior.density.numbering import Numbering
from stanreg.posterior.density.parameters import Parameters, as_sampled
from stanreg.posterior.density.priors import refuse
from stanreg.posterior.density.true_values import complete_log_density, unknowns
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState
from stanreg.terms.latent import independent

_LEAST_DRAWS = 100
#: A block with many effects is summarised by the means of at most this many of its columns.
_MOST_SUMMARIES = 10


def require_exact_posterior(fit: FitState, method: str) -> None:
    """Refuse draws that do not follow the model's own joint density."""
    require_posterior(fit.model)
    fit.require_unedited(method)
    fit.require_unadjusted(method)
    if fit.imputations > 1:
        raise ArgumentError(f"{method} needs one data set, and this fit pools several. Fit each one alone.")
    if fit.settings.algorithm != "sampling":
        raise ArgumentError(
            f"{method} needs draws from the posterior itself, which algorithm={fit.settings.algorithm!r} only "
            "approximates. Refit with update(algorithm='sampling')."
        )
    if len(fit.draws) < _LEAST_DRAWS:
        raise ArgumentError(
            f"{method} needs at least {_LEAST_DRAWS} draws, and thousands to be precise. Raise iter."
        )


def total_log_likelihood(prediction: Prediction, units: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's total log likelihood, and that of each of `units`; -inf where Stan would reject the draw."""
    given_earlier = log_likelihood(prediction, sequential=True).compute
    given_others = log_likelihood(prediction).compute
    has_covariance = any(response.covariance for response in prediction.responses)

    def sums(chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The chunk's total, which of `units` it holds, and their log likelihoods."""
        log_lik = given_earlier(chunk)
        chunk_total = log_lik.sum(axis=0)
        asked, places = np.nonzero(np.equal.outer(units, np.unique(prediction.units[chunk.rows])))
        if has_covariance and len(asked):
            log_lik = given_others(chunk)
        return chunk_total, asked, log_lik[places]

    total = np.zeros(len(prediction.draws))
    pointwise = np.zeros((len(units), len(prediction.draws)))
    rows_seen = 0
    for rows, (chunk_total, asked, log_lik) in prediction.map(sums, observed=True):
        total += chunk_total
        pointwise[asked] = log_lik
        rows_seen += len(rows)
    # The predictor skips a row that is undefined under every draw.
    total[np.isnan(total) | (rows_seen < len(prediction.frame))] = -np.inf
    return total, np.where(np.isnan(pointwise), -np.inf, pointwise)


def _effect_blocks(model: CheckedModel) -> list[Effects]:
    """The model's latent effects and unknown true values."""
    latents = [latent for term in model.terms for latent in term.latents()]
    for prior in model.joint_priors:
        for coefficients, sds in zip(prior.covered, prior.parameters[2:], strict=True):
            latents.append(independent(coefficients.names, sds.names))
    return [*(Effects(latent) for latent in latents if latent.names), *unknowns(model)]


def _summary(effects: Decomposition, block_count: int) -> np.ndarray:
    """Variables x draws that stand for a block: its effects if they are few, and otherwise its columns' means."""
    values = effects.values
    count = values.shape[-1]
    if values[..., 0].size * block_count < count / 4:
        return values.reshape(-1, count)
    return values.mean(axis=1)[:_MOST_SUMMARIES]


def _publish(draws: Draws, names: Sequence[str], values: np.ndarray) -> None:
    """Write the elements that have a public name into the draws."""
    named = [place for place, name in enumerate(names) if name]
    draws.values[draws.locate([names[place] for place in named])] = values[named]


class Joint:
    """The joint density. Its coordinates are those of `parameters`, and then of each of `effects`, smallest first."""

    def __init__(self, fit: FitState, normalised: bool = False) -> None:
        model, draws = as_sampled(fit.model, fit.draws)
        self.model = model
        self.draws = draws
        self.normalised = normalised
        self.backend = fit.settings.backend
        self.parameters = Parameters(model)
        self.numberings = [Numbering(classes, model.assigned, draws) for classes in model.classes]
        self.effects = sorted(_effect_blocks(model), key=lambda block: block.size)
        names = [name for parameter in model.parameters for name in parameter.names if name]
        self.names = pd.Index(names, dtype=object)
        self._refuse_unknown_priors()

    def _refuse_unknown_priors(self) -> None:
        public = list(self.parameters.named)
        for restatement in self.parameters.restatements:
            public.extend(restatement.public)
        known = {name for parameter in public for name in parameter.names}
        known.update(name for block in self.effects for name in block.latent.names)
        if unknown := [name for name in self.names if name not in known]:
            refuse(f"that of {listing(unknown)} is not known. Use loo() or kfold()")

    def coordinates(self, tuning: np.ndarray) -> np.ndarray:
        """Coordinates x draws, once they are tuned to the draws at these positions."""
        parameters = self.parameters.free(self.draws)
        decompositions = [block.decomposed(self.draws) for block in self.effects]
        summaries = [_summary(effects.at(tuning), len(self.effects)) for effects in decompositions]
        coordinates = [parameters]
        for k, (block, effects) in enumerate(zip(self.effects, decompositions, strict=True)):
            others = np.vstack([parameters[:, tuning], *summaries[:k], *summaries[k + 1 :]])
            block.tune(effects.at(tuning), others)
            coordinates.append(block.free(effects))
        return np.vstack(coordinates)

    def constrained(self, free: np.ndarray) -> tuple[Draws, np.ndarray]:
        """The public draws at some coordinates, and the log prior density of those."""
        draws = Draws(self.names, np.empty((len(self.names), free.shape[1])))
        start = self.parameters.size
        stated, density = self.parameters.constrained(free[:start], self.normalised)
        for parameter, values in self.parameters.public_values(stated):
            _publish(draws, parameter.names, values)

        for block in self.effects:
            values, block_density = block.constrained(free[start : start + block.size], draws)
            _publish(draws, block.latent.names, values)
            density = density + block_density
            start += block.size

        # Intercepts come last, since they may depend on slopes that are latent effects.
        stated |= {parameter.stan: draws.take(parameter.names) for parameter in self.parameters.covered}
        for parameter, values in self.parameters.public_intercepts(stated):
            _publish(draws, parameter.names, values)

        for numbering in self.numberings:
            density = density + numbering.log_density(draws)
            if self.normalised:
                density += numbering.log_constant(self.parameters.lookup(stated))
        return draws, density

    def _log_likelihood(self, draws: Draws, units: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The log density of the data and of any true values, and the log likelihood of each of `units`."""
        prediction = Prediction(self.model, draws, seed=0, backend=self.backend)
        if not self.model.latent:
            return total_log_likelihood(prediction, units)
        pointwise = np.empty((0, len(draws)))
        if units:
            _, pointwise = total_log_likelihood(prediction, units)
        return complete_log_density(self.model, draws, self.backend), pointwise

    def log_density(self, free: np.ndarray, units: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The log joint density at some coordinates, and the log likelihood of each of `units` there."""
        total = np.full(free.shape[1], -np.inf)
        pointwise = np.full((len(units), free.shape[1]), -np.inf)
        with np.errstate(all="ignore"):
            draws, log_prior = self.constrained(free)
            possible = np.isfinite(log_prior)
            if not possible.any():
                return total, pointwise
            if not possible.all():
                draws = replace(draws, values=draws.values[:, possible])
            log_lik, pointwise[:, possible] = self._log_likelihood(draws, units)
            total[possible] = log_prior[possible] + log_lik
        return total, pointwise
