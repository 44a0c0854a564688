"""A model's coefficients as one vector: the term of each, its columns, and its place among the public draws."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
from stanreg.model.response import Response
from stanreg.posterior.selection.candidates import Candidates, term_label
from stanreg.posterior.selection.layers import Block, Layers
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.smooth import Smooth
from stanreg.terms.thresholds import Thresholds


@dataclass(frozen=True)
class GroupEffect:
    """One column of a group-level term."""

    #: The places of its levels among the coefficients.
    places: np.ndarray
    sd: str
    #: Rows x levels.
    design: Any


def _loadings(response: Response) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """How each predictor enters the layers, and in rows how each threshold does."""
    family: Any = response.family
    if family.intercept == "thresholds":
        count = family.threshold_count
        # A layer is a threshold less the predictor, unless the family reads it in another way.
        thresholds = np.eye(count)
        if family.name == "cratio":
            thresholds = -thresholds
        elif family.name == "acat":  # A softmax, in which each category's logit sums the steps below it.
            thresholds = -np.triu(np.ones((count, count + 1)), 1)
        return {"mu": -thresholds.sum(axis=0)}, thresholds
    names = family.logit_names if family.categories else ["mu"]
    loadings = {name: unit for name, unit in zip(names, np.eye(len(names)), strict=True) if name}
    return loadings, np.empty((0, len(names)))


class Coefficients:
    """Intercepts and thresholds stand at the means of the columns here, so dropping a term moves them little."""

    def __init__(self, response: Response, candidates: Candidates) -> None:
        self._rows = response.rows
        self._candidates = candidates
        self._blocks: list[Block] = []
        self.names: list[str] = []
        #: The label of each one's term, and the name of its standard deviation; "" where there is none.
        self._terms: list[str] = []
        self.sds: list[str] = []
        self.group_effects: list[GroupEffect] = []
        #: For each centred predictor: its intercepts' names, its slopes' names, and what a unit of each slope adds.
        self._centrings: list[tuple[Sequence[str], Sequence[str], np.ndarray]] = []

        loadings, threshold_loadings = _loadings(response)
        offset = np.zeros((threshold_loadings.shape[1], len(self._rows)))
        for name, predictor in response.predictors.items():
            self._add_predictor(predictor, loadings[name])
            for thresholds in predictor.terms_of(Thresholds):
                self._add_thresholds(thresholds, threshold_loadings)
            offset += loadings[name][:, None] * sum(term.known_share(self._rows) for term in predictor.terms)
            for group in predictor.terms_of(Group):
                self._add_group(group, loadings)
        offset += np.log(response.known(self._rows.frame).get("rate", 1))
        self.layers = Layers(self._blocks, offset[..., None])
        self.terms = np.array(self._terms, object)
        self._places = {name: place for place, name in enumerate(self.names)}

    def _name(self, names: Sequence[str], term: str = "", sds: Sequence[str] = ()) -> None:
        self.names += names
        self._terms += [term if term in self._candidates.margins else ""] * len(names)
        self.sds += sds or [""] * len(names)

    def _add_predictor(self, predictor: Predictor, loading: np.ndarray) -> None:
        population = predictor.population
        columns = []
        if population.public_intercept:
            self._name(population.public_intercept.names)
            columns.append(np.ones((len(self._rows), 1)))
            self._centrings.append(
                (population.public_intercept.names, population.slopes.names, population.means)
            )
        labels = [*map(term_label, sort_terms(predictor.formula)[Population].terms), ""]
        for name, place in zip(population.slopes.names, population.places, strict=True):
            self._name([name], labels[population.design.assign[place]])
        columns.append(population.matrix(self._rows) - population.means)
        for smooth in predictor.terms_of(Smooth):
            self._name(smooth.slopes.names, smooth.covariates.text)
            sds = np.repeat(smooth.sds.names, smooth.penalty_sizes).tolist()
            self._name(smooth.weights.names, smooth.covariates.text, sds)
            columns.append(smooth.matrix(self._rows))
        self._blocks.append(Block(np.hstack(columns), loading))

    def _add_thresholds(self, thresholds: Thresholds, loadings: np.ndarray) -> None:
        names = thresholds.sets[0].public.names
        self._name(names)
        self._blocks += [Block(np.ones((len(self._rows), 1)), loading) for loading in loadings]
        self._centrings.append((names, thresholds.population.slopes.names, -thresholds.population.means))

    def _add_group(self, group: Group, loadings: dict[str, np.ndarray]) -> None:
        for block in group.gaussian_blocks(self._rows):
            for effect in block.effects:
                names = group.block.names_of(effect.position)
                sd = block.sd.names[effect.element]
                self.group_effects.append(
                    GroupEffect(len(self.names) + np.arange(len(names)), sd, effect.design)
                )
                self._name(names, sds=[sd] * len(names))
                self._blocks.append(Block(effect.design, loadings[effect.scope.dpar.name]))

    def active(self, chosen: Collection[str]) -> np.ndarray:
        """A mask of the coefficients of a submodel."""
        kept = {"", *chosen}
        return np.array([term in kept for term in self._terms])

    def _shifted(self, values: np.ndarray, sign: int) -> np.ndarray:
        shifted = values.copy()
        for intercepts, slopes, means in self._centrings:
            shift = means @ values[[self._places[name] for name in slopes]]
            shifted[[self._places[name] for name in intercepts]] += sign * shift
        return shifted

    def read(self, draws: Draws) -> np.ndarray:
        """Coefficients x draws."""
        return self._shifted(draws.take(self.names), 1)

    def public(self, values: np.ndarray) -> np.ndarray:
        """The values of `names`: the inverse of `read`."""
        return self._shifted(values, -1)
