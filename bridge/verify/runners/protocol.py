"""Loads one model, and runs it for each request on standard input. docs/verify.md has the protocol.

The library puts this script first. Its arguments: a runtime or `any`, any modules to import, and the model's path.
"""

import importlib
import json
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

if sys.path[0] == "":
    del sys.path[0]  # a folder called `onnx` beside the model must not stand in for the package


def report_failure(kind: type[BaseException], error: BaseException, _: object) -> None:
    """The caller shows the last line."""
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    if missing in PACKAGES:
        print(f"{missing} is not installed: {sys.executable} -m pip install {PACKAGES[missing]}", file=sys.stderr)
    else:
        print(f"{kind.__name__}:", *str(error).split(), file=sys.stderr)


PACKAGES = {
    **{name: name for name in ("numpy", "torch", "torchvision", "torchao", "onnx", "onnxruntime", "tract")},
    "openvino": "--no-deps openvino",  # without the package that reports each import
    "cv2": "opencv-python-headless",
}
sys.excepthook = report_failure

import numpy as np  # noqa: E402

Array = np.ndarray[Any, Any]
Request = dict[str, Any]
Run = Callable[[Request, list[Array]], list[Array | None]]
# The dtypes that NumPy lacks, with their numbers in ONNX and their widths.
FOREIGN = {
    "bfloat16": (16, "<u2"),
    "float8_e4m3fn": (17, "|u1"),
    "float8_e4m3fnuz": (18, "|u1"),
    "float8_e5m2": (19, "|u1"),
    "float8_e5m2fnuz": (20, "|u1"),
    "float8_e8m0fnu": (24, "|u1"),
}


def serve(load: Callable[[str, str], Run]) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the libraries print must not pass for a reply
    warnings.simplefilter("ignore")
    runtime, *modules, path = sys.argv[1:]
    for name in modules:
        importlib.import_module(name)
    run = load(path, runtime)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        with np.load(request["inputs"]) as file:
            arrays = [file[f"input_{index}"] for index in range(len(set(file) - {"empty"}))]
        try:
            results = run(request, arrays)
        except Exception as error:  # noqa: BLE001 - whatever stops the model is the answer
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=replies)
            continue
        named: dict[str, Any] = {f"output_{index}": x for index, x in enumerate(results) if x is not None}
        np.savez(request["outputs"], **named)
        print(json.dumps({"count": len(results)}), file=replies)
