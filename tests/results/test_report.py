"""The report and the notebook display, read back as HTML."""

import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

import stanreg
from tests.support import quick_fit, scattered_fit

LABELS = ["<script>alert(1)</script>", "{{x}}", '"><i>ö']


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def attributes(self, name):
        return [attrs[name] for _, attrs in self.tags if name in attrs]


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.choice(LABELS, 60), "<b>": rng.normal(size=60)})
    return quick_fit("y ~ `<b>`", data, "categorical", iter=100)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    return Page(fit.report(tmp_path_factory.mktemp("report") / "new" / "fit.html").read_text("utf-8"))


def test_labels_stay_text(fit, page):
    for one in (page, Page(fit._repr_html_()), Page(fit.summary(prob=0.9)._repr_html_())):
        assert not {tag for tag, _ in one.tags} & {"script", "b", "i"}
        assert all(label in "".join(one.texts) for label in LABELS)


def test_the_page_holds_everything_that_it_shows(page):
    assert all(link.startswith(("data:", "#")) for link in page.attributes("src") + page.attributes("href"))
    assert any(policy.startswith("default-src 'none'") for policy in page.attributes("content"))
    pictures = [imread(io.BytesIO(base64.b64decode(src.partition(",")[2]))) for src in page.attributes("src")]
    assert len(pictures) == 6
    assert all(picture.std() > 0 for picture in pictures)


def test_the_page_has_the_fits_numbers_problems_and_program(fit, page):
    assert page.attributes("id") == [
        "model",
        "estimates",
        "priors",
        "diagnostics",
        "effects",
        "checks",
        "program",
    ]
    assert fit.stancode() in page.texts
    assert all(f"{value:.2f}" in page.texts for value in fit.fixef()["Estimate"])
    assert "student_t(3, 0, 2.5)" in page.texts
    assert any("effective sample size" in text for text in page.texts)


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
def test_the_page_scores_labels(fit, page):
    assert f"{fit.score()['brier']:.3f}" in page.texts
    assert {str(count) for count in fit.confusion_matrix().to_numpy().ravel()} <= set(page.texts)


def test_the_page_has_the_checks_of_the_residuals(fit, page):
    checks = fit.check().readable()
    assert {"trend in <b>", *checks["check"], *checks["p"]} <= set(page.texts)


def test_every_interval_has_one_mass(tmp_path, monkeypatch):
    words = []
    monkeypatch.setattr(
        Figure, "savefig", lambda figure, *_, **__: words.extend(map(str, figure.findobj(Text)))
    )
    model = stanreg.Model("y ~ 1", {"y": [1, 2, 3] * 5}, "cumulative")
    words.append(
        scattered_fit(model).report(tmp_path / "fit.html").read_text("utf-8").partition("</style>")[2]
    )
    masses = re.findall(r"(\d+)%", " ".join(words))
    assert len(masses) > 5 and set(masses) == {"95"}


def test_a_figure_that_does_not_apply_gives_its_reason(tmp_path):
    fit = scattered_fit(stanreg.Model("y ~ 1", {"y": [0.3, 1.2, 2.0]}))
    page = Page(fit.report(tmp_path / "fit.html", title="<i>Mine").read_text("utf-8"))
    assert any(text.startswith("Not drawn: The model has no such predictors") for text in page.texts)
    assert "<i>Mine" in page.texts


def test_bad_arguments_leave_the_old_file(fit, tmp_path):
    old = tmp_path / "fit.html"
    old.write_text("old")
    with pytest.raises(stanreg.ArgumentError, match="seed"):
        fit.report(old, seed=-1)
    with pytest.raises(stanreg.FileError, match="Cannot write"):
        fit.report(old / "inside.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


IDS = [f"Zq{k}x" for k in range(6)]
RING = pd.DataFrame(np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0), IDS, IDS)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ('y ~ arm + s(pid, bs = "re")', "gaussian"),
        ('y ~ arm + s(x, pid, bs = "fs", k = 4)', "gaussian"),
        ('y ~ arm + s(x, by = pid, k = 4) + s(pid, bs = "re")', "gaussian"),
        (stanreg.bf("y ~ arm + x:pid + (1 | pid) + (1 | pid:arm)", "sigma ~ 0 + pid"), "gaussian"),
        ("y ~ arm + me(x, error, gr = pid) + car(W, gr = pid)", "gaussian"),
        ("rating | thres(2, gr = pid) ~ arm + (1 | pid)", "cumulative"),
    ],
)
@pytest.mark.filterwarnings("ignore:The model has no prediction")
def test_no_participant_is_named_in_the_text_or_the_pictures(formula, family, tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"pid": np.repeat(IDS, 6), "arm": ["placebo", "drug"] * 18, "rating": [1, 2, 3] * 12})
    x = np.repeat(rng.normal(size=6), 6) if "me(" in str(formula) else rng.normal(size=36)
    data = data.assign(x=x, y=rng.normal(size=36), error=0.1).set_axis(data["pid"].to_numpy())
    fit = scattered_fit(stanreg.Model(formula, data, family, data2={"W": RING}))
    drawn = []
    monkeypatch.setattr(
        Figure, "savefig", lambda figure, *_, **__: drawn.extend(map(str, figure.findobj(Text)))
    )
    page = fit.report(tmp_path / "fit.html").read_text("utf-8")
    assert not re.findall(r".{0,40}Zq\d.{0,40}", page + " ".join(drawn))
    assert "armplacebo" in page and any("'placebo'" in text for text in drawn)
