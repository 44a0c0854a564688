"""Time a hand-written NumPyro mixed logit on the conjoint workload, in its default single precision."""

import time

import arviz
import jax
import numpy as np
import numpyro
from job import data, job, time_runs
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

numpyro.set_host_device_count(job["cores"])
shape = (data["person"].nunique(), -1, data["alternative"].nunique())
chosen = data["y"].to_numpy().reshape(shape).argmax(axis=2)
X = data.filter(regex="^x").to_numpy()
X = X.reshape(*chosen.shape, shape[2], -1)
# Differences from the chosen alternative, as attributes x alternatives x tasks x people, which XLA runs fastest.
gaps = np.ascontiguousarray((X - np.take_along_axis(X, chosen[..., None, None], 2)).T, np.float32)

compiling = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: compiling.append(seconds if "/compile/" in event else 0)
)


def model():
    people, count = X.shape[0], X.shape[-1]
    b = numpyro.sample("b", distributions.Normal(0, 10).expand([count]))
    sd = numpyro.sample("sd", distributions.HalfNormal(2.5).expand([count]))
    L = numpyro.sample("L", distributions.LKJCholesky(count))
    z = numpyro.sample("z", distributions.Normal().expand([people, count]))
    tastes = b + z @ L.T * sd
    utilities = sum(gaps[k] * tastes[:, k] for k in range(count))
    numpyro.factor("y", -jax.nn.logsumexp(utilities, axis=0).sum())


def fit(seed, chains=4, warmup=1000, draws=1000):
    compiling.clear()
    began = time.perf_counter()
    mcmc = MCMC(NUTS(model), num_warmup=warmup, num_samples=draws, num_chains=chains, progress_bar=False)
    mcmc.run(jax.random.PRNGKey(seed))
    posterior = jax.block_until_ready(mcmc.get_samples(group_by_chain=True))
    seconds = time.perf_counter() - began - sum(compiling)
    cor = (posterior["L"] @ posterior["L"].swapaxes(2, 3))[:, :, *np.tril_indices(len(gaps), -1)]
    watched = np.concatenate([posterior["b"], posterior["sd"], cor], axis=2)
    least = min(float(arviz.ess(one)) for one in np.moveaxis(watched, 2, 0))
    return {"seconds": seconds, "ess": least, "divergences": int(mcmc.get_extra_fields()["diverging"].sum())}


time_runs(fit)
