"""Leaving no copy of the data and no process behind when Python is told to end.

By default SIGTERM ends Python on the spot, without running any `finally`. So while there is something to clean
up, a handler does that first, and then lets the signal take its course. A program's own handler is left alone.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

#: Each clean-up that is due, with the process whose duty it is: a fork inherits this list.
_due: list[tuple[int, Callable[[], None]]] = []
_lock = threading.RLock()
#: A process that is still writing can add a file to a folder while it is being deleted.
_REMOVAL_ATTEMPTS = 5
_PARENT_POLL_SECONDS = 0.2
#: A shell's exit code for a process that SIGTERM has ended.
_TERMINATED = 128 + signal.SIGTERM
#: A program that deletes a folder once its input closes, as it does however the process that feeds it ends.
_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def sigterm_handled() -> Iterator[bool]:
    """Let SIGTERM run the clean-ups of all threads during the block. Gives whether that could be arranged."""
    handler = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        yield False
    elif handler != signal.SIG_DFL:
        yield handler is _on_sigterm
    else:
        signal.signal(signal.SIGTERM, _on_sigterm)
        try:
            yield True
        finally:
            if signal.getsignal(signal.SIGTERM) is _on_sigterm:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def finally_even_if_terminated(clean_up: Callable[[], None]) -> Iterator[bool]:
    """Call `clean_up` when the block ends or SIGTERM comes. Gives whether that signal will be seen."""
    duty = (os.getpid(), clean_up)
    with sigterm_handled() as handled:
        _due.append(duty)
        try:
            yield handled
        finally:
            clean_up()
            with _lock:
                _due.remove(duty)


@contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder that is deleted when the block ends, and also if Python is terminated before."""
    with ExitStack() as stack:
        stack.enter_context(sigterm_handled())
        with _lock:  # No folder is made once the clean-ups have begun.
            folder = Path(tempfile.mkdtemp(prefix="stanreg-", dir=parent))
            handled = stack.enter_context(finally_even_if_terminated(partial(_remove_folder, folder)))
        if not handled:
            command = [sys.executable, "-I", "-S", "-c", _JANITOR, str(folder)]
            # In a session of its own, it outlives a signal to the whole process group.
            janitor = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            stack.enter_context(janitor)
            stack.callback(janitor.kill)  # A fork may hold its input open, so it is not waited for.
        yield folder


def _remove_folder(folder: Path) -> None:
    """Delete a folder with all that it holds, as far as the system allows."""
    for _ in range(_REMOVAL_ATTEMPTS):
        if os.path.exists(folder):
            shutil.rmtree(folder, ignore_errors=True)


def end_with_parent(parent: int) -> None:
    """From now on, clean up and end this process as soon as the one with the id `parent` has ended."""
    import psutil

    def watch() -> None:
        # On Windows os.getppid() goes on naming a parent that has died.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_SECONDS)
        try:
            _run_clean_ups()
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run_clean_ups() -> None:
    """The latest first, so that processes stop before their folder goes. The lock is never released."""
    _lock.acquire()
    for owner, clean_up in _due[::-1]:
        if owner == os.getpid():
            clean_up()


def _on_sigterm(*_: object) -> None:
    try:
        _run_clean_ups()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        os._exit(_TERMINATED)  # The first process of a container is not ended by the signal.
