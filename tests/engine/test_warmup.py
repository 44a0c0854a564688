from dataclasses import replace

import numpy as np
import pytest

from stanreg.core.errors import SamplingError
from stanreg.engine import warmup
from stanreg.engine.backend import Laplace, Optimum, Start, StartError, covariance_at
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.pilot import Pilot
from stanreg.engine.search import Mode, Search

CODE = "parameters { real b; }"
JOB = Job(CODE, {}, ("b",), ("b",), one_mode=True)


class Scripted:
    """A backend whose short run goes wrong in a chosen way."""

    def __init__(self, flaw="", pilot=None):
        self.flaw, self.plans = flaw, []
        self.pilot = pilot or Pilot(np.ones((4, 9, 2)), np.ones((4, 9, 2)), np.ones((4, 9)), [])

    def explore(self, plan, draws):
        return self.pilot

    def optimise(self, starts, iterations):
        optimum = Optimum(0.0, {}, np.zeros(5000 if self.flaw == "too many" else 2))
        return [None if self.flaw == "no mode" else optimum for _ in starts]

    def laplace(self, optimum):
        hessians = {"saddle": [[-1, 2], [2, -1]], "ridge": [[-1, 1], [1, -1]], "nan": [[np.nan, 0], [0, -1]]}
        hessian = np.array(hessians.get(self.flaw, [[-1e12, 0], [0, -1e-6]]), dtype=float)
        covariance = covariance_at(np.full(2, float(self.flaw == "slope")), hessian)
        return None if covariance is None else Laplace(covariance, np.ones(2), ["scattered"] * 4)

    def sample(self, plan):
        self.plans.append(plan)
        flaw = self.flaw if plan.covariances else ""
        if flaw in ("start", "killed"):
            raise StartError if flaw == "start" else SamplingError("killed")
        b = np.random.default_rng(1).normal(size=(4, 1000))
        stats = {"lp__": b, "divergent__": np.zeros_like(b), "treedepth__": np.full_like(b, 3)}
        stats["divergent__"][2, 7] = flaw == "divergence"
        stats["treedepth__"][1, 1] = plan.max_treedepth if flaw == "depth" else 3
        b[0] += flaw == "apart"
        return Run({"b": np.tile(np.repeat(b[1, :50], 10), (4, 2)) if flaw == "sticky" else b}, stats)


def test_a_good_short_run_is_kept():
    backend = Scripted()
    info = warmup.sample(backend, JOB, Settings(control={"adapt_delta": 0.9})).info
    (plan,) = backend.plans
    np.testing.assert_allclose(plan.covariances[0], np.diag([1e-12, 1e6]))
    assert (plan.starts[0], plan.warmup, plan.adapt_delta, plan.step_size) == ("scattered", 100, 0.9, 0.7)
    assert (info.warmup, info.max_treedepth) == (100, 10)


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("no mode", "no mode"),
        ("too many", "too many"),
        *((flaw, "Hessian") for flaw in ("saddle", "ridge", "nan", "slope")),
        ("start", "could not start"),
        ("divergence", "diverged"),
        ("depth", "long trajectories"),
        ("apart", "R-hat"),
        ("sticky", "ESS"),
    ],
)
def test_each_flaw_falls_back_and_is_named(flaw, reason):
    backend = Scripted(flaw)
    assert reason in warmup.sample(backend, JOB, Settings()).info.adaptation
    plan = backend.plans[-1]
    assert (plan.warmup, plan.metric, plan.max_treedepth) == (1000, "diag_e", 10)
    assert plan.starts[0] in (Start(), "scattered")


def test_a_killed_chain_is_not_run_again():
    with pytest.raises(SamplingError, match="killed"):
        warmup.sample(Scripted("killed"), JOB, Settings())


