"""`mcmc_plot`: which parameters to show, and by which type of plot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, LimitError, choose
from stanreg.plots import drawing, intervals, parameters
from stanreg.plots.parameters import Chains
from stanreg.plots.style import Figure


@dataclass(frozen=True)
class Type:
    draw: Callable[..., Figure]
    #: How many parameters it shows unless they are named, and how many at most.
    usual: int = 25
    most: int = 100
    #: It takes several fits.
    compares: bool = False


TYPES = {
    "intervals": Type(intervals.intervals, 100, 20_000, compares=True),
    "areas": Type(intervals.areas, 40, 100, compares=True),
    "hist": Type(parameters.hist),
    "dens": Type(parameters.dens),
    "dens_overlay": Type(parameters.dens_overlay),
    "combo": Type(parameters.combo, 20, 50),
    "trace": Type(parameters.trace),
    "rank": Type(parameters.rank),
    "acf": Type(parameters.acf),
    "pairs": Type(parameters.pairs, 6, 10),
}
SPELLINGS = {"rank_overlay": "rank", "rank_hist": "rank", "acf_bar": "acf"}
#: A fit's draws, its sampler's statistics, and the parameters to show with their labels.
Source = tuple[Draws, Mapping[str, np.ndarray], Mapping[str, str]]


def mcmc_plot(
    sources: Mapping[Any, Source], kind: str, named: bool, options: Mapping[str, Any], ax: Any = None
) -> Figure:
    """`named` says that the user chose the parameters, so that none may be left out."""
    choose("type of mcmc_plot", kind, [*TYPES, *SPELLINGS])
    plot = TYPES[SPELLINGS.get(kind, kind)]
    drawing.check_options(kind, plot.draw, options, ("type", "variable", "regex"))
    if len(sources) > 1 and not plot.compares:
        raise ArgumentError(f"type={kind!r} shows one fit. To compare several, use 'intervals' or 'areas'.")
    names = list(dict.fromkeys(name for _, _, own in sources.values() for name in own))
    if not names:
        raise ArgumentError("This fit's summary has no parameters. Name some with variable=.")
    if named and len(names) > plot.most:
        raise LimitError(
            f"type={kind!r} shows at most {plot.most:,} parameters, not {len(names):,}. Narrow variable="
            + (", or use type='intervals'." if kind != "intervals" else ".")
        )
    shown, fits = set(names if named else names[: plot.usual]), {}
    for label, (draws, stats, own) in sources.items():
        if kept := [name for name in own if name in shown]:
            values = draws.by_chain(kept)
            divergent = stats.get("divergent__", np.zeros(values.shape[1:])) > 0
            fits[label] = Chains([own[name] for name in kept], values, divergent)
    figure = plot.draw(fits if plot.compares else next(iter(fits.values())), ax, **options)
    if len(shown) < len(names):
        note = f"The first {len(shown)} of {len(names):,} parameters. Choose with variable=."
        drawing.footnote(figure, note, ax)
    return figure
