"""Local stand-ins for the systems that connectors reach. Each lives for a `with` block, and gives its address."""

import json
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.cluster import free_address, wait_until
from harness.engines import scratch

TOOLS = Path(os.environ.get("FRESHET_TEST_TOOLS", Path.home() / ".cache" / "freshet" / "tools"))
KEYS = "--access-key-id", "id", "--access-key-secret", "secret"


@contextmanager
def serving(address: str, *command: str | Path) -> Iterator[None]:
    host, port = address.split(":")

    def listens() -> bool:
        if server.poll() is not None:
            raise RuntimeError(f"{command[0]} stopped before it was ready")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens)
            yield
        finally:
            server.kill()


@contextmanager
def oss(binary: Path, bucket: str) -> Iterator[str]:
    address = free_address()
    with serving(address, binary.with_name("freshet-emulator"), "oss", "--listen", address, "--bucket", bucket, *KEYS):
        yield address


@contextmanager
def tablestore(binary: Path, instance: str, table: dict[str, object]) -> Iterator[str]:
    address = free_address()
    with scratch() as folder:
        (folder / "seed.json").write_text(json.dumps({"tables": [table]}))
        flags = "--listen", address, "--instance", instance, "--seed", str(folder / "seed.json"), *KEYS
        with serving(address, binary.with_name("freshet-emulator"), "tablestore", *flags):
            yield address


@contextmanager
def kafka() -> Iterator[str]:
    """The tests' broker, which .ci/tools installs."""
    address = free_address()
    host, port = address.split(":")
    with scratch() as folder:
        flags = "--only", "kafka", "--host", host, "--kafka-port", port, "--data-dir", folder
        with serving(address, TOOLS / "kafka" / "noida_db" / "noida-db", "start", *flags):
            yield address
