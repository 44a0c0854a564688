import subprocess
import sys

import pytest

# As on Windows, the worker is never told of a new parent.
WORKER = """
import os, sys, time
from stanreg.batch.workers import _start_worker
os.getppid = lambda: int(sys.argv[1])
_start_worker(os.getppid(), sys.argv[2])
print(flush=True)
time.sleep(100)
"""


def test_a_worker_ends_with_its_parent(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        command = [sys.executable, "-c", WORKER, str(parent.pid), tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
            worker.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                worker.wait(0.7)
            parent.kill()
            assert worker.wait(60) == 1
