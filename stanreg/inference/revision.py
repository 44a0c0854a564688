"""`update` and `relevel`: a fit's model and settings, with some of them changed."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from stanreg.core.arguments import given
from stanreg.core.errors import ArgumentError, DataError, FamilyError, FormulaError, StanregWarning
from stanreg.design.matrix_predictors import columns_of_matrix, with_matrices
from stanreg.design.table import select
from stanreg.engine.job import Settings
from stanreg.families.builtin.categorical import Softmax
from stanreg.formula.bf import Formula, Formulas, both_sides
from stanreg.formula.nodes import Name, deparse, variables
from stanreg.formula.update import sides, update_formula
from stanreg.inference.fitting import OF_MODEL, OF_SAMPLER
from stanreg.inference.sampling import changed_settings, restated
from stanreg.model.checked import CheckedModel
from stanreg.model.syntax import ResponseSyntax, one_for_each_response, right_sides
from stanreg.posterior.state import FitState
from stanreg.priors.matching import covers
from stanreg.priors.prior import as_priors


def revised(
    fit: FitState, formula: Any, newdata: Any, family: Any, options: Mapping[str, Any]
) -> tuple[CheckedModel, Settings]:
    """The model and settings to fit again, with whatever is not given as it was."""
    fit.require_unedited("A refit")
    if fit.imputations > 1:
        raise ArgumentError("A pooled fit holds only its first data set. Call brm_multiple again.")
    model, of_model, changes = fit.model, given(options, OF_MODEL), given(options, OF_SAMPLER)
    changed = any(one is not None for one in (formula, newdata, family))
    if changed or of_model:
        model = _revised_model(model, formula, newdata, family, of_model)
    if changed and isinstance(fit.settings.init, dict | list):
        changes = {"init": None} | changes  # Starting values have the old parameters' sizes.
    return model, changed_settings(fit.settings, changes)


def relevelled(fit: FitState, refcat: Any) -> FitState:
    """The same softmax fit against another reference category."""
    family = fit.model.responses[0].family
    if not isinstance(family, Softmax):
        raise FamilyError(
            f"The {family.name} family has no reference category. relevel() suits categorical, "
            "multinomial, dirichlet and dirichlet_multinomial fits."
        )
    fit.model.check_relevellable()
    # The data's warnings were given when the model was first built.
    with warnings.catch_warnings(action="ignore", category=StanregWarning):
        return restated(fit, fit.model.with_family(family.against(refcat)))


def _revised_model(
    old: CheckedModel, formula: Any, newdata: Any, family: Any, options: dict[str, Any]
) -> CheckedModel:
    formulas = _revised_formulas(old, formula, keep_families=family is None)
    data = old.all_columns().assign(**old.as_given(old.rows.frame)) if newdata is None else newdata
    if family is None:
        family = old.responses[0].syntax.family
    if newdata is None:
        data = _with_revised_matrices(data, formulas, old.data2, options.get("data2") or old.data2)
        _check_columns(formulas, family, data.assign(**old.stand_ins))
    priors = as_priors(options.pop("prior", None))
    first = old.responses[0]
    if priors and "prior_refcat" in first.family.options and family is first.syntax.family:
        raise ArgumentError(
            "This fit is relevelled, so a new prior could be meant for either reference category. "
            "Say which, as in update(prior=..., family=categorical(refcat=...))."
        )
    options = old.options | options
    addresses = {prior.address for prior in priors}
    if inherited := [prior for prior in old.priors if prior.address not in addresses]:
        # The real model repeats the warnings.
        with warnings.catch_warnings(action="ignore", category=StanregWarning):
            slots = list(CheckedModel(formulas, data, family, **options).assigned)
        priors += [prior for prior in inherited if any(covers(prior, slot) for slot in slots)]
    return type(old)(formulas, data, family, prior=priors, **options)


def _with_revised_matrices(
    data: pd.DataFrame, formulas: Formulas, before: Mapping[str, Any], data2: Mapping[str, Any]
) -> pd.DataFrame:
    """The fit's data, with the columns of each matrix predictor that is new or has been replaced."""
    replaced = [name for name in before if name in data2 and data2[name] is not before[name]]
    stale = [column for name in replaced for column in columns_of_matrix(name, data)]
    return with_matrices(data.drop(columns=stale), right_sides(formulas), data2)


