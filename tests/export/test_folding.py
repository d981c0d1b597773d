"""What becomes one Constant node, and what must stay a computation."""

import pytest
import torch
from support import assert_same_answers, convert, export, save
from torch import nn

FOLDED = {
    "zeros": lambda: torch.zeros(2, 3),
    "ones": lambda: torch.ones(2, 3, dtype=torch.int32),
    "full": lambda: torch.full((2,), 0.1, dtype=torch.float16),
    "no sizes": lambda: torch.full([], 7),
    "no elements": lambda: torch.zeros(0, 3),
    "arange": lambda: torch.arange(10, 0, -3),
    "real arange": lambda: torch.arange(0.5, 2, 0.25),
    "eye": lambda: torch.eye(2, 3),
    "linspace": lambda: torch.linspace(-1, 1, 7),
    "scalar_tensor": lambda: torch.scalar_tensor(2.5),
    "like": lambda: torch.ones_like(torch.zeros(3)),
    "arithmetic": lambda: (torch.arange(6) * 2 + 1) / 4 - torch.ones(6),
    "frequencies": lambda: 1 / 10000 ** (torch.arange(0, 8, 2).float() / 8),
    "mask": lambda: torch.arange(4)[:, None] >= torch.arange(4),
    "triangle": lambda: torch.full((3, 3), float("-inf")).triu(1),
    "layout": lambda: torch.cat([torch.arange(6).reshape(2, 3).t(), torch.ones(1, 2, dtype=torch.int64)]),
}


def largest_constant(exported):
    return max((tensor.nbytes for tensor in exported.constants.values()), default=0)


@pytest.mark.parametrize("core_aten", [False, True])
@pytest.mark.parametrize("name", FOLDED)
def test_factories_and_their_arithmetic_fold(name, core_aten):
    exported = assert_same_answers(lambda x: FOLDED[name](), (torch.ones(1),), core_aten=core_aten)
    assert [node.op_type for node in exported.model.graph.node] == ["Constant"]
    assert not exported.initializers


def test_a_limit_of_zero_turns_folding_off():
    exported = assert_same_answers(lambda x: [make() for make in FOLDED.values()], (torch.ones(1),), "--fold-limit=0")
    assert {"Range", "Mul", "Add", "Concat"} <= set(exported.operators)


@pytest.mark.parametrize(
    ("flags", "limit"), [((), 16384), (("--fold-limit=800",), 800), (("--fold-limit=80000",), 80000)]
)
def test_the_limit_is_inclusive(flags, limit):
    at_limit = assert_same_answers(lambda x: torch.arange(limit // 8) * 2, (torch.ones(1),), *flags)
    past_limit = assert_same_answers(lambda x: torch.arange(limit // 8 + 1) * 2, (torch.ones(1),), *flags)
    assert largest_constant(at_limit) == limit
    assert largest_constant(past_limit) <= 8


def test_small_operands_do_not_fold_into_a_large_result():
    exported = assert_same_answers(lambda x: torch.arange(200)[:, None] * torch.arange(200), (torch.ones(1),))
    assert exported.operators == ["Mul"]


def test_a_huge_factory_call_stays_small():
    exported = convert(save(lambda x: torch.zeros(1 << 20, 1 << 20) + x, (torch.ones(1),)))
    assert exported.path.stat().st_size < 4096


def test_a_symbolic_size_does_not_fold():
    exported = assert_same_answers(
        lambda x: torch.arange(x.shape[0]) + torch.ones(x.shape[0]) + torch.eye(x.shape[0]),
        (torch.ones(3),),
        dynamic_shapes=({0: torch.export.Dim("n")},),
        other_inputs=[(torch.ones(1),), (torch.ones(6),)],
    )
    assert "Range" in exported.operators


def test_state_does_not_fold():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.rand(2, 3))
            self.register_buffer("steps", torch.tensor(3))

        def forward(self, x):
            return self.weight.t() * 2, self.steps + 1

    exported = assert_same_answers(Scaled(), (torch.ones(1),))
    assert sorted(exported.operators) == ["Add", "Mul", "Transpose"]


RANDOM = {
    "rand": lambda x: torch.rand(256),
    "randn": lambda x: torch.randn(256),
    "rand_like": torch.rand_like,
    "randn_like a constant": lambda x: torch.randn_like(torch.zeros(256)),
    "randint": lambda x: torch.randint(0, 100, (256,)),
    "bernoulli": lambda x: torch.bernoulli(torch.full((256,), 0.5)),
    "dropout": lambda x: nn.functional.dropout(x, 0.5, training=True),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_calls_are_neither_folded_nor_merged(name):
    x = torch.ones(256)
    exported = export(lambda x: (RANDOM[name](x), RANDOM[name](x)), (x,))
    assert sum(op.startswith(("Random", "Bernoulli", "Dropout")) for op in exported.operators) == 2
    first, second = exported.run(x)
    assert not torch.equal(first, second)
