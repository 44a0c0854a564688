import contextlib
import random

import numpy as np
import pandas as pd
import pytest

from stanreg.core.errors import DataError, FormulaError, LimitError, StanregError, StanregWarning
from stanreg.design.matrix import Design, model_matrix
from stanreg.design.table import as_frame, select
from stanreg.formula.algebra import expand
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import constant, deparse, variables
from stanreg.formula.parse import parse
from stanreg.formula.stan import to_stan
from stanreg.formula.update import update_formula

DATA = pd.DataFrame(
    {
        "x": [0.5, 1, 2, 3, 5, 8],
        "h": np.array([100, 120, 100, 7, 7, 120], dtype=np.int8),
        "a": list("uvwuvw"),
        "o": pd.Categorical([1, 2, 3, 3, 2, 1], ordered=True),
        "flag": [True, False] * 3,
    },
    index=[5, 5, 4, 3, 2, 1],
)


def learn(rhs):
    return Design.learn(expand(parse(rhs)), select(DATA, variables(parse(rhs))))


def replay(design, data):
    return design.matrix(select(as_frame(data), design.variables, checks=False))


def test_a_design_describes_its_columns():
    design = learn("0 + Intercept + a * x")
    assert design.columns == ("Intercept", "av", "aw", "x", "av:x", "aw:x")
    assert (design.assign, design.variables) == ((0, 1, 1, 2, 3, 3), ["a", "x"])
    assert learn("a").assign == (-1, 0, 0)
    assert replay(learn("0"), DATA).shape == (6, 0)


