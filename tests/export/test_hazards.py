"""Programs that ONNX Runtime's optimiser would rewrite wrongly are right at each of its levels."""

from collections import Counter
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from support import assert_agrees, command, convert, export
from torch import randn
from torch.export import Dim

ROWS, COLUMNS = {0: Dim.AUTO}, {1: Dim.AUTO}
GELU_SCALE = 0.7978845608028654


class Weighted(torch.nn.Module):
    """Calls a function with its inputs, and then its weights."""

    def __init__(self, function, *weights):
        super().__init__()
        self.function = function
        self.weights = torch.nn.ParameterList(torch.nn.Parameter(w, w.is_floating_point()) for w in weights)

    def forward(self, *inputs):
        return self.function(*inputs, *self.weights)


@dataclass
class Case:
    """A shape stands for a random tensor. `other` holds the inputs of a second call."""

    function: object
    inputs: list
    weights: list = ()
    dynamic: list = None
    other: list = None
    dtype: torch.dtype = torch.float32

    def tensors(self, shapes):
        return tuple(x if isinstance(x, torch.Tensor) else randn(x, dtype=self.dtype) for x in shapes)

    def exported(self, *flags):
        self.module = Weighted(self.function, *self.tensors(self.weights))
        shapes = self.dynamic and (tuple(self.dynamic),)
        return export(self.module, self.tensors(self.inputs), *flags, dynamic_shapes=shapes)

    def assert_agrees(self, exported):
        tolerance = 1e-12 if self.dtype == torch.float64 else None
        for shapes in filter(None, (self.inputs, self.other)):
            for model in exported.at_every_level():
                assert_agrees(model, self.module, self.tensors(shapes), tolerance=tolerance)


def normed(x, mean, gain):
    return F.batch_norm(x, mean.detach(), gain.detach().abs() + 1, gain, mean)


def spread(x, epsilon=1e-5, power=2, axis=-1, keepdim=True):
    return torch.sqrt(x.pow(power).mean(axis, keepdim) + epsilon)


def centred(x, axis=-1):
    return x - x.mean(axis, keepdim=True)


def layer_norm(x, gain, bias, **settings):
    x = centred(x)
    return x / spread(x, **settings) * gain + bias


def with_half_of_gelu(x):
    half = x * 0.5
    return half * (torch.tanh((x + x.pow(3) * 0.044715) * GELU_SCALE) + 1) + half


def with_transpose(x, w, bias):
    turned = x.T
    return torch.addmm(bias, turned, w.T), turned


def checked_number(x, number):
    torch._assert_async((x > -99).all())
    return number


