"""A saved fit holds what its model learned, so a release that learns differently gives the old answers."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest

from stanreg import FileError, Model, StanregWarning, load
from stanreg.design import levels, matrix, smooths, splines, transforms
from stanreg.engine.job import RunInfo
from stanreg.model.defaults import ResponseScale
from stanreg.storage.migrations import version1
from stanreg.storage.records import RECORDS, from_plain, to_plain
from stanreg.terms import gaussian_process, smooth
from tests.storage.test_version1 import ANSWERS, FOLDER, assert_old_answers
from tests.support import scattered_fit

pytestmark = pytest.mark.filterwarnings("error:.*not the one that was fitted", "ignore:Dropped")


def rescale_smooths(monkeypatch):
    today = smooth.mixed_basis

    def rescaled(*arguments):
        basis = today(*arguments)
        return replace(basis, blocks=[3 * block for block in basis.blocks])

    monkeypatch.setattr(smooth, "mixed_basis", rescaled)


def learn_differently(monkeypatch):
    rescale_smooths(monkeypatch)
    for module in (smooth, smooths, splines):
        monkeypatch.setattr(module, "eigen", None)
    for name, transform in transforms.TRANSFORMS.items():
        monkeypatch.setitem(transforms.TRANSFORMS, name, replace(transform, learn=None))
    for name in transforms.STATISTICS:
        monkeypatch.setitem(transforms.STATISTICS, name, None)
    monkeypatch.setattr(levels, "_collation_key", lambda text: ([-ord(char) for char in text],))
    monkeypatch.setattr(matrix, "_full_factors", None)
    monkeypatch.setattr(gaussian_process, "diameter", lambda points: 7.0)
    monkeypatch.setattr(ResponseScale, "prior", lambda *_: "normal(0, 77)")


@pytest.mark.parametrize("name", [name for name in ANSWERS if not name.startswith("family_")])
def test_a_fit_saved_today_needs_no_learning(name, tmp_path, monkeypatch):
    path = load(FOLDER / name).save(tmp_path / "fit")
    learn_differently(monkeypatch)
    assert_old_answers(load(path), name)


@pytest.mark.parametrize("name", ["t2", "t2_shared", "s_cs"])
def test_the_migration_can_keep_an_old_way_of_learning(name, monkeypatch):
    rescale_smooths(monkeypatch)
    assert_old_answers(load(FOLDER / name), name)
    monkeypatch.delitem(version1.LEARNERS, "basis")
    with pytest.raises(FileError, match="other predictors"):
        load(FOLDER / name)


def test_a_corrected_density_is_a_warning(monkeypatch):
    family = type(load(FOLDER / "family_gaussian").model.responses[0].family)
    today = family.log_density
    monkeypatch.setattr(family, "log_density", lambda self, y, p: today(self, y, p) - 0.1)
    with pytest.warns(StanregWarning, match="other log_lik"):
        fit = load(FOLDER / "family_gaussian")
    np.testing.assert_allclose(fit.posterior_epred()[1], ANSWERS["family_gaussian"]["posterior_epred own"])


def test_a_new_model_learns_nothing_from_a_loaded_one(sim):
    load(FOLDER / "missing_rows")
    fit = scattered_fit(Model("y ~ scale(holes)", sim.assign(holes=sim.z)), 4)
    draws = fit.as_draws_df()
    expected = draws.b_Intercept[0] + draws.b_scaleholes[0] * (sim.z - sim.z.mean()) / sim.z.std()
    np.testing.assert_allclose(fit.posterior_epred()[0], expected)


@pytest.mark.parametrize("name", [name for name, (kind, _) in RECORDS.items() if is_dataclass(kind)])
def test_no_field_of_a_record_is_forgotten(name):
    kind, keys = RECORDS[name]
    assert {field.name for field in fields(kind)} - {"family", "refits"} == set(keys.split())


def test_absent_keys_get_their_defaults_and_unknown_ones_are_passed_over():
    assert from_plain({"@": "run", "chains": 3, "from_a_later_release": 1}) == RunInfo(chains=3)
    assert from_plain(to_plain([RunInfo(seed=4)])) == [RunInfo(seed=4)]


def test_terms_with_like_names_keep_their_own_state(sim):
    sim = sim.head(30).assign(f=pd.Categorical(["a b", "ab"] * 15))
    for term in Model("y ~ gp(x, by = f, scale = FALSE)", sim).terms_of(gaussian_process.Process):
        np.testing.assert_array_equal(term.points[:, 0], np.sort(sim.x[term.curve :: 2]))
