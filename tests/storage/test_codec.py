import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from stanreg import FileError
from stanreg.storage.archive import open_archive, write_archive
from stanreg.storage.codec import Encoder, decode, digest

DAYS = pd.date_range("2020-03-28", periods=3, tz="Europe/Berlin", name="day")
INDEXES = [
    pd.RangeIndex(10, 4, -2, name="row"),
    pd.Index([5, 5, 2**60]),
    pd.Index([0.5, np.nan, np.inf]),
    pd.Index(["東京", None, "=1+1"]),
    pd.Index(["a", "b", "c"], dtype=object, name="x"),
    pd.Index([1, "1", (1, None)], tupleize_cols=False, name=("a", 1)),
    pd.Index([(1, 2), (3, 4), (5, 6)], tupleize_cols=False),
    pd.Index([datetime.date(2020, 1, k) for k in (1, 2, 3)]),
    pd.Index([1, None, 3], dtype="Int64"),
    DAYS,
    pd.period_range("2020-01", periods=3, freq="M"),
    pd.to_timedelta([1, 2, 3], "s"),
    pd.interval_range(0, 3),
    pd.CategoricalIndex(["b", "a", "b"], ["b", "z", "a"], ordered=True),
    pd.MultiIndex.from_arrays([["a", "a", "b"], DAYS, [True, False, True]], names=["x", "x", None]),
]


@pytest.fixture
def again(tmp_path):
    def round_trip(value):
        encoder = Encoder()
        write_archive(tmp_path / "file", {"value": encoder.encode(value, "value")}, encoder.members)
        with open_archive(tmp_path / "file") as archive:
            return decode(archive.manifest["value"], archive)

    return round_trip


@pytest.mark.parametrize("index", INDEXES)
def test_tables_keep_their_types_and_any_index(again, index):
    frame = pd.DataFrame(
        {
            "x": [0.1, -0.0, 1e300],
            "my var": np.array([2**62, 0, -1]),
            "flag": [True, False, True],
            "text": pd.Series(["NA", "", "ö"], dtype=object),
            "mixed": pd.Categorical([1, "a", 2.5], [2.5, "unused", "a", 1], ordered=True),
            "cut": pd.cut([1, 5, 9], [0, 3, 10]),
        }
    ).set_axis(index)
    found = again(frame)
    pd.testing.assert_frame_equal(found, frame, check_exact=True, check_freq=False)
    assert digest(found, "") == digest(frame, "")


def test_values_keep_their_types(again):
    value = {"tree": (1, ("2", (True, 4.0))), 3: [pd.NA, None, -np.inf, 2**70, Decimal("1.10"), b"\0"]}
    assert repr(again(value)) == repr(value)
    matrix = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    dense, scalar, thin = again([matrix, np.array(4), sparse.csr_array(matrix)])
    assert (dense == matrix).all() and (thin.toarray() == matrix).all() and scalar.shape == ()


def test_digests_tell_values_apart():
    values = [1, 1.0, True, "1", [1], (1,), np.array([1]), np.array([[1]]), np.array([1.0])]
    values += [pd.DataFrame({"x": [1, 2, 3]}, index) for index in INDEXES]
    assert len({digest(value, "") for value in values}) == len(values)


def test_other_objects_are_refused(again):
    with pytest.raises(FileError, match="cannot hold a function"):
        again([lambda: 0])
