import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stanreg
from stanreg import prior
from stanreg.cli.description import read_prior
from stanreg.cli.main import main
from tests.support import scattered_fit

QUICK = ["--backend", "stanli", "--chains", "2", "--iter", "1000", "--seed", "1", "--quiet"]


@pytest.fixture
def d(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(1)
    x = rng.normal(size=90)
    frame = pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(size=90), "site": ["a", "b", "=c"] * 30})
    frame["r"] = rng.choice(["low", "mid", "high"], 90)
    frame.to_csv("d.csv", index=False)
    return frame


@pytest.fixture
def run(capsys):
    def run(*words, code=0):
        status, (out, err) = main(words), capsys.readouterr()
        assert status == code, err
        return err if code in (2, 3) and "--json" not in words else out

    return run


def test_fit_summary_and_predict(d, run):
    printed = run("fit", "y ~ x", "d.csv", "--out", "fit.stanreg", *QUICK)
    assert printed == run("summary", "fit") == f"{stanreg.load('fit.stanreg')}\n"
    found = {
        row["parameter"]: row["Estimate"] for row in json.loads(run("summary", "fit", "--json"))["parameters"]
    }
    line = np.polyfit(d.x, d.y, 1)
    np.testing.assert_allclose([found["x"], found["Intercept"]], line, atol=0.03)

    pd.DataFrame({"x": [-2, None], "note": ["a", "b"]}).to_csv("new.csv", index=False)
    table = pd.read_csv(io.StringIO(run("predict", "fit", "new.csv", "--type", "expected", "--prob", "0.9")))
    assert list(table) == ["row", "Estimate", "Est.Error", "Q5", "Q95"]
    assert table.Estimate[0] == pytest.approx(np.polyval(line, -2), abs=0.06)
    assert json.loads(run("predict", "fit", "new.csv", "--json"))[1]["Estimate"] is None

    assert "is an input" in run("predict", "fit", "new.csv", "--out", "new.csv", "--force", code=3)
    assert "is an input" in run("report", "fit", "--out", "fit.stanreg", "--force", code=3)
    assert "--force" in run("predict", "fit", "--out", "new.csv", code=3)
    run("predict", "fit", "--out", "new.csv", "--force")
    assert pd.read_csv("new.csv").row.tolist() == list(range(1, 91))


def test_check_flags_a_missing_curve(d, run, tmp_path):
    d.assign(y=d.y + d.x**2).to_csv("d.csv", index=False)
    run("fit", "y ~ x", "d.csv", "--out", "fit.stanreg", *QUICK)
    assert "the effect of x has another shape" in run("check", "fit", "--plot", "checks.png")
    assert (tmp_path / "checks.png").read_bytes().startswith(b"\x89PNG")
    rows = json.loads(run("check", "fit", "--json", "--strict", code=7))
    assert "trend in x" in [row["check"] for row in rows if row["flagged"]]
    assert ".png" in run("check", "fit", "--plot", "checks.txt", code=2)


def test_loo(d, run):
    run("fit", "y ~ x + site", "d.csv", "--out", "line.stanreg", *QUICK)
    run("fit", "y ~ site", "d.csv", "--out", "flat.stanreg", *QUICK)
    answer = json.loads(run("loo", "flat", "line", "--json", "--strict"))
    # Under flat priors, least squares predicts a left-out row by a t distribution.
    X = np.column_stack([d.x, pd.get_dummies(d.site)]).astype(float)
    hat = X @ np.linalg.pinv(X)
    residuals = d.y - hat @ d.y
    free = 1 - np.diag(hat)
    freedom = len(d) - X.shape[1] - 1
    variance = (residuals @ residuals - residuals**2 / free) / freedom
    exact = stats.t.logpdf(residuals / free, freedom, scale=np.sqrt(variance / free)).sum()
    assert answer["fits"]["line"]["estimates"]["elpd_loo"]["Estimate"] == pytest.approx(exact, abs=0.5)
    assert [row["fit"] for row in answer["comparison"]] == ["line", "flat"]
    assert "2-fold" in run("loo", "line", "--folds", "2", "--quiet")
    forecasts = run("loo", "line", "--time", "x", "--start", "1.5", "--quiet")
    assert f"{(d.x >= 1.5).sum()} forecasts" in forecasts
    assert "3 levels of 'site'" in run("loo", "line", "--group", "site", "--strict", code=7)
    assert "need --time" in run("loo", "line", "--start", "3", code=2)
    assert "holds numbers" in run("loo", "line", "--time", "x", "--start", "May", code=2)


