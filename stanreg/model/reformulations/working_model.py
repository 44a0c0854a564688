"""A quick, rough fit of a multilevel model by penalised quasi-likelihood.

It only tunes a parameterisation: an error here costs time, and never changes the posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stanreg.core.links import LINKS
from stanreg.model.reformulations.linear import offsets, stan_design
from stanreg.model.response import Response
from stanreg.terms.group import Group
from stanreg.terms.scope import Rows

#: For each family and link, the power of the mean in the variance (None for a proportion).
VARIANCE_POWERS = {
    **dict.fromkeys([("gaussian", "identity"), ("student", "identity"), ("lognormal", "identity")], 0),
    **dict.fromkeys([("poisson", "log"), ("negbinomial", "log"), ("geometric", "log")], 1),
    ("Gamma", "log"): 2,
    **dict.fromkeys([("bernoulli", "logit"), ("binomial", "logit")], None),
}
_ROUNDS = 10


@dataclass(frozen=True)
class WorkingEffects:
    """One group-level term. Arrays are effects x levels."""

    sd: np.ndarray
    effects: np.ndarray
    #: The share of each effect's prior variance that the data remove.
    reliability: np.ndarray
    #: Effects x levels x coefficients: how far each effect falls as a population-level coefficient rises.
    pull: np.ndarray


def working_fit(
    response: Response, groups: Sequence[Group], rows: Rows
) -> tuple[np.ndarray, list[WorkingEffects]]:
    """Stan's `Intercept` and `b`, and the effects of each term."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    family, predictor, known = response.family, response.predictors["mu"], response.known(rows.frame)
    power, link, count = VARIANCE_POWERS[family.name, family.link], LINKS[family.link], len(rows)
    exposure = known.get("trials", known.get("rate", np.ones(count)))
    y = response.encoded(rows.frame) / np.where(exposure > 0, exposure, 1)
    y = np.log(y) if family.prior_link == "log" else y
    X, offset = stan_design(predictor, rows), offsets(predictor, rows)
    unit = np.sqrt(np.square(X).mean(axis=0)).clip(1e-300)
    X = X / unit
    designs = [(rows.matrix(g.design), g.grouping.codes(rows.frame)[0], len(g.grouping)) for g in groups]
    Z = sparse.hstack(
        [
            sparse.csr_array((z, (np.arange(count), codes)), (count, levels))
            for own, codes, levels in designs
            for z in own.T
        ],
        format="csr",
    )
    ends = np.cumsum([own.shape[1] * levels for own, _, levels in designs])[:-1]
    sds = [np.array([0.5 * coefficient.scale for coefficient in group.coefficients]) for group in groups]
    dispersed = family.name not in ("poisson", "bernoulli", "binomial")
    dispersion = float(np.var(y)) / 2 or 1.0 if power == 0 else 1.0
    eta = link.forward((y * exposure + 0.5) / (exposure + 1) if power is None else (y + y.mean()) / 2)

    for _ in range(_ROUNDS):
        mean = link.inverse(eta)
        slope = mean * (1 - mean) if power is None else mean if power else np.ones(count)
        information = exposure * (slope if power is None else mean ** (2 - power) if power else 1)
        target, weights = eta - offset + (y - mean) / slope, information / dispersion
        weighted = Z.T.multiply(weights).tocsr()
        penalty = np.concatenate(
            [np.repeat(sd**-2, levels) for sd, (*_, levels) in zip(sds, designs, strict=True)]
        )
        solved = splu((weighted @ Z + sparse.diags_array(penalty)).tocsc()).solve(
            weighted @ np.column_stack([X, target])
        )
        # What is left of X once the effects have taken their share; a slight ridge copes with aliasing.
        left = (X - Z @ solved[:, :-1]).T * weights
        beta = np.linalg.solve(left @ X + 1e-6 * weights.mean() * np.eye(X.shape[1]), left @ target)
        effects = solved[:, -1] - solved[:, :-1] @ beta
        fitted = X @ beta + Z @ effects
        eta = fitted + offset if power == 0 else np.clip(fitted + offset, eta - 2, eta + 2)
        result = []
        for sd, design, own, pull in zip(
            sds, designs, np.split(effects, ends), np.split(solved[:, :-1] * unit, ends), strict=True
        ):
            reliability, own = _reliability(sd, *design, weights), own.reshape(len(sd), -1)
            result.append(WorkingEffects(sd, own, reliability, pull.reshape(*own.shape, X.shape[1])))
        sds = [
            np.sqrt(np.square(one.effects).sum(axis=1) / one.reliability.sum(axis=1)).clip(one.sd / 10)
            for one in result
        ]
        if dispersed:
            spent = X.shape[1] + sum(one.reliability.sum() for one in result)
            dispersion = float(information @ np.square(target - fitted)) / max(count - spent, 1)
    return beta / unit, result


def _reliability(
    sd: np.ndarray, Z: np.ndarray, codes: np.ndarray, levels: int, weights: np.ndarray
) -> np.ndarray:
    scaled = Z * sd
    precision = np.array(
        [[np.bincount(codes, weights * a * b, levels) for a in scaled.T] for b in scaled.T]
    ).T
    return (1 - np.linalg.inv(precision + np.eye(len(sd))).diagonal(axis1=1, axis2=2).T).clip(1e-9, 1 - 1e-9)
