"""OpenVINO, OpenCV, tract and the evaluator of the onnx package, on the CPU."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # the library puts those scripts before this one
    from protocol import Array, Request, Run
    from variants import root_of, variant

Session = Callable[[dict[str, Array]], list[Any]]


def open_openvino(path: str) -> Session:
    """Left alone, it may compute in bfloat16. With one thread, a node that fails would raise no error."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # which makes its import fail
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": max(os.cpu_count() or 1, 2)}
    with open(path, "rb") as file:  # it tells a format by the file's name
        source = path if path.endswith(".onnx") else file.read()
    model = core.compile_model(core.read_model(source), "CPU", settings)
    return lambda feed: list(model(list(feed.values())).to_tuple())


def open_opencv(path: str) -> Session:
    import cv2
    import onnx

    names = [output.name for output in onnx.load(path, "protobuf", load_external_data=False).graph.output]
    net = cv2.dnn.readNetFromONNX(path)

    def run(feed: dict[str, Array]) -> list[Any]:
        for name, array in feed.items():
            net.setInput(cv2.Mat(array, wrap_channels=False), name)  # or a third axis is read as colours
        return list(net.forward(names))

    return run


def open_tract(path: str) -> Session:
    import tract

    model = tract.onnx().load(path).into_model().into_runnable()
    return lambda feed: [output.to_numpy() for output in model.run(list(feed.values()))]


def open_reference(path: str) -> Session:
    import onnx.reference

    evaluator = onnx.reference.ReferenceEvaluator(onnx.load(path, "protobuf"))
    return lambda feed: list(evaluator.run(None, feed))


def load_elsewhere(path: str, runtime: str) -> Run:
    opener = {"openvino": open_openvino, "opencv": open_opencv, "tract": open_tract, "reference": open_reference}[
        runtime
    ]
    session = opener(path)

    def inner_values(feed: dict[str, Array], names: list[str], folder: str) -> list[Any]:
        import onnx

        distinct = list(dict.fromkeys(names))
        model = variant(path, distinct)
        for output in model.graph.output:  # OpenCV gives nothing for one that a node reads too
            model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [f"{output.name} as an output"]))
            output.name += " as an output"
        onnx.load_external_data_for_model(model, root_of(path))
        copy = os.path.join(folder, "inner.onnx")
        onnx.save(model, copy)
        found = dict(zip(distinct, opener(copy)(feed), strict=True))
        return [found[name] for name in names]

    def run(request: Request, arrays: list[Array]) -> list[Array | None]:
        feed, folder = dict(zip(request["input_names"], arrays, strict=True)), os.path.dirname(request["inputs"])
        results = inner_values(feed, request["values"], folder) if "values" in request else session(feed)
        return [
            np.array(x) if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biufc" else None for x in results
        ]

    return run