def test_effects_hypotheses_and_tables(d, run, tmp_path):
    run("fit", "y ~ x + r", "d.csv", "--out", "fit.stanreg", *QUICK)
    slope = np.linalg.lstsq(stanreg.model_matrix("y ~ x + r", d), d.y)[0][1]
    (row,) = json.loads(run("effects", "fit", "--variable", "x", "--plot", "x.png", "--json"))
    assert row["estimate"] == pytest.approx(slope, abs=0.03)
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    means = pd.read_csv(io.StringIO(run("effects", "fit", "--type", "predictions", "--by", "r")))
    np.testing.assert_allclose(means["estimate"], d.groupby("r").y.mean()[means["r"]], atol=0.05)
    assert "--type comparisons" in run("effects", "fit", "--type", "slopes", "--comparison", "ratio", code=2)

    claims = json.loads(run("hypothesis", "fit", "1 < x < 3", "x < 0", "--json"))
    assert [claim["Post.Prob"] for claim in claims] == [1, 0]

    assert run("table", "fit") == f"{stanreg.model_table({'fit': stanreg.load('fit')})}\n"
    run("table", "fit", "--effects", "--keep", "^x", "--digits", "2", "--out", "t.tex")
    assert f"{row['estimate']:.2f}" in (tmp_path / "t.tex").read_text()
    assert ".docx" in run("table", "fit", "--out", "t.pdf", code=2)
    assert "se(" in run("summary", "fit", "--forest", "forest.png", code=2)


def test_groups_survival_and_forests(d, run, tmp_path):
    scattered_fit(stanreg.Model("y ~ x + (1 | site)", d), 20).save("grouped")
    (row,) = json.loads(run("effects", "grouped", "--json"))
    assert row["effects of site"] == "integrate"
    lifetimes = stanreg.Model("t | cens(lost) ~ 1", d.assign(t=np.exp(d.y / 4), lost=0), "exponential")
    lifetimes.from_draws({"b_Intercept": [0.0, 0.0]}).save("lifetimes")
    (row,) = json.loads(run("effects", "lifetimes", "--type", "median-survival", "--json"))
    assert row["estimate"] == pytest.approx(np.log(2))
    scattered_fit(stanreg.Model("y | se(1) ~ (1 | site)", d.head(3)), 20).save("meta")
    run("summary", "meta", "--forest", "forest.svg")
    assert "<svg" in (tmp_path / "forest.svg").read_text()


def test_left_out_predictions_and_residuals(d, run):
    run("fit", "y ~ x", "d.csv", "--out", "fit.stanreg", *QUICK)
    lines = [np.polyfit(d.x.drop(row), d.y.drop(row), 1) for row in d.index]
    expected = np.array([np.polyval(line, x) for line, x in zip(lines, d.x, strict=True)])
    found = pd.read_csv(io.StringIO(run("predict", "fit", "--type", "loo")))
    assert list(found) == ["row", "Estimate", "Q2.5", "Q97.5"]
    np.testing.assert_allclose(found["Estimate"], expected, atol=0.06)
    residuals = pd.read_csv(io.StringIO(run("predict", "fit", "--type", "residual")))["residual"]
    assert np.corrcoef(residuals, d.y - expected)[0, 1] > 0.999
    assert "own rows" in run("predict", "fit", "d.csv", "--type", "loo", code=2)
    assert "subsampling SE" in run("loo", "fit", "--subsample", "30")

    scattered_fit(stanreg.Model("r ~ x", d, "categorical"), 100, radius=0.1).save("labels")
    shares = pd.read_csv(io.StringIO(run("predict", "labels", "--type", "loo")))
    np.testing.assert_allclose(shares.groupby("row")["Estimate"].sum(), np.ones(90))
    assert (shares["Q2.5"] < shares["Estimate"]).all()


def test_varsel(d, run):
    run("fit", "y ~ r + site + x", "d.csv", "--out", "fit.stanreg", *QUICK)
    answer = json.loads(run("varsel", "fit", "--hold", "site", "--folds", "2", "--json", "--quiet"))
    assert (answer["ranking"], answer["held"], answer["suggested_size"]) == (["x", "r"], ["site"], 1)
    assert "no term of the model" in run("varsel", "fit", "--hold", "age", code=2)


