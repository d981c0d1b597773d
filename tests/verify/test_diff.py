"""diff, inspect and ops, which need no Python."""

import json

import importing
import onnx
import pytest
import support
import torch
from support import DIFFERENT, INVALID, ROOT, command
from torch.export import Dim


class Model(torch.nn.Module):
    def __init__(self, change=lambda model: None):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("turned", torch.randn(4, 4).t())
        self.shift = 1
        change(self)

    def forward(self, x, y):
        return self.second(self.first(x)) @ self.turned + self.shift, y.sum()


def saved(change=lambda model: None, most=8, are_equal=True):
    rows = Dim("rows", max=most)
    shapes = {0: rows}, {0: rows if are_equal else Dim("other", max=most)}
    return support.save(Model(change), (torch.ones(2, 4), torch.ones(2)), dynamic_shapes=shapes)


def differences(a, b, *flags):
    done = command("diff", a, b, "--json", *flags, env={"PATH": ""})
    report = json.loads(done.stdout)
    assert report["equal"] == (done.returncode == 0) == (command("diff", a, b, *flags).returncode == 0)
    return [(found["part"], found["name"], found["aspect"]) for found in report["differences"]]


def test_a_model_equals_itself_in_every_form():
    archive = saved()
    model = support.convert(archive, "--weights", "file", "--dim-name", "x:0=batch").path
    forms = archive, model, importing.convert(model).path
    assert not [found for a in forms for b in forms for found in differences(a, b)]


def parameter_to_buffer(model):
    bias = model.first.bias.detach()
    del model.first.bias
    model.first.register_buffer("bias", bias)


@pytest.mark.parametrize(
    ("options", "expected", "changes_keys"),
    [
        ({"change": lambda m: m.turned[3, 2].add_(1e-6)}, ("state", "turned", "bytes"), False),
        ({"change": lambda m: m.register_buffer("added", torch.ones(1))}, ("state", "added", "presence"), True),
        ({"change": parameter_to_buffer}, ("state", "first.bias", "kind"), False),
        (
            {"change": lambda m: setattr(m.second, "weight", torch.nn.Parameter(m.first.weight.clone()))},
            ("state", "second.weight", "tied to"),
            False,
        ),
        ({"most": 9}, ("range", "of x, axis 0", "bounds"), False),
        ({"are_equal": False}, ("input", "y", "type"), False),
    ],
)
def test_one_change_is_one_difference_within_and_across_formats(options, expected, changes_keys):
    first, second = saved(), saved(**options)
    model = support.convert(second).path
    for a, b in ((first, second), (first, model), (model, first), (support.convert(first).path, model)):
        assert differences(a, b) == [expected]
        assert differences(a, b, "--keys-only") == [expected] * changes_keys


def test_arguments_that_were_fixed_at_export_count():
    class Scaled(torch.nn.Module):
        def forward(self, x, scale, mode, is_on, bias):
            return x * scale

    def forms(**changes):
        arguments = {"scale": 0.5, "mode": "fast", "is_on": True, "bias": None} | changes
        archive = support.save(Scaled(), (torch.ones(2), *arguments.values()))
        model = support.convert(archive).path
        return archive, model, importing.convert(model).path

    usual = forms()
    assert not [found for form in usual for found in differences(usual[0], form)]
    for form in forms(scale=2, mode="None", is_on=1, bias="None"):
        assert differences(usual[1], form) == [("input", name, "value") for name in ("scale", "mode", "is_on", "bias")]


def test_a_fixed_argument_that_is_missing_or_stands_elsewhere():
    def archive(forward, *arguments):
        return support.save(type("Model", (torch.nn.Module,), {"forward": forward})(), arguments)

    x = torch.ones(2)
    plain, last = archive(lambda _, x: -x, x), archive(lambda _, x, k: -x, x, 1)
    assert differences(plain, last) == differences(last, plain) == [("input", "k", "presence")]
    assert differences(last, archive(lambda _, k, x: -x, 1, x)) == [("input", "k", "position")]


def test_a_constant_never_trips_the_guard_on_keys():
    def add_constants(model):
        model.shift = torch.ones(4)
        model.register_buffer("cache", torch.ones(2), persistent=False)

    archive = saved(add_constants)
    assert not differences(saved(), archive, "--keys-only")
    assert not differences(saved(), support.convert(archive).path, "--keys-only")


