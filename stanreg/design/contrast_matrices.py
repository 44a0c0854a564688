"""The contrasts of a factor: R's standard ones, and those that `C()` chooses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError, LimitError, listing, suggestion
from stanreg.core.limits import MAX_BASIS_SIZE
from stanreg.design.levels import Levels
from stanreg.design.options import Options
from stanreg.design.reading import current_reading
from stanreg.formula.functions import function_name
from stanreg.formula.nodes import Call, Literal, Name, Node, arguments, constant, deparse

SETTINGS = ("contr", "how.many", "base")
_KINDS = ("treatment", "sum", "helmert", "poly", "SAS")


@dataclass(frozen=True, eq=False)
class Contrasts:
    #: Levels x columns.
    matrix: np.ndarray
    #: What follows the variable's name in the name of each column.
    suffixes: list[str]
    #: What each column's coefficient compares, in words for a table.
    meanings: list[str]


def _numbered(matrix: np.ndarray, meanings: list[str] | None = None) -> Contrasts:
    numbers = [str(k + 1) for k in range(matrix.shape[1])]
    return Contrasts(matrix, numbers, meanings or [f"contrast {number}" for number in numbers])


def polynomial(count: int) -> Contrasts:
    """R's `contr.poly`, from the eigenvectors of the polynomials' recurrence, which stay accurate."""
    k = np.arange(1.0, count)
    recurrence = np.diag(np.sqrt(k**2 * (count**2 - k**2) / (4 * k**2 - 1)), -1)
    vectors = np.linalg.eigh(recurrence).eigenvectors
    matrix = (vectors * np.sign(vectors[0])).T[:, 1:]
    suffixes = [f".{'LQC'[i - 1]}" if i <= 3 else f"^{i}" for i in range(1, count)]
    meanings = ["linear", "quadratic", "cubic", *(f"degree {degree}" for degree in range(4, count))]
    return Contrasts(np.where(np.abs(matrix) < 1e-14, 0.0, matrix), suffixes, meanings[: count - 1])


def _treatment(levels: Levels, base: Any, text: str) -> Contrasts:
    """As in R, a `base` that is a number is a position, and then the columns are named by position too."""
    count, by_position = len(levels), isinstance(base, float)
    places = {float(k + 1): k for k in range(count)}
    first = places.get(base) if by_position else levels.position(base) if isinstance(base, str) else None
    if first is None:
        raise FormulaError(
            f"{text} has no level {base!r}; a label goes in quotes, and a number is a position. "
            f"{suggestion(str(base), levels.names)}"
        )
    names = [str(k + 1) for k in range(count)] if by_position else list(levels.names)
    reference = levels.names[first]
    meanings = [f"{name} vs {reference}" for name in levels.names if name != reference]
    return Contrasts(np.delete(np.eye(count), first, axis=1), names[:first] + names[first + 1 :], meanings)


def _standard(kind: str, levels: Levels, base: Node | None, text: str) -> Contrasts:
    count = len(levels)
    if kind == "treatment":
        return _treatment(levels, levels.names[0] if base is None else constant(base), text)
    if kind == "SAS":
        return _treatment(levels, levels.names[-1], text)
    if kind == "sum":
        meanings = [f"{name} vs mean" for name in levels.names[:-1]]
        return _numbered(np.vstack([np.eye(count - 1), -np.ones(count - 1)]), meanings)
    if kind == "helmert":
        matrix = np.diag(np.arange(count)) - np.triu(np.ones((count, count)), 1)
        meanings = [f"({name} vs earlier levels) / {k}" for k, name in enumerate(levels.names[1:], 2)]
        return _numbered(matrix[:, 1:], meanings)
    return polynomial(count)


def _numbers(node: Node, text: str) -> np.ndarray:
    return Options(text, {"contr": constant(node)}).numbers("contr")


def _written(node: Node, text: str) -> pd.DataFrame:
    """A matrix as R spells it, or one contrast as a vector."""
    if isinstance(node, Call) and node.name in ("cbind", "rbind"):
        parts = [_numbers(one, text) for one in (*node.args, *(value for _, value in node.kwargs))]
        if len({len(one) for one in parts}) != 1 or (node.args and node.kwargs):
            raise FormulaError(f"In {text}, the parts of {node.name}() need one length, and all or no names.")
        table = pd.DataFrame(parts, index=[name for name, _ in node.kwargs] or None)
        return table.T if node.name == "cbind" else table
    if not (isinstance(node, Call) and node.name == "matrix"):
        return pd.DataFrame(_numbers(node, text))
    given = arguments(node, ["data", "nrow", "ncol", "byrow"], 1)
    values = _numbers(given.pop("data"), text)
    options, size = Options(text, {name: constant(one) for name, one in given.items()}), len(values)
    rows = options.count("nrow", size // options.count("ncol", 1, most=size), most=size)
    columns = options.count("ncol", size // rows, most=size)
    if rows * columns != size:
        raise FormulaError(f"In {text}, {size} numbers do not fill a matrix of {rows} by {columns}.")
    return pd.DataFrame(values.reshape((rows, columns), order="C" if options.flag("byrow", False) else "F"))


def _from_table(given: Any, levels: Levels, text: str, complete: bool) -> Contrasts:
    """Labelled rows are matched to the levels. As in R, missing columns are orthogonal to the given ones."""
    try:
        table = pd.DataFrame(given).astype(float)
    except (TypeError, ValueError):
        raise FormulaError(f"The contrasts of {text} must be a matrix of numbers.") from None
    count, width = len(levels), table.shape[1]
    labelled = not isinstance(table.index, pd.RangeIndex)
    codes = levels.codes(table.index) if labelled else np.arange(len(table))
    if sorted(codes) != list(range(count)):
        raise FormulaError(f"The contrasts of {text} need a row for each level: {listing(levels.labels)}.")
    matrix = table.to_numpy()[np.argsort(codes)]
    whole = np.column_stack([np.ones(count), matrix])
    if not width or not np.isfinite(matrix).all() or np.linalg.matrix_rank(whole) <= width:
        raise FormulaError(
            f"The contrasts of {text} must be at most {count - 1} columns of finite numbers, none of which "
            "is constant or a combination of the others and a constant."
        )
    if complete:
        matrix = np.column_stack([matrix, np.linalg.qr(whole, mode="complete")[0][:, width + 1 :]])
    if isinstance(table.columns, pd.RangeIndex):
        return _numbered(matrix)
    names = [str(name) for name in table.columns]
    added = [f"contrast {k + 1}" for k in range(width, matrix.shape[1])]
    return Contrasts(matrix, names + [""] * len(added), names + added)


def _chosen(given: dict[str, Node], levels: Levels, text: str) -> Contrasts:
    node, data2 = given.get("contr", Name("poly" if levels.ordered else "treatment")), current_reading().data2
    name = node.name if isinstance(node, Name | Call) else node.value if isinstance(node, Literal) else None
    kind, base = str(name).removeprefix("contr."), given.get("base")
    if kind in _KINDS and name not in data2 and isinstance(node, Call):
        own = arguments(node, ["n", "base"], 1)
        if constant(own["n"]) != len(levels):
            raise FormulaError(f"{text} has {len(levels)} levels. Write {name}({len(levels)}).")
        base = own.get("base", base)
    if base is not None and kind != "treatment":
        raise FormulaError(f'In {text}, base= goes with "treatment" contrasts only.')
    if name in data2:
        return _from_table(data2[str(name)], levels, text, "how.many" not in given)
    if kind in _KINDS:
        return _standard(kind, levels, base, text)
    if isinstance(node, Name | Literal):
        raise FormulaError(
            f"{text} names unknown contrasts. Choose from {listing(_KINDS)}, write a matrix such as "
            "cbind(c(1, 0, -1), c(1, -2, 1)), or name one in data2."
        )
    return _from_table(_written(node, text), levels, text, "how.many" not in given)


def contrasts_of(node: Node, levels: Levels) -> Contrasts | None:
    """Those of a factor in a term. None stands for comparing each level with the first."""
    if not (isinstance(node, Call) and function_name(node) == "C"):
        return polynomial(len(levels)) if levels.ordered else None
    given, text, most = arguments(node, ["x", *SETTINGS], 1), deparse(node), len(levels) - 1
    if most >= MAX_BASIS_SIZE:
        raise LimitError(f"{text} has {len(levels):,} levels; the limit for C() is {MAX_BASIS_SIZE:,}.")
    found = _chosen(given, levels, text)
    kept = Options(text, {"how.many": constant(given["how.many"])} if "how.many" in given else {})
    count = kept.count("how.many", len(found.suffixes), most=len(found.suffixes))
    return Contrasts(found.matrix[:, :count], found.suffixes[:count], found.meanings[:count])
