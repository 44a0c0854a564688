import numpy as np
import pandas as pd
import pytest

from stanreg.core.errors import DataError
from stanreg.design.levels import MISSING, UNSEEN, Levels
from stanreg.design.names import brms_name, unique_names

# As R sorts them with icuSetCollate(locale = "en_US").
R_ORDER = "_x|(x)|{{x}}|*/|<5|=1+1|>5|$1|10|5-10|5+|9|a|Å|ä|a b|a_b|a-b|a.b|ab|B|b10|b2|c|e|E|é|f|ö|ø|Ö1|oz"
R_ORDER += "|sr|ß|st|Z|東京"


def test_strings_sort_as_in_english():
    labels = R_ORDER.split("|")
    assert list(Levels.learn(pd.Series(sorted(labels))).labels) == labels


def test_labels_keep_their_type_and_print_as_in_r():
    for values, labels, names in [
        ([33, 2, -3, 10], (-3, 2, 10, 33), ("-3", "2", "10", "33")),
        ([7.0, None, 0.5], (0.5, 7.0), ("0.5", "7")),
        ([True, False], (False, True), ("FALSE", "TRUE")),
    ]:
        levels = Levels.learn(pd.Series(values))
        assert (repr(levels.labels), levels.names) == (repr(labels), names)


def test_a_categorical_keeps_its_order():
    values = pd.Series(pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"], ordered=True))
    assert Levels.learn(values) == Levels(("lo", "hi"), ordered=True)
    assert Levels.learn(values, keep_unused=True).labels == ("lo", "mid", "hi")


@pytest.mark.parametrize("known", [[7, 8], [7.0, 8.0], ["7", "8"]])
@pytest.mark.parametrize(
    "new", [[8, 7, 9, None], ["8", "7", "x", None], pd.Categorical([8, 7, 9, None], [9, 8, 7])]
)
def test_numbers_and_their_text_are_one_label(known, new):
    assert Levels.learn(pd.Series(known)).codes(pd.Series(new)).tolist() == [1, 0, UNSEEN, MISSING]


def test_other_spellings():
    assert [Levels((7, 8)).position(label) for label in ("8.0", np.int8(7), "nan", None)] == [
        1,
        0,
        None,
        None,
    ]
    assert [Levels((False, True)).position(label) for label in ("True", "FALSE", 1)] == [1, 0, 1]
    assert Levels(("007", "7")).position(7) == 1


def test_many_big_identifiers_stay_exact():
    codes = np.random.default_rng(1).permutation(200_000) % 20_000
    ids = pd.Series(2**60 + codes)
    np.testing.assert_array_equal(Levels.learn(ids).codes(ids), codes)


def test_levels_that_print_alike_are_refused():
    with pytest.raises(DataError, match="print alike"):
        Levels.learn(pd.Series(pd.Categorical([7, "7"])))


def test_names():
    assert brms_name("I(x^2)") == "IxE2"
    assert unique_names(["a", "a", "a_2", "a"]) == ["a", "a_3", "a_2", "a_4"]
