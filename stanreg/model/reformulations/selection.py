"""Which reformulations a model gets."""

from collections.abc import Collection, Iterable

from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.approximation import Approximation
from stanreg.model.reformulations.base import Reformulation
from stanreg.model.reformulations.collapse import Collapse
from stanreg.model.reformulations.least_squares import Cells, SufficientStatistics
from stanreg.model.reformulations.marginal import MarginalGroups
from stanreg.model.reformulations.marginal_latent import MarginalLatent
from stanreg.model.reformulations.marginal_process import MarginalProcess
from stanreg.model.reformulations.panel import Panel
from stanreg.model.reformulations.pooled_picks import PooledPicks
from stanreg.model.reformulations.softmax_glm import SoftmaxGlm
from stanreg.model.reformulations.split_tallies import SplitTallies
from stanreg.model.reformulations.standardised import Standardised
from stanreg.model.reformulations.steps import BernoulliSteps
from stanreg.model.reformulations.tallies import Tallies
from stanreg.model.reformulations.taste_panel import TastePanel
from stanreg.model.reformulations.threads import ThreadedRows
from stanreg.model.reformulations.vectorised_logits import VectorisedLogits

#: In order of preference.
REFORMULATIONS: tuple[type[Reformulation], ...] = (
    SufficientStatistics,
    MarginalGroups,
    MarginalProcess,
    MarginalLatent,
    Cells,
    Panel,
    TastePanel,
    PooledPicks,
    Tallies,
    SplitTallies,
    Collapse,
    VectorisedLogits,
    ThreadedRows,
    BernoulliSteps,
    SoftmaxGlm,
    Standardised,
)


def choose_reformulations(
    model: CheckedModel,
    approximation: Approximation | None = None,
    textbook: bool = False,
    threads: int = 1,
    without: Collection[str] = (),
) -> list[Reformulation]:
    """The pieces that apply and pay; for a refit, those of its parent."""
    pieces = [kind(model) for kind in REFORMULATIONS if kind is not Standardised]
    if approximation:
        pieces.append(Standardised(model, approximation))
    allowed = [piece for piece in pieces if piece.id not in without and (piece.latent or not model.latent)]
    if model.inherited is not None and not textbook:
        return [piece for piece in allowed if piece.id in model.inherited and piece.applies()]
    # The user's own Stan code is written against the textbook program.
    textbook = textbook or not model.reformulate or bool(model.stanvars) or model.sample_prior == "only"
    chosen: list[Reformulation] = []
    for piece in allowed:
        taken = any(other.takes & piece.takes for other in chosen)
        wrong_threads = piece.unthreaded if threads > 1 else piece.threaded
        wanted = (piece.textbook or not textbook) and not wrong_threads
        if not taken and wanted and piece.applies() and piece.pays():
            chosen.append(piece)
    return chosen


def describe(ids: Iterable[str]) -> str:
    """Reformulations in words. One that this release no longer has is given by its id."""
    labels = {piece.id: piece.label for piece in REFORMULATIONS}
    return "; ".join(labels.get(one, one) for one in ids)
