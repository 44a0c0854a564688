"""A fit's methods that revise its model and ask about its parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.fit.estimates import Estimates
from stanreg.posterior.hypotheses.evidence import difference, evidence, resolve
from stanreg.posterior.hypotheses.savage_dickey import savage_dickey
from stanreg.posterior.hypotheses.text import Hypothesis
from stanreg.posterior.prediction import generator
from stanreg.posterior.summaries import Summariser

if TYPE_CHECKING:
    from stanreg.fit.fit import Fit


def _read(given: Any) -> list[Hypothesis]:
    if isinstance(given, Mapping):
        found = [replace(Hypothesis.read(text), label=str(name)) for name, text in given.items()]
    else:
        found = [Hypothesis.read(text) for text in (given if pd.api.types.is_list_like(given) else [given])]
    if not found:
        raise ArgumentError("Give at least one hypothesis, such as 'x > 0'.")
    return found


class Questions(Estimates):
    def update(self, formula: Any = None, newdata: Any = None, family: Any = None, **options: Any) -> "Fit":
        """A new fit with some things changed, and all else as it was, sampler settings too.

        Args:
            formula: A new formula, in which `.` stands for the same side of the old one: `". ~ . + z"`.
            newdata: Other data. Without, the model keeps its rows.
            family: Another family.
            options: Any option of `brm`. A new `prior` replaces the old one of the same address, and old
                priors that match no parameter any more are dropped.
        """
        from stanreg.fit.revision import update

        return update(self, formula, newdata, family, options)

    def hypothesis(
        self,
        hypothesis: str | Sequence[str] | Mapping[str, str],
        class_: str | None = "b",
        group: str = "",
        scope: str = "standard",
        alpha: float = 0.05,
        robust: bool = False,
        seed: int | None = None,
        probs: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """The evidence for claims such as `"mu3_x > mu2_x"` or `"x = 0"`.

        Args:
            hypothesis: One, a list, or a dict of them by name.
            class_: The prefix that the names leave out, such as "b" or "sd"; "" for full names.
            group: The grouping factor, for the classes "sd" and "cor" and for `scope`.
            scope: "ranef" or "coef" asks about each level of `group`, by the names in those tables.
            alpha: The interval leaves out this much in all for `=`, and on each side for `<` and `>`.
            robust: Medians and median absolute deviations.
            seed: For the prior draws behind the evidence ratio of `=`, which needs `sample_prior="yes"`.
            probs: The quantiles for `CI.Lower` and `CI.Upper`, in place of those that `alpha` gives.
        """
        choose("scope", scope, ("standard", "ranef", "coef"))
        if not isinstance(alpha, Real) or not 0 < alpha <= 0.5:
            raise ArgumentError(f"alpha must be above 0 and at most 0.5, such as 0.05, not {alpha!r}.")
        if probs is not None and not (len(ends := Summariser(probs).probs) == 2 and ends[0] < ends[1]):
            raise ArgumentError(
                f"probs are the two ends of an interval, such as (0.05, 0.95), not {probs!r}."
            )
        summarise = partial(evidence, alpha=alpha, robust=robust, probs=probs)
        hypotheses, rng, tables = _read(hypothesis), generator(seed or 0), []
        if scope != "standard":
            return self._hypotheses_by_level(hypotheses, scope, group, summarise)
        prefix = f"{class_}_{group}__" if group else f"{class_}_" if class_ else ""
        for one in hypotheses:
            names = resolve(one, prefix, self.draws.names)
            table = summarise(one, difference(one, names, self.draws.__getitem__)[None])
            if one.sign == "=" and self.model.sample_prior == "yes":
                table = table.assign(**savage_dickey(self.prediction(seed=0), one, names, rng))
            tables.append(table)
        return pd.concat(tables, ignore_index=True).fillna({"Evid.Bound": ""})

    def _hypotheses_by_level(
        self, hypotheses: list[Hypothesis], scope: str, group: str, summarise: Callable[..., pd.DataFrame]
    ) -> pd.DataFrame:
        effects = self.ranef if scope == "ranef" else self.coef
        summaries = effects()
        choose("group", group, summaries)
        levels, labels = (summaries[group].index.unique(k) for k in (0, 1))
        draws, tables = dict(zip(labels, effects(summary=False)[group].T, strict=True)), []
        for one in hypotheses:
            values = difference(one, resolve(one, "", draws), draws.__getitem__)
            tables.append(summarise(one, values).set_axis(levels.rename("Group")))
        return pd.concat(tables).reset_index()
