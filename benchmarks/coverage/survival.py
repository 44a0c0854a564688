"""Cox models under a baseline that no few splines can follow: a burst of early events, a lull, and a late rise."""

import numpy as np
import pandas as pd
from scipy import integrate

from benchmarks.coverage.study import Interval, Study, from_row

DAYS = np.linspace(0, 1500, 150_001)
HAZARD = 0.025 * np.exp(-DAYS / 10) + 0.0001 + 0.0012 * (DAYS > 700)
CUMULATIVE = integrate.cumulative_trapezoid(HAZARD, DAYS, initial=0)
LOG_RATIO = -0.5
ROWS = 300
ARMS = pd.DataFrame({"treated": [0, 1]})


def survival(risk: float) -> np.ndarray:
    return np.exp(-risk * CUMULATIVE)


def restricted_mean(risk: float, end: float) -> float:
    within = end >= DAYS
    return float(integrate.trapezoid(survival(risk)[within], DAYS[within]))


def log_ratio(fit) -> Interval:
    row = fit.fixef().loc["treated"]
    return Interval(row["Q2.5"], row["Q97.5"], LOG_RATIO)


def trial(rng, brm) -> dict[str, Interval]:
    treated = rng.integers(2, size=ROWS)
    event = np.interp(rng.exponential(size=ROWS) / np.exp(LOG_RATIO * treated), CUMULATIVE, DAYS)
    followed = rng.uniform(500, 1400, ROWS)
    data = pd.DataFrame(
        {"days": np.minimum(event, followed), "censored": event > followed, "treated": treated}
    )
    fit = brm("days | cens(censored) ~ treated", data, "cox")

    intervals = {"Hazard ratio": log_ratio(fit)}
    for day in (7, 30, 600, 1000):
        row = fit.survival_curves(ARMS.head(1), times=day).iloc[0]
        intervals[f"Survival at day {day}"] = from_row(row, np.interp(day, DAYS, survival(1)))
    row = fit.survival_curves(ARMS.head(1), times=365, type="rmst").iloc[0]
    intervals["Restricted mean to a year"] = from_row(row, restricted_mean(1, 365))
    row = fit.comparisons(ARMS.head(1), variables="treated").iloc[0]
    end = data["days"].max()
    gain = restricted_mean(np.exp(LOG_RATIO), end) - restricted_mean(1, end)
    intervals["Gain in the restricted mean"] = from_row(row, gain)
    return intervals


def waiting_list(rng, brm) -> dict[str, Interval]:
    """Treatment starts during the burst or after it, so a baseline that is too stiff biases its coefficient."""
    start = rng.exponential(30, ROWS).clip(max=400)
    before = np.interp(start, DAYS, CUMULATIVE)
    reached = rng.exponential(size=ROWS)
    reached = np.where(reached < before, reached, before + (reached - before) / np.exp(LOG_RATIO))
    event = np.interp(reached, CUMULATIVE, DAYS)
    followed = rng.uniform(500, 1400, ROWS)
    waiting = {"entry": 0.0, "days": np.minimum(event, start), "censored": event > start, "treated": 0}
    after = {"entry": start, "days": np.minimum(event, followed), "censored": event > followed, "treated": 1}
    data = pd.concat([pd.DataFrame(waiting), pd.DataFrame(after)[event > start]], ignore_index=True)
    return {
        "Hazard ratio": log_ratio(brm("days | cens(censored) + trunc(lb = entry) ~ treated", data, "cox"))
    }


STUDIES = [
    Study("Cox, a burst of early events", trial),
    Study("Cox, a treatment that starts later", waiting_list),
]
