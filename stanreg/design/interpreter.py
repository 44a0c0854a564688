"""An expression on the rows of a table, learning its transforms or replaying them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError, listing
from stanreg.design.dates import as_dates, date_labels, days, is_dated
from stanreg.design.factors import interaction_levels, joined_labels
from stanreg.design.levels import MISSING, UNSEEN, Levels
from stanreg.design.operations import apply, contains
from stanreg.design.options import Options
from stanreg.design.reading import current_reading
from stanreg.design.table import column, row_label
from stanreg.design.transforms import CONVERSIONS, STATISTICS, TRANSFORMS
from stanreg.design.values import Values
from stanreg.formula.functions import PREFIXES, function_name, operator, resolve
from stanreg.formula.nodes import (
    BUILT_IN,
    Call,
    Literal,
    Name,
    Node,
    Paren,
    Unary,
    arguments,
    chain,
    constant,
    deparse,
    walk,
)

LOGICAL = Levels((False, True))


@dataclass(frozen=True)
class Column:
    """What a column was in the model's data. New data are read as the same kind."""

    logical: bool
    levels: Levels | None
    declared: bool
    dates: str = ""  # the pandas type of dates or durations
    narrow: str = ""  # float32 or float16, if it came as one

    @classmethod
    def learn(cls, series: pd.Series) -> "Column":
        if is_dated(series):
            return cls(False, Levels.learn(date_labels(series)), True, str(series.dtype))
        levels = None if series.dtype.kind in "biuf" else Levels.learn(series, keep_unused=True)
        declared = isinstance(series.dtype, pd.CategoricalDtype)
        narrow = current_reading().narrow.get(str(series.name), "")
        return cls(series.dtype.kind == "b", levels, declared, narrow=narrow)

    def read(self, series: pd.Series, labels: bool) -> Values:
        """The values. Where only `labels` matter, numbers may come as text."""
        if self.dates and self.levels is not None:
            dates = as_dates(series, self.dates, f"Column {series.name!r}")
            return replace(Values.of_labels(date_labels(dates), self.levels, self.declared), dates=dates)
        if self.levels is not None:
            return Values.of_labels(series, self.levels, self.declared)
        if self.logical:
            codes = LOGICAL.codes(series)
            self._refuse(series, codes == UNSEEN, "TRUE or FALSE")
            return Values(np.where(codes == MISSING, np.nan, codes), logical=True)
        if series.dtype == np.int64:
            return Values(series.to_numpy())
        if labels and series.dtype.kind not in "bf":
            return Values.of_labels(series, Levels(()), declared=False)
        if series.dtype.kind not in "biuf":
            is_number = series.astype(object).map(pd.api.types.is_number).to_numpy(dtype=bool)
            self._refuse(series, ~is_number & series.notna().to_numpy(), "numbers")
            series = series.astype(object)
        return Values(series.to_numpy(dtype=float, na_value=np.nan), narrow=self.narrow)

    @staticmethod
    def _refuse(series: pd.Series, bad: np.ndarray, kind: str) -> None:
        if bad.any():
            raise DataError(
                f"Column {series.name!r} held {kind} in the model's data, but has "
                f"{listing(series[bad].iloc[:1])} in row {row_label(series.index, bad)}. Convert it."
            )


