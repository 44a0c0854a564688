"""Whether CmdStan's output came from an edited copy of an exported program, whose checksums an edit leaves alone."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stanreg.codegen.render import stated_checksum, text_checksum
from stanreg.core.errors import StanregError
from stanreg.core.indexes import evenly_spaced
from stanreg.engine.job import Run
from stanreg.engine.program import parameters, without_comments
from stanreg.inference.rounding import last_place, significant_figures
from stanreg.model.program import GENERATED, Program

#: The draws at which the two log densities are compared.
_DRAWS = 40
#: They may differ by this many times what rounding the output explains.
_MARGIN = 10
#: Two builds of one density agree to this share of its size.
_ARITHMETIC = 1e-10
#: Nothing that these blocks declare is in the output.
_LOCAL_BLOCKS = re.compile(r"^(functions|data|transformed data|model) \{.*?^\}", re.DOTALL | re.MULTILINE)


def added_variables(code: str, run: Run) -> list[str]:
    """The variables of the output that the exported program does not write."""
    exported = set(re.findall(r"\w+", _LOCAL_BLOCKS.sub("", without_comments(code))))
    return [name for name in run.variables if name not in exported and not name.startswith(GENERATED)]


def source_is_edited(code: str, files: Sequence[Path]) -> bool:
    """Whether copies of this export lie beside the output, and all of them have been edited."""
    sources = (path for folder in {file.parent for file in files} for path in folder.glob("*.stan"))
    texts = [path.read_text(encoding="utf-8", errors="replace") for path in sources if path.is_file()]
    checksums = {text_checksum(text) for text in texts if stated_checksum(text) == text_checksum(code)}
    return bool(checksums) and text_checksum(code) not in checksums


def density_differs(program: Program, code: str, run: Run) -> bool | None:
    """Whether `lp__` is other than the exported program's log density plus a constant; None if that cannot be told."""
    from stanreg.engine.stanli.log_density import log_densities

    names = [name for name in parameters(code) if name in run.variables]
    if run.info.algorithm != "sampling" or "lp__" not in run.stats:
        return None
    reported = run.stats["lp__"]
    places = list(zip(*np.unravel_index(evenly_spaced(reported.size, _DRAWS), reported.shape), strict=True))
    points = [{name: np.asarray(run.variables[name][place]) for name in names} for place in places]
    digits = significant_figures(run)
    rng = np.random.default_rng(0)

    def blurred(values: np.ndarray) -> np.ndarray:
        return np.asarray(values + last_place(values, digits) * rng.uniform(-0.5, 0.5, values.shape))

    nearby = [{name: blurred(values) for name, values in point.items()} for point in points]
    try:
        at_points, at_nearby = log_densities(code, program.data, points + nearby).reshape(2, -1)
    except StanregError:  # stanli is not installed, or cannot run this program.
        return None
    usable = np.isfinite(at_points + at_nearby)
    # A few draws may have been rounded onto a bound. More lie outside the exported program's range.
    if usable.mean() < 0.5:
        return True
    stated = np.array([reported[place] for place in places])[usable]
    rounding = np.abs(at_nearby - at_points)[usable].max() + last_place(stated, digits).max()
    return bool(np.ptp(stated - at_points[usable]) > _MARGIN * rounding + _ARITHMETIC * np.abs(stated).max())
