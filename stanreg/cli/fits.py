"""The commands that start from a saved fit."""

from argparse import Namespace
from typing import Any

import pandas as pd

from stanreg.api import load
from stanreg.cli.arguments import given
from stanreg.cli.exits import Exit
from stanreg.cli.output import output_path, picture_path, save_picture, show, write_table
from stanreg.cli.tables import read_table
from stanreg.core.errors import ArgumentError
from stanreg.design.levels import Levels
from stanreg.fit.fit import Fit
from stanreg.storage.fits import SUFFIX


def files_of(*names: str) -> list[str]:
    """The files that the names of fits may stand for."""
    return [*names, *(name + SUFFIX for name in names)]


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ArgumentError(f"--prob must lie between 0 and 1, such as 0.95, not {prob:g}.")


def print_summary(fit: Fit, args: Namespace) -> Exit:
    found = fit.summary(prob=args.prob, robust=args.robust)
    rows = [
        {"section": title, "subsection": subtitle, "parameter": label, **values}
        for (title, subtitle), table in found.tables.items()
        for label, values in zip(table.index, table.to_dict("records"), strict=True)
    ]
    plain = {
        **{name.lower(): text for name, text in found.header},
        "nobs": fit.nobs(),
        "ndraws": fit.ndraws(),
        "seed": fit.info and fit.info.seed,
        "parameters": rows,
        "problems": found.problems,
    }
    show(args.json, plain, str(found))
    return Exit.DOUBTFUL if args.strict and found.problems else Exit.DONE


def summary(args: Namespace) -> Exit:
    fit = load(args.fit)
    if args.forest is not None:
        picture = picture_path(args.forest, files_of(args.fit), args.force, "--forest")
        save_picture(fit.plot_forest(conf_level=args.prob), picture)
    return print_summary(fit, args)


def _new_rows(fit: Fit, args: Namespace) -> pd.DataFrame:
    """Columns that were text stay text, even if the new file holds only labels that look like numbers."""
    old = fit.data
    labelled = old.select_dtypes(exclude=["number", "bool"])
    labels = [name for name in labelled if isinstance(Levels.learn(old[name]).labels[0], str)]
    return read_table(args.data, given(args), list(old.columns), labels)


def _left_out(fit: Fit, args: Namespace, probs: list[float]) -> pd.DataFrame:
    """Each row's expected response given the other rows, with its interval."""
    unsuited = (args.data, args.re_formula, args.ndraws)
    if any(option is not None for option in unsuited) or args.robust:
        raise ArgumentError(
            "--type loo is about the fit's own rows and all its draws. Leave out the data file, --re-formula, "
            "--ndraws and --robust."
        )
    means = fit.loo_epred(resp=args.resp)
    limits = fit.loo_epred("quantile", probs, resp=args.resp)
    if isinstance(means, pd.DataFrame):
        means = means.stack(future_stack=True)
        limits = limits.stack(0, future_stack=True)
    return means.to_frame("Estimate").join(limits)


def _predictions(fit: Fit, args: Namespace) -> pd.DataFrame:
    """The table that `--type` asks for."""
    probs = [round(tail, 12) for tail in ((1 - args.prob) / 2, (1 + args.prob) / 2)]
    if args.type == "loo":
        return _left_out(fit, args, probs)
    newdata = None if args.data is None else _new_rows(fit, args)
    shared = ("re_formula", "allow_new_levels", "ndraws", "seed", "resp", "robust")
    options: dict[str, Any] = {key: getattr(args, key) for key in shared} | {"probs": probs}
    if args.type == "response":
        return fit.predict(newdata, **options)
    if args.type == "residual":
        return fit.residuals(newdata, type="quantile", **options).to_frame()
    scale = "linear" if args.type == "linear" else "response"
    return fit.fitted(newdata, scale=scale, dpar=args.dpar, **options)


def predict(args: Namespace) -> None:
    check_prob(args.prob)
    if args.dpar and args.type not in ("expected", "linear"):
        raise ArgumentError("--dpar needs --type expected or --type linear.")
    fit = load(args.fit)
    target = None if args.out is None else output_path(args.out, [*files_of(args.fit), args.data], args.force)
    table = _predictions(fit, args)
    table = table.reset_index(names=[name or "row" for name in table.index.names], allow_duplicates=True)
    write_table(table, args.json, target)


def check(args: Namespace) -> Exit:
    fit = load(args.fit)
    picture = None if args.plot is None else picture_path(args.plot, files_of(args.fit), args.force)
    table = fit.check(group=args.group, time=args.time, resp=args.resp, seed=args.seed)
    if picture is not None:
        save_picture(table.plot(), picture)
    show(args.json, table.to_dict("records"), repr(table))
    return Exit.DOUBTFUL if args.strict and table["flagged"].any() else Exit.DONE


def varsel(args: Namespace) -> None:
    options = {key: value for key, value in given(args).items() if key in ("nterms_max", "group", "seed")}
    selection = load(args.fit).varsel(args.hold, K=args.folds, silent=args.quiet, **options)
    plain = {
        "ranking": selection.ranking,
        "held": selection.held,
        "suggested_size": selection.suggest_size(),
        "sizes": selection.summary().reset_index().to_dict("records"),
    }
    show(args.json, plain, str(selection))


def report(args: Namespace) -> None:
    fit, name = load(args.fit), args.fit.removesuffix(SUFFIX) + ".html" if args.out is None else args.out
    target = fit.report(output_path(name, files_of(args.fit), args.force), title=args.title)
    show(args.json, {"file": target}, str(target))
