"""Refusing a response that its predictors fit exactly.

With no residuals, the likelihood of `sigma` grows like `sigma^-df` towards zero, where `df` is the number of
observations less the number of coefficients. Most priors leave that without a finite integral.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.errors import ImproperPosteriorError, listing
from stanreg.core.links import LINKS
from stanreg.core.parameter import Slot
from stanreg.families.base import SCALED
from stanreg.model.response import Response
from stanreg.priors.matching import Assigned
from stanreg.priors.prior import Prior
from stanreg.terms.base import spread_of
from stanreg.terms.group import Group
from stanreg.terms.latent_effects import LatentEffects
from stanreg.terms.offset import Offset
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Rows

#: Residuals up to this share of the largest response are rounding errors.
_ROUNDING = 1e-13
#: A fit that is exact on all rows is exact on any, and this many beyond the coefficients rule it out cheaply.
_SCREENING_ROWS = 100
_MOST_ITERATIONS = 500
#: One iterative solve stops at this relative error, and another follows if the residuals fell below this share.
_STEP_TOLERANCE = 1e-6
_LEAST_GAIN = 0.01
#: These additions give rows an error of their own, or a likelihood that cannot exceed one.
_BOUNDING_VALUES = ("se", "noise", "cens")
#: Priors whose density falls to zero at zero faster than any power.
_VANISHING = ("lognormal", "inv_gamma", "frechet", "inv_chi_square", "scaled_inv_chi_square", "constant")
#: On a log scale, these priors fall off more slowly than the likelihood grows.
_HEAVY_TAILED = ("", "student_t", "cauchy")


@dataclass(frozen=True)
class _Regression:
    """The response on the scale of its predictor, less any offset, beside the columns that may explain it."""

    y: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    #: The bounds of each column's coefficient, as 2 x columns.
    bounds: np.ndarray

    def _is_rounding(self, residuals: np.ndarray, rows: np.ndarray) -> bool:
        return bool(np.sqrt(np.mean(residuals**2)) <= _ROUNDING * np.abs(self.y[rows]).max())

    def _passes_screening(self, rows: np.ndarray, group_design: Any) -> bool:
        """Whether the first few of these rows are fitted exactly."""
        first = rows[: _SCREENING_ROWS + self.columns.shape[1]]
        design = self.columns[first]
        if group_design is not None:
            design = np.hstack([design, _used_columns(group_design[first]).toarray()])
        return self._is_rounding(self.y[first] - design @ np.linalg.lstsq(design, self.y[first])[0], first)

    def spare_observations(self, rows: np.ndarray, group_design: Any = None) -> float:
        """The degrees of freedom left by an exact fit to these rows; 0 if the fit is not exact."""
        if not self._passes_screening(rows, group_design):
            return 0.0
        columns = self.columns[rows]
        coefficients, _, rank, _ = np.linalg.lstsq(columns, self.y[rows])
        residuals = self.y[rows] - columns @ coefficients
        spare = float(self.weights[rows].sum() - rank)
        if group_design is not None:
            effects = _used_columns(group_design[rows])
            spare -= effects.shape[1]
            if spare > 0:
                residuals = _residuals_within_groups(residuals, columns, effects)
        allowed = ((self.bounds[0] <= coefficients) & (coefficients <= self.bounds[1])).all()
        return spare if spare > 0 and allowed and self._is_rounding(residuals, rows) else 0.0


def _used_columns(design: Any) -> Any:
    """A sparse matrix without its empty columns."""
    return design[:, np.unique(design.indices)]


def _residuals_within_groups(y: np.ndarray, columns: np.ndarray, effects: Any) -> np.ndarray:
    """The residuals of least squares on dense columns and sparse effects together."""
    from scipy import sparse
    from scipy.sparse.linalg import lsmr

    # Columns of unit length let the iterations converge quickly.
    design = sparse.hstack([np.linalg.qr(columns)[0], effects / np.sqrt(effects.power(2).sum(axis=0))])
    # Short solves, repeated while they gain, reach an exact fit and give up early on any other.
    while True:
        step = lsmr(design, y, atol=_STEP_TOLERANCE, btol=_STEP_TOLERANCE, maxiter=_MOST_ITERATIONS)[0]
        residuals = y - design @ step
        if not np.linalg.norm(residuals) < _LEAST_GAIN * np.linalg.norm(y):
            return residuals
        y = residuals


def _linear_effects(predictor: Predictor, rows: Rows) -> tuple[np.ndarray, list[Slot]]:
    """The predictor's fixed columns, and the slots of their coefficients."""
    terms = [term for term in predictor.terms if not isinstance(term, LatentEffects)]
    effects = [each for term in terms for each in term.effects(rows)]
    columns = np.hstack([np.empty((len(rows), 0)), *(each.matrix for each in effects)])
    return columns, [slot for each in effects for slot in each.slots]


