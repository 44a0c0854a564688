"""Whether a fit follows its case's reference."""

import json
import warnings
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import stats

import stanreg
from benchmarks.modes.case import Case, Reference, UnsettledError
from benchmarks.modes.long_runs import weigh_runs

CACHE = Path(__file__).parents[1] / "output" / "modes"
#: The most by which a parameter's distribution function may differ from the reference's. Right draws with an
#: effective sample size of 400 exceed it less than once in a thousand times.
LARGEST_GAP = 0.1
#: A warning of several modes is no excuse if one of them holds this share.
SINGLE_MODE = 0.998


class Verdict(StrEnum):
    RIGHT = "Right"
    SEVERAL_MODES = "Several modes, and says so"
    WRONG_WITH_WARNING = "Wrong, with a warning"
    WRONG_SILENTLY = "Wrong, silently"
    FAILED = "Failed"
    NO_REFERENCE = "No reference"

    @property
    def is_wrong(self) -> bool:
        return self in (Verdict.WRONG_WITH_WARNING, Verdict.WRONG_SILENTLY, Verdict.FAILED)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str = ""


def reference_of(case: Case, backend: str, cache: Path = CACHE) -> Reference:
    """The case's reference. It is computed once, and so is the finding that there is none."""
    path = cache / f"{case.fingerprint()}.json"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(_record(case, backend)))
    record = json.loads(path.read_text())
    if "unsettled" in record:
        raise UnsettledError(record["unsettled"])
    return Reference(pd.DataFrame(record["draws"]), record["largest_share"])


def _record(case: Case, backend: str) -> dict[str, Any]:
    try:
        reference = case.quadrature() if case.quadrature else weigh_runs(case, backend)
    except UnsettledError as error:
        return {"unsettled": str(error)}
    return {"draws": reference.draws.to_dict("list"), "largest_share": reference.largest_share}


def judge(case: Case, reference: Reference, **options: Any) -> Judgement:
    """Fit the case with these options of `brm`, and compare."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            draws = case.fit(**options).as_draws_df()
        except stanreg.StanregError as error:
            return Judgement(Verdict.FAILED, str(error))
    messages = [str(entry.message) for entry in caught if issubclass(entry.category, stanreg.StanregWarning)]
    gaps = {name: _gap(draws[name], expected) for name, expected in reference.draws.items()}
    worst = max(gaps, key=gaps.__getitem__)
    if gaps[worst] < LARGEST_GAP:
        return Judgement(Verdict.RIGHT)
    if reference.largest_share < SINGLE_MODE and any("several modes" in message for message in messages):
        return Judgement(Verdict.SEVERAL_MODES)
    reason = (
        f"{worst} has a median of {draws[worst].median():.3g} against {reference.draws[worst].median():.3g}, "
        f"and a gap of {gaps[worst]:.2f}; the largest mode holds {reference.largest_share:.1%}"
    )
    if messages:
        return Judgement(Verdict.WRONG_WITH_WARNING, f"{reason}. {messages[-1]}")
    return Judgement(Verdict.WRONG_SILENTLY, reason)


def _gap(draws: pd.Series, expected: pd.Series) -> float:
    """The largest difference between two samples' distribution functions."""
    return float(stats.ks_2samp(draws, expected, method="asymp").statistic)
