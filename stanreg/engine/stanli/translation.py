"""From a program's text to the form that stanli loads, unoptimised where it holds the user's code."""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType

from stanreg.core.errors import CompileError, ToolchainError

_FUNCTIONS_BLOCK = re.compile(r"(?:\s|//[^\n]*|/\*.*?\*/)*+functions\s*\{", re.DOTALL)
_STDERR = 2

# stanli has no switch for stanc's optimiser, but leaves it out of any program with a function that costs over
# 20,000, where each statement costs one more than its depth. This function costs 24,000 and is never called.
_DEPTH = 110
_STATEMENTS = 110
#: It stands in dead code, so it is in the translation only if the optimiser was indeed left out.
_WITNESS = "stanreg: not optimised"
_COSTLY_FUNCTION = (
    f"void stanreg_costly(int k) {{ {'if (k) ' * _DEPTH}{{ {'print(k); ' * _STATEMENTS}}} "
    f'if (0) print("{_WITNESS}"); }}'
)


def import_stanli() -> ModuleType:
    """The stanli package, which is optional."""
    try:
        import stanli
    except ImportError as error:
        raise ToolchainError("backend='stanli' needs stanli: pip install 'stanreg[stanli]'.") from error
    return stanli


def optimised(code: str) -> str:
    """stanli's usual translation of the program."""
    try:
        return import_stanli().stan_to_mir(code)
    except RuntimeError as error:
        raise CompileError(f"The Stan program does not compile:\n{error}") from None


def unoptimised(code: str) -> str:
    """A translation that stanc's optimiser has not touched."""
    try:
        with _without_stderr():
            translation = import_stanli().stan_to_mir(with_functions(_COSTLY_FUNCTION, code))
    except RuntimeError as error:
        optimised(code)  # Raises the same error, quoting only the program's own lines.
        raise CompileError(f"The Stan program does not compile:\n{error}") from None
    if not _has_witness(translation):
        raise CompileError(
            "This stanli would optimise your own Stan code, which can change its meaning. "
            "Unset STANLI_NO_O1_FALLBACK if it is set, or use backend='cmdstanpy'."
        )
    return translation


def with_functions(functions: str, code: str) -> str:
    """The program with further functions. They take no line of their own, so errors keep their line numbers."""
    opening = _FUNCTIONS_BLOCK.match(code)
    if opening:
        return opening[0] + functions + code[opening.end() :]
    return f"functions {{{functions}}} {code}"


def _has_witness(translation: str) -> bool:
    """A translation is the name of its format, a colon, and base 64."""
    try:
        return _WITNESS.encode() in base64.b64decode(translation.partition(":")[2])
    except ValueError:
        return False


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Hide the notice that stanli's compiled code prints on leaving the optimiser out."""
    with ExitStack() as restore:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:  # A process may have no stderr.
            original = os.dup(_STDERR)
            restore.callback(os.close, original)
            restore.callback(os.dup2, original, _STDERR)
            os.dup2(nowhere.fileno(), _STDERR)
        yield
