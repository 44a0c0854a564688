"""The summary of a fit, in brms's layout."""

import math
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from stanreg.codegen.html import render_html
from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError
from stanreg.core.parameter import COEFFICIENTS, FURTHER
from stanreg.model.reformulations.selection import describe
from stanreg.model.response import Response
from stanreg.posterior.counts import observation_counts
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import Summariser
from stanreg.results.censoring import censoring_notes
from stanreg.results.digits import MOST_DIGITS, precise
from stanreg.results.health import problems
from stanreg.results.modes import search_text
from stanreg.results.survey import design_notes
from stanreg.terms.group import Group
from stanreg.terms.group_block import HYPERPARAMETERS
from stanreg.terms.population import Population


@dataclass(frozen=True, repr=False)
class Summary:
    """What `print(fit)` shows."""

    #: Pairs such as ("Family", "gaussian").
    header: list[tuple[str, str]]
    #: By title and subtitle.
    tables: dict[tuple[str, str], pd.DataFrame]
    problems: list[str]
    #: Decimals to print; None for as many as each row needs.
    digits: int | None = None

    @property
    def fixed(self) -> pd.DataFrame | None:
        """The regression coefficients."""
        return self.tables.get((COEFFICIENTS, ""))

    @property
    def spec_pars(self) -> pd.DataFrame | None:
        """The further distributional parameters."""
        return self.tables.get((FURTHER.title, ""))

    @property
    def random(self) -> dict[str, pd.DataFrame]:
        """The standard deviations and correlations of each grouping factor."""
        return {
            subtitle.removeprefix("~").rpartition(" (Number")[0]: table
            for (title, subtitle), table in self.tables.items()
            if title == HYPERPARAMETERS
        }

    def captioned(self) -> dict[str, pd.DataFrame]:
        """The tables as text, each under one caption."""
        return {
            ": ".join(filter(None, key)): formatted(table, self.digits) for key, table in self.tables.items()
        }

    def _repr_html_(self) -> str:
        return render_html("summary", summary=self)

    def __repr__(self) -> str:
        width = max(len(name) for name, _ in self.header)
        lines = [
            f"{name:>{width}}: " + text.replace("\n", "\n" + " " * (width + 2)) for name, text in self.header
        ]
        previous = None
        for (title, subtitle), table in self.tables.items():
            lines.append("")
            if title != previous:
                lines.append(f"{title}:")
            if subtitle:
                lines.append(subtitle)
            lines.append(formatted(table, self.digits).to_string())
            previous = title
        for problem in self.problems:
            lines += ["", textwrap.fill(f"Warning: {problem}", 100)]
        return "\n".join(lines)


def formatted(table: pd.DataFrame, digits: int | None = None) -> pd.DataFrame:
    """A summary's table as text, with `digits` decimals, or by default as many as each row's error needs."""

    def row(values: list[float]) -> list[str]:
        error = values[1] if values[1] > 0 else abs(values[0])
        texts = [precise(value, error) if digits is None else f"{value:.{digits}f}" for value in values[:4]]
        forms = [f".{max(2, digits or 0)}f", ".0f", ".0f"]
        texts += [format(value, form) for value, form in zip(values[4:], forms, strict=False)]
        return ["NA" if text == "nan" else text for text in texts]

    return pd.DataFrame([row(values) for values in table.to_numpy().tolist()], table.index, table.columns)


def _draws_text(fit: FitState) -> str:
    info = fit.info
    total = len(fit.draws)
    if info is None:
        return f"{total} supplied, in {fit.draws.chains} chain(s)"
    if info.algorithm != "sampling":
        k = "unknown" if info.pareto_k is None else f"{info.pareto_k:.2f}"
        return (
            f"{total} from the {info.algorithm} approximation, not from the exact posterior (Pareto k = {k})"
        )
    iterations = info.warmup + info.draws * info.thin
    return (
        f"{info.chains} chains, each with iter = {iterations}; warmup = {info.warmup}; thin = {info.thin};\n"
        f"total post-warmup draws = {total}"
    )


def _weight_sums(fit: FitState) -> list[tuple[str, str]]:
    """A line for each weighted response. The posterior is as sure as that many observations would make it."""
    lines = []
    for response in fit.model.responses:
        if "weights" in response.additions:
            known = response.known(response.rows_in(fit.model.rows).frame)
            total = response.family.observation_weights(known["weights"], known).sum()
            owner = f" for {response.name}" if response.name else ""
            lines.append(("Weights", f"sum to {round(total, 2):.15g}{owner}"))
    return lines


