"""The part of the joint density that the true values of `mi()` and `me()` bring."""

from collections.abc import Iterator, Sequence

import numpy as np

from stanreg.core.constraints import Elementwise
from stanreg.core.draws import Draws
from stanreg.families.numerics import HALF_LOG_2PI
from stanreg.model.checked import CheckedModel
from stanreg.posterior.density.effects import Decomposition, Effects
from stanreg.posterior.prediction import CHUNK_CELLS, Prediction
from stanreg.posterior.quantities import likelihood_of
from stanreg.terms.latent import Latent
from stanreg.terms.measurement_error import NoisyBlock


class Unknowns(Effects):
    """True values as coordinates. Their density is not a prior's, but part of `complete_log_density`."""

    def __init__(
        self,
        names: Sequence[str],
        columns: int,
        lower: np.ndarray | None = None,
        upper: np.ndarray | None = None,
    ) -> None:
        super().__init__(Latent(names, lambda _: np.empty(0), columns))
        endless = np.full(len(names), np.inf)
        self.bounds = Elementwise(-endless if lower is None else lower, endless if upper is None else upper)

    def decomposed(self, draws: Draws) -> Decomposition:
        free = self.bounds.free(draws.take(self.latent.names)).reshape(*self.shape, -1)
        return Decomposition(free, np.zeros(free.shape), np.ones(free.shape))

    def tune(self, effects: Decomposition, others: np.ndarray) -> None:
        """Their coordinates are fixed by their bounds."""

    def constrained(self, free: np.ndarray, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        return self.bounds.constrained(free)


def unknowns(model: CheckedModel) -> Iterator[Unknowns]:
    """The true values of each block of `me()` predictors, and of each response with `mi()`."""
    for block in model.latent.blocks:
        names = [name for parameter in block.true for name in parameter.names]
        yield Unknowns(names, len(block.true))
    for source in model.latent.sources:
        if source.parameters:
            lower, upper = source.bounds()
            yield Unknowns(source.true.names, 1, lower, upper)


def _log_normal(deviations: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """For each draw, the normal log density of the deviations, summed over the rows."""
    return (-0.5 * np.square(deviations / sds) - np.log(sds) - HALF_LOG_2PI).sum(axis=0)


def _noisy_density(block: NoisyBlock, draws: Draws) -> np.ndarray:
    """For each draw, the log density of the true values of some `me()` predictors, and of their measurements."""
    roots = block.roots(draws)
    means = draws.take(block.means.names)
    total = np.zeros(len(draws))
    z_scores: list[np.ndarray] = []
    for k, parameter in enumerate(block.true):
        true = draws.take(parameter.names)
        # Each predictor is normal given those before it.
        explained = sum(loading * z for loading, z in zip(roots[k], z_scores, strict=False))
        residuals = true - means[k] - explained
        z_scores.append(residuals / roots[k, k])
        total += _log_normal(residuals, roots[k, k])
        total += _log_normal(block.measured[k, :, None] - true, block.noise[k, :, None])
    return total


def _row_batches(prediction: Prediction) -> list[np.ndarray]:
    """The rows' positions, in batches of bounded size unless some rows have a joint density."""
    model = prediction.model
    rows = np.arange(len(prediction.frame))
    if model.unit or model.cluster or any(response.covariance for response in prediction.responses):
        return [rows]
    count = 1 + len(rows) * len(prediction.draws) // CHUNK_CELLS
    return np.array_split(rows, min(len(rows), count))


def _response_density(prediction: Prediction) -> np.ndarray:
    """For each draw, the log density of the responses' true values, and of any measurements of them."""
    draws = prediction.draws
    frame = prediction.frame
    responses = prediction.responses
    likelihood = likelihood_of(prediction)
    binders = prediction.binders()
    recorded = [response.encoded(frame) for response in responses]
    additions = [response.known(frame) for response in responses]
    true_values = {
        response: response.latent.fitted(prediction.request, np.arange(len(frame)))
        for response in responses
        if response.latent
    }

    total = np.zeros(len(draws))
    for rows in _row_batches(prediction):
        ys = []
        ps = []
        for response, y, known, bind in zip(responses, recorded, additions, binders, strict=True):
            true = true_values[response](rows) if response.latent else y[..., rows, None]
            p = bind(rows)
            for name in known.keys() - {"noise"}:
                p = p.with_value(name, known[name][rows, None])
            if "noise" in known:
                measured = ~np.isnan(y[rows])
                errors = y[rows, None] - true
                total += _log_normal(errors[measured], known["noise"][rows[measured], None])
            ys.append(true)
            ps.append(p)
        given_earlier = likelihood.given_series(ys, ps, draws, sequential=True)
        total += likelihood.log_lik(ys, given_earlier, draws).sum(axis=0)
    return total


def complete_log_density(model: CheckedModel, draws: Draws, backend: str) -> np.ndarray:
    """For each draw, the log density of the data and of all true values. Where Stan would reject, it is -inf."""
    total = np.zeros(len(draws))
    for resp in model.separately():
        total += _response_density(Prediction(model, draws, seed=0, resp=resp, backend=backend))
    for block in model.latent.blocks:
        total += _noisy_density(block, draws)
    return np.where(np.isnan(total), -np.inf, total)
