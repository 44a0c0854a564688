"""Installing and running brms, rstanarm and Bambi, in an environment of their own. Linux only."""

import asyncio
import json
import os
import subprocess
import tempfile
from pathlib import Path

import platformdirs
import rattler

HERE = Path(__file__).parent
HOME = platformdirs.user_cache_path("stanreg-benchmarks")
PREFIX = HOME / "peers"
CORES = len(os.sched_getaffinity(0))


def install() -> None:
    if (done := PREFIX / "installed").exists():
        return
    print(f"Installing the peers into {PREFIX}", flush=True)

    async def fetch() -> None:
        wanted = ["r-brms", "r-cmdstanr", "r-rstanarm", "r-jsonlite", "r-splines2", "python=3.12", "pip"]
        records = await rattler.solve(
            ["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, target_prefix=PREFIX, show_progress=False)

    asyncio.run(fetch())
    subprocess.run([PREFIX / "bin/python", "-m", "pip", "install", "--quiet", "bambi", "nutpie"], check=True)
    with (PREFIX / "bin/cmdstan/make/local").open("a") as settings:
        settings.write("\nPRECOMPILED_HEADERS=true\n")
    done.touch()


def run(
    peer: str,
    workload,
    data,
    seeds,
    patience: float,
    after: bool = False,
    fresh: bool = False,
    whole: bool = False,
) -> dict:
    """A peer's timings. `after` adds `loo` and `fitted`; `fresh` makes brms compile anew.

    The first call, which compiles, is a tiny run unless `whole`.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS")}
    environment |= {
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CMDSTAN": str(PREFIX / "bin/cmdstan"),
        "CXX": str(next((PREFIX / "bin").glob("*-conda-*-c++"))),
        "OPENBLAS_NUM_THREADS": "1",  # The chains already fill the cores.
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        programs = folder if fresh else HOME / "programs"
        programs.mkdir(exist_ok=True)
        data.to_csv(folder / "data.csv", index=False)
        job = {key: getattr(workload, key) for key in ("formulas", "family", "priors", "nl")}
        job |= {
            "peer": peer,
            "seeds": list(seeds),
            "patience": patience,
            "after": after,
            "whole": whole,
            "cores": CORES,
        }
        job |= {
            "data": str(folder / "data.csv"),
            "output": str(folder / "answer.json"),
            "programs": str(programs),
        }
        (folder / "job.json").write_text(json.dumps(job))
        program, script = ("python", "fit_bambi.py") if peer == "bambi" else ("Rscript", "fit.R")
        command = [PREFIX / "bin" / program, HERE / script, folder / "job.json"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"{peer} failed on {workload.name}:\n{result.stderr[-2000:]}")
        return json.loads((folder / "answer.json").read_text())
