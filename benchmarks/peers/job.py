"""What every Python peer shares: its job, and how it answers. Runs in the peers' environment."""

import json
from pathlib import Path

import pandas as pd

job = json.loads(Path("job.json").read_text())
data = pd.read_csv("data.csv")


def answer(**values) -> None:
    print(f"\n@ {json.dumps(values)}", flush=True)


def time_runs(fit) -> None:
    """Answer with `fit(seed, **settings)` for each seed: its seconds, ESS, R-hat and divergences."""
    answer(first=fit(1, **job["first"])["seconds"])
    spent = 0
    for seed in job["seeds"]:
        if spent > job["patience"]:
            break
        answer()
        answer(**(run := fit(seed, **job["settings"])))
        spent += run["seconds"]
