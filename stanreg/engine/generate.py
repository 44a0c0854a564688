"""Standalone generated quantities: run a program's last block on given draws."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError, SamplingError, listing
from stanreg.engine.data import gather
from stanreg.engine.job import Job, Settings
from stanreg.engine.program import parameters
from stanreg.engine.run import open_cmdstan, seed_for
from stanreg.engine.stanli.generated import generated_at
from stanreg.engine.stanli.main_thread import on_main_thread


def generate(
    code: str, data: Mapping[str, Any], draws: Mapping[str, np.ndarray], seed: int | None, backend: str
) -> dict[str, np.ndarray]:
    """The generated quantities, as (S, *dims), for draws (S, *dims) of the program's parameters.

    Parameters of size zero may be left out of `draws`. stanli takes only reals, vectors and matrices.
    """
    settings = Settings(seed=seed, backend=backend)
    declared = parameters(code)
    given = {name: np.asarray(draws[name], dtype=float) for name in declared if name in draws}
    counts = {len(values) for values in given.values()}
    if len(counts) != 1 or 0 in counts:
        raise ArgumentError(f"draws must hold one number of draws for each of {listing(declared)}.")
    seed = seed_for(settings)
    if backend == "stanli":
        if set(declared.values()) != {"real"}:
            raise ArgumentError("stanli generates quantities only for parameters without constraints.")
        return on_main_thread(generated_at, code, dict(data), np.hstack(_columns(given)), seed)
    with open_cmdstan(Job(code, data, (), ()), settings, seed) as cmdstan:
        _write_draws(cmdstan.folder / "given.csv", given)
        table = cmdstan.call("Generating quantities", ["generate_quantities", "fitted_params=given.csv"])
    if {len(table.rows)} != counts:
        raise SamplingError(f"Stan generated quantities for only {len(table.rows)} of {counts.pop()} draws.")
    return {name: values[0] for name, values in gather(table.names, [table.rows]).items()}


def _columns(draws: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Each parameter as draws x elements. Stan's first index runs fastest."""
    return [values.reshape(len(values), values[0].size, order="F") for values in draws.values()]


def _write_draws(path: Path, draws: Mapping[str, np.ndarray]) -> None:
    names = [
        ".".join([name, *(str(i + 1) for i in at[::-1])])
        for name, values in draws.items()
        for at in np.ndindex(values.shape[:0:-1])
    ]
    np.savetxt(path, np.hstack(_columns(draws)), "%.17g", ",", header=",".join(names), comments="")
