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
    """The `TrueValues` of `mi(x)` in the formulas of the response `user`. The response `owner` is `x` itself."""

    def __init__(self, call: Node, user: Response, responses: Sequence[Response], namer: Namer) -> None:
        arguments = latent_arguments(call)
        self.text = deparse(call)
        self.node = arguments["x"]
        owner = next((response for response in responses if response.syntax.response == self.node), None)
        if owner is None or owner.latent is None:
            raise FormulaError(
                f"{self.text} needs a model of its own for {deparse(self.node)}. Add one with mvbf(), as in "
                f"'{deparse(self.node)} | mi() ~ 1', and pass rescor=False."
            )
        if owner is user:
            raise FormulaError(f"{self.text} is on both sides of the formula. Remove it from the right.")
        if "cens" in owner.additions:
            raise FormulaError(f"{self.text} would take censored values for true ones. Mark them as missing.")
        self.owner = owner
        self.user = user
        self.source: LatentResponse = owner.latent
        self.source.predicts = True

        self.idx = Variable.learn(arguments["idx"], user.all_rows.frame) if "idx" in arguments else None
        #: For each row of `user`, the row of `owner` that it reads.
        self.positions = self._matched(user.rows.frame) if self.idx else self._aligned()
        #: The Stan array of those rows; "" if each row reads its own.
        self.index = ""
        self.stan = self.source.stan
        if self.idx or not np.array_equal(user.positions, owner.positions):
            self.index = f"idxl_{namer.count('idxl')}"
            self.stan += f"[{self.index}]"

    def _aligned(self) -> np.ndarray:
        """For each row of `user`, the place of the same row of the data among those of `owner`."""
        places = pd.Index(self.owner.positions).get_indexer(pd.Index(self.user.positions))
        if (places < 0).any():
            raise FormulaError(
                f"{self.text} is needed in rows that the subset() of {self.owner.syntax.text!r} leaves out. Give "
                f"that response index(id), and name each row's match, as in mi({deparse(self.node)}, idx = id)."
            )
        return places

    def _matched(self, frame: pd.DataFrame) -> np.ndarray:
        """For each row of the frame, the row of `owner` whose `index()` is its `idx`."""
        index: Any = self.owner.additions.get("index")
        if index is None or self.idx is None:
            raise FormulaError(f"{self.text} needs index() in the formula of {self.owner.syntax.text!r}.")
        wanted = self.idx.series(frame)
        places = index.labels(self.owner.rows.frame).get_indexer(pd.Index(wanted.to_numpy(object)))
        refuse_rows(places < 0, wanted, f"no fitted row of {self.owner.syntax.text!r} has that index()")
        return places

    def fragment(self, build: Build) -> Fragment:
        if not self.index:
            return self.source.fragment()
        return Fragment(
            "matched_rows.stan.j2",
            context={"name": self.index},
            data={self.index: self.positions + 1},
            parts={"source": self.source.fragment()},
            key=self.index,
        )

    def bind(self, request: Request) -> Share:
        if request.original:
            return self.source.fitted(request, self.positions)
        if self.idx:
            return self.source.fitted(request, self._matched(request.rows.frame))
        return self.source.on_new_rows(request)


def _terms(response: Response) -> list[LatentEffects]:
    """The terms with `mi()` or `me()` in any of a response's formulas."""
    return [term for predictor in response.all_predictors for term in predictor.terms_of(LatentEffects)]


