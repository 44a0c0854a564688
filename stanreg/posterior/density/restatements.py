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
from stanreg.priors.prior import Prior
from stanreg.terms.group_block import correlation_matrices, correlation_roots
from stanreg.terms.population import Population
from stanreg.terms.thresholds import Thresholds

#: Elements x draws, by Stan name.
Stated = dict[str, np.ndarray]


class Restatement:
    """A map between the `hidden` parameters that have the priors, and the `public` ones that the draws hold."""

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
        """`free` is the centred parameter, and then any distance between thresholds. `shift` multiplies the slopes."""
        self.hidden = free[:1]
        self.spacing = free[1:]
        self.public = [public]
        self.slopes = slopes
        self.shift = shift

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        at_zero = draws.take(self.public[0].names[: self.hidden[0].size])
        return [at_zero + self.shift @ draws.take(self.slopes.names)]

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        values = stated[self.hidden[0].stan]
        for delta in self.spacing:
            values = values + np.arange(self.public[0].size)[:, None] * stated[delta.stan]
        if self.slopes.size:
            values = values - self.shift @ stated[self.slopes.stan]
        return [values]


class Correlations(Restatement):
    """A correlation matrix, whose prior is on its Cholesky factor."""

    def __init__(self, root: Parameter, public: Parameter) -> None:
        self.hidden = [root]
        self.public = [public]

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        roots = correlation_roots(correlation_matrices(self.public[0], draws))
        return [roots.reshape(len(draws), -1).T]

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        root = stated[self.hidden[0].stan].reshape(*self.hidden[0].shape, -1)
        return [np.einsum("ikd,jkd->ijd", root, root).reshape(self.public[0].size, -1)]


class Shrinkage(Restatement):
    """The hyperparameters of a joint prior, which the coefficients' public standard deviations determine."""

    def __init__(self, prior: JointPrior, source: Prior | None) -> None:
        self.prior = prior
        #: The user's prior, whose tag the hyperparameters' priors share.
        self.source = source
        self.public = prior.parameters
        #: The names of the coefficients' standard deviations, which follow two hyperparameters.
        self.sds = [name for parameter in prior.parameters[2:] for name in parameter.names]
        self.factors = self._factors(prior.numbers)
        self.hidden = [hyperprior.parameter for hyperprior in self.factors]

    def _factors(self, numbers: dict[str, Any]) -> list[Factor]:
        """The priors of the hyperparameters, given the numbers in the joint prior's call."""
        raise NotImplementedError

    def _factor(self, stem: str, text: str, kind: str = "real") -> Factor:
        """The prior of one positive hyperparameter. As in brms, `lprior` leaves out each coefficient's own scale."""
        is_global = kind == "real"
        size = 1 if is_global else len(self.sds)
        distribution = read(text, Vocabulary({}, [self.prior.sigma], (), ()))
        assert distribution
        priors = [Assigned(text, distribution, 0.0, distribution.support[1], self.source)] * size
        stan = stem + self.prior.predictor.scope.suffix
        return factor(Parameter(stan, kind, shape=(size,)), priors, in_lprior=is_global)

    def _by_parameter(self, sds: np.ndarray) -> list[np.ndarray]:
        """The standard deviations, split among the parameters that the prior covers."""
        ends = np.cumsum([parameter.size for parameter in self.prior.covered])
        return np.split(sds, ends[:-1])


class HorseshoeScales(Shrinkage):
    """The regularised horseshoe: `1 / sd^2 = 1 / (global * local)^2 + 1 / (scale_slab^2 * slab)`."""

    def _factors(self, numbers: dict[str, Any]) -> list[Factor]:
        scale = f"{numbers['scale_global']} * {self.prior.sigma or 1}"
        half_df = numbers["df_slab"] / 2
        return [
            self._factor("hs_global", f"student_t({numbers['df_global']}, 0, {scale})"),
            self._factor("hs_slab", f"inv_gamma({half_df}, {half_df})"),
            self._factor("hs_local", f"student_t({numbers['df']}, 0, 1)", "vector"),
        ]

    def _slab_variance(self, slab: np.ndarray) -> np.ndarray:
        return self.prior.numbers["scale_slab"] ** 2 * slab

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        global_scale = draws.take(self.public[0].names)
        slab = draws.take(self.public[1].names)
        sds = draws.take(self.sds)
        # Rounding can put a standard deviation at the slab's, where its local scale would be infinite.
        below_slab = np.maximum(1 - sds**2 / self._slab_variance(slab), 1e-9)
        return [global_scale, slab, sds / np.sqrt(below_slab) / global_scale]

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        global_scale, slab, local_scales = (stated[parameter.stan] for parameter in self.hidden)
        precision = (global_scale * local_scales) ** -2 + 1 / self._slab_variance(slab)
        return [global_scale, slab, *self._by_parameter(precision**-0.5)]


class R2D2Scales(Shrinkage):
    """R2D2: the coefficients' variances are shares of the total `sigma^2 * R2 / (1 - R2)`."""

    def _factors(self, numbers: dict[str, Any]) -> list[Factor]:
        concentrations = ", ".join(map(str, numbers["cons_D2"]))
        return [
            self._factor("R2D2_R2", f"beta_proportion({numbers['mean_R2']}, {numbers['prec_R2']})"),
            self._factor("R2D2_phi", f"dirichlet(c({concentrations}))", "simplex"),
        ]

    def recovered(self, draws: Draws) -> Sequence[np.ndarray]:
        variances = np.square(draws.take(self.sds))
        return [draws.take(self.public[0].names), variances / variances.sum(axis=0)]

    def _sigma(self, stated: Stated) -> np.ndarray | float:
        """The residual scale, which is a parameter, a fixed number, or 1 if there is none."""
        if self.prior.sigma in stated:
            return stated[self.prior.sigma]
        return float(self.prior.sigma or 1)

    def published(self, stated: Stated) -> Sequence[np.ndarray]:
        r_squared, shares = (stated[parameter.stan] for parameter in self.hidden)
        total = np.square(self._sigma(stated)) * r_squared / (1 - r_squared)
        return [r_squared, total, *self._by_parameter(np.sqrt(total * shares))]


def shrinkage(prior: JointPrior, source: Prior | None) -> Shrinkage:
    """The restatement of a joint prior's hyperparameters."""
    kind = HorseshoeScales if isinstance(prior, Horseshoe) else R2D2Scales
    return kind(prior, source)


def restatements(model: CheckedModel) -> Iterator[Restatement]:
    """The restatements of the model's intercepts, thresholds and correlation matrices."""
    for term in model.terms_of(Population):
        if term.intercept and term.public_intercept:
            yield Intercepts([term.intercept], term.public_intercept, term.slopes, term.means)
    for thresholds in model.terms_of(Thresholds):
        if thresholds.sum_to_zero:
            continue
        population = thresholds.population
        for threshold_set in thresholds.sets:
            # Thresholds are subtracted from the predictor, so they shift the other way.
            yield Intercepts(threshold_set.free, threshold_set.public, population.slopes, -population.means)
    parameters = model.parameters
    for root in parameters:
        if root.type == "cholesky_factor_corr":
            stem = root.stan.removeprefix("L")
            matrix_names = (f"Cor{stem}", stem.capitalize())
            yield from (Correlations(root, public) for public in parameters if public.stan in matrix_names)
