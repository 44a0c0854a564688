"""From version 2, whose fits keep the defaults that they were made with."""

import math
from typing import Any

from stanreg.core.learned import Learners

#: How version 2 decided what it did not store. Version 1 decided these in the same way.
LEARNERS: Learners = {
    "smooth hazard": lambda: False,
    "end of follow-up": lambda y, known: math.inf,
}


def migrate(contents: dict[str, Any]) -> None:
    contents["learners"] = {**LEARNERS, **contents.get("learners", {})}
