"""Tables of what terms are worth to people: to each, to each latent class, or across the population."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError
from stanreg.design.contrasts import written_name
from stanreg.families.mixture import Mixture
from stanreg.formula.nodes import Name, deparse, variables
from stanreg.model.checked import CheckedModel
from stanreg.posterior import quantities, summaries
from stanreg.posterior.effects.estimates import ESTIMATES, Estimates, Presentation
from stanreg.posterior.effects.meaning import Meaning
from stanreg.posterior.effects.people import People
from stanreg.posterior.effects.tastes import Utility
from stanreg.posterior.membership import membership
from stanreg.posterior.prediction import Prediction

#: The columns for the share of people to whom a term is worth more than nothing, and for its interval.
POSITIVE = ["share_positive", "share_low", "share_high"]
#: The multiples of this number fill the unit interval more evenly than those of any other.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Worths:
    """Under one utility, what each term is worth to each of the people in `keys`."""

    keys: pd.DataFrame
    terms: Sequence[str]
    #: People x draws.
    values: Callable[[str], np.ndarray]

    def __getitem__(self, term: str) -> np.ndarray:
        """What the utility lacks is worth nothing."""
        return self.values(term) if term in self.terms else np.zeros_like(self.values(self.terms[0]))


def _terms(classes: Sequence[Worths]) -> list[str]:
    return list(dict.fromkeys(term for worths in classes for term in worths.terms))


def _drawn_classes(chances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """1 x people x draws, from the chances of classes x people x draws."""
    return (np.cumsum(chances[:-1], axis=0) < uniform).sum(axis=0, keepdims=True)


def _by_membership(model: CheckedModel, draws: Draws, classes: list[Worths], present: Presentation) -> Any:
    """Each person's values, which are those of their own latent class.

    The draws, and so the interval, allow for not knowing the class. The estimate is the mean over the classes.
    """
    chances = membership(Prediction(model, draws), log=False).array().T
    drawn = _drawn_classes(chances, np.random.default_rng(0).random(chances.shape[1:]))
    point: Any = np.mean if present.summariser.point == "mean" else np.median
    estimates = []

    def parts() -> Iterator[Estimates]:
        for term in _terms(classes):
            values = np.array([worths[term] for worths in classes])
            estimates.append(point((chances * values).sum(axis=0), axis=1))
            yield Estimates.held(classes[0].keys, np.take_along_axis(values, drawn, 0)[0]).labelled(
                {"term": term}
            )

    result = present(parts())
    return result.assign(estimate=np.concatenate(estimates)) if present.summary else result


def _by_utility(utilities: Mapping[str, Worths]) -> Iterator[Estimates]:
    for name, worths in utilities.items():
        labels = {"dpar": name} if len(utilities) > 1 else {}
        for term in worths.terms:
            yield Estimates.held(worths.keys, worths[term]).labelled(labels | {"term": term})


def _mean_traits(utility: Utility) -> list[str]:
    """Each trait that was averaged over, with its mean where that is one number."""
    choosers = utility.choosers
    texts = []
    for factor in dict.fromkeys(factor for term in utility.averaged_terms() for factor in term):
        for name in filter(choosers.loose.__contains__, variables(factor)):
            values = utility.frame[name].iloc[choosers.leads]
            if factor != Name(name):
                texts.append(deparse(factor))
            elif values.dtype.kind not in "iuf":
                texts.append(f"the shares of {name}")
            elif utility.people:
                texts.append(name)
            else:
                mean = choosers.mean(values.to_numpy(float)[:, None]).item()
                texts.append(f"{name} = {float(f'{mean:.4g}'):,.10g}")
    return texts


def _conditions(model: CheckedModel, utilities: Sequence[Utility]) -> str:
    """The reference levels, and the traits at which the terms are valued."""
    references = []
    for predictor in model.predictors:
        if predictor.scope.dpar.main:
            codings = chain(*predictor.population.design.codings.values())
            references += [
                f"{written_name(one.variable.node)} = {one.reference}" for one in codings if one.reference
            ]
    sentences = []
    if references:
        sentences.append(f"Levels are against {', '.join(dict.fromkeys(references))}.")
    if traits := dict.fromkeys(chain(*map(_mean_traits, utilities))):
        people = utilities[0].people
        whose = f"each {people.name}'s" if people else "the choosers'"
        sentences.append(f"Valued at {whose} means: {', '.join(traits)}.")
    return " ".join(sentences)


def meaning_of(model: CheckedModel, label: str, utilities: Sequence[Utility] = ()) -> Meaning:
    """What a table of terms is about. With `utilities`, its rows are their coefficients."""
    terms: dict[str, str] = {}
    levelled: dict[str, frozenset[str]] = {}
    for predictor in model.predictors:
        design = predictor.population.design
        for coef, (text, factors) in zip(design.columns, design.labels(), strict=True):
            terms[coef] = text
            levelled[coef] = factors
    measures = {}
    for utility in utilities:
        for coef in utility.coefs:
            numbers = utility.choosers.loose - levelled.get(coef, frozenset())
            per = [deparse(one) for one in utility.terms[coef] if numbers.issuperset(variables(one))]
            if per:
                measures[terms.get(coef, coef)] = f"{label}, per unit of {' and of '.join(per)}"
    conditions = _conditions(model, utilities) if utilities else ""
    return Meaning(label, null=0.0, terms=terms, conditions=conditions, measures=measures)


def reported(
    model: CheckedModel, draws: Draws, utilities: Mapping[str, Worths], people: People | None,
    present: Presentation, meaning: Meaning,
) -> Any:  # fmt: skip
    """A row for each term and each of the people, or else each latent class."""
    if people and people.name == model.cluster:
        result = _by_membership(model, draws, list(utilities.values()), present)
    else:
        result = present(_by_utility(utilities))
    if not present.summary:
        return result
    factors = [people.name] if people else []
    meaning = replace(meaning.presented(present), factors=factors, groups=factors)
    return meaning.attached(result.drop(columns="pd"))


def read_quantiles(given: Any) -> list[float]:
    """The user's probabilities."""
    probs = list(given) if pd.api.types.is_list_like(given) else [given]
    if not probs or not all(isinstance(prob, Real) and 0 < float(prob) < 1 for prob in probs):
        raise ArgumentError(f"quantiles are numbers between 0 and 1, such as [0.1, 0.5, 0.9], not {given!r}.")
    return [float(prob) for prob in probs]


