"""Faults that plain random inputs do not reach, runs that prove nothing, and right models that only look wrong."""

from pathlib import Path

import importing
import numpy as np
import onnx
import pytest
import support
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16
from torch.export import Dim
from verifying import failure, verify

pytestmark = pytest.mark.usefixtures("warm_python")


def graph(signature, body, **weights):
    return importing.parse(f"g {signature} {{ {body} }}", {key: torch.as_tensor(x) for key, x in weights.items()})


def unary(body, **weights):
    return graph("(float[n, 4] x) => (float[n, 4] y)", body, **weights)


def assert_tells_apart(right, wrong, *flags):
    assert verify(right, right, *flags)["equivalent"]
    report = verify(right, wrong, *flags)
    assert not report["equivalent"]
    return report


def branching(test, then="Neg", other="Abs", rate="int64", **weights):
    branches = [
        f"{name} = {name} () => (float[n] {name[0]}) {{ {name[0]} = {op}(x) }}"
        for name, op in (("then_branch", then), ("else_branch", other))
    ]
    return graph(f"(float[n] x, {rate} rate) => (float[n] y)", f"{test} y = If(c) <{', '.join(branches)}>", **weights)


@pytest.mark.parametrize("fault", [{"then": "Relu"}, {"other": "Relu"}])
@pytest.mark.parametrize(
    ("test", "weights"),
    [
        ("c = Equal(rate, k)", {"k": 16000}),
        ("r = Cast<to = 1>(rate)  h = Div(r, d)  c = Greater(h, k)", {"d": 1000.0, "k": 44.1}),
        ("m = ReduceMean<keepdims = 0>(x)  c = Less(m, k)", {"k": -700.0}),
    ],
)
def test_both_branches_run(test, weights, fault):
    assert_tells_apart(branching(test, **weights), branching(test, **fault, **weights))


@pytest.mark.parametrize("test", [lambda rate: rate == 16000, lambda rate: rate.item() == 16000])
def test_both_branches_of_an_archive_run(test):
    def program(then):
        return lambda x, rate: torch.cond(test(rate), then, torch.abs, (x,))

    inputs = torch.ones(3), torch.tensor(8000)
    archive = support.save(program(torch.neg), inputs)
    assert not verify(archive, support.convert(archive).path)["notes"]
    assert not verify(archive, support.export(program(torch.sin), inputs).path)["equivalent"]


def test_a_branch_that_never_ran_is_reported():
    model = branching("s = Mul(rate, rate)  c = Equal(s, k)", k=123)
    assert "the true branch of `y` in A never ran" in verify(model, model)["notes"]


@pytest.mark.parametrize("row", [70, 511])
def test_late_rows_of_a_position_table_are_read(row):
    table = torch.randn(512, 4)
    body = "n = Shape<end = 1>(x)  p = Slice(table, zero, n)  y = Add(x, p)"
    assert_tells_apart(
        unary(body, table=table, zero=[0]), unary(body, table=table.index_fill(0, torch.tensor(row), 9), zero=[0])
    )


def test_both_ends_of_a_range_are_tried():
    archive = support.save(torch.neg, (torch.ones(9),), dynamic_shapes=({0: Dim("n", min=5, max=700)},))
    sizes = {run["inputs"]["args_0"][0] for run in verify(archive, archive)["runs"]}
    assert (min(sizes), max(sizes)) == (5, 700)
    runs = verify(unary("y = Neg(x)"), unary("y = Neg(x)"), "--dim", "n=2..9000")["runs"]
    assert {2, 9000} <= {run["inputs"]["x"][0] for run in runs}


@pytest.mark.parametrize(
    ("dtype", "ids"), [("int64", "i = Identity(x)"), ("float", "i = Cast<to = 7>(x)"), ("int64", "i = Add(x, two)")]
)
def test_one_wrong_row_of_a_vocabulary_is_found(dtype, ids):
    table = torch.randn(30000, 2)
    signature, body = f"({dtype}[1, 6] x) => (float[1, 6, 2] y)", f"{ids}  y = Gather(table, i)"
    wrong = table.index_fill(0, torch.tensor(21017), 0)
    assert_tells_apart(graph(signature, body, table=table, two=2), graph(signature, body, table=wrong, two=2))


@pytest.mark.parametrize("bound", [6.0, 5000.0])
def test_a_lost_upper_clamp_is_reached(bound):
    weights = {"w": torch.eye(4) / 2, "low": 0.0, "high": bound}
    assert_tells_apart(
        unary("h = MatMul(x, w)  y = Clip(h, low, high)", **weights), unary("h = MatMul(x, w)  y = Relu(h)", **weights)
    )


def test_an_epsilon_and_a_strict_comparison_are_reached():
    norm = "y = LayerNormalization<epsilon = {}>(x, gain)"
    assert_tells_apart(*(unary(norm.format(epsilon), gain=torch.ones(4)) for epsilon in ("1e-5", "1e-6")))
    assert_tells_apart(*(unary(f"c = {op}(x, k)  y = Cast<to = 1>(c)", k=0.3) for op in ("Greater", "GreaterOrEqual")))


