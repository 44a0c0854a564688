"""A progress bar for a loop in Python that may be slow."""

import sys
from collections.abc import Iterable

# tqdm.auto would warn in a notebook that lacks ipywidgets.
from tqdm import tqdm

#: Quicker work shows nothing.
_DELAY_SECONDS = 3


def progress_bar(label: str, items: Iterable | None = None, total: int | None = None) -> tqdm:
    """A bar over the items, or one to update `total` times. It shows in a terminal or notebook, not in a log."""
    in_notebook = "ipykernel" in sys.modules
    return tqdm(
        items, label, total, leave=False, delay=_DELAY_SECONDS, disable=False if in_notebook else None
    )
