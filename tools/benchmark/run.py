"""Measure pt2bridge beside cp and its peers. Prints Markdown tables, and exits with 1 if a row misses its target.

Run it with a Python that has the packages of tests/requirements.txt, and onnx2torch and pt2bridge. It needs GNU time.
The models take 8 GiB of disk, and stay in --folder.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import graphs
import latency
import onnx
from measure import (
    MIB,
    MOST_MEMORY,
    Command,
    Cost,
    around_the_longest,
    empty,
    heading,
    in_turns,
    measure,
    row,
    summary,
    with_runtime,
    with_torch,
)

ROOT = Path(__file__).resolve().parents[2]
TITLES = {
    "resnet50": "ResNet-50",
    "bert": "BERT-base",
    "llama": "large Llama",
    "decoder": "small Llama",
    "smol": "SmolLM2's sizes",
}
SHRINKING = [
    ("--precision float16", 1.5, "float16"),
    ("--optimize", 2, ""),
    ("--quantize int8 --target onnxruntime", 3, "int8"),
    ("--quantize int4 --target onnxruntime", 3, "int4"),
]
NODE_COUNTS = (1_000, 10_000, 100_000)


@dataclass
class Bench:
    tool: Path
    folder: Path
    runs: int
    has_peers: bool
    forms: list[str]

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def made(self, name: str, command: Callable[[Path], Command]) -> Path:
        path = self.folder / name
        if not path.exists():
            subprocess.run(command(path), check=True)
        return path

    def archive(self, name: str) -> Path:
        return self.made(f"{name}.pt2", lambda path: with_torch("make", name, path))

    def traced(self, name: str) -> Path:
        if name == "llama":  # PyTorch's tracer would write a file for each weight
            return self.made("llama.onnx", lambda path: [self.tool, "export", self.archive(name), "-o", path])
        return self.made(f"{name}.onnx", lambda path: with_torch("trace", name, path))

    def converted(self, verb: str, source: Path, name: str) -> Path:
        subprocess.run([self.tool, *verb.split(), source, "-o", self.folder / name], check=True)
        return self.folder / name

    def peer(self, verb: str, source: Path, target: Path) -> Cost | str:
        try:
            return measure(with_torch(verb, source, target), self.scratch) if self.has_peers else "not run"
        except subprocess.CalledProcessError:
            return "fails"


def copying(bench: Bench) -> Iterator[bool]:
    """At most 1.5 times cp plus 30 ms."""
    work = [
        (verb, TITLES[name], source(name), bench.scratch / target)
        for verb, source, target in (("export", bench.archive, "model.onnx"), ("import", bench.traced, "model.pt2"))
        for name in ("resnet50", "bert", "llama")
    ]
    os.sync()
    heading("Conversion", "Input", "`cp`", "pt2bridge", "Times `cp`", "Peer")
    for verb, title, source, target in work:
        files = sorted(source.parent.glob(f"{source.name}*"))  # with its external data
        commands: list[Command] = [["cp", *files, bench.scratch], [bench.tool, verb, source, "-o", target]]
        copy, ours = in_turns(commands, bench.scratch, bench.runs)
        yield row(
            ours.seconds <= 1.5 * copy.seconds + 0.030 and ours.peak_bytes <= MOST_MEMORY,
            f"{verb.title()} {title}",
            f"{sum(file.stat().st_size for file in files) / MIB:,.0f} MiB",
            f"{1000 * copy.seconds:,.0f} ms",
            ours,
            f"{ours.seconds / copy.seconds:.2f}",
            bench.peer(verb, source, target),
        )


def shrinking(bench: Bench) -> Iterator[bool]:
    """Within the multiple of cp that SHRINKING gives, for the large model."""
    target = bench.scratch / "model.onnx"
    exact = bench.converted("export --optimize --weights inline", bench.archive("smol"), "smol-inline.onnx")
    heading("Model", "Flags", "`cp`", "pt2bridge", "Times `cp`", "ONNX Runtime's converter")
    for name in ("llama", "smol"):
        source = bench.archive(name)
        os.sync()
        for flags, most, converter in SHRINKING:
            commands: list[Command] = [
                ["cp", source, bench.scratch],
                [bench.tool, "export", source, "-o", target, *flags.split()],
            ]
            copy, ours = in_turns(commands, bench.scratch, bench.runs)
            has_peer = converter and name == "smol" and bench.has_peers
            yield row(
                (name == "smol" or ours.seconds <= most * copy.seconds) and ours.peak_bytes <= MOST_MEMORY,
                TITLES[name],
                f"`{flags}`",
                f"{1000 * copy.seconds:,.0f} ms",
                ours,
                f"{ours.seconds / copy.seconds:.2f}",
                measure(with_runtime(converter, exact, target), bench.scratch) if has_peer else "",
            )


def beyond_memory(bench: Bench) -> Iterator[bool]:
    """A checkpoint that is larger than the machine's memory converts in 64 MiB. It takes that much disk for a while."""
    archive, state = bench.folder / "huge.pt2", bench.folder / "huge.safetensors"
    subprocess.run(with_torch("huge", state, archive), check=True)
    command: Command = [bench.tool, "export", archive, "--state", state, "-o", bench.scratch / "model.onnx"]
    heading("Checkpoint", "Flags", "pt2bridge")
    for flags in ("--precision float16", "--quantize int4 --target onnxruntime"):
        cost = measure([*command, *flags.split()], bench.scratch)
        yield row(cost.peak_bytes <= MOST_MEMORY, f"{state.stat().st_size / MIB:,.0f} MiB", f"`{flags}`", cost)
    state.unlink()


