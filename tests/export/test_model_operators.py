"""Mixtures of experts, gradients, quantisation-aware training, torch.onnx.ops and pooling over boxes."""

import onnxruntime
import pytest
import torch
import torchvision
import transformers.integrations.moe  # noqa: F401 - registers the fallback
from snippets import Snippet
from support import assert_same_answers, refusal
from torch import nn
from torch.ao import quantization
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional


def test_groups_may_be_empty_and_leave_rows_over():
    x, experts = torch.randn(7, 4), torch.randn(3, 4, 5)
    inputs = [(x[:rows], experts, torch.tensor(ends)) for rows, ends in [(7, [2, 5, 7]), (5, [0, 4, 4])]]
    exported = assert_same_answers(
        torch.ops.transformers.grouped_mm_fallback,
        inputs[0],
        other_inputs=inputs[1:],
        dynamic_shapes=({0: Dim.DYNAMIC}, None, None),
    )
    with pytest.raises(Exception, match="the offsets rise"):
        exported.run(x, experts, torch.tensor([3, 2, 7]))


@pytest.mark.parametrize(("left", "right"), [((8, 16), (16, 8)), ((2, 8, 8), (8, 16)), ((2, 8, 8), (2, 8, 8))])
def test_the_other_layouts_of_grouped_mm(left, right):
    ends = torch.tensor([8, 16], dtype=torch.int32) if len(right) == 2 else None
    operands = tuple(torch.randint(-3, 4, shape).bfloat16() for shape in (left, right))
    assert_same_answers(lambda a, b: functional.grouped_mm(a, b, offs=ends).float(), operands)


def test_whether_all_or_any_is_true():
    Snippet("x: n 3", "torch._is_all_true(x > -9), torch._is_all_true(x > 0), torch._is_any_true(x > 0)").checked()


def test_as_many_groups_as_the_batch():
    Snippet("x: n 2 5 5; w: n 2 3 3", "F.conv2d(x.reshape(1, -1, 5, 5), w, groups=x.shape[0])").checked()


def test_gradients():
    layers = [nn.Tanh(), nn.Sigmoid(), nn.LogSigmoid(), nn.SiLU(), nn.Mish(), nn.GELU(), nn.GELU("tanh"), nn.ReLU()]
    layers += [nn.Softplus(2, 3), nn.LeakyReLU(0.2), nn.ELU(0.7), nn.SELU(), nn.ReLU6(), nn.Hardsigmoid()]
    layers += [nn.Hardswish(), nn.LogSoftmax(1), nn.LayerNorm(8), nn.Conv1d(4, 6, 3, 2, groups=2)]
    layers += [nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), lambda x: x[1, :, 1::3], lambda x: functional.mse_loss(x, x.cos())]

    def gradients(x):
        x = x.detach().requires_grad_()
        return [torch.autograd.grad(layer(x).sin().sum(), x)[0] for layer in layers]

    x = 3 * torch.randn(2, 4, 8)
    assert_same_answers(make_fx(gradients)(x), (x,))


@pytest.mark.parametrize(
    "text",
    [
        "torch.fake_quantize_per_tensor_affine(x, 0.03, -3, -8, 7)",
        "torch.fake_quantize_per_tensor_affine(x, 0.001, 100, -2000, 2000)",
        "torch.fake_quantize_per_tensor_affine(x, s[0] / 90, z[0].int(), 0, 255)",
        "torch.fake_quantize_per_channel_affine(x, s / 90, z.int(), 1, -128, 127)",
        "torch._fake_quantize_learnable_per_tensor_affine(x, s[:1] / 90, s[1:2] * 60, 0, 255)",
        "torch._fake_quantize_learnable_per_channel_affine(x, s / 90, s * 60, 1, 0, 255)",
    ],
)
def test_fake_quantization(text):
    Snippet("x: 9 4; s: 4+; z: 4 < 100", text).checked()


