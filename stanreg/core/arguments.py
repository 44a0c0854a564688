"""What the public functions share: the refusal of a wrong keyword, their docstrings, and passing options on."""

import functools
import inspect
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

from stanreg.core import glossary
from stanreg.core.errors import ArgumentError, suggestion
from stanreg.core.literature import REFERENCES

PathLike = str | os.PathLike[str]
P = ParamSpec("P")
R = TypeVar("R")
_ARGS = re.compile(r"^Args:\n(?:    .*\n)+", re.M)
_ENTRY = re.compile(r"^    \*{0,2}(\w+): (.*(?:\n        .*)*)", re.M)
_DOCSTRING_WIDTH = 110


class KeywordError(ArgumentError, TypeError):
    """A function has no argument of that name."""


class _Unchanged:
    def __repr__(self) -> str:
        return "<unchanged>"


#: The default of an option that a refit takes from its fit, since None may be a value in its own right.
UNCHANGED: Any = _Unchanged()


def keywords(function: Callable[..., Any]) -> list[str]:
    """The names of its keyword-only arguments."""
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.kind is one.KEYWORD_ONLY]


def given(arguments: Mapping[str, Any], names: Iterable[str], absent: Any = UNCHANGED) -> dict[str, Any]:
    """Those of a function's `locals()` that have one of these names, and a value other than `absent`."""
    return {name: arguments[name] for name in names if arguments.get(name, absent) is not absent}


def whole_number(name: str, value: Any, least: int, most: float) -> int:
    """An argument as an int, or a refusal if it is no whole number in this range."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        raise ArgumentError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def _entries(doc: str) -> dict[str, str]:
    return dict(_ENTRY.findall("".join(_ARGS.findall(doc))))


_GLOSSARY = _entries(glossary.__doc__ or "")


def _with_every_argument(doc: str, names: list[str]) -> str:
    """A docstring whose `Args:` lists the signature's, from the glossary unless it has its own words."""
    entries = _GLOSSARY | _entries(doc)
    lines = "".join(f"{name}: {entries[name]}\n".replace("\n    ", "\n") for name in names if name in entries)
    head, *rest = re.split(r"^(?=Returns:|Examples:)", _ARGS.sub("", doc), maxsplit=1, flags=re.M)
    parts = [head, lines and f"Args:\n{textwrap.indent(lines, '    ')}", *rest]
    return "\n\n".join(part.rstrip() for part in parts if part)


def _with_references(doc: str, name: str) -> str:
    """A docstring that ends with the papers of the function of this name, if it has any."""
    papers = [
        textwrap.fill(paper, _DOCSTRING_WIDTH, initial_indent="    - ", subsequent_indent="      ")
        for paper in REFERENCES.get(name, ())
    ]
    return "\n".join([doc, "", "References:", *papers]) if papers else doc


def entry_point(function: Callable[P, R]) -> Callable[P, R]:
    """Complete a public function's docstring, and answer a wrong keyword with a list of the right ones."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    names = [one.name for one in parameters if one.kind is not one.VAR_POSITIONAL]
    closed, title = all(one.kind is not one.VAR_KEYWORD for one in parameters), function.__qualname__

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if closed and name not in names:
                near = suggestion(name, names)
                raise KeywordError(
                    f"{title.removesuffix('.__init__')}() has no argument {name!r}. "
                    f"{near + ' ' if near.startswith('Did') else ''}It takes {', '.join(names) or 'none'}."
                )
        return function(*args, **kwargs)

    doc = inspect.cleandoc(function.__doc__ or "") + "\n"
    doc = _with_every_argument(doc, [one.name for one in parameters])
    checked.__doc__ = _with_references(doc, title)
    return checked


def entry_points(kind: type[R]) -> type[R]:
    """Make each public method of a class an `entry_point`."""
    for name, method in list(vars(kind).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(kind, name, entry_point(method))
    return kind
