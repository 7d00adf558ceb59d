#!/usr/bin/env python3
"""Times how long a cluster's output pauses when something breaks or changes, and checks the output afterwards.

    recovery.py BINARY [SCENARIO...]

Each scenario starts its own cluster on loopback. Its job writes Parquet with a checkpoint every 500 ms, so a pause is
the longest time without a new visible file, and is never under 0.5 s.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb

JOB = """
SET 'parallelism.default' = '{parallelism}';
SET 'execution.source.rows-per-second' = '${{rate}}';
CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
  'scan.parallelism' = '30', 'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
CREATE TABLE copied (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '{folder}/copy', 'format' = 'parquet');
CREATE TABLE sums (k BIGINT, total BIGINT)
  WITH ('connector' = 'filesystem', 'path' = '{folder}/sums', 'format' = 'debezium-json');
CREATE TABLE ballast (k BIGINT, n BIGINT, total BIGINT) WITH ('connector' = 'blackhole');
EXECUTE STATEMENT SET BEGIN
  INSERT INTO copied SELECT n FROM numbers;
  INSERT INTO sums SELECT MOD(n, 100), SUM(n) FROM numbers GROUP BY MOD(n, 100);
  INSERT INTO ballast SELECT MOD(n, {keys}), COUNT(*), SUM(n) FROM numbers GROUP BY MOD(n, {keys});
END;
"""


class Cluster:
    def __init__(self, binary: Path, folder: Path, coordinators: int, workers: int) -> None:
        self.binary, self.folder, self.rows = binary, folder, 0
        self.addresses = [free_address() for _ in range(coordinators)]
        self.coordinators = [self.start_coordinator(index) for index in range(coordinators)]
        self.workers = [self.start("worker") for _ in range(workers)]
        wait_until(lambda: len(json.loads(self.ask("workers", "--json"))) == workers)

    def start(self, *arguments: str, log: str = "workers.log", stdout: int | None = None) -> subprocess.Popen[bytes]:
        environment = {**os.environ, "FRESHET_COORDINATOR": ",".join(self.addresses)}
        with (self.folder / log).open("a") as stderr:
            command = [str(self.binary), *arguments]
            return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=stdout, stderr=stderr)

    def start_coordinator(self, index: int) -> subprocess.Popen[bytes]:
        peers = ",".join(f"{number}={address}" for number, address in enumerate(self.addresses, 1))
        own = ["--id", str(index + 1), "--listen", self.addresses[index], "--data-dir", f"raft-{index}"]
        settings = ["-Dexecution.checkpointing.dir=checkpoints", "-Dexecution.checkpointing.interval=500ms"]
        return self.start("coordinator", *own, "--peers", peers, *settings, log="coordinators.log")

    def leader(self) -> int:
        log = (self.folder / "coordinators.log").read_text()
        return int(log.rsplit(" leads, in term", 1)[0].split()[-1]) - 1

    def ask(self, *arguments: str) -> str:
        command = [str(self.binary), *arguments, "--coordinator", ",".join(self.addresses)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def status(self) -> Any:
        return json.loads(self.ask("status", "job", "--json"))

    def submit(self, parallelism: int, rows: int = 1_000_000, keys: int = 1000, rate: int = 10_000) -> None:
        self.rows = rows
        sql = JOB.format(parallelism=parallelism, rows=rows, keys=keys, folder=self.folder)
        (self.folder / "job.sql").write_text(sql)
        self.ask("submit", "job.sql", "--var", f"rate={rate}")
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
        print(f"{what:58} {max(later - earlier for earlier, later in pairwise(growth)):5.1f} s", flush=True)

    def finish(self) -> None:
        self.set_rate(10**9)
        wait_until(lambda: bool(self.status()["settled"]))
        copied = duckdb.execute(
            f"SELECT count(*), count(DISTINCT n) FROM read_parquet('{self.folder}/copy/*')"
        ).fetchall()
        changes = [json.loads(line) for file in (self.folder / "sums").iterdir() for line in file.open()]
        total = sum(row["after"]["total"] if row["op"] == "c" else -row["before"]["total"] for row in changes)
        if (copied, total) != ([(self.rows, self.rows)], self.rows * (self.rows + 1) // 2):
            raise RuntimeError(f"the output is not exact: {copied}, {total}")

    def stop(self) -> None:
        for process in [*self.coordinators, *self.workers]:
            process.kill()
            process.wait()


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def wait_until(test: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not test():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.1)


def resident_mib(process: subprocess.Popen[bytes]) -> int:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def workers(cluster: Cluster) -> None:
    cluster.submit(parallelism=6)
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


def leaders(cluster: Cluster) -> None:
    cluster.submit(parallelism=6)
    spared = {0, 1, 2}
    while spared:
        index = cluster.leader() if cluster.leader() in spared else min(spared)
        spared.remove(index)
        with cluster.pause(f"coordinator {index + 1} of 3 is killed{', the leader' * (index == cluster.leader())}"):
            cluster.coordinators[index].kill()
        cluster.coordinators[index] = cluster.start_coordinator(index)
    print(f"attempts: {cluster.status()['attempts']}")
    cluster.finish()


def large_state(cluster: Cluster) -> None:
    def state_bytes() -> int:
        return sum(int(node["state_bytes"]) for node in cluster.status()["nodes"])

    cluster.submit(parallelism=2, rows=24_000_000, keys=24_000_000, rate=1_000_000)
    wait_until(lambda: state_bytes() > 1 << 30)
    cluster.set_rate(10_000)
    time.sleep(5)
    print(f"state: {state_bytes() >> 20} MiB in memory, {cluster.status()['checkpoint']['bytes'] >> 20} MiB stored")
    with cluster.pause("with that state, a rescale from 2 to 5"):
        cluster.ask("rescale", "job", "5")
    with cluster.pause("with that state, a worker is killed"):
        cluster.workers[0].kill()
    cluster.finish()


def stalled_sink(cluster: Cluster) -> None:
    cluster.workers.append(cluster.start("worker", stdout=subprocess.PIPE))
    (cluster.folder / "job.sql").write_text("""
        SET 'parallelism.default' = '2';
        CREATE TABLE words (s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000');
        CREATE TABLE stalled WITH ('connector' = 'print', 'sink.parallelism' = '1') AS SELECT * FROM words;""")
    cluster.ask("submit", "job.sql")
    for seconds in (2, 10):
        time.sleep(seconds)
        rows, memory = cluster.status()["nodes"][0]["rows_out"], resident_mib(cluster.workers[0])
        print(f"behind a stalled sink, {seconds} s more: {rows} rows read, {memory} MiB")
    began = time.monotonic()
    cluster.ask("cancel", "job")
    print(f"cancel returns in {time.monotonic() - began:.2f} s")


def growth(cluster: Cluster) -> None:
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
        print(f"after {count} checkpoints: Raft folder {kib('raft-0')} KiB, checkpoints {kib('checkpoints')} KiB")


# Each with its numbers of coordinators and workers.
SCENARIOS = {
    "workers": (workers, 1, 3),
    "leaders": (leaders, 3, 2),
    "large_state": (large_state, 1, 2),
    "stalled_sink": (stalled_sink, 1, 0),
    "growth": (growth, 3, 1),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of: {', '.join(SCENARIOS)}")
    args = parser.parse_args()
    for name in args.scenarios or SCENARIOS:
        scenario, coordinator_count, worker_count = SCENARIOS[name]
        with tempfile.TemporaryDirectory() as scratch:
            running = Cluster(args.binary.resolve(), Path(scratch), coordinator_count, worker_count)
            try:
                scenario(running)
            finally:
                running.stop()
