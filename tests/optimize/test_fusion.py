"""Formulas that become one operator, however they are spelled, and look-alikes that must not."""

import re

import pytest
import support
import torch
from snippets import Snippet

ROWS = "x: 2 n 8; y: 2 n 8; G: 8; H: 2 1 1"
POWER = "x.pow(2).mean(-1, keepdim=True)"
HEADS = "x: 2 3 n 8; f: n 4; g: n 8; T: 99 4; K: 99 8"
HALVES = "a, b = x.chunk(2, -1); turned = torch.cat([-b, a], -1); e = torch.cat([f, f], -1)"
PAIRS = "a, b = x[..., ::2], x[..., 1::2]; c, s = f.cos(), f.sin()"
ATTENTION = "q: 2 4 n 8; k: 2 4 m 8; v: 2 4 m 8; g: 2 2 m 8; mask: 1 m"
CUBIC = "x + 0.044715 * x**3"

# Rewrites: the operator that they make, the declarations, the lines that give it, and those that must not.
CASES = {
    "fuse_gelu": (
        "Gelu",
        ROWS,
        [
            "x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))",
            "x * (0.5 + 0.5 * torch.erf(x * 0.707107))",
            "(x + x * torch.erf(x / 1.41421)) / 2",
            f"0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * ({CUBIC})))",
            "u = x * 2; 0.5 * u * (1 + torch.tanh(u * 0.7978845608 * (1 + 0.044715 * u * u)))",
        ],
        [
            "y * 0.5 * (1 + torch.erf(x / math.sqrt(2)))",
            "x * 0.5 * (1 + torch.erf(x / 1.41))",
            "x * 0.5 * (1 + torch.tanh(x / math.sqrt(2)))",
            f"0.5 * x * (1 + torch.tanh(0.8 * ({CUBIC})))",
            "x * torch.full((1, 1, 1, 1), 0.5) * (1 + torch.erf(x / math.sqrt(2))) * x",
        ],
    ),
    "fuse_rms_norm absorb_gain": (
        "RMSNormalization",
        ROWS,
        [
            f"G * (x * torch.rsqrt({POWER} + 1e-3))",
            f"x / (1e-3 + {POWER}).sqrt() * (1 + G)",
            f"G * x * ({POWER} + 0.1) ** -0.5",
            "x / ((x * x).sum(-1, keepdim=True) / 8 + 0.1).sqrt()",
            f"x * torch.rsqrt({POWER} + 1e-3) * H",
            "F.rms_norm(x, (8,), G) * G",
        ],
        [
            f"y * torch.rsqrt({POWER} + 1e-3)",
            f"x / ({POWER} + 1e-3)",
            f"x * ({POWER} + 1e-3).sqrt()",
            "x * torch.rsqrt(x.pow(4).mean(-1, keepdim=True) + 1e-3)",
            "x * torch.rsqrt(x.pow(2).mean(0, keepdim=True) + 1e-3)",
            "x * torch.rsqrt(x.pow(2).sum(-1, keepdim=True) / 7 + 1e-3)",
        ],
    ),
    "fuse_rotation absorb_unrotated": (
        "RotaryEmbedding",
        HEADS,
        [
            f"{HALVES}; x * e.cos() + turned * e.sin()",
            f"{HALVES}; e.cos() * x - e.sin() * turned",
            f"{HALVES}; torch.cat([a * f.cos() - b * f.sin(), b * f.cos() + a * f.sin()], -1)",
            f"{PAIRS}; torch.stack([a * c - b * s, a * s + b * c], -1).flatten(-2)",
            f"{PAIRS}; x * c.repeat_interleave(2, -1) + "
            "torch.stack([-b, a], -1).flatten(-2) * s.repeat_interleave(2, -1)",
            "torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (4, 2))) * torch.polar(f * 0 + 1, f)).flatten(3)",
            f"x = x.transpose(1, 2); {HALVES}; x * e.cos()[:, None] + turned * e.sin()[:, None]",
            f"r, x, f = x, x[..., :4], f[:, :2]; {HALVES}; torch.cat([x * e.cos() + turned * e.sin(), r[..., 4:]], -1)",
            f"r, x, f = x, x[..., :4], f[:, :2]; {HALVES}; "
            "torch.cat([x * e.cos() + turned * e.sin(), r[..., 3:7]], -1)",
        ],
        [
            f"{HALVES}; x * g.cos() + turned * g.sin()",
            f"{HALVES}; x * K[: x.size(2)] + turned * e.sin()",
            f"{HALVES}; x * e.cos() + torch.cat([b, a], -1) * e.sin()",
            f"{HALVES}; x * e.cos() + torch.cat([-a, b], -1) * e.sin()",
            f"{HALVES}; torch.cat([a * f.cos() - b * f.sin(), b * f.sin() + a * f.cos()], -1)",
            f"{PAIRS}; torch.cat([a * c - b * s, a * s + b * c], -1)",
        ],
    ),
    "fuse_attention group_heads": (
        "Attention",
        ATTENTION,
        [
            "(q @ k.mT / 8**0.5).softmax(-1) @ v",
            "(mask + 0.3 * (q @ k.transpose(2, 3))).softmax(-1) @ v",
            "F.scaled_dot_product_attention(q, k, v)",
        ],
        [
            "(q @ k.mT).softmax(-2) @ v",
            "(q @ k.mT * -1).softmax(-1) @ v",
            "p = (q @ k.mT).softmax(-1); p @ v, p",
            "(q @ k[:1].mT).softmax(-1) @ v",
        ],
    ),
}
LINES = [
    pytest.param(operator, declared, text, fuses, id=f"{operator}-{fuses}")
    for operator, declared, *groups in CASES.values()
    for fuses, group in zip((True, False), groups, strict=True)
    for text in group
]


