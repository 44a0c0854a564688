"""`hypothesis=`: contrasts among the rows of a result, computed within each draw."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, LimitError, choose, listing, suggestion, warn
from stanreg.design.contrast_matrices import polynomial
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import BUILT_IN, variables
from stanreg.posterior.effects.changes import PAIRINGS, REVERSED, pairs
from stanreg.posterior.effects.estimates import Estimates, Reducer
from stanreg.posterior.effects.grids import spelled
from stanreg.posterior.hypotheses.text import Hypothesis
from stanreg.posterior.prediction import CHUNK_CELLS

#: Every row is held until its last pair is done.
MAX_PAIRWISE_ROWS = 1_000
#: The most draws of weighted sums that are held at once.
MAX_SUM_CELLS = 50_000_000
_NAMED = [*PAIRINGS, *REVERSED, "poly", "meandev"]
_TRENDS = ("Linear", "Quadratic", "Cubic", "Quartic", "Quintic")
#: Steps count as equal to within this share, which allows for rounding, as of thirds.
_STEP_TOLERANCE = 0.05
_FORMULA = re.compile(r"\s*(\w*)\s*~\s*(\w+)\s*(?:\|(.+))?", re.DOTALL)
_OPERATORS = {"difference": (np.subtract, "-", 0.0), "ratio": (np.divide, "/", 1.0)}


def row_labels(keys: pd.DataFrame) -> list[str] | None:
    """Each row's values of the columns that vary, if those are few and tell the rows apart."""
    keys = keys.drop(columns="rowid", errors="ignore")
    varying = keys.loc[:, [len(set(map(str, own))) > 1 for _, own in keys.items()]]
    if not 0 < varying.shape[1] <= 4:
        return None
    labels = [", ".join(spelled(v) for v in row if v is not None) for row in varying.to_numpy(object)]
    return labels if len(set(labels)) == len(labels) else None


def _strata(keys: pd.DataFrame, within: Sequence[str]) -> list[np.ndarray]:
    for name in within:
        if name not in keys:
            raise ArgumentError(f"The result has no column {name!r}. {suggestion(name, keys.columns)}")
    if not within:
        return [np.arange(len(keys))]
    codes = keys.groupby(list(within), sort=False, dropna=False, observed=True).ngroup().to_numpy()
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _names(keys: pd.DataFrame, stratum: np.ndarray) -> list[str]:
    return row_labels(keys.iloc[stratum]) or [f"b{row + 1}" for row in stratum]


