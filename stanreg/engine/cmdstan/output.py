"""From CmdStan's output files to a `Run`."""

import hashlib
import math
import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from stanreg.core import diagnostics
from stanreg.core.errors import FileError
from stanreg.engine.data import gather
from stanreg.engine.job import Run, RunInfo


class _Approximation(NamedTuple):
    """The setting that states a method's number of draws, and its columns of log density."""

    draws_setting: str
    target_column: str
    proposal_column: str


_APPROXIMATIONS = {
    "laplace": _Approximation("draws", "log_p__", "log_q__"),
    "variational": _Approximation("output_samples", "log_p__", "log_g__"),
    "pathfinder": _Approximation("num_psis_draws", "lp__", "lp_approx__"),
}
#: Text is parsed 4 MB at a time, so that the columns that are not wanted never fill the memory.
_BLOCK = 1 << 22
#: The chains of one run agree in these.
_SHARED_SETTINGS = ("model", "method", "algorithm", "thin")
#: CmdStan's defaults, for output that does not state them.
_DEFAULT_ADAPT_DELTA = 0.8
_DEFAULT_MAX_TREEDEPTH = 10
#: CmdStan writes 0.8 as 0.80000000000000004.
_SETTING_DECIMALS = 12
#: A fifth of the draws are the tail, and a Pareto distribution is fitted to no fewer than five.
_FEWEST_DRAWS_TO_SMOOTH = 25
#: Log ratios that span less are all alike: the approximation is exact, and there is no tail to fit.
_LEAST_SPREAD = 1e-3
#: It stands for an infinite Pareto k. JSON has no infinity, and any k past 1 means the same.
_HOPELESS_K = 99.0
_SETTING = re.compile(r"#\s*(\w+) = (.*?)(?: \(Default\))?\s*$")


@dataclass(frozen=True)
class Table:
    """A file's settings, column names and rows."""

    config: dict[str, str]
    names: list[str]
    rows: np.ndarray

    def column(self, name: str) -> np.ndarray:
        """The values under one name."""
        return self.rows[:, self.names.index(name)]


def read_table(path: Path, wanted: Collection[str] | None = None) -> Table:
    """Read the algorithm's own columns and those of the `wanted` variables (by default, all)."""
    config: dict[str, str] = {}
    try:
        with path.open("rb") as file:
            while (line := file.readline().decode(errors="replace")).startswith("#"):
                if setting := _SETTING.match(line):
                    config.setdefault(setting[1], setting[2])
            if "stan_version_major" not in config or "method" not in config:
                raise FileError(f"{path} is not CmdStan output: it does not begin with CmdStan's settings.")
            names = line.strip().split(",")
            stems = [name.partition(".")[0] for name in names]
            kept = [wanted is None or stem in wanted or stem.endswith("__") for stem in stems]
            return Table(config, list(compress(names, kept)), _rows(file, kept))
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error


def _rows(file: BinaryIO, kept: list[bool]) -> np.ndarray:
    """The rest of the file, as rows x the columns that are kept."""
    import pyarrow as pa
    from pyarrow import compute

    blocks = [np.empty((0, sum(kept)))]
    with suppress(pa.ArrowInvalid):
        while lines := file.readlines(_BLOCK):
            rows = [line for line in lines if line[:1] not in b"#\r\n"]
            cells = compute.split_pattern(pa.array(rows, pa.large_string()), ",")
            if (np.diff(cells.offsets) != len(kept)).any() or not lines[-1].endswith(b"\n"):
                break
            numbers = compute.ascii_trim_whitespace(cells.flatten().filter(np.tile(kept, len(rows))))
            blocks.append(numbers.cast(pa.float64()).to_numpy().reshape(len(rows), blocks[0].shape[1]))
        else:
            return np.concatenate(blocks)
    raise FileError(
        f"{file.name} is cut short or damaged: a row lacks its {len(kept)} numbers. Run it again."
    )


