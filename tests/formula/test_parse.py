import copy
import math
import pickle

import pytest

from stanreg.core.errors import FormulaError, LimitError
from stanreg.formula.nodes import (
    Binary,
    Call,
    Literal,
    Name,
    Paren,
    Unary,
    arguments,
    constant,
    deparse,
    summands,
    variables,
)
from stanreg.formula.parse import parse

x, y, g = Name("x"), Name("y"), Name("g")


def prefix(node):
    match node:
        case Binary(op, left, right):
            return f"[{op} {prefix(left)} {prefix(right)}]"
        case Unary(op, operand):
            return f"[{op} {prefix(operand)}]"
    return deparse(node)


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("-x^2", "[- [^ x 2]]"),
        ("2^-x*3", "[* [^ 2 [- x]] 3]"),
        ("a^b**c", "[^ a [^ b c]]"),
        ("a - b - c", "[- [- a b] c]"),
        ("-1:3", "[: [- 1] 3]"),
        ("a * b %in% c:d", "[* a [%in% b [: c d]]]"),
        ("!a == b & c | d", "[| [& [! [== a b]] c] d]"),
        ("a %% 2 / b %/% 3", "[/ [%% a 2] [%/% b 3]]"),
        ("~ . + x", "[~ [+ . x]]"),
        ("a + b = 0", "[= [+ a b] 0]"),
    ],
)
def test_precedence_is_rs(text, tree):
    assert prefix(parse(text)) == tree


def test_additions_and_bars_keep_their_structure():
    left = Binary("|", y, Binary("+", Call("weights", (Name("w"),), ()), Call("cens", (Name("c"),), ())))
    formula = parse("y | weights(w) + cens(c) ~ x + (x | id | g) + (x || g)")
    assert (formula.op, formula.left) == ("~", left)
    bars = [Binary("|", Binary("|", x, Name("id")), g), Binary("||", x, g)]
    assert summands(formula.right) == [x, *map(Paren, bars)]


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("I(1e-3*z/ 2 ** x)", "I(0.001 * z/2^x)"),
        ("f(100000,123456,.0001,1e-15,5.,0.1234567890123456789)", None),
        ("f(a,k='it\\'s \"x\"',on=True)", 'f(a, k = "it\'s \\"x\\"", on = TRUE)'),
        ("`my var`+`x`+`TRUE`+Sepal.Length+_u+東京", "`my var` + x + `TRUE` + Sepal.Length + _u + 東京"),
        ("splines::bs(x,Inf,NA)", "splines::bs(x, Inf, NA)"),
    ],
)
def test_deparse_prints_as_r(text, printed):
    assert deparse(parse(text)) == (printed or "f(1e+05, 123456, 1e-04, 1e-15, 5, 0.123456789012346)")
    assert parse(deparse(parse(text))) == parse(text)


def test_deparse_adds_the_parentheses_that_a_built_tree_needs():
    total = Binary("+", x, y)
    assert deparse(Binary("*", total, Unary("-", total))) == "(x + y) * -(x + y)"
    assert deparse(Binary("-", g, total)) == "g - (x + y)"
    assert deparse(Binary("^", Literal(-2.0), x)) == "(-2)^x"


def test_true_is_not_one():
    assert len({Literal(True), Literal(1.0), Literal("1"), parse("TRUE"), parse("1")}) == 3


@pytest.mark.parametrize(
    ("text", "token"),
    [
        ("y ~ x z", "z"),
        ("y ~ (x + z", "("),
        ("y ~ log(x", "("),
        ("y ~ x + z)", ")"),
        ("y ~ x + * z", "*"),
        ("y ~ x ~ z", "~"),
        ("y ~ `my var", "`"),
        ("y ~ d$x", "$"),
        ("y ~ I(0 < x <= 1)", "<="),
        ("y ~ f(x, )", ")"),
        ("y ~ x +", ""),
    ],
)
def test_errors_mark_the_token(text, token):
    with pytest.raises(FormulaError) as caught:
        parse(text)
    *_, line, marks = str(caught.value).split("\n")
    assert line[marks.index("^") : len(marks)] == token


@pytest.mark.parametrize("text", ["", "  ", None, 3])
def test_only_text_is_a_formula(text):
    with pytest.raises(FormulaError):
        parse(text)


@pytest.mark.parametrize("text", ["(" * 5000 + "x", "-" * 5000 + "x", "x^" * 5000 + "2", "x + " * 60_000])
def test_limits(text):
    with pytest.raises(LimitError):
        parse(text)


@pytest.mark.parametrize("text", [" + ".join(f"x{i} - z" for i in range(2000)), "f(" * 98 + "x" + ")" * 98])
def test_large_formulas_need_no_deep_recursion(text):
    node = parse(text)
    assert deparse(node) == text
    assert {node} == {pickle.loads(pickle.dumps(node)), copy.deepcopy(node)}  # noqa: S301


def test_variables_come_in_order_without_functions_or_argument_names():
    assert variables(parse("y | se(s) ~ log(x) + s(z, by = g, k = NULL) + x")) == ["y", "s", "x", "z", "g"]


def test_arguments_match_by_name_then_position():
    assert arguments(parse("f(x, a = y)"), ["a", "b", "c"], 2) == {"a": y, "b": x}
    for text, message in [
        ("f(x, degre = 2)", "'degre'.*Did you mean 'degree'"),
        ("f(x = 1, x = 2)", "'x' is given twice"),
        ("f(degree = 2)", "needs the argument 'x'"),
        ("f(1, 2, 3)", "too many"),
    ]:
        with pytest.raises(FormulaError, match=message):
            arguments(parse(text), ["x", "degree"], 1)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-5/4", -1.25),
        ("'a'", "a"),
        ("T", True),
        ("FALSE", False),
        ("NULL", None),
        ("-Inf", -math.inf),
        ("c(3:1, c(7), 'b')", [3.0, 2.0, 1.0, 7.0, "b"]),
        ("(-1:1)/2", [-0.5, 0.0, 0.5]),
    ],
)
def test_constants(text, value):
    assert repr(constant(parse(text))) == repr(value)


@pytest.mark.parametrize("text", ["x", "1 + x", "-'a'", "c(a = 1)", "f(1)", "1 | 2"])
def test_other_expressions_are_not_constants(text):
    with pytest.raises(FormulaError, match="not a constant"):
        constant(parse(text))


def test_a_huge_sequence_is_refused():
    with pytest.raises(LimitError):
        constant(parse("1:1e12"))
