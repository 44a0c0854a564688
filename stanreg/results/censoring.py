"""The summary's count of events and of each kind of censoring, which shows a reversed coding at a glance."""

from collections.abc import Iterator

import numpy as np

from stanreg.families.additions.observation import INTERVAL, LEFT, NONE, RIGHT
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response

_CENSORED = {RIGHT: "right-censored", LEFT: "left-censored", INTERVAL: "interval-censored"}


def censoring_counts(response: Response) -> dict[int, float]:
    """The cases of each kind of censoring that occurs. A row of a table of counts counts as often as its weight."""
    frame = response.rows.frame
    codes = response.known(frame)["cens"]
    cases = response.counts(frame)
    if cases is None:
        cases = np.ones(len(frame))
    cases = cases * ~np.isnan(response.encoded(frame))
    return {code: cases[codes == code].sum() for code in (NONE, *_CENSORED) if code in codes}


def censoring_notes(model: CheckedModel) -> Iterator[tuple[str, str]]:
    """A labelled line for each response with `cens()`."""
    for response in model.responses:
        if "cens" not in response.additions or response.syntax.unobserved:
            continue
        counts = censoring_counts(response)
        events = counts.get(NONE, 0)
        parts = [f"{events:.0f} {'event' if events == 1 else 'events'} (uncensored)"]
        parts += [f"{counts[code]:.0f} {kind}" for code, kind in _CENSORED.items() if code in counts]
        owner = f"{response.name}: " if response.name else ""
        yield "Censoring", owner + ", ".join(parts)
