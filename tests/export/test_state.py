"""The initializers are the state dict, and every other tensor is a Constant node."""

import onnx
import onnxruntime
import pytest
import torch
from support import INVALID, assert_agrees, assert_same_answers, convert, export, failure, save
from torch import nn


class Holder(nn.Module):
    """Has a buffer for each keyword, and adds up the ones in `used`."""

    def __init__(self, used=(), **tensors):
        super().__init__()
        self.used = used
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def forward(self, x):
        return sum((self.get_buffer(name).sum() for name in self.used), x + 1)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(32, 16)
        self.head = nn.Linear(16, 32, bias=False)
        self.head.weight = self.embedding.weight
        self.unused = nn.Parameter(torch.randn(3), requires_grad=False)
        self.register_buffer("scale", torch.rand(16))
        self.register_buffer("cache", torch.rand(16), persistent=False)
        self.plain = torch.rand(32)

    def forward(self, ids):
        return self.head(self.embedding(ids) * self.scale + self.cache) + self.plain


def assert_initializers(exported, state):
    initializers = exported.initializers
    assert list(initializers) == list(state)
    for key, tensor in state.items():
        assert (initializers[key].dtype, initializers[key].shape) == (tensor.dtype, tensor.shape), key
        assert torch.equal(raw(initializers[key]), raw(tensor)), key


def raw(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor).reshape(-1).view(torch.uint8)


def external(exported):
    """For each initializer that is outside the model: its location, offset and length."""
    graph = onnx.load(exported.path, load_external_data=False).graph
    return {t.name: {e.key: e.value for e in t.external_data} for t in graph.initializer if t.external_data}


def network():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(64, 8)).eval()
    for tensor in model[1].state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 1)
    return model


@pytest.mark.parametrize("core_aten", [False, True])
def test_replacing_the_initializers_equals_load_state_dict(core_aten):
    model, other, inputs = network(), network(), (torch.randn(2, 3, 4, 4),)
    exported = assert_same_answers(model, inputs, core_aten=core_aten)
    assert_initializers(exported, torch.export.load(exported.path.with_suffix(".pt2")).state_dict)
    assert set(exported.initializers) == set(model.state_dict())

    for proto in exported.model.graph.initializer:
        proto.CopyFrom(onnx.numpy_helper.from_array(other.state_dict()[proto.name].numpy(), proto.name))
    onnx.save(exported.model, exported.path)
    assert_agrees(exported, other, inputs)


@pytest.mark.parametrize("core_aten", [False, True])
def test_each_kind_of_tensor_has_its_place(core_aten):
    model = Mixed()
    exported = assert_same_answers(model, (torch.tensor([1, 5]),), core_aten=core_aten)
    assert set(exported.initializers) == {"unused", "embedding.weight", "scale"}
    assert [value.name for value in exported.model.graph.input] == ["ids"]
    assert torch.equal(exported.constants["cache"], model.cache)
    assert torch.equal(exported.constants["plain"], model.plain)


def test_metadata_has_the_order_kinds_and_ties():
    archive = save(Mixed(), (torch.tensor([1, 5]),))
    metadata = convert(archive).metadata
    weights = {weight.pop("key"): weight for weight in metadata["weights"]}
    assert metadata["version"] == 1
    assert list(weights)[:4] == list(torch.export.load(archive).state_dict)
    assert weights == {
        "unused": {"kind": "parameter", "requires_grad": False},
        "embedding.weight": {"kind": "parameter", "requires_grad": True},
        "head.weight": {"kind": "parameter", "requires_grad": True, "value": "embedding.weight"},
        "scale": {"kind": "buffer", "requires_grad": False},
        "cache": {"kind": "non_persistent_buffer", "requires_grad": False},
        "plain": {"kind": "constant", "requires_grad": False},
    }


def test_equal_weights_that_are_not_tied_stay_apart():
    model = Holder(("a", "b"), a=torch.ones(3), b=torch.ones(3))
    exported = assert_same_answers(model, (torch.ones(1),))
    assert_initializers(exported, model.state_dict())
    assert {"a", "b"} <= {name for node in exported.model.graph.node for name in node.input}