def test_labels_stay_text_in_predictions_and_reports(d, run, tmp_path):
    run("fit", "site ~ 1", "d.csv", "--family", "categorical", "--refcat", "b", "-o", "f.stanreg", *QUICK)
    assert set(pd.read_csv(io.StringIO(run("predict", "f"))).category) == {"a", "b", "'=c"}
    assert run("report", "f.stanreg", "--title", "<Sites>") == "f.html\n"
    assert "&lt;Sites&gt;" in (tmp_path / "f.html").read_text()


def test_options_give_the_model_that_python_gives(d, run):
    d["r"] = pd.Categorical(d.r, ["low", "mid", "high"], ordered=True)
    expected = stanreg.stancode(
        stanreg.bf("r ~ x", "disc ~ 0 + site"), d, stanreg.cumulative(link="probit"),
        prior=prior("normal(0, 3)", coef="x") + prior("normal(0, 1)", dpar="disc"), generated=["log_lik"],
    )  # fmt: skip
    words = ["r ~ x", "d.csv", "--also", "disc ~ 0 + site", "--family", "cumulative", "--link", "probit"]
    words += ["--ordered", "r=low,mid,high", "--generated", "log_lik"]
    words += ["--prior", "normal(0, 3), coef=x", "--prior", "normal(0, 1) class=b dpar=disc"]
    assert run("code", *words).strip() == expected.strip()
    with open(json.loads(run("export", *words, "--out", "out", "--json"))["files"][0]) as file:
        assert file.read() == expected
    tree = stanreg.stancode("site ~ x", d, stanreg.cond_log(("b", ("=c", "a"))))
    assert (
        run("code", "site ~ x", "d.csv", "--family", "cond_log", "--tree", "(b, ('=c', a))").strip()
        == tree.strip()
    )


@pytest.mark.parametrize(
    "text",
    [
        "prior(normal(0, 5), class = sd, group = g, lb = 1)",
        "prior('normal(0, 5)', class_='sd', group='g', lb=1)",
    ],
)
def test_priors_may_be_pasted(text):
    assert read_prior(text) == prior("normal(0, 5)", "sd", group="g", lb=1)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["y ~ xx", "d.csv"], 2, "'x'"),
        (["y ~", "d.csv"], 2, "error"),
        (["y ~ x", "absent.csv"], 3, "absent.csv"),
        (["y ~ x", "d.csv", "--famly", "a"], 2, "--famly"),
        (["y ~ x", "d.csv", "--family", "poison"], 2, "poisson"),
        (["y ~ x", "d.csv", "--refcat", "a"], 2, "refcat"),
        (["site ~ x", "d.csv", "--family", "cond_log", "--tree", "(a, (b"], 2, "nested pairs"),
        (["y ~ x", "d.csv", "--prior", "normal(0, 1), clas=b"], 2, "'class'"),
        (["y ~ x", "d.csv", "--fix", "sigma=a"], 2, "--fix"),
        (["y ~ x", "d.csv", "--out", "d.csv"], 3, "is an input"),
        (["y ~ x", "d.csv", "--out", "notes.txt"], 3, "notes.txt"),
    ],
)
def test_mistakes_get_a_message_and_a_code(d, run, tmp_path, words, code, message):
    (tmp_path / "notes.txt").write_text("mine")
    assert message in run("fit", *words, *QUICK, code=code)
    assert json.loads(run("fit", *words, *QUICK, "--json", code=code))["kind"].endswith("Error")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_strict_and_interrupted_runs(d, run, monkeypatch):
    assert "Warning" in run("fit", "y ~ x", "d.csv", *QUICK, "--iter", "60", "--strict", code=7)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(stanreg.Model, "fit", interrupt)
    run("fit", "y ~ x", "d.csv", code=130)


