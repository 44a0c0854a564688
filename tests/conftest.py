import gc
import os

# Tests run side by side, so each keeps to one thread.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest

from tests.support import read_sim

# At Python's own threshold, looking for cycles takes a fifteenth of the time.
gc.set_threshold(20_000)


def pytest_collection_finish():
    """The modules and the tests last for the whole run, so the garbage collector need not visit them."""
    gc.freeze()


@pytest.fixture
def sim():
    return read_sim()


@pytest.fixture
def coarse_integration(monkeypatch):
    """Few nodes for the integrals over group effects, in tests that do not depend on their accuracy."""
    monkeypatch.setattr("stanreg.posterior.population.integral.MOST_NODES", 64)
