import shutil
from types import SimpleNamespace

import pytest

from stanreg.core.errors import StanregWarning, ToolchainError
from stanreg.engine import toolchain
from stanreg.engine.cmdstan import install
from stanreg.engine.cmdstan.build import Builder

COPY = """
import os, shutil, sys
print("progress 1 2")
shutil.copytree(os.environ["FAKE"] + "/source", sys.argv[1] + "/bin/cmdstan")
"""


@pytest.fixture
def fetch(fake, monkeypatch):
    """The download, replaced by a script that copies the fake CmdStan."""
    shutil.copytree(fake.home, fake.root / "source")
    script = fake.root / "fetch.py"
    script.write_text(COPY)
    monkeypatch.setattr(install, "_FETCH", script)
    monkeypatch.delenv("STANREG_NO_INSTALL")
    monkeypatch.delenv("CMDSTAN")
    return script


def test_installs_once_and_says_so_even_when_silent(fake, fetch, capfd):
    assert toolchain.status()["cmdstan"] is None
    assert toolchain.require(silent=True) == toolchain.require(silent=True)
    (line,) = capfd.readouterr().err.splitlines()
    assert all(word in line for word in ("conda-forge", str(fake.cache), "STANREG_NO_INSTALL"))
    assert toolchain.status()["installed_by_stanreg"]


def test_a_failed_install_is_never_used(fetch):
    fetch.write_text(COPY + "raise OSError('no route')")
    with pytest.raises(ToolchainError, match=r"no route.*network"):
        toolchain.require()
    assert toolchain.list_cache() == []
    fetch.write_text(COPY)
    assert toolchain.require().version == (2, 39, 0)


def test_a_full_disk(fetch, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ToolchainError, match="free some space"):
        toolchain.require()


def test_a_cache_that_cannot_be_written(fake):
    fake.cache.write_text("a file")
    with pytest.raises(ToolchainError, match="set STANREG_CACHE"):
        toolchain.build_header()


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        ("makefile", "no CmdStan"),
        ("bin/stanc", "not built"),
        ("src/cmdstan/main.o", "not built"),
        ("compiler", "no C"),
    ],
)
def test_opting_out_explains_an_unusable_cmdstan(fake, lost, words):
    (fake.home / lost).unlink()
    with pytest.raises(ToolchainError, match=f"{words}.*STANREG_NO_INSTALL"):
        toolchain.require()


def test_a_stated_cmdstan_is_not_passed_over_in_silence(fake, fetch, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(fake.home))
    (fake.home / "makefile").write_text("CMDSTAN_VERSION := 2.36.0")
    with pytest.warns(StanregWarning, match="2.36.0"):
        assert toolchain.require().home.is_relative_to(fake.cache)


def test_the_newest_tested_in_the_home_folder_is_found(fake, fetch, monkeypatch):
    homes = {}
    for name in ("2.9.0", "2.38.0", "2.39.0 copy", "2.99.0"):
        homes[name] = shutil.copytree(fake.home, fake.root / ".cmdstan" / f"cmdstan-{name}")
        (homes[name] / "makefile").write_text(f"CMDSTAN_VERSION := {name}")
    (fake.root / ".cmdstan" / "cmdstan-2.39.0.tar.gz").touch()
    assert toolchain.require().home == homes["2.39.0 copy"]
    monkeypatch.setenv("CMDSTAN", str(homes["2.99.0"]))
    with pytest.warns(StanregWarning, match="newer than 2.39"):
        assert toolchain.require().home == homes["2.99.0"]


def test_listing_and_clearing(fake, fetch):
    Builder(toolchain.require()).executable("first")
    toolchain.build_header()
    (fake.cache / "builds" / "notes.txt").write_text("the user's own")
    assert [entry["kind"] for entry in toolchain.list_cache()] == ["toolchain", "header", "program"]
    assert (toolchain.status()["header"], toolchain.status()["programs"]) == (True, 1)
    assert toolchain.clear_cache() > 0
    assert [entry["kind"] for entry in toolchain.list_cache()] == ["toolchain"]
    toolchain.clear_cache(toolchain=True)
    assert toolchain.list_cache() == []
    assert [path.name for path in (fake.cache / "builds").iterdir()] == ["notes.txt"]
