"""The commands that give a saved fit's results for a paper: effects, hypotheses and tables."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from stanreg.api import load, model_table
from stanreg.cli.fits import check_prob, files_of
from stanreg.cli.output import output_path, picture_path, save_picture, show, write, write_table
from stanreg.core.errors import ArgumentError
from stanreg.fit.fit import Fit
from stanreg.results.tables.formats import ModelTable

#: The types of `effects` that `survival_curves` gives, and its names for them.
_SURVIVAL = {"survival": "survival", "median-survival": "median"}
_TEXT_FORMATS = {".tex": ModelTable.to_latex, ".html": ModelTable.to_html, ".md": ModelTable.to_markdown}


def _averages(fit: Fit, args: Namespace) -> pd.DataFrame:
    """The table of effects that the options ask for."""
    options = {key: getattr(args, key) for key in ("hypothesis", "group_effects", "resp", "seed")}
    options |= {"by": args.by or True, "conf_level": args.prob}
    if args.comparison is not None:
        if args.type != "comparisons":
            raise ArgumentError("--comparison needs --type comparisons.")
        options["comparison"] = args.comparison
    if args.type not in _SURVIVAL:
        return getattr(fit, f"avg_{args.type}")(variables=args.variable, **options)
    if args.variable:
        raise ArgumentError(f"--type {args.type} takes no --variable. For a result in each group, give --by.")
    return fit.survival_curves(type=_SURVIVAL[args.type], **options)


def effects(args: Namespace) -> None:
    check_prob(args.prob)
    fit = load(args.fit)
    target = None if args.out is None else output_path(args.out, files_of(args.fit), args.force)
    picture = None if args.plot is None else picture_path(args.plot, files_of(args.fit), args.force)
    averages = _averages(fit, args)
    if picture is not None:
        save_picture(averages.plot(), picture)
    # A printed table says what was done with the group effects, and so must a file.
    treatments = {f"effects of {factor}": done for factor, done in averages.group_effects.items()}
    write_table(pd.DataFrame(averages).assign(**treatments), args.json, target)


def hypothesis(args: Namespace) -> None:
    options = {key: getattr(args, key) for key in ("class_", "group", "alpha", "seed")}
    evidence = load(args.fit).hypothesis(args.claims, **options)
    show(
        args.json, evidence.to_dict("records"), evidence.to_string(index=False, float_format="{:.3g}".format)
    )


def table(args: Namespace) -> None:
    check_prob(args.prob)
    target = None
    if args.out is not None:
        target = output_path(args.out, files_of(*args.fits), args.force)
        if target.suffix.lower() not in (".docx", *_TEXT_FORMATS):
            raise ArgumentError(f"--out needs a name that ends in one of .docx, {', '.join(_TEXT_FORMATS)}.")
    models = [load(name) for name in args.fits]
    names = [Path(name).name.removesuffix(".stanreg") for name in args.fits]
    if len(set(names)) < len(names):
        names = args.fits
    shown = [fit.avg_comparisons(conf_level=args.prob, seed=1) for fit in models] if args.effects else models
    options = {key: getattr(args, key) for key in ("keep", "drop", "exponentiate", "digits", "prob")}
    paper = model_table(shown, model_names=names, **options)
    if target is None:
        show(args.json, paper.estimates.to_dict("records"), repr(paper))
        return
    if target.suffix.lower() == ".docx":
        paper.to_docx(target)
    else:
        write(_TEXT_FORMATS[target.suffix.lower()](paper), target)
    show(args.json, {"file": target}, str(target))
