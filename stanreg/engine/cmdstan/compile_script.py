"""A script that compiles a program with cmdstanpy: `compile_script.py PROGRAM MAKEFILE LEVEL`.

It has a process of its own because cmdstanpy changes the working directory and cannot stop make.
LEVEL is stanc's level of optimisation, `O0` or `O1`.
"""

import importlib
import sys
from types import ModuleType
from unittest.mock import MagicMock, patch

#: cmdstanpy imports these for its draws and progress bars, which can take a third of a small program's compile.
_UNUSED = ("numpy", "numpy.random", "numpy.typing", "pandas", "xarray", "stanio", "tqdm", "tqdm.auto")


def import_cmdstanpy() -> ModuleType:
    """cmdstanpy, with stand-ins for the libraries that compiling does not use, unless it then fails to import."""
    try:
        with patch.dict(sys.modules, dict.fromkeys(_UNUSED, MagicMock())):
            return importlib.import_module("cmdstanpy")
    except Exception:
        return importlib.import_module("cmdstanpy")


if __name__ == "__main__":
    program, makefile, level = sys.argv[1:]
    # cmdstanpy hands each of these to make as `name=value`.
    make_arguments = {"--file": makefile, "--old-file": "src/cmdstan/main.d"}
    import_cmdstanpy().compile_stan_file(program, stanc_options={level: True}, cpp_options=make_arguments)