def test_a_model_from_elsewhere_equals_its_import():
    def model(shape):
        weights = {"layer.in": torch.ones(4), "shape": torch.tensor(shape)}
        nodes = [importing.node("Mul", "input.1 layer.in", "p"), importing.node("Reshape", "p shape", "y")]
        return importing.saved(importing.model(nodes, [importing.value("input.1", ["n", 4])], ["y"], weights))

    assert not differences(model([-1, 2]), importing.convert(model([-1, 2])).path)
    assert not differences(model([-1, 2]), model([-1, 1]))


def test_the_sizes_of_a_split_are_no_state_but_integers_that_are_added_are():
    def model(name, offset):
        weights = {name: torch.tensor([1, 3]), "offset": torch.tensor([offset])}
        body = f"s = Add(x, offset)  a, b = Split(s, {name})"
        return importing.saved(importing.parse(f"g (int64[4] x) => (int64[1] a, int64[3] b) {{ {body} }}", weights))

    archive = importing.convert(model("sizes", 1)).path
    for other in model("lengths", 1), archive, support.convert(archive).path:
        assert not differences(model("sizes", 1), other)
    assert differences(model("sizes", 1), model("sizes", 2)) == [("state", "offset", "bytes")]


def test_damage_is_no_difference():
    archive = saved()
    damaged = archive.with_name("damaged.pt2")
    bias = Model().first.bias.detach().numpy().tobytes()
    damaged.write_bytes(archive.read_bytes().replace(bias, bias[::-1]))
    assert [command("diff", *pair).returncode for pair in ((archive, damaged), (damaged, archive))] == [INVALID] * 2
    assert command("diff", archive, saved(most=9)).returncode == DIFFERENT


def test_inspect_describes_both_formats_alike():
    archive = saved(lambda model: setattr(model, "shift", torch.ones(4)))
    reports = [
        json.loads(command("inspect", path, "--json").stdout) for path in (archive, support.convert(archive).path)
    ]
    assert [report["format"] for report in reports] == ["pt2", "onnx"]
    for key in ("inputs", "outputs", "state_dict", "ranges", "unsupported"):
        assert reports[0][key] == reports[1][key]
    assert [entry["key"] for entry in reports[0]["state_dict"]] == list(torch.export.load(archive).state_dict)
    assert [entry["key"] for entry in reports[0]["constants"]] == ["shift"]
    assert (reports[0]["operators"]["aten.linear.default"], reports[1]["operators"]["Gemm"]) == (2, 2)
    assert reports[0]["ranges"][0]["max"] == 8


@torch.library.custom_op("inspected::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def test_inspect_lists_what_could_not_be_converted():
    archive = support.save(lambda x: twice(twice(x)).relu(), (torch.ones(2),))
    nodes = [onnx.helper.make_node("Twice", ["x"], ["y"], domain="inspected")]
    model = importing.saved(importing.model(nodes, [importing.value("x", [2])], ["y"]))
    for path, name, uses in ((archive, "inspected.twice.default", 2), (model, "inspected.Twice", 1)):
        report = json.loads(command("inspect", path, "--json").stdout)
        assert [(found["operator"], found["uses"]) for found in report["unsupported"]] == [(name, uses)]
        assert report["operators"][name] == uses
        assert name in command("inspect", path).stdout.partition("Unsupported")[2]


def test_the_manual_lists_the_operators_of_the_tables():
    page = (ROOT / "docs/operators.md").read_text()
    assert page[page.index("## ") :] == command("ops", "--markdown").stdout, "refresh it as the page says"
    listed = json.loads(command("ops", "--json").stdout)
    assert {"operator": "Relu", "limits": None} in listed["import"]
    assert all(row["operator"] in command("ops").stdout for row in (listed["export"][0], listed["import"][-1]))


def test_packed_weights_with_the_same_bytes_differ_in_sign_and_shape():
    def packed(dtype, *sizes):
        model = onnx.load(importing.saved("g (float s) => (float[a, b] y) { y = DequantizeLinear(w, s) }"))
        model.graph.initializer.append(onnx.TensorProto(name="w", data_type=dtype, dims=sizes, raw_data=b"\xff" * 4))
        return importing.saved(model)

    signed = packed(onnx.TensorProto.INT4, 2, 4)
    assert not differences(signed, signed)
    for other in packed(onnx.TensorProto.UINT4, 2, 4), packed(onnx.TensorProto.INT4, 4, 2):
        assert differences(signed, other) == [("state", "w", "type")]
