"""CmdStan's approximations to the posterior, each as one chain with its Pareto k."""

from dataclasses import replace

import numpy as np

from stanreg.core.errors import SamplingError
from stanreg.engine.cmdstan_backend import CmdStan
from stanreg.engine.job import Job, Run, Settings
from stanreg.engine.output import smoothed_weights, to_run
from stanreg.engine.warmup import find_laplace, starts

_PATHS = 4


def approximate(backend: CmdStan, job: Job, settings: Settings, seed: int) -> Run:
    """As many draws as the chains of a sampling run would keep in all."""
    draws, start = settings.chains * settings.draws, starts(job, settings)[0]
    if settings.algorithm == "laplace":
        found = find_laplace(backend, job, settings)
        if isinstance(found, str):
            raise SamplingError(f"There is no Laplace approximation: {found}. Use algorithm='sampling'.")
        method = ["laplace", "mode=mode.csv", "jacobian=1", f"draws={draws}"]
        return to_run([backend.call("The Laplace approximation", "draws", method)])
    if settings.algorithm == "pathfinder":
        # Resampled here, because CmdStan does not report k.
        method = ["pathfinder", f"num_paths={_PATHS}", f"num_draws={draws}", "psis_resample=0"]
        table = backend.call("Pathfinder", "draws", method, start)
        weights, shape = smoothed_weights(table.column("lp__") - table.column("lp_approx__"))
        chosen = np.random.default_rng(seed).choice(len(weights), draws, p=weights)
        run = to_run([replace(table, rows=table.rows[chosen])])
        return replace(run, info=replace(run.info, pareto_k=shape))
    # Stan's own tolerance of 0.01 stops ADVI long before it has settled.
    method = ["variational", f"algorithm={settings.algorithm}", "tol_rel_obj=0.001", "grad_samples=10"]
    table = backend.call("Variational inference", "draws", [*method, f"output_samples={draws}"], start)
    return to_run([replace(table, rows=table.rows[1:])])  # The first row is the mean.
