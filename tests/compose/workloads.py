"""Each job's input and the check of its output, both through Alibaba's own clients."""

import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import Protocol

import oss2
import tablestore as ots

KEY = ("id", "secret")


class Workload(Protocol):
    name: str
    fed: int

    def feed(self) -> None: ...

    def is_exact(self) -> bool: ...


@contextmanager
def feeding(workloads: Sequence[Workload], pause_seconds: float = 0.25) -> Iterator[None]:
    done = Event()

    def feed() -> None:
        while not done.wait(pause_seconds):
            for workload in workloads:
                workload.feed()

    with ThreadPoolExecutor() as pool:
        feeder = pool.submit(feed)
        try:
            yield
        finally:
            done.set()
        feeder.result()


class Oss:
    """Lands files of numbers for `oss.sql`."""

    name = "oss"
    GROUPS = 100

    def __init__(self, dice: random.Random, endpoint: str = "http://127.0.0.1:8900") -> None:
        self.dice, self.fed = dice, 0
        self.landing, self.curated = (
            oss2.Bucket(oss2.AuthV4(*KEY), endpoint, name, region="cn-hangzhou")
            for name in ("landing", "curated")
        )

    def feed(self) -> None:
        numbers = range(self.fed, self.fed + self.dice.randint(1, 400))
        self.landing.put_object(f"numbers/{numbers.start}.json", "".join(f'{{"n": {n}}}\n' for n in numbers))
        self.fed = numbers.stop

    def is_exact(self) -> bool:
        sums = Counter[tuple[int, int]]()
        for change in self.read("sums/"):
            row, weight = (change["before"], -1) if change["op"] == "d" else (change["after"], 1)
            sums[row["k"], row["total"]] += weight
        expected = Counter((k, sum(range(k, self.fed, self.GROUPS))) for k in range(min(self.GROUPS, self.fed)))
        return sums == expected and sorted(row["n"] for row in self.read("copy/")) == list(range(self.fed))

    def read(self, folder: str) -> list[dict]:
        objects = (self.curated.get_object(each.key).read() for each in oss2.ObjectIterator(self.curated, folder))
        return [json.loads(line) for content in objects for line in content.splitlines()]


class Tablestore:
    """Puts rows in the seeded table `purchases` for `tablestore.sql`. Its totals count every put, so a change that is
    lost or read twice shows for good."""

    name = "tablestore"

    def __init__(self, dice: random.Random, endpoint: str = "http://127.0.0.1:8800") -> None:
        self.dice, self.fed = dice, 0
        self.client = ots.OTSClient(endpoint, *KEY, "demo")
        for table, key in (("totals", "buyer"), ("latest", "order")):
            capacity = ots.ReservedThroughput(ots.CapacityUnit(0, 0))
            self.client.create_table(ots.TableMeta(table, [(key, "STRING")]), ots.TableOptions(), capacity)
        self.totals = {row["buyer"]: {"puts": 1, "total": row["shop_id"]} for row in self.read("purchases").values()}

    def feed(self) -> None:
        for _ in range(self.dice.randint(1, 10)):
            order, buyer, shop = (self.dice.randrange(bound) for bound in (200, 30, 1000))
            row = ots.Row([("order", f"o-{order}")], [("buyer", f"b-{buyer}"), ("shop_id", shop)])
            self.client.put_row("purchases", row)
            total = self.totals.setdefault(f"b-{buyer}", {"puts": 0, "total": 0})
            total["puts"] += 1
            total["total"] += shop
            self.fed += 1

    def is_exact(self) -> bool:
        return self.read("totals", "buyer") == self.totals and self.read("latest") == self.read("purchases")

    def read(self, table: str, key: str = "order") -> dict[str, dict]:
        ends = [(key, ots.INF_MIN)], [(key, ots.INF_MAX)]
        rows = self.client.xget_range(table, ots.Direction.FORWARD, *ends, ots.CapacityUnit(0, 0), max_version=1)
        return {row.primary_key[0][1]: {cell[0]: cell[1] for cell in row.attribute_columns} for row in rows}
