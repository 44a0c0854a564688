"""Quick fits that show where the bulk of the data alone would put a robust regression or a curve."""

from collections.abc import Callable, Mapping

import numpy as np

from stanreg.core.indexes import evenly_spaced
from stanreg.core.links import LINKS
from stanreg.core.parameter import Slot
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response
from stanreg.model.starts.dispersed import dispersed_values
from stanreg.model.starts.elements import Elements

#: A start need not be precise, so the fits read at most this many rows.
_MOST_ROWS = 300
#: Least trimmed squares: the fits to as many rows as coefficients, the steps that concentrate each on its best half,
#: and the most coefficients for which some such subset is likely to be free of outliers.
_SUBSETS = 60
_CONCENTRATION_STEPS = 2
_MOST_COEFFICIENTS = 20
#: Turns the median absolute residual into a normal standard deviation.
_MAD = 1.4826
#: A curve is tried at this many points, and the best few that differ become starts.
_CURVE_POINTS = 1000
_CURVE_FITS = 4
#: Curves differ if their gap is this share of the better one's residuals, in root mean square.
_DIFFERENT = 0.3
#: Relative to a normal matrix's diagonal, it keeps a singular one solvable.
_RIDGE = 1e-10


def _linked_response(response: Response, model: CheckedModel) -> np.ndarray | None:
    """The response on the scale of `mu`'s predictor; None where there is no such thing."""
    family = response.family
    link = family.link if family.prior_link is None else family.prior_link
    y = response.encoded(model.rows.frame)
    if link not in LINKS or family.categories or y.ndim > 1 or "mu" not in response.predictors:
        return None
    if link == "log":
        y = np.where(y == 0, 0.5, y)  # Half a count.
    linked = LINKS[link].forward(y)
    return linked if np.isfinite(linked).all() else None


