"""A response whose family is a mixture: each component's parameters, and the shares."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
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
    """The shares are a simplex, or all fixed, or predicted as logits: all but a reference, or under `refcat=NA` all."""

    family: Mixture

    def _learn_dpars(self, shared: Scope) -> None:
        known = self.known(shared.rows.frame)
        for k, rows in enumerate(self._starting_rows(known)):
            # Each component gets the default priors that its family would have alone. The copy is shallow, so what
            # it learns goes into this response's own predictors and scalars.
            component = self.family.components[k]
            alone: Any = copy.copy(self)
            alone.family = component
            alone.scale = alone._scale()
            _, alone.spread = component.typical(self.y, known)
            known_in_rows = {name: values[rows] for name, values in known.items()}
            alone.centre, _ = component.typical(self.y[..., rows], known_in_rows)
            scope = replace(shared, family=component, scale_prior=alone.scale.prior())
            for dpar in self.family.dpars_of(k):
                if dpar.name not in self.syntax.formula.equal:
                    alone._learn_dpar(dpar, scope)
        self._equate()
        self._learn_shares(self.family.dpars[-len(self.family.shares) :], shared)

    def _can_equal(self, dpar: Dpar, other: Dpar) -> bool:
        # Each parameter's name within its component: "sigma" for "sigma2".
        roles: dict[str, str] = {}
        for k in range(len(self.family.components)):
            roles |= {name: role for role, name in self.family.keys_of(k).items()}
        same_role = dpar.name in roles and roles[dpar.name] == roles.get(other.name)
        same_range = (dpar.lower, dpar.upper) == (other.lower, other.upper)
        return (same_role and same_range) or super()._can_equal(dpar, other)

    def _starting_rows(self, known: Known) -> list[np.ndarray]:
        """For each component, rows to start it from: equal parts of the data, from the lowest responses up."""
        count = len(self.family.components)
        all_rows = np.arange(self.y.shape[-1])
        if self.family.categories or self.family.unit or len(all_rows) < count:
            return [all_rows] * count
        # Rows that come from one component together are ranked by their mean.
        _, observation_of_row = self.family.observations(known, len(all_rows))
        rates = self.y / np.maximum(known.get("trials", 1), 1) / known.get("rate", 1)
        means = np.bincount(observation_of_row, rates) / np.bincount(observation_of_row)
        ascending = np.argsort(means[observation_of_row], kind="stable")
        return np.array_split(ascending, count)

    def _learn_shares(self, dpars: tuple[Dpar, ...], shared: Scope) -> None:
        names = self.family.shares
        fixed = {name: self.syntax.formula.fixed[name] for name in names if name in self.syntax.formula.fixed}
        if len(names) == 1:
            fixed = {names[0]: 1.0}
        predicted = [dpar for dpar in dpars if dpar.name in self.syntax.further]
        if fixed:
            if len(fixed) < len(names) or not all(0 < value < np.inf for value in fixed.values()):
                raise FormulaError(f"Fix all of the shares {listing(names)} at positive numbers, or none.")
            for name, value in fixed.items():
                self.fixed[name] = value / sum(fixed.values())
                self.constants[shared.namer.claim(self._own(name))] = self.fixed[name]
        elif predicted:
            if not self.family.has_reference and len(predicted) < len(names):
                raise FormulaError(
                    f"With refcat=NA, each of the shares {listing(names)} needs a formula. Add the others, or "
                    "leave refcat out."
                )
            if self.family.has_reference and len(predicted) != len(names) - 1:
                raise FormulaError(
                    f"Give a formula to all but one of the shares {listing(names)}; that one is the reference. "
                    f"'{names[-1]} ~ 1' gives a share no predictors. To predict all, give mixture() refcat=pandas.NA."
                )
            for dpar in predicted:
                self._check_level(dpar.name, shared)
                self._learn_dpar(dpar, shared)
        else:
            self.scalars["theta"] = Parameter(
                f"theta{self.suffix}",
                "simplex",
                dims=(str(len(names)),),
                shape=(len(names),),
                names=[shared.namer.claim(self._own(name)) for name in names],
                slots=[Slot("theta", resp=self.name, default="dirichlet(1)")],
                section=FURTHER,
                comment="shares of the components",
            )

    def _check_level(self, name: str, shared: Scope) -> None:
        """Refuse a predictor of a share that varies among rows which come from one component together."""
        cluster = self.family.cluster or self.family.unit
        if not cluster:
            return
        frame = shared.rows.frame
        for column in columns_of(self.syntax.further[name]):
            if column in frame and frame[column].groupby(frame[cluster].to_numpy()).nunique().max() > 1:
                raise FormulaError(
                    f"{column!r} differs between the rows of one {cluster}, which all come from one component, "
                    f"so it cannot predict {name}. Use a column that describes the {cluster}."
                )

    # Stan

    def _operands(self) -> dict[str, Operand]:
        # A share that nothing else defines is the reference, whose logit is zero.
        operands = {name: Operand(name, "0") for name in self.family.shares} | super()._operands()
        if "theta" in self.scalars:
            for k, name in enumerate(self.family.shares, 1):
                operands[name] = Operand(name, f"{self.scalars['theta'].stan}[{k}]")
        return operands

    def _likelihood(self, build: Build) -> Fragment:
        family = self.family
        frame = build.rows.frame
        s = self.suffix
        response = self.data_fragment(build)
        known = self.known(frame)
        y = self.encoded(frame)

        # The components of a choice model share one layout of its situations, whose key has it written once.
        layout = family.components[0].stan_layout(y, known)
        components = []
        for k, component in enumerate(family.components, 1):
            alone = component.fragment()
            own_context = {"s": f"_{k}{s}", "layout": layout, **alone.context}
            components.append(replace(alone, context=own_context, data=layout))
        parts: dict[str, Any] = {
            "response": response,
            "components": components,
            "predictors": [predictor.fragment(build) for predictor in self.predictors.values()],
        }
        context = {
            "s": s,
            "y": f"Y{s}",
            "mixture": family,
            "dpars": self.operands(),
            "added": [Operand(name, name + s, by_row=True) for name in response.context["added"]],
            "predicted": list(self.predictors),
            "subsets": {name: len(rows) for name, rows in observation.subsets(family, y, known).items()},
        }
        data: dict[str, Any] = {}
        if family.cluster or family.unit:
            first_rows, observation_of_row = family.observations(known, len(frame))
            data = {"P": len(first_rows), "first_row": first_rows + 1, "observation": observation_of_row + 1}
        return Fragment(family.likelihood, context, data, parts=parts, key=self.key)

    # NumPy

    def bind(self, request: Request, known: Known) -> Callable[[np.ndarray], Values]:
        """As for any response, with each share as a logit."""
        parameters = super().bind(request, known)
        logits = self._unpredicted_logits(request.draws)

        def values(rows: np.ndarray) -> Values:
            p = parameters(rows)
            for name, logit in logits.items():
                p = p.with_value(name, logit)
            return p

        return values

    def _unpredicted_logits(self, draws: Draws) -> dict[str, np.ndarray]:
        """The draws of the logit of each share that has no formula. The reference's is zero."""
        names = self.family.shares
        if "theta" in self.scalars:
            shares = draws.take(self.scalars["theta"].names)
            return dict(zip(names, np.log(shares), strict=True))
        unpredicted = [name for name in names if name not in self.predictors]
        return {name: np.full(len(draws), np.log(self.fixed.get(name, 1))) for name in unpredicted}
