"""Softmax regression, and the multinomial probit for categories."""

from collections.abc import Collection, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import FamilyError, suggestion
from stanreg.core.fragment import Fragment
from stanreg.core.links import log_sum_exp
from stanreg.core.parameter import Namer
from stanreg.design.levels import Levels
from stanreg.families import probit
from stanreg.families.base import Dpar, Family, Form, Known, Pull, Whole, mu
from stanreg.families.categories import Categories, plain_label
from stanreg.families.values import Values

#: The `refcat` of the symmetric softmax.
SUM = "sum"


def _is_sum(refcat: Any, levels: Levels) -> bool:
    return isinstance(refcat, str) and refcat == SUM and levels.position(SUM) is None


def _reference(refcat: Any, levels: Levels) -> int | None:
    """The position of the reference category, if there is one."""
    if pd.isna(refcat) is True or _is_sum(refcat, levels):
        return None
    if (place := levels.position(refcat)) is None:
        raise FamilyError(f"refcat={refcat!r} is not a category. {suggestion(refcat, [*levels.names, SUM])}")
    return place


def category_dpars(levels: Levels) -> list[str]:
    """brms's parameter name for each category. On a collision, a label that needs no cleaning keeps it."""
    cleaned = ["".join(filter(str.isalnum, name)) for name in levels.names]
    namer = Namer()
    namer.claim("mu")
    order = sorted(range(len(levels)), key=lambda k: cleaned[k] != levels.names[k])
    names = {k: namer.claim(f"mu{cleaned[k]}") for k in order}
    return [names[k] for k in range(len(levels))]


class Softmax(Family):
    """One linear predictor for each category but the reference, turned into shares.

    `prior_refcat`, which `Fit.relevel` sets, is the reference of the priors where it is not `refcat`.
    """

    link = "logit"
    prior_link = ""
    levels: Levels
    #: Position of the category whose predictor is zero, if any.
    reference: int | None
    #: The parameter of each category; None for the reference.
    logit_names: list[str | None]
    stan_order: list[int]
    #: It is the `original` of another family, so its draws stay as Stan gives them.
    _sampled = False

    def __init__(
        self, link: str | None = None, refcat: Any = None, prior_refcat: Any = None, **links: str
    ) -> None:
        super().__init__(link, **links)
        self.link = link or self.link
        if refcat is not None:
            self.options["refcat"] = refcat
        if prior_refcat is not None:
            if pd.isna(refcat) is True:
                raise FamilyError(
                    "prior_refcat needs a category as refcat. Give one, or leave prior_refcat out."
                )
            self.options["prior_refcat"] = prior_refcat

    def _as_sampled(self, refcat: Any) -> Self:
        options = {key: value for key, value in self.options.items() if key != "prior_refcat"}
        family = type(self)(**options | {"refcat": refcat})
        family._sampled = True
        return family

    def against(self, refcat: Any) -> Self:
        """The family that reports the same posterior against another category, or against their mean."""
        if pd.isna(refcat) is True:
            raise FamilyError(f"refcat={refcat!r} is not a category. Name one, or {SUM!r}.")
        place = _reference(refcat, self.levels)
        options = dict(self.options)
        sampled = options.pop("prior_refcat", options.get("refcat", plain_label(self.levels.labels[0])))
        if pd.isna(sampled) is True or _reference(sampled, self.levels) != place:
            options["prior_refcat"] = sampled
        options["refcat"] = SUM if place is None else plain_label(self.levels.labels[place])
        return type(self)(**options)

    def learn_reference(self, levels: Levels) -> None:
        """Replace `mu` by the parameters of the categories."""
        refcat = self.options.get("refcat", levels.labels[0])
        self.reference, self.symmetric = _reference(refcat, levels), _is_sum(refcat, levels)
        if "prior_refcat" in self.options or (self.symmetric and not self._sampled):
            self.original = self._as_sampled(self.options.get("prior_refcat", SUM))
        names = category_dpars(levels)
        self.logit_names = [None if k == self.reference else name for k, name in enumerate(names)]
        # With the reference first in Stan, one program serves any choice of it.
        self.stan_order = sorted(range(len(levels)), key=lambda k: k != self.reference)
        numbered = enumerate(self.stan_order, 1)
        own = [Dpar(names[k], main=True, alias=f"mu{place}") for place, k in numbered if k != self.reference]
        self.dpars = (*own, *(dpar for dpar in self.dpars if not dpar.main))
        self.levels, self.categories = levels, levels.labels

    def stan_labels(self) -> list[Any]:
        return [self.levels.labels[k] for k in self.stan_order]

    def notes(self) -> dict[str, str]:
        reference = "none" if self.reference is None else self.levels.labels[self.reference]
        reference = "their mean, so effects sum to zero" if self.symmetric else reference
        notes = {"Levels": f"{', '.join(map(str, self.levels.labels))} (reference: {reference})"}
        if "prior_refcat" in self.options:
            sampled = self.options["prior_refcat"]
            none = _reference(sampled, self.levels) is None
            against = "no reference category" if none else f"the reference {sampled}"
            notes["Priors"] = f"stated against {against}, as is the Stan program"
        return notes

    def logits(self, p: Values) -> np.ndarray:
        """Categories x rows x draws, with zeros for the reference."""
        logits = np.empty((len(self.logit_names), *p.shape))
        for k, name in enumerate(self.logit_names):
            logits[k] = p.linear(name) if name else 0
        return logits

    def linear(self, p: Values) -> np.ndarray:
        return self.logits(p)[[name is not None for name in self.logit_names]]

    def linear_labels(self, channels: Collection[str]) -> list[Any] | None:
        return [label for label, name in zip(self.levels.labels, self.logit_names, strict=True) if name]

    def log_probabilities(self, p: Values) -> np.ndarray:
        logits = self.logits(p)
        logits -= log_sum_exp(logits)
        return logits

    def shares(self, p: Values) -> np.ndarray:
        """The softmax, in place: this is the hot loop of `fitted`."""
        shares = self.logits(p)
        shares -= shares.max(axis=0)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=0)
        return shares

    def seen_pulls(self, seen: np.ndarray) -> Iterator[Pull]:
        """No category may gain on one that a row saw. `seen` is a mask of categories x rows."""
        for winner, rows in zip(self.logit_names, map(np.flatnonzero, seen), strict=True):
            for rival in self.logit_names:
                if rival != winner:
                    yield Pull(rows, {name: sign for name, sign in ((winner, 1), (rival, -1)) if name})


