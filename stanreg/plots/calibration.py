"""Predictive checks of calibration: where each response falls in its leave-one-out predictive distribution."""

import numpy as np
from matplotlib.axes import Axes

from stanreg.core.errors import ArgumentError
from stanreg.plots import drawing, overlays
from stanreg.plots.drawing import BLUE
from stanreg.plots.frequencies import Panels
from stanreg.plots.replicates import Replicates
from stanreg.plots.style import GREY, INK
from stanreg.posterior.criteria.pit import pit

_SIMULATIONS = 2000


def _values(data: Replicates, grid: Panels) -> list[tuple[Axes, np.ndarray, str]]:
    """Each panel, its observations' transforms, and their name."""
    # Rows that the posterior never saw need no leaving out.
    leave_out = data.fitted
    if leave_out and data.options.get("re_formula") is not None:
        raise ArgumentError("A leave-one-out check needs the whole model. Drop re_formula.")
    prediction = data.prediction(resp=data.model.left_out(data.response))
    values, unreliable = pit(prediction, data.response, leave_out)
    if count := int(unreliable[data.rows].sum()):
        data.notes.append(f"{count} observations have a high Pareto k, so their values are unreliable.")
    if not leave_out:
        data.notes.append("Nothing is left out: the rows are taken to be new to the model.")
    name = f"{'LOO-' * leave_out}PIT of {data.name}"
    return [(axes, values[data.rows][own], drawing.wrapped(name)) for axes, own in grid]


def uniform_band(count: int, prob: float) -> tuple[np.ndarray, np.ndarray]:
    """A grid, and bounds that hold the whole ECDF of `count` uniform values with probability `prob`.

    The pointwise level is found by simulation, as in Säilynoja, Bürkner and Vehtari (2022).
    """
    from scipy.stats import binom

    steps = max(2, min(count, 100))
    grid = np.linspace(0, 1, steps + 1)
    below = np.random.default_rng(0).multinomial(count, np.diff(grid), _SIMULATIONS).cumsum(axis=1)[:, :-1]
    extremes = np.minimum(binom.cdf(below, count, grid[1:-1]), binom.sf(below - 1, count, grid[1:-1]))
    level = np.quantile(extremes.min(axis=1), 1 - prob)
    bounds = binom.ppf([[level], [1 - level]], count, grid[1:-1]) / count
    return grid, np.column_stack([np.zeros(2), bounds, np.ones(2)])


def ecdf(data: Replicates, grid: Panels, *, prob: float = 0.95) -> None:
    """The transforms' ECDF minus the uniform one. A calibrated model stays within the band."""
    drawing.check_mass(prob)
    for axes, values, name in _values(data, grid):
        x, bounds = uniform_band(len(values), prob)
        shares = np.searchsorted(np.sort(values), x, "right") / len(values)
        axes.plot(x, shares - x, color=INK, label="observed")
        label = f"{drawing.percent(prob)} band if calibrated"
        axes.fill_between(x, *(bounds - x), color=BLUE, alpha=0.2, linewidth=0, label=label)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel=name, ylabel="ECDF − uniform")


def qq(data: Replicates, grid: Panels) -> None:
    for axes, values, name in _values(data, grid):
        uniform = (np.arange(len(values)) + 0.5) / len(values)
        axes.plot(uniform, np.sort(values), ".", color=INK, markersize=3, label="observed")
        axes.plot([0, 1], [0, 1], color=BLUE, linewidth=1, label="calibrated")
        axes.set(xlabel="uniform quantile", ylabel=name)


def overlay(data: Replicates, grid: Panels) -> None:
    for axes, values, name in _values(data, grid):
        uniform = [drawing.density(one, (0, 1)) for one in np.random.default_rng(0).random((50, len(values)))]
        overlays.overlay(axes, drawing.density(values, (0, 1)), uniform, "uniform samples")
        axes.set(xlabel=name, ylabel="density", ylim=(0, None))
