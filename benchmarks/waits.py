"""The waits around a fit: importing, compiling, a sitting of models, growth, `loo` and `fitted`."""

import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import stanreg
from benchmarks import pages, peers
from benchmarks.workloads import HEADLINE, Workload, grouped
from stanreg.engine import toolchain
from stanreg.engine.job import Settings
from stanreg.engine.run import prepare, run
from stanreg.inference.sampling import job_of, program_to_run


def sitting_data(rng):
    data = grouped(rng, levels=30)
    return data.assign(k=rng.poisson(np.exp(data.y / 2)), b=(data.y > 0.4).astype(int))


def step(formula: str, family: str = "gaussian", **prior: str) -> Workload:
    return Workload(formula, (formula,), family, sitting_data, 0, priors=(prior,) if prior else ())


#: Ten small models as an analyst might try them, each new to brms's cache and to ours.
SITTING = (
    step("y ~ x"),
    step("b ~ x", "bernoulli"),
    step("k ~ x", "poisson"),
    step("y ~ x", prior="normal(0, 1)", class_="b"),
    step("y ~ x", prior="exponential(1)", class_="sigma"),
    step("y ~ x + (1 | g)"),
    step("y ~ x + (1 | g)", prior="cauchy(0, 1)", class_="sd"),
    step("y ~ x + (1 + x | g)"),
    step("y ~ x + (1 + x || g)"),
    step("y ~ s(x)"),
)


def timed(function, *args, **options) -> float:
    began = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - began


def first_fit(workload, data, backend: str = "cmdstanpy") -> float:
    """A tiny run of the workload's program, made new to every cache."""
    settings = Settings(chains=1, iter=10, silent=True, backend=backend)
    job = job_of(program_to_run(stanreg.Model(**workload.arguments(data)), settings))
    return timed(run, replace(job, code=f"{job.code}// {secrets.token_hex()}\n"), settings)


def sitting() -> float:
    """Whole fits of the ten models, with the header built and no program in the cache."""
    with tempfile.TemporaryDirectory() as aside:
        programs = toolchain.build_header(silent=True).with_name("programs")
        programs.mkdir(exist_ok=True)
        shutil.move(programs, aside)
        try:
            return sum(
                timed(stanreg.brm, **one.arguments(one.data()), seed=1, silent=True) for one in SITTING
            )
        finally:
            shutil.copytree(Path(aside, "programs"), programs, dirs_exist_ok=True)


def brms_sitting() -> float:
    """The same in brms, without R's start. Its first call is the whole fit here."""
    return sum(peers.run("brms", one, one.data(), (), 0, fresh=True, whole=True)["first"] for one in SITTING)


def growth() -> list[list]:
    """Warm fits of a multilevel Poisson model, and of ten times its rows and groups."""
    seconds = []
    for levels in (1000, 10_000):
        data = grouped(np.random.default_rng(1), levels=levels, outcome="count")
        fit = partial(stanreg.brm, "y ~ x + (1 | g)", data, "poisson", seed=1, silent=True)
        prepare(job_of(program_to_run(stanreg.Model(*fit.args), Settings())), Settings(silent=True))
        seconds.append(timed(fit))
    return [
        ["Fit 10,000 Poisson rows in 1,000 groups", seconds[0], None],
        [f"Ten times the rows and groups: {seconds[1] / seconds[0]:.1f} times as long", seconds[1], None],
    ]


def measure() -> None:
    small, large, groups = (
        next(w for w in HEADLINE if w.name == n) for n in ("softmax_small", "softmax_large", "poisson_groups")
    )
    toolchain.build_header(silent=True)
    peers.run("brms", small, small.data(), (), 0, fresh=True)  # Builds brms's header, if it is missing.
    rows = []
    for workload in (small, groups, large):
        data = workload.data()
        if workload is not large:  # The large model is timed as the first of its kind.
            stanreg.brm(**workload.arguments(data), chains=1, iter=10, silent=True)
        theirs = peers.run("brms", workload, data, (), 0, fresh=True)["first"]
        rows.append([f"Compile `{workload.name}`, with the header", first_fit(workload, data), theirs])
    rows.append(['The same with `backend="stanli"`', first_fit(groups, groups.data(), "stanli"), None])
    other = large.data().head(500)
    options = {"prior": stanreg.prior("normal(0, 3)"), "chains": 1, "iter": 10, "silent": True}
    rows.append(
        [
            "Another formula, data set and prior",
            timed(stanreg.brm, "y ~ x1 * x3", other, "categorical", **options),
            None,
        ]
    )

    rows += [["A sitting of ten small models, each new", sitting(), brms_sitting()], *growth()]

    data = large.data()
    fit = stanreg.brm(**large.arguments(data), seed=1, silent=True)
    theirs = peers.run("brms", large, data, (1,), 0, after=True)
    rows += [
        [f"`{name}` on `softmax_large`", timed(getattr(fit, name)), theirs[name]]
        for name in ("loo", "fitted")
    ]
    for code in ("import stanreg", "from stanreg import brm"):
        seconds = statistics.median(
            timed(subprocess.run, [sys.executable, "-c", code], check=True) for _ in range(5)
        )
        rows.append([f"`{code}`, with Python's start", seconds, None])
    shown = [
        [name, f"{own:.2f}", *(["", ""] if peer is None else [f"{peer:.1f}", f"{peer / own:.1f}×"])]
        for name, own, peer in rows
    ]
    pages.publish("performance.md", "waits", pages.table(["Wait", "stanreg, s", "brms, s", "Ratio"], shown))
