"""Curves of counting-process data, against the closed forms of a piecewise exponential time."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from stanreg import ArgumentError, DataError, Model
from stanreg.posterior.effects.episodes import _continue_each_other
from tests.support import scattered_fit

RESPONSE = "stop | cens(1 - event) + trunc(lb = start)"
PEOPLE = pd.DataFrame({"who": range(8), "x": [0, 1] * 4, "days": [1, 1.5, 3, 4, 5, 6, 7, 9]})
PATHS = PEOPLE.merge(pd.DataFrame({"start": [0, 2], "end": [2, np.inf], "late": [0, 1]}), how="cross")
SEEN = PATHS.query("days > start").assign(
    stop=lambda d: np.minimum(d.days, d.end), event=lambda d: (d.days <= d.end) * 1
)
TIMES = np.array([1, 2, 5.0])
#: The hazards before and after day 2, for x = 0 and 1.
EARLY, LATE = np.exp([[-1], [-2.0]]), np.exp([[-1], [-0.5]])
DRAW = {"b_Intercept": 1, "b_x": 1, "b_x:late": -1.5}


@pytest.fixture(scope="module")
def fit():
    return Model(f"{RESPONSE} ~ x + x:late", SEEN, "exponential").from_draws(pd.DataFrame([DRAW]))


def survival(time, frailty=1):
    return np.exp(-frailty * (EARLY * np.minimum(time, 2) + LATE * np.maximum(time - 2, 0)))


def chained(fit, kind="survival", rows=PATHS, times=TIMES, **options):
    return fit.survival_curves(rows, times, kind, id="who", **options)["estimate"].to_numpy()


def test_a_persons_rows_are_chained(fit):
    hazards = np.where(TIMES <= 2, EARLY, LATE)
    areas = np.hstack([integrate.quad_vec(survival, 0, time, points=[2])[0] for time in TIMES])
    for kind, expected in {"survival": survival(TIMES), "hazard": hazards, "rmst": areas}.items():
        np.testing.assert_allclose(chained(fit, kind, PATHS[:4]), expected.ravel(), rtol=1e-6)
        np.testing.assert_allclose(chained(fit, kind, PATHS[::-1], by="x"), expected.ravel(), rtol=1e-6)
    mixed = (hazards * survival(TIMES)).sum(axis=0) / survival(TIMES).sum(axis=0)
    np.testing.assert_allclose(chained(fit, "hazard", by=True), mixed)
    medians = [np.log(2) / EARLY[0, 0], 2 + (np.log(2) - 2 * EARLY[1, 0]) / LATE[1, 0]]
    np.testing.assert_allclose(chained(fit, "median", PATHS[:4], None), medians, rtol=5e-3)


def test_people_count_once_however_many_rows_they_have(fit):
    rows = PATHS.iloc[[0, 2, 3]]
    np.testing.assert_allclose(chained(fit, rows=rows, by=True), survival(TIMES).mean(axis=0))
    np.testing.assert_allclose(chained(fit, rows=None, times=2, by=True), survival(2).mean())


def test_a_frailty_is_shared_by_a_persons_rows():
    model = Model(f"{RESPONSE} ~ x + x:late + (1 | who)", SEEN, "exponential")
    effects = {f"r_who[{k},Intercept]": 0 for k in range(8)}
    frail = model.from_draws(pd.DataFrame([DRAW | effects | {"sd_who__Intercept": 0.8}]))
    expected = integrate.quad_vec(lambda z: stats.norm.pdf(z) * survival(TIMES, np.exp(0.8 * z)), -8, 8)[0]
    found = chained(frail, by="x", group_effects="integrate")
    np.testing.assert_allclose(found, expected.ravel(), atol=2e-3)


def test_what_would_mislead_is_refused(fit):
    for rows in (None, SEEN, fit.datagrid(x=[0, 1], grid_type="counterfactual")):
        with pytest.raises(DataError, match=r"id=.*newdata"):
            fit.survival_curves(rows, by=True)
    with pytest.raises(DataError, match="who = 0 stop at 1, and for others 'late' changes at 2"):
        chained(fit, rows=None, by=True)
    with pytest.raises(DataError, match="overlap"):
        chained(fit, rows=SEEN.assign(start=SEEN.start / 2))
    with pytest.raises(DataError, match=r"gap before 2\.5"):
        chained(fit, rows=SEEN.assign(start=SEEN.start * 1.25))
    with pytest.raises(ArgumentError, match="'late' changes within a person"):
        chained(fit, by="late")


def test_cutting_a_cox_curve_changes_nothing():
    cox = scattered_fit(Model(f"{RESPONSE} ~ x", SEEN, "cox"), count=3)
    for kind in ("survival", "hazard", "rmst"):
        whole = cox.survival_curves(PEOPLE.assign(start=0), TIMES, kind, by=True)["estimate"]
        np.testing.assert_allclose(chained(cox, kind, None, by=True), whole, rtol=1e-5)
    with pytest.raises(DataError, match="episodes"):
        cox.avg_predictions()


@pytest.mark.parametrize("size", [30, 300, 5000])
@pytest.mark.parametrize("digits", [0, 1, 6])
def test_delayed_entry_is_told_from_episodes(size, digits):
    rng = np.random.default_rng(size)
    for starts in (rng.uniform(40, 80, size), rng.uniform(0, 9, size) * (rng.random(size) < 0.2)):
        starts = starts.round(digits)
        stops = (starts + 1 + rng.exponential(6, size)).round(digits)
        censored = rng.random(size) < 0.7
        assert not _continue_each_other(starts, stops, censored)
        cuts = (starts + stops) / 2
        pieces = [(starts, cuts), (cuts, stops), (np.ones(size, bool), censored)]
        assert _continue_each_other(*(np.column_stack(pair).ravel() for pair in pieces))
