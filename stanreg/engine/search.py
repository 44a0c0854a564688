"""Which climber searches a job's posterior for modes, from which starts, and when none need."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stanreg.engine.backend import Backend, StartError
from stanreg.engine.job import Job, Settings
from stanreg.engine.modes import Mode, NoModeError, Peak, Search, Start, find_modes
from stanreg.engine.optimiser import ITERATIONS, Optimiser
from stanreg.engine.pilot_chains import PILOT_WARMUP, PilotChains, pilot_plan

#: A valley of this depth in the log density is one that chains cross freely.
SHALLOW_VALLEY = 2.0
#: Stan factorises a dense metric at every iteration. It gets this many parameters whatever the model, and up to
#: the second number where their cube is within the third times the work of a gradient.
_DENSE_ALWAYS = 300
_DENSE_AT_MOST = 1000
_DENSE_COST = 150
#: For a job that brings no starts of its own.
_RANDOM_STARTS = 20
#: The optimiser's peaks, and further starts, that each begin a pilot chain.
_PILOT_CHAINS = 4
_DISPERSED_CHAINS = 2
#: In a hierarchical model the optimiser runs off to absurd scales, so it is stopped after this many iterations.
_HIERARCHICAL_ITERATIONS = 200
#: Peaks this far below the highest get no pilot chain. It is generous because a height there says little of a mass.
_HOPELESS = 50
#: Peaks get a pilot chain each if a coefficient differs by this share of its range among the starts.
_DIFFERENT = 0.05
#: A chain whose step size is under this share of another's is stuck.
_STUCK_STEP = 0.1
#: Chains start within so many standard deviations in retuned coordinates. Such a posterior has cliffs further out.
_RETUNED_RADIUS = 1.0


@dataclass(frozen=True)
class Findings:
    """What is known of the modes before sampling."""

    #: None if nothing is.
    search: Search | None = None
    #: Why the posterior has one mode, if that is proven.
    proof: str = ""
    #: Why there is no Laplace approximation, if one was wanted.
    failure: str = ""


def usual_starts(job: Job, settings: Settings) -> list[Start]:
    """Each chain's start, from the user's `init` and the job's suggestions."""
    init = settings.init
    if isinstance(init, float):
        return [Start(radius=init)] * settings.chains
    if isinstance(init, list):
        return [Start({**job.inits, **values}) for values in init]
    stated = init if isinstance(init, Mapping) else {}
    return [Start({**job.inits, **stated})] * settings.chains


def search_for_modes(backend: Backend, wants_metric: bool) -> Findings:
    """The modes of the backend's job. Where no search is needed, the one mode is still measured if `wants_metric`."""
    job = backend.job
    settings = backend.settings
    if job.search:
        return Findings(_in_stans_coordinates(backend, job.search))
    searching = settings.init is None and not job.one_mode
    affordable = np.clip(np.cbrt(_DENSE_COST * job.work), _DENSE_ALWAYS, _DENSE_AT_MOST)
    optimiser = Optimiser(backend, affordable)
    findings = Findings(proof=job.one_mode)
    if job.has_mode and (searching or wants_metric):
        findings = by_optimiser(backend, optimiser)
    may_pilot = settings.algorithm == "sampling" and settings.full_warmup >= PILOT_WARMUP
    if searching and may_pilot and not (findings.search or findings.proof):
        return _by_pilot(backend, optimiser, findings)
    return findings


def by_optimiser(backend: Backend, optimiser: Optimiser) -> Findings:
    """The modes that Stan's optimiser finds: by a search, unless there is one mode or the user has given a start."""
    job = backend.job
    settings = backend.settings
    proof = job.one_mode
    standardised = bool(job.search and job.search.modes[0].metric)
    starts = [usual_starts(job, settings)[0], Start(radius=0.0)]
    if settings.init is None and not job.inits:
        starts.reverse()
    if settings.init is None and (agreed := _where_priors_and_data_agree(backend)):
        proof = "the likelihood has one, and the priors agree with the data"
        starts.insert(0, agreed)
    try:
        if proof or standardised or settings.init is not None:
            return Findings(_first_mode(optimiser, starts), proof)
        return Findings(find_modes(optimiser, _rounds(job)))
    except NoModeError as error:
        return Findings(proof=proof, failure=str(error))


def _where_priors_and_data_agree(backend: Backend) -> Start | None:
    """The likelihood's peak, if the priors there are too near their own peak to hold a mode apart."""
    conflict = backend.job.conflict
    if conflict is None:
        return None
    (peak,) = backend.optimise([conflict.start], ITERATIONS)
    if peak is None or not conflict.deepest_valley(peak.values) <= SHALLOW_VALLEY:
        return None
    return Start(peak.values)


