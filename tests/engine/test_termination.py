"""SIGTERM during a fit leaves neither the data nor a process behind."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from stanreg.core.termination import private_folder

# It reports for as long as anyone listens, as CmdStan does; or with SILENT, never.
SAMPLER = """#!/bin/sh
echo draws > "chain$$.csv"
echo $$ >> "$FAKE/pids"
[ -n "$SILENT" ] && exec sleep 100
for step in $(seq 1000); do echo "Iteration: 1 / 2" || exit; sleep 0.1; done
"""
PRELUDE = """
import os, signal, sys, threading, stanreg
data = {"x": [1, 2, 3, 4], "y": [2, 3, 7, 6]}
options = {"chains": 1, "warmup": 10, "silent": True}
def fit(**more): stanreg.brm("y ~ x", data, **options | more)
"""


@pytest.fixture
def start(fake, watch):
    """Starts Python with its own temporary folder. Whatever it leaves running is killed at the end."""
    (fake.root / "executable").write_text(SAMPLER)
    (fake.root / "pids").touch()
    (fake.root / "tmp").mkdir()
    started = []

    def start(*arguments, **variables):
        env = os.environ | {"TMPDIR": str(fake.root / "tmp"), "STANREG_BACKEND": "cmdstanpy"} | variables
        started.append(subprocess.Popen([sys.executable, *arguments], env=env, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def terminated(process, fake, watch, chains=1, group=False):
    """Signal the process once its chains run, and give its exit code and those of its children that it had."""
    watch.until(lambda: len((fake.root / "pids").read_text().split()) >= chains or process.poll() is not None)
    assert list((fake.root / "tmp").rglob("data.json"))
    children = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    (os.killpg if group else os.kill)(process.pid, signal.SIGTERM)
    return process.wait(60), children


def leftovers(fake):
    return os.listdir(fake.root / "tmp")


BATCH = "stanreg.brm_batch({k: stanreg.Model('y ~ x', data) for k in 'abc'}, cores=2, **options)"


@pytest.mark.parametrize(
    ("line", "chains", "group"), [("fit(chains=2, cores=2)", 2, False), ("fit()", 1, True), (BATCH, 2, False)]
)
def test_the_files_are_gone_when_the_signal_ends_python(start, fake, watch, line, chains, group):
    code, children = terminated(start("-c", PRELUDE + line, SILENT="1"), fake, watch, chains, group)
    assert code == -signal.SIGTERM
    assert leftovers(fake) == []
    watch.until(lambda: all(map(watch.is_gone, children)))


def test_the_command_line(start, fake, watch):
    (fake.root / "d.csv").write_text("x,y\n1,2\n2,3\n3,7\n4,6\n")
    command = ["fit", "y ~ x", str(fake.root / "d.csv"), "--chains", "1", "--warmup", "10"]
    process = start("-c", "from stanreg.cli.main import main; main()", *command, SILENT="1")
    code, children = terminated(process, fake, watch)
    assert (code, leftovers(fake)) == (-signal.SIGTERM, [])
    watch.until(lambda: all(map(watch.is_gone, children)))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("thread = threading.Thread(target=fit); thread.start(); thread.join()", -signal.SIGTERM),
        ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); fit()", 7),
        ("signal.signal(signal.SIGTERM, lambda *_: os._exit(8)); fit()", 8),
    ],
)
def test_in_a_thread_or_under_the_programs_own_handler(start, fake, watch, line, expected):
    code, children = terminated(start("-c", PRELUDE + line), fake, watch)
    assert code == expected
    watch.until(lambda: not leftovers(fake) and all(map(watch.is_gone, children)))


def test_stanlis_child_process_ends_with_its_parent(start, watch):
    endless = "{'backend': 'stanli', 'iter': 2 * 10**9, 'thin': 10**7}"
    process = start("-c", f"{PRELUDE}t = threading.Thread(target=fit, kwargs={endless}); t.start(); t.join()")
    parent = psutil.Process(process.pid)
    watch.until(parent.children)
    (child,) = parent.children()
    try:
        watch.until(lambda: any("libstanli" in part.path for part in child.memory_maps()))
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
        watch.until(lambda: watch.is_gone(child.pid))
    finally:
        if not watch.is_gone(child.pid):
            child.kill()


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, lambda *_: None])
def test_the_handler_is_as_it_was(handler):
    before = signal.signal(signal.SIGTERM, handler)
    try:
        with private_folder() as folder:
            assert (signal.getsignal(signal.SIGTERM) == handler) == (handler != signal.SIG_DFL)
        assert signal.getsignal(signal.SIGTERM) == handler
        assert not folder.exists()
    finally:
        signal.signal(signal.SIGTERM, before)
