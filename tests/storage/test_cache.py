import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import ArgumentError, FileError, Model, StanregWarning, load, prior, stanvar
from tests.support import quick_fit, read_sim

SIM = read_sim().head(40)
BASE = {
    "formula": "y ~ x + b", "data": SIM, "prior": prior("normal(0, s)"), "stanvars": stanvar(5.0, "s"), "iter": 100,
}  # fmt: skip


class Sampled(Exception):
    pass


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return quick_fit(**BASE, file=tmp_path_factory.mktemp("fits") / "new" / "fit22.01")


@pytest.fixture
def no_sampling(saved, monkeypatch):
    def sample(*_):
        raise Sampled

    monkeypatch.setattr("stanreg.inference.fitting.sample", sample)


@pytest.mark.parametrize("change", [{}, {"cores": 1}, {"silent": False}, {"data": SIM.assign(z=0).copy()}])
def test_an_unchanged_fit_is_used_again(saved, no_sampling, change):
    assert saved.file.name == "fit22.01.stanreg"
    fit = quick_fit(**BASE | change, file=saved.file)
    np.testing.assert_array_equal(fit.draws.values, saved.draws.values)
    assert load(saved.file.with_suffix("")).info == saved.info


@pytest.mark.parametrize(
    "change",
    [
        {"formula": "y ~ x"},
        {"family": stanreg.gaussian(link="log")},
        {"data": SIM.assign(x=np.nextafter(SIM.x, 9))},
        {"data": SIM.set_axis(SIM.index + 1)},
        {"data": SIM.assign(b=SIM.b.replace("ctl", "a").replace("trt", "z"))},
        {"data": SIM.assign(b=pd.Categorical(SIM.b, sorted(set(SIM.b), reverse=True)))},
        {"prior": prior("normal(1, s)")},
        {"stanvars": stanvar(6.0, "s")},
        {"sample_prior": "only"},
        {"reformulate": False},
        {"iter": 102},
        {"seed": 2},
        {"init": 0},
        {"control": {"adapt_delta": 0.9}},
        {"backend": "cmdstanpy"},
        {"file_refit": "always"},
    ],
)
def test_any_change_refits_and_keeps_the_old_file_meanwhile(saved, no_sampling, change):
    before = saved.file.read_bytes()
    with pytest.raises(Sampled):
        quick_fit(**BASE | change, file=saved.file)
    assert saved.file.read_bytes() == before


def test_never_returns_the_file_and_says_that_it_differs(saved, no_sampling):
    with pytest.warns(StanregWarning) as caught:
        fit = Model("bin ~ z", SIM, "bernoulli").fit(file=saved.file, file_refit="never")
    assert "another model" in str(caught[0].message)
    assert fit.variables() == saved.variables()


def test_only_sampled_draws_are_used_again(saved, no_sampling, tmp_path):
    saved.save(tmp_path / "copy.stanreg")
    assert quick_fit(**BASE, file=tmp_path / "copy").info == saved.info
    saved.model.from_draws(saved.as_draws_df()).save(tmp_path / "copy.stanreg")
    with pytest.raises(Sampled):
        saved.model.fit(file=tmp_path / "copy")


def test_bad_places_are_found_before_sampling(saved, no_sampling):
    with pytest.raises(FileError, match="Cannot write"):
        saved.model.fit(file=saved.file / "below")
    with pytest.raises(ArgumentError, match="on_change"):
        saved.model.fit(file="fit", file_refit="onchange")
    with pytest.raises(ArgumentError, match="must be a path"):
        saved.model.fit(file=True)


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_add_criterion_updates_its_own_file_only(tmp_path):
    first = quick_fit(**BASE, file=tmp_path / "fit").add_criterion("waic")
    assert list(quick_fit(**BASE, file=tmp_path / "fit").criteria) == ["waic"]
    second = quick_fit(**BASE, file=tmp_path / "fit", seed=2)
    first.add_criterion("loo")
    assert (load(first.file).info, load(first.file).criteria) == (second.info, {})


def test_another_stan_text_or_reformulation_causes_no_refit(saved, no_sampling, monkeypatch):
    monkeypatch.setattr("jinja2.Template.render", lambda *_, **__: "// another comment")
    monkeypatch.setattr("stanreg.model.program.choose_reformulations", lambda *_, **__: [])
    assert quick_fit(**BASE, file=saved.file).info == saved.info


def test_another_default_prior_causes_a_refit(saved, no_sampling, monkeypatch):
    monkeypatch.setattr("stanreg.model.defaults.ResponseScale.prior", lambda *_: "normal(0, 77)")
    with pytest.raises(Sampled):
        quick_fit(**BASE, file=saved.file)
