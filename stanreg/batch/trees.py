"""`compare_trees`: conditional logistic trees, ranked by how well they predict.

With no parameter shared between nodes, a tree's posterior is the product of its nodes' posteriors, with any
row left out too. A row's leave-one-out log density is therefore the sum of those at the nodes on its path.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stanreg.batch.names import seed_of
from stanreg.batch.tree_search import Split, search, splits
from stanreg.batch.workers import Workers, open_workers
from stanreg.core.arguments import entry_point, given
from stanreg.core.errors import (
    ArgumentError,
    FormulaError,
    LimitError,
    PriorError,
    SamplingError,
    StanregWarning,
    warn,
)
from stanreg.core.limits import MAX_SEARCHED_CATEGORIES
from stanreg.core.parameter import Namer
from stanreg.engine.job import Settings
from stanreg.engine.progress import Progress
from stanreg.engine.run import prepare
from stanreg.fit.model import Model
from stanreg.formula.bf import Formula, both_sides
from stanreg.formula.nodes import Binary, Name, deparse, variables
from stanreg.inference.criteria import criterion
from stanreg.inference.fitting import OF_SAMPLER
from stanreg.inference.sampling import prepared, sample
from stanreg.model.checked import PriorLike
from stanreg.model.reformulations.selection import choose_reformulations
from stanreg.model.syntax import one_for_each_response, split_response
from stanreg.posterior.criteria.criterion import total_error
from stanreg.priors.prior import Prior, as_priors
from stanreg.results.health import problems
from stanreg.terms.group import Group

#: The default prior's standard deviation, in log odds for one standard deviation of a predictor.
WEAK_SCALE = 5.0


def _checked_chain(formula: str | Formula, data: Any, priors: list[Prior], options: dict[str, Any]) -> Model:
    """Any one tree, which reads the data and shows whether the nodes can be fitted apart."""
    first, *others = one_for_each_response(formula).responses
    if others or first.further or first.fixed or first.nl or first.family is not None:
        raise FormulaError(
            "compare_trees takes one linear formula for all nodes, and no family. "
            "Give nodes their own formulas once the tree is chosen, with cond_log(tree)."
        )
    for prior in priors:
        if prior.dpar:
            raise PriorError(
                f"{prior!r} is for one node, but the nodes differ from tree to tree. Drop dpar=."
            )
    chain = Model.unchecked(first, data, "cond_log_1", prior=priors, **options)
    if any(group.bar.id for group in chain.terms_of(Group)) or any(term.serial for term in chain.terms):
        raise FormulaError(
            "compare_trees fits each split alone, so no term may be shared across nodes, as (1 | id | g) is. "
            "Write (1 | g), or fit each cond_log(tree) whole and use loo_compare."
        )
    if (count := len(chain.response().family.categories or ())) > MAX_SEARCHED_CATEGORIES:
        raise LimitError(
            f"The response has {count} categories; compare_trees searches up to {MAX_SEARCHED_CATEGORIES}. "
            "Merge some, or fit trees of your own with cond_log(tree)."
        )
    return chain


def _with_weak_priors(chain: Model) -> list[Prior]:
    """The user's priors, and one in the column's own units for each slope that has none."""
    priors = {(prior.class_, prior.coef, prior.group): prior for prior in chain.priors}
    for parameter in (one for term in chain.predictors[0].terms for one in term.parameters):
        for slot, scale in zip(parameter.slots, parameter.elements(parameter.scale), strict=False):
            if slot.class_ == "b" and chain.assigned[slot].flat:
                bounds = priors.get(("b", slot.coef, ""), Prior("", coef=slot.coef))
                priors["b", slot.coef, ""] = replace(bounds, prior=f"normal(0, {WEAK_SCALE * scale:.3g})")
    return list(priors.values())


def _fit_split(model: Model, settings: Settings) -> tuple[np.ndarray, list[str]]:
    fit = sample(model, settings)
    loo = criterion(fit, "loo", None, {})
    return loo.pointwise["elpd_loo"].to_numpy(), [*problems(fit), *filter(None, [loo.advice()])]


def _at_once(task: Callable[[], Any]) -> Future:
    future: Future = Future()
    future.set_result(task())
    return future


class _Nodes:
    """Fits each split once, as a logistic model on the rows that reach it."""

    def __init__(self, chain: Model, settings: Settings, workers: Workers) -> None:
        self.chain, self.settings, self.workers = chain, settings, workers
        self.response, self.priors = chain.response(), _with_weak_priors(chain)
        self.labels = self.response.family.categories or ()
        self.weights = self.response.known(chain.rows.frame).get("weights", np.ones(len(chain.rows)))
        counts = chain.counts()
        self.counts = np.ones(len(chain.rows)) if counts is None else counts
        self.pointwise: dict[Split, np.ndarray] = {}
        self.doubts: dict[Split, list[str]] = {}

        namer, syntax = Namer(), self.response.syntax
        for name in chain.column_order:
            namer.claim(name)
        self.outcome = namer.claim("goes_left")
        left, right = both_sides(syntax.formula.main)
        additions = split_response(left)[1]
        left = Binary("|", Name(self.outcome), additions) if additions else Name(self.outcome)
        self.formula = replace(syntax.formula, main=deparse(Binary("~", left, right)))
        # A '.' must not take up the response's own columns.
        read = {*syntax.predictor_columns, *variables(left)}
        self.frame = chain.rows.frame[[name for name in chain.column_order if name in read]]
        #: All splits keep the reformulations of one, and so share its executable.
        self.inherited = tuple(piece.id for piece in choose_reformulations(self._on_all_rows((0,))))

    def _on_all_rows(self, left: tuple[int, ...]) -> Model:
        frame = self.frame.assign(**{self.outcome: np.isin(self.response.y, left)})
        options = {"prior": self.priors, "reformulate": self.chain.reformulate, "data2": self.chain.data2}
        return Model.unchecked(self.formula, frame, "bernoulli", **options)

    def reaching(self, split: Split) -> np.ndarray:
        return np.flatnonzero(np.isin(self.response.y, split[0] + split[1]))

    def model(self, split: Split) -> Model:
        """As in the whole tree, the design and the centre of the intercept's prior come from all rows."""
        return self._on_all_rows(split[0]).on_rows(self.reaching(split), self.inherited, check=False)

    def described(self, split: Split) -> str:
        return " against ".join("{" + ", ".join(str(self.labels[k]) for k in side) + "}" for side in split)

    def baseline(self, split: Split) -> float:
        """About its score from the shares of its two sides alone; always below zero."""
        sizes = np.array([self.weights[np.isin(self.response.y, side)].sum() for side in split]) + 0.5
        return float(special.xlogy(sizes, sizes / sizes.sum()).sum())

    def score(self, wanted: Iterable[Split]) -> dict[Split, float]:
        asked = dict.fromkeys(wanted)
        waiting = [split for split in asked if split not in self.pointwise]
        running: dict[Future, Split] = {}
        with Progress("Fitting splits", len(waiting), silent=self.settings.silent) as progress:
            while waiting or running:
                while waiting and len(running) < self.workers.window:
                    split = waiting.pop()
                    seed = seed_of(repr(split), self.settings.seed)
                    settings = replace(self.settings, seed=seed, cores=1, silent=True)
                    running[self.workers.submit(partial(_fit_split, self.model(split), settings))] = split
                # Windows delivers no Ctrl-C during a wait without a timeout.
                for future in wait(running, 0.25, FIRST_COMPLETED).done:
                    split = running.pop(future)
                    try:
                        self.pointwise[split], self.doubts[split] = future.result()
                    except SamplingError as error:
                        raise SamplingError(f"At the split {self.described(split)}: {error}") from None
                    progress.done += 1
        return {split: float(self.pointwise[split].sum()) for split in asked}

    def by_row(self, tree: Any) -> np.ndarray:
        total = np.zeros(len(self.frame))
        for split in splits(tree):
            total[self.reaching(split)] += self.pointwise[split]
        return total

    def labelled(self, tree: Any) -> Any:
        return tuple(map(self.labelled, tree)) if isinstance(tree, tuple) else self.labels[tree]


