"""A CmdStan on disk, with the compiler, make and SDK that go with it."""

import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stanreg.core.errors import ToolchainError
from stanreg.engine.cmdstan import cache

EXE = ".exe" if os.name == "nt" else ""
#: cmdstanpy refuses older releases.
OLDEST = (2, 37)
#: The build has been tested on no newer release.
NEWEST = (2, 39)

#: The names of conda's C++ compilers, the preferred first, and the folders of a prefix that hold programs.
_CONDA_COMPILERS = ("*-clang++", "clang++", "*-conda-*-c++", "*-mingw32-g++.exe", "g++.exe")
_CONDA_FOLDERS = ("Library/bin", "Library/mingw-w64/bin", "Library/usr/bin", "bin")
#: Left by other builds, these would change programs without changing their key.
_IGNORED = re.compile(r"(CXX|CPP|LD|MAKE|STANC)FLAGS.*|LDLIBS|O|STAN(_.*)?|MATH|TBB(_.*)?|USER_HEADER")
#: Where CmdStan builds its own TBB.
_TBB_FOLDER = "stan/lib/stan_math/lib/tbb"
#: The libraries of TBB and of GCC's runtime, which a compiled program loads on Windows.
_WINDOWS_LIBRARIES = ("tbb.dll", "libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll")
#: Otherwise glibc hands large vectors back to the system after each gradient, which takes a tenth of the time.
#: It is to keep 256 MB of freed memory, and to map only blocks over 32 MB, the largest threshold that it allows.
_KEEP_MEMORY = (
    f"glibc.malloc.trim_threshold={2**28}:glibc.malloc.mmap_threshold={2**25}:glibc.malloc.hugetlb=1"
)


@dataclass(frozen=True)
class Installation:
    """A built CmdStan, which stanreg only reads. `prefix` is its conda prefix, and `folders` hold its tools."""

    home: Path
    version: tuple[int, ...]
    compiler: Path
    make: Path
    folders: tuple[Path, ...]
    prefix: Path | None
    sdk: Path | None

    @property
    def stanc(self) -> Path:
        """The Stan-to-C++ translator."""
        return self.home / "bin" / f"stanc{EXE}"

    @property
    def is_clang(self) -> bool:
        """Whether the compiler is Clang, which Apple also ships under the name g++."""
        from_apple = self.compiler.parent == Path("/usr/bin") and bool(self.sdk)
        return "clang" in self.compiler.resolve().name or from_apple

    def key(self) -> str:
        """Changes whenever CmdStan, its settings, the compiler or the SDK does."""
        files = [self.stanc, self.compiler, self.home / "makefile", self.home / "make/local"]
        if self.sdk:
            files.append(self.sdk / "SDKSettings.json")
        stamps = [(file.stat().st_size, int(file.stat().st_mtime)) for file in files if file.exists()]
        return cache.digest(self.home, self.compiler, self.sdk, stamps, platform.machine())

    def environment(self) -> dict[str, str]:
        """The environment for cmdstanpy, make and compiled programs."""
        env = {name: value for name, value in os.environ.items() if not _IGNORED.fullmatch(name)}
        # Windows finds TBB's library through PATH.
        folders = [*self.folders, self.home / _TBB_FOLDER, env.get("PATH", os.defpath)]
        env |= {"PATH": os.pathsep.join(map(str, folders)), "CMDSTAN": str(self.home), "MAKE": self.make.stem}
        env.setdefault("GLIBC_TUNABLES", _KEEP_MEMORY)
        paths = {"SDKROOT": self.sdk, "STANREG_PREFIX": self.prefix}
        return env | {name: str(path) for name, path in paths.items() if path}

    def libraries(self) -> list[Path]:
        """The files that a compiled program needs beside it on Windows. Elsewhere it records where they are."""
        folders = [self.home / _TBB_FOLDER, self.compiler.parent, *self.folders]
        candidates = [folder / name for folder in reversed(folders) for name in _WINDOWS_LIBRARIES]
        return list({file.name: file for file in candidates if file.exists()}.values())

    def make_options(self) -> dict[str, str]:
        """What make must be told where no conda environment is active, as the text of a makefile's variables."""
        if not self.prefix:
            return {}
        options = {"CXX": self.compiler.name}
        # conda records the path of its TBB unquoted. On Windows it records none, and uses CmdStan's own.
        if "TBB_LIB" in local_settings(self.home):
            library = '"$$STANREG_PREFIX/lib"'
            options["CXXFLAGS_TBB"] = '-I "$$STANREG_PREFIX/include"'
            options["LDFLAGS_TBB"] = f"-L {library} $(LDFLAGS_TBB_DTAGS) -Xlinker -rpath -Xlinker {library}"
            if self.is_clang and "," in str(self.prefix):  # Its own settings would split the path there.
                options["LDFLAGS_TBB"] += " --no-default-config"
        return options


