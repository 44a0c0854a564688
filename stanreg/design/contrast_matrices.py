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
#: A smaller entry of a polynomial contrast is an exact zero.
_ROUNDING_ERROR = 1e-14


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
    matrix = np.where(np.abs(matrix) < _ROUNDING_ERROR, 0.0, matrix)
    suffixes = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count))]
    meanings = ["linear", "quadratic", "cubic", *(f"degree {degree}" for degree in range(4, count))]
    return Contrasts(matrix, suffixes[: count - 1], meanings[: count - 1])


def _treatment(levels: Levels, base: Any, text: str) -> Contrasts:
    """Each level against `base`. As in R, a number is a position, and then the columns are named by position too."""
    count = len(levels)
    names = list(levels.names)
    place = None
    if isinstance(base, str):
        place = levels.position(base)
    elif isinstance(base, float) and base in range(1, count + 1):
        place = int(base) - 1
        names = [str(k + 1) for k in range(count)]
    if place is None:
        raise FormulaError(
            f"{text} has no level {base!r}; a label goes in quotes, and a number is a position. "
            f"{suggestion(str(base), levels.names)}"
        )
    del names[place]
    reference = levels.names[place]
    meanings = [f"{name} vs {reference}" for name in levels.names if name != reference]
    return Contrasts(np.delete(np.eye(count), place, axis=1), names, meanings)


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


def _bound(call: Call, text: str) -> pd.DataFrame:
    """The matrix that `cbind()` or `rbind()` spells."""
    names = [name for name, _ in call.kwargs]
    parts = [_numbers(part, text) for part in (*call.args, *(value for _, value in call.kwargs))]
    if len({len(part) for part in parts}) != 1 or (call.args and call.kwargs):
        raise FormulaError(f"In {text}, the parts of {call.name}() need one length, and all or no names.")
    rows = pd.DataFrame(parts, index=names or None)
    if call.name == "cbind":
        return rows.T
    return rows


def _filled(call: Call, text: str) -> pd.DataFrame:
    """The matrix that `matrix()` spells."""
    given = arguments(call, ["data", "nrow", "ncol", "byrow"], 1)
    values = _numbers(given.pop("data"), text)
    size = len(values)
    options = Options(text, {name: constant(node) for name, node in given.items()})
    rows = options.count("nrow", size // options.count("ncol", 1, most=size), most=size)
    columns = options.count("ncol", size // rows, most=size)
    if rows * columns != size:
        raise FormulaError(f"In {text}, {size} numbers do not fill a matrix of {rows} by {columns}.")
    if options.flag("byrow", False):
        return pd.DataFrame(values.reshape(rows, columns))
    return pd.DataFrame(values.reshape(columns, rows).T)


def _written(node: Node, text: str) -> pd.DataFrame:
    """A matrix as R spells it, or one contrast as a vector."""
    match node:
        case Call("cbind" | "rbind"):
            return _bound(node, text)
        case Call("matrix"):
            return _filled(node, text)
    return pd.DataFrame(_numbers(node, text))


def _from_table(given: Any, levels: Levels, text: str, complete: bool) -> Contrasts:
    """Labelled rows are matched to the levels. As in R, missing columns are orthogonal to the given ones."""
    try:
        table = pd.DataFrame(given).astype(float)
    except (TypeError, ValueError):
        raise FormulaError(f"The contrasts of {text} must be a matrix of numbers.") from None
    count = len(levels)
    width = table.shape[1]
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


def _name_in(node: Node) -> Any:
    """What `sum`, `"sum"` or `contr.sum(3)` names; None for any other expression."""
    match node:
        case Name(name) | Call(name):
            return name
        case Literal(value):
            return value
    return None


def _chosen(given: dict[str, Node], levels: Levels, text: str) -> Contrasts:
    """The contrasts that the arguments of `C()` ask for: a standard kind, a matrix in data2, or a written one."""
    node = given.get("contr", Name("poly" if levels.ordered else "treatment"))
    data2 = current_reading().data2
    name = _name_in(node)
    kind = str(name).removeprefix("contr.")
    base = given.get("base")
    if kind in _KINDS and name not in data2 and isinstance(node, Call):
        settings = arguments(node, ["n", "base"], 1)
        if constant(settings["n"]) != len(levels):
            raise FormulaError(f"{text} has {len(levels)} levels. Write {name}({len(levels)}).")
        base = settings.get("base", base)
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
    """The contrasts of a factor in a term. None stands for comparing each level with the first."""
    if not (isinstance(node, Call) and function_name(node) == "C"):
        return polynomial(len(levels)) if levels.ordered else None
    given = arguments(node, ["x", *SETTINGS], 1)
    text = deparse(node)
    if len(levels) > MAX_BASIS_SIZE:
        raise LimitError(f"{text} has {len(levels):,} levels; the limit for C() is {MAX_BASIS_SIZE:,}.")
    contrasts = _chosen(given, levels, text)
    if "how.many" not in given:
        return contrasts
    width = len(contrasts.suffixes)
    count = Options(text, {"how.many": constant(given["how.many"])}).count("how.many", width, most=width)
    return Contrasts(contrasts.matrix[:, :count], contrasts.suffixes[:count], contrasts.meanings[:count])
