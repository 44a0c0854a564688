"""Running the Python blocks of a page, and writing what they print and draw back into it."""

import contextlib
import io
import re
import runpy
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

GUIDES = Path(__file__).parent
ROOT = GUIDES.parents[1]
#: A Python block, and the output that was last written under it.
BLOCK = re.compile(r"^```python\n(.*?)^```\n(\n<!-- output -->\n.*?^<!-- end -->\n)?", re.S | re.M)
PICTURE = re.compile(r"!\[[^]]*\]\(([^)]+\.png)\)")
#: A line that no block prints. It parts the output of one block from that of the next.
_PARTING = "\f"
#: Figures are stored at most so many pixels wide and with so many colours, which keeps each near 20 kB.
_WIDEST = 900
_COLOURS = 128


@dataclass(frozen=True)
class Run:
    """What a page's blocks left behind."""

    variables: dict[str, Any]
    #: The text and the warnings of each block.
    printed: list[str]


def blocks_of(text: str) -> list[str]:
    """The code of each Python block."""
    return [block[1] for block in BLOCK.finditer(text)]


def _print_warning(message: Warning | str, category: type[Warning], *_: Any) -> None:
    print(f"{category.__name__}: {message}")


def run_blocks(blocks: list[str], folder: Path) -> Run:
    """Run the blocks as one script in `folder`."""
    script = folder / "page.py"
    script.write_text(f"print({_PARTING!r})\n".join(blocks))
    output = io.StringIO()
    with contextlib.chdir(folder), contextlib.redirect_stdout(output), warnings.catch_warnings():
        warnings.showwarning = _print_warning
        variables = runpy.run_path(str(script))
    return Run(variables, output.getvalue().split(f"{_PARTING}\n"))


def _shown(code: str, printed: str) -> str:
    """The output as Markdown: a table as itself, and anything else as text."""
    lines = "\n".join(line.rstrip() for line in printed.strip("\n").splitlines())
    if not lines:
        return ""
    body = lines if "to_markdown()" in code else f"```text\n{lines}\n```"
    return f"\n<!-- output -->\n\n{body}\n\n<!-- end -->\n"


def with_output(text: str, run: Run) -> str:
    """The page, with each block's new output under it."""
    printed = iter(run.printed)
    return BLOCK.sub(lambda block: f"```python\n{block[1]}```\n{_shown(block[1], next(printed))}", text)


def store_figures(page: Path, folder: Path) -> None:
    """Replace each picture on the page by the file of that name that its code saved in `folder`."""
    for link in PICTURE.findall(page.read_text()):
        with Image.open(folder / Path(link).name) as saved:
            picture = saved.convert("RGB")
        picture.thumbnail((_WIDEST, picture.height), Image.Resampling.LANCZOS)
        picture = picture.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        picture.save(page.parent / link, optimize=True)
