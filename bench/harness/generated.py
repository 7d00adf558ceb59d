"""SQL for jobs on generated rows."""

from harness.engines import BLACKHOLE

ENDLESS = 10**15


def numbers(name: str, rows: int, columns: str, options: dict[str, int] | None = None) -> str:
    """A table whose `n` counts from 1, with some more columns. It is read at full speed unless `options` say not."""
    sequence = {"fields.n.kind": "sequence", "fields.n.start": 1, "fields.n.end": rows}
    pairs = {"connector": "datagen", "rows-per-second": 10**9, **sequence, **(options or {})}
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in pairs.items())
    return f"CREATE TABLE {name} (n BIGINT, {columns}) WITH ({listed});\n"


def into_blackhole(query: str) -> str:
    return f"CREATE TABLE result WITH ({BLACKHOLE}) AS {query};\n"
