"""A reference from a long run of the textbook program at each start, with the modes weighed by bridge sampling.

The runs have Stan's own warm-up and stated starts, so nothing here depends on the search for modes.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse.csgraph import connected_components

import stanreg
from benchmarks.modes.case import REFERENCE_DRAWS, Case, Reference, UnsettledError
from stanreg.core import diagnostics

WARMUP = 1000
#: The draws of each run. If they do not settle the matter, the runs are repeated at the greater length.
DRAWS = 2500
MORE_DRAWS = 10000
CONTROL = {"metric": "dense_e", "adapt_delta": 0.9}
#: Two runs ended in the same mode if these central intervals overlap in every compared parameter.
INTERVAL = (0.01, 0.99)
#: The most Monte Carlo error in a mode's share, a third of the gap that the judge allows.
SHARE_ERROR = 0.03
#: A mode with over a tenth of the mass needs this effective sample size, for the same reason.
LEAST_ESS = 300


def weigh_runs(case: Case, backend: str) -> Reference:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stanreg.StanregWarning)
        with suppress(UnsettledError):
            return _reference(case, backend, DRAWS)
        return _reference(case, backend, MORE_DRAWS)


def _reference(case: Case, backend: str, length: int) -> Reference:
    fit = case.fit(
        init=list(case.starts),
        chains=len(case.starts),
        warmup=WARMUP,
        iter=WARMUP + length,
        control=CONTROL,
        reformulate=False,
        backend=backend,
        cores=1,
        seed=1,
    )
    runs = [run for _, run in fit.as_draws_df().groupby(".chain")]
    model = case.textbook()
    modes = [model.from_draws(draws) for draws in _merged(runs, case.compared)]
    shares = _shares(modes)
    parts = []
    for mode, share in zip(modes, shares, strict=True):
        draws = mode.as_draws_df()[list(case.compared)]
        if share > 0.1 and _least_ess(draws) < LEAST_ESS:
            raise UnsettledError("The runs mix too slowly.")
        parts.append(draws.sample(round(share * REFERENCE_DRAWS), replace=True, random_state=0))
    return Reference(pd.concat(parts, ignore_index=True), float(shares.max()))


def _merged(runs: Sequence[pd.DataFrame], names: Sequence[str]) -> list[pd.DataFrame]:
    """The draws of each mode in which some runs ended."""
    lows, highs = np.swapaxes([run[list(names)].quantile(INTERVAL) for run in runs], 0, 1)
    reaches = (highs[:, None] >= lows).all(axis=2)
    count, modes = connected_components(reaches & reaches.T)
    return [pd.concat([runs[k] for k in np.flatnonzero(modes == mode)]) for mode in range(count)]


def _shares(modes: Sequence[stanreg.Fit]) -> np.ndarray:
    """Each mode's share of the posterior's mass."""
    try:
        bridges = [mode.bridge_sampler() for mode in modes]
    except stanreg.ArgumentError as error:
        raise UnsettledError(str(error)) from error
    shares = special.softmax([bridge.logml for bridge in bridges])
    errors = shares * (1 - shares) * [bridge.error for bridge in bridges]
    if errors.max() > SHARE_ERROR:
        raise UnsettledError("Bridge sampling leaves the modes' shares in doubt.")
    return shares


def _least_ess(draws: pd.DataFrame) -> float:
    return float(diagnostics.ess_bulk(draws.to_numpy().T[:, None]).min())
