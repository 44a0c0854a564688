"""What a new group's effects add to each predictor, as multiples of independent standard normal variables."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanreg.design.levels import label_name
from stanreg.model.response import Response
from stanreg.posterior.prediction import Prediction
from stanreg.terms.base import Term
from stanreg.terms.group import Group
from stanreg.terms.group_tails import Tails
from stanreg.terms.scope import Request, Rows
from stanreg.terms.smooth import Smooth


class Target(NamedTuple):
    """A predictor that group effects add to."""

    #: Its name in the family's `Values`, or that of a non-linear parameter.
    name: str
    #: The threshold, for effects in `cs()`.
    step: int | None = None
    nlpar: bool = False


class Scale(NamedTuple):
    """The random scale that makes one level's normal effects follow Student's t."""

    tails: Tails
    level: int


class Normal(NamedTuple):
    """One standard normal variable. Targets that load on the same one are correlated."""

    block: object
    #: Which of an observation's levels it belongs to. Only `mm()` and choice situations have several.
    level: int
    column: int
    scale: Scale | None


#: For each target, the multiple of each variable. Every array broadcasts to rows x draws.
Loadings = dict[Target, dict[Normal, np.ndarray]]
#: For one member of a term on the rows at some positions: each target, column of the root, and their multiple.
_Entries = Callable[[int, np.ndarray], Iterator[tuple[Target, int, np.ndarray]]]


def covariance(first: Mapping[Normal, np.ndarray], second: Mapping[Normal, np.ndarray]) -> np.ndarray:
    """The covariance of two targets."""
    shared = (first[normal] * second[normal] for normal in first if normal in second)
    return sum(shared, np.zeros((1, 1)))


def scaled(loadings: Loadings, scales: Mapping[Scale, np.ndarray]) -> Loadings:
    """The loadings given the scales of the effects that follow Student's t."""
    return {
        target: {
            normal: size * scales[normal.scale] if normal.scale else size for normal, size in sizes.items()
        }
        for target, sizes in loadings.items()
    }


def _compact(values: np.ndarray) -> np.ndarray:
    """One row in place of several that are equal, so that work on it is done once."""
    return values[:1] if (values == values[:1]).all() else values


def _target(term: Group | Smooth, response: Response, step: int) -> Target:
    scope = term.scope
    if scope.nlpar:
        return Target(scope.nlpar, nlpar=True)
    if term.channel:
        return Target(response.family.channel_key(scope.dpar.name, term.channel), step)
    return Target(scope.dpar.name)


def _known_variances(term: Group, frame: pd.DataFrame) -> np.ndarray:
    """Members x rows: the diagonal of `gr(cov =)` at each row's level, or its mean where the row names none."""
    grouping = term.grouping
    variances = np.ones((len(grouping.members), len(frame)))
    if grouping.covariance is None:
        return variances
    diagonal = np.square(grouping.root).sum(axis=1)
    if not all(name in frame for name in grouping.syntax.level_columns()):
        return variances * diagonal.mean()
    codes = grouping.codes(frame)
    return np.where(codes >= 0, diagonal[np.maximum(codes, 0)], diagonal.mean())


def _group_entries(term: Group, response: Response, request: Request) -> _Entries:
    frame = request.rows.frame
    multiplier = term.varying.bind(request)
    # Strata x coefficients x columns x draws.
    roots = np.moveaxis(np.array(term.block.covariance_roots(request.draws)), 1, -1).copy()
    strata = term.grouping.row_strata(frame)
    weights = term.grouping.weights(frame) * np.sqrt(_known_variances(term, frame))

    def entries(member: int, rows: np.ndarray) -> Iterator[tuple[Target, int, np.ndarray]]:
        stratum = _compact(strata[member, rows])
        for effect, place in enumerate(term.places):
            target = _target(term, response, effect % term.varying.steps)
            size = _compact(weights[member, rows, None] * multiplier(effect, rows))
            for column in range(place + 1) if term.block.correlated else [place]:
                yield target, column, size * roots[stratum, place, column]

    return entries


