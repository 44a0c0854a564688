"""The records that a saved fit holds, with their keys. This table is the schema.

A new key needs a default in its class, which files without it get. Renaming or removing a key, or changing its
meaning, needs a new version and a migration.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from stanreg.design import bases, factors, splines
from stanreg.design.interpreter import Column
from stanreg.design.levels import Levels
from stanreg.design.markov_field import MarkovField
from stanreg.design.smooths import MixedBasis
from stanreg.engine.job import RunInfo, Settings
from stanreg.formula.bf import Formula
from stanreg.model.stanvar import Stanvar
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.priors.prior import Prior

#: The key under which a record gives its name.
TAG = "@"
RECORDS: dict[str, tuple[Any, str]] = {
    "formula": (Formula, "main further fixed nl rescor center cmc mecor curves centers cmcs equal"),
    "prior": (Prior, "prior class_ coef group resp dpar nlpar lb ub tag"),
    "stanvar": (Stanvar, "x name scode block position"),
    "settings": (
        Settings,
        "chains iter warmup thin cores threads init control seed algorithm backend silent",
    ),
    "run": (
        RunInfo,
        "algorithm backend stan_version chains warmup draws thin seed adaptation adapt_delta max_treedepth "
        "seconds pareto_k starts_tried mode_shares chain_modes one_mode",
    ),
    "criterion": (Criterion, "name pointwise diagnostics ndraws scored_data can_refit can_match_moments"),
    "scored_data": (ScoredData, "index values pattern worded discrete additions predictors densities"),
    # What a model learns from its data
    "levels": (Levels, "labels ordered"),
    "column": (Column, "logical levels declared dates narrow"),
    "scale": (bases.Scale, "centre spread"),
    "polynomial": (bases.Polynomial, "first steps"),
    "spline": (bases.Spline, "knots degree weights natural"),
    "factor": (factors.Factor, "source levels places"),
    "cut": (factors.Cut, "breaks right closed levels places"),
    "basis": (MixedBasis, "margins free blocks"),
    "thin plate": (splines.ThinPlate, "order shift knots powers weights units"),
    "cubic": (splines.Cubic, "knots values ends"),
    "cyclic": (splines.Cyclic, "knots values"),
    "ridge": (splines.Ridge, "levels"),
    "markov field": (MarkovField, "patterns"),
    "p-spline": (splines.PSpline, "knots ends"),
}
_NAMES = {kind: name for name, (kind, _) in RECORDS.items()}


def to_plain(value: Any) -> Any:
    """The value with a dict in place of each record."""
    if name := next((_NAMES[kind] for kind in type(value).__mro__ if kind in _NAMES), None):
        value = {TAG: name} | {key: getattr(value, key) for key in RECORDS[name][1].split()}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    return type(value)(map(to_plain, value)) if type(value) in (list, tuple) else value


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`. Keys that this release does not know are passed over."""
    if not isinstance(value, dict):
        return type(value)(map(from_plain, value)) if type(value) in (list, tuple) else value
    if TAG not in value:
        return {key: from_plain(item) for key, item in value.items()}
    kind, keys = RECORDS[value[TAG]]
    given = {key: from_plain(value[key]) for key in keys.split() if key in value}
    if is_dataclass(record := object.__new__(kind)):
        return kind(**given)
    vars(record).update(given)  # Its constructor would learn them again.
    return record
