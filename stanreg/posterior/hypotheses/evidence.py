"""Evidence for hypotheses about parameters, with brms's columns."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError, suggestion
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import BUILT_IN, variables
from stanreg.posterior.hypotheses.text import Hypothesis
from stanreg.posterior.summaries import Summariser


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


def evidence(
    hypothesis: Hypothesis, values: np.ndarray, alpha: float, robust: bool, probs: Sequence[float] | None
) -> pd.DataFrame:
    """A row for each row of draws of the hypothesis's difference. The ratio of an equality is left NaN."""
    if not np.isfinite(values).all():
        raise FormulaError(
            f"{hypothesis.label[:200]!r} is infinite or undefined in {(~np.isfinite(values)).mean():.1%} of the "
            "draws. Check its logs, roots and divisions."
        )
    tail = alpha / 2 if hypothesis.sign == "=" else alpha
    summariser = Summariser((tail, 1 - tail) if probs is None else probs, robust)
    with np.errstate(all="ignore"):
        estimate, error, low, high = summariser(values).T
        if hypothesis.sign == "=":
            probability = ratio = np.full(len(values), np.nan)
            star = (low > 0) | (high < 0)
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
