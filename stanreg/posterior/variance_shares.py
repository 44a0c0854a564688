"""Each grouping factor's share of the variance on the predictor's scale: the ICC, or I² in a meta-analysis."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, FamilyError
from stanreg.families.builtin.categorical import Softmax
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.state import FitState
from stanreg.terms.group import Group
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor

_GUMBEL = np.pi**2 / 6
#: The variance of the latent error that each link stands for.
_LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "probit_approx": 1.0, "cloglog": _GUMBEL}
_LATENT_FAMILIES = ("bernoulli", "binomial", "cumulative", "sratio", "cratio")


def _t_over_normal(df: np.ndarray) -> np.ndarray:
    """The variance of Student's t with a scale of one."""
    return np.where(df > 2, df / np.where(df > 2, df - 2, 1), np.inf)


#: By family and link, the variance of the error that is added to the predictor.
_ERROR_VARIANCES: dict[tuple[str, str], Callable[[Values], np.ndarray | float]] = {
    ("gaussian", "identity"): lambda p: p["sigma"] ** 2,
    ("skew_normal", "identity"): lambda p: p["sigma"] ** 2,
    ("student", "identity"): lambda p: p["sigma"] ** 2 * _t_over_normal(p["nu"]),
    ("lognormal", "identity"): lambda p: p["sigma"] ** 2,
    ("shifted_lognormal", "identity"): lambda p: p["sigma"] ** 2,
    ("Gamma", "log"): lambda p: special.polygamma(1, p["shape"]),
    ("weibull", "log"): lambda p: _GUMBEL / p["shape"] ** 2,
    ("exponential", "log"): lambda p: _GUMBEL,
    ("cox", "log"): lambda p: _GUMBEL,
}
#: For counts, the squared coefficient of variation beyond Poisson's.
_OVERDISPERSIONS: dict[str, Callable[[Values], np.ndarray | float]] = {
    "poisson": lambda p: 0.0,
    "negbinomial": lambda p: 1 / p["shape"],
    "geometric": lambda p: 1.0,
}


def _row_shares(response: Response, frame: pd.DataFrame) -> np.ndarray:
    """Each row's share of the total weight."""
    weights = response.known(frame).get("weights", np.ones(len(frame)))
    return weights / weights.sum()


def _mean_over_rows(
    prediction: Prediction, function: Callable[[Values], np.ndarray | float], shares: np.ndarray
) -> np.ndarray:
    def total(chunk: Chunk) -> np.ndarray:
        values = np.broadcast_to(function(chunk.ps[0]), (len(chunk.rows), len(prediction.draws)))
        return shares[chunk.rows] @ values

    return np.sum([part for _, part in prediction.map(total)], axis=0)


def _error_variance(prediction: Prediction, shares: np.ndarray) -> np.ndarray:
    """Each draw's variance within groups, on the scale of the predictor."""
    family = prediction.responses[0].family
    if (family.name, family.link) in _ERROR_VARIANCES:
        return _mean_over_rows(prediction, _ERROR_VARIANCES[family.name, family.link], shares)
    is_softmax = family.name in ("categorical", "multinomial") and isinstance(family, Softmax)
    # A multinomial probit has a variance for each category, and so no one latent variance.
    is_softmax &= family.link == "logit"
    if (family.name in _LATENT_FAMILIES or is_softmax) and family.link in _LATENT_VARIANCES:
        spread = _mean_over_rows(prediction, lambda p: p["disc"] ** -2.0 if "disc" in p else 1.0, shares)
        return _LATENT_VARIANCES[family.link] * spread
    if family.name in _OVERDISPERSIONS and family.link == "log":
        # The lognormal approximation at the mean count (Nakagawa, Johnson and Schielzeth, 2017).
        mean = _mean_over_rows(prediction, lambda p: p["mu"] * p["rate"] if "rate" in p else p["mu"], shares)
        return np.log1p(1 / mean + _mean_over_rows(prediction, _OVERDISPERSIONS[family.name], shares))
    raise FamilyError(
        f"icc() knows no residual variance for the {family.name} family with the {family.link} link. "
        "VarCorr() gives the spreads of the groups."
    )


