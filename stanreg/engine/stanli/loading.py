"""A program and its data as a stanli model, or an error that names what stanli cannot run."""

import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from stanreg.core.errors import CompileError, SamplingError, StanregError
from stanreg.engine.data import encode_data
from stanreg.engine.program import may_optimise
from stanreg.engine.stanli.misreadings import refuse_misread_code
from stanreg.engine.stanli.translation import import_stanli, optimised, unoptimised

#: Enough for the programs of a batch or a comparison of models.
_REMEMBERED_PROGRAMS = 32
#: The words by which stanli refuses a piece of valid Stan code, and that piece as its author knows it.
_UNSUPPORTED = {
    r"return without a function scope": (
        "a `return` that depends on parameters and stands inside a loop or an `else if`"
    ),
    r"unsupported statement function \(UserDefined (\w+)": r"a call of the void function \1()",
    r"function inlining too deep": "a recursion whose depth depends on parameters",
    r"STuple": "tuples",
}
_SLOW = "stanli: parts of this model have no compiled path"
_WITHOUT_OUTPUT = ".*failed at every probe point"


@lru_cache(maxsize=_REMEMBERED_PROGRAMS)
def translate(code: str) -> str:
    """The program in the form that stanli loads."""
    translation = optimised(code) if may_optimise(code) else unoptimised(code)
    refuse_misread_code(code)
    return translation


def load(code: str, data: Mapping[str, Any], seed: int, threads: int = 1) -> Any:
    """stanli's `Model` of the program with these data."""
    stanli = import_stanli()
    translation = translate(code)
    encoded = encode_data(data).decode()
    with warnings.catch_warnings():
        if not may_optimise(code):  # Its slower path is then expected, and gives the same numbers.
            warnings.filterwarnings("ignore", _SLOW, RuntimeWarning)
        # stanli would go on without the transformed parameters and generated quantities.
        warnings.filterwarnings("error", _WITHOUT_OUTPUT, RuntimeWarning)
        try:
            return stanli.Model(mir=translation, data=encoded, seed=seed, threads_per_chain=threads)
        except (RuntimeError, RuntimeWarning) as error:
            raise _refusal(str(error)) from None


def _refusal(complaint: str) -> StanregError:
    for pattern, description in _UNSUPPORTED.items():
        if match := re.search(pattern, complaint):
            return CompileError(f"stanli cannot run {match.expand(description)}. Use backend='cmdstanpy'.")
    if "stanli compile" in complaint:
        reason = complaint.partition(" Please report")[0]
        return SamplingError(f"stanli cannot run the program ({reason}). Use backend='cmdstanpy'.")
    return SamplingError(f"stanli cannot load the program with its data: {complaint}")
