"""Group-level effects that share one covariance matrix, across predictors where an `|id|` joins them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Namer, Parameter, Section, Slot
from stanreg.terms.gaussian_block import Effect, GaussianBlock
from stanreg.terms.group_tails import Tails
from stanreg.terms.grouping import Grouping
from stanreg.terms.latent import Latent
from stanreg.terms.scope import Build, Scope

HYPERPARAMETERS = "Multilevel Hyperparameters"


@dataclass(frozen=True)
class Coefficient:
    """One effect that varies over the levels."""

    scope: Scope
    name: str
    #: Rough size of its effects.
    scale: float

    @property
    def label(self) -> str:
        return self.scope.label(self.name)


class GroupBlock:
    """Non-centred effects `r = (diag(sd) L z)'`, with an `sd` and `L` for each stratum."""

    #: Rescales each level's effects, if they follow Student's t.
    tails: Tails | None = None

    def __init__(
        self, grouping: Grouping, coefficients: Sequence[Coefficient], correlated: bool, namer: Namer
    ) -> None:
        self.grouping, self.coefficients = grouping, coefficients
        self.id = i = namer.count("group")
        count, levels, group = len(coefficients), len(grouping), grouping.name
        self.single = count == 1
        self.correlated = correlated and not self.single
        self.suffixes = [f"_{i}_{k + 1}" if stratum else f"_{i}" for k, stratum in enumerate(grouping.strata)]
        subtitle = f"~{group} (Number of levels: {levels})"
        self.sds: list[Parameter] = []
        self.roots: list[Parameter] = []
        self.correlations: list[Parameter] = []
        for s, stratum in zip(self.suffixes, grouping.strata, strict=True):
            labels = [coefficient.label + stratum for coefficient in coefficients]
            self.sds.append(
                Parameter(
                    f"sd{s}",
                    "real" if self.single else "vector",
                    () if self.single else (f"M_{i}",),
                    () if self.single else (count,),
                    [namer.claim(f"sd_{group}__{label}") for label in labels],
                    [
                        c.scope.slot("sd", c.name, group, default=c.scope.scale_prior, lower=0)
                        for c in coefficients
                    ],
                    Section(HYPERPARAMETERS, 30, subtitle),
                    [f"sd({label})" for label in labels],
                    "standard deviation of the group-level effects",
                    scale=np.array([0.5 * coefficient.scale for coefficient in coefficients]),
                )
            )
            if self.correlated:
                slot = Slot("cor", group=group, default="lkj(1)")
                cor_section = Section(HYPERPARAMETERS, 31, subtitle)
                root, public = correlation(s, f"M_{i}", labels, slot, f"cor_{group}", cor_section, namer)
                self.roots.append(root)
                self.correlations.append(public)

        kind, rank = ("vector", 1) if self.single else ("matrix", 2)
        dims, shape = (f"G_{i}", f"M_{i}")[:rank], (levels, count)[:rank]
        stems = [f"r_{group}__{c.scope.prefix}" if c.scope.prefix else f"r_{group}" for c in coefficients]
        by_stem = zip(stems, coefficients, strict=True)
        names = [f"{stem}[{level},{c.name}]" for stem, c in by_stem for level in grouping.names]
        self.standardised = Parameter(
            f"z_{i}", kind, dims[::-1], shape[::-1], comment="standardised group-level effects"
        )
        self.effects = Parameter(f"r_{i}", kind, dims, shape, names, derived=True)
        self.parameters = [*self.sds, *self.roots, self.standardised, self.effects, *self.correlations]

    @property
    def key(self) -> tuple[str, int]:
        return "group", self.id

    def gaussian_blocks(self, effects: Sequence[Effect]) -> list[GaussianBlock]:
        """One for each stratum, given its terms' columns; none for heavy tails on top of strata or a covariance.

        Under strata or a known covariance the blocks hold independent effects, from which Stan makes `r`.
        """
        grouping = self.grouping
        if self.tails and self._composed:
            return []
        if grouping.root is not None:
            effects = [replace(effect, design=effect.design @ grouping.root) for effect in effects]
        blocks = []
        for k, s in enumerate(self.suffixes):
            members = np.flatnonzero(grouping.stratum == k) if grouping.by_variables else slice(None)
            of_stratum = [replace(effect, design=effect.design[:, members]) for effect in effects]
            variable = self.effects
            if self._composed:
                shape = (of_stratum[0].design.shape[1], *variable.shape[1:])
                variable = Parameter(
                    f"unmixed{s}", variable.type, (f"G{s}", *variable.dims[1:]), shape, derived=True
                )
            block = GaussianBlock(
                of_stratum,
                variable,
                self.sds[k],
                self.key,
                self._without_prior,
                self._root_or_identity(k),
                self.tails.profile() if self.tails else None,
                levels=(grouping.name, s) if self._composed else grouping.name,
                replaces=[self.standardised],
            )
            blocks.append(block)
        return blocks

    @property
    def _composed(self) -> bool:
        return bool(self.grouping.by_variables) or self.grouping.root is not None

    def _root_or_identity(self, stratum: int) -> Parameter | None:
        if self.single:
            return None
        if self.correlated:
            return self.roots[stratum]
        shape = (len(self.coefficients),) * 2
        return Parameter(f"L{self.suffixes[stratum]}", "cholesky_factor_corr", (f"M_{self.id}",), shape)

    def _without_prior(self, build: Build) -> Fragment:
        parameters = [parameter for parameter in self.parameters if parameter is not self.standardised]
        textbook = self.fragment(build, switchable=False)
        context = {**textbook.context, "given": self._composed}
        return replace(
            textbook, template="terms/group_without_prior.stan.j2", context=context, parameters=parameters
        )

    def fragment(self, build: Build, switchable: bool = True) -> Fragment:
        """The parameters without the rows. If it is `switchable`, data say whether the effects are correlated."""
        i, grouping = self.id, self.grouping
        data: dict[str, Any] = {f"G_{i}": len(grouping)}
        data |= {} if self.single else {f"M_{i}": len(self.coefficients)}
        for k, s in enumerate(self.suffixes if grouping.by_variables else ()):
            levels = np.flatnonzero(grouping.stratum == k) + 1
            data |= {f"G{s}": len(levels), f"levels{s}": levels}
        if grouping.level_scales is not None:
            data[f"level_scales_{i}"] = grouping.level_scales
        if grouping.covariance:
            data[f"Lcov_{i}"] = grouping.root
        parameters = self.parameters
        if switched := build.padded and switchable and not self.single:
            # Uncorrelated effects get a correlation matrix of size one, so that `|` and `||` share a program.
            data[size := f"Mcor_{i}"] = len(self.coefficients) if self.correlated else 1
            units = (Parameter(f"L{s}", "cholesky_factor_corr", shape=(1, 1)) for s in self.suffixes)
            roots = [replace(root, dims=(size,), comment="") for root in self.roots or units]
            parameters = [*(one for one in parameters if one not in self.roots), *roots]
        context = {
            "i": i,
            "switched": switched,
            "group": grouping.name,
            "labels": [coefficient.label for coefficient in self.coefficients],
            "single": self.single,
            "correlated": self.correlated,
            "strata": self.suffixes,
            "by": bool(grouping.by_variables),
            "cov": grouping.covariance is not None,
            "pw": grouping.level_scales is not None,
        }
        parts = {"tails": [self.tails.fragment()] if self.tails else []}
        return Fragment("terms/group_block.stan.j2", context, data, parameters, parts, self.key)

    def names_of(self, column: int) -> Sequence[str]:
        """The public names of one coefficient's effects, level by level."""
        return self.effects.names[column * len(self.grouping) : (column + 1) * len(self.grouping)]

    def covariance_roots(self, draws: Draws) -> list[np.ndarray]:
        """For each stratum, the Cholesky factors of the covariance, as draws x coefficients x coefficients."""
        return [
            draws.take(sd.names).T[..., None] * correlation_roots(self.correlation_matrices(draws, k))
            for k, sd in enumerate(self.sds)
        ]

    def latent(self) -> Latent:
        grouping = self.grouping

        def root(draws: Draws) -> np.ndarray:
            stacked = np.transpose(self.covariance_roots(draws), (2, 3, 0, 1))
            if len(self.sds) > 1:
                stacked = stacked[:, :, grouping.stratum]
            if grouping.level_scales is not None:
                stacked = stacked * grouping.level_scales[:, None]
            return stacked

        basis = grouping.root if grouping.covariance else None
        if basis is not None and len(self.sds) == 1:
            # Along the known covariance's own axes, the posterior is nearly uncorrelated too.
            axes, lengths, _ = np.linalg.svd(basis)
            basis = axes * lengths
        return Latent(self.effects.names, root, len(self.coefficients), basis)

    def correlation_matrices(self, draws: Draws, stratum: int) -> np.ndarray:
        """Draws x coefficients x coefficients."""
        if not self.correlated:
            return np.tile(np.eye(len(self.coefficients)), (len(draws), 1, 1))
        return correlation_matrices(self.correlations[stratum], draws)


