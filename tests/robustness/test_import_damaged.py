"""Damaged and hostile models get a clear error in bounded time. `support.command` fails on any crash."""

import json
import random
import resource
from pathlib import Path

import onnx
import pytest
import support
import torch
from importing import convert, failure, graph, model, node, parse, proto, saved, value
from onnx import helper
from support import INVALID
from test_import_reading import FUNCTIONS
from test_import_state import network
from test_round_trip import Counter, Counting

EXTREMES = [-(2**63), -(2**31) - 1, -65, -2, -1, 0, 1, 2, 3, 64, 65, 2**31, 2**32 + 1, 2**62, 2**63 - 1]
some_or_many = pytest.mark.parametrize("rounds", [40, pytest.param(600, marks=pytest.mark.full)])


def survive(data):
    Path("case.onnx").write_bytes(data)
    Path("case.pt2").unlink(missing_ok=True)
    done = support.command("import", "case.onnx", "-o", "case.pt2")
    assert done.returncode in (0, support.UNSUPPORTED, INVALID), done.stderr
    assert Path("case.pt2").exists() == (done.returncode == 0)


def exported():
    return support.export(Counting(), (torch.tensor(4), torch.tensor([1, 2]), torch.tensor([1, 0, 1]))).model


@some_or_many
def test_changed_bytes(rounds):
    choices, originals = random.Random(1), [x.SerializeToString() for x in (network(), parse(FUNCTIONS), exported())]
    for _ in range(rounds):
        data = bytearray(choices.choice(originals))
        for _ in range(choices.choice([1, 1, 2, 4])):
            place = choices.randrange(len(data))
            data[place] = choices.choice([0, 1, 0x7F, 0xFF, data[place] ^ 1 << choices.randrange(8)])
        survive(data)


def spoil(whole, choices):
    """Changes one thing, and keeps the encoding sound."""
    victim, other = choices.choice(whole.graph.node), choices.choice(whole.graph.node)
    numbers = [choices.choice(EXTREMES) for _ in range(choices.choice([0, 1, 1, 2, 4, 8]))]
    tensors = [*whole.graph.initializer, *(a.t for n in whole.graph.node for a in n.attribute if a.HasField("t"))]
    integers = [tensor for tensor in tensors if tensor.data_type == onnx.TensorProto.INT64]
    sizes = [size for port in whole.graph.input for size in port.type.tensor_type.shape.dim]
    kind = choices.randrange(6)
    if kind == 0 and integers:
        tensor = choices.choice(integers)
        like = support.to_tensor(tensor)
        same_shape = torch.tensor([choices.choice(EXTREMES) for _ in range(like.numel())], dtype=like.dtype)
        tensor.CopyFrom(proto(tensor.name, same_shape.view(like.shape)))
    elif kind == 1 and victim.input:
        victim.input[choices.randrange(len(victim.input))] = choices.choice(["", *other.input])
    elif kind == 2 and sizes:
        choices.choice(sizes).dim_value = choices.choice(EXTREMES)
    elif kind == 3:
        victim.op_type = other.op_type
    elif names := list(onnx.defs.get_schema(victim.op_type, 18).attributes if not victim.domain else ()):
        attribute = onnx.AttributeProto(name=choices.choice(names))
        if len(numbers) == 1:
            attribute.i = numbers[0]
        else:
            attribute.ints.extend(numbers)
        victim.attribute.insert(0, attribute)


@some_or_many
def test_hostile_attributes_and_settings(rounds):
    choices, originals = random.Random(2), [network(), network(), exported()]
    for _ in range(rounds):
        whole = onnx.ModelProto()
        whole.CopyFrom(choices.choice(originals))
        spoil(whole, choices)
        survive(whole.SerializeToString())


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


@some_or_many
def test_hostile_metadata(rounds):
    free = {0: torch.export.Dim.DYNAMIC}
    originals = [exported(), support.export(Counter(), [torch.ones(4, 3)] * 2, dynamic_shapes=(free, free)).model]
    choices, texts = random.Random(3), [whole.metadata_props[0].value for whole in originals]
    for _ in range(rounds):
        whole, text = choices.choice(list(zip(originals, texts, strict=True)))
        notes = json.loads(text)
        leaves = [(tree, key) for tree, key in places(notes) if not isinstance(tree[key], (dict, list))]
        for tree, key in choices.sample(leaves, 3):
            alike = [other[name] for other, name in leaves if type(other[name]) is type(tree[key])]
            odd = ["u0", "-1*u1", "s1//0", "2**u0", "", "L['"] if isinstance(tree[key], str) else [None, *EXTREMES]
            tree[key] = choices.choice(choices.choice([alike, odd]))
        whole.metadata_props[0].value = json.dumps(notes)
        survive(whole.SerializeToString())


def with_functions(bodies, **attributes):
    """The model calls f0. Each body maps x to y, and may call `local.fN`."""
    whole = model([node("f0", "x", "y", domain="local", **attributes)], [value("x", [1])], ["y"])
    for index, nodes in enumerate(bodies):
        whole.functions.append(helper.make_function("local", f"f{index}", ["x"], ["y"], nodes, whole.opset_import))
    return whole


def doubling(levels):
    calls = [("x", "t"), ("t", "y")]
    return [[node(f"f{level + 1}", *ends, domain="local") for ends in calls] for level in range(levels)]


def test_functions_that_expand_to_too_many_bytes():
    for wide in (node("Neg", "x", "y", name="n" * 2**20), node("Neg", "x", "y", text="n" * 2**20)):
        assert "functions expanded" in failure(INVALID, with_functions([*doubling(16), [wide]]))


def test_a_graph_that_doubles_as_it_is_passed_on():
    choice = node("If", "x", "y")
    for name in ("then_branch", "else_branch"):
        choice.attribute.add(name=name, ref_attr_name="body", type=onnx.AttributeProto.GRAPH)
    bodies = [[node(f"f{level + 1}", "x", "y", domain="local", body=graph([choice], [], ["y"]))] for level in range(50)]
    whole = with_functions([*bodies, [choice]], body=graph([node("Neg", "x", "y")], [], ["y"]))
    assert "functions expanded" in failure(INVALID, whole)


def chain(count):
    nodes = [node("Neg", f"v{i}", f"v{i + 1}") for i in reversed(range(count))]
    return model(nodes, [value("v0", ["n"])], [f"v{count}"])


def views(count):
    nodes = [node("Transpose", f"v{i}", f"v{i + 1}") for i in range(count)]
    return model(nodes, [value("v0", [2, 3])], [f"v{i + 1}" for i in range(count)])


def namesakes(count):
    """The legal forms of all these names are equal."""
    names = ["".join(chr(0x2200 + digit) for digit in divmod(i, 512)) for i in range(count // 2)]
    inputs = [value(f"i{name}", [name]) for name in names]
    return model([node("Sum", names, "y")], inputs, ["y"], dict.fromkeys(names, torch.ones(1)))


def seconds(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    convert(path)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


@pytest.mark.full
@pytest.mark.parametrize("make", [chain, views, namesakes])
def test_cost_is_linear(make):
    assert seconds(saved(make(100_000))) < 25 * seconds(saved(make(10_000))) + 0.5
