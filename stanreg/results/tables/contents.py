"""What a table of models holds: each fit's estimates, by term and category, and the facts under them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError, choose, warn
from stanreg.core.parameter import COEFFICIENTS
from stanreg.families.builtin.cox import Cox
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.selection.submodel import Submodel
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import interval_summariser
from stanreg.results.coefficients import basis_weights, references
from stanreg.results.digits import MOST_DIGITS
from stanreg.results.health import problems
from stanreg.results.tables.cells import ESTIMATE_PARTS, FACT_PARTS, Cell, Source, cell_text
from stanreg.results.tables.counts import GROUP, counts_of
from stanreg.results.tables.effects import USUAL_MASS, effect_cells
from stanreg.results.tables.formats import ModelTable
from stanreg.results.tables.note import note
from stanreg.results.tables.ratios import ratio_name
from stanreg.results.tables.terms import chosen_cells, relabelled_cells
from stanreg.results.term_names import TermName, categories_of, predictor_name, term_names

_UNCHANGED = "not exponentiated"
_REFERENCE = "Reference"
#: The heading of a single fit without a name.
_ALONE = "Estimate"
_INTERCEPT = re.compile(r"(.+: )?Intercept")


def _named(sources: Any, model_names: Sequence[Any] | None) -> dict[str, Source]:
    """The fits and tables by the names that head their columns. A table without one goes by what it estimates."""
    if not isinstance(sources, Mapping):
        listed = sources if isinstance(sources, list) else [sources]
        headings = [
            Meaning.of(source).heading if isinstance(source, pd.DataFrame) else "" for source in listed
        ]
        if len(listed) == 1 and isinstance(listed[0], FitState):
            headings = [_ALONE]
        sources = {
            heading if heading and headings.count(heading) == 1 else f"model{k}": source
            for k, (heading, source) in enumerate(zip(headings, listed, strict=True), 1)
        }
    if not sources or not all(isinstance(source, Source) for source in sources.values()):
        raise ArgumentError(
            "model_table takes a fit or a table of effects, or a dict or list of them, as in {'first': a, 'second': b}."
        )
    names = [str(name) for name in (sources if model_names is None else model_names)]
    if not len(set(names)) == len(names) == len(sources):
        raise ArgumentError(f"The {len(sources)} fits need as many different names, not {names}.")
    return dict(zip(names, sources.values(), strict=True))


def _first_category(fit: FitState) -> str:
    """The column that holds whatever a fit's categories share; "" if it has no categories."""
    return next(iter(categories_of(fit.model).values()), "")


def _alias(label: str, category_names: Sequence[str]) -> str:
    """A label of the summary without the category that leads it, or each argument of sd() and cor()."""
    if not category_names:
        return label
    longest_first = sorted(map(re.escape, category_names), key=len, reverse=True)
    return re.sub(rf"(^|(?<=[(,]))({'|'.join(longest_first)})_(?!_)", "", label)


def _estimates(
    fit: FitState, names: Mapping[str, TermName], exponentiate: bool, prob: float, digits: int | None
) -> Iterator[Cell]:
    summariser = interval_summariser(prob, robust=True)
    first_category = _first_category(fit)
    category_names = list(categories_of(fit.model))
    hidden = set(basis_weights(fit.model))
    if isinstance(fit, Submodel):
        hidden.update(fit.dropped_parameters)
    for parameter in fit.model.parameters:
        part = "coefficient" if parameter.section.title == COEFFICIENTS else "parameter"
        group = GROUP.fullmatch(parameter.section.subtitle)
        lead = f"{group[1]}: " if group else ""
        for variable, label in zip(parameter.names, parameter.row_labels, strict=True):
            if not parameter.section.title or variable not in fit.draws or variable in hidden:
                continue
            name = names.get(variable, TermName(label))
            median, error, low, high = np.ravel(summariser(fit.draws[variable]))
            values = np.array([median, low, high])
            ratio = ratio_name(name.effect_on) if exponentiate and name.effect_on else ""
            if ratio:
                with np.errstate(over="ignore"):
                    values = np.exp(values)
            yield Cell(
                part,
                name.category or first_category,
                lead + name.term,
                cell_text(values, error, bool(ratio), digits),
                variable,
                lead + _alias(label, category_names),
                estimate=values[0],
                conf_low=values[1],
                conf_high=values[2],
                ratio=ratio,
            )


def _with_references(fit: FitState, estimates: Sequence[Cell]) -> Iterator[Cell]:
    """The estimates, with each factor's reference level before its other levels."""
    by_first_level = {reference.compared[0]: reference for reference in references(fit.model)}
    for cell in estimates:
        if reference := by_first_level.get(cell.variable):
            yield Cell(cell.part, cell.category, reference.name.term, _REFERENCE, compared=reference.compared)
        yield cell


def _ratios(estimates: Sequence[Cell], names: Mapping[str, TermName]) -> Iterator[Cell]:
    """For each predictor, a row that says what its coefficients are."""
    for cell in estimates:
        name = names.get(cell.variable)
        if name and name.effect_on:
            predictor = predictor_name(name.effect_on)
            heading = f"Coefficients of {predictor}" if predictor else "Coefficients"
            yield Cell("ratio", cell.category, heading, cell.ratio or _UNCHANGED)
        elif cell.part == "coefficient":
            yield Cell("ratio", cell.category, "Other coefficients", _UNCHANGED)


