import io
import json
import sys
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import stanreg
from stanreg import (
    FamilyError,
    FileError,
    LimitError,
    Model,
    StanregError,
    StanregWarning,
    bf,
    load,
    prior,
    stanvar,
)
from stanreg.families.base import FAMILIES
from stanreg.families.builtin.gaussian import Gaussian
from stanreg.storage.archive import VERSION
from tests.support import DATA, quick_fit, read_sim, scattered_fit

VERSION_1 = DATA / "version1" / "first.stanreg"
WEAK = prior("normal(0, 3)")
pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")


def repacked(source, target, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changes).items():
            new.writestr(name, content)
    return target


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("fit.json"))


def test_everything_is_kept(sim, tmp_path):
    sim = sim.set_index(["g", "time"], drop=False).rename_axis(["who", "when"])
    sim["a"] = pd.Categorical(sim.a, ["mid", "low", "high"])
    sim.iloc[3, 0] = np.nan
    fit = quick_fit(
        "y ~ x + a", sim, prior=prior("normal(0, s)", lb=-50), stanvars=stanvar(4.0, "s"), sample_prior="yes",
        control={"adapt_delta": 0.9}, init={"sigma": 2}, iter=200,
    )  # fmt: skip
    fit.add_criterion(["loo", "bayes_R2"])
    with warnings.catch_warnings(action="error", category=stanreg.StanregWarning):
        found = load(fit.save(tmp_path / "new" / "my fit.stanreg"))
    assert type(found.model) is Model
    assert (found.settings, found.info, repr(found)) == (fit.settings, fit.info, repr(fit))
    assert found.stancode() == fit.stancode()
    np.testing.assert_equal(found.stats, fit.stats)
    np.testing.assert_equal(found.standata(), fit.standata())
    np.testing.assert_equal(np.asarray(found.criteria["bayes_R2"]), np.asarray(fit.criteria["bayes_R2"]))
    assert found.criteria["loo"].scored_data == fit.criteria["loo"].scored_data
    for answer in (
        lambda one: one.data,
        lambda one: one.as_draws_df(),
        lambda one: one.prior_summary(),
        lambda one: one.predict(sim.head(), seed=1),
        lambda one: one.criteria["loo"].pointwise,
    ):
        pd.testing.assert_frame_equal(answer(found), answer(fit), check_exact=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda d: Model("ord ~ x", d, stanreg.categorical(refcat=pd.NA), prior=WEAK),
        lambda d: Model("ord ~ x + (1 | g)", d, stanreg.cond_log(((1, 3), (2, 4))), prior=WEAK),
        lambda d: Model("ord ~ cs(x) + bs(z, df = 4)", d, stanreg.sratio(link="probit"), prior=WEAK),
        lambda d: Model("y ~ z:w + . - time", d[["x", "time", "w", "y", "z"]]),
        lambda d: Model(bf("y ~ x") + bf("count ~ z", family="poisson"), d),
        lambda d: Model(bf("decay ~ p * exp(-q * z)", "p + q ~ 1", nl=True, sigma=2), d,
                        prior=[prior("normal(1, 1)", nlpar=name) for name in "pq"]),
        lambda d: Model("y ~ (1 | gr(site, cov = A))", d,
                        data2={"A": pd.DataFrame([[1, 0.5], [0.5, 2]], *[["south", "north"]] * 2)}),
        lambda d: Model("y ~ poly(x, 2)", d).on_rows(np.arange(50), ()),
        lambda d: Model("y ~ s(x) + mo(o)", d),
    ],
)  # fmt: skip
def test_models_are_rebuilt(sim, tmp_path, make):
    fit = scattered_fit(make(sim), 4)
    found = load(fit.save(tmp_path / "fit"))
    assert found.stancode() == fit.stancode()
    np.testing.assert_array_equal(found.log_lik(), fit.log_lik())
    np.testing.assert_array_equal(found.log_lik(sim.tail(7)), fit.log_lik(sim.tail(7)))


