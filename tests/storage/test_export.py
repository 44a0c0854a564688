import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stanli

import stanreg
from stanreg import FileError, Model, bf, prior
from stanreg.engine import toolchain
from stanreg.engine.cmdstan.output import read_csv
from tests.support import exhaustive

pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")
BOTH = ("log_lik", "y_rep")
WEAK = prior("normal(0, 3)")


def run_export(folder, digits=8, chains=2, draws=40, seed=1):
    """Sample an export with stanli, and write its output as CmdStan does."""
    stan = stanli.Model(
        stan_code=(folder / "model.stan").read_text(), data=(folder / "data.json").read_text()
    )
    run = stan.sample(chains=chains, warmup=100, samples=draws, seed=seed, refresh=0, parallel_chains=1)
    names = [*stanli.SAMPLER_COLUMNS, *(re.sub(r"[\[,]", ".", name).rstrip("]") for name in run.names)]
    settings = {
        "stan_version_major": 2,
        "method": "sample",
        "num_samples": draws,
        "num_warmup": 100,
        "thin": 1,
    }
    head = "".join(f"# {name} = {value}\n" for name, value in settings.items()) + ",".join(names)
    paths = [folder / f"output_{k}.csv" for k in range(chains)]
    for path, stats, values in zip(paths, run.sampler_stats, run.draws(), strict=True):
        np.savetxt(path, np.hstack([stats, values]), f"%.{digits}g", ",", header=head, comments="")
    return paths


def stan_log_lik(paths):
    return np.concatenate(read_csv(paths).variables["log_lik"])


def test_export_writes_stancode_and_standata(sim, tmp_path):
    model = Model("y ~ x + (1 | g)", sim)
    folder = model.export(tmp_path / "a b" / "é", BOTH)
    assert sorted(path.name for path in folder.iterdir()) == ["data.json", "levels.json", "model.stan"]
    assert (folder / "model.stan").read_text() == model.stancode(BOTH)
    expected = {name: np.asarray(value).tolist() for name, value in model.standata(BOTH).items()}
    assert json.loads((folder / "data.json").read_text()) == expected


