"""The time and memory of a batch of logistic models of 500 rows."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

import stanreg
from benchmarks.meters import in_new_process, peak_megabytes
from benchmarks.record import Record, cell

ROWS = 500


class Models(Mapping):
    """Each model is made when it is asked for, on data of its own."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __getitem__(self, number: int) -> stanreg.Model:
        rng = np.random.default_rng(number)
        x = rng.normal(size=(3, ROWS))
        y = rng.logistic(0.3 + [0.8, -0.5, 0.2] @ x) > 0
        return stanreg.Model("y ~ x1 + x2 + x3", {"y": y, "x1": x[0], "x2": x[1], "x3": x[2]}, "bernoulli")

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.count))

    def __len__(self) -> int:
        return self.count


def fit(count: int, on_disk: bool) -> dict:
    Models(1)[0].fit(silent=True)  # Compiles.
    with tempfile.TemporaryDirectory() as folder, peak_megabytes() as peaks:
        began = time.perf_counter()
        batch = stanreg.brm_batch(Models(count), directory=folder if on_disk else None, cores=2)
        rhat = batch.table().Rhat.max()
        seconds = time.perf_counter() - began
    return {
        "seconds": seconds,
        "caller": peaks[0],
        "all": peaks[1],
        "errors": len(batch.errors),
        "rhat": rhat,
    }


def measure(count: int, on_disk: bool, record: Record) -> None:
    row = f"{count:,} models, {'with `directory=`' if on_disk else 'in memory'}"
    record.measure("batch", row, "stanreg", in_new_process, fit, 2 if record.trial else count, on_disk)


PARTS = {
    "batch_memory": partial(measure, 200, False),
    "batch_directory": partial(measure, 200, True),
    "batch_large": partial(measure, 2000, True),
}


def publish(record: Record) -> None:
    forms = {"seconds": ".1f", "caller": ".0f", "all": ".0f", "errors": "d", "rhat": ".3f"}
    rows = [
        [row, *(cell(results["stanreg"], key, form) for key, form in forms.items())]
        for row, results in record.load("batch").items()
    ]
    record.publish("batch", ["Batch", "Seconds", "Caller, MB", "In all, MB", "Failed", "Largest R-hat"], rows)
