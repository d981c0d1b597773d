"""What tests/fuzz found, each in its smallest form. Most of these faults show only under the sanitizers."""

import zipfile

import importing
import pytest
import torch
from support import INVALID, ROOT, UNSUPPORTED, command, convert, failure, save
from test_damaged import GRAPH, edited
from test_text import parsed


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("kind", ["", "tensor", "s"])
def test_print_refuses_an_argument_whose_kind_has_no_prefix(kind):
    def change(program):
        program["graph_module"]["graph"]["nodes"][0]["inputs"][0]["arg"] = {kind: [1]}

    done = command("print", edited(entries_of(ROOT / "examples/tiny.pt2"), GRAPH, change))
    assert (done.returncode, "the text form lacks arguments of the kind" in done.stderr) == (UNSUPPORTED, True)


@pytest.mark.parametrize("operator", ["batch_norm", "instance_norm"])
def test_a_running_statistic_that_is_a_number_cannot_be_updated(operator):
    norm = getattr(torch, operator)
    inputs = torch.randn(2, 3, 4), torch.zeros(3), torch.ones(3)
    entries = entries_of(save(lambda x, *both: norm(x, None, None, *both, True, 0.1, 1e-5, False), inputs))

    def change(program):
        (node,) = program["graph_module"]["graph"]["nodes"]
        next(given for given in node["inputs"] if given["name"] == "running_var")["arg"] = {"as_float": 1.0}

    assert "only a tensor can be written to" in failure(INVALID, edited(entries, GRAPH, change))


def test_a_rule_that_would_call_itself_without_end_fails():
    inputs = torch.randn(1, 2, 8, dtype=torch.complex64), torch.randn(3, 2, 2, dtype=torch.complex64)
    entries = entries_of(save(lambda x, weight: torch.conv1d(x, weight, None, 2), inputs))

    def change(program):
        (node,) = program["graph_module"]["graph"]["nodes"]
        next(given for given in node["inputs"] if given["name"] == "stride")["arg"] = node["inputs"][0]["arg"]

    assert "its rule nests past the limit of 256" in failure(INVALID, edited(entries, GRAPH, change))


def test_an_example_size_near_the_largest_integer_is_not_grown():
    crop = 1 - 2**63
    padding = f'Pad<mode="reflect", pads=[0, {crop}, 3, 1, 0, 0, 4, {crop}]>'
    model = importing.parse(f"g (float[2, n, 8, m] x) => (float[?, ?, ?, ?] y) {{ y = {padding}(x) }}", opset=6)
    assert "overflows 64 bits" in importing.failure(INVALID, model)


# In each, `u0` is only in a value that a pass takes away.
VANISHING_SIZES = {
    "a wrapper's result": """
  %y : Float(u0) = higher_order::wrap_with_set_grad_enabled(False, block0, %x)
    block0(%inner : Float(3)):
      %doubled : Float(3) = aten::mul.Tensor(%inner, 2)
      -> (%doubled)""",
    "a wrapper's operand": """
  %y : Float(3) = higher_order::wrap_with_set_grad_enabled(False, block0, %x)
    block0(%inner : Float(u0)):
      %doubled : Float(3) = aten::mul.Tensor(%inner, 2)
      -> (%doubled)""",
    "a batch norm's surplus result": """
  %rows : Float(3, 1) = aten::unsqueeze(%x, 1)
  %mean : Float(1) = aten::zeros([1])
  %variance : Float(1) = aten::ones([1])
  %a : Float(3, 1), %b : Float(1), %c : Float(1), %d : Byte(0), %e : Float(u0) = \
aten::_batch_norm_with_update(%rows, None, None, %mean, %variance, 0.1, 1e-05)
  %y : Float(3) = aten::mul.Tensor(%x, 2)""",
}


@pytest.mark.parametrize("nodes", VANISHING_SIZES.values(), ids=VANISHING_SIZES)
def test_a_range_goes_with_the_last_value_that_has_its_size(nodes):
    text = f'# pt2bridge text 1\ngraph(%x : Float(3)):\n  = prim::Range[size="u0"](){nodes}\n  return (%y)\n'
    (result,) = convert(parsed(text, "model.pt2")).run(torch.arange(3.0))
    assert result.tolist() == [0, 2, 4]


def test_a_model_of_opset_0_is_refused():
    model = importing.parse("g (float[2] x) => (float[2] y) { t = Relu(x) y = Neg(t) }")
    model.opset_import[0].version = 0
    assert "opset 0 is outside the known ones" in importing.refusal(model)
