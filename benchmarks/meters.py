"""Wall time and peak memory."""

import multiprocessing
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil


def timed(function, *args, **options) -> float:
    began = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - began


@contextmanager
def peak_megabytes() -> Iterator[np.ndarray]:
    """Two numbers that follow the peak memory of this process, and of it with its children."""
    me, peaks, over = psutil.Process(), np.zeros(2), threading.Event()

    def size(process: psutil.Process) -> float:
        try:
            return process.memory_info().rss / 1e6
        except psutil.NoSuchProcess:
            return 0

    def watch() -> None:
        while not over.is_set():
            np.maximum(peaks, [size(me), sum(map(size, [me, *me.children(recursive=True)]))], out=peaks)
            over.wait(0.25)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        over.set()


def in_new_process(function, *args):
    """What the function returns in a process of its own, which inherits no memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
