"""The forward search: at each step, the term that brings the submodel nearest to the reference."""

from typing import Any

import numpy as np

from stanreg.posterior.selection.candidates import Candidates
from stanreg.posterior.selection.layers import solver
from stanreg.posterior.selection.reference import Reference

#: The terms are screened by one step of Newton's method. At most this many are then projected in full,
_SHORTLIST = 5
#: of those that promise at least this share of the best one's gain.
_PROMISING = 0.7


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _promised_gains(
    reference: Reference, chosen: list[str], solution: np.ndarray, terms: list[str]
) -> np.ndarray:
    """How far each term would lower the objective, were that quadratic."""
    objective = reference.objective
    gradient = objective.evaluate(solution, reference.pooled)[1]
    information = objective.information(solution, reference.pooled)
    active = reference.coefficients.active(chosen)
    inside = np.flatnonzero(active)
    outside = np.flatnonzero(~active)
    # The information that is left in the other coefficients once the submodel's own have adjusted to them.
    crossed = _dense(information[inside][:, outside])
    left = _dense(information[outside][:, outside])
    if len(inside):
        left = left - crossed.T @ solver(information[inside][:, inside])(crossed)
    # A smooth brings its penalty with it.
    penalties = objective.precision * reference.pooled.coefficients[:, 0] ** 2
    gains = []
    for term in terms:
        places = np.flatnonzero(reference.coefficients.terms[outside] == term)
        score = gradient[outside[places]]
        step = solver(left[np.ix_(places, places)])(score)
        gains.append(0.5 * (np.sum(score * step) - penalties[outside[places]].sum()))
    return np.array(gains)


def forward_search(reference: Reference, candidates: Candidates, size: int) -> list[str]:
    """The first `size` terms, in the order in which they enter."""
    chosen: list[str] = []
    solution = reference.project_pooled(chosen, reference.pooled.coefficients)[0]
    while len(chosen) < size:
        terms = candidates.eligible(chosen)
        gains = _promised_gains(reference, chosen, solution, terms)
        best, *others = np.argsort(-gains, kind="stable")[:_SHORTLIST]
        shortlist = [terms[best], *(terms[k] for k in others if gains[k] >= _PROMISING * gains[best])]
        projections = [reference.project_pooled([*chosen, term], solution) for term in shortlist]
        winner = int(np.argmin([value for _, value in projections]))
        chosen.append(shortlist[winner])
        solution = projections[winner][0]
    return chosen
