"""Point estimates and intervals, over the last axis of an array of draws."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core import diagnostics
from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, choose

PROBS = (0.025, 0.975)
_MAD_TO_SD = 1.4826


def quantiles(ordered: np.ndarray, probs: Sequence[float]) -> np.ndarray:
    """R's default quantiles of sorted draws, along a new last axis. Sorting once beats `np.quantile`."""
    places = np.asarray(probs, float) * (ordered.shape[-1] - 1)
    low, high = ordered[..., np.floor(places).astype(int)], ordered[..., np.ceil(places).astype(int)]
    with np.errstate(invalid="ignore"):
        between = np.where(low == high, low, low + (places % 1) * (high - low))
    return np.where(np.isnan(ordered[..., -1:]), np.nan, between)


def standard_deviation(values: np.ndarray) -> np.ndarray:
    """NaN for a single draw, as in R."""
    centred = values - values.mean(axis=-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.einsum("...s,...s->...", centred, centred) / (values.shape[-1] - 1))


def median_deviation(values: np.ndarray) -> np.ndarray:
    return _MAD_TO_SD * np.median(np.abs(values - np.median(values, axis=-1, keepdims=True)), axis=-1)


def mode(values: np.ndarray) -> np.ndarray:
    """The peak of a kernel density estimate."""

    def peak(draws: np.ndarray) -> float:
        low, width = draws.min(), np.ptp(draws)
        if not np.isfinite(width) or width == 0:
            return float(low)
        grid, density, _ = diagnostics.array_stats().kde((draws - low) / width, bw="silverman")
        return float(low + width * grid[np.argmax(density)])

    return np.apply_along_axis(peak, -1, values) if values.size else np.zeros(values.shape[:-1])


def hdi(values: np.ndarray, mass: float) -> np.ndarray:
    """The ends of the shortest interval that holds this share of the draws, along a new last axis."""
    return diagnostics.array_stats().hdi(values, mass, axis=-1)


def _share(holds: np.ndarray, values: np.ndarray) -> np.ndarray:
    share = np.count_nonzero(holds, axis=-1) / values.shape[-1]
    return np.where(np.isnan(values).any(axis=-1), np.nan, share)


def probability_of_direction(values: np.ndarray, null: float = 0.0) -> np.ndarray:
    """The share of draws on the likelier side of `null`."""
    return np.maximum(_share(values > null, values), _share(values < null, values))


def read_rope(rope: Any) -> tuple[float, float]:
    """The ends of a region of practical equivalence."""
    ends = list(rope) if pd.api.types.is_list_like(rope) else []
    if not (len(ends) == 2 and all(isinstance(end, Real) for end in ends) and ends[0] < ends[1]):
        raise ArgumentError(f"rope is a lower and a higher number, as in (-0.1, 0.1), not {rope!r}.")
    return float(ends[0]), float(ends[1])


def share_in_rope(values: np.ndarray, rope: tuple[float, float]) -> np.ndarray:
    """The share of all draws that lie between its ends."""
    return _share((values >= rope[0]) & (values <= rope[1]), values)


