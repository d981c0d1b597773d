"""PT2E's quantization operators, and torchvision's detection operators."""

import sys

import onnx
import pytest
import support
import torch
import torch.ao.quantization.fx._decomposed  # registers the operators
import torch.nn.functional as F
import torchvision
from torch.export import Dim

Q = torch.ops.quantized_decomposed


def test_quantization_per_tensor_becomes_pairs_of_nodes():
    def pairs(x, scale, zero_point):
        settings = [(0.03, 3, -128, 127, torch.int8), (0.02, 100, 0, 127, torch.uint8)]
        results = [Q.dequantize_per_tensor(Q.quantize_per_tensor(x, *s), *s) for s in settings]
        given = scale, zero_point, -127, 127, torch.int8
        return *results, Q.dequantize_per_tensor.tensor(Q.quantize_per_tensor.tensor(x, *given), *given)

    inputs = torch.randn(4, 50) * 3, torch.tensor([0.05], dtype=torch.float64), torch.tensor([-7])
    operators = support.assert_same_answers(pairs, inputs).operators
    assert operators.count("QuantizeLinear") == operators.count("DequantizeLinear") == 3


def test_every_kind_of_quantization_agrees():
    def kinds(x, scales, zero_points):
        results = []
        for bounds in (-128, 127, torch.int8), (0, 15, torch.uint8), (-999, 999, torch.int16), (-99, 99, torch.int32):
            q = Q.quantize_per_channel(x, scales, zero_points, 1, *bounds)
            results += [q, Q.dequantize_per_channel(q, scales, zero_points, 1, *bounds)]
            results.append(Q.dequantize_per_channel(q, scales, None, 1, *bounds, out_dtype=torch.float16))
            for zero_point in 0, 200:
                q = Q.quantize_per_tensor(x.half(), 0.0173, zero_point, *bounds)
                results += [q, Q.dequantize_per_tensor(q, 0.0173, zero_point, *bounds)]
        low, high = torch.tensor(-5), torch.tensor(9)
        results.append(Q.quantize_per_tensor.tensor2(x, scales[0], zero_points[0], low, high, torch.int8))
        for choose in Q.choose_qparams.tensor, Q.choose_qparams_symmetric.tensor:
            results += [*choose(x, 0, 255, 1e-5, torch.uint8), *choose(x.abs(), -128, 127, 1e-5, torch.int8)]
        return results

    support.assert_same_answers(kinds, (torch.randn(2, 3, 20) * 2, torch.rand(3) / 9, torch.tensor([1, 7, 4])))


