"""The prior table, in brms's columns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from stanreg.core.parameter import Slot
from stanreg.priors.matching import Assigned

COLUMNS = ["prior", "class", "coef", "group", "resp", "dpar", "nlpar", "lb", "ub"]


def _row(text: str, slot: Slot, lower: float, upper: float) -> list[str]:
    bounds = [f"{bound:.15g}" if math.isfinite(bound) else "" for bound in (lower, upper)]
    dpar = "" if slot.dpar == "mu" else slot.dpar
    return [text, slot.class_, slot.coef, slot.group, slot.resp, dpar, slot.nlpar, *bounds]


def _addresses(slot: Slot) -> list[Slot]:
    """The addresses that reach a slot, broadest first."""
    return list(dict.fromkeys([replace(slot, coef="", group=""), replace(slot, coef=""), slot]))


def _frame(rows: list[list[str]], columns: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns)
    order = ["resp", "dpar", "nlpar", "class", "group", "coef"]
    return table.sort_values(order, key=lambda text: text.str.casefold(), kind="stable", ignore_index=True)


def default_table(slots: Iterable[Slot]) -> pd.DataFrame:
    """Every address that takes a prior. An empty prior falls to the row above it, or is flat."""
    slots = list(slots)
    bounds: dict[Slot, set[tuple[float, float]]] = {}
    for slot in slots:
        bounds.setdefault(_addresses(slot)[0], set()).add((slot.lower, slot.upper))
    rows = {}
    for slot in slots:
        addresses = _addresses(slot)
        whole_class = addresses[0]
        holder = slot if slot.own_default else whole_class
        # Bounds stand on the class, unless its members differ in them.
        bounded = whole_class if len(bounds[whole_class]) == 1 else slot
        for address in addresses:
            text = slot.default if address == holder else ""
            if address == bounded:
                rows[address] = _row(text, address, slot.lower, slot.upper)
            else:
                rows[address] = _row(text, address, -math.inf, math.inf)
    return _frame(list(rows.values()), COLUMNS)


def used_table(assigned: Mapping[Slot, Assigned]) -> pd.DataFrame:
    """The prior that each parameter really has; a class or group shows one where its members agree."""
    members: dict[Slot, list[Assigned]] = {}
    for slot, prior in assigned.items():
        for address in _addresses(slot):
            members.setdefault(address, []).append(prior)
    rows = []
    for address, priors in members.items():
        if len({(prior.text, prior.lower, prior.upper, prior.tag) for prior in priors}) == 1:
            first = priors[0]
            source = "user" if first.source else "default"
            rows.append([*_row(first.text, address, first.lower, first.upper), first.tag, source])
    table = _frame(rows, [*COLUMNS, "tag", "source"])
    return table if table["tag"].any() else table.drop(columns="tag")
