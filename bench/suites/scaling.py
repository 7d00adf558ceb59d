"""How the speed follows cores, worker processes and the spread of the keys."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from cases import settings
from harness.cluster import Cluster, peak_mib
from harness.engines import BLACKHOLE, run_freshet, scratch
from harness.generated import into_blackhole, numbers
from harness.options import Options
from harness.report import Table, ratio

from suites.nexmark import PRELUDE, QUERIES, events

# How often each query reads the bids. The quick ones read them several times, or start-up would be much of their time.
READINGS = {"q0": 4, "q4": 1, "q5": 3, "q9": 1, "q18": 1, "q20": 1}

BY_KEY = {
    "aggregate": "SELECT k, COUNT(*) AS c, SUM(v) AS total, MAX(v) AS most FROM facts GROUP BY k",
    "join": "SELECT f.n, f.v, d.v AS w FROM facts f JOIN dimension d ON f.k = d.n",
    "top-n": """SELECT k, n, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC) AS place FROM facts)
                WHERE place <= 3""",
}


def in_turns(runs: int, *timings: Callable[[], float]) -> list[float]:
    """The median of each. They take turns, so that a change in the machine's speed falls on all alike."""
    rounds = [[timing() for timing in timings] for _ in range(runs)]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def embedded(options: Options, script: str, values: dict[str, str], cores: int | None = None) -> Callable[[], float]:
    return lambda: run_freshet(options.binary, script, values, cores).seconds


def nexmark_jobs(options: Options) -> Iterator[tuple[str, str, dict[str, str]]]:
    for query in QUERIES:
        if query.name in (options.only or READINGS):
            values, readings = events(options, options.size or 5_000_000, "csv"), READINGS.get(query.name, 1)
            with scratch() as folder:
                for file in Path(values["data"]).glob("*/*.csv"):
                    (folder / file.parent.name).mkdir(exist_ok=True)
                    for reading in range(readings if file.parent.name == "bid" else 1):
                        (folder / file.parent.name / f"{reading}-{file.name}").symlink_to(file)
                name = query.name + (f", bids {readings} times" if readings > 1 else "")
                yield name, query.script(PRELUDE, BLACKHOLE), {**values, "data": str(folder)}


def cores(options: Options) -> None:
    """Times Nexmark queries on one core and on two."""
    table = Table("Cores", "Query", "Two cores, s", "One core, s", "Gain", "One core at parallelism 1, s", "Gain")
    for name, script, values in nexmark_jobs(options):
        serial = settings({"parallelism.default": 1}) + script
        jobs = (script, values, 2), (script, values, 1), (serial, values, 1)
        two, one, alone = in_turns(options.runs, *(embedded(options, *job) for job in jobs))
        table.row(name, two, one, ratio(one, two), alone, ratio(alone, two))


def workers(options: Options) -> None:
    """Times Nexmark queries through `run`, and from `submit` to the end on two workers."""
    table = Table("Two workers", "Query", "Embedded, s", "Two workers, s", "Share of the speed")

    def on_workers(script: str, values: dict[str, str]) -> float:
        # New processes each time, as for `run`: memory that an earlier job has touched is cheaper.
        with Cluster(options.binary) as cluster:
            return cluster.seconds(script, values)

    for name, script, values in nexmark_jobs(options):
        alone, shared = in_turns(options.runs, embedded(options, script, values), partial(on_workers, script, values))
        table.row(name, alone, shared, f"{alone / shared:.0%}")


def hot_key(options: Options) -> None:
    """Times keyed queries on 10,000 even keys, and with nine rows in ten on one of them."""
    rows = options.size or 10_000_000
    table = Table(f"One hot key, {rows:,} rows", "Query", "Even keys, s", "One hot key, s", "Cost")

    def timing(query: str, hot_tenths: int) -> Callable[[], float]:
        key = f"k AS CASE WHEN MOD(draw, 10) < {hot_tenths} THEN 1 ELSE 1 + draw / 10 END"
        draw = {"fields.draw.min": 0, "fields.draw.max": 99_999, "fields.v.min": 0, "fields.v.max": 10**9}
        tables = numbers("facts", rows, f"v BIGINT, draw BIGINT, {key}", draw) + numbers("dimension", 10_000, "v INT")
        return embedded(options, tables + into_blackhole(query), {})

    for name, query in BY_KEY.items():
        if options.wants(name):
            even, hot = in_turns(options.runs, timing(query, 0), timing(query, 9))
            table.row(name, even, hot, ratio(hot, even))


def uneven_readers(options: Options) -> None:
    """Gives the peak memory of a window on two workers, one of which reads through event time ten times as fast."""
    few = options.size or 2_000_000
    table = Table("Uneven readers", "Query", f"Both workers' MiB on {few:,} rows", "On five times the rows", "Growth")

    def peak(rows: int) -> int:
        # One reader has the odd numbers, and the other the even ones.
        time = "ts AS TO_TIMESTAMP_LTZ(n / 100 * (1 + 9 * MOD(n, 2)), 3), WATERMARK FOR ts AS ts"
        query = """SELECT n, COUNT(*) AS c FROM TABLE(TUMBLE(TABLE a, DESCRIPTOR(ts), INTERVAL '1' SECOND))
                   GROUP BY window_start, window_end, n"""
        with Cluster(options.binary) as cluster:
            cluster.seconds(numbers("a", rows, time) + into_blackhole(query), {})
            return sum(map(peak_mib, cluster.workers))

    if options.wants("tumbling-window"):
        small, large = peak(few), peak(5 * few)
        table.row("tumbling-window", small, large, ratio(large, small))
