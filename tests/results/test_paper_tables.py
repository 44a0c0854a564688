"""Effects, reference levels and counts in a table for a paper."""

import docx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stanreg import ArgumentError, Model, model_table, prior
from tests.support import real_data, scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.normal(size=30), "y": RNG.normal(size=30), "arm": ["control", "drug"] * 15})
DATA = DATA.assign(age=["young", "mid", "old"] * 10, k=list("uuvww") * 6)
SLOPE = np.linspace(0, 2, 201)


def linear(slope):
    draws = {"b_Intercept": 0 * slope, "b_x": slope, "b_armdrug": -2 * slope, "sigma": 1 + slope}
    return Model("y ~ x + arm", DATA).from_draws(draws)


def test_a_trials_contrast_goes_into_word(tmp_path):
    table = model_table(linear(SLOPE).avg_comparisons(variables="arm", conf_level=0.9), digits=1)
    assert table.data.to_dict() == {"Difference in y": {"arm: drug - control": "-2.0 [-3.8, -0.2]"}}
    assert table.note == "Posterior medians with 90% credible intervals."
    word = [cell.text for cell in docx.Document(table.to_docx(tmp_path / "t.docx")).tables[0]._cells]
    assert word[2:] == ["arm: drug - control", "−2.0", "", "[−3.8, −0.2]"]
    assert table.to_latex().count(r"\midrule") == 1


def test_effects_stand_beside_fits_and_each_is_described():
    fit = linear(SLOPE)
    table = model_table({"Model": fit, "Effect": fit.avg_comparisons(interval="hdi")}, labels={"arm": "Drug"})
    assert table.data.loc["Drug", "Effect"].startswith("-2.00")
    assert "Effect: posterior medians with 95% highest-density intervals." in table.note
    assert "Effect: difference in y." in table.note


def test_each_category_has_a_column():
    fit = scattered_fit(Model("k ~ x + arm", DATA, "categorical", prior=prior("normal(0, 1)")))
    table = model_table({"P": fit.predictions(fit.datagrid(arm=["control", "drug"]))})
    assert table.data.index.tolist() == ["arm = control", "arm = drug"]
    assert table.data["P"].columns.tolist() == ["u", "v", "w"]


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"keep": "^arm"}, ["arm [control]", "arm [drug]"]),
        ({"keep": ["b_x", "sigma"]}, ["x", "sigma"]),
        ({"drop": "Intercept|drug"}, ["x", "sigma"]),
        ({"keep": "Dose", "labels": {"x": "Dose"}}, ["Dose"]),
        ({"keep": "arm", "drop": "control"}, ["arm [drug]"]),
    ],
)
def test_keep_and_drop_choose_terms(options, terms):
    assert model_table(linear(SLOPE), **options).data.index.tolist() == [*terms, "Observations"]


def test_what_cannot_be_shown_is_refused():
    effects = linear(SLOPE).avg_slopes()
    for options, message in (
        ({"keep": "("}, "regular expression"),
        ({"keep": "dose"}, "no estimates"),
        ({"exponentiate": True}, "transform="),
        ({"prob": 0.5}, "conf_level=0.5"),
    ):
        with pytest.raises(ArgumentError, match=message):
            model_table(effects, **options)
    with pytest.raises(ArgumentError, match="several rows"):
        model_table(pd.concat([effects, effects]))


@pytest.mark.parametrize(
    ("formula", "references"),
    [
        ("y ~ x + age * arm", ["age [mid]", "arm [control]"]),
        ("y ~ 0 + age + arm", ["arm [control]"]),
        ("y ~ C(age, SAS)", ["age [young]"]),
        ("y ~ C(age, sum) + ordered(arm)", []),
    ],
)
def test_only_levels_that_others_are_compared_with_are_references(formula, references):
    cells = model_table(scattered_fit(Model(formula, DATA))).data["Estimate"]
    assert cells.index[cells == "Reference"].tolist() == references


def test_basis_weights_are_left_out_and_the_note_says_so():
    table = model_table(scattered_fit(Model("y ~ s(x, k = 4) + ns(I(x^2), df = 2)", DATA)))
    assert table.estimates["variable"].tolist() == ["b_Intercept", "sds_sx_1", "sigma"]
    assert "s(x, k = 4)" in table.note and "ns(I(x^2), df = 2)" in table.note