def _facts(fit: FitState) -> Iterator[Cell]:
    category = _first_category(fit)
    for name, count in counts_of(fit):
        yield Cell("size", category, name, count)
    for name in ("loo", "waic", "kfold"):
        if name in fit.criteria:
            elpd, error = fit.criteria[name].estimates.iloc[0]
            yield Cell("criterion", category, f"ELPD ({name})", f"{elpd:.1f} ({error:.1f})")


def _side_by_side(cells: pd.DataFrame) -> pd.DataFrame:
    """The texts by part and term, with a column for each model, or each model and category."""
    rows = cells[["part", "term"]].drop_duplicates()
    rows = rows.sort_values(
        "part", key=lambda part: part.map([*ESTIMATE_PARTS, *FACT_PARTS].index), kind="stable"
    )
    columns = cells[["model", "category"]].drop_duplicates()
    wide = cells.pivot(index=["part", "term"], columns=["model", "category"], values="text")
    wide = wide.reindex(index=pd.MultiIndex.from_frame(rows), columns=pd.MultiIndex.from_frame(columns))
    if not cells["category"].any():
        wide = wide.droplevel("category", axis=1)
    return wide.fillna("")


def _fit_cells(
    fit: FitState, exponentiate: bool, names_ratios: bool, prob: float, digits: int | None
) -> list[Cell]:
    names = term_names(fit.model)
    estimates = list(_estimates(fit, names, exponentiate, prob, digits))
    ratios = _ratios(estimates, names) if names_ratios else []
    return [*_with_references(fit, estimates), *dict.fromkeys([*ratios, *_facts(fit)])]


def _without_baselines(cells: pd.DataFrame, sources: Mapping[str, Source]) -> pd.DataFrame:
    """Without the intercepts of Cox models: the level of a baseline hazard is no ratio, and depends on time's unit."""
    for model, source in sources.items():
        if not isinstance(source, FitState):
            continue
        intercepts = [
            variable
            for variable, name in term_names(source.model).items()
            if name.effect_on and isinstance(name.effect_on.family, Cox) and _INTERCEPT.fullmatch(name.term)
        ]
        estimates = (cells["model"] == model) & cells["part"].isin(ESTIMATE_PARTS)
        hidden = estimates & cells["variable"].isin(intercepts)
        # A model with nothing else keeps it.
        if (estimates & ~hidden).any():
            cells = cells[~hidden]
    return cells


def _flags(exponentiate: Any, sources: Mapping[str, Source]) -> list[bool]:
    """For each source, whether to exponentiate it. One True is for all fits."""
    are_fits = [isinstance(source, FitState) for source in sources.values()]
    if isinstance(exponentiate, list | tuple):
        flags = list(exponentiate)
    else:
        flags = [exponentiate if is_fit or not any(are_fits) else False for is_fit in are_fits]
    if len(flags) != len(sources):
        raise ArgumentError(
            f"exponentiate is True, False, or one of these for each of the {len(sources)} fits."
        )
    for flag, is_fit in zip(flags, are_fits, strict=True):
        choose("exponentiate", flag, (True, False))
        if flag and not is_fit:
            raise ArgumentError(
                "A table of effects is shown as it is. Make it with transform='exp' or comparison='ratio'."
            )
    return flags


def model_table(
    sources: Any, exponentiate: Any, labels: Mapping[Any, Any] | None, digits: int | None, prob: float,
    model_names: Sequence[Any] | None, keep: Any, drop: Any,
) -> ModelTable:  # fmt: skip
    """The table, after a warning for each fit whose draws cannot be trusted."""
    sources = _named(sources, model_names)
    if digits is not None:
        digits = whole_number("digits", digits, 0, MOST_DIGITS)
    flags = _flags(exponentiate, sources)
    rows = []
    for (model, source), flag in zip(sources.items(), flags, strict=True):
        if isinstance(source, FitState):
            if doubts := problems(source):
                warn(doubts[0] if list(sources) == [_ALONE] else f"{model}: {doubts[0]}")
            rows += [(model, *cell) for cell in _fit_cells(source, flag, any(flags), prob, digits)]
            continue
        if prob not in (USUAL_MASS, Meaning.of(source).mass):
            raise ArgumentError(
                f"A table of effects keeps its own intervals. Make {model!r} with conf_level={prob}."
            )
        rows += [(model, *cell) for cell in effect_cells(source, digits)]
    cells = pd.DataFrame(rows, columns=["model", *Cell._fields])
    cells = relabelled_cells(cells, labels).assign(written=cells["term"])
    if keep is None:
        cells = _without_baselines(cells, sources)
    cells = chosen_cells(cells, keep, drop)
    wide = _side_by_side(cells)
    has_numbers = cells["part"].isin(ESTIMATE_PARTS) & ~cells["compared"].map(bool)
    numbers = cells[has_numbers].drop(columns=["part", "text", "alias", "compared", "written"])
    fact_count = int(wide.index.isin(FACT_PARTS, level="part").sum())
    return ModelTable(
        wide.droplevel("part"), numbers.reset_index(drop=True), note(sources, cells, prob), fact_count
    )
