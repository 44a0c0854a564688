import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection

from stanreg import ArgumentError, Model, cond_log, prior
from tests.support import scattered_fit


def lines(figure):
    """The vertices of each set of threshold lines."""
    sets = [one for one in figure.axes[0].collections if isinstance(one, LineCollection)]
    return [np.vstack(one.get_segments()).T for one in sets]


def at(formula, data, family, **draws):
    return Model(formula, data, family).from_draws(pd.DataFrame(draws, index=[0]))


def test_a_bernoulli_boundary_follows_a_transform(sim):
    ((x, w),) = lines(
        at("bin ~ x + log(w)", sim, "bernoulli", b_Intercept=-1, b_x=1, b_logw=2).plot_boundaries()
    )
    np.testing.assert_allclose(x + 2 * np.log(w), 1, atol=1e-3)


@pytest.mark.parametrize("family", ["cumulative", "sratio", "cratio", "acat"])
def test_ordinal_boundaries_are_the_thresholds(sim, family):
    thresholds = {f"b_Intercept[{k}]": k for k in (1, 2, 3)}
    found = lines(at("o ~ x + z", sim, family, b_x=1, b_z=0.5, **thresholds).plot_boundaries())
    for threshold, (x, z) in zip((1, 2, 3), found, strict=True):
        np.testing.assert_allclose(x + 0.5 * z, threshold, atol=1e-8)


def test_tree_boundaries_are_the_nodes(sim):
    draws = {"b_Intercept": -1, "b_x": 1, "b_z": 0, "b_mub_Intercept": -3, "b_mub_x": 0, "b_mub_z": 1}
    fit = at("mode ~ x + z", sim, cond_log((("walk", "bus"), "car")), **draws)
    (x, _), (_, z) = lines(fit.plot_boundaries())
    np.testing.assert_allclose(x, 1)
    np.testing.assert_allclose(z, 3)
    places = {one.get_text(): one.get_position() for one in fit.plot_tree().axes[0].texts}
    assert sorted(["bus", "car", "walk"], key=places.get) == ["walk", "bus", "car"]
    assert places["walk"] < next(place for name, place in places.items() if "mub" in name) < places["bus"]


def test_softmax_boundaries_part_the_two_most_probable(sim):
    draws = {"b_mucar_Intercept": -1, "b_mucar_x": 1, "b_mucar_z": 0}
    draws |= {"b_muwalk_Intercept": -3, "b_muwalk_x": 0, "b_muwalk_z": 1}
    found = lines(at("mode ~ x + z", sim, "categorical", **draws).plot_boundaries())
    assert len(found) == 3
    for x, z in found:
        logits = np.sort([0 * x, x - 1, z - 3], axis=0)
        np.testing.assert_allclose(logits[2], logits[1], atol=0.02)


def test_probabilities(sim):
    fit = scattered_fit(Model("mode ~ x + a", sim, "categorical"))
    chances = fit.posterior_epred()
    heights = [bar.get_height() for bar in fit.plot_probabilities().axes[0].patches]
    np.testing.assert_allclose(heights, np.median(chances.mean(axis=1), axis=0))
    axes = fit.plot_probabilities(by="a", robust=False).axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["high", "low", "mid"]
    np.testing.assert_allclose(axes.lines[1].get_ydata()[2], chances[:, sim.a == "mid", 1].mean())
    axes = fit.plot_probabilities({"x": [0.5, 2], "a": "low"}).axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0.5", "2"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_stay_text_and_nothing_global_changes(sim):
    labels = {"bus": r"$\oops$", "car": "_hidden", "walk": "東京 don't"}
    data = pd.DataFrame({"$y^^$": sim["mode"].map(labels), "$x^^$": sim.x, "z": sim.z, "a": sim.b + "$^^$"})
    fit = scattered_fit(
        Model("`$y^^$` ~ `$x^^$` + z + a", data, "cond_log_1", prior=prior("normal(0, 1)")), count=3
    )
    settings, held = dict(mpl.rcParams.copy()), pyplot.get_fignums()
    effects = fit.conditional_effects(["a", "$x^^$:a"], resolution=3)
    surface = fit.conditional_effects("$x^^$:z", resolution=3, surface=True)
    figures = [effects.plot(points=True), fit.plot_probabilities(by="a"), fit.plot_boundaries(resolution=5)]
    for figure in figures:
        (legend,) = figure.findobj(mpl.legend.Legend)
        assert any(one.get_text().endswith("_hidden") for one in legend.get_texts())
    for figure in [*figures, fit.plot_tree(), surface.plot(points=True)]:
        figure.savefig(io.BytesIO(), dpi=20)
    assert pyplot.get_fignums() == held
    assert dict(mpl.rcParams.copy()) == settings


def test_refusals(sim):
    gaussian, binary = (
        scattered_fit(Model("bin ~ x + a", sim, family), 2) for family in ("gaussian", "bernoulli")
    )
    for method in (gaussian.plot_boundaries, gaussian.plot_probabilities):
        with pytest.raises(ArgumentError, match="outcome with categories"):
            method()
    with pytest.raises(ArgumentError, match="two different continuous"):
        binary.plot_boundaries()
    with pytest.raises(ArgumentError, match="no tree"):
        binary.plot_tree()
