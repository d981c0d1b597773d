"""Inputs that PyTorch rejects make a run fail, at a node that says why."""

import re
from collections import Counter
from dataclasses import dataclass

import pytest
import torch
from support import assert_agrees, assert_same_answers, command, convert, export, save
from torch.export import Dim
from torch.utils._pytree import tree_leaves

ROWS = {0: Dim.AUTO}
N, M = Dim("n", min=4, max=9), Dim("m")


def ones(*sizes):
    return tuple(torch.ones(size) for size in sizes)


def numbers(*values):
    return (torch.tensor(values),)


def positive(x):
    torch._assert_async((x > 0).all(), "needs positive input")
    return x.abs().sqrt()


def bounded_item(x):
    count = x[0].item()
    torch._check(count >= 3)
    torch._check(count <= 6)
    return torch.ones(count)


def even_item(x):
    torch._check(x[0].item() % 2 == 0)
    return x * 2


def item_is_size(x):
    count = x[0].item()
    torch._check(count == x.shape[0])
    return x * count


def two_positive(x):
    chosen = x[x > 0]
    torch._check(chosen.shape[0] == 2)
    return chosen.sum()


def as_many_of_each_sign(x):
    above, below = x[x > 0], x[x < 0]
    torch._check(above.shape[0] == below.shape[0])
    return above.sum() - below.sum()


def in_branch(x):
    return torch.cond(x[0] > 1, positive, lambda x: x + 1, (x,))


def by_rows(x):
    return x * 2 if x.shape[0] > 10 else x - 1


def by_parity(x):
    return x.flip(0) if x.shape[0] % 2 == 0 else x + 1


def by_longer(x, y):
    return x.sum() - y.sum() if x.shape[0] > y.shape[0] else x.sum()


def by_stride(x):
    return x * 2 if (x.shape[0] - 1) // 2 != 3 else x


def by_ratio(x):
    return x * 2 if x.shape[0] / 3 > 2.5 else x


def only_positive(x):
    torch._assert_async(x[x > 0])
    return x + 1


def sums(x, y):
    return x.sum() + y.sum()


# The function, its dynamic shapes, the example, other good inputs, bad inputs, and what the failing node says.
REJECTED = {
    "branch": (by_rows, [ROWS], ones(12), ones(11), ones(10), "args_0.size(0) >= 11"),
    "parity": (by_parity, [ROWS], ones(6), ones(8), ones(5), "args_0.size(0)%2 == 0"),
    "floor": (by_stride, [ROWS], ones(12), ones(6), ones(8), "(args_0.size(0) - 1)//2 != 3"),
    "ratio": (by_ratio, [ROWS], ones(12), ones(8), ones(7), "/3.0 > 2.5"),
    "one element": (only_positive, None, numbers(1, 0), numbers(0, 2), numbers(1, 2), "gets one element"),
    "two sizes": (by_longer, [ROWS, ROWS], ones(7, 3), ones(3, 2), ones(3, 3), "args_1.size(0) < args_0.size(0)"),
    "below range": (torch.sin, [{0: N}], ones(5), ones(4), ones(3), "args_0.size(0) >= 4"),
    "above range": (torch.sin, [{0: N}], ones(5), ones(9), ones(10), "args_0.size(0) <= 9"),
    "shared size": (sums, [{0: N}, {0: N}], ones(5, 5), ones(6, 6), ones(6, 5), "args_0.size(0)"),
    "shared shape": (
        sums,
        [{0: N, 1: M}] * 2,
        ones((5, 3), (5, 3)),
        ones((4, 2), (4, 2)),
        ones((4, 5), (5, 4)),
        "size(1)",
    ),
    "derived size": (sums, [{0: N}, {0: 2 * N + 1}], ones(5, 11), ones(4, 9), ones(4, 11), "2*args_0.size(0) + 1"),
    "only derived": (torch.sin, [{0: 2 * N}], ones(10), ones(12), ones(11), "args_0.size(0)"),
    "assertion": (positive, None, numbers(1.0, 2.0), numbers(3.0, 4.0), numbers(1.0, -2.0), "needs positive input"),
    "item too low": (bounded_item, None, numbers(4), numbers(3), numbers(2), ">= 3"),
    "item too high": (bounded_item, None, numbers(4), numbers(6), numbers(7), "<= 6"),
    "odd item": (even_item, None, numbers(4), numbers(-2), numbers(3), "%2 == 0"),
    "item is size": (item_is_size, [ROWS], numbers(3, 0, 0), numbers(2, 1), numbers(3, 1), "args_0.size(0)"),
    "count": (two_positive, None, numbers(1, 2, -3), numbers(-1, 2, 3), numbers(1, 2, 3), "== 2"),
    "counts": (as_many_of_each_sign, None, numbers(1, -2, 0), numbers(0, 0, 0), numbers(1, 2, -3), "=="),
    "in branch": (in_branch, None, numbers(2.0, 1.0), numbers(0.0, -1.0), numbers(2.0, -1.0), "needs positive input"),
}


