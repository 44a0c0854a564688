import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats

from stanreg.core.errors import ArgumentError, CompileError, SamplingError
from stanreg.engine.generate import generate
from stanreg.engine.job import Settings
from stanreg.engine.run import open_cmdstan, prepare, run
from stanreg.engine.search import search_for_modes
from stanreg.engine.stanli.backend import Stanli

NOTHING = {"K": 0, "S": 0, "R": 0, "X": np.empty((30, 0)), "centre": np.empty((0, 3))}
STILL = {"iter": 1, "warmup": 0, "control": {"step_size": 1e-12, "max_treedepth": 1}}


def exact(job):
    X, y = job.data["X"], job.data["y"]
    return np.linalg.lstsq(X, y)[0], np.linalg.inv(X.T @ X)


def test_short_warmup_gives_the_closed_form_posterior(make_job, backend, capfd):
    job = make_job()
    result = run(job, Settings(seed=1, backend=backend, silent=True))
    mean, covariance = exact(job)
    b = result.variables["b"].reshape(-1, 2)
    np.testing.assert_allclose(b.mean(0), mean, atol=0.04)
    np.testing.assert_allclose(np.cov(b.T), covariance, rtol=0.12)
    assert stats.kstest(result.variables["rate"].ravel(), stats.gamma(5, scale=0.5).cdf).statistic < 0.04
    np.testing.assert_allclose(result.variables["m"].mean((0, 1)), job.data["centre"], atol=0.1)
    np.testing.assert_array_equal(result.variables["twice"], 2 * result.variables["m"])
    assert (result.variables["limit"] == -np.inf).all()
    assert set(result.variables) == {"b", "rate", "m", "twice", "limit"}
    assert result.stats["energy__"].shape == (4, 1000)
    assert result.stats["n_leapfrog__"].mean() < 9
    info = json.loads(json.dumps(asdict(result.info), allow_nan=False))
    assert (info["warmup"], info["draws"], info["seed"], info["backend"]) == (100, 1000, 1, backend)
    assert info["adaptation"].startswith("short")
    assert "Sampling" not in capfd.readouterr().out


def test_chains_start_at_twice_the_approximations_spread(make_job, backend):
    job, settings = make_job(), Settings(chains=400, backend=backend)

    def scattered(loaded):
        (mode,) = search_for_modes(loaded, wants_metric=True).search.modes
        np.testing.assert_allclose(mode.metric.covariance[:2, :2], exact(job)[1], rtol=1e-4)
        return mode.starts

    if backend == "stanli":
        points = np.array([start.point for start in scattered(Stanli(job, settings, 1))])[:, :3]
    else:
        with open_cmdstan(job, settings, 1) as loaded:
            points = np.array([[*s.values["b"], *np.log(s.values["rate"])] for s in scattered(loaded)])
    np.testing.assert_allclose(points.std(0), 2 * np.sqrt([*np.diag(exact(job)[1]), 1 / 5]), rtol=0.12)


def test_a_funnel_falls_back_to_the_full_warmup(make_job, backend):
    result = run(make_job({"F": 2}), Settings(seed=1, iter=600, chains=2, backend=backend))
    assert result.info.warmup == 300
    assert result.info.adaptation.startswith("full warm-up (")


def test_one_seed_governs_all_at_any_cores(make_job, backend):
    job, settings = make_job(inits={"rate": [2.0]}), Settings(iter=200, backend=backend, cores=1)
    first = run(job, settings)
    again = run(job, replace(settings, seed=first.info.seed, cores=4))
    other = run(job, replace(settings, seed=first.info.seed + 1))
    np.testing.assert_array_equal(first.variables["b"], again.variables["b"])
    assert len({*first.variables["b"][:, 0, 0], *other.variables["b"][:, 0, 0]}) == 8


def test_a_fit_from_another_thread(make_job, backend):
    job, settings = make_job(), Settings(iter=60, chains=1, seed=1, backend=backend)
    with ThreadPoolExecutor(2) as pool:
        fitted = pool.submit(run, job, settings)
        refused = pool.submit(prepare, replace(job, code="wrong"), settings)
    np.testing.assert_array_equal(fitted.result().variables["b"], run(job, settings).variables["b"])
    assert isinstance(refused.exception(), CompileError)


def test_stated_options_reach_stan(make_job, backend):
    control = {"max_treedepth": 2, "adapt_delta": 0.99, "metric": "dense_e"}
    settings = Settings(chains=1, iter=300, warmup=200, thin=3, control=control, seed=1, backend=backend)
    result = run(make_job(), settings)
    assert result.variables["m"].shape == (1, 34, 2, 3)
    assert result.stats["treedepth__"].max() == 2
    assert result.stats["accept_stat__"].mean() > 0.95
    assert (result.info.warmup, result.info.adaptation, result.info.thin) == (200, "full warm-up", 3)