def test_new_rows_are_matched_by_label():
    new = {
        "extra": [0, 0],
        "flag": [1, 0],
        "a": pd.Categorical(["w", "u"], ["w", "z", "u"]),
        "h": ["120", "7"],
    }
    assert replay(learn("a + factor(h) + flag"), new).tolist() == [[1, 0, 1, 0, 1, 1], [1, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    "rhs", ["x", "a", "o", "flag", "factor(h)", "bs(x)", "ns(x, 2)", "poly(x, 2)", "cut(x, 2)", "I(a == 'u')"]
)
def test_a_missing_value_gives_nan_in_its_row_alone(rhs):
    design = learn(rhs)
    new = {name: [None, DATA[name].iloc[1]] for name in design.variables}
    matrix = replay(design, new)
    assert np.isnan(matrix[0, 1:]).all()
    np.testing.assert_allclose(matrix[1], replay(design, DATA)[1])
    assert np.isnan(replay(design, {name: [None] for name in new})[0, 1:]).all()
    assert replay(design, DATA.iloc[:0]).shape == (0, len(design.columns))


def test_an_unseen_level_is_refused_by_name():
    with pytest.raises(DataError, match=r"a has the level 'uu'.*Did you mean 'u'"):
        replay(learn("a"), {"a": ["uu"]})


def test_small_integers_do_not_overflow_and_the_index_stays():
    matrix = model_matrix("~ 0 + I(h * h)", DATA)
    assert matrix["IhMUh"].tolist() == [10000, 14400, 10000, 49, 49, 14400]
    assert matrix.index.equals(DATA.index)


def test_polynomials_of_large_values_are_accurate():
    shifted = model_matrix("~ poly(x, 3)", DATA.assign(x=DATA["x"] + 1e9))
    np.testing.assert_allclose(shifted, model_matrix("~ poly(x, 3)", DATA), atol=1e-6)


def test_the_dot_leaves_out_the_left_side():
    matrix = model_matrix("h | weights(x) ~ . - o + (1 | g) + offset(w)", DATA)
    assert list(matrix.columns) == ["Intercept", "av", "aw", "flagTRUE"]


def test_odd_and_colliding_names():
    data = {"var2": ["0", "1"], "var21": [3, 4], "my var": [5, 6], "T": [7, 8], "pi": [9, 10]}
    matrix = model_matrix("~ var2 + var21 + `my var` + T + pi", data)
    assert list(matrix.columns) == ["Intercept", "var21", "var21_2", "myvar", "T", "pi"]
    assert matrix.iloc[1].tolist() == [1, 1, 4, 6, 8, 10]


def test_rows_with_missing_predictors_are_dropped():
    with pytest.warns(StanregWarning, match="1 in 'x'"):
        assert list(model_matrix("y ~ x", {"x": [1, None, 3]}).index) == [0, 2]


@pytest.mark.parametrize(
    ("formula", "data", "error", "message"),
    [
        ("~ a", {"a": pd.Categorical(["u"], ["u", "v"])}, DataError, "a has only the level 'u'"),
        ("~ x", {"x": [1, np.inf]}, DataError, "x is infinite in row 1"),
        ("~ . - xx", {"x": [1]}, DataError, "no column 'xx'"),
        ("~ Intercept", {"x": [1]}, FormulaError, r"0 \+ Intercept"),
        ("~ 0 + Intercept", {"Intercept": [2]}, DataError, "reserved"),
        ("~ I(2)", {"x": [1]}, FormulaError, "no column"),
        ("~ x:(1 | x)", {"x": [1]}, FormulaError, "term of its own"),
        ("x", {"x": [1]}, FormulaError, "not a formula"),
        ("~ x", {"x": [f"{i}.5" for i in range(30)]}, DataError, "numbers as text"),
        ("~ factor(x)", {"x": range(6000)}, LimitError, "6,000 levels"),
        ("~ factor(x):factor(-x)", {"x": range(200)}, LimitError, "columns"),
    ],
)
def test_refusals(formula, data, error, message):
    with pytest.raises(error, match=message):
        model_matrix(formula, data)


ATOMS = [
    "x",
    "x",
    "x",
    "h",
    "a",
    "o",
    "flag",
    ".",
    "0",
    "1",
    "2",
    "3",
    "0.5",
    "1e308",
    "-1",
    "Inf",
    "NA",
    "NULL",
    "TRUE",
    "F",
    "pi",
    "'u'",
    "Intercept",
    "c()",
    "c(1,3)",
    "1:3",
]
INFIX = ["+", "+", "-", "*", ":", "/", "^", "%in%", "%%", "==", "!=", "<", ">=", "&", "|"]
CALLS = "I I log round pmin ifelse c scale poly bs ns cut factor ordered relevel as.numeric as.character"
CALLS += " as.logical mean sd quantile range"
KEYS = [
    "df",
    "degree",
    "knots",
    "Boundary.knots",
    "levels",
    "labels",
    "ref",
    "breaks",
    "center",
    "scale",
    "raw",
    "probs",
    "intercept",
]


def expression(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.2:
        return rng.choice(ATOMS)
    if kind < 0.4:
        return f"({expression(rng, depth - 1)} {rng.choice(INFIX)} {expression(rng, depth - 1)})"
    if kind < 0.45:
        return rng.choice("-!") + expression(rng, depth - 1)
    keys = [rng.choice(["", "", rng.choice(KEYS) + " = "]) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    args = [expression(rng, depth - 1), *(key + expression(rng, rng.choice([0, depth - 1])) for key in keys)]
    return f"{rng.choice(CALLS.split())}({', '.join(args)})"


def damaged(rng, text):
    place = rng.randrange(len(text))
    return text[:place] + rng.choice(["", *"()`'\"\\~=,%[{.²٣\0 e"]) + text[place + rng.randrange(2) :]


@pytest.mark.filterwarnings("ignore::stanreg.core.errors.StanregWarning", "error::RuntimeWarning")
def test_any_text_gives_a_result_or_a_refusal():
    rng, matrices = random.Random(1), 0
    for _ in range(1200):
        text = expression(rng, rng.randint(1, 3))
        text = damaged(rng, text) if rng.random() < 0.2 else text
        with contextlib.suppress(StanregError):
            assert np.isfinite(model_matrix(f"y ~ {text}", DATA).to_numpy()).all(), text
            matrices += 1
        for read in (constant, lambda node: evaluate(node, len), lambda node: to_stan(node, str)):
            with contextlib.suppress(StanregError):
                read(parse(text))
        with contextlib.suppress(StanregError):
            update_formula("y ~ x", f". ~ {text}")
        try:
            printed = deparse(parse(text))
        except FormulaError:
            continue
        assert deparse(parse(printed)) == printed
    assert matrices > 150
