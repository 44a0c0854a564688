"""Warning of a known sign that the choices contradict. Its posterior would lie at zero, and look precise there."""

import numpy as np

from stanreg.core.errors import warn
from stanreg.families.pools import Pools
from stanreg.model.response import Response
from stanreg.model.tastes.response import TasteResponse
from stanreg.terms.base import sort_terms, spread_of
from stanreg.terms.group import Group
from stanreg.terms.population import Population
from stanreg.terms.traits import attributes

#: So many standard errors on the wrong side of zero happen to a true sign in at most about one study of 700.
_CONTRADICTING = 3.0
#: The precision of a weak prior on the utility of a typical difference. It keeps separated choices' estimates finite.
_RIDGE = 0.01
#: Newton's method stops after so many steps, or once none moves a coefficient by this share of its standard error.
_MOST_STEPS = 20
_SETTLED = 0.01


def _z_values(columns: np.ndarray, best: np.ndarray, weights: np.ndarray, situations: Pools) -> np.ndarray:
    """Each coefficient over its standard error, in a plain logit of the best rows; zeros if that does not settle."""
    columns = columns - columns[situations.first][situations.of]
    columns = columns / spread_of(columns, centred=False)
    coefficients = np.zeros(columns.shape[1])
    for _ in range(_MOST_STEPS):
        chances = situations.shares(columns @ coefficients)
        deviations = columns - situations.reduce(np.add, chances[:, None] * columns)[situations.of]
        information = deviations.T @ (deviations * (weights * chances)[:, None])
        covariance = np.linalg.inv(information + _RIDGE * np.eye(len(coefficients)))
        step = covariance @ ((weights * best) @ deviations - _RIDGE * coefficients)
        coefficients += step
        errors = np.sqrt(covariance.diagonal())
        if (np.abs(step) < _SETTLED * errors).all():
            return coefficients / errors
    return np.zeros(len(coefficients))


def _is_nearly_plain(response: TasteResponse) -> bool:
    """Whether a plain logit leaves out only how people differ, and nothing that could confound an attribute."""
    if any(
        own.terms for kind, own in sort_terms(response.written).items() if kind not in (Population, Group)
    ):
        return False
    varying = attributes(response.rows.frame, str(response.family.unit))
    return all(varying.isdisjoint(term.bar.group.columns()) for term in response.linear.terms_of(Group))


def warn_of_contradicted_signs(response: Response) -> None:
    """Warn of each sign of `signs=` or `price=` that a plain logit of the same terms clearly reverses."""
    if not (isinstance(response, TasteResponse) and response.signs and _is_nearly_plain(response)):
        return
    rows = response.rows
    population = response.linear.population
    coefs = [*population.coefs, *(taste.coef for taste in response.multiplied)]
    columns = np.hstack([population.matrix(rows), *(taste.column(rows) for taste in response.multiplied)])
    known = response.known(rows.frame)
    best = response.family.numeric(response.encoded(rows.frame))
    weights = known.get("weights", np.ones(len(rows)))
    for coef, z in zip(coefs, _z_values(columns, best, weights, Pools(known["unit"])), strict=True):
        if z * response.signs.get(coef, 0) >= -_CONTRADICTING:
            continue
        is_price = response.price is not None and coef == response.price.coef
        spoiled, option = (
            ("every willingness to pay", "price=") if is_price else ("its estimate", "that sign")
        )
        warn(
            f"The choices contradict the sign of {coef!r}: in a plain logit it is {abs(z):.1f} standard errors "
            f"{'above' if z > 0 else 'below'} zero, so {spoiled} comes from the bound and not from the data. Check "
            f"the column's coding, add what it is confounded with, or leave {option} out."
        )
