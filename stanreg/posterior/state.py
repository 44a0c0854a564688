"""What a fit holds, as a plain record. Everything below `Fit` works on this."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, suggestion
from stanreg.engine.job import NO_MODE, RunInfo, Settings
from stanreg.model.checked import CheckedModel
from stanreg.posterior.history import KnownPeople
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.summaries import convergence

#: One name, several, or None for the default.
Names = str | Sequence[str] | None
#: Follows the name of what cannot be had from an edited program's draws.
EDITED = (
    "depends on the priors, and these draws come from an edited program, whose priors stanreg does not know. "
    "State the change with prior() or stanvar(), and fit that model."
)
#: The summary shows an added variable of at most this many elements.
_MOST_ADDED_ELEMENTS = 30


@dataclass(eq=False, repr=False)
class FitState:
    """A model with its draws under public names, the sampler's statistics, and how it was run."""

    model: CheckedModel
    draws: Draws
    #: `lp__`, `divergent__` and their kin, each chains x draws.
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    #: None if the draws were supplied.
    info: RunInfo | None = None
    #: What a refit starts from.
    settings: Settings = field(default_factory=Settings)
    reformulations: tuple[str, ...] = ()
    #: What `add_criterion` stored.
    criteria: dict[str, Any] = field(default_factory=dict)
    #: The number of data sets whose chains it pools, one set after another. The model has the first's rows.
    imputations: int = 1
    #: Its draws came from its own model and settings, so `file=` may return it for them.
    sampled: bool = False
    #: Where `file=` keeps it.
    file: Path | None = None
    #: Its draws came from an edited export, so the model's priors and program need not be theirs.
    edited: bool = False
    #: The Stan variables that the edit added.
    added: tuple[str, ...] = ()
    #: The model's columns on which these draws' predictions do not depend, as a projection leaves terms out.
    unused_columns: frozenset[str] = frozenset()

    def require_unedited(self, what: str) -> None:
        """Refuse something that needs the program or the priors that the draws came from."""
        if self.edited:
            raise ArgumentError(f"{what} {EDITED}")

    def require_unadjusted(self, what: str) -> None:
        """Refuse something that needs draws from the model's own posterior."""
        if self.model.is_survey:
            raise ArgumentError(
                f"{what} needs the model's own posterior, and weights(survey=TRUE) adjusts the draws to the design. "
                "Judge terms by their intervals, or compare models by kfold(), with any clusters as its group."
            )

    @cached_property
    def shown_additions(self) -> list[str]:
        """The elements of the `added` variables, but for long ones such as those with a value for each row."""
        variables = [self.select(name) for name in self.added]
        return [name for elements in variables if len(elements) <= _MOST_ADDED_ELEMENTS for name in elements]

    @cached_property
    def headline(self) -> list[str]:
        """The parameters that the summary shows."""
        shown = (parameter for parameter in self.model.parameters if parameter.section.title)
        return [
            name for parameter in shown for name in parameter.names if name in self.draws
        ] + self.shown_additions

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """R-hat and effective sample sizes of the parameters that the summary shows."""
        return self.convergence_of(self.headline)

    def convergence_of(self, names: list[str]) -> pd.DataFrame:
        """Chains on different data rightly differ, so R-hat is the largest within a data set, and ESS the sum."""
        if self.imputations == 1:
            return convergence(self.draws, names)
        tables = [part.convergence_of(names) for part in self.parts]
        return sum(tables[1:], tables[0]).assign(rhat=np.max([table["rhat"] for table in tables], axis=0))

    @cached_property
    def parts(self) -> list["FitState"]:
        """Each imputed data set's chains, to be judged alone."""
        count = self.imputations
        chains = self.draws.chains // count
        parts = []
        for k, values in enumerate(np.hsplit(self.draws.values, count)):
            draws = Draws(self.draws.names, values, chains)
            stats = {name: np.vsplit(one, count)[k] for name, one in self.stats.items()}
            info = self.info
            if info:
                chain_modes = info.chain_modes[k * chains : (k + 1) * chains]
                info = replace(info, chain_modes=[mode for mode in chain_modes if mode != NO_MODE])
            parts.append(FitState(self.model, draws, stats, info, self.settings))
        return parts

    def select(self, variable: Names, regex: bool = False) -> list[str]:
        """Parameter names by name, by stem (`r_g` for every `r_g[...]`) or by pattern; all for None."""
        names, found = self.draws.names.tolist(), []
        for wanted in [variable] if isinstance(variable, str) else [] if variable is None else variable:
            try:
                pattern = re.compile(wanted if regex else rf"^{re.escape(wanted)}($|\[)")
            except (re.error, TypeError) as error:
                raise ArgumentError(f"{wanted!r} is not a name or a regular expression: {error}.") from None
            if not (matches := list(filter(pattern.search, names))):
                raise ArgumentError(f"No parameter matches {wanted!r}. {suggestion(wanted, names)}")
            found += matches
        return names if variable is None else list(dict.fromkeys(found))

    def prediction(self, newdata: Any = None, **options: Any) -> Prediction:
        """The predictor on some rows, from which every answer about them is computed."""
        kind = KnownPeople if self.model.cluster and newdata is not None else Prediction
        return kind(self.model, self.draws, newdata, **{"backend": self.settings.backend, **options})
