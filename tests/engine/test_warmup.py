from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from stanreg.core.errors import SamplingError
from stanreg.engine import sampler
from stanreg.engine.acceptance import AbandonedError, Fault, Rule
from stanreg.engine.backend import Laplace, StartError, covariance_at
from stanreg.engine.cmdstan import watch
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.modes import Metric, Mode, Peak, Search, Start, find_modes
from stanreg.engine.pilot import Pilot
from stanreg.engine.strays import modes_reached

CODE = "parameters { real b; }"
JOB = Job(CODE, {}, ("b",), ("b",), one_mode="it is normal")
SCATTERED = Start({"b": "scattered"})
STUCK = Pilot(np.ones((4, 9, 2)), np.ones((4, 9, 2)), np.ones((4, 9)), np.ones((4, 9)), [Start()] * 4)


class Scripted:
    """A backend whose short runs go wrong in a chosen way."""

    def __init__(self, flaw="", pilot=STUCK, job=JOB, **settings):
        self.flaw = flaw
        self.pilot = pilot
        self.job = job
        self.settings = Settings(**settings)
        self.plans = []

    def explore(self, plan, draws):
        return self.pilot

    def optimise(self, starts, iterations):
        peak = Peak(0.0, np.zeros(5000 if self.flaw == "too many" else 2), {})
        return [None if self.flaw == "no mode" else peak for _ in starts]

    def laplace(self, peak):
        hessians = {"saddle": [[-1, 2], [2, -1]], "ridge": [[-1, 1], [1, -1]], "nan": [[np.nan, 0], [0, -1]]}
        hessian = np.array(hessians.get(self.flaw, [[-1e12, 0], [0, -1e-6]]), dtype=float)
        covariance = covariance_at(np.full(2, float(self.flaw == "slope")), hessian)
        return None if covariance is None else Laplace(covariance, np.ones(2), [SCATTERED] * 4)

    def sample(self, plan):
        self.plans.append(plan)
        flaw = self.flaw if plan.rule else ""
        if flaw in ("start", "killed"):
            raise StartError if flaw == "start" else SamplingError("killed")
        b = np.random.default_rng(plan.first_chain).normal(size=(4, 1000))
        if flaw == "slow":  # About 350 effective draws.
            b = signal.lfilter([1], [1, -0.83], b)
        divergent = np.zeros(1000)
        divergent[7] = flaw == "divergence" or (flaw == "mild divergence" and plan.adapt_delta < 0.95)
        if flaw in ("corner", "funnel") and not plan.step_size < 0.1:
            divergent[: 1 if flaw == "corner" else 50] = 1
        steps = np.full(1000, 255 if flaw == "costly" else 7)
        if plan.rule and (fault := plan.rule.chain_fault(divergent, steps)):
            raise AbandonedError(fault)
        stats = {"lp__": b, "treedepth__": np.full_like(b, 3), "stepsize__": np.full_like(b, 0.2)}
        stats |= {"divergent__": np.tile(divergent, (4, 1)), "n_leapfrog__": np.tile(steps, (4, 1))}
        b[0] += flaw == "apart"
        return Run({"b": np.tile(np.repeat(b[1, :25], 40), (4, 1)) if flaw == "sticky" else b}, stats)


def test_a_good_short_run_is_kept():
    backend = Scripted(control={"adapt_delta": 0.9})
    info = sampler.sample(backend).info
    (plan,) = backend.plans
    np.testing.assert_allclose(plan.covariance, np.diag([1e-12, 1e6]))
    assert (plan.starts[0], plan.warmup, plan.adapt_delta) == (SCATTERED, 100, 0.9)
    assert (info.warmup, info.max_treedepth, info.one_mode) == (100, 10, "it is normal")


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("no mode", "no mode"),
        ("too many", "too many"),
        *((flaw, "Hessian") for flaw in ("saddle", "ridge", "nan", "slope")),
        ("start", "could not start"),
        ("divergence", "diverged"),
        ("costly", "long trajectories"),
        ("apart", "R-hat"),
        ("sticky", "ESS"),
    ],
)
def test_each_flaw_falls_back_and_is_named(flaw, reason):
    backend = Scripted(flaw)
    assert reason in sampler.sample(backend).info.adaptation
    plan = backend.plans[-1]
    assert (plan.warmup, plan.metric, plan.max_treedepth) == (1000, "diag_e", 10)
    assert plan.starts[0] in (Start(), SCATTERED)