def narrow(bench: Bench) -> Iterator[bool]:
    """At least 1,000 times as fast as the peer."""
    source, target = bench.archive("narrow"), bench.scratch / "model.onnx"
    [ours] = in_turns([[bench.tool, "export", source, "-o", target]], bench.scratch, bench.runs)
    peer = bench.peer("export", source, target)
    gain = peer.seconds / ours.seconds if isinstance(peer, Cost) else float("nan")
    heading("Conversion", "pt2bridge", "Peer", "Times as fast")
    yield row(gain >= 1000 and ours.peak_bytes <= MOST_MEMORY, "Export narrow Llama", ours, peer, f"{gain:,.0f}")


def commands_on(bench: Bench, form: str, count: int) -> dict[str, Command]:
    model = bench.folder / f"{form}-{count}.onnx"
    onnx.save(graphs.model(form, count), model)
    archive = bench.converted("import", model, f"{model.stem}.pt2")
    commands: dict[str, Command] = {
        "export": ["export", archive, "-o", bench.scratch / "out.onnx"],
        "import": ["import", model, "-o", bench.scratch / "out.pt2"],
        "upgrade": ["upgrade", archive, "-o", bench.scratch / "out.pt2"],
        "diff": ["diff", model, archive],
    }
    for path in (archive, model):
        text = path.with_name(f"{path.name}.ir")
        text.write_bytes(subprocess.check_output([bench.tool, "print", "--tensors", path]))
        commands[f"inspect {path.suffix}"] = ["inspect", path]
        commands[f"print {path.suffix}"] = ["print", path]
        commands[f"parse {path.suffix}"] = ["parse", text, "-o", bench.scratch / f"out{path.suffix}"]
    if form not in ("wide", "sizes", "joined"):  # these have many inputs or outputs
        commands["verify"] = ["verify", archive, model, "--python", Path(__file__).with_name("echo_runner.py")]
    return {name: [bench.tool, *arguments] for name, arguments in commands.items()}


def median_ratio(small: Iterable[Cost], large: Iterable[Cost]) -> float:
    return statistics.median(long.seconds / short.seconds for short, long in zip(small, large, strict=True))


def growth(bench: Bench) -> Iterator[bool]:
    """Ten times the nodes take at most 12 times the processor time and memory."""
    counts = (f"{count:,} nodes" for count in NODE_COUNTS)
    heading("Graph", "Command", *counts, "Times the time", "Without a warm-up", "Times the memory")
    for form in bench.forms:
        by_count = [commands_on(bench, form, count) for count in NODE_COUNTS]
        for name in by_count[0]:
            commands = [commands[name] for commands in by_count]
            rounds = [around_the_longest(commands, bench.scratch) for _ in range(bench.runs)]
            *shorter, warm_up, longest = zip(*rounds, strict=True)
            by_size = [*shorter, longest]
            costs = [summary(runs) for runs in by_size]
            slower = max(median_ratio(small, large) for small, large in pairwise(by_size))
            larger = max(large.peak_bytes / small.peak_bytes for small, large in pairwise(costs))
            ratios = (f"{ratio:.1f}" for ratio in (slower, median_ratio(shorter[-1], warm_up), larger))
            yield row(max(slower, larger) <= 12, form, f"`{name}`", *costs, *ratios)


