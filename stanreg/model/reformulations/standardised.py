"""Gaussian blocks standardised against their conditional posterior, and all other parameters whitened.

The Laplace approximation gives a normal stand-in for the likelihood. Under it, and at the current scales, Stan works
out each level's conditional mean and spread, and samples the effects in those units. That is non-centred where a
scale is near zero and centred where the data are strong, and it is an exact change of variables whatever the
approximation says.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.core.links import CDF_LINKS
from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.approximation import Approximation, StandIn
from stanreg.model.laplace.from_draws import fitted_to, variables_of
from stanreg.model.laplace.newton import FAILURES
from stanreg.model.reformulations.base import Reformulation
from stanreg.model.reformulations.conditionals import conditional_fragments, precision_name
from stanreg.model.reformulations.whitening import Whitening
from stanreg.terms.scope import Build


class Standardised(Reformulation):
    """It knows terms only by the blocks that they declare."""

    id = "standardised_effects"
    label = "coordinates standardised by the Laplace approximation"
    takes = frozenset({"coordinates"})

    def __init__(self, model: CheckedModel, approximation: Approximation) -> None:
        super().__init__(model)
        self._approximation = approximation
        self._problem = approximation.problem
        self._blocks = self._problem.structure.blocks
        #: The parameters in the tree that it rewrites, by their names in Stan.
        self._written: dict[str, Parameter] = {}
        #: Another reformulation has integrated the effects out, which leaves only the rest to whiten.
        self._integrated = False
        #: What works out the standard deviations of the coefficients under each joint prior.
        self._joint_priors: list[Fragment] = []

    def applies(self) -> bool:
        return self._approximation.can_standardise

    def prepare(self, build: Build) -> Build:
        return replace(build, whitened=True)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        fragments = list(tree.walk())
        self._written = {one.stan: one for fragment in fragments for one in fragment.parameters}
        keys = {fragment.key for fragment in fragments}
        self._integrated = any(block.key not in keys and not block.stand_in for block in self._blocks)
        # Blocks may share a fragment, which is replaced once. The new coordinates bring the effects' prior.
        by_key = {} if self._integrated else {block.key: block for block in self._blocks}
        for key, block in by_key.items():
            assert block.without_prior
            if block.stand_in:
                self._joint_priors.append(block.without_prior(build))
            else:
                tree = tree.substitute(key, block.without_prior(build))
        main_mode = self._approximation.centred[0]
        coordinates = self._fragment(main_mode)
        return replace(tree, parts={"size": tree.parts["size"], "coordinates": coordinates, **tree.parts})

    def data_for(self, mode: StandIn) -> dict[str, Any]:
        """The data that tune the rewritten program to another mode."""
        fragments = self._fragment(mode).walk()
        return {name: value for fragment in fragments for name, value in fragment.data.items()}

    @property
    def effect_count(self) -> int:
        """How many effects the rewritten program samples."""
        return 0 if self._integrated else self._problem.size

    def variables_to_retune(self) -> list[str]:
        """The Stan variables that `data_from` reads; none if draws cannot improve on the approximation."""
        main_mode, *others = self._approximation.centred
        plain = not any(block.profile for block in self._blocks) and not main_mode.ridge
        if others or not self.effect_count or not plain:
            return []
        return variables_of(self._problem)

    @np.errstate(all="ignore")
    def data_from(self, draws: Mapping[str, np.ndarray]) -> dict[str, Any] | None:
        """The data that tune the rewritten program to some draws of its posterior, if those give a stand-in."""
        try:
            estimate = fitted_to(self._problem, draws, self._approximation.centred[0].estimate)
            return self.data_for(StandIn(estimate))
        except FAILURES:
            return None

    def _fragment(self, mode: StandIn) -> Fragment:
        """The change of variables around one mode, which defines every parameter and effect."""
        problem = self._problem
        sampled = [] if self._integrated else self._blocks
        # Categories hardly show how large an effect is, so their groups' effects get a unit that grows with the sds.
        stretched = self._has_latent_scale() and any(block.levels for block in sampled)
        whitening = Whitening(problem, mode, self._written, bool(sampled), stretched)
        noise = self._noise() if sampled else ""
        variables = [block.variable for block in sampled]
        variables += [
            block.profile.standardised for block in sampled if block.profile and block.profile.standardised
        ]
        context = {
            "variables": list(dict.fromkeys(variables)),
            "precisions": {precision_name(block): block for block in sampled if block.correlations},
            "noise": noise,
        }
        parts: dict[str, Fragment | list[Fragment]] = {"whitening": whitening.fragment(), "factors": []}
        parts["joint_priors"] = self._joint_priors
        if sampled:
            parts["factors"] = conditional_fragments(problem, mode, whitening, bool(noise))
        point = mode.estimate.position.point
        data = {"usual_noise": problem.coordinates.values(point)[noise]} if noise else {}
        return Fragment("reformulations/standardised.stan.j2", context, data, parts=parts)

    def _has_latent_scale(self) -> bool:
        """Whether every response is a category, behind which lies a continuous variable of fixed noise."""
        model = self.model
        categories = all(
            response.family.link in CDF_LINKS and not response.scalars for response in model.responses
        )
        plain = all(predictor.scope.dpar.main for predictor in model.predictors)
        return categories and plain and not any(response.nlpars for response in model.responses)

    def _noise(self) -> str:
        """The name of `sigma` in Stan if the likelihood's information is proportional to 1 / sigma^2; else ""."""
        response, *others = self.model.responses
        if others or list(response.predictors) != ["mu"] or "se" in response.additions:
            return ""
        return response.scalars["sigma"].stan if "sigma" in response.scalars else ""
