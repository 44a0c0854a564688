"""Running a compiled program: one CmdStan process a chain, in a private folder."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import orjson

from stanreg.core.errors import FileError, SamplingError
from stanreg.engine.backend import (
    SCATTER,
    Laplace,
    Optimum,
    Plan,
    Start,
    chains_at_once,
    failure,
    laplace_covariance,
)
from stanreg.engine.cmdstan.output import Table, read_table, to_run, whole_draws
from stanreg.engine.cmdstan.processes import Exit, Processes, Runner
from stanreg.engine.data import gather, write_data
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.pilot import Pilot
from stanreg.engine.program import parameters
from stanreg.engine.progress import Progress

_ITERATION = re.compile(r"Iteration:\s*(\d+) /")


class CmdStan:
    """The `Backend` for CmdStan. Its points are constrained values by name.

    Commands name their files relative to the folder, so no character in its path can upset CmdStan.
    """

    def __init__(
        self, executable: Path, env: Mapping[str, str], folder: Path, job: Job, settings: Settings, seed: int
    ) -> None:
        self.folder = folder
        self._executable, self._settings, self._seed = executable, settings, seed
        self._processes = Processes(folder, env)
        self._parameters = parameters(job.code)
        self._wanted, self._numbers = {*job.keep, *job.watch}, itertools.count(1)
        write_data(folder / "data.json", job.data)

    def call(
        self, what: str, name: str, method: Sequence[str], start: Start | None = None, *output: str
    ) -> Table:
        """Run one of CmdStan's methods, and read the wanted variables from its output, `name`.csv."""
        with Progress(what, silent=self._settings.silent):
            _check(what, self._processes.run(self._command(name, method, start, *output)))
        return read_table(self.folder / f"{name}.csv", self._wanted)

    def optimise(self, starts: Sequence[Start], iterations: int) -> list[Optimum | None]:
        progress = Progress("Searching for modes", len(starts), silent=self._settings.silent)

        def climb(number: int, start: Start, run: Runner) -> Optimum | None:
            name, method = f"mode{number}", ["optimize", "jacobian=1", f"iter={iterations}"]
            result = _survived(run([*self._command(name, method, start, "refresh=0"), f"id={number}"], None))
            progress.done += 1
            # A line search often fails only because it is at the mode already. The gradient there will tell.
            if result.code and "Line search failed" not in result.output:
                return None
            table = read_table(self.folder / f"{name}.csv", self._parameters)
            values = {stan: values[0] for stan, values in self._parameters_in(table).items()}
            height = float(table.column("lp__")[0])
            return Optimum(height, values, _own(table)[0], f"{name}.csv") if np.isfinite(height) else None

        tasks = [partial(climb, next(self._numbers), start) for start in starts]
        with progress:
            return self._processes.each(tasks, chains_at_once(self._settings, max(1, len(tasks))))

    def laplace(self, optimum: Optimum) -> Laplace | None:
        if not optimum.place.size:
            return Laplace(np.empty((0, 0)), optimum.place, [Start()])
        count = max(self._settings.chains, 16)
        method = ["laplace", f"mode={optimum.source}", "jacobian=1", f"draws={count}", "calculate_lp=0"]
        with Progress("Measuring a mode", silent=self._settings.silent):
            command = self._command("scatter", method, None, "diagnostic_file=hessian.json")
            if _survived(self._processes.run(command)).code:
                return None
        try:
            found = orjson.loads((self.folder / "hessian.json").read_bytes())
            gradient, hessian = (np.array(found[name], dtype=float) for name in ("gradient", "Hessian"))
        except ValueError:  # Values that are not finite.
            return None
        covariance = laplace_covariance(gradient, hessian.reshape(gradient.size, gradient.size))
        if covariance is None:
            return None
        # CmdStan gives only constrained draws, so they are stretched where the transform is known.
        table = read_table(self.folder / "scatter.csv", self._parameters)
        draws = self._parameters_in(table)
        for name, centre in optimum.values.items():
            if self._parameters[name] == "real":
                draws[name] = centre + SCATTER * (draws[name] - centre)
            elif self._parameters[name] == "positive":
                draws[name] = centre * (draws[name] / centre) ** SCATTER
        starts = [Start({name: draws[name][at] for name in draws}) for at in range(self._settings.chains)]
        return Laplace(covariance, np.median(np.abs(_own(table) - optimum.place), axis=0) * 1.5, starts)

    def sample(self, plan: Plan) -> Run:
        return to_run(self._chains("Sampling", plan, self._settings, self._wanted))

    def explore(self, plan: Plan, draws: int) -> Pilot:
        settings = replace(self._settings, iter=plan.warmup + draws, warmup=plan.warmup, thin=1)
        tables = self._chains("Pilot run", plan, settings, self._parameters, diagnose=True)
        chains = [self._parameters_in(table) for table in tables]
        ends = [Start({name: values[-1] for name, values in chain.items()}) for chain in chains]
        values = {name: np.array([chain[name] for chain in chains]) for name in chains[0]}
        diagnosed = [_own(read_table(self.folder / f"inside{at + 1}.csv")) for at in range(len(tables))]
        points, _momenta, gradients = np.dsplit(np.array(diagnosed), 3)
        return Pilot(points, gradients, np.array([table.column("lp__") for table in tables]), ends, values)

    def _chains(
        self, label: str, plan: Plan, settings: Settings, wanted: Collection[str], diagnose: bool = False
    ) -> list[Table]:
        chains = len(plan.starts)
        iterations, reached = plan.warmup + settings.samples, [0] * chains
        progress = Progress(label, iterations * chains, silent=settings.silent)

        def chain(at: int, run: Runner) -> Table:
            def advance(line: str) -> None:
                if iteration := _ITERATION.match(line):
                    reached[at] = int(iteration[1])
                    progress.done = sum(reached)

            # If Python is killed, a chain dies at its next report, on the broken pipe.
            refresh = f"refresh={min(100, max(1, iterations // 40))}"
            path = self.folder / f"chain{at + 1}.csv"
            output = [refresh, *([f"diagnostic_file=inside{at + 1}.csv"] if diagnose else [])]
            method = ["sample", f"num_samples={settings.samples}", f"thin={settings.thin}", *_sampler(plan)]
            if plan.covariances:
                write_data(self.folder / f"metric{at + 1}.json", {"inv_metric": plan.covariances[at]})
                method.append(f"metric_file=metric{at + 1}.json")
            command = [*self._command(path.stem, method, plan.starts[at], *output), f"id={at + 1}"]
            _check(f"Chain {at + 1}", run(command, advance))
            try:
                table = whole_draws(read_table(path, wanted), path)
            except FileError as error:
                raise SamplingError(
                    f"Chain {at + 1} could not write all its draws. Free some space in "
                    f"{self.folder.parent}, or set TMPDIR to a folder with more."
                ) from error
            path.unlink()
            return table

        with progress:
            tasks = [partial(chain, at) for at in range(chains)]
            return self._processes.each(tasks, chains_at_once(settings, chains))

    def _command(self, name: str, method: Sequence[str], start: Start | None, *output: str) -> list[str]:
        command = [str(self._executable), f"method={method[0]}", *method[1:], "data", "file=data.json"]
        command += ["output", f"file={name}.csv", "sig_figs=17", *output, "random", f"seed={self._seed}"]
        if start is not None and start.values:
            write_data(self.folder / f"start-{name}.json", start.values)
            command.append(f"init=start-{name}.json")
        elif start is not None:
            command.append(f"init={start.radius}")
        return [*command, f"num_threads={self._settings.threads or 1}"]

    def _parameters_in(self, table: Table) -> dict[str, np.ndarray]:
        columns = gather(table.names, [table.rows])
        return {name: values[0] for name, values in columns.items() if name in self._parameters}


