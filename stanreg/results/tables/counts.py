"""The counts under a model's estimates: observations, events and groups."""

import re
from collections.abc import Iterator

import numpy as np

from stanreg.families.additions.observation import NONE, RIGHT
from stanreg.families.kinds import Probability
from stanreg.model.response import Response
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.state import FitState
from stanreg.results.censoring import censoring_counts

#: The subtitle of a grouping factor's section of the summary.
GROUP = re.compile(r"~(.*) \(Number of levels: (\d+)\)", re.S)


def _events(response: Response) -> Iterator[tuple[str, float]]:
    """The events among times or trials. A row of a table of counts counts as often as its weight."""
    family = response.family
    if "cens" in response.additions:
        counts = censoring_counts(response)
        total = sum(counts.values())
        if family.support.lower >= 0 and not family.support.integer and (RIGHT in counts or len(counts) == 1):
            # An event that is known only to lie within an interval has still happened.
            yield "Events", total - counts.get(RIGHT, 0)
        else:
            yield "Censored", total - counts.get(NONE, 0)
    elif isinstance(family, Probability) and family.support.integer:
        frame = response.rows.frame
        cases = response.counts(frame)
        if cases is None:
            cases = np.ones(len(frame))
        if "trials" in response.additions:
            yield "Trials", np.sum(cases * response.known(frame)["trials"])
        yield "Events", np.nansum(cases * response.encoded(frame))


def counts_of(fit: FitState) -> Iterator[tuple[str, str]]:
    """Each count's name, and its text."""
    model = fit.model
    prediction = fit.prediction()
    counts = observation_counts(prediction)
    yield "Observations", str(len(prediction.case_index) if counts is None else counts.sum())
    for response in model.responses:
        if not response.syntax.unobserved:
            for name, count in _events(response):
                yield f"{name} of {response.name}" if response.name else name, f"{count:.0f}"
    for parameter in model.parameters:
        if group := GROUP.fullmatch(parameter.section.subtitle):
            yield f"Levels of {group[1]}", group[2]
    if model.cluster:
        yield f"Levels of {model.cluster}", str(model.rows.frame[model.cluster].nunique())
