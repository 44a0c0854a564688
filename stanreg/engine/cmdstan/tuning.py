"""The compiler's flags that make compiles short and gradients fast. docs/engine.md gives the reason for each."""

import platform
import re
import shutil
from functools import cache as remembered
from pathlib import Path

from stanreg.engine.cmdstan.installation import NEWEST, Installation, local_settings, text_of

_UNALIGNED = "muse-unaligned-vector-move"
_MEMBER = re.compile(rb"_ZNK?21model_model_namespace11model_model\w+")
#: In those names: the log density with a gradient, a Jacobian and no constants, and the writing of a draw.
_BUSY = re.compile("ILb1ELb1E.*var_value|write_array")


@remembered
def _can_unalign(assembler: Path | str | None) -> bool:
    """GNU's assembler has the option from version 2.38."""
    return assembler is not None and _UNALIGNED.encode() in Path(assembler).read_bytes()


def is_native(installation: Installation) -> bool:
    """Whether programs can use all of this processor and still link with CmdStan's own main program."""
    # GCC misaligns the stack for AVX on Windows, and Apple's assembler lacks the option.
    suits = platform.machine() == "x86_64" and not installation.sdk and platform.libc_ver()[0] == "glibc"
    stated = re.search(r"-march|-mavx|EIGEN", local_settings(installation.home))
    own = installation.prefix and next(installation.prefix.glob("bin/*-linux-gnu-as"), None)
    tested = installation.version[:2] <= NEWEST
    return suits and tested and not stated and _can_unalign(own or shutil.which("as"))


def flags(installation: Installation) -> list[str]:
    """Flags for the header and the program. They follow CmdStan's own, and so override them."""
    chosen = ["-g0", "-O1", "-DNDEBUG", "-Werror=invalid-pch"]
    clang = ["-fpch-instantiate-templates", "-Xclang", "-disable-lifetime-markers"]
    chosen += clang if installation.is_clang else ["-ftree-vectorize", "-fexpensive-optimizations"]
    if is_native(installation):
        # Eigen allocates as in the main program, and its wider kernels get names of their own.
        chosen += ["-march=native", "-DEIGEN_MAX_ALIGN_BYTES=16", "-DEIGEN_MALLOC_ALREADY_ALIGNED=1"]
        # malloc aligns to 16 bytes only, so no wider load or store may assume more.
        chosen += ["-DEigen=NativeEigen", f"-Wa,-{_UNALIGNED}"]
        chosen += ["-fno-integrated-as", "-mllvm", "-enable-misched=false"] if installation.is_clang else []
    return chosen


def idle_functions(executable: Path) -> str:
    """Clang's flags to leave unoptimised the model's functions that sampling seldom calls.

    Every model's have the same names, which depend on the compiler and so are read from one that it made.
    """
    names = sorted({name.decode() for name in _MEMBER.findall(executable.read_bytes())})
    idle = [f"{name}:{mark}" for name in names if not _BUSY.search(name) for mark in ("noinline", "optnone")]
    return "".join(f"-mllvm -force-attribute={one}\n" for one in idle)


@remembered
def processor() -> str:
    """Tells apart the machines that share a cache."""
    found = re.search(r"^flags.*", text_of(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[0] if found else platform.node()
