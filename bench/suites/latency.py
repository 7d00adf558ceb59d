"""How quickly a job on two workers answers, and how quiet it is with nothing to do."""

import os
import re
import time
from datetime import UTC, datetime

from harness.cluster import Cluster, cpu_seconds, wait_until
from harness.generated import ENDLESS, numbers
from harness.options import Options
from harness.report import Table, percentile

# Every row updates its key, and one update in so many is printed.
SAMPLED = """
CREATE TABLE result WITH ('connector' = 'print') AS
SELECT MAX(n) AS n, MAX(made) AS made FROM a GROUP BY k HAVING MOD(MAX(n), 10007) = 0;
"""
COLUMNS = "k AS MOD(n, 100003), made TIMESTAMP(6)"
WARM_UP_SECONDS, SECONDS = 1, 8

WATCHING = """
CREATE TABLE a (k BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'path' = '${input}', 'format' = 'csv', 'source.monitor-interval' = '1 s');
CREATE TABLE result WITH ('connector' = 'filesystem', 'path' = '${out}', 'format' = 'csv') AS
SELECT k, COUNT(*) AS c FROM TABLE(TUMBLE(TABLE a, DESCRIPTOR(ts), INTERVAL '1' SECOND))
GROUP BY window_start, window_end, k;
"""


def full_rate(options: Options) -> float:
    rows = options.size or 20_000_000
    with Cluster(options.binary, keeps_output=True) as cluster:
        return rows / cluster.seconds(numbers("a", rows, COLUMNS) + SAMPLED.replace("print", "blackhole"), {})


def samples(options: Options, rate: int) -> list[tuple[int, float, float]]:
    """Of each sampled row: its number, when it was made, and when its update had come through the pipe."""
    with Cluster(options.binary, keeps_output=True) as cluster:
        cluster.submit(numbers("a", ENDLESS, COLUMNS, {"rows-per-second": rate}) + SAMPLED, {})
        reads, began = [], time.time()
        while time.time() < began + WARM_UP_SECONDS + SECONDS:
            reads.append((os.read(cluster.output, 1 << 16), time.time()))
    return [
        (int(n), datetime.fromisoformat(made).replace(tzinfo=UTC).timestamp(), seen)
        for text, seen in reads
        if seen > began + WARM_UP_SECONDS
        for n, made in re.findall(r"\+[IU]\[(\d+), (.+)\]", text.decode())
    ]


def latency(options: Options) -> None:
    """Gives the time that a row takes through a keyed job on two workers, at half of its full load."""
    if not options.wants("aggregate"):
        return
    rate = round(full_rate(options) / 2)
    rows = samples(options, rate)
    # A source that is held up makes its rows late, which only the schedule shows.
    start = min(made - n / rate for n, made, _ in rows)
    title = f"Latency on two workers at {rate:,} rows a second, half of full load"
    table = Table(title, "From when the row", "Samples", "Median, ms", "99th percentile, ms", "Longest, ms")
    for since, seconds in {
        "was made": [seen - made for _, made, seen in rows],
        "was due": [seen - start - n / rate for n, _, seen in rows],
    }.items():
        table.row(since, len(rows), *(1000 * percentile(seconds, share) for share in (0.5, 0.99, 1)))


def idle(options: Options) -> None:
    """Gives the CPU that a windowed job on two workers uses while it watches a folder to which nothing comes."""
    table = Table("An idle job, with a checkpoint every 10 s", "Coordinators", "All processes' share of a core")
    for coordinators in (1, 3) if options.wants("watched-folder") else ():
        with Cluster(options.binary, coordinators) as cluster:
            (cluster.folder / "input").mkdir()
            (cluster.folder / "input" / "rows.csv").write_text("1,2026-01-01 00:00:00\n")
            script = "SET 'execution.checkpointing.interval' = '10 s';" + WATCHING
            cluster.submit(script, {"input": f"{cluster.folder}/input"})
            wait_until(lambda: any(node["rows_out"] for node in cluster.status()["nodes"]))
            before = cpu_seconds(cluster.started)
            time.sleep(10)
            table.row(coordinators, f"{(cpu_seconds(cluster.started) - before) / 10:.2%}")
