import numpy as np
import pandas as pd
import pytest

from stanreg.core.errors import DataError, FormulaError, LimitError
from stanreg.design.table import as_frame, select
from stanreg.design.variable import Variable
from stanreg.formula.parse import parse


def table(data):
    frame = as_frame(data)
    return select(frame, frame.columns, checks=False)


DATA = table(
    {
        "x": [0.0, 1, 2, 5],
        "h": [7, 8, 7, 9],
        "s": ["b", "a", "b", "c"],
        "o": pd.Categorical(["lo", "hi", "hi", "top"], ["lo", "mid", "hi", "top"], ordered=True),
        "flag": [True, False, True, True],
    }
).set_axis(["p", "p", "q", "r"])


def learn(text):
    return Variable.learn(parse(text), DATA)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I((x - mean(x))/sd(x))", 8 / np.sqrt(14 / 3)),
        ("I(scale(x)^2)", 64 / (14 / 3)),
        ("scale(x, scale = F)", 8),
        ("scale(x - min(x), center = median(x), scale = 2 * max(x))", 0.85),
        ("x > quantile(x, 0.5, na.rm = TRUE)", 1),
        ("x * pi", 10 * np.pi),
        ("3", 3),
    ],
)
def test_statistics_are_frozen(text, expected):
    np.testing.assert_allclose(learn(text).numbers(table({"x": [10.0]})), [expected])


def test_series_keeps_the_index_and_every_declared_level():
    variable = learn("o")
    pd.testing.assert_series_equal(variable.series(DATA), DATA["o"], check_categorical=False)
    assert list(variable.series(DATA).cat.categories) == ["lo", "mid", "hi", "top"]
    assert variable.levels.labels == ("lo", "hi", "top")
    for name in ("x", "h", "s", "flag"):
        pd.testing.assert_series_equal(learn(name).series(DATA), DATA[name])


@pytest.mark.parametrize("text", ["h", "factor(h)"])
def test_series_keeps_unseen_labels_and_ids_as_text(text):
    variable = learn(text)
    series = variable.series(table({"h": ["8", "new", None]}))
    assert [str(label) for label in series[:2]] == ["8", "new"]
    assert series.isna().tolist() == [False, False, True]


def test_ordered_factors_compare_in_their_training_order():
    new = table({"o": pd.Categorical(["top", "lo", "mid", None], ["top", "mid", "lo"], ordered=True)})
    np.testing.assert_array_equal(learn("o >= 'mid'").numbers(new), [1, 0, 1, np.nan])
    np.testing.assert_array_equal(learn("as.numeric(o)").numbers(new), [4, 1, 2, np.nan])
    with pytest.raises(DataError, match="'huge'"):
        learn("as.numeric(o)").numbers(table({"o": ["huge"]}))


def test_a_factors_labels_become_numbers_through_text():
    assert learn("as.numeric(as.character(factor(h)))").numbers(DATA).tolist() == [7, 8, 7, 9]


def test_an_infinite_bound_is_no_fault_of_a_transform():
    frame = table({"ub": [1, np.inf]})
    assert Variable.learn(parse("ub"), frame).numbers(frame).tolist() == [1, np.inf]
    assert Variable.learn(parse("-Inf"), frame).numbers(frame).tolist() == [-np.inf] * 2


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("log(x)", DataError, r"log\(x\) is infinite or undefined in row 'p'"),
        ("scale(1/(x - 2))", DataError, "row 'q'"),
        ("sqrt(3 - x) > 1", DataError, "row 'r'"),
        ("cut(x, c(0, 2, 5))", DataError, "row 'p'"),
        ("log(s)", DataError, "needs numbers"),
        ("s > 'a'", DataError, "no order"),
        ("o > 'midd'", DataError, "Did you mean 'mid'"),
        ("factor(s, levels = c('a', 'b'))", DataError, "leave out 'c'"),
        ("relevel(factor(h), ref = 8)", DataError, "goes in quotes"),
        ("relevel(o, 'hi')", FormulaError, "unordered"),
        ("scale(x * 0 + 0.1)", DataError, "constant"),
        ("poly(x, 4)", DataError, "distinct"),
        ("poly(x, 1.5)", FormulaError, "whole number"),
        ("exp(poly(x, 2))", DataError, "one column"),
        ("bs(x, df = 2)", FormulaError, "at least 3"),
        ("bs(x, knots = 9)", DataError, "strictly between"),
        ("ns(x, df = 1e9)", LimitError, "limit"),
        ("ns(x, dg = 3)", FormulaError, "no argument 'dg'"),
        ("max(x, 0)", FormulaError, "pmax"),
        ("scael(x)", FormulaError, "Did you mean 'scale'"),
        ("te(x, h)", FormulaError, "not supported"),
        ("T", DataError, "no column 'T'"),
    ],
)
def test_refusals(text, error, message):
    with pytest.raises(error, match=message):
        learn(text)


@pytest.mark.parametrize(
    ("text", "new", "message"),
    [
        ("x", {"x": ["1.5"]}, "'x' held numbers"),
        ("flag", {"flag": ["yes"]}, "'flag' held TRUE or FALSE"),
        ("log(h)", {"h": [0]}, "row 0"),
        ("s", {"s": ["a"]}, "s needs numbers"),
        ("x", {"z": [1]}, "no column 'x'"),
    ],
)
def test_refusals_on_new_data(text, new, message):
    with pytest.raises(DataError, match=message):
        learn(text).numbers(table(new))