def test_a_relevelled_fit(sim, tmp_path):
    fit = scattered_fit(Model("mode ~ x", sim, "categorical"), 4).relevel("walk")
    pd.testing.assert_frame_equal(load(fit.save(tmp_path / "fit")).fixef(), fit.fixef())


def test_the_version_1_file_still_opens():
    fit, rows = load(VERSION_1), read_sim().iloc[[0, 150, 199]]
    recorded = json.loads(VERSION_1.with_suffix(".json").read_text())
    assert fit.fixef()["Estimate"].to_dict() == pytest.approx(recorded["fixef"])
    np.testing.assert_allclose(fit.fitted(rows, resp="y")["Estimate"], recorded["fitted"])
    # These are Stan's own numbers.
    np.testing.assert_allclose(fit.log_lik().sum(axis=1), recorded["log_lik"])


def test_a_custom_family_needs_no_stan_to_save_or_load(sim, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stanli", None)
    monkeypatch.setattr("subprocess.Popen", None)
    code = "real unit_lpdf(real y, real mu) { return normal_lpdf(y | mu, 1); }"
    model = Model(
        "y ~ x", sim, stanreg.custom_family("unit"), stanvars=stanvar(scode=code, block="functions")
    )
    path = model.from_draws({"b_Intercept": [1.0], "b_x": [2.0]}).save(tmp_path / "fit")
    np.testing.assert_allclose(load(path).posterior_linpred()[0], 1 + 2 * sim.x)
    again = stanreg.custom_family("unit", posterior_epred=lambda p: -p["mu"])
    np.testing.assert_allclose(load(path, family=again).posterior_epred()[0], -1 - 2 * sim.x)


def test_a_family_from_outside(sim, tmp_path, monkeypatch):
    kind = type("Outside", (Gaussian,), {"name": "outside", "aliases": ()})
    del FAMILIES["outside"]
    path = scattered_fit(Model("y ~ x", sim, kind()), 4).save(tmp_path / "fit")
    with pytest.raises(FamilyError, match="family="):
        load(path)
    with pytest.raises(FamilyError, match="same family"):
        load(path, family=kind(link="log"))
    assert load(path, family=kind()).nobs() == 200
    monkeypatch.setattr(kind, "log_density", lambda self, y, p: Gaussian.log_density(self, y, p) - 0.1)
    with pytest.raises(FileError, match="other log_lik"):
        load(path, family=kind())


@pytest.mark.parametrize(("old", "new"), [("poly(x, 2)", "poly(-x, 2)"), ("offset(w)", "offset(2 * w)")])
def test_a_model_that_has_changed_is_refused(tmp_path, old, new):
    text = json.dumps(manifest_of(VERSION_1)).replace(old, new, 1)
    with pytest.raises(FileError, match="not the one that was fitted"):
        load(repacked(VERSION_1, tmp_path / "fit", {"fit.json": text}))


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        (VERSION_1, {}, "stanreg 0.1.0, which wrote it"),
        (DATA / "version2/plain/softmax.stanreg", {}, "stanreg 0.2.0, which wrote it"),
        (DATA / "version2/plain/softmax.stanreg", {"stanreg": "0.2.1"}, "stanreg 0.2.1, which wrote it"),
        (
            VERSION_1,
            {"version": 9, "stanreg": "2.0.0"},
            "stanreg 2.0.0 in version 9 .* version 3, that of 0.3.0",
        ),
    ],
)
def test_errors_name_the_release(tmp_path, monkeypatch, file, changes, message):
    monkeypatch.setattr("stanreg.storage.fits.changed_answers", lambda *_: ["predictors"])
    text = json.dumps(manifest_of(file) | changes)
    with pytest.raises(FileError, match=message):
        load(repacked(file, tmp_path / "fit", {"fit.json": text}))


