"""What a batch returns."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from stanreg.core.parameter import COEFFICIENTS
from stanreg.fit.fit import Fit
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import PROBS, Summariser
from stanreg.results.estimates import fixef
from stanreg.results.health import problems

T = TypeVar("T")
_NUMBERS = [*Summariser(PROBS).columns, "Rhat", "Bulk_ESS", "Tail_ESS"]


@dataclass(frozen=True, slots=True)
class Record:
    """A fit's part of the table, small enough to keep for any number of fits."""

    labels: list[str]
    numbers: np.ndarray
    max_rhat: float
    divergences: int
    problems: str

    @classmethod
    def of(cls, fit: FitState) -> "Record":
        shown = [one for one in fit.model.parameters if one.section.title == COEFFICIENTS]
        names = [name for parameter in shown for name in parameter.names]
        # A model without coefficients still needs a row for its diagnostics.
        summariser, others = Summariser(PROBS), fit.headline
        estimates = fixef(fit, summariser) if names else summariser.frame(fit.draws.take(others), others)
        return cls(
            estimates.index.tolist(),
            np.hstack([estimates, fit.convergence.loc[names or fit.headline]]),
            float(fit.convergence["rhat"].max()),
            int(np.sum(fit.stats.get("divergent__", 0))),
            " ".join(problems(fit)),
        )


class LazyMapping(Mapping[Hashable, T]):
    """Values by name, each made afresh whenever it is asked for. `kind` says what they are."""

    def __init__(self, makers: Mapping[Any, Callable[[], T]], kind: str) -> None:
        self._makers, self._kind = makers, kind

    def __getitem__(self, name: Hashable) -> T:
        return self._makers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __repr__(self) -> str:
        return f"<{len(self)} {self._kind}>"


@dataclass(frozen=True, repr=False, eq=False)
class Batch:
    """The fits and the failures of `brm_batch`, by name, in the order of its models."""

    fits: Mapping[Hashable, Fit]
    errors: dict[Hashable, BaseException]
    records: dict[Hashable, Record]

    def __repr__(self) -> str:
        doubtful = sum(bool(record.problems) for record in self.records.values())
        return f"<Batch of {len(self.fits)} fits, {doubtful} with problems; {len(self.errors)} failed>"

    def table(self) -> pd.DataFrame:
        """A row for each model and coefficient. `max_Rhat`, `divergences` and `problems` are the whole fit's."""
        records = list(self.records.values())
        owner = np.repeat(np.arange(len(records)), [len(record.labels) for record in records])
        names = pd.Index(list(self.records), dtype=object, tupleize_cols=False)[owner]
        labels = [label for record in records for label in record.labels]
        numbers = np.vstack([np.empty((0, len(_NUMBERS))), *(record.numbers for record in records)])
        index = pd.MultiIndex.from_arrays([names, labels], names=["model", "coefficient"])
        return pd.DataFrame(numbers, index, _NUMBERS).assign(
            max_Rhat=[records[k].max_rhat for k in owner],
            divergences=[records[k].divergences for k in owner],
            problems=[records[k].problems for k in owner],
        )
