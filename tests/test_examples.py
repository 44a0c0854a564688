import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
QUICK = ["--backend", "stanli", "--iter", "200", "--chains", "1", "--cores", "1"]
pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", *QUICK])
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_softmax_prints_the_summary(run, capsys):
    run("softmax")
    assert "mu4_X2" in capsys.readouterr().out


def test_stemcell_has_the_tutorials_estimates(run):
    estimates = run("stemcell")["nominal"].fixef()["Estimate"]
    assert list(estimates) == pytest.approx([0.47, -0.67, -0.96, -0.18, -0.01, -0.17], abs=0.1)


def test_kruschke_recovers_the_equations(run):
    found = run("kruschke")
    table = found["fit3"].fixef()
    assert (abs(table["Estimate"] - [-4, -2, -1, -5, 0, 1, -5, 3, 3]) < 4 * table["Est.Error"]).all()
    assert found["ranking"].tree[0] == ((1, 2), (3, 4))


def test_multilevel_finds_the_differing_noise(run):
    found = run("multilevel")
    assert found["noise"].draws["sd_subject__sigma_Intercept"].mean() > 0.2
