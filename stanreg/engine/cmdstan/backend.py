"""Running a compiled program: one CmdStan process a chain, in a private folder."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import orjson

from stanreg.core.errors import FileError, SamplingError
from stanreg.engine.backend import SCATTER, Backend, Laplace, Optimum, Plan, Start, covariance_at, failure
from stanreg.engine.cmdstan.output import Table, read_table, to_run, whole_draws
from stanreg.engine.cmdstan.processes import Exit, Processes
from stanreg.engine.data import gather, write_data
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.pilot import Pilot

_ITERATION = re.compile(r"Iteration:\s*(\d+) /")


class CmdStan(Backend):
    """The `Backend` for CmdStan. Its points are constrained values by name.

    Commands name their files relative to the folder, so no character in its path can upset CmdStan.
    """

    def __init__(
        self, executable: Path, env: Mapping[str, str], folder: Path, job: Job, settings: Settings, seed: int
    ) -> None:
        super().__init__(job, settings, seed)
        self.folder, self._executable, self._processes = folder, executable, Processes(folder, env)
        self._climbs = 0
        write_data(folder / "data.json", job.data)

    def call(self, what: str, method: Sequence[str], start: Start | None = None, *output: str) -> Table:
        """The output, draws.csv, of one of CmdStan's methods: the job's variables, or all if it names none."""
        with self._progress(what):
            _check(what, self._processes.run(self._command("draws", method, start, *output)))
        return read_table(self.folder / "draws.csv", self._wanted or None)

    def optimise(self, starts: Sequence[Start], iterations: int) -> list[Optimum | None]:
        numbered = dict(enumerate(starts, self._climbs + 1))
        self._climbs += len(starts)

        def climb(number: int) -> Optimum | None:
            name, method = f"mode{number}", ["optimize", "jacobian=1", f"iter={iterations}"]
            command = [*self._command(name, method, numbered[number], "refresh=0"), f"id={number}"]
            result = _survived(self._processes.run_in_task(command))
            progress.done += 1
            # A line search often fails only because it is at the mode already. The gradient there will tell.
            if result.code and "Line search failed" not in result.output:
                return None
            table = read_table(self.folder / f"{name}.csv", self._parameters)
            values = {stan: values[0] for stan, values in self._parameters_in(table).items()}
            height = float(table.column("lp__")[0])
            return Optimum(height, values, _own(table)[0], f"{name}.csv") if np.isfinite(height) else None

        with self._progress("Searching for modes", len(starts)) as progress:
            return self._processes.each(climb, numbered, self._at_once(max(1, len(starts))))

    def laplace(self, optimum: Optimum) -> Laplace | None:
        if not optimum.place.size:
            return Laplace(np.empty((0, 0)), optimum.place, [Start()])
        count = max(self.settings.chains, 16)
        method = ["laplace", f"mode={optimum.source}", "jacobian=1", f"draws={count}", "calculate_lp=0"]
        with self._progress("Measuring a mode"):
            command = self._command("scatter", method, None, "diagnostic_file=hessian.json")
            if _survived(self._processes.run(command)).code:
                return None
        try:
            found = orjson.loads((self.folder / "hessian.json").read_bytes())
            gradient, hessian = (np.array(found[name], dtype=float) for name in ("gradient", "Hessian"))
        except ValueError:  # Values that are not finite.
            return None
        covariance = covariance_at(gradient, hessian.reshape(gradient.size, gradient.size))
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
        starts = [Start({name: draws[name][at] for name in draws}) for at in range(self.settings.chains)]
        return Laplace(covariance, np.median(np.abs(_own(table) - optimum.place), axis=0) * 1.5, starts)

    def sample(self, plan: Plan) -> Run:
        return to_run(self._chains("Sampling", plan, self.settings.samples, self.settings.thin, self._wanted))

    def explore(self, plan: Plan, draws: int) -> Pilot:
        tables = self._chains("Pilot run", plan, draws, 1, self._parameters, diagnose=True)
        chains = [self._parameters_in(table) for table in tables]
        ends = [Start({name: values[-1] for name, values in chain.items()}) for chain in chains]
        values = {name: np.array([chain[name] for chain in chains]) for name in chains[0]}
        diagnosed = [_own(read_table(self.folder / f"inside{at + 1}.csv")) for at in range(len(tables))]
        points, _momenta, gradients = np.dsplit(np.array(diagnosed), 3)
        return Pilot(points, gradients, np.array([table.column("lp__") for table in tables]), ends, values)

    def _chains(
        self, label: str, plan: Plan, samples: int, thin: int, wanted: Collection[str], diagnose: bool = False
    ) -> list[Table]:
        numbers, iterations = range(1, len(plan.starts) + 1), plan.warmup + samples
        reached = dict.fromkeys(numbers, 0)

        def chain(number: int) -> Table:
            def advance(line: str) -> None:
                if iteration := _ITERATION.match(line):
                    reached[number] = int(iteration[1])
                    progress.done = sum(reached.values())

            # If Python is killed, a chain dies at its next report, on the broken pipe.
            refresh = f"refresh={min(100, max(1, iterations // 40))}"
            path = self.folder / f"chain{number}.csv"
            output = [refresh, *([f"diagnostic_file=inside{number}.csv"] if diagnose else [])]
            method = ["sample", f"num_samples={samples}", f"thin={thin}", *_sampler(plan)]
            if plan.covariances:
                write_data(self.folder / f"metric{number}.json", {"inv_metric": plan.covariances[number - 1]})
                method.append(f"metric_file=metric{number}.json")
            command = [*self._command(path.stem, method, plan.starts[number - 1], *output), f"id={number}"]
            _check(f"Chain {number}", self._processes.run_in_task(command, advance))
            try:
                table = whole_draws(read_table(path, wanted), path)
            except FileError as error:
                raise SamplingError(
                    f"Chain {number} could not write all its draws. Free some space in "
                    f"{self.folder.parent}, or set TMPDIR to a folder with more."
                ) from error
            path.unlink()
            return table

        with self._progress(label, iterations * len(numbers)) as progress:
            return self._processes.each(chain, numbers, self._at_once(len(numbers)))

    def _command(self, name: str, method: Sequence[str], start: Start | None, *output: str) -> list[str]:
        command = [str(self._executable), f"method={method[0]}", *method[1:], "data", "file=data.json"]
        command += ["output", f"file={name}.csv", "sig_figs=17", *output, "random", f"seed={self.seed}"]
        if start is not None and start.values:
            write_data(self.folder / f"start-{name}.json", start.values)
            command.append(f"init=start-{name}.json")
        elif start is not None:
            command.append(f"init={start.radius}")
        return [*command, f"num_threads={self._threads}"]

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
        signalled = result.code > -256
        how = f"was stopped by signal {-result.code}" if signalled else f"crashed ({result.code % 2**32:#x})"
        raise SamplingError(f"{what} {how}. If memory ran out, lower cores= and try again.")
    if result.code:
        raise failure(what, result.output)
