"""The peak memory of queries whose state is bounded."""

from harness.engines import BLACKHOLE, run_freshet
from harness.options import Options
from harness.report import Table

# 10,000 rows for each second of event time, and a new key for every ten rows.
TABLE = """
CREATE TABLE {name} (n BIGINT, k AS n / 10, ts AS TO_TIMESTAMP_LTZ(n / 10, 3), WATERMARK FOR ts AS ts)
WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
      'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
"""
WINDOWED = "SELECT k, COUNT(*) AS n FROM TABLE({}) GROUP BY window_start, window_end, k"
QUERIES = {
    "hopping-window": ("", WINDOWED.format("HOP(TABLE a, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)")),
    "session-window": ("", WINDOWED.format("SESSION(TABLE a PARTITION BY k, DESCRIPTOR(ts), INTERVAL '10' SECOND)")),
    "interval-join": (
        "",
        "SELECT a.n FROM a JOIN b ON a.n = b.n AND a.ts BETWEEN b.ts AND b.ts + INTERVAL '10' SECOND",
    ),
    "join-with-ttl": ("SET 'table.exec.state.ttl' = '100 ms';", "SELECT a.n FROM a JOIN b ON a.n = b.n"),
}


def run(options: Options) -> None:
    """Gives the peak memory of windows and joins that forget, on 3,000,000 rows and on ten times as many."""

    def peak_mib(setting: str, query: str, rows: int) -> int:
        tables = "".join(TABLE.format(name=name, rows=rows) for name in "ab")
        script = f"{setting}{tables}CREATE TABLE result WITH ({BLACKHOLE}) AS {query};"
        return run_freshet(options.binary, script, {}).peak_mib

    few = options.size or 3_000_000
    table = Table("Bounded state", "Query", f"MiB on {few:,} rows", "MiB on ten times the rows")
    for name, (setting, query) in QUERIES.items():
        if options.wants(name):
            table.row(name, peak_mib(setting, query, few), peak_mib(setting, query, 10 * few))
