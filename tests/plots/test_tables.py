"""What a table of effects draws."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from stanreg import ArgumentError, Model, choice, cond_log, prior
from tests.support import real_data, scattered_fit

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.normal(size=30), "z": RNG.normal(size=30), "d": [0.0, 1.0] * 15})
DATA = DATA.assign(y=RNG.normal(size=30), g=list("abc") * 10, k=list("uuvww") * 6)
#: Its median is 1, and its 95% interval runs from 0.05 to 1.95.
SLOPE = np.linspace(0, 2, 201)


@pytest.fixture(scope="module")
def line():
    draws = {"b_Intercept": 0 * SLOPE, "b_x": SLOPE, "b_z": 0 * SLOPE, "b_d": -2 * SLOPE, "sigma": 1 + SLOPE}
    return Model("y ~ x + z + d", DATA).from_draws(draws)


@pytest.fixture(scope="module")
def softmax():
    return scattered_fit(Model("k ~ x + z + g", DATA, "categorical", prior=prior("normal(0, 1)")))


def texts(labels):
    return [label.get_text() for label in labels]


def legends(figure):
    every = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    return [texts(legend.get_texts()) for legend in every]


def test_contrasts_are_intervals_by_term(line):
    table = line.avg_comparisons(variables=["x", "d"])
    (axes,) = table.plot().axes
    assert isinstance(table, pd.DataFrame)
    assert texts(axes.get_yticklabels()) == ["x +1", "d: 1 − 0"]
    assert axes.get_xlabel() == "Difference in y"
    null, estimates = axes.lines
    assert list(null.get_xdata()) == [0, 0]
    np.testing.assert_allclose(estimates.get_xdata(), [1, -2])
    ends = [segment[:, 0] for segment in axes.collections[0].get_segments()]
    np.testing.assert_allclose(ends, [[0.05, 1.95], [-3.9, -0.1]])


def test_a_grid_is_a_ribbon_for_each_level(line):
    figure = line.predictions(line.datagrid(x=[2, 0, 1], d=[0.0, 1.0])).plot()
    (axes,) = figure.axes
    assert (axes.get_xlabel(), axes.get_ylabel(), legends(figure)) == ("x", "y", [["0", "1"]])
    np.testing.assert_allclose([curve.get_ydata() for curve in axes.lines], [[0, 1, 2], [-2, -1, 0]])


def test_rows_that_differ_in_many_ways_are_never_joined(line):
    table = line.predictions()
    (ranked,) = table.plot().axes[0].lines
    np.testing.assert_allclose(
        np.array(ranked.get_xdata())[np.argsort(ranked.get_ydata())], -np.sort(2 * DATA.d - DATA.x)
    )
    points = table.plot(along="z").axes[0].lines
    assert {marks.get_linestyle() for marks in points} == {"None"}
    np.testing.assert_allclose(
        np.sort(np.concatenate([marks.get_xdata() for marks in points])), np.sort(DATA.z)
    )


def test_categories_share_one_legend(softmax):
    figure = softmax.avg_slopes(variables=["x", "z"], by="g").plot()
    assert [axes.get_title() for axes in figure.axes] == ["g = a", "g = b", "g = c"]
    assert legends(figure) == [["u", "v", "w"]] == legends(softmax.conditional_effects().plot())
    assert legends(softmax.conditional_effects("x")["x"].plot()) == [["u", "v", "w"]]


def test_the_line_of_no_effect_follows_the_scale(softmax):
    for options in ({"comparison": "ratio"}, {"comparison": "lnratio", "transform": "exp"}):
        assert softmax.avg_comparisons(variables="x", **options).plot().axes[0].lines[0].get_xdata()[0] == 1


def test_a_table_plots_after_pandas_has_worked_on_it(line):
    table = line.avg_slopes()
    stored = pd.read_parquet(io.BytesIO(table.to_parquet()))
    np.testing.assert_array_equal(stored["estimate"], table["estimate"])
    assert texts(table.query("term != 'z'").sort_values("estimate").plot().axes[0].get_yticklabels()) == [
        "d: 1 − 0",
        "x",
    ]
    assert legends(pd.concat([table.assign(model="A"), table.assign(model="B")]).plot()) == [["A", "B"]]
    axes = Figure().subplots()
    assert table.plot.bar(x="term", y="estimate", ax=axes) is axes and len(axes.patches) == 3
    with pytest.raises(ArgumentError, match="Did you mean 'along'"):
        table.plot(alongg="x")
    with pytest.raises(ArgumentError, match="no rows"):
        table.head(0).plot()


def test_an_interval_without_an_end_has_an_arrow(line):
    table = line.avg_slopes(variables=["x", "d"]).assign(conf_high=[np.inf, 0.0])
    arrow = table.plot().axes[0].lines[-1]
    assert (arrow.get_marker(), list(arrow.get_ydata())) == (">", [0])


def test_the_tables_of_choices_plot():
    trips = pd.DataFrame(
        {"trip": np.arange(30) // 3, "mode": ["bus", "car", "walk"] * 10, "cost": DATA.x + 3}
    )
    model = Model(
        "y ~ mode + cost",
        trips.assign(y=[1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0] * 2),
        choice("trip", "mode"),
        prior=prior("normal(0, 1)"),
    )
    fit = model.from_draws({"b_modecar": SLOPE, "b_modewalk": -SLOPE, "b_cost": 0 * SLOPE - 0.5})
    np.testing.assert_allclose(fit.wtp("cost").plot().axes[0].lines[1].get_xdata(), [2, -2])
    assert legends(fit.elasticities("cost").plot()) == [["bus", "car", "walk"]]
    shares = fit.market_shares(trips).plot()
    assert legends(shares) == [["baseline", "scenario", "change"]]
    assert [axes.get_xlabel() for axes in shares.axes] == ["Market share", "Change in market share"]
    (sweep,) = fit.price_sweep("cost", "car", [1, 2, 3]).plot().axes
    assert (sweep.get_xlabel(), sweep.get_ylabel()) == ("cost of car", "Market share")


def at_risk(figure):
    return texts(figure.axes[0].texts)[1:]


def test_the_numbers_at_risk_are_those_of_survfit():
    draws = {"b_Intercept": 5 + SLOPE, "b_factortrt2": 0 * SLOPE}
    fit = Model(
        "time | cens(1 - status) ~ factor(trt)", real_data("survival", "veteran"), "exponential"
    ).from_draws(draws)
    curves = fit.survival_curves(times=[0, 100, 200, 400], by="trt")
    # summary(survfit(Surv(time, status) ~ trt, veteran), times = c(0, 100, 200, 400))$n.risk
    assert at_risk(curves.plot()) == ["1", "69", "34", "12", "2", "2", "68", "21", "13", "4"]
    assert at_risk(curves.query("trt == 2").plot()) == ["trt = 2", "68", "21", "13", "4"]
    assert at_risk(curves.plot(at_risk=False)) == []


def test_late_entries_and_weights_count_in_the_numbers_at_risk():
    data = {"start": [0, 0, 1, 2], "stop": [1, 3, 4, 3], "lost": [0, 1, 0, 0], "n": [1, 10, 100, 200]}
    model = Model("stop | cens(lost) + trunc(lb = start) + weights(n) ~ 1", data, "exponential")
    curves = model.from_draws({"b_Intercept": SLOPE}).survival_curves("mean", times=range(5))
    assert at_risk(curves.plot()) == ["all", "11", "11", "110", "310", "100"]


def test_a_surface_fades_far_from_the_data():
    diagonal = np.linspace(0, 1, 30)
    fit = scattered_fit(Model("y ~ x + z", DATA.assign(x=diagonal, z=diagonal**1.1)))
    opacity = (
        fit.conditional_effects("x:z", surface=True, resolution=9).plot().axes[0].collections[0].get_alpha()
    )
    assert (np.diag(opacity) == 1).all() and opacity[0, -1] < 0.2 > opacity[-1, 0]


def test_a_tree_shows_its_estimates():
    model = Model("k ~ 1", DATA, cond_log(("u", ("v", "w"))))
    fit = model.from_draws(dict(zip(scattered_fit(model).variables(), ([np.log(3)], [0.0]), strict=False)))
    shown = "\n".join(texts(fit.plot_tree().axes[0].texts))
    assert "Intercept: 1.10" in shown and "u\n0.75 [0.75, 0.75]" in shown and "0.25" in shown


def test_coefficients_are_plotted_by_name_and_without_the_intercept(line, softmax):
    assert texts(line.mcmc_plot().axes[0].get_yticklabels()) == ["x", "z", "d"]
    assert texts(softmax.mcmc_plot().axes[0].get_yticklabels())[:3] == ["v: x", "v: z", "v: g [b]"]
    assert texts(line.mcmc_plot(variable="b_Intercept").axes[0].get_yticklabels()) == ["Intercept"]


@pytest.mark.parametrize("largest", [23, 37, 58])
def test_a_rootogram_has_a_tick_at_zero(largest):
    fit = Model("n ~ 1", {"n": range(largest)}, "poisson").from_draws({"b_Intercept": 1 + SLOPE})
    (axes,) = fit.pp_check("rootogram", seed=1).axes
    assert (axes.get_xticks()[0], texts(axes.get_xticklabels())[0]) == (0, "0")


def test_numbers_in_a_factor_get_a_numeric_axis_if_they_are_followed():
    fit = scattered_fit(Model("y ~ factor(month) * d", DATA.assign(month=[2, 4, 8] * 10)))
    means = fit.avg_predictions(variables=["month", "d"])
    (axes,) = means.plot(along="month").axes
    assert [line.get_xdata().tolist() for line in axes.get_lines()] == [[2, 4, 8]] * 2
