"""What a fit holds. Its methods are grouped by topic in the modules beside this one."""

from dataclasses import fields
from typing import Any

import pandas as pd

from stanreg.engine.job import Settings
from stanreg.inference.sampling import changed_settings
from stanreg.posterior.state import FitState


class FitBase(FitState):
    model: Any

    def __init__(self, state: FitState) -> None:
        vars(self).update(vars(state))

    @property
    def _state(self) -> FitState:
        return FitState(**{field.name: getattr(self, field.name) for field in fields(FitState)})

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

    def changed_settings(self, **changes: Any) -> Settings:
        return changed_settings(self.settings, changes)
