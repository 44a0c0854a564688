"""What a model learns from its data (levels, centres, knots, bases), kept so that a saved fit can store it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
#: Values by kind, such as "smooth", and then by name, such as "s(x)".
Learned = dict[str, dict[str, Any]]
#: Functions that learn a kind in place of today's, for a file that is too old to hold it.
Learners = Mapping[str, Callable[..., Any]]
_CURRENT: ContextVar[tuple[Learned, Learners] | None] = ContextVar("learned", default=None)
_OWNER: ContextVar[str] = ContextVar("owner", default="")


@contextmanager
def learning(known: Learned | None = None, learners: Learners | None = None) -> Iterator[None]:
    """A block that builds one model, starting from what is `known`. A block within it joins it."""
    copied = {kind: dict(values) for kind, values in (known or {}).items()}
    token = _CURRENT.set(_CURRENT.get() or (copied, learners or {}))
    try:
        yield
    finally:
        _CURRENT.reset(token)


@contextmanager
def learning_apart(owner: str) -> Iterator[None]:
    """A block that learns from rows of its own, and so keeps its values under its own name. "" shares them."""
    token = _OWNER.set(owner and f"{owner}: ")
    try:
        yield
    finally:
        _OWNER.reset(token)


def learned_so_far() -> Learned:
    """The growing state of the model that is being built. Outside `learning`, nothing is kept."""
    return (_CURRENT.get() or ({}, {}))[0]


def remembered(kind: str, name: str, learn: Callable[..., T], *arguments: Any) -> T:
    """The value that the model holds under this kind and name, or else `learn(*arguments)`, which it keeps.

    A saved fit stores the value, so the kind and name are part of the format. It may be made of numbers, text,
    arrays, lists, dicts and the records of `storage/records.py`.
    """
    learned, learners = _CURRENT.get() or ({}, {})
    values, name = learned.setdefault(kind, {}), _OWNER.get() + name
    if name not in values:
        values[name] = learners.get(kind, learn)(*arguments)
    return values[name]
