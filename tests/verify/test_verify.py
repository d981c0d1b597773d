"""What verify calls equivalent, which inputs it tries, and what it reports."""

import itertools
import xml.etree.ElementTree as xml
from pathlib import Path

import importing
import numpy as np
import pytest
import support
import torch
from torch.export import Dim
from verifying import failure, verify

pytestmark = pytest.mark.usefixtures("warm_python")


def unary(body, output="float[n, 4]", **weights):
    return importing.parse(f"g (float[n, 4] x) => ({output} y) {{ {body} }}", weights)


def scaled(factors, shift=0.0):
    return unary("p = Mul(x, k)  y = Add(p, b)", k=torch.tensor(factors), b=torch.tensor(shift))


def recorded_runs(model, *flags):
    assert support.command("verify", model, "--record", "runs.npz", *flags).returncode == 0
    arrays = np.load("runs.npz")
    count = sum(name.endswith("_output_0") for name in arrays)
    return [[arrays[name] for name in arrays if name.startswith(f"run_{run}_input")] for run in range(count)]


@pytest.mark.parametrize("scale", [1e-7, 1.0, 1e6])
def test_tolerances_follow_the_scale_of_the_output(scale):
    assert verify(scaled([scale] * 4), scaled([scale * (1 + 1e-6)] * 4))["equivalent"]
    report = verify(scaled([scale] * 4), scaled([scale, scale, scale * 1.01, scale]))
    assert report["worst_element"]["index"][1] == 2
    assert report["first_divergence"]["node"] == "p"


def test_rounding_that_the_reference_magnifies_is_no_difference():
    def wave(first, second):
        return unary("p = Mul(x, a)  q = Mul(p, b)  y = Sin(q)", a=torch.tensor(first), b=torch.tensor(second))

    report = verify(wave(1.0, 10000.0), wave(100.0, 100.0))
    assert report["equivalent"]
    assert "last bits" in report["notes"][-1]
    assert not verify(wave(1.0, 10000.0), wave(100.0, 100.0), "--atol", "2e-4")["equivalent"]
    assert not verify(wave(1.0, 10000.0), wave(1.0, 10000.1))["equivalent"]
    report = verify(wave(1.0, 1e6), wave(1000.0, 1000.0))
    assert report["equivalent"]
    assert any("was not compared" in note for note in report["notes"])
    assert not verify(wave(1.0, 1e6), unary("y = Add(x, a)", a=torch.tensor(1000.0)))["equivalent"]


@pytest.mark.parametrize(("operator", "z"), [("Sub", 1.5), ("Add", -1.5)])
def test_magnified_rounding_is_found_though_a_change_of_the_last_bits_may_cancel(operator, z):
    """Any one change of both inputs cancels in one of the two cases."""

    def gap(factor):
        return importing.parse(
            "g (float[1] x, float[1] z) => (float[1] y) {"
            f" p = Mul(x, k)  q = {operator}(p, z)  r = Mul(q, gain)  y = Add(r, one) }}",
            {"k": torch.tensor(factor), "gain": torch.tensor(4096.0), "one": torch.tensor(1.0)},
        )

    np.savez("inputs.npz", x=np.float32([1.5]), z=np.float32([z]))
    assert verify(gap(1.0), gap(1 + 2**-22), "--inputs", "inputs.npz")["equivalent"]
    assert not verify(gap(1.0), gap(1 + 2**-16), "--inputs", "inputs.npz")["equivalent"]


def test_a_large_column_does_not_hide_a_wrong_one():
    assert not verify(scaled([1e6, 1.0, 1.0, 1.0]), scaled([1e6, 1.0, 1.05, 1.0]))["equivalent"]


def test_tolerances_can_be_given_for_all_outputs_or_for_one():
    a, b = scaled([1.0] * 4), scaled([1.01] * 4)
    assert verify(a, b, "--rtol", "0.02")["equivalent"]
    assert verify(a, b, "--atol", "y=1")["equivalent"]
    assert not verify(a, b, "--rtol", "y=0", "--rtol", "0.02")["equivalent"]
    assert "`y`" in failure(support.USAGE, importing.saved(a), importing.saved(b), "--atol", "z=1")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (unary("y = Cast<to = 11>(x)", "double[n, 4]"), "float64"),
        (unary("y = Unsqueeze(x, axis)", "float[1, n, 4]", axis=torch.tensor([0])), "float32[1, "),
        (
            importing.parse("g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) { y = Identity(x) z = Neg(x) }"),
            "number of outputs",
        ),
        (importing.parse("g (double[n, 4] x) => (float[n, 4] y) { y = Cast<to = 1>(x) }"), "the input `x`"),
        (unary("r = Sqrt(x)  s = Mul(r, r)  y = Max(s, x)"), "nan in B"),
        (unary("y = Div(x, zero)", zero=torch.tensor(0.0)), "inf in B"),
    ],
)
def test_counts_types_and_gaps_must_match(other, cause):
    assert cause in verify(unary("y = Identity(x)"), other)["problem"]


