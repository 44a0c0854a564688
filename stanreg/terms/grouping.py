"""What stands after a `|`: the levels of a grouping factor, and which rows belong to them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError, listing
from stanreg.core.learned import remembered
from stanreg.design.levels import MISSING, UNSEEN, Levels, label_name
from stanreg.design.names import unique_names
from stanreg.design.reading import current_reading
from stanreg.design.variable import Variable
from stanreg.families.support import NON_NEGATIVE, POSITIVE, refuse_rows
from stanreg.formula.algebra import expand
from stanreg.formula.nodes import Call, Name, Node, arguments, constant, deparse, variables
from stanreg.terms.covariates import check_by_levels
from stanreg.terms.known_covariance import KnownCovariance

_OPTIONS = {
    "gr": ("by", "cor", "id", "pw", "cov", "dist"),
    "mm": ("by", "cor", "id", "pw", "cov", "dist", "weights", "scale"),
}


@dataclass(frozen=True)
class GroupSyntax:
    """One grouping factor as written. Each member of an `mm()` has its own tuple of crossed factors."""

    members: tuple[tuple[Node, ...], ...]
    options: dict[str, Node] = field(default_factory=dict)

    @property
    def name(self) -> str:
        names = [
            ":".join(part.name if isinstance(part, Name) else deparse(part) for part in member)
            for member in self.members
        ]
        return names[0] if len(names) == 1 else "mm" + "".join(names)

    def level_columns(self) -> list[str]:
        """The columns that say which level a row belongs to."""
        return [name for member in self.members for part in member for name in variables(part)]

    def columns(self) -> list[str]:
        nodes = [self.options[key] for key in ("by", "weights", "pw") if key in self.options]
        return [*self.level_columns(), *(name for node in nodes for name in variables(node))]

    @property
    def heavy_tailed(self) -> bool:
        """Whether its effects follow Student's t."""
        dist = constant(self.options["dist"]) if "dist" in self.options else "gaussian"
        if dist not in ("gaussian", "student"):
            raise FormulaError(f'dist= must be "gaussian" or "student", not {dist!r}.')
        return dist == "student"

    def flag(self, name: str) -> bool:
        value = constant(self.options[name]) if name in self.options else True
        if not isinstance(value, bool):
            raise FormulaError(f"{name}= must be TRUE or FALSE, not {value!r}.")
        return value


def read_groups(node: Node) -> list[GroupSyntax]:
    """The grouping factors in `g`, `a/b`, `a:b`, `gr(g, ...)` or `mm(g1, g2, ...)`."""
    found = []
    for factors in expand(node).terms:
        call = factors[0]
        if not (len(factors) == 1 and isinstance(call, Call) and call.name in _OPTIONS):
            found.append(GroupSyntax((factors,)))
            continue
        options = arguments(Call(call.name, (), call.kwargs), _OPTIONS[call.name])
        members = [expand(arg).terms for arg in call.args]
        if call.name == "gr" and len(members) == 1:
            found += [GroupSyntax((member,), options) for member in members[0]]
        elif call.name == "mm" and len(members) > 1 and all(len(member) == 1 for member in members):
            if len({len(member[0]) for member in members}) > 1:
                raise FormulaError(
                    f"The members of {deparse(call)} must cross equally many factors, as in mm(g1:year, g2:year)."
                )
            found.append(GroupSyntax(tuple(member[0] for member in members), options))
        else:
            raise FormulaError(f"{deparse(call)} must have the form gr(g, by = b) or mm(g1, g2).")
    if not found:
        raise FormulaError(f"'| {deparse(node)}' names no grouping factor. Write it as in (1 | g).")
    return found


def _levels(variables: Sequence[Variable], frame: pd.DataFrame, keep_unused: bool = False) -> Levels:
    values = pd.concat([variable.series(frame) for variable in variables])
    return remembered("groups", ", ".join(one.label for one in variables), Levels.learn, values, keep_unused)


