"""What the command line asks of every suite."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    binary: Path
    only: list[str]
    formats: list[str]
    size: int | None
    seed: int
    runs: int
    flink: bool
    chart: Path | None

    def wants(self, case: str) -> bool:
        return not self.only or case in self.only

    def formats_among(self, *offered: str) -> list[str]:
        return [form for form in offered if not self.formats or form in self.formats]
