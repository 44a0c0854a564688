"""Joining each `mi()` and `me()` predictor to its true values, and what those rule out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, FormulaError, warn
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Namer, Parameter
from stanreg.design.variable import Variable
from stanreg.families.support import refuse_rows
from stanreg.formula.nodes import Call, Name, Node, deparse
from stanreg.model.missing import LatentResponse
from stanreg.model.response import Response
from stanreg.terms.base import Share
from stanreg.terms.latent_effects import LatentEffects, latent_arguments
from stanreg.terms.measurement_error import NoisyBlock, NoisyPredictor
from stanreg.terms.scope import Build, Request


class MissingPredictor:
    """The `TrueValues` of `mi(x)` in the formulas of `user`."""

    def __init__(self, call: Node, user: Response, responses: Sequence[Response], namer: Namer) -> None:
        given, self.text = latent_arguments(call), deparse(call)
        self.node = given["x"]
        owner = next((one for one in responses if one.syntax.response == self.node), None)
        if owner is None or owner.latent is None:
            raise FormulaError(
                f"{self.text} needs a model of its own for {deparse(self.node)}. Add one with mvbf(), as in "
                f"'{deparse(self.node)} | mi() ~ 1', and pass rescor=False."
            )
        if owner is user:
            raise FormulaError(f"{self.text} is on both sides of the formula. Remove it from the right.")
        if "cens" in owner.additions:
            raise FormulaError(f"{self.text} would take censored values for true ones. Mark them as missing.")
        self.source: LatentResponse = owner.latent
        self.owner, self.user, self.source.predicts = owner, user, True
        self.idx = Variable.learn(given["idx"], user.all_rows.frame) if "idx" in given else None
        #: For each row of `user`, the row of `owner` that it reads.
        self.positions = self._matched(user.rows.frame) if self.idx else self._aligned()
        aligned = np.array_equal(user.positions, owner.positions) and not self.idx
        self.index = "" if aligned else f"idxl_{namer.count('idxl')}"
        self.stan = self.source.stan + (f"[{self.index}]" if self.index else "")

    def _aligned(self) -> np.ndarray:
        found = pd.Index(self.owner.positions).get_indexer(pd.Index(self.user.positions))
        if (found < 0).any():
            raise FormulaError(
                f"{self.text} is needed in rows that the subset() of {self.owner.syntax.text!r} leaves out. Give "
                f"that response index(id), and name each row's match, as in mi({deparse(self.node)}, idx = id)."
            )
        return found

    def _matched(self, frame: pd.DataFrame) -> np.ndarray:
        index: Any = self.owner.additions.get("index")
        if index is None or self.idx is None:
            raise FormulaError(f"{self.text} needs index() in the formula of {self.owner.syntax.text!r}.")
        wanted = self.idx.series(frame)
        found = index.labels(self.owner.rows.frame).get_indexer(pd.Index(wanted.to_numpy(object)))
        refuse_rows(found < 0, wanted, f"no fitted row of {self.owner.syntax.text!r} has that index()")
        return found

    def fragment(self, build: Build) -> Fragment:
        if not self.index:
            return self.source.fragment()
        context, parts = {"name": self.index}, {"source": self.source.fragment()}
        return Fragment(
            "matched_rows.stan.j2", context, {self.index: self.positions + 1}, (), parts, self.index
        )

    def bind(self, request: Request) -> Share:
        if request.original:
            return self.source.fitted(request, self.positions)
        if self.idx:
            return self.source.fitted(request, self._matched(request.rows.frame))
        return self.source.on_new_rows(request)


def _terms(response: Response) -> list[LatentEffects]:
    return [term for predictor in response.all_predictors for term in predictor.terms_of(LatentEffects)]


class LatentValues:
    """A model's latent responses, noisy predictors and subsets. It is false if there are none."""

    def __init__(self, responses: Sequence[Response], namer: Namer) -> None:
        self.responses = responses
        self.sources = [one.latent for one in responses if one.latent]
        self.subsets = any("subset" in one.additions for one in responses)
        self.terms = [term for response in responses for term in _terms(response)]
        self.blocks: list[NoisyBlock] = []
        self.missing: list[MissingPredictor] = []
        noisy = self._noisy(namer)
        for response in responses:
            if response.latent and any(t.serial for one in response.all_predictors for t in one.terms):
                raise FormulaError("ar() and its kin do not combine with mi() on the same response.")
            calls = dict.fromkeys(call for term in _terms(response) for call in term.recorded)
            missing = [call for call in calls if call not in noisy]
            own = {call: MissingPredictor(call, response, responses, namer) for call in missing}
            self.missing += own.values()
            for term in _terms(response):
                term.values = {call: own[call] if call in own else noisy[call] for call in term.recorded}
        self._find_circles()

    def __bool__(self) -> bool:
        return bool(self.sources or self.terms or self.subsets)

    @property
    def parameters(self) -> list[Parameter]:
        found = [one for block in self.blocks for one in block.parameters]
        return found + [one for source in self.sources for one in source.parameters]

    def _noisy(self, namer: Namer) -> dict[Node, NoisyPredictor]:
        calls = [c for term in self.terms for c in term.recorded if isinstance(c, Call) and c.name == "me"]
        if calls and self.subsets:
            raise FormulaError(
                "me() does not combine with subset(). Model x by 'x | mi(sdx) ~ 1', and use mi(x)."
            )
        first: dict[Node, Node] = {}
        for call in calls:
            other = first.setdefault(latent_arguments(call)["x"], call)
            if latent_arguments(other) != latent_arguments(call):
                raise FormulaError(f"{deparse(other)} and {deparse(call)} differ. Write a variable one way.")
        by_group: dict[Node | None, list[Node]] = {}
        for one in first.values():
            by_group.setdefault(latent_arguments(one).get("gr"), []).append(one)
        correlated = all(one.syntax.formula.mecor is not False for one in self.responses)
        found: dict[Node, NoisyPredictor] = {}
        for members in by_group.values():
            self.blocks.append(block := NoisyBlock(members, self.responses[0].rows.frame, correlated, namer))
            found |= {latent_arguments(one)["x"]: NoisyPredictor(block, k) for k, one in enumerate(members)}
        return {call: found[latent_arguments(call)["x"]] for call in calls}

    def _find_circles(self) -> None:
        for source in self.sources:
            reached = {source.response}
            for _ in self.sources:
                reached |= {one.owner for one in self.missing if one.user in reached}
            source.circular = any(one.user in reached and one.source is source for one in self.missing)
        if circle := [repr(one.response.syntax.text) for one in self.sources if one.circular]:
            warn(
                f"{' and '.join(circle)} predict each other, so their formulas do not make a joint distribution, "
                "and the intervals will be too narrow. Put them in an order, each predicted by earlier ones."
            )

    def unscorable(self, responses: Sequence[Response], correlated: bool) -> str:
        """Why these responses have no log likelihood by row; "" if they have one."""
        for source in (one.latent for one in responses if one.latent and one.latent.noisy):
            if source.predicts or correlated or not source.normal:
                return (
                    f"Each row of {source.response.syntax.text!r} measures a true value of its own, which cannot be "
                    "integrated out here, so a log likelihood would not say how well the model predicts. "
                    "Choose another response with resp=, or compare parameters."
                )
        return ""

    def require_generated(self, correlated: bool) -> None:
        """Refuse a `log_lik` in Stan that would differ from the fit's own."""
        if any(
            one.noisy or ((correlated or one.response.family.components) and one.gaps.any())
            for one in self.sources
        ):
            raise ArgumentError(
                "The program cannot generate log_lik for a response with mi(sdy), or with mi() and rescor or a "
                "mixture. Leave it out, and read the output with from_csv()."
            )

    def rows_of(self, responses: Sequence[Response], frame: pd.DataFrame, draws: Draws | None = None) -> Any:
        """The model's rows as one response sees them. With `draws`, missing predictors take posterior means."""
        if len(responses) == 1 and self.subsets:
            frame = frame.iloc[responses[0].positions]
        for one in self.missing:
            if one.user in responses and isinstance(one.node, Name) and len(one.positions) == len(frame):
                values = one.source.y[one.positions]
                if draws is not None and len(gaps := np.flatnonzero(np.isnan(values))):
                    values[gaps] = one.bind(Request(one.user.rows, draws))(gaps).mean(axis=1)
                frame = frame.assign(**{one.node.name: values})
        return frame
