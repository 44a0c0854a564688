"""stanreg's own programs are optimised, so its templates must hold nothing that `stanc --O1` miscompiles.

The patterns are looked for in stanc's own typed tree of programs that between them use every template.
"""

import re
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest

import stan_templates
import stanreg
from stanreg import Model, bf, mvbf, prior
from stanreg.codegen import environment
from stanreg.codegen.render import render
from stanreg.engine import toolchain
from stanreg.model.program import GENERATED, Program
from stanreg.terms.independent_effects import IndependentEffects
from tests.families.recipes import NAMES, recipe
from tests.fit.test_every_method import STRUCTURES, model_of
from tests.model.test_on_cmdstan import CASES
from tests.support import read_sim, tuned_program

pytestmark = pytest.mark.cmdstan

CONTAINERS = ("UVector", "URowVector", "UMatrix")
#: Stan's functions that can return their argument's own memory.
VIEWS = {"head", "tail", "segment", "col", "row", "block", "sub_col", "sub_row", "diagonal", "reverse"}
VIEWS |= {"to_vector", "to_row_vector", "to_matrix", "transpose", "Transpose__", "PPlus__"}


def tree_of(code, folder):
    """stanc's tree of a program as nested lists, in which a node's kind comes first."""
    (folder / "model.stan").write_text(code)
    command = [toolchain.require().stanc, "--debug-mir", "model.stan"]
    text = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    stack = [[]]
    for token in re.findall(r'"(?:\\.|[^"\\])*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            finished = stack.pop()
            stack[-1].append(finished)
        else:
            stack[-1].append(token)
    return dict(stack[0][0])


def nodes(tree, kind):
    """The nodes of one kind, in the program's order."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if node and node[0] == kind:
            yield node
        pending += [child for child in reversed(node) if isinstance(child, list)]


def pattern(node):
    return dict(node)["pattern"]


def is_container(expression):
    return dict(dict(expression)["meta"])["type_"] in CONTAINERS


def called(expression):
    """The name of the function that an expression calls, if any, and its arguments."""
    node = pattern(expression)
    return (node[1][1], node[2]) if node[0] == "FunApp" else (None, [])


def misplaced_returns(body):
    """An inlined `return` does not leave a `while` loop, and a function's only `return` does not leave at all."""
    if any(list(nodes(loop, "Return")) for loop in nodes(body, "While")):
        yield "a return inside while"
    if len(list(nodes(body, "Return"))) == 1:
        last = pattern(body)
        while last[0] in ("Block", "SList"):
            last = pattern(last[1][-1])
        if last[0] != "Return":
            yield "a single return that is not the last statement"


def products_with_logs(body):
    """`A * log(B)` becomes an elementwise product."""
    for _, (_, name, *_), arguments in (node for node in nodes(body, "FunApp") if isinstance(node[1], list)):
        has_log = any(called(argument)[0] in ("log", "log1m") for argument in arguments)
        if name == "Times__" and has_log and all(map(is_container, arguments)):
            yield "a product of matrices or vectors with a logarithm"


def viewed(expression):
    """The variables with parameters in them whose memory an expression may share."""
    node = pattern(expression)
    name, arguments = called(expression)
    if node[0] == "Var":
        return {node[1]} if dict(dict(expression)["meta"])["adlevel"] == "AutoDiffable" else set()
    if node[0] in ("Indexed", "Promotion"):
        gathers = node[0] == "Indexed" and any(index[0] == "MultiIndex" for index in node[2])
        return set() if gathers else viewed(node[1])
    if node[0] == "TernaryIf":
        return viewed(node[2]) | viewed(node[3])
    return viewed(arguments[0]) if name in VIEWS else set()


def changed_copies(body, data=frozenset()):
    """A copy of a vector shares its memory, so assigning to some elements of either changes both."""
    assignments = list(nodes(body, "Assignment"))
    in_loops = [list(nodes(loop, "Assignment")) for kind in ("For", "While") for loop in nodes(body, kind)]
    # A second pass through a loop puts its first statements after its last.
    for sequence in [assignments, *(loop + loop for loop in in_loops)]:
        sharing = []
        for _, ((_, name), indexes), _, value in sequence:
            if indexes:
                yield from (f"{name} changes while {pair} share memory" for pair in sharing if name in pair)
            else:
                sharing = [pair for pair in sharing if name not in pair]
                if is_container(value):
                    sharing += [(name, source) for source in viewed(value) - {name} - data]


def faults(code, folder):
    tree = tree_of(code, folder)
    functions = {dict(function)["fdname"]: dict(function)["fdbody"] for function in tree["functions_block"]}
    found = set()
    for name, body in functions.items():
        if body:
            found |= {f"{name}: {fault}" for fault in misplaced_returns(body[0])}
            found |= {f"{name}: {fault}" for fault in changed_copies(body)}
    # Data are of another type than parameters, so they are copied in full.
    data = {name for _, name in nodes(tree["prepare_data"], "decl_id")}
    found |= set(changed_copies(tree["log_prob"], data))
    return found | set(products_with_logs(list(tree.values())))


@pytest.mark.parametrize(
    ("functions", "statements", "words"),
    [
        ("real f(real x) { while (x > 0) { return 1; } return 2; }", "", "inside while"),
        ('real f(real x) { if (x > 0) return x; reject("no"); }', "", "single return"),
        ("vector f(vector x) { vector[3] u = x; u[1] = 0; return u; }", "", "share memory"),
        ("", "vector[2] u = head(b, 2); u[1] -= 1;", "share memory"),
        ("", "vector[3] u = 2 * b; vector[2] v; for (k in 1:2) { u[k] = 0; v = u[2:3]; }", "share memory"),
        ("", "target += b' * log(b + 1);", "logarithm"),
    ],
)
def test_each_pattern_is_recognised(functions, statements, words, tmp_path):
    code = f"functions {{ {functions} }} parameters {{ vector[3] b; }} model {{ {statements} }}"
    (fault,) = faults(code, tmp_path)
    assert words in fault


class Waves(IndependentEffects):
    functions = ("waves",)

    def __init__(self, call, scope):
        self.declare(scope, "x", "order ^ -decay", {"decay": "exponential(1)"}, {"order": [1, 2, 3]})

    def design(self, rows):
        return np.sin(np.outer(rows.frame.x, [1, 2, 3]))


def further_models():
    sim = read_sim().iloc[:60]
    gaps = sim.assign(z=sim.z.where(np.arange(60) % 7 > 0))
    yield Model("y ~ x + z", sim, prior=prior("horseshoe()"))
    yield Model("y ~ x + z", sim, prior=prior("R2D2()"))
    yield Model("y ~ gp(x, z, iso = FALSE) + gp(w, k = 5) + arma(p = 1, q = 1)", sim)
    yield Model("count ~ ar(gr = g, cov = TRUE) + mo(ord)", sim, "poisson")
    yield Model("count ~ ar(gr = g)", sim, "poisson")
    yield Model("pos ~ x + (1 | g)", sim, "cox")
    yield Model("pos ~ x + (1 | g)", sim, "cox", prior=prior("dirichlet(1)", "sbhaz"))
    yield Model("y ~ gp(w, k = 5) + s(x, k = 4) + mo(ord) + (1 | g)", sim)
    yield Model("y ~ waves(x)", sim)
    nearby = np.eye(60, k=1) + np.eye(60, k=-1)
    yield Model("y ~ x + sar(W)", sim, data2={"W": nearby})
    yield Model("y ~ x + fcor(V)", sim, data2={"V": np.eye(60) + 0.3 * nearby})
    matched = sim.assign(id=np.arange(60), first=np.arange(60) < 30, ref=np.arange(60) % 30)
    formulas = ("y | subset(!first) ~ mi(z, idx = ref)", "z | mi() + subset(first) + index(id) ~ 1")
    yield Model(mvbf(*formulas, rescor=False), matched)
    yield Model(mvbf("y ~ x", "w ~ x", rescor=True), sim)
    yield Model(mvbf("y ~ mi(z)", "z | mi() ~ x", rescor=False), gaps)
    yield Model(
        bf("y ~ a1 * log(pos) + a2", "a1 + a2 ~ 1", nl=True),
        sim,
        prior=[prior("normal(0, 1)", nlpar=name) for name in ("a1", "a2")],
    )


def with_tails(name):
    """The family under censoring and truncation, if it takes them."""
    formula, data, family = recipe(name, rows=36)
    takes = Model(formula, data, family).responses[0].family.additions
    additions = [text for text in ("cens(censored)", "trunc(ub = 1e6)") if text.partition("(")[0] in takes]
    if additions:
        left, right = formula.split("~")
        left += (" + " if "|" in left else " | ") + " + ".join(additions)
        response = data[left.split()[0]]
        yield Model(f"{left} ~ {right}", data.assign(censored=response == response.min()), family)


def programs():
    for case in CASES:
        yield case.program()[0]
    for name in NAMES:
        yield Program(model_of(name), generic=True, padded=True)
        yield Program(model_of(name), generated=GENERATED)
        for model in with_tails(name):
            yield Program(model, generated=GENERATED)
    for model in [*map(model_of, STRUCTURES), *further_models()]:
        yield tuned_program(model, padded=True)
        yield Program(model)


def test_no_template_holds_one(tmp_path, monkeypatch):
    used = set()
    load = environment.environment()._load_template
    monkeypatch.setattr(
        environment.environment(), "_load_template", lambda name, *more: used.add(name) or load(name, *more)
    )
    environment.template.cache_clear()
    environment.environment().cache.clear()
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    codes = {render(program) for program in programs()}
    assert set().union(*(faults(code, tmp_path) for code in codes)) == set()

    folder = Path(stan_templates.__file__).parent
    templates = {path.relative_to(folder).as_posix() for path in folder.rglob("*.j2")}
    around_user_code = {"user_call.stan.j2", "families/custom.stan.j2"}
    unused = sorted(templates - around_user_code - used)
    assert not unused, f"Add to further_models() one that uses {', '.join(unused)}."
