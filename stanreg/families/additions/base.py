"""Additions to the response, `y | weights(w) + trials(n)`: what each reads from the data."""

from collections.abc import Collection, Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FamilyError, FormulaError, correction, listing
from stanreg.design.variable import Variable
from stanreg.families.base import Family, Known
from stanreg.families.support import COUNTS, NON_NEGATIVE, POSITIVE, Support, refuse_rows
from stanreg.formula.nodes import Call, Node, arguments, constant, deparse, summands, variables

ADDITIONS: dict[str, type["Addition"]] = {}
#: The column in which a refit to part of a table of counts has what is left of each count.
REMAINING_COUNTS = "remaining counts of weights()"
#: Fractional weights with a higher mean are taken for a survey's, which sum to the size of the population.
_MOST_MEAN_WEIGHT = 10


class Addition:
    """Known values that go with each response. They reach the family as `p[name]`, and Stan as `name`."""

    name: ClassVar[str]
    signature: ClassVar[tuple[str, ...]] = ("x",)
    required: ClassVar[int] = 1
    #: Its argument in an error's example.
    example: ClassVar[str] = "n"
    #: Arguments that are settings, not data.
    settings: ClassVar[tuple[str, ...]] = ()
    support: Support
    #: Only the likelihood needs it, so new data may lack it for predictions.
    likelihood_only: ClassVar[bool] = False
    #: Every family whose rows are observations takes it.
    universal: ClassVar[bool] = False
    #: Arguments that some rows do not need, and may lack.
    optional: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            ADDITIONS[cls.name] = cls

    def __init__(self, call: Call, response: Node) -> None:
        self.response = response
        given = arguments(call, self.signature, self.required)
        self.nodes = {key: node for key, node in given.items() if key not in self.settings}
        self.options = {key: constant(node) for key, node in given.items() if key in self.settings}
        self.variables: dict[str, Variable] = {}

    def columns(self) -> list[str]:
        return [name for node in self.nodes.values() for name in variables(node)]

    def design_columns(self) -> list[str]:
        """The columns that a fit needs, and new rows never do."""
        return []

    def optional_columns(self) -> list[str]:
        return [name for key in self.optional if key in self.nodes for name in variables(self.nodes[key])]

    def adapt(self, family: Family, stated: Collection[str]) -> Family:
        """The family as this addition leaves it. `stated` are the parameters with a formula or a value."""
        return family

    def restate(self, observed: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
        """The response's values as the likelihood reads them."""
        return observed

    def check(self, response: pd.Series, y: np.ndarray, known: Known) -> None:
        """Refuse a response that its values rule out."""

    def learn(self, frame: pd.DataFrame) -> None:
        self.variables = {key: Variable.learn(node, frame) for key, node in self.nodes.items()}

    def series(self, key: str, frame: pd.DataFrame) -> pd.Series:
        return self.variables[key].series(frame).rename(deparse(self.nodes[key]))

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        """Checked floats, one a row, NaN where missing."""
        return {self.name: self.support.check(self.series("x", frame), f"{self.name}()")}

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        """Its arrays for Stan, which declares them by their type."""
        return {self.name: known[self.name].astype(int if self.support.integer else float)}


class Weights(Addition):
    """Each row's log likelihood is multiplied by its weight."""

    name = "weights"
    signature = ("x", "scale", "survey", "strata", "cluster")
    settings = ("scale", "survey")
    support = NON_NEGATIVE
    likelihood_only = True
    divisor = 1.0

    @property
    def survey(self) -> bool:
        """Whether they are sampling weights, to whose design the draws are adjusted."""
        return bool(self.options.get("survey"))

    @property
    def design_keys(self) -> list[str]:
        return [key for key in ("strata", "cluster") if key in self.nodes]

    def columns(self) -> list[str]:
        return list(variables(self.nodes["x"]))

    def design_columns(self) -> list[str]:
        return [name for key in self.design_keys for name in variables(self.nodes[key])]

    def _check_options(self) -> None:
        for key, value in self.options.items():
            if value not in (True, False):
                raise FormulaError(f"The {key} of weights() is TRUE or FALSE, not {value!r}.")
        if self.survey and not self.options.get("scale", True):
            raise FormulaError("weights(survey=TRUE) always scales the weights. Leave out scale=FALSE.")
        for key in self.design_keys:
            if not self.survey:
                raise FormulaError(f"The {key} of weights() describes a survey's design. Add survey=TRUE.")
            if not variables(self.nodes[key]):
                raise FormulaError(f"The {key} of weights() is a column's name, without quotes.")
            if len(list(summands(self.nodes[key]))) > 1:
                raise FormulaError(
                    f"The {key} of weights() is one column: that of the first stage of sampling."
                )

    def learn(self, frame: pd.DataFrame) -> None:
        self._check_options()
        super().learn(frame)
        if self.survey:
            weights = super().known(frame)["weights"]
            # Rows outside a subpopulation have no weight, and only complete the design.
            self.divisor = float(weights.sum() / max(1, np.count_nonzero(weights))) or 1.0
        elif self.options.get("scale"):
            self.divisor = float(self.known(frame)["weights"].mean()) or 1.0

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        if REMAINING_COUNTS in frame:
            return {"weights": frame[REMAINING_COUNTS].to_numpy(float)}
        return {"weights": super().known(frame)["weights"] / self.divisor}

    def refuse_raw(self, frame: pd.DataFrame) -> None:
        """Refuse what look like sampling weights, unless the formula says whether to scale them."""
        mean = self.known(frame)["weights"].mean()
        if (
            self.survey
            or "scale" in self.options
            or mean <= _MOST_MEAN_WEIGHT
            or self.counts(frame) is not None
        ):
            return
        name = deparse(self.nodes["x"])
        raise DataError(
            f"The weights {name!r} are fractional, with a mean of {mean:,.1f}. Each row would count as that many "
            f"observations, and intervals would be about {mean**0.5:,.0f} times too narrow. For sampling weights, "
            f"write weights({name}, survey=TRUE), with any strata= and cluster=, which gives the design's errors. "
            f"weights({name}, scale=TRUE) only gives them a mean of 1. If the rows do stand for so many "
            f"observations, write weights({name}, scale=FALSE)."
        )

    def counts(self, frame: pd.DataFrame) -> np.ndarray | None:
        """The weights, NaN where missing, if the frame has them and all are whole numbers."""
        if self.survey or not all(name in frame for name in self.columns()):
            return None
        weights = self.known(frame)["weights"]
        # A share times a total is whole only up to rounding.
        counts = np.round(weights)
        return counts if np.allclose(weights, counts, rtol=1e-12, atol=0, equal_nan=True) else None


class Trials(Addition):
    """The number of trials behind each count."""

    name = "trials"
    support = COUNTS

    def check(self, response: pd.Series, y: np.ndarray, known: Known) -> None:
        if y.ndim == 1:
            reason = f"that is more than its trials, {deparse(self.nodes['x'])}"
            refuse_rows(y > known["trials"], response, reason)


class Se(Addition):
    """Known standard errors, in place of `sigma` or, with `sigma = TRUE`, beside it."""

    name = "se"
    signature = ("x", "sigma")
    settings = ("sigma",)
    support = NON_NEGATIVE

    def adapt(self, family: Family, stated: Collection[str]) -> Family:
        beside = self.options.get("sigma", False)
        if beside not in (True, False):
            raise FormulaError(f"The sigma of se() is TRUE or FALSE, not {beside!r}.")
        if beside:
            return family
        if "sigma" in stated:
            raise FormulaError("se() takes the place of sigma. Write se(x, sigma = TRUE) to have both.")
        self.support = POSITIVE
        return family.with_dpar("sigma", fixed=0.0)


class Rate(Addition):
    """The exposure behind each count: `mu` is the mean count for one unit of it."""

    name = "rate"
    signature = ("denom",)
    support = POSITIVE

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return {"rate": self.support.check(self.series("denom", frame), "rate()")}


class Thres(Addition):
    """The number of thresholds, and groups that have their own. The thresholds term reads the groups."""

    name = "thres"
    signature = ("x", "gr")
    required = 0
    support = Support("whole numbers from 1", 1, integer=True)
    likelihood_only = True

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return super().known(frame) if "x" in self.nodes else {}

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {}


def read_additions(node: Node | None, family: Family, response: Node) -> Mapping[str, Addition]:
    """The additions after a response's `|`, if the family takes them."""
    found: dict[str, Addition] = {}
    for call in summands(node) if node else ():
        name = call.name.removeprefix("resp_") if isinstance(call, Call) else deparse(call)
        if name == "cat":
            raise FormulaError(f"brms's addition {name}() is not supported, so this model cannot be fitted.")
        if not isinstance(call, Call) or name not in ADDITIONS:
            taken = listing(sorted(family.additions)) or "none"
            mend = correction(name, ADDITIONS) or f"The family takes {taken}."
            raise FormulaError(f"stanreg has no addition {name!r}. {mend}")
        if name not in family.additions and (family.unit or family.cluster or not ADDITIONS[name].universal):
            raise FamilyError(
                f"{name}() does not suit the {family.name} family, which takes "
                f"{', '.join(sorted(family.additions)) or 'no additions'}."
            )
        if name in found:
            raise FormulaError(f"{name}() is given twice. Keep one.")
        found[name] = ADDITIONS[name](call, response)
    for name in sorted(family.required_additions - set(found)):
        example = f"y | {name}({ADDITIONS[name].example}) ~ x"
        raise FamilyError(f"The {family.name} family needs {name}(), as in '{example}'.")
    return found
