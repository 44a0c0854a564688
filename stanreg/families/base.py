"""What a family states and provides. Subclass `Family`, with a `name`, to add one."""

import copy
import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import DataError, FamilyError, correction, listing
from stanreg.core.fragment import Fragment
from stanreg.core.links import LINKS, POSITIVE_LINKS
from stanreg.families.support import REALS, Support
from stanreg.families.values import Values

#: Stands for brms's default prior that is scaled to the response.
SCALED = "scaled"
#: The key of the fragment that lays out choice situations, which the classes of a mixture share.
LAYOUT = "layout"
FAMILIES: dict[str, type["Family"]] = {}
#: The values of a response's additions, one a row, by name.
Known = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Dpar:
    """A distributional parameter."""

    name: str
    #: The links it allows when it has a formula; the first is the default.
    links: tuple[str, ...] = ("identity",)
    lower: float = -math.inf
    upper: float = math.inf
    #: Its default prior when it has no formula. `SCALED` also says that it is in the response's units.
    prior: str = ""
    #: The default prior of its intercept, on the default link.
    intercept_prior: str = "student_t(3, 0, 2.5)"
    #: Its value unless it is given a formula or another value.
    fixed: float | None = None
    #: It takes the response's formula unless it has its own.
    main: bool = False
    #: Its name in Stan, where `name` comes from the user's labels.
    alias: str = ""
    #: A valid value to start the sampler near, where 1 may be far off or invalid.
    start: float | None = None
    #: Though it is `main`, only priors that name it reach it.
    apart: bool = False
    #: It is one number for all rows, and takes no formula.
    uniform: bool = False

    @property
    def link(self) -> str:
        return self.links[0]

    @property
    def stan(self) -> str:
        return self.alias or self.name


def mu(*links: str) -> Dpar:
    """The parameter that the response's formula predicts."""
    return Dpar("mu", links, intercept_prior=SCALED, main=True)


SIGMA = Dpar("sigma", POSITIVE_LINKS, lower=0, prior=SCALED)


@dataclass(frozen=True)
class Whole:
    """A simplex, a vector or a correlation matrix that all rows share, and that takes one prior.

    The family reads `p[name]` as elements x 1 x draws: the simplexes or vectors of that name in turn, or the
    correlations below the diagonal, row by row. In Stan it is `name`, `name_<k>` for a group, or the factor `L<name>`.
    """

    name: str
    #: `simplex`, `vector` or `cholesky_factor_corr`.
    type: str
    labels: Sequence[str]
    prior: str
    #: Its heading in the summary; "" leaves it out.
    title: str
    group: str = ""


@dataclass(frozen=True)
class Pull:
    """A linear constraint that some rows put on the coefficients, for the test of separation.

    The data are separated if the coefficients can run to infinity in some direction without lowering any row's
    likelihood. For these rows, that needs a weighted sum of their linear predictors not to fall in that direction or,
    if `pinned`, not to change. The successes of a logistic regression have the weights `{"mu": 1}`, and its failures
    `{"mu": -1}`.
    """

    rows: np.ndarray
    #: By parameter name; for an ordinal family, by the position of a threshold (predictor minus threshold).
    weights: Mapping[str | int, float]
    pinned: bool = False
    #: Rows whose predictors are subtracted from those of `rows`.
    against: np.ndarray | None = None
    #: The parameter whose thresholds the positions refer to.
    cut: str = "mu"


class Form(Enum):
    """What a likelihood amounts to, under its natural link: identity, log for the counts, and logit for the rest."""

    LINEAR_NORMAL = auto()
    POISSON = auto()
    NEGATIVE_BINOMIAL = auto()
    SOFTMAX = auto()
    CUMULATIVE = auto()
    #: A logistic regression for each step up an ordinal scale, or for each node of a tree.
    LOGISTIC_STEPS = auto()
    LOGISTIC_NODES = auto()
    #: A softmax over the rows of each situation.
    CHOICE = auto()


class _Signature:
    """What `help` and notebooks show as a family's arguments: `**links` spelled out, with their defaults."""

    def __get__(self, _: Any, kind: Any) -> inspect.Signature:
        own = [one for one in inspect.signature(kind.__init__).parameters.values() if one.name != "links"][1:]
        further = {f"link_{one.name}": one.link for one in getattr(kind, "dpars", ()) if one.name != "mu"}
        only = inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature([*own, *(inspect.Parameter(k, only, default=v) for k, v in further.items())])


