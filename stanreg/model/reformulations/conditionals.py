"""Each factor's normal stand-in for the likelihood, as data from which Stan finds its conditional posterior."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.reformulations.whitening import Whitening
from stanreg.model.rough_fit.elimination import Conditional, dense
from stanreg.model.rough_fit.factors import Effect
from stanreg.model.rough_fit.search import RoughModes

#: A sparse product costs about this many dense ones for each entry.
_SPARSE_COST = 12


def _rotation(conditional: Conditional, precision: np.ndarray, rows: int) -> np.ndarray | None:
    """Combinations of the levels that are nearly independent, unless the levels themselves are.

    A rotation of the levels leaves their prior as it is.
    """
    factor, levels = conditional.factor, conditional.factor.levels
    if conditional.separate or factor.effects[0].uneven or levels**2 > 100_000 + 40 * rows:
        return None
    information = dense(conditional.information).reshape(len(precision), levels, len(precision), levels)
    pooled = np.einsum("m,mimj->ij", np.linalg.inv(precision).diagonal(), information) / len(factor.effects)
    scales = (1 + pooled.diagonal()) ** -0.5
    spectrum = np.linalg.eigvalsh((pooled + np.eye(levels)) * scales * scales[:, None])
    return None if 0.6 < spectrum[0] < spectrum[-1] < 1.4 else np.linalg.eigh(pooled)[1]


def _coupling(matrix: Any, s: str) -> dict[str, Any]:
    """A matrix as Stan data, in the form that multiplies fastest: whole, one entry a row, or compressed rows."""
    from scipy import sparse

    entries = sparse.csr_array(matrix)
    entries.eliminate_zeros()
    counts = np.diff(entries.indptr)
    nested = counts.max() <= 1
    whole = not nested and _SPARSE_COST * entries.nnz > np.prod(matrix.shape)
    values, columns = entries.data[: 0 if whole else None], entries.indices[: 0 if whole else None]
    if nested:
        values, columns = np.zeros(len(counts)), np.zeros(len(counts), int)
        values[counts > 0], columns[counts > 0] = entries.data, entries.indices
    return {
        f"whole{s}": int(whole),
        f"nested{s}": int(nested),
        f"C{s}": dense(matrix) if whole else np.zeros((0, 0)),
        f"n_entries{s}": len(values),
        f"entries{s}": values,
        f"columns{s}": columns + 1,
        f"starts{s}": entries.indptr + 1,
    }


def _prior_precision(one: Effect, other: Effect) -> str:
    """An entry of a level's prior precision in Stan, or "" where it is zero."""
    if one.variable is not other.variable:
        return ""
    if one.variable.type == "matrix":
        return f"Omega{one.variable.stan[1:]}[{one.place + 1}, {other.place + 1}]"
    return f"inv_square({one.sd.stan}{f'[{one.element + 1}]' if one.sd.dims else ''})"


def _target(effect: Effect, levels: str, s: str) -> str:
    """Where an effect's values go."""
    variable = effect.variable
    if variable.type == "matrix":
        return f"{variable.stan}[ : , {effect.place + 1}]"
    return f"{variable.stan}[(first{s} + 1):(first{s} + {levels})]" if effect.sd.dims else variable.stan


def conditional_fragments(found: RoughModes, whitening: Whitening, noise: bool, rows: int) -> list[Fragment]:
    """One for each factor, the last first, since each is conditioned on those after it."""
    estimate, factors = found.estimates[0], found.factors
    ends, fragments = np.cumsum([factor.size for factor in factors]), []
    for k, (conditional, precision) in enumerate(
        zip(estimate.normal.conditionals, estimate.precisions, strict=True)
    ):
        factor, s = conditional.factor, f"_f{k + 1}"
        blocks, slopes, count = conditional.blocks, conditional.slopes, len(factor.effects)
        later = ends[k:] - ends[k]
        mean = (
            estimate.effects[ends[k] - factor.size : ends[k]]
            + slopes[:, : later[-1]] @ estimate.effects[ends[k] :]
        )
        if (rotation := _rotation(conditional, precision, rows)) is not None:
            turn = np.kron(np.eye(count), rotation.T)
            blocks = factor.blocks(turn @ dense(conditional.information) @ turn.T)
            mean, slopes = turn @ mean, turn @ slopes
        # Whatever the blocks leave out, the conditional mean is then right at the rough scales.
        whole = factor.matrix(blocks + precision)
        coupling = whole @ slopes
        pairs: Sequence[tuple[int, ...]] = list(combinations_with_replacement(range(count), 2))
        data: dict[str, Any] = {f"G{s}": factor.levels, f"h{s}": whole @ mean}
        data |= {f"P{s}_{b + 1}_{a + 1}": blocks[:, a, b] for a, b in pairs}
        if len(whitening.coefficients):
            data[f"C{s}"] = (
                dense(coupling[:, later[-1] :]) @ estimate.normal.jacobian[:, whitening.coefficients]
            )
        for j in range(k + 1, len(factors)):
            data |= _coupling(coupling[:, later[j - k - 1] : later[j - k]], f"{s}_f{j + 1}")
        smooth = factor.effects[0].variable.type == "vector" and bool(factor.effects[0].sd.dims)
        rotatable = k > 0 or smooth or not conditional.separate
        if rotatable:
            data |= {
                f"rotated{s}": int(rotation is not None),
                f"E{s}": np.zeros((0, 0)) if rotation is None else rotation,
            }
        data |= {f"first{s}": factor.effects[0].place} if smooth else {}
        context = {
            "s": s,
            "M": count,
            "later": {f"_f{j + 1}": len(factors[j].effects) for j in range(k + 1, len(factors))},
            "precisions": {
                (b + 1, a + 1): _prior_precision(factor.effects[a], factor.effects[b]) for a, b in pairs
            },
            "targets": [_target(effect, f"G{s}", s) for effect in factor.effects],
            "determinants": [_conditional_sd(effect) for effect in factor.effects],
            "uneven": factor.effects[0].uneven,
            "needed": k > 0,
            "has_moved": len(whitening.coefficients) > 0,
            "rotatable": rotatable,
            "smooth": smooth,
            "noise": noise,
            "stretched": whitening.stretching is not None,
        }
        fragments.append(Fragment("reformulations/conditional.stan.j2", context, data))
    return fragments[::-1]


def _conditional_sd(effect: Effect) -> str:
    """An effect's prior standard deviation given those before it, in Stan."""
    sd = effect.sd.stan + (f"[{effect.element + 1}]" if effect.sd.dims else "")
    own = f" * L{effect.variable.stan[1:]}[{effect.place + 1}, {effect.place + 1}]"
    return sd + own * (effect.variable.type == "matrix" and effect.place > 0)
