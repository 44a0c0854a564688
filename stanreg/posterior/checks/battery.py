"""Running every check that applies to a response."""

from dataclasses import dataclass

import numpy as np

from stanreg.core.bars import progress_bar
from stanreg.posterior.checks.base import Panel
from stanreg.posterior.checks.batches import DRAWS, batches
from stanreg.posterior.checks.hazards import hazard_checks
from stanreg.posterior.checks.observations import Observations
from stanreg.posterior.checks.patterns import pattern_checks
from stanreg.posterior.checks.serial import serial_checks
from stanreg.posterior.checks.shape import shape_checks
from stanreg.posterior.checks.significance import p_value


@dataclass(frozen=True)
class Result:
    """One row of the table. Of the tests that share its name, the one with the smallest p-value speaks for it."""

    name: str
    #: That p-value, times the number of those tests.
    p: float
    finding: str
    #: For a nominal response, the category that the finding and the panel are about.
    category: str | None
    panel: Panel


def run_checks(observations: Observations) -> list[Result]:
    """The result of each check that applies."""
    kinds = (shape_checks, pattern_checks, serial_checks, hazard_checks)
    checks = [check for kind in kinds for check in kind(observations)]
    if not checks:
        return []
    readers = {check.reads: check.reader for check in checks if check.reader}
    by_batch = []
    with progress_bar("Checking", total=min(DRAWS, len(observations.prediction.draws))) as bar:
        for batch in batches(observations, readers):
            by_batch.append([check.scores(batch) for check in checks])
            bar.update(batch.uniform.shape[-1])
    scores = [np.concatenate(parts, axis=-1) for parts in zip(*by_batch, strict=True)]

    categories = observations.categories
    # The residuals of two categories mirror each other.
    outcomes = [1] if len(categories) == 2 else range(max(len(categories), 1))
    tests: dict[str, list[tuple[float, int, int]]] = {}
    for place, check in enumerate(checks):
        for outcome in outcomes:
            p = p_value(scores[place][outcome], check.one_sided)
            tests.setdefault(check.name, []).append((p, place, outcome))

    results = []
    for name, members in tests.items():
        p, place, outcome = min(members)
        finding = checks[place].finding(scores[place][outcome].mean(axis=-1))
        category = categories[outcome] if categories else None
        # The last batch is enough for a picture.
        panel = checks[place].panel(batch, outcome)
        results.append(Result(name, min(p * len(members), 1), finding, category, panel))
    return results
