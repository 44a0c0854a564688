"""What a table of models holds: each fit's estimates, by term and category, and the facts under them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError, choose, suggestion, warn
from stanreg.core.parameter import COEFFICIENTS
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import interval_summariser
from stanreg.results.digits import MOST_DIGITS, fixed, precise, precise_ratio
from stanreg.results.health import problems
from stanreg.results.tables.formats import ModelTable
from stanreg.results.tables.ratios import ratio_name
from stanreg.results.term_names import TermName, categories_of, predictor_name, term_names

_GROUP = re.compile(r"~(.*) \(Number of levels: (\d+)\)", re.S)
#: The kinds of rows, from top to bottom.
_ESTIMATES = ["coefficient", "parameter"]
_FACTS = ["ratio", "size", "criterion"]
_UNCHANGED = "not exponentiated"


class _Cell(NamedTuple):
    """One entry of the table. A fact has only its text."""

    part: str
    category: str
    term: str
    text: str
    variable: str = ""
    #: The term as the summary spells it, by which `labels` may name it too.
    alias: str = ""
    estimate: float = np.nan
    conf_low: float = np.nan
    conf_high: float = np.nan
    ratio: str = ""


def _named(fits: Any, model_names: Sequence[Any] | None) -> dict[str, FitState]:
    """The fits by the names that head their columns."""
    if not isinstance(fits, Mapping):
        listed = fits if isinstance(fits, list) else [fits]
        fits = {f"model{k}": fit for k, fit in enumerate(listed, 1)}
    if not fits or not all(isinstance(fit, FitState) for fit in fits.values()):
        raise ArgumentError(
            "model_table takes a fit, or a dict or list of fits, as in {'first': a, 'second': b}."
        )
    names = [str(name) for name in (fits if model_names is None else model_names)]
    if not len(set(names)) == len(names) == len(fits):
        raise ArgumentError(f"The {len(fits)} fits need as many different names, not {names}.")
    return dict(zip(names, fits.values(), strict=True))


def _first_category(fit: FitState) -> str:
    """The column that holds whatever a fit's categories share; "" if it has no categories."""
    return next(iter(categories_of(fit.model).values()), "")


def _alias(label: str, category_names: Sequence[str]) -> str:
    """A label of the summary without the category that leads it, or each argument of sd() and cor()."""
    if not category_names:
        return label
    longest_first = sorted(map(re.escape, category_names), key=len, reverse=True)
    return re.sub(rf"(^|(?<=[(,]))({'|'.join(longest_first)})_(?!_)", "", label)


def _text(values: np.ndarray, error: float, is_ratio: bool, digits: int | None) -> str:
    """An estimate with its interval. For a ratio, `error` is that of its logarithm."""
    if digits is not None:
        texts = [fixed(value, digits) for value in values]
    elif is_ratio:
        texts = [precise_ratio(value, error * values[0]) for value in values]
    else:
        texts = [precise(value, error or abs(values[0])) for value in values]
    return "{} [{}, {}]".format(*texts)


def _estimates(
    fit: FitState, names: Mapping[str, TermName], exponentiate: bool, prob: float, digits: int | None
) -> Iterator[_Cell]:
    summariser = interval_summariser(prob, robust=True)
    first_category = _first_category(fit)
    category_names = list(categories_of(fit.model))
    for parameter in fit.model.parameters:
        part = "coefficient" if parameter.section.title == COEFFICIENTS else "parameter"
        group = _GROUP.fullmatch(parameter.section.subtitle)
        lead = f"{group[1]}: " if group else ""
        for variable, label in zip(parameter.names, parameter.row_labels, strict=True):
            if not parameter.section.title or variable not in fit.draws:
                continue
            name = names.get(variable, TermName(label))
            median, error, low, high = np.ravel(summariser(fit.draws[variable]))
            values = np.array([median, low, high])
            ratio = ratio_name(name.effect_on) if exponentiate and name.effect_on else ""
            if ratio:
                with np.errstate(over="ignore"):
                    values = np.exp(values)
            yield _Cell(
                part,
                name.category or first_category,
                lead + name.term,
                _text(values, error, bool(ratio), digits),
                variable,
                lead + _alias(label, category_names),
                estimate=values[0],
                conf_low=values[1],
                conf_high=values[2],
                ratio=ratio,
            )


def _ratios(estimates: Sequence[_Cell], names: Mapping[str, TermName]) -> Iterator[_Cell]:
    """For each predictor, a row that says what its coefficients are."""
    for cell in estimates:
        name = names.get(cell.variable)
        if name and name.effect_on:
            predictor = predictor_name(name.effect_on)
            heading = f"Coefficients of {predictor}" if predictor else "Coefficients"
            yield _Cell("ratio", cell.category, heading, cell.ratio or _UNCHANGED)
        elif cell.part == "coefficient":
            yield _Cell("ratio", cell.category, "Other coefficients", _UNCHANGED)


def _facts(fit: FitState) -> Iterator[_Cell]:
    category = _first_category(fit)
    prediction = fit.prediction()
    counts = observation_counts(prediction)
    observations = len(prediction.case_index) if counts is None else counts.sum()
    yield _Cell("size", category, "Observations", str(observations))
    for parameter in fit.model.parameters:
        if group := _GROUP.fullmatch(parameter.section.subtitle):
            yield _Cell("size", category, f"Levels of {group[1]}", group[2])
    for name in ("loo", "waic", "kfold"):
        if name in fit.criteria:
            elpd, error = fit.criteria[name].estimates.iloc[0]
            yield _Cell("criterion", category, f"ELPD ({name})", f"{elpd:.1f} ({error:.1f})")