@pytest.mark.parametrize(
    ("job", "settings"),
    [
        (Job(CODE, {}, (), (), has_mode=False), Settings(iter=600)),
        (JOB, Settings(warmup=1000)),
        (JOB, Settings(control={"metric": "diag_e"})),
    ],
)
def test_straight_to_the_full_warmup(job, settings):
    backend = Scripted()
    assert warmup.sample(backend, job, settings).info.adaptation == "full warm-up"
    assert [plan.warmup for plan in backend.plans] == [settings.iter // 2]


COVARIANCE = np.array([[4e6, 1.8], [1.8, 1e-6]])
WITHOUT_MODE = Job(CODE, {}, ("b",), ("b",), has_mode=False)


def normal_pilot(draws=40):
    noise = np.random.default_rng(0).normal(size=(4, draws, 2))
    points = noise @ np.linalg.cholesky(COVARIANCE).T
    return Pilot(
        points, -points @ np.linalg.inv(COVARIANCE), -0.5 * np.square(noise).sum(axis=2), list("abcd")
    )


def test_a_pilot_finds_a_normal_covariance_from_few_draws():
    np.testing.assert_allclose(normal_pilot().covariance(dense=True), COVARIANCE, rtol=0.1)


@pytest.mark.parametrize(
    ("flaw", "control", "deltas", "label"),
    [
        ("", None, [0.9], "short warm-up from a pilot run"),
        ("divergence", None, [0.9, 0.99], "short warm-up from a pilot run"),
        ("divergence", {"adapt_delta": 0.85}, [0.85], "short warm-up from a pilot run"),
        ("apart", None, [0.9, 0.8], "full warm-up (the short one left a high R-hat)"),
    ],
)
def test_after_a_pilot(flaw, control, deltas, label):
    backend = Scripted(flaw, normal_pilot())
    assert warmup.sample(backend, WITHOUT_MODE, Settings(control=control)).info.adaptation == label
    assert [plan.adapt_delta for plan in backend.plans] == deltas
    assert sorted(backend.plans[0].starts) == list("abcd")


@pytest.mark.parametrize("mishap", ["far below", "stuck far above"])
def test_a_stranded_pilot_chain_is_restarted_beside_the_others(mishap):
    pilot = normal_pilot()
    pilot.points[1] = 1e5 + pilot.points[1] * (1 if mishap == "far below" else 1e-6)
    pilot.log_density[1] += -60 if mishap == "far below" else 1e4
    backend = Scripted(pilot=pilot)
    warmup.sample(backend, WITHOUT_MODE, Settings())
    assert len(backend.plans[0].starts) == 4
    assert set(backend.plans[0].starts) == set("acd")


@pytest.mark.parametrize(
    ("shares", "chains", "allotted"),
    [
        ([0.5, 0.5], 4, [0, 0, 1, 1]),
        ([0.95, 0.05], 4, [0, 0, 0, 1]),
        ([0.999, 0.001], 4, [0] * 4),
        ([0.2, 0.5, 0.3], 2, [0, 1]),
    ],
)
def test_chains_go_to_the_modes_that_matter(shares, chains, allotted):
    assert Search(20, [Mode(np.log(share), []) for share in shares]).allot(chains) == allotted


class Poor(Scripted):
    """A backend whose runs with a limit on their paths have the flaw."""

    def sample(self, plan):
        run = super().sample(replace(plan, covariances=[1] * (plan.max_treedepth < 10)))
        self.plans[-1] = plan
        return run


@pytest.mark.parametrize(
    ("effects", "flaw", "control", "tried"),
    [
        (3000, "", None, [(0.8, 10)]),
        (10_000, "", None, [(0.65, 4)]),
        (50_000, "", None, [(0.65, 5)]),
        (10_000, "", {"adapt_delta": 0.9}, [(0.9, 10)]),
        *((10_000, flaw, None, [(0.65, 4), (0.8, 10)]) for flaw in ("divergence", "apart", "sticky")),
    ],
)
def test_many_effects_get_short_paths_unless_those_fail(effects, flaw, control, tried):
    backend, job = Poor(flaw), replace(JOB, rough_shares=[1.0], effects=effects)
    info = warmup.sample(backend, job, Settings(control=control)).info
    assert [(plan.adapt_delta, plan.max_treedepth) for plan in backend.plans] == tried
    assert (info.adapt_delta, info.max_treedepth) == tried[-1]
    assert ("at most" in info.adaptation) == (tried[-1][1] < 10)
