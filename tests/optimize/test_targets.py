"""Files on the runtimes themselves: each row of a target's tables, and the forms that every file gets."""

import functools

import numpy as np
import onnx
import pytest
import runtimes
import support
import torch
from isolate import run_all
from snippets import Snippet
from torch.utils._pytree import tree_leaves

OPENERS = runtimes.RUNTIMES | {"openvino": functools.partial(runtimes.open_openvino, threads=2)}
OPENERS["tensorrt"] = OPENERS["onnxruntime"]  # which shows that the file is right, not that TensorRT takes it
OTHERS = ["openvino", "opencv", "tract"]
MASK = "u = torch.arange(x.size(1))"
LAYER = "1, 0.0, False, {}, False)[0]"

PORTABLE = [
    ("x: n m < 2", f"{MASK}; ((u <= u[:, None]) & x.bool()[torch.arange(x.size(0))[:, None, None], u]).float()"),
    ("x: n 5 < 2", "(x != 0).cumsum(1).float()"),
    ("x: n 2 4 4", "F.interpolate(x, (64, 6), mode='bilinear'), F.interpolate(x, scale_factor=2)"),
    ("x: n 1 20; W: 4 1 3", "F.group_norm(F.conv1d(x, W), 4)"),
    ("x: 1 480 4 14 14; W: 192 480 1 1 1", "F.conv3d(x, W / 20)"),
    ("x: n 8", "a, b = x.chunk(2, 1); F.gelu(a) * b, F.hardsigmoid(x * 3)"),
]
FAULTS = [
    ("x: n 2 9 9", "F.interpolate(x, (4, 5), mode='bilinear', antialias=True)"),
    ("x: n 2 6", "F.interpolate(x, 7, mode='linear'), F.interpolate(x[..., None], (5, 3), mode='bicubic')"),
    ("x: n 4 < 99; y: 1 4", "x.sum(1).div(7, rounding_mode='trunc'), (y * 9).long() + x, -8 % (x + 1), x * x"),
    ("x: n 4 < 255", "(x.byte() + x.byte()).int(), x.clamp(3, 90), x.cumsum(1)"),
    ("x: 4 4", "x * torch.rsqrt(x.pow(2).mean(-1) + 0.1), x[0, 0].isnan(), x.log().nan_to_num(2)"),
    ("x: 1 2 4 4; W: 2 2 3 3", "F.conv_transpose2d(x, W, stride=2, output_padding=3, dilation=4)"),
    ("x: n 2 6; V: 2 +", "F.avg_pool1d(F.pad(x, (-1, 2), value=3), 2, 1, 1), F.batch_norm(x, x[0, :, 0], V)"),
    ("x: n 6; i: 2 9 < 3", "x.gather(0, i[:, :2]), x[:2].scatter_add(1, i, i.float())"),
    ("x: 10 5", "x.triu(), x.argsort(0), x.topk(2).values"),
    ("x: 2 6 4 4; G: 6", "F.group_norm(x.flatten(2), 1, G, G).sum(), F.group_norm(x.view(2, 6, 2, 8), 2, G, G)"),
    ("x: 1 4 3 3; K: 1 2 3 3; W: 4 2 1 1", "x + F.conv2d(K.softmax(1), W)"),
    ("x: n 16", "x.view(-1, 4, 4)[:, ::2, ::2], x.flip(0), x * x.size(0), x[:, :1] * x.new_zeros(1, 3)"),
    ("x: n 5 2", "torch.cat([x, x]).split([x.size(0), x.size(0)]), F.max_pool1d(x.mT.log(), 2).isnan()"),
    ("x: 1 2 4 4; g: 1 3 3 2", "F.grid_sample(x, g, padding_mode='border', align_corners=False)"),
    ("x: 70000", "(x + 100).cumsum(0)[-3:]"),
    (
        "x: 4 n 2; W: 12 2; U: 12 3",
        f"h = x.new_zeros(2, x.size(1), 3); torch.lstm(x, [h, h], [W, U, -W, U], False, {LAYER.format(True)}",
    ),
    ("x: 4 n 2; W: 9 2; U: 9 3", f"torch.gru(x, x.new_zeros(1, x.size(1), 3), [W, U], False, {LAYER.format(False)}"),
    ("x: 4 2 2; W: 3 2; U: 3 3", f"torch.rnn_relu(x, x.new_zeros(1, 2, 3), [W, U], False, {LAYER.format(False)}"),
    ("x: 2 3 n 8; f: n 8", "a, b = x[..., :4], x[..., 4:]; x * f.cos() + torch.cat([-b, a], -1) * f.sin()"),
]


def outcome_on(runtime, path, inputs, expected):
    """In a child process, since a runtime may end its own."""

    def job():
        for got, want in zip(OPENERS[runtime](path)([x.numpy() for x in inputs]), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)
        return "pass", ""

    return next(iter(run_all({"job": job}, 1)))[1]


def assert_right_on(runtime, module, path):
    inputs = module.example(5)
    assert outcome_on(runtime, path, inputs, [y.numpy() for y in tree_leaves(module(*inputs))]) == ("pass", ""), runtime


