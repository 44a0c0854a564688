"""A kind of term defined wholly outside the package."""

import numpy as np
import pytest

from stanreg import Model
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import SLOPES, Parameter
from stanreg.design.variable import Variable
from stanreg.terms.base import Term
from tests.support import assert_stan_matches_numpy, quick_fit

TEMPLATE = """
{% macro data() %}vector[N] angle{{ s }};{% endmacro %}
{% macro summand() %}amplitude{{ s }} * sin(angle{{ s }}){% endmacro %}
"""


class Sine(Term):
    functions = ("sine",)

    def __init__(self, call, scope):
        self.angle = Variable.learn(call.args[0], scope.rows.frame)
        self.suffix, coef = f"_{scope.namer.count('sine')}", f"sine{self.angle.label}"
        slot = scope.slot("amplitude", coef, default="normal(0, 5)")
        name = scope.name("amplitude", coef)
        self.parameters = [Parameter(f"amplitude{self.suffix}", names=[name], slots=[slot], section=SLOPES)]

    @classmethod
    def learn(cls, claimed, scope, earlier):
        return [cls(call, scope) for (call,) in claimed.terms]

    def fragment(self, build):
        data = {f"angle{self.suffix}": self.angle.numbers(build.rows.frame)}
        return Fragment(self.template, {"s": self.suffix}, data, self.parameters)

    def bind(self, request, so_far):
        waves = np.sin(self.angle.numbers(request.rows.frame))
        return lambda rows: waves[rows, None] * request.draws[self.parameters[0].names[0]]


def test_it_fits_predicts_and_combines(sim, tmp_path):
    Sine.template = tmp_path / "sine.stan.j2"
    Sine.template.write_text(TEMPLATE)
    assert_stan_matches_numpy(Model("count ~ x + sine(z) + (1 | g)", sim, "poisson"))
    data = sim.assign(y=3 * np.sin(sim.z) + np.random.default_rng(1).normal(0, 0.3, len(sim)))
    fit = quick_fit("y ~ sine(z)", data)
    assert fit.summary().fixed.loc["amplitude_sinez", "Estimate"] == pytest.approx(3, abs=0.1)
    assert fit.posterior_epred({"z": [np.pi / 2]}).mean() == pytest.approx(3, abs=0.1)
