"""What a reformulation provides."""

from typing import ClassVar

from stanreg.core.fragment import Fragment
from stanreg.model.checked import CheckedModel
from stanreg.terms.scope import Build

#: Below this many rows the textbook program is quick, and sharing its executable saves more than a faster one.
LARGE = 2000


class Reformulation:
    """Replaces fragments of the textbook program. Priors, public parameters and `log_lik` stay as they are."""

    #: How the summary names it.
    label: ClassVar[str]
    #: It is how an expert writes the textbook model, so `reformulate=False` keeps it and the summary omits it.
    textbook: ClassVar[bool] = False
    #: It leaves a posterior with a useful joint mode, even if the model is hierarchical.
    gives_mode: ClassVar[bool] = False
    #: It replaces the whole likelihood, so no other such piece can join it.
    exclusive: ClassVar[bool] = True

    def applies(self, model: CheckedModel) -> bool:
        """Whether it is exact for this model."""
        raise NotImplementedError

    def pays(self, model: CheckedModel) -> bool:
        """Whether it is faster on these data."""
        return True

    def rewrite(self, tree: Fragment, model: CheckedModel, build: Build) -> Fragment:
        raise NotImplementedError
