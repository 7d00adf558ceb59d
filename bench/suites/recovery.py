"""How long a cluster's output pauses when something breaks or changes.

Each scenario starts its own cluster. Its job writes Parquet with a checkpoint every 500 ms, so a pause is the longest
time without a new visible file, and is never under 0.5 s.
"""

import json
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from harness import duck
from harness.cluster import Cluster, resident_mib, wait_until
from harness.options import Options
from harness.report import Table, WrongResult

JOB = """
SET 'parallelism.default' = '{parallelism}';
SET 'execution.checkpointing.interval' = '500 ms';
SET 'execution.source.rows-per-second' = '${{rate}}';
CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
  'scan.parallelism' = '30', 'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
CREATE TABLE copied (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '{folder}/copy', 'format' = 'parquet');
CREATE TABLE sums (k BIGINT, total BIGINT)
  WITH ('connector' = 'filesystem', 'path' = '{folder}/sums', 'format' = 'debezium-json');
CREATE TABLE ballast (n BIGINT, total BIGINT) WITH ('connector' = 'blackhole');
EXECUTE STATEMENT SET BEGIN
  INSERT INTO copied SELECT n FROM numbers;
  INSERT INTO sums SELECT MOD(n, 100), SUM(n) FROM numbers GROUP BY MOD(n, 100);
  INSERT INTO ballast SELECT COUNT(*), SUM(n) FROM numbers GROUP BY {key};
END;
"""