class Interpreter:
    """Evaluates one term. What `state` lacks is learned from the frame and added to it."""

    def __init__(self, term: str, frame: pd.DataFrame, state: dict[Node, Any]) -> None:
        self.term = term
        self.frame = frame
        self.state = state
        #: The rows in which a column that was read is missing.
        self.incomplete = np.zeros(len(frame), dtype=bool)

    def value(self, node: Node, labels: bool = False) -> Values:
        """The value of a node. `labels` says that its values will only be told apart."""
        match node:
            case Name():
                return self._name(node, labels)
            case Literal(value):
                return Values.of_constant(value)
            case Paren(inner):
                return self.value(inner, labels)
            case Unary(op, operand):
                return apply(operator(op, PREFIXES), [self.value(operand)], self.term)
            case Call():
                return self._call(node)
        first, links = chain(node)
        result = self.value(first)
        for op, right in links:
            if op == "%in%":
                result = contains(result, right, self.term)
            else:
                result = apply(operator(op), [result, self.value(right)], self.term)
        return result

    def check_finite(self, values: Values) -> None:
        """Refuse infinity, and missing values on rows whose inputs are there."""
        bad = values.missing() if values.levels is not None else ~np.isfinite(values.data)
        if bad.ndim == 2:
            bad = bad.any(axis=1)
        bad = bad & ~self.incomplete
        if bad.any():
            raise DataError(
                f"{self.term} is infinite or undefined in row {row_label(self.frame.index, bad)} "
                f"({bad.sum()} of {len(bad)} rows). Correct those rows, or change the term."
            )

    def _name(self, node: Name, labels: bool) -> Values:
        if node not in self.state:
            if node.name in BUILT_IN and node.name not in self.frame.columns:
                self.state[node] = BUILT_IN[node.name]
            else:
                self.state[node] = Column.learn(column(self.frame, node.name))
        known = self.state[node]
        if not isinstance(known, Column):
            return Values.of_constant(known)
        values = known.read(column(self.frame, node.name), labels)
        self.incomplete |= values.missing()
        return values

    def _call(self, call: Call) -> Values:
        name = function_name(call)
        if name == "I":
            return self.value(arguments(call, ["x"], 1)["x"])
        if name in CONVERSIONS:
            return CONVERSIONS[name](self.value(arguments(call, ["x"], 1)["x"]), self.term)
        if name in STATISTICS or name == "quantile":
            statistic = self._statistic(call)
            if isinstance(statistic, list):
                raise FormulaError(f"{deparse(call)} gives several numbers where {self.term} needs one.")
            return Values.of_constant(statistic)
        if name in TRANSFORMS:
            return self._transform(call)
        if name == "interaction":
            return self._interaction(call)
        allowed = ["I", "interaction", "quantile", *TRANSFORMS, *CONVERSIONS, *STATISTICS]
        function, args = resolve(call, allowed)
        return apply(function, [self.value(arg) for arg in args], self.term)

    def _transform(self, call: Call) -> Values:
        transform = TRANSFORMS[function_name(call)]
        args = arguments(call, ["x", *transform.settings], 1)
        values = self.value(args.pop("x"), transform.labels)
        if call in self.state:
            return self.state[call](values, self.term)
        self.check_finite(values)
        self.state[call] = transform.learn(values, self._options(call, args if transform.evaluated else {}))
        result = self.state[call](values, self.term)
        if result.unseen:
            new = result.levels.labels[-result.unseen :]
            raise DataError(
                f"The levels in {deparse(call)} leave out {listing(new)}. Add them, or drop the rows."
            )
        return result

    def _interaction(self, call: Call) -> Values:
        parts = [self.value(arg, labels=True) for arg in call.args]
        settings = arguments(replace(call, args=()), ["drop", "sep", "lex.order"])
        options = self._options(call, settings)
        if call not in self.state:
            self.state[call] = interaction_levels(parts, options)
        return Values.of_labels(joined_labels(parts, options), self.state[call], declared=True)

    def _statistic(self, call: Call) -> Any:
        """The number, or the list of them, that a call such as `mean(x)` gives on the model's data."""
        if call in self.state:
            return self.state[call]
        name = function_name(call)
        if name in ("min", "max") and len(call.args) > 1:
            raise FormulaError(f"{name}() takes one column. For each row's own, write p{deparse(call)}.")
        signature = ["x", "probs", "na.rm"] if name == "quantile" else ["x", "na.rm"]
        args = arguments(call, signature, 1)
        values = self.value(args.pop("x"))
        self.check_finite(values)
        options = self._options(call, args)
        options.flag("na.rm", True)
        if values.dates is not None:
            values = Values(days(values.dates))
        x = options.observed(values)
        result = _quantiles(x, options) if name == "quantile" else STATISTICS[name](x)
        self.state[call] = np.squeeze(result).tolist()
        return self.state[call]

    def _options(self, call: Call, args: dict[str, Node]) -> Options:
        given = {name: self._setting(node) for name, node in args.items()}
        return Options(deparse(call), {name: value for name, value in given.items() if value is not None})

    def _setting(self, node: Node) -> Any:
        """A constant, which may come from statistics as in `knots = quantile(x, c(0.3, 0.6))`."""
        if not any(isinstance(item, Call) and item.name != "c" for item in walk(node)):
            return constant(node)
        match node:
            case Call("c", args, ()):
                items = map(self._setting, args)
                return [x for item in items for x in (item if isinstance(item, list) else [item])]
            case Call("quantile" | "range"):
                return self._statistic(node)
        values = self.value(node)
        if values.data.ndim:
            return constant(node)  # A whole column is no setting, and this says so.
        return float(values.numbers(self.term))


def _quantiles(x: np.ndarray, options: Options) -> np.ndarray:
    probs = options.numbers("probs", [0.0, 0.25, 0.5, 0.75, 1.0])
    if ((probs < 0) | (probs > 1)).any():
        raise options.refusal("probs", "between 0 and 1")
    return np.quantile(x, probs)
