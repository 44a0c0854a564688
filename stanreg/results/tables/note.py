"""The note under a table, which says what its numbers are."""

from collections.abc import Mapping

import pandas as pd

from stanreg.posterior.effects.group_effects import described
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.selection.submodel import Submodel
from stanreg.posterior.state import FitState
from stanreg.results.coefficients import basis_weights
from stanreg.results.tables.cells import Source
from stanreg.results.tables.effects import shared_change
from stanreg.terms.thresholds import Thresholds


def _about_effects(name: str, table: pd.DataFrame) -> list[str]:
    """What a table of effects estimates, unless its `name` says so, and what was done with its groups."""
    meaning = Meaning.of(table)
    statements = []
    if change := shared_change(table):
        statements.append(f"{meaning.label} ({change}).")
    elif meaning.label != Meaning().label and name != meaning.heading:
        statements.append(f"{meaning.label}.")
    if meaning.conditions:
        statements.append(meaning.conditions[0].lower() + meaning.conditions[1:])
    if groups := described(table.attrs.get("group_effects", {})):
        statements.append(groups[0].lower() + groups[1:])
    return statements


def _what_is_shown(sources: Mapping[str, Source], prob: float) -> list[str]:
    """Sentences on the kind of estimates, and on what each table of effects is about."""
    kinds: dict[str, list[str]] = {}
    statements: dict[str, list[str]] = {}
    sentences = []
    for name, source in sources.items():
        meaning = Meaning(mass=prob)
        if isinstance(source, pd.DataFrame):
            meaning = Meaning.of(source)
            for statement in _about_effects(name, source):
                statements.setdefault(statement, []).append(name)
        elif curves := list(dict.fromkeys(basis_weights(source.model).values())):
            sentences += [f"The basis weights of {curve} are not shown." for curve in curves]
        kinds.setdefault(meaning.intervals(), []).append(name)
    for statement, names in statements.items():
        if len(names) == len(sources) and statement.startswith("group effects"):
            sentences.append(statement[0].upper() + statement[1:])
        else:
            sentences.append(f"{', '.join(names)}: {statement}")
    if len(kinds) == 1:
        return list(dict.fromkeys([f"{next(iter(kinds)).capitalize()}.", *sentences]))
    each = [f"{', '.join(names)}: {kind}." for kind, names in kinds.items()]
    return list(dict.fromkeys([*each, *sentences]))


def _on_intercepts(fits: Mapping[str, FitState], exponentiated: pd.DataFrame) -> list[str]:
    """Sentences on what the intercepts among these cells are. A threshold has the opposite sign to an intercept."""
    thresholds = {
        (name, variable)
        for name, fit in fits.items()
        for term in fit.model.terms_of(Thresholds)
        for steps in term.sets
        for variable in steps.public.names
    }
    intercepts = exponentiated[exponentiated["term"].str.contains("Intercept")]
    shown = set(zip(intercepts["model"], intercepts["variable"], strict=True))
    sentences = []
    if shown - thresholds:
        sentences.append("An intercept is then the baseline that the ratios multiply.")
    if shown & thresholds:
        sentences.append(
            "An ordinal outcome's ratios are for higher answers. Each numbered intercept is then the baseline "
            "odds of the lower side of its threshold, which the ratios divide."
        )
    return sentences


def note(sources: Mapping[str, Source], cells: pd.DataFrame, prob: float) -> str:
    sentences = _what_is_shown(sources, prob)
    fits = {name: source for name, source in sources.items() if isinstance(source, FitState)}
    if projections := [name for name, fit in fits.items() if isinstance(fit, Submodel)]:
        sentences.append(f"{', '.join(projections)}: projected from a model with more terms.")
    exponentiated = cells.loc[cells["ratio"] != "", "model"].unique()
    if len(exponentiated):
        which = "" if len(exponentiated) == len(sources) else f" of {', '.join(exponentiated)}"
        sentences.append(f"Coefficients{which} are exponentiated where the table names a ratio.")
        sentences += _on_intercepts(fits, cells[cells["ratio"] != ""])
    baselines = []
    for name, fit in fits.items():
        for response in fit.model.responses:
            place = getattr(response.family, "reference", None)
            if response.family.categories and place is not None:
                baselines.append((name, str(response.family.categories[place])))
    if len({label for _, label in baselines}) == 1:
        sentences.append(f"Reference category: {baselines[0][1]}.")
    elif baselines:
        each = "; ".join(f"{label} in {name}" for name, label in baselines)
        sentences.append(f"Reference categories: {each}.")
    return " ".join(sentences)
