"""What predictive checks draw, on fits whose predictive distribution is known."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg.plots.calibration import uniform_band
from stanreg.plots.predictive import TYPES

LABELS = ["<b>", "$a^$", "don't know?"]


def fixed(formula, data, family, count=1000, **values):
    """A fit whose draws are all the same."""
    model = stanreg.Model(formula, data, family)
    return model.from_draws(pd.DataFrame(values, index=range(count)))


def normal(**columns):
    y = np.random.default_rng(1).normal(size=100)
    data = pd.DataFrame({"y": y, "x": np.arange(100.0)} | columns)
    return fixed("y ~ x", data, "gaussian", b_Intercept=0.0, b_x=0.0, sigma=1.0)


def counts(mean=2.0, size=200):
    y = np.random.default_rng(1).poisson(mean, size)
    return fixed("y ~ 1", {"y": y}, "poisson", b_Intercept=np.log(mean))


def nominal(formula="y ~ 1", **columns):
    data = pd.DataFrame({"y": np.repeat(LABELS, [10, 20, 70])} | columns)
    return fixed(formula, data, "categorical", b_mua_Intercept=0.0, b_mudontknow_Intercept=np.log(2))


def heights(axes):
    return [bar.get_height() for bar in axes.patches]


def ticks(axes):
    return [label.get_text() for label in axes.get_xticklabels()]


def test_bars_show_counts_under_the_users_labels():
    figure = nominal().pp_check("bars", seed=1)
    figure.savefig(io.BytesIO(), dpi=30)
    (axes,) = figure.axes
    assert ticks(axes) == ["<b>", r"\$a^\$", "don't know?"]
    assert heights(axes) == [10, 20, 70]
    ends = [segment[:, 1] for segment in axes.collections[0].get_segments()]
    np.testing.assert_allclose(ends, stats.binom.ppf([0.05, 0.95], 100, [[0.25], [0.25], [0.5]]), atol=1)


def test_groups_from_newdata_get_a_panel_each_and_incomplete_rows_none():
    fit = nominal()
    table = fit.data.assign(side=["left", "right"] * 50, y=[None, *fit.data["y"][1:]])
    left, right = fit.pp_check("bars_grouped", group="side", newdata=table).axes
    assert (left.get_title(), heights(left), heights(right)) == ("side = left", [4, 10, 35], [5, 10, 35])


def test_whole_weights_repeat_rows():
    (axes,) = (
        nominal("y | weights(w) ~ 1", w=np.repeat([3, 1, 0, 2], [10, 20, 10, 60]))
        .pp_check("bars", seed=1)
        .axes
    )
    assert heights(axes) == [30, 20, 120]
    last = axes.collections[0].get_segments()[-1][:, 1]
    np.testing.assert_allclose(last, stats.binom.ppf([0.05, 0.95], 170, 0.5), atol=1.5)


def test_fractional_weights_weigh_the_data_and_the_replicates_alike():
    weights = np.repeat([3.5, 0.5, 0.25], [10, 20, 70])
    (axes,) = nominal("y | weights(w) ~ 1", w=weights).pp_check("bars", seed=1).axes
    np.testing.assert_allclose(heights(axes), [35, 10, 17.5], atol=0.01)
    # A weighted count of independent rows, each with a chance of a half.
    expected = stats.norm.interval(0.9, weights.sum() / 2, np.linalg.norm(weights) / 2)
    np.testing.assert_allclose(axes.collections[0].get_segments()[-1][:, 1], expected, atol=1)


def test_statistics_and_densities_follow_fractional_weights():
    rng = np.random.default_rng(1)
    y = rng.normal(size=200)
    weights = np.exp(y / 2)
    fit = fixed("y | weights(w) ~ 1", {"y": y, "w": weights}, "gaussian", 50, b_Intercept=0.0, sigma=1.0)
    for stat, expected in {"mean": np.average(y, weights=weights), "sum": weights @ y}.items():
        (axes,) = fit.pp_check("stat", stat=stat).axes
        assert axes.lines[-1].get_xdata()[0] == pytest.approx(expected, rel=0.005)
    x, density = fit.pp_check("dens_overlay", seed=1).axes[0].lines[0].get_data()
    kernel = stats.gaussian_kde(y, lambda kde: 0.9 * kde.neff**-0.2, weights)
    np.testing.assert_allclose(density, kernel(x), atol=0.02)
    with pytest.warns(stanreg.StanregWarning, match="counts once"):
        fit.pp_check("loo_pit")


def test_a_huge_table_is_thinned_in_proportion():
    fit = nominal("y | weights(w) ~ 1", w=np.repeat([3e9, 1e9, 0, 2e9], [10, 20, 10, 60]))
    (axes,) = fit.pp_check("bars", seed=1, ndraws=2).axes
    np.testing.assert_allclose(heights(axes), [30e9, 20e9, 120e9], rtol=1e-4)


def test_counts_of_choices_repeat_whole_situations():
    table = {"s": [7, 9, 7, 9], "y": [1, 0, 0, 1], "x": [1, 1, 0, 0], "w": [30, 10, 30, 10]}
    (axes,) = (
        fixed("y | weights(w) ~ x", table, stanreg.choice(situation="s"), b_x=0.0)
        .pp_check("bars", seed=1)
        .axes
    )
    assert heights(axes) == [30, 10]
    np.testing.assert_allclose(axes.collections[0].get_segments()[0][:, 1], [15, 25], atol=1.5)


def stays_in_band(fit, **options):
    (axes,) = fit.pp_check("loo_pit", seed=1, prob=0.99, **options).axes
    assert axes.get_xlabel().startswith("LOO-PIT")
    band = pd.DataFrame(axes.collections[0].get_paths()[0].vertices).groupby(0)[1]
    curve = axes.lines[0].get_ydata()
    return ((band.min() <= curve) & (curve <= band.max())).all()


def test_loo_pit_counts_every_observation_of_a_table():
    table = pd.DataFrame({"y": [0, 1], "w": [900, 100]})
    right, wrong = (
        fixed("y | weights(w) ~ 1", table, "bernoulli", b_Intercept=b) for b in (-np.log(9), -1.0)
    )
    assert stays_in_band(right)
    assert stays_in_band(right, newdata=table.assign(other=1))
    assert not stays_in_band(wrong)


@pytest.mark.parametrize("kind", ["right", "left", "interval"])
def test_a_true_model_passes_under_censoring_and_a_wrong_one_fails(kind):
    y, limit = stats.norm.ppf((np.arange(600) + 0.5) / 600), np.random.default_rng(1).normal(0.3, 1, 600)
    hidden = {"right": y > limit, "left": y < limit, "interval": limit > 0.3}[kind]
    recorded = np.where(hidden, np.floor(y) if kind == "interval" else limit, y)
    data = {"y": recorded, "c": np.where(hidden, kind, "none"), "end": recorded + 1}
    right, wrong = (
        fixed("y | cens(c, end) ~ 1", data, "gaussian", b_Intercept=b, sigma=1.0) for b in (0.0, 0.6)
    )
    assert stays_in_band(right)
    assert not stays_in_band(wrong)
    good, bad = (fit.pp_check("stat", seed=1).axes[0].lines[-1].get_xdata()[0] for fit in (right, wrong))
    assert good == pytest.approx(y.mean(), abs=0.07)
    assert bad < 0.45


def test_censored_counts_are_drawn_within_their_limits():
    data = {"y": [0, 1, 1, 2, 2], "c": ["none", "none", "right", "left", "none"]}
    (axes,) = fixed("y | cens(c) ~ 1", data, "poisson", b_Intercept=-30.0).pp_check().axes
    assert (heights(axes), list(axes.lines[0].get_ydata())) == ([2, 1, 2], [5, 0, 0])


def test_responses_on_a_bound_get_an_ecdf():
    fit = fixed("y ~ 1", {"y": [0, 0, 1.5, 2.5]}, "hurdle_gamma", b_Intercept=0.0, shape=1.0, hu=0.5)
    assert fit.pp_check().axes[0].get_ylabel() == "share at or below"


def test_two_labels_name_the_bars():
    fit = fixed("y ~ 1", {"y": ["no", "yes", "yes"]}, "bernoulli", b_Intercept=0.0)
    (axes,) = fit.pp_check("bars").axes
    assert (ticks(axes), heights(axes)) == (["no", "yes"], [1, 2])


@pytest.mark.parametrize(("alternative", "labels"), [("mode", ["bus", "car"]), (None, ["1", "2"])])
def test_choices_are_counted_by_alternative(alternative, labels):
    data = pd.DataFrame({"who": np.arange(8) // 2, "mode": ["bus", "car"] * 4, "x": [1, 0] * 4})
    family = stanreg.choice(situation="who", alternative=alternative)
    (axes,) = fixed("y ~ x", data.assign(y=[1, 0, *[0, 1] * 3]), family, b_x=50.0).pp_check("bars").axes
    assert (ticks(axes), heights(axes), list(axes.lines[0].get_ydata())) == (labels, [1, 3], [4, 0])


def test_columns_of_counts_are_summed():
    data = pd.DataFrame({"a": [1, 4], "b": [5, 2], "c": [0, 3], "n": [6, 9]})
    fit = fixed(
        "cbind(a, b, c) | trials(n) ~ 1", data, "multinomial", b_mub_Intercept=50.0, b_muc_Intercept=0.0
    )
    (axes,) = fit.pp_check("bars").axes
    assert (heights(axes), list(axes.lines[0].get_ydata())) == ([5, 7, 3], [0, 15, 0])


def test_rootogram_expects_poisson_counts():
    fit = counts()
    (axes,) = fit.pp_check("rootogram", seed=1).axes
    np.testing.assert_allclose(
        axes.lines[0].get_ydata()[:5] ** 2, 200 * stats.poisson.pmf(range(5), 2), rtol=0.03
    )
    np.testing.assert_allclose(np.square(heights(axes))[:5], np.bincount(fit.data["y"])[:5])


def test_replicates_far_beyond_the_data_fill_the_last_bar():
    (axes,) = fixed("y ~ 1", {"y": [0, 1, 2]}, "poisson", b_Intercept=12.0).pp_check().axes
    assert (ticks(axes)[-1], axes.lines[0].get_ydata()[-1]) == ("≥7", 3)


@pytest.mark.parametrize(
    ("fit", "height"),
    [
        (normal, "density"),
        (counts, "count"),
        (lambda: counts(30), "square root of count"),
        (lambda: counts(5000), "share at or below"),
    ],
)
def test_the_default_suits_the_response(fit, height):
    assert fit().pp_check(ndraws=5).axes[0].get_ylabel() == height


def test_ecdf_is_scipys_and_ndraws_counts_the_lines():
    fit = normal()
    (axes,) = fit.pp_check("ecdf_overlay", ndraws=7).axes
    x, share = axes.lines[0].get_xydata()[1::2].T
    np.testing.assert_allclose(share, stats.ecdf(fit.data["y"]).cdf.evaluate(x))
    assert len(axes.collections[0].get_segments()) == 7


def test_stat_places_the_data_among_replicates():
    fit = normal()
    (axes,) = fit.pp_check("stat", seed=1).axes
    assert axes.lines[0].get_xdata()[0] == pytest.approx(fit.data["y"].mean())
    chance = float(axes.texts[0].get_text().split()[-1])
    assert chance == pytest.approx(stats.norm.sf(fit.data["y"].mean(), scale=0.1), abs=0.05)
    assert fit.pp_check("stat", stat=np.ptp).axes[0].lines[0].get_xdata()[0] == np.ptp(fit.data["y"])


def test_each_bin_of_a_share_holds_equally_many_of_its_possible_values():
    fit = fixed("y ~ 1", {"y": np.arange(403) % 3}, "poisson", b_Intercept=0.0)
    (axes,) = fit.pp_check("stat", stat="prop_zero", seed=1).axes
    heights, edges, _ = axes.patches[0].get_data()
    assert heights.sum() == 1000
    assert np.ptp(np.histogram(np.arange(404) / 403, edges)[0]) == 0


def test_intervals_stand_at_x():
    (axes,) = normal(x=np.arange(100.0) * 2).pp_check("intervals", x="x", seed=1).axes
    outer = np.array(axes.collections[0].get_segments())
    np.testing.assert_array_equal(outer[:, 0, 0], np.arange(100) * 2)
    np.testing.assert_allclose(outer[..., 1].mean(axis=0), stats.norm.ppf([0.05, 0.95]), atol=0.03)


@pytest.mark.parametrize("kind", sorted(TYPES.keys() - {"calibration"}))
def test_every_type_draws_counts_by_group_with_one_row_in_a_group(kind):
    fit = counts(size=12)
    table = fit.data.assign(g=["one", *["rest"] * 11])
    figure = fit.pp_check(f"{kind}_grouped", group="g", newdata=table, ndraws=10)
    figure.savefig(io.BytesIO(), dpi=30)
    assert [axes.get_title() for axes in figure.axes] == ["g = one", "g = rest"]


def test_the_band_holds_whole_uniform_samples():
    grid, (low, high) = uniform_band(150, 0.95)
    shares = (np.random.default_rng(5).random((2000, 150, 1)) <= grid).mean(axis=1)
    assert ((shares >= low) & (shares <= high)).all(axis=1).mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (nominal, {"type": "dens_overlay"}, "'dens_overlay' needs numbers.*categorical.*Use 'bars'"),
        (nominal, {"type": "rootogram"}, "'rootogram' needs whole numbers"),
        (normal, {"type": "bars"}, "'bars' needs categories.*gaussian"),
        (normal, {"type": "dens"}, "not a valid type"),
        (normal, {"type": "stat_grouped"}, "needs group="),
        (normal, {"group": "g"}, "give the whole table as newdata"),
        (normal, {"stat": "sd"}, "takes no argument 'stat'"),
        (normal, {"ndraw": 5}, "Did you mean 'ndraws'"),
        (normal, {"type": "stat", "stat": np.sort}, "one number"),
        (normal, {"type": "loo_pit", "re_formula": "~0"}, "whole model"),
    ],
)
def test_refusals(fit, options, message):
    with pytest.raises(stanreg.ArgumentError, match=message):
        fit().pp_check(**options)


def test_a_group_need_not_be_in_the_model():
    fit = fixed("y ~ 1", {"y": [0, 1, 1], "side": list("abb")}, "poisson", b_Intercept=0.0)
    assert [axes.get_title() for axes in fit.pp_check(group="side").axes] == ["side = a", "side = b"]