class Trial(Cluster):
    """A cluster that runs the job above, and watches its output."""

    def __init__(self, binary: Path, coordinators: int, workers: int, table: Table) -> None:
        super().__init__(binary, coordinators, workers)
        self.table, self.rows = table, 0

    def begin(self, parallelism: int, rows: int = 1_000_000, keys: int = 1000, rate: int = 10_000) -> None:
        self.rows = rows
        job = JOB.format(parallelism=parallelism, rows=rows, key=f"MOD(n, {keys})", folder=self.folder)
        self.submit(job, {"rate": str(rate)})
        wait_until(lambda: self.files() > 0)

    def set_rate(self, rate: int) -> None:
        self.ask("upgrade", "job", "job.sql", "--var", f"rate={rate}")

    def files(self) -> int:
        return len(list((self.folder / "copy").glob("part-*")))

    @contextmanager
    def pause(self, what: str) -> Iterator[None]:
        """Prints the longest pause from before the block until output flows steadily again."""
        growth, is_over = [time.monotonic()], threading.Event()

        def watch() -> None:
            count = self.files()
            while not is_over.wait(0.01):
                if (now := self.files()) > count:
                    count = now
                    growth.append(time.monotonic())

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        time.sleep(1.2)
        yield
        since = time.monotonic()
        wait_until(lambda: len({round(at - since) for at in growth if at > since}) >= 4)
        is_over.set()
        self.table.row(f"The pause when {what}", f"{max(later - earlier for earlier, later in pairwise(growth)):.1f} s")

    def finish(self) -> None:
        self.set_rate(10**9)
        wait_until(lambda: bool(self.status()["settled"]))
        copied = duck.query(f"SELECT count(*), count(DISTINCT n) FROM read_parquet('{self.folder}/copy/*')")
        changes = [json.loads(line) for file in (self.folder / "sums").iterdir() for line in file.open()]
        total = sum(row["after"]["total"] if row["op"] == "c" else -row["before"]["total"] for row in changes)
        if (copied, total) != ([(self.rows, self.rows)], self.rows * (self.rows + 1) // 2):
            raise WrongResult(f"the output is not exact: {copied}, {total}")


def workers(cluster: Trial) -> None:
    cluster.begin(parallelism=6)
    with cluster.pause("a worker is killed"):
        cluster.workers[0].kill()
    with cluster.pause("the only coordinator is killed and started again"):
        cluster.coordinators[0].kill()
        cluster.coordinators[0].wait()
        cluster.coordinators[0] = cluster.start_coordinator(0)
    with cluster.pause("a worker is frozen"):
        cluster.workers[1].send_signal(signal.SIGSTOP)
    cluster.workers[1].send_signal(signal.SIGCONT)
    time.sleep(1)
    with cluster.pause("a worker is given SIGTERM"):
        cluster.workers[2].terminate()
    cluster.finish()


def leaders(cluster: Trial) -> None:
    cluster.begin(parallelism=6)
    spared = {0, 1, 2}
    while spared:
        index = cluster.leader() if cluster.leader() in spared else min(spared)
        spared.remove(index)
        with cluster.pause(f"coordinator {index + 1} of 3 is killed{', the leader' * (index == cluster.leader())}"):
            cluster.coordinators[index].kill()
        cluster.coordinators[index] = cluster.start_coordinator(index)
    cluster.table.row("Attempts after that", cluster.status()["attempts"])
    cluster.finish()


def large_state(cluster: Trial) -> None:
    def state_bytes() -> int:
        return sum(int(node["state_bytes"]) for node in cluster.status()["nodes"])

    cluster.begin(parallelism=2, rows=24_000_000, keys=24_000_000, rate=1_000_000)
    wait_until(lambda: state_bytes() > 1 << 30)
    cluster.set_rate(10_000)
    time.sleep(5)
    stored = cluster.status()["checkpoint"]["bytes"]
    cluster.table.row("Large state", f"{state_bytes() >> 20} MiB in memory, {stored >> 20} MiB stored")
    with cluster.pause("that job is rescaled from 2 to 5"):
        cluster.ask("rescale", "job", "5")
    with cluster.pause("a worker of that job is killed"):
        cluster.workers[0].kill()
    cluster.finish()


def stalled_sink(cluster: Trial) -> None:
    cluster.workers.append(cluster.start("worker", stdout=subprocess.PIPE))
    (cluster.folder / "job.sql").write_text("""
        SET 'parallelism.default' = '2';
        CREATE TABLE words (s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000');
        CREATE TABLE stalled WITH ('connector' = 'print', 'sink.parallelism' = '1') AS SELECT * FROM words;""")
    cluster.ask("submit", "job.sql")
    for seconds in (2, 10):
        time.sleep(seconds)
        rows, memory = cluster.status()["nodes"][0]["rows_out"], resident_mib(cluster.workers[0])
        cluster.table.row(f"Behind a stalled sink, {seconds} s more", f"{rows} rows read, {memory} MiB")
    began = time.monotonic()
    cluster.ask("cancel", "job")
    cluster.table.row("Cancelling that job", f"{time.monotonic() - began:.2f} s")


def many_checkpoints(cluster: Trial) -> None:
    def kib(name: str) -> int:
        sizes = subprocess.run(["du", "-sk", name], cwd=cluster.folder, capture_output=True, text=True).stdout
        return int(sizes.split()[0])

    (cluster.folder / "job.sql").write_text("""
        SET 'execution.checkpointing.interval' = '1 ms';
        CREATE TABLE numbers (k INT) WITH ('connector' = 'datagen', 'fields.k.min' = '0', 'fields.k.max' = '999');
        CREATE TABLE counts WITH ('connector' = 'blackhole') AS SELECT k, COUNT(*) AS n FROM numbers GROUP BY k;""")
    cluster.ask("submit", "job.sql")
    for count in (1000, 2000, 4000):
        while (cluster.status()["checkpoint"] or {"id": 0})["id"] < count:
            time.sleep(0.5)
        sizes = f"Raft folder {kib('raft-0')} KiB, checkpoints {kib('checkpoints')} KiB"
        cluster.table.row(f"After {count} checkpoints", sizes)


# Each with its numbers of coordinators and workers.
SCENARIOS = {
    "workers": (workers, 1, 3),
    "leaders": (leaders, 3, 2),
    "large-state": (large_state, 1, 2),
    "stalled-sink": (stalled_sink, 1, 0),
    "many-checkpoints": (many_checkpoints, 3, 1),
}


def run(options: Options) -> None:
    """Breaks a cluster, times the pause in its output, and checks that the output is exact."""
    table = Table("Failures and changes", "Event", "Result")
    for name, (scenario, coordinators, worker_count) in SCENARIOS.items():
        if options.wants(name):
            with Trial(options.binary, coordinators, worker_count, table) as cluster:
                scenario(cluster)
