"""Running a program in the stanli interpreter, with no compile."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from stanreg.core.errors import CompileError, SamplingError, ToolchainError
from stanreg.engine.backend import SCATTER, Backend, Laplace, Optimum, Plan, Start, covariance_at, failure
from stanreg.engine.data import encode_data, gather
from stanreg.engine.job import Job, Run, RunInfo, Settings
from stanreg.engine.pilot import Pilot
from stanreg.engine.program import parameters, without_comments

_KERNEL = re.compile(r"\bgp_(?:exp_quad|exponential|matern32|matern52)_cov\s*\(")
_TRUNCATED = re.compile(r"~\s*\w+\s*\((?P<arguments>[^;~]*)\)\s*T\s*\[(?P<bounds>[^;]*)\]\s*;")


def _stanli() -> ModuleType:
    try:
        import stanli
    except ImportError as error:
        raise ToolchainError("backend='stanli' needs stanli: pip install 'stanreg[stanli]'.") from error
    return stanli


@lru_cache(maxsize=32)
def translate(code: str) -> str:
    """The program in the form that stanli loads."""
    try:
        translated = _stanli().stan_to_mir(code)
    except RuntimeError as error:
        raise CompileError(f"The Stan program does not compile:\n{error}") from None
    _refuse_several_length_scales(code)
    _refuse_truncated_vectors(code)
    return translated


def _refuse_several_length_scales(code: str) -> None:
    """stanli reads only the first. Stan's type checker finds such calls, once only single scales are allowed."""
    narrowed, calls = _KERNEL.subn("one_length_scale(", code)
    if not calls:
        return
    overloads = "".join(
        f"matrix one_length_scale({', '.join(f'array[] {kind} x{k}' for k in range(count))}, real a, real b) "
        "{ return [[0]]; }"
        for kind in ("real", "vector")
        for count in (1, 2)
    )
    if not _compiles_with(overloads, narrowed):
        raise CompileError(
            "stanli misreads a gp_*_cov() call with several length scales: it uses only the first. "
            "Use backend='cmdstanpy', or divide each input by its scale and pass 1.0."
        )


def _refuse_truncated_vectors(code: str) -> None:
    """stanli drops the term of `T[, ]` where many parameters share single arguments, and it is not a constant.

    Stan's type checker finds such statements, with densities that take only those types.
    """
    code = without_comments(code)
    for found in _TRUNCATED.finditer(code):
        arguments = ", ".join(filter(None, [found["arguments"].strip(), found["bounds"].strip(", \n")]))
        probe = f"{code[: found.start()]}~ many_values({arguments});{code[found.end() :]}"
        if _compiles_with(_many_values("", ""), probe) and not (
            _compiles_with(_many_values("data", ""), probe) or _compiles_with(_many_values("", "data"), probe)
        ):
            raise CompileError(
                f"stanli leaves the truncation out of '{' '.join(found[0].split())[:200]}' when it covers a whole "
                "vector. Write a loop over the elements, or use backend='cmdstanpy'."
            )


def _many_values(left: str, right: str) -> str:
    """A density of several values with single arguments. Either side may be limited to "data"."""
    return "".join(
        f"real many_values_lpdf({left} {kind} y{''.join(f', {right} real a{k}' for k in range(count))}) "
        "{ return 0; }"
        for kind in ("vector", "row_vector", "array[] real")
        for count in range(1, 8)
    )


def _compiles_with(functions: str, code: str) -> bool:
    code, opened = re.subn(r"(?m)^\s*functions\s*\{", f"functions {{{functions}", code, count=1)
    try:
        _stanli().stan_to_mir(code if opened else f"functions {{{functions}}}{code}")
    except RuntimeError:
        return False
    return True


def _load(code: str, data: Mapping[str, Any], seed: int, threads: int = 1) -> Any:
    try:
        encoded = encode_data(data).decode()
        return _stanli().Model(mir=translate(code), data=encoded, seed=seed, threads_per_chain=threads)
    except RuntimeError as error:
        raise SamplingError(f"stanli cannot load the program with its data: {error}") from None


