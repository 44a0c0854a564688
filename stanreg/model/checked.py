"""The checked model: everything that is known before sampling."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.arguments import keywords
from stanreg.core.errors import ArgumentError, DataError, FamilyError, PriorError, choose, suggestion, warn
from stanreg.core.learned import learned_so_far, learning
from stanreg.core.parameter import Namer, Parameter, Slot
from stanreg.design.keys import with_key
from stanreg.design.matrix_predictors import with_fitted_labels, with_matrices
from stanreg.design.reading import Reading, reading
from stanreg.design.table import as_frame, drop_missing, missing_cells, narrow_columns, select
from stanreg.families.additions.base import REMAINING_COUNTS, Weights
from stanreg.families.additions.design import Design
from stanreg.families.base import Family
from stanreg.formula.bf import Formula, Formulas
from stanreg.model.classes import Classes
from stanreg.model.counts import row_counts
from stanreg.model.joint_priors import JOINT_PRIORS, JointPrior, joint_priors
from stanreg.model.latent import LatentValues
from stanreg.model.likelihood import Correlated, joint_likelihood
from stanreg.model.mixture import MixtureResponse
from stanreg.model.propriety import check_propriety
from stanreg.model.response import Response
from stanreg.model.stand_ins import stand_ins, without_response
from stanreg.model.stanvar import Stanvar, as_stanvars, scalar_names, words
from stanreg.model.survey import check_survey, design_of, refuse_survey, survey_weights
from stanreg.model.symmetry import anchored
from stanreg.model.syntax import (
    ResponseSyntax,
    excused_cells,
    numbered_alternatives,
    one_for_each_response,
    right_sides,
)
from stanreg.model.tastes.response import TasteResponse, needs_tastes
from stanreg.priors.distributions import Vocabulary
from stanreg.priors.matching import Assigned, assign
from stanreg.priors.prior import Prior, as_priors
from stanreg.terms.base import Term, kinds
from stanreg.terms.group import Group
from stanreg.terms.predictor import Kind, Predictor
from stanreg.terms.scope import Rows
from stanreg.terms.smooth import Smooth, as_knots, check_knots_used

FormulaLike = str | Formula | Formulas
FamilyLike = str | Family | type[Family] | Sequence[str | Family | type[Family]]
PriorLike = Prior | Sequence[Prior] | None
StanvarLike = Stanvar | Sequence[Stanvar] | None


class CheckedModel:
    """Responses and terms learned from the data, with a prior for every parameter."""

    @learning()
    def __init__(
        self,
        formula: FormulaLike,
        data: Any,
        family: Any = "gaussian",
        *,
        prior: Any = None,
        stanvars: Any = None,
        knots: Mapping[str, Any] | None = None,
        sample_prior: str | bool = "no",
        reformulate: bool = True,
        data2: Mapping[str, Any] | None = None,
        drop_unused_levels: bool = True,
    ) -> None:
        #: Levels, centres, knots and bases, as a saved fit stores them.
        self.learned = learned_so_far()
        self.knots = as_knots(knots)
        self.formula = one_for_each_response(formula)
        self.priors = as_priors(prior)
        self.stanvars = as_stanvars(stanvars)
        self.data2 = dict(data2 or {})
        if isinstance(sample_prior, bool):
            sample_prior = "yes" if sample_prior else "no"
        choose("sample_prior", sample_prior, ("no", "yes", "only"))
        choose("reformulate", reformulate, (True, False))
        choose("drop_unused_levels", drop_unused_levels, (True, False))
        self.sample_prior = sample_prior
        self.reformulate = reformulate
        self.drop_unused_levels = drop_unused_levels

        self._read_data(with_matrices(as_frame(data), right_sides(self.formula), self.data2), family)
        # Learning needs a response, so those that stand in for one are among the rows for that long.
        observed = self.rows.frame
        if self.stand_ins:
            self.rows.frame = observed.assign(**self.stand_ins)
        self._learn_responses()
        self.rows.frame = observed
        self._assign_priors()

        own_code = bool(self.stanvars or self.joint_priors)
        mixtures = [response for response in self.responses if isinstance(response, MixtureResponse)]
        #: The symmetry of each mixture.
        self.classes = [Classes(mixture, self.assigned, own_code) for mixture in mixtures]
        #: The reformulations that a refit keeps from its parent; None to choose them from the data.
        self.inherited: tuple[str, ...] | None = None

    def _read_data(self, frame: pd.DataFrame, family: Any) -> None:
        """Parse the formulas, and keep the columns that they name in the rows that are complete."""
        pairs = zip(self.formula.responses, self._families(family), strict=True)
        syntaxes = [ResponseSyntax(formula, its_family, frame) for formula, its_family in pairs]
        self._syntaxes = syntaxes
        #: The column whose rows form one observation, if not each row alone.
        self.unit = next(filter(None, (syntax.family.unit for syntax in syntaxes)), None)
        #: The column whose rows share a latent class. They then form one observation, in place of a unit's.
        self.cluster = next(filter(None, (syntax.family.cluster for syntax in syntaxes)), None)

        frame = with_key(frame, syntaxes[0].family.unit_keys)

        unobserved = without_response(syntaxes, frame) if self.sample_prior == "only" else []
        absent = {name for syntax in unobserved for name in syntax.response_columns}
        columns = [name for syntax in syntaxes for name in syntax.columns if name not in absent]
        for name in columns:
            if name in self.data2 and name not in frame.columns:
                raise DataError(
                    f"data2[{name!r}] can be a term, or a factor of an interaction, but not part of an expression. "
                    "Transform it beforehand, or put its columns in the data."
                )
        self.rows = Rows(self._complete(select(frame, columns)))
        #: Valid values for the responses that a simulation from the priors lacks. Only Stan's data hold them.
        self.stand_ins: dict[str, Any] = {}
        for syntax in unobserved:
            self.stand_ins |= stand_ins(syntax, self.rows.frame, frame)
            syntax.unobserved = True
        self._narrow = narrow_columns(frame)
        #: The caller's table, not copied, for columns that `update` or `kfold` name later. It is never saved.
        self._source: pd.DataFrame | None = frame
        #: The used columns in the data's own order, which is that of a `.` in a formula.
        self.column_order = [name for name in frame.columns if name in self.rows.frame.columns]

    def keyed(self, data: Any) -> pd.DataFrame:
        """A user's table as a frame, with the column `unit` if several columns name a choice situation."""
        frame = with_fitted_labels(as_frame(data), self.rows.frame, self.data2)
        return with_key(frame, self._syntaxes[0].family.unit_keys)

    def _learn_responses(self) -> None:
        """Learn each response with its terms, and then what joins them."""
        namer = Namer()
        prior_only = self.sample_prior == "only"
        names = self._response_names(self._syntaxes)
        self.responses: list[Response] = []
        labels = numbered_alternatives(self._syntaxes, self.rows.frame)
        with reading(Reading(self.data2, not self.drop_unused_levels, self._narrow, labels)):
            for number, (syntax, name) in enumerate(zip(self._syntaxes, names, strict=True), 1):
                classes = {prior.class_ for prior in self.priors if prior.resp in ("", name)}
                syntax.family = syntax.family.given_priors(classes)
                response_class = MixtureResponse if syntax.family.components else Response
                if needs_tastes(syntax):
                    response_class = TasteResponse
                suffix = f"_y{number}" if len(names) > 1 else ""
                response = response_class(
                    syntax, self.rows, namer, self.data2, name, suffix, prior_only, self.knots
                )
                self.responses.append(response)
        for kind in kinds():
            kind.connect([term for term in self.terms if type(term) is kind])
        check_knots_used(self.knots, self.terms_of(Smooth))
        self.latent = LatentValues(self.responses, namer)
        self.likelihood = joint_likelihood(self.responses, self.formula.rescor, namer)

    def _assign_priors(self) -> None:
        self.joint_priors: list[JointPrior] = []
        #: The model that has the priors and that Stan samples, if this one only restates its draws.
        self.original: Any = self._original()
        if self.original:
            self.assigned: dict[Slot, Assigned] = self.original.assigned
            return
        vocabulary = self._vocabulary()
        stated = assign(self.parameters, self.priors, vocabulary)
        self.assigned = anchored(self.responses, stated, vocabulary)
        self.joint_priors = joint_priors(self.responses, self.assigned)

    @classmethod
    def unchecked(cls, *arguments: Any, **options: Any) -> Self:
        """A model of this class, without the test for an improper posterior that `Model(...)` adds."""
        model = cls.__new__(cls)
        CheckedModel.__init__(model, *arguments, **options)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None}

    def _check_weights(self) -> None:
        for response in self.responses:
            if isinstance(weights := response.additions.get("weights"), Weights):
                weights.refuse_raw(response.rows.frame)
        if design := self.design:
            if self.latent or self.latent.subsets:
                refuse_survey("mi(), me() or subset(). Impute with brm_multiple, or give rows a weight of 0")
            if self.joint_priors:
                refuse_survey("a shrinkage prior. Use normal priors")
            check_survey(design, self.responses, self.terms, self.stanvars)

    @property
    def is_survey(self) -> bool:
        return any(map(survey_weights, self.responses))

    @property
    def design(self) -> Design | None:
        """The strata and clusters of its rows, if it has `weights(survey=TRUE)`."""
        weights = next(filter(None, map(survey_weights, self.responses)), None)
        return design_of(weights, self.rows.frame, self.unit) if weights else None

    def _check_posterior(self) -> None:
        responses = (self.original or self).responses
        check_propriety(responses, self.rows, self.assigned, self.sample_prior == "only")

    def _original(self) -> Self | None:
        family = next(filter(None, (response.family.original for response in self.responses)), None)
        if family is None:
            return None
        self.check_relevellable()
        return self.with_family(family)

    def check_relevellable(self) -> None:
        """Refuse a model in which the difference of two categories' predictors is not of the same form."""
        response = self.responses[0]
        main = {
            name: predictor for name, predictor in response.predictors.items() if predictor.scope.dpar.main
        }
        if len(self.responses) > 1:
            cause = "it has several responses"
        elif response.syntax.nlpars or set(main) & set(response.syntax.further):
            cause = "a category has a formula of its own or a non-linear one"
        elif any(len(predictor.terms) > 1 + len(predictor.terms_of(Group)) for predictor in main.values()):
            cause = "it has an offset or a special term"
        else:
            return
        if any(response.family.symmetric for response in self.responses):
            raise FamilyError(
                f"refcat='sum' does not suit this model, since {cause}. Name a reference category, or treat "
                "all alike with refcat=pandas.NA and proper priors."
            )
        raise FamilyError(
            f"Another reference category would make this another model, since {cause}. Refit it with refcat=."
        )

    def with_family(self, family: Any) -> Self:
        """A model of one response, with what it has learned, under another reference category."""
        return self._rebuilt(replace(self.formula.responses[0], family=None), self.rows.frame, family)

    def rebuilt_on(self, frame: pd.DataFrame) -> Self:
        """The model, with what it has learned, built again on other rows."""
        return self._rebuilt(self.formula, frame, [response.syntax.family for response in self.responses])

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that it was made with, other than `prior`."""
        return {name: getattr(self, name) for name in keywords(CheckedModel) if name != "prior"}

    def _rebuilt(self, formula: FormulaLike, frame: pd.DataFrame, family: Any) -> Self:
        with learning(self.learned):
            other = self.unchecked(formula, self.as_given(frame), family, prior=self.priors, **self.options)
        other._source = self._source
        return other

    def _families(self, family: Any) -> list[Any]:
        count = len(self.formula.responses)
        if not isinstance(family, list | tuple):
            return [family] * count
        if len(family) != count:
            raise FamilyError(f"There are {len(family)} families for {count} responses. Give one for each.")
        return list(family)

    def _complete(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows without a missing value that matters. A gap in one row spoils its whole observation."""
        excused = excused_cells(self._syntaxes, frame)
        complete = drop_missing(frame, excused)
        if not self.unit or len(complete) == len(frame):
            return complete
        spoiled = self._incomplete_rows(frame, excused)
        if spoiled.all():
            raise DataError(f"Every {self.unit} has a missing value. Fill them in, or leave a column out.")
        if others := len(complete) - (~spoiled).sum():
            warn(f"Dropped {others} more rows, since a missing value spoils its whole {self.unit}.")
        return select(frame.loc[~spoiled], frame.columns, checks=False)

    def _incomplete_rows(self, frame: pd.DataFrame, excused: dict[str, np.ndarray]) -> np.ndarray:
        """A mask of the rows of those observations that lack a value which is not excused."""
        gaps = missing_cells(frame, excused).any(axis=1).to_numpy()
        if not self.unit:
            return gaps
        return frame[self.unit].isin(frame.loc[gaps, self.unit]).to_numpy()

    def _response_names(self, syntaxes: list[ResponseSyntax]) -> list[str]:
        if len(syntaxes) == 1:
            return [""]
        if self.unit or self.cluster:
            kind = "choice" if self.unit else "latent class"
            raise FamilyError(f"A {kind} model cannot be one of several responses. Fit it alone.")
        if len({syntax.text for syntax in syntaxes}) < len(syntaxes):
            raise ArgumentError("A multivariate model has the same response twice. Keep one.")
        namer = Namer()
        return [namer.claim("".join(filter(str.isalnum, syntax.text)) or "y") for syntax in syntaxes]

    def _vocabulary(self) -> Vocabulary:
        """The names that priors may use."""
        numbers = {
            name: value for response in self.responses for name, value in response.prior_numbers.items()
        }
        users_words = words(self.stanvars)
        densities = [word.removesuffix("_lpdf") for word in users_words if word.endswith("_lpdf")]
        sampled = {parameter.stan for parameter in self.parameters if not parameter.derived}
        data = {stanvar.name: stanvar.x for stanvar in self.stanvars if stanvar.x is not None}
        scalars = {parameter.stan for parameter in self.parameters if not parameter.dims}
        scalars |= scalar_names(self.stanvars)
        return Vocabulary(numbers, users_words | sampled, densities, JOINT_PRIORS, data, scalars)

    @property
    def data(self) -> pd.DataFrame:
        """The rows and columns that the model uses."""
        return self.rows.frame.copy()

    def as_given(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The used columns in the caller's order and precision, from which the same model is built."""
        narrow = {name: kind for name, kind in self._narrow.items() if name in self.column_order}
        return frame[self.column_order].astype(narrow)

    def all_columns(self) -> pd.DataFrame:
        """The rows that the model uses, with the caller's other columns too if they are still at hand."""
        used = self.rows.frame[self.column_order]
        source = self._source
        if source is not None and len(source) > len(used):
            read = select(source, self.column_order, checks=False)
            gaps = missing_cells(read, excused_cells(self._syntaxes, read)).any(axis=1).to_numpy()
            dropped = source[self.unit].isin(source[self.unit][gaps]).to_numpy() if self.unit else gaps
            source = source[~dropped]
        if source is None or not source.index.equals(used.index):
            return used
        whole = source.copy(deep=False)
        for name, values in used.items():
            whole[name] = values
        return whole

    @property
    def predictors(self) -> list[Predictor]:
        return [predictor for response in self.responses for predictor in response.all_predictors]

    @property
    def terms(self) -> list[Term]:
        return [term for predictor in self.predictors for term in predictor.terms]

    def terms_of(self, kind: type[Kind]) -> list[Kind]:
        return [term for predictor in self.predictors for term in predictor.terms_of(kind)]

    @property
    def parameters(self) -> list[Parameter]:
        """Every parameter, in the order of the draws."""
        parameters = [parameter for term in self.terms for parameter in term.parameters]
        parameters += [parameter for response in self.responses for parameter in response.scalars.values()]
        parameters += [parameter for response in self.responses for parameter in response.wholes.parameters]
        parameters += [*self.likelihood.parameters, *self.latent.parameters]
        parameters += [parameter for prior in self.joint_priors for parameter in prior.parameters]
        return sorted(dict.fromkeys(parameters), key=lambda parameter: parameter.section.rank)

    @property
    def observation_count(self) -> int:
        """The number of rows or, in a choice model, of situations."""
        return int(self.rows.frame[self.unit].nunique()) if self.unit else len(self.rows)

    @property
    def has_joint_prior(self) -> bool:
        """Whether `horseshoe()` or `R2D2()` declares some predictor's coefficients."""
        return bool(self.joint_priors)

    @property
    def constants(self) -> dict[str, float]:
        """Distributional parameters that are fixed, by public name."""
        return {name: value for response in self.responses for name, value in response.constants.items()}

    def response(self, resp: str | None = None) -> Response:
        """The response of that name, or the only one."""
        if resp is None and len(self.responses) == 1:
            return self.responses[0]
        by_name = {
            name: response
            for response in self.responses
            for name in (response.syntax.text, response.name)
            if name
        }
        if resp is None:
            raise ArgumentError(f"This needs one response, given as resp=. {suggestion('', by_name)}")
        if resp not in by_name:
            raise ArgumentError(f"{resp!r} is not a response. {suggestion(resp, by_name)}")
        return by_name[resp]

    def separately(self) -> list[str | None]:
        """The values of `resp` that cover the model: each response if they have rows of their own, else None."""
        if self.latent.subsets:
            return [response.name or None for response in self.responses]
        return [None]

    def left_out(self, response: Response) -> str | None:
        """The `resp` that is left out to check a response: None, for its whole row, wherever that can be scored."""
        if self.latent.subsets or self.unscorable(self.responses):
            return response.name or None
        return None

    def unscorable(self, responses: Sequence[Response]) -> str:
        """Why these responses have no log likelihood by row; "" if they have one."""
        return self.latent.unscorable(responses, isinstance(self.likelihood, Correlated))

    def counts(self, frame: pd.DataFrame | None = None, resp: Response | None = None) -> np.ndarray | None:
        """How many observations each row of `frame` stands for; by default, each of the model's own rows.

        None unless the model was fitted to a table of counts, and `frame` is one too.
        """
        shared = isinstance(self.likelihood, Correlated)
        responses = self.responses if resp is None or shared else [resp]
        fitted = row_counts(responses, self.rows.frame, shared)
        # A row with one place in a time series, or with latent values of its own, cannot be repeated.
        if fitted is None or self.latent or any(term.serial for term in self.terms):
            return None
        return fitted if frame is None else row_counts(responses, frame, shared)

    def on_rows(
        self,
        positions: np.ndarray,
        inherited: tuple[str, ...],
        check: bool = True,
        counts: np.ndarray | None = None,
    ) -> Self:
        """The same model, with its levels, bases and priors, on some of its rows, perhaps with other counts."""
        frame = self.rows.frame.iloc[positions]
        if counts is not None:
            frame = frame.assign(**{REMAINING_COUNTS: counts})
        if self.latent:  # Its latent values belong to its rows.
            part = self.rebuilt_on(frame)
        else:
            part = copy.copy(self)
            part.rows = Rows(frame)
        part.inherited = inherited
        part.original = self.original and self.original.on_rows(positions, inherited, check, counts)
        try:
            if check:
                part._check_posterior()
        except PriorError as error:
            raise type(error)(f"With some rows held out: {error}") from None
        return part
