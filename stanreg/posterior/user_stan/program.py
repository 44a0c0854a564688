"""Small Stan programs that only call the user's functions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stanreg.codegen.environment import template
from stanreg.model.stanvar import Stanvar
from stanreg.model.user_functions import errors_in_snippets


def run_calls(
    stanvars: Sequence[Stanvar],
    lines: Mapping[str, Sequence[Any]],
    data: Mapping[str, Any],
    draws: Mapping[str, np.ndarray],
    seed: int | None,
    backend: str,
    all_stanvars: Sequence[Stanvar],
) -> dict[str, np.ndarray]:
    """The results, draws first, of `user_call.stan.j2` with these stanvars and lines."""
    from stanreg.engine.generate import generate

    code = template("user_call.stan.j2").render(stanvars=stanvars, **lines)
    given = {one.name: one.x for one in stanvars if one.x is not None}
    with errors_in_snippets(all_stanvars, code):
        return generate(code, given | dict(data), draws, seed, backend)
