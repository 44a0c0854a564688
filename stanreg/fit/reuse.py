"""`file=`: a fit's file, which is used again while all that the fit depends on is unchanged."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stanreg.core.errors import FamilyError, FileError, choose, warn
from stanreg.engine.job import Settings
from stanreg.families.base import Family
from stanreg.fit.archive import open_archive
from stanreg.fit.atomic import as_path, check_writable
from stanreg.fit.fit import Fit
from stanreg.fit.model import REFITS, Model
from stanreg.fit.recipe import families_of, fingerprint
from stanreg.fit.storage import (
    ChangedModelError,
    draws_digest,
    load,
    read_fit,
    read_manifest,
    with_suffix,
    write_fit,
)


def _read_again(path: str, digest: str, families: list[Family]) -> Fit:
    with open_archive(Path(path)) as archive:
        if archive.manifest["digest"] != digest:
            raise FileError(f"{path} has since been replaced by another fit. Run the batch again.")
        fit = read_fit(archive, family=families)
    fit.file = archive.path
    return fit


class FitFile:
    """The place of one fit. `others` are the models on further imputed data sets."""

    def __init__(
        self, file: Any, refit: str, model: Model, settings: Settings, others: Sequence[Model] = ()
    ) -> None:
        choose("file_refit", refit, REFITS)
        self.path = with_suffix(as_path(file, "file")).absolute()
        self._refit, self._model = refit, model
        self._fingerprint = fingerprint(model, settings, others)

    def existing(self) -> Fit | None:
        """The fit to use again, or None once it is known that a new one can be written."""
        manifest = read_manifest(self.path)
        if manifest is not None and self._refit != "always":
            if manifest.get("fingerprint") == self._fingerprint:
                with suppress(ChangedModelError), open_archive(self.path) as archive:
                    # Another process may have replaced the file meanwhile.
                    if archive.manifest["fingerprint"] == self._fingerprint:
                        return read_fit(archive, self._model)
            if self._refit == "never":
                return self._stale()
        check_writable(self.path)
        return None

    def _stale(self) -> Fit:
        try:
            fit = load(self.path, families_of(self._model))
        except FamilyError:
            fit = load(self.path)
        warn(
            f"{self.path} holds a fit of another model, other data or other settings, and file_refit='never' "
            "returns it as it is. Use file_refit='on_change' to refit."
        )
        return fit

    def write(self, fit: Fit) -> None:
        write_fit(fit, self.path, self._fingerprint)

    def reader(self, fit: Fit) -> Callable[[], Fit]:
        """A function that reads this fit from the file, and holds neither its data nor its draws."""
        return partial(_read_again, str(self.path), draws_digest(fit), families_of(fit.model))

    def fit(self, sample: Callable[[], Fit]) -> Fit:
        """The saved fit, or else a new one, which is saved."""
        if (fit := self.existing()) is None:
            fit = sample()
            try:
                self.write(fit)
            except FileError as error:  # An error here would throw the draws away.
                warn(f"The fit was not saved, so save it with its save method. {error}")
                return fit
        fit.file = self.path
        return fit
