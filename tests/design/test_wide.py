import numpy as np
import pandas as pd
import pytest

from stanreg import DataError, Model, StanregWarning, choice, choice_data, prior

WIDE = pd.DataFrame(
    {
        "income": [30, 50],
        "took": ["bus", "car"],
        "cost_bus": [2.0, 3.0],
        "cost_car": [5.0, 4.0],
        "time_bus": [40, 35],
        "time_car": [20, 25],
    },
    index=["x", "x"],
)
LONG = pd.DataFrame(
    {
        "situation": [1, 1, 2, 2],
        "alternative": ["bus", "car"] * 2,
        "took": [True, False, False, True],
        "cost": [2.0, 5.0, 3.0, 4.0],
        "time": [40, 20, 35, 25],
        "income": [30, 30, 50, 50],
    }
)
STEMS = ["cost", "time"]


@pytest.mark.parametrize("pattern", ["{0}_{1}", "{0}.{1}", "{1}_{0}"])
@pytest.mark.parametrize("how", ["stems", "columns", "lists", "dicts"])
def test_attributes_are_found_however_they_are_named(pattern, how):
    names = {stem: {mode: pattern.format(stem, mode) for mode in ("bus", "car")} for stem in STEMS}
    wide = WIDE.rename(
        columns={f"{stem}_{mode}": name for stem in names for mode, name in names[stem].items()}
    )
    lists = {stem: list(own.values()) for stem, own in names.items()}
    varying = {"stems": STEMS, "columns": list(wide)[2:], "lists": lists, "dicts": names}[how]
    pd.testing.assert_frame_equal(choice_data(wide, choice="took", varying=varying), LONG)


def test_numbered_alternatives_and_a_stem_within_another():
    wide = {"y": [2.0, np.nan], "p1": [1, 2], "p2": [3, 4], "p3": [5, 6]}
    long = choice_data(wide, "y", ["p"])
    assert long.alternative.tolist() == [1, 2, 3] * 2
    assert long.y.tolist() == [False, True, False, pd.NA, pd.NA, pd.NA]
    squared = WIDE.assign(cost_sq_bus=[4, 9], cost_sq_car=[25, 16])
    assert choice_data(squared, "took", [*STEMS, "cost_sq"]).cost_sq.tolist() == [4, 25, 9, 16]


def test_what_is_not_available_gets_no_row():
    wide = WIDE.assign(av_bus=["yes", "No"], cost_bus=[2, np.nan], time_bus=[40, 0])
    long = choice_data(wide, "took", STEMS, available="av")
    pd.testing.assert_frame_equal(long, LONG.drop(index=2).reset_index(drop=True))


def test_an_opt_out_has_no_attributes_and_a_constant_of_its_own():
    wide = WIDE.assign(took=["none", "car"], seat_bus=["soft", "hard"], seat_car="soft", trip=[7, 9])
    long = choice_data(wide, "took", [*STEMS, "seat"], opt_out="none", situation="trip", alternative="mode")
    assert long[long.opt_out == 1].to_numpy().tolist() == [
        [7, "none", True, 0, 0, "hard", 1, 30],
        [9, "none", False, 0, 0, "hard", 1, 50],
    ]
    model = Model("took ~ opt_out + cost + seat", long, choice("trip", "mode"), prior=prior("normal(0, 1)"))
    assert model.standata()["X"][2].tolist() == [1, 0, 0]


def test_a_missing_choice_drops_its_situation_from_the_model():
    long = choice_data(WIDE.assign(took=["bus", None]), "took", STEMS)
    with pytest.warns(StanregWarning, match="Dropped 2"):
        model = Model("took ~ cost", long, choice("situation"), prior=prior("normal(0, 1)"))
    assert model.data.cost.tolist() == [2, 5]


def test_names_without_a_separator_are_read_as_the_message_says():
    wide = {"took": ["bus", "car"], "pbus": [1, 2], "pcar": [3, 4], "price": [1, 4]}
    assert choice_data(wide, "took", ["p"], sep="", alternatives=["bus", "car"]).p.tolist() == [1, 3, 2, 4]


def test_an_attribute_that_one_alternative_lacks_is_filled_on_request():
    assert choice_data(WIDE.drop(columns="time_car"), "took", STEMS, fill=0).time.tolist() == [40, 0, 35, 0]


@pytest.mark.parametrize(
    ("wide", "options", "message"),
    [
        (WIDE, {"varying": ["cots"]}, "No column is named like 'cots_"),
        (WIDE.drop(columns="time_car"), {}, "'time' has no column for the alternative 'car'"),
        (WIDE.assign(took=["bus", "none"]), {}, "name it as opt_out="),
        (WIDE.assign(av_car=[1, 0]), {"available": "av"}, "chose 'car', which is marked as not available"),
        (WIDE.assign(av_car=[1, np.nan]), {"available": "av"}, "must say whether"),
        (WIDE.assign(av_cab=1), {"available": "av"}, "available names 'cab'"),
        (WIDE.assign(situation=1), {}, "missing or repeated"),
        (WIDE.assign(cost=1), {}, "two columns named 'cost': .* varying= makes. Drop or rename"),
        (WIDE.assign(alternative=1), {}, "pass another name as alternative="),
        (WIDE, {"situation": "cost"}, "from situation= and varying="),
        (WIDE.assign(pbus=1, pcar=2), {"varying": ["p"]}, "'pbus', pass sep='' and list the alternatives"),
    ],
)
def test_tables_that_would_be_misread_are_refused(wide, options, message):
    with pytest.raises(DataError, match=message):
        choice_data(wide, **{"choice": "took", "varying": STEMS} | options)
