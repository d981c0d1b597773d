"""The tables in the source say what PyTorch and ONNX Runtime really do."""

import aten_schemas
import onnx_schemas
import pytest
import runtime_kernels
import torch
from support import ROOT, assert_same_answers

PLACEMENT = {"device", "layout", "memory_format", "pin_memory", "non_blocking"}
REQUIRED = object()
ROWS = aten_schemas.rows()
# Names with a default for an argument that their row requires, and a call that leaves it out.
DEFAULT_IN_THE_RULE = {
    "bernoulli_.float": lambda x: x.clone().bernoulli_().mean(),
    "count_nonzero": lambda x: torch.ops.aten.count_nonzero.default(x),
    "norm.Scalar": lambda x: torch.ops.aten.norm.Scalar(x),
    "norm.ScalarOpt_dim": lambda x: torch.ops.aten.norm.ScalarOpt_dim(x, 1, [0]),
}


def real_schema(overload):
    return torch._C._get_schema(*aten_schemas.split(overload))


def default_of(argument):
    if not argument.has_default_value():
        return REQUIRED
    value = argument.default_value
    # PyTorch repeats the default of an int[2]; a row gives it once.
    return value[:1] if isinstance(value, list) and argument.N and len(set(value)) == 1 else value


def defaults(overload):
    return {a.name: default_of(a) for a in real_schema(overload).arguments if a.name not in PLACEMENT}


@pytest.mark.parametrize(("first", "other"), [(row[0], other) for row in ROWS for other in row[1:]])
def test_another_overload_fits_its_row(first, other):
    ours, theirs = defaults(first), defaults(other)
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


def test_no_overload_has_two_rows():
    names = [name for row in ROWS for name in row]
    assert len(names) == len(set(names))


def test_each_row_has_its_schema():
    known = {f"{name}.{overload}".rstrip(".") for name, own in aten_schemas.overloads().items() for overload, _ in own}
    assert {row[0] for row in ROWS} <= known


def test_higher_order_operators_exist():
    assert all(hasattr(torch.ops.higher_order, name) for name in aten_schemas.HIGHER_ORDER)


@pytest.mark.parametrize(
    ("path", "generator"),
    [
        ("bridge/ops/aten/schemas.def", aten_schemas),
        ("bridge/ops/onnx/operators.def", onnx_schemas),
        ("exporters/targets/onnxruntime/kernels.def", runtime_kernels),
    ],
)
def test_a_generated_table_is_current(path, generator):
    assert (ROOT / path).read_text() == generator.table()
