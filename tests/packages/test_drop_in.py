"""`pt2bridge.export`, called as `torch.onnx.export` is."""

import collections
import io
import os

import onnx
import onnxruntime
import onnxscript
import pytest
import torch
from onnxscript import opset18 as op
from support import Function
from torch import nn
from torch.export import Dim

pytestmark = pytest.mark.usefixtures("warm_python")
Pair = collections.namedtuple("Pair", ["total", "rest"])


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 300)
        self.eval()

    def forward(self, x, y=None, *, gain=1.0):
        return self.layer(x if y is None else x + y) * gain, x.sum(1)


def ports(model):
    def sizes(port):
        return [size.dim_param or size.dim_value for size in port.type.tensor_type.shape.dim]

    return {port.name: sizes(port) for port in [*model.graph.input, *model.graph.output]}


def agrees(program, module, *args, **kwargs):
    expected = torch.utils._pytree.tree_leaves(module(*args, **kwargs))
    torch.testing.assert_close(program(*args, **kwargs), expected, rtol=1e-4, atol=1e-5)


NAMED = {"input_names": ["rows"], "output_names": ["scores", "sums"]}


@pytest.mark.parametrize(
    ("args", "options"),
    [
        (torch.ones(2, 4), {}),
        ((torch.ones(2, 4), torch.ones(2, 4)), {}),
        ((torch.ones(2, 4),), {"kwargs": {"gain": 3.0, "y": torch.ones(4)}}),
        ((torch.ones(2, 4),), {"dynamic_axes": {"rows": {0: "n"}, "scores": {0: "n"}}}),
        ((torch.ones(2, 4),), {"dynamic_shapes": {"x": {0: Dim("n")}}}),
        ((torch.ones(2, 4), torch.ones(2, 4)), {"dynamic_shapes": [{0: "n"}, {0: "n"}]}),
    ],
)
def test_ports_are_those_of_torch(pt2bridge, args, options):
    ours, theirs = (exporter.export(Mixer(), args, **NAMED, **options) for exporter in (pt2bridge, torch.onnx))
    assert ports(ours.model_proto) == ports(theirs.model_proto)
    assert ours.model_proto.opset_import[0] == theirs.model_proto.opset_import[0]


def test_an_example_batch_of_one_stays_dynamic(pt2bridge):
    model, axes = Mixer(), {"rows": [0], "scores": {0: "batch"}}
    program = pt2bridge.export(model, torch.ones(1, 4), dynamic_axes=axes, **NAMED)
    assert ports(program.model_proto)["rows"] == ["rows_dynamic_axes_1", 4]
    for rows in 1, 5:
        agrees(program, model, torch.randn(rows, 4))


def test_an_output_s_own_size_is_named(pt2bridge):
    options = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "n"}, "y": {0: "found"}}}
    program = pt2bridge.export(Function(lambda x: x[x > 0]).eval(), torch.ones(3), **options)
    assert ports(program.model_proto) == {"x": ["n"], "y": ["found"]}


def test_derived_sizes_and_bounds(pt2bridge):
    module, n = Function(lambda x, y: x.repeat(2) + y).eval(), Dim("n", max=9)
    program = pt2bridge.export(module, (torch.ones(3), torch.ones(6)), dynamic_shapes=(({0: n}, {0: 2 * n}),))
    assert list(ports(program.model_proto).values()) == [["n"], ["2*n"], ["2*n"]]
    agrees(program, module, torch.randn(4), torch.randn(8))


def test_nested_arguments_and_keywords(pt2bridge):
    class Nested(nn.Module):
        def forward(self, parts, *, b, a):
            return {"first": parts["u"] - a, "second": parts["v"][0] / b}

    args, kwargs = ({"u": torch.rand(1, 2), "v": [torch.rand(3)]},), {"a": torch.rand(2), "b": torch.rand(3)}
    options = {"input_names": ["u"], "dynamic_axes": {"u": {0: "n"}, "b": {0: "m"}, "v": {0: "m"}}}
    with pytest.raises(pt2bridge.UsageError, match="`v`"):
        pt2bridge.export(Nested().eval(), args, kwargs=kwargs, **options)
    program = pt2bridge.export(Nested().eval(), args, kwargs=kwargs, **options | {"input_names": ["u", "v"]})
    assert ports(program.model_proto) == {
        "u": ["n", 2],
        "v": ["m"],
        "a": [2],
        "b": ["m"],
        "first": ["n", 2],
        "second": ["m"],
    }
    agrees(program, Nested(), {"u": torch.rand(4, 2), "v": [torch.rand(5)]}, b=torch.rand(5), a=torch.rand(2))


def test_a_named_tuple_names_the_outputs(pt2bridge):
    module = Function(lambda x: Pair(x.sum(), x[1:])).eval()
    assert list(ports(pt2bridge.export(module, torch.ones(3)).model_proto))[1:] == ["total", "rest"]
    assert list(ports(pt2bridge.export(module, torch.ones(3), output_names=["sum"]).model_proto))[1:] == ["sum", "rest"]


def test_an_exported_program(pt2bridge):
    model = Mixer()
    traced = torch.export.export(model, (torch.ones(2, 4),), dynamic_shapes=[{0: Dim.AUTO}])
    program = pt2bridge.export(traced, dynamic_shapes=[{0: Dim("n")}], verify=True, **NAMED)
    assert ports(program.model_proto) == {"rows": ["n", 4], "scores": ["n", 300], "sums": ["n"]}
    agrees(program, model, torch.randn(7, 4))


