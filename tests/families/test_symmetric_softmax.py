import numpy as np
import pandas as pd
import pytest
from scipy import special

import stanreg
from stanreg import FamilyError, Model, PriorError, bf, categorical, prior
from tests.storage.test_export import run_export, stan_log_lik
from tests.support import assert_stan_matches_numpy, quick_fit, scattered_fit

SUM = categorical(refcat="sum")
TIGHT = prior("normal(0, 0.5)") + prior("normal(0, 0.5)", "Intercept")


def answers(rows=30):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=rows), np.arange(rows) % 6
    logits = np.column_stack([1 + 1.5 * x, rng.normal(size=6)[g], -x])
    shares = rng.dirichlet([2, 3, 4], rows)
    y = np.array(list("abc"))[np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)]
    data = pd.DataFrame({"x": x, "g": g, "y": y})
    data[["s1", "s2", "s3"]], data[["k1", "k2", "k3"]] = shares, rng.multinomial(9, shares)
    return data


def over_categories(fit, pattern):
    return fit.as_draws_df().filter(regex=pattern).to_numpy()


def test_the_posterior_is_that_of_exchangeable_priors():
    data, rng = answers(12), np.random.default_rng(1)
    a, b = rng.normal(0, 0.5, (2, 200_000, 3, 1))
    logits = special.log_softmax(a + b * (data.x - data.x.mean()).to_numpy(), axis=1)
    weights = special.softmax(logits[:, data.y.map("abc".index), np.arange(12)].sum(axis=1))
    fit = quick_fit("y ~ x", data, SUM, prior=TIGHT, iter=4000)
    expected = weights @ (b - b.mean(axis=1, keepdims=True))[..., 0]
    np.testing.assert_allclose(over_categories(fit, "^b_.*_x$").mean(axis=0), expected, atol=0.02)
    assert "categorical_logit_glm" in fit.stancode()


@pytest.mark.parametrize(
    ("terms", "priors"),
    [
        ("x", TIGHT),
        ("x + (1 | g)", TIGHT + prior("normal(0, 1)", "sd")),
        ("x", prior("horseshoe(3, 0.3)") + TIGHT[1:]),
    ],
)
def test_the_order_of_the_labels_changes_no_prediction(terms, priors):
    data = answers()
    fits = [
        quick_fit(
            f"y ~ {terms}", data.assign(y=pd.Categorical(data.y, list(order))), SUM, prior=priors, iter=4000
        )
        for order in ("abc", "cba")
    ]
    first, second = (fit.posterior_epred().mean(axis=0) for fit in fits)
    np.testing.assert_allclose(first, second[:, ::-1], atol=0.025)
    for pattern in ["^b_.*_x$", "^b_.*_Intercept$", *[r"^r_g.*\[2,"] * ("g" in terms)]:
        own = over_categories(fits[0], pattern)
        assert own.shape[1] == 3
        np.testing.assert_allclose(own.sum(axis=1), 0, atol=1e-12)
    assert ("standardised_effects" in fits[0].reformulations) == ("g" in terms or "horseshoe" in str(priors))


@pytest.mark.parametrize(
    ("left", "family"),
    [
        ("y", categorical),
        ("cbind(k1, k2, k3) | trials(9)", stanreg.multinomial),
        ("cbind(s1, s2, s3)", stanreg.dirichlet),
    ],
)
def test_under_flat_priors_it_is_a_reference_fit_relevelled(left, family):
    data = answers(80)
    Model(f"{left} ~ x", data, family(refcat="sum"))  # It warns of nothing.
    own = quick_fit(f"{left} ~ x", data, family(refcat="sum"), iter=2000).fixef()
    other = quick_fit(f"{left} ~ x", data, family(), iter=2000).relevel("sum").fixef()
    assert list(own.index) == list(other.index)
    assert (abs(own.Estimate - other.Estimate) < 0.2 * other["Est.Error"]).all()
    np.testing.assert_allclose(own["Est.Error"], other["Est.Error"], rtol=0.15)


@pytest.mark.parametrize("terms", ["(1 + x | g)", "(1 | i | g)"])
def test_relevel_goes_to_and_from_it_and_new_levels_follow(terms, tmp_path):
    start = scattered_fit(Model(f"y ~ x + {terms}", answers(), "categorical", prior=TIGHT), 5)
    centred = stanreg.load(start.relevel("sum").save(tmp_path / "fit.stanreg"))
    np.testing.assert_allclose(centred.log_lik(), start.log_lik())
    pd.testing.assert_frame_equal(centred.relevel("a").fixef(), start.fixef())
    one = centred.as_draws_df().iloc[[0] * 4000]
    new = centred.model.from_draws(one).posterior_linpred(
        {"x": [0], "g": [99]}, allow_new_levels=True, sample_new_levels="gaussian", seed=1
    )[:, 0]
    np.testing.assert_allclose(new.sum(axis=1), 0, atol=1e-3)
    np.testing.assert_allclose(new.std(axis=0), one.filter(regex="^sd_g.*Intercept").iloc[0], rtol=0.05)


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_it_is_refitted_relevelled_and_saved(tmp_path):
    fit = quick_fit("y ~ x + (1 | g)", answers(90), SUM)
    back = stanreg.load(fit.relevel("b").save(tmp_path / "fit.stanreg")).relevel("sum")
    pd.testing.assert_frame_equal(back.as_draws_df(), fit.as_draws_df())
    folded, left_out = fit.kfold(K=3, seed=1).pointwise["elpd_kfold"], fit.loo().pointwise["elpd_loo"]
    assert folded.sum() == pytest.approx(left_out.sum(), rel=0.2)
    assert abs(over_categories(fit.update(prior=prior("normal(0, 0.01)")), "^b_.*_x$")).max() < 0.05


@pytest.mark.parametrize("radius", [1, 900])
@pytest.mark.parametrize("left", ["y", "y | weights(g)"])
def test_the_vectorised_program_has_its_likelihood(left, radius):
    model = Model(f"{left} ~ x", answers(), SUM)
    assert "vectorised softmax" in model.stancode(tuned=True)
    assert_stan_matches_numpy(model, radius)


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_an_export_is_read_back_as_deviations(tmp_path):
    model = Model("y ~ x", answers(90), SUM)
    paths = run_export(model.export(tmp_path, ("log_lik",)), draws=60)
    fit = model.from_csv(paths)
    np.testing.assert_allclose(fit.log_lik(), stan_log_lik(paths), atol=1e-5)
    np.testing.assert_allclose(over_categories(fit, "^b_.*_x$").sum(axis=1), 0, atol=1e-12)
    with pytest.raises(PriorError, match="only their differences"):
        fit.prior_sensitivity()


def test_a_category_called_sum_wins():
    data = answers().replace({"y": {"b": "sum"}})
    assert list(scattered_fit(Model("y ~ 1", data, SUM), 2).fixef().index) == [
        "mua_Intercept",
        "muc_Intercept",
    ]


def test_what_cannot_sum_to_zero_is_refused():
    with pytest.raises(FamilyError, match="refcat='sum' does not suit"):
        Model(bf("y ~ x", "mua ~ 1"), answers(), SUM)
    with pytest.raises(PriorError, match="held to one side"):
        Model("y ~ x", answers(), SUM, prior=prior("normal(0, 1)", lb=0))
    with pytest.raises(stanreg.ImproperPosteriorError, match="separated"):
        Model("y ~ x + I(y == 'a')", answers(), SUM)
