"""Operators whose meaning reaches beyond one node: vmap, scans, sparse and packed data, and vectors with free signs."""

import pytest
import torch
from snippets import Snippet
from support import UNSUPPORTED, assert_same_answers, failure, refusal
from torch._higher_order_ops import associative_scan
from torch.export import Dim
from torch.nn.utils import rnn

WITHOUT_A_LOOP = [
    "torch.vmap(lambda a, b: (a * b[0] + 1).softmax(0).sum(0))(x, y)",
    "torch.vmap(lambda a: a.view(2, 2).transpose(0, 1).exp(), in_dims=1)(x.T)",
    "torch.vmap(lambda a: y[0])(x)",
    "torch.vmap(lambda a: torch.vmap(lambda b: a - b.mean(0))(y))(x)",
    "torch.vmap(lambda k: torch.vmap(lambda j: torch.ops.aten.index(x, [k, j]))(i))(torch.arange(x.shape[0]))",
    "torch.vmap(lambda a: a[0].double() * y[0])(x)",
]
WITH_A_LOOP = [
    "torch.vmap(torch.outer)(x, y)",
    "torch.vmap(lambda a: torch.vmap(lambda b: torch.outer(a, b).flip(0))(y))(x)",
]


@pytest.mark.parametrize("text", WITHOUT_A_LOOP + WITH_A_LOOP)
def test_vmap(text):
    exported = Snippet("x: n 4; y: n 4; i: 3 < 4", text).checked()
    assert any(node.op_type == "Loop" for node in exported.model.graph.node) == (text in WITH_A_LOOP)


def test_a_vmap_that_draws_for_each_row_is_refused():
    run = torch.vmap(lambda a: a + torch.rand(2), randomness="different")
    assert "random numbers" in refusal(run, (torch.ones(3, 2),))


@pytest.mark.parametrize("length", [1, 7])
def test_associative_scan(length):
    def combine(a, b, c, d):
        return [a * c, b * c + d]

    def run(x, y):
        generic = associative_scan(lambda p, q: tuple(combine(*p, *q)), (x, y), dim=1, combine_mode="generic")
        return *generic, *torch.ops.higher_order.associative_scan(combine, [x, y], ())

    assert_same_answers(run, (torch.rand(length, 5), torch.randn(length, 5)))


@pytest.mark.parametrize(
    "text",
    ["torch.sparse.mm(a, x)", "torch.mm(a.t(), x)", "torch.sparse.addmm(x, a, x, beta=2, alpha=3)", "a.to_dense() @ x"],
)
def test_a_sparse_matrix(text):
    Snippet("i: 2 9 < 5; v: 9; x: 5 3", f"a = torch.sparse_coo_tensor(i, v, (5, 5)); {text}").checked()


def test_pad_sequence_on_either_side():
    def run(x, y):
        return rnn.pad_sequence([x, y], padding_value=7), rnn.pad_sequence([x, y], True, padding_side="left")

    shapes, other = ({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}), (torch.randn(7, 2), torch.randn(4, 2))
    assert_same_answers(run, (torch.randn(5, 2), torch.randn(3, 2)), dynamic_shapes=shapes, other_inputs=[other])


def test_a_packed_sequence_has_its_true_rows():
    def run(x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths)
        rows = torch.nn.functional.linear(packed.data, torch.ones(4, 2)).tanh() * torch.arange(4)
        return rows, rows.mean(0), rows.softmax(0), packed.batch_sizes

    x = torch.randn(5, 3, 2)
    exported = assert_same_answers(run, (x, torch.tensor([5, 3, 2])), other_inputs=[(x, torch.tensor([2, 1, 1]))])
    with pytest.raises(Exception, match="the lengths fall"):
        exported.run(x, torch.tensor([2, 3, 1]))


def test_what_relies_on_the_recorded_rows_is_refused():
    inputs = torch.randn(5, 3, 2), torch.tensor([5, 3, 2])
    assert "packed sequence" in refusal(lambda x, n: rnn.pack_padded_sequence(x, n).data.flip(0), inputs)


SVD, FULL = "u, s, v = torch.linalg.svd(x, full_matrices=False); ", "u, s, v = torch.linalg.svd(x); "
EIGH = "s, u = torch.linalg.eigh(x.mT @ x); "


@pytest.mark.parametrize(
    ("shape", "text"),
    [
        ("2 5 3", SVD + "u @ v"),
        ("3 5", SVD + "u @ torch.diag(s.sqrt()) @ v"),
        ("5 3", FULL + "u[:, :2] * s[:2] @ v[:2]"),
        ("3 5", FULL + "(x @ v[:2].T) @ v[:2]"),
        ("4 4", "u, s, v = torch.svd(x); u @ v.t(), u.abs(), u[:, 0] * v[:, 0]"),
        ("2 6 3", EIGH + "u * s.rsqrt().unsqueeze(-2) @ u.mT, (x @ u).square()"),
        ("6 3", EIGH + "top = u.flip(1)[:, :2]; top @ top.T"),
    ],
)
def test_vectors_whose_signs_cancel(shape, text):
    Snippet(f"x: {shape}", text).checked()


@pytest.mark.parametrize(
    "text",
    [
        SVD + "u",
        SVD + "x @ v.T",
        SVD + "u[:, :2] @ v[1:]",
        SVD + "u @ torch.ones(3, 3) @ v",
        SVD + "u.sum(1).abs()",
        SVD + "(u + 1) @ v",
        FULL + "u.abs()",
        EIGH + "u @ u",
        EIGH + "u.flip(1) @ u.T",
    ],
)
def test_vectors_whose_signs_matter_are_refused(text):
    assert "signs of its vectors" in failure(UNSUPPORTED, Snippet("x: 5 3", text).save())
