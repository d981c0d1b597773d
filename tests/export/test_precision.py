"""Where ONNX Runtime's kernels approximate, drift, trap or are missing, the model still gives PyTorch's numbers."""

import math

import pytest
import support
import torch
import torch.nn.functional as F
from torch import inf, nan
from torch.utils._pytree import tree_leaves

DYNAMIC = torch.export.Dim.DYNAMIC


def assert_digits(function, inputs, rtol=0.0, atol=0.0, others=(), **options):
    """Unlike in `support`, a small result has to be right relative to its own size."""
    exported = support.export(function, inputs, **options)
    assert not exported.warnings
    for arguments in (inputs, *others):
        expected = tree_leaves(function(*arguments))
        torch.testing.assert_close(exported.run(*arguments), expected, rtol=rtol, atol=atol, equal_nan=True)
    return exported


def round_trip(exported):
    archive = exported.path.with_name("again.pt2")
    assert support.command("import", exported.path, "-o", archive).returncode == 0
    return support.convert(archive)


def both_signs(*sizes, dtype=torch.float32):
    return torch.tensor([*sizes, *(-size for size in sizes), nan], dtype=dtype)


FLOAT64_POINTS = both_signs(
    *(0, 1e-300, 1e-9, 1e-4, 0.1, 0.49, 0.5, 0.77, 1 - 1e-9, 1, 1 + 1e-9, math.pi / 2, 2.5, math.pi, 7.7, 19, 40),
    *(709, 12345.678, 3e6, 1e10, 1e200, inf),
    dtype=torch.float64,
)


def test_float64_functions_keep_their_digits():
    names = "cos tan asin acos atan sinh cosh asinh acosh atanh erf log2 log10"
    assert_digits(lambda x: [getattr(x, name)() for name in names.split()], (FLOAT64_POINTS,), rtol=1e-13)


def test_float64_activations_keep_their_digits():
    def activations(x):
        plain = [F.gelu, F.selu, F.hardsigmoid, F.hardswish, F.mish, F.softplus, F.logsigmoid, F.silu]
        with_settings = [F.elu(x, 0.3), F.celu(x, 0.7), F.leaky_relu(x, 0.1), F.softplus(x, 0.3), F.rrelu(x)]
        return [f(x) for f in plain], with_settings, F.gelu(x, approximate="tanh"), x.atan2(x[:, None])

    assert_digits(activations, (FLOAT64_POINTS,), rtol=1e-13, atol=1e-15)


def test_float64_constants_that_are_neutral_in_float32_still_count():
    def program(x):
        x = x.abs()
        near_one, tiny = torch.tensor([1 + 1e-10], dtype=torch.float64), torch.tensor(1e-60, dtype=torch.float64)
        return [y.neg() for y in (x * (1 + 1e-10), x / (1 - 1e-10), near_one * x, x + tiny, x - 1e-60)]

    assert_digits(program, (torch.tensor([0, 3], dtype=torch.float64),), rtol=1e-15)


@pytest.mark.parametrize(
    ("dtype", "twos", "tens"), [(torch.float32, (-149, 128), (-37, 39)), (torch.float64, (-1074, 1024), (-307, 309))]
)
def test_logarithms_of_exact_powers_are_whole(dtype, twos, tens):
    x = torch.tensor([2.0**n for n in range(*twos)], dtype=dtype)
    y = torch.tensor([float(f"1e{n}") for n in range(*tens)], dtype=dtype)
    assert_digits(lambda x, y: (x.log2(), y.log10(), (2 ** torch.arange(40)).log2()), (x, y))


def test_logarithms_beside_exact_powers_fall_on_the_same_side():
    x = torch.arange(1, 70000)
    assert_digits(lambda x: (x.log2().floor(), x.log2().ceil(), x.log10().long(), x.log10().ceil()), (x,))


MAGNIFIERS = {
    "log": lambda x: x.sigmoid().log(),
    "log of the complement": lambda x: (1 - x.sigmoid()).log(),
    "log of a mixture": lambda x: (x.sigmoid() * x.abs())[:, None].expand(-1, 2).sum(1).log(),
    "log of a product": lambda x: (x.sigmoid()[:, None] @ torch.ones(1, 2)).log(),
    "log of a filter": lambda x: F.conv1d(F.leaky_relu(x.sigmoid())[None], torch.ones(1, 1, 3)).log(),
    "divisor": lambda x: x / F.silu(x),
    "dividend": lambda x: x.sigmoid() / x.exp(),
    "shares": lambda x: F.normalize(x.sigmoid()[x < -15], dim=0),
    "root": lambda x: x.sigmoid() ** 0.1,
    "scale": lambda x: x.sigmoid() * 1e9,
    "comparison": lambda x: x.sigmoid() > 0,
    "ranking": lambda x: x.sigmoid()[:40].argsort(descending=True),
    "cross entropy": lambda x: F.binary_cross_entropy(x.sigmoid(), torch.ones_like(x), reduction="none")[:60],
    "branch": lambda x: torch.cond(x.sum() < 1e9, torch.sigmoid, torch.exp, (x,)).log(),
    "squashed action": lambda x: (1 - x.tanh() ** 2 + 1e-6).log(),
    "inverse of tanh": lambda x: x.tanh().acos(),
}