def _table(nodes: _Nodes, totals: dict[Any, float]) -> pd.DataFrame:
    trees = sorted(totals, key=totals.__getitem__, reverse=True)
    best = nodes.by_row(trees[0])
    rows = []
    for tree in trees:
        error = float(total_error(nodes.by_row(tree) - best, nodes.counts))
        rows.append((nodes.labelled(tree), totals[tree], totals[tree] - totals[trees[0]], error))
    table = pd.DataFrame(rows, columns=["tree", "elpd_loo", "elpd_diff", "se_diff"])
    table.attrs["prior"] = nodes.priors
    if doubtful := [split for tree in trees for split in splits(tree) if nodes.doubts[split]]:
        warn(
            f"The scores of {len(set(doubtful))} of {len(nodes.doubts)} splits are imprecise, "
            f"{'some' if doubtful[0] in splits(trees[0]) else 'none'} of them in the best tree. Fit the leading "
            f"trees whole to confirm. For {nodes.described(doubtful[0])}: {nodes.doubts[doubtful[0]][0]}"
        )
    return table


@entry_point
def compare_trees(
    formula: str | Formula, data: Any, *, prior: PriorLike = None, reformulate: bool = True,
    data2: Mapping[str, Any] | None = None, chains: int = 4, iter: int = 2000, warmup: int | None = None, thin: int = 1,
    cores: int | None = None, threads: int | None = None, init: Any = None, control: Mapping[str, Any] | None = None,
    seed: int | None = None, algorithm: str = "sampling", backend: str | None = None, silent: bool = False,
) -> pd.DataFrame:  # fmt: skip
    """Rank conditional logistic trees by leave-one-out cross-validation, best first.

    Up to six categories, every tree is scored. Beyond, a local search scores some, and may miss the best.

    Args:
        formula: The formula of every node.
        prior: Priors for all nodes alike. A slope without one gets `normal(0, 5 / sd)`, where `sd` is the
            spread of its column.
        cores: The number of splits that are fitted at once.

    Returns:
        The columns `tree`, which `cond_log` takes, `elpd_loo`, `elpd_diff` and `se_diff`.
        `attrs["prior"]` holds all the priors, for a fit of the whole tree.

    Examples:
        >>> len(stanreg.compare_trees("mode ~ x", d, cores=1, chains=2, backend="stanli", seed=1, silent=True))
        3
    """
    settings, of_model = Settings(**given(locals(), OF_SAMPLER)), {"reformulate": reformulate, "data2": data2}
    if settings.algorithm != "sampling":
        raise ArgumentError(
            "compare_trees needs algorithm='sampling': approximate draws would bias the scores."
        )
    chain = _checked_chain(formula, data, as_priors(prior), of_model)
    count = len(chain.response().family.categories or ())
    # One core needs no process of its own, which takes seconds to start.
    alone = settings.cores == 1
    pool = nullcontext(Workers(_at_once, 1)) if alone else open_workers(None, settings.cores, 2**count)
    # The chain has given the data's warnings.
    with pool as workers, warnings.catch_warnings(action="ignore", category=StanregWarning):
        nodes = _Nodes(chain, settings, workers)
        prepare(prepared(nodes.model(((0,), (1,))), settings).job, settings)
        totals = search(count, nodes.score, nodes.baseline)
    return _table(nodes, totals)
