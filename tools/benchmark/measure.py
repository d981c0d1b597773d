"""The time and peak memory of a whole process."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
MOST_MEMORY = 64 * MIB

Command = list[str | Path]


@dataclass
class Cost:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        duration = f"{self.seconds:.1f} s" if self.seconds >= 2 else f"{1000 * self.seconds:,.0f} ms"
        return f"{duration}, {self.peak_bytes / MIB:,.0f} MiB"


def with_torch(*arguments: str | Path) -> Command:
    return [sys.executable, Path(__file__).with_name("with_torch.py"), *arguments]


def empty(folder: Path) -> None:
    for older in folder.iterdir():
        older.unlink()


def measure(command: Command, scratch: Path) -> Cost:
    """GNU time reads the memory, since the peak of a child of ours would start at Python's."""
    empty(scratch)
    start = time.perf_counter()
    subprocess.run(["time", "-f", "%M", "-o", scratch / "peak", *command], stdout=subprocess.DEVNULL, check=True)
    return Cost(time.perf_counter() - start, 1024 * int((scratch / "peak").read_text()))


def summary(costs: Iterable[Cost]) -> Cost:
    seconds, peaks = zip(*((cost.seconds, cost.peak_bytes) for cost in costs), strict=True)
    return Cost(statistics.median(seconds), max(peaks))


def in_turns(commands: list[Command], scratch: Path, runs: int) -> list[Cost]:
    """Medians after a warm-up. The commands alternate, so that noise meets all alike."""
    rounds = [[measure(command, scratch) for command in commands] for _ in range(1 + runs)]
    return [summary(costs) for costs in zip(*rounds[1:], strict=True)]


def heading(*titles: str) -> None:
    print("\n| " + " | ".join([*titles, "Within target"]) + " |\n" + "| --- " * (len(titles) + 1) + "|")


def row(holds: bool, *cells: object) -> bool:
    print("| " + " | ".join(map(str, [*cells, "yes" if holds else "NO"])) + " |", flush=True)
    return holds
