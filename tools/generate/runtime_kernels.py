"""Print exporters/targets/onnxruntime/kernels.def: the dtypes at which the CPU provider runs each operator."""

import re
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.capi import _pybind_state

OPSET = 18
OPERATORS = Path(__file__).parents[2] / "bridge/ops/onnx/operators.def"
DTYPES = {
    "bool": "BOOL", "uint8": "UINT8", "uint16": "UINT16", "uint32": "UINT32", "uint64": "UINT64",
    "int8": "INT8", "int16": "INT16", "int32": "INT32", "int64": "INT64",
    "float16": "HALF", "bfloat16": "BFLOAT16", "float": "FLOAT", "double": "DOUBLE",
}  # fmt: skip


def runnable(name: str, position: int) -> set[str]:
    """The types of input `position` that both the standard and the runtime take."""
    opset = next(n for n in range(OPSET, onnx.defs.onnx_opset_version() + 1) if onnx.defs.has(name, n))
    schema = onnx.defs.get_schema(name, opset)
    variable = schema.inputs[position].type_str
    allowed = next(set(c.allowed_type_strs) for c in schema.type_constraints if c.type_param_str == variable)
    kernels: set[str] = set()
    for kernel in _pybind_state.get_all_opkernel_def():
        first, last = kernel.version_range
        is_ours = (kernel.op_name, kernel.domain, kernel.provider) == (name, "", "CPUExecutionProvider")
        if is_ours and first <= schema.since_version <= last:
            kernels |= set(kernel.type_constraints[variable])
    if not kernels and schema.has_function:  # type: ignore[attr-defined]
        kernels.add("tensor(float)")  # the runtime spells it out
    if "tensor(float)" in kernels:
        kernels.add("tensor(float16)")  # the runtime adds these casts itself
    if name in ("GRU", "LSTM"):
        kernels.discard("tensor(double)")  # registered, but it fails when it runs
    return allowed & kernels


def table() -> str:
    lines = [
        f"/* From tools/generate/runtime_kernels.py, for ONNX Runtime {onnxruntime.__version__} at opset {OPSET}. */"
    ]
    for name, inputs in re.findall(r'^ONNX_OP\((\w+), "(.*?)"', OPERATORS.read_text(), re.MULTILINE):
        if "T" in inputs:
            types = runnable(name, inputs.index("T"))
            ours = [dtype for theirs, dtype in DTYPES.items() if f"tensor({theirs})" in types]
            lines.append(f"KERNELS({name}, {'EVERY_DTYPE' if len(ours) == len(DTYPES) else ' | '.join(ours)})")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
