"""Parameters whose priors are stated on something other than their public values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel
from stanreg.model.joint_priors import Horseshoe, JointPrior
from stanreg.posterior.density.priors import Factor, factor
from stanreg.priors.distributions import Vocabulary, read
from stanreg.priors.matching import Assigned
from stanreg.terms.group_block import correlation_matrices, correlation_roots
from stanreg.terms.population import Population
from stanreg.terms.thresholds import Thresholds

#: Elements x draws, by Stan name.
Stated = dict[str, np.ndarray]


class Restatement:
    hidden: Sequence[Parameter]
    public: Sequence[Parameter]

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        """The values of `hidden`."""
        raise NotImplementedError

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        """The values of `public`."""
        raise NotImplementedError


class Intercepts(Restatement):
    """An intercept or thresholds at the predictors' means. Equidistant thresholds state only their first."""

    def __init__(
        self, free: Sequence[Parameter], public: Parameter, slopes: Parameter, shift: np.ndarray
    ) -> None:
        self.hidden, self.spacing, self.public = free[:1], free[1:], [public]
        self.slopes, self.shift = slopes, shift

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        own = draws.take(self.public[0].names[: self.hidden[0].size])
        return [own + self.shift @ draws.take(self.slopes.names)]

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        values = stated[self.hidden[0].stan]
        for delta in self.spacing:
            values = values + np.arange(self.public[0].size)[:, None] * stated[delta.stan]
        return [values - self.shift @ stated[self.slopes.stan] if self.slopes.size else values]


class Correlations(Restatement):
    """A correlation matrix, whose prior is on its Cholesky factor."""

    def __init__(self, root: Parameter, public: Parameter) -> None:
        self.hidden, self.public = [root], [public]

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        roots = correlation_roots(correlation_matrices(self.public[0], draws))
        return [roots.reshape(len(draws), -1).T]

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        root = stated[self.hidden[0].stan].reshape(*self.hidden[0].shape, -1)
        return [np.einsum("ikd,jkd->ijd", root, root).reshape(self.public[0].size, -1)]


class Shrinkage(Restatement):
    """The hyperparameters of a joint prior, which the coefficients' public standard deviations determine."""

    def __init__(self, prior: JointPrior) -> None:
        self.prior, self.public = prior, prior.parameters
        self.sds = [name for one in prior.parameters[2:] for name in one.names]
        self.factors = self._factors(prior.numbers)
        self.hidden = [one.parameter for one in self.factors]

    def _factors(self, numbers: dict[str, Any]) -> list[Factor]:
        raise NotImplementedError

    def _factor(self, stem: str, text: str, kind: str = "real") -> Factor:
        """As in brms, `lprior` leaves out the priors of each coefficient's own scale."""
        size = 1 if kind == "real" else len(self.sds)
        law = read(text, Vocabulary({}, [self.prior.sigma], (), ()))
        assert law
        priors = [Assigned(text, law, 0.0, law.support[1], None)] * size
        stan = stem + self.prior.predictor.scope.suffix
        return factor(Parameter(stan, kind, shape=(size,)), priors, kind == "real")

    def _by_parameter(self, sds: np.ndarray) -> list[np.ndarray]:
        return np.split(sds, np.cumsum([one.size for one in self.prior.covered])[:-1])


class HorseshoeScales(Shrinkage):
    def _factors(self, numbers: dict[str, Any]) -> list[Factor]:
        scale, half = f"{numbers['scale_global']} * {self.prior.sigma or 1}", numbers["df_slab"] / 2
        return [
            self._factor("hs_global", f"student_t({numbers['df_global']}, 0, {scale})"),
            self._factor("hs_slab", f"inv_gamma({half}, {half})"),
            self._factor("hs_local", f"student_t({numbers['df']}, 0, 1)", "vector"),
        ]

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        overall, slab, sds = *(draws.take(one.names) for one in self.public[:2]), draws.take(self.sds)
        room = np.maximum(1 - sds**2 / (self.prior.numbers["scale_slab"] ** 2 * slab), 1e-9)
        return [overall, slab, sds / np.sqrt(room) / overall]

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        overall, slab, local = (stated[one.stan] for one in self.hidden)
        precision = (overall * local) ** -2 + 1 / (self.prior.numbers["scale_slab"] ** 2 * slab)
        return [overall, slab, *self._by_parameter(precision**-0.5)]


class R2D2Scales(Shrinkage):
    def _factors(self, numbers: dict[str, Any]) -> list[Factor]:
        concentrations = ", ".join(map(str, numbers["cons_D2"]))
        return [
            self._factor("R2D2_R2", f"beta_proportion({numbers['mean_R2']}, {numbers['prec_R2']})"),
            self._factor("R2D2_phi", f"dirichlet(c({concentrations}))", "simplex"),
        ]

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        variances = np.square(draws.take(self.sds))
        return [draws.take(self.public[0].names), variances / variances.sum(axis=0)]

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        (share, parts), name = (stated[one.stan] for one in self.hidden), self.prior.sigma
        total = np.square(stated[name] if name in stated else float(name or 1)) * share / (1 - share)
        return [share, total, *self._by_parameter(np.sqrt(total * parts))]


def shrinkage(prior: JointPrior) -> Shrinkage:
    return HorseshoeScales(prior) if isinstance(prior, Horseshoe) else R2D2Scales(prior)


def restatements(model: CheckedModel) -> Iterator[Restatement]:
    """Those of the model's intercepts, thresholds and correlation matrices."""
    for term in model.terms_of(Population):
        if term.intercept and term.public_intercept:
            yield Intercepts([term.intercept], term.public_intercept, term.slopes, term.means)
    for thresholds in model.terms_of(Thresholds):
        for one in () if thresholds.sum_to_zero else thresholds.sets:
            yield Intercepts(one.free, one.public, thresholds.population.slopes, -thresholds.population.means)
    for root in (one for one in model.parameters if one.type == "cholesky_factor_corr"):
        stem = root.stan.removeprefix("L")
        public = (f"Cor{stem}", stem.capitalize())
        yield from (Correlations(root, one) for one in model.parameters if one.stan in public)