def read_csv(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> Run:
    """Read CmdStan's output, one file a chain, with all its variables and without saved warm-up."""
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not files:
        raise FileError("No CmdStan output files were given. Check the pattern that lists them.")
    tables = []
    seen: dict[bytes, Path] = {}
    for path in files:
        table = whole_draws(read_table(path), path)
        tables.append(table)
        if difference := _difference(tables[0], table):
            raise FileError(f"{files[0]} and {path} are not chains of one run: {difference}.")
        digest = hashlib.sha256(np.ascontiguousarray(table.rows).data).digest()
        if digest in seen and (seen[digest].samefile(path) or np.ptp(table.rows, axis=0).any()):
            raise FileError(
                f"{seen[digest]} and {path} hold the same draws. List each file once, "
                "and give each chain its own id or seed."
            )
        seen[digest] = path
    return to_run(tables)


def whole_draws(table: Table, path: Path) -> Table:
    """The table with its posterior draws alone, provided that all of them are there."""
    method = table.config["method"]
    if method != "sample" and method not in _APPROXIMATIONS:
        raise FileError(f"{path} is from CmdStan's {method!r} method, which gives no posterior draws.")
    try:
        skipped, expected = _row_counts(table.config)
    except (KeyError, ValueError, ZeroDivisionError):
        raise FileError(f"{path} has lost some of the settings that CmdStan writes at its top.") from None
    present = max(0, len(table.rows) - skipped)
    if present != expected or not expected:
        raise FileError(
            f"{path} holds {present} draws where its settings call for {expected or 'none'}. "
            "Wait for the run to finish, or run it again."
        )
    return replace(table, rows=table.rows[skipped:])


def to_run(tables: Sequence[Table]) -> Run:
    """Join tables of draws as the chains of a run."""
    columns = gather(tables[0].names, [table.rows for table in tables])
    stats = {name: values for name, values in columns.items() if name.endswith("__")}
    variables = {name: values for name, values in columns.items() if name not in stats}
    config = tables[0].config
    method = config["method"]
    info = RunInfo(
        backend="cmdstanpy",
        stan_version=".".join(config.get(f"stan_version_{at}", "0") for at in ("major", "minor", "patch")),
        chains=len(tables),
        draws=len(tables[0].rows),
        thin=int(config.get("thin", 1)),
        seed=int(config["seed"]) if "seed" in config else None,
    )
    if method in _APPROXIMATIONS:
        pareto_k = _pareto_k(config, stats)
        if "log_p__" in stats:
            stats["lp__"] = stats["log_p__"]
        algorithm = config.get("algorithm", method) if method == "variational" else method
        info = replace(info, algorithm=algorithm, pareto_k=pareto_k)
    elif config.get("algorithm") == "fixed_param":
        info = replace(info, algorithm="fixed_param")
    else:
        warmup = int(config["num_warmup"])
        info = replace(
            info,
            warmup=warmup,
            adaptation="full warm-up" if warmup else "no warm-up",
            adapt_delta=round(float(config.get("delta", _DEFAULT_ADAPT_DELTA)), _SETTING_DECIMALS),
            max_treedepth=int(config.get("max_depth", _DEFAULT_MAX_TREEDEPTH)),
        )
    return Run(variables, stats, info)


def _pareto_k(config: dict[str, str], stats: dict[str, np.ndarray]) -> float | None:
    """The Pareto k of an approximation's importance ratios, if its output shows them."""
    _, target, proposal = _APPROXIMATIONS[config["method"]]
    # Draws that Pathfinder has resampled no longer show how good its proposal was.
    if target not in stats or proposal not in stats or _resampled(config):
        return None
    return smoothed_weights((stats[target] - stats[proposal]).ravel())[1]


def smoothed_weights(log_ratios: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Pareto-smoothed importance weights that sum to one, and the shape k if there are draws enough."""
    finite = np.isfinite(log_ratios)
    if finite.sum() < _FEWEST_DRAWS_TO_SMOOTH:
        return np.full(len(log_ratios), 1 / len(log_ratios)), None
    weights = finite.astype(float)
    shape = 0.0
    if np.ptp(log_ratios[finite]) > _LEAST_SPREAD:
        log_weights, shape = diagnostics.array_stats().psislw(-log_ratios[finite])
        weights[finite] = np.exp(log_weights)
    return weights / weights.sum(), float(np.nan_to_num(shape, nan=_HOPELESS_K, posinf=_HOPELESS_K))


def _is_on(config: dict[str, str], name: str) -> bool:
    return config.get(name) in ("1", "true")


def _resampled(config: dict[str, str]) -> bool:
    return _is_on(config, "psis_resample") and _is_on(config, "calculate_lp") and config["num_paths"] != "1"


def _row_counts(config: dict[str, str]) -> tuple[int, int]:
    """The number of rows before the draws, and of draws."""
    method = config["method"]
    if method == "sample":
        saved = _is_on(config, "save_warmup") and config.get("algorithm") != "fixed_param"
        thin = int(config["thin"])
        warmup_rows = math.ceil(int(config["num_warmup"]) / thin)
        draws = math.ceil(int(config["num_samples"]) / thin)
        return (warmup_rows if saved else 0), draws
    if method == "pathfinder" and not _resampled(config):
        return 0, int(config["num_draws"]) * int(config["num_paths"])
    # ADVI's first row is the mean.
    return int(method == "variational"), int(config[_APPROXIMATIONS[method].draws_setting])


def _difference(first: Table, other: Table) -> str:
    """In words, why two tables are not chains of one run; or nothing."""
    for name in _SHARED_SETTINGS:
        if first.config.get(name) != other.config.get(name):
            return f"their {name} is {first.config.get(name)!r} and {other.config.get(name)!r}"
    if first.names != other.names:
        return "their columns differ"
    if len(first.rows) != len(other.rows):
        return f"they hold {len(first.rows)} and {len(other.rows)} draws"
    return ""
