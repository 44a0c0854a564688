"""The changes to a predictor that comparisons and slopes measure, in marginaleffects' words."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise, permutations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.posterior.effects.grids import Covariates, spelled


def _log_odds(p: np.ndarray) -> np.ndarray:
    return np.log(p) - np.log1p(-p)


#: How two predictions are compared, and how the contrast of two values is written.
COMPARISONS: dict[str, tuple[Callable[[np.ndarray, np.ndarray], np.ndarray], str]] = {
    "difference": (np.subtract, "{high} - {low}"),
    "ratio": (np.divide, "{high} / {low}"),
    "lnratio": (lambda high, low: np.log(high / low), "ln({high} / {low})"),
    "lnor": (lambda high, low: _log_odds(high) - _log_odds(low), "ln(odds({high}) / odds({low}))"),
    "lift": (lambda high, low: (high - low) / low, "lift({high}, {low})"),
}
SLOPES = {"dydx": "dY/dX", "eyex": "eY/eX", "eydx": "eY/dX", "dyex": "dY/eX"}
PAIRINGS: dict[str, Callable[[list[Any]], Any]] = {
    "reference": lambda levels: [(levels[0], level) for level in levels[1:]],
    "sequential": pairwise,
    "pairwise": lambda levels: combinations(levels, 2),
    "all": lambda levels: permutations(levels, 2),
    "minmax": lambda levels: [(levels[0], levels[-1])],
}
REVERSED = ("revreference", "revsequential", "revpairwise")
_SPANS: dict[str, Callable[[Covariates, str], Any]] = {
    "sd": lambda data, name: data.mean(name) + data.sd(name) * np.array([-0.5, 0.5]),
    "2sd": lambda data, name: data.mean(name) + data.sd(name) * np.array([-1, 1]),
    "iqr": lambda data, name: data.quantiles(name, [0.25, 0.75]),
    "minmax": lambda data, name: data.quantiles(name, [0, 1]),
}


@dataclass(frozen=True)
class Change:
    """A change of one predictor from `low` to `high`, each a value or an array with one for each row."""

    term: str
    low: Any
    high: Any
    #: Its name, where that is not made of its two values.
    label: str = ""
    #: It is a small step, to be divided by its length.
    derivative: bool = False
    #: Rows stay in their groups, where the column is also a grouping factor.
    keeps_groups: bool = False
    #: For a small step, the rows' own values, which may lie at one end of it.
    at: Any = None

    def contrast(self, pattern: str) -> str:
        return self.label or pattern.format(low=spelled(self.low), high=spelled(self.high))


def named(variables: Any, covariates: Covariates, default: list[str]) -> dict[str, Any]:
    """The predictors asked for, each with what was said about it, or None."""
    if variables is None:
        variables = default
    elif not pd.api.types.is_list_like(variables):
        variables = [variables]
    covariates.check("variables", variables)
    return dict(variables) if isinstance(variables, Mapping) else dict.fromkeys(variables)


def has_levels(name: str, covariates: Covariates) -> bool:
    """Whether a column is a factor, a monotonic predictor, or an indicator of zeros and ones."""
    return covariates.discrete(name) or name in covariates.whole or covariates.indicator(name)


def pairs(how: str, levels: list[Any]) -> list[tuple[Any, Any]]:
    """The pairs, from and to, that one of the `PAIRINGS` or `REVERSED` names."""
    return [pair[::-1] if how in REVERSED else pair for pair in PAIRINGS[how.removeprefix("rev")](levels)]


def changes(name: str, how: Any, covariates: Covariates, frame: pd.DataFrame) -> Iterator[Change]:
    """The changes that `how` asks for: by default a step of one, or each level against the first."""
    if pd.api.types.is_list_like(how):
        if len(how) != 2 or not all(pd.api.types.is_scalar(value) and pd.notna(value) for value in how):
            raise ArgumentError(f"Give {name!r} two values to compare, not {how!r}.")
        # As in marginaleffects, numbers go from the lower to the higher, and levels in the order given.
        numbers = not covariates.discrete(name) and all(isinstance(value, Real) for value in how)
        yield Change(name, *(sorted(how) if numbers else how))
    elif covariates.discrete(name) or (has_levels(name, covariates) and how in (None, *PAIRINGS, *REVERSED)):
        how = "reference" if how is None else how
        choose(f"contrast for {name!r}", how, [*PAIRINGS, *REVERSED])
        yield from (Change(name, *pair) for pair in pairs(how, covariates.span(name, 2)))
    elif how is None or (isinstance(how, Real) and np.isfinite(float(how))):
        step, values = 1.0 if how is None else float(how), covariates.numbers(name, frame)
        low, high = (covariates.from_numbers(name, one) for one in (values, values + step))
        yield Change(name, low, high, f"{step:+g}", keeps_groups=True)
    else:
        choose(f"contrast for {name!r}, which also takes a step or two values", how, _SPANS)
        low, high = covariates.from_numbers(name, _SPANS[how](covariates, name)).tolist()
        yield Change(name, low, high, keeps_groups=True)
