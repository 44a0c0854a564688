"""`loo_compare` and `model_weights`: several models of the same observations, side by side."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from stanreg.core.errors import ArgumentError, DataError, choose, listing, warn
from stanreg.core.indexes import label_index
from stanreg.core.parameter import Namer
from stanreg.inference.criteria import current_criterion
from stanreg.posterior.criteria import weighting
from stanreg.posterior.criteria.criterion import DEVIANCES, Criterion
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.criteria.subsample import SubsampledLoo
from stanreg.posterior.evidence.bridge import Bridge
from stanreg.posterior.prediction import generator
from stanreg.posterior.state import FitState


def named(fits: Any, more: Sequence[Any], model_names: Any, result: type = Criterion) -> dict[Any, Any]:
    """The models by label. Each is a fit or a `result` of one."""
    methods = "bridge_sampler()" if result is Bridge else "loo(), waic(), kfold() or lfo()"
    if isinstance(fits, Mapping):
        names, models = list(fits), [*fits.values(), *more]
    else:
        models = [*fits, *more] if isinstance(fits, list | tuple) else [fits, *more]
        names = []
    for model in models:
        if not isinstance(model, (FitState, result)):
            raise ArgumentError(
                f"Only fits, or their {methods}, can be compared, not a {type(model).__name__}."
            )
    if len(models) < 2:
        raise ArgumentError("A comparison needs at least two fits, as in {'small': fit1, 'large': fit2}.")
    if model_names is None:
        namer = Namer()
        taken = [namer.claim(str(name)) for name in names]
        names += [namer.claim(f"model{k + 1}") for k in range(len(taken), len(models))]
    else:
        names = list(model_names) if pd.api.types.is_list_like(model_names) else []
    if not len(names) == len(set(names)) == len(models):
        raise ArgumentError(f"model_names must list {len(models)} distinct names, not {model_names!r}.")
    return dict(zip(names, models, strict=True))


def _same_sets(first: Criterion, second: Criterion) -> bool:
    """Whether both score the same groups of observations jointly, or neither scores any so."""
    if not (first.is_joint and second.is_joint):
        return first.is_joint == second.is_joint
    columns = ["observations", "first"]
    return np.array_equal(first.diagnostics[columns], second.diagnostics[columns])


def _same_subsample(first: Criterion, second: Criterion) -> bool:
    """Whether both are of the same subsample, or neither is of any."""
    if isinstance(first, SubsampledLoo) and isinstance(second, SubsampledLoo):
        return np.array_equal(first.population["sampled"], second.population["sampled"])
    return type(first) is type(second)


def _criteria(models: Mapping[Any, FitState | Criterion], name: str | None) -> dict[Any, Criterion]:
    """Each model's criterion, once they are known to be about the same observations."""
    given = {model.name for model in models.values() if isinstance(model, Criterion)}
    if len(kinds := given | ({name} if name else set())) > 1:
        raise ArgumentError(
            f"The criteria {listing(sorted(kinds))} cannot be compared. Use one for all models."
        )
    kind = next(iter(kinds), "loo")
    # Before anything slow is computed.
    check_same_data({key: scored_data(model) for key, model in models.items()})
    found = {
        key: one if isinstance(one, Criterion) else current_criterion(one, kind)
        for key, one in models.items()
    }
    first, *others = found.values()
    if any(not _same_subsample(one, first) for one in others):
        raise DataError(
            "These criteria are not of the same subsample. Call loo_subsample() on each fit, with the first "
            "one's result as observations=."
        )
    if kind == "lfo" and any(not _same_sets(one, first) for one in others):
        raise DataError(
            "These forecasts are of different times. Give each lfo() the same time, start and horizon."
        )
    if any(not _same_sets(one, first) for one in others):
        raise DataError(
            "These criteria do not score the same things: some score whole groups or folds, and others single "
            "observations or other groups. Give each the same group= and joint=."
        )
    if any(len(one.pointwise) != len(first.pointwise) for one in others):
        raise DataError(
            "Some of these criteria leave out all rows of a person, and others single observations. "
            "Give each model the same gr=; mixture(family, nmix=1, gr=...) is the model of one class."
        )
    if any(not np.array_equal(one.counts, first.counts) for one in others):
        raise DataError(
            "Some of these criteria leave out whole rows of a table of counts, and others single observations. "
            "Compute the stored ones again, with add_criterion(overwrite=True)."
        )
    if any(not np.array_equal(one.folds, first.folds) for one in others):
        warn("The models were cross-validated on different folds. Give each kfold() the same folds.")
    for key, one in found.items():
        if advice := one.advice():
            warn(f"In {key!r}: {advice}")
    return found


def scored_data(one: FitState | Criterion | Bridge) -> ScoredData:
    if not isinstance(one, FitState):
        return one.scored_data
    return ScoredData.of(one.model.responses, one.model.rows.frame)


def check_same_data(scored: Mapping[Any, ScoredData]) -> None:
    for (first, one), (second, other) in combinations(scored.items(), 2):
        if difference := one.difference(other):
            raise DataError(
                f"{first!r} and {second!r} were fitted to different {difference}, so neither can be ranked "
                "above the other. Fit both to the same rows, after dropping those with a missing value in "
                "either model, and to the same response: for log(y), use family='lognormal' on y."
            )
        if not one.same_measure(other):
            raise DataError(
                f"Of {first!r} and {second!r}, one gives a probability to responses that the other gives a "
                "density, so the winner would depend on the response's units. Compare families of one kind: "
                "discrete with discrete, continuous with continuous, and a hurdle with another hurdle."
            )


def ranking(fits: Any, more: Sequence[Any], criterion: str | None, model_names: Any) -> pd.DataFrame:
    """The table of `loo_compare`."""
    if criterion is None and more and isinstance(more[-1], str):
        criterion, more = more[-1], more[:-1]
    if criterion is not None:
        choose("criterion", criterion, DEVIANCES)
    found = _criteria(named(fits, more, model_names), criterion)
    ranked = sorted(found, key=lambda key: -found[key].estimates["Estimate"].iloc[0])
    rows = []
    for key in ranked:
        row = found[key].difference(found[ranked[0]])
        for name, (estimate, error) in found[key].estimates[["Estimate", "SE"]].iterrows():
            row |= {name: estimate, f"se_{name}": error}
        rows.append(row)
    return pd.DataFrame(rows, label_index(ranked))


def weights_of(fits: Any, more: Sequence[Any], weights: str, model_names: Any, seed: int | None) -> pd.Series:
    """The weights of `model_weights`."""
    if more and isinstance(more[-1], str):
        weights, more = more[-1], more[:-1]
    choose("kind of weights", weights, ("stacking", "pseudobma", *DEVIANCES))
    rng = generator(seed)
    found = _criteria(named(fits, more, model_names), weights if weights in DEVIANCES else None)
    if any(isinstance(one, SubsampledLoo) for one in found.values()):
        raise ArgumentError(
            "Model weights need the elpd of every observation. Use loo(), not loo_subsample()."
        )
    elpd = np.column_stack([one.elpd for one in found.values()])
    counts = next(iter(found.values())).counts
    if np.isneginf(elpd.sum(axis=0)).all():
        raise DataError(
            "Every model finds some observation impossible, so none has any weight. See .pointwise."
        )
    if weights == "stacking":
        values = weighting.stacking(elpd, counts)
    elif weights == "pseudobma":
        values = weighting.pseudo_bma(elpd, counts, rng)
    else:
        values = softmax(elpd.sum(axis=0))
    return pd.Series(values, label_index(found), name=weights)
