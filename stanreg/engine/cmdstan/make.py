"""Running CmdStan's makefile with stanreg's settings, and telling why a build failed.

On Windows make is an MSYS program, which splits its command line by rules of its own: an argument with a quote in
it can swallow the others. So make's arguments are plain words. Settings reach it in a file, and the paths in
those settings reach the shell in environment variables, which keep any character in them from make.
"""

import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from stanreg.core.errors import CompileError
from stanreg.core.termination import private_folder
from stanreg.engine.cmdstan import cache
from stanreg.engine.cmdstan.installation import EXE, Installation
from stanreg.engine.cmdstan.processes import Exit, Processes
from stanreg.engine.program import without_needless_inlining

_COMPILE_SCRIPT = Path(__file__).with_name("compile_script.py")
#: With these, make spends no time on lists of dependencies and writes none into CmdStan's folder.
_NO_DEPENDENCIES = {"PRECOMPILED_HEADERS": "false", "STAN_TARGETS": ""}
#: CmdStan's own rules for the header and the main program would write into its folder. A program that links with
#: the library is compiled in two steps.
_RULES = """
include makefile
stanreg-header: ; $(COMPILE.cpp) $(CXXFLAGS_PROGRAM) -x c++-header "$$STANREG_BUILD/header.hpp" -o "$$MADE"
stanreg-main: ; cp $(CMDSTAN_MAIN_O) "$$MADE" || $(COMPILE.cpp) $(CMDSTAN_MAIN) -o "$$MADE"
stanreg-library: ; $(CXX) -c -w $(CXXFLAGS_PROGRAM) $(STANREG_STEP) -o "$$MADE"
ifdef STANREG_OPTIMISER
%.o: %.hpp ; $(COMPILE.cpp) $(CXXFLAGS_PROGRAM) -x c++ -o $*.bc $< && $(CXX) -c -w $(STANREG_OPTIMISER) -o $@ $*.bc
endif
"""
_COMPLAINT = re.compile(r"\berror:|undefined|cannot find|not found|No such|[Uu]nknown|\*\*\*")
#: An error quotes so many of the compiler's lines, each up to this length. Those about templates run to pages.
_QUOTED_LINES = 8
_QUOTED_LENGTH = 400


class BuildError(CompileError):
    """make or the C++ compiler failed, where other flags might succeed. `output` is what they printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class Make:
    """CmdStan's make with some variables set. The shell sees `build_folder` as `$STANREG_BUILD`."""

    def __init__(self, installation: Installation, variables: Mapping[str, str], build_folder: Path) -> None:
        self._installation = installation
        self._variables = _NO_DEPENDENCIES | dict(variables)
        self._build_folder = build_folder

    def part(self, goal: str, made: Path, **variables: str) -> None:
        """Make one of stanreg's own goals as the file `made`, with further variables."""
        with self._makefile(made.parent, variables) as makefile:
            arguments = [f"--file={makefile.as_posix()}", "--old-file=src/cmdstan/main.d", goal]
            self._run([self._installation.make, *arguments], makefile.parent, made)

    def program(
        self,
        code: str,
        made: Path,
        variables: Mapping[str, str],
        optimise: bool,
        cancel: threading.Event | None = None,
    ) -> None:
        """Compile a Stan program as the file `made`, with further variables. `optimise` is for stanc."""
        with self._makefile(made.parent, variables) as makefile:
            source = makefile.with_name("model.stan")
            if optimise:
                code = without_needless_inlining(code)
            source.write_text(code, encoding="utf-8")
            arguments = [source.as_posix(), makefile.as_posix(), "O1" if optimise else "O0"]
            executable = source.with_suffix(EXE)
            self._run([sys.executable, "-P", _COMPILE_SCRIPT, *arguments], source.parent, executable, cancel)
            shutil.move(executable, made)

    @contextmanager
    def _makefile(self, near: Path, variables: Mapping[str, str]) -> Iterator[Path]:
        """A makefile with the settings, in a temporary folder whose path make can read."""
        settings = self._variables | dict(variables)
        # `override` holds them against CmdStan's own assignments, as a command line would.
        text = "".join(f"override {name} = {value}\n" for name, value in settings.items()) + _RULES
        with private_folder(_plain_folder(near)) as folder:
            makefile = folder / "stanreg.mk"
            makefile.write_text(text, encoding="utf-8", newline="\n")
            yield makefile

    def _run(
        self, command: Sequence[str | Path], scratch: Path, made: Path, cancel: threading.Event | None = None
    ) -> None:
        # A killed compiler leaves its temporary files behind, so they go where they will be deleted.
        paths = {"STANREG_BUILD": self._build_folder, "MADE": made, "TMPDIR": scratch}
        env = self._installation.environment() | {name: path.as_posix() for name, path in paths.items()}
        result = Processes(self._installation.home, env, trees=True, cancel=cancel).run(command)
        if result.code:
            raise _failure(result)
        if not made.exists():
            raise CompileError(
                f"make reported no error, but did not make {made.name}. `stanreg doctor` checks the toolchain. "
                + cache.NO_COMPILER
            )


def _plain_folder(preferred: Path) -> Path:
    """A folder to write in, whose path make can take unquoted. On Windows a user's own hold the user's name."""
    for candidate in (preferred, tempfile.gettempdir(), os.environ.get("PROGRAMDATA"), "/tmp"):
        if candidate and os.access(candidate, os.W_OK) and cache.is_plain(Path(candidate).resolve()):
            return Path(candidate).resolve()
    raise cache.toolchain_error(
        "make needs a folder whose path has only ASCII letters, digits, '.', '_' and '-'. Set TMPDIR to one."
    )


def _failure(result: Exit) -> Exception:
    if "No space left" in result.output:
        return cache.unwritable("the disk is full")
    if result.code < 0 or "Killed" in result.output:
        return CompileError(
            f"The C++ compiler was stopped. It needs about 2 GB of memory; try again. {cache.NO_COMPILER}"
        )
    lines = result.output.splitlines()
    complaints = list(filter(_COMPLAINT.search, lines)) or lines[-_QUOTED_LINES:]
    quoted = "\n".join(line[:_QUOTED_LENGTH] for line in complaints[:_QUOTED_LINES])
    message = f"The C++ compiler failed:\n{quoted}\n`stanreg doctor` checks it. {cache.NO_COMPILER}"
    return BuildError(message, result.output)
