"""What a batch returns."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from stanreg.batch.references import references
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

    formula: str
    labels: list[str]
    #: What each coefficient is stated against.
    references: list[str]
    numbers: np.ndarray
    max_rhat: float
    divergences: float
    problems: str
    #: Says which references have no rows, if any.
    empty_references: str = ""

    @classmethod
    def of(cls, fit: FitState) -> "Record":
        shown = [one for one in fit.model.parameters if one.section.title == COEFFICIENTS]
        names = [name for parameter in shown for name in parameter.names]
        # A model without coefficients still needs a row for its diagnostics.
        summariser, others = Summariser(PROBS), fit.headline
        estimates = fixef(fit, summariser) if names else summariser.frame(fit.draws.take(others), others)
        known = references(fit.model)
        against = [known.get(name, []) for name in names or others]
        empty = dict.fromkeys(reference for row in against for reference in row if not reference.has_rows)
        doubts = [
            f"No row has the reference {reference.label!r} of {reference.variable}, so what is stated against it "
            "rests on the priors. Choose a reference that occurs."
            for reference in empty
        ]
        return cls(
            str(fit.model.formula),
            estimates.index.tolist(),
            [", ".join(reference.label for reference in row) for row in against],
            np.hstack([estimates, fit.convergence.loc[names or fit.headline]]),
            float(fit.convergence["rhat"].max()),
            int(np.sum(fit.stats.get("divergent__", 0))),
            " ".join(problems(fit)),
            " ".join(doubts),
        )

    @classmethod
    def of_failure(cls, error: BaseException) -> "Record":
        """One row without numbers."""
        return cls("", [""], [""], np.full((1, len(_NUMBERS)), np.nan), np.nan, np.nan, f"Failed: {error}")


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
    #: The table's rows, of the failures too.
    records: dict[Hashable, Record]

    def __repr__(self) -> str:
        return f"<Batch of {len(self.fits)} fits, {len(self.doubtful())} with problems; {len(self.errors)} failed>"

    def doubtful(self) -> list[Hashable]:
        """The names of the fits that have convergence problems."""
        return [name for name in self.fits if self.records[name].problems]

    def unlike(self) -> list[str]:
        """The coefficients that are stated against another reference in some models of a formula than in others."""
        seen = defaultdict(set)
        for record in self.records.values():
            for label, reference in zip(record.labels, record.references, strict=True):
                seen[record.formula, label].add(reference)
        return list(dict.fromkeys(label for (_, label), against in seen.items() if len(against) > 1))

    def table(self) -> pd.DataFrame:
        """A row for each model and coefficient, and one without numbers for each model that failed.

        `reference` names the categories that a coefficient is stated against. `max_Rhat`, `divergences` and
        `problems` are the whole fit's.
        """
        records = list(self.records.values())
        owner = np.repeat(np.arange(len(records)), [len(record.labels) for record in records])
        names = pd.Index(list(self.records), dtype=object, tupleize_cols=False)[owner]
        labels = [label for record in records for label in record.labels]
        numbers = np.vstack([np.empty((0, len(_NUMBERS))), *(record.numbers for record in records)])
        index = pd.MultiIndex.from_arrays([names, labels], names=["model", "coefficient"])
        return pd.DataFrame(numbers, index, _NUMBERS).assign(
            reference=[reference for record in records for reference in record.references],
            max_Rhat=[records[k].max_rhat for k in owner],
            divergences=[records[k].divergences for k in owner],
            problems=[f"{records[k].empty_references} {records[k].problems}".strip() for k in owner],
        )
