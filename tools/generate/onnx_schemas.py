"""Print bridge/ops/onnx/operators.def: what each standard ONNX operator takes, at each opset that we write."""

import itertools
from collections.abc import Sequence

import onnx
from onnx.defs import OpSchema
from onnxruntime.capi import _pybind_state

OLDEST_OPSET, NEWEST_IN_RUNTIME = 13, 26
DTYPE_COUNT = 21  # as in bridge/ir/dtype.h
DTYPE_BITS = {
    f"tensor({name.lower()})": 1 << number for name, number in onnx.TensorProto.DataType.items() if number < DTYPE_COUNT
}
FIXED_LETTERS: dict[tuple[str, ...], str] = {("tensor(int64)",): "I", ("tensor(bool)",): "B", ("tensor(float)",): "F"}
KERNELS = [k for k in _pybind_state.get_all_opkernel_def() if (k.domain, k.provider) == ("", "CPUExecutionProvider")]


def histories() -> dict[str, list[OpSchema]]:
    """Each operator's versions, oldest first, from the one that the oldest opset has."""
    found: dict[str, list[OpSchema]] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        if not schema.domain:
            earlier = found.get(schema.name, []) if schema.since_version > OLDEST_OPSET else []
            found[schema.name] = [] if schema.deprecated else [*earlier, schema]
    return found


def main_variable(schema: OpSchema) -> str:
    """The type variable that the first output shares with an input, or else the first input's."""
    variables = [i.type_str for i in schema.inputs if i.is_homogeneous and len(i.types) > 1]
    return schema.outputs[0].type_str if schema.outputs[0].type_str in variables else next(iter(variables), "")


def signature(schema: OpSchema, parameters: Sequence[OpSchema.FormalParameter], are_inputs: bool) -> str:
    letters = ""
    for parameter in parameters:
        otherwise = "A" if "to" in schema.attributes and not are_inputs else "X"
        is_main = parameter.type_str == main_variable(schema) and parameter.is_homogeneous
        letter = "T" if is_main else FIXED_LETTERS.get(tuple(parameter.types), otherwise)
        is_optional = parameter.option == OpSchema.FormalParameterOption.Optional or not parameter.min_arity
        letters += letter.lower() if is_optional and are_inputs else letter
        letters += "*" if parameter.option == OpSchema.FormalParameterOption.Variadic else ""
    return letters


def attribute_word(attribute: OpSchema.Attribute) -> str:
    default = attribute.default_value
    if default.type in (default.INT, default.STRING):
        return f"{attribute.name}={default.i if default.type == default.INT else default.s.decode()}"
    return attribute.name + "!" * attribute.required


def has_kernel(schema: OpSchema) -> bool:
    """A kernel whose range has no end serves only its first version. The runtime spells out a function itself."""
    version = schema.since_version
    ranges = [kernel.version_range for kernel in KERNELS if kernel.op_name == schema.name]
    is_served = any(first == version or first < version <= last <= NEWEST_IN_RUNTIME for first, last in ranges)
    is_function = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    return is_served or is_function or version > NEWEST_IN_RUNTIME


def columns(schema: OpSchema) -> str:
    attributes = " ".join(attribute_word(attribute) for _, attribute in sorted(schema.attributes.items()))
    types = {name for parameter in (*schema.inputs, *schema.outputs) for name in parameter.types}
    dtypes = sum(DTYPE_BITS.get(name, 0) for name in types)
    inputs, outputs = signature(schema, schema.inputs, True), signature(schema, schema.outputs, False)
    return f'"{inputs}", "{outputs}", "{attributes}", {dtypes:#x}, {str(has_kernel(schema)).lower()}'


def table() -> str:
    lines = [f"/* From tools/generate/onnx_schemas.py, for onnx {onnx.__version__}. ops/op.h explains the columns. */"]
    for name, versions in histories().items():
        changes = [next(same) for _, same in itertools.groupby(versions, columns)]
        rows = ",\n        ".join(f"{{{schema.since_version}, {columns(schema)}}}" for schema in changes)
        lines += [f"ONNX_OP({name}, {rows})"] if rows else []
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
