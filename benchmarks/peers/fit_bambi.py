"""Time Bambi with nutpie on one workload."""

import time

import arviz
import bambi
import nutpie
import pandas as pd
from job import data, job, time_runs

formula = job["formulas"][0].replace("||", "|")  # Its effects are never correlated.
if job["family"] in ("categorical", "cumulative"):
    response = formula.split()[0]
    data[response] = pd.Categorical(data[response], ordered=job["family"] == "cumulative")
family = {"negbinomial": "negativebinomial"}.get(job["family"], job["family"])

# Compiling is left out of every package's time, so later calls get the first call's compiled model.
compiled, compile_model = [], nutpie.compile_pymc_model


def compile_once(*args, **kwargs):
    if not compiled:
        compiled.append(compile_model(*args, **kwargs))
    return compiled[0]


def fit(seed, chains=4, draws=1000, warmup=None):
    short = {} if warmup is None else {"tune": warmup, "discard_tuned_samples": False}
    began = time.perf_counter()
    result = bambi.Model(formula, data, family=family).fit(
        inference_method="nutpie",
        chains=chains,
        draws=draws,
        random_seed=seed,
        cores=job["cores"],
        progressbar=False,
        **short,
    )
    seconds = time.perf_counter() - began
    if short:  # A short run is mostly warm-up, so only the kept draws' share of the time counts.
        kept = float(result["sample_stats"]["n_steps"].sum())
        seconds *= kept / (kept + float(result["warmup_sample_stats"]["n_steps"].sum()))
    names = [name for name in result.posterior.data_vars if "|" not in name or name.endswith("_sigma")]
    ess = arviz.ess(result, var_names=names)
    least = min(float(ess[name].min()) for name in names)
    rhat = None
    if chains > 1:  # R-hat needs two chains, and the call that compiles has one.
        rhats = arviz.rhat(result, var_names=names)
        rhat = max(float(rhats[name].max()) for name in names)
    divergences = int(result.sample_stats["diverging"].sum())
    return {"seconds": seconds, "ess": least, "rhat": rhat, "divergences": divergences}


nutpie.compile_pymc_model = compile_once
time_runs(fit)
