"""The child process that compiles through cmdstanpy."""

import subprocess
import sys

from stanreg.engine.cmdstan import compile_script


def test_cmdstanpy_is_imported_without_the_libraries_that_compiling_does_not_use():
    code = "import runpy, sys; runpy.run_path(sys.argv[1])['import_cmdstanpy'](); print(*sys.modules)"
    command = [sys.executable, "-P", "-c", code, compile_script.__file__]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pandas", "xarray"} & set(loaded)
