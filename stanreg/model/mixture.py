"""A response whose family is a mixture: each component's parameters, and the shares."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.errors import FormulaError, listing
from stanreg.core.fragment import Fragment, Operand
from stanreg.core.parameter import FURTHER, Parameter, Slot
from stanreg.families.additions import observation
from stanreg.families.base import Dpar, Known
from stanreg.families.mixture import Mixture
from stanreg.families.values import Values
from stanreg.model.response import Response
from stanreg.terms.predictor import columns_of
from stanreg.terms.scope import Build, Request, Scope


class MixtureResponse(Response):
    """The shares are a simplex, or all fixed, or all but one predicted as logits against that one."""

    family: Mixture

    def _learn_dpars(self, shared: Scope) -> None:
        known = self.known(shared.rows.frame)
        for k, rows in enumerate(self._slices(known)):
            # Each component gets the default priors that its family would have alone.
            alone: Any = copy.copy(self)
            alone.family = component = self.family.components[k]
            alone.scale = alone._scale()
            alone.spread = component.typical(self.y, known)[1]
            own = {name: values[rows] for name, values in known.items()}
            alone.centre = component.typical(self.y[..., rows], own)[0]
            scope = replace(shared, family=component, scale_prior=alone.scale.prior())
            for dpar in self.family.dpars_of(k):
                if dpar.name not in self.syntax.formula.equal:
                    alone._learn_dpar(dpar, scope)
        self._equate()
        self._learn_shares(self.family.dpars[-len(self.family.shares) :], shared)

    def _equate(self) -> None:
        count, estimated = len(self.family.components), dict(self.scalars)
        roles = {key: name for k in range(count) for name, key in self.family.keys_of(k).items()}
        ranges = {dpar.name: (dpar.lower, dpar.upper) for dpar in self.family.dpars}
        for name, other in self.syntax.formula.equal.items():
            if other not in estimated or (roles.get(name), ranges[name]) != (roles[other], ranges[other]):
                raise FormulaError(
                    f"{name!r} cannot be set equal to {other!r}. That must be the same parameter of another "
                    "component, and be estimated as one number, as in sigma2='sigma1'."
                )
            self.scalars[name] = estimated[other]

    def _slices(self, known: Known) -> list[np.ndarray]:
        """For each component, rows to start it from: equal parts of the data, from the lowest responses up."""
        count, everything = len(self.family.components), np.arange(self.y.shape[-1])
        if self.family.categories or self.family.unit or len(everything) < count:
            return [everything] * count
        of_row = self.family.observations(known, len(everything))[1]
        size = self.y / np.maximum(known.get("trials", 1), 1) / known.get("rate", 1)
        means = np.bincount(of_row, size) / np.bincount(of_row)
        return np.array_split(np.argsort(means[of_row], kind="stable"), count)

    def _learn_shares(self, dpars: tuple[Dpar, ...], shared: Scope) -> None:
        names, syntax = self.family.shares, self.syntax
        fixed = {name: syntax.formula.fixed[name] for name in names if name in syntax.formula.fixed}
        fixed = dict.fromkeys(names, 1.0) if len(names) == 1 else fixed
        predicted = [dpar for dpar in dpars if dpar.name in syntax.further]
        if fixed:
            if len(fixed) < len(names) or not all(0 < value < np.inf for value in fixed.values()):
                raise FormulaError(f"Fix all of the shares {listing(names)} at positive numbers, or none.")
            for name, value in fixed.items():
                self.fixed[name] = value / sum(fixed.values())
                self.constants[shared.namer.claim(self._own(name))] = self.fixed[name]
        elif predicted:
            if len(predicted) != len(names) - 1:
                raise FormulaError(
                    f"Give a formula to all but one of the shares {listing(names)}; that one is the reference. "
                    f"'{names[-1]} ~ 1' gives a share no predictors."
                )
            for dpar in predicted:
                self._check_level(dpar.name, shared)
                self._learn_dpar(dpar, shared)
        else:
            self.scalars["theta"] = Parameter(
                f"theta{self.suffix}",
                "simplex",
                (str(len(names)),),
                (len(names),),
                [shared.namer.claim(self._own(name)) for name in names],
                [Slot("theta", resp=self.name, default="dirichlet(1)")],
                FURTHER,
                comment="shares of the components",
            )

    def _check_level(self, name: str, shared: Scope) -> None:
        if not (whole := self.family.cluster or self.family.unit):
            return
        frame = shared.rows.frame
        for column in columns_of(self.syntax.further[name]):
            if column in frame and frame[column].groupby(frame[whole].to_numpy()).nunique().max() > 1:
                raise FormulaError(
                    f"{column!r} differs between the rows of one {whole}, which all come from one component, "
                    f"so it cannot predict {name}. Use a column that describes the {whole}."
                )

    # Stan

    def _operands(self) -> dict[str, Operand]:
        found = {name: Operand(name, "0") for name in self.family.shares} | super()._operands()
        for k, name in enumerate(self.family.shares if "theta" in self.scalars else (), 1):
            found[name] = Operand(name, f"{self.scalars['theta'].stan}[{k}]")
        return found

    def _likelihood(self, build: Build) -> Fragment:
        family, frame, s = self.family, build.rows.frame, self.suffix
        response, known = self.data_fragment(build), self.known(frame)
        added = [Operand(name, name + s, by_row=True) for name in response.context["added"]]
        y, components = self.encoded(frame), [one.fragment() for one in family.components]
        # The components of a choice model share one layout of its situations.
        layout = family.components[0].stan_layout(y, known)
        key = "layout" if layout else None
        parts: dict[str, Any] = {
            "response": response,
            "components": [
                replace(one, context={"s": f"_{k}{s}", **one.context}, data=layout, key=key)
                for k, one in enumerate(components, 1)
            ],
            "predictors": [predictor.fragment(build) for predictor in self.predictors.values()],
        }
        subsets = observation.subsets(family, y, known)
        context = {
            "s": s,
            "y": f"Y{s}",
            "mixture": family,
            "dpars": self.operands(),
            "added": added,
            "predicted": list(self.predictors),
            "subsets": {name: len(rows) for name, rows in subsets.items()},
        }
        data: dict[str, Any] = {}
        if family.cluster or family.unit:
            leads, of_row = family.observations(known, len(frame))
            data = {"P": len(leads), "first_row": leads + 1, "observation": of_row + 1}
        return Fragment(family.likelihood, context, data, parts=parts, key=self.key)

    # NumPy

    def bind(self, request: Request, known: Known) -> Callable[[np.ndarray], Values]:
        """As for any response, with each share as a logit."""
        bound, names, draws = super().bind(request, known), self.family.shares, request.draws
        if "theta" in self.scalars:
            steady = dict(zip(names, np.log(draws.take(self.scalars["theta"].names)), strict=True))
        else:
            unpredicted = (name for name in names if name not in self.predictors)
            steady = {name: np.full(len(draws), np.log(self.fixed.get(name, 1))) for name in unpredicted}

        def values(rows: np.ndarray) -> Values:
            p = bound(rows)
            for name, logit in steady.items():
                p = p.with_value(name, logit)
            return p

        return values
