"""Measurements, saved one by one under benchmarks/output/, and the tables that are made from them."""

import json
import subprocess
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import pages

OUTPUT = Path(__file__).parent / "output"


def stamp() -> str:
    commit = subprocess.run(
        ["git", "describe", "--always"], cwd=OUTPUT.parent, capture_output=True, text=True
    )
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')} at {commit.stdout.strip() or 'an unknown commit'}"


@dataclass(frozen=True)
class Record:
    """One run of the benchmarks. A result belongs to a suite, a row and a package."""

    #: Run the peers too. Otherwise their saved results stand.
    peers: bool = True
    #: Tiny runs, which only show that everything works. They are saved apart, and change no page.
    trial: bool = False
    run: str = field(default_factory=stamp)

    def path(self, suite: str) -> Path:
        return OUTPUT / ("trial" if self.trial else "rows") / f"{suite}.jsonl"

    def save(self, suite: str, row: str, package: str, result: dict) -> dict:
        print(time.strftime("%H:%M:%S"), suite, row, package, result, sep="  ", flush=True)
        self.path(suite).parent.mkdir(parents=True, exist_ok=True)
        with self.path(suite).open("a") as file:
            print(json.dumps({"row": row, "package": package, "run": self.run} | result), file=file)
        return result

    def measure(self, suite: str, row: str, package: str, function: Callable[..., dict], *args) -> dict:
        """Save what the function returns, or that it failed."""
        try:
            result = function(*args)
        except Exception as error:
            traceback.print_exc()
            result = {"failed": repr(error)}
        return self.save(suite, row, package, result)

    def load(self, suite: str) -> dict[str, dict[str, dict]]:
        """The latest result of each row and package."""
        rows: dict[str, dict[str, dict]] = {}
        if self.path(suite).exists():
            for result in map(json.loads, self.path(suite).read_text().splitlines()):
                rows.setdefault(result["row"], {})[result["package"]] = result
        return rows

    def publish(
        self, suite: str, header: Sequence[str], rows: Sequence[Sequence], notes: Sequence[str] = ()
    ) -> None:
        """Write a suite's table, with the runs that its figures come from."""
        runs = sorted({result["run"] for row in self.load(suite).values() for result in row.values()})
        source = f"One run, of {runs[0]}." if len(runs) == 1 else f"Not from one run: {'; '.join(runs)}."
        text = f"{pages.table(header, rows)}\n\n{' '.join([*notes, source])}"
        if self.trial:
            print(f"\n{text}\n", flush=True)
        else:
            pages.publish("performance.md", suite, text)


def cell(result: dict | None, key: str, form: str) -> str:
    """One figure of a result: blank if there is none, and "failed" if the measurement did."""
    if result and "failed" in result:
        return "failed"
    return format(result[key], form) if result and key in result else ""
