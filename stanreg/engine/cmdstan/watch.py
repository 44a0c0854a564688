"""The acceptance rule, applied to chains while CmdStan is still writing their draws."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stanreg.engine.acceptance import AbandonedError, Fault, Rule
from stanreg.engine.cmdstan.output import Table

#: A chain's file is read at most once in so many seconds, so that a quick run is not slowed.
_INTERVAL = 0.25
#: Where NUTS writes these in each row, before the model's own columns.
_STEPS_COLUMN = 4
_DIVERGENT_COLUMN = 5


@dataclass
class _Reading:
    """What has been read of one chain's file."""

    last_time: float = field(default_factory=time.monotonic)
    position: int = 0
    steps: list[float] = field(default_factory=list)
    divergent: list[float] = field(default_factory=list)

    def catch_up(self, path: Path) -> None:
        with suppress(OSError), path.open("rb") as file:
            file.seek(self.position)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self.position += len(line)
                cells = line.split(b",", _DIVERGENT_COLUMN + 1)
                if len(cells) > _DIVERGENT_COLUMN and not line.startswith((b"#", b"lp__")):
                    self.steps.append(float(cells[_STEPS_COLUMN]))
                    self.divergent.append(float(cells[_DIVERGENT_COLUMN]))
        self.last_time = time.monotonic()


class Watch:
    """A fault stops its chain and all later ones. Earlier ones go on, so the first fault is the same at any speed."""

    def __init__(self, rule: Rule | None) -> None:
        self._rule = rule
        self._faults: dict[int, Fault] = {}
        self._readings: dict[int, _Reading] = {}

    def gave_up_before(self, number: int) -> bool:
        """Whether a chain with a lower number has broken the rule."""
        return min(list(self._faults), default=number) < number

    def look_at(self, number: int, path: Path) -> bool:
        """Whether a running chain should stop."""
        reading = self._readings.setdefault(number, _Reading())
        if self._rule and time.monotonic() - reading.last_time > _INTERVAL:
            reading.catch_up(path)
            self._record(number, np.array(reading.divergent), np.array(reading.steps))
        return self.gave_up_before(number + 1)

    def judge(self, number: int, table: Table) -> None:
        """Apply the rule to a chain that has finished."""
        if self._rule:
            self._record(number, table.column("divergent__"), table.column("n_leapfrog__"))

    def raise_first_fault(self) -> None:
        if self._faults:
            raise AbandonedError(self._faults[min(self._faults)])

    def _record(self, number: int, divergent: np.ndarray, steps: np.ndarray) -> None:
        if self._rule and (fault := self._rule.chain_fault(divergent, steps)):
            self._faults[number] = fault
