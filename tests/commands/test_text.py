"""print and parse on our own text."""

from pathlib import Path

import importing
import onnx
import onnxruntime
import pytest
import support
import torch
from random_graphs import Graph
from support import INVALID, ROOT, UNSUPPORTED, USAGE, command
from test_random_programs import make_programs, run

LINEAR = """# pt2bridge text 1
graph(%x : Float(s0, 2)):
  = prim::Range[size="s0", min=1, max=8, example=3]()
  %w : Float(2, 2) = prim::Parameter[key="fc.weight", value={1, 2, 3, 4}]()
  %b : Float(2) = prim::Constant[value={0.5, -0.5}]()
  %y : Float(s0, 2) = aten::linear(%x, %w, %b)
  return (%y)
"""


def printed(path, *flags):
    done = command("print", path, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def parsed(text, name, *flags):
    Path("model.ir").write_bytes(text.encode())
    done = command("parse", "model.ir", "-o", name, *flags)
    assert done.returncode == 0, done.stderr
    return Path(name)


def complaint(status, text, *flags, name="failed.pt2"):
    Path("bad.ir").write_bytes(text.encode())
    done = command("parse", "bad.ir", "-o", name, *flags)
    assert done.returncode == status, done.stderr
    assert not Path(name).exists()
    return done.stderr


def through_text(path):
    text = printed(path, "--tensors")
    copy = parsed(text, f"copy{path.suffix}")
    assert printed(copy, "--tensors") == text
    assert command("diff", path, copy).returncode == 0
    return copy


def test_a_text_of_version_1_gives_both_formats():
    x = torch.randn(5, 2)
    expected = x @ torch.tensor([[1.0, 2], [3, 4]]).T + torch.tensor([0.5, -0.5])
    program = torch.export.load(parsed(LINEAR, "model.pt2"))
    assert list(program.state_dict) == ["fc.weight"]
    torch.testing.assert_close(program.module()(x), expected)
    session = onnxruntime.InferenceSession(parsed(LINEAR, "model.onnx"))
    torch.testing.assert_close(torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), expected)


def test_the_manual_s_example_parses():
    page = (ROOT / "docs/text.md").read_text()
    assert page.split("```text\n")[1].split("```")[0] == LINEAR


class Stateful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("scale", torch.randn(4, 4).T, persistent=False)

    def forward(self, x, *, shift):
        self.calls.add_(1)
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (self.second(self.first(x)),))
        return {"y": y @ self.scale + shift, "rows": [x.shape[0] * 2]}


@pytest.mark.parametrize("core_aten", [False, True])
def test_an_archive_and_its_onnx_model_lose_nothing(core_aten):
    module, x, shift = Stateful(), torch.randn(5, 4), torch.randn(4)
    shapes = {"x": {0: torch.export.Dim("n", max=9)}, "shift": None}
    archive = support.save(module, (x[:3],), kwargs={"shift": shift}, dynamic_shapes=shapes, core_aten=core_aten)
    copy = torch.export.load(through_text(archive)).module()
    torch.testing.assert_close(copy(x, shift=shift), module(x, shift=shift))
    assert copy.calls == 1
    exported = support.convert(archive)
    assert onnx.load(through_text(exported.path)).graph.node == exported.model.graph.node


