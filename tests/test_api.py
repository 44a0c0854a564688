"""The public interface, as editors, mypy and `help` see it."""

import doctest
import inspect
import pickle
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

import stanreg
from stanreg import ArgumentError, Fit, Model
from stanreg.core.literature import REFERENCES
from stanreg.engine.job import Settings
from stanreg.families.registry import families
from stanreg.inference.fitting import OF_FIT, OF_MODEL, OF_SAMPLER
from stanreg.posterior.prediction import PREDICTING, Prediction

PUBLIC = {name: getattr(stanreg, name) for name in stanreg.__all__}
ENTRY_POINTS = {name: one for name, one in PUBLIC.items() if inspect.isfunction(one)} | {
    one.__qualname__: one
    for kind in (Model, Fit)
    for name, one in vars(kind).items()
    if inspect.isfunction(one) and not name.startswith("_")
}
#: Their keywords depend on the family, the data or the criterion.
OPEN = {"bf", "Fit.datagrid", "family", "Fit.add_criterion"}


def parameters(function):
    return {name: one for name, one in inspect.signature(function).parameters.items() if name != "self"}


def defaults(function, names):
    return {name: parameters(function)[name].default for name in names}


def run_example(function, names):
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, function.__qualname__, None, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append, clear_globs=False)
    assert example.examples and not result.failed, "".join(report)
    return example.globs


@pytest.fixture(scope="module")
def examples():
    """The names that the examples of `Model` and `Fit` define."""
    return run_example(Model, {}) | run_example(Fit, {})


@pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_each_docstring_is_complete_and_its_example_runs(name, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    doc = inspect.getdoc(function := ENTRY_POINTS[name])
    described = re.findall(r"^    (\w+): \S", doc.partition("Returns:")[0], re.M)
    assert described == list(parameters(function))
    assert "\nReturns:\n" in doc
    run_example(function, examples)


def test_help_cites_the_papers():
    for name in REFERENCES:
        assert "\n\nReferences:\n    - " in inspect.getdoc(ENTRY_POINTS[name])
    assert "Piironen, Paasiniemi and Vehtari (2020)" in inspect.getdoc(Fit.varsel)


@pytest.mark.parametrize("name", sorted(ENTRY_POINTS.keys() - OPEN))
def test_a_wrong_keyword_lists_the_right_ones(name):
    own = [one for one in parameters(ENTRY_POINTS[name]).values() if one.kind is not one.VAR_POSITIONAL]
    with pytest.raises(ArgumentError, match=rf"^{name}\(\) has no argument 'nonsense'") as caught:
        ENTRY_POINTS[name](nonsense=1)
    assert str(caught.value).endswith(f"It takes {', '.join(one.name for one in own) or 'none'}.")
    assert isinstance(caught.value, TypeError)


def test_a_misspelt_keyword_gets_a_suggestion(examples):
    with pytest.raises(ArgumentError, match="Did you mean 'scale'"):
        examples["fit"].fitted(scal="linear")
    with pytest.raises(ArgumentError, match=r"^Model\(\) has no argument 'priors'. Did you mean 'prior'"):
        Model("y ~ x", examples["d"], priors=[])


def test_shared_options_are_everywhere_with_the_same_defaults():
    for function in (stanreg.brm, Model.fit, stanreg.brm_multiple, stanreg.brm_batch, stanreg.compare_trees):
        assert asdict(Settings(**defaults(function, OF_SAMPLER))) == asdict(Settings()), function
    for function in (
        stanreg.brm,
        stanreg.brm_multiple,
        stanreg.stancode,
        stanreg.standata,
        stanreg.default_prior,
    ):
        assert defaults(function, OF_MODEL) == defaults(Model.__base__, OF_MODEL) == defaults(Model, OF_MODEL)
    assert {*OF_MODEL, *OF_FIT} <= parameters(Fit.update).keys()
    assert set(OF_SAMPLER) <= parameters(Fit.kfold).keys() & parameters(Fit.reloo).keys()
    for name, function in ENTRY_POINTS.items():
        if "re_formula" in parameters(function):
            assert set(PREDICTING) <= parameters(function).keys(), name
    assert defaults(Fit.fitted, PREDICTING) == defaults(Prediction, PREDICTING) | {"backend": None}


def test_every_built_in_family_has_a_constructor_that_shows_its_links():
    for name, kind in families().items():
        if kind.__module__.startswith("stanreg.") and inspect.isclass(kind):
            assert PUBLIC[name.replace(".", "_")] is kind
    assert list(parameters(stanreg.student)) == ["link", "link_sigma", "link_nu"]
    assert defaults(stanreg.hurdle_poisson, ["link", "link_hu"]) == {"link": None, "link_hu": "logit"}


def test_a_fit_shows_only_documented_names_and_pickles(examples):
    fit = pickle.loads(pickle.dumps(examples["fit"]))  # noqa: S301
    attributes = re.findall(r"^    (\w+): ", inspect.getdoc(Fit), re.M)
    assert {name for name in vars(fit) if not name.startswith("_")} == set(attributes)
    assert fit.fixef().equals(examples["fit"].fixef())
    assert Fit.__mro__ == (Fit, object)


def test_importing_the_package_imports_none_of_its_modules():
    code = "import sys, stanreg; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not re.findall(r"stanreg\.\w+|numpy|pandas", loaded)


def test_mypy_sees_every_name_and_rejects_others(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    lines = [
        "import stanreg",
        f"from stanreg import {', '.join(stanreg.__all__)}",
        "reveal_type(fit := stanreg.brm('y ~ x', {}, stanreg.cumulative(link='probit'), chains=2))",
        "from stanreg import nonsense",
        "stanreg.nonsense",
        "fit.nonsense()",
        "fit.fitted(nonsense=1)",
        "stanreg.brm('y ~ x', {}, chains='two')",
    ]
    monkeypatch.setenv("MYPYPATH", str(Path(stanreg.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    # Without the other libraries' types, this takes seconds.
    flags = ["--no-site-packages", "--follow-imports=silent", "--no-implicit-reexport", "--cache-dir=cache"]
    report = api.run([*flags, "-c", "\n".join(lines)])[0]
    assert re.search(r':3: note: Revealed type is "[\w.]*Fit"', report), report
    assert re.findall(r":(\d+): error", report) == ["4", "5", "6", "7", "8"], report
