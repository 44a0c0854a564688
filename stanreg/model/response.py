"""One response: its family, additions and predictors, learned from the data."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FormulaError, suggestion
from stanreg.core.fragment import Fragment, Operand
from stanreg.core.learned import learning_apart, remembered
from stanreg.core.links import LINKS
from stanreg.core.parameter import FURTHER, Namer, Parameter, Slot
from stanreg.design.variable import Variable
from stanreg.families.additions import observation
from stanreg.families.additions.base import Weights
from stanreg.families.additions.latent import Subset
from stanreg.families.base import SCALED, Dpar, Known
from stanreg.families.values import Values
from stanreg.formula.algebra import Terms
from stanreg.model.defaults import ResponseScale
from stanreg.model.missing import LatentResponse
from stanreg.model.stand_ins import refuse_learned_numbers
from stanreg.model.syntax import ResponseSyntax
from stanreg.model.wholes import Wholes
from stanreg.terms.base import Share, column_means, sort_terms
from stanreg.terms.matrix_covariance import MatrixCovariance
from stanreg.terms.nonlinear import curve_names
from stanreg.terms.offset import Offset
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Build, Request, Rows, Scope
from stanreg.terms.series_covariance import SeriesCovariance

#: Chains must start within a parameter's range. Where its link does not see to that, its predictor's spread is this
#: share of the usual one.
_NARROW_SPREAD = 0.1


class Response:
    """Each distributional parameter is predicted, estimated as one number, or fixed."""

    def __init__(
        self,
        syntax: ResponseSyntax,
        rows: Rows,
        namer: Namer,
        data2: Mapping[str, Any],
        name: str,
        suffix: str,
        prior_only: bool = False,
        knots: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.syntax = syntax
        #: `name` and `suffix` are empty unless the model has several responses.
        self.name = name
        self.suffix = suffix
        self.additions = syntax.additions
        self.family = syntax.family
        self.knots = knots or {}
        #: The model's rows.
        self.all_rows = rows
        #: Those that its `subset()` keeps, and their positions among the model's.
        self.rows = rows
        self.positions = np.arange(len(rows))
        subset = self.additions.get("subset")
        if isinstance(subset, Subset):
            self.positions = np.flatnonzero(subset.mask(rows.frame))
            if not len(self.positions):
                raise DataError(f"subset() leaves no complete row for {syntax.text!r}. Check its condition.")
            self.rows = Rows(rows.frame.iloc[self.positions])
        with learning_apart(name if subset else ""):
            self._learn(self.rows, namer, data2, prior_only)

    def _learn(self, rows: Rows, namer: Namer, data2: Mapping[str, Any], prior_only: bool) -> None:
        known = self._learn_outcome(rows.frame, prior_only)
        #: Numbers that priors may name; each of several responses has its own.
        self.prior_numbers = {self._own(key): value for key, value in self.family.prior_numbers().items()}
        #: How often each row counts in the default priors and in centring; None for once.
        self.prior_counts = self._prior_counts(rows.frame)
        if self.syntax.unobserved:
            refuse_learned_numbers(self.syntax, list(self.prior_numbers))
        self.scale = self._scale()
        self.centre, self.spread = self.family.typical(self.y, known)
        self._check_names()

        self.predictors: dict[str, Predictor] = {}
        self.nlpars: dict[str, Predictor] = {}
        self.scalars: dict[str, Parameter] = {}
        self.fixed: dict[str, float] = {}
        #: Fixed parameters appear in the draws, as in brms.
        self.constants: dict[str, float] = {}
        # Each predictor's scope is this one with a few fields replaced.
        shared = Scope(
            rows=rows,
            namer=namer,
            family=self.family,
            additions=self.additions,
            y=self.y,
            data2=data2,
            dpar=self.family.dpars[0],
            resp=self.name,
            nlpar="",
            suffix=self.suffix,
            scale_prior=self.scale.prior(),
            intercept_prior="",
            response=self,
            knots=self.knots,
        )
        self._learn_nlpars(shared)
        self._learn_dpars(shared)
        self.family.learn_design(lambda: self.predictors["mu"].population.matrix(rows), known)
        self.wholes = Wholes(self.family.wholes(), self.name, self.suffix, namer)

    def _learn_outcome(self, frame: pd.DataFrame, prior_only: bool) -> Known:
        """Learn the additions and the family, and set `y` to the encoded responses that are not missing.

        Returns the additions' values in the same rows.
        """
        self.outcomes = [(label, Variable.learn(node, frame)) for label, node in self.syntax.outcomes]
        for addition in self.additions.values():
            addition.learn(frame)
        self.family = self.syntax.family.learn_columns(frame)
        self.family = self.family.learn(self.observed(frame), self.known(frame))
        known = self.known(frame)
        self.y = self._encode(frame, known)
        self.latent: LatentResponse | None = None
        if "mi" not in self.additions:
            return known
        seen = ~np.isnan(self.y)
        if not seen.any():
            raise DataError(
                f"{self.syntax.text!r} is missing in every row, so nothing can be learned about it."
            )
        self.latent = LatentResponse(self, self.y, prior_only)
        self.y = self.y[seen]
        return {name: values[seen] for name, values in known.items()}

    def _learn_nlpars(self, shared: Scope) -> None:
        for number, nlpar in enumerate(self.syntax.nlpars, 1):
            terms = self.syntax.further[nlpar]
            scope = replace(
                shared,
                nlpar=nlpar,
                suffix=f"_nl{number}{self.suffix}",
                centred=self.syntax.formula.centers.get(nlpar, False),
                nlpars=self._named_in(terms),
            )
            self.nlpars[nlpar] = Predictor(terms, scope)

    def _learn_dpars(self, shared: Scope) -> None:
        for dpar in self.family.dpars:
            if dpar.name not in self.syntax.formula.equal:
                self._learn_dpar(dpar, shared)
        self._equate()

    def _can_equal(self, dpar: Dpar, other: Dpar) -> bool:
        """Whether two parameters are of one kind, so that they can be the same."""
        return dpar.uniform and other.uniform

    def _equate(self) -> None:
        """Make one parameter of those that the formula sets equal, as in `lambda_b="lambda_a"`."""
        dpars = {dpar.name: dpar for dpar in self.family.dpars}
        equal = self.syntax.formula.equal
        for name, other in equal.items():
            refusal = f"{name!r} cannot be set equal to {other!r}"
            if other not in dpars:
                raise FormulaError(f"{refusal}, which the family lacks. {suggestion(other, dpars)}")
            if other in equal or other not in self.scalars or not self._can_equal(dpars[name], dpars[other]):
                raise FormulaError(
                    f"{refusal}. That must be the same parameter of another nest or of a mixture's other component, "
                    "and be itself estimated as one number, as in lambda_b='lambda_a' or sigma2='sigma1'."
                )
            self.scalars[name] = self.scalars[other]

    def _named_in(self, terms: Terms) -> dict[str, Predictor]:
        """The parameters that a curve names."""
        return {name: predictor for name, predictor in self.nlpars.items() if name in curve_names(terms)}

    def _prior_counts(self, frame: pd.DataFrame) -> np.ndarray | None:
        counts = self.counts(frame)
        if counts is None or not counts.any() or self.latent:
            return None
        return counts

    def _scale(self, link: str = "") -> ResponseScale:
        """The centre and spread of the observed values, which the default priors follow."""
        if self.syntax.unobserved:
            return ResponseScale()
        return ResponseScale.of(self.name, self.family, self.y, self.prior_counts, link)

    def _own(self, name: str) -> str:
        """A name as it is for this response among several, such as `sigma_y1`."""
        return "_".join(filter(None, [name, self.name]))

    def _encode(self, frame: pd.DataFrame, known: Known) -> np.ndarray:
        """The encoded response, checked by the family and by each addition that is at hand."""
        observed = self.observed(frame)
        y = self.family.encode(observed, known)
        self.family.check(y, frame)
        for name, addition in self.additions.items():
            if name in known or not addition.likelihood_only:
                addition.check(observed.iloc[:, 0], y, known)
        return y

    def _default(self, dpar: Dpar, link: str) -> str:
        """brms's default prior for a parameter other than `mu`, or for its intercept."""
        if dpar.prior == SCALED:
            return self._scale(link).prior()
        text = dpar.prior if link == "identity" and dpar.prior else dpar.intercept_prior
        for key in self.family.prior_numbers():
            text = text.replace(key, self._own(key))
        return text

    def _check_names(self, besides: Collection[str] = ()) -> None:
        """Refuse formulas and values for parameters that the family lacks, or that cannot take them."""
        formula = self.syntax.formula
        dpars = [dpar.name for dpar in self.family.dpars]
        predicted = [name for name in self.syntax.further if name not in besides]
        for name in (*predicted, *formula.fixed, *formula.equal):
            if name in self.syntax.nlpars and name in dpars:
                raise FormulaError(
                    f"{name!r} is a parameter of the {self.family.name} family, so a curve cannot name it. "
                    "Rename yours."
                )
            if name not in dpars and name not in self.syntax.nlpars:
                raise FormulaError(
                    f"{name!r} is not a parameter of the {self.family.name} family"
                    f"{', nor is it in the non-linear formula' if formula.nl else ''}. {suggestion(name, dpars)}"
                )
        for dpar in self.family.dpars:
            if dpar.uniform and dpar.name in self.syntax.further:
                raise FormulaError(
                    f"{dpar.name!r} is one number for all rows, so it takes no formula. To fix it, write "
                    f"bf(..., {dpar.name}=1); to share it, give the name of another such parameter in place of 1."
                )
        if formula.equal and not (self.family.components or any(dpar.uniform for dpar in self.family.dpars)):
            raise FormulaError(
                "Only a mixture's parameters, or those of nests or of a probit, can be set equal. "
                "Give a number, or a formula."
            )
        sharing = [dpar for dpar in self.family.dpars if dpar.main and dpar.name not in self.syntax.further]
        if formula.nl and len(sharing) > 1:
            raise FormulaError(
                f"{self.family.name} has several predictors here, so its formula cannot be non-linear. "
                "Give each its own with nlf()."
            )

    def _learn_dpar(self, dpar: Dpar, shared: Scope) -> None:
        """Enter a parameter among `fixed`, `predictors` or `scalars`."""
        syntax = self.syntax
        name = dpar.name
        if name in syntax.formula.fixed:
            self._fix(dpar, syntax.formula.fixed[name], shared.namer)
        elif dpar.fixed is not None and name not in syntax.further:
            self._fix(dpar, dpar.fixed, shared.namer)
        elif dpar.main or name in syntax.further:
            terms = syntax.further.get(name, syntax.main)
            self.predictors[name] = Predictor(terms, self._scope(dpar, terms, shared))
        else:
            default = self._default(dpar, "identity") if dpar.prior else ""
            self.scalars[name] = Parameter(
                dpar.stan + self.suffix,
                names=[shared.namer.claim(self._own(name))],
                slots=[Slot(name, resp=self.name, default=default, lower=dpar.lower, upper=dpar.upper)],
                section=FURTHER,
                scale=self._typical_value(dpar) or 1.0,
            )

    def _fix(self, dpar: Dpar, value: float, namer: Namer) -> None:
        refusal = f"{dpar.name!r} cannot be fixed at {value:g}."
        if dpar.main:
            raise FormulaError(f"{refusal} Write '{dpar.name} ~ 0' for a zero predictor.")
        if not dpar.lower <= value <= dpar.upper:
            raise FormulaError(f"{refusal} It lies from {dpar.lower:g} to {dpar.upper:g}.")
        self.fixed[dpar.name] = value
        self.constants[namer.claim(self._own(dpar.name))] = value

    def _typical_value(self, dpar: Dpar) -> float | None:
        """A value to start a parameter near: the response's spread if it has those units, or else the family's hint."""
        if dpar.prior != SCALED:
            return dpar.start
        if self.family.prior_link:
            return self.spread
        return float(np.std(self.y)) or 1.0

    def _mean_offset(self, terms: Terms, frame: pd.DataFrame) -> float:
        """The mean of a predictor's offsets, by which its intercept's default prior is shifted."""
        if not terms.terms:
            return 0.0
        offsets = Offset(terms, frame).values(frame)
        name = f"{self.name}: {terms.text()}"
        return float(remembered("mean offset", name, column_means, offsets, self.prior_counts))

    def _scope(self, dpar: Dpar, terms: Terms, shared: Scope) -> Scope:
        """The scope of a parameter's predictor, with its intercept's default prior and its rough centre and spread."""
        formula = self.syntax.formula
        centred = formula.centers.get(dpar.name, formula.center)
        if dpar.main and self._has_anchored_thresholds():
            centred = False
        scope = replace(
            shared,
            dpar=dpar,
            suffix=self.suffix if dpar.stan == "mu" else f"_{dpar.stan}{self.suffix}",
            intercept_prior=self._default(dpar, dpar.link),
            centred=centred,
            nlpars=self._named_in(terms),
        )
        if dpar.intercept_prior == SCALED:
            offset = self._mean_offset(sort_terms(terms)[Offset], shared.rows.frame)
            scope.intercept_prior = self.scale.prior(self.scale.location - offset * self.scale.informed)
            scope.centre = self.centre - offset
            scope.spread = self.spread
        elif start := self._typical_value(dpar):
            scope.centre = float(LINKS[dpar.link].forward(np.array(start)))
            if dpar.link == "identity":
                scope.spread = _NARROW_SPREAD * start
            elif np.isfinite(dpar.upper):
                scope.spread = _NARROW_SPREAD
        elif dpar.link == "identity" and np.isfinite(dpar.lower):
            # One above the lower limit, or else midway between the two.
            scope.centre = dpar.lower + min(1.0, (dpar.upper - dpar.lower) / 2)
            scope.spread = _NARROW_SPREAD
        return scope

    def _has_anchored_thresholds(self) -> bool:
        """Whether its thresholds differ by group or sum to zero, and so cannot absorb a shift of the predictors."""
        thres = self.additions.get("thres")
        by_group = thres is not None and "gr" in thres.nodes
        return by_group or getattr(self.family, "sum_to_zero", False)

    @property
    def all_predictors(self) -> list[Predictor]:
        return [*self.nlpars.values(), *self.predictors.values()]

    @property
    def covariance(self) -> SeriesCovariance | MatrixCovariance | None:
        """The term that correlates the family's own residuals, within series or over all rows, if any."""
        for term in (term for predictor in self.predictors.values() for term in predictor.terms):
            if isinstance(term, MatrixCovariance) or (isinstance(term, SeriesCovariance) and not term.latent):
                return term
        return None

    def pulled_as(self, name: str) -> str:
        """The parameter whose pulls, in the test for separation, bound the coefficients of this predictor."""
        return name

    def notes(self) -> dict[str, str]:
        """Labelled lines for the head of the summary, beside the family's."""
        return {}

    # Data

    def rows_in(self, rows: Rows) -> Rows:
        """Its own among the model's rows. A refit's rows are all its own."""
        return self.rows if rows is self.all_rows else rows

    def observed(self, frame: pd.DataFrame, restated: bool = True) -> pd.DataFrame:
        """The response's own values; by default, as the likelihood reads them."""
        if self.syntax.unobserved and not all(name in frame for name in self.syntax.response_columns):
            raise DataError(
                f"This needs observed values of {self.syntax.text!r}, and the priors were simulated without any. "
                "posterior_predict() gives the simulated responses."
            )
        columns = [variable.series(frame).array for _, variable in self.outcomes]
        observed = pd.DataFrame(dict(enumerate(columns)), index=frame.index)
        if restated:
            for addition in self.additions.values():
                observed = addition.restate(observed, frame)
        return observed.set_axis([label for label, _ in self.outcomes], axis=1)

    def known(self, frame: pd.DataFrame, likelihood: bool = True) -> dict[str, np.ndarray]:
        """The values of its additions. Predictions need fewer than the likelihood does."""
        known = self.family.known(frame)
        for addition in self.additions.values():
            if likelihood or not addition.likelihood_only:
                known |= addition.known(frame)
        return known

    def counts(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Its weights, if they are whole numbers."""
        weights = self.additions.get("weights")
        return weights.counts(frame) if isinstance(weights, Weights) else None

    def encoded(self, frame: pd.DataFrame) -> np.ndarray:
        """The checked response as the numbers that the family's density takes."""
        at_hand = all(name in frame for addition in self.additions.values() for name in addition.columns())
        return self._encode(frame, self.known(frame, likelihood=at_hand))

    # Stan

    @property
    def key(self) -> tuple[str, str]:
        return "likelihood", self.suffix

    @property
    def stan_size(self) -> str:
        """Stan's name for the number of its rows."""
        return f"N{self.suffix}" if "subset" in self.additions else "N"

    def _operands(self) -> dict[str, Operand]:
        predicted = {name: predictor.operand for name, predictor in self.predictors.items()}
        estimated = {name: Operand(name, parameter.stan) for name, parameter in self.scalars.items()}
        fixed = {name: Operand(name, repr(value)) for name, value in self.fixed.items()}
        return predicted | estimated | fixed

    def operands(self) -> list[Operand]:
        """Its distributional parameters as Stan sees them, in the family's order."""
        by_name = self._operands()
        return [by_name[dpar.name] for dpar in self.family.dpars]

    def data_fragment(self, build: Build) -> Fragment:
        """The response and its additions as Stan data, and the parameters that are one number."""
        frame = build.rows.frame
        family = self.family
        s = self.suffix
        known = self.known(frame)
        # What else Stan reads for each row.
        added: dict[str, np.ndarray] = {}
        for addition in self.additions.values():
            added |= addition.stan_data(known)
        added |= family.stan_data(known)
        if build.weights is not None:
            added["weights"] = build.weights
        Y = family.stan_response(self.encoded(frame))
        if self.latent:
            Y = np.nan_to_num(Y)
            if "log_lik" in build.generated and self.latent.gaps.any():
                added["seen"] = 1.0 - self.latent.gaps

        data: dict[str, Any] = {f"Y{s}": Y} | {name + s: values for name, values in added.items()}
        if family.categories:
            data[f"ncat{s}"] = len(family.categories)
        return Fragment(
            "response.stan.j2",
            context={"s": s, "family": family, "text": self.syntax.text, "Y": Y, "added": added},
            data=data,
            parameters=list(self.scalars.values()),
            parts={"wholes": self.wholes.fragments()},
            key=("response", s),
        )

    def fragment(self, build: Build) -> Fragment:
        """The textbook likelihood."""
        on_its_rows = replace(build, rows=self.rows_in(build.rows))
        likelihood = replace(self._likelihood(on_its_rows), size=self.stan_size)
        if not self.latent:
            return likelihood
        context = {**likelihood.context, "y": self.latent.stan}
        parts = {**likelihood.parts, "latent": self.latent.fragment()}
        return replace(likelihood, context=context, parts=parts)

    def _likelihood(self, build: Build) -> Fragment:
        s = self.suffix
        response = self.data_fragment(build)
        y = self.encoded(build.rows.frame)
        known = self.known(build.rows.frame)
        family = self.family.fragment()
        layout = self.family.stan_layout(y, known)
        family_context = {"s": s, "layout": layout, **family.context}
        parts: dict[str, Any] = {
            "response": response,
            "family": replace(family, context=family_context, data={**family.data, **layout}),
            "predictors": [predictor.fragment(build) for predictor in self.predictors.values()],
        }

        # Sets of rows that have statements of their own, such as the censored ones.
        subsets = observation.subsets(self.family, y, known)
        data: dict[str, Any] = {}
        for name, rows in subsets.items():
            data[f"N_{name}{s}"] = np.asarray(len(rows))
            data[f"rows_{name}{s}"] = rows
        added = [Operand(name, name + s, by_row=True) for name in response.context["added"]]
        context = {
            "s": s,
            "y": f"Y{s}",
            "dpars": [*self.operands(), *added],
            "integer": self.family.support.integer,
            "subsets": {name: len(rows) for name, rows in subsets.items()},
        }
        likelihood = Fragment(self.family.likelihood, context, data, parts=parts, key=self.key)
        if self.covariance:
            likelihood = self.covariance.likelihood(likelihood, build)
        return self.family.likelihood_fragment(likelihood, y, known)

    # NumPy

    def bind(self, request: Request, known: Known) -> Callable[[np.ndarray], Values]:
        """The family's parameters on the rows at any positions."""
        draws = request.draws
        shares: dict[str, Share] = {}
        for name, predictor in self.predictors.items():
            for channel, share in predictor.bind(request).items():
                shares[self.family.channel_key(name, channel) if channel else name] = share
        same_in_all_rows = {name: draws[parameter.names[0]] for name, parameter in self.scalars.items()}
        same_in_all_rows |= {name: np.full(len(draws), value) for name, value in self.fixed.items()}
        same_in_all_rows |= self.wholes.read(draws)
        links = {name: predictor.scope.dpar.link for name, predictor in self.predictors.items()}

        def values(rows: np.ndarray) -> Values:
            arrays = {name: share(rows) for name, share in shares.items()}
            arrays |= {name: column[rows, None] for name, column in known.items()}
            return Values(same_in_all_rows | arrays, links, (len(rows), len(draws)))

        if self.covariance and request.autocorrelation:
            return self.covariance.bind_series(request, values)
        return values
