"""What the numbers in a table of effects are, for the axes of a figure and the note under a printed table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.families.kinds import Probability
from stanreg.model.response import Response
from stanreg.posterior.effects.estimates import Presentation
from stanreg.posterior.summaries import Summariser

#: What each `comparison` and each `slope` makes of an outcome.
MEASURES = {
    "difference": "difference in {}",
    "ratio": "ratio of {}",
    "lnratio": "log ratio of {}",
    "lnor": "log odds ratio of {}",
    "lift": "relative change in {}",
    "dydx": "change in {} per unit",
    "eyex": "elasticity of {}",
    "eydx": "relative change in {} per unit",
    "dyex": "change in {} per unit of the logarithm",
}


@dataclass(frozen=True)
class Meaning:
    """It travels in the table's `attrs`, which pandas copies and writes to Parquet, so it holds only plain values."""

    #: What is estimated, as it would stand within a sentence.
    label: str = "estimate"
    #: The value of no effect, if there is one.
    null: float | None = None
    #: Of the intervals; None if that is unknown.
    mass: float | None = None
    interval: str = "eti"
    point: str = "median"
    #: The columns that repeat the data: those that the estimates depend on, and the others.
    predictors: list[str] = field(default_factory=list)
    bystanders: list[str] = field(default_factory=list)
    #: Those of the others at whose one value a conditional effect is computed.
    held: list[str] = field(default_factory=list)
    #: Columns whose values are labels even if they are numbers.
    factors: list[str] = field(default_factory=list)
    #: Those of them that name groups or people, whose order means nothing.
    groups: list[str] = field(default_factory=list)
    #: A reader's name for any `term` that is a coefficient's.
    terms: dict[str, str] = field(default_factory=dict)
    #: The column whose values get a colour each, and whether those have an order.
    series: str = "category"
    ordered: bool = False
    #: The name of the response, if the table follows it over `time`.
    time_label: str = ""
    #: The numbers at risk: `times`, and `counts` by the label of each stratum of the columns `by`.
    at_risk: dict[str, Any] = field(default_factory=dict)
    #: The estimates can take any value from 0 to 1, and a figure should show all of that range.
    unit_range: bool = False
    #: The `contrast` column names the logarithm of a ratio, and `transform` has turned that back into the ratio.
    unlogged: bool = False
    #: Sentences without which the numbers would be misread, such as the values at which they hold.
    conditions: str = ""
    #: The label of any `term` that is in other units than the rest, and so needs an axis of its own.
    measures: dict[str, str] = field(default_factory=dict)
    #: What a column is called on an axis, if its name does not say enough.
    titles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """The table's meaning. One that was joined from tables of several meanings has the defaults."""
        return cls(**table.attrs.get("meaning", {}))

    @property
    def heading(self) -> str:
        """The label with a capital, unless it is only the user's name for something."""
        is_ours = re.match("(estimate|probability|share|hazard)$|[a-z]+ [a-z]", self.label)
        return self.label[0].upper() + self.label[1:] if is_ours else self.label

    def summarised(self, summariser: Summariser) -> Self:
        """With the kind of point and interval that this summariser gives."""
        mass = round(float(np.ptp(summariser.probs)), 10)
        return replace(self, mass=mass, interval=summariser.interval, point=summariser.point)

    def presented(self, present: Presentation) -> Self:
        """With the kind of summaries that were asked for, and after any transform."""
        meaning = self.summarised(present.summariser)
        if present.transform is None:
            return meaning
        logged = tuple(MEASURES[measure].format("") for measure in ("lnratio", "lnor"))
        if present.transform is np.exp and self.label.startswith(logged):
            return replace(meaning, label=self.label.removeprefix("log "), null=1.0, unlogged=True)
        name = getattr(present.transform, "__name__", "")
        label = f"{name}({self.label})" if name.isidentifier() else f"transformed {self.label}"
        null = None
        if self.null is not None and isinstance(present.transform, np.ufunc):
            with np.errstate(all="ignore"):
                moved = float(present.transform(self.null))
            null = moved if np.isfinite(moved) else None
        return replace(meaning, label=label, null=null)

    def attached(self, table: pd.DataFrame, treatments: Mapping[str, str] | None = None) -> pd.DataFrame:
        """The same table, which now holds this meaning and what was done with each grouping factor."""
        table.attrs["meaning"] = asdict(self)
        if treatments is not None:
            table.attrs["group_effects"] = dict(treatments)
        return table

    def intervals(self) -> str:
        """Such as "posterior medians with 95% credible intervals"."""
        mass = f"{100 * self.mass:.10g}% " if self.mass else ""
        kind = "highest-density" if self.interval == "hdi" else "credible"
        return f"posterior {self.point}s with {mass}{kind} intervals"


def outcome_name(responses: Sequence[Response], parameter: str | None, link: bool, scores: bool) -> str:
    """What is predicted of some responses, or of one of their parameters."""
    if len(responses) > 1 and not parameter:
        return "linear predictor" if link else "expected outcome"
    family = responses[0].family
    name = parameter or responses[0].syntax.text
    if link:
        return f"{name} (link scale)"
    if parameter:
        return name
    if scores:
        return f"{name} (mean rank)"
    if family.categories or family.unit:
        return "share" if family.vector_valued else "probability"
    if isinstance(family, Probability) and family.support.integer:
        return f"probability of {name}"
    if np.isfinite(family.horizon):
        return f"{name} (restricted mean to {family.horizon:.4g})"
    return name