def _classes_of_crowd(model: CheckedModel, draws: Draws, crowd: People) -> np.ndarray:
    """1 x people x draws: a latent class for each member, in the shares that their traits predict."""
    family = model.responses[0].family
    if not isinstance(family, Mixture):
        return np.zeros((1, 1, 1), int)
    prediction = Prediction(model, draws, model.rows.frame.iloc[crowd.leads].drop(columns=str(model.unit)))
    chances = np.array([quantities.expectation(prediction, share).array().T for share in family.shares])
    return _drawn_classes(chances, (np.arange(len(crowd.leads))[:, None] + 0.5) * _GOLDEN_RATIO % 1)


def spread(
    model: CheckedModel, draws: Draws, utilities: Mapping[str, Worths], crowd: People, probs: Sequence[float],
    present: Presentation, meaning: Meaning,
) -> Any:  # fmt: skip
    """Each term's quantiles across the crowd, within each draw, and the share of the crowd that is above zero."""
    classes = list(utilities.values())
    drawn = _classes_of_crowd(model, draws, crowd)
    keys = pd.DataFrame({"quantile": probs})
    parts = []
    positive = []
    for term in _terms(classes):
        values = classes[0][term]
        if len(classes) > 1:
            values = np.take_along_axis(np.array([worths[term] for worths in classes]), drawn, 0)[0]
        ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
        parts.append(Estimates.held(keys, summaries.quantiles(ordered, probs).T).labelled({"term": term}))
        positive.append((ordered > 0).mean(axis=1))
    result = present(parts)
    if not present.summary:
        return result
    shares = present.table(Estimates.held(pd.DataFrame(index=range(len(positive))), np.array(positive)))
    result[POSITIVE] = shares[ESTIMATES].to_numpy().repeat(len(probs), axis=0)
    meaning = replace(meaning.presented(present), factors=["quantile"], bystanders=POSITIVE)
    return replace(meaning, series="quantile", ordered=True).attached(result.drop(columns="pd"))
