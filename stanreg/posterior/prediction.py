"""The one predictor: the model's parameters on any rows, in chunks that hold all draws."""

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.arguments import keywords, whole_number
from stanreg.core.bars import progress_bar
from stanreg.core.cores import available_cores, one_blas_thread
from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, choose, suggestion, warn
from stanreg.design.table import column, select
from stanreg.families.additions.observation import with_widest_bounds
from stanreg.families.values import Values
from stanreg.formula.algebra import Terms, expand
from stanreg.formula.nodes import Binary, Name
from stanreg.formula.update import sides
from stanreg.model.checked import CheckedModel
from stanreg.model.likelihood import Correlated
from stanreg.model.response import Response
from stanreg.posterior.user_stan.density import UserDensity
from stanreg.terms.base import Term
from stanreg.terms.group import Group, read_bars
from stanreg.terms.new_levels import METHODS
from stanreg.terms.scope import Request, Rows

#: Numbers in one array of a chunk: small enough for the processor's cache, large enough to hide Python.
CHUNK_CELLS = 400_000


@dataclass(frozen=True)
class Chunk:
    """Some complete rows. The lists have an entry for each response asked for."""

    rows: np.ndarray
    ps: list[Values]
    ys: list[np.ndarray]
    rng: np.random.Generator


def generator(seed: Any) -> np.random.Generator:
    """Random numbers from the user's seed, or fresh ones for None."""
    return np.random.default_rng(None if seed is None else whole_number("seed", seed, 0, 2**64))


def choose_draws(draws: Draws, ndraws: Any, draw_ids: Any, rng: np.random.Generator) -> Draws:
    """A random `ndraws` of the draws, or those with these `.draw` numbers, which count from 1."""
    if draw_ids is not None:
        ids = np.atleast_1d(draw_ids)
        whole = ids.size and ids.ndim == 1 and ids.dtype.kind in "iu"
        if not (whole and 1 <= ids.min() <= ids.max() <= len(draws)):
            raise ArgumentError(f"draw_ids are whole numbers from 1 to {len(draws)}, as in the column .draw.")
        return draws.subset(ids - 1)
    if ndraws is None:
        return draws
    count = whole_number("ndraws", ndraws, 1, len(draws))
    return draws.subset(np.sort(rng.choice(len(draws), count, replace=False)))


def _group_terms(re_formula: Any, model: CheckedModel) -> Terms | None:
    if re_formula is None:
        return None
    if not isinstance(re_formula, str) and pd.isna(re_formula) is not True:
        raise ArgumentError(f"re_formula is None, '~0' or text such as '~(1 | g)', not {re_formula!r}.")
    if pd.isna(re_formula) or re_formula in ("NA", "~NA"):
        return Terms(False, ())
    terms, groups = expand(sides(re_formula)[1]), model.terms_of(Group)
    for bar in (bar for factors in terms.terms for bar in read_bars(factors)):
        if not any(group.wanted(bar) for group in groups):
            names = [group.grouping.name for group in groups]
            raise ArgumentError(
                f"re_formula asks for effects over {bar.group.name!r} that the model lacks. "
                f"{suggestion(bar.group.name, names)}"
            )
    return terms


def model_columns(frame: pd.DataFrame, original: pd.DataFrame) -> pd.DataFrame:
    """The columns of new data that the model reads. A factor's levels may be intervals, periods or dates."""
    names = [name for name in original if name in frame.columns]
    declared = [name for name in names if isinstance(original[name].dtype, pd.CategoricalDtype)]
    factors = [name for name in declared if column(frame, name).dtype.kind not in "biuf"]
    return select(frame.astype(dict.fromkeys(factors, "category")), names, checks=False, like=original)


def _reduced(response: Response, dpars: Collection[str]) -> Response:
    """A copy of a response that predicts only some of its parameters."""
    reduced = copy.copy(response)
    reduced.predictors = {name: predictor for name, predictor in response.predictors.items() if name in dpars}
    return reduced