@pytest.mark.parametrize("mode", ["inline", "file", "archive"])
def test_views_of_one_storage(mode):
    base = torch.randn(40, 50)
    views = {
        "whole": base,
        "rows": base[7:30],
        "transposed": base.t(),
        "stepped": base[1::2, 3::3],
        "permuted": base.view(4, 10, 50).permute(2, 0, 1),
        "expanded": base[5].expand(9, 50),
        "element": base[3, 4],
    }
    model = Holder(tuple(views), **views)
    assert_initializers(assert_same_answers(model, (torch.ones(1),), "--weights", mode), views)


def test_every_dtype_keeps_its_bits():
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2 complex64"
    state = {f"as_{name}": (torch.rand(2, 3) * 100).to(getattr(torch, name)) for name in names.split()}
    state["empty"] = torch.empty(0, 3)
    state["odd"] = torch.tensor([-0.0, float("nan"), float("inf"), 1e-45])
    exported = export(Holder(**state), (torch.ones(1),))
    assert_initializers(exported, state | {"as_complex64": torch.view_as_real(state["as_complex64"])})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_models_run(dtype):
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU()).to(dtype)
    assert_initializers(assert_same_answers(model, (torch.randn(2, 8, dtype=dtype),)), model.state_dict())


def test_a_key_keeps_its_name_when_an_input_has_it_too():
    model = Holder(("x", "add"), x=torch.rand(2), add=torch.rand(2))
    assert_initializers(assert_same_answers(model, (torch.ones(1),)), model.state_dict())


@pytest.mark.parametrize(
    ("flags", "location"),
    [
        ((), None),
        (("--weights=inline",), None),
        (("--weights=file",), "model.onnx.data"),
        (("--weights=archive",), "model.pt2"),
    ],
)
def test_weights_go_where_they_are_told(flags, location):
    model = network()
    exported = assert_same_answers(model, (torch.randn(2, 3, 4, 4),), *flags)
    places = {key: place["location"] for key, place in external(exported).items()}
    assert places == ({"0.weight": location, "3.weight": location} if location else {})
    assert {path.name for path in exported.path.parent.iterdir()} == {"model.pt2", "model.onnx", location} - {None}
    torch.testing.assert_close(exported.initializers, dict(model.state_dict()), rtol=0, atol=0)


def test_a_strided_weight_cannot_stay_in_the_archive():
    base = torch.randn(40, 50)
    exported = export(Holder(whole=base, turned=base.t()), (torch.ones(1),), "--weights", "archive")
    assert list(external(exported)) == ["whole"]
    assert torch.equal(exported.initializers["turned"], base.t())
    assert not exported.warnings


class Large(nn.Module):
    def __init__(self):
        super().__init__()
        for index in range(3):
            table = torch.zeros(3 << 16, 1024)
            table[-1] = torch.rand(1024)
            self.register_buffer(f"table{index}", table)

    def forward(self, rows):
        return self.table0[rows] + self.table1[rows] + self.table2[rows]


@pytest.mark.full
def test_a_model_over_2_gib():
    model, inputs = Large(), (torch.tensor([0, (3 << 16) - 1]),)
    archive = save(model, inputs)
    assert "--weights file" in failure(INVALID, archive, "--weights", "inline")
    for flags, location in [((), "model.onnx.data"), (("--weights", "archive"), "model.pt2")]:
        exported = convert(archive, *flags)
        assert {place["location"] for place in external(exported).values()} == {location}
        assert torch.equal(exported.run(*inputs)[0], model(*inputs))


def test_unused_state_loads_without_a_warning(capfd):
    module = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 1), torch.nn.BatchNorm2d(3)).eval()
    module.spare = torch.nn.Parameter(torch.ones(300))
    module.register_buffer("mask", torch.ones(2, dtype=torch.bool), persistent=False)
    exported = assert_same_answers(module, (torch.randn(1, 2, 4, 4),))
    assert exported.initializers.keys() == module.state_dict().keys()
    for level in onnxruntime.GraphOptimizationLevel.__members__.values():
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        onnxruntime.InferenceSession(exported.path, options)
    assert not capfd.readouterr().err