@pytest.mark.parametrize(("declared", "text"), PORTABLE, ids=range(len(PORTABLE)))
def test_a_file_without_a_target_runs_elsewhere(declared, text):
    module = Snippet(declared, text)
    path = module.checked().path
    for runtime in OTHERS:
        assert_right_on(runtime, module, path)


@pytest.mark.parametrize(("declared", "text"), FAULTS, ids=range(len(FAULTS)))
def test_a_target_gets_around_its_faults(declared, text):
    module = Snippet(declared, text)
    archive = module.save()
    for runtime in [*OTHERS, "tensorrt"]:
        assert_right_on(runtime, module, support.convert(archive, "--target", runtime).path)


@pytest.mark.parametrize(
    ("declared", "text", "operators"),
    [
        ("x: n", "torch.arange(x.size(0) * 0 + 3) * x[0]", "Gather Mul"),
        ("x: n 5 < 9", "x.cumsum(1)", "CumSum"),
        ("x: 1 2 3 3", "F.interpolate(x, 4, mode='bilinear')", "Resize"),
        ("x: 1 2 3", "F.instance_norm(x)", "InstanceNormalization"),
    ],
)
def test_a_portable_form_is_left_out_where_it_is_not_needed_or_not_exact(declared, text, operators):
    assert Snippet(declared, text).checked("--assume-valid-inputs").operators == operators.split()


@pytest.mark.parametrize("target", [*OTHERS, "onnxruntime", "tensorrt"])
def test_no_remedy_fires_where_there_is_no_fault(target):
    text = (
        "y = F.max_pool2d(F.avg_pool2d(F.conv2d(x, W), 2), 2); y = F.batch_norm(y.relu(), V, V).flatten(1); "
        "y = F.pad(torch.cat(y.split(2, 1)[::-1], 1), (1, 1), value=1).clamp(0, 1); (y * y / 3).cumsum(1).gather(1, i)"
    )
    archive = Snippet("x: 2 4 6 6; W: 4 4 3 3; V: 4 +; i: 2 3 < 4", text).save()
    plain = support.convert(archive, "--optimize", "--assume-valid-inputs").operators
    assert support.convert(archive, "--target", target, "--assume-valid-inputs").operators == plain


@pytest.mark.parametrize("runtime", OTHERS)
@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range_fails_the_run(runtime, index):
    module = Snippet("i: 1 < 5; W: 5 2", "F.embedding(i, W)")
    path = support.convert(module.save(), "--target", runtime).path
    outcome, detail = outcome_on(runtime, path, [torch.tensor([index])], [np.zeros((1, 2), np.float32)])
    assert outcome != "pass"
    assert "AssertionError" not in detail


@pytest.mark.parametrize(
    ("target", "text", "words"),
    [
        ("openvino", "x.double().sin().float()", "needs float64"),
        ("openvino", "x[:0]", "without elements"),
        ("openvino", "x.long() + 2**40", "32 bits"),
        ("openvino", "x.argsort(stable=True)", "not stable"),
        ("openvino", "torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))", "no If"),
        ("opencv", "x.cummax(0).values", "no Loop"),
        ("opencv", "F.pad(x[None, None, None], (1, 1))", "pads up to 5"),
        ("tract", "x.long() @ x.long()", "no MatMul for int64"),
        ("tract", "F.pad(x, (0, x.size(0)))", "fixed amounts"),
        ("tract", "F.avg_pool1d(x.transpose(0, 1), 2)", "fixed number of channels"),
        ("tensorrt", "x.int() & 3", "TensorRT"),
        ("tensorrt", "x.short() * 2", "no int16"),
        ("tensorrt", "F.max_pool1d(x, 2, dilation=2)", "dilation"),
        ("tensorrt", "x[0].repeat(300, 1).flatten().sort().values", "ranks up to"),
        ("tensorrt", "Q.quantize_per_tensor(x, 0.1, 3, -128, 127, torch.int8)", "zero point of 0"),
    ],
)
def test_what_cannot_be_rewritten_is_refused(target, text, words):
    message = support.failure(support.UNSUPPORTED, Snippet("x: n 4 4", text).save(), "--target", target)
    assert words in message
    assert "(1 use)" in message


def test_tensorrt_gets_no_inner_bytes_and_no_newer_opset():
    text = "y = x.byte().t(); (y + y).float().amax(0), torch.where(y > 3, y > 5, y > 1), (x > 2).cumsum(0), x.nonzero()"
    module = Snippet("x: 3 4 < 200", text)
    inferred = onnx.shape_inference.infer_shapes(module.checked("--target", "tensorrt").model)
    dtypes = {support.DTYPES[value.type.tensor_type.elem_type] for value in inferred.graph.value_info}
    assert dtypes <= {torch.bool, torch.int32, torch.int64, torch.float32}
    assert "up to 24" in support.failure(support.UNSUPPORTED, module.save(), "--target", "tensorrt", "--opset", 25)
