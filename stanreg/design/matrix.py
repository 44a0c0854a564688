"""Design matrices, with R's contrasts and brms's column names."""

import math
import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import entry_point
from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_BASIS_SIZE, MAX_DESIGN_COLUMNS, MAX_FACTOR_LEVELS
from stanreg.design.contrasts import Coding
from stanreg.design.dates import ISO_DATE, date_refusal
from stanreg.design.matrix_predictors import matrix_of, spelled_by_column, with_matrices
from stanreg.design.names import brms_name, unique_names
from stanreg.design.reading import Reading, current_reading, reading
from stanreg.design.table import (
    INTERCEPT,
    MOST_NUMERIC_LABELS,
    NUMBER,
    as_frame,
    drop_missing,
    narrow_columns,
    row_label,
    select,
)
from stanreg.design.variable import Variable
from stanreg.formula.algebra import Terms, expand, is_bar
from stanreg.formula.nodes import Call, Name, Node, deparse, variables
from stanreg.formula.update import sides

_RESERVED = Name(INTERCEPT)


@dataclass(frozen=True, eq=False)
class Design:
    """The columns of some terms, learned once and replayed on any rows."""

    columns: tuple[str, ...]
    assign: tuple[int, ...]  # each column's index among the terms; -1 for the intercept
    variables: list[str]  # the data columns that it reads
    _blocks: tuple[tuple[Coding, ...], ...]
    _kept: tuple[int, ...] | None = None  # the places of its columns among those of the blocks; None for all

    @classmethod
    def learn(cls, terms: Terms, frame: pd.DataFrame) -> "Design":
        """Learn levels and transforms from a frame that `select` made."""
        nodes = list(dict.fromkeys(node for term in terms.terms for node in term))
        reserved = not terms.intercept and _RESERVED in nodes
        if reserved and INTERCEPT in frame.columns and not (frame[INTERCEPT] == 1).all():
            raise DataError("'Intercept' is a reserved name in a formula with '0 +'. Rename the column.")
        learned = {
            node: _ones() if reserved and node == _RESERVED else _predictor(node, frame) for node in nodes
        }
        blocks = _codings(terms, learned, terms.intercept or reserved or not terms.cmc)
        if terms.intercept + sum(map(_width, blocks)) > MAX_DESIGN_COLUMNS:
            raise LimitError(
                f"The formula makes more than the limit of {MAX_DESIGN_COLUMNS:,} columns. "
                "Use fewer interactions, or a group-level term such as (1 | g) for a factor with many levels."
            )
        names = []
        assign = []
        for index, block in enumerate(blocks):
            block_names = _names(block)
            names += block_names
            assign += [index] * len(block_names)
        if terms.intercept:
            names.insert(0, INTERCEPT)
            assign.insert(0, -1)
            blocks.insert(0, ())
        used = dict.fromkeys(name for variable in learned.values() for name in variable.variables)
        return cls(tuple(unique_names(names)), tuple(assign), list(used), tuple(blocks))

    def labels(self) -> list[tuple[str, frozenset[str]]]:
        """Each column's name for a table, and the data columns whose levels that name holds."""
        labels = []
        for block in self._blocks:
            factors = [coding.variable for coding in block if coding.variable.levels is not None]
            factor_columns = frozenset(name for factor in factors for name in factor.variables)
            for text in _crossed([coding.labels() for coding in block]):
                labels.append((text or INTERCEPT, factor_columns))
        return labels if self._kept is None else [labels[k] for k in self._kept]

    @property
    def codings(self) -> dict[int, tuple[Coding, ...]]:
        """How the variables of each term are coded, by the term's index."""
        return dict(enumerate(block for block in self._blocks if block))

    def without(self, names: Collection[str]) -> "Design":
        """The whole design less some of its columns."""
        kept = tuple(k for k, name in enumerate(self.columns) if name not in names)
        columns = tuple(self.columns[k] for k in kept)
        return replace(self, columns=columns, assign=tuple(self.assign[k] for k in kept), _kept=kept)

    def centred(self, frame: pd.DataFrame) -> "Design":
        """The design whose numbers are measured from their means in the frame, before they interact."""
        blocks = tuple(tuple(coding.centred(frame) for coding in block) for block in self._blocks)
        return replace(self, _blocks=blocks)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows by columns. A missing value gives NaN in its row; an unseen level is refused."""
        matrix = np.empty((len(frame), sum(map(_width, self._blocks))))
        start = 0
        for block in self._blocks:
            columns = np.ones((len(frame), 1))
            for coding in block:
                # The first factor's levels vary fastest.
                with np.errstate(over="ignore"):
                    pairs = coding.columns(frame)[:, :, None] * columns[:, None, :]
                columns = pairs.reshape(len(frame), pairs.shape[1] * pairs.shape[2])
                if (infinite := np.isinf(columns).any(axis=1)).any():
                    raise DataError(
                        f"{':'.join(coding.variable.label for coding in block)} is infinite in row "
                        f"{row_label(frame.index, infinite)}. Correct that row."
                    )
            matrix[:, start : start + columns.shape[1]] = columns
            start += columns.shape[1]
        return matrix if self._kept is None else matrix[:, list(self._kept)]


def _width(block: tuple[Coding, ...]) -> int:
    return math.prod(len(coding.suffixes()) for coding in block)


def predictor_variable(node: Node, frame: pd.DataFrame) -> Variable:
    """A factor of a term. A column whose numbers are only labels has levels, though arithmetic may use it."""
    if isinstance(node, Name) and node.name in current_reading().labels:
        frame = frame.astype({node.name: "category"})
    return Variable.learn(node, frame)


def _ones() -> Variable:
    """The reserved name, as a variable that has learned it to be the constant 1."""
    return Variable(_RESERVED, None, 1, {_RESERVED: 1.0})


def _predictor(node: Node, frame: pd.DataFrame) -> Variable:
    if is_bar(node):
        raise FormulaError(f"({deparse(node)}) must be a term of its own, joined to the others by '+'.")
    if node == _RESERVED and INTERCEPT not in frame.columns:
        raise FormulaError(
            "The data have no column 'Intercept'. For the reserved name, write '0 + Intercept'."
        )
    variable = predictor_variable(node, frame)
    label = variable.label
    levels = variable.levels
    if not variable.variables:
        raise FormulaError(f"The term {label} uses no column of the data. Remove it, or correct its name.")
    if levels is None:
        return variable
    if variable.dates(frame) is not None:
        raise date_refusal(label)
    if len(levels) < 2:
        only = f"only the level {levels.labels[0]!r}" if len(levels) else "no levels"
        raise DataError(f"{label} has {only}, so it has no effect to estimate. Remove it from the formula.")
    text = isinstance(node, Name) and frame[node.name].dtype == object
    if text and len(levels) > MOST_NUMERIC_LABELS and all(map(NUMBER.fullmatch, levels.names)):
        raise DataError(
            f"{label} holds {len(levels)} different numbers as text. Convert it with pandas.to_numeric, "
            f"or write factor({label}) for a coefficient for each."
        )
    if text and len(levels) > MOST_NUMERIC_LABELS and all(map(ISO_DATE.fullmatch, levels.names)):
        raise DataError(
            f"{label} holds {len(levels)} different dates as text. For a trend, convert it with "
            f"pandas.to_datetime and write as.numeric({label}). For a coefficient for each, write factor({label})."
        )
    most = MAX_BASIS_SIZE if levels.ordered else MAX_FACTOR_LEVELS
    if len(levels) > most:
        raise LimitError(
            f"{label} has {len(levels):,} levels; the limit for such a predictor is {most:,}. "
            f"If partial pooling of the levels suits, write (1 | {label})."
        )
    return variable


def _codings(terms: Terms, learned: dict[Node, Variable], intercept: bool) -> list[tuple[Coding, ...]]:
    name = " + ".join([str(int(intercept)), *(":".join(map(deparse, term)) for term in terms.terms)])
    variables = {deparse(node): variable for node, variable in learned.items()}
    blocks = remembered("contrasts", name, _full_factors, terms, learned, intercept)
    return [tuple(Coding.of(variables[text], full) for text, full in block.items()) for block in blocks]


def _full_factors(terms: Terms, learned: dict[Node, Variable], intercept: bool) -> list[dict[str, bool]]:
    """Whether each factor of each term keeps every level. As in R, not where an earlier term holds the rest."""
    # brms orders the factors of a term by their first place among these terms, not in the formula.
    places = {node: place for place, node in enumerate(dict.fromkeys(map(matrix_of, learned)))}
    holders = dict.fromkeys(learned, 0)  # for each factor, a bit for each earlier term that holds it
    blocks = []
    for index, term in enumerate(terms.terms):
        block = {}
        for node in sorted(term, key=lambda node: places[matrix_of(node)]):
            variable = learned[node]
            full = variable.levels is not None and not reduce(
                operator.and_, (holders[other] for other in term if other != node), -1
            )
            if variable.levels is not None and not intercept:
                full = intercept = True  # the first factor stands in for the absent intercept
            block[deparse(node)] = full
        for node in term:
            holders[node] |= 1 << index
        blocks.append(block)
    return blocks


def _crossed(parts: list[list[str]]) -> list[str]:
    """The names of an interaction's columns, in which the first factor's levels vary fastest."""
    return [":".join(reversed(names)) for names in product(*reversed(parts))]


def _names(block: tuple[Coding, ...]) -> list[str]:
    parts = [[coding.variable.label + suffix for suffix in coding.suffixes()] for coding in block]
    return [brms_name(name) for name in _crossed(parts)]


@entry_point
def model_matrix(
    formula: str, data: Any, *, data2: Mapping[str, Any] | None = None, drop_unused_levels: bool = True
) -> pd.DataFrame:
    """The population-level design matrix of a formula, on the data's own index.

    The response, offsets and group-level terms are left out. Rows with a missing predictor are dropped.

    Args:
        formula: Text such as `"~ x + f"`.

    Returns:
        A column for each coefficient.

    Examples:
        >>> import stanreg
        >>> stanreg.model_matrix("~ x + f", {"x": [1, 2, 3], "f": ["a", "b", "b"]}).columns.tolist()
        ['Intercept', 'x', 'fb']
    """
    left, right = sides(formula)
    frame = with_matrices(as_frame(data), [right], data2 or {})
    responses = variables(left) if left else []
    dot = [name for name in frame.columns if name not in responses]
    right = spelled_by_column(right, frame, dot)
    terms = expand(right, dot)
    kept = tuple(term for term in terms.terms if len(term) > 1 or not _is_left_out(term[0]))
    used = [name for term in kept for node in term for name in variables(node)]
    # A misspelt name is refused even where it is only taken away.
    named = [name for name in variables(right) if name not in frame.columns and name != "."]
    apart = {name for term in terms.terms if _is_left_out(term[0]) for name in variables(term[0])}
    with reading(Reading(data2 or {}, not drop_unused_levels, narrow_columns(frame))):
        frame = drop_missing(select(frame, used + [name for name in named if name not in apart]))
        design = Design.learn(replace(terms, terms=kept), frame)
    return pd.DataFrame(design.matrix(frame), frame.index, list(design.columns))


def _is_left_out(node: Node) -> bool:
    return is_bar(node) or (isinstance(node, Call) and node.name == "offset")
