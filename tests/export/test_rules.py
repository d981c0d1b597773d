"""--rules defines operators as ONNX functions, and uses every argument or refuses."""

import re
import shlex
from pathlib import Path

import onnx
import pytest
import support
import torch
from support import INVALID, ROOT, UNSUPPORTED, USAGE

LIBRARY = torch.library.Library("rules", "DEF")


def define(schema, function, fake=None):
    name = LIBRARY.define(schema)
    LIBRARY.impl(name, function, "CPU")
    torch.library.register_fake(f"rules::{name}", fake or function, lib=LIBRARY)
    return getattr(torch.ops.rules, name)


def count_unknown(x):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


leak = define("leak(Tensor x, Scalar slope=0.5) -> Tensor", lambda x, slope=0.5: torch.where(x < 0, x * slope, x))
minus = define("minus(Tensor self, Tensor x) -> Tensor", lambda a, b: a - b)
floor = define(
    "floor(Tensor x, Tensor? low=None) -> Tensor", lambda x, low=None: x * 1 if low is None else x.clamp(low)
)
fold = define("fold(Tensor x, SymInt[] sizes, float gain) -> Tensor", lambda x, sizes, gain: x.reshape(sizes) * gain)
both = define("both(Tensor[] xs, int[] dims, ScalarType dtype) -> Tensor[]",
              lambda xs, dims, dtype: [xs[0].mean(dims, True), xs[1].to(dtype)])  # fmt: skip
positive = define("positive(Tensor x) -> Tensor", lambda x: x[x > 0], count_unknown)
wipe = define("wipe(Tensor(a!) x) -> ()", lambda x: (x.neg_(), None)[1], lambda x: None)
bump = define("bump(Tensor step, Tensor(a!) total) -> Tensor", lambda a, b: b.add_(a) * a, lambda a, b: a * b)

LEAK = "leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"
X = torch.linspace(-2, 3, 6).view(2, 3)


def rules(*functions, opset=18, domain="rules", name=None):
    """Writes the functions to a file, and returns the flag for it."""
    header = f'<domain: "{domain}", opset_import: ["" : {opset}, "rules" : 1, "other" : 1]>'
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]> g () => () {}' + header.join(["", *functions])
    )
    model.functions[0].name = name or model.functions[0].name
    onnx.save(model, "rules.onnx")
    return "--rules", "rules.onnx"


@pytest.fixture(scope="module")
def leaking(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("leaking"))
        return support.save(lambda x: leak(x, 2), (X,))


def test_the_manual_s_example():
    names = {}
    page = (ROOT / "docs/custom-operators.md").read_text()
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        assert re.search(r"mylib.soft_cap.default \(2 uses\).*--rules", support.failure(UNSUPPORTED, Path("model.pt2")))
        assert support.command(*shlex.split(code)[1:]).returncode == 0
    for opset in (13, 26):
        exported = support.convert(Path("model.pt2"), "--rules", "rules.onnx", "--opset", opset)
        support.assert_agrees(exported, names["model"], (torch.randn(3, 4),))
        assert not exported.model.functions
        assert list(exported.initializers) == ["bias"]


@pytest.mark.parametrize(
    ("domain", "name"),
    [
        ("rules", "leak"),
        ("rules", "leak.default"),
        ("torch.ops.rules", "leak"),
        ("any", "rules::leak"),
        ("", "rules.leak.default"),
        ("any", "torch.ops.rules.leak.default"),
    ],
)
def test_spellings_of_a_name(leaking, domain, name):
    exported = support.convert(leaking, *rules(LEAK, domain=domain, name=name))
    support.assert_agrees(exported, lambda x: leak(x, 2), (X,))


@pytest.mark.parametrize(("domain", "name"), [("other", "leak"), ("rules", "leak.Tensor"), ("other", "leak.default")])
def test_another_name_defines_nothing(leaking, domain, name):
    assert "no function in the --rules file" in support.failure(
        UNSUPPORTED, leaking, *rules(LEAK, domain=domain, name=name)
    )


