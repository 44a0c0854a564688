"""Effective draws a second, beside the peers."""

import math
import re
import statistics
import time

import stanreg
from benchmarks import peers
from benchmarks.record import Record, cell
from benchmarks.workloads import REAL_SUITES, SUITES, Workload
from stanreg.engine.job import Settings
from stanreg.engine.run import prepare
from stanreg.inference.sampling import prepared

SEEDS = (1, 2, 3)
#: On real data stanreg runs all of these, however long they take.
REAL_SEEDS = (1, 2, 3, 4, 5)
#: A package gets no further seed once it has spent this many seconds on a workload.
PATIENCE = 5
DRAWS = 4000
#: A peer's run is never cut off before the first of these seconds, and always at the second.
SHORTEST, LONGEST = 10, 300
#: Above this R-hat a peer's chains have not mixed, and their ESS says nothing about speed.
MIXED = 1.1
WATCHED = (
    r"^(b|bcs|bs|bsp|sd|df|cor|sds|sdgp|lscale|rescor|errcor|sigma|meanme|sdme)_"
    r"|^(sigma\d*|theta\d+|sdcar|rhocar|car|ndt)$|^(ar|ma|sbhaz)\["
)
TINY = {"chains": 2, "warmup": 10, "draws": 10}
TRIAL = {"chains": 2, "iter": 20, "control": {"max_treedepth": 3}}


def compile_program(workload: Workload) -> None:
    settings = Settings(silent=True)
    prepare(prepared(stanreg.Model(**workload.arguments(workload.data())), settings).job, settings)


def compile_in_brms(workload: Workload) -> None:
    list(peers.fit("brms", workload, workload.data()))


def fit_once(arguments: dict, seed: int) -> dict:
    began = time.perf_counter()
    fit = stanreg.brm(**arguments, seed=seed, silent=True)
    seconds = time.perf_counter() - began
    watched = fit.summarise_draws([name for name in fit.variables() if re.match(WATCHED, name)])
    return {
        "seconds": seconds,
        "ess": float(watched["ess_bulk"].min()),
        "divergences": int(fit.stats["divergent__"].sum()),
        "rhat": float(watched["rhat"].max()),
    }


def summarised(runs: list[dict]) -> dict:
    return {
        "rate": statistics.median(run["ess"] / run["seconds"] for run in runs),
        "seconds": statistics.median(run["seconds"] for run in runs),
        "divergences": statistics.mean(run["divergences"] for run in runs),
        "rhat": statistics.median(run["rhat"] for run in runs),
        "runs": runs,
    }


def ours(workload: Workload, data, real: bool, trial: bool) -> dict:
    arguments = workload.arguments(data)
    if trial:
        return summarised([fit_once(arguments | TRIAL, 1)])
    runs: list[dict] = []
    for seed in REAL_SEEDS if real else SEEDS:
        if real or sum(run["seconds"] for run in runs) <= PATIENCE:
            runs.append(fit_once(arguments, seed))
    return summarised(runs)


def theirs(peer: str, workload: Workload, data, limit: float | None, real: bool, trial: bool) -> dict:
    """A peer's figures. If its first run is cut off, `rate` is the most that it could have reached."""
    # On real data R's packages take minutes. Two chains, one on each core, give the same rate in half of that.
    settings = {"chains": 2} if real and peer != "Bambi" else workload.shorter
    job = {"seeds": SEEDS[:1], "settings": TINY} if trial else {"seeds": SEEDS, "settings": settings}
    limit = limit and limit / (2 if settings == {"chains": 2} else 1)
    runs = []
    try:
        for answer in peers.fit(peer, workload, data, limit, patience=PATIENCE, watched=WATCHED, **job):
            if "ess" in answer:
                runs.append(answer)
    except TimeoutError:
        if not runs:
            return {"rate": settings.get("chains", 4) * settings.get("draws", 1000) / limit, "cut": True}
    return summarised(runs)


def mixed(result: dict) -> bool:
    """A run that was cut off has no R-hat, and gets the benefit of the doubt."""
    return result.get("rhat", 1) <= MIXED


def measure(suite: str, workload: Workload, record: Record) -> None:
    data, best, real = workload.data(), 0.0, suite in REAL_SUITES
    record.measure(suite, workload.name, "stanreg", ours, workload, data, real, record.trial)
    for peer in workload.peers if record.peers else ():
        limit = min(max(math.floor(DRAWS / best) + 1, SHORTEST), LONGEST) if best else LONGEST
        limit = None if record.trial or (real and peer == "brms") else limit
        result = record.measure(
            suite, workload.name, peer, theirs, peer, workload, data, limit, real, record.trial
        )
        if "runs" in result and mixed(result):
            best = max(best, result["rate"])


def rate_cell(result: dict | None) -> str:
    if result and not mixed(result):
        return f"R-hat {result['rhat']:.2f}"
    shown = cell(result, "rate", ",.0f" if result and result.get("rate", 0) >= 10 else ".2g")
    return f"under {shown}" if result and "cut" in result else shown


def ratio_of(results: dict[str, dict]) -> tuple[float | None, str]:
    """Our rate over the best peer's, if that means something, and what the table shows."""
    others = [one for package, one in results.items() if package != "stanreg" and "rate" in one]
    if not others or "rate" not in results["stanreg"]:
        return None, ""
    best = max(others, key=lambda one: one["rate"])
    if not mixed(results["stanreg"]):
        return None, "stanreg did not mix"
    if not mixed(best):
        return None, "peer did not mix"
    ratio = results["stanreg"]["rate"] / best["rate"]
    return ratio, f"**{'over ' * ('cut' in best)}{ratio:.1f}×**"


def publish(suite: str, record: Record) -> None:
    saved, workloads = record.load(suite), SUITES[suite]
    packages = ["stanreg", *(peer for peer in peers.SCRIPTS if any(peer in one.peers for one in workloads))]
    rows, ratios = [], {}
    for workload in workloads:
        results = {"stanreg": {}} | saved.get(workload.name, {})
        ratio, shown = ratio_of(results)
        if ratio is not None:
            ratios[workload.name] = ratio
        row = [f"`{workload.name}`", *(rate_cell(results.get(package)) for package in packages), shown]
        for key, form in (("seconds", ".2f"), ("divergences", ".1f")):
            row.append(
                " / ".join(
                    cell(results[one], key, form) or "–" for one in ("stanreg", "brms") if one in results
                )
            )
        if suite in REAL_SUITES:
            row.append(
                f"{max(run['rhat'] for run in runs):.3f}" if (runs := results["stanreg"].get("runs")) else ""
            )
        rows.append(row if workload.name in saved else [row[0], "not run", *[""] * (len(row) - 2)])
    versus = ", ours / brms" * ("brms" in packages)
    header = ["Workload", *packages, "Ratio", f"Seconds{versus}", f"Divergences{versus}"]
    notes = []
    if suite in REAL_SUITES:
        header.append("Our largest R-hat")
        if ratios:
            worst = min(ratios, key=ratios.get)
            notes = [
                f"The geometric mean of {len(ratios)} ratios is **{statistics.geometric_mean(ratios.values()):.1f}×**,",
                f"and the worst is **{ratios[worst]:.1f}×**, on `{worst}`.",
            ]
    record.publish(suite, header, rows, notes)
