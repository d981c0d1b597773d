"""--quantize: sizes, errors, layouts, and what reads the result."""

import os
from pathlib import Path

import onnx
import pytest
import support
import torch
from snippets import Snippet
from torch import nn
from torchao import quantization as ao

OWN = ("--target", "onnxruntime")
FORMS = [
    pytest.param(kind, flags, id=" ".join((kind, *map(str, flags))))
    for kind in ("int8", "int4")
    for flags in ((), OWN, ("--block-size", 16), ("--target", "tensorrt"))
]
MOST_ERROR = {"int8": 0.025, "int4": 0.13}


class Tied(nn.Module):
    def __init__(self, words, width):
        super().__init__()
        self.table, self.head = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return self.head(self.table(ids).tanh())


def perceptron():
    return nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10))


def keys_of(exported):
    return [tensor.name for tensor in exported.model.graph.initializer]


def error_of(exported, module, *inputs):
    expected = module(*inputs).detach().double()
    return (exported.run(*inputs)[0].double() - expected).norm() / expected.norm()


@pytest.mark.parametrize(("kind", "flags"), FORMS)
def test_a_perceptron_is_small_and_close(kind, flags):
    module, x = perceptron(), torch.randn(16, 256)
    archive = support.save(module, (x,))
    whole = support.convert(archive).path.stat().st_size
    exported = support.convert(archive, "--quantize", kind, *flags)
    assert exported.path.stat().st_size / whole < {"int8": 0.31, "int4": 0.19}[kind] + 0.02 * (16 in flags)
    assert error_of(exported, module, x) < MOST_ERROR[kind]
    assert exported.operators.count("MatMulNBits" if flags == OWN else "DequantizeLinear") == 3
    assert all(key.startswith(tuple(module.state_dict())) for key in keys_of(exported))


@pytest.mark.parametrize(("kind", "flags"), FORMS)
def test_sizes_that_the_block_does_not_divide_and_every_kind_of_product(kind, flags):
    text = (
        "y = torch.addmm(B, F.linear(x, U), V, beta=2, alpha=0.5).T; "
        "torch.cat([(y.T @ W[1:, 3:]).flatten(), x[0] @ U.T, F.embedding(i, E).flatten()])"
    )
    module = Snippet("x: n 71; i: n 2 < 9; U: 37 71; V: 37 66; B: 66; W: 67 13; E: 9 45", text)
    exported = support.convert(module.save(), "--quantize", kind, *flags)
    assert sum(key.endswith("_quantized") for key in keys_of(exported)) == 4
    assert error_of(exported, module, *module.example(5)) < 1.5 * MOST_ERROR[kind]
    assert support.command("import", exported.path, "-o", "back.pt2").returncode == 0
    assert error_of(exported, torch.export.load("back.pt2").module(), *module.example(4)) < 0.02


@pytest.mark.parametrize(("kind", "flags"), FORMS[:2] + FORMS[4:6])
@pytest.mark.parametrize("width", [64, 96, 75])
def test_a_tied_embedding_and_head_share_one_copy(kind, flags, width):
    module, ids = Tied(51, width), torch.randint(51, (2, 7))
    exported = support.export(module, (ids,), "--quantize", kind, *flags)
    assert {key.rpartition("weight")[2] for key in keys_of(exported)} <= {"_quantized", "_scale", "_zero_point"}
    assert len(keys_of(exported)) <= 3
    assert error_of(exported, module, ids) < MOST_ERROR[kind]
    for wrong in (-1, 51):
        with pytest.raises(Exception, match="Non-zero status"):
            exported.run(torch.full_like(ids, wrong))


@pytest.mark.parametrize("flags", [(), OWN])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_models_are_quantized_too(dtype, flags):
    module, ids = Tied(50, 64).to(dtype), torch.randint(50, (2, 7))
    exported = support.export(module, (ids,), "--quantize", "int8", *flags)
    assert "table.weight" not in keys_of(exported)
    assert error_of(exported, module, ids) < 0.02
    for node in exported.optimized().graph.node:  # in float16, that level gives NaN in some models
        assert dtype != torch.float16 or all(a.i != 4 for a in node.attribute if a.name == "accuracy_level")


