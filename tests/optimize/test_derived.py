"""Weights that --optimize derives: their values, their names, and what the other commands say of them."""

import json

import pytest
import support
import torch
from snippets import Snippet
from torch import nn
from torch.export import Dim
from torch.nn.utils import parametrizations

WEIGHTS = "x: ; A: 6 8; B: 8; C: 6 2; D: 2 8; I: 5 < 6"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
@pytest.mark.parametrize(
    "text",
    [
        "A.t()[1:7:2].flip(0).reshape(2, 9)",
        "torch.cat([A, D]).t() * B[:, None]",
        "torch.stack(A.split(2, 1), -1)",
        "F.pad(A[I], (1, 2), value=3)",
        "-A.exp().clamp(max=2) / (1 + B.abs()).sqrt()",
        "(A - A.mean(1, keepdim=True)) / A.pow(2).sum(0).sqrt() + A.amax()",
        "torch.where(A > 0, A, B) * (I % 4).sum()",
    ],
)
def test_arithmetic_on_state_becomes_one_initializer(text, dtype):
    exported = Snippet(WEIGHTS, f"x * ({text})", dtype).checked("--optimize")
    assert exported.operators == ["Mul"]
    assert len(exported.initializers) == 1


def test_an_update_of_low_rank_is_merged():
    assert Snippet("x: 3 4 8; A: 6 8; C: 6 2; D: 2 8", "F.linear(x, A + C @ D / 2)").checked(
        "--optimize"
    ).operators == ["MatMul"]


@pytest.mark.parametrize("norm", [parametrizations.weight_norm, parametrizations.spectral_norm])
def test_a_parametrized_weight_is_stored_as_it_is_used(norm):
    module = norm(nn.Conv1d(3, 4, 2)).eval()
    assert support.assert_same_answers(module, (torch.randn(2, 3, 5),), "--optimize").operators == ["Conv"]


def test_names_start_with_the_key_and_a_bare_key_keeps_its_values():
    module = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 6))
    module[0].weight_transposed = nn.Parameter(torch.randn(2))  # unused, and in the way
    exported = support.assert_same_answers(module, (torch.randn(2, 3, 4),), "--optimize")
    assert list(exported.initializers) == ["0.weight_transposed_1", "0.bias", "1.weight_transposed", "1.bias"]
    assert torch.equal(exported.initializers["1.weight_transposed"], module[1].weight.t())
    assert torch.equal(exported.initializers["1.bias"], module[1].bias)


def test_a_large_weight_is_transposed_in_several_chunks():
    module = nn.Linear(1531, 1777, bias=False)
    exported = support.export(module, (torch.randn(1, 2, 1531),), "--optimize", "--weights", "file")
    assert torch.equal(exported.initializers["weight_transposed"], module.weight.t())


def test_a_tied_embedding_stays_one_copy():
    module = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
    module[1].weight = module[0].weight
    exported = support.assert_same_answers(module, (torch.tensor([[1, 4]]),), "--optimize")
    assert list(exported.initializers) == ["0.weight"]
    assert [weight["key"] for weight in exported.metadata["weights"]] == ["0.weight", "1.weight"]


def test_a_layer_that_is_called_twice_is_transposed_once():
    layer = nn.Linear(4, 4, bias=False)
    exported = support.assert_same_answers(nn.Sequential(layer, layer), (torch.randn(1, 2, 4),), "--optimize")
    assert exported.operators == ["MatMul", "MatMul"]
    assert len(exported.initializers) == 1


def test_narrow_weights_are_not_widened_in_the_file():
    module = Snippet("x: 99; W: 99 99 < 9", "x * W.t().float()")
    module.W.data = module.W.to(torch.int8)
    exported = module.checked("--optimize")
    assert [weight.dtype for weight in exported.initializers.values()] == [torch.int8]


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))
        self.register_buffer("last", torch.ones(3))

    def forward(self, x):
        y = x * self.total.exp()
        self.total += x
        self.last.copy_(x)
        return y


def test_a_buffer_that_changes_is_neither_folded_nor_dropped():
    exported = support.assert_same_answers(Counting(), (torch.randn(3),), "--optimize")
    assert list(exported.initializers) == ["total", "last"]
    assert "Exp" in exported.operators


@pytest.mark.parametrize("text", ["x + A[I + 6]", "x + I // (I * 0)", "x + F.embedding(-1 - I, A)"])
def test_a_fault_in_the_state_still_fails_the_run(text):
    module = Snippet(WEIGHTS, text)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        support.convert(module.save(), "--optimize").run(*module.example())


def test_a_half_weight_that_would_overflow_keeps_its_norm():
    module = nn.Sequential(nn.Conv1d(1, 2, 1, bias=False), nn.BatchNorm1d(2)).half().eval()
    module[0].weight.data.fill_(1000)
    module[1].running_var.fill_(1e-4)
    exported = support.assert_same_answers(module, (torch.full((1, 1, 3), 1e-3).half(),), "--optimize")
    assert "BatchNormalization" in exported.operators


@pytest.mark.parametrize("axes", [{0: Dim.DYNAMIC}, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])
def test_a_bidirectional_lstm_of_two_layers_has_eight_nodes(axes):
    layers = nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True)
    module = support.Function(layers)
    module.forward = lambda x: layers(x)[0]
    with torch.backends.mkldnn.flags(enabled=False):
        exported = support.assert_same_answers(
            module, (torch.randn(2, 5, 4),), "--optimize", dynamic_shapes=(dict.fromkeys(axes, Dim.AUTO),)
        )
    assert len(exported.operators) <= 8


def test_the_result_imports_and_tells_where_each_weight_came_from():
    module, x = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3)).eval(), torch.randn(1, 2, 4)
    archive = support.save(module, (x,))
    path = support.convert(archive, "--optimize").path
    listed = json.loads(support.command("inspect", "--json", path).stdout)["state_dict"]
    assert {entry["key"]: sorted(entry["sources"]) for entry in listed} == {
        "0.weight_folded": ["0.weight", "1.running_var", "1.weight"],
        "0.bias_folded": ["0.bias", "1.bias", "1.running_mean", "1.running_var", "1.weight"],
    }
    assert "parameter, from 0.weight, 1.weight and 1.running_var" in support.command("inspect", path).stdout
    differences = support.command("diff", archive, path).stdout
    assert "now in 0.weight_folded and 0.bias_folded" in differences
    assert "from 0.weight, 1.weight and 1.running_var" in differences

    assert support.command("import", path, "-o", "back.pt2").returncode == 0
    back = torch.export.load("back.pt2")
    assert list(back.state_dict) == ["0.weight_folded", "0.bias_folded"]
    torch.testing.assert_close(back.module()(x), module(x))


@pytest.mark.full
def test_a_large_model_gets_a_data_file_unless_it_goes_to_a_stream():
    archive = support.save(nn.Linear(8200, 8200, bias=False), (torch.randn(1, 8200),))
    assert support.command("export", archive, "-o", "/dev/null", "--optimize").returncode == 0
    for flags, files in ((), ["m.onnx"]), (("--optimize",), ["m.onnx", "m.onnx.data"]):
        assert support.command("export", archive, "-o", archive.with_name("m.onnx"), *flags).returncode == 0
        assert sorted(path.name for path in archive.parent.glob("m.onnx*")) == files
