#!/usr/bin/env python
"""Time the models of export-models: against the same without checks, another build, or torch.onnx.export's file."""

import argparse
import importlib
import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import corpus
import isolate
import onnx
import runtimes
import torch

PEER_OPSET = 20


def duration(run, inputs):
    start = time.perf_counter()
    run(inputs)
    return time.perf_counter() - start


def session_ratio(runs, inputs, seconds):
    rounds = []
    end = time.perf_counter() + seconds
    while len(rounds) < 5 or time.perf_counter() < end:
        rounds.append([duration(run, inputs) for run in runs])
    return statistics.median(first / second for first, second in rounds[2:])


def ratio(args, paths, folder):
    """Going first, and where a session's memory lies, move the time by a few percent. So both are varied."""
    tensors, expected = torch.load(folder / "runs.pt")[0]
    inputs, ratios = [x.numpy() for x in tensors], []
    for order in (1, -1) * (args.sessions // 2):
        runs = [runtimes.RUNTIMES[args.runtime](path) for path in paths[::order]]
        for run in runs:
            if problem := corpus.mismatch([torch.tensor(y) for y in run(inputs)], expected):
                return "wrong", problem
        ratios.append(session_ratio(runs, inputs, args.seconds / args.sessions) ** order)
    return "pass", statistics.median(ratios)


def export_with_peer(archive):
    program = torch.export.load(archive)
    torch.onnx.export(program, f=archive.with_name("peer.onnx"), opset_version=PEER_OPSET, external_data=False)
    return "pass", ""


def other_side(args, archive, scratch):
    if args.peer:
        if not archive.with_name("peer.onnx").exists():
            list(isolate.run_all({"peer": partial(export_with_peer, archive)}, 1))
        return archive.with_name("peer.onnx")
    flags = [] if args.other else ["--assume-valid-inputs"]
    subprocess.run([args.other or args.tool, "export", archive, "-o", scratch / "other.onnx", *flags], check=True)
    return scratch / "other.onnx"


def node_count(path):
    return sum(node.op_type != "Constant" for node in onnx.load(path).graph.node)


def compare(args, archive):
    """Our latency and count of nodes over the other side's, or None unless both files run and are right."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch) / "ours.onnx", other_side(args, archive, Path(scratch))]
        subprocess.run([args.tool, "export", archive, "-o", paths[0], *args.flags.split()], check=False)
        [(_, (outcome, slower))] = isolate.run_all({"both": partial(ratio, args, paths, archive.parent)}, 1)
        return (slower, node_count(paths[0]) / node_count(paths[1])) if outcome == "pass" else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=Path("build/pt2bridge"))
    parser.add_argument("--flags", default="", help="for our side, as in --flags=--optimize")
    parser.add_argument("--other", type=Path, help="another build, in place of --assume-valid-inputs")
    parser.add_argument("--peer", action="store_true", help="torch.onnx.export, in place of --assume-valid-inputs")
    parser.add_argument("--runtime", choices=runtimes.RUNTIMES, default="onnxruntime")
    parser.add_argument("--only", default="*", help="pattern of model names")
    parser.add_argument("--seconds", type=float, default=4, help="for each model")
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/pt2bridge-acceptance")
    args = parser.parse_args()
    archives = sorted((args.cache / f"torch-{torch.__version__}/models").glob(f"{args.only}/model.pt2"))
    if not archives:
        parser.error("no models: run judge.py export-models first")
    importlib.import_module("cv2" if args.runtime == "opencv" else args.runtime)  # once, and not in each child
    rows = []
    for archive in archives:
        row = compare(args, archive)
        print(
            f"{archive.parent.name:24}", "{:.3f} {:.2f}".format(*row) if row else "not right on both sides", flush=True
        )
        rows += [row] if row else []
    for title, ratios in zip(("Latency", "Nodes"), zip(*rows, strict=True), strict=True):
        print(f"{title} of {len(rows)} models: median {statistics.median(ratios):.3f}, largest {max(ratios):.3f}")


if __name__ == "__main__":
    main()
