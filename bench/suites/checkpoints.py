"""What checkpoints cost, and how long they take: from the trigger until Raft has recorded them."""

import os
import re
import threading
import time

from cases import settings
from harness.cluster import Cluster, cpu_seconds, peak_mib, wait_until
from harness.engines import BLACKHOLE
from harness.generated import ENDLESS, into_blackhole, numbers
from harness.options import Options
from harness.report import Table, percentile

from suites import bounded_state, nexmark
from suites.scaling import embedded, in_turns

# Each with enough rows for a few seconds.
BOUNDED = {"hopping-window": 50_000_000, "session-window": 30_000_000, "interval-join": 10_000_000}
GROWING = "q7", "q9", "q18", "q20"
SAMPLES = 100
COUNTS = "SELECT k, COUNT(*) AS c, MAX(n) AS latest FROM a GROUP BY k"


def every(interval: str) -> str:
    return settings({"execution.checkpointing.interval": interval})


def cost(options: Options) -> None:
    """Times a checkpoint every second against none: bounded state, and once each Nexmark on 20,000,000 events."""
    table = Table("The cost of a checkpoint every second", "Query", "With none, s", "With them, s", "Throughput lost")

    def compare(name: str, script: str, values: dict[str, str], runs: int) -> None:
        timings = (embedded(options, every(interval) + script, values) for interval in ("1 h", "1 s"))
        without, with_them = in_turns(runs, *timings)
        table.row(name, without, with_them, f"{1 - without / with_them:.1%}")

    for name, rows in BOUNDED.items():
        if options.wants(name):
            tables = "".join(bounded_state.TABLE.format(name=each, rows=options.size or rows) for each in "ab")
            compare(name, tables + into_blackhole(bounded_state.QUERIES[name][1]), {}, options.runs)
    for query in nexmark.chosen(options):
        if query.name in (options.only or GROWING):
            values = nexmark.events(options, options.size or 20_000_000, "csv")
            compare(query.name, query.script(nexmark.PRELUDE, BLACKHOLE), values, runs=1)


def recorded_millis(cluster: Cluster) -> list[float]:
    log = (cluster.folder / "coordinators.log").read_text()
    return [float(millis) for millis in re.findall(r"recorded checkpoint \d+ after ([\d.]+) ms", log)]


def next_checkpoints(cluster: Cluster, count: int) -> list[float]:
    before = len(recorded_millis(cluster))
    wait_until(lambda: len(recorded_millis(cluster)) >= before + count)
    return recorded_millis(cluster)[before:]


def large_state(cluster: Cluster) -> str:
    """Fills the state at full speed, and then changes 10,000 of its keys a second."""
    keys = 8_000_000
    columns = f"k AS MOD(n * 7919, {keys}), s STRING"
    latest = "SELECT k, s FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY PROCTIME() DESC) AS age FROM a)"
    script = every("100 ms") + into_blackhole(f"{latest} WHERE age = 1")
    filling = numbers("filling", keys, columns) + numbers("changes", ENDLESS, columns, {"rows-per-second": 10_000})
    cluster.submit(f"{filling}CREATE VIEW a AS SELECT * FROM filling UNION ALL SELECT * FROM changes;{script}", {})
    wait_until(lambda: max(node["rows_in"] for node in cluster.status()["nodes"]) > keys + 30_000)
    return f"{sum(node['state_bytes'] for node in cluster.status()['nodes']) >> 20:,} MiB of state"


def slow_operator(cluster: Cluster) -> str:
    digest = "SHA512(REPEAT(CAST(c + latest AS STRING), 400))"
    query = f"SELECT k, {digest} AS digest FROM ({COUNTS})"
    cluster.submit(every("100 ms") + numbers("a", ENDLESS, "k AS MOD(n, 50000)") + into_blackhole(query), {})
    return "a digest of 3 KB for each change"


def slow_sink(cluster: Cluster) -> str:
    def read_slowly() -> None:
        while os.read(cluster.output, 10_000):
            time.sleep(0.01)

    threading.Thread(target=read_slowly, daemon=True).start()
    first = "SELECT n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY n ORDER BY PROCTIME()) AS age FROM a)"
    sink = f"CREATE TABLE result WITH ('connector' = 'print') AS {first} WHERE age = 1;"
    cluster.submit(every("100 ms") + numbers("a", ENDLESS, "v INT") + sink, {})
    return "`print`, read at 1 MB a second"


def duration(options: Options) -> None:
    """Gives the times of 100 checkpoints on two workers, with 1 GB of state and under backpressure."""
    table = Table("How long checkpoints take", "Case", "Job", "Median, ms", "99th percentile, ms", "Longest, ms")
    for name, start in {"large-state": large_state, "slow-operator": slow_operator, "slow-sink": slow_sink}.items():
        if options.wants(name):
            with Cluster(options.binary, keeps_output=True) as cluster:
                job, millis = start(cluster), next_checkpoints(cluster, SAMPLES)
            table.row(name, job, *(round(percentile(millis, share)) for share in (0.5, 0.99, 1)))


def parallelism(options: Options) -> None:
    """Gives the cost of a checkpoint at parallelism 2, 64 and 256, on two workers; `--only 1000` for another."""
    columns = "Parallelism", "Channels", "Median, ms", "CPU for each, ms", "Stored, KiB", "Both workers' MiB"
    table = Table("Checkpoints of a wide job", *columns)
    for count in [int(case) for case in options.only if case.isdigit()] if options.only else [2, 64, 256]:
        # One reader is busy, so that the checkpoints are most of the work. Each changes keys in every subtask.
        source = numbers("a", ENDLESS, "k AS MOD(n, 100000)", {"rows-per-second": 50_000, "scan.parallelism": 1})
        with Cluster(options.binary, slots=(count + 1) // 2) as cluster:
            script = settings({"parallelism.default": count}) + every("1 ms") + source + into_blackhole(COUNTS)
            cluster.submit(script, {})
            next_checkpoints(cluster, 3)
            before = cpu_seconds(cluster.started)
            millis = next_checkpoints(cluster, 12)
            each = (cpu_seconds(cluster.started) - before) / len(millis)
            stored, memory = cluster.status()["checkpoint"]["bytes"] >> 10, sum(map(peak_mib, cluster.workers))
        table.row(count, count * count, round(percentile(millis, 0.5)), round(each * 1000), stored, memory)
