"""Print bridge/ops/aten/schemas.def: PyTorch's schema for each overload of the operators that have a row."""

import re
import runpy
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # these register their operators
import torch.onnx.ops
import torchao.quantization  # noqa: F401
import torchvision  # noqa: F401
import transformers.integrations.moe  # noqa: F401

ROWS = Path(__file__).parents[2] / "bridge/ops/aten"
OWN_OPERATOR = Path(__file__).parents[1] / "python/pt2bridge/transformers/_attention.py"
WITHOUT_A_ROW = ["_convolution", "sym_size", "sym_numel", "sym_stride"]
OTHER_NAMESPACES = (
    "functorch.",
    "higher_order.",
    "onnx.",
    "prims.",
    "pt2bridge.",
    "quantized_decomposed.",
    "torchao.",
    "torchvision.",
    "transformers.",
)
# PyTorch has no schema for these, and archives give their arguments by position.
VMAP_STEPS = {
    "_add_batch_dim": "Tensor self, int dim, int level",
    "_remove_batch_dim": "Tensor self, int level, int size, int out_dim",
    "_vmap_decrement_nesting": "",
    "_vmap_increment_nesting": "int size, str randomness",
    "lazy_load_decompositions": "",
}
HIGHER_ORDER = {
    "associative_scan": "Graph body, Tensor[] sequences, Tensor[] extra",
    "cond": "Tensor pred, Graph true_graph, Graph false_graph, Tensor[] operands",
    "map_impl": "Graph body, Tensor[] sequences, Tensor[] extra",
    "scan": "Graph body, Tensor[] carried, Tensor[] sequences, Tensor[] extra",
    "while_loop": "Graph condition, Graph body, Tensor[] carried, Tensor[] extra",
    "wrap_with_autocast": "str device, ScalarType? dtype, bool enabled, bool? cache, Graph body, Tensor[] operands",
    "wrap_with_set_grad_enabled": "bool enabled, Graph body, Tensor[] operands",
}


def rows() -> list[list[str]]:
    """The overloads that each row stands for. The first gives it its parameters."""
    text = "".join(path.read_text() for path in sorted(ROWS.glob("*.def")))
    return [names.split() for names in re.findall(r'ATEN_OP\(\w+,\s*"(.*?)"', re.sub(r'"\s+"', "", text))]


def split(overload: str) -> tuple[str, str]:
    """Into PyTorch's name for the operator, and the overload's."""
    namespace, name, *rest = (overload if overload.startswith(OTHER_NAMESPACES) else f"aten.{overload}").split(".")
    return f"{namespace}::{name}", "".join(rest)


def type_text(real_type: object) -> str:
    text = str(real_type).replace("SymInt", "int").replace("SymBool", "bool").replace("number", "Scalar")
    for _ in range(2):
        text = re.sub(r"List\[([^\]]*)\]", r"\1<>", re.sub(r"Optional\[([^\[\]]*)\]", r"\1?", text))
    return text.replace("<>", "[]")


def default_text(argument: torch.Argument) -> str:
    value = argument.default_value
    if isinstance(value, list) and getattr(argument, "N", None) and len(set(value)) == 1:
        value = value[0]  # one number stands for all
    if isinstance(value, str):
        return f'\\"{value}\\"'
    if "ScalarType" in str(argument.real_type) and value is not None:
        return {4: "int64", 6: "float32"}[value]
    return str(value).replace(" ", "")


def row(schema: torch.FunctionSchema) -> tuple[str, str, str]:
    parameters = (
        f"{type_text(a.real_type)} {a.name}{f'={default_text(a)}' if a.has_default_value() else ''}"
        for a in schema.arguments
    )
    return schema.name.removeprefix("aten::").replace("::", "."), schema.overload_name, ", ".join(parameters)


def is_wanted(schema: torch.FunctionSchema) -> bool:
    """Leaves out TorchScript's own overloads, and those with `out=` or named axes."""
    has_names = any(
        "Dimname" in str(a) or ("str" in str(a.type) and a.name in ("dim", "names")) for a in schema.arguments
    )
    is_real = torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
    return is_real and not has_names and not any(a.is_out for a in schema.arguments)


def overloads() -> dict[str, list[tuple[str, str]]]:
    """By operator: the name and the parameters of each overload, in PyTorch's order."""
    if not hasattr(torch.ops.pt2bridge, "cached_attention"):
        runpy.run_path(str(OWN_OPERATOR))
    names = {split(overload)[0] for listed in [*rows(), WITHOUT_A_ROW] for overload in listed}
    names |= {f"{name}_" for name in names}
    found = [row(s) for name in names for s in torch._C._jit_get_schemas_for_operator(name) if is_wanted(s)]
    found += [(f"higher_order.{name}", "", parameters) for name, parameters in HIGHER_ORDER.items()]
    found += [(f"functorch.{name}", "", parameters) for name, parameters in VMAP_STEPS.items()]
    by_name: dict[str, list[tuple[str, str]]] = {}
    for name, overload, parameters in sorted(found, key=lambda schema: schema[0]):
        by_name.setdefault(name, []).append((overload, parameters))
    return by_name


def table() -> str:
    """Operators whose overloads are all alike share their rows."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, own in overloads().items():
        alike.setdefault(tuple(own), []).append(name)
    lines = [f"/* From tools/generate/aten_schemas.py, for PyTorch {torch.__version__.split('+')[0]}. */"]
    for shared, names in alike.items():
        for position, (overload, parameters) in enumerate(shared):
            operators = "" if position else " ".join(names)
            lines.append(f'SCHEMA("{operators}", "{overload}", "{parameters}")')
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
