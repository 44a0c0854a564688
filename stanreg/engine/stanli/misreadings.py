"""Refusing the Stan code that stanli is known to misread.

Each fault depends on the types in a call. So the call is renamed to a function that takes only certain types,
and Stan's own type checker tells whether it still compiles.
"""

import re

from stanreg.core.errors import CompileError
from stanreg.engine.program import without_comments
from stanreg.engine.stanli.translation import import_stanli, with_functions

_KERNEL = re.compile(r"\bgp_(?:exp_quad|exponential|matern32|matern52)_cov\s*\(")
_TRUNCATED = re.compile(r"~\s*\w+\s*\((?P<arguments>[^;~]*)\)\s*T\s*\[(?P<bounds>[^;]*)\]\s*;")
#: No distribution of Stan's that can be truncated has more, with its two bounds.
_MOST_ARGUMENTS = 7
#: The characters of a statement that an error quotes.
_QUOTED_LENGTH = 200


def refuse_misread_code(code: str) -> None:
    """Raise a `CompileError` that names the first such piece of a valid program."""
    _refuse_several_length_scales(code)
    _refuse_truncated_vectors(without_comments(code))


def _refuse_several_length_scales(code: str) -> None:
    """stanli reads only the first."""
    probe, calls = _KERNEL.subn("one_length_scale(", code)
    if not calls:
        return
    overloads = ""
    for kind in ("real", "vector"):
        for inputs in (f"array[] {kind} x", f"array[] {kind} x, array[] {kind} y"):
            overloads += f"matrix one_length_scale({inputs}, real a, real b) {{ return [[0]]; }}"
    if not _compiles_with(overloads, probe):
        raise CompileError(
            "stanli misreads a gp_*_cov() call with several length scales: it uses only the first. "
            "Use backend='cmdstanpy', or divide each input by its scale and pass 1.0."
        )


def _refuse_truncated_vectors(code: str) -> None:
    """stanli drops the term of `T[, ]` where many parameters share single arguments, and it is not a constant."""
    for statement in _TRUNCATED.finditer(code):
        parts = [statement["arguments"].strip(), statement["bounds"].strip(", \n")]
        arguments = ", ".join(filter(None, parts))
        probe = f"{code[: statement.start()]}~ many_values({arguments});{code[statement.end() :]}"
        if not _compiles_with(_many_values(), probe):
            continue
        if _compiles_with(_many_values(of_values="data"), probe):
            continue
        if _compiles_with(_many_values(of_arguments="data"), probe):
            continue
        quoted = " ".join(statement[0].split())[:_QUOTED_LENGTH]
        raise CompileError(
            f"stanli leaves the truncation out of '{quoted}' when it covers a whole vector. "
            "Write a loop over the elements, or use backend='cmdstanpy'."
        )


def _many_values(of_values: str = "", of_arguments: str = "") -> str:
    """Densities of several values with single arguments. Either side may have the qualifier "data"."""
    overloads = ""
    for kind in ("vector", "row_vector", "array[] real"):
        arguments = f"{of_values} {kind} y"
        for number in range(_MOST_ARGUMENTS):
            arguments += f", {of_arguments} real a{number}"
            overloads += f"real many_values_lpdf({arguments}) {{ return 0; }}"
    return overloads


def _compiles_with(functions: str, code: str) -> bool:
    try:
        import_stanli().stan_to_mir(with_functions(functions, code))
    except RuntimeError:
        return False
    return True
