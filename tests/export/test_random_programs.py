"""Seeded random programs of views, writes, broadcasting and mixed dtypes give PyTorch's answers at any size.

Every element stays a small integer, so each dtype computes exactly, and the answers must be equal.
"""

import itertools
import random
import warnings

import pytest
import support
import torch
from torch.export import Dim

SIZES = ({"n": 7, "m": 9}, {"n": 12, "m": 8})
SHAPES = ("n m", "m", "n 1", "2 n m", "n n", "3 4", "m 2", "")
DTYPES = "float32 float32 float64 float16 int64 int32 int8 bool complex64"
LARGEST = 100

# x, y and z are tensors of the program, a and b axes, i an index, k a number and t a dtype.
VIEWS = """
    {x}[{i}] | {x}[..., {i}] | {x}[1:] | {x}[..., :-1] | {x}[..., 1::2] | {x}[:, -2:] | {x}[None] | {x}[..., None]
    {x}.transpose({a}, {b}) | {x}.movedim({a}, {b}) | {x}.diagonal({i}, {a}, {b}) | {x}.narrow({a}, 1, 2)
    {x}.view(-1) | {x}.reshape(-1) | {x}.flatten(-2) | {x}.squeeze({a}) | {x}.view_as({y}) | {x}.expand_as({y})
    {x}.split([1, {x}.size({a}) - 1], {a})[1] | {x}[:2].unbind()[1] | {x}.unfold({a}, 2, 3) | {x}.detach()
    {x}.contiguous() | {x}.to({t}) | {x}.real | {x}.imag | {x}.conj() | {x}.mT | torch.view_as_real({x})
"""
FORMULAS = """
    {x} + {y} | {x} * {y} | torch.sub({x}, {y}, alpha=2) | {x} * {k} | {k} - {x} | {x} + {x}.size({a}) | -{x}
    {x} > {y} | {x} == {k} | torch.maximum({x}, {y}) | torch.where({z} != 0, {x}, {y}) | {x} // 2 | {x} % 3
    {x}.sum({a}) | {x}.amax({a}, keepdim=True) | {x}.cumsum({a}) | torch.cat([{x}, {y}], {a}) | {x}.clone()
    {x}.flip({a}) | {x}.roll({i}, {a}) | {x}.new_ones({y}.shape) | {x}[[1, 0, 1]] | {x} & {y}
"""
# w is another tensor, or its copy if it shares memory with x: PyTorch leaves such a write undefined.
WRITES = """
    {x}.add_({w}) | {x}.sub_({k}) | {x}.mul_({w}) | {x}.copy_({w}) | {x}.fill_({k}) | {x}.zero_() | {x}.neg_()
    {x}.clamp_(-1, 2) | {x}.masked_fill_({w} > 0, {k}) | {x}.tril_() | {x}.logical_xor_({w}) | {x}.cumsum_({a})
    {x}[{i}] = {w} | {x}[..., 1:] = {k} | {x}[::2] += 1 | {x}[..., [1, 0]] = {k} | {x}[{i}] *= {k}
    {x}[torch.atleast_1d({w}) > 0] = {k}
    {x}.index_fill_({a}, torch.tensor([0]), {k}) | {x}.index_add_(0, torch.tensor([1, 1]), {w}[:2])
"""


def make_input(shape, dtype, sizes):
    lengths = [sizes.get(size) or int(size) for size in shape.split()]
    x = torch.randint(-3, 4, lengths).to(dtype)
    return x + 1j * torch.randint(-3, 4, lengths) if dtype.is_complex else x


def run(statements, inputs):
    """Returns every tensor that has a name."""
    names = {f"v{index}": x for index, x in enumerate(inputs)}
    exec("\n".join(statements), {"torch": torch}, names)
    return list(names.values())


def memory(x):
    return x.untyped_storage().data_ptr()


def overlaps(x):
    return any(stride == 0 and size > 1 for size, stride in zip(x.shape, x.stride(), strict=True))


def outline(tensors):
    """What tracing takes for granted: which sizes are 0 or 1, which tensors are contiguous, and which share memory."""
    places = [memory(x) for x in tensors]
    return [([min(size, 2) for size in x.shape], x.is_contiguous(), places.index(memory(x))) for x in tensors]


