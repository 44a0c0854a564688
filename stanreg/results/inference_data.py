"""A fit as the object that the installed ArviZ works on."""

import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanreg.core.errors import ArgumentError, choose
from stanreg.core.parameter import Namer
from stanreg.model.response import Response
from stanreg.posterior import groups, quantities
from stanreg.posterior.state import FitState
from stanreg.terms.group import Group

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


def _posterior(fit: FitState, layout: _Layout) -> dict[str, Any]:
    effects: dict[str, tuple[str, dict[str, Sequence[str]]]] = {}
    by_group = groups.blocks_by_group(fit.model) if fit.model.terms_of(Group) else {}
    for group, blocks in by_group.items():
        for block in blocks:
            for k, coefficient in enumerate(block.coefficients):
                if all(name in fit.draws for name in block.names_of(k)):
                    stem = "__".join(filter(None, [f"r_{group}", coefficient.scope.prefix]))
                    effects.setdefault(stem, (group, {}))[1][coefficient.name] = block.names_of(k)
    taken = {name for _, columns in effects.values() for names in columns.values() for name in names}
    stems: dict[tuple[str, bool], dict[str, str]] = {}
    for name in fit.draws.names:
        if name not in taken:
            indexed = _INDEXED.fullmatch(name)
            stem, index = indexed.groups() if indexed else (name, "")
            stems.setdefault((stem, bool(indexed)), {})[index] = name

    variables = {}
    for (stem, is_vector), elements in stems.items():
        name, values = layout.name(stem), fit.draws.take(list(elements.values())).T
        if is_vector:
            labels = map(int, elements) if all(map(str.isdecimal, elements)) else elements
            variables[name] = layout.sampled(values, layout.dimension(f"{name}_index", labels))
        else:
            variables[name] = layout.sampled(values[:, 0])
    levels = {group: layout.dimension(group, blocks[0].grouping.labels) for group, blocks in by_group.items()}
    for stem, (group, columns) in effects.items():
        name, values = layout.name(stem), np.array([fit.draws.take(names) for names in columns.values()]).T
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


def to_arviz(fit: FitState, log_lik: bool, posterior_predictive: bool, seed: int | None) -> Any:
    choose("log_lik", log_lik, (True, False))
    choose("posterior_predictive", posterior_predictive, (True, False))
    layout, responses = _Layout(fit), fit.model.responses
    prediction = fit.prediction(seed=seed)
    if fit.model.latent.subsets and len(responses) > 1 and (log_lik or posterior_predictive):
        raise ArgumentError(
            "With subset(), each response has rows of its own. Pass log_lik=False and posterior_predictive=False, "
            "and call log_lik(resp=) or posterior_predict(resp=)."
        )
    found: dict[str, Any] = {"posterior": layout.dataset(_posterior(fit, layout))}
    statistics: dict[str, Any] = {
        name: (SAMPLE, np.asarray(fit.stats[stan]).astype(kind))
        for stan, (name, kind) in STATISTICS.items()
        if stan in fit.stats
    }
    if statistics:
        found["sample_stats"] = layout.dataset(statistics)

    names = [layout.name(one.name or one.syntax.text) for one in responses]
    row = layout.dimension(prediction.frame.index.name or "row", prediction.frame.index)
    observed, predicted, categories = {}, {}, []
    # Responses are drawn together where one array can hold them, so that they keep their correlation.
    together = len(responses) > 1 and not any(one.family.vector_valued for one in responses)
    if posterior_predictive and together:
        joint = quantities.simulation(prediction, numeric=False).array()
    for k, (name, response) in enumerate(zip(names, responses, strict=True)):
        encoded = response.encoded(prediction.frame.assign(**fit.model.stand_ins))
        values, labels = _numbers(response, encoded.T)
        own = [] if labels is None else [layout.dimension(f"category{response.name and '_' + name}", labels)]
        categories += own
        dims = (row, *own) if response.family.vector_valued else (row,)
        if not response.syntax.unobserved:
            observed[name] = dims, values
        if posterior_predictive:
            alone = (
                fit.prediction(seed=prediction.seed + k, resp=response.name) if response.name else prediction
            )
            sampled = joint[..., k] if together else quantities.simulation(alone, numeric=False).array()
            predicted[name] = layout.sampled(_numbers(response, sampled)[0], *dims)
    if observed:
        found["observed_data"] = layout.dataset(observed, categories)
    if posterior_predictive:
        found["posterior_predictive"] = layout.dataset(predicted, categories)
    if log_lik:
        whole = fit.model.cluster or fit.model.unit
        unit = layout.dimension(whole, prediction.unit_index) if whole else row
        pointwise = layout.sampled(quantities.log_likelihood(prediction).array(), unit)
        found["log_likelihood"] = layout.dataset({"_".join(names): pointwise})

    if version("arviz").startswith("0."):
        import arviz

        return arviz.InferenceData(**found)
    return xr.DataTree.from_dict(found)
