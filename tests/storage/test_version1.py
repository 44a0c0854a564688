"""Every fit that the first release saved opens with its old answers."""

import json

import numpy as np
import pytest

from stanreg import load
from tests.data.version1.questions import questions
from tests.support import DATA

FOLDER = DATA / "version1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")


def assert_old_answers(fit, name):
    recorded, asked = dict(ANSWERS[name]), questions(fit)
    assert fit.variables() == recorded.pop("variables")
    assert sorted(set(fit.prior_summary()["prior"])) == recorded.pop("priors")
    for key, values in recorded.items():
        # An exact Gaussian process is drawn at new points, so its values there depend on the way of drawing.
        if not (name in ("gp", "gp_by") and key.endswith("new")):
            np.testing.assert_allclose(np.ravel(asked[key]()), values, rtol=1e-6, atol=1e-8, err_msg=key)


UNMIGRATED = (
    "blank_level",
    "blank_levels",
    "blank_response",
    "nonlinear_bar",
    "disc_cells",
    "disc_cells_groups",
    "ordinal_gaps",
    "ordinal_gaps_groups",
    "choice_bar",
)


@pytest.mark.parametrize("name", ANSWERS)
def test_it_opens_with_its_old_answers(name, request):
    request.applymarker(pytest.mark.xfail(name in UNMIGRATED, reason="needs its migration", strict=True))
    assert_old_answers(load(FOLDER / name), name)
