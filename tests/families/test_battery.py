"""Every registered family, with every link and addition: Stan agrees with NumPy, and stanc has no complaint."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import stanreg
from stanreg.engine import toolchain
from stanreg.model.program import Program
from tests.families.recipes import NAMES, RESPONSES, formula_name, recipe, with_addition
from tests.support import EXHAUSTIVE, assert_stan_matches_numpy, at_points, interpreted, random_points

pytestmark = pytest.mark.filterwarnings("ignore:stanli. parts of this model")

PRIOR = stanreg.prior("normal(0, 5)")
ADDITIONS = {
    "weights": "weights(wt)",
    "cens": "cens(kind, top)",
    "trunc": "trunc(low, high)",
    "se": "se(se, sigma = TRUE)",
    "rate": "rate(w)",
    "thres": "thres(3)",
    "bhaz": "bhaz(gr = flag, df = 4)",
}
KNOWN = [name for name in NAMES if name in RESPONSES]


def bounded(name, **options):
    """A recipe whose data have valid bounds and all kinds of censoring, some of them open-ended."""
    formula, data, family = recipe(name, **options)
    if "cens" not in family.additions:
        return formula, data, family
    y, support, turn = data[formula.split()[0]].to_numpy(float), family.support, np.arange(len(data))
    most = data["n"].to_numpy() if "trials" in formula else support.upper
    step = 2 if support.integer else np.minimum(0.7, (most - y) / 2)
    kind = np.where(y < most, turn % 4 - 1, 0)
    low = y - (1 if support.integer else np.minimum(0.4, (y - support.lower) / 2))
    columns = {
        "kind": kind,
        "plain": np.where(kind == 2, 1, kind),
        "top": np.where(kind == 2, y + step, np.nan),
        "low": np.where((turn % 5 == 0) | (y == 0), -np.inf, low),
        "high": np.where(turn % 7 == 0, np.inf, y + step * np.where(turn % 3, 1.5, 0.5)),
    }
    return formula, data.assign(**columns), family


def model_of(name, addition="", predicted=False, rows=18, **options):
    formula, data, family = bounded(name, rows=rows, **options)
    further = [f"{formula_name(family, dpar)} ~ x" for dpar in family.dpars if predicted and not dpar.main]
    return stanreg.Model(stanreg.bf(with_addition(formula, addition), *further), data, family, prior=PRIOR)


def taken(name):
    family = recipe(name)[2]
    return sorted(family.additions - family.required_additions - {"mi"})


def everything(name):
    return " + ".join(ADDITIONS[addition] for addition in taken(name) if addition != "thres")


def other_links(name):
    """A test for each link of each family would repeat itself: some families share another's code."""
    family = recipe(name)[2]
    links = [
        link for dpar in family.dpars if dpar.name == "mu" for link in dpar.links[1:] if link != dpar.link
    ]
    return links if not hasattr(family, "around") and name not in ("student", "skew_normal") else links[:1]


def taken_alone(name):
    """Families take turns at censoring and truncation alone. Each has both in the test with all its additions."""
    left_to_others = None if EXHAUSTIVE else ("cens", "trunc")[KNOWN.index(name) % 2]
    both = {"cens", "trunc"} <= set(taken(name))
    return [one for one in taken(name) if not (both and one == left_to_others)]


def test_every_family_has_a_recipe():
    assert sorted(NAMES) == sorted(RESPONSES)


@pytest.mark.parametrize("name", KNOWN)
def test_stan_matches_numpy(name):
    assert_stan_matches_numpy(model_of(name))


@pytest.mark.parametrize("name", [name for name in KNOWN if any(not d.main for d in recipe(name)[2].dpars)])
def test_with_every_parameter_predicted(name):
    assert_stan_matches_numpy(model_of(name, predicted=True), generated=())


