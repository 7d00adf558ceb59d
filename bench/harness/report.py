"""Markdown tables, printed a row at a time."""

from math import ceil


class WrongResult(Exception):
    """An engine's answer is not the expected one, so its timing means nothing."""


class Table:
    """Prints nothing until it has a row."""

    def __init__(self, title: str, *columns: str) -> None:
        self.heading = f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|\n"

    def row(self, *cells: str | int | float | None) -> None:
        print(f"{self.heading}| {' | '.join(map(show, cells))} |", flush=True)
        self.heading = ""


def show(cell: str | int | float | None) -> str:
    if isinstance(cell, float):
        return f"{cell:.2f}"
    return f"{cell:,}" if isinstance(cell, int) else cell or ""


def ratio(numerator: float | None, denominator: float) -> str:
    if numerator is None:
        return ""
    times = numerator / denominator
    return f"{times:.1f}x" if times >= 3 else f"{times:.2f}x"


def percentile(values: list[float], share: float) -> float:
    """The least value that this share of them do not exceed."""
    return sorted(values)[ceil(share * len(values)) - 1]
