"""From a model to a job for the engine, and from its run to the state of a fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanreg.codegen.render import render
from stanreg.core.draws import Draws
from stanreg.core.errors import CompileError, DataError, listing, warn
from stanreg.engine.backend import StartError
from stanreg.engine.job import NO_MODE, Job, Run, RunInfo, Settings
from stanreg.engine.progress import Progress
from stanreg.inference.starts import with_starts
from stanreg.model.checked import CheckedModel
from stanreg.model.laplace.approximation import approximate
from stanreg.model.program import Program
from stanreg.model.reformulations.selection import REFORMULATIONS
from stanreg.model.stanvar import output_names
from stanreg.model.user_functions import errors_in_snippets
from stanreg.posterior.density.parameters import lprior_columns
from stanreg.posterior.relabelling import relabelled
from stanreg.posterior.relevelling import relevelled_draws
from stanreg.posterior.sandwich import adjusted_to_design, require_known_priors
from stanreg.posterior.state import FitState
from stanreg.priors.sampling import prior_draws


@dataclass(frozen=True)
class Prepared:
    """A model's program, and the job that samples it."""

    program: Program
    job: Job


def prepared(model: CheckedModel, settings: Settings) -> Prepared:
    """The program that is tuned to the posterior's Laplace approximation, and a job with its starts.

    A model that differs from its `original` only in the reference category is sampled as that original.
    """
    approximation = None
    # Starts by name are for the textbook's parameters, and take the place of the search.
    named_starts = isinstance(settings.init, dict | list)
    if not named_starts:
        with Progress("Laplace approximation", silent=settings.silent):
            approximation = approximate(model.original or model)
    compiled = settings.backend == "cmdstanpy"
    without = [kind.id for kind in REFORMULATIONS if kind.compiled_only and not compiled]
    threads = settings.threads or 1
    program = Program(
        model,
        generic=True,
        padded=compiled,
        threads=threads,
        without=without,
        approximation=approximation,
        named_starts=named_starts,
    )
    public = program.public
    keep = (*(parameter.stan for parameter in public), *output_names(program.model.stanvars))
    # A run is judged by the parameters that the summary shows.
    watch = tuple(parameter.stan for parameter in public if parameter.section.title)
    job = Job(render(program), program.data, keep, watch, program.inits, program.has_mode, program.work)
    return Prepared(program, with_starts(job, program, approximation, searching=settings.init is None))


def state_of(model: CheckedModel, program: Program, run: Run, settings: Settings | None = None) -> FitState:
    """The fit that a run gives: its draws under their public names, relabelled and adjusted to any survey design."""
    if model.original:
        return restated(state_of(model.original, program, run, settings), model)
    extra = {name: run.variables[name] for name in output_names(model.stanvars) if name in run.variables}
    if model.sample_prior == "yes":
        shape = next(iter(run.variables.values())).shape[:2]
        sampled = prior_draws(
            model.parameters, model.assigned, shape[0] * shape[1], np.random.default_rng(run.info.seed)
        )
        extra |= {name: values.reshape(shape) for name, values in sampled.items()}
    # A fit records those that change the density, or that the user asked for with threads=.
    ids = [piece.id for piece in program.reformulations if piece.threaded or not piece.textbook]
    draws = relabelled(model, program.draws(run.variables, extra))
    state = FitState(model, draws, dict(run.stats), run.info, settings or Settings(), tuple(ids))
    return adjusted_to_design(state)


def restated(state: FitState, model: CheckedModel) -> FitState:
    """The same fit under a model that differs only in its reference category."""
    draws = relevelled_draws(state.draws, state.model, model, state.added)
    return replace(state, model=model, draws=draws, criteria=dict(state.criteria), sampled=False, file=None)


def pooled(states: Sequence[FitState]) -> FitState:
    """Fits of one model to several imputed data sets, as one."""
    first = states[0]
    infos = [state.info for state in states if state.info]
    chains = sum(state.draws.chains for state in states)
    draws = Draws(first.draws.names, np.hstack([state.draws.values for state in states]), chains)
    draws = relabelled(first.model, draws)
    stats = {name: np.vstack([state.stats[name] for state in states]) for name in first.stats}
    pareto_ks = [info.pareto_k for info in infos if info.pareto_k is not None]
    info = replace(
        max(infos, key=lambda info: info.warmup),
        chains=chains,
        seed=infos[0].seed,
        seconds=sum(info.seconds for info in infos),
        pareto_k=max(pareto_ks) if len(pareto_ks) == len(infos) else None,
    )
    info = _with_modes_of_one(info, states)
    return replace(first, draws=draws, stats=stats, info=info, imputations=len(states), sampled=False)