class LatentValues:
    """A model's latent responses, noisy predictors and subsets. It is false if there are none."""

    def __init__(self, responses: Sequence[Response], namer: Namer) -> None:
        self.responses = responses
        #: The responses that have `mi()`.
        self.sources = [response.latent for response in responses if response.latent]
        self.subsets = any("subset" in response.additions for response in responses)
        self.terms = [term for response in responses for term in _terms(response)]
        #: The `me()` predictors, in one block for each `gr`.
        self.blocks: list[NoisyBlock] = []
        #: The `mi()` predictors, one for each response that uses each.
        self.missing: list[MissingPredictor] = []
        noisy = self._noisy_predictors(namer)
        for response in responses:
            self._join(response, noisy, namer)
        self._find_circles()

    def _join(self, response: Response, noisy: dict[Node, NoisyPredictor], namer: Namer) -> None:
        """Give each of a response's terms the true values of the calls in it."""
        serial = any(term.serial for predictor in response.all_predictors for term in predictor.terms)
        if response.latent and serial:
            raise FormulaError("ar() and its kin do not combine with mi() on the same response.")
        true_values: dict[Node, NoisyPredictor | MissingPredictor] = dict(noisy)
        for term in _terms(response):
            for call in term.recorded:
                if call not in true_values:
                    predictor = MissingPredictor(call, response, self.responses, namer)
                    true_values[call] = predictor
                    self.missing.append(predictor)
            term.values = {call: true_values[call] for call in term.recorded}

    def __bool__(self) -> bool:
        return bool(self.sources or self.terms or self.subsets)

    @property
    def parameters(self) -> list[Parameter]:
        of_blocks = [parameter for block in self.blocks for parameter in block.parameters]
        of_sources = [parameter for source in self.sources for parameter in source.parameters]
        return of_blocks + of_sources

    def _noisy_predictors(self, namer: Namer) -> dict[Node, NoisyPredictor]:
        """The true values of each `me()` call. Their blocks are added to `blocks`."""
        all_calls = [call for term in self.terms for call in term.recorded]
        calls = [call for call in all_calls if isinstance(call, Call) and call.name == "me"]
        if calls and self.subsets:
            raise FormulaError(
                "me() does not combine with subset(). Model x by 'x | mi(sdx) ~ 1', and use mi(x)."
            )
        first_calls: dict[Node, Node] = {}
        for call in calls:
            first = first_calls.setdefault(latent_arguments(call)["x"], call)
            if latent_arguments(first) != latent_arguments(call):
                raise FormulaError(f"{deparse(first)} and {deparse(call)} differ. Write a variable one way.")
        by_group: dict[Node | None, list[Node]] = {}
        for first in first_calls.values():
            by_group.setdefault(latent_arguments(first).get("gr"), []).append(first)

        correlated = all(response.syntax.formula.mecor is not False for response in self.responses)
        by_variable: dict[Node, NoisyPredictor] = {}
        for members in by_group.values():
            block = NoisyBlock(members, self.responses[0].rows.frame, correlated, namer)
            self.blocks.append(block)
            for place, member in enumerate(members):
                by_variable[latent_arguments(member)["x"]] = NoisyPredictor(block, place)
        return {call: by_variable[latent_arguments(call)["x"]] for call in calls}

    def _find_circles(self) -> None:
        """Mark the responses that help to predict their own predictors, and warn of them."""
        for source in self.sources:
            # The response and all that it depends on. No chain of them is longer than the number of sources.
            ancestors = {source.response}
            for _ in self.sources:
                ancestors |= {predictor.owner for predictor in self.missing if predictor.user in ancestors}
            users = {predictor.user for predictor in self.missing if predictor.source is source}
            source.circular = bool(users & ancestors)
        circle = [repr(source.response.syntax.text) for source in self.sources if source.circular]
        if circle:
            warn(
                f"{' and '.join(circle)} predict each other, so their formulas do not make a joint distribution, "
                "and the intervals will be too narrow. Put them in an order, each predicted by earlier ones."
            )

    def unscorable(self, responses: Sequence[Response], correlated: bool) -> str:
        """Why these responses have no log likelihood by row; "" if they have one."""
        for response in responses:
            source = response.latent
            if source and source.noisy and (source.predicts or correlated or not source.normal):
                return (
                    f"Each row of {source.response.syntax.text!r} measures a true value of its own, which cannot be "
                    "integrated out here, so a log likelihood would not say how well the model predicts. "
                    "Choose another response with resp=, or compare parameters."
                )
        return ""

    def require_generated(self, correlated: bool) -> None:
        """Refuse a `log_lik` in Stan that would differ from the fit's own."""
        for source in self.sources:
            is_joint = correlated or source.response.family.components
            if source.noisy or (is_joint and source.gaps.any()):
                raise ArgumentError(
                    "The program cannot generate log_lik for a response with mi(sdy), or with mi() and rescor or a "
                    "mixture. Leave it out, and read the output with from_csv()."
                )

    def rows_of(self, responses: Sequence[Response], frame: pd.DataFrame, draws: Draws | None = None) -> Any:
        """The model's rows as one response sees them. With `draws`, missing predictors take posterior means."""
        if len(responses) == 1 and self.subsets:
            frame = frame.iloc[responses[0].positions]
        for predictor in self.missing:
            in_these_rows = predictor.user in responses and len(predictor.positions) == len(frame)
            if not in_these_rows or not isinstance(predictor.node, Name):
                continue
            values = predictor.source.y[predictor.positions]
            gaps = np.flatnonzero(np.isnan(values))
            if draws is not None and len(gaps):
                true_values = predictor.bind(Request(predictor.user.rows, draws))
                values[gaps] = true_values(gaps).mean(axis=1)
            frame = frame.assign(**{predictor.node.name: values})
        return frame
