"""The commands and their options. Nothing slow is imported here, so that `--help` is quick."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from stanreg.cli.exits import MEANINGS
from stanreg.core.errors import ArgumentError


@dataclass(frozen=True)
class Option:
    """An option of the command line, which is also a key of a batch file. A `list` may be repeated."""

    kind: type
    metavar: str
    help: str


READING = {
    "delimiter": Option(str, "CHAR", "between fields, or 'tab'; by default the header's own"),
    "decimal": Option(str, "MARK", "'.' or ','; needed only where 1.234 or 1,234 is ambiguous"),
    "encoding": Option(str, "NAME", "of a text file, such as cp1252 or utf-16; by default UTF-8"),
    "sheet": Option(str, "NAME", "of an Excel workbook"),
    "na": Option(list, "TEXT", "a further mark for a missing value, besides NA and an empty cell"),
}
COLUMNS = {
    "factor": Option(list, "COLUMN[=A,B,...]", "a column of labels; the first level is the reference"),
    "ordered": Option(list, "COLUMN[=A,B,...]", "a column of ordered labels, lowest first"),
}
MODEL = {
    "family": Option(str, "NAME", "such as bernoulli, categorical or cumulative; by default gaussian"),
    "link": Option(str, "NAME", "such as probit"),
    "refcat": Option(str, "LABEL", "the reference category of a softmax"),
    "tree": Option(str, "TREE", "for the family cond_log, such as '(a, (b, c))'"),
    "family_option": Option(list, "KEY=VALUE", "such as threshold=equidistant or situation=person"),
    "also": Option(list, "FORMULA", "the formula of another parameter, such as 'sigma ~ x'"),
    "nl": Option(bool, "", "the first formula is non-linear"),
    "fix": Option(list, "NAME=NUMBER", "hold a parameter at a value, such as quantile=0.25"),
    "prior": Option(
        list, "PRIOR", "such as 'normal(0, 5), class=b, coef=x'; also group, dpar, nlpar, resp, lb, ub"
    ),
    "sample_prior": Option(str, "WHEN", "no, yes or only"),
}
SAMPLER = {
    "chains": Option(int, "N", "by default 4"),
    "iter": Option(int, "N", "iterations a chain, warm-up included; by default 2000"),
    "warmup": Option(int, "N", "by default as short as the model allows"),
    "thin": Option(int, "N", "keep every Nth draw"),
    "cores": Option(int, "N", "by default all"),
    "threads": Option(int, "N", "within each chain"),
    "seed": Option(int, "N", "the same seed gives the same draws"),
    "adapt_delta": Option(float, "P", "raise it towards 1 against divergences"),
    "max_treedepth": Option(int, "N", "by default 10"),
    "algorithm": Option(str, "NAME", "sampling, laplace, pathfinder, meanfield or fullrank"),
    "backend": Option(str, "NAME", "cmdstanpy, or stanli, which needs no compiler"),
}
BATCH = {
    "split": Option(
        list, "COLUMN", "fit each model to the rows of each value of this column; repeat it for several"
    ),
    "directory": Option(str, "FOLDER", "save each fit here; the same command then resumes"),
}
_FLAGS = {
    "json": "print JSON",
    "quiet": "show no progress",
    "force": "replace output files that exist, other than the inputs",
    "strict": "exit with code 7 if there are convergence problems",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message}. See '{self.prog} --help'.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"stanreg {version('stanreg')}")
        parser.exit()


def _add(parser: argparse.ArgumentParser, title: str, options: dict[str, Option]) -> None:
    group = parser.add_argument_group(title)
    for key, option in options.items():
        how: dict[str, Any] = {"metavar": option.metavar}
        if option.kind is bool:
            how = {"action": "store_true", "default": None}
        else:
            how |= {"action": "append"} if option.kind is list else {"type": option.kind}
        group.add_argument(f"--{key.replace('_', '-')}", help=option.help, **how)


def _table_options(table: argparse.ArgumentParser) -> None:
    table.add_argument("fits", nargs="+", metavar="fit", help="files from 'stanreg fit --out'")
    scale = table.add_mutually_exclusive_group()
    scale.add_argument("--effects", action="store_true", help="average comparisons, in place of coefficients")
    scale.add_argument("--exponentiate", action="store_true", help="odds, rate, hazard or time ratios")
    table.add_argument("--keep", action="append", metavar="PATTERN", help="only the terms that match")
    table.add_argument("--drop", action="append", metavar="PATTERN", help="not the terms that match")
    table.add_argument("--digits", type=int, metavar="N", help="by default as many as each error needs")
    table.add_argument("--out", "-o", metavar="FILE", help="write a .docx, .tex, .html or .md file")


def _effects_options(effects: argparse.ArgumentParser) -> None:
    effects.add_argument(
        "--type", choices=("comparisons", "slopes", "predictions", "survival", "median-survival"),
        default="comparisons", help="what to average over the fit's rows; by default comparisons",
    )  # fmt: skip
    effects.add_argument("--variable", action="append", metavar="COLUMN", help="a predictor to change")
    effects.add_argument("--by", action="append", metavar="COLUMN", help="average within its levels")
    effects.add_argument("--comparison", metavar="NAME", help="difference, ratio, lnratio, lnor or lift")
    effects.add_argument("--hypothesis", metavar="TEXT", help="contrasts among the rows, such as pairwise")
    effects.add_argument(
        "--group-effects", choices=("integrate", "include", "exclude"),
        help="for the population of groups, the sampled groups, or a median group",
    )  # fmt: skip
    effects.add_argument("--resp", help="one response of several")
    effects.add_argument("--seed", type=int, default=1, metavar="N", help="for any simulated group effects")
    effects.add_argument("--plot", metavar="FILE", help="also draw the table, as a .png, .pdf or .svg file")


def _hypothesis_options(hypothesis: argparse.ArgumentParser) -> None:
    hypothesis.add_argument("claims", nargs="+", metavar="claim", help="such as 'x > 0' or 'a > 0 & b > a'")
    hypothesis.add_argument(
        "--class", dest="class_", default="b", metavar="PREFIX", help="that the names leave out; by default b"
    )
    hypothesis.add_argument("--group", default="", metavar="COLUMN", help="for the classes sd and cor")
    hypothesis.add_argument("--alpha", type=float, default=0.05, help="what the intervals leave out")
    hypothesis.add_argument("--seed", type=int, default=1, metavar="N", help="for draws from the priors")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The arguments. Their `run` names the module and function of the command."""
    style: dict[str, Any] = {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
    about = "Bayesian regression from R-style formulas, fitted with Stan."
    top = _Parser(prog="stanreg", description=about, epilog=MEANINGS, **style)
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: str, about: str, *flags: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(run.partition(".")[2], help=about, description=about, **style)
        parser.set_defaults(run=run)
        for flag in ("json", *flags):
            parser.add_argument(f"--{flag}", action="store_true", help=_FLAGS[flag])
        return parser

    fit = command("models.fit", "fit a model and print its summary", "quiet", "strict")
    code = command("models.code", "print a model's Stan program")
    export = command("models.export", "write model.stan and data.json for a bare CmdStan", "force")
    compile_ = command("models.compile", "compile an exported program, for running by hand", "quiet")
    summary = command("fits.summary", "print the summary of a saved fit", "strict", "force")
    table = command("answers.table", "set saved fits side by side, for a paper", "force")
    effects = command("answers.effects", "average effects or predictions of a saved fit, as CSV", "force")
    hypothesis = command("answers.hypothesis", "weigh claims about a saved fit's parameters")
    predict = command("fits.predict", "predict from a saved fit, as CSV", "force")
    check = command("fits.check", "test a saved fit's residuals for faults of the model", "force")
    loo = command("validation.loo", "score saved fits on held-out observations, and compare them", "quiet")
    report = command("fits.report", "write a saved fit's report, as one HTML page", "force")
    varsel = command("fits.varsel", "rank the terms of a saved fit, and suggest how many to keep", "quiet")
    batch = command("batches.batch", "fit the models of a TOML file", "quiet", "force", "strict")
    command("setup.doctor", "compile and run a small model, and say what is wrong", "quiet")
    command("setup.install", "install CmdStan and a compiler, and prepare for quick compiles", "quiet")
    cache = command("setup.cache", "list or clear the compiled programs")

    for parser in (fit, code, export):
        parser.add_argument("formula", help="such as 'y ~ x + (1 | g)'")
        parser.add_argument("data", help="a CSV, TSV, Parquet or Excel file; - reads standard input")
    compile_.add_argument("folder", help="from 'stanreg export' or Model.export")
    batch.add_argument("file", help="a TOML file with a table [models.NAME] for each model")
    for parser in (summary, effects, hypothesis, predict, check, report, varsel):
        parser.add_argument("fit", help="a file from 'stanreg fit --out'")

    fit.add_argument("--out", "-o", metavar="FILE", help="save the fit; only another fit is ever replaced")
    export.add_argument("--out", "-o", metavar="FOLDER", required=True, help="where to write")
    for parser in (code, export):
        parser.add_argument(
            "--generated", action="append", choices=("log_lik", "y_rep"), help="add this quantity"
        )
        parser.add_argument(
            "--tuned", action="store_true", help="the program as sampled, not the textbook one"
        )
    for parser in (fit, summary, table, effects, predict):
        parser.add_argument("--prob", type=float, default=0.95, help="of the intervals; by default 0.95")
    for parser in (fit, summary, predict):
        parser.add_argument("--robust", action="store_true", help="medians and MADs, for means and SDs")
    summary.add_argument("--forest", metavar="FILE", help="also draw a meta-analysis, as .png, .pdf or .svg")
    _table_options(table)
    _effects_options(effects)
    _hypothesis_options(hypothesis)
    predict.add_argument("data", nargs="?", help="new rows; by default those of the fit")
    predict.add_argument(
        "--type", choices=("response", "expected", "linear", "loo", "residual"), default="response",
        help="new responses (the default), their expectation, the linear predictor, the expectation given the "
        "other rows, or quantile residuals",
    )  # fmt: skip
    predict.add_argument("--dpar", help="one parameter, with --type expected or linear")
    predict.add_argument("--resp", help="one response of several")
    predict.add_argument("--re-formula", metavar="FORMULA", help="'~0' leaves out all group effects")
    predict.add_argument("--allow-new-levels", action="store_true", help="of grouping factors")
    predict.add_argument("--ndraws", type=int, metavar="N", help="use only so many draws")
    predict.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same predictions")
    for parser in (effects, predict, batch):
        parser.add_argument(
            "--out", "-o", metavar="FILE", help="write the table here, as CSV or with --json as JSON"
        )
    check.add_argument("--group", metavar="COLUMN", help="groups whose residuals should be alike")
    check.add_argument(
        "--time", metavar="COLUMN", help="the order for serial correlation; by default the rows'"
    )
    check.add_argument("--resp", help="one response of several")
    check.add_argument("--seed", type=int, default=1, metavar="N", help="for the randomised residuals")
    check.add_argument("--plot", metavar="FILE", help="also draw the checks, as a .png, .pdf or .svg file")
    check.add_argument("--strict", action="store_true", help="exit with code 7 if a check is flagged")
    report.add_argument("--out", "-o", metavar="FILE", help="by default the fit's name, with .html")
    report.add_argument("--title", help="by default the formula")
    loo.add_argument("fits", nargs="+", metavar="fit", help="files from 'stanreg fit --out'")
    loo.add_argument("--group", metavar="COLUMN", help="hold its levels out whole")
    method = loo.add_mutually_exclusive_group()
    method.add_argument("--reloo", action="store_true", help="refit wherever Pareto k is too high")
    method.add_argument("--folds", type=int, metavar="K", help="refit without each of K folds")
    method.add_argument("--subsample", type=int, metavar="N", help="estimate the score from N observations")
    method.add_argument("--time", metavar="COLUMN", help="predict each time from the earlier ones")
    loo.add_argument("--start", metavar="TIME", help="with --time: the first time to predict")
    loo.add_argument("--horizon", type=int, metavar="N", help="with --time: the times in each forecast")
    loo.add_argument("--strict", action="store_true", help="exit with code 7 if a Pareto k is too high")
    varsel.add_argument("--hold", action="append", metavar="TERM", help="keep this term in every submodel")
    varsel.add_argument("--nterms-max", type=int, metavar="N", help="the largest size")
    varsel.add_argument("--folds", type=int, metavar="K", help="by default 5")
    varsel.add_argument("--group", metavar="COLUMN", help="hold its levels out whole")
    varsel.add_argument("--seed", type=int, metavar="N", help="for the folds and the refits")
    cache.add_argument("action", nargs="?", choices=("list", "clear"), default="list")
    cache.add_argument("--toolchain", action="store_true", help="with clear: also stanreg's own CmdStan")

    _add(batch, "batch", BATCH)
    for parser in (fit, code, export, batch):
        _add(parser, "model", MODEL | COLUMNS)
    for parser in (fit, batch):
        _add(parser, "sampler", SAMPLER)
    for parser in (fit, code, export, batch, predict):
        _add(parser, "data file", READING)
    return top.parse_args(words)


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The options that have a value."""
    return {key: value for key, value in vars(args).items() if value is not None}
