"""Special functions, losses, statistics and linear algebra give PyTorch's answers in ONNX Runtime."""

import mpmath
import numerical_families
import pytest
import support
import torch
import torch.nn.functional as F
from differential import TOLERANCES, Family, Trial

FAMILIES = {name.lower(): family for name, family in vars(numerical_families).items() if isinstance(family, Family)}
WITH_SIZES = [name for name, family in FAMILIES.items() if len(family.sizes) > 1]


def assert_identical(function, *inputs):
    def leaves(*inputs):
        return torch.utils._pytree.tree_leaves(function(*inputs))

    ours = support.export(leaves, inputs).run(*inputs)
    torch.testing.assert_close(ours, leaves(*inputs), rtol=0, atol=0, equal_nan=True)


def own_dtype(name):
    """In float32, PyTorch's own rounding errors would hide ours."""
    return torch.float64 if name in ("functions", "matrix_factors") else torch.float32


@pytest.mark.parametrize("name", FAMILIES)
def test_static_sizes(name):
    Trial(FAMILIES[name], own_dtype(name)).check()


@pytest.mark.full
@pytest.mark.parametrize("name", WITH_SIZES)
def test_dynamic_sizes(name):
    Trial(FAMILIES[name], own_dtype(name), is_dynamic=True).check()


@pytest.mark.parametrize("name", ["polynomials", "losses", "statistics"])
def test_float64_keeps_its_digits(name):
    Trial(FAMILIES[name], torch.float64, tolerances=TOLERANCES | {torch.float64: 1e-12}).check()


def test_special_functions_of_float64_keep_their_digits():
    """PyTorch's own have only 5 to 10 for several of these, so mpmath is the judge."""
    truths = {
        torch.special.bessel_j0: mpmath.j0,
        torch.special.bessel_y1: lambda x: mpmath.bessely(1, x),
        torch.special.i1: lambda x: mpmath.besseli(1, x),
        torch.special.scaled_modified_bessel_k0: lambda x: mpmath.besselk(0, x) * mpmath.exp(x),
        lambda x: torch.special.airy_ai(-x): lambda x: mpmath.airyai(-x),
        lambda x: (-x).polygamma(1): lambda x: mpmath.psi(1, -x),
        lambda x: (-x).polygamma(2): lambda x: mpmath.psi(2, -x),
        lambda x: (x / 64).erfinv(): lambda x: mpmath.erfinv(x / 64),
        lambda x: x.igamma(x / 2): lambda x: mpmath.gammainc(x, 0, x / 2, regularized=True),
    }
    x = torch.tensor([1e-9, 0.0066, 0.19, 0.2, 1.3, 5.1, 7.3, 19.9, 20.1, 47.3], dtype=torch.float64)
    with mpmath.workdps(40):
        expected = [x.new_tensor([float(truth(mpmath.mpf(at))) for at in x.tolist()]) for truth in truths.values()]
    ours = support.export(lambda x: [function(x) for function in truths], (x,)).run(x)
    torch.testing.assert_close(ours, expected, rtol=3e-12, atol=0)


def test_poles_of_float64_are_as_in_pytorch():
    x = torch.tensor([-1.7e308, -3, -1, 0], dtype=torch.float64)
    support.assert_same_answers(lambda x: (x.lgamma(), x[1:].polygamma(1)), (x,), tolerance=1e-12)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_digits_are_exact(dtype):
    facts = torch.finfo(dtype)
    sizes = [0, facts.tiny * facts.eps, facts.tiny, 0.3, 1 - facts.eps / 2, 1, 1.5, 4, facts.max, torch.inf]
    x = torch.tensor([*sizes, *(-size for size in sizes), torch.nan], dtype=dtype)
    assert_identical(lambda x: (x.frexp(), x.nextafter(x[:, None])), x)


def test_half_floats_round_where_that_decides():
    torch.manual_seed(0)
    x, phases = (torch.randn(1, 8, 15, 15) * 9).half(), torch.rand(1, 8, 2).half()
    assert_identical(
        lambda x, phases: (
            x.histc(37),
            x.histc(50, -3.3, 7.1),
            F.fractional_max_pool2d(x, 2, (11, 7), return_indices=True, _random_samples=phases),
            F.soft_margin_loss(x, x.mT, reduction="none").isinf(),
        ),
        x,
        phases,
    )


def test_common_divisors():
    x = torch.tensor([0, 1, -12, 18, 7540113804746346429, 4660046610375530309])
    assert_identical(lambda x: (x.gcd(x[:, None]), x[:4].lcm(x[:4, None])), x)


@pytest.mark.parametrize("length", [2, 5, 11, 16])
def test_ties_in_short_rows_go_as_in_pytorch(length):
    torch.manual_seed(0)
    middle = (length + 1) // 2
    assert_identical(
        lambda x: (x.topk(middle), x.topk(length, largest=False), x.topk(middle, sorted=False), x.kthvalue(middle)),
        torch.randint(4, (200, length)),
    )


def test_infinity_sorts_after_the_largest_number():
    x = torch.tensor([[torch.inf, torch.finfo().max, 0], [torch.nan, torch.inf, 1]])
    assert_identical(lambda x: (x.sort(), x.sort(descending=True)), x)


def test_random_numbers_have_their_distributions():
    def moments(x):
        weights = torch.tensor([1.0, 0, 3, 6])
        draws = [
            x.clone().exponential_(2),
            x.clone().geometric_(0.6),
            x.clone().log_normal_(0.1, 0.3),
            x.clone().cauchy_(1, 2).atan(),
            torch.normal(x, x / 2),
            F.rrelu(-x, training=True),
            F.alpha_dropout(x, 0.3, training=True),
            torch.multinomial(weights, len(x), True).float(),
            torch.multinomial(weights.expand(len(x), 4), 2)[:, 1].float(),
            torch.randperm(len(x))[::2] / len(x),
        ]
        return [torch.std_mean(draw) for draw in draws]

    torch.manual_seed(0)
    support.assert_same_answers(moments, (torch.ones(40000),), tolerance=0.05)
