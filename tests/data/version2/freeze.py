"""Write one topic's fits and answers: python -m tests.data.version2.freeze TOPIC, with commit ee3bcb6's stanreg.

A topic is a module beside this one. `FITS` maps each name to a function that makes the fit, and `questions(name, fit)`
maps each answer's name to a function that gives an array of numbers.
"""

import importlib
import json
import sys
from pathlib import Path

import numpy as np

from stanreg.storage.archive import VERSION

FOLDER = Path(__file__).parent


def topic_module(topic):
    return importlib.import_module(f"tests.data.version2.{topic}")


def answers_of(topic, name, fit):
    asked = topic_module(topic).questions(name, fit)
    return {
        "variables": fit.variables(),
        "priors": sorted(set(fit.prior_summary()["prior"])),
        "numbers": {key: np.ravel(ask()).astype(float).tolist() for key, ask in asked.items()},
    }


def freeze(topic):
    assert VERSION == 2, "Only the release that wrote version 2 can freeze its fits."
    answers = {}
    for name, make in topic_module(topic).FITS.items():
        fit = make()
        fit.save(FOLDER / topic / f"{name}.stanreg")
        answers[name] = answers_of(topic, name, fit)
    (FOLDER / topic / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    freeze(sys.argv[1])
