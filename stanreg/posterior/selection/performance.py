"""The held-out scores of the submodels, and the size that they suggest."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose

#: A loss of elpd that is too small to matter, whatever its standard error.
SMALL_LOSS = -4.0


@dataclass(frozen=True)
class Performance:
    """Log predictive densities, with a column for each held-out observation or group."""

    #: A row for each size from 0, and a last one for the reference model.
    pointwise: np.ndarray
    #: The number of observations that each column stands for.
    counts: np.ndarray

    def _total_and_error(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = self.counts.sum()
        total = values @ self.counts
        variance = (values - total[:, None] / count) ** 2 @ self.counts / (count - 1)
        return total, np.sqrt(count * variance)

    def table(self, baseline: str) -> pd.DataFrame:
        """Each row's elpd, and its difference from that of the reference ("ref") or of the best row ("best")."""
        choose("baseline", baseline, ("ref", "best"))
        elpd, se = self._total_and_error(self.pointwise)
        row = -1 if baseline == "ref" else np.argmax(elpd)
        difference, se_diff = self._total_and_error(self.pointwise - self.pointwise[row])
        return pd.DataFrame({"elpd": elpd, "se": se, "elpd_diff": difference, "se_diff": se_diff})

    def suggested_size(self, baseline: str = "best", thres_elpd: Any = SMALL_LOSS) -> int | None:
        """The smallest size within a standard error of the baseline, or above the threshold; None if none is."""
        if thres_elpd is not None and not (isinstance(thres_elpd, Real) and float(thres_elpd) <= 0):
            raise ArgumentError(f"thres_elpd is None or a loss of elpd such as -4, not {thres_elpd!r}.")
        sizes = self.table(baseline).iloc[:-1]
        # The full submodel differs from the reference by rounding alone.
        is_enough = (sizes["elpd_diff"] + sizes["se_diff"]).round(6) >= 0
        if thres_elpd is not None:
            is_enough |= sizes["elpd_diff"] > thres_elpd
        return int(is_enough.idxmax()) if is_enough.any() else None
