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
        return [
            one.covariance.conditional(y, p, draws, sequential) if one.covariance and "series" in p else p
            for one, y, p in zip(self.responses, ys, ps, strict=True)
        ]

    def log_lik(self, ys: Sequence[np.ndarray], ps: Sequence[Values], draws: Draws) -> np.ndarray:
        def own(response: Response, y: np.ndarray, p: Values) -> np.ndarray:
            density = observation.log_likelihood(response.family, y, p)
            return np.where(np.isnan(y), 0, density) if response.latent else density

        first, *others = map(own, self.responses, ys, ps)
        return sum(others, first)

    def sample(self, ps: Sequence[Values], draws: Draws, rng: np.random.Generator) -> list[np.ndarray]:
        return [
            response.covariance.simulate(p, draws, rng)
            if response.covariance and "series" in p
            else observation.simulate(response.family, p, rng)
            for response, p in zip(self.responses, ps, strict=True)
        ]

    def correlations(self, draws: Draws) -> np.ndarray | None:
        """Responses x responses x draws, if the residuals are correlated."""
        return None


class Correlated(Independent):
    """Responses whose residuals are jointly normal, or jointly t with one `nu`."""

    def __init__(self, responses: Sequence[Response], namer: Namer) -> None:
        super().__init__(responses)
        self._check()
        labels, section = [response.name for response in responses], Section("Residual Correlations", 60)
        slot = Slot("rescor", default="lkj(1)")
        root, self.public = correlation("rescor", "nresp", labels, slot, "rescor", section, namer)
        self.public = replace(self.public, stan="Rescor")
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
            one.known(one.predictors["mu"].scope.rows.frame).get("weights") for one in self.responses
        )
        if not all(other is None or np.array_equal(first, other) for other in others):  # type: ignore[arg-type]
            raise FamilyError(
                f"Correlated responses share the first one's weights, but theirs differ. {mend}"
            )

    def _share_nu(self, namer: Namer) -> None:
        own = self.responses[0].scalars["nu"]
        shared = replace(own, stan="nu", names=[namer.claim("nu")], slots=[replace(own.slots[0], resp="")])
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
            "nu": "nu" * self.heavy_tailed,
            "weights": f"weights{first.suffix}" * ("weights" in first.additions),
        }
        data = {"nresp": len(responses)}
        return [Fragment("correlated.stan.j2", context, data, self.parameters, {"responses": responses})]

    def correlations(self, draws: Draws) -> np.ndarray:
        return np.moveaxis(correlation_matrices(self.public, draws), 0, -1)

    def _roots(self, draws: Draws) -> np.ndarray:
        return np.linalg.cholesky(correlation_matrices(self.public, draws))

    def log_lik(self, ys: Sequence[np.ndarray], ps: Sequence[Values], draws: Draws) -> np.ndarray:
        roots, count, first = self._roots(draws), len(ps), ps[0]
        standardised = np.stack(
            [np.broadcast_to((y - p["mu"]) / p["sigma"], p.shape) for y, p in zip(ys, ps, strict=True)]
        )
        distance = np.square(np.einsum("dij,jnd->ind", np.linalg.inv(roots), standardised)).sum(axis=0)
        density = -np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1) - sum(p.log("sigma") for p in ps)
        if self.heavy_tailed:
            nu = first["nu"]
            log_gammas = special.gammaln((nu + count) / 2) - special.gammaln(nu / 2)
            constant = log_gammas - count / 2 * np.log(nu * np.pi)
            density = density + constant - (nu + count) / 2 * np.log1p(distance / nu)
        else:
            density = density - 0.5 * (distance + count * np.log(2 * np.pi))
        return density * first["weights"] if "weights" in first else density

    def sample(self, ps: Sequence[Values], draws: Draws, rng: np.random.Generator) -> list[np.ndarray]:
        shape = ps[0].shape
        noise = np.einsum("dij,jnd->ind", self._roots(draws), rng.standard_normal((len(ps), *shape)))
        if self.heavy_tailed:
            noise *= np.sqrt(ps[0]["nu"] / rng.chisquare(ps[0]["nu"], shape))
        return [p["mu"] + p["sigma"] * own for p, own in zip(ps, noise, strict=True)]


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
