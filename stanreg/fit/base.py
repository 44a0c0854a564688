"""What a fit holds. Its methods are grouped by topic in the modules beside this one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, choose, suggestion
from stanreg.engine.job import RunInfo, Settings
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.summaries import convergence

if TYPE_CHECKING:
    from stanreg.fit.model import Model


class FitBase:
    """A model with its draws under public names, the sampler's statistics, and how it was run."""

    def __init__(
        self,
        model: "Model",
        draws: Draws,
        stats: Mapping[str, np.ndarray] | None = None,
        info: RunInfo | None = None,
        settings: Settings | None = None,
        reformulations: Sequence[str] = (),
    ) -> None:
        self.model, self.draws = model, draws
        #: `lp__`, `divergent__` and their kin, each chains x draws.
        self.stats = dict(stats or {})
        #: None if the draws were supplied.
        self.info = info
        #: What a refit starts from.
        self.settings = settings or Settings()
        self.reformulations = tuple(reformulations)
        #: What `add_criterion` stored.
        self.criteria: dict[str, Any] = {}

    @property
    def data(self) -> pd.DataFrame:
        """The rows and columns that the model uses."""
        return self.model.data

    def nobs(self) -> int:
        """The number of rows that the model uses."""
        return len(self.model.rows)

    def ndraws(self) -> int:
        """The number of draws, over all chains."""
        return len(self.draws)

    def variables(self) -> list[str]:
        """The names of all parameters in the draws."""
        return self.draws.names.tolist()

    @cached_property
    def headline(self) -> list[str]:
        """The parameters that the summary shows."""
        shown = (parameter for parameter in self.model.parameters if parameter.section.title)
        return [name for parameter in shown for name in parameter.names if name in self.draws]

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """R-hat and effective sample sizes of the parameters that the summary shows."""
        return convergence(self.draws, self.headline)

    def select(self, variable: str | Sequence[str] | None, regex: bool = False) -> list[str]:
        """Parameter names by name, by stem (`r_g` for every `r_g[...]`) or by pattern; all for None."""
        names, found = self.variables(), []
        for wanted in [variable] if isinstance(variable, str) else [] if variable is None else variable:
            try:
                pattern = re.compile(wanted if regex else rf"^{re.escape(wanted)}($|\[)")
            except (re.error, TypeError) as error:
                raise ArgumentError(f"{wanted!r} is not a name or a regular expression: {error}.") from None
            if not (matches := list(filter(pattern.search, names))):
                raise ArgumentError(f"No parameter matches {wanted!r}. {suggestion(wanted, names)}")
            found += matches
        return names if variable is None else list(dict.fromkeys(found))

    def changed_settings(self, **changes: Any) -> Settings:
        """The settings for a refit. Old ones that depend on a changed one go back to their defaults."""
        old = self.settings
        kept = asdict(old)
        for name in changes:
            choose("option", name, kept)
        if "iter" in changes:
            kept["warmup"] = None
        if isinstance(old.init, list) and changes.get("chains", old.chains) != old.chains:
            kept["init"] = None
        if changes.get("algorithm", old.algorithm) != old.algorithm:
            kept["control"] = None
        if kept["control"] and isinstance(changes.get("control"), Mapping):
            changes["control"] = kept["control"] | dict(Settings(control=changes["control"]).control or {})
        return Settings(**kept | changes)

    def prediction(self, newdata: Any = None, **options: Any) -> Prediction:
        """The predictor on some rows, from which every answer about them is computed."""
        return Prediction(self.model, self.draws, newdata, **{"backend": self.settings.backend, **options})
