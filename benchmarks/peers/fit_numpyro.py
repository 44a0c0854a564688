"""Time a hand-written NumPyro mixed logit, perhaps in willingness-to-pay space, in its default single precision."""

import time

import arviz
import jax
import numpy as np
import numpyro
from job import data, job, time_runs
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

numpyro.set_host_device_count(job["cores"])
IN_MONEY = "price=" in job["family"]
# In willingness-to-pay space the price comes last.
X = data[["time", "change", "comfort", "price"]] if IN_MONEY else data.filter(regex="^x")
alternatives = data["alternative"].nunique()
X = X.to_numpy(float).reshape(-1, alternatives, X.shape[1])
chosen = data["y"].to_numpy().reshape(-1, alternatives).argmax(axis=1)
person = data["person"][::alternatives].factorize()[0]
task = data[::alternatives].groupby("person").cumcount().to_numpy()
# Differences from the chosen alternative, as attributes x alternatives x tasks x people, which XLA runs fastest.
# A task that someone did not have is all zeros, which adds a constant.
gaps = np.zeros((X.shape[2], alternatives, task.max() + 1, person.max() + 1), np.float32)
gaps[:, :, task, person] = (X - np.take_along_axis(X, chosen[:, None, None], 1)).T
spreads = np.sqrt(X.var(axis=1).mean(axis=0))

compiling = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: compiling.append(seconds if "/compile/" in event else 0)
)


def model():
    count, people = len(gaps), gaps.shape[-1]
    centres = distributions.Normal(0, 10).expand([count])
    scales = distributions.HalfNormal(2.5).expand([count])
    if IN_MONEY:  # Normal priors of the widths of stanreg's. The last taste is the log of the price's weight.
        money = spreads[-1] / spreads[:-1]
        centres = distributions.Normal(0, np.append(5 * money, 2.5))
        scales = distributions.HalfNormal(np.append(2.5 * money, 1))
    b = numpyro.sample("b", centres)
    sd = numpyro.sample("sd", scales)
    L = numpyro.sample("L", distributions.LKJCholesky(count))
    z = numpyro.sample("z", distributions.Normal().expand([people, count]))
    tastes = b + z @ L.T * sd
    if IN_MONEY:
        tastes = jax.numpy.exp(tastes[:, -1:]) * tastes.at[:, -1].set(-1)
    if alternatives == 2:  # One of the two gaps is zero.
        utility = sum(gaps[k].sum(axis=0) * tastes[:, k] for k in range(count))
        numpyro.factor("y", -jax.nn.softplus(utility).sum())
    else:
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
    # R-hat needs two chains, and the call that compiles has one.
    rhat = max(float(arviz.rhat(one)) for one in np.moveaxis(watched, 2, 0)) if chains > 1 else None
    divergences = int(mcmc.get_extra_fields()["diverging"].sum())
    return {"seconds": seconds, "ess": least, "rhat": rhat, "divergences": divergences}


time_runs(fit)
