"""Time Bambi with nutpie on one workload: python fit_bambi.py JOB.json. Runs in the peers' environment."""

import json
import sys
import time
from pathlib import Path

import arviz
import bambi
import nutpie
import pandas as pd

job = json.loads(Path(sys.argv[1]).read_text())
data = pd.read_csv(job["data"])
if job["family"] == "categorical":
    data["y"] = data["y"].astype("category")

# Compiling is left out of every package's time, so the clock stops while nutpie compiles.
compiling, compile_model = [], nutpie.compile_pymc_model


def timed_compile(*args, **kwargs):
    began = time.perf_counter()
    compiled = compile_model(*args, **kwargs)
    compiling.append(time.perf_counter() - began)
    return compiled


def fit(**options):
    compiling.clear()
    began = time.perf_counter()
    model = bambi.Model(job["formulas"][0], data, family=job["family"])
    result = model.fit(inference_method="nutpie", cores=job["cores"], progressbar=False, **options)
    return result, time.perf_counter() - began - sum(compiling)


nutpie.compile_pymc_model = timed_compile
fit(chains=1, draws=5, tune=5)
runs = []
for seed in job["seeds"]:
    if sum(run["seconds"] for run in runs) > job["patience"]:
        break
    result, seconds = fit(chains=4, draws=1000, random_seed=seed)
    names = [name for name in result.posterior.data_vars if "|" not in name or name.endswith("_sigma")]
    ess = arviz.ess(result, var_names=names)
    least = min(float(ess[name].min()) for name in names)
    runs.append(
        {"seconds": seconds, "ess": least, "divergences": int(result.sample_stats["diverging"].sum())}
    )
Path(job["output"]).write_text(json.dumps({"version": bambi.__version__, "runs": runs}))
