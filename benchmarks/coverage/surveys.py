"""A clustered survey whose chance of selection depends on the response, and a meta-analysis."""

import numpy as np
import pandas as pd

from benchmarks.coverage.study import Interval, Study, from_row

CLUSTERS = 80
CLUSTER_SIZE = 16
SLOPE = 0.5
STUDIES_POOLED = 20
BETWEEN_STUDIES = 0.3
SAMPLING_ERROR = 0.2


def survey(rng, brm) -> dict[str, Interval]:
    cluster = np.arange(CLUSTERS).repeat(CLUSTER_SIZE)
    x = rng.normal(size=CLUSTERS)[cluster]
    y = SLOPE * x + 0.5 * rng.normal(size=CLUSTERS)[cluster] + rng.normal(size=len(cluster))
    chance = np.where(y > 0, 0.8, 0.25)
    people = pd.DataFrame({"y": y, "x": x, "town": cluster, "w": 1 / chance})
    fit = brm(
        "y | weights(w, survey = TRUE, cluster = town) ~ x", people[rng.random(len(y)) < chance], "gaussian"
    )
    table = fit.fixef()
    truths = {"Intercept": 0.0, "x": SLOPE}
    return {name: Interval(*table.loc[name, ["Q2.5", "Q97.5"]], truth) for name, truth in truths.items()}


def meta_analysis(rng, brm) -> dict[str, Interval]:
    total_variance = BETWEEN_STUDIES**2 + SAMPLING_ERROR**2
    data = pd.DataFrame(
        {"y": rng.normal(0, np.sqrt(total_variance), STUDIES_POOLED), "error": SAMPLING_ERROR}
    )
    fit = brm("y | se(error) ~ 1 + (1 | study)", data.assign(study=data.index), "gaussian")
    return {"I²": from_row(fit.icc().iloc[0], BETWEEN_STUDIES**2 / total_variance)}


STUDIES = [Study("Informative, clustered survey", survey), Study("Meta-analysis", meta_analysis)]
