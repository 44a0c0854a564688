"""The part of the joint density that the true values of `mi()` and `me()` bring."""

from collections.abc import Iterator, Sequence

import numpy as np

from stanreg.core.draws import Draws
from stanreg.families.numerics import HALF_LOG_2PI
from stanreg.model.checked import CheckedModel
from stanreg.posterior.density.constraints import Bounds
from stanreg.posterior.density.effects import Effects
from stanreg.posterior.prediction import CHUNK_CELLS, Prediction
from stanreg.posterior.quantities import likelihood_of
from stanreg.terms.latent import Latent
from stanreg.terms.measurement_error import NoisyBlock


class Unknowns(Effects):
    """True values as coordinates. Their density is not a prior's, but part of `complete_log_density`."""

    def __init__(self, names: Sequence[str], columns: int, ends: Sequence[np.ndarray | None]) -> None:
        super().__init__(Latent(names, lambda _: np.empty(0), columns))
        pairs = zip(ends, (-np.inf, np.inf), strict=True)
        self.bounds = Bounds(*(np.full(len(names), none) if end is None else end for end, none in pairs))

    def decomposed(self, draws: Draws) -> np.ndarray:
        free = self.bounds.free(draws.take(self.latent.names)).reshape(*self.shape, -1)
        return np.array([free, np.zeros(free.shape), np.ones(free.shape)])

    def tune(self, parts: np.ndarray, others: np.ndarray) -> None:
        pass

    def constrained(self, free: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        return self.bounds.constrained(free)


def unknowns(model: CheckedModel) -> Iterator[Unknowns]:
    for block in model.latent.blocks:
        yield Unknowns([name for one in block.true for name in one.names], len(block.true), (None, None))
    for source in model.latent.sources:
        if source.parameters:
            yield Unknowns(source.true.names, 1, source.bounds())


def _log_normal(deviations: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Summed over the rows."""
    return (-0.5 * np.square(deviations / sds) - np.log(sds) - HALF_LOG_2PI).sum(axis=0)


def _noisy_density(block: NoisyBlock, draws: Draws) -> np.ndarray:
    roots, means, total = block.roots(draws), draws.take(block.means.names), np.zeros(len(draws))
    scores: list[np.ndarray] = []
    for k, one in enumerate(block.true):
        true = draws.take(one.names)
        rest = true - means[k] - sum(root * score for root, score in zip(roots[k], scores, strict=False))
        scores.append(rest / roots[k, k])
        total += _log_normal(rest, roots[k, k])
        total += _log_normal(block.measured[k, :, None] - true, block.noise[k, :, None])
    return total


def _response_density(prediction: Prediction) -> np.ndarray:
    responses, draws, frame = prediction.responses, prediction.draws, prediction.frame
    likelihood, everything = likelihood_of(prediction), np.arange(len(frame))
    data = [(one.encoded(frame), one.known(frame)) for one in responses]
    true = [one.latent.fitted(prediction.request, everything) if one.latent else None for one in responses]
    binders, total = prediction.binders(), np.zeros(len(draws))
    joined = prediction.model.unit or prediction.model.cluster or any(one.covariance for one in responses)
    count = 1 if joined else min(len(frame), 1 + len(frame) * len(draws) // CHUNK_CELLS)
    for rows in np.array_split(everything, count):
        ys, ps = [], []
        for (y, known), values, bind in zip(data, true, binders, strict=True):
            ys.append(y[..., rows, None] if values is None else values(rows))
            ps.append(bind(rows))
            for name in known.keys() - {"noise"}:
                ps[-1] = ps[-1].with_value(name, known[name][rows, None])
            if "noise" in known:
                seen = ~np.isnan(y[rows])
                total += _log_normal((y[rows, None] - ys[-1])[seen], known["noise"][rows[seen], None])
        total += likelihood.log_lik(ys, likelihood.given_series(ys, ps, draws, True), draws).sum(axis=0)
    return total


def complete_log_density(model: CheckedModel, draws: Draws, backend: str) -> np.ndarray:
    """For each draw, the log density of the data and of all true values. Where Stan would reject, it is -inf."""
    each = (Prediction(model, draws, seed=0, resp=resp, backend=backend) for resp in model.separately())
    noisy = (_noisy_density(one, draws) for one in model.latent.blocks)
    total = np.sum([*map(_response_density, each), *noisy], 0)
    return np.where(np.isnan(total), -np.inf, total)
