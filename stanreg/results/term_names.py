"""Parameters as a reader would name them: terms as the formula writes them, and levels as the data do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stanreg.design.contrasts import written_name
from stanreg.design.matrix import Design
from stanreg.design.table import INTERCEPT
from stanreg.families.base import Family
from stanreg.families.baselines import DEPARTURES, LEVELS
from stanreg.families.mixture import numbered
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response
from stanreg.terms.base import Term
from stanreg.terms.category_specific import CategorySpecific
from stanreg.terms.covariates import Covariates
from stanreg.terms.gaussian_process import Process
from stanreg.terms.group import Group
from stanreg.terms.group_block import GroupBlock
from stanreg.terms.monotonic import Monotonic
from stanreg.terms.population import Population
from stanreg.terms.scope import Scope
from stanreg.terms.smooth import Smooth
from stanreg.terms.thresholds import Thresholds


@dataclass(frozen=True)
class TermName:
    """One parameter's place in a table."""

    term: str
    #: The category or tree node that it belongs to, if it belongs to just one.
    category: str = ""
    #: The data columns whose levels its name holds.
    factors: frozenset[str] = frozenset()
    #: For a regression coefficient, the predictor that a step of one in its column raises by that much.
    effect_on: Scope | None = None


#: Public names of parameters, each with its name for a reader.
Named = Iterator[tuple[str, TermName]]


def _family_categories(family: Any) -> dict[str, str]:
    """The category or tree node of each of a family's predictors that has one."""
    categories: dict[str, str] = {}
    if hasattr(family, "logit_names"):
        pairs = zip(family.logit_names, family.categories, strict=True)
        categories |= {name: str(label) for name, label in pairs if name}
    for name, sides in getattr(family, "splits", {}).items():
        categories[name] = " vs ".join(", ".join(map(str, side)) for side in sides)
    for k, component in enumerate(family.components):
        for name, label in _family_categories(component).items():
            categories[numbered(name, k)] = f"{label} (component {k + 1})"
    return categories


def categories_of(model: CheckedModel) -> dict[str, str]:
    """The heading of each predictor that has a column of its own in a table, by the predictor's name."""
    each = (_family_categories(response.family) for response in model.responses)
    return {name: label for categories in each for name, label in categories.items()}


def _dpar_name(family: Family, name: str) -> str:
    """A distributional parameter's name, with its category written out if it is that category's scale."""
    category = _family_categories(family).get("mu" + name.removeprefix("sigma"))
    return f"sigma [{category}]" if category else name


def predictor_name(scope: Scope) -> str:
    """What stands before a coefficient, such as `sigma`. A category is left to the column's heading."""
    if scope.nlpar or scope.dpar.name == "mu":
        return scope.prefix
    if scope.dpar.name in _family_categories(scope.family):
        return scope.resp
    return "_".join(filter(None, [_dpar_name(scope.family, scope.dpar.name), scope.resp]))


def within(scope: Scope, text: str, factors: frozenset[str] = frozenset()) -> TermName:
    """The name of a term of a predictor."""
    if scope.nlpar:
        return TermName(scope.label(text), "", factors)
    category = _family_categories(scope.family).get(scope.dpar.name, "")
    return TermName("_".join(filter(None, [predictor_name(scope), text])), category, factors)


def _column_names(scope: Scope, design: Design) -> list[TermName]:
    """The name of the coefficient of each column of a design."""
    names = (within(scope, text, factors) for text, factors in design.labels())
    return [replace(name, effect_on=scope) for name in names]


def _around(name: TermName, before: str = "", after: str = "") -> TermName:
    """The name of another parameter that is about this one, as `sd(x)` is about `x`."""
    return replace(name, term=before + name.term + after, effect_on=None)


def _population(term: Population) -> Named:
    columns = _column_names(term.scope, term.design)
    if term.public_intercept:
        yield term.public_intercept.names[0], columns[0]
    yield from zip(term.slopes.names, (columns[place] for place in term.places), strict=True)


def _thresholds(term: Thresholds) -> Named:
    groups = [""]
    factors: frozenset[str] = frozenset()
    if term.groups and term.addition:
        groups = [f"{level}," for level in term.groups.names]
        factors = frozenset(term.addition.columns())
    for group, thresholds in zip(groups, term.sets, strict=True):
        for step, variable in enumerate(thresholds.public.names, 1):
            name = within(term.scope, f"{INTERCEPT}[{group}{step}]", factors)
            yield variable, replace(name, effect_on=term.scope)


def _at_thresholds(columns: Sequence[TermName], steps: int) -> list[TermName]:
    return [replace(name, term=f"{name.term}[{k + 1}]") for name in columns for k in range(steps)]


def _category_specific(term: CategorySpecific) -> Named:
    columns = _column_names(term.scope, term.design)[1:]
    yield from zip(term.slopes.names, _at_thresholds(columns, term.steps), strict=True)


def _monotonic(term: Monotonic) -> Named:
    columns = _column_names(term.scope, term.design)[1:]
    yield from zip(term.slopes.names, columns, strict=True)
    for column, simplexes in zip(columns, term.factors, strict=True):
        for simplex, place in simplexes:
            predictor = term.ordered[place]
            if predictor.variable.levels:
                levels = predictor.variable.levels.names[1:]
            else:
                levels = tuple(f"{predictor.least + k + 1:g}" for k in range(predictor.steps))
            which = f" of {written_name(predictor.variable.node)}" if len(simplexes) > 1 else ""
            for variable, level in zip(simplex.names, levels, strict=True):
                yield variable, _around(column, after=f": step{which} to {level}")


