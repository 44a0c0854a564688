"""What a reformulation provides, and the questions about a model that several of them ask."""

from collections.abc import Collection, Mapping
from typing import ClassVar

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.checked import CheckedModel
from stanreg.terms.base import Term
from stanreg.terms.category_specific import CategorySpecific
from stanreg.terms.scope import Build

#: Below this many rows the textbook program is quick, and sharing its executable saves more than a faster one.
LARGE = 2000


class Reformulation:
    """A faster form of one model, which replaces fragments of its textbook program.

    Priors, public parameters and `log_lik` stay as they are.
    """

    #: Its name in saved fits and refits. It never changes.
    id: ClassVar[str]
    #: How the summary describes it.
    label: ClassVar[str]
    #: It leaves the textbook density as it is, so `reformulate=False` keeps it.
    textbook: ClassVar[bool] = False
    #: It is used only when threads are asked for.
    threaded: ClassVar[bool] = False
    #: It is faster only when compiled, so stanli goes without it.
    compiled_only: ClassVar[bool] = False
    #: It gives way to the threaded likelihood.
    unthreaded: ClassVar[bool] = False
    #: It can serve a model with `mi()`, `me()` or `subset()`.
    latent: ClassVar[bool] = False
    #: What it changes, or needs unchanged, of "rows", "likelihood", "threads" and "coordinates".
    #: Reformulations combine if they share none of these.
    takes: ClassVar[frozenset[str]] = frozenset({"rows", "likelihood", "threads"})

    def __init__(self, model: CheckedModel) -> None:
        self.model = model
        #: Most reformulations serve only models that have no other response.
        self.response = model.responses[0]

    def applies(self) -> bool:
        """Whether it is exact for this model."""
        raise NotImplementedError

    def pays(self) -> bool:
        """Whether it is faster on these data."""
        return True

    def prepare(self, build: Build) -> Build:
        """The build, with the rows that Stan is to see. `model.rows` stay the data's own."""
        return build

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        """The tree, with its own fragments in place of the textbook ones."""
        return tree

    def gives_mode(self) -> bool:
        """Whether it leaves a useful joint mode although the model is hierarchical."""
        return False

    def work(self, textbook: float) -> float:
        """About the multiply-adds of one gradient, given those of the program that it rewrites."""
        return textbook


def has_form(model: CheckedModel, form: Form, additions: Collection[str] = ("weights",)) -> bool:
    """Whether there is one response, whose family's likelihood has this form, with no other additions."""
    if len(model.responses) > 1:
        return False
    response = model.responses[0]
    return response.family.has_form(form) and set(response.additions) <= set(additions)


def form_among(model: CheckedModel, additions: Mapping[Form, Collection[str]]) -> Form | None:
    """The one of these forms that the model has, with no other additions than that form's."""
    for form, allowed in additions.items():
        if has_form(model, form, allowed):
            return form
    return None


def independent_rows(model: CheckedModel) -> bool:
    """Whether the likelihood is a sum over rows, each of which reads only its own data."""
    return not (model.unit or model.cluster) and not any(term.serial for term in model.terms)


def differs_by_threshold(model: CheckedModel) -> bool:
    """Whether it has `cs()`, at the population level or the groups'."""
    return any(term.channel == CategorySpecific.channel for term in model.terms)


def only_terms(model: CheckedModel, *kinds: type[Term]) -> bool:
    """Whether all the model's terms are of these kinds."""
    return all(type(term) in kinds for term in model.terms)


def row_weights(model: CheckedModel) -> np.ndarray:
    """Each row's weight in the likelihood of the only response: 1 unless it has `weights()`."""
    known = model.responses[0].known(model.rows.frame)
    return known.get("weights", np.ones(len(model.rows)))
