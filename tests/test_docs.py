"""The Python blocks of each page, run top to bottom. They run on stanli, so that no page waits for a compile."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest

from stanreg.engine.job import Settings

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.S | re.M)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())
]


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path, monkeypatch):
    check = Settings.__post_init__

    def interpret(settings):
        if settings.algorithm == "sampling":
            object.__setattr__(settings, "backend", "stanli")
        check(settings)

    monkeypatch.setattr(Settings, "__post_init__", interpret)
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text("\n".join(BLOCK.findall(page.read_text())))
    runpy.run_path("page.py")


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", BLOCK.sub("", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_release_has_one_number():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"Version {version}." in (ROOT / "docs/contributing.md").read_text()
