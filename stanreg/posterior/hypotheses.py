"""Evidence for hypotheses about parameters, with brms's columns."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError, suggestion
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import BUILT_IN, variables
from stanreg.model.checked import CheckedModel
from stanreg.posterior.hypothesis_text import Hypothesis
from stanreg.posterior.summaries import Summariser
from stanreg.priors.sampling import sample

#: Enough to put the error of a prior's density near one percent.
PRIOR_DRAWS = 100_000
#: With fewer prior draws than this near the tested value, chance would decide the evidence ratio.
_LEAST_NEAR_ZERO = 30


def resolve(hypothesis: Hypothesis, prefix: str, available: Collection[str]) -> dict[str, str]:
    """The parameter that each name in a hypothesis stands for."""
    found = {}
    for name in variables(hypothesis.difference):
        spellings = [prefix + name, prefix + name.replace(", ", ","), prefix + "".join(name.split())]
        if match := next((spelling for spelling in spellings if spelling in available), None):
            found[name] = match
        elif name not in BUILT_IN:
            own = [other.removeprefix(prefix) for other in available if other.startswith(prefix)]
            mend = (
                "Pass class_='' to use full names." if name in available or not own else suggestion(name, own)
            )
            raise FormulaError(f"The fit has no parameter {prefix + name[:200]!r}. {mend}")
    if not found:
        raise FormulaError(f"The hypothesis {hypothesis.label[:200]!r} names no parameter.")
    return found


def difference(
    hypothesis: Hypothesis, names: Mapping[str, str], draws: Callable[[str], np.ndarray]
) -> np.ndarray:
    """The left side minus the right, draw by draw."""
    with np.errstate(all="ignore"):
        return np.asarray(evaluate(hypothesis.difference, lambda name: draws(names[name])), float)


def joint_prior(
    model: CheckedModel, names: Collection[str], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draws from the prior of these parameters; none unless each has a proper prior that is its own.

    A centred intercept, an ordered threshold or a group-level effect depends on other parameters.
    """
    if model.original:  # Its priors are on another model's parameters.
        return {}
    by_stan, found = {parameter.stan: parameter for parameter in model.parameters}, {}
    for public in model.parameters:
        places = [k for k, name in enumerate(public.names) if name in names]
        source = by_stan.get("L" + public.stan.removeprefix("Cor"), public) if public.derived else public
        if source.type == "cholesky_factor_corr":
            # The correlations of one matrix depend on one another.
            slots = list(source.slots) if len(places) == 1 else []
        else:
            independent = not source.derived and source.type in ("real", "vector", "matrix") and source.slots
            slots = [source.slots[k] for k in places] if independent else []
        for k, slot in zip(places, slots, strict=False):
            if (draws := sample(model.assigned[slot], source, PRIOR_DRAWS, rng)) is not None:
                found[public.names[k]] = draws
    return found if len(found) == len(names) else {}


def _kernel(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Each draw's Gaussian weight at zero, and the bandwidth: Silverman's, as in R's `density`."""
    spread = min(values.std(ddof=1), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34)
    width = 0.9 * spread * len(values) ** -0.2
    return np.exp(-0.5 * (values / width) ** 2), width


def _savage_dickey(posterior: np.ndarray, prior: np.ndarray | None) -> float:
    """The posterior's density at zero over the prior's."""
    if prior is None or len(posterior) < 2:
        return np.nan
    (after, after_width), (before, before_width) = _kernel(posterior), _kernel(prior)
    if not before.sum() >= _LEAST_NEAR_ZERO:
        return np.nan
    return (after.mean() / after_width) / (before.mean() / before_width)


def evidence(
    hypothesis: Hypothesis, values: np.ndarray, prior: np.ndarray | None, alpha: float, robust: bool
) -> pd.DataFrame:
    """A row for each row of draws of the hypothesis's difference."""
    if not np.isfinite(values).all():
        raise FormulaError(
            f"{hypothesis.label[:200]!r} is infinite or undefined in {(~np.isfinite(values)).mean():.1%} of the "
            "draws. Check its logs, roots and divisions."
        )
    tail = alpha / 2 if hypothesis.sign == "=" else alpha
    with np.errstate(all="ignore"):
        estimate, error, low, high = Summariser((tail, 1 - tail), robust)(values).T
        if hypothesis.sign == "=":
            ratio = np.array([_savage_dickey(row, prior) for row in values])
            probability, star = ratio / (1 + ratio), (low > 0) | (high < 0)
        else:
            probability = (values > 0 if hypothesis.sign == ">" else values < 0).mean(axis=1)
            ratio, star = probability / (1 - probability), probability > 1 - alpha
    return pd.DataFrame(
        {
            "Hypothesis": hypothesis.label,
            "Estimate": estimate,
            "Est.Error": error,
            "CI.Lower": low,
            "CI.Upper": high,
            "Evid.Ratio": ratio,
            "Post.Prob": probability,
            "Star": np.where(star, "*", ""),
        }
    )
