"""The additions that bound a response: censoring and truncation."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError
from stanreg.design.variable import Variable
from stanreg.families.additions.base import Addition
from stanreg.families.additions.observation import INTERVAL, LEFT, NONE, RIGHT
from stanreg.families.base import Family, Known
from stanreg.families.support import Support, refuse_rows
from stanreg.formula.nodes import BUILT_IN, variables

_CODES = {"left": LEFT, "none": NONE, "right": RIGHT, "interval": INTERVAL}
_SPELLINGS = {
    **{label[:end]: code for label, code in _CODES.items() for end in range(1, len(label) + 1)},
    **{text: code for code in _CODES.values() for text in (str(code), str(float(code)))},
    "-0.0": NONE,
    "false": NONE,
    "true": RIGHT,
}
_LARGEST = 2**31 - 1


class _Bounding(Addition):
    """An addition whose values are points on the response's own scale."""

    scale: Support

    def adapt(self, family: Family, stated: Collection[str]) -> Family:
        self.scale = family.support
        return family

    def points(self, key: str, frame: pd.DataFrame) -> np.ndarray:
        values = self.series(key, frame)
        if not pd.api.types.is_numeric_dtype(values) and values.notna().any():
            raise DataError(f"{values.name!r} holds labels, but {self.name}() needs numbers. Convert it.")
        return pd.to_numeric(values).to_numpy(float, na_value=np.nan)

    def upper(self, key: str, frame: pd.DataFrame) -> np.ndarray:
        """An upper end, infinite where it leaves nothing out."""
        points = np.floor(self.points(key, frame)) if self.scale.integer else self.points(key, frame)
        return np.where(points >= self.scale.upper, np.inf, points)

    def for_stan(self, points: np.ndarray) -> np.ndarray:
        if not self.scale.integer:
            return points
        return np.clip(points, max(self.scale.lower, 1 - _LARGEST), _LARGEST).astype(int)


class Cens(_Bounding):
    """The true response lies at or below the recorded one (left), above it (right), or above it up to `y2`."""

    name = "cens"
    signature = ("x", "y2")
    likelihood_only = True
    optional = ("y2",)

    def learn(self, frame: pd.DataFrame) -> None:
        super().learn(frame)
        if "y2" in self.nodes:
            self.variables["y"] = Variable.learn(self.response, frame)

    def _codes(self, frame: pd.DataFrame) -> np.ndarray:
        given = self.series("x", frame)
        places, labels = pd.factorize(given)
        codes = np.array([*(_SPELLINGS.get(str(label).lower(), np.nan) for label in labels), np.nan])[places]
        needed = "cens() needs 'left', 'none', 'right' or 'interval'; -1, 0, 1 or 2; or True and False"
        refuse_rows(np.isnan(codes) & (places >= 0), given, needed)
        if "y2" not in self.nodes:
            refuse_rows(codes == INTERVAL, given, "an interval needs its upper end, as in cens(x, y2)")
        return codes

    def _open_below(self, frame: pd.DataFrame) -> np.ndarray:
        """Which intervals start below every possible value, as (0, u] does under `Gamma`: left-censored at u."""
        needed = [*self.columns(), *variables(self.response)]
        if "y2" not in self.nodes or any(name not in frame and name not in BUILT_IN for name in needed):
            return np.zeros(len(frame), bool)
        start, end, scale = self.variables["y"].series(frame), self.upper("y2", frame), self.scale
        if not pd.api.types.is_numeric_dtype(start):
            return np.zeros(len(frame), bool)
        y = start.to_numpy(float, na_value=np.nan)
        below = np.isneginf(y) | (y < scale.lower if scale.includes_lower else y <= scale.lower)
        return (self._codes(frame) == INTERVAL) & below & scale.cuts_below(end)

    def restate(self, observed: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
        if not (rows := self._open_below(frame)).any():
            return observed
        return pd.DataFrame(np.where(rows, self.upper("y2", frame), observed.iloc[:, 0]), observed.index)

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        codes = np.where(self._open_below(frame), LEFT, self._codes(frame))
        if "y2" not in self.nodes:
            return {"cens": codes}
        return {"cens": codes, "rcens": np.where(codes == INTERVAL, self.upper("y2", frame), np.inf)}

    def check(self, response: pd.Series, y: np.ndarray, known: Known) -> None:
        cens, most = known["cens"], np.minimum(known.get("ub", np.inf), known.get("trials", self.scale.upper))
        if "rcens" in known:
            needed = "the y2 of cens() must be given, and above the response, for an interval"
            refuse_rows((cens == INTERVAL) & ~np.isnan(y) & ~(known["rcens"] > y), response, needed)
        refuse_rows((cens > NONE) & (y >= most), response, "it is censored, and no larger value is possible")
        if not self.scale.integer:
            least = known.get("lb", -np.inf if self.scale.has_zeros else self.scale.lower)
            needed = "it is left-censored, and no smaller value is possible"
            refuse_rows((cens == LEFT) & (y <= least), response, needed)

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        ends = {"rcens": self.for_stan(known["rcens"])} if "rcens" in known else {}
        return {"cens": known["cens"].astype(int), **ends}


class Trunc(_Bounding):
    """Only responses from `lb` to `ub` could be seen."""

    name = "trunc"
    signature = ("lb", "ub")
    required = 0

    def adapt(self, family: Family, stated: Collection[str]) -> Family:
        if not self.nodes:
            raise FormulaError("trunc() needs a bound, as in trunc(lb = 0) or trunc(ub = 10).")
        return super().adapt(family, stated)

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        scale, known = self.scale, {}
        if "lb" in self.nodes:
            lower = np.ceil(self.points("lb", frame)) if scale.integer else self.points("lb", frame)
            known["lb"] = np.where(scale.cuts_below(lower - scale.integer) | np.isnan(lower), lower, -np.inf)
        if "ub" in self.nodes:
            known["ub"] = self.upper("ub", frame)
        low = np.maximum(known.get("lb", -np.inf), scale.lower) - scale.integer
        empty = low >= np.minimum(known.get("ub", np.inf), scale.upper)
        refuse_rows(empty, self.series(next(iter(self.nodes)), frame), "trunc() then leaves no values")
        return known

    def check(self, response: pd.Series, y: np.ndarray, known: Known) -> None:
        lower, upper = known.get("lb", -np.inf), known.get("ub", np.inf)
        refuse_rows(y < lower, response, "that is below the lower bound of trunc()")
        refuse_rows(y > upper, response, "that is above the upper bound of trunc()")
        if self.scale.has_zeros and not self.scale.integer:
            refuse_rows((y == 0) & (lower == 0), response, "trunc(lb = 0) leaves out this family's zeros")

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {side: self.for_stan(known[side]) for side in self.nodes}