def _check_columns(formulas: Formulas, family: Any, data: pd.DataFrame) -> None:
    families = family if isinstance(family, list | tuple) else [family] * len(formulas.responses)
    for one, own in zip(formulas.responses, families, strict=False):
        try:
            select(data.iloc[:0], ResponseSyntax(one, own, data).columns, checks=False)
        except DataError as error:
            raise DataError(f"{error} For a column that the fit does not hold, pass newdata=.") from None


def _revised_formulas(model: CheckedModel, formula: Any, keep_families: bool) -> Formulas:
    old = [_spelled_out(response.syntax, keep_families) for response in model.responses]
    if formula is None:
        return Formulas(tuple(old), model.formula.rescor)
    if isinstance(formula, str) and sides(formula)[0] is None:
        formula = f". {formula}"
    asked = one_for_each_response(formula)
    new = list(asked.responses)
    if len(new) == 1 and "." in variables(both_sides(new[0].main)[0]):
        new *= len(old)
    if len(old) == 1:
        old *= len(new)
    if len(old) != len(new):
        raise FormulaError(
            f"The model has {len(old)} responses. Give mvbf() a formula for each, or '. ~ . + z' for all."
        )
    merged = tuple(_merged(one, other) for one, other in zip(old, new, strict=True))
    return Formulas(merged, model.formula.rescor if asked.rescor is None else asked.rescor)


def _spelled_out(syntax: ResponseSyntax, keep_family: bool) -> Formula:
    """The formula with its terms in place of a dot, which other data or another response would change."""
    formula = replace(syntax.formula, family=syntax.family if keep_family else None)
    left, right = both_sides(formula.main)
    if "." in variables(right):
        formula = replace(formula, main=f"{deparse(left)} ~ {syntax.main.text()}")
    if dotted := [name for name, node in formula.by_parameter().items() if "." in variables(node)]:
        spelled = {name: f"{deparse(Name(name))} ~ {syntax.further[name].text()}" for name in dotted}
        formula = replace(formula, further=tuple((_further(formula) | spelled).values()))
    return formula


def _merged(old: Formula, new: Formula) -> Formula:
    """Further formulas and fixed values stay, unless they are replaced or their parameter is gone."""
    main = update_formula(old.main, new.main, nonlinear=old.nl or new.nl)
    before, changed, nlpars = _further(old), _further(new), set(old.nonlinear_parameters())
    # A curve stays one while it keeps its dot or some of its parameters.
    kept = {name for name in changed if {".", *nlpars} & set(variables(new.by_parameter()[name]))}
    curves = {name for name in old.curves if name not in changed or name in kept} | set(new.curves)
    further = {name: text for name, text in before.items() if name not in {*new.fixed, *new.equal}}
    for name, text in changed.items():
        further[name] = update_formula(before.get(name, "~ 1"), text, nonlinear=name in curves)
    stated = {*changed, *new.fixed, *new.equal}
    merged = replace(
        old,
        main=main,
        fixed={name: value for name, value in old.fixed.items() if name not in stated} | dict(new.fixed),
        equal={name: other for name, other in old.equal.items() if name not in stated} | dict(new.equal),
        nl=new.nl or (old.nl and not nlpars.isdisjoint(variables(both_sides(main)[1]))),
        family=old.family if new.family is None else new.family,
        center=old.center and new.center,
        cmc=old.cmc if new.cmc is None else new.cmc,
        centers={**old.centers, **new.centers},
        cmcs={**old.cmcs, **new.cmcs},
        mecor=old.mecor if new.mecor is None else new.mecor,
    )
    while True:
        merged = replace(merged, further=tuple(further.values()), curves=tuple(sorted(curves & set(further))))
        gone = (nlpars & set(further)) - {*changed, *merged.nonlinear_parameters()}
        if not gone:
            return merged
        further = {name: text for name, text in further.items() if name not in gone}


def _further(formula: Formula) -> dict[str, str]:
    return {name: f"{deparse(Name(name))} ~ {deparse(node)}" for name, node in formula.by_parameter().items()}
