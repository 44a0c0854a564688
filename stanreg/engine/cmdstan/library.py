"""Stan's templates compiled once, as a library that every program links with.

Four fifths of the code in an ordinary compile is from templates that other programs have compiled before. Clang
can leave out of a program whatever its precompiled header has instantiated, and compile that apart. But small
functions must still be inlined into the program's own loops, or its gradient takes up to three times as long. So the
library is split by size: the long functions become an object file, and the short ones stay bitcode, from which each
program takes those that it calls.
"""

import re
from dataclasses import dataclass

from stanreg.engine.cmdstan import tuning
from stanreg.engine.cmdstan.installation import Installation

#: The split reads the text of LLVM's intermediate code, whose form changes between releases.
_TESTED_CLANG = "clang-23"
#: A function of up to so many lines is inlinable. With that, gradients are as fast as from one ordinary compile.
_SHORT = 60

#: The header and the program are read as if unoptimised, or Clang would write out each function for inlining.
_UNOPTIMISED = ("-O0", "-Xclang", "-disable-O0-optnone", "-fomit-frame-pointer")
#: Eigen's switch for its many wrappers, which then need no place in the library. That saves a third of its compile.
_WRAPPERS = "'-DEIGEN_STRONG_INLINE=inline __attribute__((always_inline))'"
HEADER_FLAGS = (*_UNOPTIMISED, _WRAPPERS, "-fpch-codegen")
BITCODE_FLAGS = ("-emit-llvm", "-Xclang", "-disable-llvm-passes")
PROGRAM_FLAGS = (*_UNOPTIMISED, _WRAPPERS, *BITCODE_FLAGS)
#: The program's bitcode is then optimised, without the ban on inlining that reading it so has put on each function.
OPTIMISER_FLAGS = ("-mllvm", "-force-remove-attribute=noinline")
#: For the header's code as text. An alias of a constructor could not be copied into a program.
TEXT_FLAGS = ("-S", "-emit-llvm", "-Xclang", "-mno-constructor-aliases")

_SHARED_FUNCTION = re.compile(
    r"^define weak_odr (?P<head>.*) \{\n(?P<body>(?:(?!\}).*\n)*)\}\n", re.MULTILINE
)
#: A function or a variable that only the library can name.
_INTERNAL = re.compile(
    r"^define internal [^@]*(?P<function>@[\w.]+).*\n(?:(?!\}).*\n)*\}\n|^(?P<variable>@[\w.]+) = internal .*\n",
    re.MULTILINE,
)
#: LLVM's own lists, such as that of the functions which set variables as a process starts.
_LIST = re.compile(r"^@llvm\..*\n", re.MULTILINE)
_NAME = re.compile(r"@[\w.]+")


@dataclass(frozen=True)
class Split:
    """Two modules of LLVM's intermediate code, as text."""

    #: All of the header's code. A short function is compiled only if a long one still calls it.
    compiled: str
    #: The short functions, and declarations of the others.
    inlinable: str


def is_possible(installation: Installation) -> bool:
    """Whether this is the toolchain on which the library has been tested: conda's, on x86-64 Linux."""
    is_tested = installation.compiler.resolve().name == _TESTED_CLANG
    return is_tested and installation.prefix is not None and tuning.is_native(installation)


def split(code: str) -> Split:
    """Divide the header's optimised code."""
    internal = {found["function"] or found["variable"] for found in _INTERNAL.finditer(code)}

    def on_demand_if_short(function: re.Match[str]) -> str:
        # A copy of an internal variable would never be set: some of Stan's constants would be zero.
        if function["body"].count("\n") > _SHORT or internal.intersection(_NAME.findall(function[0])):
            return function[0]
        return function[0].replace("weak_odr", "linkonce_odr", 1)

    def declared(function: re.Match[str]) -> str:
        return f"declare {function['head'].partition(' comdat')[0]}\n"

    compiled = _SHARED_FUNCTION.sub(on_demand_if_short, code)
    # With the internal names gone, any use of one that is left is an error, and not a wrong number.
    inlinable = _LIST.sub("", _INTERNAL.sub("", _SHARED_FUNCTION.sub(declared, compiled)))
    return Split(compiled, inlinable)
