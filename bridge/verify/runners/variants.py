"""Copies of an ONNX model that give its inner values, or whose weights are a little off."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

MOST_SHAKEN_BYTES = 1 << 30  # of external data, which a model in memory has room for
SHAKEN_TYPES = {1: "<f4", 10: "<f2", 11: "<f8"}
LONGEST_SETTING = 8  # such as the scales of a Resize


def messages_in(message: Any, kind: str) -> Iterator[Any]:
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                if field.message_type.name == kind:
                    yield part
                if field.message_type.name != "TensorProto":
                    yield from messages_in(part, kind)


def keep_only(graph: Any, names: Sequence[str]) -> None:
    import onnx

    needed, nodes = set(names), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(node.input, *(inner.input for inner in messages_in(node, "NodeProto")))
            needed.update(output.name for body in messages_in(node, "GraphProto") for output in body.output)
            needed.discard("")
    for field in ("node", "output", "value_info"):
        graph.ClearField(field)
    graph.node.extend(reversed(nodes))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)


def shake(tensors: list[Any], root: str, grain: float, seed: int) -> None:
    """Whole numbers stay, since they may be positions."""
    import onnx

    random, room = np.random.default_rng(seed), MOST_SHAKEN_BYTES
    for tensor in tensors:
        count, place = int(np.prod(tensor.dims)), {entry.key: entry.value for entry in tensor.external_data}
        if tensor.data_type not in SHAKEN_TYPES or count <= LONGEST_SETTING or (place and 8 * count > room):
            continue
        dtype = SHAKEN_TYPES[tensor.data_type]
        if place:
            exact = np.fromfile(root + place["location"], dtype, count, offset=int(place.get("offset", 0)))
            room -= exact.nbytes
        else:
            exact = onnx.numpy_helper.to_array(tensor).ravel()
        noise = (4 * random.random(count, np.float32) - 2) * grain
        moved = np.where(exact == np.floor(exact), exact, exact + exact * noise).astype(dtype)
        tensor.CopyFrom(onnx.numpy_helper.from_array(moved.reshape(tensor.dims), tensor.name))


def root_of(path: str) -> str:
    return os.path.splitdrive(os.path.realpath(path))[0] + os.sep


def variant(path: str, values: Sequence[str], grain: float = 0, seed: int = 0) -> Any:
    """Its external data has paths from `root_of(path)`."""
    import onnx

    model = onnx.load(path, format="protobuf", load_external_data=False)
    if values:
        keep_only(model.graph, values)
    tensors = list(messages_in(model, "TensorProto"))
    # The caller has checked where the data lies. For a model in memory, a runtime follows no link to a cache.
    for entry in (entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"):
        entry.value = os.path.relpath(os.path.realpath(os.path.join(os.path.dirname(path), entry.value)), root_of(path))
    if grain:
        shake(tensors, root_of(path), grain, seed)
    return model
