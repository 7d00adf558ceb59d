"""Each connector, written and then read, through `run` and through a cluster. What is read back is checked.

The servers are local stand-ins that share the cores, so their figures are lower bounds. Each job runs once.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import servers
from harness.cluster import Cluster
from harness.engines import run_freshet, scratch
from harness.options import Options
from harness.report import Table, WrongResult
from results import read_table

COLUMNS = "id BIGINT, score BIGINT, label STRING"
GENERATED = f"""
CREATE TABLE generated ({COLUMNS}, seen AS PROCTIME())
WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000', 'fields.label.length' = '30',
      'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '${{rows}}');
"""
WRITE = "INSERT INTO stored SELECT id, score, label FROM generated;"
READ = """
CREATE TABLE totals WITH ('connector' = 'filesystem', 'path' = '${{out}}', 'format' = 'debezium-json') AS
SELECT SUM(s.id) AS ids, COUNT(s.score) AS scores, SUM(CAST(CHAR_LENGTH(s.label) AS BIGINT)) AS letters FROM {};
"""


@dataclass(frozen=True)
class Store:
    """`ddl` declares the table `stored`, and `source` reads it back as `s`."""

    ddl: str
    source: str = "stored AS s"


def files_at(path: str | Path, form: str) -> str:
    return f"CREATE TABLE stored ({COLUMNS}) WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{form}');"


@contextmanager
def files(form: str, _binary: Path) -> Iterator[Store]:
    with scratch() as folder:
        yield Store(files_at(folder, form))


@contextmanager
def oss(binary: Path) -> Iterator[Store]:
    with servers.oss(binary, "bench") as address:
        keys = "SET 'fs.oss.accessKeyId' = 'id'; SET 'fs.oss.accessKeySecret' = 'secret';"
        reach = f"SET 'fs.oss.endpoint' = 'http://{address}'; SET 'fs.oss.region' = 'cn-hangzhou';"
        yield Store(keys + reach + files_at("oss://bench/rows", "parquet"))


@contextmanager
def tablestore(binary: Path) -> Iterator[Store]:
    with servers.tablestore(binary, "bench", {"name": "stored", "key": ["id INTEGER"]}) as address:
        ddl = f"""CREATE TABLE stored ({COLUMNS}, PRIMARY KEY (id) NOT ENFORCED)
            WITH ('connector' = 'ots', 'endPoint' = 'http://{address}', 'instanceName' = 'bench',
                  'tableName' = 'stored', 'accessId' = 'id', 'accessKey' = 'secret', 'valueColumns' = 'score,label');"""
        yield Store(ddl, "generated AS g JOIN stored FOR SYSTEM_TIME AS OF g.seen AS s ON s.id = g.id")


@contextmanager
def kafka(_binary: Path) -> Iterator[Store]:
    with servers.kafka() as address:
        yield Store(f"""CREATE TABLE stored ({COLUMNS})
            WITH ('connector' = 'kafka', 'topic' = 'stored', 'properties.bootstrap.servers' = '{address}',
                  'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
                  'format' = 'json');""")


def datagen(_binary: Path) -> AbstractContextManager[Store]:
    return nullcontext(Store(f"CREATE TABLE stored ({COLUMNS}) WITH ('connector' = 'blackhole');", "generated AS s"))


STORES: dict[str, Callable[[Path], AbstractContextManager[Store]]] = {
    "datagen": datagen,
    **{f"files-{form}": partial(files, form) for form in ("csv", "json", "avro", "parquet")},
    "oss": oss,
    "tablestore": tablestore,
    "kafka": kafka,
}


def round_trip(store: Store, rows: int, seconds: Callable[[str, dict[str, str]], float]) -> tuple[float, float]:
    with scratch() as out:
        tables, values = GENERATED + store.ddl, {"rows": str(rows), "out": str(out)}
        times = seconds(tables + WRITE, values), seconds(tables + READ.format(store.source), values)
        if (totals := read_table(out)) != [{"ids": rows * (rows + 1) // 2, "scores": rows, "letters": 30 * rows}]:
            raise WrongResult(f"{rows} rows were written, and these were read: {totals}")
    return times


def run(options: Options) -> None:
    """Writes and reads 1,000 and 1,000,000 rows with each connector. Tablestore is read by lookups."""

    def embedded(script: str, values: dict[str, str]) -> float:
        return run_freshet(options.binary, script, values).seconds

    table = Table("Connectors", "Connector", "Rows", "Write, s", "Read, s", "Write on two workers, s", "Read on two, s")
    for name in filter(options.wants, STORES):
        for rows in (1000, options.size or 1_000_000):
            with STORES[name](options.binary) as store:
                alone = round_trip(store, rows, embedded)
            with STORES[name](options.binary) as store, Cluster(options.binary, slots=1) as cluster:
                table.row(name, rows, *alone, *round_trip(store, rows, cluster.seconds))
