"""Time stanreg beside its peers, and write the tables of docs/performance.md."""

import argparse
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import stanreg
from benchmarks import batch, features, peers, rates, scale, waits
from benchmarks.record import Record
from benchmarks.workloads import SUITES

#: Each suite's parts by name, and what writes its table.
Suite = tuple[dict[str, Callable[[Record], None]], Callable[[Record], None]]
ALL: dict[str, Suite] = {
    suite: (
        {one.name: partial(rates.measure, suite, one) for one in workloads},
        partial(rates.publish, suite),
    )
    for suite, workloads in SUITES.items()
} | {
    "scale": ({one.name: partial(scale.measure, one) for one in scale.WORKLOADS}, scale.publish),
    "waits": (waits.PARTS, waits.publish),
    "features": ({"features": features.measure}, features.publish),
    "batch": (batch.PARTS, batch.publish),
}


def compile_ahead(names: set[str], with_peers: bool) -> None:
    """Compile the named workloads on every core, since nothing is being timed yet."""
    workloads = [one for suite in SUITES.values() for one in suite if one.name in names]
    print(f"Compiling for {len(workloads)} workloads", flush=True)
    for_brms = [one for one in workloads if with_peers and "brms" in one.peers]
    if for_brms:
        rates.compile_in_brms(for_brms.pop())  # Alone, since it may install the peers and build their header.
    # A failure in the pool comes again when the workload is measured.
    with ThreadPoolExecutor(peers.CORES) as pool:
        for workload in for_brms:
            pool.submit(rates.compile_in_brms, workload)
        for workload in workloads:
            pool.submit(rates.compile_program, workload)
    if workloads:
        stanreg.brm("y ~ x", {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4]}, silent=True)  # Pays for the imports.


def main() -> None:
    listing = "\n".join(f"{suite}: {' '.join(parts)}" for suite, (parts, _) in ALL.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "names", nargs="*", help="suites, or parts of them, in the order to run (default: all)"
    )
    parser.add_argument(
        "--ours", action="store_true", help="run stanreg alone, against the peers' saved rows"
    )
    parser.add_argument(
        "--trial", action="store_true", help="tiny runs, which check the harness and fill caches"
    )
    parser.add_argument("--tables", action="store_true", help="only rewrite the tables from the saved rows")
    options = parser.parse_args()
    chosen = []
    for name in options.names or ALL:
        found = [
            (suite, part) for suite, (parts, _) in ALL.items() for part in parts if name in (suite, part)
        ]
        if not found:
            parser.error(f"{name} is no suite and no part of one; --help lists them")
        chosen += found

    warnings.simplefilter("ignore", stanreg.StanregWarning)
    record = Record(peers=not options.ours, trial=options.trial)
    if options.tables:
        for suite in dict(chosen):
            if record.load(suite):
                ALL[suite][1](record)
        return
    compile_ahead({part for _, part in chosen}, record.peers)
    for suite, part in chosen:
        parts, publish = ALL[suite]
        try:
            parts[part](record)
            publish(record)
        except Exception:
            traceback.print_exc()  # The other parts still run.


if __name__ == "__main__":
    main()
