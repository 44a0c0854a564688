"""Population-level effects: the intercept and the ordinary columns of a formula."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from stanreg.core.errors import FormulaError
from stanreg.core.fragment import Fragment
from stanreg.core.learned import remembered
from stanreg.core.parameter import INTERCEPTS, SLOPES, Parameter, side_by_side
from stanreg.design.table import INTERCEPT
from stanreg.formula.algebra import Terms
from stanreg.terms.base import Effects, Share, Term, column_means, slopes_parameter, spread_of
from stanreg.terms.scope import Build, Request, Rows, Scope
from stanreg.terms.traits import cancelling_columns


def _spans_constant(X: np.ndarray) -> bool:
    """Whether some combination of the columns is an intercept."""
    if not X.size:
        return False
    scaled = X / spread_of(X, centred=False)
    ones = np.ones(len(X))
    return np.allclose(scaled @ np.linalg.lstsq(scaled, ones, rcond=None)[0], ones, rtol=0, atol=1e-9)


def _refuse_constant(X: np.ndarray, name: str) -> None:
    """A parameter that the data fix only up to a factor needs a reference: its columns must not sum to one."""
    if _spans_constant(X):
        raise FormulaError(
            f"The columns of {name!r} add up to an intercept, which the thresholds leave unidentified. Leave out "
            "a reference cell: write 0 + a * b for 0 + a:b, or drop one dummy. bf(cmc=True) keeps every column."
        )


class Population(Term):
    """As in brms, the intercept's prior stands at the means of the columns, and `b_Intercept` is derived."""

    order = 0

    def __init__(self, claimed: Terms, scope: Scope) -> None:
        self.scope = scope
        own_intercept = scope.intercept == "own"
        self.design = scope.design(claimed if own_intercept else replace(claimed, intercept=True))
        has_intercept = claimed.intercept and own_intercept and scope.centred
        #: Columns that a choice model leaves out, since they are the same for all alternatives.
        self.cancelled: list[str] = []
        if scope.intercept == "none" and scope.family.unit and claimed.terms:
            arguments = claimed, self.design, scope.rows, scope.family.unit
            self.cancelled = remembered("cancelled columns", scope.prefix, cancelling_columns, *arguments)
        first, columns = int(has_intercept or not own_intercept), self.design.columns
        #: The design's columns that `b` multiplies: their places, and their names.
        self.places = [k for k in range(first, len(columns)) if columns[k] not in self.cancelled]
        self.coefs = [columns[k] for k in self.places]
        self.centred = has_intercept or (scope.intercept == "thresholds" and scope.centred)
        X = self.matrix(scope.rows)
        if not (claimed.cmc or claimed.intercept or scope.dpar.main or INTERCEPT in self.design.columns):
            _refuse_constant(X, scope.dpar.name)
        self.means = np.zeros(X.shape[1])
        if self.centred:
            self.means = remembered("means", scope.prefix, column_means, X, scope.response.prior_counts)

        s, coefs = scope.suffix, self.coefs
        self.intercept = self.public_intercept = None
        if has_intercept:
            slot = scope.slot("Intercept", default=scope.intercept_prior)
            comment = "intercept at the predictors' means"
            self.intercept = Parameter(
                f"Intercept{s}", slots=[slot], comment=comment, centre=scope.centre, scale=scope.spread
            )
            names = [scope.name("b", "Intercept")]
            self.public_intercept = Parameter(
                f"b{s}_Intercept", names=names, labels=[names[0][2:]], section=INTERCEPTS, derived=True
            )
        centre = np.array([scope.centre * (coef == "Intercept") for coef in coefs])
        scale = scope.spread / spread_of(X, self.centred, scope.response.prior_counts)
        comment = "population-level effects"
        self.slopes = slopes_parameter(scope, "b", s, coefs, SLOPES, comment, centre=centre, scale=scale)
        self.parameters = [one for one in (self.slopes, self.intercept, self.public_intercept) if one]

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        if scope.intercept == "thresholds" and not claimed.intercept and not scope.nlpars:
            raise FormulaError("An ordinal model's thresholds are its intercepts. Remove the '0 +' or '- 1'.")
        if scope.family.needs_level and not (claimed.intercept or scope.nlpar or scope.nlpars):
            columns = scope.rows.matrix(scope.rows.design(claimed))
            claimed = replace(claimed, intercept=not _spans_constant(columns))
        return [cls(claimed, scope)]

    def matrix(self, rows: Rows) -> np.ndarray:
        """The columns that `b` multiplies."""
        X = rows.matrix(self.design)
        return X[:, self.places] if self.cancelled else X[:, X.shape[1] - len(self.places) :]

    def has_slopes(self, build: Build) -> bool:
        """Whether the Stan program declares `b`."""
        return bool(self.slopes.size) or (build.padded and not self.scope.nlpars)

    def has_optional_intercept(self, build: Build) -> bool:
        """Whether the Stan program declares `Intercept` as a vector, which is empty if the formula has none."""
        scope = self.scope
        return build.optional_intercepts and scope.intercept == "own" and not (scope.nlpar or scope.nlpars)

    def _intercept_as_vector(self) -> Parameter:
        s = self.scope.suffix
        return replace(
            self.intercept or Parameter(f"Intercept{s}"),
            type="vector",
            dims=(f"n_Intercept{s}",),
            shape=(1,) if self.intercept else (0,),
            comment="intercept at the predictors' means, if any",
        )

    def coefficients(self, build: Build, stacked: Sequence["Population"] = ()) -> Fragment:
        """The fragment that declares the coefficients. `stacked` joins those of several predictors in a matrix."""
        s, parameters, slopes = self.scope.suffix, self.parameters, self.has_slopes(build)
        if stacked:
            s, alike = "", zip(*(one.parameters for one in stacked), strict=True)
            parameters = [
                side_by_side(same, stan, "C", f"{same[0].comment}, for each predicted category")
                for same, stan in zip(alike, ("b", "Intercept", "b_Intercept"), strict=False)
            ]
            parameters[0] = replace(parameters[0], dims=("K", "C"))
        data: dict[str, Any] = {f"K{s}": self.slopes.size} if slopes else {}
        optional = self.has_optional_intercept(build) and not stacked
        if optional:
            intercept = self._intercept_as_vector()
            parameters = [self.slopes, intercept, *filter(None, [self.public_intercept])]
            data[f"n_Intercept{s}"] = intercept.size
        context = {
            "s": s,
            "slopes": slopes,
            "intercept": bool(self.intercept) or optional,
            "optional": optional,
            "stacked": bool(stacked),
            "centred": (self.centred or optional) and slopes,
        }
        data |= {f"means_X{s}": self.means} if context["centred"] else {}
        data |= {"C": len(stacked)} if stacked else {}
        declared = parameters if slopes else parameters[1:]
        return Fragment("terms/coefficients.stan.j2", context, data, declared, key=("coefficients", s))

    def fragment(self, build: Build, stacked: Sequence["Population"] = ()) -> Fragment:
        coefficients = self.coefficients(build, stacked)
        s = coefficients.context["s"]
        return Fragment(
            "terms/population.stan.j2",
            {**coefficients.context, "columns": self.coefs},
            {f"X{s}": self.matrix(build.rows)} if self.has_slopes(build) else {},
            parts={"coefficients": coefficients},
            key=("population", s),
        )

    def bind(self, request: Request, so_far: Share) -> Share:
        names = [*(self.public_intercept.names if self.public_intercept else ()), *self.slopes.names]
        X = request.rows.matrix(self.design) if self.intercept else self.matrix(request.rows)
        b = request.draws.take(names)
        return lambda rows: X[rows] @ b

    def effects(self, rows: Rows) -> Iterator[Effects]:
        if self.intercept and self.public_intercept:
            yield Effects(self.public_intercept.names, self.intercept.slots, np.ones((len(rows), 1)))
        yield Effects(self.slopes.names, self.slopes.slots, self.matrix(rows) - self.means)
