"""A fit's methods that write it to a file."""

import os
from pathlib import Path

from stanreg.fit.base import FitBase
from stanreg.storage.atomic import as_path
from stanreg.storage.fits import write_fit


class Saving(FitBase):
    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the fit to one file, which `stanreg.load` opens. Only another fit is ever replaced."""
        write_fit(self._state, target := as_path(path, "path"))
        return target
