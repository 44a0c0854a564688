"""From version 2, whose fits keep the defaults that they were made with."""

import math
from typing import Any

from stanreg.core.learned import Learners
from stanreg.design.levels import Levels

#: How version 2 decided what it did not store. Version 1 decided these in the same way.
LEARNERS: Learners = {
    "cancelled effects": lambda *_: [],
    "numbers are labels": lambda: False,
    "areas without rows": lambda: Levels(()),
    "groups share the scale": lambda _: False,
    "smooth hazard": lambda: False,
    "end of follow-up": lambda y, known: math.inf,
    "truncated as a whole": lambda: False,
}


def migrate(contents: dict[str, Any]) -> None:
    # This only marked a version-1 fit that was saved again. Its default priors and its centres are stored themselves.
    contents["learned"].pop("priors follow counts", None)
    contents["learners"] = {**LEARNERS, **contents.get("learners", {})}
