"""`file=`: a fit's file, which is used again while all that the fit depends on is unchanged."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stanreg.core.errors import DataError, FamilyError, FileError, warn
from stanreg.engine.job import Settings
from stanreg.families.base import Family
from stanreg.model.checked import CheckedModel
from stanreg.posterior.state import FitState
from stanreg.storage import fits
from stanreg.storage.answers import changed_answers
from stanreg.storage.archive import open_archive
from stanreg.storage.arguments import arguments_of, families_of
from stanreg.storage.atomic import as_path, check_writable
from stanreg.storage.codec import digest
from stanreg.storage.migrations import spellings
from stanreg.storage.records import to_plain

REFITS = ("on_change", "never", "always")


def _read_again(path: Path, draws: str, families: list[Family], kind: type[CheckedModel]) -> FitState:
    with open_archive(path) as archive:
        if archive.manifest["digest"] != draws:
            raise FileError(f"{path} has since been replaced by another fit. Run the batch again.")
        return replace(fits.read_fit(archive, families, kind), file=path)


def _request(arguments: Mapping[str, Any], settings: Settings, others: list[str] | None) -> str:
    """A hash of what the user asked for. It is never stored, and holds nothing that a release chooses."""
    model = {key: value for key, value in sorted(arguments.items()) if key != "inherited"}
    control = sorted((settings.control or {}).items())
    chosen = to_plain(settings) | {"cores": 0, "silent": 0, "control": control}
    return digest([to_plain(model), chosen, others], "model")


class FitFile:
    """The place of one fit. `others` are the models on further imputed data sets."""

    def __init__(
        self,
        file: Any,
        refit: str,
        model: CheckedModel,
        settings: Settings,
        others: Sequence[CheckedModel] = (),
    ) -> None:
        self.path = fits.with_suffix(as_path(file, "file")).absolute()
        self._refit = refit
        self._model = model
        self._others = [digest(other.rows.frame, "data") for other in others]
        self._request = _request(arguments_of(model), settings, self._others)

    def existing(self) -> FitState | None:
        """The fit to use again, or None once it is known that a new one can be written."""
        if fits.read_manifest(self.path) is not None and self._refit != "always":
            if state := self._unchanged():
                return state
            if self._refit == "never":
                return self._stale()
        check_writable(self.path)
        return None

    def _unchanged(self) -> FitState | None:
        """The saved fit, if it was asked for alike and today's model gives its answers."""
        with open_archive(self.path) as archive, suppress(DataError):
            contents = fits.read_contents(archive)
            # A migration may have respelled the model. The answers decide whether the old spelling still means it.
            models = spellings(contents)
            requests = (_request(model, contents["settings"], contents["sampled_with"]) for model in models)
            if self._request in requests:
                state = fits.state_from(contents, self._model)
                if not changed_answers(state, contents["answers"]):
                    return state
        return None

    def _stale(self) -> FitState:
        try:
            state = fits.load_state(self.path, families_of(self._model), type(self._model))
        except FamilyError:
            state = fits.load_state(self.path, None, type(self._model))
        warn(
            f"{self.path} holds a fit of another model, other data or other settings, and file_refit='never' "
            "returns it as it is. Use file_refit='on_change' to refit."
        )
        return state

    def write(self, state: FitState) -> None:
        fits.write_fit(state, self.path, self._others)

    def reader(self, state: FitState) -> Callable[[], FitState]:
        """A function that reads this fit from the file, and holds neither its data nor its draws."""
        model = state.model
        return partial(_read_again, self.path, fits.draws_digest(state), families_of(model), type(model))

    def fit(self, sample: Callable[[], FitState]) -> FitState:
        """The saved fit, or else a new one, which is saved."""
        if (state := self.existing()) is None:
            state = sample()
            try:
                self.write(state)
            except FileError as error:  # An error here would throw the draws away.
                warn(f"The fit was not saved, so save it with its save method. {error}")
                return state
        state.file = self.path
        return state
