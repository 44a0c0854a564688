"""Compiling programs into the cache, through cmdstanpy and CmdStan's makefiles."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import stan_templates
from stanreg.core.cores import available_cores
from stanreg.core.errors import CompileError
from stanreg.core.termination import sigterm_handled
from stanreg.engine.cmdstan import cache, library, tuning
from stanreg.engine.cmdstan.installation import EXE, Installation, text_of
from stanreg.engine.cmdstan.make import BuildError, Make
from stanreg.engine.cmdstan.processes import Processes
from stanreg.engine.program import may_optimise
from stanreg.engine.progress import Progress, say

_TYPICAL = Path(stan_templates.__file__).with_name("typical.stan")
#: The one variable in stanc's output, which a program and the library cannot both define.
_PROFILES = "stan::math::profile_map profiles__;"
#: How GCC and Clang say that a precompiled header no longer suits the system.
_STALE_HEADER = re.compile(r"invalid-pch\]|precompiled (header|file)|(PCH|AST) file")
#: stanc's optimiser fails on a few valid programs, or writes invalid C++ for them.
_OPTIMISER_FAULT = re.compile(r"error: |Internal compiler")
#: GCC's header takes the time that it saves on so many programs, so it waits until they have been built.
_PROGRAMS_BEFORE_GCC_HEADER = 2


class Builder:
    """Compiles with one toolchain: with the flags that tune it, or with plain ones if it refuses those."""

    def __init__(self, installation: Installation, *, threads: bool = False, silent: bool = False) -> None:
        # Few programs have threads, too few to repay a second library.
        kind = _LibraryBuild if library.is_possible(installation) and not threads else _Build
        self._tuned = kind(installation, tuned=True, threads=threads, silent=silent)
        self._plain = _Build(installation, tuned=False, threads=threads, silent=silent)

    def executable(self, code: str, *, optimise: bool = True) -> Path:
        """The compiled program, which is built if it is not in the cache.

        stanc's optimiser is used if `optimise` allows it and the program holds none of the user's code.
        """
        optimise = optimise and may_optimise(code)
        with sigterm_handled():
            if not self._plain.path_of(code, optimise).exists():
                with suppress(BuildError):
                    return self._tuned.executable(code, optimise)
            return self._plain.executable(code, optimise)

    def has_header(self) -> bool:
        """Whether a precompiled header exists."""
        return self._tuned.has_header() or self._plain.has_header()

    def header(self) -> Path:
        """The precompiled header, which is built if it is not in the cache."""
        try:
            return self._tuned.header()
        except BuildError:
            return self._plain.header()


class _Build:
    """The programs of one set of flags, which share a folder of the cache and a precompiled header."""

    #: Further flags, for the header alone.
    _HEADER_FLAGS: tuple[str, ...] = ()

    def __init__(self, installation: Installation, *, tuned: bool, threads: bool, silent: bool) -> None:
        self._installation = installation
        self._silent = silent
        self._flags = " ".join(tuning.flags(installation) if tuned else tuning.PLAIN_FLAGS)
        self._skips_idle_functions = tuned and installation.is_clang
        variables = installation.make_options() | {"CXXFLAGS_PROGRAM": self._flags}
        if threads:
            variables["STAN_THREADS"] = "true"
        processor = tuned and tuning.is_native(installation) and tuning.processor()
        key = cache.digest(installation.key(), variables, text_of(_TYPICAL), processor, self._HEADER_FLAGS)
        self._folder = cache.cache_folder() / "builds" / key
        self._header = self._folder / f"header.hpp.{'pch' if installation.is_clang else 'gch'}"
        self._idle_flags = self._folder / "idle"
        self._make = Make(installation, variables, self._folder)

    def path_of(self, code: str, optimise: bool) -> Path:
        """Where the compiled program is, or will be."""
        return self._folder / "programs" / cache.digest(code, optimise) / f"model{EXE}"

    def executable(self, code: str, optimise: bool) -> Path:
        """The compiled program, which is built if it is not in the cache."""
        target = self.path_of(code, optimise)
        if not target.exists():
            with cache.making(target, self._silent) as scratch:
                if scratch:
                    # A mistake in the Stan code is reported before any long build.
                    self._translate(code, scratch / "model.stan")
                    self._build(code, optimise, scratch / target.name)
                    cache.publish(scratch / "model.stan", target.with_name("model.stan"))
                    cache.publish(scratch / target.name, target)
        return target

    def has_header(self) -> bool:
        """Whether the precompiled header exists."""
        return self._header.exists()

    def header(self) -> Path:
        """The precompiled header, which is built if it is not in the cache."""
        self._precompile()
        return self._header

    def _precompile(self) -> None:
        self._prepare()
        flags = " ".join([self._flags, *self._HEADER_FLAGS])
        with cache.making(self._header, self._silent) as scratch:
            if scratch:
                with self._waiting("Precompiling Stan's header", "once; it speeds up every compile"):
                    self._make.part("stanreg-header", scratch / "made", CXXFLAGS_PROGRAM=flags)
                cache.publish(scratch / "made", self._header)

    def _discard_header(self) -> None:
        self._header.unlink(missing_ok=True)

    def _build(self, code: str, optimise: bool, made: Path) -> None:
        self._prepare()
        if self._installation.is_clang:  # Its header repays its time by the second program.
            is_first = len(list(self._folder.glob("programs/*"))) == 1
            header_beside = is_first and not self._header.exists() and available_cores() > 1
            header_before = not header_beside
        else:
            header_beside = False
            header_before = (
                len(list(self._folder.glob("programs/*/model.stan"))) >= _PROGRAMS_BEFORE_GCC_HEADER
            )
        if header_before:
            self.header()
        with self._waiting("Compiling the Stan program", "once for each model structure"):
            if header_beside:
                self._compile_beside_header(code, optimise, made)
            else:
                self._compile_with_repairs(code, optimise, made)
        if self._skips_idle_functions and not self._idle_flags.exists():
            made.with_name("idle").write_text(tuning.idle_functions(made))
            cache.publish(made.with_name("idle"), self._idle_flags)

    def _compile_beside_header(self, code: str, optimise: bool, made: Path) -> None:
        """A compile without the header is over before the header is, so it takes another core meanwhile."""
        cancel = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            try:
                compiling = pool.submit(self._compile, code, optimise, made, cancel)
                self._precompile()
                compiling.result()
            except BuildError:
                if not self._header.exists():
                    raise
                self._compile_with_repairs(code, optimise, made)
            finally:
                cancel.set()

    def _compile_with_repairs(self, code: str, optimise: bool, made: Path) -> None:
        """Compile; after a failure, again with a fresh header or without stanc's optimiser, if that may help."""
        header_is_fresh = False
        while True:
            try:
                return self._compile(code, optimise, made)
            except BuildError as error:
                if not header_is_fresh and _STALE_HEADER.search(error.output):
                    self._discard_header()
                    self.header()
                    header_is_fresh = True
                elif optimise and _OPTIMISER_FAULT.search(error.output):
                    optimise = False
                else:
                    raise

    def _compile(self, code: str, optimise: bool, made: Path, cancel: threading.Event | None = None) -> None:
        variables = {"CMDSTAN_MAIN_O": "", "LDLIBS": _in_build("main.o")} | self._program_variables()
        self._make.program(code, made, variables, optimise, cancel)

    def _program_variables(self) -> dict[str, str]:
        return {"CXXFLAGS_PROGRAM": f"{self._optimising_flags()} -include {_in_build('header.hpp')}"}

    def _optimising_flags(self) -> str:
        if self._idle_flags.exists():
            return f"{self._flags} @{_in_build(self._idle_flags.name)}"
        return self._flags

    def _prepare(self) -> None:
        """Write the header's source, and make CmdStan's main program, unless that has been done."""
        main = self._folder / "main.o"
        with cache.making(main, self._silent) as scratch:
            if not scratch:
                return
            header = text_of(self._installation.home / "stan/src/stan/model/model_header.hpp")
            if self._installation.is_clang:  # GCC would instantiate its templates again in each program.
                typical = self._translate(text_of(_TYPICAL), scratch / "typical.stan", "--O1")
                header += typical.partition("using stan_model")[0].replace(_PROFILES, "")
            (self._folder / "header.hpp").write_text(header, encoding="utf-8")
            with Progress("Compiling CmdStan's main program", silent=self._silent):
                self._make.part("stanreg-main", scratch / "made")
            cache.publish(scratch / "made", main)

    def _translate(self, code: str, source: Path, *options: str) -> str:
        """The C++ that stanc makes of the program, which is first written to `source`."""
        source.write_text(code, encoding="utf-8")
        result = Processes(source.parent).run([self._installation.stanc, *options, source.name])
        if result.code:
            raise CompileError(f"The Stan program does not compile:\n{result.output.strip()}")
        return text_of(source.with_suffix(".hpp"))

    def _waiting(self, label: str, note: str) -> Progress:
        if not self._silent:
            say(f"{label} ({note})")
        return Progress(label, silent=self._silent)


