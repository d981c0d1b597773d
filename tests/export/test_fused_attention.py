"""The kernels behind scaled_dot_product_attention. Those of a GPU are traced by their types, and never run here."""

import pytest
import support
import torch
import torch.nn.functional as F
from torch.nn.attention.bias import causal_lower_right

aten = torch.ops.aten
AUTO = torch.export.Dim.DYNAMIC
SHAPES = ({0: AUTO, 2: AUTO},) * 3 + ({0: AUTO, 2: AUTO, 3: AUTO},)


def inputs(queries, keys, batch=2, key_heads=4, dtype=torch.float32):
    q, k, v = torch.randn(batch, 4, queries, 8), *torch.randn(2, batch, key_heads, keys, 8)
    bias = torch.randn(batch, 4, queries, keys)
    bias[0, 1, 0] = -torch.inf
    return tuple(x.to(dtype) for x in (q, k, v, bias))


@pytest.mark.parametrize(("dtype", "key_heads", "opset"), [(torch.float32, 2, 23), (torch.float16, 4, 18)])
def test_the_kernels_of_the_cpu(dtype, key_heads, opset):
    def program(q, k, v, bias):
        kernel = aten._scaled_dot_product_flash_attention_for_cpu
        return (
            kernel(q, k, v),
            kernel(q, k, v, 0.0, True, scale=0.3),
            kernel(q, k, v, 0.0, True, attn_mask=bias),
            aten._scaled_dot_product_attention_math(q, k, v, bias, enable_gqa=True)[0],
        )

    first, *others = (inputs(*sizes, key_heads, dtype) for sizes in [(3, 5, 2), (6, 2, 3), (1, 4, 1)])
    support.assert_same_answers(program, first, "--opset", opset, dynamic_shapes=SHAPES, other_inputs=others)


def by_position(kernel, q, k, v, *rest, **keywords):
    return kernel(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), *rest, **keywords)[0].transpose(1, 2)


@pytest.mark.parametrize(("is_causal", "queries"), [(False, 3), (True, 3), (True, 5)])
def test_the_kernels_of_other_devices(is_causal, queries):
    def program(q, k, v, bias):
        flash = aten._scaled_dot_product_flash_attention(q, k, v, 0.0, is_causal, scale=0.3)
        lengths = q.shape[2], k.shape[2]
        return (
            flash[0],
            by_position(aten._flash_attention_forward, q, k, v, None, None, *lengths, 0.0, is_causal, False, scale=0.3),
            by_position(aten._efficient_attention_forward, q, k, v, *[None] * 5, 0.0, 2 * is_causal, scale=0.3),
            by_position(aten._efficient_attention_forward, q, k, v, bias, *[None] * 4, 0.0, int(is_causal)),
            aten._scaled_dot_product_efficient_attention(q, k, v, bias, True, 0.0, is_causal)[0],
            aten._scaled_dot_product_cudnn_attention(q, k, v, bias, False, 0.0, is_causal)[0],
            aten._scaled_dot_product_fused_attention_overrideable(q, k, v, bias, 0.0, is_causal)[0],
            q * flash[5],
        )

    def reference(q, k, v, bias):
        last = causal_lower_right(q.shape[2], k.shape[2])._materialize() if is_causal else None
        bias = bias + torch.full_like(bias, -torch.inf).triu(1) if is_causal else bias
        flash, others = (
            F.scaled_dot_product_attention(q, k, v, last, scale=0.3),
            F.scaled_dot_product_attention(q, k, v, bias),
        )
        return *[flash] * 3, *[others] * 4, q * k.shape[2]

    # PyTorch cannot save these kernels with dynamic lengths.
    exported = support.export(program, inputs(queries, 5), dynamic_shapes=[{0: AUTO}] * 4)
    for batch in 1, 3:
        support.assert_agrees(exported, reference, inputs(queries, 5, batch))


def test_what_a_kernel_does_not_define_is_refused():
    def program(q, k, v, _):
        return aten._scaled_dot_product_flash_attention(q, k, v)[1]

    def windowed(q, k, v, _):
        return by_position(
            aten._flash_attention_forward, q, k, v, None, None, 3, 5, 0.0, False, False, window_size_left=1
        )

    assert "only its first result" in support.refusal(program, inputs(3, 5))
    assert "sliding windows" in support.refusal(windowed, inputs(3, 5))
