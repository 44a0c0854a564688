"""Modes that differ from a sampled one only in the signs of non-linear parameters, as in `a^2` or `a * b`.

Each such symmetry doubles the number of modes, so a search can miss some. But the density at the mirror images of the
draws shows them directly: a change of signs keeps volumes, so the ratio of the densities is that of the masses.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, listing
from stanreg.engine.modes import LEAST_SHARE
from stanreg.model.checked import CheckedModel
from stanreg.posterior.density.joint import Joint
from stanreg.posterior.evidence.modes import SampledMode

#: So many parameters may change sign together. `a * sin(b * x + c)` takes three.
_MOST_SIGNS = 3
#: So many draws of each mode are mirrored. The density ratio of a true symmetry hardly varies between draws.
_PROBES = 9


@dataclass(frozen=True)
class _NonLinearParameter:
    """The public names of all that changes sign with a non-linear parameter."""

    name: str
    coefficients: list[str]
    effects: list[str]


def require_mirror_images(modes: Sequence[SampledMode], shares: np.ndarray) -> None:
    """Refuse if a mode has a mirror image that matters, and in which there are no draws."""
    parameters = list(_non_linear_parameters(modes[0].joint.model))
    if not parameters:
        return
    names = [name for parameter in parameters for name in parameter.coefficients]
    samples = [mode.joint.draws.take(names) for mode in modes]
    for mode, sample, share in zip(modes, samples, shares, strict=True):
        centre = np.median(sample, axis=1)
        for flipped in _sign_changes(parameters, mode.joint.draws):
            changes = np.isin(names, [name for parameter in flipped for name in parameter.coefficients])
            image = np.where(changes, -centre, centre)
            if any(_surrounds(other, image) for other in samples):
                continue
            if _log_density_ratio(mode, flipped) >= np.log(LEAST_SHARE / max(share, np.finfo(float).tiny)):
                raise ArgumentError(
                    "The marginal likelihood is a sum over all modes, but no chain ran in the one where "
                    f"{listing(parameter.name for parameter in flipped)} has the opposite sign. Fix the sign with "
                    "a bound, as in prior(..., lb=0), or refit with init= as a list that starts a chain in each mode."
                )


def _non_linear_parameters(model: CheckedModel) -> Iterator[_NonLinearParameter]:
    for predictor in model.predictors:
        # Only the user's own curves have signs that are free.
        if predictor.scope.nlpar not in predictor.scope.response.syntax.nlpars:
            continue
        parameters = [parameter for term in predictor.terms for parameter in term.parameters]
        slopes = [
            parameter for parameter in parameters if any(slot.class_ == "b" for slot in parameter.slots)
        ]
        coefficients = [name for parameter in slopes for name in parameter.names if name]
        effects = [name for term in predictor.terms for latent in term.latents() for name in latent.names]
        yield _NonLinearParameter(predictor.scope.nlpar, coefficients, effects)


def _sign_changes(
    parameters: Sequence[_NonLinearParameter], draws: Draws
) -> Iterator[tuple[_NonLinearParameter, ...]]:
    """The sets of parameters whose change of sign leads out of the mode. Draws that cross zero have seen both sides."""
    signed = {parameter.name for parameter in parameters if _keeps_a_sign(draws.take(parameter.coefficients))}
    for count in range(1, _MOST_SIGNS + 1):
        for flipped in combinations(parameters, count):
            if any(parameter.name in signed for parameter in flipped):
                yield flipped


def _keeps_a_sign(values: np.ndarray) -> bool:
    """Whether some row of parameters x draws is always positive, or always negative."""
    return bool(((values.min(axis=1) > 0) | (values.max(axis=1) < 0)).any())


def _surrounds(sample: np.ndarray, point: np.ndarray) -> bool:
    """Whether a point lies within the range of parameters x draws."""
    return bool(((sample.min(axis=1) <= point) & (point <= sample.max(axis=1))).all())


def _log_density_ratio(mode: SampledMode, flipped: Sequence[_NonLinearParameter]) -> float:
    """The median log ratio of the joint density at the mirror images of some draws to that at the draws."""
    draws = mode.joint.draws
    probes = draws.values[:, np.linspace(0, len(draws) - 1, _PROBES, dtype=int)]
    names = [name for parameter in flipped for name in [*parameter.coefficients, *parameter.effects]]
    images = probes.copy()
    images[draws.locate(names)] *= -1
    both = Draws(draws.names, np.hstack([probes, images]))
    joint = Joint(replace(mode.fit, model=mode.joint.model, draws=both))
    with np.errstate(all="ignore"):  # An image beyond a bound has no coordinates, and so a density of zero.
        free = joint.coordinates(np.arange(_PROBES))
    at_probes, at_images = np.split(joint.log_density(free)[0], 2)
    return float(np.median(at_images - at_probes))
