"""Hierarchical centring, to the degree that the data inform each group-level effect.

An effect that the data pin down is sampled as it is, one that they do not is sampled standardised, and the rest
lie between. Each also moves against the population-level coefficients, as it must to keep its group's fit.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation, only_terms
from stanreg.model.reformulations.working_model import VARIANCE_POWERS, WorkingEffects, working_fit
from stanreg.priors.matching import Assigned
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build, Rows

#: Centring makes a funnel at sd = 0, so the log likelihood must be this much lower there.
LEAST_EVIDENCE = 15
#: Crossed factors beyond the largest make the working fit's equations dense.
MOST_CROSSED_EFFECTS = 600

Working = tuple[np.ndarray, list[WorkingEffects]]
_fits: WeakKeyDictionary[Rows, Working | None] = WeakKeyDictionary()


def _working(model: CheckedModel) -> Working | None:
    """The rough fit, made once for a model; None if it fails."""
    if model.rows not in _fits:
        try:
            with np.errstate(all="raise", under="ignore"):
                _fits[model.rows] = working_fit(model.responses[0], model.terms_of(Group), model.rows)
        except (FloatingPointError, RuntimeError, np.linalg.LinAlgError):
            _fits[model.rows] = None
    return _fits[model.rows]


def _informed(working: WorkingEffects) -> np.ndarray:
    """Which of a term's effects have a standard deviation that is surely not zero."""
    share = working.reliability
    # One level's worth is spent on the population-level mean.
    evidence = 0.5 * (share / (1 - share) + np.log1p(-share)).sum(axis=1) * (1 - 1 / share.shape[1])
    return evidence > LEAST_EVIDENCE


class Centring(Reformulation):
    id = "centred_groups"
    label = "group effects centred as far as the data inform them"
    takes = frozenset({"groups"})

    def applies(self, model: CheckedModel) -> bool:
        response, groups = model.responses[0], model.terms_of(Group)
        own_blocks = all(g.grouping.is_plain and len(g.places) == len(g.block.coefficients) for g in groups)
        return (
            bool(groups and len(model.responses) == 1 and list(response.predictors) == ["mu"])
            and (response.family.name, response.family.link) in VARIANCE_POWERS
            and set(response.additions) <= {"trials", "rate"}
            and own_blocks
            and model.predictors[0].population.width() > 0
            and only_terms(model, Population, Offset, Group)
            and not model.has_joint_prior
        )

    def pays(self, model: CheckedModel) -> bool:
        groups = model.terms_of(Group)
        sizes = sorted(group.block.effects.size for group in groups)
        # The working fit knows no priors, so the user's must not hold a scale near zero.
        scales = [model.assigned[slot] for group in groups for slot in group.block.sds[0].slots]
        if sum(sizes[:-1]) > MOST_CROSSED_EFFECTS or not (working := _working(model)):
            return False
        estimates = np.concatenate([one.sd for one in working[1]])
        return any(_informed(one).any() for one in working[1]) and all(map(_allows, scales, estimates))

    def gives_mode(self, model: CheckedModel) -> bool:
        return bool(working := _working(model)) and all(_informed(one).all() for one in working[1])  # type: ignore[index]

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        if not (working := _working(model)):
            return tree
        coefficients = model.responses[0].predictors["mu"].population.coefficients(build)
        for group, own in zip(model.terms_of(Group), working[1], strict=True):
            block, informed = group.block, _informed(own)
            textbook, i = block.fragment(build), block.id
            data = {
                f"P_{i}": len(working[0]),
                f"guess_{i}": working[0],
                f"typical_sd_{i}": own.sd,
                f"centring_{i}": own.reliability * informed[:, None],
                f"pull_{i}": own.pull * informed[:, None, None],
            }
            sampled = replace(
                block.standardised, stan=f"u_{i}", type="matrix", comment="partly centred effects"
            )
            sampled = replace(
                sampled, dims=(f"G_{i}", "1" if block.single else f"M_{i}"), shape=own.effects.T.shape
            )
            parameters = [
                replace(block.sds[0], scale=own.sd),
                *block.roots,
                sampled,
                block.effects,
                *block.correlations,
            ]
            fragment = Fragment(
                "reformulations/centring.stan.j2",
                textbook.context,
                {**textbook.data, **data},
                parameters,
                {"coefficients": coefficients},
            )
            tree = tree.substitute(block.key, fragment)
        return tree


def _allows(prior: Assigned, sd: float) -> bool:
    """Whether a prior leaves a standard deviation this large within easy reach."""
    if prior.source is None:
        return True
    return bool(
        prior.distribution
        and prior.distribution.numeric
        and prior.upper > sd
        and prior.distribution.frozen().sf(sd / 2) > 0.01
    )
