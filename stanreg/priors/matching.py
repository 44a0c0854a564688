"""Which prior each slot gets: the most specific of the user's, or else the default."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from stanreg.core.errors import PriorError, listing, suggestion, warn
from stanreg.core.learned import remembered
from stanreg.core.parameter import Parameter, Slot
from stanreg.priors.distributions import MULTIVARIATE, WHOLE, Distribution, Vocabulary, read
from stanreg.priors.multivariate import Multivariate, read_multivariate
from stanreg.priors.prior import ADDRESS, Prior

#: Classes that brms also accepts under the name of their Cholesky factor.
_CLASS_ALIASES = {
    "L": "cor",
    "Lrescor": "rescor",
    "Llncor": "lncor",
    "Lerrcor": "errcor",
    "Lcortime": "cortime",
}


@dataclass(frozen=True)
class Assigned:
    """The prior of one slot. Its bounds include the support of its distribution."""

    text: str
    distribution: Distribution | None
    lower: float
    upper: float
    #: The user's prior that gave the distribution; None for a default.
    source: Prior | None

    @property
    def name(self) -> str:
        return self.distribution.name if self.distribution else ""

    @property
    def tag(self) -> str:
        return self.source.tag if self.source else ""

    @property
    def flat(self) -> bool:
        """Improper: without a distribution, and open on at least one side."""
        return self.distribution is None and self.upper - self.lower == float("inf")


def _agrees(prior: Prior, slot: Slot, part: str) -> bool:
    """Whether one part of a prior's address admits a slot."""
    wanted = getattr(prior, part)
    actual = getattr(slot, part)
    if part == "class_":
        return _CLASS_ALIASES.get(wanted, wanted) == actual
    if not wanted and part in ("coef", "group", "dpar"):
        return part != "dpar" or slot.main
    return wanted == actual


def covers(prior: Prior, slot: Slot) -> bool:
    """Whether a prior's address includes a slot."""
    return all(_agrees(prior, slot, part) for part in ADDRESS)


def _default(slot: Slot) -> str:
    """Its default prior; in a saved fit, the one that it was fitted with."""
    address = [getattr(slot, part) for part in ADDRESS]
    return remembered("default prior", json.dumps(address), str, slot.default)


def _specificity(prior: Prior) -> tuple[bool, ...]:
    return bool(prior.coef), bool(prior.group), bool(prior.dpar)


def _refuse_unmatched(prior: Prior, slots: Sequence[Slot]) -> None:
    """Narrow the slots part by part, so that the message names the part that is wrong."""
    for part in ("class_", "resp", "nlpar", "dpar", "group", "coef"):
        remaining = [slot for slot in slots if _agrees(prior, slot, part)]
        if not remaining:
            valid = [getattr(slot, part) for slot in slots if getattr(slot, part)]
            wanted = getattr(prior, part)
            cause = f"none has {part}={wanted!r}" if wanted else f"it needs {part}="
            mend = suggestion(wanted, valid) if valid else f"Leave {part} out."
            raise PriorError(
                f"{prior!r} matches no parameter: {cause}. {mend} default_prior() lists them all."
            )
        slots = remaining


def _check_kind(assigned: Assigned, parameter: Parameter, slot: Slot) -> None:
    needed = next((name for name, kind in WHOLE.items() if kind == parameter.type), None)
    bounded = (assigned.lower, assigned.upper) != (slot.lower, slot.upper)
    if needed and (assigned.name not in ("", needed) or bounded):
        raise PriorError(f"Class {slot.class_!r} takes only a {needed}() prior without bounds.")
    if not needed and assigned.name in WHOLE:
        raise PriorError(f"The prior {assigned.text!r} does not suit class {slot.class_!r}. Try normal().")
    if assigned.lower >= assigned.upper:
        raise PriorError(
            f"The prior {assigned.text!r} and the bounds on class {slot.class_!r} leave no values "
            f"(from {assigned.lower:g} to {assigned.upper:g}). Widen them."
        )
    if not (assigned.distribution and assigned.name == "constant"):
        return
    value = assigned.distribution.args[0]
    if isinstance(value, float) and not assigned.lower <= value <= assigned.upper:
        raise PriorError(
            f"The prior {assigned.text!r} is outside the range of class {slot.class_!r}, "
            f"{assigned.lower:g} to {assigned.upper:g}."
        )


