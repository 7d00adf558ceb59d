"""Peak memory against the raw size of the state: 8 bytes for a number or a time, and a string's own bytes."""

import re
from pathlib import Path

from cases import load
from flink import statements
from harness import duck
from harness.datasets import duckdb_reader
from harness.options import Options
from harness.report import Table, ratio

from suites import nexmark

KEPT = {case.name: statements(case.sql) for case in load(Path(__file__).with_name("nexmark_state.sql"))[1]}
COLUMN_BYTES = "SELECT sum(if(typeof(COLUMNS(*)) = 'VARCHAR', strlen(COLUMNS(*)::VARCHAR), 8)) FROM ({})"


def raw_mib(query: str, data: Path) -> int:
    views = ""
    for name, columns in re.findall(r"CREATE TABLE (\w+) \((.*?)WATERMARK", nexmark.PRELUDE, re.S):
        types = dict(re.findall(r"(\w+) (\S+),", columns))
        views += f"CREATE VIEW {name} AS FROM {duckdb_reader(data / name, 'csv', types)};"
    return sum(int(sum(duck.query(views + COLUMN_BYTES.format(rows))[0])) for rows in KEPT.get(query, [])) >> 20


def run(options: Options) -> None:
    """Compares each Nexmark query's peak memory with twice the raw size of its state, plus 200 MiB."""
    count = options.size or 5_000_000
    table = Table(
        f"Memory, on {count:,} Nexmark events", "Query", "Raw state, MiB", "Limit", "Peak", "Share of the limit"
    )
    for query in nexmark.chosen(options):
        values = nexmark.events(options, count, "csv")
        raw, peak = raw_mib(query.name, Path(values["data"])), nexmark.time_freshet(options, query, values).peak_mib
        table.row(query.name, raw, 2 * raw + 200, peak, ratio(peak, 2 * raw + 200))