class _LibraryBuild(_Build):
    """Programs that link with the header's compiled code, which `library.py` explains."""

    _HEADER_FLAGS = library.HEADER_FLAGS

    @property
    def _library(self) -> Path:
        """The object file. It appears last, so the rest is there if it is."""
        return self._folder / "library.o"

    def has_header(self) -> bool:
        return super().has_header() and self._library.exists()

    def header(self) -> Path:
        self._precompile()
        with cache.making(self._library, self._silent) as scratch:
            if scratch:
                with self._waiting("Compiling Stan's library", "once; it speeds up every compile"):
                    self._compile_library(scratch)
                cache.publish(scratch / "inlinable.bc", self._folder / "inlinable.bc")
                cache.publish(scratch / "library.o", self._library)
        return self._header

    def _compile_library(self, scratch: Path) -> None:
        def step(source: Path, made: str, *flags: str) -> None:
            arguments = " ".join([*flags, _in_build(source.relative_to(self._folder).as_posix())])
            self._make.part("stanreg-library", scratch / made, STANREG_STEP=arguments)

        step(self._header, "header.ll", *library.TEXT_FLAGS)
        parts = library.split((scratch / "header.ll").read_text(encoding="utf-8"))
        (scratch / "inlinable.ll").write_text(parts.inlinable, encoding="utf-8")
        (scratch / "library.ll").write_text(parts.compiled, encoding="utf-8")
        step(scratch / "inlinable.ll", "inlinable.bc", *library.BITCODE_FLAGS)
        step(scratch / "library.ll", "library.o", "-ffunction-sections")

    def _discard_header(self) -> None:
        self._library.unlink(missing_ok=True)
        super()._discard_header()

    def _program_variables(self) -> dict[str, str]:
        if not self.has_header():  # The first program, which is compiled beside the header.
            return {"CXXFLAGS_PROGRAM": self._optimising_flags()}
        reading = [self._flags, *library.PROGRAM_FLAGS, "-include", _in_build("header.hpp")]
        inlinable = ["-Xclang", "-mlink-bitcode-file", "-Xclang", _in_build("inlinable.bc")]
        return {
            "CXXFLAGS_PROGRAM": " ".join(reading),
            "STANREG_OPTIMISER": " ".join([self._optimising_flags(), *library.OPTIMISER_FLAGS, *inlinable]),
            "LDLIBS": f"{_in_build('main.o')} {_in_build(self._library.name)} -Wl,--gc-sections",
        }


def _in_build(name: str) -> str:
    """A file in a build's folder, as a makefile names it to the shell."""
    return f'"$$STANREG_BUILD/{name}"'
