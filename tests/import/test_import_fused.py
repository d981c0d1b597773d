"""ONNX Runtime's fused and block-quantised operators, node by node."""

import importing
import pytest
import support
import torch
from contrib import Sheet, Stored, draw, first_then_full
from onnx import TensorProto
from torch import int32, randn

SIZES = ({"n": 3, "s": 5}, {"n": 1, "s": 1})
DECODING = [{"n": n, "s": s, "p": p, "t": p + s} for n, s, p in [(2, 5, 0), (2, 1, 5), (1, 3, 4), (1, 1, 0)]]


def integers(sheet, shape, low, high, dtype=int32):
    """`high` may name a size."""
    return sheet.input(shape, lambda shape, sizes: torch.randint(low, sizes.get(high, high), shape, dtype=dtype), dtype)


def test_activations_and_norms():
    sheet = Sheet(opset=14)
    x, skip = sheet.input(["n", "s", 8]), sheet.input(["n", "s", 8])
    for operator in (".Gelu", ".FastGelu", ".QuickGelu"):
        sheet.add(operator, x)
    sheet.add(".QuickGelu", x, alpha=1.0)
    sheet.add(".BiasGelu", x, randn(8))
    sheet.add(".FastGelu", x, randn(8))
    sheet.add("LayerNormalization", x, randn(8), randn(8), epsilon=0.1)
    sheet.add("SimplifiedLayerNormalization", x, randn(8), epsilon=0.1, axis=-1, stash_type=1)
    sheet.add(".SkipLayerNormalization", x, skip, randn(8), randn(8), randn(8), epsilon=0.1, outputs=(0, 3))
    sheet.add(".SkipLayerNormalization", x, sheet.input([1, "s", 8]), randn(8))
    sheet.add(".SkipSimplifiedLayerNormalization", x, skip, randn(8), randn(8), outputs=(0, 3))
    sheet.check(*SIZES)


def test_embeddings():
    sheet = Sheet()
    ids, segments, mask = (integers(sheet, ["n", "s"], 0, high) for high in (9, 2, 2))
    words, places, kinds, weight, bias = tables = randn(9, 8), randn(9, 8), randn(2, 8), randn(8), randn(8)
    sheet.add(".EmbedLayerNormalization", ids, segments, *tables, mask, outputs=range(3))
    positions = integers(sheet, [1, "s"], 0, 9)
    sheet.add(".EmbedLayerNormalization", ids, None, words, places, None, weight, bias, None, positions, outputs=(0, 1))
    stored = [draw(table.shape, torch.uint8) for table in (words, places, kinds, weight, bias)]
    scaling = [*torch.rand(5) / 50, *draw((5,), torch.uint8)]
    sheet.add(".QEmbedLayerNormalization", ids, segments, *stored, mask, *scaling, outputs=(0, 1))
    sheet.check(*SIZES)


