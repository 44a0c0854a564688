"""Finite mixtures of any families, by row or by latent class."""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.arguments import entry_point
from stanreg.core.errors import DataError, FamilyError, LimitError, choose, listing
from stanreg.core.learned import remembered
from stanreg.core.limits import MAX_COMPONENTS
from stanreg.core.links import log_sum_exp
from stanreg.design.table import column
from stanreg.families.additions import observation, truncation
from stanreg.families.base import Dpar, Family, Known, Pull
from stanreg.families.categories import Categories
from stanreg.families.pools import Pools
from stanreg.families.registry import as_family, family
from stanreg.families.values import Values

#: What all components agree on, and the mixture takes from the first.
_COMMON = (
    "categories",
    "levels",
    "unit",
    "unit_keys",
    "vector_valued",
    "intercept",
    "prior_link",
    "gaps_are_data",
    "off_scale",
)
_CHANNELS = ("thresholds", "cs")
#: Names components x rows x draws: the log likelihood of the other rows, already seen, of each row's cluster.
HISTORY = "history of the cluster"


def numbered(name: str, k: int) -> str:
    """The name of a parameter in the component at position `k`: `sigma1`, or `mu3c1` after a digit."""
    return f"{name}{'c' * name[-1].isdigit()}{k + 1}"


def _kind(component: Family) -> str:
    """What sort of response a family gives a probability or a density to."""
    if component.unit:
        return f"the choices of {component!r}"
    if component.intercept == "thresholds":
        return "ordered categories" + " above a hurdle" * component.off_scale
    if component.vector_valued:
        return "counts of categories" if component.support.integer else "shares of categories"
    if isinstance(component, Categories):
        return "categories"
    if component.support.integer:
        return "whole numbers"
    if "dec" in component.additions:
        return "decisions with their times"
    ones = " and ones" * (component.support.upper == 1 and component.support.includes_upper)
    return f"real numbers with exact zeros{ones}" if component.support.has_zeros else "real numbers"


def _can_mix(component: Family) -> bool:
    """Whether its density is a built-in function of its distributional parameters and thresholds alone."""
    usual = component.likelihood == Family.likelihood or bool(component.unit)
    return usual and not component.has_wholes and not (component.components or component.runs_user_code)


def _as_component(given: Any) -> Family:
    """The family that a user has named, or that a saved fit describes by its name and options."""
    if isinstance(given, Mapping):
        return family(given["name"], **given["options"])
    return as_family(given)


