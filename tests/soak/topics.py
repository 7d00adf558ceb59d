"""The Kafka job's input, and the check of its output."""

import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

from confluent_kafka import Producer

CLIENT = Path(__file__).parents[1] / "freshet/kafka/client.py"


class Kafka:
    """Produces numbers for `kafka.sql`."""

    name = "kafka"
    GROUPS = 100

    def __init__(self, dice: random.Random, broker: str) -> None:
        self.dice, self.fed, self.broker = dice, 0, broker
        for topic in ("numbers", "copied", "sums"):
            self.ask("create", topic, 3)
        self.producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "log_level": 0})

    def feed(self) -> None:
        for _ in range(self.dice.randint(1, 40)):
            self.producer.produce("numbers", json.dumps({"n": self.fed}))
            self.fed += 1
        self.producer.flush()

    def is_exact(self) -> bool:
        sums = {row["k"]: row["total"] for row in self.read("sums")}
        expected = {k: sum(range(k, self.fed, self.GROUPS)) for k in range(min(self.GROUPS, self.fed))}
        return sums == expected and sorted(row["n"] for row in self.read("copied")) == list(range(self.fed))

    def read(self, topic: str) -> list[dict]:
        return [json.loads(record["value"]) for record in self.ask("consume", topic, "read_committed")]

    def ask(self, command: str, topic: str, argument: int | str) -> Any:
        call = [sys.executable, CLIENT, self.broker, command, topic]
        return json.loads(subprocess.check_output(call, input=json.dumps(argument), text=True))