class Program:
    def __init__(self, chance, length):
        self.shapes = [chance.choice(SHAPES[:4]), *chance.choices(SHAPES, k=2)]
        dtypes = [getattr(torch, name) for name in chance.choices(DTYPES.split(), k=len(self.shapes))]
        self.inputs = [[make_input(*form, sizes) for form in zip(self.shapes, dtypes, strict=True)] for sizes in SIZES]
        self.statements = []
        self.title = f"# {list(zip(self.shapes, dtypes, strict=True))}"
        while len(self.statements) < length:
            kind = chance.choice((VIEWS, VIEWS, FORMULAS, WRITES, WRITES))
            tensors = run(self.statements, support.cloned(self.inputs[0]))
            proposals = (self.propose(chance, kind, tensors) for _ in range(20))
            self.statements += itertools.islice(filter(self.is_sound, proposals), 1)

    @staticmethod
    def propose(chance, kind, tensors):
        x, y, z = chance.choices(range(len(tensors)), weights=range(1, len(tensors) + 1), k=3)
        if kind is WRITES and overlaps(tensors[x]):
            return None
        statement = chance.choice(kind.strip().replace("\n", "|").split("|")).strip()
        statement = statement if kind is WRITES else f"v{len(tensors)} = {statement}"
        return statement.format(
            x=f"v{x}",
            y=f"v{y}",
            z=f"v{z}",
            w=f"v{y}.clone()" if memory(tensors[x]) == memory(tensors[y]) else f"v{y}",
            a=chance.randint(-2, 1),
            b=chance.randint(-2, 1),
            i=chance.randint(-2, 2),
            k=chance.choice((-2, 0, 3, 2.0, True)),
            t=f"torch.{chance.choice(DTYPES.split())}",
        )

    def is_sound(self, statement):
        if not statement:
            return False
        try:
            first, second = (run([*self.statements, statement], support.cloned(inputs)) for inputs in self.inputs)
        except (RuntimeError, IndexError, TypeError, ValueError):
            return False
        is_small = all(x.numel() and x.to(torch.complex128).abs().max() <= LARGEST for x in first + second)
        return is_small and outline(first) == outline(second)

    def dynamic_shapes(self):
        return [{i: Dim.DYNAMIC for i, size in enumerate(shape.split()) if size.isalpha()} for shape in self.shapes]

    def __str__(self):
        return "\n".join([self.title, *self.statements])


def check(programs, is_dynamic, core_aten):
    """Tracing has a high fixed cost, so the programs share one module."""

    def run_all(*inputs):
        return [run(program.statements, own) for program, own in zip(programs, inputs, strict=True)]

    shapes = [program.dynamic_shapes() for program in programs] if is_dynamic else None
    exported = support.export(run_all, [p.inputs[0] for p in programs], dynamic_shapes=shapes, core_aten=core_aten)
    for case in range(len(SIZES) if is_dynamic else 1):
        inputs = [program.inputs[case] for program in programs]
        results = iter(exported.run(*inputs))
        written = support.cloned(inputs)
        for program, tensors in zip(programs, run_all(*written), strict=True):
            for index, expected in enumerate(map(support.as_pairs, tensors)):
                actual = next(results)
                assert actual.dtype == expected.dtype and actual.equal(expected), (
                    f"v{index} at {SIZES[case]}\n{program}"
                )
        updated = [output["updates_input"] for output in exported.metadata["outputs"] if "updates_input" in output]
        new_values = dict(zip(updated, results, strict=True))
        for index, (before, after) in enumerate(zip(itertools.chain(*inputs), itertools.chain(*written), strict=True)):
            assert new_values.get(index, support.as_pairs(before)).equal(support.as_pairs(after))


def make_programs(seed, count):
    torch.manual_seed(seed)
    chance = random.Random(seed)
    with warnings.catch_warnings(action="ignore"):
        return [Program(chance, length=10) for _ in range(count)]


def seeds(first, count):
    return [first, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(first + 1, first + count))]


@pytest.mark.parametrize("seed", seeds(0, 8))
def test_static_sizes(seed):
    check(make_programs(seed, 20), is_dynamic=False, core_aten=False)


@pytest.mark.parametrize("seed", seeds(100, 8))
def test_dynamic_sizes(seed):
    check(make_programs(seed, 6), is_dynamic=True, core_aten=False)


@pytest.mark.full
@pytest.mark.parametrize("seed", [200, 202, 203])  # with 201, decomposing freezes the sizes of an input
def test_core_aten(seed):
    check(make_programs(seed, 3 if seed % 2 else 10), is_dynamic=seed % 2, core_aten=True)
