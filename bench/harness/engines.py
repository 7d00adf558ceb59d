"""Runs one script on `freshet run` or on Flink.

Every choice favours Flink. It runs warm, with heap state, mini-batches and object reuse, takes a checkpoint every
10 s, and its start-up and planning are not counted. Freshet is timed as a whole process and takes a checkpoint
every second. In a script, `${out}` is an empty folder.
"""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import settings
from flink import Flink

from harness import pages

BLACKHOLE = "'connector'='blackhole'"
BOTH = {"parallelism.default": 2, "table.local-time-zone": "UTC"}
FRESHET = {**BOTH, "execution.checkpointing.interval": "1s"}
FLINK = {
    **BOTH,
    "execution.checkpointing.dir": "file://${state}",
    "execution.checkpointing.interval": "10s",
    "state.backend.type": "hashmap",
    "pipeline.object-reuse": "true",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": 50000,
}


@dataclass(frozen=True, order=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: int


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="freshet-bench-") as folder:
        yield Path(folder)


def median(runs: int, run: Callable[[], Run]) -> Run:
    return sorted(run() for _ in range(runs))[runs // 2]


def var_flags(values: dict[str, str]) -> list[str]:
    return [word for name, value in values.items() for word in ("--var", f"{name}={value}")]


def run_freshet(binary: Path, script: str, values: dict[str, str], cores: int | None = None) -> Run:
    """The script's own SET statements override the settings above."""
    pinned = ["taskset", "--cpu-list", f"0-{cores - 1}"] if cores else []
    with scratch() as folder, (folder / "log").open("w+") as log:
        (folder / "job.sql").write_text(settings(FRESHET) + script)
        command = [*pinned, str(binary), "run", "job.sql", *var_flags({"out": f"{folder}/out", **values})]
        pages.touch()
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            log.seek(0)
            raise RuntimeError(log.read()[-2000:] or f"wait status {status}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


def start_flink() -> Flink:
    return Flink(heap="12g")


def run_flink(flink: Flink, script: str, values: dict[str, str]) -> float:
    """Returns the seconds that the job ran for."""
    with scratch() as folder:
        values = {"out": f"{folder}/out", "state": f"{folder}/state", **values}
        return flink.run(settings(FLINK) + script, values, limit=900).wall