def test_nan_in_the_same_place_is_no_difference_and_hides_nothing():
    logarithm = unary("y = Log(x)")
    assert verify(logarithm, logarithm)["equivalent"]
    summed = "l = Log(x)  s = ReduceSum(l)  y = Mul(s, k)"
    a, b = (
        importing.parse(f"g (float[9, 9] x) => (float[1, 1] y) {{ {summed} }}", {"k": torch.tensor(k)})
        for k in (1.0, 2.0)
    )
    assert not verify(a, b)["equivalent"]


def test_ports_are_paired_by_name_where_all_match_and_otherwise_by_position():
    def difference(inputs, first, second):
        return f"g (float[3] {inputs[0]}, float[3] {inputs[1]}) => (float[3] y) {{ y = Sub({first}, {second}) }}"

    report = verify(difference("ab", "a", "b"), difference("ba", "a", "b"))
    assert (report["equivalent"], report["inputs_paired_by"]) == (True, "name")
    report = verify(difference("ab", "a", "b"), difference("pq", "p", "q"))
    assert (report["equivalent"], report["inputs_paired_by"]) == (True, "position")
    assert not verify(difference("ab", "a", "b"), difference("pq", "q", "p"))["equivalent"]


class Tokens(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(37, 4)

    def forward(self, ids, keep, extra):
        return self.table(ids.flatten()).reshape(*ids.shape, 4) * keep.bool()[..., None], extra.sum()


def test_generated_inputs_respect_tables_masks_ranges_and_equalities():
    batch, length = Dim("batch", max=3), Dim("length", min=4, max=40)
    inputs = torch.zeros(2, 9, dtype=torch.int64), torch.ones(2, 9, dtype=torch.int64), torch.ones(19)
    shapes = {0: batch, 1: length}, {0: batch, 1: length}, {0: 2 * length + 1}
    archive = support.save(Tokens(), inputs, dynamic_shapes=shapes)
    for model in (archive, support.convert(archive).path):
        runs = recorded_runs(model)
        for ids, keep, extra in runs:
            assert (ids.min(), ids.max(), set(keep.flat)) == (0, 36, {0, 1})
            assert (keep.shape, extra.shape) == (ids.shape, (2 * ids.shape[1] + 1,))
        assert {ids.shape[0] for ids, _, _ in runs} == {1, 2, 3}
        lengths = {ids.shape[1] for ids, _, _ in runs}
        assert len(lengths) > 2 and lengths <= set(range(4, 41))


def test_the_seed_and_dim_control_the_inputs():
    model = importing.saved(unary("y = Neg(x)"))
    first, again, other = (recorded_runs(model, "--dim", "n=7", "--seed", seed) for seed in (1, 1, 2))
    assert {run[0].shape for run in first} == {(7, 4)}
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert "`n`" in failure(support.USAGE, model, model, "--dim", "batch=2")


def test_a_frozen_size_is_a_difference():
    archive = support.save(lambda x: x / x.shape[0], (torch.ones(2, 4),), dynamic_shapes=({0: Dim("n")},))
    assert not verify(archive, unary("y = Div(x, two)", two=torch.tensor(2.0)))["equivalent"]
    fixed = support.export(lambda x: x / x.shape[0], (torch.ones(2, 4),)).path
    assert "B does not" in verify(archive, fixed)["problem"]


def test_a_fault_at_size_one_is_found():
    squeezing = unary("s = Squeeze(x)  y = Neg(s)", "float[?, ?]")
    squeezing.graph.output[0].type.tensor_type.ClearField("shape")
    assert "n=1" in verify(unary("y = Neg(x)"), squeezing)["runs"][-1]["sizes"]


class Counter(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total.add_(x * self.step)
        return x + 1


def test_mutated_buffers_are_compared():
    archive = support.save(Counter(1), (torch.ones(3),))
    assert verify(archive, support.convert(archive).path)["equivalent"]
    assert "total" in verify(archive, support.export(Counter(2), (torch.ones(3),)).path)["problem"]


def test_random_outputs_are_named_and_the_others_checked():
    def noisy(shift):
        return lambda x: (x + torch.rand_like(x), x + shift)

    archive = support.save(noisy(1), (torch.ones(5),))
    report = verify(archive, support.convert(archive).path)
    assert report["equivalent"] and "random" in report["text"] and "dtype and shape" in report["text"]
    assert not verify(archive, support.export(noisy(2), (torch.ones(5),)).path)["equivalent"]
    assert (
        "always the same" in verify(archive, support.export(lambda x: (x * 2, x + 1), (torch.ones(5),)).path)["problem"]
    )


def test_a_random_size_is_no_difference_but_any_other_size_is():
    def drawn(rank):
        """Where 100,000 coins fell on one side: a row for each axis, and a column for each such coin."""
        body = "shape = Constant<value_ints = {}>()  x = ConstantOfShape(shape)  r = RandomUniformLike(x)"
        text = f"g (float[1] p) => (int64[?, ?] y) {{ {body} s = Add(r, p)  t = Round(s)  y = NonZero(t) }}"
        return importing.saved(text.replace("{}", str([1] * (rank - 1) + [100_000])))

    np.savez("inputs.npz", p=np.zeros(1, np.float32))
    source = drawn(1)
    archive = importing.convert(source).path
    report = verify(source, archive, "--inputs", "inputs.npz", "--record", "runs.npz")
    assert report["equivalent"] and "so is its shape" in report["text"]
    assert verify(Path("runs.npz"), archive)["equivalent"]
    assert "int64[2, " in verify(source, drawn(2), "--inputs", "inputs.npz")["problem"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes_pass_between_the_runners(dtype):
    archive = support.save(torch.nn.Linear(4, 3).to(dtype), (torch.ones(2, 4, dtype=dtype),))
    assert verify(archive, support.convert(archive).path)["equivalent"]
    assert not verify(archive, support.export(torch.nn.Linear(4, 3).to(dtype), (torch.ones(2, 4, dtype=dtype),)).path)[
        "equivalent"
    ]


class Nested(torch.nn.Module):
    def forward(self, pair, factor, *, offset=None):
        return {"sum": pair[0] * factor + offset, "nothing": None, "rows": pair[1].shape[0]}


def test_nested_fixed_and_keyword_arguments():
    archive = support.save(Nested(), ([torch.ones(2), torch.ones(3)], 4), kwargs={"offset": torch.ones(2)})
    assert verify(archive, support.convert(archive, "--input-names", "a,b,c").path)["equivalent"]


def test_the_diverging_node_is_found_in_a_model_from_another_exporter():
    def network(activation):
        torch.manual_seed(0)
        return torch.nn.Sequential(
            torch.nn.Linear(4, 6), torch.nn.ReLU(), torch.nn.Linear(6, 5), activation, torch.nn.Linear(5, 3)
        ).eval()

    archive = support.save(network(torch.nn.Tanh()), (torch.ones(2, 4),))
    torch.onnx.export(network(torch.nn.Sigmoid()), (torch.ones(2, 4),), "other.onnx", dynamo=False)
    found = verify(archive, Path("other.onnx"))["first_divergence"]
    assert (found["operator"], found["reference_node"], found["module"]) == ("Sigmoid", "tanh", "3")


@pytest.mark.full
def test_too_many_values_are_not_paired_by_their_contents():
    def chain(prefix, last):
        names = ["x", *(f"{prefix}{i}" for i in range(16_400))]
        nodes = [importing.node("Neg", *pair) for pair in itertools.pairwise(names)]
        return importing.model([*nodes, importing.node(last, names[-1], "y")], [importing.value("x", [2])], ["y"])

    report = verify(chain("a", "Sin"), chain("b", "Cos"))
    assert "limit of 16384" in report["text"]
    assert "inner values were not compared" in report["first_divergence"]["method"]


def test_junit_reports_hold_names_as_text():
    a, b = scaled([1.0] * 4), scaled([2.0] * 4)
    for model in (a, b):
        model.graph.output[0].name = model.graph.node[-1].output[0] = '<y a="&">\x1b'
    assert "\x1b" not in verify(a, b, "--junit", "report.xml")["text"]
    assert '<y a="&">' in xml.parse("report.xml").find(".//failure").get("message")
    verify(a, a, "--junit", "report.xml")
    suite = xml.parse("report.xml").find("testsuite")
    assert (suite.get("failures"), int(suite.get("tests"))) == ("0", len(suite.findall("testcase")))


@pytest.mark.parametrize("weights", ["inline", "file", "archive"])
def test_export_and_import_verify_their_results(weights):
    archive = support.save(torch.nn.Linear(40, 30), (torch.ones(2, 40),))
    model, again = archive.with_suffix(".onnx"), archive.with_name("again.pt2")
    assert "Equivalent" in support.command("export", archive, "-o", model, "--weights", weights, "--verify").stdout
    assert "Equivalent" in support.command("import", model, "-o", again, "--verify").stdout
    assert len(list(archive.parent.iterdir())) == 3 + (weights == "file")


def test_a_result_that_was_not_verified_is_not_kept():
    archive = support.save(torch.nn.ReLU(), (torch.ones(2),))
    assert "runner" in support.failure(support.SYSTEM, archive, "--verify", "--python", "false")