def test_events_and_groups_are_counted():
    # coxph(Surv(time, status) ~ karno, veteran) prints n = 137 and 128 events.
    cox = Model("time | cens(1 - status) ~ karno + (1 | celltype)", real_data("survival", "veteran"), "cox")
    assert model_table(scattered_fit(cox)).data["Estimate"].tail(3).to_dict() == {
        "Observations": "137",
        "Events": "128",
        "Levels of celltype": "4",
    }
    counts = Model("y | trials(n) + weights(w) ~ 1", {"y": [1, 2], "n": [3, 4], "w": [1, 10]}, "binomial")
    assert model_table(scattered_fit(counts)).data["Estimate"].tail(2).to_dict() == {
        "Trials": "43",
        "Events": "21",
    }


def test_the_hdi_of_an_exponential_effect_starts_at_zero():
    fit = linear(stats.expon.ppf((np.arange(2000) + 0.5) / 2000))
    slope = fit.avg_slopes(variables="x", interval="hdi", conf_level=0.9)
    assert slope[["conf_low", "conf_high"]].iloc[0].tolist() == pytest.approx([0, np.log(10)], abs=0.01)
    curve = fit.conditional_effects("x", int_conditions={"x": [1]}, interval="hdi")["x"]
    assert curve[["lower__", "upper__"]].iloc[0].tolist() == pytest.approx([0, np.log(20)], abs=0.01)
    rows = fit.predictions({"x": [1, np.nan], "arm": "control"}, interval="hdi")
    assert rows["conf_high"].tolist() == pytest.approx([np.log(20), np.nan], abs=0.01, nan_ok=True)
    with pytest.raises(ArgumentError, match="interval"):
        fit.avg_slopes(interval="hpd")


@pytest.mark.parametrize("family", ["cumulative", "sratio", "cratio", "acat"])
def test_the_ratios_of_an_ordinal_outcome_divide_its_thresholds(family):
    model = Model("y ~ x", DATA.assign(y=[1, 2, 3] * 10), family)
    values = {"b_Intercept[1]": 0.5, "b_Intercept[2]": 2.0, "b_x": 1.5}
    fit = model.from_draws(scattered_fit(model, 3).as_draws_df().assign(**values))
    lowest, middle, highest = fit.posterior_epred({"x": [1]})[0, 0]
    upper_side = middle if family == "acat" else middle + highest
    assert lowest / upper_side == pytest.approx(np.exp(0.5) / np.exp(1.5))
    note = model_table(fit, exponentiate=True).note
    assert "which the ratios divide" in note
    assert "multiply" not in note


def test_the_ratios_of_a_binary_outcome_multiply_its_intercept():
    fit = scattered_fit(Model("arm ~ x", DATA, "bernoulli"))
    assert model_table(fit, exponentiate=True).note.endswith("the baseline that the ratios multiply.")


@pytest.mark.parametrize(
    ("comparison", "heading", "term", "expected"),
    [
        ("lnor", "Odds ratio", "arm: odds(drug) / odds(control)", 3.0),
        ("lnratio", "Ratio", "arm: drug / control", 0.75 / 0.5),
    ],
)
def test_an_exponentiated_log_ratio_is_called_a_ratio(comparison, heading, term, expected):
    model = Model("cured ~ arm", DATA.assign(cured=DATA.y > 0), "bernoulli")
    fit = model.from_draws({"b_Intercept": [0.0], "b_armdrug": [np.log(3)]})
    effects = fit.avg_comparisons(comparison=comparison, transform="exp")
    table = model_table(effects)
    assert table.data.columns.tolist() == [f"{heading} of probability of cured"]
    assert table.data.index.tolist() == [term]
    assert table.estimates["estimate"].item() == pytest.approx(expected)
    assert [label.get_text() for label in effects.plot().axes[0].get_yticklabels()] == [term]


def test_a_change_that_all_rows_share_is_named_once_in_the_note():
    fit = scattered_fit(Model("y ~ arm * age", DATA))
    effects = fit.avg_comparisons(variables="arm", by="age")
    table = model_table({"A": effects, "B": effects})
    assert table.data.index.tolist() == ["age = mid", "age = old", "age = young"]
    assert table.note.endswith("intervals. A, B: difference in y (arm: drug - control).")


def test_a_cox_model_has_the_rows_of_coxph():
    fit = scattered_fit(Model("time | cens(1 - status) ~ karno", real_data("survival", "veteran"), "cox"))
    assert model_table(fit, exponentiate=True).estimates["variable"].tolist() == ["b_karno"]
    assert model_table(fit, keep=".").estimates["variable"].tolist() == ["b_Intercept", "b_karno"]