@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8])
@pytest.mark.parametrize("scheme", [torch.per_channel_affine, torch.per_channel_symmetric])
def test_a_frozen_observer(dtype, scheme):
    low = -128 * (dtype == torch.qint8)
    observer = quantization.FusedMovingAvgObsFakeQuantize(
        quantization.MovingAveragePerChannelMinMaxObserver, low, low + 255, dtype=dtype, qscheme=scheme
    )
    x = torch.randn(5, 40) * torch.tensor([[1], [1], [1], [0], [1e-4]]) + torch.tensor([[0], [4], [-4], [0], [0]])
    observer(x)
    assert "observer is still on" in refusal(observer, (x,))
    observer.disable_observer()
    assert_same_answers(observer, (x,), other_inputs=[(1.7 * x,)], tolerance=1e-6)
    observer.disable_fake_quant()
    assert_same_answers(observer, (x,))


@pytest.mark.parametrize(
    "call",
    [
        "attention(q, k, k * 2, is_causal=True)",
        "attention(q, k, k * 2, None, k + 1, k - 1, scale=0.3)",
        "attention(q, k, k, q[0, 0, :, :3], softcap=2.0, qk_matmul_output_mode=2, softmax_precision=11)",
        "attention(*[t.transpose(1, 2).flatten(2) for t in (q, k, k)], q_num_heads=4, kv_num_heads=2)",
        "rotary_embedding(q, C, C.cos(), p)",
        "rotary_embedding(q, C[p][..., :2], C[p][..., 2:], interleaved=True, rotary_embedding_dim=4)",
        "rotary_embedding(q.transpose(1, 2).flatten(2), C, C.cos(), p, num_heads=4)",
    ],
)
def test_onnx_ops(call):
    Snippet("q: 2 4 3 8; k: 2 2 3 8; p: 2 3 < 9; C: 9 4", f"torch.onnx.ops.{call}").checked()


@pytest.mark.parametrize("name", ["roi_pool", "ps_roi_pool", "ps_roi_align"])
def test_pooling_over_boxes(name):
    def boxes(count):
        corners = (torch.rand(count, 2, 2) * 30 - 4).sort(1).values.flatten(1)
        return torch.cat([torch.randint(2, (count, 1)), corners], 1)

    x = torch.randn(2, 12, 9, 11)
    assert_same_answers(
        lambda images, rois: getattr(torchvision.ops, name)(images, rois, (2, 3), 0.5),
        (x, boxes(40)),
        other_inputs=[(x, boxes(0)), (x, boxes(9).round())],
        dynamic_shapes=(None, {0: Dim.AUTO}),
    )


def test_an_observer_does_not_make_export_trust_the_state():
    class Lookup(nn.Module):
        def __init__(self):
            super().__init__()
            self.observer, self.table = quantization.FusedMovingAvgObsFakeQuantize(), nn.Embedding(5, 3)
            self.register_buffer("ids", torch.tensor([1, 4]))

        def forward(self, x):
            return self.observer(x) + self.table(self.ids)

    module, x = Lookup(), torch.randn(2, 3)
    module(x)
    module.observer.disable_observer()
    model = assert_same_answers(module, (x,)).model
    ids = next(weight for weight in model.graph.initializer if weight.name == "ids")
    ids.raw_data = torch.tensor([1, -1]).numpy().tobytes()
    with pytest.raises(Exception, match="out of data bounds"):  # already as it folds constants
        session = onnxruntime.InferenceSession(model.SerializeToString())
        session.run(None, {session.get_inputs()[0].name: x.numpy()})


def test_an_infinity_does_not_spread_to_other_bins():
    x, box = torch.randn(1, 4, 8, 8), torch.tensor([[0.0, 3, 3, 6, 6]])
    exported = assert_same_answers(lambda images, rois: torchvision.ops.ps_roi_pool(images, rois, 2), (x, box))
    x[0, :, 0, 0] = torch.inf
    with pytest.raises(Exception, match="the image is finite"):
        exported.run(x, box)
