import json

import pytest

from stanreg.cli.main import main
from stanreg.engine import toolchain


def doctor(capsys):
    code = main(["doctor", "--json"])
    return code, json.loads(capsys.readouterr().out)


@pytest.mark.cmdstan
def test_it_compiles_every_time_and_names_a_broken_compiler(capsys, monkeypatch, tmp_path):
    toolchain.build_header(silent=True)
    code, status = doctor(capsys)
    assert (code, status["trial"], status["next"]) == (0, "passed", "Ready to fit.")
    (tmp_path / "local.mk").write_text("override COMPILE.cpp = no-such-compiler\n")
    monkeypatch.setenv("MAKEFILES", str(tmp_path / "local.mk"))
    code, status = doctor(capsys)
    assert (code, status["trial"]) == (4, "failed")
    assert "no-such-compiler" in status["problems"][-1]


def test_it_tries_the_interpreter_where_that_is_the_default(capsys, monkeypatch, tmp_path):
    for name, value in {"STANREG_CACHE": tmp_path, "CMDSTAN": tmp_path, "STANREG_BACKEND": "stanli"}.items():
        monkeypatch.setenv(name, str(value))
    code, status = doctor(capsys)
    assert (code, status["cmdstan"], status["trial"]) == (0, None, "passed")
