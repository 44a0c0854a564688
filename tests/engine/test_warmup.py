import numpy as np
import pytest

from stanreg.core.errors import SamplingError
from stanreg.engine import warmup
from stanreg.engine.backend import Curvature, Mode, Start, StartError
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.pilot import Pilot

CODE = "parameters { real b; }"
JOB = Job(CODE, {}, ("b",), ("b",))


class Scripted:
    """A backend whose short run goes wrong in a chosen way."""

    def __init__(self, flaw="", pilot=None):
        self.flaw, self.plans = flaw, []
        self.pilot = pilot or Pilot(np.ones((9, 2)), np.ones((9, 2)), [])

    def explore(self, plan, draws):
        return self.pilot

    def find_mode(self, start):
        return None if self.flaw == "no mode" else Mode(None, 5000 if self.flaw == "too many" else 2)

    def curvature(self, mode):
        hessians = {"saddle": [[-1, 2], [2, -1]], "ridge": [[-1, 1], [1, -1]], "nan": [[np.nan, 0], [0, -1]]}
        hessian = np.array(hessians.get(self.flaw, [[-1e12, 0], [0, -1e-6]]), dtype=float)
        return Curvature(np.full(2, float(self.flaw == "slope")), hessian)

    def scatter(self, mode, covariance, spread):
        return ["scattered"] * 4

    def sample(self, plan):
        self.plans.append(plan)
        flaw = self.flaw if plan.covariance is not None else ""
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
    np.testing.assert_allclose(plan.covariance, np.diag([1e-12, 1e6]))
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
    assert (plan.warmup, plan.metric, plan.max_treedepth, plan.starts[0]) == (1000, "diag_e", 10, Start())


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
    points = np.random.default_rng(0).normal(size=(draws, 2)) @ np.linalg.cholesky(COVARIANCE).T
    return Pilot(points, -points @ np.linalg.inv(COVARIANCE), ["end"] * 4)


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
    assert backend.plans[0].starts[0] == "end"
