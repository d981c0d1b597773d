"""--opset gives exactly that opset, with the same answers at each."""

import itertools
import re

import onnx
import onnx_schemas
import operator_families
import pytest
import support
import torch
import torch.nn.functional as F
import torchvision
from differential import Family, Trial
from support import ROOT

OPSETS = range(13, onnx.defs.onnx_opset_version() + 1)
RUNNABLE = OPSETS[:-1]  # ONNX Runtime is one behind
FAMILIES = {name.lower(): family for name, family in vars(operator_families).items() if isinstance(family, Family)}

LAYERS = Family(
    {"x": "n 4 h 6", "w": "6", "k": "n 2 h 6", "mask": "h h ?", "bias": "n 1 1 h"},
    """
    F.gelu(x), F.gelu(x * 9, approximate="tanh"), F.silu(x * 40), F.mish(x * 40), F.hardswish(x * 4)
    F.layer_norm(x, [6], w, w), F.layer_norm(x, [6], eps=0.1), F.rms_norm(x, [6], w), F.rms_norm(x, [6], eps=0.1)
    F.group_norm(x + 30, 2)  # wide
    x.tril(), x.triu(2), x.tril(-x.shape[0])
    x.mean((1, 3)), x.amax(-1, True), x.amin(), x.prod(1), x.sum(0)
    F.scaled_dot_product_attention(x, x, x), F.scaled_dot_product_attention(x[0], x[1], x[0, ..., :3], scale=0.7)
    F.scaled_dot_product_attention(x, k, k + 1, enable_gqa=True, is_causal=True)
    F.scaled_dot_product_attention(x[0, :, :2], x[0], x[0], is_causal=True)
    F.scaled_dot_product_attention(x[0], x[0, :, :2], x[0, :, :2], is_causal=True)
    F.scaled_dot_product_attention(x, x, x, mask.tril(-1)), F.scaled_dot_product_attention(x, x, x, mask[:, :1])
    F.scaled_dot_product_attention(x, x, x, bias), F.scaled_dot_product_attention(x, x[:1], x[:1], scale=-1.0)
    F.scaled_dot_product_attention(x, x, x, mask.to(x.dtype) * torch.finfo(x.dtype).min)  # wide
    F.max_pool2d(F.pad(x - 9, (1, 1, 1, 1)), 2), F.avg_pool2d(F.pad(x, (3, 3)), 2)
    F.interpolate(x, size=(2, 4), mode="bilinear", antialias=True)  # wide
    """,
    [{"n": 3, "h": 5}, {"n": 2, "h": 7}],
)
GRIDS = Family(
    {"x": "n 2 h 5", "grid": "n 3 4 2"},
    "\n".join(
        f"F.grid_sample(x, grid * 2, {mode!r}, {padding!r}, {aligns})"
        for mode in ("bilinear", "nearest", "bicubic")
        for padding in ("zeros", "border", "reflection")
        for aligns in (False, True)
    ),
    [{"n": 2, "h": 4}, {"n": 3, "h": 7}],
)
INTEGERS = Family(
    {"x": "n 4", "y": "4", "index": "n 3 < 2"},
    """
    x & y, x | y, x ^ y, ~x, x & 5, x[0, 0] | y[1], x[:0] & y
    big = x * (torch.iinfo(x.dtype).max // 5); big & y, big | y, big ^ big.flip(0), ~big
    x + y, x - y, x * y, x // 3
    x.scatter_add(0, index, x), x.scatter_add(1, index, x)
    [x.scatter_reduce(0, index, x, way, include_self=False) for way in ("prod", "amax", "amin")]
    rows = x[x[:, 0] > 99]; rows.reshape(rows.shape[0], 2, 2), x[:0].reshape(2, 0, 3)
    rows = x[x[:, 0] != 99]; (rows[:, None] * rows[None]).reshape(len(y), rows.shape[0], rows.shape[0])
    """,
    [{"n": 3}, {"n": 5}],
)


def test_layers():
    Trial(LAYERS, is_dynamic=True, opsets=RUNNABLE).check()


@pytest.mark.full
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_layers_in_other_reals(dtype):
    Trial(LAYERS, dtype, opsets=(13, 16, 20, 26)).check()


def test_grids():
    Trial(GRIDS, opsets=(13, 16, 20)).check()


@pytest.mark.full
def test_grids_of_dynamic_sizes():
    Trial(GRIDS, is_dynamic=True, opsets=(15,)).check()


def test_regions():
    def regions(x, boxes):
        return [
            torchvision.ops.roi_align(x, boxes, (2, 3), 0.7, n, aligned) for n in (0, 2) for aligned in (True, False)
        ]

    x = torch.randn(2, 3, 8, 9)
    boxes = torch.tensor(
        [[0, 1, 2, 9, 7], [1, -4, -3, 20, 16], [1, 3, 3, 3.4, 3.2], [0, 5, 5, 5, 5], [1, 10, 0, 13, 9]]
    )
    archive = support.save(regions, (x, boxes), dynamic_shapes=(None, {0: torch.export.Dim("boxes")}))
    for opset in (13, 16, 22):
        exported = support.convert(archive, "--opset", opset)
        for some in (boxes, boxes[2:], boxes[:0]):
            support.assert_agrees(exported, regions, (x, some))