def _regression(response: Response, rows: Rows, assigned: Mapping[Slot, Assigned]) -> _Regression | None:
    """None if no fit to this response could make its likelihood unbounded."""
    family = response.family
    known = response.known(rows.frame)
    has_scale = any(dpar.name == "sigma" and dpar.prior == SCALED for dpar in family.dpars)
    if not has_scale or family.runs_user_code or response.nlpars or "mu" not in response.predictors:
        return None
    if any(name in known and known[name].any() for name in _BOUNDING_VALUES):
        return None
    predictor = response.predictors["mu"]
    columns, slots = _linear_effects(predictor, rows)
    priors = [assigned[slot] for slot in slots]
    if any(prior.name == "constant" for prior in priors):
        return None
    with np.errstate(all="ignore"):
        y = LINKS[family.prior_link or "identity"].forward(response.encoded(rows.frame))
        y = LINKS[family.link].forward(y)
    y = y - sum(term.values(rows.frame) for term in predictor.terms_of(Offset))
    # Gaps, and the zeros of a hurdle, say nothing about sigma.
    weights = np.where(np.isfinite(y), known.get("weights", 1.0), 0.0)
    spread = spread_of(columns, centred=False)
    bounds = np.array([[prior.lower for prior in priors], [prior.upper for prior in priors]])
    return _Regression(y, columns / spread, weights, bounds * spread)


def _power_at_zero(prior: Assigned) -> float:
    """The `p` for which the prior's probability below a small `sigma` is proportional to `sigma^p`."""
    distribution = prior.distribution
    if prior.lower > 0 or prior.name in _VANISHING or (distribution and not distribution.numeric):
        return math.inf
    if distribution is None:
        return 1.0
    near, nearer = distribution.log_density([1e-20, 1e-30])
    return 1 + round((near - nearer) / math.log(1e10), 6)


def _shared_scales(
    response: Response, rows: Rows, assigned: Mapping[Slot, Assigned]
) -> Iterator[tuple[np.ndarray, float]]:
    """Masks of the rows whose `sigma` can fall to zero alone, each with the power of its prior there."""
    everything = np.ones(len(rows), bool)
    if "sigma" in response.scalars:
        yield everything, _power_at_zero(assigned[response.scalars["sigma"].slots[0]])
    predictor = response.predictors.get("sigma")
    if predictor is None or predictor.scope.dpar.link != "log":
        return
    columns, slots = _linear_effects(predictor, rows)
    if not slots or any(assigned[slot].name not in _HEAVY_TAILED for slot in slots):
        return
    if any(np.isfinite(assigned[slot].lower) for slot in slots):
        return
    yield everything, 0.0
    cells, cell_of_row = np.unique(columns, axis=0, return_inverse=True)
    if 1 < len(cells) <= len(slots) and np.linalg.matrix_rank(cells) == len(cells):
        for cell in range(len(cells)):
            yield cell_of_row.ravel() == cell, 0.0


def _group_designs(response: Response, rows: Rows) -> dict[tuple[str, ...], Any]:
    """For each grouping factor of the mean, and for all of them together, the sparse design of rows x effects."""
    designs: dict[str, list[Any]] = {}
    # The terms hold their designs on the whole fit's rows, which a refit does not have.
    terms = response.predictors["mu"].terms_of(Group) if rows is response.rows else []
    for term in terms:
        for latent in term.latents():
            if latent.design is not None:
                designs.setdefault(term.grouping.name, []).append(latent.design)
    if not designs:
        return {}
    from scipy import sparse

    joined: dict[tuple[str, ...], Any] = {
        (name,): sparse.hstack(parts, format="csr") for name, parts in designs.items()
    }
    for design in joined.values():
        design.eliminate_zeros()
    # An effect for each row would fit anything, and so hide what the other factors do.
    coarse = tuple(name for name in designs if joined[name,].shape[1] < len(rows))
    if len(coarse) > 1:
        joined[coarse] = sparse.hstack([joined[name,] for name in coarse], format="csr")
    return joined


def _fits_exactly(regression: _Regression, rows: np.ndarray, power: float, design: Any) -> bool:
    if design is not None:
        # With the rows of each level together, the first few have more rows than effects.
        last_effects = (design[rows] != 0).multiply(np.arange(design.shape[1])).max(axis=1)
        rows = rows[np.argsort(last_effects.toarray().ravel(), kind="stable")]
    spare = regression.spare_observations(rows, design)
    return spare > 0 and spare >= power


def refuse_exact_fit(response: Response, rows: Rows, assigned: Mapping[Slot, Assigned]) -> None:
    """Refuse a response whose `sigma` has no proper posterior, since nothing is left for it to describe."""
    regression = _regression(response, rows, assigned)
    if regression is None:
        return
    designs: dict[tuple[str, ...], Any] = {(): None} | _group_designs(response, rows)
    for mask, power in _shared_scales(response, rows, assigned):
        used = np.flatnonzero(mask & (regression.weights > 0))
        if not len(used) or power == math.inf:
            continue
        for groups, design in designs.items():
            if _fits_exactly(regression, used, power, design):
                where = "" if mask.all() else f" in the rows {listing(rows.frame.index[used])}"
                raise ImproperPosteriorError(_message(response, groups, where))


def _message(response: Response, groups: tuple[str, ...], where: str) -> str:
    predictors = f"predictors and the effects of {listing(groups)}" if groups else "predictors"
    if "sigma" in response.scalars:
        mend = f"a lower bound in its units, as in {Prior('normal(0, 1)', 'sigma', resp=response.name, lb=0.01)!r}"
    else:
        mend = "normal priors on the intercept and coefficients of sigma"
    return (
        f"Its {predictors} fit {response.syntax.text!r} exactly{where}, so sigma falls to zero and the posterior "
        "is improper. Check whether the response is constant, repeated, or computed from a predictor. "
        f"If the fit is meant to be exact, keep sigma from zero with {mend}."
    )
