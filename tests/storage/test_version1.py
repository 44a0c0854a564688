"""Every fit that the first release saved opens with its old answers."""

import json
import shutil

import numpy as np
import pytest

from stanreg import Model, bf, load
from stanreg.core.learned import learning
from stanreg.engine.job import Settings
from stanreg.storage.archive import VERSION
from stanreg.storage.cache import FitFile
from stanreg.storage.migrations import STEPS
from stanreg.storage.migrations.version1 import LEARNERS
from tests.data.version1.questions import questions, rows
from tests.storage.test_fits import manifest_of, repacked
from tests.support import DATA, quick_fit

FOLDER = DATA / "version1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
pytestmark = pytest.mark.filterwarnings(
    "ignore::stanreg.StanregWarning", "error:.*not the one that was fitted"
)


def assert_old_answers(fit, name):
    recorded, asked = dict(ANSWERS[name]), questions(fit)
    assert fit.variables() == recorded.pop("variables")
    assert sorted(set(fit.prior_summary()["prior"])) == recorded.pop("priors")
    for key, values in recorded.items():
        # An exact Gaussian process is drawn at new points, so its values there depend on the way of drawing.
        if not (name in ("gp", "gp_by") and key.endswith("new")):
            np.testing.assert_allclose(np.ravel(asked[key]()), values, rtol=1e-6, atol=1e-8, err_msg=key)


@pytest.mark.parametrize("name", ANSWERS)
def test_it_opens_with_its_old_answers(name):
    assert_old_answers(load(FOLDER / name), name)


def test_every_past_version_has_a_step():
    assert sorted(STEPS) == list(range(1, VERSION))


def test_the_runs_description_is_kept():
    fit = load(FOLDER / "sampled")
    assert (fit.info.warmup, fit.info.backend, fit.settings.iter) == (100, "stanli", 120)
    assert fit.reformulations == ("marginal_groups",)
    assert "2 imputed data sets" in str(load(FOLDER / "pooled").summary())


def test_file_uses_an_old_fit_again_and_can_add_to_it(tmp_path):
    path = shutil.copy(FOLDER / "sampled.stanreg", tmp_path)
    for criteria in ([], ["waic"]):
        fit = quick_fit("y ~ x + a + (1 | g)", rows(), iter=120, warmup=100, file=path)
        assert_old_answers(fit, "sampled")
        assert list(fit.criteria) == criteria
        fit.add_criterion("waic")


@pytest.mark.parametrize(
    ("name", "formula", "family", "unchanged"),
    [
        ("disc_number", bf("ord ~ x", "disc ~ 0 + z"), "cumulative", True),
        ("ordinal_codes", "codes ~ x", "cumulative", True),
        ("nonlinear_or", bf("decay ~ p * x + q * (x > 1 | z > 4)", "p + q ~ 1", nl=True), "gaussian", True),
        ("disc_cells", bf("ord ~ x", "disc ~ 0 + a", cmc=True), "cumulative", True),
        ("disc_cells", bf("ord ~ x", "disc ~ 0 + a"), "cumulative", False),
        ("ordinal_gaps", "gaps ~ x", "acat", False),
        ("blank_level", "y ~ empty + (1 | blank_g)", "gaussian", False),
    ],
)
def test_file_refits_an_old_fit_only_if_its_model_now_means_another(
    tmp_path, name, formula, family, unchanged
):
    path = tmp_path / "fit.stanreg"
    manifest = manifest_of(FOLDER / f"{name}.stanreg") | {"fingerprint": "as if it had been sampled"}
    repacked(FOLDER / f"{name}.stanreg", path, {"fit.json": json.dumps(manifest)})
    model = Model(formula, rows(), family, prior=load(path).model.priors)
    assert (FitFile(path, "on_change", model, Settings()).existing() is not None) == unchanged


def test_each_row_of_a_table_of_counts_counted_once_in_the_default_priors():
    table = {"y": [10.0, 20, 60], "x": [5.0, 1, 0], "shift": [1.0, 2, 6], "n": [1, 1, 9]}
    with learning(learners=LEARNERS):
        model = Model("y | weights(n) ~ x + offset(shift)", table)
    # The median is 20, the mean offset 3, and the MAD 1.4826 * 10.
    assert "student_t(3, 17, 14.8)" in {prior.text for prior in model.assigned.values()}
    assert model.predictors[0].population.means.tolist() == [2]
