"""Group-level effects, smooths and maps standardised against their conditional posterior, and all else whitened.

A rough fit gives a normal stand-in for the likelihood. Under it, and at the current scales, Stan works out each
level's conditional mean and spread, and samples the effects in those units. That is non-centred where a scale is
near zero and centred where the data are strong, and it is an exact change of variables whatever the rough fit says.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

from stanreg.core.fragment import Fragment
from stanreg.core.links import CDF_LINKS
from stanreg.engine.job import LEAST_SHARE
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation
from stanreg.model.reformulations.conditionals import conditional_fragments
from stanreg.model.reformulations.whitening import Whitening
from stanreg.model.rough_fit.coordinates import CORRELATION, SIMPLEX
from stanreg.model.rough_fit.hazard import has_smooth_hazard
from stanreg.model.rough_fit.search import FAILURES, RoughModes, find_modes
from stanreg.terms.group import Group
from stanreg.terms.scope import Build
from stanreg.terms.smooth import Smooth
from stanreg.terms.spatial import Car, SpectralField
from stanreg.terms.thresholds import Thresholds

#: Past these the rough fit, or the program, would cost more than it saves.
MOST_CORRELATED, MOST_FACTORS, MOST_PARAMETERS, MOST_ROWS_A_UNIT = 12, 12, 1000, 30
#: A gradient costs the square of the areas in the eigenbasis, so larger maps keep their sparse form.
MOST_AREAS = 1000
#: The rough fit holds a second derivative for each pair of thresholds in each row.
MOST_THRESHOLDS = 40
#: Of a family's own simplexes and correlation matrices: each pair of elements costs a pass over the rows.
MOST_ELEMENTS = 10

# A rough fit refers to the model's rows and terms, so neither could be a key that lets it go.
_fits: WeakKeyDictionary[CheckedModel, RoughModes | None] = WeakKeyDictionary()


def rough_modes(model: CheckedModel, only_if_made: bool = False) -> RoughModes | None:
    """The rough fit, made once for a model; None if it fails."""
    if model not in _fits and not only_if_made:
        try:
            _fits[model] = find_modes(model)
        except FAILURES:
            _fits[model] = None
    return _fits.get(model)


class Standardised(Reformulation):
    id = "standardised_effects"
    label = "coordinates standardised by a rough fit"
    takes = frozenset({"coordinates"})

    def applies(self) -> bool:
        model = self.model
        groups = model.terms_of(Group)
        effects = [*groups, *model.terms_of(Smooth), *model.terms_of(Car)]
        roots = [
            model.assigned[one.slots[0]].distribution for one in model.parameters if one.type == CORRELATION
        ]
        # A baseline hazard's weights trade off against the intercept, which Stan's own simplex straightens less well.
        curved = any(one.type == SIMPLEX for own in model.responses for one in own.wholes.parameters)
        # The steps of its random walk are strongly correlated, which a warm-up with a diagonal metric cannot undo.
        return (
            len(effects) == sum(not term.linear for term in model.terms)
            and bool(effects or curved or has_smooth_hazard(model))
            and all(one.ordinary for one in groups)
            and not any(one.sum_to_zero for one in model.terms_of(Thresholds))
            and not any(one.grouping.by_variables or one.grouping.root is not None for one in groups)
            and not any(response.family.runs_user_code for response in model.responses)
            and all(prior is None or isinstance(prior.args[0], float) for prior in roots)
            and not model.has_joint_prior
            and not model.classes
        )

    def pays(self) -> bool:
        model = self.model
        groups, smooths = model.terms_of(Group), model.terms_of(Smooth)
        factors = len({one.grouping.name for one in groups}) + sum(len(one.penalty_sizes) for one in smooths)
        elements = sum(one.shape[0] for own in model.responses for _, one in own.wholes.sampled)
        affordable = (
            factors <= MOST_FACTORS
            and all(
                len(one.map) <= MOST_AREAS and len(one.map) * len(model.rows) <= 10 * MOST_AREAS**2
                for one in model.terms_of(Car)
            )
            and (elements <= MOST_ELEMENTS or has_smooth_hazard(model))
            and all(len(one.block.coefficients) <= MOST_CORRELATED for one in groups if one.block.correlated)
            and all(one.scope.family.threshold_count <= MOST_THRESHOLDS for one in model.terms_of(Thresholds))
            and sum(len(one.slots) for one in model.parameters) <= MOST_PARAMETERS
            and (not model.unit or model.rows.frame[model.unit].value_counts().max() <= MOST_ROWS_A_UNIT)
        )
        return affordable and self._suits()

    def _suits(self) -> bool:
        """The coordinates are tuned to one mode, so there must be no other that matters."""
        found = rough_modes(self.model)
        return found is not None and sum(share >= LEAST_SHARE / 20 for share in found.shares) == 1

    def prepare(self, build: Build) -> Build:
        return replace(build, whitened=self._suits())

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        model = self.model
        if not build.whitened or not (found := rough_modes(model)):
            return tree
        blocks = list(dict.fromkeys(term.block for term in model.terms_of(Group)))
        written = {one.stan for fragment in tree.walk() for one in fragment.parameters}
        # Effects that are integrated out leave only the other parameters to whiten.
        integrated = any(one.standardised.stan not in written for one in blocks)
        uncorrelated = [one for one in blocks if not one.single and not one.correlated]
        conditions = bool(found.factors) and not integrated
        categories = all(one.family.link in CDF_LINKS and not one.scalars for one in model.responses)
        latent_scale = conditions and categories and all(one.scope.dpar.main for one in model.predictors)
        whitening = Whitening(found, written, uncorrelated, conditions, latent_scale and bool(blocks))
        noise, factors = ("", ()) if integrated else (_noise(model), found.factors)
        context = {
            "effects": list(dict.fromkeys(one.variable for factor in factors for one in factor.effects)),
            "blocks": [one.id for one in blocks if not one.single and not integrated],
            "noise": noise,
        }
        parts: dict[str, Fragment | list[Fragment]] = {
            "whitening": whitening.fragment(),
            "factors": []
            if integrated
            else conditional_fragments(found, whitening, bool(noise), len(model.rows)),
        }
        data = {"rough_noise": found.values[0][noise]} if noise else {}
        own = Fragment("reformulations/standardised.stan.j2", context, data, parts=parts)
        tree = tree if integrated else _without_own_coordinates(tree, model, build)
        return replace(tree, parts={"size": tree.parts["size"], "coordinates": own, **tree.parts})


def _without_own_coordinates(tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
    """The tree in which group-level terms, smooths and maps use their effects, but neither declare nor define them."""
    for block in dict.fromkeys(term.block for term in model.terms_of(Group)):
        parameters = [one for one in block.parameters if one is not block.standardised]
        template = "reformulations/standardised_block.stan.j2"
        tree = tree.substitute(
            block.key, replace(block.fragment(build), template=template, parameters=parameters)
        )
    for smooth in model.terms_of(Smooth):
        textbook = smooth.fragment(build)
        data = {name: one for name, one in textbook.data.items() if not name.startswith(("info", "blocks"))}
        template = "reformulations/standardised_smooth.stan.j2"
        tree = tree.substitute(textbook.key, replace(textbook, template=template, data=data))
    for field in (SpectralField(term).fragment(build) for term in model.terms_of(Car)):
        tree = tree.substitute(field.key, field)
    return tree


def _noise(model: CheckedModel) -> str:
    """The residual standard deviation, if all of the likelihood's information falls with its square."""
    response, *others = model.responses
    alone = not others and list(response.predictors) == ["mu"] and "se" not in response.additions
    return response.scalars["sigma"].stan if alone and "sigma" in response.scalars else ""
