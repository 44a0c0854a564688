"""A model as the arguments that make it, and back."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stanreg.core.errors import FamilyError, StanregWarning
from stanreg.families import registry
from stanreg.families.base import Family
from stanreg.families.custom.family import Custom, custom_family
from stanreg.families.mixture import Mixture
from stanreg.formula.bf import Formulas
from stanreg.model.checked import CheckedModel
from stanreg.storage.codec import digest
from stanreg.terms.scope import Rows


def families_of(model: CheckedModel) -> list[Family]:
    """Each response's family, as it was given."""
    return [response.syntax.family for response in model.responses]


def _described(family: Family) -> dict[str, Any]:
    return {"name": type(family).name, "options": dict(sorted(family.options.items()))}


def _family_from(description: Mapping[str, Any]) -> Family:
    """The inverse of `_described`."""
    makers: dict[str, Callable[..., Family]] = {Custom.name: custom_family, Mixture.name: Mixture}
    makers = registry.families() | makers
    if description["name"] not in makers:
        raise FamilyError(
            f"The fit's family {description['name']!r} is not part of this stanreg. "
            "Import the module that defines it, or give it as load(path, family=)."
        )
    return makers[description["name"]](**description["options"])


def arguments_of(model: CheckedModel) -> dict[str, Any]:
    """The values from which `rebuild` makes the model again."""
    # A model on a fold learned from more rows than it is fitted to.
    all_rows = model.responses[0].all_rows
    return {
        "formulas": list(model.formula.responses),
        "family_in_formula": [formula.family is not None for formula in model.formula.responses],
        "rescor": model.formula.rescor,
        "families": [_described(family) for family in families_of(model)],
        "knots": model.knots,
        "priors": list(model.priors),
        "stanvars": list(model.stanvars),
        "sample_prior": model.sample_prior,
        "reformulate": bool(model.reformulate),
        "drop_unused_levels": bool(model.drop_unused_levels),
        "inherited": model.inherited,
        "data": model.as_given(all_rows.frame),
        "rows": None if model.rows is all_rows else model.rows.frame,
        "data2": dict(sorted(model.data2.items())),
    }


def _families(stored: Sequence[Mapping[str, Any]], given: Any) -> list[Family]:
    """The stored families, each replaced by the given one that is described alike."""
    if given is None:
        given = []
    elif not isinstance(given, list | tuple):
        given = [given]
    offered = [registry.as_family(family) for family in given]
    offered_keys = [digest(_described(family), "family") for family in offered]
    stored_keys = [digest(description, "family") for description in stored]
    for family, key in zip(offered, offered_keys, strict=True):
        if key not in stored_keys:
            names = ", ".join(f"{saved['name']} with the options {saved['options']}" for saved in stored)
            raise FamilyError(f"The fit was made with {names}, not with {family!r}. Give the same family.")
    if offered_keys == stored_keys:
        return offered
    families = []
    for description, key in zip(stored, stored_keys, strict=True):
        if key in offered_keys:
            families.append(offered[offered_keys.index(key)])
        else:
            families.append(_family_from(description))
    return families


def rebuild(arguments: Mapping[str, Any], family: Any, kind: type[CheckedModel]) -> CheckedModel:
    """The model, without the warnings and checks that it has been through once."""
    families = _families(arguments["families"], family)
    responses = list(arguments["formulas"])
    for k, in_formula in enumerate(arguments["family_in_formula"]):
        if in_formula:
            responses[k] = replace(responses[k], family=families[k])
    formula = Formulas(tuple(responses), arguments["rescor"])
    family = families if len(families) > 1 else families[0]
    names = ("knots", "stanvars", "sample_prior", "reformulate", "drop_unused_levels", "data2")
    options = {name: arguments[name] for name in names}
    with warnings.catch_warnings(action="ignore", category=StanregWarning):
        model = kind.unchecked(formula, arguments["data"], family, prior=arguments["priors"], **options)
    for built in filter(None, (model, model.original)):
        built.inherited = arguments["inherited"]
        if arguments["rows"] is not None:
            built.rows = Rows(arguments["rows"])
    return model
