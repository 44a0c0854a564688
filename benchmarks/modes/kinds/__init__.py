"""The kinds of conflict. Each is a function from a random generator to a `Case`.

A generator sets the strength of its conflict near the point at which the modes are equally heavy, and then moves it
by a random factor, so that either mode can be the main one.
"""

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.modes.case import Case
from benchmarks.modes.kinds import curves, groups, regressions, smooths

KINDS: dict[str, Callable[[np.random.Generator], Case]] = {
    "within_lognormal": groups.within_lognormal,
    "within_gamma": partial(groups.within_other_family, "Gamma"),
    "within_poisson": partial(groups.within_other_family, "poisson"),
    "within_negbinomial": partial(groups.within_other_family, "negbinomial"),
    "within_student": partial(groups.within_other_family, "student"),
    "within_beside_slopes": groups.within_beside_slopes,
    "slopes_against_prior": groups.slopes_against_prior,
    "studies": groups.studies,
    "smooth_gaussian": smooths.smooth_gaussian,
    "smooth_poisson": smooths.smooth_poisson,
    "smooth_negbinomial": smooths.smooth_negbinomial,
    "gp_exact": smooths.gp_exact,
    "gp_basis": smooths.gp_basis,
    "sine": curves.sine,
    "two_peaks": curves.two_peaks,
    "decay_against_prior": curves.decay_against_prior,
    "peaks_in_groups": curves.peaks_in_groups,
    "leverage": regressions.leverage,
    "heavy_tailed_prior": regressions.heavy_tailed_prior,
}


def draw_case(kind: str, number: int) -> Case:
    """A kind's case of this number, which is the same in every run."""
    return KINDS[kind](np.random.default_rng([zlib.crc32(kind.encode()), number]))
