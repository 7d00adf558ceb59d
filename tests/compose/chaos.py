"""Kills the Compose cluster's nodes and cuts them off at random under an OSS job and a Tablestore job, then restarts
the whole cluster. Both jobs must go on by themselves and end exact. See docs/docker.md."""

import argparse
import random
import tempfile
import time

from cluster import compose, containers, cut_off, freshet, kill, listed, say, wait_until
from workloads import Oss, Tablestore, feeding

Workloads = list[Oss | Tablestore]
COORDINATORS = ("coordinator-1", "coordinator-2", "coordinator-3")


def strike(dice: random.Random) -> None:
    """Hurts up to three nodes at once, for a time on either side of the 8 s after which a silent worker is given up."""
    coordinators, workers = containers(*COORDINATORS), containers("worker")
    repairs = []
    for victim in dice.sample(coordinators + workers, dice.randint(1, 3)):
        fault = dice.choice([kill, cut_off])
        say(f"{fault.__name__} {victim}")
        repairs.append(fault(victim))
        time.sleep(dice.random())
    time.sleep(dice.uniform(1, 13))
    dice.shuffle(repairs)
    for repair in repairs:
        repair()
    say("repaired")
    time.sleep(dice.uniform(1, 8))


def checkpoints() -> list[int]:
    jobs = listed("jobs")
    for job in jobs:
        if job["state"] not in ("running", "waiting"):
            raise AssertionError(f"{job['name']} is {job['state']}: {job['error']}")
    return [job["checkpoint"]["id"] if job["checkpoint"] else 0 for job in jobs]


def expect_exact(workloads: Workloads) -> None:
    """A repeated row could come after the output has first looked right, so it is checked again later."""
    for workload in workloads:
        wait_until(f"{workload.name} is exact for {workload.fed} rows", workload.is_exact)
    before = checkpoints()
    wait_until("both jobs checkpoint on", lambda: all(a + 5 < b for a, b in zip(before, checkpoints(), strict=True)))
    for workload in workloads:
        assert workload.is_exact(), f"{workload.name} did not stay exact"


def run(seed: int, rounds: int) -> None:
    compose("up", "--detach", "--wait", "--no-build")
    workloads: Workloads = [kind(random.Random(seed)) for kind in (Oss, Tablestore)]
    for workload in workloads:
        settings = "-Dparallelism.default=4", "-Dexecution.checkpointing.interval=1s"
        freshet("submit", f"tests/compose/{workload.name}.sql", *settings)
    # A row written during a tunnel's full phase may come twice, so none is until that is over.
    expect_exact(workloads)

    dice = random.Random(seed)
    with feeding(workloads):
        for number in range(rounds):
            if number == rounds // 2:
                compose("up", "--detach", "--wait", "--no-build", "--scale", "worker=4")
                wait_until("four workers have joined", lambda: len(listed("workers")) == 4)
            strike(dice)
    say("restarting everything")
    compose("restart")
    wait_until("all are healthy", lambda: set(compose("ps", "--format", "{{.Health}}").split()) == {"healthy"})
    with feeding(workloads):
        time.sleep(5)
    expect_exact(workloads)
    print(freshet("jobs"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults and the rows")
    parser.add_argument("--rounds", type=int, default=10, help="how many times to strike")
    arguments = parser.parse_args()
    try:
        run(arguments.seed, arguments.rounds)
    except BaseException:
        with tempfile.NamedTemporaryFile("w", prefix="freshet-chaos-", suffix=".log", delete=False) as log:
            log.write(compose("logs", "--no-color"))
        say(f"seed {arguments.seed} failed; the containers' logs are in {log.name}")
        raise
    finally:
        compose("down", "--volumes", "--timeout", "0")


if __name__ == "__main__":
    main()
