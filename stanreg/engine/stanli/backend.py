"""Running a program in the stanli interpreter, with no compile."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.errors import SamplingError
from stanreg.engine.acceptance import AbandonedError
from stanreg.engine.backend import SCATTER, Backend, Laplace, Plan, covariance_at, failure
from stanreg.engine.data import gather
from stanreg.engine.job import LARGEST_INT, Job, Run, RunInfo, Settings
from stanreg.engine.modes import Peak, Start
from stanreg.engine.pilot import Pilot
from stanreg.engine.stanli.loading import load
from stanreg.engine.stanli.translation import import_stanli

#: The relative step at which a central difference's errors of truncation and of rounding are alike.
_DIFFERENCE_STEP = np.cbrt(np.finfo(float).eps)
#: A step of the sampler that is lost in rounding, so that the chain stays at its start.
_VANISHING_STEP = 1e-100
#: A climb ends once a step gains less than this many roundings of the log density, as in Stan.
_PRECISION = 1e4
#: Stands in for an infinite negative log density, from which SciPy's line search could not step back.
_IMPOSSIBLE = 1e100
#: stanli cannot be watched while it runs, so a run under a rule pauses after about this many draws to be judged.
_FIRST_LEG = 200


class Stanli(Backend):
    """The `Backend` for stanli. A peak's location is its unconstrained point."""

    def __init__(self, job: Job, settings: Settings, seed: int) -> None:
        super().__init__(job, settings, seed)
        self._of_job = load(job.code, job.data, seed, self._threads)
        #: The model in use, and the changes to the job's data that it was loaded with.
        self._model = self._of_job
        self._changes: Mapping[str, Any] = {}
        self._size = self._model.n_unconstrained
        self._rng = np.random.default_rng(seed)

    def _use(self, changes: Mapping[str, Any]) -> None:
        if not changes:
            self._model = self._of_job
        elif changes is not self._changes:
            self._model = load(self.job.code, {**self.job.data, **changes}, self.seed, self._threads)
        self._changes = changes

    def optimise(self, starts: Sequence[Start], iterations: int) -> list[Peak | None]:
        peaks: list[Peak | None] = []
        with self._progress("Searching for modes", len(starts)) as progress:
            for start in starts:
                peaks.append(self._peak(start, iterations))
                progress.done += 1
        return peaks

    def _peak(self, start: Start, iterations: int) -> Peak | None:
        """By SciPy's L-BFGS. Stan's own can loop for ever in a line search, and here nothing could stop it."""
        from scipy.optimize import fmin_l_bfgs_b

        try:
            self._use(start.data)
            point = self._unconstrained(start)
            if self._depth(point)[0] == _IMPOSSIBLE:
                return None
            if self._size:
                point = fmin_l_bfgs_b(self._depth, point, factr=_PRECISION, maxiter=iterations)[0]
            return Peak(-self._depth(point)[0], point, self._values_at(inits=point) if self._size else {})
        except (RuntimeError, SamplingError):
            return None

    def _depth(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log density, and its gradient."""
        with suppress(RuntimeError):
            log_density, gradient = self._model.log_prob_grad(point)
            if math.isfinite(log_density) and np.isfinite(gradient).all():
                return -log_density, -gradient
        return _IMPOSSIBLE, np.zeros(self._size)

    def laplace(self, peak: Peak) -> Laplace | None:
        self._use({})
        point = peak.location
        try:
            covariance = covariance_at(self._gradient(point), self._hessian(point))
        except RuntimeError:
            return None
        if covariance is None:
            return None
        noise = self._rng.standard_normal((self.settings.chains, self._size))
        points = point + SCATTER * noise @ np.linalg.cholesky(covariance).T
        return Laplace(covariance, np.sqrt(covariance.diagonal()), [Start(point=one) for one in points])

    def _gradient(self, point: np.ndarray) -> np.ndarray:
        return self._model.log_prob_grad(point)[1]

    def _hessian(self, point: np.ndarray) -> np.ndarray:
        """The Hessian of the log density, by central differences of its gradient."""
        steps = _DIFFERENCE_STEP * np.maximum(1, np.abs(point))
        rows = [self._gradient(point + step) - self._gradient(point - step) for step in np.diag(steps)]
        return np.reshape(rows, (self._size, self._size)) / (2 * steps[:, None])

    def explore(self, plan: Plan, draws: int) -> Pilot:
        with self._progress(plan.label):
            fit = self._chains(plan, draws, 1)
        values = self._parameter_draws(fit)
        shape = (len(plan.starts), draws)
        points = np.reshape([self._point_at(values, index) for index in np.ndindex(shape)], (*shape, -1))
        log_densities, gradients = zip(*map(self._model.log_prob_grad, np.concatenate(points)), strict=True)
        return Pilot(
            points,
            np.reshape(gradients, points.shape),
            np.reshape(log_densities, shape),
            _statistics([fit])["n_leapfrog__"],
            [Start(point=point, data=self._changes) for point in points[:, -1]],
            values,
        )

    def _parameter_draws(self, fit: Any) -> dict[str, np.ndarray]:
        return {name: draws for name, draws in _variables([fit]).items() if name in self._parameters}

    def _point_at(self, values: Mapping[str, np.ndarray], index: tuple[int, ...]) -> np.ndarray:
        """The unconstrained point at one chain and draw."""
        return self._unconstrain({name: draws[index] for name, draws in values.items()})

    def sample(self, plan: Plan) -> Run:
        samples, thin = self._length(plan)
        first = thin * math.ceil(_FIRST_LEG / thin)
        if plan.rule is None or samples < 2 * first:
            first = samples
        with self._progress(plan.label):
            legs = [self._chains(plan, first, thin)]
            _apply_rule(plan, legs)
            if first < samples:
                legs.append(self._chains(self._continued(plan, legs[0]), samples - first, thin, leg=1))
                _apply_rule(plan, legs)
        variables = {name: draws for name, draws in _variables(legs).items() if name in self._wanted}
        return Run(
            variables, _statistics(legs), RunInfo(stan_version=f"stanli {import_stanli().__version__}")
        )

    def _continued(self, plan: Plan, fit: Any) -> Plan:
        """The plan that goes on from where a run's chains stopped. stanli takes one step size for them all."""
        values = self._parameter_draws(fit)
        points = [self._point_at(values, (chain, -1)) for chain in range(len(plan.starts))]
        starts = [Start(point=point, data=self._changes) for point in points]
        return replace(plan, starts=starts, warmup=0, step_size=float(np.mean(fit.step_size)))

    def _chains(self, plan: Plan, samples: int, thin: int, leg: int = 0) -> Any:
        """stanli's `Fit` of the plan's chains."""
        self._use(plan.starts[0].data)
        # stanli numbers every run's chains from one, so later chains and legs need seeds of their own.
        seed = self.seed
        if plan.first_chain > 1 or leg:
            seed = int(np.random.default_rng([seed, plan.first_chain, leg]).integers(LARGEST_INT))
        return self._nuts(
            chains=len(plan.starts),
            seed=seed,
            warmup=plan.warmup,
            samples=samples,
            thin=thin,
            delta=plan.adapt_delta,
            max_depth=plan.max_treedepth,
            metric=plan.metric,
            inv_metric=plan.covariance,
            step_size=plan.step_size,
            adapt_engaged=plan.warmup > 0,
            parallel_chains=self._at_once(len(plan.starts)),
            **self._starting_options(plan.starts),
        )

    def _starting_options(self, starts: Sequence[Start]) -> dict[str, Any]:
        if not any(start.values or start.point is not None for start in starts):
            return {"init_radius": starts[0].radius}
        return {"inits": np.array([self._unconstrained(start) for start in starts])}

    def _nuts(self, **options: Any) -> Any:
        try:
            return self._model.sample(refresh=0, threads_per_chain=self._threads, **options)
        except RuntimeError as error:
            raise failure("A chain", str(error)) from None

    def _unconstrained(self, start: Start) -> np.ndarray:
        """The point of a start. stanli unconstrains only whole points, so the values not given are drawn first."""
        if start.point is not None:
            return start.point
        if not start.values:
            return self._rng.uniform(-start.radius, start.radius, self._size)
        nonempty = {name.partition("[")[0] for name in self._model.constrained_names} & set(self._parameters)
        drawn = self._values_at(init_radius=start.radius) if nonempty - set(start.values) else {}
        return self._unconstrain({**drawn, **start.values})

    def _values_at(self, **start: Any) -> dict[str, np.ndarray]:
        """The parameters at a start that is given in stanli's terms, from a chain that stands still."""
        chain = self._nuts(
            chains=1,
            seed=int(self._rng.integers(LARGEST_INT)),
            warmup=0,
            samples=1,
            max_depth=1,
            step_size=_VANISHING_STEP,
            adapt_engaged=False,
            **start,
        )
        return {name: draws[0, 0] for name, draws in self._parameter_draws(chain).items()}

    def _unconstrain(self, values: dict[str, Any]) -> np.ndarray:
        flat = {name: np.ravel(values.get(name, []), order="F") for name in self._parameters}
        try:
            return self._model.unconstrain(flat)
        except ValueError as error:
            raise failure("A chain", f"Initialization failed.\n{error}") from None


def _variables(legs: Sequence[Any]) -> dict[str, np.ndarray]:
    """Each variable as chains x draws x sizes. stanli writes `b[2,1]` where CmdStan writes `b.2.1`."""
    names = [name.replace("[", ".").replace(",", ".").rstrip("]") for name in legs[0].names]
    by_chain = zip(*(fit.draws() for fit in legs), strict=True)
    return gather(names, [np.concatenate(parts) for parts in by_chain])


def _statistics(legs: Sequence[Any]) -> dict[str, np.ndarray]:
    """The sampler's statistics, each as chains x draws."""
    table = np.concatenate([fit.sampler_stats for fit in legs], axis=1)
    return dict(zip(import_stanli().SAMPLER_COLUMNS, np.moveaxis(table, 2, 0), strict=True))


def _apply_rule(plan: Plan, legs: Sequence[Any]) -> None:
    if plan.rule is None:
        return
    statistics = _statistics(legs)
    for divergent, steps in zip(statistics["divergent__"], statistics["n_leapfrog__"], strict=True):
        if fault := plan.rule.chain_fault(divergent, steps):
            raise AbandonedError(fault)
