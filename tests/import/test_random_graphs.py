"""Random graphs give ONNX Runtime's answers once imported, and the types that the archive records are true."""

import importing
import pytest
import torch
from contrib import difference
from random_graphs import Graph

QUICK, ALL = 5, 300
STEPS = 12


def first_fault(graph):
    imported = importing.convert(graph.model())
    reference = importing.reference(imported.source)
    for feed in graph.feeds:
        for name, got, want in zip(graph.outputs, imported.run(*feed), reference(feed), strict=True):
            if fault := difference(got, want, 2e-3):
                return f"opset {graph.opset}, x {list(feed[0].shape)}: {name} = {graph.story(name)}: {fault}"
        imported.check_types(*feed)
    return None


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.full] * (n >= QUICK)) for n in range(ALL)])
def test_random_graph(seed):
    assert not (fault := first_fault(Graph(seed, STEPS))), fault


def test_range_that_starts_just_past_its_end():
    text = """range (float[n] x) => (int64[?] y) <int64 start = {4}, int64 step = {4}> {
        length = Size (x)
        end = Add (length, one)
        y = Range (start, end, step)
    }"""
    importing.assert_same_answers(importing.parse(text, {"one": torch.tensor(1)}), [[torch.ones(n)] for n in (1, 9)])


def test_resize_to_nothing():
    text = """shrink (float[1, 1, n] x) => (float[1, 1, ?] y) <float[3] scales = {1, 1, 0.5}> {
        y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , scales)
    }"""
    importing.assert_same_answers(text, [[torch.randn(1, 1, n)] for n in (1, 9)])


def test_average_over_a_padded_volume_smaller_than_the_kernel():
    text = """pool (float[1, 1, 3, 3, n] x) => (float[1, 1, 2, 2, ?] y) {
        y = AveragePool <kernel_shape = [2, 2, 3], pads = [0, 0, 1, 0, 0, 1]> (x)
    }"""
    importing.assert_same_answers(text, [[torch.randn(1, 1, 3, 3, n)] for n in (1, 5)])
