"""The compiler's flags and the edits to Stan's headers that make compiles short and gradients fast.

docs/engine.md gives the reason for each.
"""

import platform
import re
from functools import cache as remembered
from pathlib import Path

from stanreg.engine.cmdstan.installation import NEWEST, Installation, local_settings, text_of

_GRADIENT = "static_cast<const M*>(this)->template log_prob<true, true>(x, msgs)"


def is_native(installation: Installation) -> bool:
    """Whether programs can use all of this processor and still link with CmdStan's own main program."""
    # GCC misaligns the stack for AVX on Windows. Elsewhere malloc must align as the main program expects.
    suits = platform.machine() == "x86_64" and (installation.sdk or platform.libc_ver()[0] == "glibc")
    stated = re.search(r"-march|-mavx|EIGEN", local_settings(installation.home))
    return bool(suits) and not stated and installation.version[:2] <= NEWEST


def flags(installation: Installation) -> list[str]:
    """Flags for the header and the program. They follow CmdStan's own, and so override them."""
    chosen = ["-g0", "-O1", "-DNDEBUG", "-Werror=invalid-pch"]
    clang = ["-fpch-instantiate-templates", "-Xclang", "-disable-lifetime-markers"]
    chosen += clang if installation.is_clang else ["-ftree-vectorize", "-fexpensive-optimizations"]
    if is_native(installation):
        # Eigen allocates as in the main program, and its wider kernels get names of their own.
        chosen += ["-march=native", "-DEIGEN_MAX_ALIGN_BYTES=16", "-DEIGEN_MALLOC_ALREADY_ALIGNED=1"]
        chosen += ["-DEigen=NativeEigen"]
    return chosen


def header(installation: Installation) -> str:
    """What is precompiled: Stan's model header without the base class, which `model_base` replaces."""
    stock = text_of(installation.home / "stan/src/stan/model/model_header.hpp")
    lines = re.findall(r"^#include (?!.*_crtp).*", stock, re.MULTILINE)
    if is_native(installation):  # malloc aligns to 16 bytes only, so no wider load or store may assume more.
        moves = [(f"_mm{bits}_{move}", bits) for bits in (256, 512) for move in ("load", "store")]
        names = [(move, kind) for move, bits in moves for kind in ("pd", "ps", f"si{bits}")]
        lines[:0] = [
            "#include <immintrin.h>",
            *(f"#define {move}_{kind} {move}u_{kind}" for move, kind in names),
        ]
    return "\n".join([*lines, ""])


def model_base(installation: Installation) -> str:
    """Stan's base class, with its sixteen forms of `log_prob` all calling the one that NUTS uses."""

    def body(method: re.Match[str]) -> str:
        start = "math::nested_rev_autodiff nested;" if method[2] == "double" else ""
        point = "Eigen::Matrix<math::var, -1, 1> x = math::to_vector(theta);"
        return f"{method[1]} {start} {point} return {_GRADIENT}{'.val()' if start else ''};"

    stock = text_of(installation.home / "stan/src/stan/model/model_base_crtp.hpp")
    edited, count = re.subn(r"(inline (double|math::var) log_prob\w*\([^{]*\{)[^}]*", body, stock)
    return edited if count == 16 else stock


@remembered
def processor() -> str:
    """Tells apart the machines that share a cache."""
    found = re.search(r"^flags.*", text_of(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[0] if found else platform.node()
