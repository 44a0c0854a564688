"""A fit's methods that judge how well it predicts."""

import copy
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self, Unpack

import numpy as np

from stanreg.core.errors import ArgumentError, choose, warn
from stanreg.fit.saving import Saving
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.criteria import scores
from stanreg.posterior.criteria.criterion import DEVIANCES, Criterion
from stanreg.posterior.criteria.r_squared import r_squared
from stanreg.posterior.criteria.scored_data import ScoredData
from stanreg.posterior.prediction import Options
from stanreg.posterior.summaries import PROBS, Summariser
from stanreg.storage.fits import update_file


def _advised(criterion: Criterion) -> Criterion:
    if advice := criterion.advice():
        warn(advice)
    return criterion


class Criteria(Saving):
    """Called without arguments, each of these returns what `add_criterion` stored, if anything."""

    @property
    def scored_data(self) -> ScoredData:
        """Digests of the rows and response values, which fits must share to be compared."""
        return ScoredData.of(self.model.responses, self.model.rows.frame)

    def criterion(self, name: str, newdata: Any = None, **options: Any) -> Criterion:
        """The criterion of that name, without a warning about its diagnostics."""
        choose("criterion", name, DEVIANCES)
        if name in self.criteria and newdata is None and not options:
            return self.criteria[name]
        if name == "kfold":
            return self.kfold(**options)
        if self.imputations > 1 and newdata is None:
            warn(
                f"{name} scores the pooled draws on the first imputed data set alone, so it is only a rough guide."
            )
        return (scores.loo if name == "loo" else scores.waic)(self.prediction(newdata, **options))

    def current_criterion(self, name: str) -> Criterion:
        """`criterion(name)`, computed afresh if the stored one left out whole rows of a table of counts."""
        found = self.criterion(name)
        if "count" in found.diagnostics or observation_counts(self.prediction()) is None:
            return found
        fresh = copy.copy(self)
        fresh.criteria = {}
        return fresh.criterion(name)

    def waic(self, newdata: Any = None, **options: Unpack[Options]) -> Criterion:
        """The widely applicable information criterion."""
        return _advised(self.criterion("waic", newdata, **options))

    def loo(
        self,
        newdata: Any = None,
        *,
        reloo: bool = False,
        k_threshold: float | None = None,
        **options: Unpack[Options],
    ) -> Criterion:
        """Leave-one-out cross-validation, by Pareto smoothed importance sampling.

        For `newdata` that the fit has not seen, this is the held-out log score.
        `reloo=True` is `reloo(k_threshold=k_threshold)`.
        """
        if not reloo and k_threshold is None:
            return _advised(self.criterion("loo", newdata, **options))
        if not reloo or newdata is not None or options:
            raise ArgumentError("reloo=True takes k_threshold and nothing else, and k_threshold needs it.")
        return self.reloo(k_threshold=k_threshold)

    def reloo(self, k_threshold: float | None = None, **settings: Any) -> Criterion:
        """`loo()`, with a refit in place of importance sampling for each observation that needs one.

        Args:
            k_threshold: Refit where Pareto k is above this; by default, wherever `loo()` would warn.
            settings: Sampler options for the refits, such as `iter`, where they differ from the fit's.
        """
        from stanreg.fit.refits import reloo

        if k_threshold is not None and (not isinstance(k_threshold, Real) or np.isnan(k_threshold)):
            raise ArgumentError(f"k_threshold is a number such as 0.7, not {k_threshold!r}.")
        return _advised(reloo(self, self.current_criterion("loo"), k_threshold, settings))

    def kfold(self, K: int | None = None, folds: Any = None, group: Any = None, **settings: Any) -> Criterion:
        """K-fold cross-validation: refit without each fold, and score the observations in it.

        Args:
            K: The number of folds; 10 by default.
            folds: "random"; "stratified", which spreads each level of `group` evenly; "grouped", which keeps
                each level together; "loo", one observation a fold; or a label for each observation.
            group: A column's name, or its values. Alone, it leaves out one level at a time.
            settings: Sampler options for the refits, such as `iter`, where they differ from the fit's.
                Random folds depend on `seed` alone, so without one all models get the same.
        """
        from stanreg.fit.refits import kfold

        if "kfold" in self.criteria and not settings and all(given is None for given in (K, folds, group)):
            return self.criteria["kfold"]
        return kfold(self, K, folds, group, settings)

    def bayes_R2(
        self,
        newdata: Any = None,
        *,
        summary: bool = True,
        robust: bool = False,
        probs: Sequence[float] = PROBS,
        **options: Unpack[Options],
    ) -> Any:
        """The share of variance explained: a table, or with `summary=False` draws x responses."""
        # Censored responses are completed at random, and the same call should give the same answer.
        summariser, prediction = Summariser(probs, robust), self.prediction(newdata, **{"seed": 0, **options})
        stored = "bayes_R2" in self.criteria and newdata is None and not options
        values = np.array(self.criteria["bayes_R2"]).T if stored else r_squared(prediction)
        names = [f"R2{response.name}" for response in prediction.responses]
        return summariser.frame(values, names) if summary else values.T

    def add_criterion(
        self, criterion: str | Sequence[str], *, overwrite: bool = False, **options: Any
    ) -> Self:
        """Store "loo", "waic", "kfold" or "bayes_R2", or several, in `criteria`, and return this same fit.

        `options` go to the method of that name. A stored criterion is kept unless there are options, or
        `overwrite`.
        """
        names: list[Any] = list(criterion) if isinstance(criterion, list | tuple) else [criterion]
        for name in names:
            choose("criterion", name, [*DEVIANCES, "bayes_R2"])
        if {"newdata", "resp", "summary"} & set(options):
            raise ArgumentError(
                "A stored criterion describes the whole fit on its own data, so it takes no newdata, resp or "
                "summary. Call the method itself; loo_compare takes its results."
            )
        for name in names:
            if overwrite and not options:
                self.criteria.pop(name, None)
            raw = {"summary": False} if name == "bayes_R2" else {}
            self.criteria[name] = getattr(self, name)(**options, **raw)
        update_file(self._state)
        return self
