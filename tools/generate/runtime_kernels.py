"""Print exporters/targets/onnxruntime/kernels.def: the dtypes at which the CPU provider runs each operator."""

import re
from pathlib import Path

import onnx
import onnxruntime
from onnx.defs import OpSchema
from onnx_schemas import main_variable
from onnxruntime.capi import _pybind_state

OPSET = 18
ROOT = Path(__file__).parents[2]
# Their dtype is what they are for, so no other can stand in. The last two have the dtypes of their subgraphs.
CONVERTING = {
    "BitCast",
    "Cast",
    "CastLike",
    "DequantizeLinear",
    "QuantizeLinear",
    "RandomNormalLike",
    "RandomUniformLike",
    "If",
    "Loop",
}
DTYPES = {
    "bool": "BOOL", "uint8": "UINT8", "uint16": "UINT16", "uint32": "UINT32", "uint64": "UINT64",
    "int8": "INT8", "int16": "INT16", "int32": "INT32", "int64": "INT64",
    "float16": "HALF", "bfloat16": "BFLOAT16", "float": "FLOAT", "double": "DOUBLE",
}  # fmt: skip


def written_operators() -> list[OpSchema]:
    sources = [*(ROOT / "exporters").rglob("*.c"), *(ROOT / "bridge/ops/aten").glob("*.def")]
    names = {name for path in sources for name in re.findall(r"\bONNX(?:_|\(\w+, )(\w+)", path.read_text())}
    opsets = range(OPSET, onnx.defs.onnx_opset_version() + 1)
    return [
        onnx.defs.get_schema(name, next(opset for opset in opsets if onnx.defs.has(name, opset)))
        for name in sorted(names - CONVERTING)
        if onnx.defs.has(name)
    ]


def runnable(schema: OpSchema) -> set[str]:
    """The main types that both the standard and the runtime take."""
    name, variable = schema.name, main_variable(schema)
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
    for schema in filter(main_variable, written_operators()):
        ours = [f"P2B_ON_{dtype}" for theirs, dtype in DTYPES.items() if f"tensor({theirs})" in runnable(schema)]
        lines.append(f"KERNELS({schema.name}, {'P2B_ON_ALL' if len(ours) == len(DTYPES) else ' | '.join(ours)})")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
