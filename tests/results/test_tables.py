"""Tables of parameters and models, read back from each format."""

import sys
from xml.etree import ElementTree

import docx
import numpy as np
import pandas as pd
import pytest

import stanreg
from tests.support import scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
ODD = r"[<b>&*_$x$|\input{f}%"
WIDE = stanreg.prior("normal(0, 5)")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    columns = {"y": rng.normal(size=30), "x": rng.normal(size=30), "k": ["a", "b", ODD] * 10}
    return pd.DataFrame(columns | {"g": list("uvwxy") * 6, "n": 2})


@pytest.fixture(scope="module")
def line(data):
    grid = np.linspace(0, 1, 201)
    draws = {"b_Intercept": grid - 0.501, "b_x": 4 * grid - 1.01, "sigma": 1 + 2 * grid}
    return stanreg.Model("y | weights(n) ~ x", data).from_draws(pd.DataFrame(draws))


@pytest.fixture(scope="module")
def softmax(data):
    return scattered_fit(
        stanreg.Model("k ~ x + (1 + x | g)", data, stanreg.categorical(refcat="a"), prior=WIDE)
    )


@pytest.fixture(scope="module")
def table(line, softmax):
    return stanreg.model_table({"1 & 2": line, "soft": softmax}, labels={"x": f"{ODD}\nx"})


def test_a_posterior_is_described_from_its_draws(line):
    found = line.describe_posterior(rope=(-0.1, 0.1), prob=0.9)
    assert found.index.tolist() == ["b_Intercept", "b_x", "sigma"]
    expected = {"median": 0.99, "conf_low": -0.81, "conf_high": 2.79, "pd": 150 / 201, "p_rope": 10 / 201}
    assert found.loc["b_x", list(expected)].to_dict() == pytest.approx(expected)
    assert found.iloc[:, 5:].equals(line.summarise_draws()[["rhat", "ess_bulk", "ess_tail"]])
    assert "p_rope" not in line.describe_posterior("sigma")


def test_cells_are_medians_with_intervals_and_only_coefficients_are_exponentiated(line):
    found = stanreg.model_table([line, line], exponentiate=[False, True], digits=1, labels={"b_x": "Dose"})
    assert found.data.to_dict("index") == {
        "Intercept": {"model1": "0.0 [-0.5, 0.5]", "model2": "1.0 [0.6, 1.6]"},
        "Dose": {"model1": "1.0 [-0.9, 2.9]", "model2": "2.7 [0.4, 18.0]"},
        "sigma": {"model1": "2.0 [1.1, 3.0]", "model2": "2.0 [1.1, 3.0]"},
        "Observations": {"model1": "60", "model2": "60"},
    }
    assert "Coefficients of model2 are exponentiated" in found.note


def test_a_softmax_has_a_column_for_each_category(softmax):
    found = stanreg.model_table(softmax)
    assert set(found.data["model1"]) == {"b", ODD} and "Reference category: a." in found.note
    assert found.data.index.tolist() == [
        *(
            "Intercept",
            "x",
            "g: sd(Intercept)",
            "g: sd(x)",
            "g: cor(Intercept,x)",
            "Observations",
            "Levels of g",
        )
    ]
    for term, name in (("x", "b_mub_x"), ("g: sd(x)", "sd_g__mub_x")):
        ends = softmax.as_draws_df()[name].quantile([0.5, 0.025, 0.975])
        assert found.data.loc[term, ("model1", "b")] == "{:.2f} [{:.2f}, {:.2f}]".format(*ends)


def test_labels_stay_text_in_html_and_word(table, tmp_path):
    page = ElementTree.fromstring(f"<p>{table._repr_html_().replace('&nbsp;', '')}</p>")
    cells = docx.Document(table.to_docx(tmp_path / "new" / "table.docx")).tables[0]._cells
    assert not page.findall(".//b")
    for texts in (set(page.itertext()), {cell.text for cell in cells}):
        assert {ODD, f"{ODD} x", "1 & 2", "0.99", "[−0.91, 2.89]"} <= texts


def test_labels_stay_text_in_latex_and_markdown(table):
    latex = r"{[}\textless{}b\textgreater{}\&{*}\_\$x\$\textbar{}\textbackslash{}input\{f\}\%"
    assert table.to_latex().count(latex) == 2 and r"1 \& 2" in table.to_latex()
    assert table.to_markdown().count(r"\[&lt;b&gt;&amp;\*\_\$x\$\|\\input{f}%") == 2
    rows = [row for row in table.to_markdown().splitlines() if row.startswith("|")]
    assert {row.count("|") - row.count(r"\|") for row in rows} == {5}


def test_a_doubtful_fit_is_named(softmax):
    with pytest.warns(stanreg.StanregWarning, match="^soft: The chains disagree"):
        stanreg.model_table({"soft": softmax})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"Sigma": "s"}}, "Did you mean 'sigma'"),
        ({"labels": {"x": "Intercept"}}, "twice"),
        ({"exponentiate": [True, False]}, "each of the 1 fits"),
        ({"digits": -1}, "digits"),
    ],
)
def test_bad_arguments_are_named(line, options, message):
    with pytest.raises(stanreg.ArgumentError, match=message):
        stanreg.model_table(line, **options)


def test_the_error_without_python_docx_says_what_to_install(table, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(ImportError, match=r"pip install 'stanreg\[docx\]'"):
        table.to_docx(tmp_path / "table.docx")
