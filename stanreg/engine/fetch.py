"""A script that installs conda-forge's CmdStan: `fetch.py PREFIX DOWNLOADS RECORDED_PREFIX`.

It has a process of its own so that an interrupt stops every download, and a notebook's event loop is no
obstacle. It prints `progress DONE TOTAL` as it goes.
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

import rattler


class _Reporter(rattler.InstallerReporter):
    def __init__(self, sizes: dict[str, int]) -> None:
        self._sizes, self._done = sizes, 0

    def on_link_start(self, operation: int, package_name: str) -> int:
        self._done += self._sizes.get(package_name, 0)
        print("progress", self._done, sum(self._sizes.values()), flush=True)
        return operation


async def _fetch(prefix: str, downloads: str, recorded_prefix: str) -> None:
    records: list[Any] = await rattler.solve(
        ["conda-forge"],
        ["cmdstan>=2.37,<3"],
        gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        target_prefix=prefix,
        cache_dir=Path(downloads, "packages"),
        alternative_target_prefix=recorded_prefix,
        show_progress=False,
        reporter=_Reporter({record.name.normalized: record.size or 0 for record in records}),
    )


if __name__ == "__main__":
    asyncio.run(_fetch(*sys.argv[1:]))
