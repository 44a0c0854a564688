"""stanc's optimiser leaves functions of single numbers as calls."""

import stanli

from stanreg import Model
from stanreg.codegen.render import render
from stanreg.engine.program import without_needless_inlining
from stanreg.engine.stanli.translation import optimised
from stanreg.model.program import Program
from tests.support import random_points, read_sim


def test_tail_functions_are_not_inlined_and_the_density_stays():
    model = Model("count | cens(rcens) + trunc(ub = 500) ~ mo(o)", read_sim().iloc[:20], "negbinomial")
    program = Program(model, generic=True)
    code = render(program)
    overloaded = without_needless_inlining(code)
    assert overloaded.count("\n") == code.count("\n")
    before = optimised(code)
    after = optimised(overloaded)
    assert len(after) < len(before) / 3

    original = stanli.Model(mir=before, data=program.data)
    changed = stanli.Model(mir=after, data=program.data)
    for point in random_points(original, count=2):
        assert abs(changed.log_prob_grad(point)[0] - original.log_prob_grad(point)[0]) < 1e-9
