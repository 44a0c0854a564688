"""The user's own Stan code means what it says, on both backends. stanc's --O1 miscompiles every snippet here."""

import re

import numpy as np
import pytest
import stanli
from scipy import stats

import stanreg
from stanreg import Model, stanvar
from stanreg.codegen.render import render
from stanreg.core.errors import CompileError
from stanreg.engine.program import may_optimise
from stanreg.engine.stanli import translation
from stanreg.families.base import SIGMA, Family, mu
from stanreg.families.zeros import Hurdle
from stanreg.model.program import Program
from tests.support import quick_fit

FUNCTIONS = """
real first_return(real x) {
  int k = 0;
  while (k < 5) {
    k += 1;
    if (k == 1) return x;
  }
  return 30 * x;
}
real checked(real x) {
  if (x > -1e9) return x;
  reject("too low");
}
real product(real x) {
  matrix[2, 2] M = [[x * x, 2], [3, 4]];
  return (M * log(M + 1))[1, 1];
}
real own_normal_lpdf(real y, real mu, real sigma) {
  return normal_lpdf(y | checked(mu), first_return(sigma));
}
"""
# Were `u` to share the memory of `b`, the slope would come out one too high.
COPY = "vector[size(b)] u = b; u[1] -= 1; target += -1e-6 * dot_self(u);"
ROWS, NOISE = 200, 0.2


def product(x):
    M = np.array([[x * x, 2], [3, 4]])
    return (M @ np.log(M + 1))[0, 0]


@pytest.fixture(scope="module", params=["stanli", pytest.param("cmdstanpy", marks=pytest.mark.cmdstan)])
def fit(request):
    rng = np.random.default_rng(1)
    x = rng.normal(size=ROWS)
    data = {"x": x, "y": rng.normal(2 * x, NOISE)}
    family = stanreg.custom_family("own_normal", ["mu", "sigma"], ["identity", "log"], lb=[None, 0])
    stanvars = [
        stanvar(scode=FUNCTIONS, block="functions"),
        stanvar(scode="real multiplied = product(b[1]);", block="tparameters", position="end"),
        stanvar(scode=COPY, block="model"),
    ]
    return quick_fit("y ~ x", data, family, stanvars=stanvars, backend=request.param)


def test_the_posterior_is_that_of_least_squares(fit):
    exact = stats.linregress(fit.data.x, fit.data.y)
    draws = fit.as_draws_df()
    assert draws.b_x.mean() == pytest.approx(exact.slope, abs=0.3 * exact.stderr)
    assert draws.b_x.std() == pytest.approx(exact.stderr, rel=0.15)
    assert draws.sigma.mean() == pytest.approx(NOISE, rel=0.15)


def test_a_product_of_matrices_stays_one(fit):
    draws = fit.as_draws_df()
    np.testing.assert_allclose(draws.multiplied, [product(slope) for slope in draws.b_x])


def test_the_program_that_runs_after_the_fit(fit):
    expected = stats.norm.logpdf(fit.data.y, fit.posterior_linpred(), fit.as_draws_df()[["sigma"]])
    np.testing.assert_allclose(fit.log_lik(), expected)


def test_exposed_functions(fit):
    functions = fit.expose_functions()
    assert functions["first_return"](0.5) == 0.5
    if fit.settings.backend == "stanli":  # On CmdStan each function is a compile.
        assert functions["checked"](0.5) == 0.5
        assert functions["product"](0.5) == pytest.approx(product(0.5))


DATA = {"x": [0.1, 0.5, 0.9, 0.3], "y": [1.0, 2.0, 4.0, 3.0]}
SNIPPETS = {
    "functions": "real f(real x) { return x; }",
    "tdata": "real a = 1;",
    "parameters": "real a;",
    "tparameters": "real a = 1;",
    "model": "target += 1;",
    "genquant": "real a = 1;",
}


def programs(model):
    return [render(Program(model, generic=True)), model.stancode(), model.stancode(tuned=True)]


