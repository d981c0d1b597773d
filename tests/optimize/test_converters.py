"""Optimised files in the tools that come next: ONNX Runtime's converters, and its kernels for PT2E's quantization."""

import collections
import dataclasses
from pathlib import Path

import onnx
import pytest
import support
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.shape_inference import quant_pre_process
from onnxruntime.transformers.float16 import convert_float_to_float16
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.testing.pt2e._xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.second = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8))

    def forward(self, x):
        x = self.first(x)
        return (x + self.second(x)).relu()


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


def counts(model):
    return collections.Counter(node.op_type for node in model.graph.node)


def error_of(exported, module, x):
    expected = module(x).detach()
    return (exported.run(x)[0] - expected).norm() / expected.norm()


def converted(exported, convert):
    convert(exported.path, "next.onnx")
    return dataclasses.replace(exported, path=Path("next.onnx"))


def to_half(source, target):
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def to_four_bits(source, target):
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def to_bytes(source, target):
    quant_pre_process(source, target)
    quantization.quantize_dynamic(target, target, reduce_range=True)


@pytest.mark.parametrize("flag", ["--optimize", "--target=onnxruntime"])
def test_the_converters_find_every_product_of_a_decoder(flag):
    config = transformers.LlamaConfig(
        vocab_size=50, hidden_size=64, intermediate_size=96, num_hidden_layers=1, num_attention_heads=4, use_cache=False
    )
    module, ids = support.Function(transformers.LlamaForCausalLM(config).eval()), torch.randint(50, (2, 5))
    module.forward = lambda ids: module.function(ids).logits
    exported = support.export(module, (ids,), flag, dynamic_shapes=({1: torch.export.Dim.AUTO},))
    for convert, operator, most_error in (to_bytes, "MatMulInteger", 0.1), (to_four_bits, "MatMulNBits", 0.3):
        result = converted(exported, convert)
        assert counts(onnx.load(result.path))[operator] == 8
        assert error_of(result, module, ids) < most_error
    assert error_of(converted(exported, to_half), module, ids) < 0.01


def test_static_quantization_leaves_no_float_layer():
    module, x = Residual().eval(), torch.randn(2, 3, 12, 12)
    options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    result = converted(
        support.export(module, (x,), "--optimize", "--assume-valid-inputs"),
        lambda *paths: quantization.quantize_static(*paths, Samples({"x": x.numpy()}), **options),
    )
    assert counts(result.optimized())["QLinearConv"] == 2
    assert error_of(result, module, x) < 0.05


@pytest.mark.parametrize("is_folded", [True, False])
def test_a_program_quantized_with_pt2e_has_integer_weights_and_kernels(is_folded):
    x = torch.randn(2, 3, 12, 12)
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))
    observed = prepare_pt2e(torch.export.export(Residual().eval(), (x,)).module(), quantizer)
    observed(x)
    module = convert_pt2e(observed, fold_quantize=is_folded)
    exported = support.export(module, (x,), "--optimize")
    assert {weight.dtype for weight in exported.initializers.values() if weight.dim() == 4} == {torch.uint8}
    assert counts(exported.optimized())["QLinearConv"] == 2
    assert error_of(exported, module, x) < 0.01