def _note(fits: Mapping[str, FitState], cells: pd.DataFrame, prob: float) -> str:
    sentences = [f"Posterior medians with {100 * prob:.10g}% credible intervals."]
    exponentiated = cells.loc[cells["ratio"] != "", "model"].unique()
    if len(exponentiated):
        which = "" if len(exponentiated) == len(fits) else f" of {', '.join(exponentiated)}"
        sentences.append(f"Coefficients{which} are exponentiated where the table names a ratio.")
        if (cells["term"].str.contains("Intercept") & (cells["ratio"] != "")).any():
            sentences.append("An intercept is then the baseline that the ratios multiply.")
    references = []
    for name, fit in fits.items():
        for response in fit.model.responses:
            place = getattr(response.family, "reference", None)
            if response.family.categories and place is not None:
                references.append((name, str(response.family.categories[place])))
    if len({label for _, label in references}) == 1:
        sentences.append(f"Reference category: {references[0][1]}.")
    elif references:
        each = "; ".join(f"{label} in {name}" for name, label in references)
        sentences.append(f"Reference categories: {each}.")
    return " ".join(sentences)


def _renamed(cells: pd.DataFrame, labels: Mapping[Any, Any] | None) -> pd.DataFrame:
    """Terms and categories under the user's labels. A term may be named by its parameter or its alias too."""
    if not isinstance(labels, Mapping | None):
        raise ArgumentError("labels is a dict from terms to what to show, such as {'x': 'Dose (mg)'}.")
    shown = {str(key): str(label) for key, label in (labels or {}).items()}
    known = [name for column in ("term", "category", "variable", "alias") for name in cells[column] if name]
    for key in shown.keys() - set(known):
        raise ArgumentError(f"labels names {key!r}, which the table lacks. {suggestion(key, known)}")
    terms = []
    for variable, term, alias in cells[["variable", "term", "alias"]].to_numpy():
        keys = [key for key in (variable, term, alias) if key in shown]
        terms.append(shown[keys[0]] if keys else term)
    renamed = cells.assign(term=terms, category=[shown.get(name, name) for name in cells["category"]])
    # Two terms can be written alike, as a column `f [b]` and the level b of f are.
    clash = renamed.duplicated(["model", "category", "part", "term"], keep=False)
    relabelled = (renamed["term"] != cells["term"]) | (renamed["category"] != cells["category"])
    if (clash & relabelled).any():
        raise ArgumentError(
            f"labels gives one model {renamed['term'][clash].iloc[0]!r} twice. Make them differ."
        )
    return renamed.assign(term=renamed["term"].mask(clash, renamed["variable"]))


def _side_by_side(cells: pd.DataFrame) -> pd.DataFrame:
    """The texts by part and term, with a column for each model, or each model and category."""
    rows = cells[["part", "term"]].drop_duplicates()
    rows = rows.sort_values("part", key=lambda part: part.map([*_ESTIMATES, *_FACTS].index), kind="stable")
    columns = cells[["model", "category"]].drop_duplicates()
    wide = cells.pivot(index=["part", "term"], columns=["model", "category"], values="text")
    wide = wide.reindex(index=pd.MultiIndex.from_frame(rows), columns=pd.MultiIndex.from_frame(columns))
    if not cells["category"].any():
        wide = wide.droplevel("category", axis=1)
    return wide.fillna("")


def model_table(
    fits: Any,
    exponentiate: Any,
    labels: Mapping[Any, Any] | None,
    digits: int | None,
    prob: float,
    model_names: Sequence[Any] | None,
) -> ModelTable:
    """The table, after a warning for each fit whose draws cannot be trusted."""
    fits = _named(fits, model_names)
    if digits is not None:
        digits = whole_number("digits", digits, 0, MOST_DIGITS)
    flags = list(exponentiate) if isinstance(exponentiate, list | tuple) else [exponentiate] * len(fits)
    if len(flags) != len(fits):
        raise ArgumentError(f"exponentiate is True, False, or one of these for each of the {len(fits)} fits.")
    for flag in flags:
        choose("exponentiate", flag, (True, False))
    rows = []
    for (model, fit), flag in zip(fits.items(), flags, strict=True):
        if doubts := problems(fit):
            warn(f"{model}: {doubts[0]}")
        names = term_names(fit.model)
        estimates = list(_estimates(fit, names, flag, prob, digits))
        ratios = _ratios(estimates, names) if any(flags) else []
        facts = dict.fromkeys([*ratios, *_facts(fit)])
        rows += [(model, *cell) for cell in (*estimates, *facts)]
    cells = _renamed(pd.DataFrame(rows, columns=["model", *_Cell._fields]), labels)
    wide = _side_by_side(cells)
    numbers = cells[cells["part"].isin(_ESTIMATES)].drop(columns=["part", "text", "alias"])
    fact_count = int(wide.index.isin(_FACTS, level="part").sum())
    return ModelTable(
        wide.droplevel("part"), numbers.reset_index(drop=True), _note(fits, cells, prob), fact_count
    )
