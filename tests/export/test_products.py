"""Products of operands that are empty at run time."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from support import assert_agrees, assert_same_answers, export
from torch.export import Dim

# The function, and a letter for each dynamic axis of its operands.
PRODUCTS = {
    "matrices": (torch.matmul, "mk kn"),
    "matrix by vector": (torch.mv, "mk k"),
    "vector by matrix": (torch.matmul, "k kn"),
    "vectors": (torch.dot, "k k"),
    "batches": (torch.bmm, "bmk bkn"),
    "merged batches": (lambda x, y: x.flatten(0, 1).bmm(y.flatten(0, 1)), "abmk abkn"),
    "batches merged in another order": (lambda x, y: x.flatten(0, 1).bmm(y.flatten(0, 1)), "abmk bakn"),
    "batch by matrix": (torch.matmul, "bmk kn"),
    "matrix by batch": (torch.matmul, "mk bkn"),
    "batch by vector": (torch.matmul, "bmk k"),
    "vector by batch": (torch.matmul, "k bkn"),
    "broadcast batches": (lambda x, y: x[:, None] @ y[None], "amk bkn"),
    "one batch": (lambda x, y: x @ y[None], "bmk kn"),
    "transposes": (lambda x, y: x.mT @ y.mT * 3, "bkm bnk"),
    "linear": (F.linear, "mk nk n"),
    "linear of batch": (F.linear, "bmk nk n"),
    "addmm": (torch.addmm, "n mk kn"),
    "scaled addmm": (lambda *given: torch.addmm(*given, alpha=2, beta=3), "mn mk kn"),
    "addmv": (torch.addmv, "m mk k"),
    "baddbmm": (torch.baddbmm, "n bmk bkn"),
    "addbmm": (torch.addbmm, "n bmk bkn"),
    "einsum": (lambda x, y: torch.einsum("mbk,nkb->bnm", x, y), "mbk nkb"),
    "tensordot": (torch.tensordot, "mjk jkn"),
    "inner": (torch.inner, "mk bnk"),
}


def assert_right_when_empty(function, operands, dtype, *flags):
    letters = sorted(set(operands) - {" "})

    def inputs(empty):
        sizes = {letter: 0 if letter in empty else 2 + i for i, letter in enumerate(letters)}
        return tuple(torch.randint(1, 9, [sizes[axis] for axis in axes]).to(dtype) for axes in operands.split())

    shapes = [dict.fromkeys(range(len(axes)), Dim.AUTO) for axes in operands.split()]
    plain, *_, optimized = export(function, inputs(""), *flags, dynamic_shapes=shapes).at_every_level()
    for empty in ["", *letters, *itertools.combinations(letters, 2)]:
        assert_agrees(plain, function, inputs(empty))
        assert_agrees(optimized, function, inputs(empty))


@pytest.mark.parametrize("name", PRODUCTS)
def test_any_axis_may_be_empty(name):
    # For these, PyTorch records a guard on strides that no empty tensor passes.
    flags = ["--assume-valid-inputs"] * (name in ("batch by vector", "vector by batch") or "merged" in name)
    assert_right_when_empty(*PRODUCTS[name], torch.float32, *flags)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.int64], ids=str)
@pytest.mark.parametrize("name", ["linear", "batch by matrix", "broadcast batches"])
def test_any_axis_may_be_empty_in_other_dtypes(name, dtype):
    assert_right_when_empty(*PRODUCTS[name], dtype)


def test_batches_are_not_merged_only_to_be_split_again():
    def heads(x, y):
        return x.flatten(0, 1).bmm(y.flatten(0, 1)).unflatten(0, (2, 3))

    assert assert_same_answers(heads, (torch.randn(2, 3, 4, 5), torch.randn(2, 3, 5, 6))).operators == ["MatMul"]


def test_a_selection_may_be_empty():
    def products(x, w):
        kept = w > 0
        return x[..., kept] @ w[kept], x[..., kept] @ x[..., kept].mT, x[0].T[kept] @ x[1]

    x = torch.randn(2, 3, 5)
    for model in export(products, (x, torch.randn(5))).at_every_level():
        assert_agrees(model, products, (x, torch.randn(5)))
        assert_agrees(model, products, (x, -torch.ones(5)))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8])
def test_einsum_widens_what_it_sums_alone(dtype):
    def program(x, y):
        return torch.einsum("bi,bi->b", x, y), torch.einsum("bi->b", y)

    assert_same_answers(program, (torch.randn(3, 1), torch.full((3, 4), 100).to(dtype)))