@pytest.mark.parametrize(("name", "link"), [(name, link) for name in KNOWN for link in other_links(name)])
def test_with_each_link(name, link):
    assert_stan_matches_numpy(model_of(name, link=link), generated=())


@pytest.mark.parametrize(("name", "addition"), [(name, one) for name in KNOWN for one in taken_alone(name)])
def test_with_each_addition(name, addition):
    assert_stan_matches_numpy(model_of(name, ADDITIONS[addition]), generated=())


@pytest.mark.parametrize("name", ["gaussian", "lognormal", "weibull", "Beta", "negbinomial", "hurdle_gamma"])
@pytest.mark.parametrize(
    "addition", ["trunc(lb = low)", "trunc(ub = high)", "cens(plain) + trunc(low, high)"]
)
def test_with_one_sided_bounds(name, addition):
    assert_stan_matches_numpy(model_of(name, addition), generated=())


@pytest.mark.parametrize("name", [name for name in KNOWN if len(taken(name)) > 1])
def test_with_all_additions_at_once(name):
    assert_stan_matches_numpy(model_of(name, everything(name)), generated=())


def replicated(model, count=60):
    """Stan's generated quantities, many times at one point."""
    program = Program(model, generated=("log_lik", "y_rep"))
    stan = interpreted(program)
    point = random_points(stan, 1, 0.3)
    return at_points(program, stan, point.repeat(count, axis=0))


@pytest.mark.parametrize(
    ("name", "addition"),
    [(name, "") for name in KNOWN] + [(name, everything(name)) for name in KNOWN if "trunc" in taken(name)],
)
def test_generated_quantities(name, addition):
    if name == "von_mises":
        pytest.skip("stanli has no von_mises_rng; stanc checks these generated quantities")
    model = model_of(name, addition)
    fit, variables = replicated(model, 20)
    np.testing.assert_allclose(variables["log_lik"], fit.log_lik(), rtol=1e-6, atol=1e-8)
    theirs, family = variables["y_rep"], model.responses[0].family
    if family.categories and not family.vector_valued:
        labels = np.array(family.stan_labels())[theirs.astype(int) - 1]
        theirs = np.stack([labels == label for label in family.categories], axis=-1)
    if "trunc" in addition:
        assert ((theirs >= model.data["low"].to_numpy()) & (theirs <= model.data["high"].to_numpy())).all()
    errors = (theirs - fit.posterior_epred()).reshape(20, -1)
    # Each row's mean error in units of its standard error; rows whose draws are all equal say nothing.
    varied = errors.std(axis=0) > 1e-9
    scores = errors.mean(axis=0)[varied] / errors.std(axis=0)[varied] * np.sqrt(20)
    assert abs(np.median(scores)) < 1
    assert np.median(np.abs(scores)) < 1.5


@pytest.fixture(scope="module")
def stanc():
    installation = toolchain.find()[0]
    found = installation.home / "bin" / "stanc" if installation else shutil.which("stanc")
    return found or pytest.skip("no stanc is at hand; stanli's front end has parsed these programs")


@pytest.mark.parametrize("name", KNOWN)
def test_stanc_has_no_warnings(name, stanc, tmp_path):
    for model in (model_of(name), model_of(name, everything(name), predicted=True)):
        (tmp_path / "model.stan").write_text(model.stancode(generated=("log_lik", "y_rep")))
        result = subprocess.run([stanc, "model.stan"], cwd=tmp_path, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name", KNOWN)
def test_no_function_is_unused_or_overloaded_for_nothing(name):
    for model in (model_of(name), model_of(name, everything(name))):
        code = re.sub(r"//.*", "", model.stancode())
        defined = re.findall(r"^  \S+(?: int)? (\w+)\(.*\{$", code, re.MULTILINE)
        assert len(defined) == len(set(defined))
        for function in defined:
            stem = re.sub(r"_lp[dm]f$", "", function)
            assert code.count(f"{function}(") > 1 or f"~ {stem}(" in code
