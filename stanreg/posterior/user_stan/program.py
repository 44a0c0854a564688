"""Small Stan programs that only call the user's functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanreg.codegen.environment import template
from stanreg.model.stanvar import Stanvar
from stanreg.model.user_functions import errors_in_snippets

#: A parameter that is 1 in every draw. stanli first tries a program with all its parameters near zero, where the
#: user's functions may well reject their arguments, so they are called only under this condition.
IS_A_DRAW = "call_is_draw > 0.5"


@dataclass
class Calls:
    """A program that runs a statement `count` times for each draw, with its data and draws.

    The statement sees its turn as `call_i`. All the program's own names begin with `call_`, apart from the user's.
    """

    count: int
    #: The stanvars that the program holds.
    stanvars: Sequence[Stanvar]
    data: dict[str, Any] = field(default_factory=dict)
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    data_declarations: list[str] = field(default_factory=list)
    parameter_declarations: list[str] = field(default_factory=list)
    #: Declarations, with their values, of transformed data and of generated quantities.
    derived: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    #: Each statement, under the condition on the data that selects it.
    statements: dict[str, str] = field(default_factory=dict)

    def add_data(self, declaration: str, values: Any) -> None:
        """Declare data. The declaration ends in their name."""
        self.data_declarations.append(declaration)
        self.data[declaration.split()[-1]] = values

    def add_parameter(self, declaration: str, draws: np.ndarray) -> None:
        """Declare a parameter without constraints, whose draws are draws x sizes."""
        self.parameter_declarations.append(declaration)
        self.draws[declaration.split()[-1]] = draws

    def run(
        self, seed: int | None, backend: str, all_stanvars: Sequence[Stanvar]
    ) -> Mapping[str, np.ndarray]:
        """The results, draws first. An error in the user's code is placed among `all_stanvars`."""
        from stanreg.engine.generate import generate

        code = template("user_call.stan.j2").render(calls=self, is_a_draw=IS_A_DRAW)
        users_data = {stanvar.name: stanvar.x for stanvar in self.stanvars if stanvar.x is not None}
        data = users_data | self.data | {"call_count": self.count}
        draw_count = max(map(len, self.draws.values()), default=1)
        draws = self.draws | {"call_is_draw": np.ones(draw_count)}
        with errors_in_snippets(all_stanvars, code):
            return generate(code, data, draws, seed, backend)
