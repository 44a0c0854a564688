"""One self-contained HTML page about a fit."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from stanreg.codegen.html import render_html
from stanreg.core.errors import StanregError
from stanreg.plots.predictive import has_order
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.state import FitState
from stanreg.priors.table import used_table
from stanreg.results import figures
from stanreg.results.effects import conditional_effects
from stanreg.results.health import ESS_A_CHAIN, RHAT_LIMIT
from stanreg.results.summary import summarise
from stanreg.storage.atomic import as_path, check_writable, replacing

MAX_EFFECTS = 12
_DOTS_AN_INCH, _PIXELS_AN_INCH = 140, 96
#: A caption, and how to draw its figure.
Plan = tuple[str, Callable[[], Any]]


@dataclass(frozen=True)
class Picture:
    """A figure in base 64; or none, and the reason as its caption."""

    caption: str
    png: str = ""
    width: int = 0


def _picture(caption: str, draw: Callable[[], Any]) -> Picture:
    try:
        figure = draw()
    except StanregError as refusal:
        return Picture(str(refusal))
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=_DOTS_AN_INCH, metadata={"Software": None})
    return Picture(
        caption, base64.b64encode(file.getvalue()).decode(), round(figure.get_figwidth() * _PIXELS_AN_INCH)
    )


def _priors(fit: FitState) -> pd.DataFrame:
    table = used_table(fit.model.assigned).replace({"prior": {"": "flat"}})
    return table.loc[:, (table != "").any()]


def _diagnostics(fit: FitState) -> Iterator[tuple[str, str]]:
    info, table, total = fit.info, fit.convergence, len(fit.draws)
    if info and info.algorithm != "sampling":
        yield "Approximation", f"{info.algorithm}, so there are no chains to diagnose"
        return
    if len(rhat := table["rhat"].dropna()):
        yield "Largest R-hat", f"{rhat.max():.3f}, for {rhat.idxmax()} (should be at most {RHAT_LIMIT})"
    for part in ("bulk", "tail"):
        if len(ess := table[f"ess_{part}"].dropna()):
            enough = ESS_A_CHAIN * fit.draws.chains
            yield f"Least {part} ESS", f"{ess.min():.0f}, for {ess.idxmin()} (should be at least {enough})"
    if "divergent__" in fit.stats:
        yield "Divergent transitions", f"{np.sum(fit.stats['divergent__']):.0f} of {total}"
    else:
        yield "Divergent transitions", "unknown: the draws came without the sampler's statistics"
    if info and info.max_treedepth and "treedepth__" in fit.stats:
        yield (
            "At the largest tree depth",
            f"{np.sum(fit.stats['treedepth__'] >= info.max_treedepth)} of {total}",
        )


def _effects(fit: FitState, seed: int) -> Iterator[Plan]:
    for response in fit.model.responses:
        effects = Covariates(fit.model, [response]).default_effects()
        many = len(effects) > MAX_EFFECTS
        chosen = [":".join(names) for names in effects[:MAX_EFFECTS]] if many else None
        options = {"re_formula": "~0", "incl_autocor": False, "resp": response.name or None, "seed": seed}
        compute = partial(conditional_effects, fit, chosen, options)
        caption = (
            f"What the model expects of {response.syntax.text}: medians with 95% intervals. Other numbers are at "
            "their means and other factors at their first levels; group effects are left out."
        )
        more = f" These are the first {MAX_EFFECTS} of {len(effects)} effects." if many else ""
        yield caption + more, partial(lambda compute: compute().plot(), compute)


def _checks(fit: FitState, seed: int) -> Iterator[Plan]:
    for response in fit.model.responses:
        check = partial(figures.pp_check, fit, options={"resp": response.name or None, "seed": seed})
        name = response.syntax.text
        yield f"The observed {name}, and data simulated from the model. They should look alike.", check
        if has_order(response.family) and fit.model.sample_prior != "only":
            caption = (
                f"Where each {name} falls in its leave-one-out prediction. The line should stay in the band."
            )
            yield caption, partial(check, "loo_pit")


def _page(fit: FitState, title: str | None, seed: int, program: str) -> str:
    plot = partial(figures.mcmc_plot, fit, variable=None, regex=False, options={})
    plans: dict[str, list[Plan]] = {
        "estimates": [("Posterior intervals of the parameters.", partial(plot, "intervals"))],
        "chains": [
            (
                "Each parameter's density and trace. The chains should overlap and show no trend.",
                partial(plot, "combo"),
            )
        ],
        "effects": list(_effects(fit, seed)),
        "checks": list(_checks(fit, seed)),
    }
    pictures: dict[str, list[Picture]] = {section: [] for section in plans}
    steps = [(section, plan) for section, own in plans.items() for plan in own]
    for section, plan in tqdm(steps, desc="Drawing the report", delay=3, leave=False, disable=None):
        pictures[section].append(_picture(*plan))
    stored = [one for one in fit.criteria.values() if isinstance(one, Criterion)]
    return render_html(
        "report",
        title=title or "; ".join(fit.model.formula.lines()),
        summary=summarise(fit),
        priors=_priors(fit),
        diagnostics=list(_diagnostics(fit)),
        criteria={one.name: one.estimates.map("{:.1f}".format) for one in stored},
        advice=[one.advice() for one in stored if one.advice()],
        program=program,
        version=version("stanreg"),
        **pictures,
    )


def write_report(fit: FitState, path: Any, title: str | None, seed: int, program: str) -> Path:
    """Write the page, which ends with the Stan `program`."""
    target = as_path(path, "path")
    # A bad seed would otherwise only show on the page, as the reason for each missing figure.
    fit.prediction(seed=seed)
    check_writable(target)
    text = _page(fit, title, seed, program)
    with replacing(target) as file:
        file.write(text.encode("utf-8", "replace"))
    return target