def _links_text(response: Response) -> str:
    """The link of each parameter that has a formula, as in `mu = identity; sigma = log`."""
    links = []
    for name, predictor in response.predictors.items():
        scope = predictor.scope
        link = scope.family.link if scope.dpar.main else scope.dpar.link
        links.append(f"{name} = {link}")
    return "; ".join(links)


def _observations_text(fit: FitState) -> str:
    counts = observation_counts(fit.prediction())
    text = f"Number of observations: {fit.model.observation_count}"
    if fit.model.unit:
        text += f" choice situations in {len(fit.model.rows)} rows"
    elif counts is not None:
        text += " rows"
    return text if counts is None else f"{text}, which stand for {counts.sum()}"


def _header(fit: FitState) -> list[tuple[str, str]]:
    model = fit.model
    info = fit.info
    families = [response.family for response in model.responses]
    names = ", ".join(family.name for family in families)
    header = [
        ("Family", names if len(families) == 1 else f"MV({names})"),
        ("Links", "\n".join(map(_links_text, model.responses))),
        ("Formula", str(model.formula)),
        *(note for family in families for note in family.notes().items()),
        *(note for response in model.responses for note in response.notes().items()),
        ("Data", _observations_text(fit)),
        *censoring_notes(model),
        *_weight_sums(fit),
        *design_notes(fit),
        ("Draws", _draws_text(fit) + ("\nfrom the priors alone" if model.sample_prior == "only" else "")),
    ]
    if info and info.algorithm == "sampling":
        parts = ["NUTS", info.adaptation, f"seed = {info.seed}" if info.seed is not None else ""]
        header.append(("Sampler", "; ".join(filter(None, parts))))
    if searched := search_text(fit):
        header.append(("Modes", searched))
    cancelled = [name for term in model.terms_of(Population) for name in term.cancelled]
    cancelled += [
        f"{name} by {term.grouping.name}" for term in model.terms_of(Group) for name in term.cancelled
    ]
    if cancelled:
        text = f"{', '.join(dict.fromkeys(cancelled))}, since only differences within each {model.unit} count"
        header.append(("Dropped", textwrap.fill(text, 90)))
    if fit.reformulations:
        header.append(("Speed", describe(fit.reformulations)))
    if fit.edited:
        header.append(("Program", "edited after export; its priors are unknown"))
    if fit.imputations > 1:
        note = f"{fit.imputations} imputed data sets; Rhat is the largest within one, ESS the sum over them"
        header.append(("Pooled", note))
    return header


def summarise(
    fit: FitState,
    prob: float = 0.95,
    robust: bool = False,
    probs: Sequence[float] | None = None,
    digits: int | None = None,
    omitted: Collection[str] = (),
) -> Summary:
    """The summary, without the rows of the parameters that are `omitted`."""
    if digits is not None:
        whole_number("digits", digits, 0, MOST_DIGITS)
    if probs is not None:
        ends = Summariser(probs).probs
        if len(ends) != 2 or not math.isclose(ends.sum(), 1):
            raise ArgumentError(
                "The summary shows a central interval, such as probs=(0.05, 0.95). Use fixef() for others."
            )
        prob = float(ends[1] - ends[0])
    if not (isinstance(prob, float) and 0 < prob < 1):
        raise ArgumentError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    summariser = Summariser(((1 - prob) / 2, (1 + prob) / 2), robust)
    summariser.columns[2:] = [f"{side}-{100 * prob:.10g}% CI" for side in "lu"]
    sections: dict[tuple[str, str], dict[str, str]] = {}
    # brms shows hyperparameters first, then coefficients, then the rest.
    for parameter in sorted(
        fit.model.parameters, key=lambda parameter: not parameter.section.title.endswith("Hyperparameters")
    ):
        for name, label in zip(parameter.names, parameter.row_labels, strict=True):
            if parameter.section.title and name in fit.draws and name not in omitted:
                sections.setdefault((parameter.section.title, parameter.section.subtitle), {})[name] = label
    if added := [name for name in fit.shown_additions if name not in omitted]:
        sections["Added to the Program", ""] = dict(zip(added, added, strict=True))
    tables = {}
    for key, labels in sections.items():
        table = summariser.frame(fit.draws.take(list(labels)), list(labels))
        if fit.info is None or fit.info.algorithm == "sampling":
            table = table.join(fit.convergence.set_axis(["Rhat", "Bulk_ESS", "Tail_ESS"], axis=1))
        tables[key] = table.rename(index=labels)
    return Summary(_header(fit), tables, problems(fit), digits)
