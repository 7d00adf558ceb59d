"""Writes Nexmark-shaped events: 1 person, 3 auctions and 46 bids in every 50, with hot keys."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

COLUMNS = {
    "person": "id name email card city state ts extra".split(),
    "auction": "id item description opening reserve ts expires seller category extra".split(),
    "bid": "auction bidder price channel url ts extra".split(),
}
CITIES = [("Tucson", "AZ"), ("Fresno", "CA"), ("Nampa", "ID"), ("Salem", "OR"), ("Tacoma", "WA"), ("Casper", "WY")]
START = datetime(2026, 3, 14, 6, 57)


@lru_cache(maxsize=8192)
def timestamp(millis: int) -> str:
    return (START + timedelta(milliseconds=millis)).isoformat(" ", "milliseconds")


def events(count: int, per_second: int, seed: int) -> Iterator[tuple[str, tuple[object, ...]]]:
    rng = random.Random(seed)
    letters = "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=1 << 20))

    def below(n: int) -> int:
        return int(rng.random() * n)

    def text(low: int, high: int) -> str:
        return letters[(at := below(1_000_000)) : at + low + below(high - low + 1)]

    def price() -> int:
        return round(100 * 10 ** (6 * rng.random()))

    def page() -> str:
        return f"https://auctions.example/{text(3, 5)}/{text(3, 5)}/{text(3, 5)}/item.htm?query=1"

    hot_channels = [(name, page()) for name in ("Google", "Facebook", "Baidu", "Apple")]
    channels = [(f"channel-{i}", page() + (f"&channel_id={below(2**31)}" if i % 10 else "")) for i in range(10_000)]

    def pick(newest: int, hot_share: float, recent: int, hot_offset: int = 0) -> int:
        """A hot id, which moves on every 100 ids, or a recent one, or one just about to appear."""
        if rng.random() < hot_share:
            return 1000 + newest // 100 * 100 + hot_offset
        return 1000 + max(0, newest + 10 - below(recent + 10))

    for index in range(count):
        person, slot = divmod(index, 50)
        millis = index * 1000 // per_second
        now = timestamp(millis)
        if slot == 0:
            yield (
                "person",
                (
                    1000 + person,
                    f"{text(4, 6)} {text(5, 7)}",
                    f"{text(3, 7)}@{text(3, 5)}.example",
                    f"card {below(10**14):014}",
                    *rng.choice(CITIES),
                    now,
                    text(110, 160),
                ),
            )
        elif slot < 4:
            opening, expires = price(), timestamp(millis + 1 + below(3_333_000 // per_second))
            yield (
                "auction",
                (
                    999 + person * 3 + slot,
                    text(3, 20),
                    text(3, 100),
                    opening,
                    opening + price(),
                    now,
                    expires,
                    pick(person, 0.75, 1000),
                    10 + below(5),
                    text(310, 460),
                ),
            )
        else:
            channel = hot_channels[below(4)] if rng.random() < 0.5 else channels[below(10_000)]
            yield (
                "bid",
                (pick(person * 3 + 2, 0.5, 100), pick(person, 0.75, 1000, 1), price(), *channel, now, text(55, 82)),
            )


def folder(count: int, per_second: int, seed: int, form: str, files: int) -> Path:
    """A cached folder with `files` time-ordered files per table, as `form`: csv or json."""
    root = Path.home() / ".cache" / "nexmark" / f"{count}-{per_second}-{seed}-{form}-{files}"
    if not (root / "done").exists():
        with ExitStack() as stack:
            outputs = {}
            for table in COLUMNS:
                (root / table).mkdir(parents=True, exist_ok=True)
                outputs[table] = [stack.enter_context(open(root / table / f"{n}.{form}", "w")) for n in range(files)]
            for index, (table, row) in enumerate(events(count, per_second, seed)):
                line = (
                    ",".join(map(str, row))
                    if form == "csv"
                    else json.dumps(dict(zip(COLUMNS[table], row, strict=True)))
                )
                outputs[table][(index + index // 50) % files].write(line + "\n")
        (root / "done").touch()
    return root
