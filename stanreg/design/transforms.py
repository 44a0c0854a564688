"""The functions of a formula that are not elementwise arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stanreg.design import contrast_matrices, factors
from stanreg.design.bases import Polynomial, Scale, Spline
from stanreg.design.factors import Cut, Factor
from stanreg.design.options import Options
from stanreg.design.values import Values

# A frozen transform takes its column and the term's text. It pickles.
Frozen = Callable[[Values, str], Values]


@dataclass(frozen=True)
class Transform:
    """A function of a column `x` and some settings, learned once and replayed on any rows."""

    learn: Callable[[Values, Options], Frozen]
    settings: tuple[str, ...] = ()
    labels: bool = False  # it reads its column as labels, so that 7 and "7" are alike
    evaluated: bool = True  # its settings are constants that `learn` reads


_SPLINE = ("intercept", "Boundary.knots")
_CUT = ("breaks", "labels", "include.lowest", "right", "dig.lab", "ordered_result")

TRANSFORMS = {
    "scale": Transform(Scale.learn, ("center", "scale")),
    "poly": Transform(Polynomial.learn, ("degree", "raw")),
    "bs": Transform(Spline.learn_bs, ("df", "knots", "degree", *_SPLINE)),
    "ns": Transform(Spline.learn_ns, ("df", "knots", *_SPLINE)),
    "cut": Transform(Cut.learn, _CUT),
    "factor": Transform(Factor.learn, ("levels", "labels", "ordered"), labels=True),
    "ordered": Transform(partial(Factor.learn, ordered=True), ("levels", "labels"), labels=True),
    "as.factor": Transform(partial(Factor.learn, keep=True), labels=True),
    "as.ordered": Transform(partial(Factor.learn, ordered=True), labels=True),
    "C": Transform(
        partial(Factor.learn, keep=True), contrast_matrices.SETTINGS, labels=True, evaluated=False
    ),
    "droplevels": Transform(Factor.learn, labels=True),
    "relevel": Transform(Factor.learn_relevel, ("ref",)),
}

CONVERSIONS: dict[str, Frozen] = {
    "as.numeric": factors.as_numeric,
    "as.double": factors.as_numeric,
    "as.integer": factors.as_integer,
    "as.logical": factors.as_logical,
    "as.character": factors.as_character,
}


def _variance(x: np.ndarray) -> float:
    return float(x.var(ddof=1)) if len(x) > 1 else np.nan


# Statistics of a whole column, which become constants.
STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
    "var": _variance,
    "sd": lambda x: np.sqrt(_variance(x)),
    "mad": lambda x: 1.4826 * np.median(np.abs(x - np.median(x))),
    "IQR": lambda x: np.ptp(np.quantile(x, [0.25, 0.75])),
    "range": lambda x: [x.min(), x.max()],
}
