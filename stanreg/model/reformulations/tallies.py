"""The rows of each covariate pattern tallied into one, under a likelihood of whole-vector operations.

Stan's own densities call `log1p` or `lgamma` row by row. These forms use the processor's vector units instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.reformulations.base import (
    Reformulation,
    differs_by_threshold,
    form_among,
    independent_rows,
    row_weights,
)
from stanreg.model.reformulations.least_squares import offsets
from stanreg.model.reformulations.row_groups import RowGroups, covariate_patterns
from stanreg.model.reformulations.softmax_glm import has_shared_design
from stanreg.model.response import Response
from stanreg.model.structure import is_linear
from stanreg.terms import offset
from stanreg.terms.base import Term
from stanreg.terms.gaussian_process import Process
from stanreg.terms.group import Group
from stanreg.terms.independent_effects import IndependentEffects
from stanreg.terms.monotonic import Monotonic
from stanreg.terms.nonlinear import NonLinear
from stanreg.terms.scope import Build, Rows
from stanreg.terms.smooth import Smooth
from stanreg.terms.spatial import Car
from stanreg.terms.thresholds import Thresholds

#: The likelihoods that can be tallied, with the additions that each allows.
ADDITIONS = {
    Form.SOFTMAX: ("weights", "trials"),
    Form.LOGISTIC_NODES: ("weights",),
    Form.CUMULATIVE: ("weights",),
    Form.POISSON: ("weights", "rate"),
    Form.NEGATIVE_BINOMIAL: ("weights",),
}
#: A dense matrix of rows x thresholds picks each row's threshold. Past this many, it costs more than it saves.
MOST_THRESHOLDS = 30
#: The tallied negative binomial takes a logarithm for each whole number up to the largest count. It may take as many
#: as Stan's own density calls `lgamma`, which is twice a row, and then a number that is negligible in any model.
LOGARITHMS_A_ROW = 2
NEGLIGIBLE_LOGARITHMS = 1000
#: Offsets up to this size can be taken out of the predictor without bringing its `exp()` near overflow.
LARGEST_LOG_EXPOSURE = 50
#: The terms, besides linear ones, whose share of a row depends on that row's covariates alone.
_OF_COVARIATES = (Thresholds, Group, Smooth, Car, IndependentEffects, Monotonic, Process, NonLinear)


def padded_to_even(values: np.ndarray) -> np.ndarray:
    """The vector, with a zero after it if its length is odd.

    An odd number of indexes can misalign Stan's memory, and Eigen then leaves the vector units idle.
    """
    return np.pad(values, (0, len(values) % 2))


def _follows_covariates(term: Term, rows: Rows) -> bool:
    """Whether the term is known to add the same to all rows of a covariate pattern."""
    return isinstance(term, _OF_COVARIATES) or is_linear(term, rows)


class Softmax(NamedTuple):
    """One multinomial factor of a likelihood. A tree has one for each node."""

    #: Each row's count of each category that has a predictor, by the predictor's name.
    counts: dict[str, np.ndarray]
    #: Each row's count of all categories.
    totals: np.ndarray | int
    #: One more category has a logit of zero.
    has_reference: bool


def _softmaxes(response: Response, y: np.ndarray, trials: np.ndarray | int) -> Iterator[Softmax]:
    """The factors of a binary, binomial, categorical, multinomial or tree likelihood."""
    family: Any = response.family
    if family.has_form(Form.LOGISTIC_NODES):
        for name, goes_left, goes_right in family.branches(y):
            yield Softmax({name: goes_left}, goes_left | goes_right, has_reference=True)
    elif family.categories is None:
        yield Softmax({"mu": y}, trials, has_reference=True)
    else:
        counts = y
        if not family.vector_valued:
            counts = y == np.arange(len(family.categories))[:, None]
        # The reference category has no predictor, and so None for a name.
        by_name = dict(zip(family.logit_names, counts, strict=True))
        predicted = {name: by_name[name] for name in response.predictors}
        yield Softmax(predicted, counts.sum(axis=0), has_reference=None in by_name)


class TalliedRows(Reformulation):
    """Stan sees one row for each covariate pattern."""

    unthreaded = True

    @cached_property
    def patterns(self) -> RowGroups:
        return covariate_patterns(self.model)

    @cached_property
    def weights(self) -> np.ndarray:
        return row_weights(self.model)

    def has_patterns(self) -> bool:
        """Whether a row's parameters depend on its covariates alone."""
        model = self.model
        return (
            independent_rows(model)
            and all(_follows_covariates(term, model.rows) for term in model.terms)
            and not differs_by_threshold(model)
            and not model.has_joint_prior
        )

    def has_moderate_counts(self) -> bool:
        """Whether a tallied negative binomial is quicker than Stan's own."""
        return self.response.y.max() <= LOGARITHMS_A_ROW * len(self.model.rows) + NEGLIGIBLE_LOGARITHMS

    def work(self, textbook: float) -> float:
        return textbook * len(self.patterns) / len(self.model.rows)

    def prepare(self, build: Build) -> Build:
        kept = padded_to_even(self.patterns.first)
        if np.array_equal(kept, np.arange(len(self.model.rows))):
            return build
        return replace(build, rows=Rows(self.model.rows.frame.iloc[kept]))

    def _tally(self, values: np.ndarray | int) -> np.ndarray:
        """For each row that Stan sees, the weighted sum of the values in its covariate pattern."""
        return padded_to_even(self.patterns.sums(self.weights * values))

    def exceedances(self, y: np.ndarray) -> dict[str, Any]:
        """Stan's data on the total weight of the rows whose count exceeds 0, 1, 2 and so on."""
        frequencies = np.bincount(y.astype(np.intp), self.weights, minlength=2)
        at_least = np.cumsum(frequencies[::-1])[::-1]
        exceeding = at_least[1:]
        return {"largest_count": len(exceeding), "exceeding": exceeding}

    def with_likelihood(
        self,
        tree: Fragment,
        template: str,
        context: dict[str, Any],
        data: dict[str, Any],
        kept: Sequence[str] = ("predictors",),
    ) -> Fragment:
        """The tree with this template as its likelihood, which is given the `kept` parts of the textbook one."""
        response = self.response
        textbook = tree.find(response.key)
        parts = {name: textbook.parts[name] for name in kept}
        fragment = Fragment(template, context, data, list(response.scalars.values()), parts)
        return tree.substitute(response.key, fragment)


