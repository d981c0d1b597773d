"""Runs two models in turns in one process."""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads

import onnxruntime
import torch

LEAST_SECONDS = 15


def inputs_for(name: str) -> torch.Tensor:
    torch.manual_seed(0)
    return torch.randn(2, 3, 224, 224) if name == "resnet50" else torch.randint(1000, (2, 64))


def load(path: Path, inputs: torch.Tensor) -> Callable[[], object]:
    """One thread, since the idle threads of one session would spin while the other runs."""
    if path.suffix == ".pt2":
        torch.set_num_threads(1)
        return partial(torch.export.load(path).module(), inputs)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    return partial(session.run, None, {session.get_inputs()[0].name: inputs.numpy()})


def duration(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@torch.no_grad()
def compare(name: str, paths: list[Path], runs: int) -> tuple[float, float, float]:
    """The median time of each, and the median ratio within a round, which a drifting machine disturbs least."""
    calls = [load(path, inputs_for(name)) for path in paths]
    rounds: list[list[float]] = []
    while len(rounds) <= runs or sum(map(sum, rounds)) < LEAST_SECONDS:
        rounds.append([duration(call) for call in calls])
    first, second = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
    return first, second, statistics.median(one / other for one, other in rounds[1:])
