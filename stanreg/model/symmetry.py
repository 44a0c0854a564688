"""The symmetric softmax is sampled with a predictor for every category, whose mean is subtracted afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stanreg.core.errors import PriorError
from stanreg.core.parameter import Slot
from stanreg.model.response import Response
from stanreg.priors.distributions import Vocabulary, read
from stanreg.priors.matching import Assigned


def _alike(response: Response) -> list[tuple[Slot, ...]]:
    """For each population-level coefficient of a symmetric softmax, its slots in all categories."""
    if not response.family.symmetric:
        return []
    populations = [one.population for one in response.predictors.values() if one.scope.dpar.main]
    slots = ([slot for parameter in one.parameters for slot in parameter.slots] for one in populations)
    return list(zip(*slots, strict=True))


def anchored(
    responses: Sequence[Response], assigned: Mapping[Slot, Assigned], vocabulary: Vocabulary
) -> dict[Slot, Assigned]:
    """The priors, with one category's coefficient held at zero wherever those of all categories are flat.

    That leaves the posterior of the differences as it is, and makes it proper.
    """
    result = dict(assigned)
    for slots in (slots for response in responses for slots in _alike(response)):
        priors = [assigned[slot] for slot in slots]
        if any(one.name == "constant" or one.lower != -one.upper for one in priors):
            raise PriorError(
                f"With refcat='sum', {slots[0].coef or slots[0].class_!r} sums to zero over the categories, so it "
                "cannot be fixed or held to one side. Use a prior such as normal(0, 1), or a reference category."
            )
        if all(one.flat for one in priors):
            result[slots[0]] = replace(priors[0], distribution=read("constant(0)", vocabulary))
    return result


def anchors(response: Response, assigned: Mapping[Slot, Assigned]) -> set[Slot]:
    """For each such coefficient, a slot whose prior holds what all categories share, as a reference would."""
    return {min(slots, key=lambda slot: assigned[slot].flat) for slots in _alike(response)}
