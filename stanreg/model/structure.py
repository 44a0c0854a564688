"""How a model's predictors depend on its parameters, as far as its terms declare it."""

from collections.abc import Sequence
from dataclasses import dataclass

from stanreg.model.checked import CheckedModel
from stanreg.terms.base import Term
from stanreg.terms.gaussian_block import GaussianBlock
from stanreg.terms.scope import Rows


@dataclass(frozen=True)
class Structure:
    """A latent Gaussian model (Rue and others 2009): coefficients and Gaussian blocks, perhaps within curves."""

    blocks: Sequence[GaussianBlock]
    #: Some term has a curve; and some curve is the user's own formula, which may do anything away from the mode.
    curved: bool
    nonlinear: bool


def is_linear(term: Term, rows: Rows) -> bool:
    """Whether a term's share is linear in parameters that have no prior in common."""
    return not term.hierarchical and term.curved_share(rows) is None and _accounted_for(term, rows, ())


def _accounted_for(term: Term, rows: Rows, blocks: Sequence[GaussianBlock]) -> bool:
    """Whether each parameter that a term samples is a coefficient, or is in its curve or one of these blocks."""
    curve = term.curved_share(rows)
    if curve is None and (term.serial or term.after_link):
        return False
    # Slots with equal addresses can stand for different elements.
    coefficients = {id(slot) for effects in term.effects(rows) for slot in effects.slots}
    of_blocks = {parameter for block in blocks for parameter in (*block.scales, *block.replaces)}
    declared = of_blocks | set(curve.parameters if curve else ())
    for parameter in term.parameters:
        if parameter.derived or parameter.mixing or parameter in declared or not parameter.size:
            continue
        if not parameter.slots or not coefficients.issuperset(map(id, parameter.slots)):
            return False
    return True


def structure_of(model: CheckedModel) -> Structure | None:
    """None if any part of the model is of another kind, or is written in the user's own code."""
    user_code = model.stanvars or any(response.family.runs_user_code for response in model.responses)
    if user_code or model.classes or model.latent:
        return None
    blocks: list[GaussianBlock] = []
    for term in model.terms:
        declared = term.gaussian_blocks(model.rows)
        undeclared_effects = term.hierarchical and term.parameters and not declared
        if undeclared_effects or not _accounted_for(term, model.rows, declared):
            return None
        blocks += declared
    for prior in model.joint_priors:
        declared = prior.gaussian_blocks(model.rows)
        if not declared:
            return None
        blocks += declared
    curved = any(term.curved_share(model.rows) for term in model.terms)
    return Structure(blocks, curved, any(response.syntax.nlpars for response in model.responses))
