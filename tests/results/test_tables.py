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


def test_cells_are_medians_with_intervals_and_only_coefficients_are_exponentiated(line, data):
    positive = stanreg.Model("y | weights(n) ~ x", data.assign(y=np.exp(data.y)), stanreg.gaussian("log"))
    logged = positive.from_draws(line.as_draws_df()[["b_Intercept", "b_x", "sigma"]])
    found = stanreg.model_table([logged] * 2, exponentiate=[False, True], digits=1, labels={"b_x": "Dose"})
    assert found.data.to_dict("index") == {
        "Intercept": {"model1": "0.0 [-0.5, 0.5]", "model2": "1.0 [0.6, 1.6]"},
        "Dose": {"model1": "1.0 [-0.9, 2.9]", "model2": "2.7 [0.4, 18.0]"},
        "sigma": {"model1": "2.0 [1.1, 3.0]", "model2": "2.0 [1.1, 3.0]"},
        "Coefficients": {"model1": "not exponentiated", "model2": "ratio of means"},
        "Observations": {"model1": "60", "model2": "60"},
    }
    assert "Coefficients of model2 are exponentiated" in found.note


def with_slope(data, family, low, high):
    """A fit whose slope is uniform, with its 95% interval from `low` to `high`."""
    slope = low + (high - low) * (np.linspace(0, 1, 201) - 0.025) / 0.95
    draws = pd.DataFrame({"b_Intercept": np.linspace(0, 1, 201), "b_x": slope})
    return stanreg.Model("y ~ x", data.assign(y=[0, 1] * 15), family).from_draws(draws)


@pytest.mark.parametrize(
    ("low", "high", "exponentiate", "text"),
    [
        (-0.000184, -0.000104, False, "-0.000144 [-0.000184, -0.000104]"),
        (1e-9, 3e-9, False, "2.00e-09 [1.00e-09, 3.00e-09]"),
        (100, 300, False, "200.00 [100.00, 300.00]"),
        (-0.000184, -0.000104, True, "0.999856 [0.999816, 0.999896]"),
        (-7e-6, 9e-6, True, "1.0000010 [0.9999930, 1.0000090]"),
        (-8, 8, True, "1.00 [0.00034, 2980.96]"),
        (200, 300, True, "3.75e+108 [7.23e+86, 1.94e+130]"),
    ],
)
def test_digits_follow_the_error_in_every_format(data, low, high, exponentiate, text, tmp_path):
    table = stanreg.model_table(with_slope(data, "bernoulli", low, high), exponentiate=exponentiate)
    assert table.data.loc["x", "Estimate"] == text
    estimate = text.split()[0].replace("-", "−")
    word = [cell.text for cell in docx.Document(table.to_docx(tmp_path / "t.docx")).tables[0]._cells]
    assert estimate in word and estimate in table.to_html() and estimate in table.to_markdown()
    assert estimate.replace("−", "$-$") in table.to_latex()


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(2)
    return pd.DataFrame(
        {
            "y": rng.normal(size=60),
            "t": rng.gamma(2, size=60),
            "count": rng.poisson(2, 60),
            "yes": rng.integers(2, size=60),
            "rating": rng.integers(1, 4, 60),
            "x": rng.normal(size=60),
            "age": rng.choice(["0-17", "18-24", "65+"], 60),
            "home town": rng.choice(["Aix", "St. Ives (UK)"], 60),
            "g": np.repeat(list("abcdef"), 10),
            "arm": np.repeat(["A+", "B-"], 30),
        }
    )


UNCHANGED = "not exponentiated"