SQUARE, ROW, NORM = (4, 4), (4,), [(4,), (4,)]
TINY, ONE = torch.full((2, 2), 1e-30), torch.ones((), dtype=torch.float64)
HAZARDS = {
    "transpose times vector": Case(lambda a, v: a.T @ v, [SQUARE, ROW]),
    "vector times transpose": Case(lambda v, a: v @ a.T, [ROW, SQUARE]),
    "transposed batch times vector": Case(lambda a, v: a.mT @ v, [(2, 4, 4), ROW]),
    "addmv of transpose": Case(lambda a, v: torch.addmv(v, a.T, v, alpha=2), [SQUARE, ROW]),
    "returned transpose": Case(with_transpose, [SQUARE, SQUARE], [ROW]),
    "moved batch of no rows": Case(
        lambda x, y: x.transpose(0, 1) @ y, [(3, 2, 4), (2, 4, 5)], (), [ROWS, None], [(0, 2, 4), (2, 4, 5)]
    ),
    "empty transposed batch": Case(lambda x, y: x.mT @ y, [(2, 3, 4), (3, 5)], (), [ROWS, None], [(0, 3, 4), (3, 5)]),
    "norm of transposed product": Case(lambda x, w, *rest: normed((x @ w).T, *rest), [SQUARE], [SQUARE, *NORM]),
    "norm of reshaped product": Case(
        lambda x, w, *rest: normed((x @ w).view(2, 4, 4), *rest), [(8, 4)], [SQUARE, *NORM]
    ),
    "norm of batched product": Case(lambda x, w, *rest: normed(x @ w, *rest), [(2, 4, 4)], [SQUARE, *NORM]),
    "float64 scale before": Case(lambda x, y: (x * 0.1) @ y, [SQUARE, SQUARE], dtype=torch.float64),
    "float64 scale after": Case(lambda x, y: x @ y / 3, [SQUARE, SQUARE], dtype=torch.float64),
    "float64 alpha and beta": Case(
        lambda x, y, z: torch.addmm(z, x, y, alpha=0.1, beta=0.3), [SQUARE, SQUARE, ROW], dtype=torch.float64
    ),
    "float64 batched alpha": Case(
        lambda x, y: torch.baddbmm(x, x, y, alpha=0.1, beta=0.3), [(2, 4, 4), (2, 4, 4)], dtype=torch.float64
    ),
    "scale that keeps the range": Case(lambda x, y: (x * 1e30) @ (y * 1e30), [TINY, TINY]),
    "scale that adds axes": Case(lambda x, y: x @ y * torch.full((1, 1, 1), 3.0), [SQUARE, SQUARE]),
    "one that adds axes": Case(lambda x, y: torch.ones(1, 1) / x * y, [ROW, ROW]),
    "one over a weight": Case(lambda y, w: torch.ones(1, 1) / w.exp() * y, [ROW], [ROW]),
    "integer one": Case(
        lambda x, y: ONE.long().div(x, rounding_mode="trunc") * y, [torch.tensor([2]), torch.tensor([8])]
    ),
    "stored integer one": Case(lambda y, w: w.fmod(-3) + y, [torch.tensor([8])], [torch.tensor(1)]),
    "reciprocal that overflows": Case(lambda x, y: 1 / x * y, [TINY * 1e-10, TINY]),
    "learned epsilon": Case(lambda x, e, gain: x / spread(x, e.abs()) * gain, [SQUARE], NORM),
    "given epsilon": Case(lambda x, e, gain: x / spread(x, e.abs()) * gain, [SQUARE, ()], [ROW]),
    "no keepdim": Case(lambda x, gain: x / spread(x, keepdim=False) * gain, [SQUARE], [ROW]),
    "fourth power": Case(lambda x, gain: x / spread(x, power=4) * gain, [SQUARE], [ROW]),
    "first axis": Case(lambda x, gain: x / spread(x, axis=0) * gain, [SQUARE], [ROW]),
    "all axes": Case(lambda x, gain: x / spread(x, axis=(0, 1)) * gain, [SQUARE], [ROW]),
    "inverted norm": Case(lambda x, gain: spread(x) / x * gain, [SQUARE], [ROW]),
    "one gain": Case(lambda x, gain: x / spread(x) * gain, [SQUARE], [(1,)]),
    "gain that widens": Case(lambda x, gain: x / spread(x) * gain, [(4, 1)], [ROW]),
    "float64 epsilon": Case(lambda x, gain: x / spread(x, 0.1) * gain, [SQUARE], [ROW], dtype=torch.float64),
    "centred, fourth power": Case(lambda *given: layer_norm(*given, power=4), [SQUARE], NORM),
    "centred, other axis": Case(lambda *given: layer_norm(*given, axis=0), [SQUARE], NORM),
    "centred, no keepdim": Case(lambda *given: layer_norm(*given, keepdim=False), [SQUARE], NORM),
    "centred, one bias": Case(layer_norm, [SQUARE], [ROW, (1,)]),
    "half of a GELU is read": Case(with_half_of_gelu, [SQUARE]),
    "GELU with a sum": Case(lambda x: x * 0.5 * (((x + GELU_SCALE) * (x * 0.044715 * x + 1)).tanh() + 1), [SQUARE]),
    "number made vector": Case(lambda x: x * torch.sigmoid(x * torch.tensor([1.702])), [()]),
    "slight sum": Case(lambda x, w: (-x + w * w).log(), [TINY.double() * 0], [ONE * 1e-30], dtype=torch.float64),
    "slight factor": Case(lambda x, w: (-x * (w * w)).abs(), [ROW], [ONE + 1e-9], dtype=torch.float64),
    "zero that drops a sign": Case(lambda x: 1 / (-x + torch.zeros(())), [torch.zeros(1)]),
    "empty bias": Case(lambda x, y: F.gelu(x + y), [(2, 3), (3,)], (), [COLUMNS, ROWS], [(2, 0), (0,)]),
    "padded maximum": Case(lambda x: F.max_pool2d(F.pad(-x.abs(), (1, 1, 1, 1)), 2), [(1, 2, 4, 4)]),
    "padded average": Case(lambda x: F.avg_pool2d(F.pad(x, (2, 2, 2, 2)), 2), [(1, 2, 4, 4)]),
    "branch on a weight": Case(
        lambda x, w: x + torch.cond(w.abs().sum() > 0, lambda u: u.cumsum(0), lambda u: u * 2, (w * 3,)),
        [(8, 8)],
        [(8, 8)],
    ),
    "checked number": Case(checked_number, [ROW, torch.tensor(True)]),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_is_avoided(name):
    HAZARDS[name].assert_agrees(HAZARDS[name].exported())


@pytest.mark.parametrize("name", ["padded maximum", "slight factor", "no keepdim", "checked number"])
def test_a_hazard_is_avoided_in_the_oldest_opset(name):
    HAZARDS[name].assert_agrees(HAZARDS[name].exported("--opset=13"))


def there_and_back(exported):
    archive = exported.path.with_name(f"{exported.path.stem}_again.pt2")
    done = command("import", exported.path, "-o", archive)
    assert done.returncode == 0, done.stderr
    return convert(archive)


@pytest.mark.parametrize(
    "name", ["float64 scale before", "no keepdim", "slight factor", "empty bias", "checked number"]
)
def test_round_trips_keep_a_remedy_and_add_none(name):
    second = there_and_back(HAZARDS[name].exported())
    HAZARDS[name].assert_agrees(second)
    assert Counter(there_and_back(second).operators) <= Counter(second.operators)


def test_a_range_that_is_too_long_fails_as_indices():
    def leading(x, y):
        return x[torch.arange(y.shape[0])]

    exported = export(leading, (randn(5), randn(3)), dynamic_shapes=[ROWS, ROWS])
    for model in exported.at_every_level():
        assert_agrees(model, leading, (randn(5), randn(5)))
        with pytest.raises(Exception, match=r"out of data bounds|checks: "):
            model.run(randn(5), randn(6))


def test_a_check_may_be_tied_to_an_empty_constant():
    def checked(x, w):
        torch._assert_async(x.sum() > 0)
        return w[:0], -x

    case = Case(checked, [torch.ones(3)], [ROW])
    case.assert_agrees(case.exported())


FUSIONS = {
    "SimplifiedLayerNormalization": Case(lambda x, gain: x / spread(x) * gain, [SQUARE], [ROW]),
    "FusedMatMul": Case(lambda x: x @ x.mT * 0.125, [(2, 4, 4)], (), [ROWS]),
    "BiasGelu": Case(lambda x, bias: F.gelu(x + bias), [SQUARE], [ROW], [ROWS]),
}


@pytest.mark.parametrize("kernel", FUSIONS)
def test_a_right_fusion_still_happens(kernel):
    exported = FUSIONS[kernel].exported()
    FUSIONS[kernel].assert_agrees(exported)
    assert [node.op_type for node in exported.optimized().graph.node] == [kernel]


def test_a_written_out_layer_norm_is_fused_only_after_weights():
    layered = Case(lambda x, weight, *rest: layer_norm(x @ weight, *rest), [SQUARE], [SQUARE, *NORM]).exported()
    assert [node.op_type for node in layered.optimized().graph.node] == ["MatMul", "LayerNormalization"]
    raw = Case(layer_norm, [torch.arange(16.0).view(SQUARE) + 40000], NORM)
    raw.assert_agrees(raw.exported())