def _smooth_entries(term: Smooth, response: Response, request: Request) -> _Entries:
    # All levels are alike, so any fitted one stands for a new one.
    level = term.scope.rows.frame[term.level_columns].iloc[0].to_dict()
    weights = term.weights_of_level(level)
    sizes = term.matrix(Rows(request.rows.frame.assign(**level)))[:, term.slopes.size + weights].T
    sds = request.draws.take(np.repeat(term.sds.names, term.penalty_sizes)[weights].tolist())

    def entries(member: int, rows: np.ndarray) -> Iterator[tuple[Target, int, np.ndarray]]:
        for column, size in enumerate(sizes):
            yield _target(term, response, 0), column, _compact(size[rows, None]) * sds[column]

    return entries


def member_columns(term: Group | Smooth) -> list[list[str]]:
    """For each member of the term's grouping factor, the columns that name its level."""
    if isinstance(term, Smooth):
        return [term.level_columns]
    return [[name for part in member for name in part.variables] for member in term.grouping.members]


def _labels(name: str, prediction: Prediction) -> pd.Series:
    """A grouping column as text. Where it has no value, rows share a level as they do in the fitted situations."""
    frame = prediction.frame.reset_index(drop=True)
    fitted = prediction.model.rows.frame
    unit = prediction.model.unit
    unnamed = pd.Series(f"any `{name}` ", frame.index)
    if unit and fitted[name].groupby(fitted[unit], observed=True).nunique().max() > 1:
        unnamed += frame.index.astype(str)
    if name not in frame:
        return unnamed
    return frame[name].astype(object).map(label_name, na_action="ignore").where(frame[name].notna(), unnamed)


def _levels_within_cases(term: Group | Smooth, prediction: Prediction) -> np.ndarray:
    """Members x rows: the levels of each row or choice situation, numbered from zero."""
    members = member_columns(term)
    if len(members) == 1 and not prediction.model.unit:
        return np.zeros((1, len(prediction.frame)), int)
    labels = [pd.concat([_labels(name, prediction) for name in names], axis=1) for names in members]
    codes = pd.MultiIndex.from_arrays(np.vstack(labels).T).factorize()[0]
    cases = np.tile(prediction.cases, len(members))
    ranks = pd.Series(codes).groupby(cases, dropna=False).rank(method="dense")
    return ranks.to_numpy(int).reshape(len(members), -1) - 1


def terms_in(response: Response, terms: Collection[Term]) -> list[Group | Smooth]:
    """Those of the terms that belong to the response."""
    every = (term for predictor in response.all_predictors for term in predictor.terms)
    return [term for term in every if isinstance(term, Group | Smooth) and term in terms]


def bind_loadings(
    prediction: Prediction, response: Response, terms: Sequence[Term]
) -> Callable[[np.ndarray], Loadings]:
    """What gives one response's loadings on the rows at any positions. Their keys are the same for all rows."""
    sources: list[tuple[_Entries, np.ndarray, int, object, Tails | None]] = []
    asked = prediction.only_dpars
    for term in terms_in(response, terms):
        if not (asked is None or term.scope.nlpar or term.scope.dpar.name in asked):
            continue
        levels = _levels_within_cases(term, prediction)
        count = levels.max(initial=0) + 1
        if isinstance(term, Group):
            entries = _group_entries(term, response, prediction.request)
            sources.append((entries, levels, count, term.block, term.block.tails))
        else:
            sources.append((_smooth_entries(term, response, prediction.request), levels, count, term, None))

    def loadings(rows: np.ndarray) -> Loadings:
        result: Loadings = {}
        for entries, levels, count, block, tails in sources:
            for member, level in np.ndindex(len(levels), count):
                belongs = _compact(levels[member, rows, None] == level)
                scale = Scale(tails, level) if tails else None
                for target, column, size in entries(member, rows):
                    sizes = result.setdefault(target, {})
                    normal = Normal(block, level, column, scale)
                    share = size if belongs.all() else size * belongs
                    sizes[normal] = sizes[normal] + share if normal in sizes else share
        return result

    return loadings