def running(bench: Bench) -> Iterator[bool]:
    """At most 1.05 times the peer's file in ONNX Runtime, and 1.1 times the original archive in PyTorch."""
    heading("Model", "Runtime", "Ours", "Reference", "Times the reference")
    for name in ("resnet50", "bert", "decoder"):
        archive = bench.archive(name)
        peers = bench.made(f"{name}-peer.onnx", partial(with_torch, "export", archive))
        exported = bench.converted("export", archive, f"{name}-ours.onnx")
        returned = bench.converted("import", exported, f"{name}-back.pt2")
        for runtime, paths, most in (("ONNX Runtime", [exported, peers], 1.05), ("PyTorch", [returned, archive], 1.1)):
            ours, theirs, ratio = latency.compare(name, paths, bench.runs)
            cells = f"{1000 * ours:.0f} ms", f"{1000 * theirs:.0f} ms", f"{ratio:.2f}"
            yield row(ratio <= most, TITLES[name], runtime, *cells)


def loading(bench: Bench) -> Iterator[bool]:
    """With --optimize, ONNX Runtime loads the file in at most 1.05 times the time and memory of the peer's."""
    archive = bench.archive("smol")
    files = {
        "The peer's": bench.made("smol-peer.onnx", partial(with_torch, "export", archive)),
        "No flag": bench.converted("export", archive, "smol-plain.onnx"),
        "`--optimize`": bench.converted("export --optimize", archive, "smol-optimized.onnx"),
        "With `--weights inline`": bench.converted("export --optimize --weights inline", archive, "smol-inline.onnx"),
    }
    commands: list[Command] = [with_runtime("load", path) for path in files.values()]
    costs = in_turns(commands, bench.scratch, bench.runs)
    heading("File", "A process that loads it")
    for title, cost in zip(files, costs, strict=True):
        is_light = max(cost.seconds / costs[0].seconds, cost.peak_bytes / costs[0].peak_bytes) <= 1.05
        yield row(is_light or title != "`--optimize`", title, cost)


def generating(bench: Bench) -> Iterator[bool]:
    """Beside onnxruntime-genai's builder."""
    import language

    return language.compare(bench.folder, bench.scratch)


def from_a_module(bench: Bench) -> Iterator[bool]:
    """pt2bridge.export takes less time and memory than torch.onnx.export. Each process also makes the module."""
    heading("Model", "Making it", "With `pt2bridge.export`", "With `torch.onnx.export`")
    for name in ("resnet50", "bert", "llama"):
        steps = ("module", "drop-in", "torch-onnx")
        made, ours, peer = (
            measure(with_torch(step, name, bench.scratch / "model.onnx"), bench.scratch) for step in steps
        )
        yield row(ours.seconds < peer.seconds and ours.peak_bytes <= peer.peak_bytes, TITLES[name], made, ours, peer)


def checking(bench: Bench) -> Iterator[bool]:
    """verify takes at most twice as long as a process that loads and runs both models once."""
    archive = bench.archive("resnet18")
    model = bench.made("resnet18.onnx", lambda path: [bench.tool, "export", archive, "-o", path])
    verifying: list[str | Path] = [bench.tool, "verify", archive, model, "--python", sys.executable]
    commands = [with_torch("once", archive, model), verifying]
    once, verify = (cost.seconds for cost in in_turns(commands, bench.scratch, min(bench.runs, 3)))
    heading("Model", "Running both once", "`verify`", "Ratio")
    yield row(verify <= 2 * once, "ResNet-18", f"{once:.1f} s", f"{verify:.1f} s", f"{verify / once:.2f}")


def main() -> int:
    parts = {
        part.__name__: part
        for part in (
            copying,
            shrinking,
            beyond_memory,
            narrow,
            growth,
            running,
            loading,
            generating,
            from_a_module,
            checking,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=ROOT / "build/pt2bridge")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/benchmark")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--forms", nargs="+", choices=graphs.FORMS, default=list(graphs.FORMS), help="for growth")
    parser.add_argument("--runs", type=int, default=9, help="timed runs of cp and pt2bridge; a peer converts once")
    parser.add_argument("--no-peer", action="store_true", help="do not time the peers' conversions")
    options = parser.parse_args()
    bench = Bench(options.tool, options.folder, options.runs, not options.no_peer, options.forms)
    bench.scratch.mkdir(parents=True, exist_ok=True)
    results = [holds for name in options.parts for holds in parts[name](bench)]
    empty(bench.scratch)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