def _paired(rows: Estimates, how: str, scale: str, within: Sequence[str]) -> Estimates:
    """Differences or ratios of pairs of rows that agree in the columns `within`."""
    function, sign, _ = _OPERATORS[scale]
    found, labels = [], []
    for stratum in _strata(rows.keys, within):
        if how.endswith(("pairwise", "all")) and len(stratum) > MAX_PAIRWISE_ROWS:
            raise LimitError(
                f"hypothesis={how!r} would pair {len(stratum):,} rows; the most is {MAX_PAIRWISE_ROWS:,}. "
                "Average them with by=, or give fewer in newdata."
            )
        names = _names(rows.keys, stratum)
        for low, high in pairs(how, list(range(len(stratum)))) if len(stratum) > 1 else ():
            found.append((stratum[low], stratum[high]))
            labels.append(f"({names[high]}) {sign} ({names[low]})")
    if not found:
        raise ArgumentError(f"hypothesis={how!r} needs two rows to compare. Ask for more, as with by=.")
    ends, size = np.array(found), max(1, CHUNK_CELLS // rows.ndraws)

    def blocks(reduce: Reducer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        held: dict[int, np.ndarray] = {}
        seen, waiting = np.zeros(len(rows.keys), bool), np.arange(len(ends))
        for places, values in rows.blocks(np.asarray):
            held |= zip(places.tolist(), values, strict=True)
            seen[places] = True
            ready = seen[ends[waiting]].all(axis=1)
            done, waiting = waiting[ready], waiting[~ready]
            for start in range(0, len(done), size):
                some = done[start : start + size]
                before, after = (np.array([held[row] for row in side]) for side in ends[some].T)
                with np.errstate(all="ignore"):
                    result = function(after, before)
                yield some, reduce(result)
            needed = np.bincount(ends[waiting].ravel(), minlength=len(seen))
            held = {row: draws for row, draws in held.items() if needed[row]}

    keys = rows.keys[list(within)].iloc[ends[:, 0]].reset_index(drop=True)
    return Estimates(keys.assign(hypothesis=labels), blocks, rows.ndraws)


def _sums(rows: Estimates, weights: Any) -> np.ndarray:
    """Sums x draws, from a dense or sparse matrix of rows x sums. A sum that needs a missing row is missing."""
    from scipy.sparse import csr_array

    weights = csr_array(weights)
    weights.eliminate_zeros()
    count = weights.shape[1]
    if count * rows.ndraws > MAX_SUM_CELLS:
        raise LimitError(
            f"hypothesis would hold every draw of {count:,} sums. Average the rows with by=, or set ndraws=."
        )
    sums = np.zeros((count, rows.ndraws))
    seen = np.zeros(len(rows.keys), bool)
    for places, values in rows.blocks(np.asarray):
        # A sparse product skips the rows without weight, which may be NaN.
        sums += weights[places].T @ values
        seen[places] = True
    sums[weights[np.flatnonzero(~seen)].indices] = np.nan
    return sums


def _stratum_sums(rows: Estimates, strata: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> np.ndarray:
    """The weighted sums of one stratum after another, each from its own matrix of rows x sums."""
    from scipy.sparse import block_diag

    stacked = block_diag(weights, format="csr")
    return _sums(rows, stacked[np.argsort(np.concatenate(strata))])


def _compared_strata(keys: pd.DataFrame, how: str, within: Sequence[str]) -> list[np.ndarray]:
    """The strata, each of which must have more than one row."""
    strata = _strata(keys, within)
    if min(map(len, strata)) < 2:
        raise ArgumentError(f"hypothesis={how!r} needs two rows to compare. Ask for more, as with by=.")
    return strata


def _warn_of_uneven_steps(keys: pd.DataFrame) -> None:
    """Warn if the one column in which these rows differ holds numbers that are not equally spaced."""
    changing = [name for name in keys if keys[name].nunique() > 1]
    if len(changing) != 1:
        return
    values = keys[changing[0]].astype(object).infer_objects()
    if values.dtype.kind not in "iuf":
        return
    steps = np.diff(values.to_numpy(float))
    if not np.allclose(steps, steps[0], rtol=_STEP_TOLERANCE, atol=0):
        warn(
            f"'~ poly' takes the rows as equally spaced, but {changing[0]} is {listing(values.tolist())}. So these "
            f"are trends in the rows' order, and a straight line in {changing[0]} shows as a curve. For trends in "
            "its own units, ask for equally spaced values."
        )


def _trends(rows: Estimates, within: Sequence[str]) -> Estimates:
    """Orthonormal polynomial contrasts over each stratum's rows, taken as equally spaced."""
    strata = _compared_strata(rows.keys, "poly", within)
    columns = rows.keys.drop(columns="rowid", errors="ignore").astype(str)
    for stratum in strata:
        counts = columns.iloc[stratum].nunique()
        if counts.max() < len(stratum):
            crossed = ", ".join(map(str, counts.index[counts > 1]))
            raise ArgumentError(
                f"A trend follows one column, and these rows differ in {crossed or 'none'}. "
                "Name the others after a bar, as in '~ poly | category'."
            )
        if len(stratum) > MAX_PAIRWISE_ROWS:
            raise LimitError(
                f"A trend over {len(stratum):,} rows is too long; the most is {MAX_PAIRWISE_ROWS:,}. "
                "Average them with by=, or give fewer in newdata."
            )
    _warn_of_uneven_steps(rows.keys.drop(columns="rowid", errors="ignore").iloc[max(strata, key=len)])
    weights = [polynomial(len(stratum)).matrix[:, : len(_TRENDS)] for stratum in strata]
    degrees = [matrix.shape[1] for matrix in weights]
    firsts = np.repeat([stratum[0] for stratum in strata], degrees)
    keys = rows.keys[list(within)].iloc[firsts].reset_index(drop=True)
    keys["hypothesis"] = [name for degree in degrees for name in _TRENDS[:degree]]
    return Estimates.held(keys, _stratum_sums(rows, strata, weights))


def _against_mean(rows: Estimates, scale: str, within: Sequence[str]) -> Estimates:
    """Each row's difference from the mean of its stratum's rows, or its ratio to that mean."""
    function, sign, _ = _OPERATORS[scale]
    strata = _compared_strata(rows.keys, "meandev", within)
    means = _stratum_sums(rows, strata, [np.full((len(stratum), 1), 1 / len(stratum)) for stratum in strata])
    order = np.concatenate(strata)
    positions = np.argsort(order)
    stratum_of = np.repeat(np.arange(len(strata)), list(map(len, strata)))[positions]

    def blocks(reduce: Reducer) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for places, values in rows.blocks(np.asarray):
            with np.errstate(all="ignore"):
                deviations = function(values, means[stratum_of[places]])
            yield positions[places], reduce(deviations)

    keys = rows.keys[list(within)].iloc[order].reset_index(drop=True)
    keys["hypothesis"] = [
        f"({name}) {sign} Mean" for stratum in strata for name in _names(rows.keys, stratum)
    ]
    return Estimates(keys, blocks, rows.ndraws)


def _by_name(rows: Estimates, how: str, scale: str, within: Sequence[str]) -> Estimates:
    """The contrasts of that name, among rows that agree in the columns `within`."""
    choose("hypothesis", how, _NAMED)
    if how == "meandev":
        return _against_mean(rows, scale, within)
    if how != "poly":
        return _paired(rows, how, scale, within)
    if scale == "ratio":
        raise ArgumentError("A trend is a weighted sum, so it has no ratio. Write '~ poly'.")
    return _trends(rows, within)


def _weighted(rows: Estimates, given: Any) -> Estimates:
    """A weighted sum of the rows for each column of a matrix."""
    try:
        weights = np.asarray(given, float)
    except (TypeError, ValueError):
        weights = np.zeros(())
    weights = weights[:, None] if weights.ndim == 1 else weights
    matrix = weights.ndim == 2 and weights.size and np.isfinite(weights).all()
    if not matrix or len(weights) != len(rows.keys):
        raise ArgumentError(
            "hypothesis is text such as 'b2 - b1' or 'pairwise', or a matrix of numbers with a row for each of "
            f"the result's {len(rows.keys):,} rows and a column for each contrast."
        )
    sums = _sums(rows, weights)
    numbered = [f"custom {k}" for k in range(1, len(sums) + 1)] if len(sums) > 1 else ["custom"]
    labels = given.columns if isinstance(given, pd.DataFrame) else numbered
    return Estimates.held(pd.DataFrame({"hypothesis": labels}), sums)


def _row_named(name: str, keys: pd.DataFrame) -> int:
    """The position of `b3`, or of the one row of a term."""
    terms = keys["term"].tolist() if "term" in keys else []
    if re.fullmatch(r"b[0-9]{1,9}", name) and 1 <= int(name[1:]) <= len(keys):
        return int(name[1:]) - 1
    if terms.count(name) == 1:
        return terms.index(name)
    raise ArgumentError(
        f"hypothesis names {name!r}, but the result's rows are b1 to b{len(keys)}. Write an expression such as "
        "'b2 - b1', or 'pairwise', 'reference' or 'sequential'."
    )


def _expressed(rows: Estimates, texts: Mapping[Any, Any]) -> Estimates:
    """The value of each expression; of an equation, its left side minus its right."""
    nodes = []
    for text in texts.values():
        bare = isinstance(text, str) and not set(text) & set("=<>")
        nodes.append(Hypothesis.read(f"{text} = 0" if bare else text).difference)
    names = {name for node in nodes for name in variables(node)} - set(BUILT_IN)
    places = {name: _row_named(name, rows.keys) for name in sorted(names)}
    held = {row: np.full(rows.ndraws, np.nan) for row in places.values()}
    for block, values in rows.blocks(np.asarray):
        for at in np.flatnonzero(np.isin(block, list(held))):
            held[block[at]][:] = values[at]
    with np.errstate(all="ignore"):
        found = [
            np.broadcast_to(evaluate(node, lambda name: held[places[name]]), rows.ndraws) for node in nodes
        ]
    return Estimates.held(pd.DataFrame({"hypothesis": list(texts)}), np.array(found))


def contrasted(
    parts: Iterable[Estimates], hypothesis: Any, null: float, within: Sequence[str] = ()
) -> tuple[Iterable[Estimates], float]:
    """The rows that `hypothesis` asks for, and their value of no effect. Named pairs agree in `within`."""
    if hypothesis is None:
        return parts, null
    if isinstance(hypothesis, Real) and not isinstance(hypothesis, bool) and np.isfinite(float(hypothesis)):
        return parts, float(hypothesis)
    rows = Estimates.joined(list(parts))
    if isinstance(hypothesis, str):
        if hypothesis in _NAMED:
            return [_by_name(rows, hypothesis, "difference", within)], 0.0
        if formula := _FORMULA.fullmatch(hypothesis):
            scale = formula[1] or "difference"
            choose("left side of hypothesis", scale, _OPERATORS)
            named = [name.strip().strip("`") for name in formula[3].split("+")] if formula[3] else []
            within = list(dict.fromkeys([*within, *named]))
            return [_by_name(rows, formula[2], scale, within)], _OPERATORS[scale][2]
        hypothesis = [hypothesis]
    if isinstance(hypothesis, list | tuple) and all(isinstance(text, str) for text in hypothesis):
        hypothesis = {text: text for text in hypothesis}
    if isinstance(hypothesis, Mapping) and hypothesis:
        return [_expressed(rows, hypothesis)], 0.0
    return [_weighted(rows, hypothesis)], 0.0
