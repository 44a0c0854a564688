"""Group-level effects, coefficients and covariances, by grouping factor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, choose
from stanreg.core.indexes import nested_index
from stanreg.design.table import INTERCEPT
from stanreg.model.checked import CheckedModel
from stanreg.model.tastes.response import TasteResponse
from stanreg.posterior.summaries import Summariser
from stanreg.posterior.utilities import UtilityColumns
from stanreg.terms.group import Group
from stanreg.terms.group_block import GroupBlock


def blocks_by_group(
    model: CheckedModel, groups: str | Sequence[str] | None = None
) -> dict[str, list[GroupBlock]]:
    found: dict[str, list[GroupBlock]] = {}
    for block in sorted({term.block for term in model.terms_of(Group)}, key=lambda block: block.id):
        found.setdefault(block.grouping.name, []).append(block)
    if not found:
        raise ArgumentError("The model has no group-level terms. fixef() gives its coefficients.")
    wanted = [groups] if isinstance(groups, str) else groups or list(found)
    for name in wanted:
        choose("grouping factor", name, found)
    return {name: found[name] for name in wanted}


def restated_effects(model: CheckedModel, name: str) -> dict[str, dict[str, float]]:
    """For each effect of a grouping factor that a choice model cannot tell from others, what it adds to those."""
    restated = {}
    for predictor in model.predictors:
        scope = predictor.scope
        if not (model.unit and scope.intercept == "none"):
            continue
        groups = [group for group in predictor.terms_of(Group) if group.grouping.name == name]
        columns = UtilityColumns(predictor, groups)
        for effect, weights in columns.weights.items():
            if effect not in columns.coefs:
                restated[scope.label(effect)] = {scope.label(coef): weights[coef] for coef in weights}
    return restated


def signed_effects(model: CheckedModel) -> dict[str, str]:
    """For each coefficient of known sign, the label of the effects whose exponential multiplies it."""
    tastes = [taste for one in model.responses if isinstance(one, TasteResponse) for taste in one.multiplied]
    return {taste.coef: taste.log.scope.label(INTERCEPT) for taste in tastes if taste.log}


def by_level(
    blocks: Sequence[GroupBlock],
    draws: Draws,
    population: dict[str, np.ndarray],
    summariser: Summariser | None,
    restated: Mapping[str, Mapping[str, float]],
    signed: Mapping[str, str],
) -> Any:
    """Each level's effects plus the `population` ones: a table, or draws x levels x coefficients."""
    grouping = blocks[0].grouping
    own = {c.label: block.names_of(k) for block in blocks for k, c in enumerate(block.coefficients)}
    absorbed = {*restated, *signed.values()}
    labels = [label for label in dict.fromkeys([*population, *own]) if label not in absorbed]

    def values(label: str) -> np.ndarray:
        if label in signed and signed[label] in own:
            return population[label] * np.exp(draws.take(own[signed[label]]))
        # An effect at one threshold includes the effect that all thresholds share.
        stem = label.partition("[")[0]
        parts = {label, stem} if population else {label}
        effects = sum((draws.take(own[part]) for part in parts if part in own), np.zeros((len(grouping), 1)))
        for effect, weights in restated.items():
            if label in weights:
                effects = effects + weights[label] * draws.take(own[effect])
        # A predictor moves an ordinal outcome up exactly as lowering its thresholds does.
        sign = -1 if label in population and label != stem and stem.endswith("Intercept") else 1
        return sign * effects + sum(population.get(part, 0) for part in parts)

    if population:
        labels = [label for label in labels if not any(other.startswith(f"{label}[") for other in labels)]
    if summariser is None:
        return np.array([values(label) for label in labels]).T
    table = np.stack([summariser(values(label)) for label in labels], axis=1)
    levels = pd.Index(grouping.labels).repeat(len(labels))
    index = nested_index([levels, labels * len(grouping)], [grouping.name, "coef"])
    return pd.DataFrame(table.reshape(len(index), -1), index, summariser.columns)


def _spreads(
    sd: np.ndarray, cor: np.ndarray | None, labels: Sequence[str], summariser: Summariser
) -> pd.DataFrame:
    """One table of standard deviations and, from size x size x draws, each pair's correlation and covariance."""
    rows = {("sd", label, ""): values for label, values in zip(labels, sd, strict=True)}
    for kind, matrices in {"cor": cor, "cov": cor * sd * sd[:, None]}.items() if cor is not None else ():
        rows |= {(kind, a, b): matrices[j, k] for j, a in enumerate(labels) for k, b in enumerate(labels)}
    row_index = nested_index(list(zip(*rows, strict=True)), ["kind", "coef", "with"])
    return summariser.frame(np.array(list(rows.values())), row_index)


def variance_components(model: CheckedModel, draws: Draws, summariser: Summariser) -> dict[str, pd.DataFrame]:
    """The spreads of each grouping factor's effects, and of the residuals where `sigma` is one number."""
    sigmas = {one.name: one.scalars["sigma"].names[0] for one in model.responses if "sigma" in one.scalars}
    result = {}
    for name, blocks in (blocks_by_group(model) if model.terms_of(Group) or not sigmas else {}).items():
        parts = [(block, k, stratum) for block in blocks for k, stratum in enumerate(block.grouping.strata)]
        labels = [c.label + stratum for block, _, stratum in parts for c in block.coefficients]
        cor, start = np.zeros((len(labels), len(labels), len(draws))), 0
        for block, k, _ in parts:
            own = slice(start, start + len(block.coefficients))
            cor[own, own], start = block.correlation_matrices(draws, k).T, own.stop
        sd = np.vstack([draws.take(block.sds[k].names) for block, k, _ in parts])
        correlated = any(block.correlated for block in blocks)
        result[name] = _spreads(sd, cor if correlated else None, labels, summariser)
    if sigmas:
        residual = model.likelihood.correlations(draws) if len(sigmas) == len(model.responses) else None
        result["residual__"] = _spreads(draws.take(list(sigmas.values())), residual, list(sigmas), summariser)
    return result
