"""ONNX Runtime's mixtures of experts, against its own answers."""

import pytest
import torch
from contrib import Sheet, draw

EXPERTS, WIDTH, INNER = 4, 32, 32
GATED = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.702, "activation_beta": 1.0}


def routed():
    sheet = Sheet()
    return sheet, sheet.input(["tokens", WIDTH]), sheet.input(["tokens", EXPERTS])


@pytest.mark.parametrize("normalizes", [0, 1])
@pytest.mark.parametrize("activation", [GATED, *({"activation_type": x} for x in ("relu", "silu", "gelu", "identity"))])
def test_float_experts(normalizes, activation):
    sheet, x, router = routed()
    up, down = torch.randn(EXPERTS, INNER * (1 + (activation is GATED)), WIDTH) / 6, torch.randn(EXPERTS, WIDTH, INNER)
    sheet.add(".MoE", x, router, up, None, down / 6, k=2, normalize_routing_weights=normalizes, **activation)
    sheet.check({"tokens": 1}, {"tokens": 5})


@pytest.mark.parametrize("normalizes", [0, 1])
@pytest.mark.parametrize("bits", [4, 8])
def test_quantized_experts(normalizes, bits):
    def layer(results, depth):
        codes = draw((EXPERTS, results, depth * bits // 8), torch.uint8)
        return codes, (0.5 + torch.rand(EXPERTS, results)) / 2**bits, None

    sheet, x, router = routed()
    layers = *layer(2 * INNER, WIDTH), *layer(WIDTH, INNER)
    sheet.add(".QMoE", x, router, *layers, k=2, expert_weight_bits=bits, normalize_routing_weights=normalizes, **GATED)
    sheet.check({"tokens": 1}, {"tokens": 5})
