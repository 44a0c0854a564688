"""Each factor's normal stand-in for the likelihood, as data from which Stan finds its conditional posterior.

A *factor* is a set of effects with the same levels, such as a group's intercepts and slopes, or a smooth's basis, and
its *members* are those effects. Its stand-in is exp(h'r - r'Pr / 2) for the effects r, as in `docs/methods.md`.
"""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.laplace.approximation import StandIn
from stanreg.model.laplace.elimination import Conditional, dense
from stanreg.model.laplace.factors import Factor, Member
from stanreg.model.laplace.problem import Problem
from stanreg.model.laplace.ridge import DEGREE
from stanreg.model.reformulations.varying_noise import is_weighted_regression, regression_data
from stanreg.model.reformulations.whitening import Whitening
from stanreg.terms.gaussian_block import GaussianBlock

#: A sparse product costs about this many dense ones for each entry.
_SPARSE_COST = 12
#: A rotation adds levels^2 multiply-adds to a gradient. A basis's dense design costs as much anyway. Other factors are
#: rotated only if that is at most the first number, plus the second for each row.
_ROTATION_COST = 100_000
_ROTATION_COST_A_ROW = 40
#: Levels count as independent if every eigenvalue of their correlations is within this of one.
_NEARLY_INDEPENDENT = 0.4


def precision_name(block: GaussianBlock) -> str:
    """The Stan matrix that holds the prior precision of a level's effects."""
    return f"Omega_{block.variable.stan}"


def _sd(member: Member) -> str:
    sd = member.block.sd
    if member.block.stand_in:
        return "1.0"
    return f"{sd.stan}[{member.effect.element + 1}]" if sd.dims else sd.stan


def _prior_precision(first: Member, second: Member) -> str:
    """An entry of a level's prior precision in Stan, or "" where it is zero."""
    if first.block is second.block and first.block.correlations:
        return f"{precision_name(first.block)}[{first.effect.position + 1}, {second.effect.position + 1}]"
    return f"inv_square({_sd(first)})" if first is second else ""


def _conditional_sd(member: Member) -> str:
    """An effect's prior standard deviation given those before it, in Stan."""
    position = member.effect.position + 1
    if member.block.correlations is None or position == 1:
        return _sd(member)
    return f"{_sd(member)} * {member.block.correlations.stan}[{position}, {position}]"


def _is_slice(member: Member) -> bool:
    """Whether the effect is one of several in a vector, as under a smooth's penalties."""
    return member.block.variable.type == "vector" and bool(member.block.sd.dims)


def _target(member: Member, suffix: str) -> str:
    """The Stan variable, or the part of one, to which an effect's values are assigned."""
    variable = member.block.variable
    if variable.type == "matrix":
        return f"{variable.stan}[ : , {member.effect.position + 1}]"
    if _is_slice(member):
        return f"{variable.stan}[(first{suffix} + 1):(first{suffix} + G{suffix})]"
    return variable.stan


def _rotation(conditional: Conditional, precisions: np.ndarray, rows: int) -> np.ndarray | None:
    """An orthogonal matrix whose columns are nearly independent combinations of the levels; None for no rotation.

    A rotation of the levels leaves their prior as it is, provided that they all have the same one.
    """
    factor = conditional.factor
    levels = factor.levels
    count = len(factor.members)
    affordable = factor.is_basis or levels**2 <= _ROTATION_COST + _ROTATION_COST_A_ROW * rows
    if conditional.independent or factor.members[0].block.profile or not affordable:
        return None
    information = dense(conditional.information).reshape(count, levels, count, levels)
    variances = np.linalg.inv(precisions[0]).diagonal()
    pooled = np.einsum("m,mimj->ij", variances, information) / count
    scales = (1 + pooled.diagonal()) ** -0.5
    spectrum = np.linalg.eigvalsh((pooled + np.eye(levels)) * scales * scales[:, None])
    if np.abs(spectrum - 1).max() < _NEARLY_INDEPENDENT:
        return None
    return np.linalg.eigh(pooled)[1]


def _coupling_data(matrix: Any, suffix: str) -> dict[str, Any]:
    """A matrix as Stan data, in the form that multiplies fastest: whole, one entry a row, or compressed rows."""
    from scipy import sparse

    entries = sparse.csr_array(matrix)
    entries.eliminate_zeros()
    counts = np.diff(entries.indptr)
    # Where each level lies within one level of the later factor, a row has at most one entry.
    nested = counts.max() <= 1
    whole = not nested and _SPARSE_COST * entries.nnz > np.prod(matrix.shape)
    values = entries.data
    columns = entries.indices
    if whole:
        values = values[:0]
        columns = columns[:0]
    elif nested:
        values = np.zeros(len(counts))
        columns = np.zeros(len(counts), int)
        values[counts > 0] = entries.data
        columns[counts > 0] = entries.indices
    data = {
        "whole": int(whole),
        "nested": int(nested),
        "C": dense(matrix) if whole else np.zeros((0, 0)),
        "n_entries": len(values),
        "entries": values,
        "columns": columns + 1,
        "starts": entries.indptr + 1,
    }
    return {name + suffix: value for name, value in data.items()}