def test_the_search_beats_the_extremes_and_the_report_has_each_error_worst_first():
    module = Snippet("x: 256 256; U: 64 256; V: 64 256; W: 64 256", "[F.linear(x, w) for w in (U, V, W)]")
    module.V.copy_(module.V**3)
    done = support.command("export", module.save(), "-o", "out.onnx", "--quantize", "int4", "--keep-float", "W")
    lines = [line.split() for line in done.stdout.splitlines()[1:-1]]
    assert [key for _, key in lines] == ["V", "U"]
    exported = support.convert(module.save(), "--quantize", "int4", "--keep-float", "W")
    exported.level = type(exported.level).ORT_DISABLE_ALL
    u, _, w = exported.run(torch.eye(256))
    assert torch.equal(w.T, module.W)
    error = (u.T - module.U).norm() / module.U.norm()
    assert error == pytest.approx(float(lines[1][0]), abs=0.001)
    blocks = module.U.view(-1, 32)
    step = (blocks.amax(1, True) - blocks.amin(1, True)) / 15
    assert error < 0.96 * ((blocks / step).round() * step - blocks).norm() / blocks.norm()


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
@pytest.mark.parametrize("kind", MOST_ERROR)
def test_a_weight_that_is_not_finite_is_named(number, kind):
    module = perceptron()
    module[2].weight.data[100, 7] = number
    archive = support.save(module, (torch.randn(2, 256),))
    assert "the weight `2.weight` has NaN, infinity" in support.failure(3, archive, "--quantize", kind)
    support.convert(archive, "--quantize", kind, "--keep-float", "2.*")


def test_zeros_and_tiny_numbers_stay_zero():
    module = Snippet("x: n 64; W: 4 64", "F.linear(x, W)")
    module.W[:2] = torch.tensor([[0], [1e-42]])
    assert support.convert(module.save(), "--quantize", "int4").run(*module.example())[0][:, :2].abs().max() < 1e-10


def test_what_cannot_be_quantized_is_left_and_said():
    exported = support.convert(Snippet("x: n 2 5; W: 2 2 3", "F.conv1d(x, W)").save(), "--quantize", "int8")
    assert "--quantize has changed nothing" in exported.warnings
    archive = Snippet("x: n 64; W: 64 64", "x @ W").save()
    assert "--opset 21" in support.failure(3, archive, "--quantize", "int4", "--opset", 18)


@pytest.mark.parametrize(
    "flags",
    [
        "--optimize",
        "--precision bfloat16",
        "--optimize --precision float16",
        "--quantize int8",
        "--quantize int4 --precision float16",
        "--quantize int4 --target onnxruntime",
    ],
)
def test_the_bytes_are_the_same_on_every_path_and_at_any_thread_count(flags):
    """The weights take several tiles of each kind."""
    module = Snippet("x: 1 1 517; W: 9002 517; V: 9002 250", "F.linear(x, W) @ V")
    archive, files = module.save(), set()
    for kernels, threads in ("scalar", 1), ("", 2), ("", 7):
        words = "export", archive, "-o", f"{threads}.onnx", "--threads", threads, *flags.split()
        done = support.command(*words, env=os.environ | {"PT2BRIDGE_KERNELS": kernels})
        files.add((done.returncode, done.stdout, Path(f"{threads}.onnx").read_bytes()))
    assert len(files) == 1
    exported = support.convert(archive, *flags.split(), *["--keep-io-types"] * ("precision" in flags))
    assert error_of(exported, module, *module.example()) < (0.15 if "int4" in flags else 0.025)


@pytest.mark.parametrize("flags", ["--optimize", "--precision float16", "--quantize int8"])
def test_a_damaged_weight_is_found_while_it_is_converted(flags):
    module = Snippet("x: 1 1 600; W: 700 600", "F.linear(x, W)")
    archive = module.save()
    data = bytearray(archive.read_bytes())
    data[data.index(module.W[350].numpy().tobytes())] ^= 1
    archive.write_bytes(data)
    assert "the weight `W` is damaged" in support.failure(4, archive, *flags.split())


@pytest.mark.parametrize("flags", [(), ("--optimize",), ("--verify",)])
@pytest.mark.parametrize(
    "config",
    [
        ao.Int8WeightOnlyConfig(),
        ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(32)),
        ao.IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=ao.PerGroup(32)),
        ao.Float8WeightOnlyConfig(),
    ],
    ids=["int8", "int8 in groups", "int4", "float8"],
)
@pytest.mark.usefixtures("warm_python")
def test_torchaos_weights_export_as_they_are(config, flags):
    module, x = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 32)), torch.randn(3, 64)
    ao.quantize_(module, config)
    exported = support.export(module, (x,), *flags)
    support.assert_close(exported.run(x), [module(x).detach()])
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in exported.model.graph.initializer}
    assert all(array.itemsize == 1 for array in stored.values() if array.size >= 32 * 32)
    if "--optimize" not in flags:
        assert stored["0.weight.qdata"].tobytes() == module[0].weight.qdata.view(torch.uint8).numpy().tobytes()
