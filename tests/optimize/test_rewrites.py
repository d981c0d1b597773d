"""Each rewrite of --optimize, on a graph that it changes and on a similar one that it must leave alone."""

import re

import pytest
import support
from snippets import Snippet

NORM = "M: 4; V: 4 +; G: 4; B: 4"
IMAGE = f"x: n 4 5 5; W: 4 4 3 3; {NORM}"
STATES = "x: 5 n 4; h: 1 n 3; W: 9 4; U: 9 3"

# Rewrite: the declarations, then lines with the operators that they come to. The first fires, and the last must not.
CASES = {
    "drop_neutral_operand": (
        "x: n 4; i: n < 9",
        ("(x / 1).sin(), (i + 0).neg()", "Sin Neg"),
        ("(x * 0 + 0).sin(), 0 - i", "Mul Add Sin Sub"),
        ("torch.ones(2, 1, 1) * x", "Mul"),
    ),
    "take_settled_choice": (
        "x: 3 4; y: 4",
        ("torch.where(torch.ones(4).bool(), x, y).sin()", "Sin"),
        ("torch.where(torch.zeros(4).bool(), x, y)", "Where"),
    ),
    "take_settled_branch": (
        "x: 3 4; P: 2 +",
        ("torch.cond(P.sum() > 0, torch.sin, torch.cos, (x,))", "Sin"),
        ("torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))", "ReduceSum Greater If"),
    ),
    "merge_casts": (
        "x: n 4",
        ("(x > 0).int().long().float()", "Greater Cast"),
        ("(x * 9).int().float()", "Mul Cast Cast"),
    ),
    "drop_expansion": (
        "x: 3 4; y: 4",
        ("x * y.expand(3, 4)", "Mul"),
        ("x[0] * y.expand(3, 4)", "Gather Expand Mul"),
    ),
    "transpose_before_merging": (
        "x: 2 3 4 5",
        ("x.transpose(1, 2).flatten(2).transpose(0, 1)", "Transpose Reshape"),
        ("x.transpose(1, 2).reshape(2, 6, 10).transpose(0, 1)", "Transpose Reshape Transpose"),
    ),
    "reshape_for_transpose": (
        "x: n 12",
        ("x.view(-1, 1, 3, 4).transpose(1, 2)", "Reshape"),
        ("x.view(-1, 1, 3, 4).transpose(1, 3)", "Reshape Transpose"),
    ),
    "merge_slices": (
        "x: 6 7",
        ("x[1:5, -5::2]", "Slice"),
        ("x[1:5][1:3]", "Slice Slice"),
    ),
    "multiply_unflattened": (
        "x: 2 3 4; W: 4 6; B: 6; R: 6 6",
        ("torch.addmm(B, x.view(6, 4), W).view(2, 3, 6)", "MatMul Add"),
        ("torch.addmm(R, x.view(6, 4), W).view(2, 3, 6)", "Reshape Gemm Reshape"),
        ("torch.addmm(B, x.view(6, 4), W).view(3, 4, 3)", "Reshape Gemm Reshape"),
    ),
    "absorb_padding": (
        IMAGE,
        ("F.conv2d(F.pad(x, (0, 1, 2, 0)), W, padding=1, stride=2)", "Conv"),
        ("F.conv2d(F.pad(x, (0, 1), value=1), W)", "Pad Conv"),
        ("F.conv2d(F.pad(x, (-1, 1)), W)", "Pad Conv"),
        ("F.conv2d(F.pad(x[:, :3], (0, 0, 0, 0, 1, 0)), W)", "Slice Pad Conv"),
    ),
    "absorb_batch_norm": (
        f"{IMAGE}; T: 4 2 3 3; L: 4 5; y: n 5; z: n 4 5",
        ("F.batch_norm(F.conv2d(x, W, G), M, V, G, B)", "Conv"),
        ("F.batch_norm(F.conv_transpose2d(x, T, groups=2), M, V)", "ConvTranspose"),
        ("F.batch_norm(F.linear(y, L, B), M, V, G, B)", "Gemm"),
        ("F.batch_norm(F.linear(z, L, B).transpose(1, 2), M, V, G, B)", "MatMul Add Transpose"),
        ("F.batch_norm(F.linear(z, L), M, V)", "MatMul BatchNormalization"),
        ("u = F.conv2d(x, W); F.batch_norm(u, M, V) * u", "Conv BatchNormalization Mul"),
        ("F.batch_norm(F.conv2d(x, W), M, V), F.conv2d(-x, W)", "Conv BatchNormalization Neg Conv"),
        ("F.batch_norm(F.conv2d(x, W), M, V, G, B * inf)", "Conv Concat BatchNormalization"),
    ),
    "absorb_affine": (
        f"{IMAGE}; C: 3",
        ("(F.conv2d(x, W) - M[:, None, None]) / V[:, None, None] * G.view(1, 4, 1, 1)", "Conv"),
        ("V[:, None, None] / F.conv2d(x * x, W * W)", "Mul Conv Div"),
        ("F.conv2d(x, W) + 3", "Conv Add"),
        ("F.conv2d(x, W) * C", "Conv Mul"),
    ),
    "drop_zero_states": (
        STATES,
        ("torch.gru(x, torch.zeros_like(h), [W, U], False, 1, 0.0, False, False, False)[1]", "Reshape GRU"),
        (
            "torch.gru(x, torch.ones_like(h), [W, U], False, 1, 0.0, False, False, False)[1]",
            "Shape Slice Concat Expand Reshape GRU",
        ),
    ),
    "unsign_activations": (
        "x: 2 4",
        ("s = 0.1, 3, -128, 127, torch.int8; Q.dequantize_per_tensor(Q.quantize_per_tensor(x, *s), *s)", "uint8"),
        ("s = 0.1, 3, -128, 127, torch.int8; Q.quantize_per_tensor(x, *s)", "int8"),
    ),
}
LINES = [(name, declared, *line) for name, (declared, *lines) in CASES.items() for line in lines]


@pytest.mark.parametrize(("name", "declared", "text", "operators"), LINES, ids=[line[0] for line in LINES])
def test_rewrite(name, declared, text, operators):
    exported = Snippet(declared, text).checked("--optimize", "--assume-valid-inputs")
    if name == "unsign_activations":
        assert {str(x.dtype) for x in exported.constants.values()} == {"torch.float32", f"torch.{operators}"}
    else:
        assert exported.operators == operators.split()


def test_every_rewrite_has_cases():
    source = (support.ROOT / "exporters/optimize/optimize.c").read_text()
    assert set(re.findall(r"\{(?:p2b_)?(\w+), \{ONNX_", source)) == set(CASES)
