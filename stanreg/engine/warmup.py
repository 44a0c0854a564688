"""The chains of one mode, after the cheapest warm-up that serves.

There are three, in this order: a short one with the Laplace approximation's metric, a short one with a pilot
run's, and Stan's full warm-up. After a divergence the same one is tried with smaller steps. Where the program's
coordinates can be retuned, a first pilot run does that.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stanreg.engine.acceptance import MOST_STEPS, AbandonedError, Fault, Rule, judge_mixing
from stanreg.engine.backend import Backend, Plan, StartError
from stanreg.engine.job import Run, Settings
from stanreg.engine.modes import Metric, Mode, NoModeError, Start
from stanreg.engine.pilot_chains import PILOT_DRAWS, PILOT_WARMUP
from stanreg.engine.search import piloted, retuned, usual_starts

#: These iterations adapt the step size alone. Stan leaves the metric as it is under 150, which stanli relies on.
SHORT_WARMUP = 100
#: A first guess, which Stan doubles or halves before it adapts. About right for a standard normal.
_STEP_SIZE = 0.5
#: A short warm-up caps its trees at 255 steps, which only makes a bad attempt fail sooner.
_SHORT_TREEDEPTH = 8
#: Stan's default, and the values that a divergence leads to.
_ADAPT_DELTAS = (0.8, 0.95, 0.99)
#: For the posteriors that need a pilot, which are those that diverge, and for a normal one of so many parameters.
#: There a draw takes seven steps at 0.8 or at 0.9, and on the benchmarks 0.9 gave 13 to 28% more effective draws.
_SMALLER_ADAPT_DELTAS = (0.9, 0.99)
_FEW_PARAMETERS = range(6, 13)
#: Among more effects than this, 15 steps fall just short of turning back. NUTS would double them, for few more
#: effective draws in the tails, so the steps are made bolder and their number is capped.
_MANY_EFFECTS = 3000
_BOLD_ADAPT_DELTA = 0.65
#: Steps shrink with the fourth root of the dimension. This many times that root make a path of 2.5 sds or more.
_STEPS_BY_ROOT = 1.26
#: Chains that cross a valley between modes run this many times as long.
_CROSSING_LENGTHENING = 8
#: Stan's full warm-up would cost about as many steps a draw as the pilot run did. This many times that is too costly.
_COST_OVER_PILOT = 4
#: Divergences in up to this share of the draws come from a corner that the chains seldom visit. The step size is
#: adapted to the mean acceptance, which such a corner hardly moves, so no `adapt_delta` makes it small enough.
_RARE_DIVERGENCES = 0.01
#: The step size is then divided by the first of these that keeps a draw within so many steps. A quarter is stable
#: under sixteen times the curvature.
_STEP_DIVISORS = (4, 2)
_MOST_SHORTER_STEPS = 512
_SECOND_RUN = "Sampling on, for more effective draws"


@dataclass(frozen=True)
class Strategy:
    """A short warm-up."""

    #: How the summary describes it.
    name: str
    starts: Sequence[Start]
    metric: Metric
    #: Tried in turn, while transitions diverge.
    adapt_deltas: Sequence[float]
    #: The run is this many times as long, and thinned that much more.
    lengthening: int = 1
    max_treedepth: int = _SHORT_TREEDEPTH


def allows_short_warmup(settings: Settings) -> bool:
    """Whether the user has left the warm-up to us."""
    return settings.warmup is None and settings.full_warmup > 0 and "metric" not in (settings.control or {})


class Chains:
    """Some of a fit's chains, which start in one mode, or anywhere if `mode` is None."""

    def __init__(self, backend: Backend, mode: Mode | None, numbers: range, failure: str = "") -> None:
        self._backend = backend
        self._settings = backend.settings
        self._control = dict(self._settings.control or {})
        self._mode = mode
        self._numbers = numbers
        #: Why each attempt so far came to nothing, in the summary's words.
        self._failures = [failure] if failure else []
        self._faults: list[Fault] = []
        #: The largest `adapt_delta` at which a transition has diverged.
        self._diverged_at = 0.0
        #: The last finished run mixed well enough to be kept, but not well enough to go without a warning.
        self._fell_short = False
        #: The runs that finished but mixed poorly, each after its smallest ESS.
        self._poor_runs: list[tuple[float, Run]] = []

    def sample(self) -> Run:
        if not allows_short_warmup(self._settings):
            return self._after_full_warmup()
        makers = self._bold_strategy, self._laplace_strategy, self._crossing_strategy, self._pilot_strategy
        for make in makers:
            strategy = make()
            if strategy and (run := self._after_short_warmup(strategy)):
                return run
        run = self._after_full_warmup()
        if not self._poor_runs:
            return run
        self._poor_runs.append((judge_mixing(run, self._backend.job.watch).effective_draws, run))
        return max(self._poor_runs, key=lambda pair: pair[0])[1]

    def _usual_starts(self) -> list[Start]:
        starts = usual_starts(self._backend.job, self._settings)
        return [starts[number - 1] for number in self._numbers]

    def _starts(self, offered: Sequence[Start]) -> list[Start]:
        return [offered[k % len(offered)] for k in range(len(self._numbers))]

    def _first_starts(self) -> list[Start]:
        """The mode's starts, unless the user has stated some."""
        if self._mode is None:
            return self._usual_starts()
        starts = self._starts(self._mode.starts)
        if self._settings.init is None:
            return starts
        return [replace(start, data=starts[0].data) for start in self._usual_starts()]

    def _laplace_strategy(self) -> Strategy | None:
        metric = self._mode and self._mode.metric
        if not metric or metric.pilot_steps is not None:
            return None
        adapt_deltas: Sequence[float] = _ADAPT_DELTAS
        if metric.covariance is not None and len(metric.covariance) in _FEW_PARAMETERS:
            adapt_deltas = _SMALLER_ADAPT_DELTAS
        name = "short warm-up from the Laplace approximation"
        return Strategy(name, self._first_starts(), metric, adapt_deltas)

    def _bold_strategy(self) -> Strategy | None:
        """The Laplace approximation's, with shorter paths, for a posterior of very many effects."""
        strategy = self._laplace_strategy()
        if not strategy or strategy.metric.effects <= _MANY_EFFECTS or self._control:
            return None
        depth = int(np.ceil(np.log2(_STEPS_BY_ROOT * strategy.metric.effects**0.25 + 1)))
        name = f"{strategy.name}, and paths of at most {2**depth - 1} steps"
        return replace(strategy, name=name, adapt_deltas=[_BOLD_ADAPT_DELTA], max_treedepth=depth)

    def _crossing_strategy(self) -> Strategy | None:
        """Chains of one among several modes mix poorly when they cross to another now and then. More crossings help."""
        strategy = self._laplace_strategy()
        among_several = len(self._numbers) < self._settings.chains
        if not (strategy and among_several and self._faults[-1] in (Fault.HIGH_RHAT, Fault.LOW_ESS)):
            return None
        name = (
            f"{strategy.name}; one draw in {_CROSSING_LENGTHENING} kept, since the chains move between modes"
        )
        untried = [adapt_delta for adapt_delta in strategy.adapt_deltas if adapt_delta > self._diverged_at]
        return replace(strategy, name=name, adapt_deltas=untried, lengthening=_CROSSING_LENGTHENING)

    def _pilot_strategy(self) -> Strategy | None:
        if self._settings.full_warmup < PILOT_WARMUP + PILOT_DRAWS + SHORT_WARMUP:
            return None
        mode = self._mode
        if not (mode and mode.metric and mode.metric.pilot_steps is not None):
            starts = self._first_starts()
            if better := retuned(self._backend, starts):
                starts = better
                # Divergences in the old coordinates say nothing of the new.
                self._diverged_at = 0.0
            try:
                mode = piloted(self._backend, starts)
            except NoModeError as error:
                self._failures.append(str(error))
                return None
        if mode.metric is None:
            return None
        *milder, strictest = _SMALLER_ADAPT_DELTAS
        untried = [adapt_delta for adapt_delta in milder if adapt_delta > self._diverged_at]
        name = "short warm-up from a pilot run"
        return Strategy(name, self._starts(mode.starts), mode.metric, [*untried, strictest])

    def _adapt_deltas(self, strategy: Strategy) -> Sequence[float]:
        return [self._control["adapt_delta"]] if "adapt_delta" in self._control else strategy.adapt_deltas

    def _after_short_warmup(self, strategy: Strategy) -> Run | None:
        """The first run that the rule keeps."""
        adapt_deltas = self._adapt_deltas(strategy)
        for adapt_delta in adapt_deltas:
            plan = self._short_plan(strategy, adapt_delta, adapt_delta == adapt_deltas[-1])
            outcome = self._attempt(plan, strategy)
            if isinstance(outcome, Run):
                run, plan = self._with_shorter_steps(outcome, plan, strategy)
                return self._twice_as_long(run, plan, strategy)
            self._faults.append(outcome)
            self._failures.append(f"the short one {outcome.value}")
            if outcome is not Fault.DIVERGED:
                break
            self._diverged_at = adapt_delta
        return None

    def _with_shorter_steps(self, run: Run, plan: Plan, strategy: Strategy) -> tuple[Run, Plan]:
        """In place of a run with a few divergences, one at a fraction of its step size, if that has none."""
        if not 0 < run.stats["divergent__"].mean() <= _RARE_DIVERGENCES:
            return run, plan
        shorter = self._shorter_steps(run, plan, strategy)
        if shorter is None:
            return run, plan
        self._faults.append(Fault.DIVERGED)
        divisor = np.median(run.stats["stepsize__"]) / shorter.step_size
        name = f"{strategy.name}; step size divided by {divisor:.0f}, since a few transitions diverged"
        outcome = self._attempt(self._as_stated(shorter), replace(strategy, name=name))
        return (outcome, shorter) if isinstance(outcome, Run) else (run, plan)

    def _shorter_steps(self, run: Run, plan: Plan, strategy: Strategy) -> Plan | None:
        """The plan at a fraction of its run's step size; None if the user has chosen that, or it costs too much."""
        if strategy.metric.pilot_steps is None or self._control.keys() & {"adapt_delta", "step_size"}:
            return None
        steps = run.stats["n_leapfrog__"].mean()
        divisor = next((one for one in _STEP_DIVISORS if one * steps <= _MOST_SHORTER_STEPS), None)
        if divisor is None:
            return None
        step_size = float(np.median(run.stats["stepsize__"])) / divisor
        # The starts are the ends of the pilot chains, so they need no further warm-up.
        return replace(plan, warmup=0, step_size=step_size, rule=Rule(most_steps=2 * _MOST_SHORTER_STEPS))

    def _twice_as_long(self, run: Run, plan: Plan, strategy: Strategy) -> Run:
        """In place of a sound run that mixed a little too slowly, every other draw of it and of a second."""
        if run.stats["divergent__"].any() or not self._fell_short:
            return run
        strict = replace(plan, rule=replace(plan.rule or Rule(), allows_divergences=False))
        higher = [one for one in self._adapt_deltas(strategy) if one > plan.adapt_delta]
        attempts = [strict, *(replace(strict, adapt_delta=one) for one in higher)]
        if shorter := self._shorter_steps(run, plan, strategy):
            attempts.append(shorter)
        # Other numbers give the chains other random numbers.
        first_chain = self._numbers.start + self._settings.chains
        for second in attempts:
            with suppress(AbandonedError, StartError):
                more = self._backend.sample(replace(second, first_chain=first_chain, label=_SECOND_RUN))
                name = f"{run.info.adaptation}; one draw in 2 kept, since the chains mix slowly"
                variables = _every_other(run.variables, more.variables)
                return Run(variables, _every_other(run.stats, more.stats), replace(run.info, adaptation=name))
        return run

    def _short_plan(self, strategy: Strategy, adapt_delta: float, smallest_steps: bool) -> Plan:
        covariance = strategy.metric.covariance
        pilot_steps = strategy.metric.pilot_steps
        rule = Rule()
        depth = strategy.max_treedepth
        if pilot_steps is not None:
            # Only the full warm-up is left, which would neither diverge less nor be much cheaper than the pilot was.
            rule = Rule(max(MOST_STEPS, _COST_OVER_PILOT * pilot_steps), allows_divergences=smallest_steps)
            depth = Plan.max_treedepth
        plan = Plan(
            strategy.starts,
            min(SHORT_WARMUP, self._settings.full_warmup),
            adapt_delta,
            depth,
            _STEP_SIZE,
            metric="unit_e" if covariance is None else ("diag_e", "dense_e")[covariance.ndim - 1],
            covariance=covariance,
            rule=rule,
            lengthening=strategy.lengthening,
        )
        return self._as_stated(plan)

    def _as_stated(self, plan: Plan) -> Plan:
        """The plan under the user's `control`, with these chains' numbers, and a label that says why it is run."""
        label = "Sampling"
        if self._faults:
            label = f"Sampling again, since the last run {self._faults[-1].value}"
        return replace(plan, **self._control, first_chain=self._numbers.start, label=label)

    def _attempt(self, plan: Plan, strategy: Strategy) -> Run | Fault:
        try:
            run = self._backend.sample(plan)
        except AbandonedError as error:
            return error.fault
        except StartError:
            return Fault.NO_START
        if run.stats["treedepth__"].max() < plan.max_treedepth:
            # A cap that no tree reached has changed nothing.
            plan = replace(plan, max_treedepth=self._control.get("max_treedepth", Plan.max_treedepth))
        if strategy.metric.pilot_steps is not None:
            plan = replace(plan, warmup=plan.warmup + PILOT_WARMUP + PILOT_DRAWS)
        run = _described(run, plan, strategy.name)
        verdict = judge_mixing(run, self._backend.job.watch)
        self._fell_short = verdict.falls_short
        if verdict.fault is None:
            return run
        self._poor_runs.append((verdict.effective_draws, run))
        return verdict.fault

    def _after_full_warmup(self) -> Run:
        starts = self._first_starts()
        adapt_delta = _ADAPT_DELTAS[1] if self._diverged_at else _ADAPT_DELTAS[0]
        plan = self._as_stated(Plan(starts, self._settings.full_warmup, adapt_delta))
        try:
            run = self._backend.sample(plan)
        except StartError:
            if self._mode is None or self._settings.init is not None:
                raise
            # A nearly flat mode scatters its starts too far.
            run = self._backend.sample(replace(plan, starts=self._usual_starts()))
        name = "full warm-up" if plan.warmup else "no warm-up"
        if self._failures and allows_short_warmup(self._settings):
            name += f" ({self._failures[0]})"
        return _described(run, plan, name)


def _every_other(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each chain's draws in two runs, thinned to the length of one."""
    return {name: np.concatenate([first[name], second[name]], axis=1)[:, ::2] for name in first}


def _described(run: Run, plan: Plan, adaptation: str) -> Run:
    info = replace(
        run.info,
        warmup=plan.warmup,
        adaptation=adaptation,
        adapt_delta=plan.adapt_delta,
        max_treedepth=plan.max_treedepth,
    )
    return replace(run, info=info)
