#!/usr/bin/env python
"""Time the models of export-models in ONNX Runtime, against the same without checks or from another build."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import checks
import corpus
import torch


def duration(run, inputs):
    start = time.perf_counter()
    run(inputs)
    return time.perf_counter() - start


def session_ratio(paths, inputs, seconds):
    runs = [corpus.open_onnx(path) for path in paths]
    rounds = []
    end = time.perf_counter() + seconds
    while len(rounds) < 5 or time.perf_counter() < end:
        rounds.append([duration(run, inputs) for run in runs])
    return statistics.median(first / second for first, second in rounds[2:])


def ratio(paths, inputs, seconds, sessions):
    """Going first, and where a session's memory lies, move the time by a few percent. So both are varied."""
    return statistics.median(
        session_ratio(paths[::order], inputs, seconds / sessions) ** order for order in (1, -1) * (sessions // 2)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=Path("build/pt2bridge"))
    parser.add_argument("--other", type=Path, help="another build, in place of --assume-valid-inputs")
    parser.add_argument("--only", default="*", help="pattern of model names")
    parser.add_argument("--seconds", type=float, default=4, help="for each model")
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/pt2bridge-acceptance")
    args = parser.parse_args()
    archives = sorted((args.cache / f"torch-{torch.__version__}/models").glob(f"{args.only}/model.pt2"))
    if not archives:
        parser.error("no models: run judge.py export-models first")
    sides = [
        (args.tool, "export"),
        (args.other, "export") if args.other else (args.tool, "export --assume-valid-inputs"),
    ]
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch) / name for name in ("ours.onnx", "other.onnx")]
        for archive in archives:
            for (tool, verb), path in zip(sides, paths, strict=True):
                checks.command_line(tool.resolve())(verb, archive, path)
            inputs = torch.load(archive.with_name("runs.pt"))[0][0]
            ratios.append(ratio(paths, inputs, args.seconds, args.sessions))
            print(f"{archive.parent.name:24}{ratios[-1]:.3f}", flush=True)
    print(f"{len(ratios)} models: median {statistics.median(ratios):.3f}, largest {max(ratios):.3f}")


if __name__ == "__main__":
    main()
