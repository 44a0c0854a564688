"""Every fit that the second release saved opens with its old answers, and keeps them when it is saved again."""

import json

import numpy as np
import pytest

from stanreg import load
from tests.data.version2.freeze import FOLDER, answers_of

ANSWERS = {path.parent.name: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*/answers.json"))}
CASES = [(topic, name) for topic, fits in ANSWERS.items() for name in fits]
pytestmark = pytest.mark.filterwarnings(
    "ignore::stanreg.StanregWarning", "error:.*not the one that was fitted"
)


def assert_old_answers(topic, name, fit):
    recorded = ANSWERS[topic][name]
    found = answers_of(topic, name, fit)
    assert found["variables"] == recorded["variables"]
    assert found["priors"] == recorded["priors"]
    for key, values in recorded["numbers"].items():
        np.testing.assert_allclose(found["numbers"][key], values, rtol=1e-6, atol=1e-8, err_msg=key)


@pytest.mark.parametrize(("topic", "name"), CASES)
def test_it_opens_with_its_old_answers(topic, name, tmp_path):
    fit = load(FOLDER / topic / name)
    assert_old_answers(topic, name, fit)
    assert_old_answers(topic, name, load(fit.save(tmp_path / "again")))
