"""The command that scores saved fits on held-out observations."""

from argparse import Namespace
from typing import Any

import pandas as pd

from stanreg.api import load, loo_compare
from stanreg.cli.exits import Exit
from stanreg.cli.output import show
from stanreg.core.errors import ArgumentError
from stanreg.design.table import column
from stanreg.fit.fit import Fit
from stanreg.posterior.criteria.criterion import Criterion


def _check_options(args: Namespace) -> None:
    if args.time is None and (args.start is not None or args.horizon is not None):
        raise ArgumentError("--start and --horizon need --time.")
    if args.time is not None and args.group is not None:
        raise ArgumentError("--time holds out the future, and --group holds out groups. Give one of them.")
    if args.subsample is not None and args.group is not None:
        raise ArgumentError(
            "--subsample leaves out single observations, and --group whole groups. Give one of them."
        )


def _start(fit: Fit, args: Namespace) -> Any:
    """The text of `--start`, as a number if the times are numbers."""
    if args.start is None or not pd.api.types.is_numeric_dtype(column(fit.data, args.time)):
        return args.start
    try:
        return float(args.start)
    except ValueError:
        raise ArgumentError(f"{args.time!r} holds numbers, so --start is one, not {args.start!r}.") from None


def _scored(fit: Fit, args: Namespace) -> Criterion:
    """The criterion that the options ask for."""
    if args.time is not None:
        horizon = 1 if args.horizon is None else args.horizon
        return fit.lfo(args.time, _start(fit, args), horizon, silent=args.quiet)
    if args.folds is not None:
        folds = None if args.group is None else "grouped"
        return fit.kfold(args.folds, folds, args.group, silent=args.quiet)
    if args.subsample is not None:
        return fit.loo_subsample(args.subsample)
    return fit.loo(group=args.group, reloo=args.reloo)


def loo(args: Namespace) -> Exit:
    _check_options(args)
    fits = {name: load(name) for name in args.fits}
    criteria = {name: _scored(fit, args) for name, fit in fits.items()}
    plain: dict[str, Any] = {"fits": {}}
    texts = []
    for name, criterion in criteria.items():
        plain["fits"][name] = {
            "estimates": criterion.estimates.to_dict("index"),
            "advice": criterion.advice(),
        }
        texts.append(f"{name}\n{criterion}")
    if len(criteria) > 1:
        differences = loo_compare(criteria)[["elpd_diff", "se_diff"]]
        plain["comparison"] = differences.reset_index(names="fit").to_dict("records")
        texts.append(differences.to_string(float_format="{:.1f}".format))
    show(args.json, plain, "\n\n".join(texts))
    doubtful = any(criterion.advice() for criterion in criteria.values())
    return Exit.DOUBTFUL if args.strict and doubtful else Exit.DONE
