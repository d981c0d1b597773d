"""Random chains of views, with writes at any point, against PyTorch at the traced sizes and where a size is 1."""

import math
import os
import random

import pytest
import support
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

SEEDS = range(400 if os.environ.get("PT2BRIDGE_FULL") else 12)
TRACED, OTHERS = (3, 4, 2, 5), [(1, 4, 2, 5), (3, 4, 2, 1), (1, 4, 2, 1), (6, 4, 2, 7)]
# {a} and {b} are two axes of `t`, {order} is a permutation of all.
VIEWS = """
t.transpose({a}, {b})
t.permute({order})
t.movedim({a}, {b})
t.select({a}, 0)
t.select({a}, -1)
t.narrow({a}, 0, 1)
t.unsqueeze({a})
t.unsqueeze({a}).expand(*t.shape[:{a}], 2, *t.shape[{a}:])
torch.broadcast_tensors(t, t.new_ones(3, *t.shape))[0]
t.reshape(-1)
t.reshape(t.shape[0], -1)
t.reshape(-1, t.shape[-1])
t.flatten(min({a}, {b}), max({a}, {b}))
t.ravel()
t.contiguous()
t.contiguous(memory_format=torch.channels_last)
t.to(memory_format=torch.channels_last)
t.to(memory_format=torch.contiguous_format)
t.to(t.dtype)
t.conj_physical()
t.clone()
t * 2
""".strip().splitlines()
# These are for an axis {a} of a fixed size, since they would put guards on a dynamic one.
FIXED_VIEWS = """
t[(slice(None),) * {a} + (slice(1, None),)]
t[(slice(None),) * {a} + (slice(None, 2),)]
t[(slice(None),) * {a} + (slice(None, None, 2),)]
t.unfold({a}, 2, 1)
t.unfold({a}, 2, 2)
t.chunk(2, {a})[1]
t.unbind({a})[1]
t.unflatten({a}, (2, -1))
t.as_strided((2, 2), (t.stride({a}), 0))
""".strip().splitlines()
WRITES = ["t.add_(1)", "t.mul_(3)", "t.copy_(t * t % 7)", "t.masked_fill_(t % 2 == 0, 9)"]
FILLS = ["t.fill_(5)", "t.zero_()"]


def numbered(shape):
    return torch.arange(math.prod(shape), dtype=torch.float32).reshape(shape)


def overlaps(t):
    places = torch.arange(t.untyped_storage().nbytes() // t.itemsize).as_strided(t.shape, t.stride())
    return len(places.unique()) < t.numel()


def run(steps, x):
    """Each step names an earlier tensor, and adds its result to them."""
    tensors = [x + 1]
    for index, code in steps:
        tensors.append(eval(code, {"torch": torch, "t": tensors[index]}))
    return tensors


def random_step(generator, steps):
    """None if PyTorch rejects it, or leaves its result open."""
    tensors, larger = run(steps, numbered(TRACED)), run(steps, numbered(OTHERS[-1]))
    index = max(generator.randrange(len(tensors)), generator.randrange(len(tensors)))
    t = tensors[index]
    if generator.random() < 0.3:
        return index, generator.choice(FILLS if overlaps(t) else WRITES + FILLS[:1])
    if not 0 < t.dim() < 6:
        return None
    a, b = generator.randrange(t.dim()), generator.randrange(t.dim())
    choices = VIEWS + (FIXED_VIEWS * 2 if t.shape[a] == larger[index].shape[a] > 1 else [])
    step = index, generator.choice(choices).format(a=a, b=b, order=generator.sample(range(t.dim()), t.dim()))
    try:
        run([*steps, step], numbered(TRACED))
    except RuntimeError:
        return None
    return step


def random_steps(seed):
    generator, steps = random.Random(seed), []
    while len(steps) < 14:
        steps += filter(None, [random_step(generator, steps)])
    return steps


@pytest.mark.parametrize("seed", SEEDS)
def test_writes_through_random_views(seed):
    steps = random_steps(seed)
    rows = {0: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}
    archive = support.save(lambda x: [t + 0 for t in run(steps, x)], (numbered(TRACED),), dynamic_shapes=(rows,))
    exported, graph = support.convert(archive), torch.export.load(archive).graph_module
    support.assert_close(exported.run(numbered(TRACED)), run(steps, numbered(TRACED)), 0)
    for x in map(numbered, OTHERS):
        try:
            actual = exported.run(x)
        except (Fail, InvalidArgument, RuntimeError):
            # Only strides that change with the sizes, or a guard of PyTorch's own, excuse that.
            assert 1 in x.shape or torch.export.load(archive)._guards_code, steps
            continue
        support.assert_close(actual, graph(x), 0)