def _is_overlapping(factor: Factor) -> bool:
    """Whether all levels are factorised together, as the waves of a Gaussian process are."""
    profile = factor.members[0].block.profile
    return profile is not None and profile.overlapping


def _suffix(k: int) -> str:
    return f"_f{k + 1}"


def _pairs(count: int) -> dict[tuple[int, int], tuple[int, int]]:
    """The pairs of effects on and below the diagonal: Stan's row and column, and the two positions."""
    return {(b + 1, a + 1): (a, b) for a, b in combinations_with_replacement(range(count), 2)}


def _data(problem: Problem, mode: StandIn, k: int, followed: np.ndarray) -> dict[str, Any]:
    """The kth factor's information `P`, its linear term `h`, and the matrices `C` by which `h` falls.

    It falls as later factors' effects rise, and as the parameters at the coordinates `followed` do. Along a
    ridge it rises by `H` times the path.
    """
    estimate = mode.estimate
    conditional = estimate.normal.conditionals[k]
    factor = conditional.factor
    s = _suffix(k)
    start = problem.slices[k].stop
    later_effects = problem.size - start
    information = conditional.within_levels
    slopes = conditional.slopes
    effects = estimate.position.effects[:, None]
    if mode.ridge:
        effects = np.hstack([effects, mode.ridge.effects_path])
    mean = effects[problem.slices[k]] + slopes[:, :later_effects] @ effects[start:]
    rotation = _rotation(conditional, estimate.precisions[k], len(problem.model.rows))
    if rotation is not None:
        turn = np.kron(np.eye(len(factor.members)), rotation.T)
        information = factor.by_level(turn @ dense(conditional.information) @ turn.T)
        mean = turn @ mean
        slopes = turn @ slopes
    # Stan ignores the information between levels. An `h` made from the precision that it does use still gives the
    # right conditional mean at the estimated scales.
    precision = factor.matrix(information + estimate.precisions[k])
    together = {}
    if _is_overlapping(factor):
        whole = dense(conditional.information)
        together = {f"P{s}": (whole + whole.T) / 2}
        precision = whole + factor.matrix(estimate.precisions[k]).toarray()
    coupling = precision @ slopes

    data: dict[str, Any] = {
        **together,
        f"G{s}": factor.levels,
        f"h{s}": precision @ mean[:, 0],
        f"first{s}": factor.members[0].effect.position,
        f"rotated{s}": int(rotation is not None),
        f"E{s}": np.zeros((0, 0)) if rotation is None else rotation,
    }
    if mode.ridge:
        data[f"H{s}"] = precision @ mean[:, 1:]
        data[f"noise_path{s}"] = mode.ridge.noise_paths[k]
    for (row, column), (a, b) in _pairs(len(factor.members)).items():
        data[f"P{s}_{row}_{column}"] = information[:, a, b]
    if len(followed):
        data[f"C{s}"] = dense(coupling[:, later_effects:]) @ estimate.normal.jacobian[:, followed]
    for j, later in enumerate(problem.slices[k + 1 :], k + 1):
        data |= _coupling_data(coupling[:, later.start - start : later.stop - start], s + _suffix(j))
    return data


def conditional_fragments(
    problem: Problem, mode: StandIn, whitening: Whitening, scaled_by_noise: bool
) -> list[Fragment]:
    """A fragment for each factor, the last first, since each is conditioned on those after it.

    With `scaled_by_noise`, Stan divides `P` and `h` by the square of `sigma` over its estimate.
    """
    fragments = []
    for k, factor in enumerate(problem.factors):
        members = factor.members
        profile = members[0].block.profile
        independent = mode.estimate.normal.conditionals[k].independent
        levels_may_correlate = k > 0 or factor.is_basis or not independent
        weighted = k == 0 and _is_overlapping(factor) and not mode.ridge and is_weighted_regression(problem)
        context = {
            "s": _suffix(k),
            "M": len(members),
            "later": {_suffix(j): len(later.members) for j, later in enumerate(problem.factors) if j > k},
            "precisions": {
                entry: _prior_precision(members[a], members[b])
                for entry, (a, b) in _pairs(len(members)).items()
            },
            "targets": [_target(member, _suffix(k)) for member in members],
            "conditional_sds": [_conditional_sd(member) for member in members],
            "profile": profile.stan if profile else "",
            "overlapping": _is_overlapping(factor),
            "weighted": weighted,
            "standardised": profile and profile.standardised,
            # Earlier factors read its effects.
            "needed": k > 0,
            "has_moved": len(whitening.followed) > 0,
            "rotatable": levels_may_correlate and not profile,
            "sliced": _is_slice(members[0]),
            "noise": scaled_by_noise,
            "degree": DEGREE if mode.ridge else 0,
            "stretched": whitening.stretching is not None,
        }
        data = _data(problem, mode, k, whitening.followed)
        if weighted:
            data |= regression_data(problem, mode, whitening.followed)
        fragments.append(Fragment("reformulations/conditional.stan.j2", context, data))
    return fragments[::-1]
