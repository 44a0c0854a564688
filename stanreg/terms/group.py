"""Group-level terms: `(x | g)`, `(x || g)` and `(x | id | g)`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stanreg.core.errors import DataError, FormulaError, LimitError, listing
from stanreg.core.fragment import Fragment
from stanreg.core.learned import learning_apart, remembered
from stanreg.core.limits import MAX_CORRELATED_EFFECTS, MAX_GROUP_EFFECTS
from stanreg.design.levels import MISSING, UNSEEN
from stanreg.formula.algebra import Terms, is_bar
from stanreg.formula.nodes import Binary, Node, deparse, variables
from stanreg.terms.base import Share, Term
from stanreg.terms.gaussian_block import Effect, GaussianBlock, is_small_enough_for_dense
from stanreg.terms.group_block import Coefficient, GroupBlock
from stanreg.terms.group_columns import Columns, MemberColumns, split_effects
from stanreg.terms.group_tails import Tails
from stanreg.terms.grouping import Grouping, GroupSyntax, read_groups
from stanreg.terms.latent import Latent
from stanreg.terms.new_levels import NewLevels
from stanreg.terms.population import Population
from stanreg.terms.scope import Build, Request, Rows, Scope
from stanreg.terms.traits import attributes, unidentified_effects


@dataclass(frozen=True)
class Bar:
    """A group-level term as written, for one grouping factor."""

    effects: Node
    group: GroupSyntax
    id: str | None
    correlated: bool


def read_bars(factors: tuple[Node, ...]) -> list[Bar]:
    bar = factors[0]
    if len(factors) > 1 or not (isinstance(bar, Binary) and is_bar(bar)):
        raise FormulaError(
            f"{':'.join(map(deparse, factors))} is not a group-level term such as (1 + x | g)."
        )
    effects = bar.left
    shared = None
    correlated = bar.op == "|"
    if isinstance(inner := bar.left, Binary) and is_bar(inner):
        effects = inner.left
        shared = inner.right
        correlated = correlated and inner.op == "|"
    bars = []
    for position, group in enumerate(read_groups(bar.right)):
        named = shared or group.options.get("id")
        # Each factor of `a/b` gets a covariance matrix of its own.
        identity = deparse(named).strip('"') + "'" * position if named else None
        bars.append(Bar(effects, group, identity, correlated and group.flag("cor")))
    return bars


_POOLED = "If the levels of a factor f may share one standard deviation, write (1 | {0}) + (1 | {0}:f)."


def _check_correlated(count: int, name: str) -> None:
    if count > MAX_CORRELATED_EFFECTS:
        raise LimitError(
            f"{count:,} correlated coefficients vary over {name!r}; the limit is {MAX_CORRELATED_EFFECTS:,}. "
            + _POOLED.format(name)
        )


def _grouping(syntax: GroupSyntax, scope: Scope) -> Grouping:
    """Responses with rows of their own still share their levels, which |id| joins."""
    frame = scope.response.all_rows.frame
    if scope.rows is not scope.response.all_rows:
        frame = frame.dropna(subset=[name for name in syntax.columns() if name in frame])
    with learning_apart(""):
        return Grouping(syntax, frame, scope.data2)


def _is_independent(bar: Bar, varying: Columns) -> bool:
    return type(varying) is Columns and (not bar.correlated or (len(varying.names) == 1 and not bar.id))


def _cancelling(bar: Bar, varying: Columns, scope: Scope, earlier: Sequence[Term]) -> list[str]:
    """In the utility of a choice model, the columns whose effects add nothing to those of the others."""
    unit = scope.family.unit
    if not (unit and scope.intercept == "none" and type(varying) is Columns):
        return []
    if attributes(scope.rows.frame, unit).intersection(bar.group.columns()):
        return []
    population = next(term.coefs for term in earlier if isinstance(term, Population))
    independent = _is_independent(bar, varying)
    alike = [term for term in earlier if isinstance(term, Group) and term.bar.group == bar.group]
    beside = [term.design for term in alike if independent and _is_independent(term.bar, term.varying)]
    name = scope.label(f"{deparse(bar.effects)} | {bar.group.name}")
    arguments = varying.design, scope.rows, unit, not independent, population, beside
    return remembered("cancelled effects", name, unidentified_effects, *arguments)


class Group(Term):
    order = 60
    hierarchical = True
    explanatory = False
    block: GroupBlock
    #: Its coefficients' places in the block.
    places: range
    #: The terms that share its block, itself among them.
    joined: Sequence["Group"]
    #: The blocks that share its levels' scales, if its effects follow Student's t.
    kin: Sequence[GroupBlock] = ()

    def __init__(
        self, bar: Bar, varying: Columns, grouping: Grouping, scope: Scope, cancelled: Sequence[str]
    ) -> None:
        #: Columns that a choice model leaves out, since only differences between alternatives count.
        self.cancelled = list(cancelled)
        if cancelled:
            varying.drop(cancelled, scope)
        self.bar = bar
        self.varying = varying
        self.grouping = grouping
        self.scope = scope
        #: Against a new reference, all categories' effects hold that category's, so they are correlated.
        self.relevelled = bool(scope.family.original) and scope.dpar.main
        self.design = varying.design
        self.channel = varying.channel
        if not varying.names:
            raise FormulaError(
                f"Nothing varies over {bar.group.name!r}. Write it as in (1 | {bar.group.name})."
            )
        self._check_size()
        pairs = zip(varying.names, varying.scales, strict=True)
        self.coefficients = [Coefficient(scope, *pair) for pair in pairs]

    @property
    def ordinary(self) -> bool:
        """Its effects are normal, and add to the predictor through the columns of `design`."""
        return self._adds_columns and not self.bar.group.heavy_tailed

    @property
    def _adds_columns(self) -> bool:
        return type(self.varying) in (Columns, MemberColumns)

    def _check_size(self) -> None:
        count = len(self.varying.names)
        name = self.grouping.name
        if self.bar.correlated:
            _check_correlated(count, name)
        if count > 1 and count * len(self.grouping) > MAX_GROUP_EFFECTS:
            raise LimitError(
                f"{count:,} coefficients vary over the {len(self.grouping):,} levels of {name!r}; the limit is "
                f"{MAX_GROUP_EFFECTS:,} effects. {_POOLED.format(name)}"
            )

    @classmethod
    def claims(cls, factors: tuple[Node, ...]) -> bool:
        return any(map(is_bar, factors))

    @classmethod
    def columns(cls, factors: tuple[Node, ...]) -> list[str]:
        bars = read_bars(factors)
        return [name for bar in bars for name in (*variables(bar.effects), *bar.group.columns())]

    @classmethod
    def learn(cls, claimed: Terms, scope: Scope, earlier: Sequence[Term]) -> Sequence[Self]:
        cmc = claimed.cmc or not scope.dpar.main  # Group effects centre on zero, so they need no reference.
        terms: list[Self] = []
        for bar in (bar for factors in claimed.terms for bar in read_bars(factors)):
            parts = split_effects(bar.effects).items()
            varying: list[Columns] = []
            for kind, formula in parts:
                varying += kind.learn(replace(formula, cmc=cmc), scope, earlier)
            grouping = _grouping(bar.group, scope)
            for columns in varying:
                cancelled = _cancelling(bar, columns, scope, [*earlier, *terms])
                if cancelled and cancelled == columns.names:  # An earlier term stands for all of this one.
                    next(term for term in terms if term.bar.group == bar.group).cancelled += cancelled
                else:
                    terms.append(cls(bar, columns, columns.weighted(grouping), scope, cancelled))
        seen = set()
        for pair in ((term.grouping.name, coef) for term in terms for coef in term.varying.names):
            if pair in seen:
                raise FormulaError(
                    f"{pair[1]!r} varies over {pair[0]!r} in two terms. Keep one; '0 +' removes an intercept."
                )
            seen.add(pair)
        return terms

    @classmethod
    def connect(cls, terms: Sequence[Self]) -> None:
        joined: dict[Hashable, list[Self]] = {}
        for term in sorted(terms, key=lambda term: term.grouping.name.casefold()):
            shared = (term.grouping.name, deparse(term.bar.effects)) if term.relevelled else id(term.bar)
            joined.setdefault(term.bar.id or shared, []).append(term)
        for members in joined.values():
            first = members[0]
            if any(member.bar.group != first.bar.group for member in members):
                raise FormulaError(
                    f"Terms that share the id {first.bar.id!r} must have the same grouping factor."
                )
            coefficients = [coefficient for member in members for coefficient in member.coefficients]
            correlated = first.relevelled or all(member.bar.correlated for member in members)
            if correlated:
                _check_correlated(len(coefficients), first.grouping.name)
            block = GroupBlock(first.grouping, coefficients, correlated, first.scope.namer)
            start = 0
            first.parameters = block.parameters
            for member in members:
                member.block = block
                member.places = range(start, start + len(member.coefficients))
                member.joined = members
                start = member.places.stop
        heavy_tailed: dict[str, list[Self]] = {}
        for first, *_ in joined.values():
            if first.bar.group.heavy_tailed:
                heavy_tailed.setdefault(first.grouping.name, []).append(first)
        for name, (first, *others) in heavy_tailed.items():
            tails = Tails(name, len(first.grouping), first.block.sds[0].section, first.scope.namer)
            first.parameters = [*first.parameters, *tails.parameters]
            first.kin = [term.block for term in (first, *others)]
            for block in first.kin:
                block.tails = tails

    def gaussian_blocks(self, rows: Rows) -> Sequence[GaussianBlock]:
        grouping = self.grouping
        if self.places.start or not all(term._adds_columns for term in self.joined):
            return []
        if grouping.covariance and not is_small_enough_for_dense(len(grouping), len(rows)):
            return []
        return self.block.gaussian_blocks([effect for term in self.joined for effect in term._effects(rows)])

    def _effects(self, rows: Rows) -> list[Effect]:
        """One for each of its columns. A row with several memberships has an entry for each."""
        from scipy import sparse

        codes = self.grouping.codes(rows.frame)
        weights = self.grouping.weights(rows.frame)
        where = np.tile(np.arange(len(rows)), len(codes)), codes.ravel()
        effects = []
        for place, column in zip(self.places, rows.matrix(self.design).T, strict=True):
            design = sparse.csr_array(((weights * column).ravel(), where), (len(rows), len(self.grouping)))
            effects.append(Effect(self.scope, design, element=place, position=place))
        return effects

    def latents(self) -> Sequence[Latent]:
        from scipy import sparse

        if self.places.start:
            return []
        if tails := self.block.tails:
            # Under a known covariance the scales do not integrate out, and the draws do not hold them.
            known = self.kin and all(block.grouping.root is None for block in self.kin)
            return [tails.latent([block.latent() for block in self.kin])] if known else []
        latent = self.block.latent()
        rows = self.scope.rows
        levels = len(self.grouping)
        if latent.basis is not None or not self.ordinary:
            return [latent]
        values = self.grouping.weights(rows.frame)[..., None] * rows.matrix(self.design)
        places = self.grouping.codes(rows.frame)[..., None] + levels * np.arange(len(self.places))
        entries = values.ravel(), (np.indices(values.shape)[1].ravel(), places.ravel())
        return [replace(latent, design=sparse.csr_array(entries, (len(rows), len(latent.names))))]

    def width(self) -> int:
        return 10 * len(self.places)

    def fragment(self, build: Build) -> Fragment:
        block = self.block
        frame = build.rows.frame
        grouping = self.grouping
        whole = len(self.places) == len(block.coefficients)
        s = f"_{block.id}" if whole else f"_{block.id}_{self.places.start + 1}"
        context, data, parts = self.varying.stan(build, s)
        codes = grouping.codes(frame) + 1
        data |= {f"J{s}": codes, f"W{s}": grouping.weights(frame)} if len(codes) > 1 else {f"J{s}": codes[0]}
        context |= {"s": s, "members": len(codes), "whole": whole, "places": self.places}
        context |= {"channel": self.channel, "by_row": True, "steps": self.varying.steps}
        parts = {"block": block.fragment(build), **parts}
        return Fragment("terms/group.stan.j2", context, data, parts=parts, key=("bar", s))

    def wanted(self, bar: Bar) -> list[int]:
        """Which of its effects a term of `re_formula` asks for."""
        asked = split_effects(bar.effects).get(type(self.varying))
        if asked is None or bar.group.name != self.grouping.name:
            return []
        terms = [set(term) for term in asked.terms]
        return [
            column
            for column, term in enumerate(self.varying.assign)
            if (asked.intercept if term < 0 else set(self.varying.formula.terms[term]) in terms)
        ]

    def _levels(self, request: Request) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Codes, and where some are new, the labels and strata of the rows."""
        grouping = self.grouping
        frame = request.rows.frame if request.grouping_frame is None else request.grouping_frame
        if request.allow_new_levels:
            absent = [name for name in self.bar.group.level_columns() if name not in frame]
            frame = frame.assign(**dict.fromkeys(absent, np.nan))
        codes = grouping.codes(frame)
        if request.allow_new_levels:
            codes[codes == MISSING] = UNSEEN
        if not (codes == UNSEEN).any():
            return codes, codes, codes
        labels = grouping.row_labels(frame)
        if not request.allow_new_levels:
            unseen = listing(dict.fromkeys(labels[codes == UNSEEN]))
            raise DataError(
                f"{grouping.name!r} has levels that the model never saw: {unseen}. "
                "Pass allow_new_levels=True, or re_formula='~0' to leave group effects out."
            )
        return codes, labels, grouping.row_strata(frame)

    def bind(self, request: Request, so_far: Share) -> Share:
        columns: Sequence[int] = range(len(self.places))
        if request.re_terms is not None:
            bars = (bar for term in request.re_terms.terms for bar in read_bars(term))
            columns = sorted({column for bar in bars for column in self.wanted(bar)})
        steps = self.varying.steps
        if not columns:
            return lambda rows: np.zeros((steps, 1, 1) if self.channel else (1, 1))
        draws = request.draws
        multiplier = self.varying.bind(request)
        codes, labels, strata = self._levels(request)
        weights = np.where(codes == MISSING, np.nan, self.grouping.weights(request.rows.frame))
        located = {column: draws.locate(self.block.names_of(self.places[column])) for column in columns}
        new = NewLevels(self.block, request) if (codes == UNSEEN).any() else None

        def share(rows: np.ndarray) -> np.ndarray:
            total = np.zeros((steps, len(rows), len(draws)))
            for member, own in enumerate(codes[:, rows]):
                unseen: dict[tuple[str, int], list[int]] = {}
                for k in np.flatnonzero(own == UNSEEN):
                    unseen.setdefault((labels[member, rows[k]], strata[member, rows[k]]), []).append(int(k))
                for column, known in located.items():
                    effects = draws.at(known[np.maximum(own, 0)])
                    for (label, stratum), positions in unseen.items() if new else ():
                        effects[positions] = new.effect(label, stratum, self.places[column], known)  # type: ignore[union-attr]
                    effects *= weights[member, rows, None] * multiplier(column, rows)
                    total[column % steps] += effects
            return total if self.channel else total[0]

        return share
