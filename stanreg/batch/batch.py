"""`brm_batch`: many models, side by side."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from stanreg.batch.names import file_name, seed_of
from stanreg.batch.results import Batch, LazyMapping, Record
from stanreg.batch.workers import Workers, open_workers
from stanreg.core.arguments import PathLike, entry_point, given
from stanreg.core.errors import ArgumentError, SamplingError, ToolchainError, choose, listing, warn
from stanreg.engine.job import Settings
from stanreg.engine.progress import Progress
from stanreg.engine.run import prepare
from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.inference.fitting import OF_SAMPLER
from stanreg.inference.sampling import prepared, sample
from stanreg.posterior.state import FitState
from stanreg.storage.atomic import as_path, check_writable
from stanreg.storage.cache import REFITS, FitFile

#: A model, the keyword arguments that make it, or a function that does.
ModelLike = Model | Mapping[str, Any] | Callable[[], Model]


def _work(model: Model, settings: Settings) -> tuple[FitState, Record]:
    fit = sample(model, settings)
    return fit, Record.of(fit)


def _read(reader: Callable[[], FitState]) -> Fit:
    return Fit(reader())


def _check_model(name: Hashable, model: Any) -> None:
    if not (isinstance(model, Model | Mapping) or callable(model)):
        raise ArgumentError(
            f"{name!r} is a {type(model).__name__}. Give a Model(formula, data, ...) for each name, or a dict of "
            "its arguments, or a function that returns it."
        )


def _built(name: Hashable, given: Any) -> Model:
    """The model that an entry of the batch stands for."""
    _check_model(name, given)
    if isinstance(given, Model):
        return given
    model = Model(**given) if isinstance(given, Mapping) else given()
    if not isinstance(model, Model):
        raise ArgumentError(f"The function for {name!r} returned a {type(model).__name__}. Return a Model.")
    return model


@dataclass
class _Runner:
    """Hands models to the workers, a few at a time, and keeps what comes back."""

    models: Mapping[Any, ModelLike]
    settings: Settings
    folder: Path | None
    refit: str
    workers: Workers

    def __post_init__(self) -> None:
        #: The fits, or with a folder the functions that read them.
        self.kept: dict[Hashable, Any] = {}
        self.records: dict[Hashable, Record] = {}
        self.errors: dict[Hashable, BaseException] = {}
        self.progress = Progress("Fitting models", len(self.models), silent=self.settings.silent)
        self._running: dict[Future, tuple[Hashable, FitFile | None]] = {}
        self._compiled: set[str] = set()

    def run(self, names: Iterable[Hashable], window: int) -> None:
        try:
            for name in names:
                while len(self._running) >= window:
                    self._collect()
                try:
                    self._start(name)
                except ToolchainError:  # No other model would fare better.
                    raise
                except Exception as error:
                    self._fail(name, error)
            while self._running:
                self._collect()
        finally:
            if not self.workers.own:
                for future in self._running:
                    future.cancel()

    def _start(self, name: Hashable) -> None:
        model = _built(name, self.models[name])
        asked = self.settings
        cores = 1 if self.workers.own else asked.cores or 1
        settings = replace(asked, seed=seed_of(name, asked.seed), cores=cores, silent=True)
        file = FitFile(self.folder / file_name(name), self.refit, model, settings) if self.folder else None
        if file and (state := file.existing()) is not None:
            self._keep(name, state, Record.of(state), file)
            return
        if self.workers.own and asked.backend != "stanli":
            # Here, so that an install or a compile shows its progress and holds up no worker.
            job = prepared(model, settings).job
            if job.code not in self._compiled:
                prepare(job, asked)
                self._compiled.add(job.code)
        self._running[self.workers.submit(partial(_work, model, settings))] = name, file

    def _collect(self) -> None:
        # Windows delivers no Ctrl-C during a wait without a timeout.
        for future in wait(self._running, 0.25, FIRST_COMPLETED).done:
            name, file = self._running.pop(future)
            try:
                fit, record = future.result()
                if file:
                    file.write(fit)
                self._keep(name, fit, record, file)
            except Exception as error:
                self._fail(name, error)

    def _keep(self, name: Hashable, fit: FitState, record: Record, file: FitFile | None) -> None:
        self.kept[name], self.records[name] = partial(_read, file.reader(fit)) if file else Fit(fit), record
        self.errors.pop(name, None)
        self.progress.done = len(self.kept) + len(self.errors)

    def _fail(self, name: Hashable, error: BaseException) -> None:
        # Tracebacks would keep the failed models in memory.
        link: BaseException | None = error
        while link is not None:
            link = link.with_traceback(None).__context__
        self.errors[name] = error
        self.progress.done = len(self.kept) + len(self.errors)

    def retry_crashed(self) -> None:
        """A worker that dies takes every fit under way with it, so each of those gets a turn alone."""

        def crashed() -> list[Hashable]:
            return [name for name, error in self.errors.items() if isinstance(error, BrokenExecutor)]

        self.run(crashed(), 1)
        for name in crashed():
            self.errors[name] = SamplingError(
                f"The process that fitted {name!r} died. If memory ran out, lower cores= or iter=."
            )


def _warn(batch: Batch) -> None:
    doubtful = batch.doubtful()
    total, parts = len(batch.fits) + len(batch.errors), []
    if doubtful:
        parts.append(f"{len(doubtful)} of {total} fits have convergence problems: {listing(doubtful)}.")
        parts.append("See the column 'problems' of .table().")
    if empty := [name for name, record in batch.records.items() if record.empty_references]:
        parts.append(f"In {listing(empty)}: {batch.records[empty[0]].empty_references}")
    if unlike := batch.unlike():
        parts.append(
            f"The models state {listing(unlike)} against different categories, so their estimates do not compare. "
            "See the column 'reference' of .table(), and give all the same one, as with refcat= or relevel()."
        )
    if batch.errors:
        parts.append(f"{len(batch.errors)} of {total} models failed: {listing(batch.errors)}. See .errors.")
        parts.append(f"The first says: {next(iter(batch.errors.values()))}")
    if parts:
        warn(" ".join(parts))


@entry_point
def brm_batch(
    models: Mapping[Any, ModelLike], *, executor: Any = None, directory: PathLike | None = None,
    file_refit: str = "on_change", chains: int = 4, iter: int = 2000, warmup: int | None = None, thin: int = 1,
    cores: int | None = None, threads: int | None = None, init: Any = None, control: Mapping[str, Any] | None = None,
    seed: int | None = None, algorithm: str = "sampling", backend: str | None = None, silent: bool = False,
) -> Batch:  # fmt: skip
    """Fit many models. One that fails does not stop the others.

    Args:
        models: By name, each a `Model`, a dict of `Model`'s keyword arguments, or a function without arguments that
            returns one. The last two are built in their turn, so one that cannot be built fails alone.
        executor: A `concurrent.futures` executor or a Dask `Client`. By default, a process for each core.
        directory: Save each fit here as it ends, and keep none in memory. The same call then resumes.
        file_refit: When to fit again a model that has a file in `directory`, as in `Model.fit`.
        cores: The number of processes or, with an `executor`, of the chains that one fit runs at once.
        seed: Each model's seed follows from this and its name.

    Returns:
        An object with `.fits` and `.errors`, each by name, and `.table()` of all coefficients.

    Examples:
        >>> models = {name: stanreg.Model(f"y ~ {name}", d) for name in ("x", "z")}
        >>> list(stanreg.brm_batch(models, cores=1, chains=2, backend="stanli", seed=1, silent=True).fits)
        ['x', 'z']
    """
    if not isinstance(models, Mapping):
        raise ArgumentError(f"models must be a dict of Models by name, not a {type(models).__name__}.")
    choose("file_refit", file_refit, REFITS)
    settings, names = Settings(**given(locals(), OF_SAMPLER)), list(models)
    for name in names:
        seed_of(name, settings.seed)
        if type(models) is dict:
            _check_model(name, models[name])
    folder = None if directory is None else as_path(directory, "directory")
    if folder:
        check_writable(folder / "fits")

    with open_workers(executor, settings.cores, len(names)) as workers:
        runner = _Runner(models, settings, folder, file_refit, workers)
        with runner.progress:
            runner.run(names, workers.window)
            if workers.own:
                runner.retry_crashed()

    def in_order(found: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {name: found[name] for name in names if name in found}

    kept = in_order(runner.kept)
    fits = LazyMapping(kept, "fits in files") if folder else kept
    failures = {name: Record.of_failure(error) for name, error in runner.errors.items()}
    batch = Batch(fits, in_order(runner.errors), in_order(runner.records | failures))
    _warn(batch)
    return batch