def assert_rejects(exported, inputs, words):
    with pytest.raises(Exception, match=f"Name:'[^']* checks: [^']*{re.escape(words)}"):
        exported.run(*inputs)


def there_and_back(exported):
    archive = exported.path.with_name(f"{exported.path.stem}_again.pt2")
    done = command("import", exported.path, "-o", archive)
    assert done.returncode == 0, done.stderr
    return archive, convert(archive)


def checks_of(exported):
    return [node.name for node in exported.model.graph.node if " checks: " in node.name]


@pytest.mark.parametrize("name", REJECTED)
def test_a_rejected_input_fails_also_after_round_trips(name):
    function, shapes, example, good, bad, words = REJECTED[name]
    first = assert_same_answers(function, example, dynamic_shapes=shapes, other_inputs=[good])
    assert_rejects(first, bad, words)
    archive, second = there_and_back(first)
    with pytest.raises((AssertionError, RuntimeError)):
        torch.export.load(archive).module()(*bad)
    assert_agrees(second, function, good)
    assert_rejects(second, bad, words)
    assert len(checks_of(second)) == len(checks_of(first))
    assert Counter(there_and_back(second)[1].operators) <= Counter(second.operators)


@pytest.mark.parametrize("name", ["parity", "shared size", "assertion", "odd item"])
def test_valid_inputs_may_be_assumed(name):
    function, shapes, example, good, bad, _ = REJECTED[name]
    exported = assert_same_answers(function, example, "--assume-valid-inputs", dynamic_shapes=shapes)
    assert_agrees(exported, function, good)
    assert not checks_of(exported)
    assert len(exported.run(*bad)) == 1


def test_a_shared_shape_is_one_check():
    function, shapes, example, _, _, words = REJECTED["shared shape"]
    exported = export(function, example, dynamic_shapes=shapes)
    assert len([name for name in checks_of(exported) if "==" in name]) == 1
    for other in (4, 4), (4, 6), (6, 5):
        assert_rejects(exported, ones((5, 5), other), words)


def test_a_fact_is_checked_once():
    def twice(x):
        torch._check(x.shape[0] % 2 == 0)
        return by_parity(by_parity(positive(x) + positive(x)))

    assert len(checks_of(export(twice, ones(6), dynamic_shapes=[ROWS]))) == 2


def test_what_nothing_can_break_is_not_checked():
    layer = torch.nn.Linear(4, 3)
    others = [ones((1, 4)), ones((0, 4))]
    assert assert_same_answers(layer, ones((5, 4)), dynamic_shapes=[ROWS], other_inputs=others).operators == ["Gemm"]
    assert not checks_of(export(lambda x: x[x > 0] * x[x > 0], ones(5), dynamic_shapes=[ROWS]))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("opset", [13, 18])
def test_a_check_leaves_any_dtype_as_it_is(dtype, opset):
    def run(x, scalar):
        return x.flip(0) if x.shape[0] % 2 == 0 else x, scalar.clone()

    def inputs(rows):
        return torch.arange(rows).to(dtype), torch.tensor(-0.0).to(dtype)

    exported = assert_same_answers(run, inputs(4), f"--opset={opset}", dynamic_shapes=[ROWS, None])
    assert_agrees(exported, run, inputs(0))
    assert_rejects(exported, inputs(3), "%2 == 0")
    assert there_and_back(exported)[1].operators.count("Cast") <= exported.operators.count("Cast")


