"""The map of `s(area, bs = "mrf", xt = list(nb = ...))`: its areas, and the penalty over them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError, LimitError, listing
from stanreg.core.limits import MAX_TENSOR_COLUMNS
from stanreg.design.levels import Levels
from stanreg.design.markov_field import null_count
from stanreg.design.reading import current_reading
from stanreg.design.variable import Variable
from stanreg.formula.nodes import Call, Name, Node
from stanreg.terms.known_covariance import LabelledMatrix


def _adjacency(neighbours: Mapping[Any, Any], key: str) -> pd.DataFrame:
    """A dict of each area's neighbours as a matrix with a 1 for each pair."""
    areas = Levels(tuple(neighbours))
    adjacent = np.zeros((len(areas), len(areas)))
    for place, (area, listed) in enumerate(neighbours.items()):
        others = list(listed) if pd.api.types.is_list_like(listed) else [listed]
        codes = areas.codes(others)
        if (codes < 0).any():
            unknown = listing(other for other, code in zip(others, codes, strict=True) if code < 0)
            raise DataError(
                f"In data2[{key!r}], {area!r} has the neighbour {unknown}, which is no key. "
                "Name neighbours by their labels, and give every area a list."
            )
        adjacent[place, codes] = 1
    if len(one_sided := np.argwhere(adjacent > adjacent.T)):
        first, second = (areas.labels[place] for place in one_sided[0])
        raise DataError(
            f"In data2[{key!r}], {first!r} lists {second!r}, which does not list it. Add it there."
        )
    return pd.DataFrame(adjacent, list(neighbours), list(neighbours))


def _source(xt: Node | None, text: str) -> tuple[str, Name]:
    """Which kind of map `xt` gives, and its name in `data2`."""
    match xt:
        case Call("list", (), ((("nb" | "penalty") as kind, Name() as name),)):
            return kind, name
    raise FormulaError(
        f'{text} needs its map from data2, as in s(area, bs = "mrf", xt = list(nb = neighbours)), or as '
        "xt = list(penalty = matrix). Polygons are not read: give their neighbours."
    )


def read_map(xt: Node | None, area: Variable, text: str) -> tuple[Levels, np.ndarray]:
    """The areas, with those that have no rows last, and the penalty in their order."""
    kind, name = _source(xt, text)
    if area.levels is None:
        raise FormulaError(f"{text} needs a factor. If numbers name the areas, write factor({area.label}).")
    data2 = dict(current_reading().data2)
    given = data2.get(name.name)
    if isinstance(given, Mapping | pd.DataFrame) and len(given) > MAX_TENSOR_COLUMNS:
        raise LimitError(f"{text} is past the limit of {MAX_TENSOR_COLUMNS:,} areas. Use car().")
    if kind == "nb" and isinstance(given, Mapping):
        data2[name.name] = _adjacency(given, name.name)
    matrix = LabelledMatrix(name, data2, area.label, area.levels.labels)
    areas = Levels((*area.levels.labels, *matrix.unfitted.labels))
    values = matrix.among(matrix.places(areas.labels))
    if kind == "penalty":
        if not values.any() or null_count(np.linalg.eigvalsh(values)) < 0:
            raise DataError(f"The penalty data2[{name.name!r}] must be positive semi-definite, and not zero.")
        return areas, values
    if not np.isin(values, (0, 1)).all() or values.diagonal().any() or not values.any():
        raise DataError(
            f"data2[{name.name!r}] must join some areas, none to itself, and hold only 0 and 1 if it is a matrix. "
            "For weights, give xt = list(penalty = matrix)."
        )
    return areas, np.diag(values.sum(axis=1)) - values
