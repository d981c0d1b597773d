"""Print bridge/ops/aten/schemas.def: PyTorch's whole schema for each overload of the operators in our tables."""

import re
from pathlib import Path

import torch

TABLES = Path(__file__).parents[2] / "bridge/ops/aten"
WITHOUT_A_ROW = ["_convolution", "sym_size", "sym_numel", "sym_stride"]


def known_names() -> list[str]:
    text = re.sub(r'"\s+"', "", "".join(path.read_text() for path in TABLES.glob("*.def")))
    overloads = (
        re.findall(r'ATEN_OP\(\w+,\s*"([\w.]+)\(', text) + " ".join(re.findall(r'\.also =\s*"(.*?)"', text)).split()
    )
    names = {overload.split(".")[0] for overload in overloads} | set(WITHOUT_A_ROW)
    return sorted(names | {f"{name}_" for name in names})


def row(schema: torch.FunctionSchema) -> str:
    """Types are as TorchScript sees them. A default is only marked, by `=`."""
    arguments = [f"{a.real_type} {a.name}{'=' * a.has_default_value()}" for a in schema.arguments]
    text = ",".join(arguments).replace("SymInt", "int").replace("List[", "[").replace("Optional[", "?[")
    return f'SCHEMA("{schema.name.removeprefix("aten::")}", "{schema.overload_name}", "{text}")'


def is_wanted(schema: torch.FunctionSchema) -> bool:
    """Leaves out TorchScript's own overloads, and those with `out=` or named axes."""
    has_names = any(
        "Dimname" in str(a) or ("str" in str(a.type) and a.name in ("dim", "names")) for a in schema.arguments
    )
    is_real = torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
    return is_real and not has_names and not any(a.is_out for a in schema.arguments)


def table() -> str:
    lines = [f"/* From tools/generate/aten_schemas.py, for PyTorch {torch.__version__.split('+')[0]}. */"]
    for name in known_names():
        schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
        lines += [row(schema) for schema in schemas if is_wanted(schema)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
