"""Hashes of the data that a criterion scored. Models are compared only if theirs agree."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stanreg.model.response import Response

#: Additions that are part of what was observed, not of the model, and the value at which each says nothing.
_OBSERVED_ADDITIONS = {"weights": 1, "trials": 1, "cens": 0}


@dataclass(frozen=True)
class ScoredData:
    """The rows and response values behind a criterion, whatever their columns' names and types."""

    index: str
    values: str
    #: Which rows of a discrete response are equal: all that its probabilities depend on.
    pattern: str
    #: The response holds words, which may stand for another fit's numbers.
    worded: bool
    discrete: bool
    additions: dict[str, str]
    predictors: dict[str, str]
    #: Which responses are scored by a density, not a probability; None where that is unknown.
    densities: str | None = None

    @classmethod
    def of(cls, responses: Sequence[Response], frame: pd.DataFrame) -> "ScoredData":
        """The hashes of these responses on these rows."""
        values = []
        patterns = []
        worded = False
        for response in responses:
            for _, column in response.observed(frame).items():
                plain = _plain(column)
                worded |= plain.dtype == object
                values.append(_digest(plain))
                pattern = pd.factorize(plain)[0] if _is_discrete(response) else plain
                patterns.append(_digest(pattern))
        predictors = {
            name for response in responses for name in response.syntax.predictor_columns if name in frame
        }
        return cls(
            index=_digest(frame.index.to_flat_index().astype(str).to_numpy(object)),
            values=_joined(values),
            pattern=_joined(patterns),
            worded=worded,
            discrete=all(map(_is_discrete, responses)),
            additions=_additions(responses, frame),
            predictors={name: _digest(_plain(frame[name])) for name in sorted(predictors)},
            densities=_densities(responses, frame),
        )

    def difference(self, other: "ScoredData") -> str | None:
        """What differs between the two, in words for an error message; None if nothing does."""
        relabelled = self.pattern == other.pattern and (self.worded or other.worded)
        if self.values != other.values and not relabelled:
            return "response values" if self.index == other.index else "rows, or orders of rows"
        if self.index != other.index and not self._renumbered(other):
            return "rows (by the data's index)"
        for name in _OBSERVED_ADDITIONS:
            if self.additions.get(name) != other.additions.get(name):
                return f"values of {name}()"
        return None

    def same_measure(self, other: "ScoredData") -> bool:
        """Whether both give probabilities to the same responses, and densities to the rest."""
        if self.densities is None or other.densities is None:
            return self.discrete == other.discrete
        return self.densities == other.densities

    def _renumbered(self, other: "ScoredData") -> bool:
        """Whether equal responses under another index are the same rows. Discrete ones may agree by chance."""
        shared = self.predictors.keys() & other.predictors.keys()
        agree = bool(shared) and all(self.predictors[name] == other.predictors[name] for name in shared)
        return agree or not self.discrete


def _is_discrete(response: Response) -> bool:
    return response.family.support.integer


def _additions(responses: Sequence[Response], frame: pd.DataFrame) -> dict[str, str]:
    """A digest of each observed addition that says something in some row."""
    digests: dict[str, list[str]] = {}
    for response in responses:
        for name, neutral in _OBSERVED_ADDITIONS.items():
            if name not in response.additions:
                continue
            known = response.additions[name].known(frame)
            if name in known and (known[name] != neutral).any():
                digests.setdefault(name, []).extend(map(_digest, known.values()))
    return {name: _joined(parts) for name, parts in digests.items()}


def _densities(responses: Sequence[Response], frame: pd.DataFrame) -> str | None:
    """A digest of how many of each row's responses have a density."""
    total = np.zeros(len(frame))
    for response in responses:
        if _is_discrete(response):
            continue
        family = response.family
        if family.runs_user_code:
            return None
        dense = response.known(frame).get("cens", np.zeros(len(frame))) == 0
        if family.support.has_zeros:
            dense &= ~np.isin(response.encoded(frame), (family.support.lower, family.support.upper))
        total += dense
    return _digest(total)


def _plain(column: pd.Series) -> np.ndarray:
    """Floats if every value reads as a number, and otherwise text."""
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    try:
        return (np.asarray(labels, float) + 0.0)[codes]  # adding zero turns -0.0 into 0.0
    except (TypeError, ValueError):
        return np.array([str(label) for label in labels], object)[codes]


def _digest(values: np.ndarray) -> str:
    """A hash of the values in their order."""
    return hashlib.sha256(pd.util.hash_array(np.ravel(values)).tobytes()).hexdigest()[:32]


def _joined(digests: Iterable[str]) -> str:
    """One hash of several, whatever their order."""
    return _digest(np.array(sorted(digests), object))
