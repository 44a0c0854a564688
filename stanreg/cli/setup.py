"""The commands for the toolchain and the cache."""

import platform
from argparse import Namespace
from importlib.metadata import version
from typing import Any

from stanreg.cli.exits import Exit
from stanreg.cli.output import show
from stanreg.core.errors import ArgumentError
from stanreg.engine import toolchain


def _next_step(status: dict[str, Any]) -> str:
    if status["cmdstan"]:
        quicker = " 'stanreg install' would make compiles quicker."
        return "Ready to fit." + ("" if status["header"] else quicker)
    stanli = "use --backend stanli" + ("" if status["stanli"] else ", after pip install 'stanreg[stanli]'")
    if status["may_install"]:
        return f"Run 'stanreg install', or let the first fit install CmdStan. Without a compiler, {stanli}."
    return f"STANREG_NO_INSTALL is set. Run 'stanreg install', set CMDSTAN to a built CmdStan, or {stanli}."


def doctor(args: Namespace) -> Exit:
    status = {"stanreg": version("stanreg"), "python": platform.python_version(), **toolchain.status()}
    status["next"] = _next_step(status)
    lines = [
        ("stanreg", f"{status['stanreg']} on Python {status['python']}"),
        ("CmdStan", f"{status['version']} at {status['cmdstan']}" if status["cmdstan"] else "not found"),
        ("Compiler", status["compiler"] or "not found"),
        ("Header", "precompiled" if status["header"] else "not precompiled"),
        ("stanli", "installed" if status["stanli"] else "not installed"),
        ("Cache", f"{status['cache']}, with {status['programs']} compiled program(s)"),
        *(("Problem", problem) for problem in status["problems"]),
        ("Next", status["next"]),
    ]
    show(args.json, status, "\n".join(f"{name:>8}: {text}" for name, text in lines))
    return Exit.DONE if status["cmdstan"] else Exit.TOOLCHAIN


def install(args: Namespace) -> Exit:
    toolchain.install(args.quiet)
    toolchain.build_header(silent=args.quiet)
    return doctor(args)


def cache(args: Namespace) -> None:
    if args.action == "clear":
        freed = toolchain.clear_cache(toolchain=args.toolchain)
        show(args.json, {"freed_bytes": freed}, f"Freed {freed / 1e6:,.1f} MB.")
        return
    if args.toolchain:
        raise ArgumentError("--toolchain goes with 'stanreg cache clear'.")
    entries = toolchain.list_cache()
    lines = [f"{one['kind']:<9} {one['bytes'] / 1e6:>9,.1f} MB  {one['path']}" for one in entries]
    lines.append(f"{'total':<9} {sum(one['bytes'] for one in entries) / 1e6:>9,.1f} MB")
    show(args.json, entries, "\n".join(lines))