class Nested(torch.nn.Module):
    def forward(self, pair, max, *, Other):
        x = by_parity(pair["first"][1]) + by_parity(max).sum()
        return x + by_parity(Other).sum() + pair["first"][0].sum()


@pytest.mark.parametrize("strict", [False, True])
def test_guards_find_nested_and_renamed_inputs(strict, tmp_path):
    def inputs(*rows):
        return ({"first": list(ones(3, rows[0]))}, *ones(rows[1])), {"Other": torch.ones(rows[2])}

    shapes = {"pair": {"first": [None, ROWS]}, "max": ROWS, "Other": ROWS}
    torch.export.save(torch.export.export(Nested(), *inputs(4, 6, 8), dynamic_shapes=shapes, strict=strict), "a.pt2")
    exported = convert(tmp_path / "a.pt2")
    assert_agrees(exported, Nested(), *inputs(2, 2, 2))
    for rows in [(3, 2, 2), (2, 3, 2), (2, 2, 3)]:
        args, kwargs = inputs(*rows)
        with pytest.raises(Exception, match="%2 == 0"):
            exported.run(*args, **kwargs)


@dataclass
class Features:
    image: torch.Tensor
    _base_text: torch.Tensor


torch.export.register_dataclass(Features, serialized_type_name="test_checks.Features")
ALIKE = {
    "punctuation": lambda a, b: {"a.b": a, "a_b": b},
    "case": lambda a, b: {"K": a, "k": b},
    "not ASCII": lambda a, b: [{"图像": a, "文本": b}],
    "escapes": lambda a, b: {"a\\b": a, "a\tb": b},
    "like a base": Features,
}


@pytest.mark.parametrize("name", ALIKE)
def test_a_guard_is_not_taken_for_that_of_an_input_with_a_like_name(name):
    def run(nested):
        first, second = tree_leaves(nested)
        return by_parity(first).sum() + by_rows(second).sum()

    def inputs(*rows):
        return (ALIKE[name](*ones(*rows)),)

    shapes = [ROWS, ROWS] if name == "like a base" else ALIKE[name](ROWS, ROWS)
    archive = save(run, inputs(4, 13), dynamic_shapes=[shapes])
    trusting = convert(archive, "--assume-valid-inputs", target="trusting.onnx")
    for exported in convert(archive), there_and_back(trusting)[1]:
        assert_agrees(exported, run, inputs(2, 11))
        assert_rejects(exported, inputs(13, 12), "")
        assert_rejects(exported, inputs(12, 4), "")


def test_a_branch_whose_result_is_unused_keeps_its_assertion():
    def run(x):
        in_branch(x)
        return x * 2

    first = assert_same_answers(run, numbers(2.0, 1.0), other_inputs=[numbers(0.0, -1.0)])
    for exported in first, there_and_back(first)[1]:
        assert_rejects(exported, numbers(2.0, -1.0), "needs positive input")


def test_the_name_of_a_check_is_one_short_line():
    def run(x):
        torch._assert_async((x > 0).all(), "a\nb\x1b[2Jc" + "é" * 5000)
        return x + 1

    (name,) = checks_of(export(run, ones(2)))
    assert " checks: a b [2Jcéé" in name
    assert name.endswith("é...")
    assert len(name) < 300


def test_a_negative_length_from_data_does_not_reach_split():
    def run(x, lengths):
        return x.split(lengths.tolist())[0] * 2

    exported = assert_same_answers(run, (torch.arange(5.0), *numbers(2, 3)))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        exported.run(torch.arange(5.0), *numbers(10**7 + 5, -(10**7)))


def test_an_index_that_wraps_to_a_negative_number_fails():
    def run(table, bytes_):
        return torch.nn.functional.embedding(bytes_.int() * 0x01010101, table)

    exported = assert_same_answers(run, (torch.eye(3), torch.tensor([0], dtype=torch.uint8)))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        exported.run(torch.eye(3), torch.tensor([255], dtype=torch.uint8))


