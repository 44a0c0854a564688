import os

# Tests run side by side, so each keeps to one thread.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest

from tests.support import read_sim


@pytest.fixture
def sim():
    return read_sim()


@pytest.fixture
def coarse_integration(monkeypatch):
    """Few nodes for the integrals over group effects, in tests that do not depend on their accuracy."""
    monkeypatch.setattr("stanreg.posterior.population.integral.MOST_NODES", 64)
