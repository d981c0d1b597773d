"""What opsets 28 and 29 changed. The pinned ONNX Runtime cannot load them, so the answers follow the standard."""

import math

import importing
import pytest
import support
import torch
from importing import node, value
from torch.nn import functional

OPSET = 29


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def single(operator, feed, outputs="y", opset=OPSET, **attributes):
    ports = [value(f"x{index}", x.shape, x.dtype) for index, x in enumerate(feed)]
    call = node(operator, [port.name for port in ports], outputs, **attributes)
    return importing.model([call], ports, outputs.split(), opset=opset)


def check(model, feed, *expected):
    imported = importing.convert(model)
    results = imported.run(*feed)
    support.assert_close(results, list(expected))
    imported.check_types(*feed)
    return results[0]


def test_a_later_opset_is_refused():
    assert "opset 30 is outside the known ones" in importing.refusal(single("Relu", [torch.ones(2)], opset=OPSET + 1))


@pytest.mark.parametrize("shape", [(3,), (3, 2), (5, 3, 2)])
@pytest.mark.parametrize("beta", [0.0, 0.5])
def test_gemm_takes_a_first_factor_of_any_rank(shape, beta):
    feed = a, b, addend = torch.randn(shape), torch.randn(3, 4), torch.randn(4) if beta else torch.full([4], math.nan)
    expected = 2 * (a.mT if a.dim() > 1 else a) @ b + (beta * addend if beta else 0)
    check(single("Gemm", feed, transA=1, alpha=2.0, beta=beta), feed, expected)


@pytest.mark.parametrize(
    ("opset", "given", "alpha", "beta"),
    [(28, {}, 25 / 46, 21 / 46), (29, {}, 0.54, 0.46), (29, {"alpha": 0.75, "beta": 0.5}, 0.75, 0.5)],
)
def test_the_hamming_window_has_the_coefficients_of_its_opset(opset, given, alpha, beta):
    model = importing.model([node("HammingWindow", "n", "y", **given)], [], ["y"], {"n": torch.tensor(8)}, opset)
    check(model, [], torch.hamming_window(8, True, alpha, beta))


def test_space_to_depth_can_put_channels_first():
    feed = [torch.randn(2, 3, 4, 6)]
    check(single("SpaceToDepth", feed, blocksize=2, mode="CRD"), feed, functional.pixel_unshuffle(feed[0], 2))


def test_a_real_remainder_has_the_sign_of_the_divisor():
    feed = torch.tensor([0.0, -0.0, 4, -4, 5, -5, 1]), torch.tensor([-2, 2, -2, 2, -3, 3, -math.inf])
    result = check(single("Mod", feed), feed, torch.tensor([-0.0, 0, -0.0, 0, -1, 1, -math.inf]))
    assert torch.equal(result.signbit(), feed[1].signbit())


@pytest.mark.parametrize(("direction", "expected"), [("LEFT", [-10, -128, 0, 0, 0]), ("RIGHT", [-3, 0, -1, 0, -1])])
def test_signed_shifts_are_defined_for_every_amount(direction, expected):
    feed = torch.tensor([[-5, 1, -5, 5, -5], [1, 7, 8, 100, -1]], dtype=torch.int8).unbind()
    check(single("BitShift", feed, direction=direction), feed, torch.tensor(expected, dtype=torch.int8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_normalising_over_no_listed_axis_takes_all(dtype):
    feed = [(1000 * torch.randn(3, 4)).to(dtype)]  # the squares overflow float16
    model = single("MeanVarianceNormalization", feed, epsilon=500.0)
    model.graph.node[0].attribute.add(name="axes", type="INTS")
    x = feed[0].float()
    check(model, feed, ((x - x.mean()) / (x.std(correction=0) + 500)).to(dtype))


def test_a_causal_convolution_can_be_dilated():
    feed = x, weight = torch.randn(2, 3, 5), torch.randn(3, 1, 4)
    padded = functional.pad(x, (6, 0))
    expected = functional.conv1d(padded, weight, dilation=2, groups=3)
    check(single("CausalConvWithState", feed, "y state", dilation=2), feed, expected, padded[..., 5:])


@pytest.mark.parametrize(("operator", "indices"), [("ScatterElements", [0, 0]), ("ScatterND", [[0], [0]])])
def test_scattering_a_mean_is_refused(operator, indices):
    feed = torch.ones(3), torch.tensor(indices), torch.ones(2)
    assert "mean" in importing.refusal(single(operator, feed, reduction="mean"))


@pytest.mark.parametrize(
    ("outputs", "given", "cause"), [("y state", {"v_num_heads": 2}, "v_num_heads"), ("y state all", {}, "number 3")]
)
def test_the_additions_to_linear_attention_are_refused(outputs, given, cause):
    feed = [torch.ones(1, 3, 4)] * 3
    model = single("LinearAttention", feed, outputs, update_rule="linear", q_num_heads=1, kv_num_heads=1, **given)
    assert cause in importing.refusal(model)
