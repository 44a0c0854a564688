"""A fit as the object that the installed ArviZ works on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanreg.core.errors import choose
from stanreg.core.parameter import Namer
from stanreg.model.response import Response
from stanreg.posterior import groups, quantities
from stanreg.posterior.density.parameters import known_lpriors
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.state import FitState
from stanreg.terms.group import Group
from stanreg.terms.group_block import GroupBlock

SAMPLE = ("chain", "draw")
#: ArviZ's name and type for each of Stan's statistics.
STATISTICS = {
    "lp__": ("lp", float),
    "accept_stat__": ("acceptance_rate", float),
    "stepsize__": ("step_size", float),
    "treedepth__": ("tree_depth", int),
    "n_leapfrog__": ("n_steps", int),
    "divergent__": ("diverging", bool),
    "energy__": ("energy", float),
}
_INDEXED = re.compile(r"([^\[]+)\[(.+)\]", re.DOTALL)
#: By grouping factor and stem, such as `r_g__sigma`: each coefficient's public names, level by level.
Effects = dict[tuple[str, str], dict[str, Sequence[str]]]


class _Layout:
    """Hands out names of variables and dimensions, which share one namespace, and remembers coordinates."""

    def __init__(self, fit: FitState) -> None:
        self.shape = (fit.draws.chains, len(fit.draws) // fit.draws.chains)
        self.coords: dict[str, Any] = dict(zip(SAMPLE, map(np.arange, self.shape), strict=True))
        self._namer = Namer()
        for name in SAMPLE:
            self._namer.claim(name)

    def name(self, wanted: object) -> str:
        # A slash would start a subgroup, in a DataTree and in a netCDF file.
        return self._namer.claim(str(wanted).replace("/", "_"))

    def dimension(self, wanted: object, labels: Iterable[Any]) -> str:
        name = self.name(wanted)
        flat = [", ".join(map(str, label)) if isinstance(label, tuple) else label for label in labels]
        index = pd.Index(flat)
        # netCDF holds numbers, plain times and text, but no intervals, periods or mixed labels.
        plain = isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufMm"
        self.coords[name] = index.to_numpy() if plain else np.array(list(map(str, flat)), object)
        return name

    def sampled(self, values: np.ndarray, *dims: str) -> tuple[tuple[str, ...], np.ndarray]:
        """Draws x sizes as a variable over chains."""
        return (*SAMPLE, *dims), values.reshape(*self.shape, *values.shape[1:])

    def dataset(self, variables: dict[str, Any], extra: Iterable[str] = ()) -> xr.Dataset:
        used = [*(dim for dims, _ in variables.values() for dim in dims), *extra]
        attrs = {"inference_library": "stanreg", "inference_library_version": version("stanreg")}
        return xr.Dataset(variables, {dim: self.coords[dim] for dim in used}, attrs)


def _group_effects(fit: FitState, blocks_by_group: Mapping[str, Sequence[GroupBlock]]) -> Effects:
    effects: Effects = {}
    for group, blocks in blocks_by_group.items():
        for block in blocks:
            for k, coefficient in enumerate(block.coefficients):
                if all(name in fit.draws for name in block.names_of(k)):
                    stem = "__".join(filter(None, [f"r_{group}", coefficient.scope.prefix]))
                    effects.setdefault((group, stem), {})[coefficient.name] = block.names_of(k)
    return effects


def _scalars_and_vectors(fit: FitState, names: Iterable[str], layout: _Layout) -> dict[str, Any]:
    """A variable for each plain name, and one for all the elements `stem[...]` of each vector."""
    stems: dict[tuple[str, bool], dict[str, str]] = {}
    for name in names:
        if indexed := _INDEXED.fullmatch(name):
            stems.setdefault((indexed[1], True), {})[indexed[2]] = name
        else:
            stems[name, False] = {"": name}
    variables = {}
    for (stem, is_vector), elements in stems.items():
        name = layout.name(stem)
        values = fit.draws.take(list(elements.values())).T
        if is_vector:
            labels = map(int, elements) if all(map(str.isdecimal, elements)) else elements
            variables[name] = layout.sampled(values, layout.dimension(f"{name}_index", labels))
        else:
            variables[name] = layout.sampled(values[:, 0])
    return variables


def _posterior(fit: FitState, layout: _Layout) -> dict[str, Any]:
    """The variables of the group `posterior`. Group effects have a dimension of levels and one of coefficients."""
    by_group = groups.blocks_by_group(fit.model) if fit.model.terms_of(Group) else {}
    effects = _group_effects(fit, by_group)
    grouped = {name for columns in effects.values() for names in columns.values() for name in names}
    variables = _scalars_and_vectors(fit, [name for name in fit.draws.names if name not in grouped], layout)
    levels = {group: layout.dimension(group, blocks[0].grouping.labels) for group, blocks in by_group.items()}
    for (group, stem), columns in effects.items():
        name = layout.name(stem)
        values = np.array([fit.draws.take(names) for names in columns.values()]).T
        variables[name] = layout.sampled(values, levels[group], layout.dimension(f"{name}_coef", columns))
    return variables


def _numbers(response: Response, encoded: np.ndarray) -> tuple[np.ndarray, Sequence[Any] | None]:
    """A response as numbers, which ArviZ needs: its own, or positions among the labels that come with them."""
    family = response.family
    decoded = family.decode(encoded)
    if family.vector_valued:
        return decoded, family.categories
    if decoded.dtype.kind in "iuf":
        return decoded, None
    if decoded.dtype.kind == "b":
        return decoded.astype(int), None
    return encoded.astype(int), family.categories or list(family.decode(np.arange(2.0)))


def _statistics(fit: FitState) -> dict[str, Any]:
    return {
        name: (SAMPLE, np.asarray(fit.stats[stan]).astype(kind))
        for stan, (name, kind) in STATISTICS.items()
        if stan in fit.stats
    }


class _Outcomes:
    """The responses: their names and rows, and the groups that hold their values."""

    def __init__(self, fit: FitState, layout: _Layout, seed: int | None) -> None:
        self.fit = fit
        self.layout = layout
        self.whole = fit.prediction(seed=seed)
        self.responses = fit.model.responses
        self.names = [layout.name(response.name or response.syntax.text) for response in self.responses]
        #: Under subset(), each response has rows of its own.
        self.apart = bool(fit.model.latent.subsets) and len(self.responses) > 1
        self.alone = [self.whole]
        if len(self.responses) > 1:
            self.alone = [
                fit.prediction(seed=self.whole.seed + k, resp=response.name)
                for k, response in enumerate(self.responses)
            ]
        row = self.whole.frame.index.name or "row"
        if self.apart:
            pairs = zip(self.names, self.alone, strict=True)
            self.rows = [layout.dimension(f"{row}_{name}", alone.frame.index) for name, alone in pairs]
        else:
            self.rows = [layout.dimension(row, self.whole.frame.index)] * len(self.responses)

    def _replicates(self) -> list[np.ndarray]:
        """Each response's encoded replicates, drawn together where possible so that they keep their correlation."""
        vector_valued = any(response.family.vector_valued for response in self.responses)
        if len(self.responses) == 1 or self.apart or vector_valued:
            return [quantities.simulation(alone, numeric=False).array() for alone in self.alone]
        joint = quantities.simulation(self.whole, numeric=False).array()
        return list(np.moveaxis(joint, -1, 0))

    def values(self, posterior_predictive: bool) -> dict[str, xr.Dataset]:
        """The groups `observed_data` and, if it is asked for, `posterior_predictive`."""
        layout = self.layout
        replicates = self._replicates() if posterior_predictive else []
        observed = {}
        predicted = {}
        categories = []
        for k, (name, response) in enumerate(zip(self.names, self.responses, strict=True)):
            encoded = response.encoded(self.alone[k].frame.assign(**self.fit.model.stand_ins))
            values, labels = _numbers(response, encoded.T)
            dims = [self.rows[k]]
            if labels is not None:
                categories.append(
                    layout.dimension(f"category_{name}" if response.name else "category", labels)
                )
            if response.family.vector_valued:
                dims.append(categories[-1])
            if not response.syntax.unobserved:
                observed[name] = tuple(dims), values
            if replicates:
                predicted[name] = layout.sampled(_numbers(response, replicates[k])[0], *dims)
        contents = {"observed_data": observed, "posterior_predictive": predicted}
        return {group: layout.dataset(held, categories) for group, held in contents.items() if held}

    def _pointwise(self, prediction: Prediction, dimension: str) -> tuple[tuple[str, ...], np.ndarray]:
        return self.layout.sampled(quantities.log_likelihood(prediction).array(), dimension)

    def log_likelihood(self) -> xr.Dataset:
        """The log likelihood of each observation, and with several responses that of each one under its name."""
        model = self.fit.model
        if unit := model.cluster or model.unit:
            dimensions = [self.layout.dimension(unit, self.whole.unit_index)]
        else:
            dimensions = self.rows
        each = dict(zip(self.names, map(self._pointwise, self.alone, dimensions), strict=True))
        if self.apart or len(each) == 1:
            return self.layout.dataset(each)
        # ArviZ's loo needs a single variable and its psense sums all of them, but its loo_pit looks each response
        # up by name. So the joint density is the one variable, and the responses' own are its coordinates.
        joint = {self.layout.name("_".join(self.names)): self._pointwise(self.whole, dimensions[0])}
        return self.layout.dataset(joint).assign_coords(each)


def to_arviz(fit: FitState, log_lik: bool, posterior_predictive: bool, seed: int | None) -> Any:
    """An `InferenceData` under ArviZ 0.x, and a `DataTree` under later versions."""
    choose("log_lik", log_lik, (True, False))
    choose("posterior_predictive", posterior_predictive, (True, False))
    layout = _Layout(fit)
    datasets: dict[str, Any] = {"posterior": layout.dataset(_posterior(fit, layout))}
    if statistics := _statistics(fit):
        datasets["sample_stats"] = layout.dataset(statistics)
    # ArviZ adds up this group's variables, so the tagged parts of lprior stay out.
    if not fit.edited and (log_priors := known_lpriors(fit.model, fit.draws)):
        datasets["log_prior"] = layout.dataset({"lprior": layout.sampled(log_priors["lprior"])})
    outcomes = _Outcomes(fit, layout, seed)
    datasets |= outcomes.values(posterior_predictive)
    if log_lik:
        datasets["log_likelihood"] = outcomes.log_likelihood()

    if version("arviz").startswith("0."):
        import arviz

        return arviz.InferenceData(**datasets)
    return xr.DataTree.from_dict(datasets)