@pytest.mark.parametrize(
    ("formula", "family", "ratios"),
    [
        ("y ~ x", "gaussian", {"b_x": ""}),
        ("log(t) ~ x", "gaussian", {"b_x": "ratio of geometric means"}),
        (stanreg.bf("y ~ x", "sigma ~ x"), "gaussian", {"b_x": "", "b_sigma_x": "ratio of sigma"}),
        ("yes ~ x", "bernoulli", {"b_x": "odds ratio"}),
        ("yes ~ x", stanreg.bernoulli("probit"), {"b_x": ""}),
        ("count ~ x", "negbinomial", {"b_x": "rate ratio", "shape": ""}),
        ("count ~ s(x, k = 4) + t", "poisson", {"b_t": "rate ratio"}),
        (stanreg.bf("count ~ x", "hu ~ x"), "hurdle_poisson", {"b_x": "rate ratio", "b_hu_x": "odds ratio"}),
        ("t | cens(yes) ~ x", "cox", {"b_x": "hazard ratio"}),
        ("t ~ x", "weibull", {"b_x": "time ratio"}),
        ("t | cens(yes) ~ x", "lognormal", {"b_x": "time ratio"}),
        ("t | cens(yes - 1) ~ x", "lognormal", {"b_x": "ratio of geometric means"}),
        ("t ~ x", stanreg.Gamma("log"), {"b_x": "ratio of means"}),
        ("rating ~ cs(x)", "acat", {"bcs_x[2]": "odds ratio"}),
        ("age ~ x", "categorical", {"b_mu65_x": "odds ratio"}),
        (stanreg.bf("count ~ a * x", "a ~ 1", nl=True), "poisson", {"b_a_Intercept": ""}),
        (
            stanreg.bf("t ~ x", "theta1 ~ x"),
            stanreg.mixture("gaussian", "weibull"),
            {"b_mu1_x": "", "b_mu2_x": "time ratio", "b_theta1_x": "odds ratio"},
        ),
        (
            stanreg.bf("yes ~ mi(y)", family="bernoulli") + stanreg.bf("y | mi() ~ x"),
            "gaussian",
            {"bsp_yes_miy": "odds ratio", "b_y_x": ""},
        ),
    ],
)
def test_only_log_and_logit_scales_are_exponentiated_and_each_is_named(survey, formula, family, ratios):
    fit = scattered_fit(stanreg.Model.unchecked(formula, survey, family))
    table = stanreg.model_table(fit, exponentiate=True)
    rows = table.estimates.set_index("variable")
    for variable, ratio in ratios.items():
        median = np.median(fit.draws[variable])
        assert rows.loc[variable, "estimate"] == pytest.approx(np.exp(median) if ratio else median)
        assert rows.loc[variable, "ratio"] == ratio
        assert (ratio or UNCHANGED) in table.to_markdown() or variable == "shape"


@pytest.mark.parametrize(
    ("formula", "family", "terms"),
    [
        (
            "y ~ age * `home town` + I(x^2)",
            "gaussian",
            {"b_age18M24": "age [18-24]", "b_IxE2": "I(x^2)"}
            | {"b_age65P:hometownSt.IvesUK": "age [65+]:home town [St. Ives (UK)]"},
        ),
        ("y ~ C(age, sum)", "gaussian", {"b_Cagesum2": "age [18-24 vs mean]"}),
        ("y ~ C(age, helmert)", "gaussian", {"b_Cagehelmert2": "age [(65+ vs earlier levels) / 3]"}),
        ("y ~ C(age, SAS)", "gaussian", {"b_CageSAS0M17": "age [0-17 vs 65+]"}),
        ("y ~ ordered(age)", "gaussian", {"b_orderedage.Q": "ordered(age) [quadratic]"}),
        (
            "y ~ (age | g)",
            "gaussian",
            {"sd_g__age65P": "g: sd(age [65+])", "cor_g__Intercept__age65P": "g: cor(Intercept,age [65+])"},
        ),
        (
            "y ~ (1 | gr(g, by = arm))",
            "gaussian",
            {"sd_g__Intercept:armB-": "g: sd(Intercept) for arm [B-]"},
        ),
        (
            "age ~ (1 | p | g)",
            "categorical",
            {"cor_g__mu1824_Intercept__mu65_Intercept": "g: cor(18-24: Intercept, 65+: Intercept)"},
        ),
        ("y ~ s(x, by = arm, k = 4)", "gaussian", {"sds_sxarmAP_1": "sds(s(x, by = arm, k = 4) [A+] 1)"}),
        ("y ~ gp(x, by = arm, k = 4)", "gaussian", {"sdgp_gpxarmAP": "sdgp(gp(x, by = arm, k = 4) [A+])"}),
        ("y ~ mo(rating):arm", "gaussian", {"bsp_morating:armAP": "mo(rating):arm [A+]"}),
        ("rating ~ cs(arm)", "acat", {"bcs_armBM[2]": "arm [B-][2]"}),
        ("rating | thres(gr = arm) ~ x", "cumulative", {"b_Intercept[AP,2]": "Intercept[A+,2]"}),
    ],
)
def test_levels_are_shown_as_written(survey, formula, family, terms):
    table = stanreg.model_table(scattered_fit(stanreg.Model.unchecked(formula, survey, family)))
    shown = table.estimates.set_index("variable")["term"]
    assert {variable: shown.get(variable) for variable in terms} == terms


def test_a_term_is_relabelled_by_either_spelling(survey):
    fit = scattered_fit(stanreg.Model("y ~ age + arm", survey))
    table = stanreg.model_table(fit, labels={"age [65+]": "Old", "armBM": "Placebo"})
    assert table.data.index[2:6].tolist() == ["age [18-24]", "Old", "arm [A+]", "Placebo"]
    assert "18-24" in table.to_latex()


def test_a_softmax_has_a_column_for_each_category(softmax):
    found = stanreg.model_table(softmax)
    assert set(found.data["Estimate"]) == {"b", ODD} and "Reference category: a." in found.note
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
        assert found.data.loc[term, ("Estimate", "b")] == "{:.2f} [{:.2f}, {:.2f}]".format(*ends)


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
