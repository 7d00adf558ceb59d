"""Runs an OSS, a Tablestore and a Kafka job on one cluster under random faults. All must end exact, and memory, open
files and stored bytes must stay flat. See docs/guarantees.md."""

import argparse
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import oss2
from compose.cluster import say, wait_until
from compose.workloads import KEY, Oss, Tablestore, Workload, feeding
from nodes import ROOT, Site
from topics import Kafka

Sample = dict[str, float]
SCRIPTS = [ROOT / "tests/compose/oss.sql", ROOT / "tests/compose/tablestore.sql", ROOT / "tests/soak/kafka.sql"]
# How far a figure's median may rise from the middle third of the run to the last. The first third is for warming up.
MOST_GROWTH = 1.25


def strike(site: Site, dice: random.Random) -> int:
    """Hurts one or two processes, for a time on either side of the 8 s after which a silent worker is given up. The
    first coordinator and worker are never ended, so that whatever they leak adds up."""
    mortal = site.coordinators[1:] + site.workers[1:]
    repairs: list[Callable[[], None]] = []
    for node in dict.fromkeys(dice.sample(site.coordinators + site.workers * 2 + site.stores, dice.randint(1, 2))):
        fault = dice.choice([SIGKILL, SIGKILL, SIGTERM, SIGSTOP]) if node in mortal else SIGSTOP
        say(f"{fault.name} {node.name}")
        node.signal(fault)
        repairs.append(partial(node.signal, SIGCONT) if fault == SIGSTOP else node.restart)
    time.sleep(dice.uniform(1, 13))
    for repair in repairs:
        repair()
    if dice.random() < 0.2:
        job, parallelism = dice.choice(SCRIPTS).stem, dice.randint(1, 3)
        say(f"rescale {job} to {parallelism}")
        # It may be refused, while a worker has yet to come back.
        with suppress(subprocess.CalledProcessError):
            site.freshet("rescale", job, str(parallelism))
    return len(repairs)


def await_checkpoints(site: Site, count: int) -> None:
    def latest() -> list[int]:
        return [job["checkpoint"]["id"] if job["checkpoint"] else 0 for job in site.jobs()]

    before = latest()
    wait_until("every job checkpoints on", lambda: all(a + count <= b for a, b in zip(before, latest(), strict=True)))


def sample(site: Site) -> Sample:
    checkpoints, output = (
        oss2.Bucket(oss2.AuthV4(*KEY), site.oss, name, region="cn-hangzhou") for name in ("checkpoints", "curated")
    )
    sizes = [each.size for each in oss2.ObjectIterator(checkpoints)]
    figures: Sample = {
        "checkpoint files": len(sizes),
        "checkpoint kB": sum(sizes) / 1e3,
        "unfinished uploads": len(list(oss2.MultipartUploadIterator(output))),
        "Raft kB": sum(file.stat().st_size for file in site.folder.glob("raft-*/*")) / 1e3,
    }
    for node in (site.coordinators[0], site.workers[0]):
        figures |= {f"{node.name} MB": node.memory_bytes() / 1e6, f"{node.name} open files": node.open_files()}
    return figures


def growing(samples: list[Sample]) -> list[str]:
    """Prints each figure's medians over the thirds of the run, and names those that are not flat."""
    names, third = [], len(samples) // 3
    for name in samples[0]:
        parts = samples[:third], samples[third:-third], samples[-third:]
        first, middle, last = (statistics.median(each[name] for each in part) for part in parts)
        print(f"{name:<26}{first:>10.0f}{middle:>10.0f}{last:>10.0f}")
        # A small count moves by more than any share, with the job's parallelism.
        if last > middle * MOST_GROWTH + 4:
            names.append(name)
    return names


def soak(site: Site, dice: random.Random, minutes: float) -> None:
    wait_until("the workers have joined", lambda: len(site.listed("workers")) == len(site.workers))
    rows = random.Random(dice.random())
    workloads: list[Workload] = [Oss(rows, site.oss), Tablestore(rows, site.tablestore), Kafka(rows, site.broker)]
    for script in SCRIPTS:
        site.submit(script)
    # A row written during a tunnel's full phase may come twice, so none is until that is over.
    wait_until("the tunnel's full phase is over", workloads[1].is_exact)
    await_checkpoints(site, 3)

    samples, faults, end = [], 0, time.monotonic() + minutes * 60
    with feeding(workloads, pause_seconds=3):
        while time.monotonic() < end:
            faults += strike(site, dice)
            await_checkpoints(site, dice.randint(1, 4))
            samples.append(sample(site))
            say(" ".join(f"{figure:.0f}" for figure in samples[-1].values()))

    # A repeated row could come after the output has first looked right, so it is checked again later.
    for workload in workloads:
        wait_until(f"{workload.name} is exact for {workload.fed} rows", workload.is_exact)
    await_checkpoints(site, 5)
    assert all(workload.is_exact() for workload in workloads), "the output did not stay exact"
    say(f"{faults} faults, {sum(job['restarts'] for job in site.jobs())} restarts")
    grown = growing(samples)
    assert not grown, f"not flat: {grown}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder that has freshet and freshet-emulator")
    parser.add_argument("broker", type=Path, help="noida-db")
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults and the rows")
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="freshet-soak-"))
    say(f"the logs are in {folder} until the run has passed")
    site = Site(arguments.binaries.resolve(), arguments.broker, folder)
    try:
        soak(site, random.Random(arguments.seed), arguments.minutes)
    finally:
        site.stop()
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