def correlation(
    suffix: str, size: str, labels: Sequence[str], slot: Slot, stem: str, section: Section, namer: Namer
) -> tuple[Parameter, Parameter]:
    """A Cholesky factor `L<suffix>`, and the matrix `Cor<suffix>` whose upper triangle is public."""
    count = len(labels)
    pairs = [(a, b) if j < k else None for k, b in enumerate(labels) for j, a in enumerate(labels)]
    names = [namer.claim(f"{stem}__{pair[0]}__{pair[1]}") if pair else "" for pair in pairs]
    shown = [f"{slot.class_}({pair[0]},{pair[1]})" if pair else "" for pair in pairs]
    shape, comment = (count, count), "Cholesky factor of the correlations"
    root = Parameter(f"L{suffix}", "cholesky_factor_corr", (size,), shape, slots=[slot], comment=comment)
    public = Parameter(f"Cor{suffix}", "matrix", (size, size), shape, names, (), section, shown, derived=True)
    return root, public


def correlation_roots(matrices: np.ndarray) -> np.ndarray:
    """Their Cholesky factors, even where rounding has left a nearly singular one indefinite."""
    lift = np.maximum(1e-10 - np.linalg.eigvalsh(matrices)[:, :1, None], 0)
    return np.linalg.cholesky((matrices + lift * np.eye(matrices.shape[1])) / (1 + lift))


def correlation_matrices(public: Parameter, draws: Draws) -> np.ndarray:
    """Draws x size x size, from the named upper triangle."""
    size = public.shape[0]
    matrices = np.tile(np.eye(size), (len(draws), 1, 1))
    later, earlier = np.tril_indices(size, -1)
    matrices[:, later, earlier] = matrices[:, earlier, later] = draws.take(list(filter(None, public.names))).T
    return matrices
