"""Writing measured tables into the docs."""

import re
from collections.abc import Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def publish(page: str, name: str, text: str) -> None:
    """Print a result, and put it between `<!-- name -->` and `<!-- end -->` on a page of the docs."""
    print(f"\n{text}\n", flush=True)
    path = DOCS / page
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.S)
    changed, count = pattern.subn(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", path.read_text())
    if count != 1:
        raise ValueError(f"{page} needs one place for {name}.")
    path.write_text(changed)