@pytest.mark.parametrize("name", ["model.stan", "data.json"])
def test_only_a_former_export_is_replaced(sim, tmp_path, name):
    Model("y ~ x", sim).export(tmp_path)
    model = Model("bin ~ z", sim, "bernoulli", prior=WEAK)
    model.export(tmp_path)
    own = model.stancode().replace("normal(0, 3)", "normal(0, 4)") if name == "model.stan" else '{"N": 1}'
    (tmp_path / name).write_text(own)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(FileError, match=f"{name}.*overwrite=True"):
        Model("y ~ w", sim).export(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    model.export(tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() != own


@pytest.mark.parametrize("generated", [(), ("y_rep",), ("log_lik",), BOTH])
def test_from_csv_knows_every_variant(sim, tmp_path, generated):
    model = Model(bf("y ~ x", "sigma ~ z"), sim)
    paths = run_export(model.export(tmp_path, generated), digits=6)
    fit, raw = model.from_csv(paths), pd.read_csv(paths[1], comment="#")
    assert (fit.draws.chains, fit.ndraws(), fit.settings.iter) == (2, 80, 140)
    np.testing.assert_allclose(fit.draws["b_sigma_z"][40:], raw["b_sigma.1"])
    if "log_lik" in generated:
        np.testing.assert_allclose(fit.log_lik(), stan_log_lik(paths), rtol=1e-4)


@pytest.mark.parametrize("tuned", [False, True])
def test_the_textbook_program_is_the_default_and_either_is_read_back(sim, tmp_path, tuned):
    model = Model("y ~ x + (1 | g)", sim)
    folder = model.export(tmp_path, tuned=True) if tuned else model.export(tmp_path)
    assert (folder / "model.stan").read_text() == model.stancode(tuned=tuned)
    assert ("Y" in model.standata(tuned=tuned)) != tuned
    fit = model.from_csv(run_export(folder))
    assert fit.reformulations == (("marginal_groups", "standardised_effects") if tuned else ())
    assert fit.draws["b_x"].mean() == pytest.approx(np.polyfit(sim.x, sim.y, 1)[0], abs=0.2)
    with pytest.raises(stanreg.ArgumentError, match="not both"):
        model.stancode("log_lik", tuned=True)


def test_only_levels_json_names_the_levels_of_a_group(sim, tmp_path):
    data = sim.assign(who="patient" + sim.g.astype(str))
    model = Model("count ~ x + (x | gr(who, by = all)) + (1 | who:b)", data.assign(all="one"), "poisson")
    for tuned in (False, True):
        model.export(tmp_path, tuned=tuned)
        assert [path.name for path in tmp_path.iterdir() if "patient" in path.read_text()] == ["levels.json"]
    levels = {
        one["group"]: one["levels"] for one in json.loads((tmp_path / "levels.json").read_text()).values()
    }
    assert levels["who"] == sorted(set(data.who))
    Model("y ~ x", sim).export(tmp_path)
    assert not (tmp_path / "levels.json").exists()


def test_other_programs_and_other_data_are_refused(sim, tmp_path):
    def model(data=sim, formula="bin ~ x + b", own=WEAK):
        return Model(formula, data, "bernoulli", prior=own)

    paths = run_export(model().export(tmp_path / "first"))
    for other in (model(own=prior("normal(0, 2)")), model(formula="bin ~ x + b + (1 | g)")):
        with pytest.raises(FileError, match="another program"):
            other.from_csv(paths)
    relabelled = sim.assign(b=sim.b + "2")
    for other in (model(sim.iloc[1:]), model(relabelled), model(formula="bin ~ z + b")):
        with pytest.raises(FileError, match="other data"):
            other.from_csv(paths)

    # The first program also serves the second model's data.
    second = model(sim.iloc[:90], "bin ~ z + b")
    folder = second.export(tmp_path / "second")
    (folder / "model.stan").write_text(model().stancode())
    more = run_export(folder)
    assert second.from_csv(more).nobs() == 90
    with pytest.raises(FileError, match="other data"):
        second.from_csv([more[0], paths[0]])


@pytest.mark.parametrize("column", ["x", "y"])
def test_too_few_digits_are_refused(sim, tmp_path, column):
    model = Model("y ~ x", sim.assign(**{column: sim[column] + 1e9}))
    model.export(tmp_path, ["log_lik"])
    with pytest.raises(FileError, match="sig_figs"):
        model.from_csv(run_export(tmp_path))
    paths = run_export(tmp_path, digits=17)
    np.testing.assert_allclose(model.from_csv(paths).log_lik(), stan_log_lik(paths), atol=1e-4)


def test_a_constant_is_not_taken_for_rounding(sim, tmp_path):
    model = Model("y ~ x + z", sim, prior=prior("constant(0.1234567891)", coef="x"))
    fit = model.from_csv(run_export(model.export(tmp_path)))
    np.testing.assert_allclose(fit.draws["b_x"], 0.1234567891, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "family"), [("mode ~ x + z", "categorical"), ("ord ~ cs(z + w) + (1 + x | a)", "sratio")]
)
def test_comments_name_every_column(sim, tmp_path, formula, family):
    model = Model(formula, sim, family, prior=WEAK)
    paths = run_export(model.export(tmp_path), chains=1, draws=5)
    fit, raw = model.from_csv(paths), pd.read_csv(paths[0], comment="#")
    code = re.sub(r",\n *//   ", ", ", model.stancode())

    def entries(text):
        return re.split(r"(?:^|, )\d+ = ", text)[1:]

    named = dict(re.findall(r"^//   (\S+) = (.*)", code, re.MULTILINE))
    for stem, text in re.findall(r"// (\w+)(?:, column by column)?: (1 = .*)", code):
        named |= zip(raw.filter(regex=rf"^{stem}\."), entries(text), strict=False)
    for columns in re.findall(r"Columns of r_1: (.*)", code):
        for j, level in enumerate(json.loads((tmp_path / "levels.json").read_text())["r_1"]["levels"], 1):
            named |= {f"r_1.{j}.{k}": f"r_a[{level},{one}]" for k, one in enumerate(entries(columns), 1)}
    assert set(named.values()) == set(fit.variables()) - {"disc"}
    for column, name in named.items():
        np.testing.assert_allclose(raw[column], fit.draws[name])


def in_a_clean_shell(script, folder, **variables):
    """Run shell commands with nothing of Stan's in the environment but what says where it is installed."""
    kept = {
        name: os.environ[name]
        for name in ("HOME", "PYTHONPATH", "STANREG_CACHE", "CMDSTAN")
        if name in os.environ
    }
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.defpath])
    subprocess.run(["sh", "-ec", script], cwd=folder, env=kept | {"PATH": path} | variables, check=True)


def manuals_commands():
    """The page's shell blocks: compiling with stanreg and running, then compiling with make."""
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text()
    return re.findall(r"(?ms)^```sh\n(.*?)^```", page)


def assert_read_back(model, folder, draws):
    paths = sorted(folder.glob("output*.csv"))
    fit = model.from_csv(paths)
    assert fit.ndraws() == draws
    np.testing.assert_allclose(fit.log_lik(), stan_log_lik(paths), rtol=1e-5, atol=1e-6)


@pytest.mark.cmdstan
@pytest.mark.parametrize("kind", ["softmax", pytest.param("tree", marks=exhaustive)])
def test_round_trip_by_the_manuals_commands(sim, tmp_path, kind):
    formula, family = {
        "softmax": ("mode ~ x + z", "categorical"),
        "tree": ("mode ~ x + (1 | g)", stanreg.cond_log(("bus", ("car", "walk")))),
    }[kind]
    model = Model(formula, sim.iloc[:40], family, prior=WEAK)
    folder = model.export(tmp_path / "my work" / "travel", BOTH)
    in_a_clean_shell(manuals_commands()[0], folder.parent)
    assert_read_back(model, folder, 4000)


@pytest.mark.cmdstan
def test_round_trip_with_cmdstans_own_make(sim, tmp_path):
    model = Model(bf("y ~ x + a", "sigma ~ z"), sim, prior=WEAK)
    folder = model.export(tmp_path / "travel", BOTH)
    # With its compiler named, stanreg's CmdStan stands in for one of the user's own. O=0 shortens the compile.
    installation = toolchain.require()
    variables = {"CMDSTAN": str(installation.home), "CXX": str(installation.compiler), "O": "0"}
    run = "cd travel; ./model sample num_warmup=30 num_samples=20 random seed=1 data file=data.json"
    in_a_clean_shell(
        manuals_commands()[1] + run, tmp_path, PATH=installation.environment()["PATH"], **variables
    )
    assert_read_back(model, folder, 20)
