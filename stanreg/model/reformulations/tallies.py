"""Rows with the same predictors tallied into one, under a likelihood of whole-vector operations.

Stan's own densities call `log1p` or `lgamma` row by row. These forms use the processor's vector units instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.fragment import Fragment
from stanreg.families.base import Form
from stanreg.model.checked import CheckedModel
from stanreg.model.reformulations.base import (
    Reformulation,
    differs_by_threshold,
    form_among,
    independent_rows,
    patterns,
)
from stanreg.model.reformulations.softmax_glm import shared_design
from stanreg.model.response import Response
from stanreg.terms.group import Group
from stanreg.terms.predictor import columns_of
from stanreg.terms.scope import Build, Rows
from stanreg.terms.smooth import Smooth
from stanreg.terms.spatial import Car
from stanreg.terms.thresholds import Thresholds

#: A matrix of rows x thresholds picks each row's.
MOST_THRESHOLDS = 30
#: Adds up a value of each row within the tallies.
Tally = Callable[[Any], np.ndarray]
ADDITIONS = {
    Form.SOFTMAX: ("weights", "trials"),
    Form.LOGISTIC_NODES: ("weights",),
    Form.CUMULATIVE: ("weights",),
    Form.POISSON: ("weights", "rate"),
    Form.NEGATIVE_BINOMIAL: ("weights",),
}


def tally_numbers(model: CheckedModel) -> np.ndarray:
    """For each row, the number of its tally. An ordinal model keeps its categories apart."""
    response, frame = model.responses[0], model.rows.frame
    names = dict.fromkeys(name for predictor in model.predictors for name in columns_of(predictor.formula))
    apart = (
        response.encoded(frame) if form_among(model, ADDITIONS) is Form.CUMULATIVE else np.zeros(len(frame))
    )
    return patterns([*(frame[name] for name in names if name in frame), pd.Series(apart)])


def _softmaxes(response: Response, y: np.ndarray, trials: Any) -> Iterator[tuple[dict[str, Any], Any, bool]]:
    """For each softmax: each predictor's count in every row, the row's total, and whether one logit is zero."""
    family: Any = response.family
    if family.has_form(Form.LOGISTIC_NODES):
        yield from (({name: left}, left | right, True) for name, left, right in family.branches(y))
    elif family.categories is None:
        yield {"mu": y}, trials, True
    else:
        counts = y if family.vector_valued else y == np.arange(len(family.categories))[:, None]
        own = dict(zip(family.logit_names, counts, strict=True))
        yield {name: own[name] for name in response.predictors}, counts.sum(axis=0), None in own


class Tallies(Reformulation):
    id = "tallied_rows"
    label = "rows tallied, with a vectorised likelihood"
    unthreaded = True

    @cached_property
    def numbers(self) -> np.ndarray:
        return tally_numbers(self.model)

    def applies(self) -> bool:
        model = self.model
        response = model.responses[0]
        return (
            form_among(model, ADDITIONS) is not None
            and independent_rows(model)
            and all(predictor.scope.dpar.main for predictor in model.predictors)
            and all(term.linear or isinstance(term, Group | Smooth | Car) for term in model.terms)
            and not differs_by_threshold(model)
            and not model.has_joint_prior
            and response.fixed.get("disc", 1.0) == 1.0
        )

    def pays(self) -> bool:
        """A softmax with one design and nothing else has a faster form."""
        form, count = form_among(self.model, ADDITIONS), len(self.model.rows)
        if form is Form.NEGATIVE_BINOMIAL and self.model.responses[0].y.max() > 1000 + 2 * count:
            return False
        if form is Form.CUMULATIVE and self.model.terms_of(Thresholds)[0].sets[0].count > MOST_THRESHOLDS:
            return False
        return not shared_design(self.model)

    def work(self, textbook: float) -> float:
        return textbook * (self.numbers.max() + 1) / len(self.model.rows)

    def prepare(self, build: Build) -> Build:
        model = self.model
        first = np.unique(self.numbers, return_index=True)[1]
        # An odd number of indexes can misalign Stan's memory, and Eigen then leaves the vector units idle.
        first = np.pad(first, (0, len(first) % 2))
        same = np.array_equal(first, np.arange(len(model.rows)))
        return build if same else replace(build, rows=Rows(model.rows.frame.iloc[first]))

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        model = self.model
        response, frame = model.responses[0], model.rows.frame
        numbers, form = self.numbers, form_among(model, ADDITIONS)
        y, known = response.encoded(frame), response.known(frame)
        weights = known.get("weights", np.ones(len(frame)))

        def tally(values: Any) -> np.ndarray:
            return np.bincount(numbers, weights * values, len(build.rows))

        context: dict[str, Any] = {"form": form and form.name, "softmaxes": []}
        if form is Form.CUMULATIVE:
            data = _ordinal(model, y, numbers, tally)
        elif form is Form.POISSON:
            data = {"counts": tally(y), "totals": tally(known.get("rate", 1))}
        elif form is Form.NEGATIVE_BINOMIAL:
            above = np.cumsum(np.bincount(y.astype(np.intp), weights, 2)[::-1])[::-1][1:]
            data = {"counts": tally(y), "totals": tally(1), "largest": len(above), "above": above}
            context["shape"] = response.operands()[1].stan
        else:
            data = {}
            for k, (counts, totals, zero) in enumerate(_softmaxes(response, y, known.get("trials", 1)), 1):
                logits = [response.predictors[name].operand.stan for name in counts]
                data |= {
                    f"counts_{stan}": tally(own) for stan, own in zip(logits, counts.values(), strict=True)
                }
                data[f"totals_{k}"] = tally(totals)
                context["softmaxes"].append((logits, zero))
        parts = {"predictors": tree.find(response.key).parts["predictors"]}
        scalars = list(response.scalars.values())
        return tree.substitute(
            response.key, Fragment("reformulations/tallies.stan.j2", context, data, scalars, parts)
        )


def _ordinal(model: CheckedModel, y: np.ndarray, numbers: np.ndarray, tally: Tally) -> dict[str, Any]:
    """Each tally's threshold above (the last, for the highest category), and its category between two."""
    count = model.terms_of(Thresholds)[0].sets[0].count
    totals = tally(1)
    category = np.zeros(len(totals), np.intp)
    category[numbers] = y
    chosen = np.eye(count + 1)[category]
    return {
        "totals": totals,
        "nearest": np.eye(count)[np.minimum(category, count - 1)],
        "between": chosen[:, 1:],
        "capped": 1 - chosen[:, -1],
        "inner": (totals @ chosen)[1:-1],
    }
