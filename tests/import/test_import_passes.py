"""Imported programs in the hands of PyTorch's own tools, and of export."""

import importing
import pytest
import support
import torch
from test_import_loops import SCAN
from test_round_trip import Branching, Counter, Drifting, Mixed, trips
from torch import nn
from torch.export import unflatten
from torch.export.passes import move_to_device_pass
from torch.utils._pytree import tree_leaves

FACTORIES = """g (float[b, 3] x) => (y, first, second, sizes) {
    sizes = Shape(x)
    zero = Constant<value = int64 {0}>()
    one = Constant<value = int64 {1}>()
    table = Constant<value = float[3] {1, 2, 3}>()
    count = Gather(sizes, zero)
    steps = Range(zero, count, one)
    filled = ConstantOfShape<value = float[1] {2}>(sizes)
    picked = Gather(x, steps)
    product = MatMul(picked, weight)
    y = Sum(product, filled, table)
    first, second = Split<axis = 1, num_outputs = 2>(y)
}"""

BRANCH = """g (float[b, 3] x, bool flag) => (y) {
    y = If(flag) <
        then_branch = yes () => (float[] a) { s = Shape(x) ones = ConstantOfShape(s) a = MatMul(ones, weight) },
        else_branch = no () => (float[] c) { table = Constant<value = float[3] {1, 2, 3}>() c = Mul(x, table) }>
}"""

LOOP = """g (float[b, 3] x, int64 n, bool start) => (last, all, numbers) {
    three = Constant<value = int64 {3}>()
    limit = Constant<value = int64 {2}>()
    yes = Constant<value = bool {1}>()
    last, all, numbers = Loop(HEAD, x) <body = step (int64 i, bool go, float[b, 3] y) =>
            (bool on, float[b, 3] z, float[b, 3] seen, int64 number) {
        on = TEST
        z = MatMul(y, weight)
        seen = Identity(z)
        number = Identity(i)
    }>
}"""
LOOPS = {
    f"{head}; {test}": LOOP.replace("HEAD", head).replace("TEST", test)
    for head, test in [
        ("three, yes", "Identity(go)"),
        ("n, yes", "Identity(go)"),
        ("n, start", "Identity(go)"),
        ("three, yes", "Less(i, n)"),
        (", start", "Less(i, limit)"),
    ]
}


def with_weight(text):
    return importing.parse(text, {"weight": torch.randn(3, 3), "onnx::unused/0.1": torch.randn(2)})


def foreign(name):
    x, yes = torch.randn(2, 3), torch.tensor(True)
    if name == "scan":
        return SCAN, [torch.randn(3), torch.randn(3, 4), torch.randn(4, 3)]
    text, feed = {"factories": (FACTORIES, [x]), "branch": (BRANCH, [x, yes])}.get(name) or (
        LOOPS[name],
        [x, torch.tensor(2), yes],
    )
    return with_weight(text), feed


def assert_all_on(device, program):
    """No node of any graph makes a tensor elsewhere."""
    for module in program.graph_module.modules():
        for n in module.graph.nodes:
            if isinstance(n.target, torch._ops.OpOverload) and isinstance(n.meta["val"], torch.Tensor):
                takes_tensor = any("Tensor" in str(argument.type) for argument in n.target._schema.arguments)
                assert takes_tensor or str(n.kwargs["device"]) == device, n.format_node()


@pytest.mark.parametrize("name", ["factories", "branch", "scan", *list(LOOPS)[::2]])
def test_a_model_from_elsewhere_moves_and_unflattens(name):
    model, feed = foreign(name)
    imported = importing.convert(model)
    expected = importing.reference(imported.source)(feed)
    with torch.no_grad():
        support.assert_close(tree_leaves(unflatten(imported.program)(*feed)), expected)
        moved = move_to_device_pass(imported.program, "cpu")
        support.assert_close(tree_leaves(moved.module()(*feed)), expected)
    moved = move_to_device_pass(imported.program, "meta")
    assert_all_on("meta", moved)
    if name in ("factories", "scan"):  # the others need values to choose their course
        results = moved.module()(*(x.to("meta") for x in feed))
        assert [(y.device.type, y.shape) for y in results] == [("meta", y.shape) for y in expected]


class Lagging(nn.Module):
    """Reads a buffer's old value after it has computed the new one."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Buffer(torch.ones(2)), nn.Buffer(torch.zeros(2))

    def forward(self, x):
        new = self.first + x
        y = new * self.first
        self.second.copy_(self.first)
        self.first.copy_(new)
        return y


class Namesake(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.cache, self.calls = kind(torch.randn(4)), nn.Buffer(torch.zeros(1))

    def forward(self, cache):
        return cache.add_(1) * self.cache + self.calls.add_(1)


PROGRAMS = {
    "tied": lambda: (Mixed(), (torch.tensor([1, 5, 2]),)),
    "branching": lambda: (Branching(2, 2), (torch.ones(3, 2), torch.tensor(2))),
    "counter": lambda: (Counter(), (torch.randn(4, 3), torch.randn(4, 3))),
    "lagging": lambda: (Lagging(), (torch.randn(2),)),
    "parameter": lambda: (Drifting(), (torch.ones(1),)),
    "input named like a buffer": lambda: (Namesake(nn.Buffer), (torch.randn(4),)),
    "input named like a parameter": lambda: (Namesake(nn.Parameter), (torch.randn(4),)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_round_trip_moves_and_unflattens(name):
    module, inputs = PROGRAMS[name]()
    archive = support.save(module, inputs)
    original = torch.export.load(archive).module()
    *_, imported = trips(archive)
    modules = [unflatten(imported.program), move_to_device_pass(imported.program, "cpu").module()]
    for _ in range(2):
        expected = support.cloned(inputs)
        with torch.no_grad():
            expected = original(*expected), expected, original.state_dict()
            for module in modules:
                given = support.cloned(inputs)
                torch.testing.assert_close((module(*given), given, module.state_dict()), expected, equal_nan=True)
    assert_all_on("meta", move_to_device_pass(imported.program, "meta"))


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_with_stacked_states_exports_again(name):
    imported = importing.convert(with_weight(LOOPS[name]))
    again = support.convert(imported.path).path
    twice = importing.convert(again)
    for b, n, start in [(2, 4, True), (1, 1, True), (3, 0, True), (2, 2, False)]:
        feed = [torch.randn(b, 3), torch.tensor(n), torch.tensor(start)]
        support.assert_close(importing.reference(again)(feed), imported.run(*feed))
        support.assert_close(twice.run(*feed), imported.run(*feed))
