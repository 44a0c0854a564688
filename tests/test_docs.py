"""The Python blocks of each page, run top to bottom. They run on stanli, so that no page waits for a compile."""

import re
import tomllib

import pytest

from docs.guides.checks import CHECKS
from docs.guides.pages import BLOCK, GUIDES, PICTURE, ROOT, blocks_of, run_blocks
from stanreg.engine.job import Settings

pytestmark = pytest.mark.usefixtures("coarse_integration")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDE_PAGES = sorted(GUIDES.glob("*.md"))
#: `make guides` runs the guides whole and checks their numbers. Here they have few draws, and these savings.
QUICK = {"chains": 1, "iter": 300, "warmup": 100}
SAVINGS = {
    "choices": {'"Train")': '"Train").query("id <= 30")'},
    "likert": {"age >= 18": "age >= 50"},
    "many-models": {"ndraws=100": "ndraws=3", "seed=1)\nprint(": "seed=1, cores=1)\nprint("},
    "prediction": {"nterms_max=10": "nterms_max=5, K=2"},
    "surveys": {"sample(3000": "sample(300"},
    "survival": {'"gbsg")': '"gbsg").iloc[::4]'},
}
#: The pages with many fits or slow ones, which have few draws too.
SLOW_PAGES = {"choices.md", "effects.md", "mixtures.md", "nominal.md"}


def run_on_stanli(blocks, folder, monkeypatch, **overrides):
    check = Settings.__post_init__

    def interpret(settings):
        if settings.algorithm == "sampling":
            for name, value in {"backend": "stanli", **overrides}.items():
                object.__setattr__(settings, name, value)
        check(settings)

    monkeypatch.setattr(Settings, "__post_init__", interpret)
    run_blocks(blocks, folder)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_page_runs(page, tmp_path, monkeypatch):
    settings = QUICK if page.name in SLOW_PAGES else {}
    run_on_stanli(blocks_of(page.read_text()), tmp_path, monkeypatch, **settings)


@pytest.mark.parametrize("page", GUIDE_PAGES, ids=lambda page: page.stem)
def test_guide_runs_and_draws_its_figures(page, tmp_path, monkeypatch):
    assert page.stem in CHECKS
    text = page.read_text().replace("dpi=300", "dpi=30")
    for whole, quick in SAVINGS.get(page.stem, {}).items():
        assert whole in text
        text = text.replace(whole, quick)
    run_on_stanli(blocks_of(text), tmp_path, monkeypatch, **QUICK)
    assert {f"images/{saved.name}" for saved in tmp_path.glob("*.png")} == set(PICTURE.findall(text))


def test_links_lead_somewhere():
    for page in PAGES + GUIDE_PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", BLOCK.sub("", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_release_has_one_number():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"Version {version}." in (ROOT / "docs/contributing.md").read_text()
