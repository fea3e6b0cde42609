"""How torch_perf.py times its sides and prints its tables.

The sides of a row alternate in short turns in the same processes, in an order that is shuffled
each round. A turn's time is that of its slowest rank. A time is the median of the rounds, and so is
a ratio or a difference.
"""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

import torch
import torch.distributed as dist

Call = Callable[[], object]
# Makes so many calls, and returns the seconds that they took on this rank.
Side = Callable[[int], float]


def seconds_of(calls: Sequence[Call]) -> float:
    """Makes the calls in a row, after a barrier."""
    dist.barrier()
    start = time.perf_counter()
    for call in calls:
        call()
    return time.perf_counter() - start


def repeating(call: Call) -> Side:
    return lambda count: seconds_of([call] * count)


def take_turn(side: Side, count: int) -> float:
    slowest = torch.tensor(side(count) / count * 1e6, dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return slowest.item()


class Times:
    """Each side's microseconds for one call, round by round. A missing side has no figures."""

    def __init__(self, sides: dict[str, Side], rounds: int, turn_seconds: float = 0.004) -> None:
        counts = {}
        for name, side in sides.items():
            take_turn(side, 2)
            estimate = min(take_turn(side, 2) for _ in range(2))
            counts[name] = max(1, round(turn_seconds * 1e6 / estimate))
        shuffled = random.Random(0).sample  # the same on all ranks
        self._rounds = [
            {
                name: take_turn(sides[name], counts[name])
                for name in shuffled(list(sides), len(sides))
            }
            for _ in range(rounds)
        ]

    def of(self, side: str) -> float | None:
        return self._median(lambda time: time, side)

    def ratio(self, side: str, divisor: str) -> float | None:
        return self._median(lambda time, other: time / other, side, divisor)

    def excess(self, side: str, *parts: str) -> float | None:
        return self._median(lambda time, *others: time - sum(others), side, *parts)

    def _median(self, combine: Callable[..., float], *sides: str) -> float | None:
        if not all(side in self._rounds[0] for side in sides):
            return None
        return statistics.median(combine(*map(times.get, sides)) for times in self._rounds)


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


class Table:
    """Prints each row as it comes. The first column is a label, and the others are figures."""

    def __init__(self, title: str, label: str, *columns: str) -> None:
        self._widths = [max(len(column), 9) for column in columns]
        report(f"\n{title}")
        self._print(label, columns)

    def add(self, label: object, *figures: float | None) -> None:
        self._print(str(label), ("-" if each is None else f"{each:.2f}" for each in figures))

    def _print(self, label: str, cells: Iterable[str]) -> None:
        padded = (cell.rjust(width) for cell, width in zip(cells, self._widths, strict=True))
        report("  ".join([label.ljust(32), *padded]))