def _check_multivariate(parameter: Parameter, priors: Sequence[Assigned]) -> None:
    joint = next((prior for prior in priors if prior.name in MULTIVARIATE), None)
    if joint is None or not isinstance(joint.distribution, Multivariate):
        return
    if parameter.type not in ("vector", "ordered") or (joint.source and joint.source.coef):
        raise PriorError(
            f"The prior {joint.text!r} needs a whole vector, such as class 'b', and no coef. It cannot cover "
            f"{listing(parameter.names or [parameter.slots[0].class_])}; give that a prior such as normal(0, 1)."
        )
    pairs = zip(parameter.slots, priors, strict=True)
    if apart := [slot.coef for slot, prior in pairs if prior.text != joint.text]:
        raise PriorError(
            f"The prior {joint.text!r} covers all its coefficients together, so {listing(apart)} cannot have another."
        )
    bounded = any(math.isfinite(prior.lower) or math.isfinite(prior.upper) for prior in priors)
    if bounded and not joint.distribution.known:
        raise PriorError(
            f"With bounds, the prior {joint.text!r} cannot be normalised unless each argument is a stanvar of data."
        )
    joint.distribution.check(parameter)


def _assigned(
    slot: Slot, matching: Sequence[Prior], default: str, distributions: Mapping[str, Distribution | None]
) -> Assigned:
    """A slot's prior, from the user's priors that cover it, the most specific first."""
    # A prior with bounds alone leaves the distribution to a broader one.
    stating = (prior for prior in matching if prior.prior or (prior.lb is None and prior.ub is None))
    source = next(stating, None)
    text = source.prior if source else default
    distribution = distributions[text]
    lower = next((prior.lb for prior in matching if prior.lb is not None), slot.lower)
    upper = next((prior.ub for prior in matching if prior.ub is not None), slot.upper)
    if distribution:
        lower = max(lower, distribution.support[0])
        upper = min(upper, distribution.support[1])
    return Assigned(text, distribution, max(lower, slot.lower), min(upper, slot.upper), source)


def assign(
    parameters: Iterable[Parameter], priors: Sequence[Prior], vocabulary: Vocabulary
) -> dict[Slot, Assigned]:
    """Give every slot its prior. A prior that matches nothing, or repeats an address, is refused."""
    owners = {slot: parameter for parameter in parameters for slot in parameter.slots}
    addresses: dict[tuple[str, ...], Prior] = {}
    for prior in priors:
        _refuse_unmatched(prior, list(owners))
        other = addresses.setdefault(prior.address, prior)
        if other != prior:
            raise PriorError(f"{other!r} and {prior!r} have the same address. Keep one.")
    defaults = {slot: _default(slot) for slot in owners}
    texts = {prior.prior for prior in priors} | set(defaults.values())
    distributions = {text: read(text, vocabulary) for text in sorted(texts)}
    for text, distribution in distributions.items():
        if distribution and distribution.name in MULTIVARIATE:
            distributions[text] = read_multivariate(distribution.call, vocabulary)
    ranked = sorted(priors, key=_specificity, reverse=True)

    result = {}
    for slot, parameter in owners.items():
        matching = [prior for prior in ranked if covers(prior, slot)]
        result[slot] = _assigned(slot, matching, defaults[slot], distributions)
        _check_kind(result[slot], parameter, slot)

    for parameter in dict.fromkeys(owners.values()):
        _check_multivariate(parameter, [result[slot] for slot in parameter.slots])

    used = {assigned.source for assigned in result.values()}
    for prior in priors:
        if prior not in used and prior.lb is None and prior.ub is None:
            warn(f"{prior!r} has no effect: more specific priors cover all its parameters.")
    return result
