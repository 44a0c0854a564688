"""Choices as surveys store them, one row a situation, turned into one row an alternative."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import entry_point
from stanreg.core.errors import ArgumentError, DataError, listing, suggestion
from stanreg.design.levels import MISSING, UNSEEN, Levels, label_name
from stanreg.design.table import as_frame, column, row_label, select

#: The wide column of each alternative.
Columns = dict[Any, str]
_OFFERED = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_OPT_OUT = "opt_out"


def _whole(label: Any) -> Any:
    """A column of numbers with a gap holds floats, but its alternatives are still 1, 2 and 3."""
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label


class _Names:
    """Finds the columns of an attribute by their names: `cost_bus`, `cost.bus`, `bus_cost` or `cost1`."""

    def __init__(self, columns: Sequence[str], labels: Sequence[Any], sep: str | None) -> None:
        self.columns = columns
        self.labels = Levels(tuple(dict.fromkeys(map(_whole, labels))))
        self.sep = "[_.]" if sep is None else re.escape(sep)
        self.joint = "_" if sep is None else sep

    def _label(self, text: str) -> Any:
        """The known alternative that a part of a name spells, in any letter case; or else that part."""
        place = self.labels.position(text)
        if place is not None:
            return self.labels.labels[place]
        alike = [label for label in self.labels.labels if label_name(label).casefold() == text.casefold()]
        if len(alike) == 1:
            return alike[0]
        if re.fullmatch(r"0|[1-9][0-9]*", text):
            return int(text)
        return text

    def of(self, stem: str, stems: Sequence[str]) -> Columns:
        """An attribute's columns. Those of a longer stem, as `cost_sq_bus` is beside `cost`, are not its own."""
        longer = [other for other in stems if len(other) > len(stem) and stem in other]
        for form in ("{}" + self.sep + "(.+)", "(.+)" + self.sep + "{}", r"{}(\d+)"):
            pattern, *rivals = (re.compile(form.replace("{}", re.escape(text))) for text in (stem, *longer))
            columns = {}
            for name in self.columns:
                match = pattern.fullmatch(name)
                if match and not any(rival.fullmatch(name) for rival in rivals):
                    columns[self._label(match[1])] = name
            if columns:
                return columns
        return {}

    def split(self, name: str) -> tuple[str, Any]:
        """The attribute and the alternative of one column, cut where that gives a known alternative."""
        cuts = [(name[: at.start()], name[at.end() :]) for at in re.finditer(self.sep, name)][::-1]
        if numbered := re.fullmatch(r"(.*\D)(\d+)", name):
            cuts.append((numbered[1], numbered[2]))
        cuts = [cut for cut in cuts if all(cut)]
        if not cuts:
            raise DataError(f"{name!r} does not name an attribute and an alternative, as 'cost_bus' does.")
        either_way = [*cuts, *((right, left) for left, right in cuts)]
        known = [(stem, label) for stem, label in either_way if self._label(label) in self.labels.labels]
        stem, label = (known or cuts)[0]
        return stem, self._label(label)

    def stated(self, given: Any) -> Columns:
        """The columns of one attribute, from a dict by alternative or a list."""
        if isinstance(given, Mapping):
            return {self._label(label_name(label)): name for label, name in given.items()}
        if isinstance(given, str):
            return self.attributes([given]).popitem()[1]
        return {self.split(name)[1]: name for name in given}

    def attributes(self, varying: Any) -> dict[str, Columns]:
        """The columns of each attribute, from a dict by attribute, or a list of stems or of columns."""
        if isinstance(varying, Mapping):
            return {str(name): self.stated(given) for name, given in varying.items()}
        names = list(varying) if pd.api.types.is_list_like(varying) else [varying]
        if not names or not all(isinstance(name, str) for name in names):
            raise ArgumentError(
                "varying names the attributes, as ['cost', 'time'] does for cost_bus, time_bus, ..."
            )
        attributes: dict[str, Columns] = {}
        for name in names:
            columns = self.of(name, names)
            # A name that is itself a column is a stem only if several others begin or end with it.
            if name in self.columns and len(columns) < 2:
                stem, label = self.split(name)
                attributes.setdefault(stem, {})[label] = name
            elif columns:
                attributes[name] = columns
            else:
                raise DataError(self._not_found(name))
        return attributes

    def _not_found(self, stem: str) -> str:
        """The message for a stem without columns, with the `sep` that would find some."""
        problem = f"No column is named like '{stem}{self.joint}<alternative>'."
        by_hand = f"name each column, as in varying={{{stem!r}: {{<alternative>: <column>, ...}}}}."
        for name, label in product(self.columns, self.labels.names):
            start, end = re.escape(stem), re.escape(label)
            if joined := re.fullmatch(rf"{start}([\W_]*)(?i:{end})|(?i:{end})([\W_]*){start}", name):
                sep = joined[1] or joined[2] or ""
                # Without a separator, any column that begins with the stem would pass for an alternative's.
                listed = "" if sep else " and list the alternatives as alternatives="
                return f"{problem} For columns such as {name!r}, pass sep={sep!r}{listed}, or {by_hand}"
        return f"{problem} {suggestion(stem, self.columns)} If the names follow another pattern, {by_hand}"