def _with_modes_of_one(info: RunInfo, states: Sequence[FitState]) -> RunInfo:
    """A pooled record, with the modes of the data set whose main mode holds the least mass."""
    searched = [(state, state.info) for state in states if state.info and state.info.mode_shares]
    if not searched:
        return info
    told, of_told = min(searched, key=lambda pair: pair[1].mode_shares[0])
    chain_modes: list[int] = []
    for state in states:
        chain_modes += of_told.chain_modes if state is told else [NO_MODE] * state.draws.chains
    return replace(
        info, starts_tried=of_told.starts_tried, mode_shares=of_told.mode_shares, chain_modes=chain_modes
    )


def changed_settings(old: Settings, changes: Mapping[str, Any]) -> Settings:
    """The settings for a refit. Old ones that depend on a changed one go back to their defaults."""
    kept = asdict(old)
    new = dict(changes)
    if "iter" in new:
        kept["warmup"] = None
    if isinstance(old.init, list) and new.get("chains", old.chains) != old.chains:
        kept["init"] = None
    if new.get("algorithm", old.algorithm) != old.algorithm:
        kept["control"] = None
    if kept["control"] and isinstance(new.get("control"), Mapping):
        new["control"] = kept["control"] | dict(Settings(control=new["control"]).control or {})
    return Settings(**kept | new)


def _link_hints(model: CheckedModel) -> Iterator[str]:
    """For a chain that cannot start: a hint on each predictor whose link lets its parameter leave its range."""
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


def sample(model: CheckedModel, settings: Settings, every_mode: bool = False) -> FitState:
    """Fit a model, without warnings about the result. With `every_mode`, small modes get chains too."""
    from stanreg.engine.run import run

    require_known_priors(model)
    ready = prepared(model, settings)
    program = ready.program
    if program.build.threads > 1 and not any(piece.threaded for piece in program.reformulations):
        warn(
            "threads= has no effect on this model: its likelihood is not a plain sum over rows. Leave it out."
        )
    arrays = [stanvar.x for stanvar in model.stanvars if stanvar.x is not None]
    has_empty_matrix = any(array.ndim > 1 and not array.size for array in arrays)
    if has_empty_matrix and settings.backend == "stanli":
        raise CompileError(
            "stanli misreads an empty matrix in stanvars. Use backend='cmdstanpy', or leave it out."
        )
    job = replace(ready.job, every_mode=every_mode)
    with errors_in_snippets(model.stanvars, job.code):
        try:
            return replace(state_of(model, program, run(job, settings), settings), sampled=True)
        except StartError as error:
            raise StartError("\n".join([*_link_hints(model), str(error)])) from None


def supplied(model: CheckedModel, table: Any) -> FitState:
    """A fit from a table of draws under the public names. Its `.chain` column, if any, sorts them into chains."""
    frame = pd.DataFrame(table)
    chains = 1
    if ".chain" in frame:
        frame = frame.sort_values(".chain", kind="stable")
        sizes = frame[".chain"].value_counts(dropna=False)
        # Chains of unequal lengths count as one.
        chains = len(sizes) if sizes.nunique() == 1 else 1
    frame = frame.drop(
        columns=[".chain", ".iteration", ".draw", "lp__", *lprior_columns(model)], errors="ignore"
    )
    frame = frame.assign(**{name: value for name, value in model.constants.items() if name not in frame})
    bad = [name for name, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    if not len(frame) or bad or frame.columns.has_duplicates:
        raise DataError(
            f"The draws must be rows of numbers under distinct names. {f'Remove {listing(bad)}.' if bad else ''}"
        )
    draws = Draws(frame.columns.astype(object), frame.to_numpy(float, na_value=np.nan).T.copy(), chains)
    if not (finite := np.isfinite(draws.values).all(axis=1)).all():
        raise DataError(f"The draws of {listing(draws.names[~finite])} are not all finite. Drop those rows.")
    state = FitState(model, draws)
    for response in model.responses:
        # Binding reads every parameter that the likelihood needs, so an absent one is named now.
        response.bind(state.prediction(draw_ids=[1], resp=response.name or None).request, {})
    return state
