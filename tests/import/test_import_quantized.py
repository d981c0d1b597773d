"""Quantised operators give ONNX Runtime's numbers, and the output of its quantiser imports."""

from pathlib import Path

import importing
import onnx
import pytest
import support
import torch
from contrib import Sheet, Stored, draw, first_then_full
from onnx import TensorProto
from onnxruntime import quantization

BYTES = (torch.uint8, torch.int8)
BATCHES = ({"n": 3}, {"n": 1})


def scales(*shape, around=0.05):
    return around * (0.5 + torch.rand(shape))


def operand(sheet, shape, dtype, around=0.05):
    return sheet.input(shape, dtype=dtype), scales(around=around), draw((), dtype)


def weights(shape, dtype):
    """Seven bits, since ONNX Runtime's AVX2 kernels saturate on pairs of large products."""
    return draw(shape, dtype) // 2


@pytest.mark.parametrize("dtypes", first_then_full([torch.int8], [torch.uint8, torch.uint16, torch.int16]))
def test_quantizing_rounds_to_even_and_saturates(dtypes):
    sheet = Sheet()
    halves = sheet.input([801], lambda *_: torch.cat([torch.arange(-400, 399) / 4, torch.tensor([-1e6, 1e6])]))
    x = sheet.input(["n", 5, 7])
    for dtype in dtypes:
        sheet.add("QuantizeLinear", halves, 0.5, torch.tensor(3, dtype=dtype))
        for scale, attributes in [
            (scales(), {}),
            (scales(1), {}),
            (scales(5), {}),
            (scales(7), {"axis": -1}),
        ]:
            zero = draw(scale.shape, dtype)
            for domain in ("", "."):
                given = {"axis": 1, **attributes}
                stored = sheet.add(f"{domain}QuantizeLinear", x, scale, zero, **given)
                sheet.add(f"{domain}DequantizeLinear", stored, scale, zero, **given)
    sheet.add("QuantizeLinear", x, 0.01)
    sheet.add("QuantizeLinear", x, 0.01, output_dtype=TensorProto.INT8)
    sheet.add("DequantizeLinear", draw((5,), torch.int32), scales(5), axis=0)
    half = torch.tensor(0.013, dtype=torch.float16)
    sheet.add("DequantizeLinear", sheet.input([9], dtype=torch.int8), half, draw((), torch.int8))
    imported = sheet.check(*BATCHES, {"n": 0}, tolerance=0)
    assert not list(imported.program.parameters())


def test_blocks():
    sheet = Sheet()
    x = sheet.input([4, 10])
    for axis, block, shape in [(1, 4, (4, 3)), (-1, 5, (4, 2)), (0, 2, (2, 10)), (0, 64, (1, 10))]:
        given = scales(*shape), draw(shape, torch.int8)
        stored = sheet.add("QuantizeLinear", x, *given, axis=axis, block_size=block)
        sheet.add("DequantizeLinear", stored, *given, axis=axis, block_size=block)
    sheet.check(tolerance=0)


def test_float8():
    sheet = Sheet()
    x = sheet.input([200], lambda shape, _: torch.randn(shape) * torch.logspace(-3, 5, 200))
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        zero = torch.zeros((), dtype=dtype)
        sheet.add("DequantizeLinear", sheet.add("QuantizeLinear", x, 0.3, zero), 0.3, zero)
        sheet.add("DequantizeLinear", torch.randn(6).to(dtype), 0.3)
    assert not list(sheet.check(tolerance=0).program.parameters())


