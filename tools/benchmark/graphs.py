"""ONNX models of any number of nodes, in the forms that could make a cost grow faster than the graph."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4
Node = onnx.NodeProto


def rows(name: str, size: str = "batch") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [size, WIDTH])


def node(kind: str, inputs: str, output: str) -> Node:
    return helper.make_node(kind, inputs.split(), [output])


def numbers(name: str, values: list[int]) -> Node:
    return helper.make_node("Constant", [], [name], value_ints=values)


def layers(count: int) -> onnx.GraphProto:
    """A deep chain, with a weight for every four nodes."""
    nodes: list[Node] = []
    weights = np.random.default_rng(0).normal(size=(count // 4, WIDTH, WIDTH)).astype(np.float32) / 4
    for i in range(count // 4):
        nodes += [
            node("MatMul", f"x{i} layers.{i}.weight", f"product{i}"),
            node("Add", f"product{i} x0", f"sum{i}"),
            node("Sigmoid", f"sum{i}", f"gate{i}"),
            node("Mul", f"gate{i} x0", f"x{i + 1}"),
        ]
    state = [numpy_helper.from_array(weight, f"layers.{i}.weight") for i, weight in enumerate(weights)]
    return helper.make_graph(nodes, "layers", [rows("x0")], [rows(f"x{count // 4}")], state)


def shapes(count: int) -> onnx.GraphProto:
    """A chain that computes with a dynamic size at every step."""
    nodes = [numbers("first", [0]), numbers("rest", [2, WIDTH // 2])]
    for i in range(count // 6):
        nodes += [
            node("Shape", f"x{i}", f"shape{i}"),
            node("Gather", f"shape{i} first", f"batch{i}"),
            helper.make_node("Concat", [f"batch{i}", "rest"], [f"split{i}"], axis=0),
            node("Reshape", f"x{i} split{i}", f"parts{i}"),
            node("Softmax", f"parts{i}", f"shares{i}"),
            node("Reshape", f"shares{i} shape{i}", f"x{i + 1}"),
        ]
    return helper.make_graph(nodes, "shapes", [rows("x0")], [rows(f"x{count // 6}")])


def wide(count: int) -> onnx.GraphProto:
    """Many inputs and outputs, and one node that reads them all."""
    names = [f"y{i}" for i in range(count // 2)]
    nodes = [step for name in names for step in (node("Abs", f"in_{name}", f"a{name}"), node("Neg", f"a{name}", name))]
    nodes.append(helper.make_node("Concat", names, ["all"], axis=1))
    joined = helper.make_tensor_value_info("all", TensorProto.FLOAT, ["batch", WIDTH * len(names)])
    return helper.make_graph(nodes, "wide", [rows(f"in_{name}") for name in names], [joined, *map(rows, names)])


def sizes(count: int) -> onnx.GraphProto:
    """Many inputs, each with a dynamic size of its own."""
    each = range(count // 2)
    nodes = [step for i in each for step in (node("Abs", f"x{i}", f"a{i}"), node("Neg", f"a{i}", f"y{i}"))]
    inputs, outputs = ([rows(f"{port}{i}", f"n{i}") for i in each] for port in "xy")
    return helper.make_graph(nodes, "sizes", inputs, outputs)


def branches(count: int) -> onnx.GraphProto:
    """A chain of small subgraphs."""
    nodes = []
    for i in range(count // 3):
        then, otherwise = (
            helper.make_graph([node(kind, f"x{i}", f"{kind}{i}")], kind, [], [rows(f"{kind}{i}")])
            for kind in ("Sin", "Cos")
        )
        nodes.append(helper.make_node("If", ["choice"], [f"x{i + 1}"], then_branch=then, else_branch=otherwise))
    choice = helper.make_tensor_value_info("choice", TensorProto.BOOL, [])
    return helper.make_graph(nodes, "branches", [rows("x0"), choice], [rows(f"x{count // 3}")])


def joined(count: int) -> onnx.GraphProto:
    """One node that adds up the dynamic sizes of many inputs, and one that shows them to be equal."""
    names = [f"x{i}" for i in range(count)]
    nodes = [helper.make_node("Concat", names, ["all"], axis=0), helper.make_node("Sum", names, ["sum"])]
    return helper.make_graph(nodes, "joined", list(map(rows, names)), [rows("all", "total"), rows("sum")])


def sequences(count: int) -> onnx.GraphProto:
    """A sequence that grows at its end, at its front and inside, and is read and shortened on the way."""
    nodes = [helper.make_node("Constant", [], [name], value_int=at) for name, at in (("front", 0), ("inside", -2))]
    nodes.append(node("SequenceConstruct", "x", "s0"))
    for i in range(count // 6):
        nodes += [
            node("SequenceAt", f"s{i} front", f"first{i}"),
            node("Neg", f"first{i}", f"item{i}"),
            node("SequenceInsert", f"s{i} item{i}", f"a{i}"),
            node("SequenceInsert", f"a{i} item{i} front", f"b{i}"),
            node("SequenceInsert", f"b{i} x inside", f"c{i}"),
            node("SequenceErase", f"c{i} inside", f"s{i + 1}"),
        ]
    nodes.append(helper.make_node("ConcatFromSequence", [f"s{count // 6}"], ["all"], axis=0))
    return helper.make_graph(nodes, "sequences", [rows("x")], [rows("all", "total")])


FORMS: dict[str, Callable[[int], onnx.GraphProto]] = {
    form.__name__: form for form in (layers, shapes, wide, sizes, branches, joined, sequences)
}


def model(form: str, count: int) -> onnx.ModelProto:
    return helper.make_model(FORMS[form](count), opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
