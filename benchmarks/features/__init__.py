"""Time and peak memory of each public feature, on a small input and on one ten times larger. Linux only."""

import gc
import re
import resource
import tempfile
import time
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from benchmarks import peers
from benchmarks.features.inputs import BRMS_MODELS, Inputs
from benchmarks.features.steps import STEPS, Step
from benchmarks.meters import timed
from benchmarks.record import Record, cell

SIZES = (2000, 20_000)
TRIAL_SIZE = 200
#: An R call is cut off once it has taken this many times our time, but not within a second.
PATIENCE = 6


def resident(field: str) -> float:
    """One of this process's memory figures, in megabytes."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def _processor_seconds() -> float:
    """Of this process and of its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def cost(step: Step, inputs: Inputs) -> dict:
    """Seconds by the clock and of the processor, and the megabytes by which this process's memory rose at its peak."""
    subject = getattr(inputs, step.subject)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    began = _processor_seconds()
    seconds = timed(step.ours, subject)
    cpu = _processor_seconds() - began
    return {"seconds": seconds, "cpu": cpu, "megabytes": max(0, resident("VmHWM") - before)}


def _race(record: Record, inputs: Inputs, size: int, steps: Sequence[Step], ours: dict) -> list[Step]:
    """Time the steps' counterparts in R. Returns the steps whose counterparts were not cut off."""
    calls = []
    for step in steps:
        if "seconds" not in ours[step.name]:
            continue
        call = {"name": step.name, "fit": step.subject, "code": step.in_r}
        if not record.trial:
            call["limit"] = max(PATIENCE * ours[step.name]["seconds"], 1)
        calls.append(call)
    fits = {call["fit"]: getattr(inputs, call["fit"]) for call in calls}
    finished = set()
    for answer in peers.methods(fits, BRMS_MODELS, calls):
        name = answer.pop("name")
        record.save("features", name, f"R {size}", answer)
        if "seconds" in answer:
            finished.add(name)
    return [step for step in steps if step.name in finished]


def measure(record: Record) -> None:
    """Time every step at each size. R goes on to the larger size only where it kept up at the smaller."""
    import matplotlib.pyplot  # noqa: F401  So that no one step pays for it.

    raced = [step for step in STEPS if step.in_r and record.peers]
    for size in SIZES[:1] if record.trial else SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            inputs = Inputs(TRIAL_SIZE if record.trial else size)
            inputs.compile_programs()
            ours = {}
            for step in STEPS:
                ours[step.name] = record.measure("features", step.name, str(size), cost, step, inputs)
            if raced:
                raced = _race(record, inputs, size, raced, ours)


def _ratio(ours: dict, theirs: dict) -> str:
    """R's time over ours, or how much it is at least."""
    if "failed" in theirs:
        return "failed"
    if "seconds" not in ours or not theirs:
        return ""
    if "over" in theirs:
        return f"over {theirs['over'] / ours['seconds']:.0f}×"
    return f"{theirs['seconds'] / ours['seconds']:.1f}×"


def publish(record: Record) -> None:
    saved = record.load("features")
    rows = []
    for step in STEPS:
        results = saved.get(step.name, {})
        row = [step.name]
        cut_off = False
        for size in SIZES:
            ours = results.get(str(size), {})
            # What an earlier run saved of a size that R no longer reaches is stale.
            theirs = {} if cut_off else results.get(f"R {size}", {})
            cut_off = cut_off or "over" in theirs
            row += [cell(ours, "seconds", ".2f"), cell(ours, "megabytes", ".0f"), _ratio(ours, theirs)]
        rows.append(row)
    header = ["Feature"]
    for size in SIZES:
        header += [f"{size:,} rows, s", "MB", "R / ours"]
    record.publish("features", header, rows)