@pytest.mark.parametrize(("kind", "low"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_four_bits_stay_packed(kind, low):
    def nibbles(*shape):
        return Stored(torch.randint(low, low + 16, shape), kind)

    sheet = Sheet()
    sheet.add("DequantizeLinear", nibbles(5, 33), scales(5, 3), nibbles(5, 3), block_size=16)
    sheet.add("DequantizeLinear", sheet.add("Transpose", nibbles(3, 5)), scales(5), axis=0)
    x, zero = sheet.input([50]), nibbles()
    sheet.add("DequantizeLinear", sheet.add("QuantizeLinear", x, 0.1, zero), 0.1, zero)
    sheet.add("DequantizeLinear", sheet.add("QuantizeLinear", x, 0.1, output_dtype=kind), 0.1)
    state = sheet.check(tolerance=0).program.state_dict
    assert state["w0"].numpy().tobytes() == sheet.initializers[0].raw_data


def test_four_bits_are_refused_where_a_byte_would_differ():
    nibbles = Stored(torch.arange(4), TensorProto.INT4)
    sheet = Sheet()
    sheet.add("QuantizeLinear", sheet.input([4]), scales(4), nibbles, axis=0)
    sheet.add("CastLike", sheet.input([4]), nibbles)
    message = importing.refusal(sheet.model())
    assert "CastLike" in message
    assert "an archive cannot hold integers of 2 or 4 bits" in message


def test_dynamic_quantization():
    sheet = Sheet()
    for make in (torch.randn, torch.rand, torch.zeros, lambda shape: -torch.rand(shape)):
        x = sheet.input(["n", 40], lambda shape, _, make=make: make(shape))
        sheet.add("DynamicQuantizeLinear", x, outputs=range(3))
    sheet.check(*BATCHES, tolerance=0)


@pytest.mark.parametrize("dtypes", first_then_full(BYTES, (torch.uint8,) * 2, (torch.int8,) * 2))
def test_products(dtypes):
    left, right = dtypes
    sheet = Sheet()
    a, a_scale, a_zero = operand(sheet, ["n", 2, 600], left)
    matrix = operand(sheet, ["n", 600], left)
    b, result = weights((600, 9), right), (scales(around=20), draw((), left))
    for shape in ((), (9,)):
        b_scale, b_zero = scales(*shape), weights(shape, right)
        sheet.add("MatMulInteger", a, b, a_zero, b_zero)
        sheet.add("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zero, *result)
        sheet.add(".MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, torch.randn(9))
        sheet.add(".DynamicQuantizeMatMul", sheet.input(["n", 600]), b, b_scale, b_zero, torch.randn(9))
        bias = torch.randint(-9999, 9999, (9,), dtype=torch.int32)
        sheet.add(".QGemm", *matrix, b.T, b_scale, b_zero, bias, *result, transB=1, alpha=0.7)
        sheet.add(".QGemm", *matrix, b, b_scale, b_zero)
    sheet.check(*BATCHES, tolerance=1e-5)


def test_sums_are_exact_and_wrap_in_int32():
    sheet = Sheet()
    for length in (1001, 40001):
        full = torch.full((1, length), 255, dtype=torch.uint8)
        sheet.add("MatMulInteger", sheet.input([1, length], lambda *_, full=full: full, torch.uint8), full.T)
    sheet.check()


@pytest.mark.parametrize("dtype", first_then_full(*BYTES))
def test_convolutions(dtype):
    sheet = Sheet()
    x, x_scale, x_zero = operand(sheet, ["n", 4, "h", 9], dtype)
    result, bias = (scales(around=1), draw((), dtype)), torch.randint(-999, 999, (6,), dtype=torch.int32)
    for attributes in [{}, {"pads": [1, 0, 2, 1], "strides": [2, 1]}, {"group": 2, "auto_pad": "SAME_LOWER"}]:
        w = weights((6, 4 // attributes.get("group", 1), 3, 2), dtype)
        sheet.add("ConvInteger", x, w, x_zero, weights((), dtype), **attributes)
        for shape in ((), (6,)):
            w_zero = torch.full(shape, 5, dtype=dtype)
            sheet.add("QLinearConv", x, x_scale, x_zero, w, scales(*shape), w_zero, *result, bias, **attributes)
    last = operand(sheet, ["n", "h", 9, 2], dtype)
    sheet.add(".QLinearConv", *last, w, scales(6), w_zero, *result, channels_last=1)
    sheet.check({"n": 2, "h": 8}, {"n": 1, "h": 3})


@pytest.mark.parametrize("dtype", first_then_full(*BYTES))
def test_layers(dtype):
    sheet = Sheet()
    x, y = operand(sheet, ["n", 6, "h", 8], dtype), operand(sheet, ["n", 6, "h", 8], dtype)
    result, lowest = (scales(around=0.1), draw((), dtype)), torch.tensor(torch.iinfo(dtype).min, dtype=dtype)
    sheet.add(".QLinearAdd", *x, *y, *result)
    sheet.add(".QLinearAdd", *x, draw((8,), dtype), scales(), draw((), dtype), result[0])
    sheet.add(".QLinearMul", *x, *y, *result)
    sheet.add(".QLinearLeakyRelu", *x, *result, alpha=0.2)
    sheet.add(".QLinearSigmoid", *x, 1 / 256, lowest)
    sheet.add(".QLinearConcat", *result, *x, *y, x[0], *result, axis=-2)
    sheet.add(".QLinearWhere", sheet.input([8], dtype=torch.bool), *x, *y, *result)
    for opset, axis in [(13, 1), (13, -1), (11, 2)]:
        sheet.add(".QLinearSoftmax", *x, 1 / 200.5, lowest, opset=opset, axis=axis)
    for last in (0, 1):
        sheet.add(".QLinearGlobalAveragePool", *x, *result, channels_last=last)
        sheet.add(".QLinearAveragePool", *x, *x[1:], kernel_shape=[2, 2], strides=[2, 2], channels_last=last)
        sheet.add(".QLinearAveragePool", *x, *result, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=last)
    sheet.check({"n": 3, "h": 7}, {"n": 1, "h": 4}, steps=1)


NETWORK = """network (float[n, 3, 8, 8] x) => (float[n, 5] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, first, first_bias)
    b = LeakyRelu (a)
    c = Conv (b, second)
    d = Sigmoid (c)
    e = Mul (c, d)
    f = Add (e, b)
    g = Concat <axis = 1> (f, b)
    h = AveragePool <kernel_shape = [3, 3]> (g)
    i = MaxPool <kernel_shape = [2, 2]> (h)
    j = GlobalAveragePool (i)
    k = Flatten (j)
    l = MatMul (k, third)
    m = Gemm <transB = 1> (l, fourth, fourth_bias)
    y = Softmax (m)
}"""
SHAPES = {"first": (4, 3, 3, 3), "second": (4, 4, 1, 1), "third": (8, 6), "fourth": (5, 6)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": torch.randn(8, 3, 8, 8).numpy()}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("style", first_then_full("dynamic", "QDQ", "QOperator"))
def test_output_of_the_quantizer(style):
    shapes = {**SHAPES, "first_bias": (4,), "fourth_bias": (5,)}
    source = importing.saved(importing.parse(NETWORK, {name: torch.randn(s) / 3 for name, s in shapes.items()}))
    target, kinds = Path("quantized.onnx"), quantization.QuantType
    if style == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=kinds.QUInt8)
    else:
        options = {"per_channel": True, "reduce_range": True, "activation_type": kinds.QUInt8}
        quantization.quantize_static(source, target, Calibration(), quantization.QuantFormat[style], **options)
    imported = importing.assert_same_answers(target, [[torch.randn(n, 3, 8, 8)] for n in (4, 1)])
    stored = {tensor.name: support.to_tensor(tensor) for tensor in onnx.load(target).graph.initializer}
    assert all(torch.equal(tensor, stored[name]) for name, tensor in imported.program.state_dict.items())
    assert {name for name, _ in imported.program.named_parameters()} <= {"first_bias", "fourth_bias"}
    if style != "dynamic":
        imported.program.run_decompositions()
