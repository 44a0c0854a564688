"""The short checksums by which CmdStan's output is traced to an exported program and its data."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def checksum(content: bytes) -> int:
    """A number that Stan's output keeps exactly, even at six significant figures."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8]) % 1_000_000


def data_checksum(data: Mapping[str, Any], names: Iterable[str]) -> int:
    """The checksum of Stan's data, and of the public names that give them their meaning."""
    digest = hashlib.sha256(repr([str(name) for name in names]).encode())
    for name, value in sorted(data.items()):
        digest.update(f"{name}{np.shape(value)}".encode() + np.asarray(value, "<f8").tobytes())
    return checksum(digest.digest())
