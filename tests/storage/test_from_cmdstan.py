"""The output of exported programs that may have been edited."""

import re
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import stanreg
from stanreg import ArgumentError, FileError, Model, prior
from stanreg.engine.cmdstan.output import read_csv
from tests.storage.test_export import run_export

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
PRIOR = prior("normal(0, 3)")


def run_edited(model, folder, *replacements, keep_source=False, **options):
    source = model.export(folder) / "model.stan"
    code = source.read_text()
    for old, new in replacements:
        code, count = re.subn(old, new, code, count=1, flags=re.MULTILINE)
        assert count
    source.write_text(code)
    paths = run_export(folder, draws=60, **options)
    if not keep_source:
        source.unlink()
    return paths


@pytest.mark.parametrize("digits", [6, 17])
def test_an_unedited_export_gives_a_whole_fit(sim, tmp_path, digits):
    model = Model("y ~ mo(ord) + (x | g)", sim[:60], prior=PRIOR)
    paths = run_edited(model, tmp_path, digits=digits)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = model.from_cmdstan(SimpleNamespace(csv_files=paths))
    assert not any("edit" in str(warning.message) for warning in caught)
    assert fit.as_draws_df().equals(model.from_csv(paths).as_draws_df())
    assert "lprior" in fit.as_draws_df()


def test_added_parameters_are_kept_shown_and_saved(sim, tmp_path):
    model = Model("y ~ x + z", sim, prior=PRIOR, sample_prior="yes")
    edits = [
        (r"^parameters \{", "parameters {\n  real<lower=0> tau;"),
        (r"normal\(0, 3\);", "normal(0, tau);\n  tau ~ exponential(1);"),
        (r"^generated quantities \{", "generated quantities {\n  vector[N] doubled = 2 * Y;"),
    ]
    paths = run_edited(model, tmp_path, *edits)
    with pytest.warns(stanreg.StanregWarning, match="edited program"):
        model.from_cmdstan(paths).save(tmp_path / "fit")
    fit = stanreg.load(tmp_path / "fit")
    draws = fit.as_draws_df()
    np.testing.assert_array_equal(draws.tau, read_csv(paths).variables["tau"].ravel())
    assert "doubled[2]" in draws
    assert not {"lprior", "prior_b"} & set(draws)
    assert list(fit.summary().tables["Added to the Program", ""].index) == ["tau"]
    np.testing.assert_allclose(fit.posterior_epred({"x": [1], "z": [0]})[:, 0], draws.b_Intercept + draws.b_x)
    refused = [
        fit.prior_summary,
        fit.stancode,
        fit.prior_sensitivity,
        fit.bridge_sampler,
        fit.kfold,
        fit.update,
        fit.varsel,
        lambda: fit.lfo(np.arange(len(sim))),
    ]
    for method in [*refused, lambda: fit.hypothesis("x = 0"), lambda: fit.as_draws_df("lprior")]:
        with pytest.raises(ArgumentError, match="edited program"):
            method()


def test_effects_are_not_integrated_under_priors_that_may_have_changed(sim, tmp_path):
    studies = sim[:12].assign(study=range(12))
    model = Model("y | se(0.1) ~ (1 | study)", studies)
    fit = model.from_cmdstan(run_edited(model, tmp_path, (r"int program_id = \d+;", "")))
    for method in [fit.loo, fit.loo_subsample, fit.loo_epred, fit.loo_R2, lambda: fit.loo(group="study")]:
        with pytest.raises(ArgumentError, match=r"Integrating .* edited program"):
            method()
    assert len(fit.waic().pointwise) == 12


@pytest.mark.parametrize(
    ("edit", "keep_source"),
    [
        ((r"normal\(0, 3\);", "normal(0, 2);"), False),
        ((r"normal\(0, 3\);", "normal(0, 3.000001);"), True),
        ((r"int program_id = \d+;", ""), False),
    ],
)
def test_an_edit_that_adds_nothing_is_noticed(sim, tmp_path, edit, keep_source):
    model = Model("y ~ x", sim, prior=PRIOR)
    fit = model.from_cmdstan(run_edited(model, tmp_path, edit, keep_source=keep_source))
    with pytest.raises(ArgumentError, match="edited program"):
        fit.prior_summary()


def test_another_models_output_is_refused(sim, tmp_path):
    model = Model("y ~ x", sim, prior=PRIOR)
    with pytest.raises(FileError, match="other data"):
        Model("y ~ z", sim, prior=PRIOR).from_cmdstan(run_edited(model, tmp_path / "a"))
    paths = run_edited(model, tmp_path / "b", (r"int data_id = .*", ""))
    with pytest.raises(FileError, match="1 elements in the output, and 2"):
        Model("y ~ x + z", sim).from_cmdstan(paths)
    with pytest.raises(FileError, match="lacks 'nu'"):
        Model("y ~ x", sim, "student").from_cmdstan(paths)
