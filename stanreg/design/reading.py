"""The options under which a model reads its data, for as long as it is being built."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Reading:
    #: Matrices that a formula may name.
    data2: Mapping[str, Any] = field(default_factory=dict)
    #: Declared levels stay although no row has them.
    keep_unused: bool = False
    #: The type of each column that came as float32 or float16.
    narrow: Mapping[str, str] = field(default_factory=dict)
    #: Columns whose numbers are labels, so that a term of their own is a factor.
    labels: Collection[str] = ()


_CURRENT: ContextVar[Reading | None] = ContextVar("reading", default=None)


@contextmanager
def reading(options: Reading) -> Iterator[None]:
    token = _CURRENT.set(options)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def current_reading() -> Reading:
    return _CURRENT.get() or Reading()