def _offered(frame: pd.DataFrame, name: str) -> np.ndarray:
    """Whether a column marks its alternative as available, in each situation."""
    values = column(frame, name)
    marks = values.astype(object).map(lambda value: _OFFERED.get(label_name(value).casefold()))
    if (bad := marks.isna().to_numpy()).any():
        raise DataError(
            f"{name!r} is {listing(values[bad].iloc[:1])} in row {row_label(frame.index, bad)}, but must say whether "
            "the alternative is available with 1 or 0, True or False, or 'yes' or 'no'."
        )
    return marks.to_numpy(bool)


def _stacked(
    frame: pd.DataFrame, name: str, columns: Columns, labels: Sequence[Any], opt_out: Any, fill: Any
) -> pd.Series:
    """An attribute's values, alternative after alternative."""
    parts = {label: column(frame, wide).reset_index(drop=True) for label, wide in columns.items()}
    present = pd.concat(parts.values())
    nothing = 0 if pd.api.types.is_numeric_dtype(present) else Levels.learn(present).labels[0]
    for label in (label for label in labels if label not in parts):
        if fill is None and label != opt_out:
            raise DataError(
                f"{name!r} has no column for the alternative {label!r}. Add one, or pass fill=0 if it has none of "
                f"that attribute. If {label!r} is no alternative, list those that are as alternatives=."
            )
        value = fill
        if fill is None or (label == opt_out and nothing != 0):
            value = nothing
        parts[label] = pd.Series([value] * len(frame), dtype=present.dtype if value == nothing else None)
    return pd.concat([parts[label] for label in labels], ignore_index=True)


def _chosen(picks: pd.Series, labels: Sequence[Any], offered: np.ndarray) -> np.ndarray:
    """Each situation's alternative, by its place."""
    codes = Levels(tuple(labels)).codes(picks)
    if (unknown := codes == UNSEEN).any():
        raise DataError(
            f"{picks.name!r} is {listing(picks[unknown].iloc[:1])} in row {row_label(picks.index, unknown)}, but the "
            f"alternatives are {listing(labels)}. Recode it, or name it as opt_out= if it has no attributes."
        )
    if (closed := (codes >= 0) & ~offered[np.arange(len(codes)), np.maximum(codes, 0)]).any():
        raise DataError(
            f"Row {row_label(picks.index, closed)} chose {listing(picks[closed].iloc[:1])}, which is marked as not "
            f"available. Correct or drop the {closed.sum()} such row(s)."
        )
    return codes


def _availability(frame: pd.DataFrame, columns: Columns, labels: Sequence[Any]) -> np.ndarray:
    """Situations x alternatives: whether each was on offer. One without a column always was."""
    offered = np.ones((len(frame), len(labels)), bool)
    for k, label in enumerate(labels):
        if label in columns:
            offered[:, k] = _offered(frame, columns[label])
    return offered


