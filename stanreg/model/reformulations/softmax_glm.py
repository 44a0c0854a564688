"""A softmax whose categories share one design, as a single `categorical_logit_glm`."""

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import Reformulation, has_form
from stanreg.priors.distributions import MULTIVARIATE
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


def shared_design(model: CheckedModel) -> list[Population]:
    """The categories' terms, if the model is a softmax with one design and nothing else."""
    if not has_form(model, Form.SOFTMAX):
        return []
    populations = model.terms_of(Population)
    plain = len(populations) == len(model.terms) and len({one.design for one in populations}) == 1
    apart = model.has_joint_prior or any(prior.name in MULTIVARIATE for prior in model.assigned.values())
    return populations if plain and not apart else []


class SoftmaxGlm(Reformulation):
    id = "softmax_glm"
    label = "one coefficient matrix"
    textbook = True

    def applies(self) -> bool:
        model = self.model
        # The user's Stan code may name each category's coefficients, as in brms.
        response = model.responses[0]
        plain = bool(response.family.categories) and not response.additions and not model.stanvars
        return plain and bool(shared_design(model))

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response, populations = self.model.responses[0], shared_design(self.model)
        parts = {
            "response": response.data_fragment(build),
            "population": populations[0].fragment(build, populations),
        }
        context = {"reference": len(populations) < len(response.family.categories or ())}
        return tree.substitute(
            response.key, Fragment("reformulations/softmax_glm.stan.j2", context, parts=parts)
        )
