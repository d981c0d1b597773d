"""The time and peak memory of a whole process."""

import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
MOST_MEMORY = 64 * MIB

Command = list[str | Path]
Clock = Callable[[], float]


@dataclass
class Cost:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        duration = f"{self.seconds:.1f} s" if self.seconds >= 2 else f"{1000 * self.seconds:,.0f} ms"
        return f"{duration}, {self.peak_bytes / MIB:,.0f} MiB"


def with_torch(*arguments: str | Path) -> Command:
    return [sys.executable, Path(__file__).with_name("with_torch.py"), *arguments]


def with_runtime(*arguments: str | Path) -> Command:
    return [sys.executable, Path(__file__).with_name("with_runtime.py"), *arguments]


def empty(folder: Path) -> None:
    for older in folder.iterdir():
        older.unlink()


def processor_seconds() -> float:
    """Of all the children that have ended. Other work on the machine disturbs it less than it does the clock."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: Command, scratch: Path, clock: Clock = time.perf_counter) -> Cost:
    """GNU time reads the memory, since the peak of a child of ours would start at Python's."""
    empty(scratch)
    start = clock()
    subprocess.run(["time", "-f", "%M", "-o", scratch / "peak", *command], stdout=subprocess.DEVNULL, check=True)
    return Cost(clock() - start, 1024 * int((scratch / "peak").read_text()))


def summary(costs: Iterable[Cost], middle: Callable[[Iterable[float]], float] = statistics.median) -> Cost:
    seconds, peaks = zip(*((cost.seconds, cost.peak_bytes) for cost in costs), strict=True)
    return Cost(middle(seconds), max(peaks))


def in_turns(commands: list[Command], scratch: Path, runs: int) -> list[Cost]:
    """Medians after a warm-up. The commands alternate, so that noise meets all alike."""
    rounds = [[measure(command, scratch) for command in commands] for _ in range(1 + runs)]
    return [summary(costs) for costs in zip(*rounds[1:], strict=True)]


def around_the_longest(commands: list[Command], scratch: Path) -> list[Cost]:
    """Processor time of the shorter commands, as means of five runs before and five after, then of the last one twice.

    A shared machine has fast and slow seconds. A single short run sees only one kind, where a long run sees both.
    A virtual machine may also give idle memory to its host, and must fetch it back for the next process. The short runs
    find it left by the run before, so it is the second long run that is like them.
    """
    *shorter, longest = commands

    def five_runs() -> list[list[Cost]]:
        return [[measure(command, scratch, processor_seconds) for command in shorter] for _ in range(5)]

    before = five_runs()
    long = [measure(longest, scratch, processor_seconds) for _ in range(2)]
    after = five_runs()
    return [*(summary(costs, statistics.fmean) for costs in zip(*before, *after, strict=True)), *long]


def heading(*titles: str) -> None:
    print("\n| " + " | ".join([*titles, "Within target"]) + " |\n" + "| --- " * (len(titles) + 1) + "|")


def row(holds: bool, *cells: object) -> bool:
    print("| " + " | ".join(map(str, [*cells, "yes" if holds else "NO"])) + " |", flush=True)
    return holds
