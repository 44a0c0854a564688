"""What `s()`, `t2()` and `gp()` share: any number of covariates, settings, and a `by` variable."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.core.limits import MAX_BY_LEVELS
from stanreg.design.levels import MISSING, Levels
from stanreg.design.names import brms_name
from stanreg.design.options import Options
from stanreg.design.variable import Variable
from stanreg.families.support import refuse_rows
from stanreg.formula.nodes import Call, Node, arguments, constant, deparse, variables
from stanreg.terms.smooth_map import read_map


def covariate_columns(call: Call) -> list[str]:
    """The data columns of a call's covariates and its `by`."""
    nodes = (*call.args, *(v for k, v in call.kwargs if k == "by"))
    return [name for node in nodes for name in variables(node)]


def check_by_levels(levels: Levels | None, text: str) -> None:
    """Refuse a factor with too many levels for each to have parameters of its own."""
    if levels is not None and len(levels) > MAX_BY_LEVELS:
        raise LimitError(
            f"{text} needs parameters for each of {len(levels):,} levels; the limit is {MAX_BY_LEVELS:,}. "
            "Merge levels, or fit parts of the data apart."
        )


def _codes(variable: Variable, levels: Levels, frame: pd.DataFrame) -> np.ndarray:
    codes = variable.values(frame, labels=True).codes(levels, variable.label)
    return np.where(codes == MISSING, np.nan, codes)


class Covariates:
    """The arguments of one call, learned from the data."""

    def __init__(self, call: Call, settings: Sequence[str], frame: pd.DataFrame) -> None:
        self.text = deparse(call)
        given: dict[str, Node] = arguments(
            replace(call, args=()), ["by", *settings, *(["xt"] if call.name == "s" else [])]
        )
        by = given.pop("by", None)
        xt = given.pop("xt", None)
        self.options = Options(self.text, {name: constant(node) for name, node in given.items()})
        if not call.args or not all(map(variables, call.args)) or len(set(call.args)) < len(call.args):
            raise FormulaError(
                f"{self.text} needs distinct covariates and named settings, as in {call.name}(x, k = 10)."
            )
        bases = self.options.items("bs")
        if bases[0] == "sz":
            raise FormulaError(f'In {self.text}, bs = "sz" is not supported. Its nearest kin is "fs".')
        if "mrf" in bases and (call.name != "s" or len(call.args) > 1 or "m" in given):
            raise FormulaError(f'In {self.text}, bs = "mrf" is for s() of one factor, and takes no m.')
        if xt is not None and bases != ["mrf"]:
            raise FormulaError(f'In {self.text}, xt is not supported. It serves only bs = "mrf".')
        self.variables = [Variable.learn(node, frame) for node in call.args]
        self.by = Variable.learn(by, frame) if by is not None and variables(by) else None
        self.columns = [name for name in dict.fromkeys(covariate_columns(call)) if name in frame]
        self.levels = self.by.levels if self.by else None
        check_by_levels(self.levels, self.text)
        #: brms's stem of the names, such as `sxz`.
        self.stem = brms_name(call.name + "".join(variable.label for variable in self.variables))
        if bases == ["fs"]:
            self.variables.sort(key=lambda variable: variable.levels is not None)
        #: The levels of each covariate that is a factor, which only these bases take.
        self.factors = [one.levels if "re" in bases or "fs" in bases else None for one in self.variables]
        if bases == ["mrf"]:
            areas, penalty = read_map(xt, self.variables[0], self.text)
            self.factors = [areas]
            self.options = replace(self.options, given=self.options.given | {"penalty": penalty})
        if bases == ["re"] and not any(self.factors):
            raise FormulaError(
                f"{self.text} has no factor, so it would be one straight line. "
                f"If numbers name the groups, write factor({self.variables[-1].label})."
            )
        for variable, values in zip(self.variables, self.points(frame).T, strict=True):
            if np.ptp(values) == 0:
                raise DataError(f"In {self.text}, {variable.label} does not vary. Remove it.")

    def _numbers(self, variable: Variable, frame: pd.DataFrame) -> np.ndarray:
        values = variable.values(frame).numbers(self.text)
        named = pd.Series(values, frame.index, name=variable.label)
        refuse_rows(np.isinf(values), named, "it must be finite")
        return values

    def points(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows x covariates, with a factor's codes from 0."""
        each = zip(self.variables, self.factors, strict=True)
        columns = [
            _codes(one, levels, frame) if levels else self._numbers(one, frame) for one, levels in each
        ]
        return np.column_stack(columns)

    @property
    def by_names(self) -> list[str]:
        """What each curve adds to the names: one for each level of a factor, or else one in all."""
        label = self.by.label if self.by else ""
        return [brms_name(label + level) for level in (self.levels.names if self.levels else [""])]

    def multiplier(self, frame: pd.DataFrame, curve: int) -> np.ndarray:
        """What multiplies one of the curves in each row."""
        if self.by is None:
            return np.ones(len(frame))
        if self.levels is None:
            return self._numbers(self.by, frame)
        codes = _codes(self.by, self.levels, frame)
        return np.where(np.isnan(codes), np.nan, codes == curve)
