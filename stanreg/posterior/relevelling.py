"""A softmax model's draws, restated against another reference category, or against the mean of all."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.model.checked import CheckedModel
from stanreg.model.stanvar import output_names
from stanreg.terms.group import Group
from stanreg.terms.group_block import GroupBlock
from stanreg.terms.population import Population

#: For each new parameter of the family, the weights of the old ones whose sum it is.
Contrasts = Mapping[str, Mapping[str, float]]


def _contrasts(old: Any, new: Any) -> Contrasts:
    found = {dpar.name: {dpar.name: 1.0} for dpar in new.dpars if not dpar.main}
    each = np.eye(len(old.logit_names))
    origin = each.mean(axis=0) if new.symmetric else each[new.reference]
    for after, weights in zip(new.logit_names, each - origin, strict=True):
        if after:
            found[after] = {name: w for name, w in zip(old.logit_names, weights, strict=True) if name and w}
    return found


def _linear_names(model: CheckedModel, dpar: str) -> list[str]:
    """The coefficients and group effects of one category, in an order that all categories share."""
    predictor = model.responses[0].predictors[dpar]
    names = [name for term in predictor.terms_of(Population) for one in term.parameters for name in one.names]
    for group in predictor.terms_of(Group):
        names += [name for place in group.places for name in group.block.names_of(place)]
    return names


def _blocks(model: CheckedModel) -> list[GroupBlock]:
    return list(dict.fromkeys(group.block for group in model.terms_of(Group)))


def _covariance_parameters(
    block: GroupBlock, sources: list[GroupBlock], contrasts: Contrasts, draws: Draws
) -> Iterator[tuple[str, np.ndarray]]:
    """A new block's standard deviations and correlations, from the old blocks of its grouping factor."""
    shares = {}
    for source in sources:
        signs = [
            [contrasts[new.scope.dpar.name].get(old.scope.dpar.name, 0) * (new.name == old.name)
             for old in source.coefficients]
            for new in block.coefficients
        ]  # fmt: skip
        if source.grouping.name == block.grouping.name and np.any(signs):
            shares[source] = np.array(signs)
    needed = [name for source in shares for one in (*source.sds, *source.correlations) for name in one.names]
    if not all(name in draws for name in needed if name):  # Supplied draws may lack them.
        return
    for stratum, deviations in enumerate(block.sds):
        covariance: Any = 0
        for source, share in shares.items():
            scaled = share * draws.take(source.sds[stratum].names).T[:, None, :]
            covariance += scaled @ source.correlation_matrices(draws, stratum) @ scaled.swapaxes(1, 2)
        sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        yield from zip(deviations.names, sd.T, strict=True)
        if block.correlated:
            sd = np.where(sd > 0, sd, 1)
            correlations = covariance / (sd[:, :, None] * sd[:, None, :])
            by_name = correlations.reshape(len(sd), -1).T
            yield from zip(block.correlations[stratum].names, by_name, strict=True)


def relevelled_draws(
    draws: Draws, old: CheckedModel, new: CheckedModel, added: tuple[str, ...] = ()
) -> Draws:
    """The draws of `old` under the names of `new`, with any `added` variables, but none from the priors."""
    family = new.responses[0].family
    contrasts = _contrasts(old.responses[0].family, family)
    values: dict[str, np.ndarray] = {}
    before, after = ([dpar.name for dpar in one.responses[0].family.dpars if dpar.main] for one in (old, new))
    weights = np.array([[contrasts[dpar].get(name, 0) for name in before] for dpar in after])
    totals = np.tensordot(weights, np.array([draws.take(_linear_names(old, name)) for name in before]), 1)
    for dpar, total in zip(after, totals, strict=True):
        values.update(zip(_linear_names(new, dpar), total, strict=True))
    for block in _blocks(new):
        values.update(_covariance_parameters(block, _blocks(old), contrasts, draws))
    own = [name for one in new.parameters for name in one.names if name and (name in values or name in draws)]
    outputs = {*new.constants, *output_names(new.stanvars), *added}
    names = [*own, *(name for name in draws.names if name.partition("[")[0] in outputs)]
    table = np.array([values[name] if name in values else draws[name] for name in names])
    return Draws(pd.Index(names, dtype=object), table.reshape(len(names), len(draws)), draws.chains)
