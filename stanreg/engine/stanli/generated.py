"""A program's generated quantities at given points, in stanli."""

import ctypes
from typing import Any

import numpy as np

from stanreg.core.errors import SamplingError
from stanreg.engine.data import gather
from stanreg.engine.program import parameters
from stanreg.engine.stanli.loading import load
from stanreg.engine.stanli.translation import import_stanli


def generated_at(code: str, data: dict[str, Any], points: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The generated quantities at unconstrained points; NaN at a point that Stan rejects."""
    stanli = import_stanli()
    model = load(code, data, seed)
    # Only stanli's C interface writes a row without running a chain, which takes fifty times as long.
    library = stanli._lib
    handle = ctypes.c_void_p(model._m)
    columns = range(library.stanli_wa_n_columns(handle))
    names = [library.stanli_wa_column_name(handle, column).decode() for column in columns]
    declared = parameters(code)
    generated = [column for column in columns if names[column].partition(".")[0] not in declared]
    if not generated or points.shape[1] != model.n_unconstrained:
        raise SamplingError("stanli cannot run these generated quantities. Use backend='cmdstanpy'.")

    library.stanli_wa_seed(handle, ctypes.c_uint32(seed))
    rows = np.empty((len(points), len(names)))
    for point, row in zip(np.ascontiguousarray(points, float), rows, strict=True):
        rejected = library.stanli_wa_row(handle, stanli._dptr(point), stanli._dptr(row))
        if rejected:
            row[:] = np.nan
    variables = gather([names[column] for column in generated], [rows[:, generated]])
    return {name: chains[0] for name, chains in variables.items()}
