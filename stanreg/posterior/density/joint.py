"""The log joint density over free coordinates of the public parameters."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, listing
from stanreg.posterior.criteria.scores import require_posterior
from stanreg.posterior.density.effects import Effects
from stanreg.posterior.density.numbering import Numbering
from stanreg.posterior.density.parameters import Parameters, as_sampled
from stanreg.posterior.density.priors import refuse
from stanreg.posterior.density.true_values import complete_log_density, unknowns
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import log_likelihood
from stanreg.posterior.state import FitState
from stanreg.terms.latent import independent


def require_exact_posterior(fit: FitState, method: str) -> None:
    """Refuse draws that do not follow the model's own joint density."""
    require_posterior(fit.model)
    if fit.imputations > 1:
        raise ArgumentError(f"{method} needs one data set, and this fit pools several. Fit each one alone.")
    if fit.settings.algorithm != "sampling":
        raise ArgumentError(
            f"{method} needs draws from the posterior itself, which algorithm={fit.settings.algorithm!r} only "
            "approximates. Refit with update(algorithm='sampling')."
        )
    if len(fit.draws) < 100:
        raise ArgumentError(f"{method} needs at least 100 draws, and thousands to be precise. Raise iter.")


def total_log_likelihood(prediction: Prediction, units: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's total log likelihood, and that of each of `units`; -inf where Stan would reject the draw."""
    compute, given_others = (log_likelihood(prediction, sequential).compute for sequential in (True, False))
    serial = any(response.covariance for response in prediction.responses)

    def sums(chunk: Chunk) -> tuple[np.ndarray, ...]:
        values = compute(chunk)
        own = np.unique(prediction.units[chunk.rows])
        asked, places = np.nonzero(np.equal.outer(units, own))
        return values.sum(axis=0), asked, (given_others(chunk) if serial and len(asked) else values)[places]

    count, rows = len(prediction.draws), 0
    total, singles = np.zeros(count), np.zeros((len(units), count))
    for own, (part, asked, values) in prediction.map(sums, observed=True):
        total, rows, singles[asked] = total + part, rows + len(own), values
    # The predictor skips a row that is undefined under every draw.
    total[np.isnan(total) | (rows < len(prediction.frame))] = -np.inf
    return total, np.where(np.isnan(singles), -np.inf, singles)


class Joint:
    """Its coordinates are those of `parameters`, and then those of each of `effects`, the smallest first."""

    def __init__(self, fit: FitState, normalised: bool = False) -> None:
        self.model, self.draws = model, _ = as_sampled(fit.model, fit.draws)
        self.parameters, self.normalised, self.backend = Parameters(model), normalised, fit.settings.backend
        self.numberings = [Numbering(one, model.assigned, self.draws) for one in model.classes]
        latents = [latent for term in model.terms for latent in term.latents()]
        for prior in model.joint_priors:
            pairs = zip(prior.covered, prior.parameters[2:], strict=True)
            latents += [independent(one.names, sds.names) for one, sds in pairs]
        blocks = [*(Effects(one) for one in latents if one.names), *unknowns(model)]
        self.effects = sorted(blocks, key=lambda one: one.size)
        self.names = pd.Index([name for one in model.parameters for name in one.names if name], dtype=object)
        public = [*self.parameters.named, *(p for one in self.parameters.restatements for p in one.public)]
        known = {name for one in public for name in one.names}.union(*(one.latent.names for one in blocks))
        if unknown := [name for name in self.names if name not in known]:
            refuse(f"that of {listing(unknown)} is not known. Use loo() or kfold()")

    def coordinates(self, tuning: np.ndarray) -> np.ndarray:
        """Coordinates x draws, once they are tuned to the draws at these positions."""
        free = self.parameters.free(self.draws)
        parts = [one.decomposed(self.draws) for one in self.effects]
        summaries = []
        for z, means, spreads in (part[..., tuning] for part in parts):
            values = means + spreads * z
            few = values[..., 0].size * len(parts) < len(tuning) / 4
            summaries.append(values.reshape(-1, len(tuning)) if few else values.mean(axis=1)[:10])
        for k, (one, part) in enumerate(zip(self.effects, parts, strict=True)):
            one.tune(part[..., tuning], np.vstack([free[:, tuning], *summaries[:k], *summaries[k + 1 :]]))
        return np.vstack([free, *(one.free(part) for one, part in zip(self.effects, parts, strict=True))])

    def constrained(self, free: np.ndarray) -> tuple[Draws, np.ndarray]:
        """The public draws at some coordinates, and the log prior density of those."""
        draws, start = Draws(self.names, np.empty((len(self.names), free.shape[1]))), self.parameters.size

        def publish(found: Iterable[tuple[Sequence[str], np.ndarray]]) -> None:
            for names, values in found:
                shown = [k for k, name in enumerate(names) if name]
                draws.values[draws.locate([names[k] for k in shown])] = values[shown]

        stated, density = self.parameters.constrained(free[:start], self.normalised)
        publish((one.names, values) for one, values in self.parameters.published(stated, shifted=False))
        for one in self.effects:
            values, own = one.constrained(free[start : start + one.size], draws)
            publish([(one.latent.names, values)])
            density, start = density + own, start + one.size
        stated |= {one.stan: draws.take(one.names) for one in self.parameters.covered}
        publish((one.names, values) for one, values in self.parameters.published(stated, shifted=True))
        for numbering in self.numberings:
            density = density + numbering.log_density(draws)
            density += numbering.log_constant(self.parameters.lookup(stated)) if self.normalised else 0
        return draws, density

    def log_density(self, free: np.ndarray, units: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The log joint density at some coordinates, and the log likelihood of each of `units` there."""
        with np.errstate(all="ignore"):
            draws, prior = self.constrained(free)
            possible = np.flatnonzero(np.isfinite(prior))
            total, singles = np.full(len(prior), -np.inf), np.full((len(units), len(prior)), -np.inf)
            if possible.size:
                kept = (
                    draws if len(possible) == len(prior) else replace(draws, values=draws.values[:, possible])
                )
                prediction = Prediction(self.model, kept, seed=0, backend=self.backend)
                if units or not self.model.latent:
                    total[possible], singles[:, possible] = total_log_likelihood(prediction, units)
                if self.model.latent:
                    total[possible] = complete_log_density(self.model, kept, self.backend)
                total[possible] += prior[possible]
        return total, singles
