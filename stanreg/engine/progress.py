"""Progress on stderr: a live bar in a terminal or notebook, and a rare plain line in a log."""

import sys
import threading
import time
from typing import Self

_FIRST_DRAW_SECONDS = 0.5
_LOG_SECONDS = 30.0


def say(line: str) -> None:
    """Tell the user about a wait."""
    print(f"stanreg: {line}", file=sys.stderr, flush=True)


def _is_live() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Shows `done` out of `total`, or the time alone without a total. Quick work shows nothing."""

    def __init__(self, label: str, total: int | None = None, *, silent: bool = False) -> None:
        self.label, self.total, self.done = label, total, 0
        self._over = threading.Event()
        self._began = time.monotonic()
        self._display = None if silent else threading.Thread(target=self._draw if _is_live() else self._log)

    def __enter__(self) -> Self:
        if self._display:
            self._display.daemon = True
            self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._display:
            self._display.join()

    def _draw(self) -> None:
        if self._over.wait(_FIRST_DRAW_SECONDS):
            return
        from tqdm import tqdm

        with tqdm(desc=self.label, leave=False, bar_format="{desc}", file=sys.stderr) as bar:
            while True:
                bar.total, bar.n = self.total, self.done
                bar.bar_format = "{l_bar}{bar}| {elapsed}<{remaining}" if self.total else "{desc}: {elapsed}"
                bar.refresh()
                if self._over.wait(0.2):
                    return

    def _log(self) -> None:
        pause = _LOG_SECONDS
        while not self._over.wait(pause):
            share = f"{self.done / self.total:.0%} after " if self.total else ""
            say(f"{self.label}: {share}{time.monotonic() - self._began:.0f} s")
            pause = min(1.5 * pause, 600)
