"""The commands that start from a saved fit."""

from argparse import Namespace
from typing import Any

import pandas as pd

from stanreg.api import load
from stanreg.cli.arguments import given
from stanreg.cli.exits import Exit
from stanreg.cli.output import as_csv, as_json, output_path, show, write
from stanreg.cli.tables import read_table
from stanreg.core.errors import ArgumentError
from stanreg.design.levels import Levels
from stanreg.fit.fit import Fit
from stanreg.storage.atomic import replacing
from stanreg.storage.fits import SUFFIX

_PICTURES = (".png", ".pdf", ".svg")
_DOTS_AN_INCH = 150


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
    return print_summary(load(args.fit), args)


def _new_rows(fit: Fit, args: Namespace) -> pd.DataFrame:
    """Columns that were text stay text, even if the new file holds only labels that look like numbers."""
    old = fit.data
    labelled = old.select_dtypes(exclude=["number", "bool"])
    labels = [name for name in labelled if isinstance(Levels.learn(old[name]).labels[0], str)]
    return read_table(args.data, given(args), list(old.columns), labels)


def predict(args: Namespace) -> None:
    check_prob(args.prob)
    if args.dpar and args.type == "response":
        raise ArgumentError("--dpar needs --type expected or --type linear.")
    fit, inputs = load(args.fit), [args.fit, args.fit + SUFFIX, args.data]
    target = None if args.out is None else output_path(args.out, inputs, args.force)
    newdata = None if args.data is None else _new_rows(fit, args)
    shared = ("re_formula", "allow_new_levels", "ndraws", "seed", "resp", "robust")
    options: dict[str, Any] = {key: getattr(args, key) for key in shared}
    options["probs"] = [round(tail, 12) for tail in ((1 - args.prob) / 2, (1 + args.prob) / 2)]
    if args.type == "response":
        table = fit.predict(newdata, **options)
    else:
        scale = "linear" if args.type == "linear" else "response"
        table = fit.fitted(newdata, scale=scale, dpar=args.dpar, **options)
    table = table.reset_index(names=[name or "row" for name in table.index.names], allow_duplicates=True)
    write(as_json(table.to_dict("records")) if args.json else as_csv(table), target)


def check(args: Namespace) -> Exit:
    fit = load(args.fit)
    picture = None
    if args.plot is not None:
        picture = output_path(args.plot, [args.fit, args.fit + SUFFIX], args.force)
        if picture.suffix.lower() not in _PICTURES:
            raise ArgumentError(f"--plot needs a name that ends in one of {', '.join(_PICTURES)}.")
    table = fit.check(group=args.group, time=args.time, resp=args.resp, seed=args.seed)
    if picture is not None:
        figure = table.plot()
        with replacing(picture) as file:
            figure.savefig(file, format=picture.suffix[1:].lower(), dpi=_DOTS_AN_INCH)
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
    target = fit.report(output_path(name, [args.fit, args.fit + SUFFIX], args.force), title=args.title)
    show(args.json, {"file": target}, str(target))
