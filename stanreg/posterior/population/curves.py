"""Population means along a predictor: integrated at a few of its values, and interpolated within each draw."""

from dataclasses import replace

import numpy as np

from stanreg.core.indexes import evenly_spaced
from stanreg.posterior.population.integral import Population, integrated, telling_draws
from stanreg.posterior.prediction import Chunk
from stanreg.posterior.quantities import Quantity

#: Interpolation is tried where quadrature would compute more values than this.
_LEAST_WORK = 5_000_000
#: The degree of the spline.
_DEGREE = 5
#: An error may be this share of the value, and this share of the curve's largest value.
_SHARE_OF_VALUE = 1e-2
_SHARE_OF_CURVE = 1e-4
#: An error below this share of the curve's largest value is always allowed.
_NEGLIGIBLE = 1e-7
#: The most values at the knots that are held at once.
_MOST_HELD = 20_000_000


def _spline(points: np.ndarray, trial: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Few knots among some rising points, and the points x knots matrix that interpolates a spline through them.

    It reproduces `trial`, which is [labels x] curves x points x draws. None if that needs over half of the points.
    """
    from scipy.interpolate import make_interp_spline

    size = np.abs(trial)
    allowed = np.minimum(_SHARE_OF_VALUE * size, _SHARE_OF_CURVE * size.max(axis=-2, keepdims=True))
    allowed = np.maximum(allowed, _NEGLIGIBLE * size.max(axis=-2, keepdims=True) + np.finfo(float).tiny)
    knots = evenly_spaced(len(points), _DEGREE + 1)
    while _DEGREE < len(knots) <= len(points) / 2:
        weights = make_interp_spline(points[knots], np.eye(len(knots)), _DEGREE)(points)
        excess = np.abs(weights @ trial[..., knots, :] - trial) / allowed
        worst = np.moveaxis(excess, -2, 0).reshape(len(points), -1).max(axis=1)
        worst[knots] = 0
        if worst.max() <= 1:
            return knots, weights
        knots = np.union1d(knots, [worst.argmax()])
    return None


def _on_rows(quantity: Quantity, batches: np.ndarray) -> np.ndarray:
    """[Labels x] rows x batches x draws. Each batch has the positions of some whole cases."""
    prediction = quantity.prediction
    binders = prediction.binders()
    lead = () if quantity.axis is None else (len(quantity.axis),)
    parts = []
    for rows in batches:
        with np.errstate(all="ignore"):
            values = quantity.compute(
                Chunk(rows, [bind(rows) for bind in binders], [], np.random.default_rng(0))
            )
        parts.append(np.broadcast_to(values, (*lead, len(rows), len(prediction.draws))))
    return np.stack(parts, axis=-2)


def integrated_along(quantity: Quantity, population: Population, axis: np.ndarray) -> Quantity:
    """What `integrated` returns, for a grid in which every curve has one row at each of the numbers in `axis`.

    A trial on a few draws at all points finds where knots are needed.
    """
    exact = integrated(quantity, population)
    prediction = exact.prediction
    points, places, repeats = np.unique(axis, return_inverse=True, return_counts=True)
    labels = 1 if quantity.axis is None else len(quantity.axis)
    size = labels * len(axis) * len(prediction.draws)
    nodes = len(population.quadrature.rule.nodes) if population.quadrature else 1
    if nodes == 1 or size * nodes < _LEAST_WORK:
        return exact
    if np.ptp(repeats) or not np.isfinite([points[-1], *prediction.cases]).all():
        return exact
    # Curves x points.
    layout = np.argsort(places, kind="stable").reshape(len(points), -1).T
    curves = np.argsort(layout.ravel()) // len(points)
    few = prediction.with_draws(telling_draws(quantity, population))
    trial = _on_rows(integrated(replace(quantity, prediction=few), population), np.arange(len(axis))[None])
    trial = trial[..., layout, 0, :]
    spline = _spline(points, trial) if np.isfinite(trial).all() else None
    if spline is None:
        return exact
    knots, weights = spline
    if size * len(knots) / len(points) > _MOST_HELD:
        return exact
    return _interpolated(exact, _on_rows(exact, layout.T[knots]), curves, weights[places])


def _interpolated(
    quantity: Quantity, at_knots: np.ndarray, curves: np.ndarray, weights: np.ndarray
) -> Quantity:
    """The quantity from its [labels x] curves x knots x draws, given each row's curve and weights of the knots."""
    # A draw that the trial did not see may have a steeper curve, whose tail must not cross zero.
    floor = 0 if (at_knots >= 0).all() else -np.inf

    def compute(chunk: Chunk) -> np.ndarray:
        values = [weights[row] @ at_knots[..., curves[row], :, :] for row in chunk.rows]
        return np.maximum(np.stack(values, axis=-2), floor)

    return replace(quantity, compute=compute)
