"""Optimised programs have the log density and gradient of the same programs as Stan builds them."""

import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from stanreg import Model
from stanreg.engine import toolchain
from stanreg.engine.cmdstan import tuning
from stanreg.engine.cmdstan.build import Builder
from stanreg.engine.data import write_data
from stanreg.engine.job import Settings
from stanreg.inference.sampling import prepared
from tests.support import exhaustive

pytestmark = pytest.mark.cmdstan

# Its products are too large for the stack, where alone Eigen could align them as it wishes.
PRODUCTS = """
data { int N; int K; matrix[N, K] X; }
parameters { matrix[K, K] B; }
model { target += -sum(exp(X * B)); }
generated quantities { matrix[N, K] product = X * B; }
"""


def call(executable, folder, *arguments):
    command = [executable, *arguments, "data", "file=data.json", "output", "sig_figs=17", "random", "seed=1"]
    subprocess.run(
        command, cwd=folder, env=toolchain.require().environment(), check=True, capture_output=True
    )
    return pd.read_csv(folder / "output.csv", comment="#").to_numpy()


def gradients(executable, folder, points):
    write_data(folder / "points.json", {"params_r": points})
    return call(executable, folder, "log_prob", "unconstrained_params=points.json")


def test_the_jacobian_can_be_left_out(make_job, tmp_path):
    job = make_job({"K": 0, "X": np.empty((30, 0)), "R": 0, "centre": np.empty((0, 3))})
    write_data(tmp_path / "data.json", job.data)
    write_data(tmp_path / "points.json", {"params_r": [0.5]})
    executable = Builder(toolchain.require(), silent=True).executable(job.code)
    for jacobian in (0, 1):  # The density of rate = exp(0.5) is gamma(5, 2).
        (found,) = call(
            executable, tmp_path, "log_prob", "unconstrained_params=points.json", f"jacobian={jacobian}"
        )
        np.testing.assert_allclose(found, (4 + jacobian) * np.array([0.5, 1]) - 2 * np.exp(0.5))


def test_clang_optimises_only_what_sampling_calls(make_job):
    installation = toolchain.require()
    if not installation.is_clang or os.name == "nt":
        pytest.skip("only Clang takes these flags")
    idle = tuning.idle_functions(Builder(installation, silent=True).executable(make_job().code))
    assert len(re.findall("log_prob_impl.*optnone", idle)) == 14  # All but the two with a gradient for NUTS.
    assert len(re.findall("write_array.*optnone", idle)) == 1  # The one that sampling does not call.
    assert "model_modelC2" in idle


def test_the_constructor_is_idle_even_if_the_first_program_had_it_inlined(tmp_path):
    (tmp_path / "model").write_bytes(b"\0_Z9new_modelRN4stan2io11var_contextEjPSo\0")
    constructor = "_ZN21model_model_namespace11model_modelC2ERN4stan2io11var_contextEjPSo"
    assert f"{constructor}:optnone" in tuning.idle_functions(tmp_path / "model")


def test_wide_products_agree_with_numpy(tmp_path):
    rng = np.random.default_rng(0)
    X, B = rng.normal(size=(1501, 37)), rng.normal(size=(37, 37)) / 20
    write_data(tmp_path / "data.json", {"N": 1501, "K": 37, "X": X})
    executable = Builder(toolchain.require(), silent=True).executable(PRODUCTS)
    (found,) = gradients(executable, tmp_path, B.ravel("F"))
    np.testing.assert_allclose(found, [-np.exp(X @ B).sum(), *(-X.T @ np.exp(X @ B)).ravel("F")], rtol=1e-9)
    write_data(tmp_path / "start.json", {"B": B})
    (draw,) = call(
        executable, tmp_path, "sample", "num_samples=1", "algorithm=fixed_param", "init=start.json"
    )
    np.testing.assert_allclose(draw[-X.size :], (X @ B).ravel("F"), atol=1e-12)


def check_optimiser(model, folder):
    job = prepared(model, Settings()).job
    write_data(folder / "data.json", job.data)
    builder = Builder(toolchain.require(), silent=True)
    plain, optimised = (builder.executable(job.code, optimise=optimise) for optimise in (False, True))
    short = [
        "sample",
        "num_warmup=0",
        "num_samples=3",
        "adapt",
        "engaged=0",
        "algorithm=fixed_param",
        "init=0.5",
    ]
    np.testing.assert_allclose(
        call(optimised, folder, *short), call(plain, folder, *short), rtol=1e-8, atol=1e-10
    )
    (folder / "output.csv").rename(folder / "draws.csv")
    found = [call(one, folder, "log_prob", "constrained_params=draws.csv") for one in (optimised, plain)]
    assert np.isfinite(found[1]).all() and found[1].any()
    np.testing.assert_allclose(*found, rtol=1e-8, atol=1e-8)


@exhaustive
def test_the_optimiser_keeps_a_multilevel_models_gradient(sim, tmp_path):
    check_optimiser(Model("ord ~ x + (1 + x | g)", sim, "cumulative"), tmp_path)