def _factor_variance(terms: Sequence[Group], draws: Draws, shares: np.ndarray) -> np.ndarray:
    """The variance that one factor's terms add to a row's predictor, averaged over rows (Johnson, 2014)."""
    total = np.zeros(len(draws))
    for block in dict.fromkeys(term.block for term in terms):
        members = [term for term in terms if term.block is block]
        rows = members[0].scope.rows
        grouping = block.grouping
        columns = np.hstack([rows.matrix(term.design) for term in members])
        places = [place for term in members for place in term.places]
        codes = grouping.codes(rows.frame)[0]
        multipliers = shares
        if grouping.root is not None:
            multipliers = shares * np.asarray((grouping.root * grouping.root).sum(axis=1)).ravel()[codes]
        for stratum, sds in enumerate(block.sds):
            moments = columns.T * (multipliers * (grouping.stratum[codes] == stratum)) @ columns
            sd = draws.take(sds.names)[places].T
            correlations = block.correlation_matrices(draws, stratum)[:, places][:, :, places]
            variance = np.einsum("dj,djk,dk,jk->d", sd, correlations, sd, moments)
            total += variance * _t_over_normal(draws[block.tails.df.names[0]]) if block.tails else variance
    return total


def _typical_sampling_variance(predictor: Predictor, errors: np.ndarray) -> float:
    """That of Higgins and Thompson (2002), less what any moderators take up."""
    rows = predictor.scope.rows
    columns = np.hstack([rows.matrix(term.design) for term in predictor.terms_of(Population)])
    basis = np.linalg.svd(columns / errors[:, None], full_matrices=False)[0]
    rank = np.linalg.matrix_rank(columns / errors[:, None]) if columns.size else 0
    leverages = np.square(basis[:, :rank]).sum(axis=1)
    return (len(errors) - rank) / ((1 - leverages) / errors**2).sum()


def _terms_by_factor(predictor: Predictor) -> dict[str, list[Group]]:
    by_factor: dict[str, list[Group]] = {}
    for term in predictor.terms_of(Group):
        if term.channel or len(term.grouping.members) > 1 or not (term.ordinary or term.block.tails):
            raise ArgumentError("icc() has no one share for effects with mm(), cs() or mo(). See VarCorr().")
        by_factor.setdefault(term.grouping.name, []).append(term)
    return by_factor


def variance_shares(fit: FitState, resp: str | None) -> tuple[pd.DataFrame, np.ndarray]:
    """What each share is of, by grouping factor; and the shares x draws."""
    response = fit.model.response(resp)
    prediction = fit.prediction(resp=response.name or None, seed=0)
    predictors = {name: part for name, part in response.predictors.items() if part.scope.dpar.main}
    is_meta_analysis = "se" in response.additions
    has_sigma = is_meta_analysis and bool(response.additions["se"].options.get("sigma"))
    if not (has_sigma or any(predictor.terms_of(Group) for predictor in predictors.values())):
        raise ArgumentError(
            "icc() needs a group-level term, such as (1 | g), that adds to the linear predictor of the mean. "
            "One in a non-linear parameter, or in a taste that signs= or price= multiplies, has no such share."
        )
    if any(term.serial for predictor in predictors.values() for term in predictor.terms):
        raise ArgumentError("icc() needs independent residuals, and these are autocorrelated. See VarCorr().")
    shares = _row_shares(response, prediction.frame)
    error_variance = _error_variance(prediction, shares)

    keys = []
    values = []
    for name, predictor in predictors.items():
        variances = {
            factor: _factor_variance(terms, fit.draws, shares)
            for factor, terms in _terms_by_factor(predictor).items()
        }
        total = error_variance + sum(variances.values())
        if is_meta_analysis:
            errors = response.known(prediction.frame)["se"]
            if not errors.all():
                raise ArgumentError("I² needs every standard error in se() to be above zero.")
            total += _typical_sampling_variance(predictor, errors)
        if has_sigma:
            variances["sigma"] = error_variance
        for factor, variance in variances.items():
            keys.append({"group": factor, "dpar": name, "statistic": "I2" if is_meta_analysis else "ICC"})
            # An infinite variance, of effects with very heavy tails, is the whole.
            values.append(np.divide(variance, total, out=np.ones(len(total)), where=np.isfinite(variance)))
    table = pd.DataFrame(keys).set_index("group")
    return table.drop(columns="dpar") if len(predictors) == 1 else table, np.array(values)
