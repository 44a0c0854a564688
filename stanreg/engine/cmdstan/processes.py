"""Child processes that never outlive the call that started them."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from ctypes import c_int32
from pathlib import Path
from typing import NamedTuple, TypeVar

from stanreg.core.termination import finally_even_if_terminated
from stanreg.engine.cmdstan.cache import toolchain_error

T = TypeVar("T")
#: So many lines are kept from each end of a process's output: a compiler's reason comes first, and Stan's last.
_KEPT_LINES = 200
#: Windows delivers no Ctrl-C during a wait without a timeout.
_WAIT_SECONDS = 0.25


class Exit(NamedTuple):
    """A process's exit code, negative if it crashed or was killed, and the start and end of what it printed."""

    code: int
    output: str


class Processes:
    """Runs commands in one folder and environment, and kills them if the wait for them is broken off.

    With `trees`, a command's own children are killed too. Without, commands stay in the caller's process
    group, so they share any signal that is sent to it. Setting `cancel` breaks off a wait in another thread.
    """

    def __init__(
        self,
        folder: Path,
        env: Mapping[str, str] | None = None,
        *,
        trees: bool = False,
        cancel: threading.Event | None = None,
    ) -> None:
        self._folder = folder
        self._env = env
        self._trees = trees
        self._cancel = cancel
        self._running: set[subprocess.Popen[str]] = set()
        # The handler of a signal may stop the processes while its own thread is doing so.
        self._lock = threading.RLock()
        self._stopped = False

    def run(self, command: Sequence[str | Path], on_line: Callable[[str], None] | None = None) -> Exit:
        """Run one command to its end."""
        return self.each(lambda _: self.run_in_task(command, on_line), [0], 1)[0]

    def each(self, task: Callable[[int], T], numbers: Iterable[int], at_once: int) -> list[T]:
        """The task's result for each number. A failure or an interrupt stops them all."""
        self._stopped = False
        # Only the main thread is interrupted, so no process is lost between its start and its record.
        with ThreadPoolExecutor(at_once) as pool, finally_even_if_terminated(self._stop):
            futures = [pool.submit(task, number) for number in numbers]
            pending = futures
            while pending:
                done = wait(pending, _WAIT_SECONDS, FIRST_EXCEPTION).done
                if self._cancel and self._cancel.is_set():
                    raise CancelledError
                for future in sorted(done, key=futures.index):
                    future.result()
                pending = [future for future in pending if future not in done]
            return [future.result() for future in futures]

    def run_in_task(
        self,
        command: Sequence[str | Path],
        on_line: Callable[[str], bool | None] | None = None,
        most_seconds: float | None = None,
    ) -> Exit:
        """Run one command, from a task that `each` has called, to its end or until `on_line` returns True.

        Raises `TimeoutError` if it is killed for taking over `most_seconds`.
        """
        with self._lock:
            if self._stopped:
                raise CancelledError
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self._folder,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                    errors="replace",
                    start_new_session=self._trees,
                )
            except OSError as error:
                raise toolchain_error(
                    f"Cannot run {command[0]}: {error.strerror}. Check that it is whole and that its disk "
                    "allows programs to run; STANREG_CACHE moves the cache."
                ) from error
            self._running.add(process)
        first: list[str] = []
        last: deque[str] = deque(maxlen=_KEPT_LINES)
        began = time.monotonic()
        timer = threading.Timer(most_seconds or 0, self._kill, [process])
        if most_seconds:
            timer.start()
        with process, ExitStack() as at_the_end:
            at_the_end.callback(timer.cancel)
            for line in process.stdout or ():
                (first if len(first) < _KEPT_LINES else last).append(line)
                if on_line and on_line(line):
                    self._kill(process)
        with self._lock:
            self._running.discard(process)
        if most_seconds and process.returncode and time.monotonic() - began >= most_seconds:
            raise TimeoutError
        # Windows reports a crash by a code with its top bit set, which then is negative as a signal's is.
        return Exit(c_int32(process.returncode).value, "".join([*first, *last]))

    def _stop(self) -> None:
        """Kill the commands that are running, and let no other start."""
        with self._lock:
            self._stopped = True
            for process in self._running:
                self._kill(process)

    def _kill(self, process: subprocess.Popen[str]) -> None:
        if not self._trees:
            process.kill()
        elif sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
