"""One response: its family, additions and predictors, learned from the data."""

from collections.abc import Callable, Mapping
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
from stanreg.terms.nonlinear import curve_names
from stanreg.terms.offset import Offset
from stanreg.terms.predictor import Predictor
from stanreg.terms.scope import Build, Request, Rows, Scope
from stanreg.terms.series_covariance import SeriesCovariance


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
        #: `name` and `suffix` are empty unless the model has several responses.
        self.syntax, self.name, self.suffix = syntax, name, suffix
        self.additions, self.family, self.knots = syntax.additions, syntax.family, knots or {}
        #: The model's rows; those that its `subset()` keeps; and their positions among the model's.
        self.all_rows, self.rows, self.positions = rows, rows, np.arange(len(rows))
        if isinstance(subset := self.additions.get("subset"), Subset):
            self.positions = np.flatnonzero(subset.mask(rows.frame))
            if not len(self.positions):
                raise DataError(f"subset() leaves no complete row for {syntax.text!r}. Check its condition.")
            self.rows = Rows(rows.frame.iloc[self.positions])
        with learning_apart(name if subset else ""):
            self._learn(self.rows, namer, data2, prior_only)

    def _learn(self, rows: Rows, namer: Namer, data2: Mapping[str, Any], prior_only: bool) -> None:
        syntax, name, suffix, frame = self.syntax, self.name, self.suffix, rows.frame
        self.outcomes = [(label, Variable.learn(node, frame)) for label, node in syntax.outcomes]
        for addition in self.additions.values():
            addition.learn(frame)
        self.family = syntax.family.learn(self.observed(frame), self.known(frame))
        known = self.known(frame)
        self.y = self.family.encode(self.observed(frame), known)
        self.family.check(self.y, frame)
        self._check_additions(self.y, frame, known)
        self.latent: LatentResponse | None = None
        if "mi" in self.additions:
            if (gaps := np.isnan(self.y)).all():
                raise DataError(
                    f"{syntax.text!r} is missing in every row, so nothing can be learned about it."
                )
            self.latent = LatentResponse(self, self.y, prior_only)
            self.y, known = self.y[~gaps], {key: values[~gaps] for key, values in known.items()}
        #: Numbers that priors may name; each of several responses has its own.
        self.prior_numbers = {self._own(key): value for key, value in self.family.prior_numbers().items()}
        #: How often each row counts in the default priors and in centring; None for once.
        self.prior_counts = self._prior_counts(frame)
        if syntax.unobserved:
            refuse_learned_numbers(syntax, list(self.prior_numbers))
        self.scale = self._scale()
        self.centre, self.spread = self.family.typical(self.y, known)
        self._check_names()

        self.predictors: dict[str, Predictor] = {}
        self.nlpars: dict[str, Predictor] = {}
        self.scalars: dict[str, Parameter] = {}
        self.fixed: dict[str, float] = {}
        #: Fixed parameters appear in the draws, as in brms.
        self.constants: dict[str, float] = {}
        shared = Scope(
            rows, namer, self.family, self.additions, self.y, data2, self.family.dpars[0], name, "", suffix,
            self.scale.prior(), "", self, knots=self.knots,
        )  # fmt: skip
        for k, nlpar in enumerate(syntax.nlpars, 1):
            terms, centred = syntax.further[nlpar], syntax.formula.centers.get(nlpar, False)
            scope = replace(shared, nlpar=nlpar, suffix=f"_nl{k}{suffix}", centred=centred)
            self.nlpars[nlpar] = Predictor(terms, replace(scope, nlpars=self._named_in(terms)))
        self._learn_dpars(shared)
        self.family.learn_design(lambda: self.predictors["mu"].population.matrix(rows), known)
        self.wholes = Wholes(self.family.wholes(), name, suffix, namer)

    def _learn_dpars(self, shared: Scope) -> None:
        for dpar in self.family.dpars:
            self._learn_dpar(dpar, shared)

    def _named_in(self, terms: Terms) -> dict[str, Predictor]:
        """The parameters that a curve names."""
        return {name: one for name, one in self.nlpars.items() if name in curve_names(terms)}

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
        return "_".join(filter(None, [name, self.name]))

    def _check_additions(self, y: np.ndarray, frame: pd.DataFrame, known: Known) -> None:
        for name, addition in self.additions.items():
            if name in known or not addition.likelihood_only:
                addition.check(self.observed(frame).iloc[:, 0], y, known)

    def _default(self, dpar: Dpar, link: str) -> str:
        """brms's default prior for a parameter other than `mu`, or for its intercept."""
        if dpar.prior == SCALED:
            return self._scale(link).prior()
        text = dpar.prior if link == "identity" and dpar.prior else dpar.intercept_prior
        for key in self.family.prior_numbers():
            text = text.replace(key, self._own(key))
        return text

    def _check_names(self) -> None:
        formula, dpars = self.syntax.formula, [dpar.name for dpar in self.family.dpars]
        for name in (*self.syntax.further, *formula.fixed, *formula.equal):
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
                raise FormulaError(f"{dpar.name!r} is one number for all rows. Leave its formula out.")
        if formula.equal and not self.family.components:
            raise FormulaError("Only a mixture's parameters can be set equal. Give a number, or a formula.")
        sharing = [dpar for dpar in self.family.dpars if dpar.main and dpar.name not in self.syntax.further]
        if formula.nl and len(sharing) > 1:
            raise FormulaError(
                f"{self.family.name} has several predictors here, so its formula cannot be non-linear. "
                "Give each its own with nlf()."
            )

    def _learn_dpar(self, dpar: Dpar, shared: Scope) -> None:
        syntax, name = self.syntax, dpar.name
        value = syntax.formula.fixed.get(name, None if name in syntax.further else dpar.fixed)
        if value is None and (dpar.main or name in syntax.further):
            terms = syntax.further.get(name, syntax.main)
            self.predictors[name] = Predictor(terms, self._scope(dpar, terms, shared))
            return
        public = shared.namer.claim(self._own(name))
        if value is not None:
            if dpar.main or not dpar.lower <= value <= dpar.upper:
                bounds = f"It lies from {dpar.lower:g} to {dpar.upper:g}."
                mend = f"Write '{name} ~ 0' for a zero predictor." if dpar.main else bounds
                raise FormulaError(f"{name!r} cannot be fixed at {value:g}. {mend}")
            self.fixed[name] = self.constants[public] = value
            return
        scaled = dpar.prior == SCALED
        default = dpar.prior and self._default(dpar, "identity")
        self.scalars[name] = Parameter(
            dpar.stan + self.suffix,
            names=[public],
            slots=[Slot(name, resp=self.name, default=default, lower=dpar.lower, upper=dpar.upper)],
            section=FURTHER,
            scale=self._units() if scaled else dpar.start or 1.0,
        )

    def _units(self) -> float:
        """The size of a parameter that is in the response's units."""
        return self.spread if self.family.prior_link else float(np.std(self.y)) or 1.0

    def _mean_offset(self, terms: Terms, frame: pd.DataFrame) -> float:
        """The mean of a predictor's offsets, by which its intercept's default prior is shifted."""
        if not terms.terms:
            return 0.0
        offsets = Offset(terms, frame).values(frame)
        name = f"{self.name}: {terms.text()}"
        return float(remembered("mean offset", name, column_means, offsets, self.prior_counts))

    def _scope(self, dpar: Dpar, terms: Terms, shared: Scope) -> Scope:
        thres, formula = self.additions.get("thres"), self.syntax.formula
        # Such thresholds cannot absorb a shift of the predictors.
        anchored = (thres and "gr" in thres.nodes) or getattr(self.family, "sum_to_zero", False)
        scope = replace(
            shared,
            dpar=dpar,
            suffix=("" if dpar.stan == "mu" else f"_{dpar.stan}") + self.suffix,
            intercept_prior=self._default(dpar, dpar.link),
            centred=formula.centers.get(dpar.name, formula.center) and not (dpar.main and anchored),
            nlpars=self._named_in(terms),
        )
        if dpar.intercept_prior == SCALED:
            offset = self._mean_offset(sort_terms(terms)[Offset], shared.rows.frame)
            scope.intercept_prior = self.scale.prior(self.scale.location - offset * self.scale.informed)
            scope.centre, scope.spread = self.centre - offset, self.spread
        elif start := (self._units() if dpar.prior == SCALED else dpar.start):
            scope.centre = float(LINKS[dpar.link].forward(np.array(start)))
            # Chains must start above zero, and below any upper limit.
            narrow = 0.1 if dpar.link == "identity" or np.isfinite(dpar.upper) else 1.0
            scope.spread = narrow * (start if dpar.link == "identity" else 1.0)
        elif dpar.link == "identity" and np.isfinite(dpar.lower):
            scope.centre, scope.spread = dpar.lower + min(1.0, (dpar.upper - dpar.lower) / 2), 0.1
        return scope

    @property
    def all_predictors(self) -> list[Predictor]:
        return [*self.nlpars.values(), *self.predictors.values()]

    @property
    def covariance(self) -> SeriesCovariance | None:
        """The term that correlates the family's own residuals within series, if any."""
        terms = (term for one in self.predictors.values() for term in one.terms_of(SeriesCovariance))
        return next((term for term in terms if not term.latent), None)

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
        for addition in self.additions.values() if restated else ():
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
        at_hand = all(name in frame for addition in self.additions.values() for name in addition.columns())
        known = self.known(frame, likelihood=at_hand)
        y = self.family.encode(self.observed(frame), known)
        self.family.check(y, frame)
        self._check_additions(y, frame, known)
        return y

    # Stan

    @property
    def key(self) -> tuple[str, str]:
        return "likelihood", self.suffix

    @property
    def stan_size(self) -> str:
        """Stan's name for the number of its rows."""
        return f"N{self.suffix}" if "subset" in self.additions else "N"

    def _operands(self) -> dict[str, Operand]:
        found = {name: predictor.operand for name, predictor in self.predictors.items()}
        found |= {name: Operand(name, parameter.stan) for name, parameter in self.scalars.items()}
        return found | {name: Operand(name, repr(value)) for name, value in self.fixed.items()}

    def operands(self) -> list[Operand]:
        """Its distributional parameters as Stan sees them, in the family's order."""
        found = self._operands()
        return [found[dpar.name] for dpar in self.family.dpars]

    def data_fragment(self, build: Build) -> Fragment:
        """The response and its additions as Stan data, and the parameters that are one number."""
        frame, s, family = build.rows.frame, self.suffix, self.family
        known = self.known(frame)
        added = {k: v for addition in self.additions.values() for k, v in addition.stan_data(known).items()}
        added |= family.stan_data(known) | ({} if build.weights is None else {"weights": build.weights})
        Y = family.stan_response(self.encoded(frame))
        if self.latent:
            Y = np.nan_to_num(Y)
            if "log_lik" in build.generated and self.latent.gaps.any():
                added["seen"] = 1.0 - self.latent.gaps
        context = {"s": s, "family": family, "text": self.syntax.text, "Y": Y, "added": added}
        data: dict[str, Any] = {f"Y{s}": Y} | {name + s: values for name, values in added.items()}
        data |= {f"ncat{s}": len(family.categories)} if family.categories else {}
        parts = {"wholes": self.wholes.fragments()}
        return Fragment(
            "response.stan.j2", context, data, list(self.scalars.values()), parts, ("response", s)
        )

    def fragment(self, build: Build) -> Fragment:
        """The textbook likelihood."""
        own = replace(self._likelihood(replace(build, rows=self.rows_in(build.rows))), size=self.stan_size)
        if not self.latent:
            return own
        context = {**own.context, "y": self.latent.stan}
        parts = {**own.parts, "latent": self.latent.fragment()}
        return replace(own, context=context, parts=parts)

    def _likelihood(self, build: Build) -> Fragment:
        response = self.data_fragment(build)
        added = [Operand(name, name + self.suffix, by_row=True) for name in response.context["added"]]
        family, frame = self.family.fragment(), build.rows.frame
        y, known = self.encoded(frame), self.known(frame)
        family = replace(family, data={**family.data, **self.family.stan_layout(y, known)})
        parts: dict[str, Any] = {
            "response": response,
            "family": replace(family, context={"s": self.suffix, **family.context}),
            "predictors": [predictor.fragment(build) for predictor in self.predictors.values()],
        }
        context = {
            "s": self.suffix,
            "y": f"Y{self.suffix}",
            "dpars": [*self.operands(), *added],
            "integer": self.family.support.integer,
        }
        data: dict[str, Any] = {}
        subsets = observation.subsets(self.family, y, known)
        for name, rows in subsets.items():
            data |= {f"N_{name}{self.suffix}": np.asarray(len(rows)), f"rows_{name}{self.suffix}": rows}
        sizes = {"subsets": {name: len(rows) for name, rows in subsets.items()}}
        usual = Fragment(self.family.likelihood, context | sizes, data, parts=parts, key=self.key)
        usual = self.covariance.likelihood(usual, build) if self.covariance else usual
        return self.family.likelihood_fragment(usual, y, known)

    # NumPy

    def bind(self, request: Request, known: Known) -> Callable[[np.ndarray], Values]:
        """The family's parameters on the rows at any positions."""
        draws = request.draws
        shares: dict[str, Share] = {}
        for name, predictor in self.predictors.items():
            for channel, share in predictor.bind(request).items():
                shares[self.family.channel_key(name, channel) if channel else name] = share
        steady = {name: draws[parameter.names[0]] for name, parameter in self.scalars.items()}
        steady |= {name: np.full(len(draws), value) for name, value in self.fixed.items()}
        steady |= self.wholes.read(draws)
        links = {name: predictor.scope.dpar.link for name, predictor in self.predictors.items()}

        def values(rows: np.ndarray) -> Values:
            arrays = {name: share(rows) for name, share in shares.items()}
            arrays |= {name: column[rows, None] for name, column in known.items()}
            return Values(steady | arrays, links, (len(rows), len(draws)))

        if self.covariance and request.autocorrelation:
            return self.covariance.bind_series(request, values)
        return values
