"""The summary's count of events and censored rows."""

import pandas as pd
import pytest

from stanreg import Model
from tests.support import real_data, scattered_fit

KINDS = pd.DataFrame({"t": [1.0, 2, 3, 4, 5], "c": [0, 1, -1, 2, 1], "n": [1, 10, 2, 3, 5]})


def censoring(formula, data):
    return dict(scattered_fit(Model(formula, data, "weibull")).summary().header).get("Censoring")


def test_a_reversed_coding_shows():
    veteran = real_data("survival", "veteran")  # coxph counts 128 events among its 137 rows.
    assert censoring("time | cens(1 - status) ~ 1", veteran) == "128 events (uncensored), 9 right-censored"
    assert censoring("time | cens(status) ~ 1", veteran) == "9 events (uncensored), 128 right-censored"
    assert censoring("time ~ 1", veteran) is None


@pytest.mark.parametrize(("weights", "counts"), [("", (2, 1, 1)), (" + weights(n)", (15, 2, 3))])
def test_each_kind_is_counted(weights, counts):
    expected = "1 event (uncensored), {} right-censored, {} left-censored, {} interval-censored".format(
        *counts
    )
    assert censoring(f"t | cens(c, t + 1){weights} ~ 1", KINDS) == expected
