"""A linear predictor: the sum of the terms of one formula."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from stanreg.core.fragment import Fragment, Operand
from stanreg.families.values import AFTER_LINK
from stanreg.formula.algebra import Terms
from stanreg.terms.base import Share, Term, sort_terms
from stanreg.terms.population import Population
from stanreg.terms.scope import Build, Request, Scope

Kind = TypeVar("Kind", bound=Term)
_LINK_PREFIXES = {"identity": "", "1/mu^2": "inv_square_"}


def columns_of(terms: Terms, optional: bool = False) -> list[str]:
    """The data columns that a formula's terms read, or only those in which they allow missing values."""
    each = [(kind, term) for kind, own in sort_terms(terms).items() for term in own.terms]
    return [
        name for kind, term in each for name in (kind.optional_columns if optional else kind.columns)(term)
    ]


def _total(shares: Sequence[Share], rows: np.ndarray) -> np.ndarray:
    total = shares[0](rows) if shares else np.zeros((len(rows), 1))
    for share in shares[1:]:
        total = total + share(rows)
    return total


class Predictor:
    """The terms of one distributional or non-linear parameter."""

    def __init__(self, terms: Terms, scope: Scope) -> None:
        self.scope = scope
        self.formula = terms
        self.terms: list[Term] = []
        for kind, claimed in sort_terms(terms).items():
            self.terms.extend(kind.learn(claimed, scope, tuple(self.terms)))

    def terms_of(self, kind: type[Kind]) -> list[Kind]:
        return [term for term in self.terms if isinstance(term, kind)]

    @property
    def population(self) -> Population:
        return self.terms_of(Population)[0]

    @property
    def operand(self) -> Operand:
        """Its Stan vector, which is named for its scale: `mu`, `log_sigma`."""
        scope = self.scope
        link = "identity" if scope.nlpar or any(term.after_link for term in self.terms) else scope.dpar.link
        stem = scope.suffix[1:] if scope.nlpar or scope.dpar.stan != "mu" else f"mu{scope.suffix}"
        prefix = _LINK_PREFIXES.get(link, f"{link}_")
        return Operand(scope.nlpar or scope.dpar.name, prefix + stem, link, True)

    @property
    def key(self) -> tuple[str, str]:
        return "predictor", self.scope.suffix

    def fragment(self, build: Build) -> Fragment:
        parts = {
            "terms": [term.fragment(build) for term in self.terms if not term.channel],
            "channels": [term.fragment(build) for term in self.terms if term.channel],
        }
        return Fragment("predictor.stan.j2", {"name": self.operand.stan}, parts=parts, key=self.key)

    def bind(self, request: Request) -> dict[str, Share]:
        """The sum of its terms, under "", and each channel under its name."""
        shares: dict[str, list[Share]] = {"": []}
        for term in self.terms:
            share = term.bind(request, partial(_total, tuple(shares[""])))
            channel = self.scope.dpar.name + AFTER_LINK if term.after_link else term.channel
            shares.setdefault(channel, []).append(share)
        return {channel: partial(_total, own) for channel, own in shares.items()}
