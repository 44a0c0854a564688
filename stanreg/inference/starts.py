"""A program's starts for Stan's optimiser and for pilot chains."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from stanreg.engine.job import Job
from stanreg.engine.modes import Metric, Mode, Search, Start
from stanreg.model.laplace.approximation import Approximation
from stanreg.model.program import Program
from stanreg.model.reformulations.standardised import Standardised
from stanreg.model.starts.dispersed import class_starts
from stanreg.model.starts.elements import COEFFICIENT_CLASSES, Elements
from stanreg.model.starts.one_mode import is_log_concave, prior_conflict
from stanreg.model.starts.prior_data import data_with_priors
from stanreg.model.starts.sources import Source, Sources

#: A value is held by a normal prior whose sd is this share of its plausible spread, or of its distance from a bound.
_HOLDING_WIDTH = 1e-3
#: A chain cannot come back from an unpenalised fit's extreme within a pilot run, so pilots start at this power of it.
_PILOT_EXTREMITY = 0.4


def with_starts(job: Job, program: Program, approximation: Approximation | None, searching: bool) -> Job:
    """The job with the modes that the approximation has found, or else with what Stan needs to search for them."""
    for piece in program.reformulations:
        if approximation and isinstance(piece, Standardised):
            job = replace(job, search=_standardised_search(approximation, piece))
            # stanli may run in a child process, to which the approximation cannot be sent.
            if program.build.padded and (variables := piece.variables_to_retune()):
                return replace(job, retuning=piece, keep=tuple(dict.fromkeys([*job.keep, *variables])))
            return job
    if not searching:
        return job
    if approximation and not job.has_mode:
        starts = _StanStarts(program)
        modes = [_for_stan(mode, starts.holding(mode.peak.values)) for mode in approximation.search.modes]
        return replace(job, search=replace(approximation.search, modes=modes))
    if is_log_concave(program.model):
        return replace(job, one_mode="the posterior is log-concave")
    return _StanStarts(program).added_to(job)


def _standardised_search(approximation: Approximation, piece: Standardised) -> Search:
    """In its own coordinates each mode is nearly standard normal, so Stan's random starts and no metric suit it."""
    search = approximation.search
    starts = [Start()] * len(search.modes)
    for rank, stand_in in enumerate(approximation.centred[1:], 1):
        starts[rank] = Start(data=piece.data_for(stand_in))
    metric = Metric(None, effects=piece.effect_count)
    modes = [replace(mode, metric=metric) for mode in map(_for_stan, search.modes, starts)]
    return replace(search, modes=modes)


def _for_stan(mode: Mode, start: Start) -> Mode:
    """The mode with a start, and without the approximation's matrices."""
    return replace(mode, peak=replace(mode.peak, detail=None), starts=[start])


class _StanStarts:
    """Turns sources into starts whose own data hold some parameters, or make their priors flat."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._model = program.model
        self._elements = Elements(program.model, [entry.parameter for entry in program.declared])

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self._model, self._elements)

    def added_to(self, job: Job) -> Job:
        """The job, with all that its search for modes needs."""
        model = self._model
        sources = self._sources
        table = self._elements.in_stan(sources.dispersed)
        for classes in model.classes:
            table, inits = class_starts(classes, self._program.declared, table, sources.dispersed_rounds)
            job = replace(
                job, inits={**job.inits, **inits}, labels=(*job.labels, *classes.labels(generic=True))
            )
        dispersed = [
            Start({**job.inits, **{name: values[k] for name, values in table.items()}})
            for k in range(len(sources.dispersed))
        ]
        first = [*sources.priors_together(), *sources.scales_alone()]
        extremes = []
        if job.has_mode:
            first += [*sources.components_together(), *sources.components_alone()]
        else:
            extremes = [self._start(self._moderated(source)) for source in sources.components_together()]
        split = sources.dispersed_rounds[0]
        rounds = [
            [*map(self._start, first), *dispersed[:split]],
            [*map(self._start, sources.priors_alone()), *dispersed[split:]],
        ]
        scales = tuple(self._elements.in_stan(self._elements.usual).keys() - self._coefficients())
        conflict = prior_conflict(model, self._program.declared, job.inits)
        return replace(job, rounds=rounds, extremes=extremes, scales=scales, conflict=conflict)

    def holding(self, values: Mapping[str, np.ndarray]) -> Start:
        """A start that holds the parameters at these values, and leaves the effects to be fitted."""
        column = self._elements.by_name(values)
        sampled = [entry.parameter for entry in self._program.declared if not entry.context["fixed"]]
        start = self._start(Source(column, held=~np.isnan(column)), self._elements.usual)
        # A program may declare as a vector of one element what the model has as a number.
        shapes = {parameter.stan: parameter.shape for parameter in sampled if parameter.size}
        wholes = {
            name: np.reshape(value, shapes[name]) if value.shape == () else value
            for name, value in values.items()
            if name in shapes and value.size
        }
        return replace(start, values={**start.values, **wholes})

    def _coefficients(self) -> set[str]:
        """The names of the Stan parameters that hold coefficients."""
        masks = self._elements.in_stan(self._elements.coefficient)
        return {name for name, mask in masks.items() if mask.all()}

    def _moderated(self, source: Source) -> Source:
        usual = self._elements.usual
        return replace(source, values=usual * (source.values / usual) ** _PILOT_EXTREMITY)

    def _start(self, source: Source, usual: np.ndarray | None = None) -> Start:
        elements = self._elements
        usual = self._sources.usual if usual is None else usual
        column = np.where(np.isnan(source.values), usual, source.values)
        values = {**self._program.inits, **elements.in_stan(column)}
        if source.held is None and not source.flat:
            return Start(values)
        flat = {}
        for declaration in self._program.declared if source.flat else ():
            slots = enumerate(declaration.parameter.slots)
            flat[declaration.parameter] = {k for k, slot in slots if slot.class_ in COEFFICIENT_CLASSES}
        held = np.zeros(len(elements), bool) if source.held is None else source.held
        room = np.minimum(column - elements.lower, elements.upper - column)
        widths = _HOLDING_WIDTH * np.where(np.isfinite(room), room, elements.scale)
        normal = {
            parameter: {
                int(position): (column[entry], widths[entry])
                for position, entry in zip(*places, strict=True)
                if held[entry]
            }
            for parameter, places in elements.places.items()
        }
        return Start(values, data=data_with_priors(self._program.declared, flat, normal))
