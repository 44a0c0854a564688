import subprocess

import cmdstanpy
import numpy as np
import pytest

from stanreg import Model
from stanreg.core.errors import FileError
from stanreg.engine.cmdstan import output
from stanreg.engine.cmdstan.output import read_csv
from stanreg.engine.data import write_data
from stanreg.engine.job import Job, Settings
from stanreg.engine.run import compile_job

TEXT = """# stan_version_major = 2
# stan_version_minor = 39
# model = m
# method = sample (Default)
#     num_samples = 3
#     num_warmup = 1
#     save_warmup = true
#     thin = 2
#   seed = 7
lp__,s,m.1.1,m.2.1,m.1.2,m.2.2
9,9,9,9,9,9
# Adaptation terminated
-1,inf,11,21,12,22
-2,-nan,1e-320,-inf,0.1,1000000000.3333334
#  Elapsed Time: 0 seconds
"""


def write(folder, *texts):
    paths = [folder / f"é {at}.csv" for at in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return paths


@pytest.mark.parametrize("block", [1, 1 << 20])
def test_reads_draws_without_warmup(tmp_path, monkeypatch, block):
    monkeypatch.setattr(output, "_BLOCK", block)
    result = read_csv(write(tmp_path, TEXT, TEXT.replace("-1,", "-5,").replace("\n", "\r\n")))
    np.testing.assert_array_equal(result.stats["lp__"], [[-1, -2], [-5, -2]])
    np.testing.assert_array_equal(result.variables["s"][0], [np.inf, np.nan])
    expected = [[[11, 12], [21, 22]], [[1e-320, 0.1], [-np.inf, 1e9 + 1 / 3]]]
    np.testing.assert_array_equal(result.variables["m"][1], expected)
    assert (result.info.chains, result.info.draws, result.info.thin, result.info.seed) == (2, 2, 2, 7)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ([], "No CmdStan output"),
        ([""], "not CmdStan output"),
        (["a,b\n1,2\n"], "not CmdStan output"),
        ([TEXT[: TEXT.index("-2,")]], "holds 1 draws"),
        ([TEXT[: TEXT.index("334")]], "cut short"),
        ([TEXT[: TEXT.index("lp__")]], "holds 0 draws"),
        ([TEXT.replace("0.1", "x")], "damaged"),
        ([TEXT.replace("0.1", "")], "damaged"),
        ([TEXT.replace("0.1,", "")], "damaged"),
        ([TEXT.replace("0.1,", "0.1,7,")], "damaged"),
        ([TEXT.replace("m.2.2", "m.2.3")], "missing or repeated"),
        ([TEXT.replace("m.2.2", "m.2")], "missing or repeated"),
        ([TEXT.replace("num_samples", "x")], "lost"),
        ([TEXT.replace("= sample", "= optimize")], "no posterior draws"),
        ([TEXT, TEXT], "same draws"),
        ([TEXT, TEXT.replace("model = m", "model = n")], "model"),
        ([TEXT, TEXT.replace(",s,", ",t,")], "columns differ"),
    ],
)
def test_refusals(tmp_path, texts, words):
    with pytest.raises(FileError, match=words):
        read_csv(write(tmp_path, *texts))


def test_missing_file(tmp_path):
    with pytest.raises(FileError, match="Cannot read"):
        read_csv(tmp_path / "absent.csv")


@pytest.mark.cmdstan
@pytest.mark.parametrize(
    ("method", "algorithm", "draws"),
    [
        ("sample num_samples=100 num_warmup=200 save_warmup=1 thin=3", "sampling", 34),
        ("sample num_samples=10 save_warmup=1 algorithm=fixed_param", "fixed_param", 10),
        ("variational output_samples=50", "meanfield", 50),
        ("pathfinder num_psis_draws=60", "pathfinder", 60),
        ("pathfinder num_paths=1 num_draws=70", "pathfinder", 70),
    ],
)
def test_cmdstans_own_files(make_job, tmp_path, method, algorithm, draws):
    job = make_job()
    installation, executable = compile_job(job, Settings())
    write_data(tmp_path / "d.json", job.data)
    command = [executable, *method.split(), "data", "file=d.json", "random", "seed=1"]
    subprocess.run(command, cwd=tmp_path, env=installation.environment(), check=True, capture_output=True)
    result = read_csv([tmp_path / "output.csv"])
    assert (result.info.algorithm, result.variables["m"].shape) == (algorithm, (1, draws, 2, 3))
    np.testing.assert_allclose(result.variables["twice"], 2 * result.variables["m"], rtol=1e-5)


@pytest.mark.cmdstan
def test_from_csv_takes_cmdstanpys_fit(sim, tmp_path, monkeypatch):
    model = Model("y ~ 1", sim)
    model.export(tmp_path)
    installation, executable = compile_job(Job((tmp_path / "model.stan").read_text(), {}, (), ()), Settings())
    for name in ("CMDSTAN", "PATH"):
        monkeypatch.setenv(name, installation.environment()[name])
    theirs = cmdstanpy.CmdStanModel(exe_file=executable).sample(
        str(tmp_path / "data.json"), chains=2, seed=1, show_progress=False, output_dir=tmp_path
    )
    np.testing.assert_allclose(model.from_csv(theirs).as_draws_df()["sigma"], theirs.stan_variable("sigma"))
