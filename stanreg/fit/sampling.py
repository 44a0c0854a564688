"""From a model to a job for the engine, and from its run to a fit."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanreg.codegen.render import render
from stanreg.core.draws import Draws
from stanreg.core.errors import DataError, listing, warn
from stanreg.engine.backend import StartError
from stanreg.engine.job import Job, Run, Settings
from stanreg.fit.fit import Fit
from stanreg.model.program import Program
from stanreg.model.stanvar import output_names
from stanreg.model.user_functions import errors_in_snippets
from stanreg.priors.sampling import prior_draws

if TYPE_CHECKING:
    from stanreg.fit.model import Model


def program_to_run(model: "Model", settings: Settings) -> Program:
    return Program(model, generic=True, padded=settings.backend == "cmdstanpy", threads=settings.threads or 1)


def job_of(program: Program) -> Job:
    public = program.public
    keep = (*(parameter.stan for parameter in public), *output_names(program.model.stanvars))
    watch = tuple(parameter.stan for parameter in public if parameter.section.title)
    return Job(render(program), program.data, keep, watch, program.inits, program.has_mode, program.work)


def fit_of(model: "Model", program: Program, run: Run, settings: Settings | None = None) -> Fit:
    """Give a run's variables their public names."""
    if model.original:
        return fit_of(model.original, program, run, settings).restated(model)
    extra = {name: run.variables[name] for name in output_names(model.stanvars) if name in run.variables}
    if model.sample_prior == "yes":
        shape = next(iter(run.variables.values())).shape[:2]
        sampled = prior_draws(
            model.parameters, model.assigned, shape[0] * shape[1], np.random.default_rng(run.info.seed)
        )
        extra |= {name: values.reshape(shape) for name, values in sampled.items()}
    labels = [piece.label for piece in program.reformulations if piece.threaded or not piece.textbook]
    return Fit(model, program.draws(run.variables, extra), run.stats, run.info, settings, labels)


def _start_hazards(model: "Model") -> Iterator[str]:
    """In the model's own terms, the predictors whose link lets a parameter leave its range."""
    for response in model.responses:
        family = response.family
        for name, predictor in response.predictors.items():
            dpar = predictor.scope.dpar
            lower = family.support.lower if name == "mu" and family.prior_link is None else dpar.lower
            if lower > -np.inf and dpar.link in ("identity", "inverse", "1/mu^2"):
                yield (
                    f"{name} of {response.syntax.text!r} must be above {lower:g} in every row, but its {dpar.link} "
                    "link lets the coefficients and their priors take it lower. Use the log or logit link."
                )


def sample(model: "Model", settings: Settings) -> Fit:
    """Fit a model, without warnings about the result."""
    from stanreg.engine.run import run

    program = program_to_run(model, settings)
    if program.build.threads > 1 and not any(piece.threaded for piece in program.reformulations):
        warn(
            "threads= has no effect on this model: its likelihood is not a plain sum over rows. Leave it out."
        )
    job = job_of(program)
    with errors_in_snippets(model.stanvars, job.code):
        try:
            fit = fit_of(model, program, run(job, settings), settings)
        except StartError as error:
            raise StartError("\n".join([*_start_hazards(model), str(error)])) from None
    fit.sampled = True
    return fit


def supplied_draws(model: "Model", table: Any) -> Draws:
    """Draws from a table under the public names. Its `.chain` column, if any, sorts them into chains."""
    frame, chains = pd.DataFrame(table), 1
    if ".chain" in frame:
        frame, sizes = frame.sort_values(".chain", kind="stable"), frame[".chain"].value_counts(dropna=False)
        chains = len(sizes) if sizes.nunique() == 1 else 1
    frame = frame.drop(columns=[".chain", ".iteration", ".draw", "lp__"], errors="ignore")
    frame = frame.assign(**{name: value for name, value in model.constants.items() if name not in frame})
    bad = [name for name, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    if not len(frame) or bad or frame.columns.has_duplicates:
        raise DataError(
            f"The draws must be rows of numbers under distinct names. {f'Remove {listing(bad)}.' if bad else ''}"
        )
    draws = Draws(frame.columns.astype(object), frame.to_numpy(float, na_value=np.nan).T.copy(), chains)
    if not (finite := np.isfinite(draws.values).all(axis=1)).all():
        raise DataError(f"The draws of {listing(draws.names[~finite])} are not all finite. Drop those rows.")
    return draws