@pytest.mark.parametrize(("operator", "declared", "text", "fuses"), LINES)
def test_a_formula_becomes_the_operator_and_the_state_stays(operator, declared, text, fuses):
    module = Snippet(declared, text)
    exported = module.checked("--opset", 23)
    assert exported.operators.count(operator) == fuses
    assert exported.initializers.keys() == module.state_dict().keys()


def test_every_fusion_has_cases():
    source = (support.ROOT / "exporters/optimize/fuse.c").read_text()
    assert set(re.findall(r"\{p2b_(\w+), \{ONNX_", source)) == {*" ".join(CASES).split(), "rotate_merged_heads"}


@pytest.mark.parametrize(("after", "transposes"), [("y.transpose(1, 2)", 0), ("y.transpose(0, 2)", 2), ("y", 1)])
def test_heads_that_are_merged_again_turn_without_transposes(after, transposes):
    text = f"x = x.transpose(1, 2); {HALVES}; y = x * e.cos() + turned * e.sin(); {after}"
    exported = Snippet("x: 2 n 3 8; f: n 4", text).checked("--opset", 23, "--optimize")
    assert exported.operators.count("Transpose") == transposes


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_language_models_norm_is_one_node(dtype):
    text = "u = x.float(); G * (u * torch.rsqrt(u.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)"
    assert Snippet("x: 2 3 8; G: 8", text, dtype).checked("--opset", 23).operators == ["RMSNormalization"]


def test_without_the_operator_a_norm_gets_the_usual_spelling():
    exported = Snippet(ROWS, f"x * ({POWER} + 0.1) ** -0.5 * (1 + G)").checked("--optimize", "--assume-valid-inputs")
    assert exported.operators == ["Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul"]


@pytest.mark.parametrize(
    ("text", "flags", "opset"),
    [
        ("F.rms_norm(x, (8,))", (), 23),
        ("F.rms_norm(x, (8,))", ("--opset", 18), 18),
        ("F.rms_norm(x, (8,)) + torch.rand_like(x).floor()", (), 18),  # which has no kernel at 23
        ("F.layer_norm(x, (8,))", (), 18),
    ],
)
def test_onnx_runtime_gets_the_opset_of_the_fused_operators_where_it_gains(text, flags, opset):
    assert Snippet(ROWS, text).checked("--target", "onnxruntime", *flags).model.opset_import[0].version == opset


@pytest.mark.parametrize(
    ("repeated", "is_grouped"),
    [
        ("g[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)", True),
        ("g.transpose(1, 2).repeat_interleave(2, 2).transpose(1, 2)", True),
        ("g[:, :1].expand(-1, 4, -1, -1)", True),
        ("g.repeat(1, 2, 1, 1)", False),
    ],
)
def test_heads_that_are_repeated_in_a_row_are_given_once(repeated, is_grouped):
    exported = Snippet(ATTENTION, f"r = {repeated}; F.scaled_dot_product_attention(q, r, r)").checked("--opset", 23)
    assert ("Expand" not in exported.operators) == is_grouped


def test_a_table_of_angles_is_read_to_see_that_its_halves_agree():
    module = Snippet(HEADS, f"{HALVES}; x * K[: x.size(2)].cos() + turned * K[: x.size(2)].sin()")
    module.K[:, 4:] = module.K[:, :4]
    assert "RotaryEmbedding" in module.checked("--opset", 23, "--optimize").operators
    assert "RotaryEmbedding" not in module.checked("--opset", 23).operators  # since users may replace the state
