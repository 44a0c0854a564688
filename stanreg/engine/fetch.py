"""A script that installs conda-forge's CmdStan: `fetch.py PREFIX DOWNLOADS RECORDED_PREFIX`.

It has a process of its own so that an interrupt stops every download, and a notebook's event loop is no
obstacle. It prints `progress DONE TOTAL` as it goes, and the reason for a failure on its last line.
"""

import asyncio
import sys
from pathlib import Path

import rattler


class _Reporter(rattler.InstallerReporter):
    def __init__(self, total: int) -> None:
        self._total = total
        self._fetched: dict[int, int] = {}

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._fetched[download_idx] = progress
        print(f"progress {sum(self._fetched.values())} {self._total}\n", end="", flush=True)


async def _fetch(prefix: str, downloads: str, recorded_prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        ["cmdstan>=2.37,<3"],
        gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    reporter = _Reporter(sum(record.size or 0 for record in records))  # type: ignore[abstract]
    await rattler.install(
        records,
        target_prefix=prefix,
        cache_dir=Path(downloads, "packages"),
        alternative_target_prefix=recorded_prefix,
        show_progress=False,
        reporter=reporter,
    )


if __name__ == "__main__":
    try:
        asyncio.run(_fetch(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class.
        sys.exit(" ".join(str(error).split()))
