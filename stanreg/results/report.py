"""One self-contained HTML page about a fit."""

import base64
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stanreg.codegen.html import render_html
from stanreg.core.arguments import keywords
from stanreg.core.bars import progress_bar
from stanreg.core.errors import StanregError
from stanreg.plots.predictive import TYPES, default_type, has_order, pp_check
from stanreg.plots.replicates import Replicates
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.effects.group_effects import AUTO, GroupEffects, described
from stanreg.posterior.labels import has_labels
from stanreg.posterior.population.closed_forms import Outcome
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import interval_summariser
from stanreg.priors.table import used_table
from stanreg.results import figures
from stanreg.results.checks import check_table
from stanreg.results.effects import ConditionalEffects, conditional_effects
from stanreg.results.health import ESS_A_CHAIN, RHAT_LIMIT, tree_depth_limit
from stanreg.results.heterogeneity import icc
from stanreg.results.identities import Identities
from stanreg.results.scores import Scored
from stanreg.results.summary import Summary, summarise
from stanreg.storage.atomic import as_path, check_writable, replacing

#: The most effects that are drawn for a response, and the most labels of a confusion matrix.
MAX_EFFECTS = 12
MAX_LABELS = 10
#: The mass of every interval on the page.
MASS = 0.95
#: The resolution of the pictures, and that of a web page, by which their widths are stated.
_DOTS_AN_INCH = 140
_PIXELS_AN_INCH = 96
_REPLICATES = "The observed {}, and data simulated from the model. They should look alike."
_CAPTIONS = {
    "calibration": "How often each {} occurred, against its predicted probability. Bars should reach the diagonal.",
    "error_binned": "The residuals of {}, averaged over similar predictions. They should show no pattern.",
    "loo_pit": "Where each {} falls in its leave-one-out prediction. The line should stay in the band.",
}
#: A caption, and how to draw its figure.
Plan = tuple[str, Callable[[], Any]]


@dataclass(frozen=True)
class Picture:
    """A figure in base 64; or none, and the reason as its caption."""

    caption: str
    png: str = ""
    width: int = 0


def _picture(caption: str, draw: Callable[[], Any], identities: Identities) -> Picture:
    try:
        figure = draw()
    except StanregError as refusal:
        return Picture(identities.masked(str(refusal)))
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=_DOTS_AN_INCH, metadata={"Software": None})
    width = round(figure.get_figwidth() * _PIXELS_AN_INCH)
    return Picture(caption, base64.b64encode(file.getvalue()).decode(), width)


def _summary(fit: FitState, identities: Identities) -> Summary:
    summary = summarise(fit, MASS, omitted=identities.parameters)
    header = [(name, identities.masked(text)) for name, text in summary.header]
    return replace(summary, header=header, problems=[identities.masked(text) for text in summary.problems])


def _priors(fit: FitState, identities: Identities) -> pd.DataFrame:
    table = identities.without_priors(used_table(fit.model.assigned)).replace({"prior": {"": "flat"}})
    return table.loc[:, (table != "").any()]


def _diagnostics(fit: FitState) -> Iterator[tuple[str, str]]:
    """Each diagnostic's name, and its value in words."""
    info = fit.info
    table = fit.convergence
    total = len(fit.draws)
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
        deepest = np.sum(fit.stats["treedepth__"] >= tree_depth_limit(fit, info))
        yield "At the largest tree depth", f"{deepest} of {total}"


def _effects_figure(compute: Callable[[], ConditionalEffects], identities: Identities) -> Any:
    """The figure, whose footnote of held values names no member of a grouping."""
    computed = compute()
    for place, effect in enumerate(computed.effects):
        held = {name: value for name, value in effect.held.items() if name not in identities.columns}
        computed.effects[place] = replace(effect, held=held)
    return computed.plot()


def _effects(fit: FitState, identities: Identities, seed: int) -> Iterator[Plan]:
    """Each response's conditional effects, for the population of any groups."""
    for response in fit.model.responses:
        covariates = Covariates(fit.model, [response])
        every = covariates.default_effects()
        effects = [names for names in every if identities.columns.isdisjoint(names)]
        many = len(effects) > MAX_EFFECTS
        chosen = None
        if many or effects != every:
            chosen = [":".join(names) for names in effects[:MAX_EFFECTS]]
        options = {"re_formula": AUTO, "incl_autocor": False, "resp": response.name or None, "seed": seed}
        compute = partial(conditional_effects, fit, chosen, options, interval_summariser(MASS, robust=True))
        caption = (
            f"What the model expects of {response.syntax.text}: medians with {MASS:.0%} intervals. Other numbers "
            "are at their means and other factors at their first levels."
        )
        if treatments := GroupEffects(fit, covariates, options, (), Outcome()).treatments:
            caption += " " + described(treatments)
        if many:
            caption += f" These are the first {MAX_EFFECTS} of {len(effects)} effects."
        yield caption, partial(_effects_figure, compute, identities)


