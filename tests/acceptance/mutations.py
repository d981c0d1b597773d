"""Seeded faults in an ONNX model. Each function breaks the model that it is given, and says how, or returns None."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

SWAPS = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Add",
    "Div": "Mul",
    "Relu": "Abs",
    "Sigmoid": "Tanh",
    "Tanh": "Softsign",
    "Erf": "Tanh",
    "Softmax": "LogSoftmax",
    "ReduceMean": "ReduceMax",
    "GlobalAveragePool": "GlobalMaxPool",
    "Sin": "Cos",
    "Greater": "Less",
    "Max": "Min",
}
DROPPED = "Relu Clip Sigmoid Tanh Erf Gelu LeakyRelu HardSigmoid HardSwish Softmax Neg Sqrt Exp Log Add Sub Mul Div "
DROPPED += "BatchNormalization LayerNormalization InstanceNormalization"
SETTINGS = {
    "alpha": lambda x: x * 1.5,
    "beta": lambda x: x / 2,
    "axis": lambda x: x - 1 if x else 1,
    "count_include_pad": lambda x: 1 - x,
    "ceil_mode": lambda x: 1 - x,
    "linear_before_reset": lambda x: 1 - x,
    "perm": lambda x: [*x[:-2], x[-1], x[-2]],
    "pads": lambda x: [x[0] + x[len(x) // 2], *x[1 : len(x) // 2], 0, *x[len(x) // 2 + 1 :]],
    "mode": lambda x: {b"nearest": b"linear", b"linear": b"nearest", b"reflect": b"edge"}.get(x, x),
    "approximate": lambda x: b"none" if x == b"tanh" else b"tanh",
    "coordinate_transformation_mode": lambda x: b"half_pixel" if x == b"align_corners" else b"align_corners",
}


def bodies(graph):
    return [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]


def graphs(graph):
    return [graph, *(inner for body in bodies(graph) for inner in graphs(body))]


def nodes(model):
    """Without those of the checks of inputs, which no valid input can expose."""
    return [node for graph in graphs(model.graph) for node in graph.node if not node.name.startswith("input/")]


def tensors(model):
    constants = [a.t for node in nodes(model) if node.op_type == "Constant" for a in node.attribute if a.HasField("t")]
    return [*(x for graph in graphs(model.graph) for x in graph.initializer), *constants]


def pick(random, items):
    return items[random.integers(len(items))] if items else None


def put(tensor, values):
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def weight_row(model, random, _feed):
    weight = pick(
        random, [x for x in tensors(model) if len(x.dims) > 1 and np.prod(x.dims) > 8 and x.data_type in (1, 2, 3, 10)]
    )
    if weight is None:
        return None
    values = numpy_helper.to_array(weight).copy()
    rows = values.reshape(next(size for size in values.shape if size > 1), -1)
    row = random.integers(len(rows))
    rows[row] = random.choice(values.ravel(), rows.shape[1])
    put(weight, values)
    return f"{weight.name} row {row}"


def attribute(model, random, _feed):
    def other(own):
        return SETTINGS[own.name](helper.get_attribute_value(own))

    found = [(node, own) for node in nodes(model) for own in node.attribute if own.name in SETTINGS]
    node, own = pick(random, [pair for pair in found if other(pair[1]) != helper.get_attribute_value(pair[1])]) or (
        None,
        None,
    )
    if node is None:
        return None
    own.CopyFrom(helper.make_attribute(own.name, other(own)))
    return f"{node.name} {own.name}"


def epsilon(model, random, _feed):
    """A hundred times as large, as 1e-3 for 1e-5."""
    attributes = [own for node in nodes(model) for own in node.attribute if own.name == "epsilon"]
    tiny = [
        x for x in tensors(model) if x.data_type == 1 and np.prod(x.dims) == 1 and 0 < numpy_helper.to_array(x) < 2e-5
    ]
    own = pick(random, attributes or tiny)
    if own is None:
        return None
    if attributes:
        own.f *= 100
    else:
        put(own, numpy_helper.to_array(own) * np.float32(100))
    return own.name or "a constant"


def swapped_operator(model, random, _feed):
    node = pick(random, [node for node in nodes(model) if node.op_type in SWAPS])
    if node is None:
        return None
    node.op_type = SWAPS[node.op_type]
    return f"{node.name} {node.op_type}"


def dropped_node(model, random, _feed):
    node = pick(random, [node for node in nodes(model) if node.op_type in DROPPED.split()])
    if node is None:
        return None
    node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output[:1], node.name))
    return node.name


def one_branch(model, random, _feed):
    branches = [own.g for node in nodes(model) if node.op_type == "If" for own in node.attribute]
    branch = pick(random, [graph for graph in branches if graph.output[0].type.tensor_type.elem_type == 1])
    if branch is None:
        return None
    branch.node.append(helper.make_node("Softsign", [branch.output[0].name], ["mutated"]))
    branch.output[0].name = "mutated"
    return branch.name


def frozen_size(model, random, measure):
    """`measure` gives the value of a node at the example inputs."""
    node = pick(
        random, [node for node in model.graph.node if node.op_type == "Shape" and not node.name.startswith("input/")]
    )
    if node is None:
        return None
    size = numpy_helper.from_array(measure(node.output[0]))
    node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, node.name, value=size))
    return node.name


KINDS = [weight_row, attribute, epsilon, swapped_operator, dropped_node, one_branch, frozen_size]
