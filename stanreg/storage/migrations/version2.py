"""From version 2, whose fits keep the defaults that they were made with."""

from typing import Any

from stanreg.core.learned import Learners

#: How version 2 decided what it did not store. Version 1 decided these in the same way.
LEARNERS: Learners = {}


def migrate(contents: dict[str, Any]) -> None:
    contents["learners"] = {**LEARNERS, **contents.get("learners", {})}
