"""Plants faults in exported models. verify must catch each that changes the result, and name its node."""

import copy
import itertools
from pathlib import Path

import importing
import numpy as np
import onnx
import pytest
import support
import torch
from torch import nn
from verifying import verify

OTHER_OPERATORS = {
    "Add": ["Sub", "Mul"],
    "Sub": ["Add"],
    "Mul": ["Add", "Max"],
    "Div": ["Mul"],
    "Relu": ["Abs", "Identity"],
    "Sigmoid": ["Tanh"],
    "Tanh": ["Sin", "Softsign"],
    "Erf": ["Tanh"],
    "LeakyRelu": ["Elu"],
    "Softmax": ["LogSoftmax"],
    "ReduceMean": ["ReduceMax", "ReduceSum"],
    "GlobalAveragePool": ["GlobalMaxPool"],
}
OTHER_SETTINGS = {
    "epsilon": lambda value: [0.1],
    "alpha": lambda value: [value * 2],
    "axis": lambda value: [0, 1],
    "transB": lambda value: [0],
    "count_include_pad": lambda value: [1 - value],
    "perm": lambda value: [[*value[:-2], value[-1], value[-2]]],
    "pads": lambda value: [[2 * value[0], value[1], 0, value[3]], [0] * 4],
    "strides": lambda value: [[size + 1 for size in value]],
}


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.left = nn.Sequential(nn.Conv2d(6, 6, 3, padding=1), nn.LeakyReLU(0.2), nn.AvgPool2d(3, 1, 1))
        self.right = nn.Sequential(nn.Conv2d(6, 6, 1), nn.GroupNorm(2, 6), nn.SiLU())
        self.classes, self.boxes = nn.Linear(12, 12), nn.Linear(12, 12)

    def forward(self, image, background):
        x = self.stem(image - background)
        x = torch.cat([self.left(x) + x, self.right(x)], 1).mean((2, 3))
        return self.classes(x).softmax(-1), self.boxes(x).tanh() / image.shape[0]


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(11, 8), nn.LayerNorm(8)
        self.query, self.key, self.value = (nn.Linear(8, 8) for _ in range(3))
        self.feed = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

    def forward(self, ids, mask):
        x = self.norm(self.table(ids))
        heads = (part(x).reshape(*ids.shape, 2, 4).transpose(1, 2) for part in (self.query, self.key, self.value))
        mixed = nn.functional.scaled_dot_product_attention(*heads, mask.bool()[:, None, None])
        x = x + mixed.transpose(1, 2).reshape(x.shape)
        return x - self.feed(x).sigmoid()


def vision_inputs(batch):
    return torch.randn(batch, 3, 8, 8), torch.randn(batch, 3, 8, 8)


def text_inputs(batch):
    return torch.randint(11, (batch, 3 * batch)), (torch.arange(3 * batch) % 3 < 2).long().repeat(batch, 1)


def node_faults(node):
    """Changed copies of a node."""
    for operator in OTHER_OPERATORS.get(node.op_type, []):
        changed = copy.deepcopy(node)
        changed.op_type = operator
        yield operator, changed
    for index, attribute in enumerate(node.attribute):
        for value in OTHER_SETTINGS.get(attribute.name, lambda _: [])(onnx.helper.get_attribute_value(attribute)):
            changed = copy.deepcopy(node)
            changed.attribute[index].CopyFrom(onnx.helper.make_attribute(attribute.name, value))
            yield f"{attribute.name}={value}", changed
    if node.op_type in ("Sub", "Div", "Concat", "Where", "BatchNormalization", "LayerNormalization"):
        changed = copy.deepcopy(node)
        first = 0 if len(node.input) == 2 else 1
        changed.input[first], changed.input[first + 1] = node.input[first + 1], node.input[first]
        yield "swapped inputs", changed
    if node.op_type == "Shape":
        yield "frozen size", importing.node("Constant", [], list(node.output), name=node.name, value=torch.tensor([2]))


def faults(model):
    """Each is a description, the faulty model, and the nodes that it would be right to name."""
    nodes = model.graph.node

    def readers(name):
        return {node.name for node in nodes if name in node.input}

    for index, node in enumerate(nodes):
        for kind, changed in node_faults(node):
            faulty = copy.deepcopy(model)
            faulty.graph.node[index].CopyFrom(changed)
            yield f"{node.name}: {kind}", faulty, {node.name}
    for (index, weight), only_one in itertools.product(enumerate(model.graph.initializer), (False, True)):
        values = onnx.numpy_helper.to_array(weight).copy()
        values.flat[slice(-1, None) if only_one else slice(None)] += np.array(1 if only_one else 0.05, values.dtype)
        faulty = copy.deepcopy(model)
        faulty.graph.initializer[index].CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
        yield f"{weight.name}: changed", faulty, readers(weight.name)
    for ports, field in ((model.graph.input, "input"), (model.graph.output, "output")):
        names = [port.name for port in ports]
        faulty = copy.deepcopy(model)
        for node in faulty.graph.node:
            listed = getattr(node, field)
            listed[:] = [names[-1 - names.index(name)] if name in names else name for name in listed]
        yield f"swapped {field}s", faulty, set(names).union(*map(readers, names))


def changes_result(original, faulty, feeds):
    """By ONNX Runtime alone. None if the model does not even load."""
    try:
        run = importing.reference(faulty)
    except Exception:  # noqa: BLE001 - the runtime's errors share no base class
        return None
    try:
        for feed in feeds:
            support.assert_close(run(feed), original(feed), 1e-3)
    except Exception:  # noqa: BLE001
        return True
    return False


def operator_of(name):
    """The nodes of one PyTorch operator start with its name."""
    return name and name.split("/")[0]


@pytest.mark.usefixtures("warm_python")
@pytest.mark.full
def test_planted_faults_are_caught_and_located():
    caught, missed, misplaced = 0, [], []
    for module, make_inputs, axes in ((Vision(), vision_inputs, [0]), (Text(), text_inputs, [0, 1])):
        shapes = (dict.fromkeys(axes, torch.export.Dim.DYNAMIC),) * 2
        archive = support.save(module.eval(), make_inputs(2), dynamic_shapes=shapes)
        exported = support.convert(archive)
        assert verify(archive, exported.path)["equivalent"]
        original, feeds = importing.reference(exported.path), [make_inputs(2), make_inputs(3)]
        for description, faulty, culprits in faults(exported.model):
            del faulty.graph.value_info[:]
            onnx.save(faulty, path := Path("faulty.onnx"))
            if not changes_result(original, path, feeds):
                continue
            report = verify(archive, path)
            caught += not report["equivalent"]
            if report["equivalent"]:
                missed.append(description)
            elif operator_of(report["first_divergence"]["node"]) not in map(operator_of, culprits):
                misplaced.append((description, report["first_divergence"]["node"]))
    print(f"{caught} caught, {len(missed)} missed, {len(misplaced)} misplaced: {misplaced}")
    assert not missed
    assert caught >= 100
    assert len(misplaced) <= caught // 10