def test_a_function_replaces_a_rule_and_serves_the_in_place_form():
    def program(x):
        x[0].relu_()
        return x.relu()

    archive = support.save(program, (X,))
    for name in ("aten::relu", "aten_relu", "aten.relu.default"):
        exported = support.convert(archive, *rules("f (x) => (y) { y = ThresholdedRelu <alpha = 0.0> (x) }", name=name))
        assert exported.operators.count("ThresholdedRelu") == 2
        support.assert_agrees(exported, program, (X,))


@pytest.mark.parametrize("opset", [13, 18, 23])
def test_each_kind_of_argument_and_result(opset):
    def program(x):
        kept = positive(x)
        return (
            leak(x), floor(x), floor(x, x.mean()), fold(x, [3, x.shape[0]], 1.5), both([x, x * 9], [1], torch.int32),
            kept + kept.shape[0], torch.cond(x.sum() > 0, lambda x: leak(x, 3), lambda x: minus(x, x * 3), (x,)),
        )  # fmt: skip

    flags = rules(
        LEAK,
        "minus (a, b) => (y) { y = Sub (a, b) }",
        "floor <low> (x, low) => (y) { y = Clip (x, low) }",
        "fold (gain, sizes, x) => (y) { z = Reshape (x, sizes) y = Mul (z, gain) }",
        """both <dims, dtype> (a, b) => (y, z) {
            y = rules.average <over: ints = @dims> (a)
            z = Cast <to: int = @dtype> (b) }""",
        "average <over> (x) => (y) { axes = Constant <value_ints: ints = @over> () y = ReduceMean (x, axes) }",
        """positive (x) => (y) {
            sizes = Shape (x)
            zeros = ConstantOfShape <value = float[1] {0}> (sizes)
            mask = Greater (x, zeros)
            all = Constant <value = int64[1] {-1}> ()
            flat = Reshape (mask, all)
            yes = Constant <value = bool {1}> ()
            y = If (yes) <then_branch = a () => (kept) { kept = Compress (x, flat) },
                          else_branch = b () => (whole) { whole = Reshape (x, all) }> }""",
    )
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    others = [(-torch.rand(4, 3),)]
    support.assert_same_answers(program, (X,), *flags, "--opset", opset, dynamic_shapes=shapes, other_inputs=others)


def test_an_older_function_is_rewritten_and_a_newer_one_raises_the_opset(leaking):
    older = """leak <slope> (x) => (y) {
        a, b = Split (x)
        flipped = Concat <axis = 0> (b, a)
        most = ReduceMax <axes = [1]> (flipped)
        y = Add (x, most) }"""
    exported = support.convert(leaking, *rules(older, opset=13))
    support.assert_agrees(exported, lambda x: x + x.flip(0).amax(1, True), (X,))
    assert support.convert(leaking, *rules(LEAK, opset=23)).model.opset_import[0].version == 18
    flags = rules("leak <slope> (x) => (y) { y = Gelu (x) }", opset=23)
    assert support.convert(leaking, *flags).model.opset_import[0].version == 20
    assert "Gelu does not exist; it needs --opset 20" in support.failure(UNSUPPORTED, leaking, *flags, "--opset", 19)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("leak (x) => (y) { y = Relu (x) }", "no input or attribute for the argument `slope`"),
        ("leak <slope> () => (y) { y = Constant <value_float = 1.0> () }", "for the argument `x`"),
        ("leak <slope, k> (x) => (y) { y = Elu <alpha: float = @k> (x) }", "needs a default"),
        ("leak <slope> (x) => (y) { y = Elu <alpha: float = @k> (x) }", "without declaring"),
        ("leak <slope> (x) => (y) { y = Transpose <perm: ints = @slope> (x) }", "does not fit the type"),
        ("leak (x, slope) => (y) { y = Mul (x, slope) }", "Mul needs float32 for its input 1, not int64"),
        ("leak <slope> (x, w) => (y) { y = Clip (x, w) }", "no value for the input `w`"),
        ("leak <slope, w> (x, w) => (y) { y = Mul (x, w) }", "Mul needs its input 1"),
        ("leak <slope> (x) => (y) { y = IsNaN (x) }", "its result would be bool"),
        ("leak <slope> (x) => (y, z) { y = Relu (x) z = Relu (x) }", "2 outputs"),
        ("leak <slope> (x) => (y) { y = Relu <alpha = 1.0> (x) }", "no attribute `alpha`"),
        ("leak <slope> (x) => (y) { y = Concat (x) }", "needs the attribute `axis`"),
        ("leak <slope> (x) => (y) { y = Gelu (x) }", "its opset 18 lacks"),
        ("leak <slope> (x) => (y) { y = other.Relu (x) }", "neither standard ONNX"),
    ],
)
def test_a_function_that_does_not_fit_is_refused(leaking, function, reason):
    assert reason in support.failure(UNSUPPORTED, leaking, *rules(function))


