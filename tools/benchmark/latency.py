"""Runs two models in turns in one process, and gives the median time of a call of each."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import torch

LEAST_SECONDS = 10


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
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    return partial(session.run, None, {session.get_inputs()[0].name: inputs.numpy()})


def duration(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@torch.no_grad()
def compare(name: str, paths: list[Path], runs: int) -> list[float]:
    calls = [load(path, inputs_for(name)) for path in paths]
    rounds: list[list[float]] = []
    while len(rounds) <= runs or sum(map(sum, rounds)) < LEAST_SECONDS:
        rounds.append([duration(call) for call in calls])
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