class Summariser:
    """Turns draws into `Estimate`, `Est.Error` and the ends of an interval."""

    def __init__(
        self,
        probs: Sequence[float] = PROBS,
        robust: bool = False,
        point: str | None = None,
        interval: str = "eti",
    ) -> None:
        self.point = point or ("median" if robust else "mean")
        self.robust, self.interval = robust, interval
        choose("point", self.point, ("mean", "median", "mode"))
        choose("interval", interval, ("eti", "hdi"))
        self.probs = np.atleast_1d(probs)
        numbers = self.probs.dtype.kind in "fiu" and self.probs.ndim == 1
        if not (numbers and ((self.probs >= 0) & (self.probs <= 1)).all()):
            raise ArgumentError(f"probs must be numbers from 0 to 1, such as (0.025, 0.975), not {probs!r}.")
        if interval == "hdi" and not (len(self.probs) == 2 and 0 < self.probs[1] - self.probs[0] < 1):
            raise ArgumentError("An HDI holds the mass between two probs, such as (0.025, 0.975) for 95%.")
        self.columns = ["Estimate", "Est.Error", *(f"Q{100 * prob:.10g}" for prob in self.probs)]
        if interval == "hdi":
            self.columns[2:] = [f"{side}-{100 * np.ptp(self.probs):.10g}% HDI" for side in "lu"]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        ordered = np.sort(values, axis=-1)
        if self.point == "median":
            estimate = quantiles(ordered, [0.5])[..., 0]
        else:
            estimate = mode(ordered) if self.point == "mode" else ordered.mean(axis=-1)
        error = median_deviation(ordered) if self.robust else standard_deviation(ordered)
        return np.concatenate([estimate[..., None], error[..., None], self.ends(ordered)], axis=-1)

    def ends(self, ordered: np.ndarray) -> np.ndarray:
        """The ends of the interval of sorted draws, along a new last axis; NaN if any draw is."""
        probs = self.probs.tolist()
        ends = quantiles(ordered, probs)
        if self.interval == "hdi":
            # Of intervals without an end none is the shortest, so those keep their quantiles.
            bounded = np.isfinite(ordered[..., [0, -1]]).all(axis=-1)
            if bounded.any() and ordered.shape[-1] > 1:
                ends[bounded] = hdi(ordered[bounded], probs[1] - probs[0])
        return ends

    def frame(self, values: np.ndarray, index: Sequence[object] | pd.Index) -> pd.DataFrame:
        """A row for each row of `values`."""
        return pd.DataFrame(self(values), index, self.columns)


def interval_summariser(mass: Any, robust: bool, argument: str = "prob", interval: str = "eti") -> Summariser:
    """Summaries with an interval of this mass."""
    if not isinstance(mass, Real) or not 0 < float(mass) < 1:
        raise ArgumentError(f"{argument} must be a number between 0 and 1, such as 0.95, not {mass!r}.")
    return Summariser((0.5 - float(mass) / 2, 0.5 + float(mass) / 2), robust, interval=interval)


def convergence(draws: Draws, names: Sequence[str]) -> pd.DataFrame:
    """R-hat and bulk and tail effective sample sizes."""
    chains = draws.by_chain(names)
    columns = {"rhat": diagnostics.rhat, "ess_bulk": diagnostics.ess_bulk, "ess_tail": diagnostics.ess_tail}
    return pd.DataFrame({name: statistic(chains) for name, statistic in columns.items()}, list(names))


def summarise_draws(draws: Draws, names: Sequence[str]) -> pd.DataFrame:
    """The columns of R's posterior package."""
    values = draws.take(names)
    median, low, high = quantiles(np.sort(values), [0.5, 0.05, 0.95]).T
    spread = {"sd": standard_deviation(values), "mad": median_deviation(values)}
    columns = {"mean": values.mean(axis=1), "median": median, **spread, "q5": low, "q95": high}
    table = pd.DataFrame(columns, list(names))
    return table.join(convergence(draws, names)).rename_axis("variable")


def autocorrelation(draws: Draws, names: Sequence[str], lags: int | Sequence[int]) -> pd.DataFrame:
    """Lags x parameters, averaged over the chains."""
    chains = draws.by_chain(names)
    wanted = np.asarray(lags)
    whole = wanted.dtype.kind in "iu" and wanted.ndim <= 1
    if not (whole and ((wanted >= 0) & (wanted < chains.shape[-1])).all()):
        raise ArgumentError(f"lags must be whole numbers below the {chains.shape[-1]} draws of a chain.")
    wanted = np.arange(wanted + 1) if wanted.ndim == 0 else wanted
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = diagnostics.array_stats().autocorr(chains).mean(axis=1)
    return pd.DataFrame(correlations[:, wanted].T, pd.Index(wanted, name="lag"), list(names))
