"""With the same draws, equivalent forms of a random model give the same answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import stanreg
from tests.differential.models import case_ids, random_case
from tests.support import assert_stan_matches_numpy, scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
QUICK = ["student-1", "binomial-2", "sratio-0", "choice-2"]
RADIUS = 0.3
BOUNDS = ["estimate", "conf_low", "conf_high"]
#: Averages by hand are over the sampled groups.
SAMPLED = {"group_effects": "include", "seed": 1}
#: Labels that need care in names, in an order that is not the alphabet's.
AWKWARD = ["zoë's", "10", "a b", "9", "B/2", "_x"]


@pytest.fixture(scope="module", params=case_ids(*QUICK))
def pair(request):
    case = random_case(request.param)
    print(case)
    return case, scattered_fit(case.model(reformulate=False), 25, RADIUS)


@pytest.fixture
def case(pair):
    print(pair[0])
    return pair[0]


@pytest.fixture
def fit(pair):
    return pair[1]


def close(actual, expected, rtol=1e-6):
    expected = np.asarray(expected, float)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(
        np.asarray(actual, float), expected, rtol, rtol * (np.abs(expected).max() + 1e-3)
    )


def effects(fit):
    """Averaged predictions, comparisons and slopes, and every conditional effect, as one column of numbers."""
    tables = [fit.avg_predictions(seed=1), fit.avg_comparisons(seed=1), fit.avg_slopes(seed=1)]
    curves = fit.conditional_effects(resolution=3, seed=1).data["estimate__"]
    return np.concatenate([*(table[BOUNDS].to_numpy().ravel() for table in tables), curves])


def test_stan_has_the_likelihood_of_numpy(case):
    assert_stan_matches_numpy(case.model(reformulate=False), RADIUS)


@pytest.mark.parametrize("distinct", [False, True])
def test_large_data_get_the_same_likelihood_from_a_faster_program(case, distinct):
    # Integrated effects have no likelihood to compare; test_posteriors.py samples them.
    if case.serial or case.uses("gp") or (case.family.name == "gaussian" and case.uses("g")):
        pytest.skip("these rows cannot be repeated, or their effects are integrated out")
    large = case.take(np.resize(np.unique(case.observations), 2100 // np.bincount(case.observations)[0]))
    if distinct:
        large = large.but(**{name: large.data[name] + np.linspace(0, 0.1, len(large.data)) for name in "zw"})
    assert_stan_matches_numpy(large.model(), RADIUS / 3, generated=())


def test_shuffled_rows(case, fit):
    order = np.random.default_rng(1).permutation(len(case.data))
    shuffled = replace(case, data=case.data.iloc[order])
    other = shuffled.model().from_draws(fit.as_draws_df())
    close(other.posterior_epred(), fit.posterior_epred()[:, order])
    close(other.log_lik(), fit.log_lik()[:, pd.unique(case.observations[order])])
    close(other.avg_slopes(seed=1)[BOUNDS].sum(), fit.avg_slopes(seed=1)[BOUNDS].sum(), 1e-4)


def test_own_rows_as_new_data(case, fit):
    expected, log_lik = fit.posterior_epred(), fit.log_lik()
    close(fit.posterior_epred(case.data), expected)
    close(fit.log_lik(case.data), log_lik)
    np.testing.assert_array_equal(fit.posterior_predict(case.data, seed=1), fit.posterior_predict(seed=1))
    for kept in [] if case.serial else [[5], [9, 2, 2, 7]]:
        rows = np.concatenate([np.flatnonzero(case.observations == one) for one in kept])
        plain = case.take(kept).data.to_dict("list")
        close(fit.posterior_epred(plain), expected[:, rows])
        close(fit.log_lik(plain), log_lik[:, kept])


def test_incomplete_rows_are_as_if_absent(case, fit):
    extra = case.take([*np.unique(case.observations), 0, 1]).data
    spoilt = next(name for name in ["z", "x", "f", "dose", "steps"] if case.uses(name))
    extra[spoilt] = extra[spoilt].where(extra.index < len(case.data))
    other = replace(case, data=extra).model().from_draws(fit.as_draws_df())
    close(other.log_lik(), fit.log_lik())
    close(other.avg_comparisons(seed=1)[BOUNDS], fit.avg_comparisons(seed=1)[BOUNDS])


def test_saved_and_loaded(fit, tmp_path):
    fit.save(tmp_path / "fit.stanreg")
    other = stanreg.load(tmp_path / "fit.stanreg")
    close(other.log_lik(), fit.log_lik(), 1e-12)
    close(other.avg_comparisons(seed=1)[BOUNDS], fit.avg_comparisons(seed=1)[BOUNDS], 1e-12)
    np.testing.assert_array_equal(other.posterior_predict(seed=1), fit.posterior_predict(seed=1))
    assert str(other) == str(fit)


def test_a_table_of_counts_is_its_rows(case, fit):
    if not case.expands:
        pytest.skip("there are no counts, or a basis depends on them")
    other = case.expanded().model().from_draws(fit.as_draws_df())
    close(other.log_lik().sum(axis=1), fit.log_lik().sum(axis=1))
    close(other.waic().estimates, fit.waic().estimates)
    close(effects(other), effects(fit), 1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1e4, 3e6), (1e-4, -0.02)])
def test_rescaled_and_shifted_predictors(case, fit, unit, origin):
    varied = [name for name in "xz" if case.uses(name)]
    # As in mgcv, the scale of a penalty follows the covariate's unit, so a smooth is only shifted.
    units = {"x": 1 if case.uses("s") or case.uses("t2") else unit, "z": unit}
    moved = case.but(x=(case.data.x + origin / unit) * units["x"], z=case.data.z * unit)
    draws = fit.as_draws_df()
    draws[draws.filter(regex=r"^b(cs)?_(.*[_:])?z($|[:\[])").columns] /= unit
    other = moved.model().from_draws(draws)
    close(other.log_lik(), fit.log_lik(), 1e-5)
    for name in varied:
        close(
            other.avg_slopes(variables=name, seed=1)[BOUNDS] * units[name],
            fit.avg_slopes(variables=name, seed=1)[BOUNDS],
            1e-3,
        )


def test_relabelled_levels(case, fit):
    def relabelled(column):
        codes = pd.Categorical(column).codes
        ordered = column.name in ("dose", "ord")
        return pd.Categorical.from_codes(codes, AWKWARD[: codes.max() + 1], ordered=ordered)

    names = ["f", "h", "dose", "g", "g2", "region", "mode"] + ["ord"] * ("tree" not in case.family.options)
    if "g / h" in str(case):
        names = [name for name in names if name not in ("g", "h")]  # Their combinations are sorted by label.
    model = case.but(**{name: relabelled(case.data[name]) for name in names if name in case.data}).model(
        reformulate=False
    )
    # The labels keep their order, so the parameters keep theirs.
    draws = fit.as_draws_df().set_axis(scattered_fit(model, 1, RADIUS).as_draws_df().columns, axis=1)
    other = model.from_draws(draws)
    close(other.log_lik(), fit.log_lik())
    # Between the data's points, the random curve of an exact process depends on its predictor's name.
    if "gp(x)" not in str(case):
        close(effects(other), effects(fit))


def test_groups_in_another_order(case, fit):
    levels = sorted(set(case.data.g), reverse=True)
    other = case.but(g=pd.Categorical(case.data.g, levels)).model().from_draws(fit.as_draws_df())
    close(other.log_lik(), fit.log_lik())


def by_hand(case, fit, options=None, **columns):
    """Draws (x categories) of the mean outcome of all cases, with some columns set."""
    data = case.data.assign(**columns)
    expected = np.moveaxis(fit.posterior_epred(data, incl_autocor=False, seed=1, **options or {}), 1, -1)
    counts = data["times"].to_numpy() if case.uses("times") else np.ones(len(data))
    return expected @ counts / (counts @ data["n"] if case.uses("trials") else counts.sum())


def test_effects_by_hand(case, fit):
    if case.family.unit:
        shares = fit.avg_predictions(ndraws=1, seed=1)
        return close(shares["estimate"].sum(), 1)

    def agrees(table, draws, rtol=1e-6):
        close(table[BOUNDS].T, np.quantile(draws.reshape(len(draws), -1), [0.5, 0.025, 0.975], axis=0), rtol)

    agrees(fit.avg_predictions(incl_autocor=False, **SAMPLED), by_hand(case, fit))
    for name in filter(case.uses, "xzw"):
        low, high = case.data[name].quantile([0.3, 0.8])
        before, after = (by_hand(case, fit, **{name: value}) for value in (low, high))
        agrees(fit.avg_comparisons(variables={name: (low, high)}, **SAMPLED), after - before)
        agrees(
            fit.avg_comparisons(variables={name: (low, high)}, comparison="ratio", **SAMPLED), after / before
        )
        before, after = (by_hand(case, fit, **{name: case.data[name] + step}) for step in (-1e-4, 1e-4))
        agrees(fit.avg_slopes(variables=name, **SAMPLED), (after - before) / 2e-4, 2e-3)
    for name, levels in {"f": ("fa", "fc"), "dose": ("mid", "top"), "steps": (0, 2)}.items():
        if case.uses(name):
            before, after = (by_hand(case, fit, **{name: level}) for level in levels)
            agrees(fit.avg_comparisons(variables={name: levels}, **SAMPLED), after - before)


def test_a_weight_of_zero_is_no_row(case, fit):
    if not case.uses("times"):
        pytest.skip("there are no weights")
    emptied = case.take([*np.unique(case.observations), 0, 1, 2]).data
    emptied.loc[len(case.data) :, "times"] = 0
    close(fit.avg_comparisons(emptied, **SAMPLED)[BOUNDS], fit.avg_comparisons(**SAMPLED)[BOUNDS])
    close(fit.log_lik(emptied).sum(axis=1), fit.log_lik().sum(axis=1))


def test_beside_another_response(case):
    if case.family.unit:
        pytest.skip("a choice model has one response")
    own = stanreg.bf(*case.formulas, family=case.family)
    second = stanreg.bf("second ~ w + (1 | p | g)", family="poisson")
    data = case.data.assign(second=np.arange(len(case.data)) % 4)
    model = stanreg.Model(stanreg.mvbf(second, own), data, reformulate=False)
    assert_stan_matches_numpy(model, RADIUS, generated=())
    both, name = scattered_fit(model, 25, RADIUS), model.responses[1].name
    close(both.log_lik(resp="second") + both.log_lik(resp=name), both.log_lik(data))
    table = both.avg_predictions(resp=name, incl_autocor=False, **SAMPLED)
    close(table["estimate"], np.median(by_hand(case, both, {"resp": name}), axis=0))


def test_as_the_parameter_of_a_curve(case, fit):
    if case.serial or case.family.unit or fit.posterior_linpred().ndim > 2 or case.uses("cs"):
        pytest.skip("a curve is one predictor, without terms of the response's own")
    terms = case.formulas[0].split(" ~ ")[1]
    formula = stanreg.bf(f"{case.left} ~ eta / 2", f"eta ~ {terms}", *case.others, nl=True)
    model = stanreg.Model(formula, case.data, case.family, prior=stanreg.prior("normal(0, 1)", nlpar="eta"))
    assert_stan_matches_numpy(model, RADIUS, generated=())
    curve = scattered_fit(model, 25, RADIUS)
    for name in filter(case.uses, "xz"):
        before, after = (by_hand(case, curve, **{name: case.data[name] + step}) for step in (-1e-4, 1e-4))
        slopes = curve.avg_slopes(variables=name, **SAMPLED)
        close(slopes["estimate"], np.median(after - before, axis=0) / 2e-4, 2e-3)
