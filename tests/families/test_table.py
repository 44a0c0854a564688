import runpy
from pathlib import Path


def test_the_documented_table_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "family_table.py"))
    assert "| `hurdle_gamma` |" in script["table"]()
    assert script["PAGE"].read_text(encoding="utf-8") == script["current_page"](), "run docs/family_table.py"
