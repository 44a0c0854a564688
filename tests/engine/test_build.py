import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import stanreg
from stanreg.cli.main import main
from stanreg.core.errors import CompileError, SamplingError, ToolchainError
from stanreg.engine import toolchain
from stanreg.engine.job import Job, Settings
from stanreg.engine.program import USER_CODE_NOTE
from stanreg.engine.run import compile_job, run

CODE = "parameters { real x; }"
PRELUDE = f"""
import signal
from stanreg.engine.job import Job, Settings
from stanreg.engine.run import prepare, run
signal.signal(signal.SIGINT, signal.default_int_handler)
job = Job({CODE!r}, {{}}, (), (), one_mode="it is normal")
"""


def build(code=CODE, work=0, **settings):
    return compile_job(Job(code, {}, (), (), work=work), Settings(**settings))[1]


def python(line):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + line], stderr=subprocess.DEVNULL)


def test_gccs_header_waits_for_a_third_structure(fake):
    before = sorted(fake.home.rglob("*"))
    assert build().is_relative_to(fake.cache)
    build("second")
    assert not fake.calls("c++-header")
    build("third")
    assert len(fake.calls("c++-header")) == 1
    assert sorted(fake.home.rglob("*")) == before


@pytest.fixture
def clang(fake):
    (fake.home / "compiler").rename(fake.home / "clang++")
    (fake.home / "make/local").write_text(f"CXX = {fake.home}/clang++")
    return fake


def test_on_one_core_clangs_header_comes_first(clang, monkeypatch):
    monkeypatch.setattr("stanreg.engine.cmdstan.build.available_cores", lambda: 1)
    build()
    assert ["c++-header" in call for call in clang.calls("-fpch-instantiate-templates")] == [True, False]


def test_clangs_header_is_built_beside_the_first_program_and_ctrl_c_stops_both(clang, watch):
    pids = clang.root / "pids"
    pids.touch()
    (clang.root / "hook").write_text('case "$*" in *-fpch*) echo $$ >> "$FAKE/pids"; exec sleep 100;; esac')
    two_cores = "import stanreg.engine.cmdstan.build as b; b.available_cores = lambda: 2; "
    process = python(two_cores + "prepare(job, Settings())")
    watch.until(lambda: len(pids.read_text().split()) == 2)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) != 0
    watch.until(lambda: all(map(watch.is_gone, pids.read_text().split())))
    (clang.root / "hook").write_text("")
    assert build().read_text() == "#!/bin/sh\n"
    assert list(clang.cache.rglob("*.pch"))


def test_a_known_structure_starts_no_process(fake, monkeypatch):
    first = build()
    monkeypatch.delattr(subprocess, "Popen")
    assert build(iter=50, seed=3, work=1e9) == first


def test_flags_and_toolchain_are_in_the_key(fake):
    built = {build(), build(threads=2)}
    assert build(algorithm="meanfield") in built
    assert len(fake.calls("main.cpp")) == 1  # This CmdStan has no main program for threads.
    with (fake.home / "make/local").open("a") as file:
        file.write("CXXFLAGS += -mavx2\n")
    assert len({*built, build()}) == 3
    assert "-DEIGEN" not in fake.calls()[-1]  # Its main program would allocate otherwise.


def test_a_program_that_the_optimiser_breaks_is_built_without(fake):
    (fake.root / "hook").write_text('case "$*" in *--O1*) echo "model.hpp:1: error: no match"; exit 1;; esac')
    assert build().read_text() == "#!/bin/sh\n"


def test_threads_and_processes_share_one_compile(fake):
    (fake.root / "hook").write_text("sleep 0.5")
    others = [python("prepare(job, Settings())") for _ in range(2)]
    with ThreadPoolExecutor(6) as pool:
        built = set(pool.map(lambda _: build(), range(6)))
    assert [process.wait() for process in others] == [0, 0]
    assert [path.read_text() for path in built] == ["#!/bin/sh\n"]
    assert len(fake.calls("model.hpp")) == 1


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_compile_leaves_nothing_half_made(fake, watch, stop):
    pid = fake.root / "pid"
    (fake.root / "hook").write_text(
        'sleep 100 & echo $! > "$FAKE/new"; mv "$FAKE/new" "$FAKE/pid"; wait; exit 1'
    )
    process = python("prepare(job, Settings())")
    watch.until(pid.exists)
    process.send_signal(getattr(signal, stop))
    assert process.wait(30) != 0
    (fake.root / "hook").unlink()
    (fake.root / "hook").write_text("")
    assert build().read_text() == "#!/bin/sh\n"
    assert not list(fake.cache.rglob("*.part-*"))
    if stop == "SIGKILL":
        os.kill(int(pid.read_text()), signal.SIGKILL)
    watch.until(lambda: watch.is_gone(pid.read_text()))