def _checks(fit: FitState, seed: int) -> Iterator[Plan]:
    """The predictive checks that suit each observed response."""
    for response in fit.model.responses:
        if response.syntax.unobserved:
            continue
        options = {"resp": response.name or None, "seed": seed}
        kinds = [default_type(Replicates(fit, None, options))]
        if fit.model.sample_prior != "only":
            if has_labels(response) and "cens" not in response.additions:
                kinds += ["calibration", "error_binned"]
            if has_order(response.family) and "calibration" not in kinds[:1]:
                kinds.append("loo_pit")
        for kind in dict.fromkeys(kinds):
            mass = {"prob": MASS} if "prob" in keywords(TYPES[kind].draw) else {}
            caption = _CAPTIONS.get(kind, _REPLICATES).format(response.syntax.text)
            yield caption, partial(pp_check, fit, kind, None, None, options | mass)


def _adequacy(fit: FitState, identities: Identities, seed: int) -> dict[str, Any]:
    """The table of `check()` with its picture, or the reason why there is none."""
    try:
        checks = check_table(fit, None, None, None, seed)
    except StanregError as refusal:
        return {"reason": identities.masked(str(refusal))}
    if checks.empty:
        return {"reason": "No check applies to this model."}
    table = checks.readable()[["check", "p", "finding"]]
    picture = _picture("What each check looks at. Flagged ones are red.", checks.plot, identities)
    return {"table": table, "flags": int(checks["flagged"].sum()), "pictures": [picture]}


def _variance_shares(fit: FitState) -> dict[str, Any]:
    """The table of `icc()` for each response that has one, under its caption."""
    tables = {}
    for response in fit.model.responses:
        with suppress(StanregError):
            table = icc(fit, MASS, True, response.name or None).round(3).rename_axis(None)
            tables[f"Shares of the variance of {response.syntax.text}, with {MASS:.0%} intervals"] = table
    return tables


def _scores(fit: FitState, identities: Identities, seed: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each response with labels: its scores, its confusion matrix if that is small, and any doubts."""
    for response in filter(has_labels, fit.model.responses):
        try:
            scored = Scored(fit, None, {"resp": response.name or None, "seed": seed})
        except StanregError as refusal:
            yield (
                response.syntax.text,
                {"facts": [], "tables": {}, "doubts": [identities.masked(str(refusal))]},
            )
            continue
        facts = [(name, f"{value:.{1 if name == 'elpd' else 3}f}") for name, value in scored.scores().items()]
        tables = {}
        if len(scored.forecasts.labels) <= MAX_LABELS:
            tables["Observed (rows) by most probable (columns)"] = scored.confusion_matrix().round(1)
        yield response.syntax.text, {"facts": facts, "tables": tables, "doubts": scored.doubts}


def _page(fit: FitState, title: str | None, seed: int, program: str) -> str:
    identities = Identities(fit.model)
    shown = identities.without_parameters(fit)
    intervals = partial(figures.mcmc_plot, shown, "intervals", None, False, {"prob": MASS})
    traces = partial(figures.mcmc_plot, shown, "combo", None, False, {})
    plans: dict[str, list[Plan]] = {
        "estimates": [("Posterior intervals of the coefficients.", intervals)],
        "chains": [
            ("Each parameter's density and trace. The chains should overlap and show no trend.", traces)
        ],
        "effects": list(_effects(fit, identities, seed)),
        "checks": list(_checks(fit, seed)),
    }
    pictures: dict[str, list[Picture]] = {section: [] for section in plans}
    steps = [(section, plan) for section in plans for plan in plans[section]]
    for section, (caption, draw) in progress_bar("Drawing the report", steps):
        pictures[section].append(_picture(caption, draw, identities))
    scores = dict(_scores(fit, identities, seed)) if fit.model.sample_prior != "only" else {}
    stored = [criterion for criterion in fit.criteria.values() if isinstance(criterion, Criterion)]
    return render_html(
        "report",
        title=title or "; ".join(fit.model.formula.lines()),
        summary=_summary(fit, identities),
        left_out=identities.note(),
        edited=fit.edited,
        priors=_priors(fit, identities),
        diagnostics=[(name, identities.masked(text)) for name, text in _diagnostics(fit)],
        criteria={criterion.name: criterion.estimates.map("{:.1f}".format) for criterion in stored},
        scores=scores,
        variance_shares=_variance_shares(fit),
        adequacy=_adequacy(fit, identities, seed),
        advice=[criterion.advice() for criterion in stored if criterion.advice()],
        program=identities.masked(program),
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
