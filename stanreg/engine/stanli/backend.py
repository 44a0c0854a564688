"""Running a program in the stanli interpreter, with no compile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stanreg.core.errors import SamplingError
from stanreg.engine.backend import SCATTER, Backend, Laplace, Optimum, Plan, Start, covariance_at, failure
from stanreg.engine.data import gather
from stanreg.engine.job import Job, Run, RunInfo, Settings
from stanreg.engine.pilot import Pilot
from stanreg.engine.stanli.loading import load
from stanreg.engine.stanli.translation import import_stanli

#: The relative step at which a central difference's errors of truncation and of rounding are alike.
_DIFFERENCE_STEP = np.cbrt(np.finfo(float).eps)
#: A step of the sampler that is lost in rounding, so that the chain stays at its start.
_VANISHING_STEP = 1e-100


class Stanli(Backend):
    """The `Backend` for stanli. Its points are unconstrained vectors."""

    def __init__(self, job: Job, settings: Settings, seed: int) -> None:
        super().__init__(job, settings, seed)
        self._model = load(job.code, job.data, seed, self._threads)
        self._size = self._model.n_unconstrained
        self._rng = np.random.default_rng(seed)

    def optimise(self, starts: Sequence[Start], iterations: int) -> list[Optimum | None]:
        optima: list[Optimum | None] = []
        with self._progress("Searching for modes", len(starts)) as progress:
            for start in starts:
                optima.append(self._optimum(start, iterations))
                progress.done += 1
        return optima

    def _optimum(self, start: Start, iterations: int) -> Optimum | None:
        try:
            point = self._unconstrained(start)
            result = self._model.optimize(seed=self.seed, iter=iterations, init=point)
            log_density = self._model.log_prob_grad(result.unconstrained)[0]
        except (RuntimeError, SamplingError):
            return None
        if not np.isfinite(log_density):
            return None
        values = {name: np.asarray(result[name]) for name in self._parameters if name in result}
        return Optimum(log_density, values, result.unconstrained)

    def laplace(self, optimum: Optimum) -> Laplace | None:
        point = optimum.place
        try:
            covariance = covariance_at(self._gradient(point), self._hessian(point))
        except RuntimeError:
            return None
        if covariance is None:
            return None
        noise = self._rng.standard_normal((self.settings.chains, self._size))
        starts = point + SCATTER * noise @ np.linalg.cholesky(covariance).T
        return Laplace(covariance, np.sqrt(covariance.diagonal()), list(starts))

    def _gradient(self, point: np.ndarray) -> np.ndarray:
        return self._model.log_prob_grad(point)[1]

    def _hessian(self, point: np.ndarray) -> np.ndarray:
        """The Hessian of the log density, by central differences of its gradient."""
        steps = _DIFFERENCE_STEP * np.maximum(1, np.abs(point))
        rows = [self._gradient(point + step) - self._gradient(point - step) for step in np.diag(steps)]
        return np.reshape(rows, (self._size, self._size)) / (2 * steps[:, None])

    def explore(self, plan: Plan, draws: int) -> Pilot:
        variables = _variables(self._chains("Pilot run", plan, draws, 1))
        values = {name: variables[name] for name in self._parameters if name in variables}
        shape = (len(plan.starts), draws)
        points = [
            self._unconstrain({name: chains[index] for name, chains in values.items()})
            for index in np.ndindex(shape)
        ]
        log_densities, gradients = zip(*map(self._model.log_prob_grad, points), strict=True)
        last_of_each_chain = points[draws - 1 :: draws]
        return Pilot(
            np.reshape(points, (*shape, -1)),
            np.reshape(gradients, (*shape, -1)),
            np.reshape(log_densities, shape),
            last_of_each_chain,
            values,
        )

    def sample(self, plan: Plan) -> Run:
        stanli = import_stanli()
        fit = self._chains("Sampling", plan, self.settings.samples, self.settings.thin)
        stats = dict(zip(stanli.SAMPLER_COLUMNS, np.moveaxis(fit.sampler_stats, 2, 0), strict=True))
        variables = {name: draws for name, draws in _variables(fit).items() if name in self._wanted}
        return Run(variables, stats, RunInfo(stan_version=f"stanli {stanli.__version__}"))

    def _chains(self, label: str, plan: Plan, samples: int, thin: int) -> Any:
        """stanli's `Fit` of the plan's chains."""
        starting = self._starting_options(plan.starts)
        with self._progress(label):
            return self._nuts(
                chains=len(plan.starts),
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
                parallel_chains=self._at_once(len(plan.starts)),
                **starting,
            )

    def _starting_options(self, starts: Sequence[Any]) -> dict[str, Any]:
        if all(isinstance(start, Start) and not start.values for start in starts):
            return {"init_radius": starts[0].radius}
        points = [self._unconstrained(start) if isinstance(start, Start) else start for start in starts]
        return {"inits": np.array(points)}

    def _nuts(self, **options: Any) -> Any:
        try:
            return self._model.sample(refresh=0, threads_per_chain=self._threads, **options)
        except RuntimeError as error:
            raise failure("A chain", str(error)) from None

    def _unconstrained(self, start: Start) -> np.ndarray:
        """The point of a start. stanli unconstrains only whole points, so the values not given are drawn first."""
        if not start.values:
            return self._rng.uniform(-start.radius, start.radius, self._size)
        nonempty = {name.partition("[")[0] for name in self._model.constrained_names} & set(self._parameters)
        drawn = self._random_values(start.radius) if nonempty - set(start.values) else {}
        return self._unconstrain({**drawn, **start.values})

    def _random_values(self, radius: float) -> dict[str, np.ndarray]:
        """The values at a random valid start, from a chain that stands still."""
        chain = self._nuts(
            chains=1,
            seed=int(self._rng.integers(2**31)),
            warmup=0,
            samples=1,
            max_depth=1,
            step_size=_VANISHING_STEP,
            adapt_engaged=False,
            init_radius=radius,
        )
        return {name: draws[0, 0] for name, draws in _variables(chain).items()}

    def _unconstrain(self, values: dict[str, Any]) -> np.ndarray:
        flat = {name: np.ravel(values.get(name, []), order="F") for name in self._parameters}
        try:
            return self._model.unconstrain(flat)
        except ValueError as error:
            raise failure("A chain", f"Initialization failed.\n{error}") from None


def _variables(fit: Any) -> dict[str, np.ndarray]:
    """Each variable as chains x draws x sizes. stanli writes `b[2,1]` where CmdStan writes `b.2.1`."""
    names = [name.replace("[", ".").replace(",", ".").rstrip("]") for name in fit.names]
    return gather(names, list(fit.draws()))
