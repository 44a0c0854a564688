"""Compiling programs into the cache, through cmdstanpy and CmdStan's makefiles."""

import json
import re
import shutil
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import stan_templates
from stanreg.core.cores import available_cores
from stanreg.core.errors import CompileError
from stanreg.engine.cmdstan import cache, tuning
from stanreg.engine.cmdstan.installation import EXE, Installation, text_of
from stanreg.engine.cmdstan.processes import Exit, Processes
from stanreg.engine.program import may_optimise
from stanreg.engine.progress import Progress, say

# In a child, because cmdstanpy changes the working directory and cannot stop make.
_COMPILE = "import cmdstanpy, json, sys; cmdstanpy.compile_stan_file(**json.loads(sys.argv[1]))"
# CmdStan's own rules for these would write into its folder. Our paths reach the shell in variables, which
# keep any character in them from make.
_RULES = """
stanreg-header: ; $(COMPILE.cpp) $(CXXFLAGS_PROGRAM) -x c++-header "$$STANREG_BUILD/header.hpp" -o "$$MADE"
stanreg-main: ; cp $(CMDSTAN_MAIN_O) "$$MADE" || $(COMPILE.cpp) $(CMDSTAN_MAIN) -o "$$MADE"
"""
# With these, make spends no time on lists of dependencies and writes none.
_NO_DEPENDENCIES = {"PRECOMPILED_HEADERS": "false", "STAN_TARGETS": "", "--old-file": "src/cmdstan/main.d"}
_TYPICAL = Path(stan_templates.__file__).with_name("typical.stan")
_COMPLAINT = re.compile(r"\berror:|undefined|cannot find|not found|No such|\*\*\*")
_STALE = re.compile(r"invalid-pch\]|precompiled (header|file)|(PCH|AST) file")


