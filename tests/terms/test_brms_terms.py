"""Names, default priors and bases against what record.R took from brms."""

import json
from pathlib import Path

import numpy as np
import pytest

from stanreg import Model
from stanreg.terms.gaussian_process import ApproximateProcess
from stanreg.terms.smooth import Smooth
from tests.terms.special import table

CASES = json.loads((Path(__file__).parent / "brms_terms.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_agrees_with_brms(case):
    model = Model(case["formula"], table(80))
    ours = model.default_prior()[["prior", "class", "coef"]].to_numpy().tolist()
    assert sorted(row for row in ours if row != ["", "simo", ""]) == sorted(case["priors"])

    if smooths := model.terms_of(Smooth):
        variances, fixed = [], []
        for term in smooths:
            sizes = [block.shape[1] for blocks in term.blocks for block in blocks]
            free, *blocks = np.hsplit(term.matrix(model.rows), np.cumsum([term.slopes.size, *sizes[:-1]]))
            variances += [np.square(block).sum() for block in blocks]
            fixed += np.sqrt(np.square(free).mean(axis=0)).tolist()
        # t2()'s scale follows its basis of the unpenalised space, which in mgcv is the solver's choice.
        tensor = "t2" in case["formula"]
        np.testing.assert_allclose(variances, case["variances"], rtol=0.15 if tensor else 1e-5)
        np.testing.assert_allclose(fixed, case["fixed"], rtol=0.8 if tensor else 1e-5)

    if case["basis"]:
        (term,) = model.terms_of(ApproximateProcess)
        points, places, _ = term.locate(model.rows.frame)
        np.testing.assert_allclose(term.frequencies.max(axis=0), case["frequencies"], rtol=1e-6)
        np.testing.assert_allclose(term.waves(points)[places[0]], case["basis"], atol=1e-7)
