"""`horseshoe()` and `R2D2()`: priors that shrink all of a predictor's coefficients together."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from stanreg.core.errors import FormulaError, PriorError, listing
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter, Slot
from stanreg.design.options import Options
from stanreg.formula.nodes import arguments, constant
from stanreg.model.response import Response
from stanreg.priors.matching import Assigned
from stanreg.terms.centring import information
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Build


class JointPrior:
    """Replaces the declarations of the `covered` parameters, which keep their names in Stan."""

    template: ClassVar[str]
    #: brms's arguments in order, with their defaults.
    defaults: ClassVar[Mapping[str, float | None]]
    #: Starts the names of its own parameters, and the public ones among them.
    stem: ClassVar[str]
    public: ClassVar[tuple[str, ...]]

    def __init__(self, prior: Assigned, covered: Sequence[Parameter], predictor: Predictor) -> None:
        assert prior.distribution
        self.covered, self.predictor, scope = covered, predictor, predictor.scope
        try:
            given = arguments(prior.distribution.call, [*self.defaults, "autoscale", "main"])
            values = {name: constant(node) for name, node in given.items()}
            stated = {name: value for name, value in values.items() if value is not None}
            options = Options(prior.text, stated)
            self.numbers = self.read(options)
            options.flag("main", False)
            scaled = options.flag("autoscale", True) and bool(scope.nlpar or scope.dpar.name == "mu")
        except FormulaError as error:
            raise PriorError(str(error)) from None
        sigma = [one for one in scope.response.operands() if one.name == "sigma" and not one.by_row]
        #: The residual standard deviation in Stan, if it scales the prior. With `se()` it may be fixed at zero.
        self.sigma = sigma[0].stan if scaled and sigma and scope.response.fixed.get("sigma") != 0 else ""
        own = [f"{self.stem}_{name}" for name in self.public]
        self.parameters = [
            Parameter(name + scope.suffix, names=[scope.name(name)], derived=True) for name in own
        ]
        self.parameters += [
            Parameter(f"sd{p.stan}", p.type, p.dims, p.shape, [f"sd{name}" for name in p.names], derived=True)
            for p in covered
        ]

    def read(self, options: Options) -> dict[str, Any]:
        """Its arguments as checked numbers."""
        raise NotImplementedError

    def _positive(self, options: Options, name: str, count: int = 1) -> Any:
        values = options.numbers(name, self.defaults[name])
        if len(values) not in (1, count) or not (np.isfinite(values) & (values > 0)).all():
            raise options.refusal(name, "a positive number" + f", or {count} of them" * (count > 1))
        return values if len(values) > 1 else float(values[0])

    def fragment(self, build: Build) -> Fragment:
        scope, data = self.predictor.scope, {}
        shown: dict[str, Any] = {}
        for key, value in self.numbers.items():
            if build.generic or np.ptp(value):
                shown[key] = f"{self.stem}_{key}{scope.suffix}"
                data[shown[key]] = value
            else:
                shown[key] = float(np.max(value))
        found = (effects for term in self.predictor.terms for effects in term.effects(build.rows))
        columns = {tuple(effects.names): effects.matrix for effects in found}
        data |= {f"info_{p.stan}": information(columns[tuple(p.names)], scope, build) for p in self.covered}
        size = " + ".join(parameter.dims[0] for parameter in self.covered)
        law = Fragment(self.template, {"s": scope.suffix, "n": shown, "size": size, "sigma": self.sigma})
        context = {"s": scope.suffix, "covered": self.covered}
        return Fragment("priors/joint.stan.j2", context, data, self.parameters, {"law": law})


class Horseshoe(JointPrior):
    template = "priors/horseshoe.stan.j2"
    defaults: ClassVar = {
        "df": 1.0, "scale_global": 1.0, "df_global": 1.0, "scale_slab": 2.0, "df_slab": 4.0, "par_ratio": None
    }  # fmt: skip
    stem, public = "hs", ("global", "slab")

    def read(self, options: Options) -> dict[str, Any]:
        numbers = {name: self._positive(options, name) for name in self.defaults if name != "par_ratio"}
        if "par_ratio" in options:
            ratio = self._positive(options, "par_ratio")
            numbers["scale_global"] = ratio / len(self.predictor.scope.rows) ** 0.5
        return numbers


class R2D2(JointPrior):
    template = "priors/r2d2.stan.j2"
    defaults: ClassVar = {"mean_R2": 0.5, "prec_R2": 2.0, "cons_D2": 0.5}
    stem, public = "R2D2", ("R2", "tau2")

    def read(self, options: Options) -> dict[str, Any]:
        numbers = {name: self._positive(options, name) for name in ("mean_R2", "prec_R2")}
        if numbers["mean_R2"] >= 1:
            raise options.refusal("mean_R2", "between 0 and 1")
        count = sum(parameter.size for parameter in self.covered)
        return numbers | {"cons_D2": np.full(count, self._positive(options, "cons_D2", count))}


JOINT_PRIORS: dict[str, type[JointPrior]] = {"horseshoe": Horseshoe, "R2D2": R2D2}


def joint_priors(responses: Sequence[Response], assigned: Mapping[Slot, Assigned]) -> list[JointPrior]:
    """One for each predictor whose class b has such a prior."""
    for slot, prior in assigned.items():
        if prior.name in JOINT_PRIORS and (slot.class_ != "b" or (prior.source and prior.source.coef)):
            raise PriorError(
                f"{prior.name}() is a prior for the whole of class 'b'. Give it no other class or coef."
            )
    found = []
    for predictor in (predictor for response in responses for predictor in response.all_predictors):
        of_terms = [p for term in predictor.terms for p in term.parameters]
        covered = [p for p in of_terms if p.slots and p.slots[0].class_ == "b"]
        priors = {slot: assigned[slot] for parameter in covered for slot in parameter.slots}
        joint = next((prior for prior in priors.values() if prior.name in JOINT_PRIORS), None)
        if joint is None:
            continue
        alike = (joint.text, -np.inf, np.inf)
        if apart := [slot.coef for slot, one in priors.items() if (one.text, one.lower, one.upper) != alike]:
            raise PriorError(
                f"{joint.name}() covers all of a predictor's coefficients, so {listing(apart)} cannot have "
                "bounds or another prior. To leave some unshrunk, split them with a non-linear formula."
            )
        if any(parameter.type != "vector" for parameter in covered):
            raise PriorError(f"{joint.name}() does not combine with cs(). Use a prior such as normal(0, 1).")
        found.append(JOINT_PRIORS[joint.name](joint, covered, predictor))
    return found
