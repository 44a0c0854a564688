"""Calling a function on a main thread, which from any other thread means in a child process.

stanli sets up Stan's autodiff only for the thread that imports it, and crashes the interpreter on the others.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from stanreg.core.errors import SamplingError, StanregError
from stanreg.core.termination import end_with_parent

T = TypeVar("T")
#: The file descriptors to which stanli's compiled code writes.
_STDOUT = 1
_STDERR = 2


def on_main_thread(function: Callable[..., T], *arguments: Any) -> T:
    """The result of a module-level function, or the `StanregError` that it raises."""
    if threading.current_thread() is threading.main_thread():
        return function(*arguments)
    child = subprocess.run(
        [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve({os.getpid()})"],
        input=pickle.dumps((function, arguments)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if child.returncode:
        raise SamplingError(f"The process that ran stanli ended with code {child.returncode}.")
    outcome = pickle.loads(child.stdout)  # noqa: S301 (from our own child, through a pipe)
    if isinstance(outcome, StanregError):
        raise outcome
    return outcome


def _serve(parent: int) -> None:
    """In the child: make the call that comes on stdin, and answer on stdout."""
    end_with_parent(parent)
    with os.fdopen(os.dup(_STDOUT), "wb") as answer:
        os.dup2(_STDERR, _STDOUT)  # A Stan program may print.
        function, arguments = pickle.load(sys.stdin.buffer)  # noqa: S301 (from our parent)
        try:
            outcome = function(*arguments)
        except StanregError as error:
            outcome = error
        pickle.dump(outcome, answer)
