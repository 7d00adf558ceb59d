"""Coordinators and workers as processes on loopback."""

import ctypes
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from cases import settings

from harness import pages
from harness.engines import FRESHET, var_flags

# The scheduler's debug lines give each checkpoint's time.
LOG = "warn,freshet=info,freshet_coordinator::scheduler=debug"


class Cluster:
    """Lives for a `with` block, in a folder of its own. `status` asks after the job whose file is job.sql."""

    printed: int | None

    def __init__(
        self,
        binary: Path,
        coordinators: int = 1,
        workers: int = 2,
        slots: int | None = None,
        keeps_output: bool = False,
    ) -> None:
        """With `keeps_output`, what the workers print can be read from the file descriptor `output`."""
        self.output, self.printed = os.pipe() if keeps_output else (-1, None)
        self.binary, self.worker_count, self.slots = binary, workers, slots
        self.addresses = [free_address() for _ in range(coordinators)]
        self.scratch = TemporaryDirectory(prefix="freshet-bench-")
        self.folder = Path(self.scratch.name)
        self.started: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        try:
            self.coordinators = [self.start_coordinator(index) for index in range(len(self.addresses))]
            slots = ["--slots", str(self.slots)] if self.slots else []
            self.workers = [self.start("worker", *slots, stdout=self.printed) for _ in range(self.worker_count)]
            wait_until(lambda: len(json.loads(self.ask("workers", "--json"))) == self.worker_count)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.started:
            process.kill()
            process.wait()
        if self.printed:
            os.close(self.printed)
        self.scratch.cleanup()

    def start(self, *arguments: str, log: str = "workers.log", stdout: int | None = None) -> subprocess.Popen[bytes]:
        environment = {**os.environ, "FRESHET_COORDINATOR": ",".join(self.addresses), "FRESHET_LOG": LOG}
        with (self.folder / log).open("a") as stderr:
            command = [str(self.binary), *arguments]
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=stdout, stderr=stderr)
        self.started.append(process)
        return process

    def start_coordinator(self, index: int) -> subprocess.Popen[bytes]:
        peers = ",".join(f"{number}={address}" for number, address in enumerate(self.addresses, 1))
        own = ["--id", str(index + 1), "--listen", self.addresses[index], "--data-dir", f"raft-{index}"]
        folder = "-Dexecution.checkpointing.dir=checkpoints"
        return self.start("coordinator", *own, "--peers", peers, folder, log="coordinators.log")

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

    def submit(self, script: str, values: dict[str, str], *flags: str) -> None:
        """Takes what `run_freshet` takes, and has the same settings."""
        (self.folder / "job.sql").write_text(settings(FRESHET) + script)
        self.ask("submit", "job.sql", *var_flags({"out": f"{self.folder}/out", **values}), *flags)

    def seconds(self, script: str, values: dict[str, str]) -> float:
        """The time from submitting a bounded job to its end."""
        pages.touch()
        began = time.perf_counter()
        self.submit(script, values, "--wait")
        return time.perf_counter() - began


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def wait_until(test: Callable[[], bool], seconds: int = 300) -> None:
    deadline = time.monotonic() + seconds
    while not test():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.1)


def resident_mib(process: subprocess.Popen[bytes]) -> int:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def peak_mib(process: subprocess.Popen[bytes]) -> int:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


def cpu_seconds(processes: list[subprocess.Popen[bytes]]) -> float:
    """From their CPU clocks, since /proc counts in steps of 10 ms."""
    total, clock = 0.0, ctypes.c_int()
    for process in processes:
        if error := ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)):
            raise OSError(error, os.strerror(error))
        total += time.clock_gettime(clock.value)
    return total
