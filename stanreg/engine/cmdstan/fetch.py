"""A script that installs packages from conda-forge: `fetch.py PREFIX DOWNLOADS RECORDED_PREFIX SPEC...`.

It has a process of its own so that an interrupt stops every download, and a notebook's event loop is no
obstacle. It prints `progress DONE TOTAL` as it goes, and the reason for a failure on its last line.
"""

import asyncio
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

import rattler
import yaml

# Clang links GCC's runtime on Linux, and nothing here is sanitised: a fifth of the download.
_UNUSED = re.compile(r"(lib)?compiler-rt.*|libsanitizer" if sys.platform == "linux" else "")
#: conda's own default for `remote_read_timeout_secs`.
_PATIENCE_SECONDS = 60
#: Progress is reported so often, which is as often as a bar is drawn.
_REPORT_SECONDS = 0.2
#: A user name and password in an address, or the token of a private channel.
_CREDENTIALS = re.compile(r"(?<=//)[^/\s]*@|(?<=/t/)[^/\s]+")


def conda_settings() -> dict[str, Any]:
    """The `.condarc` files merged in conda's order, which rattler does not read."""
    system = "C:/ProgramData/conda" if os.name == "nt" else "/etc/conda"
    root = os.environ.get("CONDA_EXE") and Path(os.environ["CONDA_EXE"]).parents[1]
    folders = [system, root, "~/.config/conda", "~/.conda", "~", os.environ.get("CONDA_PREFIX")]
    names = (".condarc", "condarc", ".mambarc")
    files = [Path(folder, name) for folder in folders if folder for name in names]
    settings: dict[str, Any] = {}
    for file in [*files, Path(os.environ.get("CONDARC", ""))]:
        if os.path.isfile(file.expanduser()):
            settings |= yaml.safe_load(file.expanduser().read_bytes()) or {}
    for name, value in os.environ.items():
        if name.startswith("CONDA_"):
            settings[name.removeprefix("CONDA_").lower()] = value
    return settings


def channel_in(settings: dict[str, Any]) -> str:
    """conda-forge, or the address of the mirror that the settings give for it."""
    listed = settings.get("channels") or []
    if isinstance(listed, str):  # From an environment variable.
        listed = listed.split(",")
    urls = [url for url in listed if "://" in url and url.rstrip("/").endswith("/conda-forge")]
    for name in ("mirrored_channels", "custom_multichannels"):
        urls += (settings.get(name) or {}).get("conda-forge", [])
    base = (settings.get("custom_channels") or {}).get("conda-forge") or settings.get("channel_alias")
    if base:
        urls.append(f"{base.rstrip('/')}/conda-forge")
    return os.path.expandvars(urls[0]) if urls else "conda-forge"


class _Reporter(rattler.InstallerReporter):
    """Counts the bytes to fetch in all, and those of each download so far."""

    def __init__(self) -> None:
        self.total = 0
        self.fetched: dict[int, int] = {}

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.fetched[download_idx] = progress


async def _install(
    channel: str, reporter: _Reporter, prefix: str, downloads: str, recorded: str, *specs: str
) -> None:
    client = rattler.Client.from_config(rattler.Config.load_from_default_locations("pixi"))
    gateway = rattler.Gateway(cache_dir=Path(downloads, "index"), client=client)
    records = await rattler.solve([channel], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    records = [record for record in records if not _UNUSED.fullmatch(record.name.normalized)]
    reporter.total = sum(record.size or 0 for record in records)
    options: dict[str, Any] = {"alternative_target_prefix": recorded, "client": client, "reporter": reporter}
    await rattler.install(records, prefix, Path(downloads, "packages"), show_progress=False, **options)


async def _fetch(prefix: str, downloads: str, recorded: str, *specs: str) -> None:
    settings = conda_settings()
    reporter = _Reporter()  # type: ignore[abstract]
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        os.environ[f"{scheme.upper()}_PROXY"] = proxy or ""
    if os.path.isfile(str(settings.get("ssl_verify"))):
        os.environ["SSL_CERT_FILE"] = settings["ssl_verify"]
    channel = channel_in(settings)
    patience = float(settings.get("remote_read_timeout_secs", _PATIENCE_SECONDS))
    task = asyncio.create_task(_install(channel, reporter, prefix, downloads, recorded, *specs))
    # rattler's own timeout bounds a whole download, so it would also end a slow one. This one ends a silence.
    last_sizes = None
    last_change = 0.0
    while not (await asyncio.wait([task], timeout=_REPORT_SECONDS))[0]:
        done = sum(reporter.fetched.values())
        print("progress", done, reporter.total, flush=True)
        sizes = (done, _bytes_in(Path(downloads, "index")))
        unpacking = 0 < reporter.total <= done  # Once all is fetched, only the disk is at work.
        if sizes != last_sizes or unpacking:
            last_sizes = sizes
            last_change = time.monotonic()
        elif time.monotonic() - last_change > patience and not channel.startswith("file:"):
            _end(1, f"{channel} sent nothing for {patience:g} s")
    task.result()
    _end(0, "")


def _bytes_in(folder: Path) -> int:
    try:
        return sum(file.stat().st_size for file in folder.rglob("*"))
    except OSError:  # A file was renamed meanwhile.
        return -1


def _end(code: int, reason: str) -> None:
    """Exit without shutting Python down, in which rattler's threads can crash."""
    print(_CREDENTIALS.sub("***", " ".join(reason.split())), flush=True)
    os._exit(code)


if __name__ == "__main__":
    try:
        asyncio.run(_fetch(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class.
        _end(1, str(error))