class QuantizedLinear(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.randint(-127, 128, (3, 8), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(3) / 99)
        self.register_buffer("zero_points", torch.zeros(3, dtype=torch.int64))

    def forward(self, x):
        settings = 0.02, 120, 0, 255, torch.uint8
        weight = Q.dequantize_per_channel(self.weight, self.scales, self.zero_points, 0, -127, 127, torch.int8)
        return torch.nn.functional.linear(
            Q.dequantize_per_tensor(Q.quantize_per_tensor(x, *settings), *settings), weight
        )


def test_quantized_weights_stay_integers():
    module = QuantizedLinear()
    exported = support.assert_same_answers(module, (torch.randn(5, 8),))
    assert not exported.warnings
    for model in exported.at_every_level():
        support.assert_agrees(model, module, (torch.randn(5, 8) * 9,))
    torch.testing.assert_close(exported.initializers, dict(module.state_dict()), rtol=0, atol=0)


def quantized(x, scale=0.02, zero_point=0, dtype=torch.uint8):
    settings = scale, zero_point, torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype
    return Q.dequantize_per_tensor(Q.quantize_per_tensor(x, *settings), *settings)


class QuantizedLayer(torch.nn.Module):
    """Its weights are so large that two products with a byte overflow 16 bits."""

    def __init__(self, function, shape):
        super().__init__()
        self.function = function
        self.register_buffer("weight", torch.randint(100, 128, shape, dtype=torch.int8))

    def forward(self, x):
        return self.function(x, Q.dequantize_per_tensor(self.weight, 0.01, 0, -128, 127, torch.int8))


MATRICES, IMAGES = [(5, 32), (32, 32)], [(1, 8, 5, 5), (8, 8, 3, 3)]
QUANTIZED_LAYERS = {
    "product": (lambda x, w: quantized(x) @ w, MATRICES),
    "signed linear": (lambda x, w: F.linear(quantized(x, 0.02, -128, torch.int8), w), MATRICES),
    "requantized linear": (lambda x, w: quantized(F.linear(quantized(x), w), 1.0), MATRICES),
    "two activations": (lambda x, w: quantized(x) @ quantized(x.T, 0.04, 0, torch.int8), MATRICES),
    "convolution": (lambda x, w: quantized(F.conv2d(quantized(x), w), 2.0), IMAGES),
    "only the weight": (lambda x, w: x @ w, MATRICES),
    "only the input": (
        lambda x, w: quantized(F.conv2d(quantized(x), torch.arange(8.0).view(1, 8, 1, 1).sin())),
        IMAGES,
    ),
    "twice": (lambda x, w: quantized(quantized(x, 0.3), 0.07), MATRICES),
    "interpolation": (lambda x, w: quantized(F.interpolate(quantized(x), (7, 11), mode="bilinear")), IMAGES),
}


@pytest.mark.parametrize("name", QUANTIZED_LAYERS)
def test_a_quantized_layer_is_right_at_every_level(name):
    function, (input_shape, weight_shape) = QUANTIZED_LAYERS[name]
    module, x = QuantizedLayer(function, weight_shape), torch.rand(input_shape) * 2 + 3
    for model in support.export(module, (x,)).at_every_level():
        support.assert_agrees(model, module, (x,))


@pytest.mark.parametrize("name", ["product", "signed linear", "requantized linear", "two activations", "convolution"])
def test_fused_products_get_no_signed_bytes(name):
    """Those saturate only on some processors, so this looks at what the runtime would run."""
    function, (input_shape, weight_shape) = QUANTIZED_LAYERS[name]
    graph = support.export(QuantizedLayer(function, weight_shape), (torch.rand(input_shape),)).optimized().graph
    assert not {"MatMul", "Gemm", "Conv"} & {node.op_type for node in graph.node}
    assert onnx.TensorProto.INT8 not in {tensor.data_type for tensor in graph.initializer}


@pytest.mark.full
def test_verify_takes_these_operators_and_complex_tensors():
    def program(z):
        return (
            z * 1j,
            Q.quantize_per_tensor(z.real, 0.5, 0, 0, 255, torch.uint8),
            torchvision.ops.nms(z.imag, z.real[:, 0], 0.5),
        )

    support.export(program, (torch.randn(5, 4, dtype=torch.complex64),), "--verify", "--python", sys.executable)


def boxes(count):
    """On a coarse grid, so that overlaps fall on the thresholds. Some are empty or have swapped corners."""
    starts = torch.randint(-2, 9, (count, 2))
    return torch.cat([starts, starts + torch.randint(-1, 7, (count, 2))], 1).float()


def test_suppression_keeps_the_same_boxes():
    def suppress(found, scores):
        return [torchvision.ops.nms(found, scores, threshold) for threshold in (0, 0.2, 0.3, 0.5, 2)]

    first, *others = [(boxes(count), torch.randn(count).round(decimals=1)) for count in (20, 300, 1, 0)]
    support.assert_same_answers(suppress, first, dynamic_shapes=({0: Dim.DYNAMIC},) * 2, other_inputs=others)


def test_fewer_than_two_boxes_may_be_kept():
    """torchvision tells tracing that there are at least two."""

    def best(found, scores):
        kept = torchvision.ops.nms(found, scores, 0.5)
        return found[kept[:2]] * 2, scores[kept].topk(kept.shape[0]).values, found[kept].T @ scores[kept]

    first, *others = [(boxes(count), torch.randn(count)) for count in (20, 1, 0)]
    exported = support.assert_same_answers(best, first, dynamic_shapes=({0: Dim.DYNAMIC},) * 2, other_inputs=others)
    assert support.command("import", exported.path, "-o", "again.pt2").returncode == 0
    for inputs in first, *others:
        support.assert_close(torch.export.load("again.pt2").module()(*inputs), best(*inputs))


def test_suppression_in_float64_is_refused():
    inputs = boxes(3).double(), torch.rand(3).double()
    assert "only in float32" in support.refusal(lambda *given: torchvision.ops.nms(*given, 0.5), inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_regions_are_aligned(dtype):
    def align(x, regions):
        settings = [(scale, samples, aligned) for scale, samples in ((1, -1), (0.7, 2)) for aligned in (False, True)]
        return [torch.ops.torchvision.roi_align(x, regions, s, 3, 2, n, aligned) for s, n, aligned in settings]

    def inputs(count, side):
        regions = torch.cat([torch.randint(2, (count, 1)), boxes(count) + torch.rand(count, 4)], 1)
        return torch.randn(2, 3, side, 9, dtype=dtype), regions.to(dtype)

    shapes = {2: Dim.DYNAMIC}, {0: Dim.DYNAMIC}
    support.assert_same_answers(align, inputs(30, 8), dynamic_shapes=shapes, other_inputs=[inputs(5, 4), inputs(0, 5)])


def test_deformable_convolution():
    def convolve(x, weight, bias, offsets, mask):
        return (
            torchvision.ops.deform_conv2d(x, offsets, weight, bias, (2, 1), (1, 2), (1, 2), mask),
            torchvision.ops.deform_conv2d(x[:, :2], offsets[:, :12], weight, None, (2, 1), (1, 2), (1, 2)),
        )

    def inputs(batch):
        shapes = (batch, 4, 7, 5), (6, 2, 3, 2), (6,), (batch, 24, 4, 7), (batch, 12, 4, 7)
        return tuple(torch.randn(shape) * 2 for shape in shapes)

    shapes = {0: Dim.DYNAMIC}, None, None, {0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}
    support.assert_same_answers(convolve, inputs(2), dynamic_shapes=shapes, other_inputs=[inputs(3)])
