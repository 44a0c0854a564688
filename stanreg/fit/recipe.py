"""A model as the arguments that make it, and back."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from stanreg.codegen.render import render
from stanreg.core.errors import FamilyError, StanregWarning
from stanreg.engine.job import Settings
from stanreg.families import registry
from stanreg.families.base import Family
from stanreg.families.custom import Custom, custom_family
from stanreg.fit.codec import digest
from stanreg.fit.model import Model
from stanreg.formula.bf import Formula, Formulas
from stanreg.model.program import Program
from stanreg.model.stanvar import Stanvar
from stanreg.priors.prior import Prior
from stanreg.terms.scope import Rows


def as_dict(record: Any, *without: str) -> dict[str, Any]:
    """A dataclass's fields, uncopied."""
    return {field.name: getattr(record, field.name) for field in fields(record) if field.name not in without}


def families_of(model: Model) -> list[Family]:
    """Each response's family, as it was given."""
    return [response.syntax.family for response in model.responses]


def _described(family: Family) -> dict[str, Any]:
    return {"name": type(family).name, "options": dict(sorted(family.options.items()))}


def recipe_of(model: Model) -> dict[str, Any]:
    """Plain values from which `rebuild` makes the model again."""
    # A model on a fold keeps the levels and bases that it learned from all rows.
    learned = model.predictors[0].scope.rows
    return {
        "formulas": [
            as_dict(one, "family") | {"own_family": one.family is not None} for one in model.formula.responses
        ],
        "rescor": model.formula.rescor,
        "families": [_described(family) for family in families_of(model)],
        "priors": [as_dict(prior) for prior in model.priors],
        "stanvars": [as_dict(stanvar) for stanvar in model.stanvars],
        "sample_prior": model.sample_prior,
        "reformulate": bool(model.reformulate),
        "inherited": model.inherited,
        "data": learned.frame[model.column_order],
        "rows": None if model.rows is learned else model.rows.frame,
        "data2": dict(sorted(model.data2.items())),
    }


def fingerprint(model: Model, settings: Settings, others: Sequence[Model] = ()) -> str:
    """A hash of all that a fit depends on. `others` are the models on further imputed data sets."""
    code = render(Program(model, generic=True))
    chosen = as_dict(settings, "cores", "silent") | {"control": sorted((settings.control or {}).items())}
    return digest([recipe_of(model), code, chosen, [other.rows.frame for other in others]], "model")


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
    makers: dict[str, Callable[..., Family]] = {**registry.families(), Custom.name: custom_family}
    for one, key in zip(stored, wanted, strict=True):
        if key not in keys and one["name"] not in makers:
            raise FamilyError(
                f"The fit's family {one['name']!r} is not part of this stanreg. "
                "Import the module that defines it, or give it as load(path, family=)."
            )
        found.append(offered[keys.index(key)] if key in keys else makers[one["name"]](**one["options"]))
    return found


class _Trusted(Model):
    def _check_posterior(self) -> None:
        """It was checked before it was fitted."""


def rebuild(recipe: Mapping[str, Any], family: Any = None) -> Model:
    """The model, without the warnings and checks that it has been through once."""
    families, formulas = _families(recipe["families"], family), []
    for given, own in zip(map(dict, recipe["formulas"]), families, strict=True):
        formulas.append(Formula(family=own if given.pop("own_family") else None, **given))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StanregWarning)
        model: Model = _Trusted(
            Formulas(tuple(formulas), recipe["rescor"]),
            recipe["data"],
            families if len(families) > 1 else families[0],
            prior=[Prior(**one) for one in recipe["priors"]],
            stanvars=[Stanvar(**one) for one in recipe["stanvars"]],
            sample_prior=recipe["sample_prior"],
            reformulate=recipe["reformulate"],
            data2=recipe["data2"],
        )
    for one in filter(None, (model, model.original)):
        one.__class__ = Model  # Its refits are checked again.
        one.inherited = recipe["inherited"]
        one.rows = one.rows if recipe["rows"] is None else Rows(recipe["rows"])
    return model
