import io
import sys

import pytest

from stanreg.engine import progress


@pytest.mark.parametrize("place", ["terminal", "notebook", "log"])
def test_progress_suits_its_place(monkeypatch, watch, place):
    stream = io.StringIO()
    stream.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.05)
    monkeypatch.setattr(progress, "_FIRST_DRAW_SECONDS", 0)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    with progress.Progress("Sampling", 8) as shown:
        shown.done = 2
        watch.until(lambda: "25%" in stream.getvalue())
    assert ("\r" in stream.getvalue()) == (place != "log")
