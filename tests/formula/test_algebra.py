import pytest

from stanreg.core.errors import FormulaError, LimitError, StanregWarning
from stanreg.formula.algebra import expand
from stanreg.formula.nodes import Binary, Literal, Name
from stanreg.formula.parse import parse
from stanreg.formula.update import update_formula


@pytest.mark.parametrize(
    ("rhs", "text"),
    [
        ("1", "1"),
        ("-1", "0"),
        ("0 + x + 1", "x"),
        ("x - 0", "x"),
        ("b:a + a + a:b", "a + b:a"),
        ("(a + b + c)^2 - a:c", "a + b + c + a:b + b:c"),
        ("(a + b)^1e9", "a + b + a:b"),
        ("a/b/c", "a + a:b + a:b:c"),
        ("(a + b)/c", "a + b + a:b:c"),
        ("b %in% a", "b:a"),
        (".^2 - u", "`v w` + u:`v w`"),
        ("s(x) + (1 + x || g) + offset(w) - 1", "0 + s(x) + (1 + x || g) + offset(w)"),
        ("h %% 2 + x", "(h%%2) + x"),
    ],
)
def test_expansion(rhs, text):
    assert expand(parse(rhs), ["u", "v w"]).text() == text


def test_a_bar_is_one_factor_and_leaves_the_intercept_alone():
    terms = expand(parse("(0 | g)"))
    assert terms.intercept
    assert terms.terms == ((Binary("|", Literal(0.0), Name("g")),),)


@pytest.mark.parametrize("rhs", ["2 * x", "x + 'z'", "1/x", "x^0.5", "x^z", "."])
def test_arithmetic_outside_i_is_refused(rhs):
    with pytest.raises(FormulaError):
        expand(parse(rhs))


def test_a_long_sum_expands():
    assert len(expand(parse(" + ".join(f"x{i}" for i in range(2000)))).terms) == 2000


@pytest.mark.parametrize("rhs", [" * ".join(f"x{i}" for i in range(40)), ".^30", ".:.:.:."])
def test_explosive_formulas_are_refused(rhs):
    with pytest.raises(LimitError):
        expand(parse(rhs), [f"x{i}" for i in range(100)])


@pytest.mark.parametrize(
    ("old", "new", "updated"),
    [
        ("y ~ x + w + (1 | g)", ". ~ . + z", "y ~ x + w + (1 | g) + z"),
        ("y ~ x + w + (1 | g)", "~ . - x", "y ~ w + (1 | g)"),
        ("y ~ x + w + (1 | g)", ". ~ . - (1|g)", "y ~ x + w"),
        ("y ~ x + w", ". ~ . * b", "y ~ x + w + b + x:b + w:b"),
        ("y ~ 0 + x + offset(w)", "z ~ . - x", "z ~ 0 + offset(w)"),
        ("y | weights(w) ~ x", "log(.) ~ .", "log(y) | weights(w) ~ x"),
        ("y | weights(w) ~ x", ". | cens(c) + . ~ z", "y | cens(c) + weights(w) ~ z"),
        ("y ~ . - x", "~ . + I(z^2)", "y ~ . - x + I(z^2)"),
        ("y ~ a * exp(-b * x)", "z ~ .", "z ~ a * exp(-b * x)"),
    ],
)
def test_update(old, new, updated):
    assert update_formula(old, new) == updated


def test_update_warns_of_removing_a_term_that_is_not_there():
    with pytest.warns(StanregWarning, match=r"no term \(1 \| g\)"):
        assert update_formula("y ~ x + (1 + x | g)", ". ~ . - (1 | g)") == "y ~ x + (1 + x | g)"


def test_update_needs_formulas():
    with pytest.raises(FormulaError, match="'~'"):
        update_formula("y ~ x", ". + z")
