"""Rewrite the table in families.md from the registry: `python docs/family_table.py`."""

import re
from pathlib import Path

from stanreg.families.registry import families

PAGE = Path(__file__).with_name("families.md")
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


def table() -> str:
    lines = [
        "| Family | Response | Parameters (default link) | Other links of `mu` | Additions |",
        "|---" * 5 + "|",
    ]
    for name, kind in sorted(families().items(), key=lambda item: item[0].casefold()):
        if kind.__module__.startswith("stanreg."):
            cells = [
                f"`{name}`",
                " ".join((kind.__doc__ or "").split("\n\n")[0].split()).rstrip("."),
                ", ".join(f"`{dpar.name}` ({dpar.link})" for dpar in kind.dpars),
                ", ".join(link for dpar in kind.dpars[:1] for link in dpar.links[1:]),
                ", ".join(sorted(kind.additions)),
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def current_page() -> str:
    return _TABLE.sub(lambda _: table(), PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
