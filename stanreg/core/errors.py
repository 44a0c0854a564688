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


def _is_slip(typed: str, name: str) -> bool:
    """Whether two neighbours are swapped or, in a long name, one letter after the first is wrong."""
    if any(typed[:k] + typed[k + 1] + typed[k] + typed[k + 2 :] == name for k in range(len(typed) - 1)):
        return True
    shorter, longer = sorted((typed, name), key=len)
    if len(longer) < 5 or typed[:1] != name[:1]:
        return False
    for k in range(len(longer)):
        wrong = longer[k] + shorter[k : k + 1] * (len(shorter) == len(longer))
        if wrong.isalpha() and longer[:k] + longer[k + 1 :] in (shorter, shorter[:k] + shorter[k + 1 :]):
            return len(longer) - len(shorter) <= 1
    return False


def correction(name: object, valid: Iterable[str]) -> str:
    """A sentence with the names of which this one is a slip of the keyboard, or "".

    It is for functions, families, links and distributions, where a merely similar name is another model.
    """

    def plain(text: object) -> str:
        return "".join(filter(str.isalnum, str(text)[:200].casefold()))

    typed, names = plain(name), list(dict.fromkeys(valid))
    same = [one for one in names if plain(one) == typed]
    near = same or [one for one in names if _is_slip(typed, plain(one))]
    return f"Did you mean {listing(near)}?" if near else ""


def choose(what: str, value: object, valid: Iterable[object]) -> None:
    """Refuse an argument that is not one of its valid values."""
    options = list(valid)
    if value not in options:
        raise ArgumentError(f"{value!r} is not a valid {what}. {suggestion(value, options)}")