class Mixture(Family, listed=False):
    """Each observation comes from one of the `components`, with the probabilities `theta1`, `theta2`, ...

    Censoring, truncation and weights act on the whole. Make it with `mixture`.
    """

    name = "mixture"
    template = likelihood = "families/mixture.stan.j2"
    #: Its shares are those before truncation. Not so with clusters, since bounds drop rows and leave the cluster.
    truncated_whole = False

    def __init__(
        self, components: Sequence[Any], order: str | None = None, gr: str | None = None, refcat: Any = None
    ) -> None:
        given = [_as_component(component) for component in components]
        for component in given:
            if not _can_mix(component):
                raise FamilyError(
                    f"{component!r} cannot be a component, since it needs Stan code or parameters of its own. "
                    "Choose other components, or write the whole mixture as one custom_family()."
                )
            if _kind(component) != _kind(given[0]):
                raise FamilyError(
                    f"A mixture cannot join {given[0].name}, for {_kind(given[0])}, and {component.name}, for "
                    f"{_kind(component)}. Choose components of one kind."
                )
        self.order = order
        self.cluster = gr
        #: Predicted shares are logits against one that has no formula. Otherwise all have one.
        self.has_reference = refcat is None
        self.options = {
            "components": [
                {"name": component.name, "options": dict(sorted(component.options.items()))}
                for component in given
            ],
            **{
                key: value
                for key, value in (("order", order), ("gr", gr), ("refcat", refcat))
                if value is not None
            },
        }
        self._adopt(given)

    def _adopt(self, components: Sequence[Family]) -> Self:
        self.components = tuple(components)
        common = {fact: getattr(components[0], fact) for fact in _COMMON if hasattr(components[0], fact)}
        vars(self).update(common)
        self.shares = [f"theta{k + 1}" for k in range(len(components))]
        self.dpars = (
            *(dpar for k in range(len(components)) for dpar in self.dpars_of(k)),
            *(Dpar(name, intercept_prior="logistic(0, 1)") for name in self.shares),
        )
        self.additions = frozenset.intersection(*(component.additions for component in components))
        if self.cluster:
            self.additions -= {"mi"}
        vars(self)["required_additions"] = frozenset.union(
            *(component.required_additions for component in components)
        )
        # Bounds are read against the widest range; each component checks the response against its own.
        supports = [component.support for component in components]
        self.support = min(supports, key=lambda support: (support.lower, -support.upper))
        return self

    def __repr__(self) -> str:
        further = (f"{key}={value!r}" for key, value in self.options.items() if key != "components")
        return f"mixture({', '.join([*map(repr, self.components), *further])})"

    @property
    def link(self) -> str:
        return self.components[0].link

    def dpars_of(self, k: int) -> list[Dpar]:
        """The parameters of the component at position `k`, under their numbered names."""
        dpars = self.components[k].dpars
        return [replace(dpar, name=numbered(dpar.name, k), alias=numbered(dpar.stan, k)) for dpar in dpars]

    def keys_of(self, k: int) -> dict[str, str]:
        """The mixture's name for each parameter and channel that the component at position `k` reads."""
        keys = {dpar.name: numbered(dpar.name, k) for dpar in self.components[k].dpars}
        return keys | {channel: self.channel_key(numbered("mu", k), channel) for channel in _CHANNELS}

    def channel_key(self, dpar: str, channel: str) -> str:
        return f"{channel} of {dpar}"

    def with_dpar(self, name: str, **changes: Any) -> Self:
        return copy.copy(self)._adopt([component.with_dpar(name, **changes) for component in self.components])

    # Meeting the data

    def columns(self) -> list[str]:
        return self.components[0].columns()

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        first, *others = learned = [component.learn(response, known) for component in self.components]
        if any(component.stan_labels() != first.stan_labels() for component in others):
            raise FamilyError("The components of a mixture need the same reference category or tree.")
        if any(component.original for component in learned):
            raise FamilyError(
                "The components of a mixture need one category as their reference. Give it as refcat=."
            )
        if "weights" in known:
            self.observation_weights(known["weights"], known)
        adopted = copy.copy(self)._adopt(learned)
        if known.keys() & {"lb", "ub"} and not self.cluster:
            adopted.truncated_whole = remembered(
                "truncated as a whole", str(response.columns[0]), lambda: True
            )
        return adopted

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        known = self.components[0].known(frame)
        if not self.cluster:
            return known
        parts = known.get("unit", np.arange(len(frame)))
        codes = (
            pd.factorize(column(frame, self.cluster))[0] if self.cluster in frame else np.full(len(frame), -1)
        )
        # A row, or a situation, that names nobody stands alone.
        codes = pd.factorize(np.where(codes < 0, -1.0 - parts, codes) + 0 * parts)[0]
        if self.unit and (pd.Series(codes).groupby(parts).nunique() > 1).any():
            raise DataError(
                f"The rows of one {self.unit} belong to more than one {self.cluster}. "
                f"Give each situation its own {self.unit}, and one {self.cluster}."
            )
        return known | {"cluster": np.where(codes < 0, np.nan, codes)}

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        first, *_ = (component.encode(response, known) for component in self.components)
        return first

    def stand_in(self, frame: pd.DataFrame) -> np.ndarray:
        return self.components[0].stand_in(frame)

    def check(self, y: np.ndarray, frame: pd.DataFrame) -> None:
        self.components[0].check(y, frame)

    def observations(self, known: Known | Values, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each observation, and the observation of each row."""
        name = next((name for name in ("cluster", "unit") if name in known), None)
        codes = known[name].ravel() if name else np.arange(rows)
        return np.unique(codes, return_index=True, return_inverse=True)[1:]

    def observation_weights(self, weights: np.ndarray, known: Known | Values) -> np.ndarray:
        leads, of_row = self.observations(known, len(weights))
        if (weights != weights[leads][of_row]).any():
            whole = self.cluster or self.unit
            raise DataError(
                f"weights() differs between the rows of one {whole}, which are one observation. "
                f"Give all rows of each {whole} its weight."
            )
        return weights[leads]

    def decode(self, sampled: np.ndarray) -> np.ndarray:
        return self.components[0].decode(sampled)

    def numeric(self, encoded: np.ndarray) -> np.ndarray:
        return self.components[0].numeric(encoded)

    def prior_numbers(self) -> dict[str, float]:
        return {
            name: value for component in self.components for name, value in component.prior_numbers().items()
        }

    def notes(self) -> dict[str, str]:
        whole = self.cluster or self.unit or "row"
        names = ", ".join(component.name for component in self.components)
        return {"Mixture": f"{names}; one for each {whole}", **self.components[0].notes()}

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        for k, component in enumerate(self.components):
            for pull in observation.pulls(component, y, known):
                weights = {
                    numbered(key, k) if isinstance(key, str) else key: value
                    for key, value in pull.weights.items()
                }
                yield replace(pull, weights=weights, cut=numbered(pull.cut, k))
        rows = np.arange(y.shape[-1])
        if self.has_reference:
            yield from (Pull(rows, {name: 1}, pinned=True) for name in self.shares)
        else:  # Only the differences between the logits count.
            yield from (Pull(rows, {name: 1, self.shares[0]: -1}, pinned=True) for name in self.shares[1:])

    # Stan

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        return {
            name: data for component in self.components for name, data in component.stan_data(known).items()
        }

    def stan_labels(self) -> list[Any]:
        return self.components[0].stan_labels()

    def stan_response(self, y: np.ndarray) -> np.ndarray:
        return self.components[0].stan_response(y)

    # NumPy

    def _each(self, p: Values, *without: str) -> Iterator[tuple[Family, Values]]:
        for k, component in enumerate(self.components):
            yield component, p.renamed(self.keys_of(k), ("weights", *without))

    def _share_logits(self, p: Values) -> np.ndarray:
        return np.stack(np.broadcast_arrays(*(np.atleast_2d(p.linear(name)) for name in self.shares)))

    def log_shares(self, p: Values) -> np.ndarray:
        """Components x rows x draws, or what broadcasts to that: the shares among the rows that could be seen.

        They are given any history of a row's cluster. Truncating the whole is truncating each component, and
        weighting its share by its mass within the bounds.
        """
        logits = self._share_logits(p)
        if self.truncated_whole:
            masses = [
                truncation.log_mass(
                    component, *observation.bounds(component, values), observation.adjusted(values)
                )
                for component, values in self._each(p)
            ]
            logits = logits + np.stack(masses)
        if HISTORY in p:
            logits = logits + p[HISTORY]
        return logits - log_sum_exp(logits)

    def needed_for(self, name: str) -> Sequence[str]:
        return self.shares if name in self.shares else [name]

    def natural(self, p: Values, name: str) -> np.ndarray:
        if name not in self.shares:
            return p[name]
        logits = self._share_logits(p)
        return np.exp(logits[self.shares.index(name)] - log_sum_exp(logits))

    def linear(self, p: Values) -> np.ndarray:
        return np.stack([np.broadcast_to(p.linear(dpar.name), p.shape) for dpar in self.dpars if dpar.main])

    def linear_labels(self, channels: Collection[str]) -> list[Any] | None:
        return [dpar.name for dpar in self.dpars if dpar.main]

    def out_of_range(self, p: Values) -> np.ndarray:
        return reduce(np.logical_or, (component.out_of_range(values) for component, values in self._each(p)))

    def log_by_component(self, y: np.ndarray, p: Values) -> np.ndarray:
        """Components x observations x draws: the log likelihood, were the observation from that component."""
        densities = [observation.log_likelihood(component, y, values) for component, values in self._each(p)]
        joint = np.stack([np.broadcast_to(density, (len(density), p.shape[1])) for density in densities])
        if not self.cluster:
            return joint
        of_row = self.observations(p, p.shape[0])[1]
        owners = Pools(of_row[Pools(p["unit"]).first] if self.unit else of_row)
        return np.stack([owners.reduce(np.add, density) for density in joint])

    def log_joint(self, y: np.ndarray, p: Values) -> np.ndarray:
        shares = self.log_shares(p)
        leads, of_row = self.observations(p, p.shape[0])
        if shares.shape[1] > 1 and (self.cluster or self.unit):
            if not np.allclose(shares[..., 0], shares[:, leads[of_row], 0]):
                whole = self.cluster or self.unit
                raise DataError(f"The predictors of the shares differ between the rows of one {whole}.")
            shares = shares[:, leads]
        return self.log_by_component(y, p) + shares

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        """Of each row alone, whatever the other rows of its cluster say."""
        densities = [
            observation.log_likelihood(component, y, values) for component, values in self._each(p, "cens")
        ]
        return np.logaddexp.reduce(self.log_shares(p) + np.stack(np.broadcast_arrays(*densities)))

    def mean(self, p: Values) -> np.ndarray:
        means = (observation.expectation(component, values) for component, values in self._each(p))
        return np.asarray(sum(map(np.multiply, np.exp(self.log_shares(p)), means)))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        leads, of_row = self.observations(p, p.shape[0])
        left = rng.random((len(leads), p.shape[1]))[of_row]
        result = np.zeros(1)
        for share, (component, values) in zip(np.exp(self.log_shares(p)), self._each(p), strict=True):
            result = np.where(left >= 0, observation.simulate(component, values, rng), result)
            left = left - share
        return result

    def _log_between(self, low: np.ndarray, high: np.ndarray, p: Values) -> np.ndarray:
        masses = np.stack(
            [observation.log_probability(component, low, high, values) for component, values in self._each(p)]
        )
        return np.logaddexp.reduce(self.log_shares(p) + masses)

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return self._log_between(np.full_like(y, -np.inf), y, p)

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return self._log_between(y, np.full_like(y, np.inf), p)

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        total = np.zeros(p.shape)
        mean = self.mean(p)
        for share, (component, values) in zip(self.log_shares(p), self._each(p), strict=True):
            lower, upper = observation.bounds(component, values)
            chance = np.exp(share + observation.log_probability(component, y, upper, values))
            above = truncation.mean_between(
                component, np.maximum(y, lower), upper, observation.adjusted(values)
            )
            total += np.where(chance > 0, chance * (above - mean), 0)
        return np.log(np.maximum(total, 0))


@entry_point
def mixture(
    *components: str | Family | type[Family],
    flist: Sequence[str | Family | type[Family]] = (),
    nmix: int | Sequence[int] = 1,
    order: str | bool | None = None,
    gr: str | None = None,
    refcat: Any = None,
) -> Mixture:
    """A finite mixture of families, whose parameters are numbered: `mu1`, `sigma1`, `theta1`, `mu2`, ...

    Args:
        components: The families, by name or from their constructors.
        flist: Further families, in a list.
        nmix: How often each family is repeated: one number, or one for each. With `gr`, one class is allowed.
        order: "mu" or True orders the components by their intercepts, and "none" or False does not. By default
            components of one family come back in a stable order, by their intercepts where those can tell
            them apart.
        gr: A column, such as a person's, all of whose rows come from one component: a latent class.
        refcat: `pandas.NA` lets every share have a formula, with none as the reference. Priors must then hold
            what the formulas have in common.

    Returns:
        A family for `brm` or `Model`.

    Examples:
        >>> import stanreg
        >>> stanreg.mixture("poisson", nmix=2, gr="person")
        mixture(poisson(), poisson(), gr='person')
    """
    given = [*components, *flist]
    counts: list[Any] = list(nmix) if isinstance(nmix, list | tuple | np.ndarray) else [nmix] * len(given)
    if len(counts) != len(given) or not all(
        isinstance(count, Integral) and int(count) > 0 for count in counts
    ):
        raise FamilyError(f"nmix is a whole number from 1, or one for each family, not {listing([nmix])}.")
    if (total := sum(counts)) < (1 if gr else 2):
        raise FamilyError("A mixture needs two components or more, as in mixture('gaussian', nmix=2).")
    if total > MAX_COMPONENTS:
        raise LimitError(f"The mixture has {total:,} components; the limit is {MAX_COMPONENTS}. Use fewer.")
    choose("order", order, (None, "mu", "none", True, False))
    if not isinstance(gr, str | None) or gr == "":
        raise FamilyError(f"gr is the name of a column, such as 'person', not {listing([gr])}.")
    if refcat is not None:
        if pd.isna(refcat) is not True:
            raise FamilyError(
                f"A mixture's refcat is None or pandas.NA, not {refcat!r}. To make a share the reference, "
                "give it no formula."
            )
        refcat = pd.NA
    if not isinstance(order, str | None):
        order = "mu" if order else "none"
    repeated = [component for component, count in zip(given, counts, strict=True) for _ in range(count)]
    return Mixture(repeated, order, gr, refcat)