def test_products_and_convolutions():
    sheet = Sheet()
    x, image = sheet.input(["n", 4, 4]), sheet.input(["n", 2, "s", 4])
    sheet.add(".FusedMatMul", x, x, transA=1, alpha=0.3)
    sheet.add(".FusedMatMul", x, randn(6, 4), transB=1)
    cube = sheet.input([4, 2, 3, 4])
    sheet.add(".FusedMatMul", cube, cube, transBatchA=1, transBatchB=1, transB=1)
    matrix = sheet.input(["n", 4])
    for activation, given in [
        ("Relu", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    ]:
        named = {f"activation_{name}": number for name, number in given.items()}
        sheet.add(".FusedGemm", matrix, randn(6, 4), randn(6), transB=1, alpha=0.5, activation=activation, **named)
        listed = {"activation_params": [*given.values()]} if given else {}
        sheet.add(
            ".FusedConv", image, randn(2, 2, 3, 3), randn(2), image, pads=[1] * 4, activation=activation, **listed
        )
    sheet.add(".FusedConv", image, randn(3, 2, 1, 2), activation="Clip", activation_params=[0.0, 0.5])
    sheet.check(*SIZES)


def paddings(sheet, keys):
    bounds = sheet.input(
        ["twice"], lambda _, sizes: torch.tensor([sizes[keys], 1], dtype=int32).repeat_interleave(sizes["n"]), int32
    )
    return [
        integers(sheet, ["n"], 0, keys),
        bounds,
        integers(sheet, ["n", keys], 0, 2),
        integers(sheet, ["n", "s", keys], 0, 2),
    ]


@pytest.mark.parametrize("unidirectional", first_then_full(1, 0))
def test_attention(unidirectional):
    sheet = Sheet()
    x, past = sheet.input(["n", "s", 6]), sheet.input([2, "n", 2, "p", 4])
    weights, common = (randn(6, 24) / 2, randn(24)), {"num_heads": 2, "unidirectional": unidirectional}
    sheet.add(".Attention", x, randn(6, 22), randn(22), qkv_hidden_sizes=[8, 8, 6], scale=0.1, **common)
    sheet.add(".Attention", x, *weights, None, past, outputs=(0, 1), **common)
    sheet.add(".Attention", x, *weights, None, None, sheet.input([1, 2, "s", "s"]), **common)
    for mask in paddings(sheet, "t"):
        sheet.add(".Attention", x, *weights, mask, past, outputs=(0, 1), mask_filter_value=-3.0, **common)
    stored = sheet.input(["n", "s", 6], dtype=torch.uint8), draw((6, 24), torch.int8) // 2, randn(24)
    zeros = draw((), torch.uint8), draw((24,), torch.int8) // 2
    sheet.add(".QAttention", *stored, 0.01, torch.rand(24) / 100, None, *zeros, past, outputs=(0, 1), **common)
    sheet.check(*({**sizes, "twice": 2 * sizes["n"]} for sizes in DECODING))


@pytest.mark.parametrize("unidirectional", first_then_full(1, 0))
def test_multi_head_attention(unidirectional):
    sheet = Sheet()
    common = {"num_heads": 2, "unidirectional": unidirectional}
    query, key, value = (sheet.input(["n", "s", 8]) for _ in range(3))
    past = [sheet.input(["n", 2, "p", 4]) for _ in range(2)]
    mask, bias = integers(sheet, ["n", "t"], 0, 2), sheet.input(["n", 1, "s", "t"])
    sheet.add(".MultiHeadAttention", query, key, value, outputs=range(3), **common)
    sheet.add(".MultiHeadAttention", query, key, value, None, None, None, *past, outputs=range(3), scale=0.2, **common)
    sheet.add(".MultiHeadAttention", query, key, value, randn(24), mask, bias, *past, outputs=range(3), **common)
    others = sheet.input(["n", 7, 8]), sheet.input(["n", 7, 6])
    sheet.add(".MultiHeadAttention", query, *others, randn(22), integers(sheet, ["n"], 1, 8), **common)
    cache = [sheet.input(["n", 2, 7, 4]) for _ in range(2)]
    sheet.add(".MultiHeadAttention", query, *cache, randn(24), **common)
    sheet.check(*DECODING, tolerance=2e-3)  # a score of -10000 has three decimals


def test_a_mask_over_the_past_and_the_new_can_be_traced_again():
    """That takes example sizes for which the mask is as long as both together."""
    sheet = Sheet()
    x, past, mask = sheet.input(["n", "s", 8]), sheet.input(["n", 2, "p", 4]), integers(sheet, ["n", "t"], 1, 2)
    sheet.add(
        ".MultiHeadAttention", x, x, x, None, mask, None, past, past, outputs=range(3), num_heads=2, unidirectional=1
    )
    imported = importing.convert(sheet.model())
    feed = sheet.feed(n=2, s=3, p=4, t=7)
    support.assert_close(imported.program.run_decompositions().module()(*feed), imported.run(*feed))
    support.convert(imported.path)


def test_packed_inputs_are_like_separate_ones():
    """ONNX Runtime has no kernel for them on the CPU."""
    sheet = Sheet()
    sheet.add(".MultiHeadAttention", *(sheet.input([2, 5, 8]) for _ in range(3)), num_heads=2)
    sheet.add(".MultiHeadAttention", "x0", sheet.input([2, 5, 2, 2, 4]), num_heads=2)
    sheet.add(".MultiHeadAttention", sheet.input([2, 5, 2, 3, 4]), num_heads=2)
    packed = randn(2, 5, 2, 3, 4)
    separate = [part.flatten(2) for part in packed.unbind(3)]
    first, *others = importing.convert(sheet.model()).run(*separate, packed[:, :, :, 1:], packed)
    support.assert_close(others, [first, first])


def test_rotary_embedding():
    sheet = Sheet()
    flat, heads = sheet.input(["n", "s", 16]), sheet.input(["n", 2, "s", 8])
    each, first = integers(sheet, ["n", "s"], 0, 9, torch.int64), integers(sheet, [1], 0, 4, torch.int64)
    sheet.add(".RotaryEmbedding", flat, each, *randn(2, 9, 4))
    sheet.add(".RotaryEmbedding", heads, first, *randn(2, 9, 4), interleaved=1)
    sheet.add(".RotaryEmbedding", flat, first, *randn(2, 9, 2), num_heads=2, rotary_embedding_dim=4)
    sheet.add(".RotaryEmbedding", heads, each, *randn(2, 9, 2), num_heads=2, rotary_embedding_dim=4, interleaved=1)
    assert not list(sheet.check(*SIZES).program.parameters())


def lengths_from_mask(sheet):
    """As the builders of decoders write it. The first sequence is one token short, if the mask has a past."""

    def make(shape, sizes):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[0, -1] = sizes["s"] > 1 or sizes["p"] == 0
        return mask

    mask = sheet.input(["n", "t"], make, torch.int64)
    ends = sheet.add("Sub", sheet.add("ReduceSum", mask, [1], keepdims=0), 1)
    total = sheet.add("Gather", sheet.add("Shape", mask), 1)
    return [sheet.add("Cast", x, to=TensorProto.INT32) for x in (ends, total)]


GROUPED = {"num_heads": 4, "kv_num_heads": 2, "outputs": range(3)}


@pytest.mark.parametrize("length", first_then_full("shape", "input"))
def test_group_query_attention(length):
    sheet = Sheet()
    ends, total = lengths_from_mask(sheet)
    if length == "input":
        total = sheet.input([], lambda _, sizes: torch.tensor(sizes["t"], dtype=int32), int32)
    separate = [sheet.input(["n", "s", width]) for width in (128, 64, 64)]
    state = [*(sheet.input(["n", 2, "p", 32]) for _ in range(2)), ends, total]
    packed, bias = sheet.input(["n", "s", 256]), sheet.input([1, 4, "s", "t"])
    positions = integers(sheet, ["n", "s"], 0, 4, torch.int64)
    sheet.add(".GroupQueryAttention", *separate, *state, local_window_size=2, scale=0.1, **GROUPED)
    sheet.add(".GroupQueryAttention", packed, None, None, *state, *randn(2, 9, 16), do_rotary=1, **GROUPED)
    rotary = {"do_rotary": 1, "rotary_interleaved": 1}
    sheet.add(".GroupQueryAttention", *separate, *state, *randn(2, 9, 8), positions, bias, **rotary, **GROUPED)
    sheet.add(".GroupQueryAttention", *separate, *state, None, None, None, bias, randn(4), softcap=2.0, **GROUPED)
    sheet.add(".GroupQueryAttention", *separate, *state, smooth_softmax=1, **GROUPED)
    sheet.check(*DECODING, {"n": 2, "s": 1, "p": 9, "t": 4}, {"n": 2, "s": 3, "p": 9, "t": 3})


def test_group_query_attention_without_a_past():
    sheet = Sheet()
    packed = sheet.input(["n", "s", 64], dtype=torch.float16)
    sheet.add(".GroupQueryAttention", packed, None, None, None, None, *lengths_from_mask(sheet), **GROUPED)
    sheet.check(DECODING[0], DECODING[-1])


@pytest.mark.parametrize("bits", first_then_full(4, 2, 8))
def test_matmul_with_packed_weights(bits):
    sheet = Sheet()
    for depth in (32, 40):
        x, blocks = sheet.input(["n", "s", depth]), -(-depth // 16)
        given = x, draw((5, blocks, 2 * bits), torch.uint8), torch.rand(5 * blocks) / 2**bits
        common = {"K": depth, "N": 5, "bits": bits, "block_size": 16}
        sheet.add(".MatMulNBits", *given, **common)
        sheet.add(".MatMulNBits", *given, draw((5, -(-blocks * bits // 8)), torch.uint8), None, randn(5), **common)
        if bits == 4:
            sheet.add(".MatMulNBits", *given, torch.rand(5 * blocks) * 15, **common)
            sheet.add(".MatMulNBits", *given, None, torch.randint(blocks, (depth,), dtype=int32), **common)
    state = sheet.check(*SIZES).program.state_dict
    assert state["w0"].numpy().tobytes() == sheet.initializers[0].raw_data


@pytest.mark.full
def test_gather_from_packed_weights():
    sheet = Sheet()
    indices = integers(sheet, ["n", "s"], -6, 6, torch.int64)
    for kind, low in [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)]:
        data, zeros = (Stored(torch.randint(low, low + 16, (6, width)), kind) for width in (40, 3))
        sheet.add(".GatherBlockQuantized", data, indices, torch.rand(6, 3), block_size=16)
        sheet.add(".GatherBlockQuantized", data, indices, torch.rand(6, 3), zeros, block_size=16, gather_axis=low // -8)
    for bits in (4, 8):  # an even number of blocks, since ONNX Runtime 1.26 forgets that rows of zero points are padded
        given = draw((6, 8 * bits), torch.uint8), indices, torch.rand(6, 4)
        sheet.add(".GatherBlockQuantized", *given, block_size=16, bits=bits)
        sheet.add(".GatherBlockQuantized", *given, draw((6, bits // 2), torch.uint8), block_size=16, bits=bits)
    assert not list(sheet.check(*SIZES).program.parameters())


def test_refusals_name_their_cause():
    sheet = Sheet()
    x = sheet.input([1, 2, 8])
    sheet.add(".Attention", x, randn(8, 24), randn(24), num_heads=2, do_rotary=1)
    sheet.add(".SkipLayerNormalization", x, x, randn(8), outputs=(0, 1))
    sheet.add(".FusedGemm", randn(2, 2), randn(2, 2), activation="ScaledTanh")
    message = importing.refusal(sheet.model())
    assert all(cause in message for cause in ("do_rotary", "output number 2", "ScaledTanh"))
