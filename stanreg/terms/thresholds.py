"""The thresholds of an ordinal model: flexible or equidistant, and by group with `thres(gr=)`."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.errors import DataError, listing
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.parameter import FURTHER, INTERCEPTS, Parameter
from stanreg.design.levels import MISSING, UNSEEN, Levels
from stanreg.design.names import brms_name, unique_names
from stanreg.families.support import refuse_rows
from stanreg.formula.algebra import Terms
from stanreg.terms.base import Effects, Share, Term
from stanreg.terms.covariates import check_by_levels
from stanreg.terms.population import Population
from stanreg.terms.scope import Build, Request, Rows, Scope


class ThresholdSet:
    """The thresholds of one group of rows."""

    def __init__(self, scope: Scope, y: np.ndarray, count: int, group: str, suffix: str) -> None:
        family: Any = scope.family
        s = self.suffix = suffix
        self.count = count
        below = np.cumsum(np.bincount(y[y >= 0].astype(np.intp), minlength=count + 1) + 0.5)
        start = special.logit(below[:-1] / below[-1]) / (1 if family.link == "logit" else 1.7)
        steps = [str(k) for k in range(1, count + 1)]
        names = [scope.name("b", f"Intercept[{group},{k}]" if group else f"Intercept[{k}]") for k in steps]
        sized: dict[str, Any] = {"dims": (f"nthres{s}",), "shape": (count,)}
        labels = [name[2:] for name in names]
        self.public = Parameter(
            f"b{s}_Intercept", "vector", names=names, labels=labels, section=INTERCEPTS, derived=True, **sized
        )
        if family.equidistant:
            first = [scope.slot("Intercept", group=group, default=scope.intercept_prior)]
            delta = [scope.slot("delta", group=group, lower=0 if family.ordered_thresholds else -np.inf)]
            name = scope.name("delta", suffix.removeprefix(scope.suffix)[1:])
            comment = "distance between thresholds"
            self.free = [
                Parameter(f"first_Intercept{s}", slots=first, comment="first threshold", centre=start[0]),
                Parameter(f"delta{s}", names=[name], slots=delta, section=FURTHER, comment=comment),
            ]
        else:
            slots = [scope.slot("Intercept", k, group, default=scope.intercept_prior) for k in steps]
            kind = "ordered" if family.ordered_thresholds else "vector"
            stan = f"Intercept{s}"
            comment = "thresholds"
            if family.sum_to_zero:  # As in brms, the priors are on thresholds whose mean is then subtracted.
                stan = f"raw_{stan}"
                comment = "thresholds before their mean is subtracted"
                start = start - start.mean()
            self.free = [Parameter(stan, kind, slots=slots, comment=comment, centre=start, **sized)]


def _is_declared(scope: Scope) -> bool:
    """Whether the response lists its categories. Bare numbers may be on another scale in each group."""
    response = scope.response.observed(scope.rows.frame).iloc[:, 0]
    return isinstance(response.dtype, pd.CategoricalDtype)


class Thresholds(Term):
    order = 5
    channel = "thresholds"

    def __init__(self, scope: Scope, population: Population) -> None:
        self.scope = scope
        self.population = population
        self.addition = scope.additions.get("thres")
        self.sum_to_zero: bool = getattr(scope.family, "sum_to_zero", False)
        self.groups: Levels | None = None
        most = scope.family.threshold_count
        steps = scope.y - scope.family.off_scale
        if not (self.addition and "gr" in self.addition.nodes):
            self.sets = [ThresholdSet(scope, steps, most, "", scope.suffix)]
        else:
            groups = self.addition.series("gr", scope.rows.frame)
            self.groups = remembered("threshold groups", scope.resp, Levels.learn, groups)
            check_by_levels(self.groups, "thres(gr = )")
            codes = self.codes(scope.rows.frame)
            counts = self.addition.known(scope.rows.frame).get("thres")
            if counts is None:
                declared = remembered("groups share the scale", scope.resp, _is_declared, scope)
                counts = np.full(len(steps), most) if declared else steps
            self.sets = []
            for k, name in enumerate(unique_names(map(brms_name, self.groups.names))):
                y = steps[codes == k]
                count = int(counts[codes == k].max())
                if not max(1, y.max()) <= count <= most:
                    raise DataError(
                        f"Group {name!r} of thres() has {count} thresholds, which does not suit its responses. "
                        "State their number, as in thres(3, gr = g), or declare the scale as an ordered Categorical."
                    )
                self.sets.append(ThresholdSet(scope, y, count, name, f"{scope.suffix}_{k + 1}"))
        self.parameters = [
            parameter for thresholds in self.sets for parameter in (*thresholds.free, thresholds.public)
        ]

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        population = next(term for term in earlier if isinstance(term, Population))
        return [cls(scope, population)] if scope.intercept == "thresholds" else []

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """The position in `sets` of each row's thresholds, or `MISSING`."""
        if self.groups is None or self.addition is None:
            return np.zeros(len(frame), int)
        values = self.addition.series("gr", frame)
        codes = self.groups.codes(values)
        reason = f"the model has thresholds only for {listing(self.groups.labels)}"
        refuse_rows(codes == UNSEEN, values, reason)
        return codes

    def fragment(self, build: Build) -> Fragment:
        s = self.scope.suffix
        coefficients = self.population.coefficients(build)
        data: dict[str, Any] = {f"nthres{thresholds.suffix}": thresholds.count for thresholds in self.sets}
        if self.groups:
            ends = np.cumsum([0, *(thresholds.count for thresholds in self.sets)])
            codes = self.codes(build.rows.frame)
            data |= {f"thres_from{s}": ends[codes] + 1, f"thres_to{s}": ends[codes + 1]}
        context = {
            "s": s,
            "channel": self.channel,
            "by_row": self.groups is not None,
            "sets": [thresholds.suffix for thresholds in self.sets],
            "equidistant": len(self.sets[0].free) > 1,
            "sum_to_zero": self.sum_to_zero,
            "centred": coefficients.context["centred"],
        }
        parts = {"coefficients": coefficients}
        return Fragment("terms/thresholds.stan.j2", context, data, self.parameters, parts, ("thresholds", s))

    def bind(self, request: Request, so_far: Share) -> Share:
        # A category that a group lacks lies beyond an infinite threshold; the last layer is for missing groups.
        table = np.full((self.scope.family.threshold_count, len(self.sets) + 1, len(request.draws)), np.inf)
        table[:, MISSING] = np.nan
        for k, thresholds in enumerate(self.sets):
            table[: thresholds.count, k] = request.draws.take(thresholds.public.names)
        codes = self.codes(request.rows.frame)
        return (lambda rows: table[:, codes[rows]]) if self.groups else (lambda rows: table[:, :1])

    def effects(self, rows: Rows) -> Iterator[Effects]:
        codes = self.codes(rows.frame)
        steps = np.arange(self.scope.family.threshold_count)
        for k, thresholds in enumerate(self.sets):
            member = -(codes == k).astype(float)[:, None]
            if len(thresholds.free) > 1:
                yield Effects(thresholds.public.names[:1], thresholds.free[0].slots, member)
                yield Effects(thresholds.free[1].names, thresholds.free[1].slots, member, steps)
            else:
                # Where they sum to zero, the last is minus the sum of the others.
                last = 1.0 * (steps == thresholds.count - 1) * self.sum_to_zero
                for step in range(thresholds.count - self.sum_to_zero):
                    element = slice(step, step + 1)
                    at = (steps == step) - last
                    yield Effects(
                        thresholds.public.names[element], thresholds.free[0].slots[element], member, at
                    )
