"""`check()`: against classical tests, under true models, and on data whose faults are known."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import special, stats

import stanreg
from stanreg.posterior.checks.significance import holm
from tests.support import quick_fit, real_data, scattered_fit


def flagged(table):
    return dict(zip(table["check"][table["flagged"]], table["finding"][table["flagged"]], strict=True))


def known_fit(formula, data, family, **values):
    """A fit whose draws all hold the same parameters."""
    return stanreg.Model(formula, data, family).from_draws(pd.DataFrame(values, range(100)))


def test_holm_agrees_with_r():
    # p.adjust(c(0.01, 0.04, 0.03, 0.5), "holm")
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.5])), [0.04, 0.09, 0.09, 0.5])


def test_the_trend_of_three_doses_is_the_t_test_of_their_curvature():
    rng = np.random.default_rng(2)
    x = np.tile([0, 1, 2], 100)
    y = x + 0.25 * (x == 1) + rng.normal(size=300)
    table = quick_fit("y ~ x", {"x": x, "y": y}).check().set_index("check")
    # The balanced design makes the middle dose's indicator orthogonal to the line.
    t_test = stats.linregress(x == 1, y - np.polyval(np.polyfit(x, y, 1), x))
    squared = stats.chi2.isf(table.loc["trend in x", "p_alone"], 2)
    assert squared == pytest.approx((t_test.slope / t_test.stderr) ** 2, rel=0.1)


def test_true_models_are_rarely_flagged_yet_their_p_values_are_not_all_large():
    rng = np.random.default_rng(1)
    tables = []
    for _ in range(40):
        data = pd.DataFrame({"x": rng.normal(size=60), "y": rng.poisson(1.5, 60)})
        rates = rng.gamma(data.y.sum(), 1 / 60, 100)
        draws = pd.DataFrame({"b_Intercept": np.log(rates), "b_x": 0.0})
        tables.append(stanreg.Model("y ~ x", data, "poisson").from_draws(draws).check())
    assert sum(table["flagged"].any() for table in tables) <= 3
    assert 0.1 < (pd.concat(tables)["p_alone"] < 0.3).mean() < 0.35


def test_the_biochemists_articles_are_overdispersed_with_too_many_zeros():
    data = real_data("pscl", "bioChemists").sample(500, random_state=1)
    findings = flagged(quick_fit("art ~ fem + log1p(ment)", data, "poisson").check())
    assert findings["dispersion"] == "overdispersed"
    assert findings["zeros"] == "too many zeros"
    assert not flagged(quick_fit("art ~ fem + log1p(ment)", data, "negbinomial").check())


def test_the_karnofsky_score_wears_off():
    # cox.zph(coxph(Surv(time, status) ~ trt + celltype + karno + age, veteran)): karno 0.0003, trt 0.59, age 0.17.
    formula = "time | cens(1 - status) ~ trt + celltype + karno + age"
    table = quick_fit(formula, real_data("survival", "veteran"), "cox").check()
    assert flagged(table)["proportional hazards in karno"] == "the hazard ratio of karno rises over time"
    p = table.set_index("check")["p_alone"]
    assert p["proportional hazards in karno"] < 0.002
    assert min(p["proportional hazards in trt"], p["proportional hazards in age"]) > 0.1
    assert "serial correlation" not in p


def test_lake_hurons_levels_need_an_autoregression():
    data = real_data("datasets", "LakeHuron")
    shuffled = data.sample(frac=1, random_state=1)
    fit = quick_fit("value ~ time", shuffled)
    assert "serial correlation" not in flagged(fit.check())
    assert flagged(fit.check(time="time"))["serial correlation"] == "positive correlation along time"
    assert "serial correlation" in flagged(quick_fit("value ~ time", data).check())
    assert not flagged(quick_fit("value ~ time + ar(time, p = 2)", shuffled).check())


def test_rows_sorted_by_the_response_are_no_series():
    fit = scattered_fit(stanreg.Model("Days ~ Eth + Sex + Age + Lrn", real_data("MASS", "quine"), "poisson"))
    assert "serial correlation" not in fit.check()["check"].tolist()


def test_sleep_deprivation_differs_by_subject_and_the_plot_names_none():
    data = real_data("lme4", "sleepstudy")
    data["Subject"] = "id" + data["Subject"].astype(str)
    table = quick_fit("Reaction ~ Days + (1 | Subject)", data).check()
    assert {"slopes by Subject", "spread by Subject"} <= set(flagged(table))
    figure = table[table["flagged"]].plot()
    assert len(figure.axes) == table["flagged"].sum()
    assert not any("id3" in text.get_text() for text in figure.findobj(Text))
    assert "means by Subject" in flagged(quick_fit("Reaction ~ Days", data).check(group="Subject"))


def test_a_nominal_curve_is_traced_to_its_category():
    rng = np.random.default_rng(1)
    x = rng.normal(size=600)
    utilities = np.column_stack([0 * x, 0 * x, 0 * x, x**2 - 1]) + rng.gumbel(size=(600, 4))
    data = {"x": x, "y": np.array(list("abcd"))[utilities.argmax(axis=1)]}
    table = quick_fit("y ~ x", data, "categorical").check()
    assert flagged(table) == {"trend in x": "the effect of x has another shape (category d)"}
    assert table["check"].tolist() == ["trend in x", "serial correlation"]


@pytest.mark.parametrize("curve", [0, 0.5])
def test_a_curve_in_the_utility_of_choices(curve):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"trip": np.arange(1500) // 3, "x": rng.normal(size=1500)})
    utility = curve * data.x**2 - data.x + rng.gumbel(size=1500)
    data["y"] = utility == utility.groupby(data.trip).transform("max")
    assert ("trend in x" in flagged(quick_fit("y ~ x", data, stanreg.choice("trip")).check())) == bool(curve)


def test_a_table_of_counts_is_checked_as_its_observations():
    data = pd.DataFrame({"a": list("uuvv") * 2, "b": list("st") * 4, "y": [1] * 4 + [0] * 4})
    draws = {"b_Intercept": 0, "b_av": 0, "b_bt": 0}
    for counts, expected in (([50] * 8, set()), ([70, 30, 30, 70, 30, 70, 70, 30], {"interactions"})):
        fit = known_fit("y | weights(n) ~ a + b", data.assign(n=counts), "bernoulli", **draws)
        assert set(flagged(fit.check())) == expected
    with pytest.raises(stanreg.ArgumentError, match="not counts"):
        known_fit("y | weights(n) ~ a + b", data.assign(n=2.5), "bernoulli", **draws).check()


def test_a_latent_class_makes_no_serial_correlation():
    rng = np.random.default_rng(1)
    person = np.arange(600) // 10
    data = {"person": person, "y": rng.binomial(1, special.expit(rng.choice([-2, 2], 60))[person])}
    values = {"b_mu1_Intercept": -2, "b_mu2_Intercept": 2, "theta1": 0.5, "theta2": 0.5}
    by_person = known_fit("y ~ 1", data, stanreg.mixture("bernoulli", nmix=2, gr="person"), **values)
    by_row = known_fit("y ~ 1", data, stanreg.mixture("bernoulli", nmix=2), **values)
    assert not flagged(by_person.check())
    assert "serial correlation" in flagged(by_row.check())


def test_rows_that_end_at_an_event_make_no_varying_slopes():
    periods = np.random.default_rng(1).geometric(0.3, 1500)
    data = pd.DataFrame({"id": np.arange(1500).repeat(periods)})
    data["t"] = data.groupby("id").cumcount() + 1
    data["event"] = data["t"] == periods[data["id"]]
    values = {"b_Intercept": special.logit(0.3), "b_t": 0, "sd_id__Intercept": 1e-9}
    values |= {f"r_id[{level},Intercept]": 0 for level in range(1500)}
    table = known_fit("event ~ t + (1 | id)", data, "bernoulli", **values).check()
    assert table.set_index("check").loc["slopes by id", "p_alone"] > 0.05


def test_each_response_is_checked_on_its_own_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"u": rng.poisson(3, 300), "v": rng.geometric(0.25, 300) - 1, "kept": [0, 1, 1] * 100}
    )
    formula = stanreg.bf("u ~ 1") + stanreg.bf("v | subset(kept) ~ 1")
    fit = known_fit(formula, data, "poisson", b_u_Intercept=np.log(3), b_v_Intercept=np.log(3))
    assert set(flagged(fit.check())) == {"uniformity (v)", "dispersion (v)", "zeros (v)"}
    assert "dispersion" in flagged(fit.check(resp="v"))


def test_bad_arguments_are_refused():
    data = {"y": [0, 1, 2] * 5, "day": ["mon", "tue", "wed"] * 5}
    fit = known_fit("y ~ 1", data, "poisson", b_Intercept=0)
    with pytest.raises(stanreg.ArgumentError, match="'day'"):
        fit.check(group="dya")
    with pytest.raises(stanreg.DataError, match="order of time='day' is unknown"):
        fit.check(time="day")
    with pytest.raises(stanreg.ArgumentError, match="some rows"):
        fit.check().iloc[:0].plot()
    with pytest.raises(stanreg.DataError, match="at least 10 observations"):
        known_fit("y ~ 1", {"y": [0, 1]}, "poisson", b_Intercept=0).check()