@pytest.mark.parametrize("kind", ["text", "cut", "zip", "newer"])
def test_other_files_are_refused_and_left_alone(sim, tmp_path, monkeypatch, kind):
    path = tmp_path / "fit.stanreg"
    if kind in ("text", "cut"):
        path.write_bytes(b"my thesis" if kind == "text" else VERSION_1.read_bytes()[:-40])
    else:
        manifest = manifest_of(VERSION_1) | {"version": VERSION + 1} if kind == "newer" else [1]
        repacked(VERSION_1, path, {"fit.json": json.dumps(manifest)})
    before, model = path.read_bytes(), Model("y ~ x", sim)
    monkeypatch.setattr("stanreg.inference.fitting.sample", lambda *_: pytest.fail("It sampled."))
    for attempt in (
        lambda: load(path),
        lambda: load(VERSION_1).save(path),
        lambda: model.fit(file=path),
        lambda: model.fit(file=path, file_refit="always"),
    ):
        with pytest.raises(FileError, match="Upgrade" if kind == "newer" else "not a stanreg fit"):
            attempt()
    assert path.read_bytes() == before


def test_absent_files_and_folders(tmp_path):
    with pytest.raises(FileError, match="Cannot read"):
        load(tmp_path / "absent")
    with pytest.raises(FileError, match="not a stanreg fit"):
        load(VERSION_1).save(tmp_path)


def test_bombs_and_pickles_are_refused(tmp_path):
    path = tmp_path / "fit"
    assert load(repacked(VERSION_1, path, {}, zipfile.ZIP_DEFLATED)).nobs() == 60
    with pytest.raises(LimitError, match="unpack"):
        load(repacked(VERSION_1, path, {"draws.npy": bytes(2**25)}, zipfile.ZIP_DEFLATED))
    pickled, huge = io.BytesIO(), io.BytesIO()
    np.save(pickled, np.array([print], dtype=object))
    np.lib.format.write_array_header_1_0(huge, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    packed = pd.DataFrame({"x": np.zeros(10)}).to_parquet()
    for changes in (
        {"draws.npy": pickled.getvalue()},
        {"draws.npy": huge.getvalue()},
        {"data.parquet": packed},
    ):
        with pytest.raises(FileError, match="damaged"):
            load(repacked(VERSION_1, path, changes))


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit = load(VERSION_1)
    before = fit.save(tmp_path / "fit").read_bytes()

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_damaged_bytes_give_a_refusal_or_the_same_fit(tmp_path):
    rng, whole, path = np.random.default_rng(0), VERSION_1.read_bytes(), tmp_path / "fit"
    expected = load(VERSION_1).log_lik()
    for _ in range(100):
        content = bytearray(whole)
        # Half of the damage goes to the zip's directory, at the end.
        content[rng.integers(rng.choice([0, len(whole) - 900]), len(whole))] ^= rng.integers(1, 256)
        path.write_bytes(content)
        with suppress(StanregError):
            np.testing.assert_array_equal(load(path).log_lik(), expected)


def test_a_garbled_manifest_gives_a_refusal_or_the_same_answers(tmp_path):
    rng, expected = np.random.default_rng(1), load(VERSION_1).log_lik()
    junk = [
        None,
        -1,
        0,
        2.5,
        10**30,
        "",
        "draws.npy",
        [],
        [[]],
        {},
        {"array": "fit.json"},
        {"tuple": 1},
        True,
    ]
    for _ in range(100):
        node = manifest = manifest_of(VERSION_1)
        while True:
            keys = list(node) if isinstance(node, dict) else range(len(node))
            key = "model" if node is manifest and rng.random() < 0.5 else keys[rng.integers(len(keys))]
            if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.15:
                break
            node = node[key]
        node[key] = junk[rng.integers(len(junk))]
        with suppress(StanregError, StanregWarning), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*not the one that was fitted")
            fit = load(repacked(VERSION_1, tmp_path / "fit", {"fit.json": json.dumps(manifest)}))
            np.testing.assert_array_equal(fit.log_lik(), expected)
