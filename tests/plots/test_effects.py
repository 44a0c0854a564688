"""What the figures of effects draw."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from stanreg import ArgumentError, Model, choice, cond_log, prior
from tests.support import scattered_fit

RNG = np.random.default_rng(1)
LEVELS = ["poor", "fair", "good"]
DATA = pd.DataFrame(
    {"x": RNG.normal(size=30), "d": [0, 1] * 15, "kids": np.arange(30) % 5, "g": list("abc") * 10}
)
DATA = DATA.assign(y=RNG.integers(0, 4, 30), o=pd.Categorical(LEVELS * 10, LEVELS, ordered=True))
A, B = RNG.normal(size=(2, 150))


@pytest.fixture(scope="module")
def linear():
    draws = {"b_Intercept": A, "b_x": B, "b_d": 0 * A + 2, "b_kids": 0 * A, "sigma": 0 * A + 1}
    return Model("y ~ x + d + kids", DATA).from_draws(draws)


@pytest.fixture(scope="module")
def ordinal():
    draws = {"b_Intercept[1]": [-0.7], "b_Intercept[2]": [0.7], "b_x": [0.1], "b_kids": [0.0]}
    return Model("o ~ x + kids", DATA, "cumulative").from_draws(draws)


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_spaghetti_has_a_line_for_each_draw(linear):
    (lines,) = linear.conditional_effects("x", spaghetti=True, draw_ids=[2, 5]).plot().axes[0].collections
    for (x, y), k in zip((line.T for line in lines.get_segments()), (1, 4), strict=True):
        np.testing.assert_allclose(y, A[k] + B[k] * x + 1)
    many = linear.conditional_effects("x", spaghetti=True)
    assert len(many.plot().axes[0].collections[0].get_segments()) == 100
    assert many["x"].equals(linear.conditional_effects("x")["x"])


def test_a_smooths_spaghetti_and_rug():
    smooths = scattered_fit(Model("y ~ s(x, k = 4)", DATA), 3).conditional_smooths(spaghetti=True)
    (axes,) = smooths.plot(rug=True).axes
    middle = np.median([line[:, 1] for line in axes.collections[0].get_segments()], axis=0)
    np.testing.assert_allclose(middle, smooths.data["estimate__"])
    np.testing.assert_allclose(axes.lines[-1].get_xdata(), np.sort(DATA.x))


def test_an_indicator_has_two_points(linear):
    effects = linear.conditional_effects(["d", "x:d"])
    assert list(effects["d"]["d"]) == [0, 1] == list(effects["x:d"]["d"].unique())
    axes = effects.plot().axes[0]
    assert ticks(axes.xaxis) == ["0", "1"] and axes.lines[0].get_linestyle() == "None"


def test_only_repeated_values_are_jittered(linear):
    for name, moved in (("x", [False, True]), ("kids", [True, True])):
        points = linear.conditional_effects(name).plot(points=True).axes[0].collections[0].get_offsets()
        shifts = np.abs(points - DATA[[name, "y"]].to_numpy()).max(axis=0)
        assert list(shifts > 0) == moved and shifts.max() < 0.2


def test_ordered_categories_get_lighter_and_name_their_axis(ordinal):
    for figure in (ordinal.conditional_effects("x").plot(), ordinal.plot_probabilities(by="d")):
        lightness = [sum(mpl.colors.to_rgb(line.get_color())) for line in figure.axes[0].lines]
        assert len(lightness) == 3 and lightness == sorted(lightness)
        assert figure.axes[0].get_ylim()[1] < 0.5
    assert ticks(ordinal.conditional_effects("x", categorical=False).plot().axes[0].yaxis) == LEVELS


def test_plots_of_one_panel_draw_on_the_users_axes(ordinal):
    figure = Figure()
    grid = figure.subplots(4)
    tree = scattered_fit(Model("g ~ 1", DATA, cond_log(("a", ("b", "c")))), 1)
    assert ordinal.conditional_effects("x").plot(ax=grid[0]) is figure
    assert ordinal.plot_probabilities(ax=grid[1]) is figure
    assert ordinal.plot_boundaries("x", "kids", resolution=5, ax=grid[2]) is figure
    assert tree.plot_tree(ax=grid[3]) is figure
    assert all(axes.has_data() for axes in grid)
    with pytest.raises(ArgumentError, match="one panel"):
        ordinal.conditional_effects().plot(ax=grid[0])


def test_group_effects_are_sorted_and_named_by_level():
    draws = {"b_Intercept": [0.0], "sigma": [1.0], "sd_g__Intercept": [1.0]}
    draws |= {f"r_g[{level},Intercept]": [value] for level, value in zip("abc", (0.0, 1, -1), strict=True)}
    fit = Model("y ~ (1 | g)", DATA).from_draws(draws)
    (axes,) = fit.mcmc_plot(variable="r_g").axes
    assert (ticks(axes.yaxis), axes.get_title()) == (["b", "a", "c"], "Intercept by g")
    assert list(axes.lines[0].get_xdata()) == [1, 0, -1]
    assert ticks(fit.mcmc_plot(variable=["sigma", "r_g"]).axes[0].yaxis)[:2] == ["sigma", "Intercept, g = b"]
    (axes,) = fit.conditional_effects("g").plot(points=True).axes
    assert ticks(axes.xaxis) == ["c", "a", "b"]
    assert (
        list(axes.lines[0].get_xdata()) == [1, 2, 0] == list(axes.collections[0].get_offsets()[:3, 0].round())
    )


def test_an_attribute_is_swept_over_its_alternatives_own_values():
    wait = np.column_stack([np.linspace(5, 10, 6), np.zeros(6), np.linspace(30, 60, 6)]).ravel()
    data = pd.DataFrame({"trip": np.arange(6).repeat(3), "mode": ["bus", "car", "train"] * 6, "wait": wait})
    model = Model(
        "y ~ wait", data.assign(y=[1, 0, 0] * 6), choice("trip", "mode"), prior=prior("normal(0, 1)")
    )
    effects = model.from_draws({"b_wait": [-0.1]}).conditional_effects("wait")
    spans = effects["wait"].groupby("changed__")["effect1__"].agg(["min", "max"])
    assert spans.T.to_dict("list") == {"bus": [5, 10], "train": [30, 60]}
    np.testing.assert_allclose(effects.plot(rug=True).axes[1].lines[-1].get_xdata(), wait[2::3])