def test_destinations(pt2bridge):
    model, x, memory = Mixer(), torch.ones(2, 4), io.BytesIO()
    program = pt2bridge.export(model, x, memory, optimize=False)
    assert os.listdir() == []
    held = {x.name: onnx.numpy_helper.to_array(x) for x in onnx.load_from_string(memory.getvalue()).graph.initializer}
    torch.testing.assert_close({key: torch.tensor(x) for key, x in held.items()}, dict(model.state_dict()))
    program.save("saved.onnx")
    pt2bridge.export(model, x, "inline.onnx", external_data=False, opset_version=14)
    pt2bridge.export(model, x, "apart.onnx", verify=True, quantize="int8")
    assert sorted(os.listdir()) == ["apart.onnx", "apart.onnx.data", "inline.onnx", "saved.onnx"]
    assert onnx.load("inline.onnx").opset_import[0].version == 14


def test_a_result_keeps_the_weights_that_it_was_exported_with(pt2bridge):
    """As torch's does, it shares them with the module. They outlive it."""
    model, x = Mixer(), torch.ones(2, 4)
    program, expected = pt2bridge.export(model, x), list(model(x))
    model.double()
    del model
    torch.testing.assert_close(program(x), expected)


def test_tied_and_strided_weights(pt2bridge):
    model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 4), nn.Linear(4, 9, bias=False)).eval()
    model[2].weight, model[1].weight = model[0].weight, nn.Parameter(torch.randn(4, 4).T)
    program = pt2bridge.export(model, torch.tensor([1, 8]), optimize=False)
    assert [x.name for x in program.model_proto.graph.initializer] == ["0.weight", "1.weight", "1.bias"]
    agrees(program, model, torch.tensor([0, 3]))


def test_the_older_way_of_calling(pt2bridge):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Dropout()), torch.ones(2, 4)
    old = {"export_params": True, "do_constant_folding": True, "dynamo": False, "opset_version": 17}
    pt2bridge.export(model, x, "model.onnx", input_names=["x"], keep_initializers_as_inputs=False, **old)
    assert model.training
    assert os.listdir() == ["model.onnx"]
    [got] = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(got), model.eval()(x))
    assert list(ports(pt2bridge.export(Mixer(), (x, {"y": x}), dynamo=False).model_proto))[:2] == ["x", "y"]


@pytest.mark.parametrize(
    "options",
    [
        {"export_params": False},
        {"keep_initializers_as_inputs": True},
        {"export_modules_as_functions": True},
        {"operator_export_type": torch.onnx.OperatorExportTypes.ONNX_ATEN},
        {"opset_version": 11},
        {"dynamic_axes": {"absent": [0]}},
        {"fallback": True},
    ],
)
def test_what_cannot_be_honoured_is_named(pt2bridge, options):
    with pytest.raises((pt2bridge.UsageError, TypeError), match=next(iter(options)).removesuffix("_version")):
        pt2bridge.export(Mixer(), torch.ones(2, 4), "model.onnx", **options)
    assert os.listdir() == []


@torch.library.custom_op("dropped_in::add_and_round", mutates_args=())
def add_and_round(x: torch.Tensor) -> torch.Tensor:
    return torch.round(x + x)


add_and_round.register_fake(torch.empty_like)


def test_a_custom_operator_in_plain_pytorch(pt2bridge):
    module, x = Function(lambda x: add_and_round(x) + 1).eval(), torch.randn(5)
    with pytest.raises(pt2bridge.UnsupportedError, match="add_and_round"):
        pt2bridge.export(module, x)
    table = {torch.ops.dropped_in.add_and_round.default: lambda x: (2 * x).round()}
    agrees(pt2bridge.export(module, x, decompositions=table, verify=True), module, x)


def test_the_calls_of_the_tutorial_on_a_simple_model(pt2bridge):
    model = nn.Sequential(nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1176, 10))
    inputs = (torch.randn(1, 1, 32, 32),)
    with pytest.warns(pt2bridge.ConversionWarning, match="training mode"):
        program = pt2bridge.export(model, inputs, dynamo=True)
    program.optimize()
    program.save("model.onnx")
    onnx.checker.check_model(onnx.load("model.onnx"), full_check=True)
    agrees(program, model, *inputs)


def test_the_calls_of_the_tutorial_on_control_flow(pt2bridge):
    module = Function(lambda x: torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: -x, (x,))).eval()
    program = pt2bridge.export(module, (torch.randn(3),), dynamo=True)
    assert "If" in str(program.model)
    agrees(program, module, torch.ones(3))
    agrees(program, module, -torch.ones(3))


def test_the_calls_of_the_tutorial_on_extending_the_exporter(pt2bridge):
    microsoft = onnxscript.values.Opset(domain="com.microsoft", version=1)

    def add(self, other, alpha: float = 1.0):
        return op.Add(op.Mul(other, op.CastLike(alpha, other)) if alpha != 1 else other, self)

    @onnxscript.script(microsoft)
    def gelu(self: onnxscript.FLOAT, approximate: str = "none") -> onnxscript.FLOAT:
        return microsoft.Gelu(self)

    x, y = torch.randn(3), torch.randn(3)
    for function, inputs, table, written in [
        (lambda x, y: x + y, (x, y), {torch.ops.aten.add.Tensor: add}, ("", "Add")),
        (torch.ops.aten.gelu, (x,), {torch.ops.aten.gelu.default: gelu}, ("com.microsoft", "Gelu")),
        (
            add_and_round,
            (x,),
            {torch.ops.dropped_in.add_and_round.default: lambda x: op.Round(op.Add(x, x))},
            ("", "Round"),
        ),
    ]:
        module = Function(function).eval()
        program = pt2bridge.export(module, inputs, dynamo=True, custom_translation_table=table)
        program.optimize()
        assert written in [(node.domain, node.op_type) for node in program.model_proto.graph.node]
        agrees(program, module, *inputs)
