"""The benchmark's steps that need ONNX Runtime and not PyTorch: `load` MODEL."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads

import onnxruntime


def load(source: str) -> None:
    onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])


if __name__ == "__main__":
    steps = {"load": load}
    steps[sys.argv[1]](*sys.argv[2:])
