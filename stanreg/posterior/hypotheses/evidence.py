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
    parameters = {}
    for name in variables(hypothesis.difference):
        spellings = [prefix + name, prefix + name.replace(", ", ","), prefix + "".join(name.split())]
        matches = [spelling for spelling in spellings if spelling in available]
        if matches:
            parameters[name] = matches[0]
        elif name not in BUILT_IN:
            raise FormulaError(
                f"The fit has no parameter {prefix + name[:200]!r}. {_mend(name, prefix, available)}"
            )
    if not parameters:
        raise FormulaError(f"The hypothesis {hypothesis.label[:200]!r} names no parameter.")
    return parameters


def _mend(name: str, prefix: str, available: Collection[str]) -> str:
    """Advice about a name that matches no parameter with this prefix."""
    in_class = [other.removeprefix(prefix) for other in available if other.startswith(prefix)]
    if name in available or not in_class:
        return "Pass class_='' to use full names."
    return suggestion(name, in_class)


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
    if probs is None:
        tail = alpha / 2 if hypothesis.sign == "=" else alpha
        probs = (tail, 1 - tail)
    with np.errstate(all="ignore"):
        estimate, error, low, high = Summariser(probs, robust)(values).T
        if hypothesis.sign == "=":
            probability = np.full(len(values), np.nan)
            star = (low > 0) | (high < 0)
        else:
            holds = values > 0 if hypothesis.sign == ">" else values < 0
            probability = holds.mean(axis=1)
            star = probability > 1 - alpha
        ratio = probability / (1 - probability)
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
