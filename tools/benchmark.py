"""Time whole processes: pt2bridge beside cp and its peers. Prints a Markdown table.

Run it with a Python that has the packages of tests/environment.yml, and onnx2torch for the peer of import.
The models take 6 GiB of disk, and stay in --folder.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

MODELS = {"resnet50": "ResNet-50", "bert": "BERT-base", "llama": "Llama-shaped"}
ROOT = Path(__file__).resolve().parent.parent
MIB = 1 << 20
TIMES_COPY, ALLOWANCE_SECONDS, MEMORY_BYTES = 1.5, 0.030, 64 * MIB

Command = list[str | Path]


@dataclass
class Cost:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        duration = f"{self.seconds:.1f} s" if self.seconds >= 2 else f"{1000 * self.seconds:.0f} ms"
        return f"{duration}, {self.peak_bytes / MIB:.0f} MiB"


def with_torch(*arguments: str | Path) -> Command:
    """PyTorch stays out of this process, since a child's peak memory starts at its parent's."""
    return [sys.executable, ROOT / "tools/benchmark_torch.py", *arguments]


def measure(command: Command, scratch: Path) -> Cost:
    for older in scratch.iterdir():
        older.unlink()
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Cost(seconds, usage.ru_maxrss * 1024)


def summary(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_bytes for cost in costs))


def peer_cost(verb: str, source: Path, target: Path) -> str:
    try:
        return str(measure(with_torch(verb, source, target), target.parent))
    except subprocess.CalledProcessError:
        return "fails"


def compare(title: str, verb: str, source: Path, target: Path, options: argparse.Namespace) -> bool:
    """Prints a row, and says whether the target holds. Runs alternate, so that noise meets both alike."""
    files = sorted(source.parent.glob(f"{source.name}*"))  # with its external data
    copy: Command = ["cp", *files, target.parent]
    ours: Command = [options.tool, verb, source, "-o", target]
    rounds = [[measure(command, target.parent) for command in (copy, ours)] for _ in range(1 + options.runs)]
    copying, converting = (summary(list(costs)) for costs in zip(*rounds[1:], strict=True))
    peer = "not run" if options.no_peer else peer_cost(verb, source, target)
    allowed = TIMES_COPY * copying.seconds + ALLOWANCE_SECONDS
    holds = converting.seconds <= allowed and converting.peak_bytes <= MEMORY_BYTES
    size = sum(file.stat().st_size for file in files)
    print(
        f"| {verb} {title} | {size / MIB:,.0f} MiB | {1000 * copying.seconds:.0f} ms | {converting} "
        f"| {converting.seconds / copying.seconds:.2f} | {'yes' if holds else 'NO'} | {peer} |",
        flush=True,
    )
    return holds


def make_inputs(name: str, options: argparse.Namespace) -> None:
    archive, model = options.folder / f"{name}.pt2", options.folder / f"{name}.onnx"
    if not archive.exists():
        subprocess.run(with_torch("make", name, archive), check=True)
    if not model.exists() and name == "llama":  # PyTorch's tracer would write a file for each weight
        subprocess.run([options.tool, "export", archive, "-o", model], check=True)
    elif not model.exists():
        subprocess.run(with_torch("trace", name, model), check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=ROOT / "build/pt2bridge")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/benchmark")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--runs", type=int, default=9, help="timed runs of cp and pt2bridge; the peer runs once")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    scratch = options.folder / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        make_inputs(name, options)
    os.sync()

    print("| Conversion | Input | `cp` | pt2bridge | Times `cp` | Within target | Peer |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    results = [
        compare(MODELS[name], verb, options.folder / f"{name}.{source}", scratch / f"model.{target}", options)
        for verb, source, target in (("export", "pt2", "onnx"), ("import", "onnx", "pt2"))
        for name in options.models
    ]
    for older in scratch.iterdir():
        older.unlink()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
