"""Fits on real CmdStan."""

import subprocess
import sys

import numpy as np
import pytest

from stanreg import brm, prior
from stanreg.engine.cmdstan.make import Make
from tests.support import quick_fit


@pytest.mark.cmdstan
def test_a_second_softmax_starts_no_compiler(sim, monkeypatch):
    first = brm("mode ~ x + z", sim, "categorical", seed=1, silent=True)
    interpreted = quick_fit("mode ~ x + z", sim, "categorical", iter=4000).fixef()
    assert (
        np.abs(first.fixef()["Estimate"] - interpreted["Estimate"]) < 0.1 * interpreted["Est.Error"]
    ).all()

    monkeypatch.setattr(Make, "program", lambda *_: pytest.fail("compiled again"))
    second = brm(
        "ord ~ 1", sim, "categorical", prior=prior("normal(0, 20)", class_="Intercept"), seed=1, silent=True
    )
    shares = sim.ord.value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(second.fitted()["Estimate"].iloc[:4], shares, atol=0.005)


def test_importing_loads_no_slow_library():
    code = "import sys, stanreg; stanreg.brm; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "stanreg.api" in loaded
    assert not {
        "arviz",
        "arviz_stats",
        "cmdstanpy",
        "formulae",
        "matplotlib",
        "rattler",
        "scipy.stats",
    } & set(loaded)


def test_a_small_fit_and_its_summary_load_no_slow_library():
    fit = "stanreg.brm('y ~ x', {'x': [1, 2, 3, 4], 'y': [2, 1, 5, 6]}, backend='stanli', cores=1, seed=1)"
    command = [sys.executable, "-c", f"import sys, stanreg; str({fit}.summary()); print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"arviz_stats", "matplotlib", "scipy.stats", "xarray"} & set(loaded)
