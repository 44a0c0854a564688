"""The likelihood of all responses together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from stanreg.core.draws import Draws
from stanreg.core.errors import FamilyError, choose
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Namer, Parameter, Section, Slot
from stanreg.families.additions import observation
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.terms.group_block import correlation, correlation_matrices
from stanreg.terms.scope import Build

_RESIDUAL_CORRELATIONS = Section("Residual Correlations", rank=60)


class Independent:
    """Responses that are independent given their predictors. Methods take one `y` and `p` for each."""

    parameters: Sequence[Parameter] = ()

    def __init__(self, responses: Sequence[Response]) -> None:
        self.responses = responses

    def fragments(self, build: Build) -> list[Fragment]:
        return [response.fragment(build) for response in self.responses]

    def given_series(
        self, ys: Sequence[np.ndarray], ps: Sequence[Values], draws: Draws, sequential: bool
    ) -> list[Values]:
        """`ps`, given the other rows of a series that has a covariance; with `sequential`, given the earlier ones."""
        conditioned = []
        for response, y, p in zip(self.responses, ys, ps, strict=True):
            if response.covariance and "series" in p:
                conditioned.append(response.covariance.conditional(y, p, draws, sequential))
            else:
                conditioned.append(p)
        return conditioned

    def log_lik(self, ys: Sequence[np.ndarray], ps: Sequence[Values], draws: Draws) -> np.ndarray:
        """Rows x draws: the log likelihood of all responses. One that is missing under `mi()` adds nothing."""
        densities = []
        for response, y, p in zip(self.responses, ys, ps, strict=True):
            density = observation.log_likelihood(response.family, y, p)
            if response.latent:
                density = np.where(np.isnan(y), 0, density)
            densities.append(density)
        return sum(densities[1:], densities[0])

    def sample(self, ps: Sequence[Values], draws: Draws, rng: np.random.Generator) -> list[np.ndarray]:
        """For each response, simulated values as rows x draws."""
        simulated = []
        for response, p in zip(self.responses, ps, strict=True):
            if response.covariance and "series" in p:
                simulated.append(response.covariance.simulate(p, draws, rng))
            else:
                simulated.append(observation.simulate(response.family, p, rng))
        return simulated

    def correlations(self, draws: Draws) -> np.ndarray | None:
        """Responses x responses x draws, if the residuals are correlated."""
        return None


class Correlated(Independent):
    """Responses whose residuals are jointly normal, or jointly t with one `nu`."""

    def __init__(self, responses: Sequence[Response], namer: Namer) -> None:
        super().__init__(responses)
        self._check()
        labels = [response.name for response in responses]
        slot = Slot("rescor", default="lkj(1)")
        root, matrix = correlation("rescor", "nresp", labels, slot, "rescor", _RESIDUAL_CORRELATIONS, namer)
        #: The correlation matrix. Stan samples its Cholesky factor.
        self.public = replace(matrix, stan="Rescor")
        self.parameters = [root, self.public]
        self.heavy_tailed = any(dpar.name == "nu" for dpar in responses[0].family.dpars)
        if self.heavy_tailed:
            self._share_nu(namer)

    def _check(self) -> None:
        mend = "Pass rescor=False for independent residuals."
        if not can_correlate(self.responses):
            raise FamilyError(f"Residual correlations need all responses gaussian, or all student. {mend}")
        for response in self.responses:
            for name in sorted(set(response.additions) - {"weights", "mi", "index"}):
                raise FamilyError(f"Residual correlations do not combine with {name}(). {mend}")
            if response.covariance:
                raise FamilyError(
                    f"Residual correlations do not combine with {response.covariance.series.text}. {mend}"
                )
            if "nu" in response.predictors or "nu" in response.fixed:
                raise FamilyError(
                    f"Correlated responses share one nu, so it takes no formula or value. {mend}"
                )
        first, *others = (
            response.known(response.predictors["mu"].scope.rows.frame).get("weights")
            for response in self.responses
        )
        if not all(other is None or np.array_equal(first, other) for other in others):  # type: ignore[arg-type]
            raise FamilyError(
                f"Correlated responses share the first one's weights, but theirs differ. {mend}"
            )

    def _share_nu(self, namer: Namer) -> None:
        """Put one `nu` in the place of each response's own."""
        first = self.responses[0].scalars["nu"]
        shared = replace(
            first, stan="nu", names=[namer.claim("nu")], slots=[replace(first.slots[0], resp="")]
        )
        for response in self.responses:
            # brms's draws keep each response's unused nu, as the constant 1.
            response.constants[response.scalars["nu"].names[0]] = 1.0
            response.scalars["nu"] = shared

    def fragments(self, build: Build) -> list[Fragment]:
        responses = [
            replace(response.fragment(build), template="correlated_response.stan.j2")
            for response in self.responses
        ]
        first = self.responses[0]
        context = {
            "nu": "nu" if self.heavy_tailed else "",
            "weights": f"weights{first.suffix}" if "weights" in first.additions else "",
        }
        data = {"nresp": len(responses)}
        return [Fragment("correlated.stan.j2", context, data, self.parameters, {"responses": responses})]

    def correlations(self, draws: Draws) -> np.ndarray:
        return np.moveaxis(correlation_matrices(self.public, draws), 0, -1)

    def _roots(self, draws: Draws) -> np.ndarray:
        """Draws x responses x responses: the Cholesky factors of the correlations."""
        return np.linalg.cholesky(correlation_matrices(self.public, draws))

    def log_lik(self, ys: Sequence[np.ndarray], ps: Sequence[Values], draws: Draws) -> np.ndarray:
        """Rows x draws: the multivariate normal or t log density of each row's responses."""
        count = len(ps)
        first = ps[0]
        roots = self._roots(draws)
        # Responses x rows x draws.
        standardised = np.stack(
            [np.broadcast_to((y - p["mu"]) / p["sigma"], p.shape) for y, p in zip(ys, ps, strict=True)]
        )
        uncorrelated = np.einsum("dij,jnd->ind", np.linalg.inv(roots), standardised)
        squared_distance = np.square(uncorrelated).sum(axis=0)
        log_root_determinant = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        log_jacobian = -log_root_determinant - sum(p.log("sigma") for p in ps)
        if self.heavy_tailed:
            nu = first["nu"]
            log_gammas = special.gammaln((nu + count) / 2) - special.gammaln(nu / 2)
            constant = log_gammas - count / 2 * np.log(nu * np.pi)
            density = log_jacobian + constant - (nu + count) / 2 * np.log1p(squared_distance / nu)
        else:
            density = log_jacobian - 0.5 * (squared_distance + count * np.log(2 * np.pi))
        if "weights" in first:
            return density * first["weights"]
        return density

    def sample(self, ps: Sequence[Values], draws: Draws, rng: np.random.Generator) -> list[np.ndarray]:
        shape = ps[0].shape
        noise = np.einsum("dij,jnd->ind", self._roots(draws), rng.standard_normal((len(ps), *shape)))
        if self.heavy_tailed:
            noise *= np.sqrt(ps[0]["nu"] / rng.chisquare(ps[0]["nu"], shape))
        return [p["mu"] + p["sigma"] * residual for p, residual in zip(ps, noise, strict=True)]


def can_correlate(responses: Sequence[Response]) -> bool:
    """Whether there are several responses, all of one family that has residuals."""
    alike = len({response.family.name for response in responses}) == 1
    return len(responses) > 1 and alike and responses[0].family.has_residuals


def joint_likelihood(responses: Sequence[Response], rescor: bool | None, namer: Namer) -> Independent:
    """As in brms, residuals are correlated by default wherever they can be."""
    choose("rescor", rescor, (None, True, False))
    if rescor and len(responses) == 1:
        raise FamilyError("rescor=True needs several responses, as in 'mvbind(y1, y2) ~ x'.")
    correlated = can_correlate(responses) if rescor is None else rescor
    return Correlated(responses, namer) if correlated else Independent(responses)
