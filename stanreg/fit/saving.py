"""A fit's methods that write it to a file."""

import os
from pathlib import Path

from stanreg.fit.atomic import as_path
from stanreg.fit.base import FitBase


class Saving(FitBase):
    #: Where `file=` keeps it.
    file: Path | None = None
    #: Its draws came from its own model and settings, so `file=` may return it for them.
    sampled = False
    #: The number of data sets whose chains it pools.
    imputations = 1

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the fit to one file, which `stanreg.load` opens. Only another fit is ever replaced."""
        from stanreg.fit.storage import write_fit

        write_fit(self, target := as_path(path, "path"))
        return target

    def _update_file(self) -> None:
        """Write the fit again where `file=` keeps it, unless another has taken its place."""
        from stanreg.fit.storage import draws_digest, read_manifest, write_fit

        manifest = read_manifest(self.file) if self.file else None
        if self.file and manifest and manifest.get("digest") == draws_digest(self):
            write_fit(self, self.file, manifest.get("fingerprint"))
