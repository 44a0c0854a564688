"""The commands that start from a formula and a data file."""

from argparse import Namespace

from stanreg.cli.arguments import given
from stanreg.cli.description import Description, fit_options
from stanreg.cli.exits import Exit
from stanreg.cli.fits import check_prob, print_summary
from stanreg.cli.output import output_path, show
from stanreg.cli.tables import read_table
from stanreg.core.errors import FileError
from stanreg.fit.model import Model
from stanreg.storage.atomic import as_path
from stanreg.storage.export import FILES, compile_export
from stanreg.storage.fits import read_manifest


def _model(args: Namespace) -> Model:
    description = Description(options := given(args))
    return description.model(read_table(args.data, options, description.names))


def fit(args: Namespace) -> Exit:
    check_prob(args.prob)
    model = _model(args)
    target = None if args.out is None else output_path(args.out, [args.data], replace=True)
    if target and target.exists() and target.stat().st_size:
        read_manifest(target)  # Refuses anything but a fit.
    fitted = model.fit(**fit_options(given(args)))
    if target:
        fitted.save(target)
    return print_summary(fitted, args)


def code(args: Namespace) -> None:
    text = _model(args).stancode(args.generated or (), tuned=args.tuned)
    show(args.json, {"code": text}, text)


def export(args: Namespace) -> None:
    model, folder = _model(args), as_path(args.out, "--out")
    paths = [output_path(str(folder / name), [args.data], replace=True) for name in FILES]
    try:
        model.export(folder, args.generated or (), tuned=args.tuned, overwrite=args.force)
    except FileError as error:
        raise FileError(str(error).replace("overwrite=True", "--force")) from None
    paths = [path for path in paths if path.exists()]
    show(args.json, {"files": paths}, "\n".join(map(str, paths)))


def compile(args: Namespace) -> None:
    executable = compile_export(args.folder, args.quiet or args.json)
    show(args.json, {"executable": executable}, str(executable))
