"""Numbering exchangeable classes alike in all draws. Each draw stays the same mixture, under other labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel
from stanreg.model.classes import Classes
from stanreg.terms.group import Group

#: Two classes are clearly apart in a parameter if its difference is this many of its sds from zero.
_CLEAR = 3.0
#: Intercepts tell two classes apart if they change places in no more than this share of the draws.
_CROSSING = 0.01
_MOST_ROUNDS = 20


def _names(parameters: Sequence[Parameter]) -> list[str]:
    return [name for parameter in parameters for name in parameter.names if name]


def _features(classes: Classes, k: int, draws: Draws) -> np.ndarray:
    """Features x draws: what the summary shows of a class. The first is its intercept at the means, if any."""
    titled = (one for one in classes.parameters(k) if one.section.title)
    shown = sorted(titled, key=lambda one: one.section.rank)
    names = _names(shown)
    values = draws.take(names)
    for term in (predictor.population for predictor in classes.predictors(k)):
        if term.public_intercept:
            values[names.index(term.public_intercept.names[0])] += term.means @ draws.take(term.slopes.names)
    simplex = classes.response.scalars.get("theta")
    return np.vstack([values, draws.take(simplex.names[k : k + 1])]) if simplex else values


def _spread(deviations: np.ndarray) -> np.ndarray:
    return np.median(np.abs(deviations), axis=(0, 2)).clip(1e-100)[:, None]


def _clustered(features: np.ndarray) -> np.ndarray:
    """Places x draws: the class of each draw that is nearest to each place's centre (as in k-means)."""
    from scipy.optimize import linear_sum_assignment

    # Neighbouring draws mostly share their labels, so their differences give the scale within a class.
    centres, scale, order = features[..., :1], _spread(np.diff(features)), np.zeros(0, int)
    for _ in range(_MOST_ROUNDS):
        costs = np.array([np.square((features - centre) / scale).sum(axis=1) for centre in centres]).T
        previous, order = order, np.array([linear_sum_assignment(one.T)[1] for one in costs]).T
        if np.array_equal(order, previous):
            break
        arranged = np.take_along_axis(features, order[:, None], 0)
        centres = np.median(arranged, axis=2, keepdims=True)
        scale = _spread(arranged - centres)
    return order


def _separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each feature of two classes, how many sds their difference is from zero."""
    return np.abs((first - second).mean(axis=1)) / (first - second).std(axis=1).clip(1e-300)


def _stable_order(features: np.ndarray, intercepts: bool) -> np.ndarray:
    """Places x draws. By intercept, unless that would mix up classes that something else clearly tells apart."""
    order = _clustered(features)
    arranged = np.take_along_axis(features, order[:, None], 0)
    pairs = list(combinations(arranged, 2))
    separations = np.array([_separation(*pair) for pair in pairs])
    crossing = np.array([min((a[0] < b[0]).mean(), (a[0] > b[0]).mean()) > _CROSSING for a, b in pairs])
    if intercepts and not (crossing & (separations.max(axis=1) > _CLEAR)).any():
        return np.argsort(features[:, 0], axis=0)
    # The first feature that tells all classes apart numbers them, or else the one that does it best.
    key = np.argmax(separations.min(axis=0).clip(max=_CLEAR))
    return order[np.argsort(np.median(arranged[:, key], axis=1))]


def in_order(classes: Classes, members: Sequence[int], draws: Draws) -> np.ndarray:
    """For each draw, whether these classes have intercepts that rise."""
    if not classes.populations:
        return np.zeros(len(draws), bool)
    return np.diff([_features(classes, k, draws)[0] for k in members], axis=0).min(axis=0) >= 0


def clearly_apart(classes: Classes, members: Sequence[int], draws: Draws) -> bool:
    """Whether each two of these classes differ clearly in some parameter."""
    pairs = combinations((_features(classes, k, draws) for k in members), 2)
    return all(_separation(*pair).max(initial=0) > _CLEAR for pair in pairs)


def sorted_by_values(model: CheckedModel, draws: Draws) -> set[str]:
    """The parameters that may have numbered the classes, and so no longer have their stated priors."""
    return {
        name
        for classes in model.classes
        for members in classes.exchangeable
        if not in_order(classes, members, draws).all()
        for k in members
        for name in _names([*classes.parameters(k), *classes.share_parameters(k)])
    }


def _permute(values: np.ndarray, rows: np.ndarray, order: np.ndarray) -> None:
    """Reorder, in place, the parameters in some rows, which are classes x parameters."""
    for own in rows.T:
        values[own] = np.take_along_axis(values[own], order, 0)


def _relabel(classes: Classes, members: list[int], draws: Draws, prior_only: bool) -> None:
    by_intercept = classes.family.order == "mu" or (prior_only and classes.ordered)
    features = np.array([_features(classes, k, draws) for k in members])
    if by_intercept:
        order = np.argsort(features[:, 0], axis=0)
    elif prior_only or len(draws) < 2 or not features.size or not np.isfinite(features).all():
        return
    else:
        order = _stable_order(features, bool(classes.populations))
    names = [_names(classes.parameters(k)) for k in members]
    if simplex := classes.response.scalars.get("theta"):
        names = [[*own, simplex.names[k]] for own, k in zip(names, members, strict=True)]
    elif classes.reference in members:
        (logit,) = classes.logits.values()
        signed = [*logit.population.parameters, *(term.block.effects for term in logit.terms_of(Group))]
        draws.values[draws.locate(list(dict.fromkeys(_names(signed))))] *= np.where(order[0], -1, 1)
    else:
        names = [own + _names(classes.share_parameters(k)) for own, k in zip(names, members, strict=True)]
    _permute(draws.values, np.array([draws.locate(own) for own in names]), order)


def relabelled(model: CheckedModel, draws: Draws) -> Draws:
    """The draws with each set of exchangeable classes in one stable order."""
    # Where only some of the ordered classes are exchangeable, Stan has kept all in order already.
    free = [classes for classes in model.classes if not classes.constrained(generic=True)]
    sets = [(classes, members) for classes in free for members in classes.exchangeable]
    if sets:
        draws = replace(draws, values=draws.values.copy())
    for classes, members in sets:
        _relabel(classes, members, draws, model.sample_prior == "only")
    return draws
