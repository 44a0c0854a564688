"""What a table of models holds: each fit's estimates, by term and category, and the facts under them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError, choose, suggestion, warn
from stanreg.core.parameter import COEFFICIENTS, Section
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import interval_summariser
from stanreg.results.health import problems
from stanreg.results.tables.formats import ModelTable

_GROUP = re.compile(r"~(.*) \(Number of levels: (\d+)\)", re.S)
#: The kinds of rows, from top to bottom. The first two are estimates.
_PARTS = ["coefficient", "parameter", "size", "criterion"]


def _named(fits: Any, model_names: Sequence[Any] | None) -> dict[str, FitState]:
    listed = list(fits.values()) if isinstance(fits, Mapping) else fits if isinstance(fits, list) else [fits]
    if not listed or not all(isinstance(fit, FitState) for fit in listed):
        raise ArgumentError(
            "model_table takes a fit, or a dict or list of fits, as in {'first': a, 'second': b}."
        )
    default = fits if isinstance(fits, Mapping) else [f"model{k}" for k in range(1, len(listed) + 1)]
    names = [str(name) for name in (default if model_names is None else model_names)]
    if not len(set(names)) == len(names) == len(listed):
        raise ArgumentError(f"The {len(listed)} fits need as many different names, not {names}.")
    return dict(zip(names, listed, strict=True))


def _categories(fit: FitState) -> dict[str, str]:
    """The heading of each predictor that has a column: a softmax's categories, or a tree's nodes."""
    found: dict[str, str] = {}
    for response in fit.model.responses:
        family: Any = response.family
        if hasattr(family, "logit_names"):
            pairs = zip(family.logit_names, family.categories, strict=True)
            found |= {name: str(label) for name, label in pairs if name}
        for name, sides in getattr(family, "splits", {}).items():
            found[name] = " vs ".join(", ".join(map(str, side)) for side in sides)
    return found


def _placed(label: str, section: Section, categories: Mapping[str, str]) -> tuple[str, str]:
    """A parameter's category and term. What several categories share stands under the first."""
    group = _GROUP.fullmatch(section.subtitle)
    # The predictor's name leads the label, or each argument of sd(), cor() and their kin.
    longest = sorted(map(re.escape, categories), key=len, reverse=True)
    starts = "^" if section.title == COEFFICIENTS else r"(?<=[(,])"
    prefix = re.compile(rf"{starts}({'|'.join(longest)})_(?!_)")
    own = set(prefix.findall(label)) if categories else set()
    term = prefix.sub("", label) if len(own) == 1 else label
    category = categories[own.pop()] if len(own) == 1 else next(iter(categories.values()), "")
    return category, f"{group[1]}: {term}" if group else term


def _estimates(fit: FitState, exponentiate: bool, prob: float) -> Iterator[tuple[Any, ...]]:
    categories, summariser = _categories(fit), interval_summariser(prob, True)
    for parameter in sorted(fit.model.parameters, key=lambda one: one.section.rank):
        coefficient = parameter.section.title == COEFFICIENTS
        for name, label in zip(parameter.names, parameter.row_labels, strict=True):
            if parameter.section.title and name in fit.draws:
                values = np.delete(summariser(fit.draws[name]), 1)
                with np.errstate(over="ignore"):
                    values = np.exp(values) if exponentiate and coefficient else values
                yield _PARTS[not coefficient], *_placed(label, parameter.section, categories), name, *values


def _facts(fit: FitState) -> Iterator[tuple[str, str, str]]:
    prediction = fit.prediction()
    counts = observation_counts(prediction)
    yield "size", "Observations", str(len(prediction.case_index) if counts is None else counts.sum())
    for parameter in fit.model.parameters:
        if group := _GROUP.fullmatch(parameter.section.subtitle):
            yield "size", f"Levels of {group[1]}", group[2]
    for name in ("loo", "waic", "kfold"):
        if name in fit.criteria:
            elpd, error = fit.criteria[name].estimates.iloc[0]
            yield "criterion", f"ELPD ({name})", f"{elpd:.1f} ({error:.1f})"


