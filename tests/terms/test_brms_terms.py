"""Names, default priors and bases against what record.R took from brms."""

import json
from pathlib import Path

import numpy as np
import pytest

from stanreg import Model
from stanreg.design import splines
from stanreg.design.eigen import null_basis
from stanreg.terms.gaussian_process import ApproximateProcess
from stanreg.terms.smooth import Smooth
from tests.terms.special import table

CASES = json.loads((Path(__file__).parent / "brms_terms.json").read_text())
SHRUNK = [case for case in CASES if "'cs'" in case["formula"]]


@pytest.mark.parametrize("case", SHRUNK, ids=lambda case: case["formula"])
def test_a_shrunk_cubic_is_one_of_mgcvs_two(case, monkeypatch):
    """There, rounding errors decide which of two unpenalised directions is shrunk more."""
    variances = []
    for order in (1, -1):
        monkeypatch.setattr(
            splines, "null_basis", lambda vectors, order=order: null_basis(vectors)[:, ::order]
        )
        model = Model(case["formula"], table(80))
        variances.append(np.square(model.terms_of(Smooth)[0].matrix(model.rows)).sum())
    assert pytest.approx(case["variances"][0], rel=1e-5) in variances


@pytest.mark.parametrize(
    "case", [case for case in CASES if case not in SHRUNK], ids=lambda case: case["formula"]
)
def test_agrees_with_brms(case):
    model = Model(case["formula"], table(80), knots=case["knots"])
    ours = model.default_prior()[["prior", "class", "coef"]].to_numpy().tolist()
    assert sorted(row for row in ours if row != ["", "simo", ""]) == sorted(case["priors"])

    if smooths := model.terms_of(Smooth):
        variances, fixed = [], []
        for term in smooths:
            sizes = [block.shape[1] for blocks in term.blocks for block in blocks]
            free, *blocks = np.hsplit(term.matrix(model.rows), np.cumsum([term.slopes.size, *sizes[:-1]]))
            variances += [np.square(block).sum() for block in blocks]
            fixed += np.sqrt(np.square(free).mean(axis=0)).tolist()
        expected = case["variances"]
        if (
            "'fs'" in case["formula"]
        ):  # In mgcv, rounding errors decide the order of the unpenalised directions.
            variances, expected = ([own[0], *sorted(own[1:])] for own in (variances, expected))
        np.testing.assert_allclose(variances, expected, rtol=1e-5)
        np.testing.assert_allclose(fixed, case["fixed"] or [], rtol=1e-5)

    if case["basis"]:
        (term,) = model.terms_of(ApproximateProcess)
        points, places, _ = term.locate(model.rows.frame)
        np.testing.assert_allclose(term.frequencies.max(axis=0), case["frequencies"], rtol=1e-6)
        np.testing.assert_allclose(term.waves(points)[places[0]], case["basis"], atol=1e-7)
