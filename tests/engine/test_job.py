import json

import numpy as np
import pytest

from stanreg import brm
from stanreg.core.errors import ArgumentError, DataError, FileError
from stanreg.engine.data import write_data
from stanreg.engine.job import Settings
from stanreg.engine.program import parameters


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"chains": bad}, "chains") for bad in (0, 1.5, True, "4", None, np.nan, 10**400)),
        ({"iter": 100, "warmup": 100}, "leaves no draws"),
        ({"seed": -1}, "seed"),
        ({"cores": 0}, "cores"),
        ({"silent": "yes"}, "silent"),
        ({"algorithm": "laplac"}, "Did you mean 'laplace'"),
        ({"algorithm": "meanfield", "backend": "stanli"}, "no algorithm='meanfield'"),
        ({"algorithm": "laplace", "control": {"adapt_delta": 0.9}}, "does not run"),
        ({"control": {"adapt_detla": 0.9}}, "adapt_delta"),
        ({"control": {"adapt_delta": 1}}, "below 1"),
        ({"control": {"stepsize": 1, "step_size": 1}}, "both"),
        ({"control": {"metric": "dense"}}, "dense_e"),
        ({"control": 0.9}, "dict"),
        ({"init": -1}, "init"),
        ({"init": [{}]}, "1 starts for 4 chains"),
        ({"init": {"b": [1, np.nan]}}, "finite"),
        ({"init": {"b": "x"}}, "finite"),
    ],
)
def test_bad_settings(options, words):
    with pytest.raises(ArgumentError, match=words):
        Settings(**options)


def test_settings_become_plain_values():
    settings = Settings(iter=1e3 + 1, thin=np.int8(2), init="0", control={"stepsize": np.float32(0.5)})
    assert json.dumps([settings.iter, settings.init, settings.control]) == '[1001, 0.0, {"step_size": 0.5}]'
    assert (settings.full_warmup, settings.draws) == (500, 251)


def test_data_of_every_layout(tmp_path):
    data = {
        "transposed": np.arange(6).reshape(2, 3).T,
        "wide": np.array([[np.inf, 0.1], [-np.inf, np.nan]]),
        "empty": np.empty((2, 0)),
        "flags": np.array([True, False]),
        "swapped": np.array([1e9 + 1 / 3], dtype=">f8"),
        "n": np.uint8(3),
        "bound": -np.inf,
    }
    write_data(tmp_path / "d.json", data)
    assert json.loads((tmp_path / "d.json").read_text()) == {
        "transposed": [[0, 3], [1, 4], [2, 5]],
        "wide": [["Infinity", 0.1], ["-Infinity", "NaN"]],
        "empty": [[], []],
        "flags": [1, 0],
        "swapped": [1e9 + 1 / 3],
        "n": 3,
        "bound": "-Infinity",
    }
    assert "true" not in (tmp_path / "d.json").read_text()
    with pytest.raises(DataError, match="'x'"):
        write_data(tmp_path / "d.json", {"x": ["a"]})
    with pytest.raises(FileError, match="Cannot write"):
        write_data(tmp_path / "absent" / "d.json", {})


def test_parameters_are_read_from_the_program():
    code = """
    // parameters { real fake; }
    transformed data { print("} parameters { real fake; } model"); }
    parameters {
      vector<offset=c[1], multiplier=(s > 0 ? s : 1)>[K[1]] b;  /* ; */
      array[2, max({1, 2})] real<lower=0> sd, sigma;
      real<lower=0, upper=1> p;
      cholesky_factor_corr[M] L;
    }
    transformed parameters { real other; }
    """
    assert parameters(code) == {
        "b": "real",
        "sd": "positive",
        "sigma": "positive",
        "p": "other",
        "L": "other",
    }
    assert parameters("data { } transformed parameters { real x; }") == {}


def test_the_environment_sets_the_default_backend(sim, monkeypatch):
    monkeypatch.setenv("STANREG_BACKEND", "stanli")
    assert brm("y ~ x", sim, seed=1, silent=True).settings.backend == "stanli"
    assert Settings(backend="cmdstanpy").backend == "cmdstanpy"
    monkeypatch.setenv("STANREG_BACKEND", "stanly")
    with pytest.raises(ArgumentError, match=r"STANREG_BACKEND.*stanli"):
        Settings()
    monkeypatch.delenv("STANREG_BACKEND")
    assert Settings().backend == "cmdstanpy"
