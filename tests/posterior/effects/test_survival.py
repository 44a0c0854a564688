"""Survival curves, hazards, restricted means and the Kaplan–Meier overlay, against SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from stanreg import ArgumentError, FamilyError, Model, prior
from stanreg.families.builtin.weibull import Weibull
from stanreg.families.registry import families
from tests.support import scattered_fit

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"time": RNG.integers(1, 9, 30), "x": [0, 1] * 15, "lost": RNG.random(30) < 0.3})
ROWS, TIMES, MEANS = {"x": [0, 1]}, np.array([0, 1, 3, 500]), np.exp([1, 1.5])


def fitted(family, additions="", data=DATA, **dpars):
    model = Model(f"time | cens(lost){additions} ~ x", data, family)
    return model.from_draws(pd.DataFrame([{"b_Intercept": 1, "b_x": 0.5} | dpars]))


def curve(fit, kind, times=TIMES, rows=ROWS, **options):
    return (
        fit.survival_curves(rows, times=times, type=kind, **options)["estimate"]
        .to_numpy()
        .reshape(-1, len(times))
    )


def weibull(mean, shape=0.7):
    return stats.weibull_min(shape, scale=mean / special.gamma(1 + 1 / shape))


def area(sf, time):
    return integrate.quad(sf, 0, time, points=[min(time, 10)])[0]


@pytest.mark.parametrize(
    ("family", "dpars", "law"),
    [
        ("weibull", {"shape": 0.7}, weibull),
        ("exponential", {}, lambda mean: stats.expon(scale=mean)),
        ("lognormal", {"sigma": 0.8}, lambda median: stats.lognorm(0.8, scale=median)),
        ("student", {"sigma": 2, "nu": 0.8}, lambda mean: stats.t(0.8, np.log(mean), 2)),
    ],
)
def test_continuous_families(family, dpars, law):
    fit, laws = fitted(family, **dpars), [law(mean) for mean in MEANS]
    np.testing.assert_allclose(curve(fit, "survival"), [one.sf(TIMES) for one in laws])
    hazards = [np.exp(one.logpdf(TIMES[1:]) - one.logsf(TIMES[1:])) for one in laws]
    np.testing.assert_allclose(curve(fit, "hazard", TIMES[1:]), hazards)
    np.testing.assert_allclose(
        curve(fit, "rmst"), [[area(one.sf, t) for t in TIMES] for one in laws], rtol=1e-5
    )


def test_a_family_without_a_mean_is_integrated(monkeypatch):
    def refuse(*_):
        raise NotImplementedError

    monkeypatch.setattr(Weibull, "mean", refuse)
    expected = [[area(weibull(mean).sf, t) for t in (3, 1, 500)] for mean in MEANS]
    np.testing.assert_allclose(curve(fitted("weibull", shape=0.7), "rmst", [3, 1, 500]), expected, rtol=1e-5)


def test_counts():
    fit, law, times = fitted("poisson"), stats.poisson(MEANS[:, None]), np.arange(4)
    np.testing.assert_allclose(curve(fit, "survival", [0, 2.5]), law.sf([0, 2]))
    np.testing.assert_allclose(curve(fit, "hazard", times), law.pmf(times) / law.sf(times - 1))
    np.testing.assert_allclose(curve(fit, "rmst", [2.5])[:, 0], law.sf([0, 1, 2]) @ [1, 1, 0.5])
    with pytest.raises(ArgumentError, match="only at whole numbers"):
        curve(fit, "hazard", [0.5])


def test_truncation_conditions_on_entry():
    fit = fitted("exponential", " + trunc(lb = entry)", DATA.assign(entry=0.5))
    rows, mean = {"x": [0], "entry": [2]}, MEANS[0]
    np.testing.assert_allclose(curve(fit, "survival", [1, 3], rows), [[1, np.exp(-1 / mean)]])
    np.testing.assert_allclose(curve(fit, "hazard", [1, 3], rows), [[0, 1 / mean]])
    np.testing.assert_allclose(curve(fit, "rmst", [1, 3], rows), [[1, 2 + mean * (1 - np.exp(-1 / mean))]])


@pytest.mark.parametrize("bound", ["entry", "entry / 12"])
def test_a_typical_row_enters_first(bound):
    fit = fitted("exponential", f" + trunc(lb = {bound})", DATA.assign(entry=[0, 0.9] * 15))
    np.testing.assert_allclose(curve(fit, "survival", [1], fit.datagrid(x=0)), np.exp(-1 / MEANS[0]))


def test_an_average_starts_every_row_at_the_earliest_entry():
    fit = fitted("exponential", " + trunc(lb = entry)", DATA.assign(entry=0.5))
    rows = {"x": [0, 1], "entry": [1, 2]}
    alive = np.exp(-2 / MEANS)
    np.testing.assert_allclose(curve(fit, "survival", [3], rows, by=True), alive.mean())
    np.testing.assert_allclose(curve(fit, "survival", [3], rows, by="x").ravel(), alive)
    np.testing.assert_allclose(curve(fit, "rmst", [3], rows, by="x").ravel(), 1 + MEANS * (1 - alive))
    from_own_entries = np.exp(-np.array([2, 1]) / MEANS)
    np.testing.assert_allclose(curve(fit, "survival", [3], rows, by="entry").ravel(), from_own_entries)


def test_averages_and_contrasts():
    fit, alive = fitted("exponential"), np.exp(-TIMES / MEANS[:, None])
    np.testing.assert_allclose(curve(fit, "survival", rows=None, by=True)[0], alive.mean(axis=0))
    np.testing.assert_allclose(curve(fit, "hazard", by=True)[0], (1 / MEANS) @ alive / alive.sum(axis=0))
    gained = np.diff(MEANS[:, None] * (1 - alive), axis=0)
    np.testing.assert_allclose(curve(fit, "rmst", hypothesis="reference"), gained)


@pytest.mark.parametrize(
    "name", [name for name, kind in families().items() if "cens" in getattr(kind, "additions", ())]
)
def test_in_every_family_the_three_curves_agree(name):
    support = families()[name]().support
    data = DATA.assign(time=DATA.time if support.integer else DATA.time / 10)
    trials = " + trials(10)" if "trials" in families()[name].required_additions else ""
    fit = scattered_fit(
        Model(f"time | cens(lost){trials} ~ x", data, name, prior=prior("normal(0, 1)")), 1, 0.2
    )
    times = np.arange(4.0) if support.integer else np.linspace(0.5, 0.5002, 3)
    alive, hazard, mean = (curve(fit, kind, times) for kind in ("survival", "hazard", "rmst"))
    assert np.isfinite([alive, hazard, mean]).all()
    np.testing.assert_allclose(np.diff(mean) / np.diff(times), alive[:, :-1], rtol=2e-3, atol=1e-9)
    np.testing.assert_allclose(
        -np.diff(alive) / np.diff(times) / alive[:, :-1], hazard[:, 1:], rtol=2e-3, atol=1e-9
    )


def test_the_plot_has_a_curve_for_each_row():
    table = pickle.loads(pickle.dumps(fitted("exponential").survival_curves(ROWS, times=[3, 0, 1])))  # noqa: S301
    (axes,) = table.plot().axes
    np.testing.assert_allclose([line.get_ydata() for line in axes.lines], np.exp(-TIMES[:3] / MEANS[:, None]))
    assert [label.get_text() for label in axes.get_legend().get_texts()] == ["0", "1"]


def test_refusals():
    with pytest.raises(FamilyError, match="takes cens"):
        Model("lost ~ 1", DATA, "bernoulli").from_draws({"b_Intercept": [0]}).survival_curves()
    with pytest.raises(ArgumentError, match="cannot be negative"):
        curve(fitted("exponential"), "rmst", [-1])


def heights(line, times):
    return line.get_ydata()[np.searchsorted(line.get_xdata(), times, "right") - 1]


def test_the_overlay_is_kaplan_meiers():
    (axes,) = fitted("exponential").pp_check("km_overlay", seed=1).axes
    expected = stats.ecdf(stats.CensoredData.right_censored(DATA.time, DATA.lost)).sf
    np.testing.assert_allclose(
        heights(axes.lines[0], np.arange(8) + 0.5), expected.evaluate(np.arange(8) + 0.5)
    )


def test_the_overlay_counts_a_row_only_from_its_entry():
    data = pd.DataFrame({"time": [1, 3, 4, 5], "entry": [0, 0, 2, 2], "lost": [0, 0, 1, 0], "x": [0, 1] * 2})
    (axes,) = fitted("exponential", " + trunc(lb = entry)", data).pp_check("km_overlay", seed=1).axes
    np.testing.assert_allclose(heights(axes.lines[0], [2, 4.5]), [1 / 2, 1 / 3])
