"""A fit from the output of an exported program that may have been edited."""

from typing import Any

from stanreg.codegen.render import text_checksum
from stanreg.core.errors import FileError, listing, warn
from stanreg.engine.cmdstan.output import read_csv
from stanreg.engine.job import Run
from stanreg.inference.edits import added_variables, density_differs, source_is_edited
from stanreg.inference.from_csv import csv_files, exports, settings_of, stated_id, unedited_fit
from stanreg.inference.rounding import check_precision
from stanreg.inference.sampling import restated
from stanreg.model.checked import CheckedModel
from stanreg.model.program import Program
from stanreg.model.stanvar import output_names
from stanreg.posterior.state import FitState


def from_cmdstan(model: CheckedModel, output: Any) -> FitState:
    """The fit in CmdStan's files. It is marked as `edited` unless the program was an export of this model as it is."""
    files = csv_files(output)
    run = read_csv(files)
    program, code = _original_of(model, run)
    _check_variables(program, run)
    added = added_variables(code, run)
    marked = stated_id(run, "program_id") == [text_checksum(code)] and bool(stated_id(run, "data_id"))
    if added or not marked or source_is_edited(code, files):
        return _edited_fit(model, program, run, added)
    differs = density_differs(program, code, run)
    if differs:
        return _edited_fit(model, program, run, added)
    if differs is None:
        warn(
            "The output has the checksums of the unedited export and is read as that, but its log density could not "
            "be checked, which takes stanli and CmdStan's sample method. If you did edit the program, remove "
            "program_id from it and run it again."
        )
    return unedited_fit(model, program, run)


def _original_of(model: CheckedModel, run: Run) -> tuple[Program, str]:
    """The export that the run's program came from, and its code. Without a `program_id`, the first that suits."""
    suitable = []
    for program, code in exports(model):
        if stated_id(run, "data_id") in ([], [program.data["data_checksum"]]):
            if stated_id(run, "program_id") == [text_checksum(code)]:
                return program, code
            suitable.append((program, code))
    if not suitable:
        raise FileError(
            "The output, or some of it, is from other data or labels than this model's. "
            "Use the Model that wrote the run's data.json, or export and run again."
        )
    return min(suitable, key=lambda export: len(added_variables(export[1], run)))


def _check_variables(program: Program, run: Run) -> None:
    """Refuse output that lacks one of the model's parameters, or has it in another size."""
    for parameter in program.public:
        if parameter.stan not in run.variables:
            raise FileError(
                f"The output lacks {parameter.stan!r}, which the model needs. Keep that name in the edited program, "
                "if only as a transformed parameter or a generated quantity."
            )
        size = run.variables[parameter.stan][0, 0].size
        if size != parameter.size:
            raise FileError(
                f"{parameter.stan!r} has {size} elements in the output, and {parameter.size} in this model. "
                "Use the Model that was exported."
            )


def _edited_fit(model: CheckedModel, program: Program, run: Run, added: list[str]) -> FitState:
    """The draws as they are: a mixture's classes are not sorted, since the edit may have told them apart."""
    if model.is_survey:
        raise FileError(
            "The draws of an edited program cannot be adjusted to a survey's design, which needs their priors. "
            "State the change with prior(), or read them with a Model that has scale=TRUE for survey=TRUE."
        )
    sampled = program.model
    extra = {
        name: run.variables[name] for name in (*output_names(model.stanvars), *added) if name in run.variables
    }
    public = {name.partition("[")[0] for parameter in sampled.parameters for name in parameter.names}
    if taken := sorted((public | set(sampled.constants)).intersection(added)):
        raise FileError(f"The edited program adds {listing(taken)}, which the model uses already. Rename it.")
    draws = program.draws(run.variables, extra)
    fit = FitState(
        sampled, draws, dict(run.stats), run.info, settings_of(run.info), edited=True, added=tuple(added)
    )
    if model.original:
        fit = restated(fit, model)
    check_precision(fit, run)
    warn(
        "The output is from an edited program, so whatever depends on its priors is refused. Predictions, log_lik "
        "and loo use the likelihood of the Model, and are wrong if you changed that."
    )
    return fit
