"""One step for each past version of the format. A step changes a file's plain contents into the next version's."""

from collections.abc import Callable
from typing import Any

from stanreg.storage.archive import VERSION
from stanreg.storage.migrations import version1, version2

STEPS: dict[int, Callable[[dict[str, Any]], None]] = {1: version1.migrate, 2: version2.migrate}


def migrated(contents: dict[str, Any]) -> dict[str, Any]:
    """The contents in today's version."""
    for version in range(contents["version"], VERSION):
        STEPS[version](contents)
    return contents


def spellings(contents: dict[str, Any]) -> list[dict[str, Any]]:
    """A migrated file's model as it is written today and, if a step respelled it, as its user wrote it."""
    return [contents[key] for key in ("model", version1.AS_GIVEN) if key in contents]
