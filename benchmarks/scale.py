"""The time and memory of stanreg's largest models, and of a tenth of each."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal

import stanreg
from benchmarks import rates
from benchmarks.meters import in_new_process, peak_megabytes
from benchmarks.record import Record, cell
from benchmarks.workloads import ONE, Workload, grouped


def ratings(rng, share=1.0, ordinal=False):
    """The shape of lme4's InstEval: students rate lecturers, some of whom are rated far more often."""
    rows, students, lecturers = (int(share * count) for count in (75_000, 3000, 1000))
    popularity = rng.lognormal(0, 1, lecturers)
    g, h = rng.integers(students, size=rows), rng.choice(lecturers, rows, p=popularity / popularity.sum())
    x, age = rng.integers(2, size=rows), rng.integers(4, size=students)[g]
    eta = -0.1 * x + 0.03 * age + rng.normal(0, 0.35, students)[g] + rng.normal(0, 0.55, lecturers)[h]
    y = np.digitize(rng.logistic(1.5 * eta), [-2, -0.8, 0.3, 1.5]) + 1 if ordinal else rng.normal(eta, 1.2)
    return pd.DataFrame({"y": y, "x": x, "age": age, "g": g, "h": h})


def million(rng, share=1.0, outcome="real"):
    return grouped(rng, levels=int(share * 50_000), size=20, sd=0.7, outcome=outcome)


def visits(share: float) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of people, and each row's person and visit: ten visits to each of 2,000 at the full size."""
    people = int(share * 2000)
    return people, *np.divmod(np.arange(10 * people), 10)


def decays(rng, share=1.0):
    people, g, visit = visits(share)
    top = rng.normal(5, 0.7, people)
    rate = rng.normal(0.5, 0.1, people)
    z = 0.6 * (visit + rng.random(len(g)))
    return pd.DataFrame({"y": rng.normal(top[g] * np.exp(-rate[g] * z), 0.25), "z": z, "g": g})


def panels(rng, share=1.0):
    people, g, visit = visits(share)
    x = rng.normal(size=len(g))
    errors = signal.lfilter([1], [1, -0.5], rng.normal(size=(people, 10))).ravel()
    y = 0.4 + 0.5 * x + rng.normal(0, 0.8, people)[g] + errors
    return pd.DataFrame({"y": y, "x": x, "visit": visit, "g": g})


CROSSED = ("y ~ x + age + (1 | g) + (1 | h)",)
DECAY_PRIORS = ({"prior": "normal(5, 2)", "nlpar": "top"}, {"prior": "normal(0.5, 0.5)", "nlpar": "k"})
WORKLOADS = [
    Workload("ratings_gaussian", CROSSED, "gaussian", ratings),
    Workload("ratings_ordinal", CROSSED, "cumulative", partial(ratings, ordinal=True)),
    Workload("million_gaussian", ONE, "gaussian", million),
    Workload(
        "million_poisson",
        ONE,
        "poisson",
        partial(million, outcome="count"),
        shorter={"chains": 2, "iter": 500},
    ),
    Workload(
        "nonlinear_groups",
        ("y ~ top * exp(-k * z)", "top + k ~ 1 + (1 | g)"),
        "gaussian",
        decays,
        priors=DECAY_PRIORS,
        nl=True,
    ),
    Workload("serial_panel", ("y ~ x + ar(visit, g) + (1 | g)",), "gaussian", panels),
]
SIZES = {"a tenth": 0.1, "full": 1.0}


def fit(workload: Workload, share: float, trial: bool) -> dict:
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    workload = replace(workload, simulate=partial(workload.simulate, share=share / 20 if trial else share))
    rates.compile_program(workload)
    arguments = workload.arguments(workload.data()) | (rates.TRIAL if trial else workload.shorter)
    with peak_megabytes() as peaks:
        return rates.fit_once(arguments, 1) | {"megabytes": peaks[1]}


def measure(workload: Workload, record: Record) -> None:
    for size, share in SIZES.items():
        record.measure("scale", workload.name, size, in_new_process, fit, workload, share, record.trial)


def publish(record: Record) -> None:
    saved, rows = record.load("scale"), []
    for workload in WORKLOADS:
        small, full = (saved.get(workload.name, {}).get(size, {}) for size in SIZES)
        row = [f"`{workload.name}`"]
        for key, form in (("seconds", ".1f"), ("megabytes", ",.0f")):
            growth = f"{full[key] / small[key]:.1f}×" if key in small and key in full else ""
            row += [cell(small, key, form), cell(full, key, form), growth]
        row += [
            cell(full, key, form) for key, form in (("ess", ",.0f"), ("divergences", "d"), ("rhat", ".3f"))
        ]
        rows.append(row)
    header = ["Workload", "A tenth, s", "Full, s", "Growth", "A tenth, MB", "Full, MB", "Growth"]
    record.publish("scale", [*header, "Smallest ESS", "Divergences", "Largest R-hat"], rows)
