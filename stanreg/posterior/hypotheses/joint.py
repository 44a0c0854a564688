"""Hypotheses of several inequalities, such as `"a > 0 & b > a"` and `"-1 < x < 0"`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError, warn
from stanreg.formula.nodes import BUILT_IN, variables
from stanreg.posterior.hypotheses.evidence import difference, evidence, resolve
from stanreg.posterior.hypotheses.savage_dickey import joint_prior
from stanreg.posterior.hypotheses.text import Hypothesis, words_of
from stanreg.posterior.relabelling import sorted_by_values
from stanreg.posterior.state import FitState

_SIGNS = ("<", ">")
#: What no draw of n does has a probability below this many over n, 19 times in 20.
_RULE_OF_THREE = 3
#: With fewer of the prior's draws on either side, chance would decide its odds.
_LEAST_PRIOR_DRAWS = 30
_DEEPEST = 50


def _split(words: Sequence[str], separators: Collection[str]) -> tuple[list[list[str]], list[str]]:
    """The stretches between the separators that stand outside all parentheses, and those separators."""
    parts: list[list[str]] = [[]]
    found = []
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if depth == 0 and word in separators:
            found.append(word)
            parts.append([])
        else:
            parts[-1].append(word)
    return parts, found


@dataclass(frozen=True)
class JointHypothesis:
    """A claim that all of its parts hold, or that any does."""

    label: str
    parts: Sequence["JointHypothesis | Hypothesis"]
    needs_all: bool = True
    #: The middle of an interval such as `-1 < x < 0`, less zero.
    middle: Hypothesis | None = None

    def inequalities(self) -> Iterator[Hypothesis]:
        for part in self.parts:
            yield from [part] if isinstance(part, Hypothesis) else part.inequalities()

    def names(self, prefix: str, available: Collection[str]) -> dict[str, str]:
        """The parameter that each name stands for."""
        resolved = [resolve(part, prefix, available) for part in self.inequalities()]
        return {name: parameter for names in resolved for name, parameter in names.items()}

    def holds(self, values_of: Callable[[Hypothesis], np.ndarray]) -> np.ndarray:
        """A mask of the draws in which it is true, given each inequality's left side minus its right."""
        masks = []
        for part in self.parts:
            if isinstance(part, JointHypothesis):
                masks.append(part.holds(values_of))
                continue
            values = values_of(part)
            if np.isnan(values).any():
                raise FormulaError(
                    f"{part.label[:200]!r} is undefined in some draws. Check its logs and roots."
                )
            masks.append(values > 0 if part.sign == ">" else values < 0)
        return np.all(masks, axis=0) if self.needs_all else np.any(masks, axis=0)


def _read_joint(words: Sequence[str], depth: int = 0) -> JointHypothesis:
    """As in R, `&` binds more tightly than `|`."""
    text = "".join(words).strip()
    words = words_of(text)
    if depth > _DEEPEST:
        raise FormulaError("The hypothesis is nested too deeply. Remove some parentheses.")
    for separator in "|&":
        clauses, found = _split(words, separator)
        if found:
            return JointHypothesis(
                text, [_read_joint(clause, depth + 1) for clause in clauses], separator == "&"
            )
    stretches, signs = _split(words, _SIGNS)
    if not signs and text.startswith("(") and text.endswith(")"):
        return _read_joint(words[1:-1], depth + 1)
    if not signs or "=" in words:
        raise FormulaError(
            f"{text[:200]!r} cannot be part of a joint hypothesis, which joins inequalities with & or |, "
            "as in 'a > 0 & b > a'. In place of an equality, state an interval such as '-0.1 < a < 0.1'."
        )
    sides = ["".join(stretch) for stretch in stretches]
    parts = [
        Hypothesis.read(left + sign + right)
        for (left, right), sign in zip(pairwise(sides), signs, strict=True)
    ]
    middle = Hypothesis.read(f"{sides[1]} = 0") if len(signs) == 2 and signs[0] == signs[1] else None
    return JointHypothesis(text, parts, middle=middle)


def read_hypothesis(text: object) -> Hypothesis | JointHypothesis:
    """The single or joint hypothesis in a user's text."""
    words = words_of(text)
    if "&" in words or "|" in words or sum(word in _SIGNS for word in words) > 1:
        return _read_joint(words)
    return Hypothesis.read(text)


def joint_evidence(
    claim: JointHypothesis, values_of: Callable[[Hypothesis], np.ndarray], alpha: float, robust: bool,
    probs: Sequence[float] | None,
) -> pd.DataFrame:  # fmt: skip
    """A row for each row of draws. Only an interval has an estimate, which is that of its middle."""
    probability = claim.holds(values_of).mean(axis=1)
    summaries: Any = dict.fromkeys(["Estimate", "Est.Error", "CI.Lower", "CI.Upper"], np.nan)
    if claim.middle and set(variables(claim.middle.difference)) - set(BUILT_IN):
        table = evidence(claim.middle, values_of(claim.middle), alpha, robust, probs)
        summaries = {name: table[name].to_numpy() for name in summaries}
    with np.errstate(divide="ignore"):
        odds = probability / (1 - probability)
    verdict = {
        "Evid.Ratio": odds,
        "Post.Prob": probability,
        "Star": np.where(probability > 1 - alpha, "*", ""),
    }
    return pd.DataFrame({"Hypothesis": claim.label, **summaries, **verdict})


def bayes_factor(
    fit: FitState, claim: JointHypothesis, names: dict[str, str], probability: float, rng: np.random.Generator
) -> dict[str, Any]:
    """`Prior.Prob`, and `Bayes.Factor` against the complement: the posterior odds over the prior odds."""
    columns: dict[str, Any] = {"Prior.Prob": np.nan, "Bayes.Factor": np.nan}
    sampled = joint_prior(fit.model, set(names.values()), rng)
    if not sampled or sampled.keys() & sorted_by_values(fit.model, fit.draws):
        return columns
    if fit.edited or fit.model.is_survey:
        cause = "come from an edited program" if fit.edited else "are adjusted by weights(survey=TRUE)"
        warn(f"{claim.label[:200]!r} gets no Bayes factor, since the draws {cause}.")
        return columns
    try:
        in_prior = claim.holds(lambda part: difference(part, names, sampled.__getitem__))
    except FormulaError:  # The prior reaches values at which the hypothesis is undefined.
        return columns
    columns["Prior.Prob"] = prior = in_prior.mean()
    if min(in_prior.sum(), (~in_prior).sum()) < _LEAST_PRIOR_DRAWS:
        return columns
    if probability in (0, 1):
        columns["BF.Bound"] = ">" if probability else "<"
        probability = abs(probability - min(0.5, _RULE_OF_THREE / len(fit.draws)))
        warn(
            f"All draws lie on one side of {claim.label[:200]!r}, so its Bayes.Factor is a bound: "
            f"report it with {columns['BF.Bound']!r}."
        )
    columns["Bayes.Factor"] = probability / (1 - probability) * (1 - prior) / prior
    return columns
