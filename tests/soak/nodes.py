"""A cluster and its stores as processes on loopback."""

import json
import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
KEY = ["--access-key-id", "id", "--access-key-secret", "secret"]
PORTS = iter(range(21000, 22000))


class Node:
    def __init__(self, name: str, folder: Path, *command: str | Path) -> None:
        self.name, self.folder, self.command = name, folder, command
        self.start()

    def start(self) -> None:
        with (self.folder / f"{self.name}.log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)

    def signal(self, number: signal.Signals) -> None:
        assert self.process.poll() is None, f"{self.name} has exited by itself"
        self.process.send_signal(number)

    def restart(self) -> None:
        self.kill()
        self.start()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def memory_bytes(self) -> int:
        """What is resident, but for the files that are mapped."""
        _, resident, shared, *_ = map(int, Path(f"/proc/{self.process.pid}/statm").read_text().split())
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


def free_address() -> str:
    """Below the ports that the system hands out, so that it is still free when its node comes back."""
    for port in PORTS:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return f"127.0.0.1:{port}"
    raise OSError("no port is free")


class Site:
    def __init__(self, binaries: Path, broker: Path, folder: Path) -> None:
        self.folder, self.binary = folder, binaries / "freshet"
        oss, tablestore, self.broker, *peers = (free_address() for _ in range(6))
        self.oss, self.tablestore, self.addresses = f"http://{oss}", f"http://{tablestore}", ",".join(peers)

        emulator, seed = binaries / "freshet-emulator", ROOT / "examples/tablestore/seed.json"
        buckets = ["--bucket", "landing", "curated", "checkpoints", "--fault", "drop-reply,on=complete,every=7"]
        tables = ["--instance", "demo", "--seed", str(seed), "--repartition-ms", "120000"]
        topics = ["--only", "kafka", "--host", "127.0.0.1", "--kafka-port", self.broker.split(":")[1]]
        self.stores = [
            Node("oss", folder, emulator, "oss", "--listen", oss, *KEY, *buckets),
            Node("tablestore", folder, emulator, "tablestore", "--listen", tablestore, *KEY, *tables),
            Node("kafka", folder, broker, "start", *topics, "--data-dir", "kafka"),
        ]

        group = ["--peers", ",".join(f"{number}={address}" for number, address in enumerate(peers, 1))]
        self.coordinators = [
            self.node("coordinator", number, f"--id={number}", f"--listen={at}", f"--data-dir=raft-{number}", *group)
            for number, at in enumerate(peers, 1)
        ]
        self.workers = [self.node("worker", n, "--slots=6", "--coordinator", self.addresses) for n in (1, 2, 3)]

    def node(self, kind: str, number: int, *arguments: str) -> Node:
        return Node(f"{kind}-{number}", self.folder, self.binary, kind, *arguments)

    def freshet(self, *arguments: str | Path) -> str:
        return subprocess.check_output([self.binary, *arguments, "--coordinator", self.addresses], text=True)

    def listed(self, what: str) -> Any:
        """The `jobs` or `workers`. On a busy machine an election can outlast one call's patience."""
        for _ in range(10):
            with suppress(subprocess.CalledProcessError):
                return json.loads(self.freshet(what, "--json"))
        raise TimeoutError("no coordinator leads")

    def submit(self, sql: Path) -> None:
        settings = {
            "fs.oss.endpoint": self.oss,
            "fs.oss.region": "cn-hangzhou",
            "fs.oss.accessKeyId": "id",
            "fs.oss.accessKeySecret": "secret",
            "execution.checkpointing.dir": "oss://checkpoints",
            "execution.checkpointing.interval": "2s",
            "restart-strategy.exponential-delay.max-backoff": "5s",
            "parallelism.default": "2",
        }
        variables = dict(endpoint=self.tablestore, instance="demo", ak_id="id", ak_secret="secret", broker=self.broker)
        defined = [f"-D{key}={value}" for key, value in settings.items()]
        self.freshet("submit", sql, *defined, *(f"--var={name}={value}" for name, value in variables.items()))

    def jobs(self) -> list[dict[str, Any]]:
        jobs = self.listed("jobs")
        for job in jobs:
            assert job["state"] in ("running", "waiting"), f"{job['name']} is {job['state']}: {job['error']}"
        return jobs

    def stop(self) -> None:
        for node in self.workers + self.coordinators + self.stores:
            node.kill()
