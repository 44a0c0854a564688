"""What follows from a model's name alone: its seed and its file."""

import hashlib
import re
from collections.abc import Hashable

from stanreg.core.errors import ArgumentError, FileError
from stanreg.engine.job import LARGEST_INT
from stanreg.storage.codec import digest
from stanreg.storage.fits import SUFFIX

_LONGEST = 80
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def _digest(name: Hashable) -> str:
    try:
        return digest(name, "name")
    except FileError:
        raise ArgumentError(
            f"Name a model by text, a number, a date or a tuple of them, not {name!r}."
        ) from None


def seed_of(name: Hashable, seed: int | None) -> int:
    """The seed of one model, from its name and the batch's seed."""
    return int.from_bytes(hashlib.sha256(f"{seed} {_digest(name)}".encode()).digest()[:8]) % LARGEST_INT


def file_name(name: Hashable) -> str:
    """A name that is safe, and distinct from that of any other model, on every kind of disk."""
    stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", str(name)).strip("_.-")[:_LONGEST]
    stem = f"_{stem}" if _DEVICE.match(stem) else stem
    plain = isinstance(name, str) and stem and name == stem.lower()
    return (stem if plain else f"{stem or 'fit'}+{_digest(name)[:16]}") + SUFFIX
