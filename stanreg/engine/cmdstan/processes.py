"""Child processes that never outlive the call that started them."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from ctypes import c_int32
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from stanreg.core.errors import ToolchainError

T = TypeVar("T")
_KEPT_LINES = 200


@dataclass(frozen=True)
class Exit:
    """A process's exit code, negative if it crashed or was killed, and the start and end of what it printed."""

    code: int
    output: str


class Processes:
    """Runs commands in one folder and environment, and kills them if the wait for them is broken off.

    With `trees`, a command's own children are killed too. Without, commands stay in the caller's process
    group, so they share any signal that is sent to it.
    """

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None, *, trees: bool = False) -> None:
        self._folder, self._env, self._trees = folder, env, trees
        self._running: set[subprocess.Popen[str]] = set()
        self._lock = threading.Lock()

    def run(self, command: Sequence[str | Path], on_line: Callable[[str], None] | None = None) -> Exit:
        """Run one command to its end."""
        return self.each([lambda run: run(command, on_line)], 1)[0]

    def each(self, tasks: Sequence[Callable[["Runner"], T]], at_once: int) -> list[T]:
        """Call each task with a function that runs a command. A failure or interrupt stops them all."""
        stopped = threading.Event()

        def run(command: Sequence[str | Path], on_line: Callable[[str], None] | None) -> Exit:
            return self._run(command, on_line, stopped)

        # Only the main thread is interrupted, so no process is lost between its start and its record.
        with ThreadPoolExecutor(at_once) as pool:
            try:
                futures = [pool.submit(task, run) for task in tasks]
                while True:
                    # Windows delivers no Ctrl-C during a wait without a timeout.
                    done, pending = wait(futures, 0.25, FIRST_EXCEPTION)
                    for future in futures:
                        if future in done:
                            future.result()
                    if not pending:
                        return [future.result() for future in futures]
            finally:
                with self._lock:
                    stopped.set()
                    for process in self._running:
                        self._kill(process)

    def _run(
        self, command: Sequence[str | Path], on_line: Callable[[str], None] | None, stopped: threading.Event
    ) -> Exit:
        with self._lock:
            if stopped.is_set():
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
                raise ToolchainError(
                    f"Cannot run {command[0]}: {error.strerror}. Check that it is whole and that its disk "
                    "allows programs to run; STANREG_CACHE moves the cache."
                ) from error
            self._running.add(process)
        first: list[str] = []
        last: deque[str] = deque(maxlen=_KEPT_LINES)
        with process:
            for line in process.stdout or ():
                (first if len(first) < _KEPT_LINES else last).append(line)
                if on_line:
                    on_line(line)
        with self._lock:
            self._running.discard(process)
        # Windows reports a crash by a code with its top bit set, which then is negative as a signal's is.
        return Exit(c_int32(process.returncode).value, "".join([*first, *last]))

    def _kill(self, process: subprocess.Popen[str]) -> None:
        if not self._trees:
            process.kill()
        elif sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


Runner = Callable[[Sequence[str | Path], Callable[[str], None] | None], Exit]