def test_a_divergence_brings_smaller_steps_and_the_progress_line_says_why():
    backend = Scripted("mild divergence")
    assert sampler.sample(backend).info.adapt_delta == 0.95
    assert [plan.label for plan in backend.plans] == [
        "Sampling",
        "Sampling again, since the last run diverged",
    ]


def test_a_killed_chain_is_not_run_again():
    with pytest.raises(SamplingError, match="killed"):
        sampler.sample(Scripted("killed"))


@pytest.mark.parametrize(
    ("job", "settings"),
    [
        (replace(JOB, has_mode=False), {"iter": 600}),
        (JOB, {"warmup": 1000}),
        (JOB, {"control": {"metric": "diag_e"}}),
    ],
)
def test_straight_to_the_full_warmup(job, settings):
    backend = Scripted(job=job, **settings)
    assert sampler.sample(backend).info.adaptation == "full warm-up"
    assert [plan.warmup for plan in backend.plans] == [backend.settings.iter // 2]


COVARIANCE = np.array([[4e6, 1.8], [1.8, 1e-6]])
WITHOUT_MODE = Job(CODE, {}, ("b",), ("b",), has_mode=False)


def normal_pilot(steps=7):
    noise = np.random.default_rng(0).normal(size=(4, 40, 2))
    points = noise @ np.linalg.cholesky(COVARIANCE).T
    gradients = -points @ np.linalg.inv(COVARIANCE)
    ends = [Start({"b": name}) for name in "abcd"]
    return Pilot(points, gradients, -0.5 * np.square(noise).sum(axis=2), np.full((4, 40), steps), ends)


def test_a_pilot_finds_a_normal_covariance_from_few_draws():
    np.testing.assert_allclose(normal_pilot().covariance(dense=True), COVARIANCE, rtol=0.1)


@pytest.mark.parametrize(
    ("flaw", "pilot_steps", "control", "deltas", "label"),
    [
        ("", 7, None, [0.9], "short warm-up from a pilot run"),
        ("divergence", 7, None, [0.9, 0.99, 0.99], "short warm-up from a pilot run"),
        ("divergence", 7, {"adapt_delta": 0.85}, [0.85], "short warm-up from a pilot run"),
        ("apart", 7, None, [0.9, 0.8], "full warm-up (the short one left a high R-hat)"),
        ("costly", 7, None, [0.9, 0.8], "full warm-up (the short one needed long trajectories)"),
        ("costly", 200, None, [0.9], "short warm-up from a pilot run"),
    ],
)
def test_after_a_pilot(flaw, pilot_steps, control, deltas, label):
    backend = Scripted(flaw, normal_pilot(pilot_steps), WITHOUT_MODE, control=control)
    assert sampler.sample(backend).info.adaptation == label
    assert [plan.adapt_delta for plan in backend.plans] == deltas
    assert sorted(start.values["b"] for start in backend.plans[0].starts) == list("abcd")


@pytest.mark.parametrize("mishap", ["far below", "stuck far above"])
def test_a_stranded_pilot_chain_is_restarted_beside_the_others(mishap):
    pilot = normal_pilot()
    pilot.points[1] = 1e5 + pilot.points[1] * (1 if mishap == "far below" else 1e-6)
    pilot.log_density[1] += -60 if mishap == "far below" else 1e4
    backend = Scripted(pilot=pilot, job=WITHOUT_MODE)
    sampler.sample(backend)
    assert len(backend.plans[0].starts) == 4
    assert {start.values["b"] for start in backend.plans[0].starts} == set("acd")


@pytest.mark.parametrize(
    ("shares", "chains", "allotted"),
    [
        ([0.5, 0.5], 4, [2, 2]),
        ([0.9, 0.1], 4, [3, 1]),
        ([0.95, 0.05], 4, [4]),
        ([0.95, 0.05], 12, [11, 1]),
        ([0.999, 0.001], 4, [4]),
        ([0.5, 0.3, 0.2], 2, [1, 1]),
    ],
)
def test_chains_go_to_the_modes_that_matter(shares, chains, allotted):
    assert Search([Mode(None, np.log(share), None) for share in shares]).allot(chains) == allotted


def test_the_first_fault_of_a_chain_is_the_same_however_many_draws_follow():
    steps = np.r_[np.full(30, 255), np.full(970, 3)]
    divergent = np.arange(1000) == 40
    # 26 draws of 255 steps pass 128 steps for each of 50 draws.
    assert Rule().chain_fault(divergent[:25], steps[:25]) is None
    assert {Rule().chain_fault(divergent[:end], steps[:end]) for end in (26, 41, 1000)} == {Fault.COSTLY}
    assert Rule(most_steps=255).chain_fault(divergent, steps) is Fault.DIVERGED
    assert Rule(most_steps=255, allows_divergences=True).chain_fault(divergent, steps) is None


def test_a_running_chain_is_stopped_at_its_fault_and_so_are_later_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_INTERVAL", -1)
    watching = watch.Watch(Rule())
    path = tmp_path / "chain.csv"
    path.write_text(
        "# settings\nlp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,b\n"
    )
    with path.open("a") as file:
        print("-1,0.9,0.5,3,7,0,2,0.1\n-1,0.9,0.5,3,7,1", end="", file=file, flush=True)
        assert not watching.look_at(2, path)  # The row with the divergence is not whole yet.
        print(",2,0.1", file=file, flush=True)
        assert watching.look_at(2, path)
    assert (watching.gave_up_before(1), watching.gave_up_before(3)) == (False, True)
    with pytest.raises(AbandonedError, match="diverged"):
        watching.raise_first_fault()


def test_a_few_divergences_at_the_last_adapt_delta_bring_a_quarter_of_the_step_size():
    backend = Scripted("corner", normal_pilot(), WITHOUT_MODE)
    run = sampler.sample(backend)
    assert (backend.plans[-1].step_size, backend.plans[-1].warmup) == (0.05, 0)
    assert not run.stats["divergent__"].any()
    assert "step size divided by 4" in run.info.adaptation


@pytest.mark.parametrize(("flaw", "control"), [("funnel", None), ("corner", {"adapt_delta": 0.99})])
def test_many_divergences_or_a_stated_adapt_delta_leave_the_step_size_alone(flaw, control):
    backend = Scripted(flaw, normal_pilot(), WITHOUT_MODE, control=control)
    assert sampler.sample(backend).stats["divergent__"].any()
    assert all(plan.warmup for plan in backend.plans)


def standardised_job(effects=10, **more):
    mode = Mode(Peak(0.0, np.zeros(2), {}), 0.0, np.ones(2), [Start()], Metric(None, effects=effects))
    return Job(CODE, {}, ("b",), ("b",), search=Search([mode]), **more)


@pytest.mark.parametrize(
    ("effects", "flaw", "control", "tried"),
    [
        (3000, "", None, [(0.8, 8)]),
        (4000, "", None, [(0.65, 4)]),
        (50_000, "", None, [(0.65, 5)]),
        (4000, "", {"adapt_delta": 0.9}, [(0.9, 8)]),
        (4000, "mild divergence", None, [(0.65, 4), (0.8, 8), (0.95, 8)]),
    ],
)
def test_very_many_effects_first_take_short_bold_paths(effects, flaw, control, tried):
    backend = Scripted(flaw, job=standardised_job(effects), control=control)
    sampler.sample(backend)
    assert [(plan.adapt_delta, plan.max_treedepth) for plan in backend.plans] == tried


def test_a_sound_run_that_falls_short_is_doubled_and_thinned():
    backend = Scripted("slow")
    run = sampler.sample(backend)
    first, second = backend.plans
    # The same numbers would repeat the same draws, and double the ESS for nothing.
    assert (first.first_chain, second.first_chain) == (1, 5)
    whole = np.hstack([Scripted("slow").sample(plan).variables["b"] for plan in (first, second)])
    np.testing.assert_array_equal(run.variables["b"], whole[:, ::2])
    assert run.stats["lp__"].shape == (4, 1000)
    assert "one draw in 2 kept" in run.info.adaptation


class Retuner:
    def __init__(self, data):
        self.data = data
        self.draws = None

    def data_from(self, draws):
        self.draws = draws
        return self.data


class WithStuckChain(Scripted):
    def sample(self, plan):
        run = super().sample(plan)
        if plan.draws:
            run.stats["stepsize__"][0] = 1e-6
        return run

    def explore(self, plan, draws):
        self.explored_from = plan.starts
        return self.pilot


@pytest.mark.parametrize("data", [{"P": 2}, None])
def test_a_pilot_run_retunes_the_coordinates_without_its_stuck_chain(data):
    retuner = Retuner(data)
    backend = WithStuckChain("costly", normal_pilot(200), standardised_job(retuning=retuner))
    assert sampler.sample(backend).info.adaptation == "short warm-up from a pilot run"
    assert retuner.draws["b"].shape == (3000,)
    assert [start.data for start in backend.explored_from] == [data or {}] * 4


class Given:
    """A climber whose starts are their own peaks, as (height, place)."""

    doubt = 0.0

    def climb(self, starts):
        return [Peak(height, np.array([place]), {}) for height, place in starts]

    def measure(self, peak):
        return Mode(peak, peak.log_density, np.ones(1))


@pytest.mark.parametrize(("second", "tried"), [((-3, 0.5), 2), ((-3, 4), 3), ((0, 4), 3)])
def test_a_second_round_of_starts_needs_a_peak_outside_the_mode(second, tried):
    assert find_modes(Given(), [[(0, 0), second], [(0, 0)]]).tried == tried


@pytest.mark.parametrize(
    ("centres", "reached"),
    [
        ([5, 5, -5, -5], [0, 0, 1, 1]),
        ([-5, -5, -5, -5], [1, 1, 1, 1]),
        ([5, -5, -5, 5], [0, 1, 1, 0]),
        (np.random.default_rng(0).choice([5, -5], (4, 500), p=[0.8, 0.2]), [0, 0, 1, 1]),
    ],
    ids=["stay", "all leave", "two swap", "move freely"],
)
def test_a_chain_counts_in_the_mode_where_its_draws_are(centres, reached):
    modes = [Mode(Peak(0.0, np.zeros(1), {"b": np.array(place)}), 0.0, np.ones(1)) for place in (5.0, -5.0)]
    draws = np.reshape(centres, (4, -1)) + np.random.default_rng(1).normal(size=(4, 500))
    assert modes_reached(Search(modes), [0, 0, 1, 1], {"b": draws}) == reached


class DivergesLater(Scripted):
    """Slow chains of 200 steps a draw, whose second run diverges unless its step size is under 0.15."""

    def sample(self, plan):
        run = super().sample(plan)
        if plan.first_chain > 1 and plan.step_size > 0.15:
            raise AbandonedError(Fault.DIVERGED)
        run.stats["n_leapfrog__"][:] = 200
        return run


def test_a_second_run_that_diverges_is_tried_with_smaller_steps():
    backend = DivergesLater("slow", normal_pilot(200), WITHOUT_MODE)
    assert "one draw in 2 kept" in sampler.sample(backend).info.adaptation
    tried = [(plan.first_chain, plan.adapt_delta, plan.step_size) for plan in backend.plans]
    assert tried == [(1, 0.9, 0.5), (5, 0.9, 0.5), (5, 0.99, 0.5), (5, 0.9, 0.1)]
