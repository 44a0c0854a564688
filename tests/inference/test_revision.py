import pickle

import numpy as np
import pytest

import stanreg
from stanreg import Model, bf, prior
from stanreg.engine.job import Settings
from stanreg.posterior.state import FitState
from tests.support import quick_fit


@pytest.fixture
def revise(monkeypatch):
    """The model and the options that `update` would fit."""
    asked = []
    monkeypatch.setattr(
        "stanreg.fit.fit.fit_model", lambda *call: asked.append(call) or FitState(call[0], None)
    )

    def revised(model, *arguments, settings=None, **options):
        stanreg.Fit(FitState(model, None, settings=settings or Settings())).update(*arguments, **options)
        model, options = asked.pop()
        return model, {name: value for name, value in options.items() if not name.startswith("file")}

    return revised


def test_an_update_equals_the_fit_from_scratch(sim):
    first = quick_fit("y ~ x", sim, prior=prior("normal(0, 1)"), iter=1500)
    expected = quick_fit("y ~ x + z", sim, prior=prior("normal(0, 1)"), iter=1500)
    np.testing.assert_array_equal(first.update(". ~ . + z").draws.values, expected.draws.values)
    assert first.update(sample_prior="only").draws["b_x"].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (bf("y ~ x", "sigma ~ z"), "~ . + w", ["y ~ x + w", "sigma ~ z"]),
        (bf("y ~ x", "sigma ~ z"), bf(". ~ 1", "sigma ~ . + w"), ["y ~ 1", "sigma ~ z + w"]),
        (bf("y ~ x", "sigma ~ z"), bf(". ~ .", sigma=2), ["y ~ x", "sigma = 2"]),
        (bf("y ~ x", sigma=2), bf(". ~ .", "sigma ~ z"), ["y ~ x", "sigma ~ z"]),
        ("pos | weights(wt) ~ x", "log(.) ~ .", ["log(pos) | weights(wt) ~ x"]),
        (stanreg.mvbf("y ~ x", "y2 ~ z", rescor=False), ". ~ . + w", ["y ~ x + w", "y2 ~ z + w"]),
    ],
)
def test_formulas_are_merged(revise, sim, old, new, expected):
    assert revise(Model(old, sim), new)[0].formula.lines() == expected


def test_a_dot_keeps_its_columns(revise, sim):
    assert revise(Model("y ~ .", sim[["y", "x"]]), newdata=sim)[0].formula.lines() == ["y ~ x"]


def test_non_linear_parameters_leave_with_their_priors(revise, sim):
    priors = [prior("normal(0, 1)", nlpar=name) for name in ("k", "m")]
    old = Model(bf("y ~ k * x + m", "k + m ~ 1", nl=True), sim, prior=priors)
    new = revise(old, "y ~ k * x")[0]
    assert (new.formula.lines(), new.priors) == (["y ~ k * x", "k ~ 1"], priors[:1])
    assert not revise(old, "y ~ x")[0].formula.responses[0].nl


def test_priors_are_kept_dropped_and_replaced(revise, sim):
    general, own, spread = (
        prior("normal(0, 1)"),
        prior("normal(0, 2)", coef="z"),
        prior("gamma(2, 1)", "sigma"),
    )
    old = Model(bf("count ~ x + z", family="gaussian"), sim, prior=[general, own, spread])
    assert revise(old, ". ~ . - z")[0].priors == [general, spread]
    new = revise(old, family="poisson", prior=prior("normal(0, 3)"))[0]
    assert (new.response().family.name, new.priors) == ("poisson", [prior("normal(0, 3)"), own])
    with pytest.raises(stanreg.PriorError, match="matches no parameter"):
        revise(old, ". ~ . - z", prior=own)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_new_column_comes_from_the_rows_as_they_were(revise, sim):
    data = sim.assign(x=sim["x"].mask(sim.index < 5)).set_axis([0] * len(sim))
    old = Model("y ~ x", data)
    data["z"] = data["y"] = 0.0
    new = revise(old, ". ~ z")[0].data
    np.testing.assert_array_equal(new[["y", "z"]], sim[["y", "z"]][5:])


def test_a_pickle_holds_no_unused_column(revise, sim):
    pickled = pickle.dumps(Model("y ~ x", sim.assign(private="not for sharing")))
    assert b"not for sharing" not in pickled
    with pytest.raises(stanreg.DataError, match="newdata="):
        revise(pickle.loads(pickled), ". ~ . + z")  # noqa: S301


def test_settings_are_kept_unless_they_depend_on_a_change(revise, sim):
    model = Model("y ~ x", sim)
    settings = Settings(chains=2, warmup=900, seed=5, control={"adapt_delta": 0.9}, init={"b": [1]})
    assert Settings(**revise(model, settings=settings)[1]) == settings
    options = revise(model, ". ~ . + z", settings=settings, iter=500, control={"max_treedepth": 12})[1]
    assert Settings(**options) == Settings(2, 500, seed=5, control={"adapt_delta": 0.9, "max_treedepth": 12})
    for bad in ({"data": sim}, {"chain": 2}):
        with pytest.raises(stanreg.ArgumentError):
            revise(model, **bad)
