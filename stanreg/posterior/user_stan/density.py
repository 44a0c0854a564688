"""A custom family's Stan functions, evaluated at the parameters that NumPy has predicted."""

import re
from collections.abc import Callable, Collection

import numpy as np

from stanreg.core.errors import FamilyError
from stanreg.families.custom.family import Custom
from stanreg.families.values import Values
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response
from stanreg.model.stanvar import Stanvar, output_names, words
from stanreg.model.user_functions import StanType, require_function, signatures
from stanreg.posterior.user_stan.program import IS_A_DRAW, Calls
from stanreg.terms.scope import Request

#: The key under which a row's position in the model's data travels with its values.
_POSITION = "row position"
#: Cells are laid out as a padded table only up to this size, which is 16 MB for each parameter.
_MOST_CELLS = 2_000_000


class UserDensity:
    """The `UserCode` of one response. One program, whatever the data, serves all of the family's functions."""

    def __init__(self, model: CheckedModel, response: Response, request: Request, backend: str) -> None:
        assert isinstance(response.family, Custom)
        self.model = model
        self.family = response.family
        self.request = request
        self.backend = backend
        self.functions: Collection[str] = {signature.name for signature in signatures(model.stanvars)}
        self._dpars = self.family.options["dpars"]
        #: The family's `vars` that are stanvars or numbers, and the names of those that the response's additions give.
        self._vars = [var for var in self.family.vars if not var.added]
        self._additions = list(dict.fromkeys(var.name for var in self.family.vars if var.added))
        if self.family.loop:
            self._dpars_by_row = self._dpars
            optional = ["lcdf", "lccdf", "rng"]
        else:
            # A density of all rows at once tells parameters that are one number from those that are predicted.
            self._dpars_by_row = list(response.predictors)
            optional = ["rng"]
        defined = [suffix for suffix in optional if f"{self.family.name}_{suffix}" in self.functions]
        self._suffixes = [self.family.density, *defined]

    def around(self, bind: Callable[[np.ndarray], Values]) -> Callable[[np.ndarray], Values]:
        """The same values of any rows, with the means to run the user's code on them."""

        def values(rows: np.ndarray) -> Values:
            p = bind(rows).with_value(_POSITION, rows[:, None])
            p.code = self
            return p

        return values

    def named(self, p: Values) -> dict[str, np.ndarray]:
        """The stanvars among the family's `vars`: data as given, and parameters with the draws first."""
        if not self._has_all_draws(p):
            self._refuse_sampled_vars()
        data = {stanvar.name: stanvar.x for stanvar in self.model.stanvars if stanvar.x is not None}
        named = {}
        for var in self._vars:
            if var.name in data:
                named[var.name] = data[var.name][self._positions(p)] if var.by_row else data[var.name]
        for name, draws in self._sampled_vars().items():
            named[name] = draws[:, None] if draws.ndim == 1 else draws
        return named

    def call(self, suffix: str, p: Values, at: np.ndarray, y: np.ndarray, seed: int = 0) -> np.ndarray:
        """The family's function with that suffix, as len(at) x draws, for each row `at` and outcome `y`."""
        if self._has_all_draws(p):
            return self._run(suffix, p, at, y, seed)
        # Truncation asks for single cells, each as a row. Stan is far quicker with those of a row as its draws.
        self._refuse_sampled_vars()
        first, row, column = _layout(np.column_stack([p[_POSITION][at, 0], y]))
        cells = np.repeat(at[first, None], column.max() + 1, axis=1)
        cells[row, column] = at
        names = [*self._dpars, *self._additions, _POSITION]
        tables = {name: np.broadcast_to(p[name], p.shape)[cells, 0] for name in names}
        result = self._run(suffix, Values(tables, {}, cells.shape), np.arange(len(first)), y[first], seed)
        return result[row, column, None]

    def _has_all_draws(self, p: Values) -> bool:
        return p.shape[1] == len(self.request.draws)

    def _run(self, suffix: str, p: Values, at: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
        family = self.family
        require_function(family, suffix, self.model.stanvars, f"This use of the {family.name} family")
        calls = Calls(len(at), self._needed_stanvars())
        self._add_data(calls, p, at, y)
        self._add_parameters(calls, p)
        calls.add_data("int call_which", self._suffixes.index(suffix))
        for number, ending in enumerate(self._suffixes):
            calls.statements[f"call_which == {number}"] = (
                f"call_result[call_i] = {self._call_on_a_row(ending)}"
            )
        calls.results.append("vector[call_count] call_result = rep_vector(0, call_count)")
        if not family.loop:
            self._refuse_row_stanvars()
            joint = f"{IS_A_DRAW} ? {self._density_of_all_rows()} : 0"
            calls.results.append(f"real call_joint = call_which == 0 ? ({joint}) : 0")

        results = calls.run(seed, self.backend, self.model.stanvars)
        by_row = results["call_result"]
        if np.isnan(by_row).any():
            raise FamilyError(
                f"{family.name}_{suffix} rejects its arguments, or gives NaN, for some rows and draws. "
                "Check that the links keep its parameters valid on these rows."
            )
        if suffix != "rng" and not family.loop and not np.allclose(by_row.sum(axis=1), results["call_joint"]):
            raise FamilyError(
                f"{family.name}_{suffix} of several rows is not the sum over each row alone, so it gives no "
                "pointwise density. Give custom_family a log_lik=."
            )
        return by_row.T

    def _add_data(self, calls: Calls, p: Values, at: np.ndarray, y: np.ndarray) -> None:
        calls.add_data("int N", len(self.model.rows))
        calls.add_data("int call_rows", p.shape[0])
        calls.add_data("array[call_count] int call_at", at + 1)
        calls.add_data(f"array[call_count] {self.family.options['type']} call_y", y)
        if self.family.categories:
            calls.add_data("int ncat", len(self.family.categories))
        if any(var.by_row for var in self._vars):
            calls.add_data("array[call_count] int call_n", self._positions(p)[at] + 1)
        for name in self._additions:
            if name.startswith(("vreal", "weights")):
                calls.add_data(f"array[call_rows] real call_{name}", p[name][:, 0].astype(float))
            else:
                calls.add_data(f"array[call_rows] int call_{name}", p[name][:, 0].astype(int))

    def _add_parameters(self, calls: Calls, p: Values) -> None:
        for name, draws in self._sampled_vars().items():
            calls.add_parameter(_real_type(draws.ndim - 1).declare(name, draws.shape[1:]), draws)
        for name in self._dpars:
            draws = np.broadcast_to(p[name], p.shape).T
            if name in self._dpars_by_row:
                calls.add_parameter(f"vector[call_rows] call_{name}", draws)
            else:
                calls.add_parameter(f"real call_{name}", draws[:, 0])

    def _call_on_a_row(self, suffix: str) -> str:
        """The Stan expression for one of the family's functions, on the row whose turn it is."""
        function = f"{self.family.name}_{suffix}"
        row = "call_at[call_i]"
        if suffix == "rng":
            return f"{function}({self._arguments(row)})"
        if self.family.loop:
            return f"{function}(call_y[call_i] | {self._arguments(row)})"
        # A density of all rows at once takes containers, here of one element.
        y = "{call_y[call_i]}" if self.family.support.integer else "[call_y[call_i]]'"
        return f"{function}({y} | {self._arguments(f'{row}:{row}')})"

    def _density_of_all_rows(self) -> str:
        y = "call_y" if self.family.support.integer else "to_vector(call_y)"
        return f"{self.family.name}_{self.family.density}({y} | {self._arguments('call_at')})"

    def _arguments(self, rows: str) -> str:
        """The Stan arguments that follow the outcome, for the rows that `rows` indexes."""
        arguments = []
        for name in self._dpars:
            arguments.append(f"call_{name}[{rows}]" if name in self._dpars_by_row else f"call_{name}")
        for var in self.family.vars:
            if var.added:
                arguments.append(f"call_{var.name}[{rows}]")
            else:
                arguments.append(var.name + re.sub(r"\bn\b", "call_n[call_i]", var.index))
        return ", ".join(arguments)

    def _needed_stanvars(self) -> list[Stanvar]:
        """The functions, and the data and transformed data that `vars` rests on."""
        wanted = {word for var in self._vars for word in re.findall(r"\w+", str(var))}
        needed: list[Stanvar] = []
        # Code uses only what stands before it, so one pass from the end finds everything.
        for block in ("tdata", "data", "functions"):
            for stanvar in reversed(self.model.stanvars):
                defined = {stanvar.name} if block == "data" else words([stanvar])
                if stanvar.block == block and (block == "functions" or defined & wanted):
                    needed.insert(0, stanvar)
                    wanted |= words([stanvar])
        return needed

    def _sampled_vars(self) -> dict[str, np.ndarray]:
        """The draws, as draws x sizes, of the user's own parameters among `vars`."""
        names = {var.name for var in self._vars} & set(output_names(self.model.stanvars))
        return {name: self._draws_of(name) for name in sorted(names)}

    def _draws_of(self, name: str) -> np.ndarray:
        """A variable as draws x sizes, from the draws of elements such as `name[2,1]`."""
        draws = self.request.draws
        elements = [element for element in draws.names if str(element).startswith(f"{name}[")]
        if not elements:
            return draws[name]
        indexes = np.array([re.findall(r"\d+", element[len(name) :]) for element in elements], int) - 1
        values = np.empty((len(draws), *indexes.max(axis=0) + 1))
        for element, index in zip(elements, indexes, strict=True):
            values[:, *index] = draws[element]
        return values

    def _positions(self, p: Values) -> np.ndarray:
        """Where the rows stand in the fitted data."""
        if not self.request.original:
            raise FamilyError(
                f"The {self.family.name} family reads a stanvar by row, which has no values for new data. "
                "Give those values through vint() or vreal() instead."
            )
        return p[_POSITION][:, 0]

    def _refuse_sampled_vars(self) -> None:
        if self._sampled_vars():
            raise FamilyError(
                f"Under trunc(), {self.family.name} cannot draw responses with parameters among its vars. "
                "Make them dpars."
            )

    def _refuse_row_stanvars(self) -> None:
        names = {var.name for var in self._vars}
        for stanvar in self._needed_stanvars():
            by_row = stanvar.x is not None and stanvar.x.shape[:1] == (len(self.model.rows),)
            if by_row and stanvar.name in names:
                raise FamilyError(
                    f"With loop=False, {self.family.name} cannot be evaluated row by row on the stanvar "
                    f"{stanvar.name!r}. Give those values through vint() or vreal(), or give a log_lik=."
                )


def _layout(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A table in which cells with equal keys share a row: each row's first cell, and each cell's row and column."""
    _, first, row, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True, axis=0)
    cells = np.arange(len(keys))
    if len(first) * sizes.max() > _MOST_CELLS:
        return cells, cells, np.zeros_like(cells)
    row_starts = sizes.cumsum() - sizes
    column = np.empty_like(cells)
    column[np.argsort(row, kind="stable")] = cells - row_starts.repeat(sizes)
    return first, row, column


def _real_type(rank: int) -> StanType:
    """The Stan type of real numbers with so many axes: past a matrix, arrays of matrices."""
    elements = ("real", "vector", "matrix")
    element_rank = min(rank, len(elements) - 1)
    return StanType(elements[element_rank], rank - element_rank)
