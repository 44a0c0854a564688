"""A softmax whose categories share one design, as a single `categorical_logit_glm`."""

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation, has_form
from stanreg.priors.distributions import MULTIVARIATE
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


def has_shared_design(model: CheckedModel) -> bool:
    """Whether the model is a softmax with one design and no other terms, whose coefficients can form a matrix."""
    if not has_form(model, Form.SOFTMAX):
        return False
    populations = model.terms_of(Population)
    if len(populations) < len(model.terms) or len({term.design for term in populations}) != 1:
        return False
    # These priors are written for one category's vector of coefficients.
    has_vector_prior = any(prior.name in MULTIVARIATE for prior in model.assigned.values())
    return not has_vector_prior and not model.has_joint_prior


class SoftmaxGlm(Reformulation):
    id = "softmax_glm"
    label = "one coefficient matrix"
    textbook = True

    def applies(self) -> bool:
        # The user's Stan code may name each category's coefficients, as in brms.
        if self.model.stanvars:
            return False
        return (
            bool(self.response.family.categories)
            and not self.response.additions
            and has_shared_design(self.model)
        )

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response = self.response
        populations = self.model.terms_of(Population)
        fragment = Fragment(
            "reformulations/softmax_glm.stan.j2",
            context={"has_reference": len(populations) < len(response.family.categories or ())},
            parts={
                "response": response.data_fragment(build),
                "population": populations[0].fragment(build, stacked=populations),
            },
        )
        return tree.substitute(response.key, fragment)
