"""Ordinary inputs that break regression packages, from the formula to the answer."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanreg
from stanreg import DataError, Model, StanregError, StanregWarning, bf, prior
from tests.support import assert_stan_matches_numpy, quick_fit, scattered_fit

WEAK = prior("normal(0, 2)")
LABELS = ["Wave_One", "don't know?", "ö", "東京", "*/", "{{x}}", "<b>", "=1+1", "two\nlines", "#include x"]


@pytest.mark.parametrize(
    ("y", "success"),
    [
        ([1] * 12, "1"),
        ([True, False, True] * 4, "True"),
        (["yes", "no", "yes"] * 4, "yes"),
        ([2, 1, 2] * 4, "2"),
    ],
)
def test_bernoulli_success(y, success):
    fit = quick_fit("y ~ 1", {"y": y}, "bernoulli")
    assert f"Success: {success}" in str(fit)
    assert fit.fitted()["Estimate"].iloc[0] > 0.55
    assert set(fit.posterior_predict().ravel().tolist()) <= {*y, 0}
    assert fit.log_lik({"y": y[:1]}).mean() == pytest.approx(np.log(fit.posterior_epred()[:, 0]).mean())


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        ("poisson", [1, 2.5, 3], "'y' is 2.5 in row 'b'"),
        ("poisson", [1, 2, -1], "'y' is -1 in row 'c'"),
        ("bernoulli", [0, 1, 2], "'y' is 2 in row 'c'"),
        ("gaussian", [0, np.inf, 2], "'y' is inf in row 'b'"),
        ("gaussian", ["u", "v", "w"], "'y' holds labels"),
        ("categorical", ["u", "u", "u"], "'y' has only one category"),
        ("cumulative", [2, 2, 2], "'y' has only one category"),
        ("cumulative", ["u", "v", "w"], "ordered=True"),
    ],
)
def test_responses_outside_the_support(kind, y, message):
    with pytest.raises(DataError, match=message):
        Model("y ~ 1", pd.DataFrame({"y": y}, index=list("abc")), kind)


@pytest.mark.parametrize(
    ("formula", "data", "kind", "shape"),
    [
        ("y ~ x", {"y": list("abba"), "x": [1, 2, 3, 4]}, "categorical", (4, 2)),
        ("y ~ 1", {"y": [1, 2, 2]}, "cumulative", (3, 2)),
        ("y ~ 1", {"y": list("abc")}, "categorical", (3, 3)),
        ("y ~ x", {"y": [1.5], "x": [2]}, "gaussian", (1,)),
        ("y ~ x + (1 | g)", {"y": [3], "x": [2], "g": ["a"]}, "poisson", (1,)),
    ],
)
def test_the_smallest_models(formula, data, kind, shape):
    fit = quick_fit(formula, data, kind, prior=WEAK if "x" in data else None)
    assert fit.posterior_epred().shape == (600, *shape)
    assert np.isfinite(fit.log_lik()).all()


@pytest.mark.parametrize("kind", ["gaussian", "bernoulli", "categorical", "cumulative"])
@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_rescaled_predictors_give_the_same_posterior(sim, kind, factor, shift):
    formula = {"gaussian": "y", "bernoulli": "bin", "categorical": "mode", "cumulative": "ord"}[
        kind
    ] + " ~ x + z"
    plain, scaled = (quick_fit(formula, data, kind) for data in (sim, sim.assign(x=sim.x * factor + shift)))
    assert "short warm-up" in scaled.info.adaptation
    expected, found = plain.fitted(), scaled.fitted()
    assert (np.abs(found["Estimate"] - expected["Estimate"]) < 0.3 * expected["Est.Error"]).all()
    np.testing.assert_allclose(found["Est.Error"], expected["Est.Error"], rtol=0.25)


def test_a_response_on_a_huge_scale(sim):
    fit = quick_fit("y ~ x", sim.assign(y=1e12 + 1e6 * sim.y))
    assert fit.fixef().loc["x", "Estimate"] == pytest.approx(1e6 * np.polyfit(sim.x, sim.y, 1)[0], rel=0.02)


def test_huge_linear_predictors_do_not_overflow():
    data = {"y": [0, 1, 0, 1], "x": [-900, -900, 900, 900]}
    fit = Model("y ~ x", data, "bernoulli").from_draws({"b_Intercept": [0], "b_x": [1]})
    np.testing.assert_allclose(fit.log_lik(), [[0, -900, -900, 0]])
    fit = Model("y ~ x", data, "categorical").from_draws({"b_mu1_Intercept": [0], "b_mu1_x": [1]})
    np.testing.assert_allclose(fit.log_lik(), [[0, -900, -900, 0]])
    np.testing.assert_allclose(fit.posterior_epred()[0, :, 1], [0, 0, 1, 1])


@pytest.mark.parametrize("kind", ["bernoulli", "categorical", "cond_log_1", "cumulative", "sratio", "acat"])
def test_stan_does_not_overflow_either(kind):
    y = [0, 1, 0, 1] if kind == "bernoulli" else [1, 2, 3, 1]
    data = {"y": y * 2, "far": [900, 900, 900, -900, -900, -900, 0, 0]}
    assert_stan_matches_numpy(Model("y ~ offset(far)", data, kind), generated=())


def test_a_family_that_only_brms_has_is_not_taken_for_a_misspelling():
    with pytest.raises(StanregError, match="'gen_extreme_value' is not supported"):
        stanreg.family("gen_extreme_value")


def test_awkward_labels_stay_text():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.choice(LABELS, 200) for name in ("y", "f", "g")})
    model = Model("y ~ f + (1 | g)", data, "categorical", prior=WEAK)
    fit = scattered_fit(model)
    assert (
        set(fit.fitted().index.unique("category")) == set(fit.ranef()["g"].index.unique("g")) == set(LABELS)
    )
    assert set(fit.posterior_predict().ravel()) <= set(LABELS)
    assert len(set(fit.variables())) == len(fit.variables())
    code = "".join(line.partition("//")[0] for line in model.stancode().splitlines())
    assert not any(label in code for label in [*LABELS, "lines"])
    assert_stan_matches_numpy(model)


def test_columns_with_stans_own_names(sim):
    names = ["b", "target", "reject", "N", "lambda", "Sepal.Length", "my var", "Y", "sigma_x"]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, len(names))), columns=names).assign(
        y=sim.y, x=sim.x
    )
    model = Model(bf("y ~ " + " + ".join(f"`{name}`" for name in names), "sigma ~ x"), data)
    assert_stan_matches_numpy(model)
    assert len(set(scattered_fit(model).fixef().index)) == len(names) + 3


def test_colliding_coefficients_get_distinct_names(sim):
    data = sim.assign(var2=pd.Categorical(sim.bin), var21=sim.x)
    assert len(set(scattered_fit(Model("y ~ var2 + var21", data)).fixef().index)) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: Model("y ~ flga", d), "'flag'"),
        (lambda d: Model("y ~ x", d, "gausian"), "'gaussian'"),
        (lambda d: Model("y ~ lgo(w)", d), "'log'"),
        (lambda d: Model("bin ~ x", d, stanreg.bernoulli("probti")), "'probit'"),
        (lambda d: Model(bf("y ~ x", "sigam ~ x"), d), "'sigma'"),
        (lambda d: Model("y | wieghts(w) ~ x", d), "'weights'"),
        (lambda d: Model("mode ~ x", d, stanreg.categorical(refcat="wlak")), "'walk'"),
        (lambda d: stanreg.brm("y ~ x", d, chain=2), "'chains'"),
        (lambda d: scattered_fit(Model("y ~ x", d)).fitted(ndraw=2), "'ndraws'"),
    ],
)
def test_misspellings_get_the_nearest_name(sim, call, message):
    with pytest.raises(StanregError, match=message):
        call(sim)


class TestNewData:
    @pytest.fixture
    def fit(self, sim):
        return scattered_fit(
            Model("mode ~ poly(x, 2) + scale(z) + a + offset(w) + (x | h)", sim, "categorical")
        )

    def test_a_row_alone_is_as_among_the_others(self, fit, sim):
        row = sim.iloc[[7], ::-1].drop(columns="mode").assign(extra=pd.Timestamp("2020-01-01"))
        np.testing.assert_allclose(fit.posterior_epred(row), fit.posterior_epred()[:, [7]])
        assert fit.fitted(row).index.tolist() == [(7, "bus"), (7, "car"), (7, "walk")]

    def test_levels_match_by_label(self, fit, sim):
        for h in (sim.h.astype(float), sim.h.astype(str)):
            new = sim.assign(a=pd.Categorical(sim.a, ["mid", "low", "high", "unused"]), h=h)
            np.testing.assert_allclose(fit.log_lik(new), fit.log_lik())

    def test_unseen_levels(self, fit, sim):
        with pytest.raises(DataError, match="'huge'"):
            fit.fitted(sim.assign(a="huge"))
        with pytest.raises(DataError, match=r"'99'.*allow_new_levels"):
            fit.fitted(sim.assign(h=99))

    def test_a_missing_value_spoils_only_its_row(self, fit, sim):
        for column in ("x", "a", "h", "w"):
            new = sim.head(3).assign(**{column: sim[column].head(3).mask([False, True, False])})
            for method in (fit.posterior_epred, fit.log_lik):
                assert np.isnan(method(new)[:, 1]).all()
                np.testing.assert_allclose(method(new)[:, [0, 2]], method()[:, [0, 2]])
            assert pd.isna(fit.posterior_predict(new)).all(axis=0).tolist() == [False, True, False]

    def test_a_missing_column_is_named(self, fit, sim):
        with pytest.raises(DataError, match="'z'"):
            fit.fitted(sim.drop(columns="z"))

    def test_no_rows(self, fit, sim):
        assert fit.posterior_epred(sim.head(0)).shape == (20, 0, 3)


def test_incomplete_rows_are_dropped_and_the_index_kept(sim):
    data = sim.set_axis([f"r{k // 2}" for k in range(len(sim))]).assign(
        x=lambda d: d.x.mask(np.arange(len(d)) < 3)
    )
    before = data.copy()
    with pytest.warns(StanregWarning, match="3 in 'x'"):
        fit = scattered_fit(Model("y ~ x + (1 | g)", data))
    assert fit.fitted().index.equals(data.index[3:])
    pd.testing.assert_frame_equal(data, before)


def test_changing_the_callers_frame_later_changes_nothing(sim):
    fit = scattered_fit(Model("y ~ x + a", sim))
    before = fit.log_lik()
    sim.loc[:, ["x", "y"]] = 0.0
    np.testing.assert_array_equal(fit.log_lik(), before)


def test_column_types_do_not_matter(sim):
    import polars

    formula, data = "count ~ x * time + flag + a + (1 | h)", sim.assign(count=sim["count"].clip(upper=100))
    expected = stanreg.standata(formula, data, "poisson")
    small = data.astype({"count": "int8", "time": "int8"})
    for other in (
        data.convert_dtypes(),
        data.convert_dtypes(dtype_backend="pyarrow"),
        small,
        polars.from_pandas(data),
    ):
        np.testing.assert_equal(stanreg.standata(formula, other, "poisson"), expected)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_relabelling_change_nothing(sim, seed):
    formula, order = "mode ~ x * a + (1 | g)", np.random.default_rng(seed).permutation(len(sim))
    fit = scattered_fit(Model(formula, sim, "categorical"), seed=seed)
    shuffled = Model(formula, sim.iloc[order], "categorical").from_draws(fit.as_draws_df())
    np.testing.assert_allclose(shuffled.log_lik(), fit.log_lik()[:, order])
    renamed = sim.assign(g="k" + sim.g, mode="by " + sim["mode"])
    np.testing.assert_allclose(
        scattered_fit(Model(formula, renamed, "categorical"), seed=seed).log_lik(), fit.log_lik()
    )


def test_a_model_pickles(sim):
    model = Model(bf("ord ~ bs(z, df = 4) + cs(x) + (x | g)", "disc ~ 0 + w"), sim, "sratio", prior=WEAK)
    assert pickle.loads(pickle.dumps(model)).stancode() == model.stancode()  # noqa: S301


def test_softmax_probabilities_follow_the_closed_form():
    draws = {"b_mu10_Intercept": [0.5], "b_mu33_Intercept": [-1.0], "b_mu10_x": [2.0], "b_mu33_x": [1.0]}
    fit = Model(
        "y ~ x", {"y": [33, 2, 10] * 2, "x": [0, 1, 2, 2, 0, 1]}, "categorical", prior=WEAK
    ).from_draws(draws)
    table = fit.fitted({"x": [3]})
    assert table.index.get_level_values("category").tolist() == [2, 10, 33]
    np.testing.assert_allclose(table["Estimate"], special.softmax([0, 6.5, 2]))
    np.testing.assert_allclose(fit.posterior_linpred({"x": [3]}), [[[6.5, 2]]])


def test_a_chain_that_cannot_start_is_explained_in_the_models_terms(sim):
    message = r"(?s)mu of 'count' must be above 0 .* identity link.*Stan says"
    with pytest.raises(stanreg.SamplingError, match=message):
        quick_fit("count ~ x", sim, stanreg.poisson("identity"), prior=prior("constant(5000)"))