def test_starting_values_are_kept_to_the_last_figure(make_job, backend):
    init = [{"m": np.arange(6.0).reshape(2, 3) + shift} for shift in (0, 1e9 + 1 / 3)]
    settings = Settings(chains=2, init=init, seed=1, backend=backend, **STILL)
    result = run(make_job(inits={"rate": [7.0], "m": np.zeros((2, 3))}), settings)
    np.testing.assert_allclose(result.variables["m"][:, 0], [one["m"] for one in init], atol=1e-6, rtol=0)
    np.testing.assert_allclose(result.variables["rate"], 7)
    zero = run(make_job(), Settings(chains=1, init=0, backend=backend, **STILL))
    np.testing.assert_allclose(zero.variables["b"], 0, atol=1e-6)


def test_one_chain_that_cannot_start_is_an_error(make_job, backend):
    settings = Settings(chains=2, iter=100, init=[{"rate": [1]}, {"rate": [-1]}], backend=backend)
    with pytest.raises(SamplingError, match=r"(?s)starting point.*(rate|-1).*init="):
        run(make_job(), settings)


def test_stans_reasons_are_passed_on(make_job, backend):
    with pytest.raises(SamplingError, match="starting point"):
        run(make_job({"noise": 0.0}), Settings(backend=backend))
    with pytest.raises(SamplingError, match="noise"):
        run(make_job({"noise": -1.0}), Settings(backend=backend))
    with pytest.raises(CompileError, match="line 2"):
        prepare(replace(make_job(), code="model {\n real x = ; }"), Settings(backend=backend))
    with pytest.raises(ArgumentError, match="Did you mean 'rate'"):
        run(make_job(), Settings(init={"rat": [1]}, backend=backend))


def test_a_program_without_a_parameters_block(make_job):
    job = replace(make_job(keep=("x",)), code="generated quantities { real x = 2; }")
    result = run(job, Settings(iter=10, warmup=5, backend="stanli"))
    assert result.info.algorithm == "fixed_param"
    np.testing.assert_array_equal(result.variables["x"], np.full((4, 5), 2))


def test_a_program_whose_parameters_are_all_empty(make_job, backend):
    job = make_job(NOTHING | {"ceiling": 3.5}, keep=("limit", "random", "b"))
    result = run(job, Settings(iter=400, chains=2, seed=1, backend=backend))
    assert (result.info.algorithm, result.info.warmup) == ("fixed_param", 0)
    np.testing.assert_array_equal(result.variables["limit"], np.full((2, 200), 3.5))
    assert result.variables["random"].std() == pytest.approx(1, abs=0.15)


@pytest.mark.cmdstan
def test_awkward_folders_work_and_are_left_clean(make_job, tmp_path, monkeypatch):
    folder = tmp_path / "é a,b=c.d"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("STAN_NUM_THREADS", "3")
    assert run(make_job(), Settings(iter=200, seed=1)).variables["b"].shape == (4, 100, 2)
    assert not list(folder.iterdir())


@pytest.mark.cmdstan
@pytest.mark.parametrize("algorithm", ["laplace", "pathfinder", "meanfield", "fullrank"])
def test_approximations(make_job, algorithm):
    job = make_job({"S": 0, "R": 0, "centre": np.empty((0, 3))})
    result = run(job, Settings(algorithm=algorithm, seed=1))
    assert (result.info.algorithm, result.info.chains, result.info.draws) == (algorithm, 1, 4000)
    mean, covariance = exact(job)
    b = result.variables["b"][0]
    np.testing.assert_allclose(b.mean(0), mean, atol=0.15)
    if algorithm == "meanfield":  # It cannot hold the correlation, and k says so.
        assert result.info.pareto_k > 0.5
    else:
        np.testing.assert_allclose(b.std(0), np.sqrt(np.diag(covariance)), rtol=0.2)
        assert result.info.pareto_k < 0.5


@pytest.mark.cmdstan
def test_laplace_refuses_a_ridge(make_job):
    with pytest.raises(SamplingError, match="no Laplace approximation"):
        run(make_job({"X": np.ones((30, 2))}), Settings(algorithm="laplace", seed=1))


@pytest.mark.cmdstan
def test_generated_quantities_at_full_precision(make_job):
    job, rng = make_job(), np.random.default_rng(1)
    draws = {"m": rng.normal(size=(5, 2, 3)), "b": np.zeros((5, 2)), "rate": np.ones((5, 1))}
    first, again = (generate(job.code, job.data, draws, 3, "cmdstanpy") for _ in range(2))
    np.testing.assert_array_equal(first["twice"], 2 * draws["m"])
    np.testing.assert_array_equal(first["random"], again["random"])
    with pytest.raises(SamplingError):
        generate(job.code, job.data, draws | {"rate": -draws["rate"]}, 3, "cmdstanpy")
    with pytest.raises(ArgumentError, match="stanli"):
        generate(job.code, job.data, draws, 3, "stanli")
