import gc
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from stanreg import ArgumentError, FileError, Fit, Model, SamplingError, StanregWarning, brm_batch, stanvar
from stanreg.batch.names import file_name
from tests.support import read_sim

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
QUICK = {"backend": "stanli", "chains": 2, "iter": 100, "seed": 3, "silent": True}
SIM = read_sim()


class Here(Executor):
    """Runs each task at once, and counts them."""

    _max_workers, count = 1, 0

    def submit(self, task):
        self.count += 1
        future = Future()
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)
        return future


class Slices(Mapping):
    def __init__(self, count, hook=lambda name: None):
        self.names, self.hook = [f"m{k}" for k in range(count)], hook

    def __getitem__(self, name):
        self.hook(name)
        return Model("y ~ x", SIM.iloc[self.names.index(name) :: 5])

    def __iter__(self):
        return iter(self.names)

    def __len__(self):
        return len(self.names)


def failing():
    return Model("y ~ x", SIM, stanvars=stanvar(scode="target += negative_infinity();", block="model"))


def test_the_table_and_one_warning():
    models = {("y", 1): Model("y ~ x + z", SIM), "bad": failing(), 7: Model("y ~ 0 + (1 | a)", SIM)}
    with pytest.warns(StanregWarning, match="convergence problems.*1 of 3 models failed: 'bad'") as caught:
        batch = brm_batch(models, executor=Here(), **QUICK)
    assert len(caught) == 1
    assert list(batch.fits) == [("y", 1), 7] and isinstance(batch.errors["bad"], SamplingError)
    table, summary = batch.table(), batch.fits["y", 1].summary()
    assert table.index.tolist()[2:] == [(("y", 1), "z"), ("bad", ""), (7, "sd_a__Intercept"), (7, "sigma")]
    assert table.loc["bad", "Estimate"].isna().all()
    assert table.loc["bad", "problems"].item() == f"Failed: {batch.errors['bad']}"
    np.testing.assert_allclose(table.iloc[:3, :7], summary.fixed)
    assert summary.problems and table["problems"].iloc[0] == " ".join(summary.problems)
    assert brm_batch({}).table().empty


def test_the_table_says_what_each_coefficient_is_against():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"y": rng.choice(list("abc"), 90), "f": rng.choice(list("pqr"), 90), "x": rng.normal(size=90)}
    )
    parts = {"all": data, "some": data[(data.y != "a") & (data.f != "p")]}
    models = {name: Model("y ~ x + f", part, "categorical") for name, part in parts.items()}
    models["line"] = Model('x ~ C(f, "treatment", base = "q") + C(y, "sum")', data)
    with pytest.warns(StanregWarning, match="'muc_Intercept'.* against different categories"):
        against = brm_batch(models, executor=Here(), **QUICK).table()["reference"]
    assert against["all"][["muc_Intercept", "muc_x", "muc_fr"]].tolist() == ["a, p", "a", "a, p"]
    assert against["some"][["muc_Intercept", "muc_x", "muc_fr"]].tolist() == ["b, q", "b", "b, q"]
    assert against["line"].tolist() == ["q, mean of a/b/c", "q", "q", "mean of a/b/c", "mean of a/b/c"]


def test_seeds_follow_the_names():
    model = Model("y ~ x", SIM)
    first, second, third = (
        brm_batch(dict.fromkeys(names, model), executor=Here(), **QUICK | {"seed": seed}).table()["Estimate"]
        for names, seed in (("ab", None), ("cba", None), ("a", 4))
    )
    assert first["a"].equals(second["a"]) and first["b"].equals(second["b"])
    assert not first["a"].equals(first["b"]) and not first["a"].equals(third["a"])


