"""What a term is handed: when it learns, when it writes Stan, and when it predicts."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.parameter import Namer, Slot
from stanreg.design.matrix import Design
from stanreg.families.additions.base import Addition
from stanreg.families.base import Dpar, Family
from stanreg.formula.algebra import Terms
from stanreg.priors.matching import Assigned


class Rows:
    """Checked columns. Designs and matrices are made once, however many predictors share them."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._designs: dict[Terms, Design] = {}
        self._matrices: dict[Design, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def design(self, terms: Terms) -> Design:
        """Learn the design of some terms from these rows."""
        if terms not in self._designs:
            self._designs[terms] = Design.learn(terms, self.frame)
        return self._designs[terms]

    def matrix(self, design: Design) -> np.ndarray:
        if design not in self._matrices:
            self._matrices[design] = design.matrix(self.frame)
        return self._matrices[design]


@dataclass(eq=False)
class Scope:
    """The predictor that a term belongs to."""

    rows: Rows
    namer: Namer
    family: Family
    additions: Mapping[str, Addition]
    #: The encoded response.
    y: np.ndarray
    data2: Mapping[str, Any]
    dpar: Dpar
    resp: str
    nlpar: str
    #: Ends the Stan identifiers of this predictor.
    suffix: str
    #: brms's default priors for a scale and for the intercept.
    scale_prior: str
    intercept_prior: str
    #: The `Response` that it helps to predict, which is complete only once all terms are learned.
    response: Any
    #: Rough centre and spread of the predictor.
    centre: float = 0.0
    spread: float = 1.0
    #: The intercept's prior stands at the means of the columns.
    centred: bool = True
    #: The `Predictor`s that a non-linear formula can name.
    nlpars: Mapping[str, Any] = field(default_factory=dict)
    #: The user's knots for smooths, by covariate.
    knots: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def prefix(self) -> str:
        """What brms puts before a coefficient's name, such as `sigma_y`."""
        dpar = "" if self.nlpar or self.dpar.name == "mu" else self.dpar.name
        return "_".join(filter(None, [dpar, self.resp, self.nlpar]))

    @property
    def intercept(self) -> str:
        """The family's kind of intercept where it applies, else "own"."""
        return self.family.intercept if self.dpar.main and not self.nlpar else "own"

    def design(self, terms: Terms) -> Design:
        """The ordinary columns of some of its terms."""
        return self.rows.design(terms)

    def label(self, coef: str) -> str:
        """A coefficient with its prefix."""
        return "_".join(filter(None, [self.prefix, coef]))

    def name(self, kind: str, coef: str = "") -> str:
        """A public name such as `b_sigma_x`, with a suffix if it is taken."""
        return self.namer.claim("_".join(filter(None, [kind, self.label(coef)])))

    def elements(self, kind: str, count: int, coef: str = "") -> list[str]:
        """The public names of a vector, such as `ar[1]` and `ar[2]`."""
        stem = self.name(kind, coef)
        return [f"{stem}[{k + 1}]" for k in range(count)]

    def slot(self, class_: str, coef: str = "", group: str = "", **defaults: Any) -> Slot:
        dpar = "" if self.nlpar else self.dpar.name
        main = bool(self.nlpar) or (self.dpar.main and not self.dpar.apart)
        return Slot(class_, coef, group, self.resp, dpar, self.nlpar, main, **defaults)


@dataclass(frozen=True)
class Build:
    """The Stan program being written."""

    rows: Rows
    priors: Mapping[Slot, Assigned]
    #: The program is for the compile cache: it must not depend on sizes, names or numbers.
    generic: bool = False
    generated: tuple[str, ...] = ()
    prior_only: bool = False
    #: Keep an empty design matrix, so that `y ~ 1` shares the executable of `y ~ x`. stanli misreads one.
    padded: bool = False
    threads: int = 1
    #: An intercept is a vector of one element or none, so that `y ~ 0 + x` shares the executable of `y ~ x`.
    optional_intercepts: bool = False
    #: A reformulation defines every parameter from coordinates of its own, so only their priors are left to write.
    whitened: bool = False
    #: For parameters that must exceed another, that one; by their names in Stan.
    floors: Mapping[str, str] = field(default_factory=dict)
    #: If identical rows are collapsed, the total weight that each of `rows` stands for.
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Request:
    """The prediction being made."""

    rows: Rows
    draws: Draws
    #: The rows that the model was fitted to are the ones asked for.
    original: bool = True
    #: The group-level terms to include; None for all.
    re_terms: Terms | None = None
    allow_new_levels: bool = False
    sample_new_levels: str = "gaussian"
    seed: int = 0
    #: Include the terms that depend on earlier rows of a series.
    autocorrelation: bool = True
    #: Where grouping factors are read, if not from `rows`: a column can then change as a predictor alone.
    grouping_frame: pd.DataFrame | None = None
    #: Include the effects of areas on a map.
    spatial: bool = True
    #: The columns of `mi()` and `me()` hold true values, not measurements.
    true_values: bool = False
    #: The smooths with `bs = "re"` whose effects are left out. `re_terms` does not reach them.
    omitted: Collection[Any] = ()

    def generator(self, identity: str) -> np.random.Generator:
        """Random numbers that depend on the seed and on `identity` alone, and so not on the rows."""
        digest = hashlib.sha256(identity.encode()).digest()
        return np.random.default_rng([self.seed, int.from_bytes(digest[:8])])