class Stanli(Backend):
    """The `Backend` for stanli. Its points are unconstrained vectors."""

    def __init__(self, job: Job, settings: Settings, seed: int) -> None:
        super().__init__(job, settings, seed)
        self._model = _load(job.code, job.data, seed, self._threads)
        self._size, self._rng = self._model.n_unconstrained, np.random.default_rng(seed)

    def optimise(self, starts: Sequence[Start], iterations: int) -> list[Optimum | None]:
        found: list[Optimum | None] = []
        with self._progress("Searching for modes", len(starts)) as progress:
            for start in starts:
                found.append(self._optimum(start, iterations))
                progress.done += 1
        return found

    def _optimum(self, start: Start, iterations: int) -> Optimum | None:
        try:
            point = self._unconstrained(start)
            found = self._model.optimize(seed=self.seed, iter=iterations, init=point)
            height = self._model.log_prob_grad(found.unconstrained)[0]
        except (RuntimeError, SamplingError):
            return None
        values = {name: np.asarray(found[name]) for name in self._parameters if name in found}
        return Optimum(height, values, found.unconstrained) if np.isfinite(height) else None

    def laplace(self, optimum: Optimum) -> Laplace | None:
        def gradient(point: np.ndarray) -> np.ndarray:
            return self._model.log_prob_grad(point)[1]

        point = optimum.place
        steps = np.cbrt(np.finfo(float).eps) * np.maximum(1, np.abs(point))
        try:
            rows = [gradient(point + step) - gradient(point - step) for step in np.diag(steps)]
            hessian = np.reshape(rows, (self._size, self._size)) / (2 * steps[:, None])
            covariance = covariance_at(gradient(point), hessian)
        except RuntimeError:
            return None
        if covariance is None:
            return None
        noise = self._rng.standard_normal((self.settings.chains, self._size))
        starts = point + SCATTER * noise @ np.linalg.cholesky(covariance).T
        return Laplace(covariance, np.sqrt(covariance.diagonal()), list(starts))

    def _chains(self, label: str, plan: Plan, samples: int, thin: int) -> Any:
        starts = plan.starts
        if all(isinstance(start, Start) and not start.values for start in starts):
            where: dict[str, Any] = {"init_radius": starts[0].radius}
        else:
            points = [self._unconstrained(start) if isinstance(start, Start) else start for start in starts]
            where = {"inits": np.array(points)}
        with self._progress(label):
            return self._nuts(
                chains=len(starts),
                seed=self.seed,
                warmup=plan.warmup,
                samples=samples,
                thin=thin,
                delta=plan.adapt_delta,
                max_depth=plan.max_treedepth,
                metric=plan.metric,
                inv_metric=list(plan.covariances) or None,
                step_size=plan.step_size,
                adapt_engaged=plan.warmup > 0,
                parallel_chains=self._at_once(len(starts)),
                **where,
            )

    def explore(self, plan: Plan, draws: int) -> Pilot:
        variables, shape = _variables(self._chains("Pilot run", plan, draws, 1)), (len(plan.starts), draws)
        values = {name: variables[name] for name in self._parameters if name in variables}
        points = [self._free({name: one[at] for name, one in values.items()}) for at in np.ndindex(shape)]
        heights, gradients = zip(*map(self._model.log_prob_grad, points), strict=True)
        arrays = np.reshape(points, (*shape, -1)), np.reshape(gradients, (*shape, -1))
        return Pilot(*arrays, np.reshape(heights, shape), points[draws - 1 :: draws], values)

    def sample(self, plan: Plan) -> Run:
        fit = self._chains("Sampling", plan, self.settings.samples, self.settings.thin)
        stats = dict(zip(_stanli().SAMPLER_COLUMNS, np.moveaxis(fit.sampler_stats, 2, 0), strict=True))
        variables = {name: draws for name, draws in _variables(fit).items() if name in self._wanted}
        return Run(variables, stats, RunInfo(stan_version=f"stanli {_stanli().__version__}"))

    def _nuts(self, **options: Any) -> Any:
        try:
            return self._model.sample(refresh=0, threads_per_chain=self._threads, **options)
        except RuntimeError as error:
            raise failure("A chain", str(error)) from None

    def _unconstrained(self, start: Start) -> np.ndarray:
        """stanli unconstrains only a whole point, so the other values come from a chain that stands still."""
        if not start.values:
            return self._rng.uniform(-start.radius, start.radius, self._size)
        values: dict[str, Any] = {}
        sized = {name.partition("[")[0] for name in self._model.constrained_names} & set(self._parameters)
        if sized - set(start.values):
            still = self._nuts(
                chains=1,
                seed=int(self._rng.integers(2**31)),
                warmup=0,
                samples=1,
                max_depth=1,
                step_size=1e-100,
                adapt_engaged=False,
                init_radius=start.radius,
            )
            values |= {name: draws[0, 0] for name, draws in _variables(still).items() if name in sized}
        return self._free({**values, **start.values})

    def _free(self, values: dict[str, Any]) -> np.ndarray:
        flat = {name: np.ravel(values.get(name, []), order="F") for name in self._parameters}
        try:
            return self._model.unconstrain(flat)
        except ValueError as error:
            raise failure("A chain", f"Initialization failed.\n{error}") from None


def generated_at(code: str, data: dict[str, Any], points: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The generated quantities at unconstrained points; NaN at a point that Stan rejects."""
    stanli, model = _stanli(), _load(code, data, seed)
    # Only stanli's C interface writes a row without running a chain, which takes fifty times as long.
    library, handle, given = stanli._lib, ctypes.c_void_p(model._m), parameters(code)
    columns = range(library.stanli_wa_n_columns(handle))
    names = [library.stanli_wa_column_name(handle, at).decode() for at in columns]
    kept = [at for at, name in enumerate(names) if name.partition(".")[0] not in given]
    if not kept or points.shape[1] != model.n_unconstrained:
        raise SamplingError("stanli cannot run these generated quantities. Use backend='cmdstanpy'.")
    library.stanli_wa_seed(handle, ctypes.c_uint32(seed))
    rows = np.empty((len(points), len(names)))
    for point, row in zip(np.ascontiguousarray(points, float), rows, strict=True):
        if library.stanli_wa_row(handle, stanli._dptr(point), stanli._dptr(row)):
            row[:] = np.nan
    return {name: values[0] for name, values in gather([names[at] for at in kept], [rows[:, kept]]).items()}


def _variables(fit: Any) -> dict[str, np.ndarray]:
    names = [name.replace("[", ".").replace(",", ".").rstrip("]") for name in fit.names]
    return gather(names, list(fit.draws()))
