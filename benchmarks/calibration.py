"""Simulation-based calibration: python -m benchmarks.calibration [replications] [backend] [row ...].

If the truth is drawn from the prior and the posterior is right, the truth's rank among the draws is uniform.
A run of all rows rewrites the manual's table and figure. A run of named rows only prints their table.
"""

import sys
import warnings
import zlib
from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import stanreg
from benchmarks import pages
from benchmarks.generators import GENERATORS
from benchmarks.generators.common import Generator
from benchmarks.generators.regressions import PLANTED
from stanreg.model.reformulations.selection import REFORMULATIONS

#: The chance that a correct package fails anywhere.
LEVEL = 0.01
THINNING = 8
#: Four panels across keep the titles legible at the width of a page.
PANELS_ACROSS = 4
WARMUPS = ("Laplace", "pilot", "full")


def replicate(generator: Generator, rng: np.random.Generator) -> tuple[stanreg.Model, dict[str, float]]:
    """A model and its truth. Rejecting data that lack a category looks at the data alone, so ranks stay uniform."""
    while True:
        data, truth = generator.simulate(rng)
        try:
            model = stanreg.Model(
                generator.formula, data, generator.family, prior=generator.priors, data2=generator.data2
            )
        except (stanreg.DataError, stanreg.FamilyError):
            continue
        if {name for parameter in model.parameters for name in parameter.names if name} == set(truth):
            break
    if generator.forced:
        model.inherited = tuple(one.id for one in REFORMULATIONS if one.id == generator.forced)
    return model, truth


def refit(generators: list[Generator], count: int, backend: str) -> dict[str, tuple[pd.DataFrame, Counter]]:
    """One batch for all generators, which share their options, so that its workers start only once."""
    cases = {}
    for generator in generators:
        rng = np.random.default_rng(zlib.crc32(generator.name.encode()))
        cases[generator.name] = {f"{generator.name} {k}": replicate(generator, rng) for k in range(count)}
    models = {name: model for own in cases.values() for name, (model, _) in own.items()}
    batch = stanreg.brm_batch(models, chains=2, seed=1, backend=backend, **generators[0].options)
    for name, error in batch.errors.items():
        print(f"{name} failed: {error}", file=sys.stderr)
    return {name: ranks(own, batch.fits) for name, own in cases.items()}


def ranks(cases: dict, fits: dict) -> tuple[pd.DataFrame, Counter]:
    """Each replication's ranks on (0, 1), and how the chains were warmed up."""
    rng = np.random.default_rng(0)
    rows, warmups = [], Counter()
    for name, (model, truth) in cases.items():
        if (fit := fits.get(name)) is None:
            continue
        draws = fit.as_draws_df()[list(truth)].assign(log_lik=fit.log_lik().sum(axis=1)).iloc[::THINNING]
        actual = pd.Series(truth | {"log_lik": model.from_draws(pd.DataFrame([truth])).log_lik().sum()})
        rows.append(((draws < actual).sum() + rng.random(len(actual))) / (len(draws) + 1))
        warmups[next(kind for kind in WARMUPS[::-1] if kind in fit.info.adaptation)] += 1
    return pd.DataFrame(rows), warmups


def p_values(table: pd.DataFrame) -> pd.Series:
    """For each quantity, tests of any departure (Kolmogorov-Smirnov) and of a wrong spread (chi-square)."""
    squares = np.square(stats.norm.ppf(table)).sum(axis=0)
    spread = 2 * np.minimum(stats.chi2.cdf(squares, len(table)), stats.chi2.sf(squares, len(table)))
    shape = stats.kstest(table, "uniform").pvalue
    return pd.Series([*shape, *spread], [*table.columns] * 2)


def draw(tables: dict[str, pd.DataFrame]) -> None:
    height = -(-len(tables) // PANELS_ACROSS)
    figure, grid = (
        Figure(figsize=(2.6 * PANELS_ACROSS, 1.5 * height), layout="constrained"),
        np.linspace(0, 1, 101),
    )
    panels = figure.subplots(height, PANELS_ACROSS, sharex=True, sharey=True).ravel()
    for axes, (name, table) in zip(panels, tables.items(), strict=False):
        low, high = np.array(stats.binom.interval(0.999, len(table), grid)) / len(table) - grid
        axes.fill_between(grid, low, high, color="0.9")
        for column, values in table.items():
            style = (
                {"color": "#D55E00", "lw": 1.6} if column == "log_lik" else {"color": "#0072B2", "lw": 0.6}
            )
            axes.plot(grid, np.searchsorted(np.sort(values), grid) / len(table) - grid, **style)
        axes.set_title(name, fontsize=10)
    for axes in panels[len(tables) :]:
        axes.set_axis_off()
    figure.supxlabel(
        "Rank of the truth (blue: parameters; orange: log likelihood; grey: pointwise 99.9% band)"
    )
    figure.supylabel("Empirical CDF minus uniform")
    figure.savefig(pages.DOCS / "images" / "calibration.png", dpi=80)


def named(names: tuple[str, ...]) -> list[Generator]:
    """The rows of these names, or all rows if there are none."""
    rows = {one.name: one for one in [PLANTED, *GENERATORS]}
    for name in names:
        if name not in rows:
            sys.exit(f"No row is named {name!r}. The rows are: {', '.join(map(repr, rows))}.")
    return [rows[name] for name in names or rows]


def main(count: int = 200, backend: str = "cmdstanpy", *names: str) -> int:
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    results = {}
    for _, alike in groupby(named(names), key=lambda one: one.options):
        results |= refit(list(alike), count, backend)
    tests = {name: p_values(table) for name, (table, _) in results.items()}
    limit = LEVEL / sum(map(len, tests.values()))
    rows, sound = [], True
    for name, (table, warmups) in results.items():
        passes = tests[name].min() > limit
        sound &= passes != (name == PLANTED.name) and len(table) == count
        used = " / ".join(str(warmups[kind]) for kind in WARMUPS)
        used += f"; **{count - len(table)} failed**" * (len(table) < count)
        rows.append(
            [name, table.shape[1], used, f"{tests[name].min():.2g}", "uniform" if passes else "**rejected**"]
        )
    header = ["Model", "Quantities", f"Warm-ups: {' / '.join(WARMUPS)}", "Smallest p", "Ranks"]
    note = f"{count} replications a model on `{backend}`; a p-value under {limit:.1g} rejects."
    report = f"{pages.table(header, rows)}\n\n{note}"
    if names:
        print(report)
    else:
        pages.publish("validation.md", "calibration", report)
        draw({name: table for name, (table, _) in results.items()})
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main(*(int(word) if word.isdigit() else word for word in sys.argv[1:])))