@pytest.mark.parametrize("position", ["start", "end"])
@pytest.mark.parametrize("block", [*SNIPPETS, "data"])
def test_a_stanvar_in_any_block_keeps_the_optimiser_away(block, position):
    given = {"scode": SNIPPETS[block]} if block in SNIPPETS else {"x": 1.0, "name": "a"}
    model = Model("y ~ x", DATA, stanvars=stanvar(block=block, position=position, **given))
    assert not any(map(may_optimise, programs(model)))


def test_a_template_from_outside_keeps_it_away_also_inside_another_family(tmp_path):
    class Outside(Family, listed=False):
        name = "outside"
        dpars = (mu("identity"), SIGMA)
        support = stanreg.lognormal().support
        template = tmp_path / "outside.stan.j2"

    class Wrapped(Hurdle):
        around = Outside

    Wrapped.name = "hurdle_outside"  # Not in its body, which would register it.
    Outside.template.write_text(
        "{% macro distribution(p) %}lognormal({{ p.mu }}, {{ p.sigma }}){% endmacro %}"
    )
    for family in (Outside(), Wrapped(), stanreg.mixture("lognormal", Outside())):
        assert not any(map(may_optimise, programs(Model("y ~ x", DATA, family))))


def test_the_packages_own_programs_are_optimised():
    assert all(map(may_optimise, programs(Model("y ~ x", DATA))))


PROGRAM = f"functions {{{FUNCTIONS}}} parameters {{ real x; }} model {{ target += first_return(x); }}"


def test_stanli_leaves_its_optimiser_out_only_when_made_to_and_says_nothing(capfd):
    slopes = [
        stanli.Model(mir=translate(PROGRAM)).log_prob_grad(np.ones(1))[1].item()
        for translate in (translation.unoptimised, translation.optimised)
    ]
    assert slopes == [1, 30]
    assert capfd.readouterr() == ("", "")


def test_a_stanli_that_optimises_regardless_is_refused(monkeypatch):
    monkeypatch.setenv("STANLI_NO_O1_FALLBACK", "1")
    with pytest.raises(CompileError, match=r"would optimise your own Stan code.*cmdstanpy"):
        translation.unoptimised(PROGRAM)


def test_an_error_quotes_only_the_programs_own_lines():
    with pytest.raises(CompileError, match="line 2") as raised:
        translation.unoptimised("/* functions { */ functions {\nreal f(real x) { return y; } }")
    assert not re.search("print|costly", str(raised.value))


@pytest.mark.parametrize(
    ("functions", "statement", "words"),
    [
        (
            "real f(real x) { real y = x; while (1) { y = 2 * abs(y); if (y > 3) return y; } return 0; }",
            "target += f(b[1]);",
            "`return` that depends on parameters",
        ),
        ("void shrink_lp(real x) { target += -x^2; }", "shrink_lp(b[1]);", r"void function shrink_lp\(\)"),
        ("real f(real x) { if (x > 2) return x; return f(x + 1); }", "target += f(b[1]);", "recursion"),
    ],
)
def test_what_stanli_cannot_run_unoptimised_is_refused_by_name(functions, statement, words):
    stanvars = stanvar(scode=functions, block="functions") + stanvar(scode=statement, block="model")
    with pytest.raises(CompileError, match=f"{words}.*cmdstanpy"):
        quick_fit("y ~ x", DATA, stanvars=stanvars)


def test_generated_quantities_that_stanli_would_drop_are_refused():
    # The function rejects every point near zero, at which stanli tries the program.
    function = 'real far(real x) { while (x > 50) return x; reject("near"); }'
    stanvars = stanvar(scode=function, block="functions")
    stanvars += stanvar(scode="real<lower=0> a;", block="parameters")
    stanvars += stanvar(scode="a ~ normal(100, 1);", block="model")
    stanvars += stanvar(scode="real c = far(a);", block="genquant")
    with pytest.raises(stanreg.StanregError, match=r"stanli cannot run.*cmdstanpy"):
        quick_fit("y ~ x", DATA, stanvars=stanvars)
