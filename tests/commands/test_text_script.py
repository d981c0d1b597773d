"""parse on graphs as TorchScript prints them."""

import warnings

import onnxruntime
import pytest
import torch
import torchvision
from support import INVALID, UNSUPPORTED, Function
from test_text import complaint, parsed
from torch.utils._pytree import tree_leaves

MODELS = {
    "resnet18": torchvision.models.resnet18,
    "swin": lambda: torchvision.models.SwinTransformer([4, 4], 16, [2], [2], [4, 4]),
    "squeezenet1_1": torchvision.models.squeezenet1_1,
    "shufflenet": torchvision.models.shufflenet_v2_x0_5,
    "mobilenet": torchvision.models.mobilenet_v3_small,
    "efficientnet": torchvision.models.efficientnet_b0,
    "convnext": torchvision.models.convnext_tiny,
    "densenet": torchvision.models.densenet121,
    "lraspp": lambda: torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
    "vit": lambda: torchvision.models.VisionTransformer(64, 16, 1, 2, 32, 64),
}
QUICK = ("resnet18", "swin")
WEIGHTED = """graph(%x : Double(2, 4, strides=[4, 1], requires_grad=0, device=cpu)):
  %w : Double(4, 4) = prim::Constant[value=<Tensor>]()
  %y : Tensor = aten::matmul(%x, %w)
  return (%y)
"""


def dump(module, *inputs):
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(module.eval(), inputs, check_trace=False, strict=False)
        return str(torch.jit.freeze(traced).graph)


def input_name(text):
    return text.splitlines()[1].split()[0].removeprefix("%")


def both_answers(text, x, *flags):
    program = torch.export.load(parsed(text, "model.pt2", *flags))
    assert not program.state_dict
    session = onnxruntime.InferenceSession(parsed(text, "model.onnx", *flags))
    outputs = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    return program.module()(x), [torch.from_numpy(output) for output in outputs]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name not in QUICK)) for name in MODELS]
)
def test_a_real_model_runs_with_random_tensors(name):
    module, x = MODELS[name](), torch.randn(2, 3, 64, 64)
    text = dump(module, x)
    results, outputs = both_answers(text, x, "--random-tensors", "--shape", f"{input_name(text)}=batch,3,64,64")
    for result, output, real in zip(tree_leaves(results), outputs, tree_leaves(module(x)), strict=True):
        assert result.shape == real.shape
        assert result.isfinite().all()
        torch.testing.assert_close(output, result, rtol=0, atol=1e-3 * result.abs().max().item())


def test_written_out_tensors_and_sizes_give_the_traced_answers():
    table, scale = torch.tensor([[1, 2], [3, 4]]), torch.tensor(2.5)

    def function(ids):
        halves = (ids.view(ids.size(0) * 2, -1) @ table).to(torch.float32).chunk(2, 1)
        return halves[0] * scale, torch.softmax(halves[1], 0) + 1.5

    text, ids = dump(Function(function), torch.ones(3, 4, dtype=torch.int64)), torch.randint(0, 3, (5, 4))
    assert "CPULongType{2,2}" in text
    results, outputs = both_answers(text, ids, "--shape", f"{input_name(text)}=int64:batch,4")
    torch.testing.assert_close(results, function(ids))
    torch.testing.assert_close(outputs, function(ids))


def test_random_values_follow_the_seed():
    first, again, other = (
        parsed(WEIGHTED, "model.pt2", "--random-tensors", "--seed", seed).read_bytes() for seed in (0, 0, 1)
    )
    assert first == again != other
    assert "--random-tensors" in complaint(INVALID, WEIGHTED)


def test_a_bare_input_needs_its_shape():
    assert "--shape x=" in complaint(INVALID, "graph(%x : Tensor):\n  return (%x)\n")


def test_a_write_that_needs_strides_is_refused():
    text = dump(Function(lambda x: (x.t().reshape(-1).relu_(), x + 1)), torch.randn(2, 3))
    assert "share memory" in complaint(UNSUPPORTED, text, "--shape", f"{input_name(text)}=2,3")


def test_each_matrix_of_a_written_out_tensor_has_its_own_scale():
    table = torch.tensor([[[0.0125, 0.025]], [[1.5, 2.5]]])
    text = dump(Function(lambda x: x * table), torch.ones(2))
    assert "0.01 *" in text
    torch.testing.assert_close(both_answers(text, torch.ones(2), "--shape", f"{input_name(text)}=2")[0], table)


def test_a_change_of_shape_in_place_is_refused():
    text = dump(Function(lambda x: x.sin().t_().size(0) * x), torch.ones(2, 3))
    assert "shape in place" in complaint(UNSUPPORTED, text, "--shape", f"{input_name(text)}=2,3")


def test_a_constant_of_no_stated_dtype_is_no_result():
    text = "graph():\n  %c : Tensor = prim::Constant[value={2}]()\n  return (%c)\n"
    assert "no stated dtype" in complaint(UNSUPPORTED, text)


def test_a_constant_takes_no_arguments():
    text = "graph(%x : Float(2)):\n  %c : int = prim::Constant[value=2](%x)\n  return (%x)\n"
    assert "takes no arguments" in complaint(INVALID, text)


def test_containers_keep_their_structure():
    def function(x):
        return {"parts": x.chunk(2), "first": (x.unbind()[0], x + 1)}

    text, x = dump(Function(function), torch.ones(4)), torch.randn(4)
    results = both_answers(text, x, "--shape", f"{input_name(text)}=4")[0]
    assert isinstance(results["first"], tuple)
    torch.testing.assert_close(results, function(x))