def _first_mode(optimiser: Optimiser, starts: Sequence[Start]) -> Search:
    """The mode that the first start to reach one leads to."""
    *earlier, last = starts
    for start in earlier:
        with suppress(NoModeError):
            return replace(find_modes(optimiser, [[start]]), tried=0)
    return replace(find_modes(optimiser, [[last]]), tried=0)


def _rounds(job: Job) -> Sequence[Sequence[Start]]:
    return job.rounds or [[Start(job.inits)] * _RANDOM_STARTS]


def _in_stans_coordinates(backend: Backend, search: Search) -> Search:
    """A search that was made outside Stan, with starts from which chains can run."""
    if search.modes[0].metric:
        return search
    # Its starts hold the parameters at a mode, and the optimiser finds the effects that go with them.
    starts = Optimiser(backend).placed([mode.starts[0] for mode in search.that_matter])
    placed = [replace(mode, starts=[start]) for mode, start in zip(search.that_matter, starts, strict=True)]
    return replace(search, modes=[*placed, *search.modes[len(placed) :]])


def _by_pilot(backend: Backend, optimiser: Optimiser, findings: Findings) -> Findings:
    """The modes that short chains end in, from the optimiser's peaks and from starts for what it cannot see."""
    job = backend.job
    first_round = _rounds(job)[0]
    if not optimiser.peaks:
        optimiser.climb(first_round, _HIERARCHICAL_ITERATIONS)
    starts = _distinct_peaks(optimiser.peaks, job)
    starts += optimiser.placed(job.extremes)
    dispersed = [start for start in reversed(first_round) if not start.data]
    starts += dispersed[: max(_DISPERSED_CHAINS - len(job.extremes), _PILOT_CHAINS - len(starts))]
    failure = findings.failure
    # If one of those starts is impossible, Stan's own may do.
    for attempt in (starts, usual_starts(job, backend.settings)):
        try:
            search = find_modes(PilotChains(backend), [attempt])
        except NoModeError as error:
            failure = failure or str(error)
        else:
            return replace(findings, search=replace(search, tried=len(first_round)))
    return replace(findings, failure=failure)


def _distinct_peaks(peaks: Sequence[Peak], job: Job) -> list[Start]:
    """The highest peaks whose coefficients differ, with their scales brought back among those of the starts."""
    dispersed = [start.values for start in _rounds(job)[0] if not start.data]
    names = [name for name in dispersed[0] if peaks and name in peaks[0].values]
    lowest = {name: np.min([values[name] for values in dispersed], axis=0) for name in names}
    highest = {name: np.max([values[name] for values in dispersed], axis=0) for name in names}
    coefficients = [name for name in names if name not in job.scales]

    def differ(first: Peak, second: Peak) -> bool:
        gaps = {name: np.abs(first.values[name] - second.values[name]) for name in coefficients}
        return any((gaps[name] > _DIFFERENT * (highest[name] - lowest[name])).any() for name in coefficients)

    chosen: list[Peak] = []
    for peak in peaks:
        hopeful = peak.log_density > peaks[0].log_density - _HOPELESS
        if hopeful and len(chosen) < _PILOT_CHAINS and all(differ(peak, other) for other in chosen):
            chosen.append(peak)
    starts = []
    for peak in chosen:
        scales = {name: np.clip(peak.values[name], lowest[name], highest[name]) for name in job.scales}
        starts.append(Start({**peak.values, **scales}))
    return starts


def piloted(backend: Backend, starts: Sequence[Start]) -> Mode:
    """A mode with the metric of a pilot run from these starts. A chain that is stuck, or far below, is dropped."""
    chains = PilotChains(backend)
    if backend.settings.init is not None:
        chains.climb(starts)
        return chains.as_one_mode()
    search = find_modes(chains, [starts])
    # Chains that have parted stay apart, so that R-hat shows it.
    ends = [start for mode in search.that_matter for start in mode.starts]
    return replace(search.modes[0], starts=ends)


def retuned(backend: Backend, starts: Sequence[Start]) -> list[Start] | None:
    """Starts in the coordinates that a pilot run from these suggests, if the job's can be changed."""
    retuning = backend.job.retuning
    if retuning is None or backend.settings.init is not None:
        return None
    try:
        run = backend.sample(pilot_plan(starts))
    except StartError:
        return None
    step_sizes = run.stats["stepsize__"][:, 0]
    moving = step_sizes > _STUCK_STEP * step_sizes.max()
    data = retuning.data_from({name: np.concatenate(draws[moving]) for name, draws in run.variables.items()})
    return None if data is None else [Start(radius=_RETUNED_RADIUS, data=data)] * len(starts)
