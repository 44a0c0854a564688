"""Grids of typical rows, and draws on them as long tables."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from stanreg import ArgumentError, Model, StanregWarning, choice, prior
from tests.posterior.effects.test_question import A, B, C, assert_summarises
from tests.support import scattered_fit

DATA = pd.DataFrame({"x": np.arange(8.0) ** 2, "d": [0, 1, 1, 1, 0, 1, 0, 1], "y": np.sin(np.arange(8))})
DATA["f"] = pd.Categorical(list("zzaaaaaz"), ["z", "a"])


@pytest.fixture(scope="module")
def fit():
    draws = {"b_Intercept": A, "b_x": B, "b_d": C, "b_fa": A * B, "sigma": 1e-9 + 0 * A}
    return Model("y ~ x + d + f", DATA).from_draws(draws)


def test_values_are_crossed_and_the_rest_are_typical(fit):
    grid = fit.datagrid(f=["z", "a"], x=lambda x: [x.min(), x.max()])
    assert grid.to_numpy().tolist() == [["z", 0, 1], ["z", 49, 1], ["a", 0, 1], ["a", 49, 1]]
    assert fit.datagrid().to_dict("records") == [{"x": 18, "d": 1, "f": "a"}]
    copies = fit.datagrid(d=[0, 1], grid_type="counterfactual")
    assert copies[["d", "x"]].to_numpy().tolist() == [[d, x] for d in (0, 1) for x in DATA.x]
    with pytest.raises(ArgumentError, match="not a predictor"):
        fit.datagrid(X=1)


def test_marginal_means(fit):
    assert_summarises(fit.predictions("mean"), A + 18 * B + C + A * B)
    table = fit.predictions("balanced", by="f")
    assert list(table["f"]) == ["z", "a"]
    assert_summarises(table, A + 17.5 * B + C / 2 + np.outer([0, 1], A * B))


def test_counts_decide_what_is_typical_and_stay_out_of_the_grid():
    data = DATA.assign(n=[9, 1, 1, 1, 1, 1, 1, 1], lost=["none", "right"] * 4)
    fit = scattered_fit(Model("y | weights(n) + cens(lost) ~ x + f", data), 2)
    assert fit.datagrid().to_dict("records") == [{"f": "z", "x": round(140 / 16)}]
    assert len(fit.predictions("balanced")) == 2


def test_nested_groups_keep_their_own_combinations():
    data = DATA.assign(school=list("ppppqqqq"), room=list("aabbcddd"))
    fit = scattered_fit(Model("y ~ f + (1 | school / room)", data), 2)
    typical = fit.predictions("mean", group_effects="include")
    assert typical[["school", "room"]].to_numpy().tolist() == [["q", "d"]]
    assert [len(fit.predictions("balanced", re_formula=terms)) for terms in (None, "~0")] == [8, 2]


def test_only_whole_numbers_are_rounded():
    fit = scattered_fit(Model("y ~ x + half", DATA.assign(half=np.arange(8) / 2)), 2)
    assert fit.datagrid().to_dict("records") == [{"x": 18, "half": 1.75}]


def test_two_numbers_are_compared_upwards_and_two_levels_as_given(fit):
    assert_summarises(fit.avg_comparisons(variables={"x": (1, 0)}), B)
    assert_summarises(fit.avg_comparisons(variables={"f": ("a", "z")}), -A * B)


def least_squares(formula, data):
    """A fit whose one draw is a least-squares solution, which gives every estimable mean as `lm` does."""
    with warnings.catch_warnings(action="ignore", category=StanregWarning):
        model = Model(formula, data, prior=prior("normal(0, 10)"))
    design = model.responses[0].predictors["mu"].population.design
    solution = np.linalg.lstsq(design.matrix(data), data.y, rcond=None)[0]
    return model.from_draws(
        {f"b_{name}": [b] for name, b in zip(design.columns, solution, strict=True)} | {"sigma": [1]}
    )


STRAINS = pd.DataFrame({"genotype": list("AAABBC") * 4, "strain": list("pqrstu") * 4})
STRAINS["diet"] = np.repeat(["fat", "lean"], 12)
STRAINS["y"] = np.sin(np.arange(24)) + np.arange(24) % 6


@pytest.mark.parametrize("formula", ["y ~ genotype + strain + diet", "y ~ diet + genotype / strain"])
def test_marginal_means_average_the_nested_cells_that_exist(formula):
    fit = least_squares(formula, STRAINS)
    assert len(fit.datagrid(grid_type="balanced")) == 12
    assert list(fit.datagrid(genotype="B", diet="fat", grid_type="balanced")["strain"]) == ["s", "t"]
    assert list(fit.datagrid(genotype=["B", "C"])["strain"]) == ["s", "u"]
    assert list(fit.conditional_effects("genotype")["genotype"]["strain"]) == ["p", "s", "u"]
    by_genotype = STRAINS.groupby("genotype").y.mean()
    np.testing.assert_allclose(fit.predictions("balanced", by="genotype")["estimate"], by_genotype)
    # As in emmeans, each genotype counts once, however many strains it has.
    by_diet = STRAINS.groupby("diet").y.mean() - STRAINS.y.mean() + by_genotype.mean()
    for grid in ("balanced", fit.datagrid(grid_type="balanced")):
        np.testing.assert_allclose(fit.predictions(grid, by="diet")["estimate"], by_diet)


def test_an_empty_cell_is_named_if_the_model_cannot_estimate_it():
    data = STRAINS.query("not (genotype == 'C' and diet == 'lean')")
    assert least_squares("y ~ genotype + diet", data).predictions("balanced")["estimate"].notna().all()
    fit = least_squares("y ~ genotype * diet", data)
    with pytest.warns(StanregWarning, match=r"no cell \(genotype = C, diet = lean\)"):
        means = fit.predictions("balanced", by="genotype")["estimate"]
    np.testing.assert_allclose(means, [*data.groupby("genotype").y.mean()[:2], np.nan])
    with pytest.warns(StanregWarning, match="genotype = C"):
        effects = fit.comparisons("balanced", variables="diet", by="genotype")
    assert list(effects["estimate"].isna()) == [False, False, True]


def test_a_typical_choice_offers_each_alternative_at_its_own_means():
    data = pd.DataFrame({"trip": np.arange(4).repeat(2), "mode": ["bus", "car"] * 4, "cost": DATA.x})
    model = Model("y ~ cost", data.assign(y=[1, 0] * 4), choice("trip", "mode"), prior=prior("normal(0, 1)"))
    fit = model.from_draws({"b_cost": [-0.1]})
    np.testing.assert_allclose(fit.predictions("mean")["estimate"], softmax([-1.4, -2.1]))
    with pytest.raises(ArgumentError, match="one alternative at a time"):
        fit.datagrid(cost=[1, 2])


def test_long_tables_name_each_row_and_draw(fit):
    rows = fit.datagrid(x=[1, 2], d=0, f="z").assign(note=["p", "q"])
    for method, name in [
        (fit.epred_draws, ".epred"),
        (fit.linpred_draws, ".linpred"),
        (fit.predicted_draws, ".prediction"),
    ]:
        table = method(rows, ndraws=7, seed=1)
        assert list(table) == ["x", "d", "f", "note", ".row", ".draw", name]
        assert list(table[".row"]) == list(table["x"]) == [1] * 7 + [2] * 7
        np.testing.assert_allclose(
            table[name], A[table[".draw"] - 1] + B[table[".draw"] - 1] * table["x"], atol=1e-7
        )


def test_long_tables_of_categories():
    model = Model("f ~ 1", DATA.assign(f=list("abcabcab")), "categorical")
    fit = model.from_draws({"b_mub_Intercept": [50, 0.0], "b_muc_Intercept": [0, 50.0]})
    table = fit.epred_draws(DATA[["x"]].head(2))
    certain = table.loc[table[".epred"] > 0.99, [".row", ".draw", ".category"]]
    assert certain.to_numpy().tolist() == [[1, 1, "b"], [1, 2, "c"], [2, 1, "b"], [2, 2, "c"]]
    assert list(fit.predicted_draws("mean")[".prediction"]) == ["b", "c"]
