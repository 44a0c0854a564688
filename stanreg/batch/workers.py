"""Where a batch runs: the caller's executor or Dask client, or else processes of its own."""

import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from stanreg.core.errors import ArgumentError
from stanreg.core.termination import end_with_parent, private_folder

#: Fits handed at one time to an executor that does not tell its size.
_WINDOW = 256
#: The workers fill the cores, so more threads for matrix products would only spin.
_ONE_BLAS_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")


@dataclass(frozen=True)
class Workers:
    """`window` bounds the fits under way, and so the memory: enough to keep every worker busy."""

    submit: Callable[[Callable[[], Any]], Future]
    window: int
    #: They are the batch's own: they share its compile cache, and one that dies is replaced.
    own: bool = False


def _start_worker(parent: int, scratch: str) -> None:
    """The parent answers Ctrl-C for all. If it is killed, its workers follow."""
    # Unlike SIG_IGN, a handler is not handed down to CmdStan.
    signal.signal(signal.SIGINT, lambda *_: None)
    tempfile.tempdir = scratch
    end_with_parent(parent)


@contextmanager
def _own_processes(count: int) -> Iterator[Workers]:
    """loky's processes do not import the user's script, which so needs no `__main__` guard."""
    import loky

    with private_folder() as scratch:

        def start() -> Any:
            return loky.ProcessPoolExecutor(
                count, initializer=_start_worker, initargs=(os.getpid(), str(scratch)), env=_ONE_BLAS_THREAD
            )

        pool = start()

        def submit(task: Callable[[], Any]) -> Future:
            nonlocal pool
            try:
                return pool.submit(task)
            except BrokenExecutor:
                pool.shutdown(kill_workers=True)
                pool = start()
                return pool.submit(task)

        try:
            yield Workers(submit, 2 * count, own=True)
            pool.shutdown()  # Idle workers that were killed would be reported for leaking their locks.
        finally:
            pool.shutdown(kill_workers=True)


@contextmanager
def open_workers(executor: Any, cores: int | None, tasks: int) -> Iterator[Workers]:
    """The caller's executor is left running."""
    if executor is None:
        import loky

        with _own_processes(max(1, min(cores or loky.cpu_count(), tasks))) as workers:
            yield workers
    elif isinstance(executor, Executor):
        yield Workers(executor.submit, 2 * getattr(executor, "_max_workers", _WINDOW // 2))
    elif hasattr(executor, "get_executor"):
        threads = sum(executor.nthreads().values())
        yield Workers(executor.get_executor(pure=False).submit, 2 * threads or _WINDOW)
    else:
        raise ArgumentError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}. "
            "For a number of processes, give cores=."
        )
