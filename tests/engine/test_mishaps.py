"""Crowds, kills and read-only folders, on the fake CmdStan."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stanreg.engine import toolchain
from stanreg.engine.cmdstan import install
from stanreg.engine.job import Job, Settings
from stanreg.engine.run import run

CODE = "parameters { real x; }"
# Its one draw is its seed, its chain and the number in its data, so that no two runs can be confused.
SAMPLER = """#!/bin/sh
for word; do case $word in seed=*) seed=${word#*=};; id=*) id=${word#*=};; esac; done
cat > "chain$id.csv" <<END
# stan_version_major = 2
# method = sample
# num_samples = 1
# num_warmup = 1
# save_warmup = false
# thin = 1
# seed = $seed
lp__,x.1,x.2,x.3
0,$seed,$id,$(tr -cd 0-9 < data.json)
END
"""
# It reports for as long as anyone listens, as CmdStan does.
ENDLESS_SAMPLER = """#!/bin/sh
echo $$ >> "$FAKE/pids"
for step in $(seq 1000); do echo "Iteration: 1 / 2" || exit; sleep 0.1; done
"""
# While the file `stall` exists it hangs, with all that a finished download would have in place.
FETCH = """
import os, pathlib, shutil, sys, time
root = pathlib.Path(os.environ["FAKE"])
shutil.copytree(root / "cmdstan", sys.argv[1] + "/bin/cmdstan")
if (root / "stall").exists():
    (root / "pids").write_text(str(os.getpid()))
    while (root / "stall").exists():
        time.sleep(0.02)
"""
PRELUDE = """
import signal, sys
from stanreg.engine import toolchain
from stanreg.engine.cmdstan import install
from stanreg.engine.job import Job, Settings
from stanreg.engine.run import run
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def draws(number):
    settings = Settings(chains=2, iter=2, warmup=1, seed=number, silent=True)
    return run(Job(CODE, {"n": 100 + number}, ("x",), (), one_mode="it is normal"), settings).variables["x"][
        :, 0
    ]


def expected(number):
    return [[number, 1, 100 + number], [number, 2, 100 + number]]


def stopped(fake, watch, line, stop, children):
    """Run a line of Python, signal it once it has children, and give their ids."""
    pids = fake.root / "pids"
    pids.touch()
    env = os.environ | {"TMPDIR": str(fake.root)}
    process = subprocess.Popen([sys.executable, "-c", PRELUDE + line], stderr=subprocess.DEVNULL, env=env)
    watch.until(lambda: len(pids.read_text().split()) == children)
    process.send_signal(getattr(signal, stop))
    assert process.wait(60) != 0
    return pids.read_text().split()


def test_eight_fits_at_once_share_a_compile_and_get_their_own_draws(fake):
    (fake.root / "executable").write_text(SAMPLER)
    (fake.root / "hook").write_text("sleep 0.3")
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(draws, range(8)))
    np.testing.assert_array_equal(found, [expected(number) for number in range(8)])
    assert len(fake.calls("model.hpp")) == 1


def test_a_read_only_cmdstan_serves_and_is_not_touched(fake):
    (fake.root / "executable").write_text(SAMPLER)
    paths = [fake.home, *fake.home.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # Root may write in spite of the permissions, and that would show here.
    before = [path.stat().st_mtime_ns for path in paths]
    try:
        toolchain.build_header()
        np.testing.assert_array_equal(draws(3), expected(3))
        assert [path.stat().st_mtime_ns for path in paths] == before
    finally:
        for path in paths:
            path.chmod(0o755)


def test_chains_die_with_a_killed_python_and_the_next_fit_works(fake, watch):
    (fake.root / "executable").write_text('#!/bin/sh\nexec sh "$FAKE/sampler" "$@"\n')
    (fake.root / "sampler").write_text(ENDLESS_SAMPLER)
    line = f"run(Job({CODE!r}, {{}}, (), (), one_mode='it is normal'), Settings(warmup=10, cores=2))"
    chains = stopped(fake, watch, line, "SIGKILL", children=2)
    watch.until(lambda: all(map(watch.is_gone, chains)))
    (fake.root / "sampler").write_text(SAMPLER)
    np.testing.assert_array_equal(draws(5), expected(5))


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_install_is_never_used_and_the_next_works(fake, watch, monkeypatch, stop):
    script, stall = fake.root / "fetch.py", fake.root / "stall"
    script.write_text(FETCH)
    stall.touch()
    monkeypatch.setattr(install, "_FETCH", script)
    monkeypatch.delenv("STANREG_NO_INSTALL")
    monkeypatch.delenv("CMDSTAN")
    try:
        (fetcher,) = stopped(fake, watch, f"install._FETCH = {str(script)!r}; toolchain.require()", stop, 1)
        if stop == "SIGINT":
            assert watch.is_gone(fetcher)
    finally:
        stall.unlink()
    watch.until(lambda: watch.is_gone(fetcher))
    assert toolchain.status()["cmdstan"] is None
    assert [toolchain.require().home] == [prefix / "bin/cmdstan" for prefix in install.folder().glob("env-*")]


def test_a_cached_model_fits_where_nothing_can_be_installed_or_compiled(fake):
    (fake.root / "executable").write_text(SAMPLER)
    draws(1)
    (fake.root / "hook").write_text("echo 'No space left'; exit 1")
    np.testing.assert_array_equal(draws(2), expected(2))
