"""A matrix as a predictor. Its columns join the data as `X[1]`, `X[2]`, ..., and the name `X` stands for them all."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError
from stanreg.formula.algebra import OPERATORS, expand
from stanreg.formula.nodes import Binary, Name, Node, Paren, Unary, chain, unchain, variables
from stanreg.formula.parse import parse


def columns_of_matrix(name: str, frame: pd.DataFrame) -> list[str]:
    """The columns of the data that came from the matrix of this name."""
    columns = map(str, frame.columns)
    return [column for column in columns if column.startswith(f"{name}[") and column.endswith("]")]


def matrix_of(node: Node) -> Node:
    """The name of the matrix that a factor is a column of. Any other factor is its own."""
    if isinstance(node, Name) and node.name.endswith("]"):
        return Name(node.name.partition("[")[0] + "[]")
    return node


def check_rows(matrix: Any, name: str, index: pd.Index) -> None:
    """Refuse a matrix of `data2` whose rows are not those of the data, in their order."""
    count = np.shape(matrix)[0]
    if count != len(index):
        raise DataError(
            f"data2[{name!r}] has {count} rows, and the data have {len(index)}. Give it one for each row of the data."
        )
    labelled = isinstance(matrix, pd.DataFrame | pd.Series)
    if labelled and not matrix.index.equals(index) and set(matrix.index) == set(index):
        raise DataError(
            f"data2[{name!r}] has the index of the data in another order. Put it in the data's order, or pass "
            "its .to_numpy() if the rows already match."
        )


def as_columns(matrix: Any, name: str) -> dict[str, Any]:
    """The columns of a matrix, under the names that they have in the data. A vector keeps its own name."""
    if hasattr(matrix, "toarray"):
        matrix = matrix.toarray()
    table = pd.DataFrame(matrix)
    if np.ndim(matrix) == 1:
        return {name: table.iloc[:, 0].array}
    labels = list(table.columns)
    if labels == list(range(len(labels))):  # Columns without names count from 1, as in R.
        labels = [place + 1 for place in labels]
    if not labels or len(set(map(str, labels))) < len(labels):
        raise DataError(f"The matrix {name!r} needs at least one column, and a different name for each.")
    return {f"{name}[{label}]": table.iloc[:, place].array for place, label in enumerate(labels)}


def _with_names_replaced(node: Node, replacement: Callable[[Name], Node]) -> Node:
    """A right-hand side with each name replaced that is a factor of a term, or stands before a `|`."""
    match node:
        case Name():
            return replacement(node)
        case Paren(inner):
            return Paren(_with_names_replaced(inner, replacement))
        case Unary("+" | "-" as sign, inner):
            return Unary(sign, _with_names_replaced(inner, replacement))
        case Binary():
            first, links = chain(node)
            replaced = []
            for op, operand in links:
                if op in OPERATORS:
                    operand = _with_names_replaced(operand, replacement)
                replaced.append((op, operand))
            return unchain(_with_names_replaced(first, replacement), replaced)
    return node


def with_matrices(frame: pd.DataFrame, sides: Iterable[Node], data2: Mapping[str, Any]) -> pd.DataFrame:
    """The data, with the columns of each matrix of `data2` that these right-hand sides name and the data lack."""
    columns: dict[str, Any] = {}

    def attach(node: Name) -> Node:
        name = node.name
        if name in data2 and name not in frame.columns and not columns_of_matrix(name, frame):
            if np.ndim(data2[name]) not in (1, 2):
                raise DataError(
                    f"As a predictor, data2[{name!r}] must be a matrix with the rows of the data."
                )
            check_rows(data2[name], name, frame.index)
            columns.update(as_columns(data2[name], name))
        return node

    for side in sides:
        _with_names_replaced(side, attach)
    if not columns:
        return frame
    return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1)


def with_fitted_labels(frame: pd.DataFrame, data: pd.DataFrame, data2: Mapping[str, Any]) -> pd.DataFrame:
    """New data, in which a matrix without column names stands for that of the model's `data`, by position."""
    for name, matrix in data2.items():
        given = columns_of_matrix(name, frame)
        if not given or given != [f"{name}[{place + 1}]" for place in range(len(given))]:
            continue
        fitted, used = list(as_columns(matrix, name)), columns_of_matrix(name, data)
        if not set(used) <= set(fitted):  # An update's data brought a matrix of their own.
            fitted = used
        if set(given) <= set(fitted):
            continue
        if len(given) != len(fitted):
            raise DataError(
                f"The matrix {name!r} has {len(given)} columns, and the model's has {len(fitted)}. "
                "Give it the same columns."
            )
        frame = frame.rename(columns=dict(zip(given, fitted, strict=True)))
    return frame


def _sum(nodes: Sequence[Node]) -> Node:
    return Paren(unchain(nodes[0], [("+", node) for node in nodes[1:]]))


def _multiplied_out(node: Node, matrices: Collection[str], dot: Sequence[str]) -> Node:
    """A right-hand side in which each product that names a matrix is the sum of its terms."""
    match node:
        case Paren(inner):
            return Paren(_multiplied_out(inner, matrices, dot))
        case Binary("+" | "-" | "|" | "||"):
            first, links = chain(node)
            start = next(place for place, (op, _) in enumerate(links) if op in ("+", "-", "|", "||"))
            rest = [
                (op, _multiplied_out(operand, matrices, dot) if op in OPERATORS else operand)
                for op, operand in links[start:]
            ]
            return unchain(_multiplied_out(unchain(first, links[:start]), matrices, dot), rest)
        case Binary(op) if op in OPERATORS and any(name in matrices for name in variables(node)):
            return Paren(parse(expand(node, dot).text()))
    return node


def spelled_by_column(side: Node, frame: pd.DataFrame, dot: Sequence[str]) -> Node:
    """A right-hand side in which the sum of a matrix's columns stands for its name. `dot` is as in `expand`."""
    absent = [name for name in variables(side) if name not in frame.columns]
    matrices = {name: columns for name in absent if (columns := columns_of_matrix(name, frame))}
    if not matrices:
        return side
    # A matrix is one factor to R's algebra, so that `(X + z)^2` and `X / f` never multiply its own columns.
    owners = {column: name for name, columns in matrices.items() for column in columns}
    side = _multiplied_out(side, matrices, [owners.get(column, column) for column in dot])
    sums = {name: _sum([Name(column) for column in columns]) for name, columns in matrices.items()}
    return _with_names_replaced(side, lambda node: sums.get(node.name, node))
