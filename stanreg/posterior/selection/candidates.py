"""The terms among which the search chooses, and those that every submodel holds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stanreg.core.errors import ArgumentError, listing, suggestion
from stanreg.design.table import INTERCEPT
from stanreg.formula.algebra import Terms
from stanreg.formula.nodes import Call, Node, deparse
from stanreg.model.response import Response
from stanreg.terms.base import sort_terms
from stanreg.terms.population import Population
from stanreg.terms.smooth import Smooth


def term_label(factors: tuple[Node, ...]) -> str:
    """A term as a formula spells it."""
    return Terms(True, (factors,)).text()


def _crossed(factors: tuple[Node, ...]) -> frozenset[str]:
    """What a term crosses: its factors, or a smooth's covariates and `by`."""
    call = factors[0]
    if Smooth.claims(factors) and isinstance(call, Call):
        factors = (*call.args, *(node for name, node in call.kwargs if name == "by"))
    return frozenset(map(deparse, factors))


@dataclass(frozen=True)
class Candidates:
    """A model's terms by their labels. A term of a softmax stands for its coefficients in all categories."""

    #: For each term that may be left out, the others of them that must enter first.
    margins: dict[str, frozenset[str]]
    #: The terms that all submodels have, besides the intercept.
    held: list[str]
    #: The data columns that each term reads.
    columns: dict[str, list[str]]
    #: Those that the response and its additions read.
    response_columns: list[str]

    @classmethod
    def of(cls, response: Response, hold: str | Sequence[str] | None) -> "Candidates":
        """Group-level terms and offsets are held, with the terms in `hold` and their margins."""
        crossed = {}
        columns = {}
        for predictor in response.predictors.values():
            for kind, claimed in sort_terms(predictor.formula).items():
                for factors in claimed.terms:
                    label = term_label(factors)
                    columns[label] = kind.columns(factors)
                    if kind in (Population, Smooth) and label != INTERCEPT:
                        crossed[label] = _crossed(factors)
        columns.pop(INTERCEPT, None)
        margins = {term: {other for other in crossed if crossed[other] < crossed[term]} for term in crossed}

        named = _named_terms("hold", hold, list(columns))
        forced = set(named).union(*(margins.get(term, ()) for term in named))
        free = {term: frozenset(margins[term] - forced) for term in margins if term not in forced}
        if not free:
            raise ArgumentError(
                "varsel() has no term to select. Fit a model with all the candidate predictors, and leave some "
                "out of hold."
            )
        response_columns = list(response.syntax.response_columns)
        for addition in response.additions.values():
            response_columns += addition.columns()
        return cls(free, [term for term in columns if term not in free], columns, response_columns)

    def __len__(self) -> int:
        return len(self.margins)

    def eligible(self, chosen: Collection[str]) -> list[str]:
        """The terms that may enter next."""
        return [term for term in self.margins if term not in chosen and self.margins[term].issubset(chosen)]

    def submodel(self, terms: str | Sequence[str]) -> list[str]:
        """The labels of the terms that a user lists, less the held ones."""
        named = _named_terms("The submodel", terms, list(self.columns))
        chosen = [term for term in dict.fromkeys(named) if term in self.margins]
        for term in chosen:
            if absent := sorted(self.margins[term].difference(chosen)):
                raise ArgumentError(f"{term!r} enters only after its margins. Add {listing(absent)}.")
        return chosen

    def unused_columns(self, chosen: Collection[str]) -> set[str]:
        """The data columns that a submodel does not read."""
        used = {name for term in (*self.held, *chosen) for name in self.columns[term]}
        return {name for names in self.columns.values() for name in names} - used - set(self.response_columns)


def _named_terms(argument: str, names: str | Sequence[str] | None, labels: list[str]) -> list[str]:
    """The labels of the terms that an argument names, however it spaces them or orders an interaction."""

    def plain(text: str) -> frozenset[str]:
        return frozenset("".join(text.split()).replace("`", "").replace("'", '"').split(":"))

    if names is None:
        return []
    if isinstance(names, str):
        names = [names]
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise ArgumentError(
            f"{argument} is a term or a list of terms, such as ['age', 's(x)'], not {names!r}."
        )
    by_spelling = {plain(label): label for label in labels}
    by_spelling |= {plain(f"({label})"): label for label in labels}
    for name in names:
        if plain(name) not in by_spelling:
            raise ArgumentError(
                f"{argument} names {name!r}, which is no term of the model. {suggestion(name, labels)}"
            )
    return [by_spelling[plain(name)] for name in names]
