"""Compiling programs into the cache, with the compiler called directly."""

import platform
import re
import shutil
import sys
from collections.abc import Sequence
from functools import cache as remembered
from pathlib import Path

from stanreg.core.errors import CompileError
from stanreg.engine import cache
from stanreg.engine.installation import EXE, Installation
from stanreg.engine.processes import Exit, Processes, Runner
from stanreg.engine.progress import Progress, say


class Builder:
    """Compiles with one toolchain and one set of flags, which share a precompiled header.

    `native` tunes programs to this processor and turns on stanc's optimiser.
    """

    def __init__(
        self, installation: Installation, *, native: bool = False, threads: bool = False, silent: bool = False
    ) -> None:
        self._installation, self._silent = installation, silent
        self._recipe = installation.recipe(threads)
        self._stanc_flags = ["--O1"] if native else []
        # GCC misaligns the stack for AVX on Windows, and other processors gain little.
        x86 = platform.machine() == "x86_64" and sys.platform != "win32"
        self._tuned = native and x86
        # -O1 compiles faster than -O3, and with these flags its gradients take little longer.
        self._flags = ["-g0", *(["-O3"] if native else ["-O1", "-ftree-vectorize"])]
        if x86:
            self._flags.append("-march=native" if native else "-msse4.2")
        key = cache.digest(installation.key(), self._recipe, self._flags, self._tuned and _processor())
        self._folder = cache.cache_folder() / "builds" / key
        self._header = self._folder / "model_header.hpp"
        self._precompiled = self._folder / "model_header.hpp.gch"

    def executable(self, code: str) -> Path:
        """The compiled program, which is built if it is not in the cache."""
        programs = self._folder / "programs"
        target = programs / cache.digest(code, self._stanc_flags) / f"model{EXE}"
        if not target.exists():
            with cache.making(target, self._silent) as scratch:
                if scratch:
                    self._translate(code, scratch)
                    # The header costs more than it saves on one program, so the first does without.
                    if any(programs.glob(f"*/model{EXE}")):
                        self.header()
                    self._compile(scratch)
                    cache.publish(scratch / "model.stan", target.with_name("model.stan"))
                    cache.publish(scratch / target.name, target)
        return target

    def has_header(self) -> bool:
        """Whether the precompiled header exists."""
        return self._precompiled.exists()

    def header(self) -> Path:
        """The precompiled header, which is built if it is not in the cache."""
        with cache.making(self._precompiled, self._silent) as scratch:
            if scratch:
                shutil.copyfile(
                    self._installation.home / "stan/src/stan/model/model_header.hpp", self._header
                )
                command = [*self._compiler(), "-x", "c++-header", self._header, "-o", scratch / "header"]
                with self._waiting("Precompiling Stan's header", "once; it speeds up later compiles"):
                    _check(self._processes(scratch).run(command))
                cache.publish(scratch / "header", self._precompiled)
        return self._precompiled

    def _translate(self, code: str, scratch: Path) -> None:
        (scratch / "model.stan").write_text(code, encoding="utf-8")
        stanc = [str(self._installation.stanc), *self._stanc_flags, "--o=model.hpp", "model.stan"]
        result = Processes(scratch, self._installation.environment()).run(stanc)
        if result.code:
            raise CompileError(f"The Stan program does not compile:\n{result.output.strip()}")

    def _compile(self, scratch: Path) -> None:
        header = ["-Winvalid-pch", "-include", str(self._header)] if self.has_header() else []
        source, compiled = scratch / "model.hpp", scratch / "model.o"
        main = self._installation.home / self._recipe.main[0]
        # Eigen aligns memory to suit the processor, so a tuned program cannot share CmdStan's own main.
        if self._tuned or not main.exists():
            main = self._folder / "main.o"

        def program(run: Runner) -> None:
            result = _check(run([*self._compiler(), *header, "-x", "c++", source, "-o", compiled], None))
            if "-Winvalid-pch" in result.output:  # It has gone stale; the next compile builds it anew.
                self._precompiled.unlink(missing_ok=True)

        tasks = [program] if main.exists() else [program, lambda run: self._compile_main(run, main)]
        processes = self._processes(scratch)
        with self._waiting("Compiling the Stan program", "once for each model structure"):
            processes.each(tasks, 2)
            link = [*self._recipe.link, *self._flags, str(compiled), str(main), *self._recipe.libraries]
            _check(processes.run([*link, "-o", scratch / f"model{EXE}"]))

    def _compile_main(self, run: Runner, main: Path) -> None:
        with cache.making(main) as scratch:
            if scratch:
                # The time goes in the program's gradients, so the sampler is not worth optimising further.
                command = [*self._compiler(), "-O1", "src/cmdstan/main.cpp", "-o", scratch / "main.o"]
                _check(run(command, None))
                cache.publish(scratch / "main.o", main)

    def _compiler(self) -> Sequence[str | Path]:
        return [*self._recipe.compile, *self._flags]

    def _processes(self, scratch: Path) -> Processes:
        # A killed compiler leaves its temporary files behind.
        env = self._installation.environment() | {"TMPDIR": str(scratch)}
        return Processes(self._installation.home, env, trees=True)

    def _waiting(self, label: str, note: str) -> Progress:
        if not self._silent:
            say(f"{label} ({note})")
        return Progress(label, silent=self._silent)


def _check(result: Exit) -> Exit:
    if result.code == 0:
        return result
    if "No space left" in result.output:
        raise cache.unwritable("the disk is full")
    if result.code < 0 or "Killed" in result.output:
        raise CompileError("The C++ compiler was stopped. It needs about 3 GB of memory; try again.")
    lines = result.output.splitlines()
    errors = [
        line for line in lines if re.search("error|undefined|cannot find", line, re.IGNORECASE)
    ] or lines[-8:]
    raise CompileError("The C++ compiler failed:\n" + "\n".join(line[:400] for line in errors[:8]))


@remembered
def _processor() -> str:
    """Tells apart the machines that share a cache."""
    cpuinfo = Path("/proc/cpuinfo")
    flags = re.search(r"^flags.*", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    return flags[0] if flags else platform.node()
