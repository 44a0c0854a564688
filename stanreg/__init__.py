"""Bayesian regression from R-style formulas, fitted with Stan."""

import importlib
from typing import Any

#: The public names, by the module that defines them. Each is imported on first use.
_EXPORTS = {
    "api": "brm default_prior load stancode standata",
    "batch.batch": "brm_batch",
    "batch.multiple": "brm_multiple",
    "batch.trees": "compare_trees",
    "core.errors": "ArgumentError CompileError DataError FamilyError FileError FormulaError "
    "ImproperPosteriorError LimitError PriorError SamplingError StanregError StanregWarning ToolchainError",
    "design.matrix": "model_matrix",
    "families.registry": "family",
    "families.custom": "custom_family",
    "fit.comparison": "loo_compare model_weights",
    "fit.display": "mcmc_plot",
    "fit.fit": "Fit",
    "fit.model": "Model",
    "formula.bf": "bf mvbf",
    "model.stanvar": "stanvar",
    "priors.prior": "prior",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}


def _constructors() -> dict[str, Any]:
    from stanreg.families.registry import families

    return {name.replace(".", "_"): kind for name, kind in families().items()}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name == "__all__":
        return [*_HOMES, *_constructors()]
    if not name.startswith("_") and name in _constructors():
        return _constructors()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