def test_file_names_are_safe_and_distinct():
    names = [
        "a",
        "A",
        "a/",
        "../a",
        "a.",
        "",
        ".",
        "con",
        "NUL.txt",
        "東",
        "京",
        1,
        "1",
        (1,),
        "x" * 300,
        "x" * 301,
    ]
    files = [file_name(name) for name in names]
    assert files[0] == "a.stanreg" and file_name(np.int64(1)) == file_name(1)
    assert len({file.casefold() for file in files}) == len(names)
    for file in files:
        assert Path(file).name == file and file.isascii() and len(file) < 120
        assert file.lower().partition(".")[0] not in ("", "con", "nul")


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "dict of Models"),
        ({"a": "y ~ x"}, {}, "'a' is a str"),
        ({object(): None}, {}, "Name a model"),
        ({}, {"chain": 2}, "chains"),
        ({}, {"file": "a"}, "directory"),
        ({}, {"executor": 4}, "cores="),
    ],
)
def test_bad_arguments(models, options, message):
    with pytest.raises(ArgumentError, match=message):
        brm_batch(models, **options)


def test_a_directory_keeps_no_fits_and_refits_only_what_changed(tmp_path):
    def alive():
        gc.collect()
        return sum(type(one) in (Fit, Model) for one in gc.get_objects())

    before, executor = alive(), Here()
    batch = brm_batch(Slices(3), executor=executor, directory=tmp_path, **QUICK)
    assert alive() <= before
    pd.testing.assert_series_equal(
        batch.fits["m1"].fixef()["Estimate"], batch.table().loc["m1", "Estimate"], check_names=False
    )
    (tmp_path / "mine.stanreg").write_text("mine")
    models = {**Slices(3), "m2": Model("y ~ z", SIM), "mine": Model("y ~ z", SIM)}
    again = brm_batch(models, executor=executor, directory=tmp_path, **QUICK)
    assert executor.count == 4 and again.table().loc["m2"].index.tolist() == ["Intercept", "z"]
    assert isinstance(again.errors["mine"], FileError) and (tmp_path / "mine.stanreg").read_text() == "mine"
    with pytest.raises(FileError, match="replaced"):
        batch.fits["m2"]


def test_a_dask_cluster_with_a_failing_model(tmp_path):
    distributed = pytest.importorskip("distributed")
    models = {**Slices(2), "bad": failing()}
    with (
        distributed.LocalCluster(
            2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        batch = brm_batch(models, executor=client, directory=tmp_path, **QUICK)
        assert len(client.nthreads()) == 2
    assert list(batch.errors) == ["bad"] and "starting point" in str(batch.errors["bad"])
    pd.testing.assert_frame_equal(batch.table(), brm_batch(models, executor=Here(), **QUICK).table())
    assert batch.table().loc["bad", "Estimate"].isna().all()
    assert batch.fits["m1"].nobs() == 40


def test_a_worker_that_dies_takes_one_model_only():
    class Fatal(Model):
        def __reduce__(self):
            return os._exit, (1,)

    batch = brm_batch({"fatal": Fatal("y ~ x", SIM), **Slices(1)}, cores=1, **QUICK)
    assert list(batch.fits) == ["m0"] and "died" in str(batch.errors["fatal"])


# It has no __main__ guard, and stands still half way.
SCRIPT = """
import sys, time
from stanreg import brm_batch
from tests.batch.test_batch import QUICK, Slices

def hook(name):
    if name == "m4":
        print("half way", flush=True)
        time.sleep(600)

brm_batch(Slices(6, hook), directory=sys.argv[1], cores=1, **QUICK)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_stopped_batch_leaves_nothing_running_and_resumes(tmp_path, how):
    (tmp_path / "script.py").write_text(SCRIPT)
    folder, env = tmp_path / "fits", os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py", folder], env=env, stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:  # fmt: skip
        assert script.stdout.readline() == b"half way\n"
        children = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(getattr(signal, how))

    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(running, children)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert children and not any(map(running, children))

    done, executor = len(list(folder.glob("*.stanreg"))), Here()
    resumed = brm_batch(Slices(6), executor=executor, directory=folder, **QUICK)
    assert 0 < done < 6 and executor.count == 6 - done
    whole = brm_batch(Slices(6), executor=Here(), **QUICK)
    pd.testing.assert_frame_equal(resumed.table(), whole.table(), check_exact=True)
