"""verify passes a rounded or quantised file at its default settings, and still fails a broken one."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import support
import torch
import verifying
from torch import nn

pytestmark = pytest.mark.usefixtures("warm_python")
FLAGS = [
    "--precision float16",
    "--precision bfloat16 --keep-io-types",
    "--quantize int8",
    "--quantize int4",
    "--quantize int4 --target tensorrt",
    "--quantize int4 --target onnxruntime --precision float16",
]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(51, 72), nn.Linear(72, 51)
        self.attention = nn.MultiheadAttention(72, 2, batch_first=True)
        self.head.weight = self.table.weight

    def forward(self, ids, context):
        x = self.table(ids)
        return self.head((x + self.attention(x, context, context)[0]).relu())


def exported_with(flags):
    archive = support.save(Model().eval(), (torch.randint(51, (2, 5)), torch.randn(2, 3, 72)))
    return archive, support.convert(archive, *flags.split())


def double_one_row(model):
    tensor = next(x for x in model.graph.initializer if x.name in ("table.weight", "table.weight_scale"))
    array = onnx.numpy_helper.to_array(tensor).copy()
    array[7] *= np.array(2, array.dtype)
    tensor.raw_data = array.tobytes()


def leak(model):
    node = next(node for node in model.graph.node if node.op_type == "Relu")
    node.op_type = "LeakyRelu"
    node.attribute.append(onnx.helper.make_attribute("alpha", 0.15))


@pytest.mark.parametrize("flags", FLAGS)
def test_a_right_file_passes_and_a_broken_one_fails(flags):
    archive, exported = exported_with(flags)
    report = verifying.verify(archive, exported.path)
    assert (report["equivalent"], report["notes"]) == (True, []), report["text"]
    for damage in double_one_row, leak:
        model = onnx.load(exported.path)
        damage(model)
        onnx.save(model, Path("broken.onnx"))
        report = verifying.verify(archive, Path("broken.onnx"))
        assert not report["equivalent"], damage
    assert report["first_divergence"]["operator"] == "LeakyRelu"


@pytest.mark.parametrize("flags", FLAGS[::5])
def test_the_import_and_the_exact_export_pass_too(flags):
    archive, exported = exported_with(flags)
    done = support.command("import", exported.path, "-o", "back.pt2", "--verify")
    assert done.returncode == 0, done.stdout + done.stderr
    report = verifying.verify(support.convert(archive, target="exact.onnx").path, exported.path)
    assert report["equivalent"], report["text"]
