"""import -o model.py: real layers, PyTorch's keys, Python's control flow, and names that stay text."""

import ast
import runpy
import subprocess
import sys
from pathlib import Path

import importing
import onnx
import pytest
import safetensors.torch
import support
import torch
from importing import node, value
from torch import nn
from torch.export import Dim


def as_source(model, *flags):
    """The module, and its text."""
    path = importing.saved(model).with_name("net.py")
    done = support.command("import", importing.saved(model), "-o", path, *flags)
    assert done.returncode == 0, done.stderr
    subprocess.run([Path(sys.executable).with_name("ruff"), "check", "--isolated", "--no-cache", path], check=True)
    return runpy.run_path(str(path))["load"](), path.read_text()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 6)
        self.stem = nn.Sequential(nn.Conv1d(6, 8, 3, padding=1), nn.ReLU(), nn.BatchNorm1d(8), nn.PReLU(8))
        self.rnn = nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(6, 6), nn.LayerNorm(6)) for _ in range(2))
        self.head = nn.Linear(6, 11, bias=False)
        self.gain = nn.Parameter(torch.rand(11))
        for weight in self.parameters():
            nn.init.normal_(weight, std=0.5)

    def forward(self, tokens):
        x, (state, _) = self.rnn(self.stem(self.embed(tokens).transpose(1, 2)).transpose(1, 2))
        for block in self.blocks:
            x = x + block(x)
        return self.head(x) * self.gain, state


def layers(module):
    leaves = ((name, type(x)) for name, x in module.named_modules() if list(x.parameters(recurse=False)))
    return {name: kind for name, kind in leaves if name}


def test_our_export_comes_back_as_it_was():
    original, tokens = Network().eval(), torch.randint(11, (3, 5))
    original.head.weight = original.embed.weight
    module, text = as_source(support.export(original, (tokens,), dynamic_shapes=({0: Dim("n")},)).path)
    assert layers(module) == layers(original)
    assert module.head.weight is module.embed.weight
    assert "pt2bridge" not in text.split("\n", 1)[1]
    trained = Network().eval()
    trained.head.weight = trained.embed.weight
    module.load_state_dict(trained.state_dict())
    torch.testing.assert_close(module(tokens[:2]), trained(tokens[:2]))
    torch.testing.assert_close(module.train()(tokens), trained.train()(tokens))
    torch.testing.assert_close(module.state_dict(), trained.state_dict())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [14, 18])
def test_pytorchs_export_gets_its_keys_back(opset):
    original, other, tokens = Network().eval(), Network().eval(), torch.randint(11, (3, 5))
    torch.onnx.export(original, (tokens,), "traced.onnx", dynamo=False, opset_version=opset)
    module, _ = as_source(Path("traced.onnx").resolve())
    torch.testing.assert_close(module(tokens), original(tokens))
    assert layers(module) == layers(original)
    module.load_state_dict(other.state_dict())
    torch.testing.assert_close(module(tokens), other(tokens))
    assert safetensors.torch.load_file("net.safetensors")["head.weight"].equal(original.head.weight)


CONTROL = """
g (float[n, 3] x, int64 most) => (float[n, 3] y, float[m, n, 3] steps) {
    go = Constant <value = bool {1}> ()
    y, steps = Loop (most, go, x) <body = b (int64 i, bool c, float[n, 3] h)
                                      => (bool again, float[n, 3] o, float[n, 3] s) {
        total = ReduceSum <keepdims = 0> (h)
        zero = Constant <value = float {0}> ()
        is_up = Greater (total, zero)
        o = If (is_up) <then_branch = t () => (float[n, 3] a) { a = MatMul (h, w) },
                        else_branch = e () => (float[n, 3] d) { d = Neg (h) }>
        limit = Constant <value = float {30}> ()
        again = Less (total, limit)
        s = Identity (o)
    }>
}"""


def test_branches_and_loops_are_pythons():
    model = importing.parse(CONTROL, {"w": torch.rand(3, 3) + 0.3})
    module, text = as_source(model)
    assert {ast.If, ast.For} <= {type(x) for x in ast.walk(ast.parse(text))}
    for feed in [(-torch.rand(2, 3), torch.tensor(9)), (torch.rand(1, 3), torch.tensor(2))]:
        support.assert_close([x.detach() for x in module(*feed)], importing.reference(model)(feed))
    module(*feed)[1].sum().backward()
    assert next(module.parameters()).grad.any()


def test_the_source_exports_again():
    tokens, shapes = torch.randint(11, (3, 5)), ({0: Dim("n")},)
    module, _ = as_source(support.export(Network().eval(), (tokens,), dynamic_shapes=shapes).path)
    support.assert_same_answers(module, (tokens,), dynamic_shapes=shapes, other_inputs=[(tokens[:2],)])


def test_a_fixed_size_is_checked():
    module, _ = as_source("g (float[1, 4] x) => (float[1, 4] y) { y = Relu (x) }")
    with pytest.raises(RuntimeError, match=r"x must have the shape \(1, 4\)"):
        module(torch.ones(2, 4))


HOSTILE = [
    "\"); open('owned', 'w') #",
    "'''\nopen('owned', 'w')\n'''",
    "a\\",
    "__class__.__init__",
    "lambda.forward.0",
    "torch",
    "self",
    "\u202e\ufb01%s{0}",
    "../owned",
    "Model.weight",
    "0",
]


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    nodes = [
        node("MatMul", [name, f"{name}.w"], ["h"]),
        node("Mul", ["h", f"{name}.{name}"], ["g"]),
        node("Gemm", ["g", "v"], [f"y{name}"]),
    ]
    nodes[2].name = f"/{name}/{name}/Gemm"
    weights = {f"{name}.w": torch.randn(3, 3), f"{name}.{name}": torch.randn(3), "v": torch.randn(3, 2)}
    model = importing.model(nodes, [value(name, [name, 3])], [f"y{name}"], weights)
    onnx.helper.set_model_props(model, {name: name})
    module, text = as_source(model)
    x = torch.randn(2, 3)
    support.assert_close([module(x).detach()], importing.reference(model)([x]))
    assert module.forward.__globals__["METADATA"] == {name: name}
    assert text.isascii()
    assert not list(Path.cwd().parent.rglob("owned*"))


def test_source_is_not_verified():
    model = importing.saved("g (float[4] x) => (float[4] y) { y = Relu (x) }")
    done = support.command("import", model, "-o", "net.py", "--verify")
    assert (done.returncode, "runs no source" in done.stderr, list(Path().glob("net.*"))) == (2, True, [])


@pytest.mark.parametrize("momentum", [0.1, 0.01, 0.12345, 0.0003])
def test_a_batch_norm_keeps_its_momentum(momentum):
    names = ["weight", "bias", "running_mean", "running_var"]
    norm = node("BatchNormalization", ["x", *(f"norm.{name}" for name in names)], ["y"], momentum=1 - momentum)
    model = importing.model([norm], [value("x", [2, 3])], ["y"])
    model.graph.initializer.extend(importing.proto(f"norm.{name}", torch.rand(3)) for name in names)
    assert as_source(model)[0].norm.momentum == momentum
