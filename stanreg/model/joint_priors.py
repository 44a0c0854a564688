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
from stanreg.priors.distributions import Vocabulary, read
from stanreg.priors.matching import Assigned
from stanreg.terms.centring import information
from stanreg.terms.gaussian_block import MOST_OVERLAPPING, Effect, GaussianBlock, Profile
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Build, Rows, Scope

#: Up to this many coefficients, or the square root of the rows, factorising their precision adds little to a gradient.
_FEW_COEFFICIENTS = 10
#: Past this condition number of the columns' correlations, it saves more steps than it costs.
_COLLINEAR = 25


def _repay_factorising(design: np.ndarray) -> bool:
    """Whether to standardise the coefficients of these columns together, and not one by one."""
    rows, coefficients = design.shape
    if coefficients <= max(_FEW_COEFFICIENTS, np.sqrt(rows)):
        return True
    centred = design - design.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    units = centred / np.where(lengths > 0, lengths, 1)
    spectrum = np.linalg.eigvalsh(units.T @ units)
    return bool(spectrum[-1] > _COLLINEAR * spectrum[0])


def _residual_sd(scope: Scope) -> str:
    """The Stan code for `sigma`, if it is one number in the units of this predictor; otherwise ""."""
    if not (scope.nlpar or scope.dpar.name == "mu"):
        return ""
    if scope.response.fixed.get("sigma") == 0:  # With se(), the known errors may be all that there is.
        return ""
    for operand in scope.response.operands():
        if operand.name == "sigma" and not operand.by_row:
            return operand.stan
    return ""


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
        self.covered = covered
        self.predictor = predictor
        scope = predictor.scope
        try:
            given = arguments(prior.distribution.call, [*self.defaults, "autoscale", "main"])
            values = {name: constant(node) for name, node in given.items()}
            options = Options(
                prior.text, {name: value for name, value in values.items() if value is not None}
            )
            self.numbers = self.read(options)
            options.flag("main", False)  # brms's argument is checked, and has no effect here.
            autoscale = options.flag("autoscale", True)
        except FormulaError as error:
            raise PriorError(str(error)) from None
        #: The residual standard deviation in Stan, if it scales the prior; otherwise "".
        self.sigma = _residual_sd(scope) if autoscale else ""

        self.parameters = []
        for name in (f"{self.stem}_{name}" for name in self.public):
            self.parameters.append(Parameter(name + scope.suffix, names=[scope.name(name)], derived=True))
        # Each coefficient's prior standard deviation is public too.
        for parameter in covered:
            names = [f"sd{name}" for name in parameter.names]
            sds = Parameter(
                f"sd{parameter.stan}", parameter.type, parameter.dims, parameter.shape, names, derived=True
            )
            self.parameters.append(sds)

    def read(self, options: Options) -> dict[str, Any]:
        """Its arguments as checked numbers."""
        raise NotImplementedError

    def _positive(self, options: Options, name: str, count: int = 1) -> Any:
        """An argument that is one positive number, or else an array of `count` of them."""
        values = options.numbers(name, self.defaults[name])
        if len(values) not in (1, count) or not (np.isfinite(values) & (values > 0)).all():
            expected = "a positive number"
            if count > 1:
                expected += f", or {count} of them"
            raise options.refusal(name, expected)
        return values if len(values) > 1 else float(values[0])

    def _designs(self, rows: Rows) -> dict[Parameter, np.ndarray]:
        """The columns of each covered parameter."""
        by_names: dict[tuple[str, ...], np.ndarray] = {}
        for term in self.predictor.terms:
            by_names |= {tuple(effects.names): effects.matrix for effects in term.effects(rows)}
        return {parameter: by_names[tuple(parameter.names)] for parameter in self.covered}

    def gaussian_blocks(self, rows: Rows) -> list[GaussianBlock]:
        """One for each covered parameter, which the Laplace approximation shrinks as ridge regression would.

        There is none if they are too many to factorise, or if one of them is read by a curve.
        """
        curved = [term for term in self.predictor.terms if term.curved_share(rows)]
        in_curves = any(parameter in self.covered for term in curved for parameter in term.parameters)
        if in_curves or sum(parameter.size for parameter in self.covered) > MOST_OVERLAPPING:
            return []
        scope = self.predictor.scope
        blocks = []
        for parameter, design in self._designs(rows).items():
            typical = float(np.median(parameter.elements(parameter.scale)))
            slot = Slot("sd", coef=parameter.stan, lower=0)
            ridge = Parameter(f"ridge_{parameter.stan}", slots=[slot], scale=typical)
            text = f"cauchy(0, {typical!r})"
            block = GaussianBlock(
                [Effect(scope, design)],
                parameter,
                ridge,
                (self.stem, scope.suffix),
                self._scales,
                profile=Profile.of_mixture(f"sd{parameter.stan}", overlapping=_repay_factorising(design)),
                stand_in=Assigned(text, read(text, Vocabulary({}, (), (), ())), 0, np.inf, None),
            )
            blocks.append(block)
        return blocks

    def _scales(self, build: Build) -> Fragment:
        """What works out the prior standard deviations for the standardised program."""
        return Fragment("priors/joint_scales.stan.j2", self.fragment(build).context)

    def fragment(self, build: Build) -> Fragment:
        """What declares the scales and gives them their priors; and the coefficients, unless they are standardised."""
        scope = self.predictor.scope
        s = scope.suffix
        data: dict[str, Any] = {}
        # Each argument as the Stan code has it: the name of data, or a number where all its elements are the same.
        written: dict[str, Any] = {}
        for name, value in self.numbers.items():
            if build.generic or np.ptp(value):
                written[name] = f"{self.stem}_{name}{s}"
                data[written[name]] = value
            else:
                written[name] = float(np.max(value))
        if not build.whitened:
            for parameter, design in self._designs(build.rows).items():
                data[f"info_{parameter.stan}"] = information(design, scope, build)
        context = {
            "s": s,
            "n": written,
            "size": " + ".join(parameter.dims[0] for parameter in self.covered),
            "sigma": self.sigma,
            "law_template": self.template,
            "covered": self.covered,
            "standardised": build.whitened,
        }
        return Fragment("priors/joint.stan.j2", context, data, self.parameters)