def _note(fits: Mapping[str, FitState], raised: Sequence[str], prob: float) -> str:
    sentences = [f"Posterior medians with {100 * prob:.10g}% credible intervals."]
    if raised:
        which = "" if len(raised) == len(fits) else f" of {', '.join(raised)}"
        sentences.append(f"Coefficients{which} are exponentiated.")
    references = [
        (name, str(family.categories[place]))
        for name, fit in fits.items()
        for family in (response.family for response in fit.model.responses)
        if family.categories and (place := getattr(family, "reference", None)) is not None
    ]
    if len({label for _, label in references}) == 1:
        sentences.append(f"Reference category: {references[0][1]}.")
    elif references:
        each = "; ".join(f"{label} in {name}" for name, label in references)
        sentences.append(f"Reference categories: {each}.")
    return " ".join(sentences)


def _renamed(cells: pd.DataFrame, labels: Mapping[Any, Any] | None) -> pd.DataFrame:
    """Terms and categories under the user's labels. A term may be named by its parameter too."""
    if not isinstance(labels, Mapping | None):
        raise ArgumentError("labels is a dict from terms to what to show, such as {'x': 'Dose (mg)'}.")
    shown = {str(key): str(label) for key, label in (labels or {}).items()}
    known = [name for name in cells[["term", "category", "variable"]].to_numpy().T.ravel() if name]
    for key in shown.keys() - set(known):
        raise ArgumentError(f"labels names {key!r}, which the table lacks. {suggestion(key, known)}")
    pairs = zip(cells["variable"], cells["term"], strict=True)
    terms = [shown.get(name, shown.get(term, term)) for name, term in pairs]
    renamed = cells.assign(term=terms, category=[shown.get(name, name) for name in cells["category"]])
    # Labels of different classes can collide, as a column `mox` and the term `mo(x)` do.
    clash = renamed.duplicated(["model", "category", "part", "term"], keep=False)
    if (clash & ((renamed["term"] != cells["term"]) | (renamed["category"] != cells["category"]))).any():
        raise ArgumentError(
            f"labels gives one model {renamed['term'][clash].iloc[0]!r} twice. Make them differ."
        )
    return renamed.assign(term=renamed["term"].mask(clash, renamed["variable"]))


def model_table(
    fits: Any, exponentiate: Any, labels: Mapping[Any, Any] | None, digits: int, prob: float,
    model_names: Sequence[Any] | None,
) -> ModelTable:  # fmt: skip
    """The table, after a warning for each fit whose draws cannot be trusted."""
    fits, digits = _named(fits, model_names), whole_number("digits", digits, 0, 15)
    flags = list(exponentiate) if isinstance(exponentiate, list | tuple) else [exponentiate] * len(fits)
    if len(flags) != len(fits):
        raise ArgumentError(f"exponentiate is True, False, or one of these for each of the {len(fits)} fits.")
    rows = []
    for (name, fit), flag in zip(fits.items(), flags, strict=True):
        choose("exponentiate", flag, (True, False))
        if found := problems(fit):
            warn(f"{name}: {found[0]}")
        for row in _estimates(fit, flag, prob):
            rows.append((name, *row, "{1:z.{0}f} [{2:z.{0}f}, {3:z.{0}f}]".format(digits, *row[-3:])))
        first = next(iter(_categories(fit).values()), "")
        for part, fact, value in dict.fromkeys(_facts(fit)):
            rows.append((name, part, first, fact, "", np.nan, np.nan, np.nan, value))
    columns = ["model", "part", "category", "term", "variable", "estimate", "conf_low", "conf_high", "text"]
    cells = _renamed(pd.DataFrame(rows, columns=columns), labels)
    lines = cells[["part", "term"]].drop_duplicates()
    lines = lines.sort_values("part", key=lambda part: part.map(_PARTS.index), kind="stable")
    wide = cells.pivot(index=["part", "term"], columns=["model", "category"], values="text")
    headings = pd.MultiIndex.from_frame(cells[["model", "category"]].drop_duplicates())
    wide = wide.reindex(index=pd.MultiIndex.from_frame(lines), columns=headings).fillna("").droplevel("part")
    return ModelTable(
        wide if cells["category"].any() else wide.droplevel("category", axis=1),
        cells[cells["part"].isin(_PARTS[:2])].drop(columns=["part", "text"]).reset_index(drop=True),
        _note(fits, [name for name, flag in zip(fits, flags, strict=True) if flag], prob),
        int(lines["part"].isin(_PARTS[2:]).sum()),
    )
