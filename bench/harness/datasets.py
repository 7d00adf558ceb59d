"""Tables that DuckDB generates, as files that every engine reads."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import duck

CACHE = Path.home() / ".cache" / "freshet" / "bench"
DUCKDB_TYPES = {"STRING": "VARCHAR", "TIMESTAMP(3)": "TIMESTAMP"}
CHANGELOG = "debezium-json"


@dataclass(frozen=True)
class Dataset:
    """Each column has a type, and an expression of the row's number `n`, of `size()`, and of `draw(n, salt, bound)`."""

    name: str
    columns: dict[str, tuple[str, str]]
    # Its rows, as a share of the size that is asked for.
    share: float = 1
    # If not empty, the number of rows that are inserted. Each later one updates the row that many before it.
    inserted: str = ""

    def format(self, wanted: str) -> str:
        return CHANGELOG if self.inserted else wanted

    def folder(self, size: int, seed: int, form: str) -> Path:
        """Two files, or one for a changelog."""
        form, rows = self.format(form), int(size * self.share)
        folder = CACHE / f"{self.name}-{rows}-{seed}-{form}"
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir(parents=True)
            script = (
                f"CREATE MACRO draw(n, salt, bound) AS (hash(hash(n) // 2 + salt * 7919 + {seed}) % bound)::BIGINT;"
            )
            script += f"CREATE MACRO size() AS {rows};"
            options = "FORMAT csv, HEADER false" if form == "csv" else f"FORMAT {form.removeprefix('debezium-')}"
            for start, end in [(0, rows)] if self.inserted else [(0, rows // 2), (rows // 2, rows)]:
                script += f"COPY ({self.select(start, end)}) TO '{unfinished}/{start}' ({options});"
            duck.query(script)
            unfinished.rename(folder)
        return folder

    def select(self, start: int, end: int) -> str:
        values = ", ".join(f"{name}: ({value})::{duckdb_type(kind)}" for name, (kind, value) in self.columns.items())
        if not self.inserted:
            return f"SELECT {values} FROM range({start}, {end}) AS numbers(n)"
        earlier = re.sub(r"\bn\b", f"(n - {self.inserted})", values)
        return f"""SELECT CASE WHEN n >= {self.inserted} THEN {{{earlier}}} END AS before, {{{values}}} AS after,
            if(n >= {self.inserted}, 'u', 'c') AS op FROM range({start}, {end}) AS numbers(n)"""

    def declaration(self) -> str:
        return ", ".join(f"{name} {kind}" for name, (kind, _) in self.columns.items())

    def table(self, folder: Path, form: str) -> str:
        """Its DDL for Freshet and Flink."""
        options = f"'connector' = 'filesystem', 'path' = '{folder}', 'format' = '{self.format(form)}'"
        options += ", 'csv.null-literal' = ''" if self.format(form) == "csv" else ""
        return f"CREATE TABLE {self.name} ({self.declaration()}) WITH ({options});\n"

    def view(self, folder: Path, form: str) -> str:
        """Its DDL for DuckDB."""
        types = {name: kind for name, (kind, _) in self.columns.items()}
        if not self.inserted:
            return f"CREATE VIEW {self.name} AS FROM {duckdb_reader(folder, form, types)};\n"
        row = f"STRUCT({', '.join(f'{name} {duckdb_type(kind)}' for name, kind in types.items())})"
        log = duckdb_reader(folder, "json", {"before": row, "after": row})
        return f"""CREATE VIEW {self.name} AS WITH log AS MATERIALIZED (FROM {log})
            SELECT after.* FROM log EXCEPT ALL SELECT before.* FROM log;\n"""


def duckdb_type(kind: str) -> str:
    return DUCKDB_TYPES.get(kind, kind)


def duckdb_reader(folder: Path, form: str, types: dict[str, str]) -> str:
    """DuckDB is told all that Freshet is, so that it spends no time on guessing."""
    files, columns = f"'{folder}/*'", {name: duckdb_type(kind) for name, kind in types.items()}
    return {
        "csv": f"read_csv({files}, auto_detect = false, header = false, columns = {columns})",
        "json": f"read_json({files}, format = 'newline_delimited', columns = {columns})",
        "parquet": f"read_parquet({files})",
    }[form]


ORDERS = Dataset(
    "orders",
    {
        "id": ("BIGINT", "n"),
        "ts": ("TIMESTAMP(3)", "TIMESTAMP '2026-01-01' + to_milliseconds(n * 100 + draw(n, 1, 100))"),
        "customer": ("BIGINT", "draw(n, 2, 100000)"),
        "quantity": ("INT", "1 + draw(n, 3, 50)"),
        "amount": ("DECIMAL(12, 2)", "draw(n, 4, 10000000) / 100"),
        "weight": ("DOUBLE", "draw(n, 5, 1000000) / 64"),
        "country": ("STRING", "'country-' || draw(n, 6, 40)"),
        "url": ("STRING", "'https://shop.example/' || draw(n, 7, 100) || '/item?id=' || draw(n, 8, 1000000)"),
        "note": (
            "STRING",
            "CASE WHEN draw(n, 9, 10) > 0 THEN 'ref ' || lower(hex(draw(n, 10, 4_000_000_000_000_000_000))) END",
        ),
    },
)
WIDE_KINDS = [
    ("BIGINT", "draw(n, {}, 1000000)"),
    ("DOUBLE", "draw(n, {}, 100000) / 8"),
    ("STRING", "'v' || draw(n, {}, 999)"),
]
WIDE = Dataset("wide", {f"c{at}": (WIDE_KINDS[at % 3][0], WIDE_KINDS[at % 3][1].format(at)) for at in range(150)}, 0.1)
KEYS = Dataset(
    "keyed",
    {
        "single": ("BIGINT", "draw(n, 1, 1_000_000_000_000_000)"),
        "even": ("BIGINT", "draw(n, 2, 100000)"),
        # Key k is drawn in proportion to 1/k², so half of the rows have key 1.
        "skewed": ("BIGINT", "1000000000 // (1 + draw(n, 3, 1000000000))"),
        "v": ("BIGINT", "draw(n, 4, 1000)"),
    },
    2,
)
LONG_KEYS = Dataset(
    "long_keyed",
    {
        "k": ("STRING", "'tenants/europe-west/accounts/' || sha256(draw(n, 1, 100000)::VARCHAR) || '/events'"),
        "v": ("BIGINT", "draw(n, 2, 1000)"),
    },
    0.5,
)
ACCOUNTS = Dataset(
    "accounts",
    {
        "id": ("BIGINT", "n % (size() // 10)"),
        "branch": ("BIGINT", "draw(n, 1, 1000)"),
        "balance": ("BIGINT", "draw(n, 2, 1000000)"),
    },
    0.5,
    inserted="size() // 10",
)
DATASETS = [ORDERS, WIDE, KEYS, LONG_KEYS, ACCOUNTS]
