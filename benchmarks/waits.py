"""The waits around a fit: importing, compiling, a sitting of models, growth, `loo` and `fitted`."""

import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import stanreg
from benchmarks import peers, rates
from benchmarks.meters import timed
from benchmarks.record import Record, cell
from benchmarks.workloads import HEADLINE, ONE, UNTUNED, Workload, grouped
from stanreg.engine import toolchain
from stanreg.engine.job import Settings
from stanreg.engine.run import run
from stanreg.inference.sampling import prepared

SMALL, LARGE, GROUPS, SLOPES = (
    next(one for one in HEADLINE + UNTUNED if one.name == name)
    for name in ("softmax_small", "softmax_large", "poisson_groups", "overdispersed_slopes")
)
GROWTH = ("Fit 10,000 Poisson rows in 1,000 groups", "Fit 100,000 Poisson rows in 10,000 groups")


def sitting_data(rng):
    data = grouped(rng, levels=30)
    return data.assign(k=rng.poisson(np.exp(data.y / 2)), b=(data.y > 0.4).astype(int))


def step(formula: str, family: str = "gaussian", **prior: str) -> Workload:
    return Workload(formula, (formula,), family, sitting_data, priors=(prior,) if prior else ())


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


def first_fit(workload, data, backend: str = "cmdstanpy") -> float:
    """A tiny run of the workload's program, made new to every cache."""
    settings = Settings(chains=1, iter=10, silent=True, backend=backend)
    job = prepared(stanreg.Model(**workload.arguments(data)), settings).job
    return timed(run, replace(job, code=f"{job.code}// {secrets.token_hex()}\n"), settings)


def sitting(models) -> float:
    """Whole fits of the ten models, with the header built and no program in the cache."""
    with tempfile.TemporaryDirectory() as aside:
        programs = toolchain.build_header(silent=True).with_name("programs")
        programs.mkdir(exist_ok=True)
        shutil.move(programs, aside)
        try:
            return sum(timed(stanreg.brm, **one.arguments(one.data()), seed=1, silent=True) for one in models)
        finally:
            shutil.copytree(Path(aside, "programs"), programs, dirs_exist_ok=True)


def in_brms(workload: Workload, **job) -> float:
    """brms's first call of a model that it has not compiled, without R's start."""
    with tempfile.TemporaryDirectory() as programs:
        (answer,) = peers.fit("brms", workload, workload.data(), programs=programs, **job)
    return answer["first"]


def wait(
    record: Record, row: str, ours: Callable[[], float], theirs: Callable[[], float] | None = None
) -> None:
    record.measure("waits", row, "stanreg", lambda: {"seconds": ours()})
    if theirs and record.peers:
        record.measure("waits", row, "brms", lambda: {"seconds": theirs()})


def build_headers(record: Record) -> None:
    toolchain.build_header(silent=True)
    if record.peers:
        list(peers.fit("brms", SMALL, SMALL.data()))


def compiles(record: Record) -> None:
    build_headers(record)
    for one in (SMALL,) if record.trial else (SMALL, GROUPS, LARGE, SLOPES):
        row = f"Compile `{one.name}`, with the header"
        wait(record, row, partial(first_fit, one, one.data()), partial(in_brms, one))
    row = f'`{GROUPS.name}` with `backend="stanli"`'
    first_fit(SMALL, SMALL.data(), "stanli")  # Pays for the import.
    wait(record, row, partial(first_fit, GROUPS, GROUPS.data(), "stanli"))
    rates.compile_program(SMALL)
    options = {"prior": stanreg.prior("normal(0, 3)"), "chains": 1, "iter": 10, "silent": True}
    other = partial(timed, stanreg.brm, "y ~ x1 * x3", LARGE.data().head(500), "categorical", **options)
    wait(record, "Another formula, data set and prior", other)


def sittings(record: Record) -> None:
    build_headers(record)
    models = SITTING[3:4] if record.trial else SITTING
    row = "A sitting of ten small models, each new"
    wait(record, row, partial(sitting, models), lambda: sum(in_brms(one, first={}) for one in models))


def growth(record: Record) -> None:
    """Warm fits of a multilevel Poisson model, and of ten times its rows and groups."""
    for row, levels in zip(GROWTH, (1000, 10_000), strict=True):
        simulate = partial(grouped, levels=levels // 20 if record.trial else levels, outcome="count")
        workload = Workload(row, ONE, "poisson", simulate)
        rates.compile_program(workload)
        record.measure("waits", row, "stanreg", rates.fit_once, workload.arguments(workload.data()), 1)


def methods(record: Record) -> None:
    data = LARGE.data().head(300 if record.trial else None)
    fit = stanreg.brm(**LARGE.arguments(data), seed=1, silent=True)
    calls = [
        {"name": f"`{name}` on `{LARGE.name}`", "fit": "softmax", "code": f"{name}(fit)"}
        for name in ("loo", "fitted")
    ]
    for call, method in zip(calls, (fit.loo, fit.fitted), strict=True):
        wait(record, call["name"], partial(timed, method))
    if record.peers:
        models = {"softmax": {"formula": LARGE.formulas[0], "family": LARGE.family, "compiled": False}}
        for answer in peers.methods({"softmax": fit}, models, calls):
            record.save("waits", answer.pop("name"), "brms", answer)


def imports(record: Record) -> None:
    def seconds(code: str) -> float:
        return statistics.median(
            timed(subprocess.run, [sys.executable, "-c", code], check=True) for _ in range(5)
        )

    for code in ("import stanreg", "from stanreg import brm"):
        wait(record, f"`{code}`, with Python's start", partial(seconds, code))


PARTS = {"compiles": compiles, "sitting": sittings, "growth": growth, "methods": methods, "imports": imports}


def publish(record: Record) -> None:
    def ratio(above: dict, below: dict) -> str:
        return (
            f"{above['seconds'] / below['seconds']:.1f}×" if "seconds" in above and "seconds" in below else ""
        )

    saved, rows = record.load("waits"), []
    for row, results in saved.items():
        own, peer = results["stanreg"], results.get("brms", {})
        rows.append([row, cell(own, "seconds", ".2f"), cell(peer, "seconds", ".1f"), ratio(peer, own)])
    small, large = (saved.get(row, {}).get("stanreg", {}) for row in GROWTH)
    notes = (
        [f"Ten times the rows and groups take {grown} the time."] if (grown := ratio(large, small)) else []
    )
    record.publish("waits", ["Wait", "stanreg, s", "brms, s", "Ratio"], rows, notes)
