"""Refusals and warnings. Each message names the cause and the mend."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = str(Path(__file__).parent.parent)


class StanregError(Exception):
    """Any refusal by stanreg."""


class FormulaError(StanregError):
    """A formula, prior or hypothesis cannot be read, or asks for something unknown."""


class DataError(StanregError):
    """The data do not suit the model."""


class FamilyError(StanregError):
    """A family, link or addition is unknown or does not suit the model."""


class PriorError(StanregError):
    """A prior is malformed or matches no parameter."""


class ImproperPosteriorError(PriorError):
    """The data and priors together leave some parameter unbounded."""


class ArgumentError(StanregError):
    """An argument has a value that the function cannot use."""


class LimitError(StanregError):
    """The input is past one of the stated limits of size or nesting."""


class ToolchainError(StanregError):
    """CmdStan or its compiler is missing, or cannot be installed or run."""


class CompileError(StanregError):
    """A Stan program does not compile."""


class SamplingError(StanregError):
    """Stan could not start or finish its run."""


class FileError(StanregError):
    """A file cannot be read or written, or is not what was expected."""


class StanregWarning(UserWarning):
    """Something that the user should know before trusting a result."""


def warn(message: str) -> None:
    """Issue a `StanregWarning` that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, StanregWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(item) if not hasattr(item, "item") else repr(item.item()) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, valid: Iterable[object]) -> str:
    """A sentence with the valid names nearest to a misspelt one."""
    names = list(dict.fromkeys(str(item) for item in valid))
    folded = {item.casefold(): item for item in reversed(names)}
    near = [folded[match] for match in difflib.get_close_matches(str(name).casefold()[:200], folded)]
    if near:
        return f"Did you mean {listing(near)}?"
    return f"Choose from {listing(names, 12)}." if names else "There is none to choose from."


def choose(what: str, value: object, valid: Iterable[object]) -> None:
    """Refuse an argument that is not one of its valid values."""
    options = list(valid)
    if value not in options:
        raise ArgumentError(f"{value!r} is not a valid {what}. {suggestion(value, options)}")