def test_sigmoid_and_tanh_are_exact_where_that_shows():
    def program(x):  # each on numbers of its own, or they would share one node
        return [function(x + i / 64) for i, function in enumerate(MAGNIFIERS.values())]

    assert_digits(program, (torch.arange(-40, 20, 0.5),), rtol=1e-3, atol=1e-6)


def test_everyday_gates_stay_plain():
    def program(x):
        gated = F.silu(x) * x + F.gelu(x, approximate="tanh")
        normed = gated * (gated.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()
        return normed, gated / gated.norm(dim=-1, keepdim=True), (x + 1).sigmoid(), (x + 2).sigmoid() > 0.5

    operators = support.assert_same_answers(program, (torch.randn(3, 8),)).operators
    assert operators.count("Sigmoid") == 3
    assert not {"Exp", "Cast"} & set(operators)


def test_float16_is_rounded_where_that_decides():
    def program(x, y):
        product = (x * y).T
        decisions = [(x + y) == x, (x * 3).floor(), (x / 7 * 7).long(), product.isinf(), product > 33, (x - y) % 3]
        return decisions, (x * 0.001 + 1).argmax(1), (x * x / y).isinf(), (y / 9).sigmoid().log().isinf()

    torch.manual_seed(0)
    exported = assert_digits(
        program, ((torch.randn(40, 50) * 300).half(), torch.randn(40, 50).mul(4).exp().neg().half())
    )
    assert round_trip(exported).operators.count("Neg") == exported.operators.count("Neg")


def test_float16_overflows_and_underflows_as_in_pytorch():
    def program(wide, *halves):  # each line has a tensor of its own, or another's rounding would serve it
        x = iter(halves)
        return [
            wide - wide.half().float(),
            (wide * 2).half() / 1024,
            (wide.half() * next(x)).float(),
            (next(x) * 3).float(),
            (next(x) * 1024) / 1024,
            (next(x) * 1e-4 * 1e-4) * 1e4 * 1e4,
            (next(x) / 512 + 1024) - 1024,
            next(x).square() / 256,
            next(x).pow(2).mean(1).rsqrt(),
            (next(x) / 16).exp() / 4,
            (next(x).abs() * 64).sum(1) / 64,
            (next(x).abs() * 64).cumsum(1) / 64,
            (next(x) * 7).sin(),
        ]

    torch.manual_seed(0)
    inputs = torch.randn(8, 8) * torch.logspace(-9, 6, 8), *(torch.randn(12, 8, 8) * 200).half().unbind()
    exported = assert_digits(program, support.cloned(inputs), rtol=2e-3)
    again = round_trip(exported)  # where the casts of rules have become those of the program
    assert round_trip(again).operators.count("Neg") == again.operators.count("Neg")


def test_float16_is_left_alone_elsewhere():
    def block(x):
        stream = (x + x @ x).float()
        return F.silu((stream * (stream.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).half() * x) @ x

    assert "Neg" not in support.assert_same_answers(block, (torch.randn(4, 4).half(),)).operators
    x = torch.randn(4, 4).half()
    assert "Cast" not in support.assert_same_answers(lambda x: ((x @ x + x) / 2).softmax(1).relu() * x, (x,)).operators


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_long_sums_do_not_drift(is_dynamic):
    def program(x):
        spread = x * torch.tensor([1.0, -1.0])
        sums = x.sum(0), x.mean(0), x.sum(), x.T.mean(1), x.cumsum(0)[-2:], x.nansum(0), (x / 16).half().sum(0)
        return sums, spread.var(), x.logsumexp(0), F.mse_loss(x, spread), (1 + x / 1e5).cumprod(0)[-2:]

    long = torch.full((1_000_000, 2), 0.1)
    sizes = ({0: DYNAMIC},) if is_dynamic else None
    assert_digits(program, (long[:5] if is_dynamic else long,), rtol=1e-5, others=[(long,)], dynamic_shapes=sizes)


@pytest.mark.parametrize("opset", [18, 23])
def test_layers_over_a_million_elements_do_not_drift(opset):
    def layers(x):
        norms = F.layer_norm(x, x.shape[2:]), F.rms_norm(x, x.shape[2:]), F.group_norm(x, 1), F.instance_norm(x)
        return [y[..., 0, :2] for y in (*norms, F.adaptive_avg_pool2d(x, 1))]

    x = torch.tensor([0.1, 0.3]).repeat(1, 1, 1000, 500)
    results = support.export(layers, (x,), "--opset", opset).run(x)
    torch.testing.assert_close(results, [y.float() for y in layers(x.double())], rtol=2e-5, atol=0)


def test_short_sums_stay_in_float32():
    x = torch.randn(2, 3, 112, 112)
    exported = support.assert_same_answers(lambda x: (x.mean((2, 3)), x.sum(1), x.cumsum(1)), (x,))
    assert exported.operators == ["ReduceMean", "ReduceSum", "CumSum"]


def test_factors_after_a_zero_do_not_overflow():
    assert_digits(lambda x: x.cumprod(0), (torch.tensor([2, 0, *[1e30] * 30, inf]),))


def edge_integers(dtype):
    facts = torch.iinfo(dtype)
    return torch.tensor([facts.min, -7, -2, -1, 0, 1, 2, 3, 6, 31, 63, 64, 65, facts.max // 3, facts.max]).to(dtype)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64], ids=str)
def test_integers_wrap_as_in_pytorch(dtype):
    def arithmetic(x):
        y = x.where(x != 0, 5)[:, None]
        return x ** x[:, None], 2**x, 3**x, x**70, x // y, x % y, x // -1, x % -1, x.sum(), y.prod(), x.cumsum(0)

    assert_digits(arithmetic, (edge_integers(dtype),))
    folded = assert_digits(
        lambda x: arithmetic(torch.cat([torch.arange(-1, 70, 5), torch.full((1,), torch.iinfo(dtype).min)]).to(dtype)),
        (torch.ones(1),),
    )
    assert not {"Mul", "Div", "Mod"} & set(folded.operators)


def test_the_lowest_integer_over_minus_one_truncates_too():
    """PyTorch's own process dies of these on x86, so they are compared with the wrapped quotient."""
    x, y = torch.tensor([-(2**63), -7, 7]), torch.tensor([-1, -1, -2])
    exported = support.export(lambda x, y: (x.div(y, rounding_mode="trunc"), x.fmod(y)), (x // 2, y))
    assert [result.tolist() for result in exported.run(x, y)] == [[-(2**63), 7, -3], [0, 0, 1]]


def test_a_product_of_bytes_may_wrap_to_the_lowest_integer_or_to_minus_one():
    def remainders(bytes_, y):
        return (bytes_.int() * 2**24) % y, y % (bytes_.int() * 0x01010101)

    bytes_, y = torch.tensor([128, 255], dtype=torch.uint8), torch.tensor([-1, -(2**31)], dtype=torch.int32)
    results = support.export(remainders, (bytes_, y)).run(bytes_, y)
    assert [result.tolist() for result in results] == [[0, -(2**24)], [-1, 0]]


@pytest.mark.parametrize("function", [torch.floor_divide, torch.remainder, torch.fmod])
def test_an_integer_divisor_of_zero_fails_the_run(function):
    x = torch.tensor([4, 2])
    with pytest.raises(Exception, match="by zero"):
        support.export(function, (x, x + 1)).run(x, x - 2)


def test_prelu_keeps_infinity():
    x = both_signs(0, 2, inf).expand(3, -1).T.contiguous()
    assert_digits(F.prelu, (x, torch.tensor([0.25, 0, -1])))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("operator", [torch.mul, torch.div, torch.floor_divide])
def test_a_float32_of_rank_0_keeps_its_range_beside_a_half_tensor(operator, dtype):
    x = torch.tensor([1e-3, -3e-2] if operator is torch.mul else [6e4, -3e4], dtype=dtype)
    support.assert_same_answers(operator, (x, torch.tensor(1.001e5)), tolerance=0)


def test_a_returned_python_float_keeps_its_digits():
    def run(x):
        return x[0].item() / 3, x.shape[0] / 7, 0.1, x[1].item(), 0.5

    x = torch.tensor([1.0, 0.1, 2.0])
    results = support.export(run, (x,), dynamic_shapes=[{0: torch.export.Dim.AUTO}]).run(x)
    assert [y.item() for y in results] == list(run(x))
    assert [y.dtype for y in results] == [torch.float64] * 3 + [torch.float32] * 2
