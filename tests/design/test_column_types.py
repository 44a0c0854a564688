"""Dates, blank text and single-precision numbers."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stanreg import DataError, Model, StanregWarning, load, model_matrix
from stanreg.inference.revision import revised
from tests.support import scattered_fit

TEXT = ["2024-03-01", "2023-12-31", "2024-01-02", "2024-03-01"]
DAYS = [19783, 19722, 19724, 19783]  # R's as.numeric(as.Date(...))
STAMPS = pd.Series(pd.to_datetime(TEXT))
DATES = {
    "datetime64": STAMPS,
    "date": [datetime.date.fromisoformat(text) for text in TEXT],
    "zoned": STAMPS.dt.tz_localize("UTC"),
    "period": STAMPS.dt.to_period("D"),
    "arrow": STAMPS.astype("timestamp[s][pyarrow]"),
}


def last(term, data):
    return model_matrix(f"~ {term}", data).iloc[:, -1].tolist()


def fixed(model, **draws):
    return model.from_draws(pd.DataFrame(draws, index=range(4)))


@pytest.mark.parametrize("kind", DATES)
def test_dates_are_days_or_labels_as_the_formula_says(kind):
    data = {"day": DATES[kind]}
    assert last("as.numeric(day)", data) == DAYS
    assert last('I(day >= "2024-01-02")', data) == [1, 0, 1, 1]
    assert list(model_matrix("~ factor(day)", data))[1:] == ["factorday2024M01M02", "factorday2024M03M01"]
    for term in ("day", "log(day)", "poly(day, 2)"):
        with pytest.raises(DataError, match=r"as\.numeric\(\).*factor\(\)"):
            model_matrix(f"~ {term}", data)


def test_durations_and_differences_are_in_days():
    data = {"end": STAMPS, "start": STAMPS.min(), "stay": pd.to_timedelta([6, 48, 240, 12], unit="h")}
    assert last("as.numeric(end - start)", data) == [61, 0, 2, 61]
    assert last("as.numeric(end - min(end))", data) == [61, 0, 2, 61]
    assert last("I(end > median(end))", data) == [1, 0, 0, 1]
    assert last("as.numeric(stay)", data) == [0.25, 2, 10, 0.5]
    assert last("as.numeric(at)", {"at": [datetime.time(6), datetime.time(18)]}) == [0.25, 0.75]


def test_many_dates_as_text_are_not_taken_for_labels():
    with pytest.raises(DataError, match="30 different dates as text"):
        model_matrix("~ day", {"day": pd.date_range("2024-01-01", periods=30).astype(str)})


@pytest.mark.parametrize("kind", DATES)
def test_dates_group_rows_and_survive_saving(kind, tmp_path):
    model = Model("y ~ (1 | day)", {"y": [1.0, 2, 4, 3], "day": DATES[kind]})
    effects = {f"r_day[{day},Intercept]": k for k, day in enumerate(sorted(set(TEXT)))}
    fixed(model, b_Intercept=0.0, sigma=1.0, sd_day__Intercept=1.0, **effects).save(tmp_path / "fit")
    fit = load(tmp_path / "fit")
    for new in (None, {"day": TEXT}, {"day": DATES["date"]}):
        assert fit.posterior_epred(newdata=new)[0].tolist() == [2, 0, 1, 2]


def test_dates_order_a_series_and_continue_it():
    data = pd.DataFrame({"y": [4.0, 1, 2], "day": STAMPS[:3]})
    fit = fixed(Model("y ~ ar(day)", data), b_Intercept=0.0, sigma=1.0, **{"ar[1]": 0.5})
    later = pd.concat([pd.DataFrame({"y": [9.0], "day": [pd.Timestamp("2024-04-01")]}), data])
    assert fit.posterior_epred(newdata=later)[0].tolist() == [2, 1, 0, 0.5]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d, dtype=object)])
def test_blank_text_is_missing(make):
    with pytest.warns(StanregWarning, match="2 in 'arm'"):
        matrix = model_matrix("~ arm", make({"arm": ["a", "", "b", " \t", "a"]}))
    assert matrix.to_dict("list") == {"Intercept": [1, 1, 1], "armb": [0, 1, 0]}


def test_a_declared_blank_is_a_level_in_new_data_too():
    model = Model("y ~ arm", {"y": [1.0, 2, 4, 3], "arm": pd.Categorical(["", "a", "", "a"])})
    fit = fixed(model, b_Intercept=1.0, b_arma=2.0, sigma=1.0)
    assert fit.posterior_epred(newdata={"arm": ["a", ""]})[0].tolist() == [3, 1]


def test_other_columns_stay_at_hand_after_blanks_are_dropped():
    with pytest.warns(StanregWarning, match="Dropped 1"):
        model = Model("y ~ arm", {"y": [1.0, 2, 4, 3], "arm": ["a", "", "b", "a"], "z": [5, 6, 7, 8]})
    assert model.all_columns()["z"].tolist() == [5, 7, 8]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "float16"])
def test_narrow_floats_compare_as_they_print(dtype):
    data = {"dose": pd.Series([0.1, 0.3, 0.7, 0.1], dtype=dtype)}
    assert last("I(dose == 0.1)", data) == [1, 0, 0, 1]
    assert last("I(dose > 0.3)", data) == [0, 0, 1, 0]
    assert last("I(dose %in% c(0.3, 0.7))", data) == [0, 1, 1, 0]
    assert last("cut(dose, c(0, 0.1, 1))", data) == [0, 1, 1, 0]
    assert list(model_matrix("~ factor(dose)", data))[1:] == ["factordose0.3", "factordose0.7"]


def test_narrow_floats_keep_whole_numbers_and_name_their_levels():
    assert last("n", {"n": np.float32([123456792, 1])}) == [123456792, 1]
    assert last("I(dose == 0.1)", {"dose": pd.Categorical(np.float32([0.1, 0.3]))}) == [1, 0]


@pytest.mark.parametrize("twin", ["caf\u00e9.", "cafe\u0301", "\uff43af\u00e9"])
def test_a_label_spelled_in_two_ways_is_refused_unless_declared(twin):
    labels = ["caf\u00e9", twin, "tea"]
    with pytest.raises(DataError, match="differ only in"):
        model_matrix("~ drink", {"drink": labels})
    assert model_matrix("~ drink", {"drink": pd.Categorical(labels)}).shape == (3, 3)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_a_constant_takes_a_narrow_columns_precision(dtype):
    data = {"dose": pd.Series([1 / 3, 2 / 3, 0.1], dtype=dtype)}
    assert last("I(dose == 1/3)", data) == last("I(3 * dose == 1)", data) == [1, 0, 0]
    assert last("I(dose > 1/3)", data) == last("I(dose %in% c(2/3, 5))", data) == [0, 1, 0]
    assert last("I(dose > 1/3)", {"dose": [0.33333334, 0.1]}) == [1, 0]


def test_a_saved_fit_and_its_update_keep_that_precision(tmp_path):
    data = {"dose": np.float32([1 / 3, 2 / 3, 1 / 3, 1]), "y": [1.0, 2, 4, 3]}
    scattered_fit(Model("y ~ I(dose == 1/3)", data)).save(tmp_path / "fit")
    fit = load(tmp_path / "fit")
    np.testing.assert_array_equal(fit.posterior_epred({"dose": [1 / 3]}), fit.posterior_epred()[:, :1])
    assert revised(fit._state, ". ~ . + dose", None, None, {})[0].standata()["X"][:, 0].tolist() == [
        1,
        0,
        1,
        0,
    ]