def _curve_name(scope: Scope, covariates: Covariates, curve: int) -> TermName:
    """The name of a smooth or a Gaussian process, or of its curve for one level of `by`."""
    if not (covariates.by and covariates.levels):
        return within(scope, covariates.text)
    text = f"{covariates.text} [{covariates.levels.names[curve]}]"
    return within(scope, text, frozenset(covariates.by.variables))


def _smooth(term: Smooth) -> Named:
    slopes = []
    scales = []
    for curve, free, blocks in zip(term.curves, term.free, term.blocks, strict=True):
        name = _curve_name(term.scope, term.covariates, curve)
        slopes += [_around(name, after=f" {k + 1}") for k in range(free.shape[1])]
        scales += [_around(name, "sds(", f" {k + 1})") for k in range(len(blocks))]
    yield from zip(term.slopes.names, slopes, strict=True)
    yield from zip(term.sds.names, scales, strict=True)


def _gaussian_process(term: Process) -> Named:
    name = _curve_name(term.scope, term.covariates, term.curve)
    yield term.sd.names[0], _around(name, "sdgp(", ")")
    axes = [""] if term.isotropic else [f", {axis.label}" for axis in term.covariates.variables]
    for variable, axis in zip(term.lscale.names, axes, strict=True):
        yield variable, _around(name, "lscale(", f"{axis})")


def _term(term: Term) -> Named:
    """The names of a term's parameters; none if the summary's labels serve."""
    if isinstance(term, Population):
        yield from _population(term)
    elif isinstance(term, Thresholds):
        yield from _thresholds(term)
    elif isinstance(term, CategorySpecific):
        yield from _category_specific(term)
    elif isinstance(term, Monotonic):
        yield from _monotonic(term)
    elif isinstance(term, Smooth):
        yield from _smooth(term)
    elif isinstance(term, Process):
        yield from _gaussian_process(term)


def _varying(term: Group) -> dict[str, TermName]:
    """The names of what may vary in a group-level term, by the names that the summary gives them."""
    columns = _column_names(term.scope, term.design)
    if not term.channel:
        return dict(zip(term.design.columns, columns, strict=True))
    return dict(zip(term.varying.names, _at_thresholds(columns, term.varying.steps), strict=True))


def _correlation(first: TermName, second: TermName) -> TermName:
    factors = first.factors | second.factors
    if first.category == second.category:
        return TermName(f"cor({first.term},{second.term})", first.category, factors)
    texts = (": ".join(filter(None, [name.category, name.term])) for name in (first, second))
    return TermName(f"cor({', '.join(texts)})", "", factors)


def _group_block(block: GroupBlock, terms: Sequence[Group]) -> Named:
    known = {(term.scope, text): name for term in terms for text, name in _varying(term).items()}
    effects = [
        known.get((effect.scope, effect.name)) or within(effect.scope, effect.name)
        for effect in block.coefficients
    ]
    grouping = block.grouping
    by_columns = frozenset(column for by in grouping.by_variables for column in by.variables)
    for k, scales in enumerate(block.sds):
        stratum = ""
        if grouping.by_variables:
            stratum = f" for {written_name(grouping.by_variables[0].node)} [{grouping.by_levels.names[k]}]"
        names = [_around(effect, "sd(", ")") for effect in effects]
        variables = list(scales.names)
        if block.correlations:
            names += [_correlation(a, b) for j, b in enumerate(effects) for a in effects[:j]]
            variables += filter(None, block.correlations[k].names)
        for variable, name in zip(variables, names, strict=True):
            yield variable, replace(name, term=name.term + stratum, factors=name.factors | by_columns)


def _further(response: Response) -> Named:
    """The names of the family's own parameters that hold a category or a stratum."""
    for dpar, parameter in response.scalars.items():
        if (text := _dpar_name(response.family, dpar)) != dpar:
            yield parameter.names[0], TermName("_".join(filter(None, [text, response.name])))
    baseline: Any = response.additions.get("bhaz")
    if not (baseline and baseline.strata):
        return
    factors = frozenset(baseline.columns())
    for name, parameter in response.wholes.sampled:
        if name in (DEPARTURES, LEVELS):
            yield from ((variable, TermName(variable, factors=factors)) for variable in parameter.names)
    stratified = [parameter for name, parameter in response.wholes.sampled if name == "sbhaz"]
    for level, parameter in zip(baseline.strata.names, stratified, strict=False):
        for k, variable in enumerate(parameter.names, 1):
            stem = variable.partition("[")[0]
            yield variable, TermName(f"{stem}[{level},{k}]", factors=factors)


def term_names(model: CheckedModel) -> dict[str, TermName]:
    """A reader's name for each parameter whose public name spells a term, a level or a category."""
    names: dict[str, TermName] = {}
    for term in model.terms:
        names.update(_term(term))
    blocks: dict[GroupBlock, list[Group]] = {}
    for term in model.terms_of(Group):
        blocks.setdefault(term.block, []).append(term)
    for block, terms in blocks.items():
        names.update(_group_block(block, terms))
    for response in model.responses:
        names.update(_further(response))
    return names
