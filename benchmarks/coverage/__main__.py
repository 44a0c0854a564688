"""Coverage of 95% intervals: python -m benchmarks.coverage [replications] [backend] [topic ...].

Each topic is a module of this package with a list of `STUDIES`. A run of all topics rewrites the manual's table.
"""

import importlib
import pkgutil
import sys
import warnings
import zlib
from functools import partial

import loky
import numpy as np
import pandas as pd
from scipy import stats
from tqdm import tqdm

import stanreg
from benchmarks import coverage, pages
from benchmarks.coverage.study import Study

NOMINAL = 0.95
#: The chance that intervals which cover as they claim fail anywhere.
LEVEL = 0.01


def all_topics() -> list[str]:
    names = [module.name for module in pkgutil.iter_modules(coverage.__path__)]
    return [name for name in names if name not in ("study", "__main__")]


def replicate(study: Study, backend: str, number: int) -> dict[str, bool]:
    """Whether each of the study's intervals covers its truth, in one simulated data set."""
    warnings.simplefilter("ignore", stanreg.StanregWarning)
    rng = np.random.default_rng([zlib.crc32(study.name.encode()), number])
    brm = partial(stanreg.brm, backend=backend, chains=2, cores=1, seed=number + 1, silent=True)
    return {name: interval.covers for name, interval in study.replicate(rng, brm).items()}


def count_covered(study: Study, count: int, backend: str) -> pd.Series:
    """For each of the study's intervals, the number of replications in which it covers."""
    outcomes = loky.get_reusable_executor().map(partial(replicate, study, backend), range(count))
    return pd.DataFrame(tqdm(outcomes, study.name, count, disable=None)).sum()


def main(count: int = 100, backend: str = "cmdstanpy", *topics: str) -> int:
    modules = [importlib.import_module(f"benchmarks.coverage.{topic}") for topic in topics or all_topics()]
    studies = [study for module in modules for study in module.STUDIES]
    covered = pd.concat({study.name: count_covered(study, count, backend) for study in studies})
    fewest = int(stats.binom.ppf(LEVEL / len(covered), count, NOMINAL))
    rows = []
    for (study, interval), hits in covered.items():
        rows.append([study, interval, hits if hits >= fewest else f"**{hits}, too few**"])
    table = pages.table(["Simulation", "Interval", f"Covers, of {count}"], rows)
    report = f"{table}\n\nOn `{backend}`. Fewer than {fewest} is a failure."
    if topics:
        print(report)
    else:
        pages.publish("validation.md", "coverage", report)
    return int(covered.min() < fewest)


if __name__ == "__main__":
    sys.exit(main(*(int(word) if word.isdigit() else word for word in sys.argv[1:])))
