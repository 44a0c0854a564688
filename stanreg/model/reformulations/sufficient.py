"""A Gaussian likelihood from the QR factor of `[X y]`, so that a gradient's cost is free of the row count."""

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import LARGE, Reformulation, has_form, only_terms
from stanreg.model.reformulations.linear import augmented_design, triangular_factor
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


def plain_gaussian(model: CheckedModel, additions: tuple[str, ...] = ()) -> bool:
    """One Gaussian response with the identity link and one `sigma`."""
    return has_form(model, Form.LINEAR_NORMAL, additions) and list(model.responses[0].predictors) == ["mu"]


class SufficientStatistics(Reformulation):
    id = "sufficient_statistics"
    label = "Gaussian likelihood from sufficient statistics"

    def applies(self) -> bool:
        return plain_gaussian(self.model, ("weights",)) and only_terms(self.model, Population, Offset)

    def pays(self) -> bool:
        return len(self.model.rows) >= LARGE

    def work(self, textbook: float) -> float:
        return min(textbook, (textbook / len(self.model.rows)) ** 2)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        model = self.model
        response = model.responses[0]
        weights = response.known(model.rows.frame).get("weights", np.ones(len(model.rows)))
        R = triangular_factor(augmented_design(model) * np.sqrt(weights)[:, None])
        weighted = "weights" in response.additions
        fragment = Fragment(
            "reformulations/sufficient.stan.j2",
            {"sigma": response.operands()[1].stan, "weighted": weighted},
            {"P": len(R), "R": R} | ({"mean_weight": weights.mean()} if weighted else {}),
            list(response.scalars.values()),
            {"coefficients": response.predictors["mu"].population.coefficients(build)},
        )
        return tree.substitute(response.key, fragment)
