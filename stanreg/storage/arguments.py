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


def arguments_of(model: CheckedModel) -> dict[str, Any]:
    """The values from which `rebuild` makes the model again."""
    # A model on a fold learned from more rows than it is fitted to.
    all_rows = model.responses[0].all_rows
    return {
        "formulas": list(model.formula.responses),
        "family_in_formula": [one.family is not None for one in model.formula.responses],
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
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    offered = [registry.as_family(one) for one in listed]
    keys, wanted = ([digest(one, "family") for one in group] for group in (map(_described, offered), stored))
    for family, key in zip(offered, keys, strict=True):
        if key not in wanted:
            names = ", ".join(f"{one['name']} with the options {one['options']}" for one in stored)
            raise FamilyError(f"The fit was made with {names}, not with {family!r}. Give the same family.")
    if keys == wanted:
        return offered
    found = []
    makers: dict[str, Callable[..., Family]] = {Custom.name: custom_family, Mixture.name: Mixture}
    makers = registry.families() | makers
    for one, key in zip(stored, wanted, strict=True):
        if key not in keys and one["name"] not in makers:
            raise FamilyError(
                f"The fit's family {one['name']!r} is not part of this stanreg. "
                "Import the module that defines it, or give it as load(path, family=)."
            )
        found.append(offered[keys.index(key)] if key in keys else makers[one["name"]](**one["options"]))
    return found


def rebuild(arguments: Mapping[str, Any], family: Any, kind: type[CheckedModel]) -> CheckedModel:
    """The model, without the warnings and checks that it has been through once."""
    families = _families(arguments["families"], family)
    each = zip(arguments["formulas"], families, arguments["family_in_formula"], strict=True)
    formulas = tuple(replace(one, family=own) if within else one for one, own, within in each)
    names = ("knots", "stanvars", "sample_prior", "reformulate", "drop_unused_levels", "data2")
    options = {name: arguments[name] for name in names} | {"prior": arguments["priors"]}
    formula, family = Formulas(formulas, arguments["rescor"]), families if len(families) > 1 else families[0]
    with warnings.catch_warnings(action="ignore", category=StanregWarning):
        model = kind.unchecked(formula, arguments["data"], family, **options)
    for one in filter(None, (model, model.original)):
        one.inherited = arguments["inherited"]
        one.rows = one.rows if arguments["rows"] is None else Rows(arguments["rows"])
    return model