class Grouping:
    """The learned levels of a grouping factor, with their strata (`by`) and known covariance (`cov`)."""

    def __init__(self, syntax: GroupSyntax, frame: pd.DataFrame, data2: Any) -> None:
        self.syntax, self.name = syntax, syntax.name
        self.members = [[Variable.learn(part, frame) for part in member] for member in syntax.members]
        keep_unused = current_reading().keep_unused
        self.parts = [_levels(same, frame, keep_unused) for same in zip(*self.members, strict=True)]
        self.labels: Sequence[Any] = self.parts[0].labels
        self.combinations: pd.MultiIndex | None = None
        if len(self.parts) > 1:
            self._learn_combinations(frame)
        self.names = unique_names(
            "".join("." if c.isspace() else c for c in label_name(label)) for label in self.labels
        )

        self.weight_variables = [Variable.learn(node, frame) for node in self._columns_of("weights")]
        self.by_variables = [Variable.learn(node, frame) for node in self._columns_of("by")]
        #: The stratum of each level, and the strata's names as they end a parameter's name.
        self.stratum, self.strata = np.zeros(len(self.labels), int), [""]
        if self.by_variables:
            self._learn_strata(frame)
        known = syntax.options.get("cov")
        self.covariance = None if known is None else KnownCovariance(known, data2, self.name, self.labels)
        #: A square root of the levels' covariance, in units of `sd`; None if they are independent and alike.
        self.root: Any = self.covariance.root if self.covariance else None
        #: Under `pw`, what multiplies each level's standard deviations. `root` is then their sparse diagonal.
        self.level_scales: np.ndarray | None = None
        if "pw" in syntax.options:
            self._learn_prior_weights(frame)
        #: For a term with `mmc()`, each member's covariate.
        self.covariates: Sequence[Variable] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_plain(self) -> bool:
        """Each row has one level, and the levels are independent, alike and normal."""
        alike = not self.by_variables and self.root is None
        return len(self.members) == 1 and alike and not self.syntax.heavy_tailed

    def _columns_of(self, option: str) -> Sequence[Node]:
        node = self.syntax.options.get(option)
        if node is None:
            return ()
        nodes = node.args if isinstance(node, Call) and node.name == "cbind" else (node,)
        if len(nodes) != len(self.members):
            raise FormulaError(f"{option}= needs one column for each member, as in {option} = cbind(a, b).")
        return nodes

    def _part_codes(self, member: Sequence[Variable], frame: pd.DataFrame) -> np.ndarray:
        return np.array([levels.codes(v.series(frame)) for levels, v in zip(self.parts, member, strict=True)])

    def _learn_combinations(self, frame: pd.DataFrame) -> None:
        seen = np.unique(np.hstack([self._part_codes(member, frame) for member in self.members]), axis=1)
        joined = unique_names(
            "_".join(levels.names[code] for levels, code in zip(self.parts, codes, strict=True))
            for codes in seen.T
        )
        name = ", ".join(":".join(map(deparse, member)) for member in self.syntax.members)
        order = remembered("groups", name, Levels.learn, pd.Series(joined, dtype=object))
        self.labels = order.labels
        self.combinations = pd.MultiIndex.from_arrays(seen[:, np.argsort(order.codes(joined))])

    def _learn_strata(self, frame: pd.DataFrame) -> None:
        values = pd.concat([variable.series(frame) for variable in self.by_variables])
        self.by_levels = _levels(self.by_variables, frame)
        check_by_levels(self.by_levels, f"The by= of {self.name!r}")
        self.strata = [
            f":{self.by_variables[0].label}{name}".replace(" ", "") for name in self.by_levels.names
        ]
        codes, strata = self.codes(frame).ravel(), self.by_levels.codes(values)
        if unused := sorted(set(range(len(self))) - set(codes.tolist())):
            raise DataError(
                f"No row says which level of by= {listing(self.labels[k] for k in unused)} of {self.name!r} "
                "belongs to. Remove the unused levels."
            )
        self.stratum[codes] = strata
        reason = f"by= needs one value for each level of {self.name!r}"
        refuse_rows(self.stratum[codes] != strata, values, reason)

    def _learn_prior_weights(self, frame: pd.DataFrame) -> None:
        """A standard normal density raised to the power w is, but for a constant, one with the variance 1 / w."""
        from scipy import sparse

        if self.covariance:
            raise FormulaError(
                f"{self.name!r} has both pw= and cov=. Divide the matrix's variances by the weights, and drop pw=."
            )
        values = pd.concat([Variable.learn(node, frame).series(frame) for node in self._columns_of("pw")])
        by_row = POSITIVE.check(values, "pw=")
        codes = self.codes(frame).ravel()
        by_level = np.ones(len(self))
        by_level[codes] = by_row
        refuse_rows(by_level[codes] != by_row, values, f"pw= needs one value for each level of {self.name!r}")
        self.level_scales = 1 / np.sqrt(by_level)
        self.root = sparse.diags_array(self.level_scales)

    def with_covariates(self, covariates: Sequence[Variable]) -> "Grouping":
        """A copy in which each member's weight is multiplied by a covariate of its own, as `mmc()` asks."""
        if len(covariates) != len(self.members) or len(self.members) == 1:
            raise FormulaError(
                f"mmc() needs mm() and one covariate for each member, as in (mmc(x1, x2) | mm(g1, g2)). "
                f"It has {len(covariates)}, and {self.name!r} has {len(self.members)} member(s)."
            )
        weighted = copy.copy(self)
        weighted.covariates = covariates
        return weighted

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """Members x rows: the level of each, or `MISSING` or `UNSEEN`."""
        result = []
        for member in self.members:
            codes = self._part_codes(member, frame)
            if self.combinations is not None:
                found = self.combinations.get_indexer(pd.MultiIndex.from_arrays(codes))
                found[found < 0] = UNSEEN
                codes = np.where((codes == MISSING).any(axis=0), MISSING, found)[None]
            result.append(codes[0])
        return np.array(result)

    def row_labels(self, frame: pd.DataFrame) -> np.ndarray:
        """Members x rows: the level's name, seen or not."""
        columns = [[variable.series(frame).tolist() for variable in member] for member in self.members]
        joined = [["_".join(map(label_name, row)) for row in zip(*one, strict=True)] for one in columns]
        return np.array(joined, object)

    def row_strata(self, frame: pd.DataFrame) -> np.ndarray:
        """Members x rows: the stratum that a new level would belong to."""
        strata = np.zeros((len(self.members), len(frame)), int)
        for k, variable in enumerate(self.by_variables):
            strata[k] = self.by_levels.codes(values := variable.series(frame))
            refuse_rows(strata[k] < 0, values, f"by= knows only {listing(self.by_levels.labels)}")
        return strata

    def weights(self, frame: pd.DataFrame) -> np.ndarray:
        """Members x rows: what multiplies each member's effects, besides the columns that all members share."""
        shares = self._shares(frame)
        if not self.covariates:
            return shares
        return shares * np.array([covariate.numbers(frame) for covariate in self.covariates])

    def _shares(self, frame: pd.DataFrame) -> np.ndarray:
        """Members x rows: each member's share of the row."""
        if not self.weight_variables:
            return np.full((len(self.members), len(frame)), 1 / len(self.members))
        if not self.syntax.flag("scale"):
            return np.array([variable.numbers(frame) for variable in self.weight_variables])
        weights = np.array([NON_NEGATIVE.check(v.series(frame), "mm()") for v in self.weight_variables])
        total = weights.sum(axis=0)
        reason = "a row's mm() weights cannot all be zero"
        refuse_rows(total == 0, self.weight_variables[0].series(frame), reason)
        return weights / total
