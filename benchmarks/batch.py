"""The time and memory of a batch of logistic models of 500 rows.

python benchmarks/batch.py              # 200 in memory, then 200 and 2,000 with directory=
python benchmarks/batch.py --models 20  # a tenth of that
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

import stanreg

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


def measure(options: argparse.Namespace) -> None:
    """Print the seconds of one batch with its table, and the peak memory of the caller and of all processes."""
    me, peaks, over = psutil.Process(), np.zeros(2), threading.Event()

    def size(process: psutil.Process) -> int:
        try:
            return process.memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def watch() -> None:
        while not over.wait(0.5):
            np.maximum(peaks, [size(me), sum(map(size, [me, *me.children(recursive=True)]))], out=peaks)

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.cores) as threads:
        where = {"executor": threads} if options.threads else {"cores": options.cores}
        directory = folder if options.only == "directory" else None
        began = time.perf_counter()
        batch = stanreg.brm_batch(
            Models(options.models), directory=directory, backend=options.backend, **where
        )
        table = batch.table()
        seconds = time.perf_counter() - began
    over.set()
    print(
        f"{options.models} models, {options.only}: {seconds:.1f} s; peak memory {peaks[0] / 1e6:.0f} MB in the "
        f"caller, {peaks[1] / 1e6:.0f} MB in all; {len(batch.errors)} failed; largest R-hat {table.Rhat.max():.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--backend", default="cmdstanpy")
    parser.add_argument("--threads", action="store_true", help="use threads instead of the default processes")
    parser.add_argument("--only", choices=["memory", "directory"], help="run one batch, compiled or not")
    options = parser.parse_args()
    if options.only:
        measure(options)
        return
    Models(1)[0].fit(backend=options.backend)  # Compiles.
    # A fresh process for each, so that no peak is inherited.
    for only, count in (("memory", 1), ("directory", 1), ("directory", 10)):
        command = [sys.executable, *sys.argv, f"--only={only}", f"--models={count * options.models}"]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