class Categorical(Softmax, Categories):
    """Unordered labels. `refcat` is the reference (by default the first), `"sum"` for their mean, or `pandas.NA`.

    With `link="probit"`, the categories' utilities have correlated normal errors, and the highest wins.
    """

    name = "categorical"
    log_concave = ("logit",)
    dpars: tuple[Dpar, ...] = (mu("logit", "probit"),)
    template = "families/categorical.stan.j2"
    form = Form.SOFTMAX
    #: Under the probit link, the errors of the categories in Stan's order.
    errors: probit.Probit | None = None

    def against(self, refcat: Any) -> Self:
        if self.link == "probit":
            raise FamilyError(
                "The scale and the priors of a probit belong to its reference category. Refit it with "
                "update(family=categorical(link='probit', refcat=...))."
            )
        return super().against(refcat)

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        learned = super().learn(response, known)
        learned.learn_reference(learned.levels)
        if self.link == "probit":
            learned._learn_errors(str(response.columns[0]))
        return learned

    def _learn_errors(self, name: str) -> None:
        if self.reference is None or "prior_refcat" in self.options:
            raise FamilyError(
                "A probit is identified only against one reference category. Write "
                f"categorical(link='probit', refcat={plain_label(self.levels.labels[0])!r})."
            )
        labels = [self.levels.names[k] for k in self.stan_order]
        self.errors = probit.Probit(labels, name, probit.CATEGORY_SD_PRIOR)
        self.dpars = (*self.dpars, *self.errors.dpars)
        self.likelihood = probit.LIKELIHOOD

    @property
    def has_wholes(self) -> bool:
        return self.link == "probit"

    def wholes(self) -> list[Whole]:
        return self.errors.wholes() if self.errors else []

    def notes(self) -> dict[str, str]:
        return super().notes() | (self.errors.notes() if self.errors else {})

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        return self.seen_pulls(y == np.arange(len(self.levels))[:, None])

    def fragment(self) -> Fragment:
        return self.errors.fragment(self) if self.errors else super().fragment()

    def _in_stan_order(self, y: np.ndarray) -> np.ndarray:
        return np.argsort(self.stan_order)[y.astype(np.intp)]

    def stan_response(self, y: np.ndarray) -> np.ndarray:
        return self._in_stan_order(y) + 1

    def log_probabilities(self, p: Values) -> np.ndarray:
        if not self.errors:
            return super().log_probabilities(p)
        return self.errors.log_shares(self.logits(p)[self.stan_order], p)[np.argsort(self.stan_order)]

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        if not self.errors:
            return super().log_density(y, p)
        return self.errors.log_chances(self._in_stan_order(y[:, 0]), self.logits(p)[self.stan_order], p)

    def mean(self, p: Values) -> np.ndarray:
        return np.exp(self.log_probabilities(p)) if self.errors else self.shares(p)

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        if not self.errors:
            return super().sample(p, rng)
        winners = self.errors.winners(self.logits(p)[self.stan_order], p, rng)
        return np.array(self.stan_order, float)[winners]

    def derivatives(self, y: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray] | None:
        if self.errors:
            return None
        predicted = [k for k in self.stan_order if k != self.reference]
        shares = self.shares(p)[predicted]
        gradient = (y == np.reshape(predicted, (-1, 1, 1))) - shares
        return gradient, shares[:, None] * (np.eye(len(predicted))[..., None, None] - shares)
