import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stanreg import LimitError, Model, model_matrix
from stanreg.core import limits
from stanreg.families.custom.family import MAX_TRIALS
from stanreg.families.probit import MOST_ALTERNATIVES
from stanreg.plots.categories import MAX_GROUPS
from stanreg.plots.style import MAX_PANELS
from stanreg.posterior.effects.contrasts import MAX_PAIRWISE_ROWS
from stanreg.posterior.effects.grids import MAX_GRID_ROWS
from stanreg.posterior.effects.survival import MAX_TIMES
from stanreg.posterior.effects.tidy import MAX_LONG_CELLS
from stanreg.results.categories import _MAX_LINE_CELLS

ROOT = Path(__file__).parents[1]
#: The rows of docs/limits.md, by how each begins.
ROWS = {
    "Characters": limits.MAX_FORMULA_LENGTH,
    "Depth": limits.MAX_NESTING,
    "Terms": limits.MAX_TERMS,
    "Products": limits.MAX_EXPANSION_STEPS,
    "Values of a sequence": limits.MAX_SEQUENCE_LENGTH,
    "Columns of a design": limits.MAX_DESIGN_COLUMNS,
    "Levels of a predictor": limits.MAX_FACTOR_LEVELS,
    "Levels of an ordered": limits.MAX_BASIS_SIZE,
    "Degree": limits.MAX_DEGREE,
    "`df`": limits.MAX_BASIS_SIZE,
    "Coefficients that share": limits.MAX_CORRELATED_EFFECTS,
    "Coefficients × levels": limits.MAX_GROUP_EFFECTS,
    "Covariates": limits.MAX_SMOOTH_COVARIATES,
    "Order": limits.MAX_PENALTY_ORDER,
    "Levels of a `by=`": limits.MAX_BY_LEVELS,
    "Columns of a `t2()`": limits.MAX_TENSOR_COLUMNS,
    "Rows of one series": limits.MAX_SERIES_COVARIANCE,
    "Distinct times": limits.MAX_UNSTRUCTURED_TIMES,
    "Areas": limits.MAX_SPECTRAL_AREAS,
    "Distinct points": limits.MAX_EXACT_GP_POINTS,
    "Categories of a response": limits.MAX_CATEGORIES,
    "Components": limits.MAX_COMPONENTS,
    "Categories or alternatives": MOST_ALTERNATIVES,
    "Categories for": limits.MAX_SEARCHED_CATEGORIES,
    "Trials": MAX_TRIALS,
    "Unpacked size, in GiB": limits.MAX_FIT_BYTES / 2**30,
    "Unpacked size, as a multiple": limits.MAX_FIT_EXPANSION,
    "Unpacked size that any": limits.SMALL_FIT_BYTES / 2**20,
    "Rows of a grid": MAX_GRID_ROWS,
    "Rows that `hypothesis": MAX_PAIRWISE_ROWS,
    "Times of": MAX_TIMES,
    "Cells of the table of `epred": MAX_LONG_CELLS,
    "Panels": MAX_PANELS,
    "Rows or groups": MAX_GROUPS,
    "Grid points": _MAX_LINE_CELLS,
}


def test_the_page_states_the_codes_limits():
    stated = re.findall(r"\| ([^|]+) \| ([\d,]+) \|$", (ROOT / "docs/limits.md").read_text("utf-8"), re.M)
    for (what, number), (start, limit) in zip(stated, ROWS.items(), strict=True):
        assert what.startswith(start)
        assert number == f"{limit:,.0f}", what


def test_no_limit_is_left_off_the_page():
    listed = set(re.findall(r"limits\.([A-Z_]+)", Path(__file__).read_text("utf-8")))
    assert listed == {name for name in vars(limits) if name.isupper()}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_input_far_past_each_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    # Each thread reserves address space, so the cap would otherwise depend on the number of cores.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-m", "tests.past_limits", tmp_path]
    outcomes = json.loads(subprocess.check_output(command, cwd=ROOT, env=env))
    assert outcomes
    assert {name: said for name, said in outcomes.items() if not said.startswith("LimitError")} == {}


@pytest.mark.parametrize(
    ("limit", "attempt"),
    [
        (limits.MAX_FORMULA_LENGTH, lambda n: model_matrix("y ~ x".ljust(n), {"y": [1, 2], "x": [1, 2]})),
        (limits.MAX_CATEGORIES, lambda n: Model("y ~ 1", {"y": list(range(n)) * 2}, "cumulative")),
        (limits.MAX_DEGREE, lambda n: model_matrix(f"~ poly(x, {n})", {"x": range(200)})),
        (limits.MAX_BASIS_SIZE, lambda n: model_matrix(f"~ bs(x, df = {n})", {"x": range(1000)})),
    ],
)
def test_a_limit_itself_is_allowed(limit, attempt):
    attempt(limit)
    with pytest.raises(LimitError, match=f"{limit:,}"):
        attempt(limit + 1)