def test_an_input_is_left_out_where_a_known_operator_has_none():
    flags = rules("aten_clamp (self, min, max) => (y) { y = Clip (self, min, max) }")
    support.assert_same_answers(lambda x: x.clamp(0.5), (X,), *flags)


def test_a_name_that_matches_by_chance_swaps_nothing():
    flags = rules("minus (x, y) => (z) { z = Sub (x, y) }")
    assert "`x` in another place" in support.refusal(minus, (X, X + 1), *flags)


def test_writes_and_views_are_refused():
    def program(x):
        wipe(x)
        return x.t()

    message = support.refusal(
        program, (X,), *rules("aten_t (x) => (y) { y = Transpose (x) }", "wipe (x) => (y) { y = Neg (x) }")
    )
    assert "writes to its arguments" in message
    assert "makes a view" in message


BUMP = "bump (a, b) => (y, new_total) { new_total = Add (a, b) y = Mul (new_total, a) }"


def test_a_function_says_what_its_operator_writes():
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))

        def forward(self, x):
            y = x * 2
            before, column = y + 0, y[:, 1]
            first = bump(x[0], y[1])
            wipe(x[1])
            return first, before, column, bump(y[1], self.total), self.total * 2

    flags = rules(BUMP, "wipe (x) => (new_x) { new_x = Neg (x) }")
    exported = support.assert_same_answers(Counter(), (X,), *flags)
    assert len(exported.metadata["outputs"]) == 7


def test_a_write_that_a_function_cannot_say_is_refused():
    assert "may share memory" in support.refusal(lambda x: bump(x[:, 1:], x[:, :2]), (X,), *rules(BUMP))
    assert "auto_functionalized" in support.refusal(bump, (X, X + 1), *rules(BUMP), core_aten=True)


def test_a_file_that_is_no_rules(leaking):
    doubling = [f"f{i} (x) => (y) {{ z = rules.f{i + 1} (x) y = rules.f{i + 1} (z) }}" for i in range(40)]
    assert "limit" in support.failure(
        INVALID, leaking, *rules("leak <slope> (x) => (y) { y = rules.f0 (x) }", *doubling)
    )
    assert "limit" in support.failure(INVALID, leaking, *rules("leak <slope> (x) => (y) { y = rules.leak (x) }"))
    assert "two functions define rules.leak" in support.failure(INVALID, leaking, *rules(LEAK, LEAK))
    assert "from 13 to" in support.failure(UNSUPPORTED, leaking, *rules(LEAK, opset=12))
    assert "not an ONNX model" in support.failure(INVALID, leaking, "--rules", leaking)
    assert support.command("export", leaking, "-o", "rules.onnx", *rules(LEAK)).returncode == USAGE
    assert "no local functions" in support.failure(
        INVALID, leaking, "--rules", support.convert(leaking, *rules(LEAK)).path
    )