@pytest.mark.parametrize("seed", range(2))
def test_random_programs_lose_nothing(seed):
    programs = make_programs(seed, 5)

    def run_all(*inputs):
        return [run(program.statements, own) for program, own in zip(programs, inputs, strict=True)]

    inputs = [program.inputs[0] for program in programs]
    copy = torch.export.load(through_text(support.save(run_all, inputs))).module()
    torch.testing.assert_close(copy(*support.cloned(inputs)), run_all(*support.cloned(inputs)), rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_lose_nothing(seed):
    graph = Graph(seed, 8)
    onnx.save(graph.model(), "graph.onnx")
    before, after = (importing.reference(path) for path in (Path("graph.onnx"), through_text(Path("graph.onnx"))))
    torch.testing.assert_close(after(graph.feeds[0]), before(graph.feeds[0]), rtol=0, atol=0, equal_nan=True)


def test_a_node_keeps_its_metadata():
    model = importing.parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.node[0].metadata_props.add(key="origin", value="model.py:12")
    path = importing.saved(model)
    assert "origin" not in printed(path)
    assert onnx.load(through_text(path)).graph.node[0].metadata_props == model.graph.node[0].metadata_props


def test_functions_containers_and_packed_tensors_lose_nothing():
    text = """# pt2bridge text 1
graph(%s : Optional.Sequence.Float("2*n", *, -1),
      %w : INT4(n)):
  = prim::Model[ir_version=10, domain="a.b", version=3]()
  = prim::Opset[version=21]()
  = prim::Graph()
  %w : INT4(3) = prim::Initializer[value={33, 7}]()
  None, %y : STRING = "prim"::F[a=floats(), b=strings(), c=["\\x00"], d=[0.1, 2.0]](%z, None, %w), name: "unsorted"
  %z : Tensor = ai.onnx::Identity(%s)
  = prim::Function[domain="prim", name="F", attributes=["a"]]()
    block0(%x : Half(2)):
      = prim::Opset[version=21]()
      = prim::Defaults[b={1} : Long()]()
      %y : Tensor = onnx::Elu[alpha=reference("a", 1)](%x)
      -> (%y)
  = prim::Metadata[key="k", value="v"]()
  return (%y)
"""
    path = parsed(text, "model.onnx")
    assert printed(path, "--tensors") == text
    model = onnx.load(path)
    assert (model.graph.initializer[0].dims, model.graph.initializer[0].raw_data) == ([3], b"\x21\x07")
    assert model.functions[0].node[0].attribute[0].ref_attr_name == "a"


def test_an_aten_stage_gives_an_archive():
    text = """# pt2bridge text 1
graph(%x : Float(s0, 2)):
  = prim::Range[size="s0", min=1, max=8, example=3]()
  %0 : Float(2*s0) = aten::view(%x, [int(2*s0)])
  %1 : Float() = aten::sum(%0)
  %2 : Bool() = aten::gt(%1, 0)
  %3 : Float(2*s0) = higher_order::cond(%2, block0, block1, [])
    block0():
      %4 : Float(2*s0) = aten::mul(%0, {3} : Float(1))
      -> (%4)
    block1():
      %5 : Float(2*s0) = aten::add(%0, int(s0))
      -> (%5)
  return (%3)
"""
    module, x = torch.export.load(parsed(text, "a.pt2")).module(), torch.rand(5, 2)
    torch.testing.assert_close(module(x), x.flatten() * 3)
    torch.testing.assert_close(module(-x), 5 - x.flatten())


def test_an_onnx_stage_gives_a_model():
    text = """# pt2bridge text 1
graph(%x : Float(s0, 2)):
  %w : Float(2) = prim::Parameter[key="w", value={1, 2}]()
  %0 : Float = onnx::Mul(%x, %w)
  %y : Float(2*s0) = onnx::Reshape(%0, {-1} : Long(1))
  return (%y)
"""
    session = onnxruntime.InferenceSession(parsed(text, "model.onnx"))
    assert session.run(None, {"x": torch.ones(2, 2).numpy()})[0].tolist() == [1, 2, 1, 2]


def test_a_large_tensor_is_left_out_unless_asked_for():
    text = printed(support.save(torch.nn.Linear(8, 8), (torch.randn(2, 8),)))
    assert 'key="weight", value=<Tensor>' in text
    assert "--random-tensors" in complaint(INVALID, text)


@pytest.mark.parametrize(
    "text",
    [
        LINEAR.replace("\n", "\r\n"),
        LINEAR.replace("\n", "\r"),
        LINEAR.replace("\n", "\n\n"),
        LINEAR.replace("  ", "\t").replace(", ", ",\t"),
        "\ufeff" + LINEAR,
    ],
)
def test_how_a_text_is_saved_changes_nothing(text):
    assert parsed(text, "a.pt2").read_bytes() == parsed(LINEAR, "b.pt2").read_bytes()


def test_an_error_shows_its_place():
    first, line, caret = complaint(INVALID, LINEAR.replace("%w, %b", "%v, %b")).splitlines()
    assert "bad.ir:6:40: %v is not defined" in first
    assert line[caret.index("^") :].startswith("%v")


@pytest.mark.parametrize(
    ("old", "new", "status", "cause"),
    [
        ("text 1", "text 2", UNSUPPORTED, "version 2"),
        ("{1, 2, 3, 4}", "{1, 2, 3}", INVALID, "3 numbers, but its type needs 4"),
        ("%b)", "[" * 100, INVALID, "nested past the limit of 64"),
        ("fc.weight", "fc.in.weight", INVALID, "PyTorch cannot take the key"),
        ("aten::linear", 'aten::"linear()"', INVALID, "no operator's name"),
        ("Float(s0, 2) = aten", "Float(exit(), 2) = aten", INVALID, "bad.ir:6:14"),
        ("%b)", "bais=%b)", INVALID, "no overload"),
        ("max=8", "max=8, max=4", INVALID, "`max` is given twice"),
        ("max=8", "max=8, type=[max=1], max=4", INVALID, "`max` is given twice"),
        ("%b)", "%b), keeps_dtype", UNSUPPORTED, "bad.ir:6:23: an archive cannot say `keeps_dtype`"),
        ("  return", '  = prim::Program[arguments=["x\\x00y"]]()\n  return', INVALID, "zero byte"),
        ("linear(%x, %w, %b)", "linear.default(%x, %w, %b, bias=None)", INVALID, "`bias` is given twice"),
        ("  return", '  = prim::Range[size="s0", max=4]()\n  return', INVALID, "s0 is given twice"),
        ("  return", "  = prim::Program()\n" * 2 + "  return", INVALID, "Program is given twice"),
        ("-0.5}]()", "-0.5}](%x)", INVALID, "takes no arguments"),
        ("  return", "  = prim::Update(%x, %y)\n    block0():\n      -> ()\n  return", INVALID, "its new value"),
        ("key=", "persistent=0, key=", INVALID, "no attribute `persistent`"),
        ("  return", "  %v : Float(2) = prim::Constant[shares=%b, value={1, 2}]()\n  return", INVALID, "`value`"),
        ("linear(%x, %w, %b)", 'gelu(%x, "none\\x00tanh")', INVALID, "zero byte"),
    ],
)
def test_a_bad_text_is_refused(old, new, status, cause):
    assert cause in complaint(status, LINEAR.replace(old, new))


def test_the_suffix_must_name_a_format():
    assert ".pt2 or .onnx" in complaint(USAGE, LINEAR, name="model.bin")
