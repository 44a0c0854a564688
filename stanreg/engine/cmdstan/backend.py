"""Running a compiled program: one CmdStan process a chain, in a private folder."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from stanreg.core.errors import FileError, SamplingError
from stanreg.engine.backend import SCATTER, Backend, Laplace, Plan, covariance_at, failure
from stanreg.engine.cmdstan.output import Table, read_table, to_run, whole_draws
from stanreg.engine.cmdstan.processes import Exit, Processes
from stanreg.engine.cmdstan.watch import Watch
from stanreg.engine.data import gather, write_data
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.modes import Peak, Start
from stanreg.engine.pilot import Pilot

_ITERATION = re.compile(r"Iteration:\s*(\d+) /")
#: A chain reports its progress about this often in all, and at least once in so many iterations.
_REPORTS = 40
_LONGEST_SILENCE = 100
#: Stan's line search can loop for ever where the density is rough, as far out on a sine. So a climb is given up after
#: these seconds, and these for each multiply-add that it could need, which is some twenty times what one takes.
_CLIMB_SECONDS = 10.0
_SECONDS_A_PRODUCT = 2e-8
#: The fewest draws from which the spread at a mode is estimated.
_SPREAD_DRAWS = 16
#: Turns a median absolute deviation into a normal standard deviation.
_MAD = 1.4826


class CmdStan(Backend):
    """The `Backend` for CmdStan. A peak's location is its constrained values, and its detail the file of those.

    Commands name their files relative to the folder, so no character in its path can upset CmdStan.
    """

    def __init__(
        self, executable: Path, env: Mapping[str, str], folder: Path, job: Job, settings: Settings, seed: int
    ) -> None:
        super().__init__(job, settings, seed)
        self.folder = folder
        self._executable = executable
        self._processes = Processes(folder, env)
        self._climbs = 0
        write_data(folder / "data.json", job.data)

    def call(self, what: str, method: Sequence[str], start: Start | None = None, *output: str) -> Table:
        """The output, draws.csv, of one of CmdStan's methods: the job's variables, or all if it names none."""
        with self._progress(what):
            _check(what, self._processes.run(self._command("draws", method, start, *output)))
        return read_table(self.folder / "draws.csv", self._wanted or None)

    def optimise(self, starts: Sequence[Start], iterations: int) -> list[Peak | None]:
        numbered = dict(enumerate(starts, self._climbs + 1))
        self._climbs += len(starts)

        def climb(number: int) -> Peak | None:
            name = f"mode{number}"
            method = ["optimize", "jacobian=1", f"iter={iterations}"]
            command = [*self._command(name, method, numbered[number], "refresh=0"), f"id={number}"]
            most_seconds = _CLIMB_SECONDS + _SECONDS_A_PRODUCT * iterations * self.job.work
            try:
                result = _survived(self._processes.run_in_task(command, most_seconds=most_seconds))
            except TimeoutError:
                return None
            finally:
                progress.done += 1
            # A line search often fails only because it is at the mode already. The gradient there will tell.
            if result.code and "Line search failed" not in result.output:
                return None
            table = read_table(self.folder / f"{name}.csv", self._parameters)
            log_density = float(table.column("lp__")[0])
            if not np.isfinite(log_density):
                return None
            values = {stan: values[0] for stan, values in self._parameters_in(table).items()}
            return Peak(log_density, _own(table)[0], values, f"{name}.csv")

        with self._progress("Searching for modes", len(starts)) as progress:
            return self._processes.each(climb, numbered, self._at_once(max(1, len(starts))))

    def laplace(self, peak: Peak) -> Laplace | None:
        if not peak.location.size:
            return Laplace(np.empty((0, 0)), peak.location, [Start()])
        count = max(self.settings.chains, _SPREAD_DRAWS)
        method = ["laplace", f"mode={peak.detail}", "jacobian=1", f"draws={count}", "calculate_lp=0"]
        with self._progress("Measuring a mode"):
            command = self._command("scatter", method, None, "diagnostic_file=hessian.json")
            if _survived(self._processes.run(command)).code:
                return None
        try:
            derivatives = orjson.loads((self.folder / "hessian.json").read_bytes())
            gradient = np.array(derivatives["gradient"], dtype=float)
            hessian = np.array(derivatives["Hessian"], dtype=float)
        except ValueError:  # Values that are not finite.
            return None
        covariance = covariance_at(gradient, hessian.reshape(gradient.size, gradient.size))
        if covariance is None:
            return None
        table = read_table(self.folder / "scatter.csv", self._parameters)
        spread = _MAD * np.median(np.abs(_own(table) - peak.location), axis=0)
        return Laplace(covariance, spread, self._scattered(self._parameters_in(table), peak))

    def _scattered(self, draws: dict[str, np.ndarray], peak: Peak) -> list[Start]:
        """A start for each chain. CmdStan gives only constrained draws, which are stretched where that is simple."""
        for name, centre in peak.values.items():
            if self._parameters[name] == "real":
                draws[name] = centre + SCATTER * (draws[name] - centre)
            elif self._parameters[name] == "positive":
                draws[name] = centre * (draws[name] / centre) ** SCATTER
        return [Start({name: draws[name][k] for name in draws}) for k in range(self.settings.chains)]

    def sample(self, plan: Plan) -> Run:
        return to_run(self._chains(plan, *self._length(plan), self._wanted))

    def explore(self, plan: Plan, draws: int) -> Pilot:
        tables = self._chains(plan, draws, 1, self._parameters, diagnose=True)
        chains = [self._parameters_in(table) for table in tables]
        data = plan.starts[0].data
        ends = [Start({name: values[-1] for name, values in chain.items()}, data=data) for chain in chains]
        values = {name: np.array([chain[name] for chain in chains]) for name in chains[0]}
        diagnosed = [_own(read_table(self.folder / f"inside{number}.csv")) for number in _numbers(plan)]
        points, _momenta, gradients = np.dsplit(np.array(diagnosed), 3)
        log_density = np.array([table.column("lp__") for table in tables])
        steps = np.array([table.column("n_leapfrog__") for table in tables])
        return Pilot(points, gradients, log_density, steps, ends, values)

    def _chains(
        self, plan: Plan, samples: int, thin: int, wanted: Collection[str], diagnose: bool = False
    ) -> list[Table]:
        starts = dict(zip(_numbers(plan), plan.starts, strict=True))
        iterations = plan.warmup + samples
        reached = dict.fromkeys(starts, 0)
        watch = Watch(plan.rule)
        method = ["sample", f"num_samples={samples}", f"thin={thin}", *_sampler(plan)]
        if plan.covariance is not None:
            write_data(self.folder / "metric.json", {"inv_metric": plan.covariance})
            method.append("metric_file=metric.json")
        # If Python is killed, a chain dies at its next report, on the broken pipe.
        refresh = f"refresh={min(_LONGEST_SILENCE, max(1, iterations // _REPORTS))}"

        def chain(number: int) -> Table | None:
            path = self.folder / f"chain{number}.csv"

            def is_over(line: str) -> bool:
                if iteration := _ITERATION.match(line):
                    reached[number] = int(iteration[1])
                    progress.done = sum(reached.values())
                return reached[number] > 0 and watch.look_at(number, path)

            if watch.gave_up_before(number):
                return None
            output = [refresh, f"diagnostic_file=inside{number}.csv"] if diagnose else [refresh]
            command = [*self._command(path.stem, method, starts[number], *output), f"id={number}"]
            result = self._processes.run_in_task(command, is_over)
            if watch.gave_up_before(number + 1):
                return None
            _check(f"Chain {number}", result)
            table = self._whole_table(number, path, wanted)
            watch.judge(number, table)
            return table

        with self._progress(plan.label, iterations * len(starts)) as progress:
            tables = self._processes.each(chain, starts, self._at_once(len(starts)))
        watch.raise_first_fault()
        return list(filter(None, tables))

    def _whole_table(self, number: int, path: Path, wanted: Collection[str]) -> Table:
        try:
            table = whole_draws(read_table(path, wanted), path)
        except FileError as error:
            raise SamplingError(
                f"Chain {number} could not write all its draws. Free some space in "
                f"{self.folder.parent}, or set TMPDIR to a folder with more."
            ) from error
        path.unlink()
        return table

    def _command(self, name: str, method: Sequence[str], start: Start | None, *output: str) -> list[str]:
        data_file = self._data_file(name, start.data if start else {})
        command = [str(self._executable), f"method={method[0]}", *method[1:], "data", f"file={data_file}"]
        command += ["output", f"file={name}.csv", "sig_figs=17", *output, "random", f"seed={self.seed}"]
        if start is not None and start.values:
            write_data(self.folder / f"start-{name}.json", start.values)
            command.append(f"init=start-{name}.json")
        elif start is not None:
            command.append(f"init={start.radius}")
        return [*command, f"num_threads={self._threads}"]

    def _data_file(self, name: str, changes: Mapping[str, Any]) -> str:
        """The name of a file with the job's data and these changes."""
        if not changes:
            return "data.json"
        write_data(self.folder / f"data-{name}.json", {**self.job.data, **changes})
        return f"data-{name}.json"

    def _parameters_in(self, table: Table) -> dict[str, np.ndarray]:
        columns = gather(table.names, [table.rows])
        return {name: values[0] for name, values in columns.items() if name in self._parameters}


def _numbers(plan: Plan) -> range:
    return range(plan.first_chain, plan.first_chain + len(plan.starts))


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
    if plan.covariance is not None:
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
