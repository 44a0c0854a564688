"""A model's Stan program and data, for its user and for a bare CmdStan."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from stanreg.codegen.render import render, stated_checksum, text_checksum
from stanreg.core.errors import FileError, warn
from stanreg.engine.data import encode_data
from stanreg.model.checked import CheckedModel
from stanreg.model.program import exported_program
from stanreg.storage.atomic import as_path, replacing
from stanreg.terms.group import Group

#: The files of an export. A model without groups has no levels.
FILES = ("model.stan", "data.json", "levels.json")


def stancode(model: CheckedModel, generated: Iterable[str] = (), tuned: bool = False) -> str:
    """The program that users read."""
    return render(exported_program(model, generated, tuned))


def standata(model: CheckedModel, generated: Iterable[str] = (), tuned: bool = False) -> dict[str, Any]:
    """That program's data, as copies and plain numbers."""
    data = exported_program(model, generated, tuned).data
    return {
        name: np.array(value) if np.ndim(value) else np.asarray(value).item() for name, value in data.items()
    }


def _levels(model: CheckedModel) -> bytes:
    """The labels of the rows of each `r_`. They may identify people, so they stay out of the program."""
    found = {
        term.block.effects.stan: {"group": term.grouping.name, "levels": list(term.grouping.names)}
        for term in model.terms_of(Group)
    }
    return json.dumps(found, indent=1).encode() if found else b""


def _is_former_export(path: Path, content: bytes) -> bool:
    if path.name == "model.stan":
        text = content.decode(errors="replace")
        return stated_checksum(text) == text_checksum(text)
    if path.name == "data.json":
        return re.search(rb'"data_checksum":\d+\}\s*$', content[-100:]) is not None
    return re.match(rb'\{\s*"r_\d+": \{\s*"group": ', content) is not None


def export(
    model: CheckedModel, directory: Any, generated: Iterable[str], tuned: bool, overwrite: bool
) -> Path:
    """Write `FILES`, and return their folder."""
    folder, program = as_path(directory, "directory"), exported_program(model, generated, tuned)
    contents = render(program).encode(), encode_data(program.data), _levels(program.model)
    files = {folder / name: content for name, content in zip(FILES, contents, strict=True)}
    present = {path: _content(path) for path in files if os.path.exists(path)}
    for path, content in present.items():
        if files[path] and not overwrite and not _is_former_export(path, content):
            raise FileError(
                f"{path} is not a former export, or has been edited since. "
                "Choose another folder, or give overwrite=True."
            )
    for path, content in files.items():
        if content and present.get(path) != content:  # make would compile again for a new date alone.
            with replacing(path) as file:
                file.write(content)
        elif not content and _is_former_export(path, present.get(path, b"")):
            path.unlink()  # Another model's levels would mislabel this one's output.
    if model.is_survey:
        warn(
            "The exported program samples the weighted posterior, whose spread ignores the survey's design. "
            "Read its output with from_csv(), which adjusts the draws."
        )
    return folder


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"Cannot replace {path}: {error.strerror}. Choose another folder.") from error


def compile_export(directory: Any, silent: bool) -> Path:
    """Compile an export's program with the toolchain that fits use, and return the executable, which is beside it."""
    from stanreg.engine.toolchain import compile_to

    source = as_path(directory, "directory") / "model.stan"
    try:
        code = source.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise FileError(f"Cannot read {source}: {error.strerror}. Name the folder of an export.") from error
    # An edited program holds the user's own code.
    unedited = stated_checksum(code) == text_checksum(code)
    return compile_to(source.parent, code, optimise=unedited, silent=silent)
