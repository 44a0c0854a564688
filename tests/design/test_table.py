import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stanreg.core.errors import DataError, StanregWarning
from stanreg.design.table import as_frame, drop_missing, select

FULL = {"i": [100, 2, 3], "x": [0.5, 1.5, 2.0], "flag": [True, False, True], "s": ["b", "a", "None"]}
GAPS = {name: [*values, None] for name, values in FULL.items()}
MAKERS = {
    "dict": dict,
    "polars": pl.DataFrame,
    "polars categorical": lambda data: pl.DataFrame(data).with_columns(pl.col("s").cast(pl.Categorical)),
    "arrow": pa.table,
    "arrow columns": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes().astype({"i": "Int8", "x": "Float32"}),
    "objects": lambda data: pd.DataFrame(data, dtype=object),
}


def one(values, **options):
    return select(as_frame({"v": values}), ["v"], **options)["v"]


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize(
    ("data", "dtypes"),
    [(FULL, ["int64", "float64", "bool", "object"]), (GAPS, ["float64", "float64", "boolean", "object"])],
)
def test_every_kind_of_table_gives_the_same_columns(make, data, dtypes):
    expected = pd.DataFrame(
        {k: pd.Series(v, dtype=t) for (k, v), t in zip(data.items(), dtypes, strict=True)}
    )
    pd.testing.assert_frame_equal(select(as_frame(make(data)), data), expected)


def test_a_polars_enum_keeps_its_order():
    table = pl.DataFrame({"v": pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "mid", "hi"]))})
    assert list(select(as_frame(table), ["v"])["v"].cat.categories) == ["lo", "mid", "hi"]


def test_decimals_are_numbers_and_scalars_are_one_row():
    assert one([Decimal("1.5"), Decimal(2)]).tolist() == [1.5, 2.0]
    assert as_frame({"x": 1, "g": "a"}).shape == (1, 2)


def test_missing_rows_are_counted_and_the_callers_frame_is_untouched():
    data = pd.DataFrame({"x": [1, None, 3, 4], "flag": [True, None, None, False], 0: None}, list("aabb"))
    before = data.copy()
    with pytest.warns(StanregWarning, match="2 of 4 rows.*1 in 'x', 2 in 'flag'"):
        kept = drop_missing(select(as_frame(data), ["x", "flag"]))
    pd.testing.assert_frame_equal(kept, pd.DataFrame({"x": [1.0, 4], "flag": [True, False]}, list("ab")))
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize("values", [[], [None, None]])
def test_no_rows_left_is_refused(values):
    with pytest.raises(DataError, match=r"no rows|Every row"):
        drop_missing(select(as_frame({"x": values}), ["x"]))


def test_big_identifiers_survive_a_missing_value():
    ids = [2**60 + 1, 2**60 + 2]
    with pytest.warns(StanregWarning):
        assert drop_missing(select(as_frame(pa.table({"g": [*ids, None]})), ["g"]))["g"].tolist() == ids


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2]], "not a list"),
        ({"age": [1, 2], "x": [1]}, "one length"),
        ({"age": pd.Series([1], [0]), "x": pd.Series([1], [1])}, "different indexes"),
        ({"Age": [1]}, "no column 'age'. Did you mean 'Age'"),
        (pd.DataFrame([[1, 2]], columns=["age", "age"]), "2 columns named 'age'"),
        ({"age": [datetime.date(2020, 1, 1), "soon"]}, "mixes dates"),
        ({"age": [[1], [2]]}, "list values"),
        ({"age": [1j]}, "complex values"),
    ],
)
def test_bad_tables_are_refused(data, message):
    with pytest.raises(DataError, match=message):
        select(as_frame(data), ["age"])


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "n/a"],
        ["1", "1,5", "2"],
        [1.5, 2.5, "oops", 4],
        ["0", "1"] * 20 + ["l"],
        [f"{i},5" for i in range(30)],
        [f"{i}%" for i in range(30)],
        ["yes", "Yes", "no"],
        ["yes", "yes ", "no"],
    ],
)
def test_damaged_text_is_refused_unless_declared_or_new(values):
    with pytest.raises(DataError, match=r"Column 'v'.*Categorical"):
        one(values)
    assert len(one(pd.Categorical(values))) == len(one(values, checks=False)) == len(values)


@pytest.mark.parametrize(
    "values", [["1", "2", "3+"], ["None", "1", "2"], ["007", "7"], ["NA", "EU"], ["0", "a"]]
)
def test_labels_that_only_resemble_numbers_are_kept(values):
    assert one(values).tolist() == values
