"""What a reformulation provides."""

from collections.abc import Collection
from typing import ClassVar

from stanreg.core.fragment import Fragment
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response
from stanreg.terms.base import Term
from stanreg.terms.scope import Build

#: Below this many rows the textbook program is quick, and sharing its executable saves more than a faster one.
LARGE = 2000


class Reformulation:
    """Replaces fragments of the textbook program. Priors, public parameters and `log_lik` stay as they are."""

    #: How the summary names it.
    label: ClassVar[str]
    #: It leaves the textbook density as it is, so `reformulate=False` keeps it.
    textbook: ClassVar[bool] = False
    #: It is used only when threads are asked for.
    threaded: ClassVar[bool] = False
    #: The parts of the program that it takes over; pieces combine only if these differ.
    takes: ClassVar[frozenset[str]] = frozenset({"likelihood"})

    def applies(self, model: CheckedModel) -> bool:
        """Whether it is exact for this model."""
        raise NotImplementedError

    def pays(self, model: CheckedModel) -> bool:
        """Whether it is faster on these data."""
        return True

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        raise NotImplementedError

    def gives_mode(self, model: CheckedModel) -> bool:
        """Whether it leaves a useful joint mode although the model is hierarchical."""
        return False

    def work(self, model: CheckedModel, textbook: float) -> float:
        """About the multiply-adds of one gradient, given those of the program that it rewrites."""
        return textbook


def sole_response(
    model: CheckedModel, links: Collection[tuple[str, str]], additions: Collection[str] = ()
) -> Response | None:
    """The only response, if it has one of these families and links, and no other additions."""
    response = model.responses[0]
    suits = (response.family.name, response.family.link) in links and set(response.additions) <= set(
        additions
    )
    return response if suits and len(model.responses) == 1 else None


def only_terms(model: CheckedModel, *kinds: type[Term]) -> bool:
    """Whether all the model's terms are of these kinds."""
    return all(type(term) in kinds for term in model.terms)
