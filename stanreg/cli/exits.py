"""Exit codes."""

from enum import IntEnum

from stanreg.core.errors import CompileError, FileError, SamplingError, StanregError, ToolchainError


class Exit(IntEnum):
    DONE = 0
    MISTAKE = 2
    FILE = 3
    TOOLCHAIN = 4
    SAMPLING = 5
    SOME_FAILED = 6
    DOUBTFUL = 7
    INTERRUPTED = 130
    CLOSED_PIPE = 141


MEANINGS = """exit codes:
  0 done                                   5 Stan could not sample
  2 a mistake in options, model or data    6 some models of a batch failed
  3 a file cannot be read or written       7 problems found, with --strict
  4 no toolchain, or a compile failed      130 interrupted    141 closed pipe"""


def code_of(error: StanregError) -> Exit:
    codes = {
        FileError: Exit.FILE,
        ToolchainError: Exit.TOOLCHAIN,
        CompileError: Exit.TOOLCHAIN,
        SamplingError: Exit.SAMPLING,
    }
    return next((code for kind, code in codes.items() if isinstance(error, kind)), Exit.MISTAKE)