class Tallies(TalliedRows):
    id = "tallied_rows"
    label = "rows tallied, with a vectorised likelihood"

    @cached_property
    def form(self) -> Form | None:
        return form_among(self.model, ADDITIONS)

    @property
    def threshold_count(self) -> int:
        return self.model.terms_of(Thresholds)[0].sets[0].count

    def applies(self) -> bool:
        return (
            self.form is not None
            and self.has_patterns()
            and all(predictor.scope.dpar.main for predictor in self.model.predictors)
            and self.response.fixed.get("disc", 1.0) == 1.0
        )

    def pays(self) -> bool:
        if self.form is Form.NEGATIVE_BINOMIAL:
            return self.has_moderate_counts()
        if self.form is Form.CUMULATIVE:
            return self.threshold_count <= MOST_THRESHOLDS
        # One matrix product for all categories is faster still.
        return not has_shared_design(self.model)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        assert self.form is not None
        response = self.response
        y = response.encoded(self.model.rows.frame)
        known = response.known(self.model.rows.frame)
        context: dict[str, Any] = {"form": self.form.name, "softmaxes": []}
        if self.form is Form.POISSON:
            tree, exposure = self._offsets_as_exposure(tree)
            data = {"counts": self._tally(y), "totals": self._tally(exposure * known.get("rate", 1))}
        elif self.form is Form.NEGATIVE_BINOMIAL:
            data = {"counts": self._tally(y), "totals": self._tally(1), **self.exceedances(y)}
            context["shape"] = response.operands()[1].stan
        elif self.form is Form.CUMULATIVE:
            data = self._cumulative_data(y)
        else:
            data = {}
            for number, softmax in enumerate(_softmaxes(response, y, known.get("trials", 1)), 1):
                logits = [response.predictors[name].operand.stan for name in softmax.counts]
                for logit, counts in zip(logits, softmax.counts.values(), strict=True):
                    data[f"counts_{logit}"] = self._tally(counts)
                data[f"totals_{number}"] = self._tally(softmax.totals)
                context["softmaxes"].append((logits, softmax.has_reference))
        return self.with_likelihood(tree, "reformulations/tallies.stan.j2", context, data)

    def _offsets_as_exposure(self, tree: Fragment) -> tuple[Fragment, np.ndarray | int]:
        """The tree without the Poisson mean's offsets, and each row's exposure in their place.

        The program is then that of the same model without offsets.
        """
        predictor = self.response.predictors["mu"]
        log_exposure = offsets(predictor, self.model.rows)
        if np.abs(log_exposure).max() > LARGEST_LOG_EXPOSURE:
            return tree, 1
        textbook: Any = tree.find(predictor.key)
        terms = [term for term in textbook.parts["terms"] if term.template != offset.TEMPLATE]
        without = replace(textbook, parts={**textbook.parts, "terms": terms})
        return tree.substitute(predictor.key, without), np.exp(log_exposure)

    def _cumulative_data(self, y: np.ndarray) -> dict[str, Any]:
        """The tallies, and the indicator matrices that pick the thresholds on either side of each one's category."""
        count = self.threshold_count
        totals = self._tally(1)
        category = padded_to_even(y[self.patterns.first].astype(np.intp))
        in_category = np.eye(count + 1)[category]
        return {
            "totals": totals,
            "upper_threshold": np.eye(count)[np.minimum(category, count - 1)],
            "lower_threshold": in_category[:, 1:],
            "has_upper": 1 - in_category[:, -1],
            "inner_totals": (totals @ in_category)[1:-1],
        }
