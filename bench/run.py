#!/usr/bin/env python3
"""Runs Freshet, Flink and DuckDB side by side, and prints the figures as Markdown tables.

Needs a Python with duckdb, such as the one that .ci/tools installs, and Java 17 for Flink. Generated data is kept
under ~/.cache.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from harness import pages
from harness.options import Options
from harness.report import WrongResult
from suites import (
    batch,
    bounded_state,
    checkpoints,
    cold_state,
    connectors,
    latency,
    memory,
    nexmark,
    queries,
    recovery,
    scaling,
)

SUITES: dict[str, Callable[[Options], None]] = {
    "verify": nexmark.verify,
    "nexmark": nexmark.speed,
    "batch": batch.run,
    "growth": nexmark.growth,
    "memory": memory.run,
    "scans": queries.scans,
    "shapes": queries.shapes,
    "functions": queries.functions,
    "connectors": connectors.run,
    "bounded-state": bounded_state.run,
    "cores": scaling.cores,
    "workers": scaling.workers,
    "hot-key": scaling.hot_key,
    "uneven-readers": scaling.uneven_readers,
    "parallelism": checkpoints.parallelism,
    "checkpoint-cost": checkpoints.cost,
    "checkpoint-time": checkpoints.duration,
    "latency": latency.latency,
    "idle": latency.idle,
    "recovery": recovery.run,
    "cold-state": cold_state.run,
}


def names(text: str) -> list[str]:
    return text.split(",")


def main() -> None:
    listing = "suites:\n" + "\n".join(f"  {name:17}{suite.__doc__}" for name, suite in SUITES.items())
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing, formatter_class=layout)
    parser.add_argument("binary", type=lambda path: Path(path).resolve(), help="a release build of freshet")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="all of them, unless some are named")
    parser.add_argument("--only", type=names, default=[], metavar="CASES", help="such as q1,q2")
    parser.add_argument("--format", dest="formats", type=names, default=[], help="of csv,json,parquet")
    parser.add_argument("--size", type=int, metavar="ROWS", help="rows or events, in place of each suite's own number")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3, help="a time is the median of so many runs (3)")
    parser.add_argument("--no-flink", dest="flink", action="store_false", help="leave Flink out")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw Nexmark's speed-ups")
    touch = "touch so much memory before each of Freshet's runs, if the host takes free pages back"
    parser.add_argument("--touch", type=int, default=0, metavar="GIB", help=touch)
    arguments = vars(parser.parse_intermixed_args())
    pages.gib = arguments.pop("touch")
    chosen = arguments.pop("suites") or list(SUITES)
    if unknown := [name for name in chosen if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; choose from {', '.join(SUITES)}")
    try:
        for name in chosen:
            SUITES[name](Options(**arguments))
    except WrongResult as wrong:
        sys.exit(f"wrong result: {wrong}")


if __name__ == "__main__":
    main()