class Family:
    """A response distribution: facts as class data, and its density, mean and draws in NumPy.

    Methods take `y` as rows x 1 (categories x rows x 1 for a vector response) and return rows x draws.
    """

    name: str
    aliases: ClassVar[tuple[str, ...]] = ()
    dpars: tuple[Dpar, ...]
    support: Support = REALS
    #: The links under which a plain regression's likelihood has one mode.
    log_concave: tuple[str, ...] = ()
    #: Its log density has a corner in `mu`, so its curvature shows only over a wide step.
    kinked: ClassVar[bool] = False
    #: The values that `mu` may take, if some link can leave them.
    mu_range: ClassVar[tuple[float, float] | None] = None
    template: ClassVar[str | Path]
    #: The template that adds the rows' densities to the target.
    likelihood: str | Path = "likelihood.stan.j2"
    additions: frozenset[str] = frozenset({"weights"})
    required_additions: ClassVar[frozenset[str]] = frozenset()
    #: The link through which the response scales default priors, if not that of `mu`; "" for none.
    prior_link: ClassVar[str | None] = None
    #: The intercept of `mu`: "own", "none" (it cancels), or "thresholds".
    intercept: ClassVar[str] = "own"
    #: Labels along the leading axis of `mean`, for outcomes that have one.
    categories: tuple[Any, ...] | None = None
    #: The number of first categories that stand apart from those which thresholds cut.
    off_scale: ClassVar[int] = 0
    #: The response is `mu` plus `sigma` times normal noise, or t noise if the family has a `nu`.
    has_residuals: ClassVar[bool] = False
    #: The response has a column for each category.
    vector_valued: ClassVar[bool] = False
    #: The column whose rows form one observation, for folds, chunks and `log_lik`; they read as `p["unit"]`.
    unit: str | None = None
    #: The columns that the user gave for `unit`. If they are several, it is made from them.
    unit_keys: tuple[str, ...] = ()
    #: A missing response is an answer, as an unranked alternative is, so its row stays.
    gaps_are_data: bool = False
    #: Every category has a predictor, and only their deviations from their mean are reported.
    symmetric: bool = False
    #: The families that it mixes, each of which takes the response's additions itself.
    components: tuple["Family", ...] = ()
    #: In a mixture, the column whose rows share a component. They are then one observation, and read as `p["cluster"]`.
    cluster: str | None = None
    #: If its draws only restate those of another family: the one that has the priors and that Stan samples.
    original: "Family | None" = None
    #: The data say nothing of responses above this, so its means and draws are of the smaller of the two.
    horizon: float = math.inf
    #: Its intercept is the level of a baseline, so `0 +` removes it only where other columns stand in for it.
    needs_level: bool = False
    #: Its methods run the user's Stan or Python code, which is not safe in threads.
    runs_user_code: ClassVar[bool] = False

    #: A form of its likelihood that reformulations use.
    form: ClassVar[Form | None] = None

    __signature__ = _Signature()

    def __init_subclass__(cls, listed: bool = True) -> None:
        if vars(cls).keys() & {"template", "log_density"} and "form" not in vars(cls):
            cls.form = None  # A new density need not have the form of the one that it replaces.
        if listed and "name" in vars(cls):
            FAMILIES.update({spelling.casefold(): cls for spelling in (cls.name, *cls.aliases)})

    def __init__(self, link: str | None = None, **links: str) -> None:
        """Choose the links, as in `gaussian(link="log", link_sigma="softplus")`.

        Args:
            link: The link of `mu`; by default the family's usual one.
            links: `link_sigma` and its kin: the link of another parameter, if that has a formula.
        """
        #: The arguments that rebuild this family through `family(name, **options)`.
        self.options: dict[str, Any] = {**({"link": link} if link else {}), **links}
        keywords = {"link" if dpar.name == "mu" else f"link_{dpar.name}": dpar for dpar in self.dpars}
        for keyword, chosen in self.options.items():
            if keyword not in keywords:
                mend = correction(keyword, keywords) or f"Its links are set by {listing(keywords)}."
                raise FamilyError(f"{self.name} has no option {keyword!r}. {mend}")
            allowed = keywords[keyword].links
            if chosen not in allowed:
                mend = correction(chosen, allowed) or f"Choose from {listing(allowed, len(allowed))}."
                raise FamilyError(f"{self.name} has no {keyword} {chosen!r}. {mend}")
            keywords[keyword] = replace(keywords[keyword], links=(chosen, *allowed))
        self.dpars = tuple(keywords.values())

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.options.items())})"

    @property
    def link(self) -> str:
        return self.dpars[0].link

    @property
    def threshold_count(self) -> int:
        """The number of thresholds, if it has any."""
        return len(self.categories or ()) - 1 - self.off_scale

    def has_form(self, form: Form) -> bool:
        """Whether its likelihood has this form under the link that it was given."""
        links = {Form.LINEAR_NORMAL: "identity", Form.POISSON: "log", Form.NEGATIVE_BINOMIAL: "log"}
        return self.form is form and self.link == links.get(form, "logit")

    @property
    def tail_directions(self) -> dict[int, int]:
        """Which way the predictor of `mu` runs to send the response down (-1) or up (1), where it can."""
        return {"identity": {-1: -1, 1: 1}}.get(self.link, {1: 1} if self.link in POSITIVE_LINKS else {})

    def out_of_range(self, p: Values) -> np.ndarray:
        """Rows x draws: where `mu` is impossible. Stan rules that out only on the rows that it was fitted to."""
        if self.mu_range is None:
            return np.zeros((1, 1), bool)
        return ~((p["mu"] >= self.mu_range[0]) & (p["mu"] <= self.mu_range[1]))

    def with_dpar(self, name: str, **changes: Any) -> Self:
        """A copy in which some facts of one parameter are changed."""
        changed = copy.copy(self)
        changed.dpars = tuple(replace(one, **changes) if one.name == name else one for one in self.dpars)
        return changed

    # Meeting the data

    def columns(self) -> list[str]:
        """Columns that the family itself names."""
        return []

    def given_priors(self, classes: Collection[str]) -> Self:
        """The family as it is when the user has stated priors of these classes."""
        return self

    def learn_columns(self, frame: pd.DataFrame) -> Self:
        """The family with whatever it must learn from its own `columns` before `known` can read them."""
        return self

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        """A copy that knows whatever it needs from the response, such as its categories."""
        if response.shape[1] > 1 and not self.vector_valued:
            raise DataError(
                f"{self.name} takes one response column, not cbind(). For cbind(successes, failures), write "
                "'successes | trials(successes + failures)'. Use multinomial for counts of categories, and "
                "mvbind() for several responses."
            )
        return copy.copy(self)

    def learn_design(self, design: Callable[[], np.ndarray], known: Known) -> None:
        """Take in the population-level columns of `mu`, if its `wholes` depend on them."""

    def known(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        """Values, one a row, that the family takes from its own `columns`."""
        return {}

    def encode(self, response: pd.DataFrame, known: Known) -> np.ndarray:
        """The response as checked floats, NaN where missing: rows, or categories x rows."""
        return self.support.check(response.iloc[:, 0], f"the {self.name} family")

    def stand_in(self, frame: pd.DataFrame) -> np.ndarray:
        """For a family with a `unit`: any valid response, with which its priors can be simulated."""
        raise NotImplementedError

    def check(self, y: np.ndarray, frame: pd.DataFrame) -> None:
        """Refuse an encoded response that does not suit the family's own `columns`."""

    def observation_weights(self, weights: np.ndarray, known: Known | Values) -> np.ndarray:
        """The weight of each observation, from those of its rows."""
        return weights

    def decode(self, sampled: np.ndarray) -> np.ndarray:
        """Draws from `sample` as the outcome's own values."""
        fits = self.support.integer and (np.abs(sampled) < 2.0**63).all()
        return sampled.astype(np.int64) if fits else sampled

    def wholes(self) -> Sequence[Whole]:
        """Its parameters that are a simplex, a vector or a correlation matrix, shared by all rows."""
        return ()

    @property
    def has_wholes(self) -> bool:
        """Whether it may have `wholes`, which are known only once it has met the data."""
        return type(self).wholes is not Family.wholes

    def prior_numbers(self) -> dict[str, float]:
        """Numbers that priors may use by name."""
        return {}

    def notes(self) -> dict[str, str]:
        """Labelled lines for the head of the summary."""
        return {}

    def dichotomies(self) -> list[tuple[Sequence[Any], Sequence[Any]]]:
        """The two sets of categories that each of its thresholds or nodes decides between, if it has any."""
        return []

    def typical(self, y: np.ndarray, known: Known) -> tuple[float, float]:
        """Rough centre and spread of `mu` on its link's scale, to start the sampler."""
        link = LINKS[self.link if self.prior_link is None else self.prior_link or "identity"]
        if self.prior_link == "" or self.categories:
            return 0.0, 1.0
        with np.errstate(all="ignore"):
            share = y / np.maximum(known["trials"], 1) if "trials" in known else y
            linked = link.forward(share)
            if link is LINKS["identity"] and self.support.lower < 0:
                return float(np.median(y)), float(np.std(y)) or 1.0
            centre = float(np.median(linked) if self.prior_link else link.forward(np.mean(share)))
        if not math.isfinite(centre):
            return 0.0, 1.0
        # Under these links only one sign is valid, so the chains must start near the centre.
        one_sided = not self.prior_link and self.link in ("identity", "inverse", "1/mu^2", "sqrt")
        return centre, (0.1 * abs(centre) or 1.0) if one_sided else 1.0

    def pulls(self, y: np.ndarray, known: Known) -> Iterator[Pull]:
        """The constraints that the rows put on the linear predictors, by which separation is found.

        A parameter that none of them names is taken to be bounded on both sides by every row.
        """
        return iter(())

    # Stan

    def fragment(self) -> Fragment:
        """The family's template. It sees the family as `family`."""
        return Fragment(self.template, {"family": self})

    def likelihood_fragment(self, usual: Fragment, y: np.ndarray, known: Known) -> Fragment:
        """The fragment of the template `likelihood`, with any data that it needs from the response."""
        return usual

    def stan_data(self, known: Known) -> dict[str, np.ndarray]:
        """Its own arrays for Stan, with one value a row."""
        return {}

    def stan_layout(self, y: np.ndarray, known: Known) -> dict[str, np.ndarray]:
        """Further data of any size, which its own template declares."""
        return {}

    def subsets(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Masks of rows that its template treats together, as `rows_<name>`."""
        return {}

    def stan_labels(self) -> list[Any]:
        """The categories in the order that Stan numbers them."""
        return list(self.categories or ())

    def stan_response(self, y: np.ndarray) -> np.ndarray:
        """The encoded response as Stan's `Y`."""
        return (y.astype(np.int64) if self.support.integer else y).T

    # NumPy

    def channel_key(self, dpar: str, channel: str) -> str:
        """The name in `p` of a channel of one parameter's predictor."""
        return channel

    def needed_for(self, name: str) -> Sequence[str]:
        """The parameters that `natural` reads to give this one."""
        return [name]

    def natural(self, p: Values, name: str) -> np.ndarray:
        """One parameter on its natural scale."""
        return p[name]

    def linear(self, p: Values) -> np.ndarray:
        """What `posterior_linpred` returns."""
        return p.linear("mu")

    def linear_labels(self, channels: Collection[str]) -> list[Any] | None:
        """Labels along the leading axis of `linear`, if it has one."""
        return None

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        raise NotImplementedError

    def log_joint(self, y: np.ndarray, p: Values) -> np.ndarray:
        """Components x observations x draws, in a mixture: the log probability of the component and the responses."""
        raise NotImplementedError

    def derivatives(self, y: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """The log density's gradient and negative Hessian in its linear predictors, along the leading axes.

        Without them, differences of `log_density` serve.
        """
        return None

    def mean(self, p: Values) -> np.ndarray:
        return p["mu"]

    def restricted_mean(self, time: float, lower: np.ndarray, upper: np.ndarray, p: Values) -> np.ndarray:
        """E[min(Y, time) | lower < Y <= upper], for families that have a `horizon`."""
        raise NotImplementedError

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        """log P(Y <= y), for families that take `cens` or `trunc`."""
        raise NotImplementedError

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        """log P(Y > y), for families that take `cens` or `trunc`."""
        raise NotImplementedError

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        """log E[(Y - mean) 1(Y > y)], which gives truncated means. Where it is NaN they are integrated."""
        return np.full(p.shape, np.nan)

    def numeric(self, encoded: np.ndarray) -> np.ndarray:
        """An encoded or sampled response on the scale of `mean`."""
        return encoded


def binary_pulls(dpar: str | int, successes: np.ndarray, failures: np.ndarray) -> Iterator[Pull]:
    """The pulls on a probability, from masks of the rows that saw a success and a failure."""
    yield Pull(np.flatnonzero(successes & ~failures), {dpar: 1})
    yield Pull(np.flatnonzero(failures & ~successes), {dpar: -1})
    yield Pull(np.flatnonzero(successes & failures), {dpar: 1}, pinned=True)