def _solved(designs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The least-squares coefficients of each of fits x rows x columns, for fits x rows."""
    normal = designs.swapaxes(1, 2) @ designs
    diagonal = np.arange(designs.shape[2])
    normal[:, diagonal, diagonal] = normal[:, diagonal, diagonal] * (1 + _RIDGE) + np.finfo(float).tiny
    return np.linalg.solve(normal, designs.swapaxes(1, 2) @ targets[..., None])[..., 0]


def _with_noise(values: dict[Slot, float], response: Response, sigma: float) -> dict[Slot, float]:
    if "sigma" in response.scalars:
        values[response.scalars["sigma"].slots[0]] = sigma
    return values


@np.errstate(all="ignore")
def trimmed_fit(model: CheckedModel, response: Response, elements: Elements) -> np.ndarray | None:
    """The coefficients and noise that fit the best half of the rows (Rousseeuw and Van Driessen 2006)."""
    y = _linked_response(response, model)
    if y is None or "sigma" not in response.scalars:
        return None
    terms = response.predictors["mu"].terms
    effects = [effects for term in terms for effects in term.effects(model.rows)]
    slots = [slot for columns in effects for slot in columns.slots]
    rows = evenly_spaced(len(y), _MOST_ROWS)
    if not 0 < len(slots) <= min(_MOST_COEFFICIENTS, len(rows) // 3):
        return None
    X = np.hstack([columns.matrix[rows] for columns in effects])
    y = (y - sum(term.known_share(model.rows) for term in terms))[rows]
    half = (len(rows) + len(slots) + 1) // 2
    rng = np.random.default_rng(0)
    subsets = rng.random((_SUBSETS, len(rows))).argsort(axis=1)[:, : len(slots)]
    for _ in range(1 + _CONCENTRATION_STEPS):
        coefficients = _solved(X[subsets], y[subsets])
        distances = np.abs(y - coefficients @ X.T)
        subsets = distances.argsort(axis=1)[:, :half]
    best = np.square(np.take_along_axis(distances, subsets, axis=1)).sum(axis=1).argmin()
    values = dict(zip(slots, coefficients[best], strict=True))
    return elements.by_slot(_with_noise(values, response, _MAD * np.median(distances[best])))


@np.errstate(all="ignore")
def curve_fits(model: CheckedModel, response: Response, elements: Elements) -> list[np.ndarray]:
    """The best distinct fits of a curve whose parameters are the same in all rows, the best first.

    The parameters in which it is linear are solved for at each point that is tried (Golub and Pereyra 1973).
    """
    y = _linked_response(response, model)
    if y is None or not response.nlpars:
        return []
    rows = evenly_spaced(len(y), _MOST_ROWS)
    y = y[rows]
    entries = {
        slot.nlpar: k
        for k, slot in enumerate(elements.slots)
        if slot.nlpar and slot.resp == response.name and (slot.class_, slot.coef) == ("b", "Intercept")
    }
    points = dispersed_values(model, elements, [_CURVE_POINTS])
    values = {name: points[:, k] for name, k in entries.items()}
    curve = _curve_function(model, response, rows)
    linear = _linear_parameters(curve, values)
    if linear:
        at_zero = values | dict.fromkeys(linear, np.zeros(_CURVE_POINTS))
        base = curve(at_zero)
        columns = [curve(at_zero | {name: np.ones(_CURVE_POINTS)}) - base for name in linear]
        solutions = _solved(np.nan_to_num(np.stack(columns, axis=2), posinf=0, neginf=0), y - base)
        for name, solution in zip(linear, solutions.T, strict=True):
            allowed = (solution > elements.lower[entries[name]]) & (solution < elements.upper[entries[name]])
            values[name] = np.where(allowed, solution, values[name])
    curves = np.broadcast_to(curve(values), (_CURVE_POINTS, len(y)))
    errors = np.sqrt(np.square(y - curves).mean(axis=1))
    left = np.isfinite(errors)
    fits: list[np.ndarray] = []
    while entries and left.any() and len(fits) < _CURVE_FITS:
        best = np.where(left, errors, np.inf).argmin()
        by_slot = {elements.slots[k]: values[name][best] for name, k in entries.items()}
        fits.append(elements.by_slot(_with_noise(by_slot, response, errors[best])))
        left &= np.sqrt(np.square(curves - curves[best]).mean(axis=1)) > _DIFFERENT * errors[best]
    return fits


CurveFunction = Callable[[Mapping[str, np.ndarray]], np.ndarray]


def _curve_function(model: CheckedModel, response: Response, rows: np.ndarray) -> CurveFunction:
    """From each parameter's values at some points, `mu`'s curve as points x rows. Other parameters count as zero."""
    predictors = response.nlpars | {"": response.predictors["mu"]}
    curves = {
        name: [
            curve
            for term in predictor.terms
            if (curve := term.curved_share(model.rows)) and not curve.parameters
        ]
        for name, predictor in predictors.items()
    }

    def value_of(name: str, values: Mapping[str, np.ndarray]) -> np.ndarray:
        total = values[name][:, None] if name in values else np.zeros((1, 1))
        for curve in curves[name]:
            inputs = {column: data[rows] for column, data in curve.data.items()}
            inputs |= {nlpar: value_of(nlpar, values) for nlpar in predictors[name].scope.nlpars}
            total = total + curve.function(inputs)
        return total + np.zeros(len(rows))

    return lambda values: value_of("", values)


def _linear_parameters(curve: CurveFunction, values: Mapping[str, np.ndarray]) -> list[str]:
    """Some parameters in which the curve is linear together, told by its second differences at a few points."""
    few = {name: column[:8] for name, column in values.items()}
    linear: list[str] = []
    for name in values:
        tried = [*linear, name]
        low, middle, high = (curve(few | {key: factor * few[key] for key in tried}) for factor in (0, 1, 2))
        bend = np.abs(low + high - 2 * middle)
        size = np.abs(low) + np.abs(high)
        defined = np.isfinite(middle)
        if defined.any() and (bend <= 1e-9 * size)[defined].all():
            linear = tried
    return linear