@pytest.mark.parametrize("dtype", [torch.int64, torch.int16, torch.uint8], ids=str)
def test_integers(dtype):
    Trial(INTEGERS, dtype, is_dynamic=dtype == torch.int64, opsets=(13, 14, 17)).check()


@pytest.mark.full
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family(name):
    opsets = (19, 21, 26) if name == "float8" else (13, 17, 21, 26)
    Trial(FAMILIES[name], is_dynamic=len(FAMILIES[name].sizes) > 1, opsets=opsets).check()


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_single_causal_query_sees_only_the_first_key(is_dynamic):
    lengths = [{"n": 4, "m": 3}] * is_dynamic + [{"n": 1, "m": 3}]
    line = "F.scaled_dot_product_attention(q, k, k, is_causal=True)"
    Trial(Family({"q": "2 2 n 4", "k": "2 2 m 4"}, line, lengths), is_dynamic=is_dynamic, opsets=[23]).check()


def test_each_opset_has_its_native_operators_and_the_lowest_file_version():
    def layers(x):
        x = F.rms_norm(F.layer_norm(F.silu(F.mish(F.hardswish(F.gelu(x)))), [4]), [4]).tril()
        return F.scaled_dot_product_attention(x, x, x, is_causal=True)

    archive = support.save(layers, (torch.randn(1, 2, 3, 4),))
    native = ["Attention", "Gelu", "HardSwish", "LayerNormalization", "Mish", "RMSNormalization", "Trilu"]
    for opset in OPSETS:
        exported = support.convert(archive, "--opset", opset)
        assert [(entry.domain, entry.version) for entry in exported.model.opset_import] == [("", opset)]
        assert exported.model.ir_version == onnx.helper.OP_SET_ID_VERSION_MAP.get(("ai.onnx", opset), onnx.IR_VERSION)
        assert set(exported.operators) & set(native) == {name for name in native if onnx.defs.has(name, opset)}
    assert support.convert(archive).model.opset_import[0].version == 18


@pytest.mark.parametrize("function", [lambda x: x.float().mean(0), lambda x: x], ids=["cast", "passed on"])
def test_float8_raises_the_default_and_is_refused_below(function):
    archive = support.save(function, (torch.randn(2, 3).to(torch.float8_e5m2),))
    assert support.convert(archive).model.opset_import[0].version == 19
    assert "at opset 18" in support.failure(support.UNSUPPORTED, archive, "--opset", 18)


def test_bfloat16_crosses_branches_and_loops():
    def program(x):
        x = torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x - 1, (x,))
        return torch.while_loop(lambda x: x.abs().sum() < 99, lambda x: (x * 2,), (x,))

    x = torch.tensor([1, -0.5], dtype=torch.bfloat16)
    support.assert_same_answers(program, (x,), "--opset", 15, other_inputs=[(-x,)])


def test_a_kernel_that_the_runtime_lacks_is_refused():
    archive = support.save(torch.rand_like, (torch.ones(2),))
    assert not support.convert(archive, "--opset", 21).warnings
    assert "no RandomUniformLike; it needs --opset 21" in support.failure(support.UNSUPPORTED, archive, "--opset", 22)


@pytest.mark.parametrize("value", [OPSETS[0] - 1, OPSETS[-1] + 1, 0, "newest"])
def test_another_opset_is_wrong_usage(value):
    done = support.command("export", "model.pt2", "-o", "model.onnx", "--opset", value)
    assert done.returncode == support.USAGE
    assert f"from {OPSETS[0]} to {OPSETS[-1]}" in done.stderr


def only_adds(old, new):
    """Whether each node of the old version stays valid and has its old defaults, and no setting gained a value."""
    settings = [
        {name: (a.default_value, set(re.findall(r"\w+", a.description)) if a.type.name == "STRING" else None)
         for name, a in schema.attributes.items()}
        for schema in (old, new)
    ]  # fmt: skip
    return settings[0].items() <= settings[1].items() and len(old.outputs) == len(new.outputs)


def test_each_change_of_spelling_has_its_row():
    rows = re.findall(r'\{(\d+), "([\w ]+)"', (ROOT / "exporters/opsets/convert_version.c").read_text())
    known = {(name, int(opset)) for opset, names in rows for name in names.split()}
    steps = (pair for versions in onnx_schemas.histories().values() for pair in itertools.pairwise(versions))
    changed = {(new.name, new.since_version) for old, new in steps if not only_adds(old, new)}
    assert changed - known == set()


def test_the_kernels_of_opset_18_serve_the_others():
    """Which is why kernels.def needs only one opset."""
    histories = onnx_schemas.histories()

    def kernel_types(schema):
        kernels = [k for k in onnx_schemas.KERNELS if k.op_name == schema.name]
        kernels = [k for k in kernels if k.version_range[0] <= schema.since_version <= k.version_range[1]]
        return {name for kernel in kernels for names in kernel.type_constraints.values() for name in names}

    for name in re.findall(
        r"^KERNELS\((\w+)", (ROOT / "exporters/targets/onnxruntime/kernels.def").read_text(), re.MULTILINE
    ):
        own = onnx.defs.get_schema(name, max(18, histories[name][0].since_version))
        for schema in histories[name]:
            allowed = {t for parameter in schema.inputs for t in parameter.types} & onnx_schemas.DTYPE_BITS.keys()
            assert kernel_types(own) & allowed <= kernel_types(schema), (name, schema.since_version)