def inspect(home: Path) -> Installation:
    """The installation at `home`. A `ToolchainError` gives the reason that it cannot be used."""
    if not (version := version_of(home)):
        raise ToolchainError("it holds no CmdStan makefile")
    if version < OLDEST:
        raise ToolchainError(f"it is version {dotted(version)}, and {dotted(OLDEST)} or later is needed")
    if not (home / "bin" / f"stanc{EXE}").exists() or not any(home.glob("src/cmdstan/main*.o")):
        raise ToolchainError("it is not built (run `make build` there)")
    prefix = _conda_prefix(home)
    folders = tuple(prefix / name for name in _CONDA_FOLDERS) if prefix else _rtools()
    search = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    sdk = apple_sdk()
    compiler = (prefix and _conda_compiler(folders)) or shutil.which(_compiler_name(home, sdk), path=search)
    if not compiler:
        raise ToolchainError("there is no C++ compiler to go with it")
    make = shutil.which("make", path=search) or shutil.which("mingw32-make", path=search)
    if not make:
        raise ToolchainError("there is no make to go with it")
    return Installation(home, version, Path(compiler), Path(make), folders, prefix, sdk)


def _conda_prefix(home: Path) -> Path | None:
    """The conda environment that holds CmdStan as `bin/cmdstan`, or on Windows as `Library/bin/cmdstan`."""
    if home.parent.name != "bin":
        return None
    return next((folder for folder in home.parents[1:3] if (folder / "conda-meta").is_dir()), None)


def _conda_compiler(folders: tuple[Path, ...]) -> Path | None:
    compilers = (
        file for name in _CONDA_COMPILERS for folder in folders for file in sorted(folder.glob(name))
    )
    return next(compilers, None)


def _compiler_name(home: Path, sdk: Path | None) -> str:
    """The compiler that CmdStan's makefile would choose: that of `make/local`, of `$CXX`, or of the system."""
    if stated := re.findall(r"^CXX\s*:?=\s*([^\s$]+)", local_settings(home), re.MULTILINE):
        return stated[-1]
    if command := os.environ.get("CXX", "").split():
        return command[0]
    return "clang++" if sdk else "g++"


def version_of(home: Path) -> tuple[int, ...]:
    """The release that a folder's makefile states, or nothing."""
    stated = re.search(r"(?m)^CMDSTAN_VERSION\s*:?=\s*(\d+)\.(\d+)\.(\d+)", text_of(home / "makefile"))
    return tuple(map(int, stated.groups())) if stated else ()


def dotted(version: tuple[int, ...]) -> str:
    """A release as it is written, such as 2.39.0."""
    return ".".join(map(str, version))


def local_settings(home: Path) -> str:
    """The text of `make/local` without its comments."""
    return re.sub("#.*", "", text_of(home / "make/local"))


def text_of(path: Path) -> str:
    """A file's text, or nothing if it cannot be read."""
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def apple_sdk() -> Path | None:
    """On macOS, the SDK as it is now. Without one, a `ToolchainError`."""
    if platform.system() != "Darwin":
        return None
    with suppress(OSError):
        sdk = subprocess.run(["xcrun", "--show-sdk-path"], capture_output=True, text=True).stdout.strip()
        if sdk and Path(sdk).is_dir():
            return Path(sdk).resolve()
    raise ToolchainError("Apple's SDK is missing (run `xcode-select --install`)")


def _rtools() -> tuple[Path, ...]:
    """On Windows, the folders of RTools, which cmdstanpy also puts on PATH."""
    if platform.system() == "Windows":
        from cmdstanpy.utils import cxx_toolchain_path

        with suppress(ValueError):
            return tuple(map(Path, cxx_toolchain_path()))
    return ()