@pytest.mark.parametrize(
    ("shape", "ending"),
    [
        ("n, 5", "y = Concat<axis = 1>(b, s)"),
        ("m", "u = Reshape(b, flat)  v = Reshape(s, flat)  y = Concat<axis = 0>(u, v)"),
    ],
)
def test_small_scores_do_not_hide_beside_large_boxes(shape, ending):
    def detector(gain):
        body = f"t = Sin(x)  b = Mul(t, size)  m = ReduceMean(t, last)  e = Exp(m)  s = Mul(e, gain)  {ending}"
        return graph(f"(float[n, 4] x) => (float[{shape}] y)", body, size=640.0, gain=gain, last=[1], flat=[-1])

    assert_tells_apart(detector(0.01), detector(0.0102))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Sub(x, x)", "was zero"),
        ("z = Sub(x, x)  y = Div(z, z)", "no finite element"),
        ("y = Slice(x, zero, zero)", "was empty"),
    ],
)
def test_an_output_that_says_nothing_is_no_agreement(body, cause):
    alone = importing.saved(graph("(float[n] x) => (float[?] y)", body, zero=[0]))
    assert cause in failure(support.SYSTEM, alone, alone)
    beside = graph("(float[n] x) => (float[?] y, float[n] w)", f"{body}  w = Neg(x)", zero=[0])
    assert cause in verify(beside, beside)["notes"][0]


def test_an_output_that_never_varied_is_reported_unless_it_cannot():
    saturated = unary("e = Abs(x)  s = Add(e, k)  y = Sign(s)", k=1.0)
    assert verify(saturated, saturated)["notes"] == ["the output `y` of A never varied"]
    constant = unary("s = Shape(x)  y = ConstantOfShape(s)")
    assert not verify(constant, constant)["notes"]


def test_the_tail_of_a_sigmoid_is_no_difference():
    def detector(x):
        return torch.sigmoid(x.clamp(-9, 9) - 16)

    source = unary("c = Clip(x, low, high)  s = Sub(c, k)  y = Sigmoid(s)", low=-9.0, high=9.0, k=16.0)
    assert verify(source, support.save(detector, (torch.ones(2, 4),), dynamic_shapes=({0: Dim("n")},)))["equivalent"]


def test_a_few_elements_at_a_step_are_no_difference_but_a_shifted_step_is():
    def steps(first, second):
        body = "p = Mul(x, a)  q = Mul(p, b)  f = Floor(q)  h = Mod<fmod = 1>(f, two)  y = Abs(h)"
        return graph("(float[300, 300] x) => (float[300, 300] y)", body, a=first, b=second, two=2.0)

    report = verify(steps(1.0, 300.0), steps(3.0, 100.0))
    assert report["equivalent"]
    assert "at a step" in report["text"]
    assert not verify(steps(1.0, 300.0), steps(3.0, 100.01))["equivalent"]


def test_the_order_of_a_tie_is_no_difference():
    archive = support.save(lambda x: tuple(x.sign().topk(30)), (torch.ones(4, 70),))
    assert verify(archive, support.convert(archive).path)["equivalent"]


def layers(seed):
    weights = {
        name: torch.randn(64, 64, generator=torch.Generator().manual_seed(seed + i)) / 8 for i, name in enumerate("uv")
    }
    return graph("(float[n, 64] x) => (float[n, 64] y)", "h = MatMul(x, u)  r = Relu(h)  y = MatMul(r, v)", **weights)


def quantized(model):
    path = importing.saved(model).with_name("small.onnx")
    quantize_dynamic(model, path, reduce_range=True)
    return path


@pytest.mark.parametrize("shrink", [quantized, lambda model: convert_float_to_float16(model, keep_io_types=True)])
def test_a_model_that_another_tool_has_shrunk(shrink):
    small = importing.saved(shrink(layers(0)))
    assert "allows for that rounding" in verify(layers(0), small)["notes"][0]
    for reference in layers(0), small, importing.convert(small).path:
        assert verify(reference, small)["equivalent"]
        assert not verify(reference, shrink(layers(5)))["equivalent"]


def test_a_stray_cast_to_half_is_a_difference():
    assert_tells_apart(unary("y = Sin(x)"), unary("h = Cast<to = 10>(x)  f = Cast<to = 1>(h)  y = Sin(f)"))


def test_sizes_are_searched_for_and_otherwise_asked_for():
    def needing(length):
        signature = "(float[?, ?] x, float[2, ?, 3] state) => (float[?, 3] y)"
        body = "h = MatMul(x, w)  s = ReduceSum<keepdims = 0>(state, first)"
        body += " j = Concat<axis = 1>(h, s)  y = Slice(j, one, four, one)"
        return importing.saved(graph(signature, body, w=torch.ones(length, 2), first=[0], one=[1], four=[4]))

    assert len({run["inputs"]["x"][0] for run in verify(needing(576), needing(576))["runs"]}) > 2
    assert "--dim x:1=N" in failure(support.SYSTEM, needing(77), needing(77))
    assert verify(needing(77), needing(77), "--dim", "x:1=77")["equivalent"]


def test_the_inputs_of_a_failing_run_repeat_it():
    a, b = unary("y = Clip(x, low, high)", low=0.0, high=50.0), unary("y = Relu(x)")
    verify(a, a, "--save-inputs", "failed.npz")
    assert not Path("failed.npz").exists()
    first = verify(a, b, "--save-inputs", "failed.npz")
    assert np.load("failed.npz")["x"].max() > 50
    assert verify(a, b, "--inputs", "failed.npz")["worst_element"] == first["worst_element"]


def test_a_recording_keeps_the_scales_that_an_absolute_tolerance_follows():
    a, b = (unary("y = Mul(x, k)", k=factor) for factor in (1.0, 1.01))
    onnx.save(a, "a.onnx")
    assert support.command("verify", "a.onnx", "--record", "runs.npz").returncode == 0
    assert verify(Path("runs.npz"), b, "--atol", "0.1")["equivalent"]
    assert not verify(Path("runs.npz"), b, "--atol", "0.001")["equivalent"]
