"""The waits around a fit: importing, compiling, `loo` and `fitted`."""

import secrets
import statistics
import subprocess
import sys
import time
from dataclasses import replace

import stanreg
from benchmarks import pages, peers
from benchmarks.workloads import HEADLINE
from stanreg.engine import toolchain
from stanreg.engine.job import Settings
from stanreg.engine.run import run
from stanreg.inference.sampling import job_of, program_to_run


def timed(function, *args, **options) -> float:
    began = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - began


def first_fit(workload, data, backend: str = "cmdstanpy") -> float:
    """A tiny run of the workload's program, made new to every cache."""
    settings = Settings(chains=1, iter=10, silent=True, backend=backend)
    job = job_of(program_to_run(stanreg.Model(**workload.arguments(data)), settings))
    return timed(run, replace(job, code=f"{job.code}// {secrets.token_hex()}\n"), settings)


def measure() -> None:
    small, large, groups = (
        next(w for w in HEADLINE if w.name == n) for n in ("softmax_small", "softmax_large", "poisson_groups")
    )
    toolchain.build_header(silent=True)
    peers.run("brms", small, small.data(), (), 0, fresh=True)  # Builds brms's header, if it is missing.
    rows = []
    for workload in (small, groups):
        data = workload.data()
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
