"""Running a command, and turning whatever stops it into a message and an exit code."""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from stanreg.cli.arguments import parse
from stanreg.cli.exits import Exit, code_of
from stanreg.core.errors import FileError, StanregError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        code = _run(words)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        print("\nstanreg: interrupted", file=sys.stderr)
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # Python flushes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CLOSED_PIPE


def _run(words: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Labels may be in any script, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = parse(words)
        module, _, name = args.run.partition(".")
        command = getattr(importlib.import_module(f"stanreg.cli.{module}"), name)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return command(args) or Exit.DONE
    except SystemExit as stop:  # After --help and --version.
        return int(stop.code or 0)
    except BrokenPipeError:
        raise
    except OSError as error:
        return _refuse(FileError(f"Cannot use {error.filename or 'the output'}: {error.strerror}."), words)
    except StanregError as error:
        return _refuse(error, words)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"stanreg: warning: {message}", file=sys.stderr)


def _refuse(error: StanregError, words: list[str]) -> int:
    message = str(error)
    if "pandas.Categorical" in message or "pandas.to_numeric" in message:
        message += (
            "\nOn the command line, --factor and --ordered declare labels, and --na a mark for missing."
        )
    print(f"stanreg: error: {message}", file=sys.stderr)
    if "--json" in words:
        from stanreg.cli.output import as_json

        sys.stdout.write(as_json({"error": message, "kind": type(error).__name__}))
    return code_of(error)
