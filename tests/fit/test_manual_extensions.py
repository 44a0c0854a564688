"""Every method of `Fit` on the family and the term that docs/extending.md defines, as the page has them."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg.terms import base as term_base
from tests.fit.test_every_method import Case, try_every_method
from tests.support import scattered_fit

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Rows for the page's classes, which are registered for this test alone."""
    term_base.kinds()
    monkeypatch.setattr(term_base, "_KINDS", list(term_base._KINDS))
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text())
    Path("page.py").write_text(re.sub(r"(?m)^stanreg\.brm\(.*", "", "\n".join(blocks)))
    runpy.run_path("page.py")
    numbers = np.random.default_rng(1).normal(size=(24, 3))
    return pd.DataFrame(numbers, columns=["y", "x", "z"]).assign(g=np.repeat(list("abcd"), 6))


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + z + (1 | g)", "gumbel"), ("y ~ z + wave(x) + (1 | g)", "gaussian"), ("y ~ wave(x)", "gumbel")],
)
def test_every_method_answers(formula, family, data, tmp_path, monkeypatch):
    slopes = stanreg.prior("normal(0, 1)") if "z" in formula else None
    case = Case(stanreg.Model(formula, data, family, prior=slopes), tmp_path)
    if "wave" in formula:
        case.coefficients.append("amplitude_x")
    try_every_method(case, monkeypatch)


def test_a_coefficient_without_a_label_goes_by_its_name(data):
    fit = scattered_fit(stanreg.Model("y ~ wave(x) + (1 | g)", data))
    amplitude = fit.as_draws_df()["amplitude_x"]
    assert fit.fixef().loc["amplitude_x", "Estimate"] == pytest.approx(amplitude.mean())
    assert fit.vcov().loc["amplitude_x", "amplitude_x"] == pytest.approx(amplitude.var())
    assert fit.coef()["g"].loc[("a", "amplitude_x"), "Estimate"] == pytest.approx(amplitude.mean())
