"""Loads one model, and runs it for each request on standard input. docs/verify.md has the protocol.

Arguments: `pt2`, `onnx` or `onnx-reference`, any modules to import first, and the model's path. The caller judges.
"""

import ctypes
import importlib
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if sys.path[0] == "":
    del sys.path[0]  # a folder called `onnx` beside the model must not stand in for the package

import numpy as np

if TYPE_CHECKING:  # for an archive, the library puts those scripts before this one
    from load_program import load_program
    from weights import change_weight, shaken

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


def load_archive(path: str) -> Run:
    import torch
    from torch.export.graph_signature import ConstantArgument, InputKind, TensorArgument
    from torch.utils import _pytree as pytree

    program = load_program(path)
    module = program.module()
    specs = [spec.arg for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]

    def to_torch(array: Array) -> torch.Tensor:
        if array.dtype.names:
            return torch.from_numpy(array[array.dtype.names[0]].copy()).view(getattr(torch, array.dtype.names[0]))
        return torch.from_numpy(array.copy())

    def to_numpy(value: Any) -> Array:
        tensor = torch.as_tensor(value).detach().cpu().resolve_conj().resolve_neg()
        name = str(tensor.dtype).removeprefix("torch.")
        if name not in FOREIGN:
            return tensor.numpy().copy()
        bits = tensor.view(torch.uint16 if name == "bfloat16" else torch.uint8).numpy().copy()
        return bits.view([(name, FOREIGN[name][1])])

    class Watcher(torch.fx.Interpreter):
        def __init__(self, names: list[str]) -> None:
            super().__init__(module)
            self.seen: dict[str, Array | None] = dict.fromkeys(names)

        def run_node(self, node: torch.fx.Node) -> Any:
            value = super().run_node(node)
            if node.name in self.seen and isinstance(value, torch.Tensor):
                self.seen[node.name] = to_numpy(value)
            return value

    def weight(key: str) -> torch.Tensor:
        owner, _, name = key.rpartition(".")
        found: torch.Tensor = getattr(module.get_submodule(owner), name)
        return found

    def run(request: Request, arrays: list[Array]) -> list[Array | None]:
        if "changes" in request:
            for change in request["changes"]:
                roles = change.keys() & {"values", "codes", "scales", "zeros"}
                change_weight(weight, change, {role: to_torch(arrays[change[role]]) for role in roles})
            return []
        fed = [to_torch(array) for array in arrays]
        waiting = iter(fed)
        leaves = [
            spec.value
            if isinstance(spec, ConstantArgument)
            else next(waiting)
            if isinstance(spec, TensorArgument)
            else next(waiting).item()
            for spec in specs
        ]
        args, kwargs = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
        updated = [weight(target) if isinstance(target, str) else fed[target] for target in request["updates"]]
        reals = [*module.parameters(), *fed]
        with torch.no_grad(), shaken(reals, request.get("grain", 0), request.get("seed", 0)):
            before = [tensor.clone() for tensor in updated]
            try:
                if "values" in request:
                    watcher = Watcher(request["values"])
                    watcher.run(*leaves, enable_io_processing=False)
                    return list(watcher.seen.values())
                results = [x for x in pytree.tree_leaves(module(*args, **kwargs)) if not isinstance(x, str | None)]
                return [to_numpy(result) for result in results + updated]
            finally:
                for tensor, value in zip(updated, before, strict=True):
                    tensor.copy_(value)

    return run


def tensors_in(message: Any) -> Iterator[Any]:
    """Every TensorProto below a protobuf message."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from [part] if field.message_type.name == "TensorProto" else tensors_in(part)


def load_onnx(path: str, is_reference: bool) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        # The optimiser breaks some valid float16 models. A only has to give answers; B must load as its users load it.
        if not is_reference:
            raise
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    # Export holds a complex input or output as reals, with a last axis for the two parts, and e8m0 as its bits.
    notes = json.loads(session.get_modelmeta().custom_metadata_map.get("pt2bridge", "{}"))
    paired = {output["value"] for output in notes.get("outputs", ()) if output.get("is_complex")}
    exponents = {output["value"] for output in notes.get("outputs", ()) if output.get("is_e8m0")}

    def session_for(names: list[str]) -> Any:
        """One that gives these inner values, and has only the nodes that make them."""
        import onnx

        model = onnx.load(path, format="protobuf", load_external_data=False)
        wanted = set(names)
        nodes = [node for node in model.graph.node if node.op_type == "Constant" or wanted.intersection(node.output)]
        for field in ("node", "output", "value_info"):
            model.graph.ClearField(field)
        model.graph.node.extend(nodes)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        # The caller has checked where the data lies. For a model in memory, the runtime follows no link to a cache.
        for tensor in tensors_in(model):
            for entry in tensor.external_data:
                if entry.key == "location":
                    entry.value = os.path.realpath(os.path.join(os.path.dirname(path), entry.value)).lstrip("/")
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", "/")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def to_runtime(array: Array) -> Any:
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], -1)
        if array.dtype.names == ("float8_e8m0fnu",):
            array = array.view(np.uint8)
        if array.dtype.names:
            number, bits = FOREIGN[array.dtype.names[0]]
            return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(bits), number)
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)

    def to_numpy(value: Any) -> Array | None:
        if not value.has_value() or not value.is_tensor() or value.data_type() == "tensor(string)":
            return None
        for name, (number, bits) in FOREIGN.items():
            if value.element_type() == number:
                data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
                return np.frombuffer(data, [(name, bits)]).reshape(value.shape())
        return np.array(value.numpy()) if value.element_type() < min(FOREIGN.values())[0] else None

    def in_true_dtype(name: str, array: Array) -> Array:
        if name in exponents:
            return array.view([("float8_e8m0fnu", "|u1")])
        return array.view(f"c{2 * array.itemsize}")[..., 0] if name in paired else array

    def run(request: Request, arrays: list[Array]) -> list[Array | None]:
        chosen = session_for(request["values"]) if "values" in request else session
        feed = dict(zip(request["input_names"], map(to_runtime, arrays), strict=True))
        results = zip(chosen.get_outputs(), map(to_numpy, chosen.run_with_ort_values(None, feed)), strict=True)
        return [x if x is None else in_true_dtype(y.name, x) for y, x in results]

    return run


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the libraries print must not pass for a reply
    warnings.simplefilter("ignore")
    kind, *modules, path = sys.argv[1:]
    for name in modules:
        importlib.import_module(name)
    run = load_archive(path) if kind == "pt2" else load_onnx(path, kind == "onnx-reference")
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


if __name__ == "__main__":
    serve()
