"""Which mode each chain is really in. One can cross a valley during its warm-up, and never come back."""

from collections.abc import Mapping, Sequence

import numpy as np

from stanreg.engine.modes import Search

#: A chain has left its mode if its share of draws there is under this part of the mode's share of the mass.
#: One that moves freely between the modes has about the whole.
_LEFT = 0.25


def modes_reached(search: Search, started_in: Sequence[int], draws: Mapping[str, np.ndarray]) -> list[int]:
    """Each chain's mode: where it started or, if it has left that, where most of its draws are.

    `draws` holds chains x draws x sizes of some variables. A draw belongs to the mode whose peak is nearest.
    """
    peaks = [mode.peak.values for mode in search.that_matter]
    names = [
        name
        for name, values in draws.items()
        if name in peaks[0] and values[0, 0].size == peaks[0][name].size
    ]
    if len(peaks) == 1 or not names:
        return list(started_in)
    points = np.concatenate([draws[name].reshape(*draws[name].shape[:2], -1) for name in names], axis=2)
    places = np.array([np.concatenate([np.ravel(peak[name]) for name in names]) for peak in peaks])
    sds = points.std(axis=1).mean(axis=0)
    telling = (np.ptp(places, axis=0) > sds) & (sds > 0)
    if not telling.any():
        return list(started_in)

    distances = [np.square((points - place)[..., telling] / sds[telling]).sum(axis=2) for place in places]
    reached = []
    for start, nearest in zip(started_in, np.argmin(distances, axis=0), strict=True):
        has_left = np.mean(nearest == start) < _LEFT * search.shares[start]
        reached.append(int(np.bincount(nearest).argmax()) if has_left else start)
    return reached
