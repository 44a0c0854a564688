"""Libraries that only some features need."""

import importlib
from types import ModuleType

from stanreg.core.errors import StanregError


class MissingExtraError(StanregError, ImportError):
    """An optional library is not installed."""


def require(module: str, extra: str, feature: str) -> ModuleType:
    """The module, or an error that says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs a library that cannot be imported ({error}). Run: pip install 'stanreg[{extra}]'"
        ) from error
