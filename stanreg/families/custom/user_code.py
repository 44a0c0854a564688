"""What a custom family asks of the user's own code, and the additions that carry data to it."""

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError
from stanreg.families.additions.base import Addition
from stanreg.families.base import Known
from stanreg.families.support import REALS, Support
from stanreg.formula.nodes import Call, Node

INTEGERS = Support("whole numbers of at most 2,147,483,647 in size", 1 - 2**31, 2**31 - 1, integer=True)


class Vreal(Addition):
    """Further numbers for a custom family's `vars`: `vreal1`, `vreal2` and so on."""

    name = "vreal"
    support = REALS

    def __init__(self, call: Call, response: Node) -> None:
        if call.kwargs or not call.args:
            raise FormulaError(f"{self.name}() takes columns without names, as in {self.name}(a, b).")
        self.nodes = {f"{self.name}{k}": node for k, node in enumerate(call.args, 1)}
        self.options, self.variables = {}, {}

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return {key: self.support.check(self.series(key, frame), f"{self.name}()") for key in self.nodes}

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {key: known[key].astype(int if self.support.integer else float) for key in self.nodes}


class Vint(Vreal):
    """Further integers for a custom family's `vars`: `vint1`, `vint2` and so on."""

    name = "vint"
    support = INTEGERS
