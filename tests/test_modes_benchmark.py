"""The judge of `benchmarks.modes` can tell a wrong fit from a right one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.modes.judge import Verdict, judge, reference_of
from benchmarks.modes.kinds import draw_case

OPTIONS = {"backend": "stanli", "chains": 2, "warmup": 300, "iter": 1300, "seed": 1}
# The starts of a sine's amplitude and frequency, at each of the two waves in the data.
SLOW_WAVE = {"b_nl1": [1], "b_nl2": [1.23], "sigma": 1}
FAST_WAVE = {"b_nl1": [1], "b_nl2": [5.1], "sigma": 1}


def test_a_fit_that_starts_in_the_minor_mode_is_rejected(tmp_path):
    case = draw_case("sine", 0)
    reference = reference_of(case, "stanli", tmp_path)
    assert judge(case, reference, init=FAST_WAVE, **OPTIONS).verdict is Verdict.RIGHT
    assert judge(case, reference, init=SLOW_WAVE, **OPTIONS).verdict is Verdict.WRONG_SILENTLY


def test_long_runs_and_quadrature_give_the_same_reference(tmp_path):
    case = draw_case("two_peaks", 0)
    exact = reference_of(case, "stanli", tmp_path / "quadrature")
    places = np.quantile(exact.draws["b_m_Intercept"], [0.01, 0.5, 0.99])
    starts = [{"b_nl1": [2], "b_nl2": [place], "sigma": 0.6} for place in places]
    sampled = replace(case, quadrature=None, starts=starts, compared=list(exact.draws))
    runs = reference_of(sampled, "stanli", tmp_path / "runs")
    assert 0.6 < exact.largest_share < 0.98
    assert runs.largest_share == pytest.approx(exact.largest_share, abs=0.01)
    for name, draws in exact.draws.items():
        assert stats.ks_2samp(draws, runs.draws[name]).statistic < 0.05
