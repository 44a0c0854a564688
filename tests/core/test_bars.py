import subprocess
import sys

# To tqdm, this module's presence means a notebook.
NOTEBOOK = """
import sys, types
sys.modules["ipykernel"] = sys.modules["ipykernel.zmqshell"] = types.ModuleType("ipykernel")
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=object, version_info=(9, 0))
sys.modules["ipywidgets"] = None
"""
EVERY_MODULE = """
import importlib, pkgutil, stanreg
for module in pkgutil.walk_packages(stanreg.__path__, "stanreg."):
    if "tqdm" in open(module.module_finder.find_spec(module.name).origin, encoding="utf-8").read():
        importlib.import_module(module.name)
"""


def stderr_in_a_notebook(code):
    return subprocess.run(
        [sys.executable, "-c", NOTEBOOK + code], capture_output=True, text=True, check=True
    ).stderr


def test_no_module_warns_in_a_notebook_without_ipywidgets():
    assert "IProgress" in stderr_in_a_notebook("import tqdm.auto")
    assert "IProgress" not in stderr_in_a_notebook(EVERY_MODULE)
