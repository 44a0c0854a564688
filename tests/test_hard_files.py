"""Files as users really have them: at awkward paths, on full disks, and half written when a job is killed."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stanreg import FileError, load
from stanreg.cli.main import main
from tests.support import DATA, quick_fit

SAVED = DATA / "version1" / "first.stanreg"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and resource limits")


def saving(path, sabotage):
    """Save over a file in another process, after running a line there."""
    script = f"import os, resource, sys, stanreg\nfit = stanreg.load(sys.argv[1])\n{sabotage}\nfit.save(sys.argv[2])"
    return subprocess.run([sys.executable, "-c", script, SAVED, path], capture_output=True, text=True)


def test_spaces_and_accents_in_the_working_and_output_paths(sim, tmp_path, monkeypatch):
    folder = tmp_path / "mes données, 東京"
    folder.mkdir()
    monkeypatch.chdir(folder)
    fit = quick_fit("y ~ x", sim, iter=200, file="résultats finaux/modèle 1")
    np.testing.assert_array_equal(load(folder / "résultats finaux/modèle 1.stanreg").log_lik(), fit.log_lik())
    assert fit.model.export("à part").joinpath("model.stan").read_text("utf-8") == fit.model.stancode()


@posix
def test_a_kill_while_saving_leaves_the_old_fit_and_the_next_save_works(sim, tmp_path):
    path, old = tmp_path / "fit.stanreg", quick_fit("y ~ x", sim, iter=200)
    old.save(path)
    result = saving(
        path, "import numpy; numpy.lib.format.write_array = lambda *a, **k: os.kill(os.getpid(), 9)"
    )
    assert result.returncode == -signal.SIGKILL
    assert load(path).nobs() == old.nobs() != load(SAVED).nobs()
    load(SAVED).save(path)
    assert load(path).nobs() == load(SAVED).nobs()


@posix
def test_a_disk_that_fills_while_saving(tmp_path):
    path = tmp_path / "fit.stanreg"
    path.write_bytes(SAVED.read_bytes())
    result = saving(path, "resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))")
    assert FileError.__name__ in result.stderr.splitlines()[-1]
    assert "Free some space" in result.stderr.splitlines()[-1]
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [SAVED.read_bytes()]


def test_none_is_an_answer_and_rows_of_na_are_counted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text("pain\n" + "None\nMild\nNA\nSevere\n" * 3)
    assert main(["export", "pain ~ 1", "d.csv", "--family", "categorical", "--out", "model"]) == 0
    assert "3 in 'pain'" in capsys.readouterr().err
    assert "None" in Path("model/model.stan").read_text("utf-8")
