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
# cmdstanpy refuses older releases, and the build has been tested on no newer one.
OLDEST, NEWEST = (2, 37), (2, 39)

_CONDA_COMPILERS = ("*-clang++", "clang++", "*-conda-*-c++", "*-mingw32-g++.exe", "g++.exe")
_CONDA_FOLDERS = ("Library/bin", "Library/mingw-w64/bin", "Library/usr/bin", "bin")
# Left by other builds, these would change programs without changing their key.
_IGNORED = re.compile(r"(CXX|CPP|LD|MAKE|STANC)FLAGS.*|LDLIBS|O|STAN(_.*)?|MATH|TBB(_.*)?|USER_HEADER")
# Otherwise glibc hands large vectors back to the system after each gradient, which takes a tenth of the time.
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
        return "clang" in self.compiler.resolve().name or (from_apple)

    def key(self) -> str:
        """Changes whenever CmdStan, its settings, the compiler or the SDK does."""
        files = [self.stanc, self.compiler, self.home / "makefile", self.home / "make/local"]
        files += [self.sdk / "SDKSettings.json"] if self.sdk else []
        stamps = [(file.stat().st_size, int(file.stat().st_mtime)) for file in files if file.exists()]
        return cache.digest(self.home, self.compiler, self.sdk, stamps, platform.machine())

    def environment(self) -> dict[str, str]:
        """The environment for cmdstanpy, make and compiled programs."""
        env = {name: value for name, value in os.environ.items() if not _IGNORED.fullmatch(name)}
        # Windows finds TBB's library through PATH.
        folders = [*self.folders, self.home / "stan/lib/stan_math/lib/tbb", env.get("PATH", os.defpath)]
        env |= {"PATH": os.pathsep.join(map(str, folders)), "CMDSTAN": str(self.home), "MAKE": self.make.stem}
        env.setdefault("GLIBC_TUNABLES", _KEEP_MEMORY)
        paths = {"SDKROOT": self.sdk, "STANREG_PREFIX": self.prefix}
        return env | {name: str(path) for name, path in paths.items() if path}

    def make_options(self) -> dict[str, str]:
        """What make must be told where no conda environment is active."""
        options = {"CXX": self.compiler.name} if self.prefix else {}
        # conda records the path of its TBB unquoted. On Windows it records none, and uses CmdStan's own.
        if self.prefix and "TBB_LIB" in local_settings(self.home):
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
    above = home.parents[1:3] if home.parent.name == "bin" else ()
    prefix = next((up for up in above if (up / "conda-meta").is_dir()), None)
    folders = tuple(prefix / name for name in _CONDA_FOLDERS) if prefix else _rtools()
    search = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    own = (file for name in _CONDA_COMPILERS for folder in folders for file in sorted(folder.glob(name)))
    sdk = apple_sdk()
    stated = re.findall(r"^CXX\s*:?=\s*([^\s$]+)", local_settings(home), re.MULTILINE)
    name = (stated[-1:] or os.environ.get("CXX", "").split() or ["clang++" if sdk else "g++"])[0]
    compiler = (prefix and next(own, None)) or shutil.which(name, path=search)
    make = shutil.which("make", path=search) or shutil.which("mingw32-make", path=search)
    if not compiler or not make:
        raise ToolchainError(f"there is no {'make' if compiler else 'C++ compiler'} to go with it")
    return Installation(home, version, Path(compiler), Path(make), folders, prefix, sdk)


def version_of(home: Path) -> tuple[int, ...]:
    """The release that a folder's makefile states, or nothing."""
    found = re.search(r"(?m)^CMDSTAN_VERSION\s*:?=\s*(\d+)\.(\d+)\.(\d+)", text_of(home / "makefile"))
    return tuple(map(int, found.groups())) if found else ()


def dotted(version: tuple[int, ...]) -> str:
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
