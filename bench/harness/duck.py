"""DuckDB, which makes data, gives expected answers, and is timed beside Freshet.

It runs in a process of its own: Linux counts a parent's peak memory into that of each program that it starts.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

Rows = list[tuple[Any, ...]]


def query(sql: str) -> Rows:
    """The rows of the script's last statement."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(execute, sql, 1).result()[1]


def seconds(sql: str, runs: int) -> float:
    """The median time of a script on two threads, each time in a new database. Start-up is not counted."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(execute, sql, runs).result()[0]


def execute(sql: str, runs: int) -> tuple[float, Rows]:
    import duckdb

    times = []
    for _ in range(runs):
        with duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            began = time.perf_counter()
            rows = database.execute(sql).fetchall()
            times.append(time.perf_counter() - began)
    return sorted(times)[runs // 2], rows