class Prediction:
    """A model and its draws on some rows."""

    def __init__(
        self,
        model: CheckedModel,
        draws: Draws,
        newdata: Any = None,
        *,
        re_formula: Any = None,
        allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian",
        ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None,
        seed: int | None = None,
        resp: str | None = None,
        incl_autocor: bool | None = True,
        backend: str = "cmdstanpy",
    ) -> None:
        choose("allow_new_levels", allow_new_levels, (True, False))
        choose("incl_autocor", incl_autocor, (True, False, None))
        choose("sample_new_levels", sample_new_levels, METHODS)
        choose("backend", backend, ("cmdstanpy", "stanli"))
        self.model, self.backend = model, backend
        self.responses: Sequence[Response] = model.responses if resp is None else [model.response(resp)]
        self.seed = int(generator(seed).integers(2**62))
        self.draws = choose_draws(draws, ndraws, draw_ids, np.random.default_rng(self.seed))
        rows = self.responses[0].rows_in(model.rows) if len(self.responses) == 1 else model.rows
        if newdata is not None:
            rows = Rows(model_columns(model.keyed(newdata), rows.frame))
        self.frame = rows.frame
        self.request = Request(
            rows,
            self.draws,
            newdata is None,
            _group_terms(re_formula, model),
            allow_new_levels,
            sample_new_levels,
            self.seed,
            bool(incl_autocor),
            spatial=incl_autocor is None or bool(incl_autocor),
        )
        self._one_trial: Sequence[Response] = ()
        self._shared_bounds = False
        self._width = 1
        #: The distributional parameters that are asked for without the rest of their families; None for all.
        self.only_dpars: Collection[str] | None = None
        # A parameter alone needs no situations. What does need them asks for their column.
        pooled = model.unit in self.frame if model.unit else bool(model.cluster)
        known = self.responses[0].family.known(self.frame) if pooled else {}
        #: The case that each row belongs to, which is the row or its choice situation; and the cases' labels.
        self.cases, self.case_index = np.arange(len(rows)), self.frame.index
        if model.unit and pooled:
            self.cases, self.case_index = known["unit"], self._labels(known["unit"], model.unit)
        #: The same for observations, which are the cases unless those of a cluster share a latent class.
        self.units, self.unit_index = self.cases, self.case_index
        if model.cluster and pooled:
            self.units, self.unit_index = known["cluster"], self._labels(known["cluster"], model.cluster)
        #: A mask of the observations that chunks must hold.
        self.wanted = np.ones(len(self.unit_index), bool)
        #: For leaving out: a log likelihood with own effects integrated, after each observation's row in it or -1.
        self.integrated: tuple[np.ndarray, np.ndarray] | None = None

    def _labels(self, codes: np.ndarray, name: str) -> pd.Index:
        """Each code's value in a column or, without that column, the label of its case."""
        if name not in self.frame:
            return self.case_index
        distinct, first = np.unique(codes, return_index=True)
        return pd.Index(self.frame[name].iloc[first[np.isfinite(distinct)]].tolist(), name=name)

    def spread(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The values of a chunk's observations, repeated for each of its rows."""
        return values[np.unique(self.units[rows], return_inverse=True)[1]]

    def _copy(self, **attributes: Any) -> "Prediction":
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def with_one_trial(self, responses: Sequence[Response]) -> "Prediction":
        """A copy in which every row of these responses has one trial, whatever `trials()` would read."""
        return self._copy(_one_trial=[one for one in responses if "trials" in one.additions])

    def with_shared_bounds(self) -> "Prediction":
        """A copy in which every row has the widest bounds that `trunc()` gives any of them."""
        return self._copy(_shared_bounds=True)

    def with_cases(self, codes: np.ndarray) -> "Prediction":
        """A copy in which rows with the same code, from 0 up, share a chunk and are complete only together."""
        index = pd.RangeIndex(codes.max() + 1)
        wanted = np.ones(len(index), bool)
        return self._copy(cases=codes, units=codes, case_index=index, unit_index=index, wanted=wanted)

    @cached_property
    def uses_history(self) -> bool:
        """Whether people's latent classes are given their fitted rows, as `KnownPeople` can do for new rows."""
        return False

    def with_history(self, used: bool) -> "Prediction":
        """A copy in which it is settled whether people's fitted rows tell of their latent classes."""
        return self._copy(uses_history=used)

    def with_only(self, dpars: Collection[str]) -> "Prediction":
        """A copy that gives only these distributional parameters, and so reads only their columns."""
        return self._copy(only_dpars=dpars)

    def with_width(self, width: int) -> "Prediction":
        """A copy with smaller chunks, for a quantity that has this many values for each row and draw."""
        return self._copy(_width=width)

    def with_smaller_chunks(self, factor: int) -> "Prediction":
        """A copy whose chunks have so many times fewer rows."""
        return self._copy(_width=self._width * factor)

    def with_draws(self, positions: np.ndarray) -> "Prediction":
        """A copy that has only these of its draws."""
        return self.under(self.draws.subset(positions))

    def under(self, draws: Draws) -> "Prediction":
        """A copy with other draws."""
        return self._copy(draws=draws, request=replace(self.request, draws=draws))

    def with_observations(self, wanted: np.ndarray) -> "Prediction":
        """A copy whose chunks hold only the observations of this mask, and the rest of their series."""
        return self._copy(wanted=wanted)

    def with_integrated(self, places: np.ndarray, log_lik: np.ndarray) -> "Prediction":
        """A copy in which leaving out reads each observation's log likelihood at its place here, unless that is -1."""
        return self._copy(integrated=(places, log_lik))

    def without_terms(self, terms: Sequence[Term]) -> "Prediction":
        """A copy that includes all group effects but those of these terms, which may be smooths too."""
        kept = self.with_group_terms([term for term in self.model.terms_of(Group) if term not in terms])
        return self._copy(request=replace(kept.request, omitted=terms))

    def with_groups_of(self, frame: pd.DataFrame) -> "Prediction":
        """A copy in which each row belongs to the groups that it has in another frame."""
        grouping = model_columns(frame, self.model.rows.frame)
        return self._copy(request=replace(self.request, grouping_frame=grouping))

    def with_true_values(self) -> "Prediction":
        """A copy in which new rows hold the true values of `mi()` and `me()` predictors, as a grid does."""
        return self._copy(request=replace(self.request, true_values=not self.request.original))

    def with_group_terms(self, terms: Sequence[Group]) -> "Prediction":
        """A copy that includes these group-level terms, in place of those of `re_formula`."""
        bars = tuple((Binary("|", term.bar.effects, Name(term.grouping.name)),) for term in terms)
        return self._copy(request=replace(self.request, re_terms=Terms(False, bars)))

    def _known(self, response: Response, observed: bool) -> dict[str, np.ndarray]:
        if response not in self._one_trial:
            return response.known(self.frame, observed)
        # The rows need not have the columns of trials(), so valid ones stand in.
        original = self.model.rows.frame
        names = [name for name in response.additions["trials"].columns() if name in original]
        frame = self.frame.assign(**{name: original[name].iloc[0] for name in names})
        return response.known(frame, observed) | {"trials": np.ones(len(frame))}

    def _batches(self) -> list[np.ndarray]:
        """Row positions, cut between observations."""
        width = sum(len(response.family.categories or "1") for response in self.responses)
        size = max(1, CHUNK_CELLS // (self._width * width * len(self.draws)))
        blocks = self._blocks()
        order = np.argsort(blocks, kind="stable")[: int(np.isfinite(blocks).sum())]
        if not self.wanted.all():
            needed = blocks[np.isin(self.units, np.flatnonzero(self.wanted))]
            order = order[np.isin(blocks[order], needed)]
        starts = np.flatnonzero(np.diff(blocks[order], prepend=-1))
        cuts = starts[np.unique(starts // size, return_index=True)[1]]
        batches = np.split(order, cuts[1:]) if len(order) else []
        return batches if blocks is self.units else list(map(np.sort, batches))

    def _blocks(self) -> np.ndarray:
        """A number that is the same for rows that must share a chunk: those of an observation or a series."""
        terms = [one.covariance for one in self.responses if one.covariance and self.request.autocorrelation]
        if not terms:
            return self.units
        first, *others = (term.series.codes(self.frame) for term in terms)
        return first * all(np.array_equal(first, other) for other in others)

    def binders(self, observed: bool = False) -> list[Callable[[np.ndarray], Values]]:
        """For each response, what gives its family's values on the rows at any positions."""
        if self.model.latent.subsets and len(self.responses) > 1:
            raise ArgumentError(
                "With subset(), each response has rows of its own, so this needs one, given as resp=. "
                + suggestion("", [one.name for one in self.responses])
            )
        if self.only_dpars is not None:
            return [_reduced(one, self.only_dpars).bind(self.request, {}) for one in self.responses]
        knowns = [self._known(one, observed) for one in self.responses]
        if self._shared_bounds:
            knowns = [with_widest_bounds(known) for known in knowns]
        binders = [one.bind(self.request, known) for one, known in zip(self.responses, knowns, strict=True)]
        for k, one in enumerate(self.responses):
            if one.family.runs_user_code:
                binders[k] = UserDensity(self.model, one, self.request, self.backend).around(binders[k])
        return binders

    def out_of_range(self, ps: Sequence[Values]) -> np.ndarray:
        """A mask, which broadcasts to rows x draws, of where new data give some response an impossible mean."""
        found = np.zeros((1, 1), bool)
        if not self.request.original and self.only_dpars is None:
            for response, p in zip(self.responses, ps, strict=True):
                found = found | response.family.out_of_range(p)
        return found

    def map(
        self, function: Callable[[Chunk], Any], observed: bool = False
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Apply a function to each chunk, on all cores, and give the chunk's rows with the result.

        `observed` also reads the responses, and the additions that only the likelihood needs.
        """
        binders = self.binders(observed)
        threaded = not any(one.family.runs_user_code for one in self.responses)
        outcomes = [one.encoded(self.frame)[..., None] for one in self.responses] if observed else []
        out_of_range: list[int] = []
        # A response with mi() may be missing in a row that has another, unless their residuals are joined.
        joined = isinstance(self.model.likelihood, Correlated)
        needed = [joined or not one.latent for one in self.responses]

        def work(numbered: tuple[int, np.ndarray]) -> tuple[np.ndarray, Any]:
            number, rows = numbered
            with np.errstate(all="ignore"):
                ps = [bind(rows) for bind in binders]
                gaps = [np.isnan(y[..., rows, 0]).reshape(-1, len(rows)).any(axis=0) for y in outcomes]
                gaps = gaps and [np.all(gaps, axis=0), *compress(gaps, needed)]
                spoiled = np.any([*gaps, *(p.incomplete() for p in ps)], axis=0)
                if spoiled.any():
                    kept = np.flatnonzero(~np.isin(self.cases[rows], self.cases[rows[spoiled]]))
                    rows, ps = rows[kept], [p.take(kept) for p in ps]
                if not len(rows):
                    return rows, None
                out_of_range.append(int(self.out_of_range(ps).any(axis=1).sum()))
                rng = np.random.default_rng([self.seed, number])
                return rows, function(Chunk(rows, ps, [y[..., rows, :] for y in outcomes], rng))

        batches, cores = list(enumerate(self._batches())), available_cores()
        with (
            one_blas_thread(threaded and len(batches) > 1),
            ThreadPoolExecutor(cores) as pool,
            progress_bar("Predicting", total=len(batches)) as bar,
        ):
            # A few chunks at a time, so that finished ones do not pile up and Ctrl-C acts at once.
            for start in range(0, len(batches), 8 * cores):
                for rows, result in (pool.map if threaded else map)(work, batches[start : start + 8 * cores]):
                    bar.update()
                    if len(rows):
                        yield rows, result
        if sum(out_of_range):
            warn(
                f"Under some draws, the link gives {sum(out_of_range)} new row(s) a mean that the family cannot have, "
                "such as a probability above 1 or a negative rate. Refit with a link that keeps it in range, "
                "such as 'logit' for a probability or 'log' for a positive mean."
            )

    def collect(
        self,
        function: Callable[[Chunk], np.ndarray],
        shape: tuple[int, ...],
        observed: bool = False,
        by_unit: bool = False,
    ) -> np.ndarray:
        """Each chunk's `shape[:-1]` x rows x `shape[-1]`, joined over the rows. Incomplete rows are NaN."""
        result = np.full((*shape[:-1], len(self.unit_index if by_unit else self.frame), shape[-1]), np.nan)
        for rows, values in self.map(function, observed):
            result[..., np.unique(self.units[rows]).astype(int) if by_unit else rows, :] = values
        return result


#: What everything that predicts takes, besides `newdata`.
PREDICTING = keywords(Prediction)
