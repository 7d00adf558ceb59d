"""Queries over generated files, on Freshet, Flink and DuckDB. Freshet's results are compared with DuckDB's.

Freshet and Flink keep each result up to date, and give every change to `blackhole`. DuckDB computes it once.
"""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median_low

from cases import Case, load
from flink import statements
from harness import duck
from harness.cluster import Cluster
from harness.datasets import DATASETS, Dataset
from harness.engines import BLACKHOLE, median, run_flink, run_freshet, scratch, start_flink
from harness.options import Options
from harness.report import Table, WrongResult, ratio
from results import difference, read_table

SIZE = 5_000_000
SMALL_SIZE = 10_000


@dataclass(frozen=True)
class Query:
    """A case on files of one size and format."""

    case: Case
    size: int
    seed: int
    form: str

    @property
    def dataset(self) -> Dataset:
        return next(dataset for dataset in DATASETS if re.search(rf"FROM {dataset.name}\b", self.case.sql))

    def script(self, *sink: str) -> str:
        table = self.dataset.table(self.dataset.folder(self.size, self.seed, self.form), self.form)
        return Case(self.case.name, statements(self.case.sql)[0], []).script(table, *sink)

    def for_duckdb(self, template: str) -> str:
        view = self.dataset.view(self.dataset.folder(self.size, self.seed, self.form), self.form)
        return view + template.format(statements(self.case.sql)[-1])

    def check(self, binary: Path) -> None:
        with scratch() as ours, scratch() as theirs:
            run_freshet(binary, self.script(), {"out": str(ours)})
            duck.query(self.for_duckdb(f"COPY ({{}}) TO '{theirs}/rows' (FORMAT json)"))
            if why := difference(read_table(theirs), read_table(ours)):
                raise WrongResult(f"{self.case.name} as {self.form}: {why}")


def compare(options: Options, title: str, file: str, sizes: dict[str, int], checks_all_rows: bool = False) -> None:
    """`sizes` has an entry for each format."""
    cases = [case for case in load(Path(__file__).with_name(file))[1] if options.wants(case.name)]
    columns = "Freshet, s", "Peak MiB", "On two workers, s", f"On {SMALL_SIZE:,}, s", "DuckDB, s", "Flink, s"
    table = Table(title, "Query", "Format", "Rows", *columns, "Speed against DuckDB", "Against Flink")
    with ExitStack() as stack:
        flink = stack.enter_context(start_flink()) if options.flink and cases else None
        for form in options.formats_among(*sizes):
            for case in cases:
                size = options.size or sizes[form]
                query, small = (Query(case, rows, options.seed, form) for rows in (size, SMALL_SIZE))
                (query if checks_all_rows else small).check(options.binary)
                script = query.script(BLACKHOLE)
                ours, brief = (
                    median(options.runs, partial(run_freshet, options.binary, each, {}))
                    for each in (script, small.script(BLACKHOLE))
                )
                with Cluster(options.binary, slots=1) as cluster:
                    shared = median_low(cluster.seconds(script, {}) for _ in range(options.runs))
                # EXPLAIN ANALYZE computes every row and keeps none.
                batch = duck.seconds(query.for_duckdb("EXPLAIN ANALYZE {}"), options.runs)
                # Flink reads Parquet only with Hadoop. Its first run warms it.
                warm = [run_flink(flink, script, {}) for _ in range(2)][1] if flink and form != "parquet" else None
                names = case.name, query.dataset.format(form), int(size * query.dataset.share)
                figures = ours.seconds, ours.peak_mib, shared, brief.seconds, batch, warm
                table.row(*names, *figures, ratio(batch, ours.seconds), ratio(warm, ours.seconds))


def scans(options: Options) -> None:
    """Times filters and aggregates over CSV, JSON and Parquet files against DuckDB and Flink."""
    compare(options, "Scans", "scans.sql", {"csv": SIZE, "json": SIZE, "parquet": 4 * SIZE}, checks_all_rows=True)


def shapes(options: Options) -> None:
    """Likewise for wide rows, for long, skewed and ten million keys, and for updating inputs."""
    compare(options, "Keys and inputs", "shapes.sql", {"csv": SIZE})


def functions(options: Options) -> None:
    """Likewise for each family of functions."""
    compare(options, "Functions", "functions.sql", {"csv": SIZE})
