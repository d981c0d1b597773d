"""Files that ONNX Runtime's own optimisers and quantisers have rewritten."""

import warnings
from pathlib import Path

import importing
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from torch import nn

WIDTH, HEADS, WORDS = 32, 2, 20


class Encoder(nn.Module):
    """One layer of BERT, written the way that the optimiser's patterns expect."""

    def __init__(self):
        super().__init__()
        self.words, self.positions, self.segments = (nn.Embedding(count, WIDTH) for count in (WORDS, 16, 2))
        self.query, self.key, self.value, self.mix, self.up, self.down = (nn.Linear(WIDTH, WIDTH) for _ in range(6))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.register_buffer("places", torch.arange(16)[None])
        for parameter in self.norms.parameters():
            nn.init.normal_(parameter)

    def forward(self, ids, segments, mask):
        def heads(x):
            return x.view(*x.shape[:2], HEADS, WIDTH // HEADS).permute(0, 2, 1, 3)

        x = self.norms[0](self.words(ids) + self.segments(segments) + self.positions(self.places[:, : ids.size(1)]))
        scores = heads(self.query(x)) @ heads(self.key(x)).transpose(-1, -2) / (WIDTH // HEADS) ** 0.5
        weights = (scores + (1.0 - mask[:, None, None, :].float()) * -10000.0).softmax(-1)
        context = (weights @ heads(self.value(x))).permute(0, 2, 1, 3)
        x = self.norms[1](self.mix(context.reshape(*context.shape[:2], WIDTH)) + x)
        return self.norms[2](self.down(nn.functional.gelu(self.up(x))) + x)


class Mixture(nn.Module):
    """What a session fuses outside transformers' attention."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU6(), nn.Flatten(), nn.Linear(16, 8), nn.LeakyReLU())
        self.weight = nn.Parameter(torch.randn(8))

    def forward(self, image):
        x = self.layers(image)
        x = self.weight * (x / torch.sqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
        x = (x * torch.sigmoid(1.702 * x))[:, None]
        return x.transpose(1, 2) @ x * 0.25


def tokens(batch, length):
    mask = torch.arange(length) < torch.randint(1, length + 1, (batch, 1))
    return [torch.randint(WORDS, (batch, length)), torch.randint(2, (batch, length)), mask.long()]


def traced(module, inputs, axes, opset):
    names = [f"x{i}" for i in range(len(inputs))]
    options = {"input_names": names, "dynamic_axes": dict.fromkeys(names, axes), "opset_version": opset}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), tuple(inputs), "traced.onnx", dynamo=False, **options)
    return Path("traced.onnx")


def encoder(opset=17):
    return traced(Encoder(), tokens(2, 5), {0: "batch", 1: "length"}, opset)


def by_session(source):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "session.onnx"
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return Path("session.onnx")


def by_optimizer(source):
    optimize_model(str(source), "bert", HEADS, WIDTH, opt_level=0).save_model_to_file("optimized.onnx")
    return Path("optimized.onnx")


def check(path, operators, feeds=None, tolerance=None):
    assert set(operators.split()) <= {node.op_type for node in onnx.load(path).graph.node}
    return importing.assert_same_answers(path, feeds or [tokens(3, 7), tokens(1, 1)], tolerance=tolerance)


def test_transformer_optimizer():
    imported = check(by_optimizer(encoder()), "EmbedLayerNormalization Attention SkipLayerNormalization BiasGelu")
    assert {"scaled_dot_product_attention.default", "layer_norm.default", "gelu.default"} <= set(imported.operators)
    imported.module(*tokens(2, 4)).square().sum().backward()
    assert all(parameter.grad is not None for parameter in imported.module.parameters())


def test_session_optimizer():
    source = traced(Mixture(), [torch.randn(2, 2, 4, 4)], {0: "batch"}, 14)
    operators = "FusedConv FusedGemm SimplifiedLayerNormalization QuickGelu FusedMatMul"
    check(by_session(source), operators, [[torch.randn(n, 2, 4, 4)] for n in (3, 1)])


@pytest.mark.full
def test_session_optimizer_below_opset_17():
    check(by_session(encoder(12)), "LayerNormalization BiasGelu")


@pytest.mark.full
def test_dynamic_quantization_after_the_optimizer():
    options = {"reduce_range": True, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
    quantization.quantize_dynamic(by_optimizer(encoder()), "quantized.onnx", **options)
    imported = check(by_session("quantized.onnx"), "QAttention DynamicQuantizeMatMul", tolerance=1e-3)
    imported.program.run_decompositions()


@pytest.mark.full
@pytest.mark.parametrize(("style", "operators"), [("QOperator", ("MatMul", "Gather")), ("QDQ", ("MatMul",))])
def test_four_bit_quantizer(style, operators):
    options = {"quant_format": quantization.QuantFormat[style], "op_types_to_quantize": operators}
    quantizer = MatMulNBitsQuantizer(onnx.load(encoder()), block_size=16, **options)
    quantizer.process()
    quantizer.model.save_model_to_file("four_bits.onnx")
    check(Path("four_bits.onnx"), "DequantizeLinear" if style == "QDQ" else "MatMulNBits GatherBlockQuantized")