def test_batch_splits_a_table_and_isolates_failures(d, run, tmp_path, monkeypatch):
    plan = (
        'data = "d.csv"\n[models.line]\nformula = "y ~ x"\nsplit = "site"\n[models.bad]\nformula = "y ~ z"\n'
    )
    (tmp_path / "plan.toml").write_text(plan)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    found = json.loads(run("batch", "../plan.toml", "--json", "--cores", "1", *QUICK, code=6))
    slopes = {row["model"]: row["Estimate"] for row in found["table"] if row["coefficient"] == "x"}
    expected = {f"line[site={site}]": np.polyfit(part.x, part.y, 1)[0] for site, part in d.groupby("site")}
    assert slopes == pytest.approx(expected, abs=0.05)
    assert list(found["errors"]) == ["bad"]
    assert [row["Estimate"] for row in found["table"] if row["model"] == "bad"] == [None]
    for line, message in (
        ("famly = 'a'", "'family'"),
        ("seed = 1", "top of the file"),
        ("prior = 3", "list of texts"),
    ):
        (tmp_path / "plan.toml").write_text(plan + line)
        assert message in run("batch", "../plan.toml", code=2)


def test_doctor_and_cache_without_a_toolchain(run, tmp_path, monkeypatch):
    monkeypatch.setenv("STANREG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "absent"))
    assert "stanreg install" in run("doctor", code=4)
    assert json.loads(run("doctor", "--json", code=4))["cmdstan"] is None
    assert json.loads(run("cache", "--json")) == []
    assert json.loads(run("cache", "clear", "--json")) == {"freed_bytes": 0}


def test_help_imports_nothing_slow_and_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-X", "importtime", "-m", "stanreg", "--help"]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True, env=environment)
    os.close(writing)
    assert done.returncode == 141
    assert "argparse" in done.stderr
    assert not any(word in done.stderr for word in ("numpy", "Traceback", "BrokenPipe"))


def test_a_split_by_several_columns_fits_each_combination(d, run, tmp_path):
    d = d.assign(wave=1 + (d.x > d.x.median()))
    d.to_csv("waves.csv", index=False)
    plan = 'data = "waves.csv"\nsplit = ["site", "wave"]\n[models.level]\nformula = "y ~ 1"\n'
    (tmp_path / "plan.toml").write_text(plan)
    table = json.loads(run("batch", "plan.toml", "--json", "--cores", "1", *QUICK))["table"]
    means = {row["model"]: row["Estimate"] for row in table if row["coefficient"] == "Intercept"}
    expected = d.groupby(["site", "wave"]).y.mean()
    names = [f"level[site={site},wave={wave}]" for site, wave in expected.index]
    assert means == pytest.approx(dict(zip(names, expected, strict=True)), abs=0.15)


def test_a_split_keeps_the_categories_of_the_whole_table(d, run, tmp_path):
    counts = {"full": (20, 40, 20), "no_first": (0, 40, 20), "no_middle": (20, 0, 40)}
    parts = [pd.DataFrame({"site": site, "k": np.repeat([1, 2, 3], n)}) for site, n in counts.items()]
    frame = pd.concat(parts).assign(x=np.sin(np.arange(200.0)))
    frame.assign(y=np.array(["", "a", "b", "c"])[frame.k]).to_csv("parts.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        'data = "parts.csv"\nsplit = "site"\n'
        '[models.nominal]\nformula = "y ~ 1"\nfamily = "categorical"\n'
        '[models.ordinal]\nformula = "k ~ 1"\nfamily = "cumulative"\n'
        '[models.line]\nformula = "x ~ factor(k)"\nprior = "normal(0, 1), class=b"\n'
    )
    text = run("batch", "plan.toml", "--json", "--cores", "1", *QUICK)
    table = pd.DataFrame(json.loads(text)["table"]).set_index(["model", "coefficient"])
    references = table.groupby(lambda row: row[0].partition("[")[0])["reference"].agg(set)
    assert references.to_dict() == {"nominal": {"a"}, "ordinal": {"1"}, "line": {"1"}}
    estimates = table["Estimate"]
    odds = estimates["nominal[site=no_first]"]
    assert odds["mub_Intercept"] - odds["muc_Intercept"] == pytest.approx(np.log(2), abs=0.15)
    assert "No row has the reference 'a' of y" in table.loc["nominal[site=no_first]", "problems"].iloc[0]
    assert estimates["nominal[site=no_middle]"].to_dict() == pytest.approx(
        {"muc_Intercept": np.log(2)}, abs=0.15
    )
    assert estimates["ordinal[site=no_first]", "Intercept[2]"] == pytest.approx(np.log(2), abs=0.15)
    assert estimates["line[site=no_middle]"].index.tolist() == ["Intercept", "factork3"]
