"""The tables in the source say what PyTorch and ONNX Runtime really do."""

import ast
import re
import runpy

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # these two register their operators
import torchvision  # noqa: F401
from support import ROOT, assert_same_answers

PLACEMENT = {"device", "layout", "memory_format", "pin_memory", "non_blocking"}
STRINGS = r'((?:"(?:[^"\\]|\\.)*"\s*)+)'
REQUIRED = object()
OTHER_NAMESPACES = ("prims.", "quantized_decomposed.", "torchvision.")
TABLE = "\n".join(path.read_text() for path in sorted((ROOT / "bridge/ops/aten").glob("*.def")))
# Names with a default for an argument that their row requires, and a call that leaves it out.
DEFAULT_IN_THE_RULE = {
    "bernoulli_.float": lambda x: x.clone().bernoulli_().mean(),
    "count_nonzero": lambda x: torch.ops.aten.count_nonzero.default(x),
    "norm.Scalar": lambda x: torch.ops.aten.norm.Scalar(x),
    "norm.ScalarOpt_dim": lambda x: torch.ops.aten.norm.ScalarOpt_dim(x, 1, [0]),
}


def joined(strings):
    return ast.literal_eval(f"({strings})")


def read_rows():
    """For each operator's own name: its schema, and the other names that it stands for."""
    rows = {}
    for row in TABLE.split("\nATEN_OP(")[1:]:
        schema, also = joined(re.search(STRINGS, row)[1]), re.search(r"\.also =\s*" + STRINGS, row)
        rows[schema.split("(")[0]] = schema, joined(also[1]).split() if also else []
    return rows


ROWS = read_rows()
ATEN = [name for name in ROWS if not name.startswith("higher_order.")]


def real_schema(name):
    namespace, _, name = (name if name.startswith(OTHER_NAMESPACES) else f"aten.{name}").partition(".")
    base, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")._schema


def default_of(argument):
    if not argument.has_default_value():
        return REQUIRED
    value = argument.default_value
    # PyTorch repeats the default of an int[2]; a row gives it once.
    return value[:1] if isinstance(value, list) and argument.N and len(set(value)) == 1 else value


def parameters(schema):
    """Name, type and default of each argument that matters. The type has no alias marks, lengths or `Sym`."""
    return [(a.name, str(a.type), default_of(a)) for a in schema.arguments if a.name not in PLACEMENT]


def row_parameters(name):
    schema = re.sub(r"int\[\]( \w+=-?\d)", r"int[1]\1", ROWS[name][0])  # one number may stand for a list
    return parameters(torch._C.parse_schema(f"aten::row({schema.partition('(')[2]} -> ()"))


@pytest.mark.parametrize("name", ATEN)
def test_a_row_has_the_real_schema(name):
    assert row_parameters(name) == parameters(real_schema(name))


@pytest.mark.parametrize(("name", "other"), [(name, other) for name in ATEN for other in ROWS[name][1]])
def test_another_name_fits_its_row(name, other):
    ours = {key: default for key, _, default in row_parameters(name)}
    theirs = {key: default for key, _, default in parameters(real_schema(other))}
    assert set(theirs) <= set(ours)
    # An archive leaves out the arguments that have their defaults.
    optional = {key: default for key, default in theirs.items() if default is not REQUIRED}
    differing = {key for key in optional if optional[key] != ours[key]}
    assert all(ours[key] is REQUIRED for key in differing)
    assert not differing or other in DEFAULT_IN_THE_RULE


@pytest.mark.parametrize("name", DEFAULT_IN_THE_RULE)
def test_a_rule_knows_the_default_that_its_row_lacks(name):
    x = torch.randn(64, 64).relu()
    assert_same_answers(DEFAULT_IN_THE_RULE[name], (x,), tolerance=0.05)


def test_no_name_has_two_rows():
    names = [*ROWS, *(other for _, others in ROWS.values() for other in others)]
    assert len(names) == len(set(names))
    assert len(ROWS) == len(re.findall(r"^ATEN_OP\(", TABLE, re.MULTILINE))


def test_higher_order_operators_exist():
    for name in set(ROWS) - set(ATEN):
        assert hasattr(torch.ops.higher_order, name.removeprefix("higher_order."))


def test_the_kernel_table_is_current():
    table = runpy.run_path(ROOT / "tools/generate/runtime_kernels.py")["table"]()
    assert (ROOT / "exporters/targets/onnxruntime/kernels.def").read_text() == table
