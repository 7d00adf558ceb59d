#!/usr/bin/env python3
"""Prints the peak memory of queries whose state is bounded, on some generated rows and on ten times as many.

bounded_state.py BINARY [ROWS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# 10,000 rows for each second of event time, and a new key for every ten rows.
TABLE = """
CREATE TABLE {name} (n BIGINT, k AS n / 10, ts AS TO_TIMESTAMP_LTZ(n / 10, 3), WATERMARK FOR ts AS ts)
WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
      'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
"""
WINDOWED = "SELECT k, COUNT(*) AS n FROM TABLE({}) GROUP BY window_start, window_end, k"
QUERIES = {
    "hopping window": ("", WINDOWED.format("HOP(TABLE a, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)")),
    "session window": ("", WINDOWED.format("SESSION(TABLE a PARTITION BY k, DESCRIPTOR(ts), INTERVAL '10' SECOND)")),
    "interval join": (
        "",
        "SELECT a.n FROM a JOIN b ON a.n = b.n AND a.ts BETWEEN b.ts AND b.ts + INTERVAL '10' SECOND",
    ),
    "join with a TTL": ("SET 'table.exec.state.ttl' = '100 ms';", "SELECT a.n FROM a JOIN b ON a.n = b.n"),
}


def peak_mib(binary: Path, setting: str, query: str, rows: int) -> int:
    tables = "".join(TABLE.format(name=name, rows=rows) for name in "ab")
    with tempfile.TemporaryDirectory() as folder:
        sql = f"{setting}{tables}CREATE TABLE result WITH ('connector' = 'blackhole') AS {query};"
        Path(folder, "job.sql").write_text(sql)
        process = subprocess.Popen([binary, "run", "job.sql", "-Dparallelism.default=2"], cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    return usage.ru_maxrss >> 10


if __name__ == "__main__":
    freshet, count = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 3_000_000
    for label, (ttl, select) in QUERIES.items():
        small, large = (peak_mib(freshet, ttl, select, rows) for rows in (count, 10 * count))
        print(f"{label:16} {small:5} MiB {large:5} MiB", flush=True)
