"""Runs an ONNX model."""

import ctypes
import functools
import json
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # the library puts those scripts before this one
    from other_runtimes import load_elsewhere
    from protocol import FOREIGN, Array, Request, Run, serve
    from variants import root_of, variant


def load_onnx(path: str, runtime: str) -> Run:
    if runtime not in ("any", "onnxruntime"):
        return load_elsewhere(path, runtime)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        # The optimiser breaks some valid float16 models. A only has to give answers; B must load as its users load it.
        if runtime != "any":
            raise
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    # Export holds a complex input or output as reals, with a last axis for the two parts, and e8m0 as its bits.
    notes = json.loads(session.get_modelmeta().custom_metadata_map.get("pt2bridge", "{}"))
    paired = {output["value"] for output in notes.get("outputs", ()) if output.get("is_complex")}
    exponents = {output["value"] for output in notes.get("outputs", ()) if output.get("is_e8m0")}

    @functools.lru_cache(1)
    def session_for(values: tuple[str, ...], grain: float, seed: int) -> Any:
        own = onnxruntime.SessionOptions()
        own.log_severity_level = options.log_severity_level
        own.add_session_config_entry("session.model_external_initializers_file_folder_path", root_of(path))
        unchanged = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        own.graph_optimization_level = unchanged if values else options.graph_optimization_level
        model = variant(path, values, grain, seed)
        return onnxruntime.InferenceSession(model.SerializeToString(), own, ["CPUExecutionProvider"])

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
        values, grain = request.get("values", ()), request.get("grain", 0)
        chosen = (
            session_for(tuple(dict.fromkeys(values)), grain, request.get("seed", 0)) if values or grain else session
        )
        feed = dict(zip(request["input_names"], map(to_runtime, arrays), strict=True))
        names = values or [output.name for output in chosen.get_outputs()]
        found = dict(zip(names, map(to_numpy, chosen.run_with_ort_values(names, feed)), strict=True))
        for output in (output for output in chosen.get_outputs() if output.type.startswith("seq(map")):  # of a ZipMap
            [rows] = chosen.run([output.name], dict(zip(request["input_names"], arrays, strict=True)))
            found[output.name] = np.array([list(row.values()) for row in rows], np.float32)
        results = ((name, found[name]) for name in names)
        return [x if x is None else in_true_dtype(name, x) for name, x in results]

    return run


serve(load_onnx)
