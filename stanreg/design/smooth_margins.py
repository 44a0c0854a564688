"""From the settings of `s()` or `t2()` to its bases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.errors import DataError, FormulaError, LimitError, listing
from stanreg.core.limits import MAX_BASIS_SIZE, MAX_PENALTY_ORDER, MAX_SMOOTH_COVARIATES, MAX_TENSOR_COLUMNS
from stanreg.design.markov_field import MarkovField
from stanreg.design.options import Options
from stanreg.design.smooths import MixedBasis, by_level, ridge, single, tensor
from stanreg.design.splines import BASES, Basis, Ridge
from stanreg.formula.nodes import Call

#: For each covariate, the user's knots or None.
Knots = Sequence[np.ndarray | None]


def _spline(options: Options, points: np.ndarray, knots: Knots) -> Basis:
    name = options.given["bs"]
    count = points.shape[1]
    if not isinstance(name, str) or name not in BASES:
        raise FormulaError(
            f"In {options.term}, bs = {name!r} is not supported. Choose from {listing([*BASES, 're', 'fs', 'mrf'], 9)}."
        )
    kind = BASES[name]
    if not kind.multivariate and (count > 1 or "m" in options):
        raise FormulaError(
            f'In {options.term}, bs = "{name}" takes one covariate and no m. Use "tp", or t2().'
        )
    if count > MAX_SMOOTH_COVARIATES:
        raise LimitError(
            f"{options.term} is past the limit of {MAX_SMOOTH_COVARIATES} covariates. Split it, or use gp()."
        )
    order = options.count("m", (count + 1) // 2 + 1, least=count // 2 + 1, most=MAX_PENALTY_ORDER)
    least, default = kind.sizes(count, order)
    size = options.count("k", default, least=least, most=MAX_BASIS_SIZE)
    if size > (distinct := len(np.unique(points, axis=0))):
        mend = f"Set k = {distinct} or less." if distinct >= least else "Use an ordinary term."
        raise DataError(f"{options.term} has {distinct} distinct values, too few for k = {size}. {mend}")
    given = [values for values in knots if values is not None]
    if not given:
        return kind(points, size, order)
    if len(given) < count or len(set(map(len, given))) > 1:
        raise DataError(f"{options.term} needs equally many knots for all of its covariates, or none.")
    if wanted := kind.knots_wanted(np.column_stack(given), points, size):
        raise DataError(f"With k = {size}, the knots of {options.term} must be {wanted}. Change them, or k.")
    return kind(points, size, order, np.column_stack(given))


def _margin(options: Options, points: np.ndarray, levels: Sequence[int], knots: Knots) -> Basis:
    if options.given["bs"] == "re":
        return Ridge(levels[0])
    if options.given["bs"] == "mrf":
        return MarkovField(options, points[:, 0], options.given["penalty"])
    if any(levels):
        raise DataError(
            f'{options.term} has a factor among its covariates. Give it as by=, or use bs = "re" or "fs".'
        )
    return _spline(options, points, knots)


def margins_of(
    call: Call, options: Options, points: np.ndarray, levels: Sequence[int], knots: Knots
) -> list[Basis]:
    """One basis of all covariates, or several to multiply. `levels` counts each factor's, and is 0 for a number."""

    def margin(given: dict[str, Any], covariates: slice) -> Basis:
        settings = replace(options, given=given)
        return _margin(settings, points[:, covariates], levels[covariates], knots[covariates])

    count = points.shape[1]
    given = {"bs": "tp"} | options.given
    if call.name == "t2":
        each = {"bs": options.items("bs", "cr"), "k": options.items("k", 5.0)}
        for name, values in each.items():
            if len(values) not in (1, count):
                raise options.refusal(name, "one value, or one for each covariate")
        margins = []
        for k in range(count):
            settings = {name: values[k % len(values)] for name, values in each.items()}
            margins.append(margin(settings, slice(k, k + 1)))
        return margins
    if given["bs"] == "re":
        return [Ridge(level_count) for level_count in levels]
    if given["bs"] != "fs":
        return [margin(given, slice(None))]
    if count < 2 or np.count_nonzero(levels) != 1:
        raise FormulaError(
            f'{options.term} needs numbers and one factor, as in s(x, g, bs = "fs"). '
            "If numbers name the groups, write factor(g)."
        )
    return [margin(given | {"bs": "tp"}, slice(-1)), Ridge(levels[-1])]


def mixed_basis(
    call: Call, options: Options, points: np.ndarray, centred: bool, levels: Sequence[int], knots: Knots
) -> MixedBasis:
    """The smooth's columns. For `bs = "fs"` the factor is the last covariate."""
    margins = margins_of(call, options, points, levels, knots)
    name = options.given.get("bs")
    if np.prod([float(margin.size) for margin in margins]) > MAX_TENSOR_COLUMNS:
        mend = "Write it as a group-level term, such as (1 | g)" if name == "re" else "Lower k"
        raise LimitError(f"{options.term} is past the limit of {MAX_TENSOR_COLUMNS:,} columns. {mend}.")
    if call.name == "t2":
        return tensor(margins, points, centred)
    if name == "re":
        return ridge(margins, points)
    if name == "fs":
        return by_level(margins, points)
    return single(margins[0], points, centred)
