"""Tracing assumes sizes of 2 or more. At 1 and 0 a model gives PyTorch's numbers, or fails where PyTorch differs."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_close, assert_same_answers, export
from torch.export import Dim

ROWS = [{0: Dim.AUTO}]
WEIGHT = torch.arange(6.0).view(2, 3)


def rows(count):
    return (torch.arange(count * 3.0).view(count, 3) + 1,)


def zeroed(x, part):
    y = x * 2
    y[part] = 0
    return y


def doubled(x):
    y = x + 1
    y[:2] *= 2
    return y


def through(x, view):
    y = x + 1
    part = view(y[:2])
    part.mul_(2)
    return y


AT_ANY_SIZE = {
    "write through a new axis": lambda x: through(x, lambda y: y[:, None, 0]),
    "write through a diagonal": lambda x: through(x, lambda y: y.diagonal()),
    "write through a flat view": lambda x: through(x, lambda y: y.flatten()),
    "head": lambda x: x[:2],
    "tail": lambda x: x[2:] + 1,
    "last": lambda x: x[-1:] * 2,
    "write to head": lambda x: zeroed(x, slice(2)),
    "write to tail": lambda x: zeroed(x, slice(2, None)),
    "write to first": lambda x: zeroed(x, slice(1)),
    "update": doubled,
    "like": lambda x: torch.ones_like(x[:2]).sum(0),
    "joined": lambda x: torch.cat([x[:2], x]).flip(0),
    "two ends": lambda x: x[:2] + x[-2:],
    "layer": lambda x: F.linear(x[:2], WEIGHT).softmax(-1).T.flatten(),
    "stacked": lambda x: torch.stack([x[:2], x[:2] + 1], 1).roll(1, 2),
    "padded": lambda x: F.pad(x[-2:], (0, 0, 1, 0)).cumsum(0),
}
AT_SIZE_ONE = {
    "into a branch": lambda x: torch.cond(x.sum() > 9, lambda u: u.cumsum(0), lambda u: u * 2, (x[:2].clone(),)).mean(
        0
    ),
    "out of a branch": lambda x: torch.cond(x.sum() > 9, lambda u: u[:2] + 1, lambda u: u[-2:] * 2, (x,)).mean(0),
    "mean": lambda x: x[:2].mean(0),
    "variance": lambda x: x[:2].var(0, correction=0),
    "stretched": lambda x: x[:2] + WEIGHT,
    "sorted": lambda x: x[:2].sort(0).values.repeat(2, 1),
    "pooled": lambda x: F.adaptive_avg_pool1d(x[:2].T, 1),
    "difference": lambda x: x[:2].diff(dim=0),
    "diagonal": lambda x: x[:2].diagonal(),
}


@pytest.mark.parametrize("core_aten", [False, True])
@pytest.mark.parametrize("name", AT_ANY_SIZE)
def test_a_short_slice_keeps_its_true_size(name, core_aten):
    function = AT_ANY_SIZE[name]
    exported = export(function, rows(6), dynamic_shapes=ROWS, core_aten=core_aten)
    program = torch.export.load(exported.path.with_suffix(".pt2")).module()
    for count in 7, 1, 0:
        try:
            expected = program(*rows(count))
        except (AssertionError, RuntimeError):
            assert count < 2
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                exported.run(*rows(count))
        else:
            assert_close(exported.run(*rows(count)), [expected])


@pytest.mark.parametrize("name", AT_SIZE_ONE)
def test_what_follows_a_short_slice_is_right(name):
    assert_same_answers(AT_SIZE_ONE[name], rows(6), dynamic_shapes=ROWS, other_inputs=[rows(1), rows(2)])


def overwritten(x):
    y = x + 1
    y[:2] = WEIGHT
    return y


REJECTED_AT_SIZE_ONE = {
    "narrow": lambda x: x.narrow(0, 0, 2),
    "unfold": lambda x: x.unfold(0, 2, 1),
    "second row": lambda x: zeroed(x, 1),
    "two rows into one": overwritten,
    "arange": lambda x: torch.arange(2, x.shape[0]).sum(),
    "negative length": lambda x: x.narrow(0, 0, x.shape[0] - 2),
    "second piece": lambda x: x[:2].split(1)[1],
    "unbind": lambda x: x[:2].unbind()[1],
}


@pytest.mark.parametrize("name", REJECTED_AT_SIZE_ONE)
def test_what_pytorch_rejects_at_size_one_fails(name):
    exported = assert_same_answers(REJECTED_AT_SIZE_ONE[name], rows(6), dynamic_shapes=ROWS)
    with pytest.raises((RuntimeError, IndexError)):
        REJECTED_AT_SIZE_ONE[name](*rows(1))
    with pytest.raises(Exception, match=" checks: "):
        exported.run(*rows(1))


def test_a_negative_length_does_not_crash_the_runtime():
    exported = assert_same_answers(lambda x: x.split([1, x.shape[0] - 1]), rows(6), dynamic_shapes=ROWS)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        exported.run(*rows(0))


COPY_UNLESS_SHORT = {
    "flatten": lambda y: y.T.contiguous()[:, :2].flatten(),
    "later": lambda y: y[:2].T.reshape(-1),
    "contiguous": lambda y: y[:2].T.contiguous(),
}


@pytest.mark.parametrize("name", COPY_UNLESS_SHORT)
def test_a_write_to_a_copy_that_is_a_view_of_a_short_slice_is_not_lost(name):
    def run(x):
        y = x + 1
        COPY_UNLESS_SHORT[name](y).neg_()
        return y

    exported = assert_same_answers(run, rows(6), dynamic_shapes=ROWS, other_inputs=[rows(5)])
    assert run(*rows(1)).max() < 0
    with pytest.raises(Exception, match="checks: at these sizes, it is unclear whether a written tensor"):
        exported.run(*rows(1))


SAME_NUMBERS = {
    "written": lambda x: through(x, lambda y: y.squeeze()),
    "normalized": lambda x: F.normalize(x.squeeze(0), dim=-1),
    "masked": lambda x: x.squeeze(0).masked_fill(WEIGHT[0] > 1, 0).type_as(WEIGHT),
    "loss": lambda x: F.smooth_l1_loss(x[:, :1].squeeze(), x[:, 1:2].squeeze()),
    "as an index": lambda x: x.index_select(0, (x[:, 0] > 0).nonzero().squeeze()),
    "returned": lambda x: x.sum(1, keepdim=True).squeeze(),
    "layers": lambda x: F.linear(F.layer_norm(x[..., None].squeeze(), (3,)).relu(), WEIGHT).softmax(-1),
    "total": lambda x: (x.squeeze(0) * WEIGHT[0]).sum(),
    "reshaped": lambda x: x.squeeze(0).view(-1, 3).sum(0),
    "from the back": lambda x: torch.cat([x.squeeze(0), x.squeeze(0)], -1).amax(-1),
    "from the front": lambda x: x.T.squeeze(1).cumsum(0),
}
OTHER_NUMBERS = {
    "two axes": lambda x: (x[:, None] + x).squeeze() * (x[:, None] + x),
    "tile": lambda x: (x.T * torch.ones(2, 2, 1, 1)).squeeze(3).tile((2,)),
    "diagonal": lambda x: (x.T * torch.ones(3, 1, 1)).squeeze(2).diagonal().sum(0),
    "branch": lambda x: torch.cond(x.shape[0] < 9, lambda y: y.sum(0).amax(), lambda y: y.sum(), (x.squeeze(0),)),
    "sum": lambda x: x.squeeze(0).sum(0),
    "later": lambda x: (x.squeeze() + 1).exp().softmax(0),
    "select": lambda x: x.squeeze(0)[0],
    "last axis": lambda x: x.T.squeeze(1).sum(-1),
    "broadcast": lambda x: x.T.squeeze(1) * WEIGHT[0, :, None],
    "new axis": lambda x: x.squeeze(0).unsqueeze(0).sum(1),
}


@pytest.mark.parametrize("name", SAME_NUMBERS)
def test_squeeze_of_one_row_runs_where_the_numbers_are_the_same(name):
    exported = assert_same_answers(SAME_NUMBERS[name], rows(5), dynamic_shapes=ROWS)
    assert_close([exported.run(*rows(1))[0].squeeze()], [SAME_NUMBERS[name](*rows(1)).squeeze()])


@pytest.mark.parametrize("name", OTHER_NUMBERS)
def test_squeeze_of_one_row_fails_where_they_are_not(name):
    exported = assert_same_answers(OTHER_NUMBERS[name], rows(5), dynamic_shapes=ROWS, other_inputs=[rows(2)])
    with pytest.raises(Exception, match="checks: squeeze"):
        exported.run(*rows(1))


def test_a_guard_that_only_restates_the_assumption_lets_one_row_run():
    ids = [(torch.randint(9, (count, 4)),) for count in (3, 1)]
    shapes = [{0: Dim.AUTO, 1: Dim.AUTO}]
    assert_same_answers(torch.nn.EmbeddingBag(9, 2), ids[0], dynamic_shapes=shapes, other_inputs=ids[1:])


def test_nothing_may_be_divided_by_zero():
    def wrapped(x):
        found = x.nonzero()
        return found % found.shape[0], found // found.shape[0]

    assert_same_answers(wrapped, rows(2), other_inputs=[(torch.zeros(2, 3),)])
