"""Prior simulation without a response: valid values that stand in for it, and that no answer depends on."""

from collections import Counter

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError
from stanreg.core.learned import remembered
from stanreg.design.levels import Levels
from stanreg.families.categories import Categories
from stanreg.formula.nodes import Name
from stanreg.model.syntax import ResponseSyntax


def without_response(syntaxes: list[ResponseSyntax], frame: pd.DataFrame) -> list[ResponseSyntax]:
    """Those whose response is plain columns, all absent or empty, that nothing else reads."""
    if any(syntax.additions.keys() & {"subset", "mi"} for syntax in syntaxes):
        return []
    uses = Counter(name for syntax in syntaxes for name in syntax.columns)

    def can_stand_in(name: str) -> bool:
        is_empty = name not in frame or frame[name].isna().to_numpy().all()
        return bool(is_empty) and uses[name] == 1

    return [
        syntax
        for syntax in syntaxes
        if all(isinstance(node, Name) for _, node in syntax.outcomes)
        and all(can_stand_in(name) for name in syntax.response_columns)
    ]


def _declared(name: str, given: pd.DataFrame) -> Levels | None:
    """The categories of the user's column, if it is categorical."""
    if name in given and isinstance(given[name].dtype, pd.CategoricalDtype):
        return Levels.learn(given[name], keep_unused=True)
    return None


def _labels(syntax: ResponseSyntax, levels: Levels | None, count: int) -> pd.Categorical:
    """So many responses, which take the categories in turn."""
    if levels is None or not 1 < len(levels) <= count:
        ordered = ", ordered=True" if syntax.family.intercept == "thresholds" else ""
        raise DataError(
            f"The {syntax.family.name} family must know the categories of {syntax.text!r}, and have at least a row "
            f"for each. Give an empty column: data[{syntax.text!r}] = pd.Categorical([None] * len(data), "
            f"categories{ordered})."
        )
    return pd.Categorical.from_codes(np.arange(count) % len(levels), list(levels.labels), levels.ordered)


def _numbers(syntax: ResponseSyntax, known: dict[str, np.ndarray], frame: pd.DataFrame) -> np.ndarray:
    """Valid numeric responses, as columns x rows."""
    family = syntax.family
    width = len(syntax.response_columns)
    ones = np.ones((width, len(frame)))
    if family.unit:
        return ones * family.stand_in(frame)
    if family.vector_valued and "trials" in known:  # The categories take turns to have all of a row's trials.
        has_turn = np.arange(width)[:, None] == np.arange(len(frame)) % width
        return known["trials"] * has_turn
    if family.vector_valued:  # Equal shares.
        return ones / width

    # The number nearest to zero that keeps a distance of 1 from the bounds, or else their middle.
    lower = np.maximum(known.get("lb", -np.inf), family.support.lower)
    upper = np.minimum(known.get("ub", np.inf), known.get("trials", family.support.upper))
    margin = np.minimum(1, (upper - lower) / 2)
    inside = np.clip(0, lower + margin, upper - margin)
    if family.support.integer:
        inside = np.ceil(inside)
    return ones * inside


def stand_ins(syntax: ResponseSyntax, frame: pd.DataFrame, given: pd.DataFrame) -> dict[str, object]:
    """The response's columns for the rows of `frame`. The caller's table, `given`, may declare its categories."""
    family = syntax.family
    known: dict[str, np.ndarray] = {}
    refuse_learned_numbers(syntax, ["its baseline's knots"] if "bhaz" in family.additions else [])
    for addition in syntax.additions.values():
        addition.learn(frame)
        known |= addition.known(frame)
    levels = remembered("declared categories", syntax.text, _declared, syntax.text, given)
    if levels is None and "thres" in known:
        return {syntax.text: 1 + np.arange(len(frame)) % (known["thres"] + 1)}
    if levels is not None or (isinstance(family, Categories) and not family.vector_valued):
        return {syntax.text: _labels(syntax, levels, len(frame))}
    return dict(zip(syntax.response_columns, _numbers(syntax, known, frame), strict=True))


def refuse_learned_numbers(syntax: ResponseSyntax, names: list[str]) -> None:
    """Refuse a family that takes some of its priors, bounds or knots from the response."""
    if names:
        raise DataError(
            f"The {syntax.family.name} family takes {' and '.join(names)} from the response, so its priors cannot be "
            f"simulated without one. Give {syntax.text!r} values in the range that you expect."
        )
