"""Holding what a guide says against what its code found, and that against R's recorded answers."""

import json
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from docs.guides.pages import GUIDES

ANSWERS = json.loads((GUIDES / "answers.json").read_text())
#: A posterior mean may lie so many of R's standard errors from R's estimate. Priors and skew account for that much.
LARGEST_GAP = 0.4
#: The posterior standard deviation over R's standard error. R mostly takes variance components as known.
ERROR_RATIOS = (0.85, 1.35)
#: Another seed moves the end of an interval by up to this share of the interval's width.
SIMULATION_ERROR = 0.04
_NUMBER = r"([−-]?\d+(?:\.\d+)?)"
#: Between two words: a space, or a new line that may go on with a quotation.
_GAP = r"\s+(?:> )?"
_ESTIMATES = ["estimate", "conf_low", "conf_high"]


def _pattern(words: str) -> str:
    """A regular expression for these words, wherever their lines break."""
    return _GAP.join(map(re.escape, words.split(" ")))


def _written(number: float, decimals: int) -> str:
    return f"{number:z.{decimals}f}".replace("-", "−")


def _with_error(estimate: float, error: float | None, decimals: int) -> str:
    written = _written(estimate, decimals)
    return written if error is None else f"{written} ({error:.{decimals}f})"


class Claims:
    """Collects the `faults` of one page, and the rows of its table of agreement. `text` is the page."""

    def __init__(self, guide: str, text: str) -> None:
        self.faults: list[str] = []
        self._answers = ANSWERS.get(guide, {})
        self.text = text
        self._rows: list[str] = []

    def holds(self, statement: str, is_true: Any) -> None:
        """The page makes this statement, and it is true."""
        if not re.search(_pattern(statement), self.text):
            self.faults.append(f"The page no longer says {statement!r}.")
        elif not is_true:
            self.faults.append(f"It is not true that {statement!r}.")

    def quotes(self, phrase: str, *values: float, within: float = 0.0) -> None:
        """The page has this phrase, with each `{}` a number that is its value when rounded, give or take `within`.

        The values then replace those numbers, so that the sentence agrees with the output above it.
        """
        match = re.search(_NUMBER.join(map(_pattern, phrase.split("{}"))), self.text)
        computed = phrase.format(*(f"{value:.4g}" for value in values))
        if match is None:
            self.faults.append(f"The page no longer says {computed!r}.")
            return
        text = self.text
        # From the last, so that the places of the others stay.
        for group in range(len(values), 0, -1):
            value = values[group - 1]
            decimals = len(match[group].partition(".")[2])
            quoted = float(match[group].replace("−", "-"))
            if not abs(quoted - value) <= 0.5 * 10.0**-decimals + within:
                self.faults.append(f"The page says {match[0]!r}, and its code {computed!r}.")
                return
            text = text[: match.start(group)] + _written(value, decimals) + text[match.end(group) :]
        self.text = text

    def quotes_interval(self, phrase: str, row: pd.DataFrame | pd.Series, times: float = 1) -> None:
        """The phrase has the estimate and the interval of one row of a table, `times` a number such as 100 or -1."""
        estimate, *ends = times * np.asarray(row[_ESTIMATES], float).reshape(3)
        low, high = sorted(ends)
        self.quotes(phrase, estimate, low, high, within=SIMULATION_ERROR * (high - low))

    def agrees(self, name: str, draws: Any) -> None:
        """The mean and the standard deviation of the draws are near R's estimate and its standard error."""
        estimate = float(np.mean(draws))
        error = float(np.std(draws))
        answer = self._answers[name]
        self._compare(name, estimate, error, LARGEST_GAP * answer["se"])
        if not ERROR_RATIOS[0] <= error / answer["se"] <= ERROR_RATIOS[1]:
            self.faults.append(f"{name} has the error {error:.4g}, and in R {answer['se']:.4g}.")

    def near(self, name: str, estimate: float, within: float) -> None:
        """The estimate is near an answer of R's that has no standard error."""
        self._compare(name, estimate, None, within)

    def _compare(self, name: str, estimate: float, error: float | None, within: float) -> None:
        answer = self._answers[name]
        if not abs(estimate - answer["estimate"]) <= within:
            self.faults.append(f"{name} is {estimate:.4g}, and in R {answer['estimate']:.4g}.")
        decimals = max(2, 1 - math.floor(math.log10(error))) if error else 2
        ours = _with_error(estimate, error, decimals)
        theirs = _with_error(answer["estimate"], answer["se"], decimals)
        self._rows.append(f"| {name} | {ours} | {theirs} | `{answer['source']}` |")

    def agreement(self) -> str:
        """The comparisons with R, as a Markdown table."""
        return "\n".join(["| | stanreg (SD) | R (SE) | From |", "|---|---|---|---|", *self._rows])
