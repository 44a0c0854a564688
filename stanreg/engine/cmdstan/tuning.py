"""The compiler's flags that make compiles short and gradients fast. docs/engine.md gives the reason for each."""

import platform
import re
import shutil
from functools import cache
from pathlib import Path

from stanreg.engine.cmdstan.installation import NEWEST, Installation, local_settings, text_of

#: What every GCC and Clang takes. Flags follow CmdStan's own, and so override them.
PLAIN_FLAGS = ("-g0", "-O1", "-DNDEBUG", "-Werror=invalid-pch")
_GCC_FLAGS = ("-ftree-vectorize", "-fexpensive-optimizations")
_CLANG_FLAGS = ("-fpch-instantiate-templates", "-Xclang", "-disable-lifetime-markers")
#: An option that GNU's assembler has from version 2.38.
_UNALIGNED = "muse-unaligned-vector-move"
_NATIVE_FLAGS = (
    "-march=native",
    # Eigen allocates as in the main program, and its wider kernels get names of their own.
    "-DEIGEN_MAX_ALIGN_BYTES=16",
    "-DEIGEN_MALLOC_ALREADY_ALIGNED=1",
    "-DEigen=NativeEigen",
    # malloc aligns to 16 bytes only, so no wider load or store may assume more.
    f"-Wa,-{_UNALIGNED}",
)
_NATIVE_CLANG_FLAGS = ("-fno-integrated-as", "-mllvm", "-enable-misched=false")

#: The mangled name of a member function of the class that stanc writes for `model.stan`.
_MEMBER = re.compile(rb"_ZNK?21model_model_namespace11model_model\w+")
#: In those names: the log density with a gradient, a Jacobian and no constants, and the writing of a draw to a
#: `std::vector`. Only approximations write theirs to a `Matrix`.
_BUSY = re.compile("ILb1ELb1E.*var_value|write_array(?!_impl.*Matrix)")
#: The function that makes a model, with its arguments, and the class's constructor, which takes the same ones.
_NEW_MODEL = re.compile(rb"_Z9new_model(\w+)")
_CONSTRUCTOR = b"_ZN21model_model_namespace11model_modelC2E"


def flags(installation: Installation) -> list[str]:
    """The tuned flags for the header and the program."""
    chosen = [*PLAIN_FLAGS, *(_CLANG_FLAGS if installation.is_clang else _GCC_FLAGS)]
    if is_native(installation):
        chosen += _NATIVE_FLAGS
        if installation.is_clang:
            chosen += _NATIVE_CLANG_FLAGS
    return chosen


def is_native(installation: Installation) -> bool:
    """Whether programs can use all of this processor and still link with CmdStan's own main program."""
    # GCC misaligns the stack for AVX on Windows, and Apple's assembler lacks the option.
    if platform.machine() != "x86_64" or installation.sdk or platform.libc_ver()[0] != "glibc":
        return False
    if installation.version[:2] > NEWEST:
        return False
    if re.search(r"-march|-mavx|EIGEN", local_settings(installation.home)):  # The user has chosen already.
        return False
    from_conda = installation.prefix and next(installation.prefix.glob("bin/*-linux-gnu-as"), None)
    return _can_unalign(from_conda or shutil.which("as"))


@cache
def _can_unalign(assembler: Path | str | None) -> bool:
    return assembler is not None and _UNALIGNED.encode() in Path(assembler).read_bytes()


def idle_functions(executable: Path) -> str:
    """Clang's flags to leave unoptimised the model's functions that sampling seldom calls.

    Every model's have the same names, which depend on the compiler and so are read from one that it made.
    """
    binary = executable.read_bytes()
    # A program without data has its constructor inlined, which leaves no name.
    constructors = [_CONSTRUCTOR + arguments for arguments in _NEW_MODEL.findall(binary)]
    names = sorted({name.decode() for name in [*_MEMBER.findall(binary), *constructors]})
    idle = [name for name in names if not _BUSY.search(name)]
    attributes = ("noinline", "optnone")
    return "".join(
        f"-mllvm -force-attribute={name}:{attribute}\n" for name in idle for attribute in attributes
    )


@cache
def processor() -> str:
    """The processor's features, which tell apart the machines that share a cache."""
    features = re.search(r"^flags.*", text_of(Path("/proc/cpuinfo")), re.MULTILINE)
    return features[0] if features else platform.node()