class Builder:
    """Compiles with one toolchain and one set of flags, which share a precompiled header."""

    def __init__(self, installation: Installation, *, threads: bool = False, silent: bool = False) -> None:
        self._installation, self._silent = installation, silent
        self._flags = " ".join(tuning.flags(installation))
        self._options = installation.make_options() | ({"STAN_THREADS": "true"} if threads else {})
        self._options |= _NO_DEPENDENCIES
        processor = tuning.is_native(installation) and tuning.processor()
        key = cache.digest(installation.key(), self._options, self._flags, text_of(_TYPICAL), processor)
        self._folder = cache.cache_folder() / "builds" / key
        self._header = self._folder / f"header.hpp.{'pch' if installation.is_clang else 'gch'}"

    def executable(self, code: str, *, optimise: bool = True) -> Path:
        """The compiled program, which is built if it is not in the cache. `optimise` is for stanc's optimiser."""
        optimise = optimise and may_optimise(code)
        target = self._folder / "programs" / cache.digest(code, optimise) / f"model{EXE}"
        if not target.exists():
            with cache.making(target, self._silent) as scratch:
                if scratch:
                    self._build(code, optimise, scratch)
                    cache.publish(scratch / "model.stan", target.with_name("model.stan"))
                    cache.publish(scratch / target.name, target)
        return target

    def has_header(self) -> bool:
        """Whether the precompiled header exists."""
        return self._header.exists()

    def header(self) -> Path:
        """The precompiled header, which is built if it is not in the cache."""
        self._prepare()
        with cache.making(self._header, self._silent) as scratch:
            if scratch:
                with self._waiting("Precompiling Stan's header", "once; it speeds up every compile"):
                    self._make("stanreg-header", scratch, self._header)
        return self._header

    def _build(self, code: str, optimise: bool, scratch: Path) -> None:
        self._translate(code, scratch / "model.stan")
        self._prepare()
        # Clang's header repays its time by the second program. GCC's takes what it saves on two programs.
        clang, first = self._installation.is_clang, len(list(self._folder.glob("programs/*"))) == 1
        beside = clang and first and not self.has_header() and available_cores() > 1
        if not beside and (clang or len(list(self._folder.glob("programs/*/model.stan"))) >= 2):
            self.header()
        with self._waiting("Compiling the Stan program", "once for each model structure"):
            result = (self._compile_beside_header if beside else self._compile)(scratch, optimise)
            if result.code and _STALE.search(result.output):
                self._header.unlink(missing_ok=True)
                self.header()
                result = self._compile(scratch, optimise)
            # stanc's optimiser fails on a few valid programs, or writes invalid C++ for them.
            if optimise and result.code and re.search(r"error: |Internal compiler", result.output):
                result = self._compile(scratch, False)
        _check(result)
        if clang and not (self._folder / "idle").exists():
            (scratch / "idle").write_text(tuning.idle_functions(scratch / f"model{EXE}"))
            cache.publish(scratch / "idle", self._folder / "idle")

    def _compile_beside_header(self, scratch: Path, optimise: bool) -> Exit:
        """A compile without the header is over before the header is, so it takes another core meanwhile."""
        cancel = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            try:
                compiling = pool.submit(self._compile, scratch, optimise, cancel)
                self.header()
                return compiling.result()
            finally:
                cancel.set()

    def _prepare(self) -> None:
        with cache.making(self._folder / "main.o", self._silent) as scratch:
            if scratch:
                header = text_of(self._installation.home / "stan/src/stan/model/model_header.hpp")
                if self._installation.is_clang:  # GCC would instantiate its templates again in each program.
                    typical = self._translate(text_of(_TYPICAL), scratch / "typical.stan", "--O1")
                    header += typical.partition("using stan_model")[0]
                (self._folder / "header.hpp").write_text(header, encoding="utf-8")
                with Progress("Compiling CmdStan's main program", silent=self._silent):
                    self._make("stanreg-main", scratch, self._folder / "main.o")

    def _translate(self, code: str, source: Path, *options: str) -> str:
        source.write_text(code, encoding="utf-8")
        result = Processes(source.parent).run([self._installation.stanc, *options, source.name])
        if result.code:
            raise CompileError(f"The Stan program does not compile:\n{result.output.strip()}")
        return text_of(source.with_suffix(".hpp"))

    def _compile(self, scratch: Path, optimise: bool, cancel: threading.Event | None = None) -> Exit:
        flags = f'{self._flags} -include "$$STANREG_BUILD/header.hpp"'
        flags += ' "@$$STANREG_BUILD/idle"' if (self._folder / "idle").exists() else ""
        options = {"CXXFLAGS_PROGRAM": flags, "CMDSTAN_MAIN_O": "", "LDLIBS": '"$$STANREG_BUILD/main.o"'}
        # A target's path is the one that make must read itself.
        places = (scratch, Path(tempfile.gettempdir()), Path("/tmp"))
        place = next((one for one in places if one.is_dir() and cache.is_plain(one.resolve())), scratch)
        with tempfile.TemporaryDirectory(prefix="stanreg-", dir=place, ignore_cleanup_errors=True) as folder:
            source = str(shutil.copy(scratch / "model.stan", folder))
            stanc = {"O1": True} if optimise else {}
            call = {"src": source, "stanc_options": stanc, "cpp_options": self._options | options}
            result = self._run([sys.executable, "-P", "-c", _COMPILE, json.dumps(call)], Path(folder), cancel)
            if not result.code:
                shutil.move(Path(folder, f"model{EXE}"), scratch / f"model{EXE}")
        return result

    def _make(self, goal: str, scratch: Path, target: Path) -> None:
        (scratch / "rules").write_text(_RULES)
        options = [f"{name}={value}" for name, value in self._options.items()]
        make: list[str | Path] = [self._installation.make, "-f", "makefile", "-f", scratch / "rules"]
        _check(self._run([*make, *options, f"CXXFLAGS_PROGRAM={self._flags}", goal], scratch))
        cache.publish(scratch / "made", target)

    def _run(self, command: list[str | Path], scratch: Path, cancel: threading.Event | None = None) -> Exit:
        # A killed compiler leaves its temporary files behind.
        paths = {"STANREG_BUILD": self._folder, "MADE": scratch / "made", "TMPDIR": scratch}
        env = self._installation.environment() | {name: path.as_posix() for name, path in paths.items()}
        return Processes(self._installation.home, env, trees=True, cancel=cancel).run(command)

    def _waiting(self, label: str, note: str) -> Progress:
        if not self._silent:
            say(f"{label} ({note})")
        return Progress(label, silent=self._silent)


def _check(result: Exit) -> None:
    if result.code and "No space left" in result.output:
        raise cache.unwritable("the disk is full")
    if result.code < 0 or (result.code and "Killed" in result.output):
        raise CompileError("The C++ compiler was stopped. It needs about 2 GB of memory; try again.")
    if result.code:
        lines = result.output.splitlines()
        errors = list(filter(_COMPLAINT.search, lines)) or lines[-8:]
        shown = "\n".join(line[:400] for line in errors[:8])
        raise CompileError(
            f"The C++ compiler failed:\n{shown}\n`stanreg doctor` checks it. {cache.NO_COMPILER}"
        )
