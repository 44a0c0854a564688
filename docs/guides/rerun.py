"""Rerun the guides, rewrite their output and figures, and check their numbers: python -m docs.guides.rerun"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from docs.guides.checks import CHECKS
from docs.guides.claims import Claims
from docs.guides.pages import GUIDES, ROOT, blocks_of, run_blocks, store_figures, with_output

AGREEMENT = re.compile(r"(?<=<!-- agreement -->\n).*?(?=<!-- end -->)", re.S)
#: The width of the terminal for which pandas prints.
COLUMNS = "120"


def rerun(name: str) -> list[str]:
    """Rewrite one page, and return what is wrong with it."""
    page = ROOT / "README.md" if name == "readme" else GUIDES / f"{name}.md"
    with tempfile.TemporaryDirectory() as folder:
        run = run_blocks(blocks_of(page.read_text()), Path(folder))
        store_figures(page, Path(folder))
    claims = Claims(name, with_output(page.read_text(), run))
    CHECKS[name](SimpleNamespace(**run.variables), claims)
    page.write_text(AGREEMENT.sub(lambda _: f"\n{claims.agreement()}\n\n", claims.text))
    warned = ["It prints a warning."] if any("Warning: " in printed for printed in run.printed) else []
    return claims.faults + warned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(CHECKS)}")
    names = parser.parse_args().names or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        parser.error(f"there is no guide {min(unknown)!r}; choose from {', '.join(CHECKS)}")
    os.environ["COLUMNS"] = COLUMNS
    os.environ["STANREG_BACKEND"] = "cmdstanpy"
    failed = []
    for name in names:
        print(f"Running {name}", flush=True)
        faults = rerun(name)
        print("\n".join(f"  {fault}" for fault in faults or ["Its checks pass."]), flush=True)
        if faults:
            failed.append(name)
    if failed:
        sys.exit(f"The checks fail for {', '.join(failed)}.")


if __name__ == "__main__":
    main()
