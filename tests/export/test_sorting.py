"""Sorting and order statistics, with NaN and with nothing to sort."""

import pytest
import torch
from support import assert_agrees, assert_same_answers, export, flat
from torch import inf, nan
from torch.export import Dim

BOTH = {0: Dim.AUTO, 1: Dim.AUTO}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_nan_ranks_above_infinity_and_that_above_every_number(dtype):
    def ranks(x):
        return (
            [x.sort(stable=True, dim=axis, descending=down) for axis in (0, 1) for down in (False, True)],
            [x.topk(k, largest=largest).values for k in (1, 3, 7) for largest in (False, True)],
            [x.kthvalue(k).values for k in (5, 6, 7, 8)],
            [x.median(1).values, x.nanmedian(1).values, x.median(), x.nanmedian(), x.msort()],
        )

    most = torch.finfo(dtype).max
    choices = torch.tensor([nan, inf, most, -inf, -most, 0, 1], dtype=dtype)
    assert_same_answers(flat(ranks), (choices[torch.randint(7, (60, 8))],), tolerance=0)


def test_valid_inputs_need_only_top_k():
    exported = assert_same_answers(flat(lambda x: x.topk(2)), (torch.randn(3, 5),), "--assume-valid-inputs")
    assert exported.operators == ["TopK"]


RANKINGS = {
    "sort": lambda x: x.sort(),
    "sort first axis": lambda x: x.sort(0, descending=True),
    "topk": lambda x: x.topk(2),
    "topk first axis": lambda x: x.topk(2, 0, largest=False),
    "kthvalue": lambda x: x.kthvalue(2),
    "median": lambda x: x.median(),
    "median of rows": lambda x: x.median(1),
    "nanmedian": lambda x: x.nanmedian(),
    "mode": lambda x: x.mode().values,
    "quantile": lambda x: x.quantile(0.3, 1),
    "searchsorted": lambda x: torch.searchsorted(x.sort().values, x),
    "bucketize": lambda x: torch.bucketize(torch.ones(2), x.flatten().sort().values),
}


def assert_agrees_or_both_fail(exported, function, inputs):
    try:
        function(*inputs)
    except (RuntimeError, IndexError):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            exported.run(*inputs)
    else:
        assert_agrees(exported, function, inputs)


@pytest.mark.parametrize("name", RANKINGS)
def test_an_axis_may_be_empty_or_short(name):
    exported = export(flat(RANKINGS[name]), (torch.randn(4, 5),), dynamic_shapes=[BOTH])
    for shape in (3, 4), (0, 4), (3, 0), (0, 0), (1, 4), (3, 1), (0, 1):
        assert_agrees_or_both_fail(exported, RANKINGS[name], (torch.randn(shape),))


@pytest.mark.parametrize("flags", [(), ("--assume-valid-inputs",)], ids=["checked", "assumed"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.int64], ids=str)
def test_a_selection_may_be_empty(dtype, flags):
    def ranks(x):
        rows = x[x[:, 0] > 0]
        return rows.topk(2), rows.sort(), rows.sort(0), rows.T.argsort(), rows.kthvalue(2), rows.median(1)

    x = torch.randperm(30).view(6, 5).to(dtype)
    assert_same_answers(flat(ranks), (x - 9,), *flags, other_inputs=[(-x,)])


def test_a_size_outside_its_range_fails_and_kills_nothing():
    exported = export(flat(lambda x: x.topk(2)), (torch.randn(4, 5),), dynamic_shapes=[{0: Dim("rows", min=3)}])
    for model in exported.at_every_level():
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            model.run(torch.randn(0, 5))


def test_a_quantile_outside_zero_to_one_fails():
    x = torch.randn(5)
    exported = assert_same_answers(torch.quantile, (x, torch.tensor([0.0, 1.0])))
    for share in -0.1, 1.1, nan:
        with pytest.raises(Exception, match="q is from 0 to 1"):
            exported.run(x, torch.tensor([0.5, share]))
