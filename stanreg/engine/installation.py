"""A CmdStan on disk, and the compiler commands that its makefiles describe."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson

from stanreg.core.errors import ToolchainError
from stanreg.engine import cache

EXE = ".exe" if sys.platform == "win32" else ""
OLDEST = (2, 35)

_CONDA_COMPILERS = ("*-conda-*-c++", "*-apple-*-clang++", "*-mingw32-g++.exe", "g++.exe", "clang++")
# Left by other builds, these would change programs without changing their key.
_IGNORED_VARIABLES = ("CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "MAKEFLAGS", "O", "STAN", "MATH", "TBB")
_PREFIX_MARK = "@PREFIX@"
_QUESTIONS = {
    "compile": "$(COMPILE.cpp) $(CXXFLAGS_PROGRAM)",
    "link": "$(LINK.cpp)",
    "libraries": "$(LDLIBS) $(SUNDIALS_TARGETS) $(MPI_TARGETS) $(TBB_TARGETS)",
    "main": "$(CMDSTAN_MAIN_O)",
}


@dataclass(frozen=True)
class Recipe:
    """The arguments that compile and link a program, when run in CmdStan's folder."""

    compile: list[str]
    link: list[str]
    libraries: list[str]
    main: list[str]


@dataclass(frozen=True)
class Installation:
    """A built CmdStan with a compiler. stanreg only ever reads it. `prefix` is its conda prefix, if any."""

    home: Path
    version: str
    compiler: Path
    make: Path
    prefix: Path | None

    @property
    def stanc(self) -> Path:
        """The Stan-to-C++ translator."""
        return self.home / "bin" / f"stanc{EXE}"

    def key(self) -> str:
        """Changes whenever CmdStan, its settings or the compiler does."""
        files = (self.stanc, self.compiler, self.home / "makefile", self.home / "make" / "local")
        stats = [file.stat() for file in files if file.exists()]
        stamps = [(stat.st_size, int(stat.st_mtime)) for stat in stats]
        return cache.digest(str(self.home), str(self.compiler), stamps)

    def environment(self) -> dict[str, str]:
        """The environment for the compiler and for compiled programs."""
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in _IGNORED_VARIABLES and not name.startswith("STAN_")
        }
        # Windows finds TBB's library through PATH.
        folders = [*_program_folders(self.prefix), self.home / "stan/lib/stan_math/lib/tbb"]
        env["PATH"] = os.pathsep.join([*map(str, folders), env.get("PATH", os.defpath)])
        return env

    def recipe(self, threads: bool) -> Recipe:
        """Ask make for its commands once, and keep the answer. No path of ours passes through make."""
        path = cache.cache_folder() / "recipes" / f"{cache.digest(self.key(), threads)}.json"
        if not path.exists():
            with cache.making(path) as scratch:
                if scratch:
                    (scratch / path.name).write_bytes(orjson.dumps(asdict(self._ask_make(threads))))
                    cache.publish(scratch / path.name, path)
        return Recipe(**orjson.loads(path.read_bytes()))

    def _ask_make(self, threads: bool) -> Recipe:
        options = ["PRECOMPILED_HEADERS=false", *(["STAN_THREADS=true"] if threads else [])]
        if self.prefix:
            options += [f"CXX={self.compiler.name}", f"TBB_INC={_PREFIX_MARK}/include"]
            options += [f"TBB_LIB={_PREFIX_MARK}/lib"]
        questions = "".join(f"$(info stanreg-{name}={value})\n" for name, value in _QUESTIONS.items())
        result = subprocess.run(
            [str(self.make), "-f", "makefile", "-f", "-", *options, "stanreg"],
            input=f"{questions}stanreg: ;\n".encode(),
            cwd=self.home,
            env=self.environment(),
            capture_output=True,
        )
        if result.returncode:
            raise ToolchainError(f"make cannot read its makefiles: {os.fsdecode(result.stderr).strip()}")
        answers = dict(re.findall(r"^stanreg-(\w+)=(.*)$", os.fsdecode(result.stdout), re.MULTILINE))
        recipe = Recipe(**{name: self._arguments(answers[name]) for name in _QUESTIONS})
        for library in recipe.libraries:
            if not library.startswith("-") and not (self.home / library).exists():
                raise ToolchainError("it is not built (run `make build` there)")
        if sys.platform == "darwin" and self.prefix:
            sdk = subprocess.run(["xcrun", "--show-sdk-path"], capture_output=True, text=True)
            if sdk.returncode:
                raise ToolchainError("Apple's SDK is missing (run `xcode-select --install`)")
            for command in (recipe.compile, recipe.link):
                command += ["-isysroot", sdk.stdout.strip()]
        return recipe

    def _arguments(self, line: str) -> list[str]:
        words = []
        for word in shlex.split(line.replace("\\", "/") if sys.platform == "win32" else line):
            if word.startswith("-Wl,") and _PREFIX_MARK in word:  # -Wl would split our path at its commas.
                words += [piece for part in word.split(",")[1:] for piece in ("-Xlinker", part)]
            else:
                words.append(str(self.compiler) if word == self.compiler.name else word)
        return [word.replace(_PREFIX_MARK, str(self.home.parent.parent)) for word in words]


def inspect(home: Path) -> Installation:
    """The installation at `home`. A `ToolchainError` gives the reason that it cannot be used."""
    version = re.search(r"^CMDSTAN_VERSION\s*:?=\s*((\d+)\.(\d+)\S*)", _text(home / "makefile"), re.MULTILINE)
    if not version:
        raise ToolchainError("it holds no CmdStan makefile")
    if (int(version[2]), int(version[3])) < OLDEST:
        raise ToolchainError(f"it is version {version[1]}, and {OLDEST[0]}.{OLDEST[1]} or later is needed")
    if not (home / "bin" / f"stanc{EXE}").exists():
        raise ToolchainError("it is not built (run `make build` there)")
    prefix = next((up for up in home.parents[1:3] if home.parent.name == "bin" and _is_conda(up)), None)
    folders = _program_folders(prefix)
    search = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    own = (
        file for pattern in _CONDA_COMPILERS for folder in folders for file in sorted(folder.glob(pattern))
    )
    compiler = next(own, None) or shutil.which(_compiler_name(home), path=search)
    make = shutil.which("make", path=search) or shutil.which("mingw32-make", path=search)
    if not compiler or not make:
        raise ToolchainError(f"there is no {'make' if compiler else 'C++ compiler'} to go with it")
    return Installation(home, version[1], Path(compiler), Path(make), prefix)


def _is_conda(prefix: Path) -> bool:
    return (prefix / "conda-meta").is_dir()


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _compiler_name(home: Path) -> str:
    stated = re.findall(r"^CXX\s*:?=\s*([^\s$]+)", _text(home / "make" / "local"), re.MULTILINE)
    usual = "clang++" if sys.platform == "darwin" else "g++"
    return (stated[-1:] or os.environ.get("CXX", "").split() or [usual])[0]


def _program_folders(prefix: Path | None) -> list[Path]:
    names = ("Library/bin", "Library/mingw-w64/bin", "Library/usr/bin") if sys.platform == "win32" else ()
    return [prefix / name for name in (*names, "bin")] if prefix else []
