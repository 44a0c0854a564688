"""Time stanreg beside its peers, and write the tables of docs/performance.md.

python -m benchmarks.run [headline] [terms] [untuned] [waits] [features] [batch]
"""

import os
import re
import statistics
import subprocess
import sys
import time
import warnings

import stanreg
from benchmarks import features, pages, peers, waits
from benchmarks.workloads import SUITES, Workload

SEEDS = (1, 2, 3)
#: A package gets no further seed once it has spent this many seconds on a workload.
PATIENCE = 8
WATCHED = re.compile(r"(b|bcs|bs|bsp|sd|cor|sds|sdgp|lscale|rescor|sigma)_|sigma$|ar\[")


def ours(workload: Workload, data) -> list[dict]:
    arguments, runs = workload.arguments(data), []
    stanreg.brm(**arguments, chains=1, iter=20, silent=True)  # Compiles.
    for seed in SEEDS:
        if sum(run["seconds"] for run in runs) > PATIENCE:
            break
        began = time.perf_counter()
        fit = stanreg.brm(**arguments, seed=seed, silent=True)
        seconds = time.perf_counter() - began
        ess = fit.summarise_draws(list(filter(WATCHED.match, fit.variables())))["ess_bulk"].min()
        runs.append({"seconds": seconds, "ess": ess, "divergences": int(fit.stats["divergent__"].sum())})
    return runs


def compare(suite: str) -> None:
    names = [
        name for name in ("brms", "bambi", "rstanarm") if any(name in one.peers for one in SUITES[suite])
    ]
    rows = []
    for workload in SUITES[suite]:
        data = workload.data()
        runs = {"stanreg": ours(workload, data)}
        runs |= {name: peers.run(name, workload, data, SEEDS, PATIENCE)["runs"] for name in workload.peers}
        rates = {
            name: statistics.median(run["ess"] / run["seconds"] for run in own) for name, own in runs.items()
        }
        ratio = rates["stanreg"] / max(rates[name] for name in workload.peers)
        seconds, divergences = (
            [summary(run[key] for run in runs[name]) for name in ("stanreg", "brms")]
            for key, summary in (("seconds", statistics.median), ("divergences", statistics.mean))
        )
        rows.append(
            [
                f"`{workload.name}`",
                *(f"{rates[name]:,.0f}" if name in rates else "" for name in ("stanreg", *names)),
                f"**{ratio:.1f}×**",
                f"{workload.target}×" + ("" if ratio >= workload.target else " (missed)"),
                "{:.2f} / {:.1f}".format(*seconds),
                "{:.1f} / {:.1f}".format(*divergences),
            ]
        )
        print(*rows[-1], flush=True)
    header = [
        "Workload",
        "stanreg",
        *names,
        "Ratio",
        "Target",
        "Seconds, ours / brms",
        "Divergences, ours / brms",
    ]
    pages.publish("performance.md", suite, pages.table(header, rows))


def batch() -> None:
    script = os.path.join(os.path.dirname(__file__), "batch.py")
    output = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, text=True, check=True).stdout
    pages.publish("performance.md", "batch", "\n".join(f"- {line}" for line in output.splitlines()))


def main() -> None:
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    others = {"waits": waits.measure, "features": features.measure, "batch": batch}
    for name in sys.argv[1:] or [*SUITES, *others]:
        if name in (*SUITES, "waits"):
            peers.install()
        compare(name) if name in SUITES else others[name]()


if __name__ == "__main__":
    main()
