"""Python's numbers in a program: integers beyond int64, and bitwise operators and choices on sizes."""

import importing
import pytest
import support
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from torch.export import Dim

LARGE = 0x9E3779B97F4A7C15


def test_integers_beyond_int64():
    def program(x, i, u, seed):
        return (
            x * 2**63, x < LARGE, x.double().clamp(max=LARGE), torch.full_like(i, 2**64 - 1, dtype=torch.float64),
            i * seed, i + 2**63, i & (2**64 - 1), i < 2**63, i / 2**63, i // (2**63 + 3), i.int() + LARGE,
            torch.full_like(u, 2**64 - 1), u == LARGE, u * (2**63 + 1), u ^ LARGE,
            x * (x.shape[0] / 2**63), x * (x.shape[0] < 2**63),
        )  # fmt: skip

    inputs = torch.tensor([1, 2e19]), torch.tensor([1, -2]), torch.tensor([3, LARGE], dtype=torch.uint64), LARGE
    archive = support.save(program, inputs, dynamic_shapes=[{0: Dim.DYNAMIC}, None, None, None])
    exported = support.convert(archive)
    support.assert_agrees(exported, program, inputs, tolerance=0)
    assert exported.metadata["inputs"][3]["number"] == str(LARGE)

    text, parsed = archive.with_suffix(".txt"), archive.with_name("parsed.pt2")
    text.write_text(support.command("print", archive).stdout)
    assert support.command("parse", text, "-o", parsed).returncode == 0
    support.assert_agrees(support.convert(parsed), program, inputs, tolerance=0)


def test_a_large_argument_and_result_survive_the_round_trip():
    x = torch.tensor([1, -2])
    exported = support.export(lambda x, seed: (x * seed, seed + 1), (x, LARGE))
    assert exported.run(x, LARGE)[1].item() == LARGE + 1
    product, number = torch.export.load(importing.convert(exported.path).path).module()(x, LARGE)
    assert (product.tolist(), number) == ((x * LARGE).tolist(), LARGE + 1)


def test_a_large_integer_that_does_not_fit_is_refused():
    def program(x):
        return x.clamp(max=2**63), x * (x.shape[0] % LARGE)

    message = support.refusal(program, (torch.arange(3),), dynamic_shapes=[{0: Dim.DYNAMIC}])
    assert "int64 cannot hold" in message
    assert "limited to 64 bits" in message


def bitwise(x):
    n, m = x.shape
    is_middling = (n > 3) & (n < 9) | (m == 2)
    choice = torch.sym_ite(is_middling, n, 2 * m)
    numbers = n & 3, n & 12, n & 5, n & -4, n | 1, n | 10, n & m, n | m, (n - 9) & 6, (n - 9) | (m - 4), choice + 1
    return *(x.sum() + number for number in numbers), x * is_middling, x.new_ones(choice, n | 2).sum(0)


def test_bitwise_operators_and_choices_on_sizes():
    exported = support.export(bitwise, (torch.ones(6, 3),), dynamic_shapes=[{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}])
    imported = torch.export.load(importing.convert(exported.path).path).module()
    for sizes in (6, 3), (1, 1), (13, 2), (22, 7):
        x = torch.ones(sizes)
        support.assert_agrees(exported, bitwise, (x,))
        torch.testing.assert_close(imported(x), bitwise(x))


@pytest.mark.parametrize(
    "holds",
    [
        lambda n: n & 1 == 0,
        lambda n: n & (n - 1) == 0,
        lambda n: n | 2 != 7 and n ^ 3 != 9,
        lambda n: (n % 4 == 0) | (n == 7),
        lambda n: torch.sym_ite(n > 5, n, 3 * n) % 4 == 0,
    ],
)
def test_such_guards_are_checked(holds):
    def program(x):
        return x + 1 if holds(x.shape[0]) else x

    exported = support.export(program, (torch.ones(8),), dynamic_shapes=[{0: Dim.AUTO}])
    imported = torch.export.load(importing.convert(exported.path).path).module()
    for size in range(2, 13):
        x = torch.ones(size)
        if holds(size):
            support.assert_agrees(exported, program, (x,))
            torch.testing.assert_close(imported(x), x + 1)
            continue
        with pytest.raises((Fail, InvalidArgument, RuntimeError)):
            exported.run(x)
        with pytest.raises((RuntimeError, AssertionError)):
            imported(x)


def test_such_assertions_are_checked():
    def program(x):
        n = x.item()
        torch._check(n & 5 != 1)
        torch._check((n > 2) | (n < -4))
        return x * n

    exported = support.export(program, (torch.tensor(4),))
    imported = torch.export.load(importing.convert(exported.path).path).module()
    for run in lambda x: exported.run(x)[0], imported:
        assert [run(torch.tensor(n)).item() for n in (-6, 5)] == [36, 25]
        for n in 2, 3, -7:
            with pytest.raises((Fail, InvalidArgument, RuntimeError)):
                run(torch.tensor(n))
