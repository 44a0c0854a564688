import math

import numpy as np
import pytest

from stanreg.core.errors import FormulaError, LimitError
from stanreg.formula.evaluate import evaluate
from stanreg.formula.functions import FUNCTIONS, OPERATORS
from stanreg.formula.parse import parse
from stanreg.formula.stan import to_stan

NA = math.nan


def value(text, **names):
    return evaluate(parse(text), names.__getitem__)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2 + 2^3^2", 508),
        ("-7 %% 3 + 10 * (-7 %/% 2)", -38),
        ("round(2.5) + round(0.26, 1)", 2.3),
        ("log(base = 2, 8)", 3),
        ("TRUE + TRUE + cos(pi)", 1),
        ("pmin(3, 1, 2)", 1),
        ("NA > 1", NA),
        ("NA & FALSE", 0),
        ("NA & TRUE", NA),
        ("NA | 5", 1),
        ("!NA", NA),
        ("ifelse(NA, 1, 2)", NA),
        ("ifelse(TRUE, 1, NA)", 1),
        ("pmax(NA, 1)", NA),
    ],
)
def test_values_are_rs(text, expected):
    np.testing.assert_allclose(value(text), expected)


def test_arrays_broadcast_as_floats():
    result = value("a * x * x", a=np.array([[1], [2]]), x=np.array([100, 3], dtype=np.int8))
    np.testing.assert_array_equal(result, [[10000, 9], [20000, 18]])


def test_a_column_hides_a_built_in_name():
    assert value("2 * pi", pi=0.03) == 0.06


@pytest.mark.parametrize(("x", "y"), [(0.31, 0.8), (2.5, 2.5), (-1.5, 4.0)])
def test_stan_computes_what_numpy_does(x, y):
    stanli = pytest.importorskip("stanli")
    texts = [f"{name}({', '.join('xyx'[: len(f.parameters)])})" for name, f in FUNCTIONS.items()]
    texts += [f"x {op} y" for op in OPERATORS]
    texts += ["1/2", "(x > 0)/((y > 0) + TRUE)", "-x^2", "(-x)^2", "y^-x", "(y^x)^2", "y^x^2", "x - (y - 1)"]
    texts += ["x / (y * 2)", "!x > y", "- -x", "(x < y) == (y < 1)", "x %in% c(2.5, -1.5)", "pmax(x, y, 1)"]
    texts += ["log(y, 3)", "round(x, 1)", "ifelse(x > 0 | y > 1 & x < 0, 1, 2)/4", "pi * step(0)", "x < Inf"]
    texts = [text for text in texts if np.isfinite(value(text, x=x, y=y))]  # Stan rejects the rest
    codes = [to_stan(parse(text), {"x": "x", "y": "y"}.__getitem__) for text in texts]
    program = f"functions {{ vector f(real x, real y) {{ return [{', '.join(codes)}]'; }} }}"
    for text, got in zip(texts, stanli.Function("f", stan_code=program)(x=x, y=y), strict=True):
        np.testing.assert_allclose(got, value(text, x=x, y=y), rtol=1e-10, err_msg=text)


def test_stan_code_is_plain():
    code = to_stan(parse("((a)) * exp(-(b * `my x`)) + 1/2"), lambda name: f"v{len(name)}[n]")
    assert code == "v1[n] * exp(-(v1[n] * v4[n])) + 1.0 / 2.0"


def test_a_long_sum_needs_no_deep_recursion():
    text = " + ".join(["x"] * 2000)
    assert value(text, x=1) == 2000
    assert to_stan(parse(text), str) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lgo(x)", "Did you mean 'log'"),
        ("me(x, 1)", r"me\(\) is a special term"),
        ("exp(s(x))", "special term"),
        ("x + '*/'", "cannot be used as a number"),
        ("exp(x, 2)", "too many"),
        ("x:2", "no meaning"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(FormulaError, match=message):
        value(text, x=1)
    with pytest.raises(FormulaError, match=message):
        to_stan(parse(text), str)


def test_stan_code_cannot_explode():
    with pytest.raises(LimitError):
        to_stan(parse("round(" * 50 + "x" + ")" * 50), str)
