import os
import shutil
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from stanreg.engine.job import Job

# The one program that is really compiled. Its data choose which parts exist.
CODE = """
data {
  int N; int K; int S; int R; int F;
  matrix[N, K] X;
  vector[N] y;
  matrix[R, 3] centre;
  real ceiling;
  real<lower=0> noise;
}
parameters {
  vector[K] b;
  vector<lower=0>[S] rate;
  matrix[R, 3] m;
  vector[F] funnel;
}
model {
  if (K > 0) y ~ normal(X * b, noise);
  rate ~ gamma(5, 2);
  to_vector(m) ~ normal(to_vector(centre), 1);
  if (F > 0) {
    funnel[1] ~ normal(0, 3);
    funnel[2:F] ~ normal(0, exp(funnel[1]));
  }
}
generated quantities {
  matrix[R, 3] twice = 2 * m;
  real limit = ceiling;
  real random = normal_rng(0, 1);
}
"""


@pytest.fixture(scope="session")
def make_job():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2)) @ [[1, 0.9], [0, 0.4]]
    data = {"N": 30, "K": 2, "S": 1, "R": 2, "F": 0, "X": X, "y": X @ [1, -2] + rng.normal(size=30)}
    data |= {"centre": 10.0 * np.arange(6).reshape(3, 2).T, "ceiling": -np.inf, "noise": 1.0}

    def make(changes=(), **options):
        names = {"keep": ("b", "rate", "m", "twice", "limit", "funnel"), "watch": ("b", "rate", "funnel")}
        return Job(CODE, data | dict(changes), **(names | options))

    return make


@pytest.fixture(params=["stanli", pytest.param("cmdstanpy", marks=pytest.mark.cmdstan)])
def backend(request):
    return request.param


MAKEFILE = """
CMDSTAN_VERSION := 2.39.0
-include make/local
COMPILE.cpp = $(CXX) $(if $(STAN_THREADS),-DSTAN_THREADS) -c
CMDSTAN_MAIN = src/cmdstan/main.cpp
CMDSTAN_MAIN_O = src/cmdstan/main$(if $(STAN_THREADS),_threads).o
%: %.stan ; @$(COMPILE.cpp) $(STANCFLAGS) $(CXXFLAGS_PROGRAM) $*.hpp -o $@
"""
STANC = """#!/bin/sh
if grep -q wrong model.stan; then echo "Syntax error in 'model.stan', line 3"; exit 1; fi
"""
# It logs its arguments, runs the test's hook, and "compiles" by copying the test's executable.
COMPILER = """#!/bin/sh
echo "$*" >> "$FAKE/compiler.log"
for last; do :; done
echo partial > "$last"
. "$FAKE/hook"
cp "$FAKE/executable" "$last" && chmod +x "$last"
"""


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """A CmdStan made of shell scripts, with an empty cache at an awkward path."""
    if sys.platform == "win32" or not shutil.which("make"):
        pytest.skip("the fake CmdStan needs sh and make")
    home = tmp_path / "cmdstan"
    files = {
        home / "makefile": MAKEFILE,
        home / "make/local": f"CXX = {home}/compiler\n",
        home / "bin/stanc": STANC,
        home / "compiler": COMPILER,
        home / "src/cmdstan/main.o": "",
        home / "stan/src/stan/model/model_header.hpp": "",
        tmp_path / "hook": "",
        tmp_path / "executable": "#!/bin/sh\n",
        tmp_path / "compiler.log": "",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    cache = tmp_path / "my caché, $HOME"
    settings = {"FAKE": tmp_path, "CMDSTAN": home, "STANREG_CACHE": cache, "HOME": tmp_path}
    for name, value in (settings | {"STANREG_NO_INSTALL": 1}).items():
        monkeypatch.setenv(name, str(value))

    def calls(word=""):
        return [line for line in (tmp_path / "compiler.log").read_text().splitlines() if word in line]

    return SimpleNamespace(root=tmp_path, home=home, cache=cache, calls=calls)


@pytest.fixture
def watch():
    """Waits for what other processes do."""

    def until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def is_gone(pid):
        state = os.popen(f"ps -o stat= -p {int(pid)}").read().strip()
        return not state or state.startswith("Z")

    return SimpleNamespace(until=until, is_gone=is_gone)