def _situations(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column that tells the situations apart, or else numbers from 1."""
    if name not in frame:
        return pd.Series(np.arange(1, len(frame) + 1))
    ids = column(frame, name)
    if (bad := (ids.duplicated() | ids.isna()).to_numpy()).any():
        raise DataError(
            f"{name!r} is missing or repeated in row {row_label(frame.index, bad)}, so it does not tell the "
            "situations apart. Pass a new name as situation=, and they are numbered."
        )
    return ids


def _alternatives(labels: Sequence[Any]) -> pd.Series:
    alternatives = pd.Series(labels)
    if pd.api.types.is_numeric_dtype(alternatives):  # Numbers name the alternatives, and are no amounts.
        return alternatives.astype("category")
    return alternatives


def _clash(clashes: Sequence[str], roles: Mapping[str, Collection[str | None]]) -> str:
    """The message for a name that two columns of the result would have, from the names that each argument gives."""
    givers = [[argument for argument, names in roles.items() if name in names] for name in clashes]
    arguments = givers[0]
    alike = [name for name, own in zip(clashes, givers, strict=True) if own == arguments]
    problem = f"The result would have two columns named {listing(alike)}"
    if len(arguments) > 1:
        return f"{problem}, from {' and '.join(arguments)}. Give one of them another name."
    mend = "Drop or rename the table's"
    if arguments == ["alternative="]:
        mend += ", or pass another name as alternative="
    elif arguments == ["varying="]:
        mend += ", or give the attribute another name, as a key of a dict in varying="
    return f"{problem}: the table's own, and the one that {arguments[0]} makes. {mend}."


def _marks(chosen: np.ndarray, places: np.ndarray) -> Any:
    """Whether each row's alternative is its situation's chosen one; missing where the choice is."""
    if not (chosen == MISSING).any():
        return chosen == places
    marks = pd.array(chosen == places, "boolean")
    marks[chosen == MISSING] = pd.NA
    return marks


@entry_point
def choice_data(
    wide: Any, choice: str | None = None, varying: Any = None, *, available: Any = None, opt_out: Any = None,
    alternatives: Sequence[Any] | None = None, fill: Any = None, sep: str | None = None,
    situation: str = "situation", alternative: str = "alternative",
) -> pd.DataFrame:  # fmt: skip
    """Turn a table with one row a situation into the one row an alternative that `choice()` takes.

    Args:
        wide: The table. Columns that are not attributes are repeated on each row of their situation.
        choice: The column that names the chosen alternative. Leave it out for a scenario, or for ranks in `varying`.
        varying: The attributes: `["cost", "time"]` for columns such as `cost_bus`, `cost.bus`, `bus_cost` or
            `cost1`; those columns themselves; or a dict such as `{"cost": {"bus": "fare", "car": "fuel"}}`.
        available: The columns that say whether each alternative was on offer, given as one attribute is. An
            alternative without one always was. Those that were not get no row.
        opt_out: The label of choosing nothing. It gets a row in each situation, with numbers at 0 and labels at
            their first level, and the new column `opt_out` marks it with 1.
        alternatives: The alternatives; by default, all that the attributes' columns name.
        fill: The value of an attribute for an alternative that has no column of it.
        sep: What joins an attribute and an alternative in a name; by default "_" or ".".
        situation: The column that tells the situations apart. If the table has none, it numbers them from 1.
        alternative: The name of the new column of alternatives.

    Returns:
        A row for each alternative on offer, with the columns `situation`, `alternative`, the `choice` column as
        True or False, the attributes and the rest. Numbered alternatives come as a Categorical.

    Examples:
        >>> import stanreg
        >>> wide = {"took": ["bus", "car"], "cost_bus": [2, 3], "cost_car": [5, 4]}
        >>> stanreg.choice_data(wide, choice="took", varying=["cost"]).to_numpy().tolist()
        [[1, 'bus', True, 2], [1, 'car', False, 5], [2, 'bus', False, 3], [2, 'car', True, 4]]
    """
    frame = as_frame(wide)
    picks = None if choice is None else select(frame, [choice], checks=False)[choice]
    if isinstance(alternatives, str):
        raise ArgumentError("alternatives is a list of labels, such as ['bus', 'car'].")
    stated = [] if alternatives is None else list(alternatives)
    if opt_out is not None:
        stated.append(opt_out)
    picked = () if picks is None else Levels.learn(picks).labels
    names = _Names([name for name in frame if name not in (choice, situation)], [*stated, *picked], sep)
    attributes = names.attributes(varying)
    availability = {} if available is None else names.stated(available)
    labels = list(dict.fromkeys(stated))
    if alternatives is None:
        labels = list(dict.fromkeys(chain(*attributes.values(), stated)))
        if strays := [label for label in availability if label not in labels]:
            raise DataError(f"available names {listing(strays)}, but the alternatives are {listing(labels)}.")
    offered = _availability(frame, availability, labels)

    # For each row of the result: its situation, and its alternative's place among the labels.
    rows, places = np.nonzero(offered)
    new = [
        (situation, _situations(frame, situation).array[rows]),
        (alternative, _alternatives(labels).array[places]),
    ]
    if picks is not None:
        new.append((str(choice), _marks(_chosen(picks, labels, offered)[rows], places)))
    for name, columns in attributes.items():
        stacked = _stacked(frame, name, columns, labels, opt_out, fill)
        new.append((name, stacked.array[places * len(frame) + rows]))
    if opt_out is not None:
        new.append((_OPT_OUT, (places == labels.index(opt_out)).astype(int)))
    used = {choice, situation}
    for columns in (*attributes.values(), availability):
        used |= {name for label, name in columns.items() if label in labels}
    new += [(name, column(frame, name).array[rows]) for name in frame if name not in used]
    if (taken := pd.Index([name for name, _ in new])).has_duplicates:
        roles: dict[str, Collection[str | None]] = {
            "situation=": [situation],
            "alternative=": [alternative],
            "choice=": [choice],
            "varying=": attributes,
            "opt_out=": [] if opt_out is None else [_OPT_OUT],
        }
        raise DataError(_clash(taken[taken.duplicated()].unique().tolist(), roles))
    return pd.DataFrame(dict(new))
