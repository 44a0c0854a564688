"""A fit's methods that give effects on the outcome's scale."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from stanreg.core.errors import ArgumentError, listing, warn
from stanreg.fit.category_plots import CategoryPlots
from stanreg.plots.effects import ConditionalEffects
from stanreg.posterior.effects.averages import seeded
from stanreg.posterior.effects.conditional import Conditional, interval_summariser, read_conditions
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.effects.question import EffectQuestion
from stanreg.posterior.effects.situations import Situations


class Effects(CategoryPlots):
    """All of these also take the options of `fitted`, such as `re_formula`, `ndraws` and `seed`."""

    def conditional_effects(
        self,
        effects: str | Sequence[str] | None = None,
        conditions: Any = None,
        int_conditions: Mapping[str, Any] | None = None,
        *,
        re_formula: Any = "~0",
        prob: float = 0.95,
        robust: bool = True,
        method: str = "posterior_epred",
        categorical: bool | None = None,
        resolution: int = 100,
        surface: bool = False,
        dpar: str | None = None,
        nlpar: str | None = None,
        resp: str | None = None,
        **options: Any,
    ) -> ConditionalEffects:
        """Predictions along one predictor (`"x"`) or two (`"x:z"`); by default, all that the model estimates.

        Other numbers are held at their means, factors at their first levels and trials at one, unless
        `conditions` (a table or dict with a row for each panel) sets them. `int_conditions` gives the values
        of the effects' own predictors. Outcomes with categories give the probability of each.
        """
        if not isinstance(int_conditions, Mapping | None):
            raise ArgumentError("int_conditions is a dict of values by predictor, such as {'z': [0, 1]}.")
        model, options = self.model, seeded(options | {"re_formula": re_formula})
        responses = model.responses if resp is None else [model.response(resp)]
        everything = Covariates(model, responses)
        table, given = read_conditions(conditions, everything), dict(int_conditions or {})
        everything.check("int_conditions", given)
        found = []
        for response in responses:
            own = Covariates(model, [response])
            conditional = Conditional(
                partial(self._on_grid, options | {"resp": response.name or None}), own, table,
                {name: values for name, values in given.items() if name in own.inputs},
                interval_summariser(prob, robust), method, categorical, resolution, surface, dpar, nlpar,
                Situations(model, own) if model.unit else None,
            )  # fmt: skip
            for names in conditional.read(effects):
                everything.check("effects", names)
                if set(names) <= set(own.inputs):
                    found.append(conditional.effect(names))
                    if response.name:
                        found[-1].table.insert(0, "resp__", response.name)
        if not found:
            raise ArgumentError("The model has no such predictors to vary. fitted() gives its predictions.")
        named = everything.groups & {*table, *(name for effect in found for name in effect.variables)}
        if named and re_formula == "~0":
            warn(
                f"re_formula='~0' leaves out the effects of {listing(named)}. Pass re_formula=None to see them."
            )
        return ConditionalEffects(found)

    def _question(
        self, newdata: Any, by: Any, wts: Any, conf_level: float, options: dict[str, Any]
    ) -> EffectQuestion:
        options = {"backend": self.settings.backend} | options
        return EffectQuestion(self.model, self.draws, newdata, by, wts, conf_level, options)

    def predictions(
        self,
        newdata: Any = None,
        *,
        variables: Any = None,
        by: Any = False,
        conf_level: float = 0.95,
        wts: Any = None,
        **options: Any,
    ) -> pd.DataFrame:
        """The expected outcome, or the probability of a success or category: medians with intervals.

        `by=True` averages the rows within each draw, and `by="column"` does so in groups. A row counts as
        often as its `trials()` and whole-number `weights()` say, unless `wts` gives other weights.
        `variables` repeats the rows at each of some values. `type="link"`, `dpar` and `nlpar` change the scale.
        """
        options = {"incl_autocor": variables is None} | options
        question = self._question(newdata, by, wts, conf_level, options)
        return question.predictions(variables)

    def comparisons(
        self,
        newdata: Any = None,
        *,
        variables: Any = None,
        comparison: Any = "difference",
        by: Any = False,
        conf_level: float = 0.95,
        wts: Any = None,
        **options: Any,
    ) -> pd.DataFrame:
        """How the prediction changes when a number rises by one, or a factor leaves its first level.

        `variables` names the predictors; as a dict it gives each a step, two values, or a word such as "sd" or
        "pairwise". `comparison` is "difference", "ratio", "lnratio", "lnor", "lift" or a function of the
        predictions after and before. With `by`, it compares their averages. The rest is as in `predictions`.
        """
        question = self._question(newdata, by, wts, conf_level, options)
        return question.comparisons(variables, comparison)

    def slopes(
        self,
        newdata: Any = None,
        *,
        variables: Any = None,
        slope: str = "dydx",
        by: Any = False,
        conf_level: float = 0.95,
        wts: Any = None,
        eps: float | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """The prediction's derivative, or with "eyex", "eydx" or "dyex" an elasticity, over a step of `eps`.

        Jumps and group effects are no part of it. Factors and indicators give differences.
        The rest is as in `predictions`.
        """
        question = self._question(newdata, by, wts, conf_level, options)
        return question.slopes(variables, slope, eps)

    def avg_predictions(self, newdata: Any = None, *, by: Any = True, **options: Any) -> pd.DataFrame:
        """`predictions`, averaged over the rows."""
        return self.predictions(newdata, by=by, **options)

    def avg_comparisons(self, newdata: Any = None, *, by: Any = True, **options: Any) -> pd.DataFrame:
        """`comparisons`, averaged over the rows."""
        return self.comparisons(newdata, by=by, **options)

    def avg_slopes(self, newdata: Any = None, *, by: Any = True, **options: Any) -> pd.DataFrame:
        """`slopes`, averaged over the rows."""
        return self.slopes(newdata, by=by, **options)