class Horseshoe(JointPrior):
    template = "priors/horseshoe.stan.j2"
    defaults: ClassVar = {
        "df": 1.0, "scale_global": 1.0, "df_global": 1.0, "scale_slab": 2.0, "df_slab": 4.0, "par_ratio": None
    }  # fmt: skip
    stem = "hs"
    public = ("global", "slab")

    def read(self, options: Options) -> dict[str, Any]:
        numbers = {name: self._positive(options, name) for name in self.defaults if name != "par_ratio"}
        if "par_ratio" in options:
            ratio = self._positive(options, "par_ratio")
            numbers["scale_global"] = ratio / len(self.predictor.scope.rows) ** 0.5
        return numbers


class R2D2(JointPrior):
    template = "priors/r2d2.stan.j2"
    defaults: ClassVar = {"mean_R2": 0.5, "prec_R2": 2.0, "cons_D2": 0.5}
    stem = "R2D2"
    public = ("R2", "tau2")

    def read(self, options: Options) -> dict[str, Any]:
        numbers = {name: self._positive(options, name) for name in ("mean_R2", "prec_R2")}
        if numbers["mean_R2"] >= 1:
            raise options.refusal("mean_R2", "between 0 and 1")
        count = sum(parameter.size for parameter in self.covered)
        return numbers | {"cons_D2": np.full(count, self._positive(options, "cons_D2", count))}


JOINT_PRIORS: dict[str, type[JointPrior]] = {"horseshoe": Horseshoe, "R2D2": R2D2}


def _joint_prior(predictor: Predictor, assigned: Mapping[Slot, Assigned]) -> JointPrior | None:
    """The prior that covers this predictor's class b, if it has one."""
    parameters = [parameter for term in predictor.terms for parameter in term.parameters]
    covered = [parameter for parameter in parameters if parameter.slots and parameter.slots[0].class_ == "b"]
    priors = {slot: assigned[slot] for parameter in covered for slot in parameter.slots}
    joint = next((prior for prior in priors.values() if prior.name in JOINT_PRIORS), None)
    if joint is None:
        return None
    exceptions = [
        slot.coef
        for slot, prior in priors.items()
        if prior.text != joint.text or (prior.lower, prior.upper) != (-np.inf, np.inf)
    ]
    if exceptions:
        raise PriorError(
            f"{joint.name}() covers all of a predictor's coefficients, so {listing(exceptions)} cannot have "
            "bounds or another prior. To leave some unshrunk, split them with a non-linear formula."
        )
    if any(parameter.type != "vector" for parameter in covered):
        raise PriorError(f"{joint.name}() does not combine with cs(). Use a prior such as normal(0, 1).")
    return JOINT_PRIORS[joint.name](joint, covered, predictor)


def joint_priors(responses: Sequence[Response], assigned: Mapping[Slot, Assigned]) -> list[JointPrior]:
    """One for each predictor whose class b has such a prior."""
    for slot, prior in assigned.items():
        if prior.name in JOINT_PRIORS and (slot.class_ != "b" or (prior.source and prior.source.coef)):
            raise PriorError(
                f"{prior.name}() is a prior for the whole of class 'b'. Give it no other class or coef."
            )
    predictors = [predictor for response in responses for predictor in response.all_predictors]
    priors = [_joint_prior(predictor, assigned) for predictor in predictors]
    return [prior for prior in priors if prior is not None]
