"""--precision: how weights are rounded, and what stays in float32."""

import onnx
import pytest
import support
import torch
import transformers
from snippets import Snippet
from torch import nn

HALVES = {"float16": torch.float16, "bfloat16": torch.bfloat16}


def in_half(module, *flags, size=3):
    """The export, its results, and PyTorch's for the same rounded inputs."""
    exported = support.convert(module.save(), "--precision", "float16", *flags)
    inputs = [x.half() if x.is_floating_point() else x for x in module.example(size)]
    expected = module(*(x.float() if x.is_floating_point() else x for x in inputs))
    return exported, exported.run(*inputs)[0], expected


def relative_error(got, expected):
    return (got.double() - expected).norm() / expected.double().norm()


def decoder(dtype):
    config = transformers.LlamaConfig(
        vocab_size=50, hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=2, use_cache=False
    )
    module = support.Function(transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval())
    module.forward = lambda ids: module.function(ids).logits
    return module


@pytest.mark.parametrize("name", HALVES)
@pytest.mark.parametrize("source", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_weights_keep_their_keys_and_round_as_pytorch_does(name, source):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(HALVES[name]).float()
    every = every[(every.abs() < 65000) | every.isinf()].sort().values
    ties = (every[1:-2] + every[2:-1]) / 2
    numbers = torch.cat([every, ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0)])
    module = Snippet("x: 1; W: 1", "x * W", source)
    module.W = nn.Parameter(numbers[: len(numbers) // 3 * 3].to(source).view(3, -1).T)
    [(key, stored)] = support.convert(module.save(), "--precision", name).initializers.items()
    assert key == "W"
    assert torch.equal(stored.view(torch.int16), module.W.to(HALVES[name]).view(torch.int16))


def test_plain_layers_get_no_cast():
    text = "y = F.batch_norm(F.conv2d(x, K), V, V).relu().flatten(1); F.layer_norm(F.gelu(F.linear(y, W)) * 3, (8,))"
    exported, got, expected = in_half(Snippet("x: n 2 4 4; K: 3 2 3 3; V: 3 +; W: 8 12", text), "--assume-valid-inputs")
    assert "Cast" not in exported.operators
    assert got.dtype == torch.float16
    assert relative_error(got, expected) < 0.005


@pytest.mark.parametrize(
    ("declared", "text"),
    [
        ("x: n 8", "y = x * 900; y * torch.rsqrt(y.pow(2).mean(-1, True) + 1e-12)"),
        ("x: n 8", "y = x * 900; y / (y * y).sum(-1, True).sqrt()"),
        ("x: n 8", "y = (x * 16).exp(); y / y.sum(-1, True)"),
        ("x: n 8", "x * 0 / (x * 0 + 1e-8) + x"),
        ("x: n 8", "x / 1e-6 * 1e-6"),
        ("x: n 9000 +", "(x * 32).sum(1) / x.size(1)"),
        ("x: n 4; K: 4 +", "x + (torch.arange(x.size(0))[:, None].add(3001).float() * K).sin()"),
        ("x: n 4; i: n 1 < 9000; K: 1 4 +", "x + (i.float() @ K).cos()"),
        ("x: n 4; i: n 4 < 2", "(x + (1 - i.float()) * torch.finfo().min + i[:, :1] * 0).softmax(-1)"),
        ("x: n 4", "x.masked_fill(x < 99, -1e9).softmax(-1)"),
        ("x: n 4 64 +", "y = x * 64; (y @ y.transpose(1, 2) / 8).amax(-1)"),
        ("x: n 3; W: 3 3", "x @ torch.linalg.inv(W.T @ W + torch.eye(3))"),
        ("x: n 3; W: 3", "torch.cond(x.sum() > 0, lambda u, w: u * w, lambda u, w: u.exp() + w, (x, W))"),
    ],
)
def test_what_needs_float32_stays_float32(declared, text):
    exported, got, expected = in_half(Snippet(declared, text))
    assert relative_error(got, expected) < 0.005
    inputs = [x.half() if x.is_floating_point() else x for x in Snippet(declared, text).example()]
    # ONNX Runtime itself keeps float32 between nodes, unless each value is an output.
    model = onnx.load(exported.path)
    model.graph.output.extend(value for value in model.graph.value_info if value.type.tensor_type.elem_type == 10)
    onnx.save(model, exported.path)
    assert exported.run(*inputs)[0].isfinite().all()


def test_a_returned_mask_stays_finite():
    _, got, expected = in_half(Snippet("x: n 4", "x.masked_fill(x < 0, torch.finfo().min)"))
    assert torch.equal(got, expected.clamp(min=-65504).half())


def test_a_small_weight_beyond_the_range_stays_wide():
    module = Snippet("x: n 4; W: 4 4; V: 4", "(x @ W).softmax(-1) * V")
    module.W[0, 0] = 1e5
    exported, got, expected = in_half(module)
    assert {key: x.dtype for key, x in exported.initializers.items()} == {"W": torch.float32, "V": torch.float16}
    assert "`W` has a number beyond the range of float16" in exported.warnings
    assert relative_error(got, expected) < 0.005


def test_a_large_weight_beyond_the_range_is_refused_by_name_until_it_is_kept():
    module = Snippet("x: n 300; W: 300 300", "(x @ W).tanh()")
    module.W[-1, -1] = -65520
    assert "the weight `W` has a number beyond" in support.failure(3, module.save(), "--precision", "float16")
    exported, got, expected = in_half(module, "--keep-float", "W")
    assert torch.equal(exported.initializers["W"], module.W)
    assert relative_error(got, expected) < 0.005


@pytest.mark.parametrize("flags", [(), ("--optimize",)])
def test_a_bfloat16_checkpoint_runs_in_float32_without_a_cast_of_reals(flags):
    module, ids = decoder(torch.bfloat16), torch.randint(50, (2, 5))
    exported = support.export(module, (ids,), "--precision", "float32", *flags)
    types = {value.name: value.type.tensor_type.elem_type for value in exported.model.graph.value_info}
    assert onnx.TensorProto.BFLOAT16 not in types.values()
    assert {x.dtype for x in exported.initializers.values()} == {torch.float32}
    support.assert_agrees(exported, module.float(), (ids,))


@pytest.mark.parametrize("source", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", ["float32", *HALVES])
def test_inputs_and_outputs_follow_unless_they_are_kept(source, name):
    module = Snippet("x: n 4; W: 4 4", "x @ W, x, x.argmax()", source)
    for flags, dtype in ((), getattr(torch, name)), (("--keep-io-types",), source):
        exported = support.convert(module.save(), "--precision", name, *flags)
        assert [y.dtype for y in exported.run(module.example()[0].to(dtype))] == [dtype, dtype, torch.int64]
        assert exported.initializers["W"].dtype == getattr(torch, name)
        assert [y.name for y in exported.model.graph.output][::2] == ["matmul", "argmax"]


def test_a_mutated_buffer_and_its_new_value_have_one_dtype_and_the_file_imports():
    module, x = nn.BatchNorm1d(3).train(), torch.randn(4, 3)
    exported = support.export(module, (x,), "--precision", "float16", "--keep-io-types")
    assert [y.dtype for y in exported.run(x)].count(torch.float16) == 2
    assert support.command("import", exported.path, "-o", "back.pt2").returncode == 0
    assert relative_error(torch.export.load("back.pt2").module()(x), module(x)) < 0.005


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--keep-io-types",), "needs --precision"),
        (("--keep-float", "W"), "needs --precision or --quantize"),
        (("--precision", "float16", "--keep-float", "w*"), "`w*` matches no key"),
        (("--block-size", 32), "needs --quantize"),
        (("--quantize", "int4", "--block-size", 24), "16, 32, 64, 128 or 256"),
    ],
)
def test_a_flag_that_would_do_nothing_is_wrong_usage(flags, words):
    assert words in support.failure(2, Snippet("x: 4; W: 4", "x * W").save(), *flags)


def test_the_bits_of_a_dtype_that_changes_are_refused():
    archive = Snippet("x: 4", "x.view(torch.int16)", torch.bfloat16).save()
    assert "--precision changes" in support.failure(3, archive, "--precision", "float32")
