"""The summary of a fit, in brms's layout."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from stanreg.codegen.html import render_html
from stanreg.core.errors import ArgumentError
from stanreg.core.parameter import COEFFICIENTS, FURTHER
from stanreg.fit.base import FitBase
from stanreg.model.reformulations.selection import describe
from stanreg.posterior.summaries import Summariser
from stanreg.results.health import problems
from stanreg.terms.group_block import HYPERPARAMETERS


@dataclass(frozen=True, repr=False)
class Summary:
    """What `print(fit)` shows."""

    #: Pairs such as ("Family", "gaussian").
    header: list[tuple[str, str]]
    #: By title and subtitle.
    tables: dict[tuple[str, str], pd.DataFrame]
    problems: list[str]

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
        found = {
            subtitle: table for (title, subtitle), table in self.tables.items() if title == HYPERPARAMETERS
        }
        return {subtitle[1:].rpartition(" (Number")[0]: table for subtitle, table in found.items()}

    def captioned(self) -> dict[str, pd.DataFrame]:
        """The tables as text, each under one caption."""
        return {": ".join(filter(None, key)): formatted(table) for key, table in self.tables.items()}

    def _repr_html_(self) -> str:
        return render_html("summary", summary=self)

    def __repr__(self) -> str:
        width = max(len(name) for name, _ in self.header)
        lines = [
            f"{name:>{width}}: " + text.replace("\n", "\n" + " " * (width + 2)) for name, text in self.header
        ]
        previous = None
        for (title, subtitle), table in self.tables.items():
            lines += ["", *([f"{title}:"] if title != previous else []), *filter(None, [subtitle])]
            lines.append(formatted(table).to_string())
            previous = title
        for problem in self.problems:
            lines += ["", textwrap.fill(f"Warning: {problem}", 100)]
        return "\n".join(lines)


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Two decimals, as in brms, or more for a row that they would round away."""

    def row(values: pd.Series) -> list[str]:
        size = values.iloc[1] if values.iloc[1] > 0 else abs(values.iloc[0])
        decimals = 2 if not 0 < size < 0.01 else 1 - math.floor(math.log10(size))
        form = f".{decimals}f" if decimals <= 6 else ".2e"
        forms = [form] * 4 + [".2f", ".0f", ".0f"]
        return [
            "NA" if math.isnan(value) else format(value, own)
            for value, own in zip(values, forms, strict=False)
        ]

    return pd.DataFrame([row(values) for _, values in table.iterrows()], table.index, table.columns)


def _draws_text(fit: FitBase) -> str:
    info, total = fit.info, len(fit.draws)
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


def _header(fit: FitBase) -> list[tuple[str, str]]:
    model, info = fit.model, fit.info
    families = [response.family for response in model.responses]
    links = [
        "; ".join(
            f"{name} = {response.family.link if predictor.scope.dpar.main else predictor.scope.dpar.link}"
            for name, predictor in response.predictors.items()
        )
        for response in model.responses
    ]
    names = ", ".join(family.name for family in families)
    header = [
        ("Family", names if len(families) == 1 else f"MV({names})"),
        ("Links", "\n".join(links)),
        ("Formula", str(model.formula)),
        *(note for family in families for note in family.notes().items()),
        ("Data", f"Number of observations: {len(model.rows)}"),
        ("Draws", _draws_text(fit) + ("\nfrom the priors alone" if model.sample_prior == "only" else "")),
    ]
    if info and info.algorithm == "sampling":
        parts = ["NUTS", info.adaptation, f"seed = {info.seed}" if info.seed is not None else ""]
        header.append(("Sampler", "; ".join(filter(None, parts))))
    return header + ([("Speed", describe(fit.reformulations))] if fit.reformulations else [])


def summarise(fit: FitBase, prob: float, robust: bool, probs: Sequence[float] | None) -> Summary:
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
        fit.model.parameters, key=lambda one: not one.section.title.endswith("Hyperparameters")
    ):
        for name, label in zip(parameter.names, parameter.labels or parameter.names, strict=True):
            if parameter.section.title and name in fit.draws:
                sections.setdefault((parameter.section.title, parameter.section.subtitle), {})[name] = label
    tables = {}
    for key, labels in sections.items():
        table = summariser.frame(fit.draws.take(list(labels)), list(labels))
        if fit.info is None or fit.info.algorithm == "sampling":
            table = table.join(fit.convergence.set_axis(["Rhat", "Bulk_ESS", "Tail_ESS"], axis=1))
        tables[key] = table.rename(index=labels)
    return Summary(_header(fit), tables, problems(fit))
