"""The project's Compose cluster, under a name of its own, and the ways to hurt it."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PROJECT = f"freshet-chaos-{os.getpid()}"
NETWORK = f"{PROJECT}_default"
PATIENCE_SECONDS = 180


def say(text: str) -> None:
    print(time.strftime("%T"), text, flush=True)


def docker(*arguments: str) -> str:
    done = subprocess.run(["docker", *arguments], cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"docker {' '.join(arguments)}: {done.stderr}")
    return done.stdout


def compose(*arguments: str) -> str:
    return docker("compose", "--project-name", PROJECT, *arguments)


def freshet(*arguments: str) -> str:
    return compose("run", "--rm", "freshet", *arguments)


def listed(what: str) -> Any:
    """The cluster's `jobs` or `workers`."""
    return json.loads(freshet(what, "--json"))


def containers(*services: str) -> list[str]:
    return sorted(compose("ps", "--format", "{{.Name}}", *services).split())


def wait_until(what: str, test: Callable[[], bool]) -> None:
    started = time.monotonic()
    while not test():
        if time.monotonic() - started > PATIENCE_SECONDS:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(1)
    say(f"{what}, after {time.monotonic() - started:.0f} s")


Repair = Callable[[], str]


def kill(container: str) -> Repair:
    docker("kill", container)
    return lambda: docker("start", container)


def cut_off(container: str) -> Repair:
    """Its peers hear nothing more, and it may come back at another address."""
    service = docker("inspect", "--format", '{{index .Config.Labels "com.docker.compose.service"}}', container)
    docker("network", "disconnect", NETWORK, container)
    return lambda: docker("network", "connect", "--alias", service.strip(), NETWORK, container)