def _own(table: Table) -> np.ndarray:
    """The rows without the algorithm's columns."""
    return table.rows[:, [not name.endswith("__") for name in table.names]]


def _survived(result: Exit) -> Exit:
    """A step of the search may fail, but not be killed."""
    if result.code < 0:
        _check("The search for modes", result)
    return result


def _sampler(plan: Plan) -> list[str]:
    if plan.fixed:
        return ["num_warmup=0", "algorithm=fixed_param"]
    adapt = ["adapt", f"engaged={int(plan.warmup > 0)}", f"delta={plan.adapt_delta}"]
    hmc = ["algorithm=hmc", "engine=nuts", f"max_depth={plan.max_treedepth}", f"metric={plan.metric}"]
    if plan.covariances:
        # With the iterations in init_buffer instead, Stan would reset the metric on the last of them.
        adapt += ["init_buffer=0", "window=0", f"term_buffer={plan.warmup}"]
    return [f"num_warmup={plan.warmup}", *adapt, *hmc, f"stepsize={plan.step_size}"]


def _check(what: str, result: Exit) -> None:
    if result.code < 0:
        how = (
            f"was stopped by signal {-result.code}"
            if result.code > -256
            else f"crashed ({result.code % 2**32:#x})"
        )
        raise SamplingError(f"{what} {how}. If memory ran out, lower cores= and try again.")
    if result.code:
        raise failure(what, result.output)
