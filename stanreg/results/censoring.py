"""The summary's count of events and of each kind of censoring, which shows a reversed coding at a glance."""

from collections.abc import Iterator

import numpy as np

from stanreg.families.additions.observation import INTERVAL, LEFT, NONE, RIGHT
from stanreg.model.checked import CheckedModel

_CENSORED = {RIGHT: "right-censored", LEFT: "left-censored", INTERVAL: "interval-censored"}


def censoring_notes(model: CheckedModel) -> Iterator[tuple[str, str]]:
    """A labelled line for each response with `cens()`. A row of a table of counts counts as often as its weight."""
    for response in model.responses:
        if "cens" not in response.additions or response.syntax.unobserved:
            continue
        frame = response.rows.frame
        codes = response.known(frame)["cens"]
        counts = response.counts(frame)
        if counts is None:
            counts = np.ones(len(frame))
        counts = counts * ~np.isnan(response.encoded(frame))
        events = counts[codes == NONE].sum()
        parts = [f"{events:.0f} {'event' if events == 1 else 'events'} (uncensored)"]
        parts += [
            f"{counts[codes == code].sum():.0f} {kind}" for code, kind in _CENSORED.items() if code in codes
        ]
        owner = f"{response.name}: " if response.name else ""
        yield "Censoring", owner + ", ".join(parts)
