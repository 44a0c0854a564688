"""What the plots of parameters draw, against NumPy and closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg.plots.drawing import density
from stanreg.plots.mcmc import TYPES

DATA = pd.DataFrame({"y": [0.1, 1.2, 1.9, 3.3], "x": [0.0, 1, 2, 3], "z": [1.0, 0, 0, 1]})


def supplied(formula="y ~ x", size=4000, **columns):
    rng = np.random.default_rng(1)
    draws = {"b_Intercept": rng.normal(size=size), "b_x": rng.normal(2, 0.5, size)}
    draws |= {"sigma": rng.gamma(3, size=size), ".chain": np.arange(size) * 2 // size + 1}
    return stanreg.Model(formula, DATA).from_draws(pd.DataFrame(draws | columns))


def legend_of(figure):
    return [label.get_text() for label in figure.legends[0].get_texts()]


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_draws_a_constant_and_a_label_with_dollars(kind):
    fit = supplied(size=40, **{"a$^$b": 2.0})
    figure = fit.mcmc_plot(kind, variable=["sigma", "a$^$b"])
    figure.savefig(io.BytesIO(), dpi=30)
    texts = {one.get_text() for one in figure.findobj(lambda one: hasattr(one, "get_text"))}
    assert r"a\$^\$b" in texts


def test_intervals_are_quantiles():
    fit = supplied()
    (axes,) = fit.mcmc_plot(variable="sigma", prob=0.8, prob_outer=0.95).axes
    outer, inner = (lines.get_segments()[0][:, 0] for lines in axes.collections)
    np.testing.assert_allclose([*outer, *inner], np.quantile(fit.draws["sigma"], [0.025, 0.975, 0.1, 0.9]))
    assert axes.lines[0].get_xdata() == pytest.approx(np.median(fit.draws["sigma"]))


def test_several_fits_share_rows_by_name():
    fits = {"small": supplied(), "large": supplied("y ~ x + z", b_z=5.0)}
    figure = stanreg.mcmc_plot(fits, variable=["b_z", "b_x"])
    (axes,) = figure.axes
    rows = [label.get_text() for label in axes.get_yticklabels()]
    assert legend_of(figure) == ["small", "large"]
    assert [[rows[round(y)] for y in line.get_ydata()] for line in axes.lines[:2]] == [
        ["x"],
        ["z", "x"],
    ]


def test_histogram_marks_the_mode_and_hdi_of_a_gamma():
    interval, mode = supplied(size=40_000).mcmc_plot("hist", variable="sigma").axes[0].lines
    np.testing.assert_allclose(interval.get_xdata(), [0.3035, 6.4012], atol=0.1)
    assert mode.get_xdata()[0] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_density_between_limits_keeps_its_height(scale):
    grid, heights = density(np.random.default_rng(1).normal(0, scale, 50_000), (0, 3 * scale))
    np.testing.assert_allclose(heights * scale, stats.norm.pdf(grid / scale), atol=0.02)


def test_rank_shows_chains_that_disagree():
    first, second = supplied(b_x=np.arange(4000.0)).mcmc_plot("rank", variable="b_x", bins=2).axes[0].patches
    assert [first.get_data().values.tolist(), second.get_data().values.tolist()] == [[2000, 0], [0, 2000]]


def test_acf_of_a_moving_average():
    noise = np.random.default_rng(2).normal(size=4001)
    line = supplied(b_x=noise[1:] + noise[:-1]).mcmc_plot("acf", variable="b_x", lags=2).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), [1, 0.5, 0], atol=0.07)


def test_divergences_are_marked_where_they_happened():
    fit = supplied(size=40)
    fit.stats["divergent__"] = (np.arange(40) == 23).reshape(2, 20)
    marks = fit.mcmc_plot("pairs", variable="^b_", regex=True).axes[1].lines[1]
    assert marks.get_xydata().tolist() == [[fit.draws["b_Intercept"][23], fit.draws["b_x"][23]]]
    assert fit.plot("b_x").axes[1].lines[-1].get_xdata().tolist() == [4]


def test_many_parameters_are_cut_only_when_none_were_named():
    rng = np.random.default_rng(1)
    names = [f"x{k}" for k in range(120)]
    data = pd.DataFrame(rng.normal(size=(130, 121)), columns=["y", *names])
    columns = ["b_Intercept", "sigma", *(f"b_{name}" for name in names)]
    fit = stanreg.Model("y ~ .", data).from_draws(pd.DataFrame(rng.random((10, 122)), columns=columns))
    assert "first 100 of 120" in fit.mcmc_plot().get_supxlabel()
    assert len(fit.mcmc_plot(variable="^b_", regex=True).axes[0].lines[0].get_xdata()) == 121
    with pytest.raises(stanreg.LimitError, match="type='intervals'"):
        fit.mcmc_plot("trace", variable="^b_", regex=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": "histo"}, "Did you mean 'hist'"),
        ({"type": "trace", "prob": 0.9}, "takes no argument 'prob'"),
        ({"variable": "b_X"}, "Did you mean 'b_x'"),
        ({"prob": 95}, "between 0 and 1"),
        ({"prob": 0.9, "prob_outer": 0.5}, "inner interval"),
        ({"type": "hist", "bins": 0}, "whole number"),
        ({"type": "pairs", "variable": "b_x"}, "two parameters"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(stanreg.ArgumentError, match=message):
        supplied(size=20).mcmc_plot(**options)


def test_refusals_of_several_fits():
    with pytest.raises(stanreg.ArgumentError, match="shows one fit"):
        stanreg.mcmc_plot([supplied(size=20)] * 2, "trace")
    with pytest.raises(stanreg.ArgumentError, match="takes a fit"):
        stanreg.mcmc_plot({"a": 1})
