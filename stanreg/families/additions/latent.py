"""The additions for responses that are partly unknown: `mi()`, `subset()` and `index()`."""

import numpy as np
import pandas as pd

from stanreg.design.variable import Variable
from stanreg.families.additions.base import Addition
from stanreg.families.base import Known
from stanreg.families.support import NON_NEGATIVE, Support, refuse_rows
from stanreg.formula.nodes import BUILT_IN, variables


class _NotData(Addition):
    """An addition that the family's density does not read in Stan."""

    likelihood_only = True

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return {}

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {}


class Mi(_NotData):
    """Missing responses are parameters. With `sdy`, the others have normal errors of that size, `p["noise"]`."""

    name = "mi"
    signature = optional = ("sdy",)
    required = 0
    support = NON_NEGATIVE

    def optional_columns(self) -> list[str]:
        return [*super().optional_columns(), *variables(self.response)]

    def learn(self, frame: pd.DataFrame) -> None:
        super().learn(frame)
        self.variables["y"] = Variable.learn(self.response, frame)

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        if "sdy" not in self.nodes:
            return {}
        missing = self.variables["y"].series(frame).isna()
        return {"noise": np.where(missing, 0, self.support.check(self.series("sdy", frame), "mi()"))}


class Subset(_NotData):
    """The response has only the rows where this is true."""

    name = "subset"
    universal = True
    support = Support("True and False, or 1 and 0", 0, 1, integer=True)

    def mask(self, frame: pd.DataFrame) -> np.ndarray:
        return self.support.check(self.series("x", frame), "subset()") == 1

    def restate(self, observed: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
        if not all(name in frame or name in BUILT_IN for name in self.columns()):
            return observed
        inside = self.mask(frame)
        return observed if inside.all() else observed.where(np.broadcast_to(inside[:, None], observed.shape))


class Index(_NotData):
    """Labels by which `mi(x, idx = )` in another formula finds this response's rows."""

    name = "index"
    universal = True

    def labels(self, frame: pd.DataFrame) -> pd.Index:
        values = self.series("x", frame)
        refuse_rows(values.duplicated().to_numpy(), values, "index() needs a different value in every row")
        return pd.Index(values.to_numpy(object))
