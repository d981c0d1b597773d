"""Operators give PyTorch's answers in ONNX Runtime, or are refused."""

import operator_families
import pytest
import support
import torch
import torch.nn.functional as F
from differential import Family, Trial

FAMILIES = {name.lower(): family for name, family in vars(operator_families).items() if isinstance(family, Family)}
WITH_SIZES = [name for name, family in FAMILIES.items() if len(family.sizes) > 1]
ANY_DTYPE = ["elements", "indexing", "reductions"]
REAL = [name for name in FAMILIES if name not in ("large_integers", "control", "sizes")]


def cases(names, quick):
    """Tracing is slow, so only the `quick` ones run by default."""
    return [pytest.param(name, marks=() if name in quick.split() else pytest.mark.full) for name in names]


@pytest.mark.parametrize("name", FAMILIES)
def test_static_sizes(name):
    Trial(FAMILIES[name]).check()


@pytest.mark.parametrize("name", cases(WITH_SIZES, "pooling resizing indexing sizes"))
def test_dynamic_sizes(name):
    Trial(FAMILIES[name], is_dynamic=True).check()


@pytest.mark.parametrize("name", cases(FAMILIES, "pooling normalization reductions"))
def test_core_aten(name):
    Trial(FAMILIES[name], is_decomposed=True).check()


@pytest.mark.full
@pytest.mark.parametrize("name", WITH_SIZES)
def test_core_aten_with_dynamic_sizes(name):
    Trial(FAMILIES[name], is_dynamic=True, is_decomposed=True).check()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("name", cases(REAL, "elements normalization special_elements special_rows"))
def test_other_reals(name, dtype):
    Trial(FAMILIES[name], dtype).check()


@pytest.mark.parametrize("dtype", [torch.int64, torch.int16, torch.uint8, torch.bool], ids=str)
@pytest.mark.parametrize("name", ANY_DTYPE)
def test_integers_and_bools(name, dtype):
    Trial(FAMILIES[name], dtype).check()


def test_recurrent_layers_run_in_float64():
    Trial(FAMILIES["recurrent"], torch.float64).check()


def test_pooling_finds_a_position_among_the_lowest_bytes():
    zeros = torch.zeros(1, 2, 4, 4, dtype=torch.uint8)
    support.assert_same_answers(lambda x: F.max_pool2d(x, 2, 2, 1, return_indices=True), (zeros,))


def test_a_range_of_integers_truncates_its_start_and_step():
    def ranges(x):
        return [torch.arange(0.5, 9, 2.5, dtype=dtype) + x for dtype in (torch.uint8, torch.int32, torch.int64)]

    support.assert_same_answers(ranges, (torch.tensor(1),))


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_search_takes_pytorchs_steps_among_nans(is_dynamic):
    def search(rows, values):
        return (
            torch.searchsorted(rows, values),
            torch.searchsorted(rows.flip(1), values, right=True, sorter=rows.flip(1).argsort(stable=True)),
            torch.bucketize(values, rows[0], out_int32=True),
            torch.searchsorted(rows[1], 0.1),
            torch.searchsorted(rows[1], values[0, 0].double()),
        )

    def inputs(length):
        rows, values = torch.randn(2, length).round(), torch.randn(2, 9).round()
        rows[0, length // 2 :] = rows[1, -1:] = values[1, 0] = torch.nan
        return rows.sort().values, values

    sizes = ({1: torch.export.Dim.DYNAMIC}, None) if is_dynamic else None
    others = [inputs(length) for length in ((1, 2, 7, 33) if is_dynamic else (8, 8))]
    support.assert_same_answers(search, inputs(8), dynamic_shapes=sizes, other_inputs=others)


@pytest.mark.parametrize(
    ("function", "dtype", "reason"),
    [
        (lambda x: F.interpolate(x, size=5, mode="bilinear"), torch.uint8, "interpolating integers"),
        (lambda x: torch.linalg.svd(x).U, torch.float32, "signs of its vectors"),
        (lambda x: torch.linalg.eigh(x).eigenvectors, torch.float32, "signs of its vectors"),
        (lambda x: x.matrix_exp(), torch.float16, "meaningless for half floats"),
    ],
)
def test_what_cannot_be_exact_is_refused(function, dtype, reason):
    assert reason in support.refusal(function, (torch.ones(1, 2, 4, 4, dtype=dtype),))
