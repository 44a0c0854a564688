"""The commands for the toolchain and the cache."""

import platform
import shutil
from argparse import Namespace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stanreg.cli.exits import Exit
from stanreg.cli.output import show
from stanreg.core.errors import ArgumentError, StanregError
from stanreg.engine import toolchain
from stanreg.engine.cmdstan.cache import NO_COMPILER

# Vectorised, so that a build which does not suit the processor fails here too.
_PROGRAM = "parameters { vector[16] x; } model { x ~ normal(3, 1); }"


def _trial(silent: bool) -> str | None:
    """Compile and sample a small model, and give what went wrong, if anything did."""
    from stanreg.engine.job import Job, Settings
    from stanreg.engine.run import run

    job = Job(_PROGRAM, {}, ("x",), ())
    settings = Settings(chains=1, warmup=200, iter=400, seed=1, silent=silent)
    # A program from the cache would not try the compiler.
    for entry in toolchain.list_cache():
        source = Path(entry["path"], "model.stan")
        if entry["kind"] == "program" and source.read_bytes() == _PROGRAM.encode():
            shutil.rmtree(source.parent, ignore_errors=True)
    try:
        mean = run(job, settings).variables["x"].mean()
    except StanregError as error:
        return str(error)
    return None if abs(mean - 3) < 0.2 else f"A model with a mean of 3 gave {mean:.3g}."


def _next_step(status: dict[str, Any]) -> str:
    if status["trial"] == "passed":
        quicker = status["backend"] == "cmdstanpy" and not status["header"]
        return "Ready to fit." + (" 'stanreg install' would make compiles quicker." if quicker else "")
    if status["trial"] == "failed":
        return "Mend the problem above. 'stanreg cache clear --toolchain' makes the next fit start afresh."
    if status["may_install"]:
        return f"Run 'stanreg install', or let the first fit install CmdStan. {NO_COMPILER}"
    first = "Mend the problem above" if status["problems"] else "STANREG_NO_INSTALL is set"
    return f"{first}. Then run 'stanreg install', or set CMDSTAN to a built CmdStan. {NO_COMPILER}"


def doctor(args: Namespace) -> Exit:
    from stanreg.engine.job import default_backend

    status = {"stanreg": version("stanreg"), "python": platform.python_version(), **toolchain.status()}
    status |= {"backend": default_backend(), "trial": "not run"}
    if status["cmdstan"] or status["backend"] == "stanli":
        problem = _trial(args.quiet or args.json)
        status["trial"], status["header"] = "failed" if problem else "passed", toolchain.status()["header"]
        status["problems"] += [problem] if problem else []
    status["next"] = _next_step(status)
    lines = [
        ("stanreg", f"{status['stanreg']} on Python {status['python']}"),
        ("CmdStan", f"{status['version']} at {status['cmdstan']}" if status["cmdstan"] else "not found"),
        ("Compiler", status["compiler"] or "not found"),
        ("Header", "precompiled" if status["header"] else "not precompiled"),
        ("stanli", "installed" if status["stanli"] else "not installed"),
        ("Cache", f"{status['cache']}, with {status['programs']} compiled program(s)"),
        ("Trial", f"{status['trial']} (a small model on the default backend, {status['backend']})"),
        *(("Problem", problem) for problem in status["problems"]),
        ("Next", status["next"]),
    ]
    show(args.json, status, "\n".join(f"{name:>8}: {text}" for name, text in lines))
    return Exit.DONE if status["trial"] == "passed" else Exit.TOOLCHAIN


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