def test_ctrl_c_stops_running_and_queued_chains(fake, watch):
    pids = fake.root / "pids"
    pids.touch()
    (fake.root / "executable").write_text('#!/bin/sh\necho $$ >> "$FAKE/pids"\nexec sleep 100\n')
    process = python("run(job, Settings(warmup=10, cores=2))")
    watch.until(lambda: len(pids.read_text().split()) == 2)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) != 0
    assert [watch.is_gone(pid) for pid in pids.read_text().split()] == [True, True]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('case "$*" in *id=3*) echo "bad luck"; exit 1;; esac; exec sleep 100', "Chain 3 failed.*bad luck"),
        ("kill -9 $$", "signal 9"),
        ("exit 0", "could not write all its draws"),
    ],
)
def test_one_failed_chain_fails_the_run(fake, script, words):
    (fake.root / "executable").write_text(f"#!/bin/sh\n{script}\n")
    with pytest.raises(SamplingError, match=words):
        run(Job(CODE, {}, (), (), one_mode="it is normal"), Settings(warmup=10, cores=4))


@pytest.mark.parametrize(
    ("said", "error", "words"),
    [
        ("x: error: no such thing", CompileError, "no such thing"),
        ("No space left", ToolchainError, "is full"),
    ],
)
def test_compiler_failures_are_not_cached(fake, said, error, words):
    (fake.root / "hook").write_text(f"echo '{said}'; exit 1")
    with pytest.raises(error, match=words):
        build()
    assert not fake.calls("c++-header")  # The failure was not taken for a stale header.
    (fake.root / "hook").write_text("")
    assert build().read_text() == "#!/bin/sh\n"


def test_a_stan_error_comes_before_any_long_build(fake):
    with pytest.raises(CompileError, match="line 3"):
        build("wrong")
    assert not fake.calls()


def test_silence(fake, capfd):
    build(silent=True)
    assert capfd.readouterr() == ("", "")
    build("second")
    assert "Compiling" in capfd.readouterr().err


@pytest.mark.parametrize("flag", ["-disable-lifetime-markers", "/idle"])
def test_a_clang_that_refuses_a_flag_compiles_with_plain_ones(clang, flag, monkeypatch):
    (clang.root / "hook").write_text(
        f'case "$*" in *{flag}*) echo "clang (LLVM option parsing): Unknown command line argument"; exit 1;; esac'
    )
    toolchain.build_header()
    assert [build(code).read_text() for code in (CODE, "second")] == ["#!/bin/sh\n"] * 2
    assert flag not in clang.calls()[-1]
    assert "--O1" in clang.calls()[-1]
    monkeypatch.delattr(subprocess, "Popen")
    assert build("second").exists()


def test_the_users_code_is_not_optimised_even_if_make_local_asks(fake):
    with (fake.home / "make/local").open("a") as file:
        file.write("STANCFLAGS += --O1\n")
    build(f"{USER_CODE_NOTE}\n{CODE}")
    build(CODE)
    assert ["--O1" in call for call in fake.calls("model.hpp")] == [False, True]


@pytest.mark.parametrize(
    "hook", ["echo 'x: error: no'; exit 1", "echo 'No space left'; exit 1", "echo Killed; exit 1"]
)
def test_every_failure_names_stanli_as_the_way_on(fake, hook):
    (fake.root / "hook").write_text(hook)
    with pytest.raises((CompileError, ToolchainError), match="STANREG_BACKEND=stanli"):
        build()


def test_a_program_that_cannot_be_started_names_stanli(fake):
    build().chmod(0o644)
    with pytest.raises(ToolchainError, match=r"Cannot run.*STANREG_BACKEND=stanli"):
        run(Job(CODE, {}, (), (), one_mode="it is normal"), Settings(warmup=10))


def test_an_export_is_optimised_only_if_all_its_code_is_stanregs(fake, capsys):
    folder = fake.root / "export"
    data = {"x": [1, 2, 3], "y": [2, 3, 7]}
    assert main(["compile", str(folder)]) != 0
    assert "folder of an export" in capsys.readouterr().err
    for stanvars in (stanreg.stanvar(scode="target += 1;", block="model"), None):
        stanreg.Model("y ~ x", data, stanvars=stanvars).export(folder)
        assert main(["compile", str(folder)]) == 0
    source = folder / "model.stan"
    source.write_text(source.read_text().replace("model {", "model { target += 2;"))
    (fake.home / "tbb.dll").touch()  # As on Windows, where it must be beside the program.
    assert main(["compile", str(folder)]) == 0
    assert ["--O1" in call for call in fake.calls("model.hpp")] == [False, True, False]
    assert os.access(folder / "model", os.X_OK)
    assert (folder / "tbb.dll").exists()
