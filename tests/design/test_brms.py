"""Design matrices against those that brms 2.23 made; record.R records them."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stanreg.design.matrix import Design, model_matrix
from stanreg.design.table import select
from stanreg.formula.algebra import expand
from stanreg.formula.nodes import deparse, variables
from stanreg.formula.parse import parse

HERE = Path(__file__).parent
CASES = json.loads((HERE / "brms_designs.json").read_text(encoding="utf-8"))
ODD = ["don't know?", "Wave_One", "a b", "x+y=z", "<b>", "ö", "東京", "$5 (net)", "B-1/2"]


@pytest.fixture(scope="module")
def sim():
    d = pd.read_csv(HERE.parent / "data" / "sim.csv")
    d["gap"] = pd.Categorical(d["a"], ["none", "low", "unused", "mid", "high"])
    d["ogap"] = pd.Categorical(d["o"], range(6), ordered=True)
    d["a"] = pd.Categorical(d["a"], ["low", "mid", "high"])
    d["o"] = pd.Categorical(d["o"], [1, 2, 3, 4], ordered=True)
    d["odd"] = [ODD[h - 5] for h in d["h"]]
    d["Sepal.Length"] = d["z"]
    return d


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_design_equals_brms_on_old_and_new_rows(case, sim):
    matrix = model_matrix(case["formula"], sim)
    assert list(matrix.columns) == case["columns"]
    np.testing.assert_allclose(matrix.iloc[:4], case["rows"], rtol=1e-8, atol=1e-9)

    right = parse(case["formula"]).right
    terms = expand(right)
    kept = tuple(
        term for term in terms.terms if deparse(term[0]) not in ("1 | g", "offset(w)", "offset(log(w))")
    )
    learned = Design.learn(replace(terms, terms=kept), select(sim, variables(right)))
    design = pickle.loads(pickle.dumps(learned))  # noqa: S301
    new = select(sim.iloc[:4].assign(x=[-9, 0.25, 1, 7], z=[-2, 0.5, 4, 9]), design.variables, checks=False)
    np.testing.assert_allclose(design.matrix(new), case["new"], rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(design.matrix(new.iloc[[2]]), case["new"][2:3], rtol=1e-8, atol=1e-9)
