"""`pp_check`: which types of check suit a response, and which suits it best."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError, choose, listing
from stanreg.families.additions.observation import INTERVAL, RIGHT
from stanreg.plots import binned, calibration, drawing, frequencies, overlays, survival
from stanreg.plots.replicates import Replicates
from stanreg.plots.style import Figure, panels
from stanreg.posterior.labels import has_labels, has_order
from stanreg.posterior.prediction import PREDICTING
from stanreg.posterior.state import FitState

#: Whole numbers over a range this narrow get bars by default, and up to the next a rootogram.
FEW_VALUES, SOME_VALUES = 10, 100
#: The families whose whole numbers are waiting times, not counts.
_DISCRETE_TIMES = ("discrete_weibull", "geometric")


def _span(data: Replicates) -> float:
    """How many whole numbers the observed responses range over."""
    return np.ptp(data.y) + 1 if data.family.support.integer else np.inf


def _countable(data: Replicates) -> bool:
    return bool(data.labels) or _span(data) <= frequencies.MAX_VALUES


def _ordered(data: Replicates) -> bool:
    return has_order(data.family)


def _labelled(data: Replicates) -> bool:
    return has_labels(data.response)


def _censorable(data: Replicates) -> bool:
    return "cens" in data.family.additions


def _censored_times(data: Replicates) -> bool:
    """Whether the responses could be times, and some are known only to have passed a point or an interval's start."""
    known = data.response.known(data.prediction().frame)
    counts = data.family.support.integer and data.family.name not in _DISCRETE_TIMES
    if "cens" not in known or counts:
        return False
    return bool(np.isin(known["cens"][data.rows], (RIGHT, INTERVAL)).any() and (data.y >= 0).all())


@dataclass(frozen=True)
class Type:
    draw: Callable[..., None]
    suits: Callable[[Replicates], bool] = _ordered
    needs: str = "numbers or ordered categories"
    #: The most observations that it expands a table of counts to; 0 if it takes the rows as they are.
    expands_to: int = 500_000
    #: It needs a value in place of each censored response.
    completes: bool = True
    #: It can follow fractional weights. The band of a LOO-PIT holds only for observations that count equally.
    weighs: bool = True


#: Each transform takes all draws, where the other checks take a few.
_MOST_TRANSFORMS = 20_000
_WHOLE = f"whole numbers within a range of {frequencies.MAX_VALUES}"
TYPES = {
    "bars": Type(frequencies.bars, _countable, f"categories, or {_WHOLE}"),
    "rootogram": Type(frequencies.rootogram, lambda data: _countable(data) and not data.labels, _WHOLE),
    "dens_overlay": Type(overlays.dens_overlay),
    "ecdf_overlay": Type(overlays.ecdf_overlay),
    "stat": Type(overlays.stat),
    "intervals": Type(overlays.intervals, expands_to=0, completes=False),
    "km_overlay": Type(survival.km_overlay, _censorable, "a time to an event", completes=False),
    "calibration": Type(binned.calibration, _labelled, "an outcome with labels", 0, completes=False),
    "error_binned": Type(binned.error_binned, lambda _: True, expands_to=0, completes=False),
    "loo_pit": Type(calibration.ecdf, expands_to=_MOST_TRANSFORMS, completes=False, weighs=False),
    "loo_pit_ecdf": Type(calibration.ecdf, expands_to=_MOST_TRANSFORMS, completes=False, weighs=False),
    "loo_pit_qq": Type(calibration.qq, expands_to=_MOST_TRANSFORMS, completes=False, weighs=False),
    "loo_pit_overlay": Type(calibration.overlay, expands_to=_MOST_TRANSFORMS, completes=False, weighs=False),
}


def default_type(data: Replicates) -> str:
    # Any intercept reproduces the overall shares of labels, so bars of them would check only the priors.
    binary_or_nominal = not has_order(data.family) or not (data.labels or "trials" in data.response.additions)
    if _labelled(data) and binary_or_nominal and data.model.sample_prior != "only":
        return "calibration"
    if _censored_times(data):
        return "km_overlay"
    if data.labels or _span(data) <= FEW_VALUES:
        return "bars"
    if _span(data) <= SOME_VALUES:
        return "rootogram"
    # A density would smear whole numbers, or the share of responses that sit on a bound.
    support = data.family.support
    lumpy = support.integer or np.isin(data.y, (support.lower, support.upper)).any()
    return "ecdf_overlay" if lumpy else "dens_overlay"


def pp_check(
    fit: FitState,
    kind: str | None,
    group: str | None,
    newdata: Any,
    options: Mapping[str, Any],
    ax: Any = None,
) -> Figure:
    """The observed responses beside the model's replicates."""
    if kind is not None:
        choose("type of pp_check", kind, [*TYPES, *(f"{name}_grouped" for name in TYPES)])
        if kind.endswith("_grouped") and group is None:
            raise ArgumentError(f"type={kind!r} needs group=, the column whose values get a panel each.")
    predicting = {name: value for name, value in options.items() if name in PREDICTING}
    own = {name: value for name, value in options.items() if name not in predicting}
    data = Replicates(fit, newdata, predicting)
    kind = kind or default_type(data)
    check = TYPES[kind.removesuffix("_grouped")]
    if not check.suits(data):
        suitable = listing((name for name, other in TYPES.items() if other.suits(data)), len(TYPES))
        raise ArgumentError(
            f"type={kind!r} needs {check.needs}, which the {data.family.name} response "
            f"{data.response.syntax.text!r} is not. Use {suitable}."
        )
    drawing.check_options(kind, check.draw, own, ("type", "group", "newdata", *PREDICTING))
    if check.expands_to:
        data.expand_counts(check.expands_to, check.weighs)
    if check.completes:
        data.complete_censored()
    groups = list(data.groups(group))
    figure, grid = panels(len(groups), size=None if len(groups) <= 9 else (2.8, 2.2), ax=ax)
    for axes, (title, _) in zip(grid, groups, strict=True):
        if title:
            axes.set_title(drawing.wrapped(title), fontsize=10)
    check.draw(data, [(axes, places) for axes, (_, places) in zip(grid, groups, strict=True)], **own)
    drawing.legend(figure, grid[0])
    if data.notes:
        drawing.footnote(figure, " ".join(data.notes), ax)
    return figure
