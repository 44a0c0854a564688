"""The likelihood of all responses together."""

from collections.abc import Sequence

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.families import observation
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.terms.scope import Build


class Independent:
    """Responses that are independent given their predictors. Methods take one `y` and `p` for each."""

    parameters: Sequence[Parameter] = ()

    def __init__(self, responses: Sequence[Response]) -> None:
        self.responses = responses

    def fragments(self, build: Build) -> list[Fragment]:
        return [response.fragment(build) for response in self.responses]

    def log_lik(self, ys: Sequence[np.ndarray], ps: Sequence[Values], draws: Draws) -> np.ndarray:
        first, *others = (
            observation.log_likelihood(response.family, y, p)
            for response, y, p in zip(self.responses, ys, ps, strict=True)
        )
        return sum(others, first)

    def sample(self, ps: Sequence[Values], draws: Draws, rng: np.random.Generator) -> list[np.ndarray]:
        return [
            observation.simulate(response.family, p, rng)
            for response, p in zip(self.responses, ps, strict=True)
        ]

    def correlations(self, draws: Draws) -> np.ndarray | None:
        """Responses x responses x draws, if the residuals are correlated."""
        return None
