"""A custom family's Stan functions, evaluated at the parameters that NumPy has predicted."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from stanreg.core.errors import FamilyError
from stanreg.families.custom.family import Custom
from stanreg.families.values import Values
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response
from stanreg.model.stanvar import Stanvar, output_names, words
from stanreg.model.user_functions import StanType, require_function, signatures
from stanreg.posterior.user_stan.program import run_calls
from stanreg.terms.scope import Request

#: The key under which a row's position in the model's data travels with its values.
_POSITION = "row position"
_MOST_CELLS = 2_000_000


class UserDensity:
    """The `UserCode` of one response. One program, whatever the data, serves all of the family's functions."""

    def __init__(self, model: CheckedModel, response: Response, request: Request, backend: str) -> None:
        assert isinstance(response.family, Custom)
        self.model, self.response, self.family = model, response, response.family
        self.request, self.backend = request, backend
        self.functions: Collection[str] = {one.name for one in signatures(model.stanvars)}
        self.vars = [var for var in self.family.vars if not var.added]
        #: A density of all rows at once tells parameters that are one number from those that are predicted.
        self.by_row = self.family.options["dpars"] if self.family.loop else list(response.predictors)
        self.suffixes = [self.family.density]
        further = ("lcdf", "lccdf", "rng") if self.family.loop else ("rng",)
        self.suffixes += [suffix for suffix in further if f"{self.family.name}_{suffix}" in self.functions]

    def around(self, bind: Callable[[np.ndarray], Values]) -> Callable[[np.ndarray], Values]:
        """The same values of any rows, with the means to run the user's code on them."""

        def values(rows: np.ndarray) -> Values:
            p = bind(rows).with_value(_POSITION, rows[:, None])
            p.code = self
            return p

        return values

    def named(self, p: Values) -> dict[str, np.ndarray]:
        if p.shape[1] != len(self.request.draws):
            self._refuse_sampled_vars()
        data = {one.name: one.x for one in self.model.stanvars if one.x is not None}
        present = [(var, data[var.name]) for var in self.vars if var.name in data]
        found = {var.name: values[self._positions(p)] if var.by_row else values for var, values in present}
        sampled = self._sampled().items()
        return found | {name: draws[:, None] if draws.ndim == 1 else draws for name, draws in sampled}

    def call(self, suffix: str, p: Values, at: np.ndarray, y: np.ndarray, seed: int = 0) -> np.ndarray:
        if p.shape[1] == len(self.request.draws):
            return self._run(suffix, p, at, y, seed)
        # Truncation asks for single cells, each as a row. Stan is far quicker with those of a row as its draws.
        keys = np.column_stack([p[_POSITION][at, 0], y])
        _, first, group, sizes = np.unique(keys, True, True, True, axis=0)
        if len(first) * sizes.max() > _MOST_CELLS:
            first, group, sizes = np.arange(len(at)), np.arange(len(at)), np.ones(len(at), int)
        place = np.empty(len(at), int)
        starts = sizes.cumsum() - sizes
        place[np.argsort(group, kind="stable")] = np.arange(len(at)) - starts.repeat(sizes)
        cells = np.repeat(at[first, None], sizes.max(), axis=1)
        cells[group, place] = at
        added = [var.name for var in self.family.vars if var.added]
        names = [*self.family.options["dpars"], *added, _POSITION]
        arrays = {name: np.broadcast_to(p[name], p.shape)[cells, 0] for name in names}
        folded = Values(arrays, {}, cells.shape)
        self._refuse_sampled_vars()
        return self._run(suffix, folded, np.arange(len(first)), y[first], seed)[group, place, None]

    def _refuse_sampled_vars(self) -> None:
        if self._sampled():
            raise FamilyError(
                f"Under trunc(), {self.family.name} cannot draw responses with parameters among its vars. "
                "Make them dpars."
            )

    def _run(self, suffix: str, p: Values, at: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
        family, stanvars = self.family, self.model.stanvars
        require_function(family, suffix, stanvars, f"This use of the {family.name} family")
        data: dict[str, Any] = {
            "N": len(self.model.rows),
            "call_count": len(at),
            "call_rows": p.shape[0],
            "call_which": self.suffixes.index(suffix),
            "call_at": at + 1,
            "call_y": y,
        }
        whole = "call_y" if family.support.integer else "to_vector(call_y)"
        declared = ["int N", "int call_rows", "int call_which", "array[call_count] int call_at"]
        declared.append(f"array[call_count] {family.options['type']} call_y")
        if family.categories:
            declared.append("int ncat")
            data["ncat"] = len(family.categories)
        if any(var.by_row for var in self.vars):
            declared.append("array[call_count] int call_n")
            data["call_n"] = self._positions(p)[at] + 1
        for name in dict.fromkeys(var.name for var in family.vars if var.added):
            kind = "real" if name.startswith(("vreal", "weights")) else "int"
            declared.append(f"array[call_rows] {kind} call_{name}")
            data[f"call_{name}"] = p[name][:, 0].astype(int if kind == "int" else float)

        draws = self._sampled()
        parameters = [
            _real_type(values.ndim - 1).declare(name, values.shape[1:]) for name, values in draws.items()
        ]
        for name in family.options["dpars"]:
            values = np.broadcast_to(p[name], p.shape).T
            by_row = name in self.by_row
            parameters.append(f"{'vector[call_rows]' if by_row else 'real'} call_{name}")
            draws[f"call_{name}"] = values if by_row else values[:, 0]

        results = ["vector[call_count] call_result = rep_vector(0, call_count)"]
        if not family.loop:
            self._refuse_row_stanvars()
            joint = f"{family.name}_{family.density}({whole} | {self._arguments('call_at')})"
            results.append(f"real call_joint = call_which == 0 ? {joint} : 0")
        lines: dict[str, Sequence[Any]] = {
            "data": declared,
            "derived": [],
            "parameters": parameters,
            "results": results,
            "cases": [(f"call_which == {k}", self._statement(one)) for k, one in enumerate(self.suffixes)],
        }
        found = run_calls(self._needed(), lines, data, draws, seed, self.backend, stanvars)
        result = found["call_result"]
        if np.isnan(result).any():
            raise FamilyError(
                f"{family.name}_{suffix} rejects its arguments, or gives NaN, for some rows and draws. "
                "Check that the links keep its parameters valid on these rows."
            )
        if suffix != "rng" and not family.loop and not np.allclose(result.sum(axis=1), found["call_joint"]):
            raise FamilyError(
                f"{family.name}_{suffix} of several rows is not the sum over each row alone, so it gives no "
                "pointwise density. Give custom_family a log_lik=."
            )
        return result.T

    def _statement(self, suffix: str) -> str:
        function = f"call_result[call_i] = {self.family.name}_{suffix}"
        if suffix == "rng":
            return f"{function}({self._arguments('call_at[call_i]')})"
        if self.family.loop:
            return f"{function}(call_y[call_i] | {self._arguments('call_at[call_i]')})"
        y = "{call_y[call_i]}" if self.family.support.integer else "[call_y[call_i]]'"
        return f"{function}({y} | {self._arguments('call_at[call_i]:call_at[call_i]')})"

    def _arguments(self, rows: str) -> str:
        found = [
            f"call_{name}[{rows}]" if name in self.by_row else f"call_{name}"
            for name in self.family.options["dpars"]
        ]
        for var in self.family.vars:
            index = re.sub(r"\bn\b", "call_n[call_i]", var.index)
            found.append(f"call_{var.name}[{rows}]" if var.added else var.name + index)
        return ", ".join(found)

    def _needed(self) -> list[Stanvar]:
        """The functions, and the data and transformed data that `vars` rests on."""
        wanted = {word for var in self.vars for word in re.findall(r"\w+", str(var))}
        needed: list[Stanvar] = []
        for block in ("tdata", "data", "functions"):
            for one in reversed([one for one in self.model.stanvars if one.block == block]):
                defined = {one.name} if block == "data" else words([one])
                if block == "functions" or defined & wanted:
                    needed.insert(0, one)
                    wanted |= words([one])
        return needed

    def _sampled(self) -> dict[str, np.ndarray]:
        """The draws, as draws x sizes, of the user's own parameters among `vars`."""
        draws, found = self.request.draws, {}
        for name in sorted({var.name for var in self.vars} & set(output_names(self.model.stanvars))):
            elements = [one for one in draws.names if str(one).startswith(f"{name}[")]
            places = np.array([re.findall(r"\d+", one[len(name) :]) for one in elements], int) - 1
            found[name] = np.empty((len(draws), *places.max(axis=0) + 1)) if elements else draws[name]
            for element, place in zip(elements, places, strict=True):
                found[name][:, *place] = draws[element]
        return found

    def _positions(self, p: Values) -> np.ndarray:
        if not self.request.original:
            raise FamilyError(
                f"The {self.family.name} family reads a stanvar by row, which has no values for new data. "
                "Give those values through vint() or vreal() instead."
            )
        return p[_POSITION][:, 0]

    def _refuse_row_stanvars(self) -> None:
        names = {var.name for var in self.vars}
        for one in self._needed():
            if one.name in names and one.x is not None and one.x.shape[:1] == (len(self.model.rows),):
                raise FamilyError(
                    f"With loop=False, {self.family.name} cannot be evaluated row by row on the stanvar "
                    f"{one.name!r}. Give those values through vint() or vreal(), or give a log_lik=."
                )


def _real_type(rank: int) -> StanType:
    return StanType(("real", "vector", "matrix")[min(rank, 2)], max(0, rank - 2))
