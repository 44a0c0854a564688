"""Installing and running the other packages, in an environment of their own. Linux only."""

import asyncio
import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import platformdirs
import rattler

HERE = Path(__file__).parent
HOME = platformdirs.user_cache_path("stanreg-benchmarks")
PREFIX = HOME / "peers"
CORES = len(os.sched_getaffinity(0))
CONDA = [
    *(
        "r-brms",
        "r-cmdstanr",
        "r-rstanarm",
        "r-bayesm",
        "r-marginaleffects",
        "r-bayestestr",
        "r-modelsummary",
        "r-dharma",
        "r-performance",
        "r-metafor",
    ),
    *("r-jsonlite", "r-splines2", "r-collapse", "r-bh", "r-ggfortify", "python=3.12", "pip"),
]
PIP = ["bambi", "nutpie", "numpyro"]
SCRIPTS = {
    "brms": "fit.R",
    "rstanarm": "fit.R",
    "bayesm": "fit_bayesm.R",
    "Bambi": "fit_bambi.py",
    "NumPyro": "fit_numpyro.py",
}


def install() -> None:
    done, wanted = PREFIX / "installed", " ".join(CONDA + PIP)
    if done.exists() and done.read_text() == wanted:
        return
    print(f"Installing the peers into {PREFIX}", flush=True)

    async def fetch() -> None:
        records = await rattler.solve(
            ["conda-forge"], CONDA, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, target_prefix=PREFIX, show_progress=False)

    asyncio.run(fetch())
    subprocess.run([PREFIX / "bin/python", "-m", "pip", "install", "--quiet", *PIP], check=True)
    with (PREFIX / "bin/cmdstan/make/local").open("a") as settings:
        settings.write("\nPRECOMPILED_HEADERS=true\n")
    done.write_text(wanted)


def environment() -> dict[str, str]:
    return os.environ | {
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CMDSTAN": str(PREFIX / "bin/cmdstan"),
        "CXX": str(next((PREFIX / "bin").glob("*-conda-*-c++"))),
        "OPENBLAS_NUM_THREADS": "1",  # The chains already fill the cores.
    }


def answers(
    script: str, job: dict, tables: dict[str, pd.DataFrame], limit: float | None = None
) -> Iterator[dict]:
    """What a script prints as `@ JSON`, line by line. It runs in a folder with job.json and each table's CSV.

    A script prints `@ {}` as it starts a timed run. If `limit` seconds then pass with no answer, it is ended
    with a TimeoutError.
    """
    install()
    (HOME / "programs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Path(folder, "errors").open("w+") as errors:
        Path(folder, "job.json").write_text(
            json.dumps({"cores": CORES, "programs": str(HOME / "programs")} | job)
        )
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        child = subprocess.Popen(
            [PREFIX / "bin" / ("Rscript" if script.endswith(".R") else "python"), HERE / script],
            cwd=folder,
            env=environment() | {"TMPDIR": folder, "PEERS": str(HERE)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            process_group=0,
        )

        def end() -> None:
            ended.set()
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

        ended, timer = threading.Event(), threading.Timer(0, end)
        try:
            for line in child.stdout:
                if not line.startswith("@ "):
                    continue
                timer.cancel()
                if answer := json.loads(line[2:]):
                    yield answer
                elif limit:
                    timer = threading.Timer(limit, end)
                    timer.start()
            if child.wait() and ended.is_set():
                raise TimeoutError
            if child.returncode:
                errors.seek(0)
                raise RuntimeError(f"{script} ended with {child.returncode}:\n{errors.read()[-1500:]}")
        finally:
            timer.cancel()
            end()


def fit(peer: str, workload, data: pd.DataFrame, limit: float | None = None, **job) -> Iterator[dict]:
    """A peer's answers: the seconds of its first call, which compiles, and then a run for each of `seeds`.

    `first` and `settings` hold the chains, warm-up and draws of those calls, where they are not the peer's own.
    """
    job = {"seeds": [], "first": {"chains": 1, "warmup": 5, "draws": 5}, "settings": {}} | job
    job |= {key: getattr(workload, key) for key in ("formulas", "priors", "nl", "multivariate")}
    job |= {"peer": peer, "family": workload.r_family or str(workload.family), "data2": list(workload.data2)}
    return answers(SCRIPTS[peer], job, {"data": data, **workload.data2}, limit)


def methods(fits: dict, models: dict[str, dict], calls: list[dict]) -> Iterator[dict]:
    """The seconds of each R call on brms's copy of a fit, with the same data and draws.

    `models` gives each of the named `fits` its `formula` and `family`, and says whether it is `compiled`. A call has
    a `name`, a `fit`, `code`, and perhaps a `limit` in seconds.
    """
    with tempfile.TemporaryDirectory() as folder:
        described = {}
        for name, fit in fits.items():
            # As text, the draws of many groups would take longer to pass than the calls take to run.
            draws = fit.as_draws_df()
            path = Path(folder, name)
            draws.to_numpy(float).tofile(path)
            described[name] = models[name] | {"draws": str(path), "columns": list(draws)}
        tables = {name: fit.data for name, fit in fits.items()}
        yield from answers("methods.R", {"models": described, "calls": calls}, tables)