def test_a_number_input_is_held_to_its_guards():
    def run(x, count):
        return x * count if count > 3 else x

    exported = convert(save(run, (torch.ones(2), 5), dynamic_shapes=[None, Dim.DYNAMIC]))
    assert_agrees(exported, run, (torch.ones(2), 4))
    assert_rejects(exported, (torch.ones(2), 3), "args_1 >= 4")


TABLE = torch.arange(12.0).view(4, 3)
PAIR = torch.ones(2, 3)
BY_INDEX = {
    "embedding": lambda table, i: torch.nn.functional.embedding(i, table),
    "int32 embedding": lambda table, i: torch.nn.functional.embedding(i.int(), table),
    "index_select": lambda table, i: table.index_select(0, i),
    "gather": lambda table, i: table.gather(0, i[:, None].expand(2, 3)),
    "scatter": lambda table, i: table.scatter(0, i[:, None].expand(2, 3), 7.0),
    "scatter_add": lambda table, i: table.scatter_add(0, i[:, None].expand(2, 3), PAIR),
    "scatter_reduce": lambda table, i: table.scatter_reduce(0, i[:, None].expand(2, 3), PAIR, "prod"),
    "index_add": lambda table, i: table.index_add(0, i, PAIR),
    "index_copy": lambda table, i: table.index_copy(0, i, PAIR),
    "embedding_bag": lambda table, i: torch.nn.functional.embedding_bag(i[None], table),
    "one_hot": lambda table, i: torch.nn.functional.one_hot(i, 4) * table[:, 0],
    "cross_entropy": lambda table, i: torch.nn.functional.cross_entropy(table.T[:2], i),
}


@pytest.mark.parametrize("name", BY_INDEX)
def test_an_index_out_of_range_fails(name):
    first = assert_same_answers(BY_INDEX[name], (TABLE, *numbers(3, 0)))
    second = there_and_back(first)[1]
    assert_agrees(second, BY_INDEX[name], (TABLE, *numbers(1, 2)))
    assert_rejects(first, (TABLE, *numbers(1, -1)), "")
    for exported in first, second:
        for bad in -1, 4:
            with pytest.raises((RuntimeError, IndexError)):
                BY_INDEX[name](TABLE, *numbers(1, bad))
            with pytest.raises(Exception, match=r"Gather|Scatter"):
                exported.run(TABLE, *numbers(1, bad))
    assert there_and_back(second)[1].operators.count("Where") <= second.operators.count("Where")


def test_a_second_index_stays_in_its_row():
    def pick(table, i):
        return table[i[:1], i[1:]]

    exported = assert_same_answers(pick, (TABLE, *numbers(1, 2)), other_inputs=[(TABLE, *numbers(-4, -3))])
    for bad in 3, -4:
        with pytest.raises(Exception, match="out of data bounds"):
            exported.run(TABLE, *numbers(1, bad))


def test_an_index_that_is_promised_or_proved_is_not_checked():
    assert export(torch.nn.Embedding(9, 4), numbers(1, 8), "--assume-valid-inputs").operators == ["Gather"]
    by_place = export(lambda x: x.index_select(0, torch.arange(x.shape[0]) * 0 + 1), ones(4), dynamic_shapes=[ROWS])
    assert "Where" not in by_place.operators


def test_sizes_that_a_product_compares_are_not_checked():
    exported = export(torch.matmul, ones((2, 5), (5, 3)), dynamic_shapes=[{1: Dim.AUTO}, ROWS])
    assert not checks_of(exported)
    with pytest.raises(Exception, match="mismatch"):
        exported.run(*ones((2, 5), (4, 3)))


class Positions(torch.nn.Module):
    def __init__(self, ids, is_state):
        super().__init__()
        self.register_buffer("ids", torch.tensor(ids), persistent=is_state)

    def forward(self, table, x):
        return table.index_select(0, self.ids[: x.shape[0]])


def test_only_a_constant_proves_its_indices():
    def exported(ids, is_state):
        return export(Positions(ids, is_state), (TABLE, *ones(2)), dynamic_shapes=[None, ROWS])

    assert "Where" not in exported([0, 1, 3], False).operators
    assert "Where" in exported([0, 1, 3], True).operators
    assert_rejects(exported([0, 1, -1], False), (TABLE, *ones(3)), "each index is in range")
