"""What people do with an import: free its batch, cut it, train it, save it again and export it."""

from pathlib import Path

import importing
import onnx
import pytest
import support
import torch

CLASSIFIER = """
g (float[1, 2, 3] "in/x") => (float[1, 4] y) {
    shape = Constant <value = int64[2] {1, 6}> ()
    flat = Reshape ("in/x", shape)
    features = MatMul (flat, "body/w:0")
    guarded = Add (features, epsilon)
    bias = Constant <value = float[4] {1, 2, 3, 4}> ()
    product = MatMul (guarded, head)
    y = Add (product, bias)
}"""


@pytest.fixture
def model():
    weights = {"body/w:0": torch.randn(6, 5), "head": torch.randn(5, 4), "epsilon": torch.tensor(1e-6)}
    return importing.parse(CLASSIFIER, weights)


def parameters(imported):
    return {name for name, _ in imported.module.named_parameters()}


def test_which_weights_are_trained(model):
    usual = {"body/w:0", "head"}
    assert parameters(importing.convert(model)) == usual
    assert parameters(importing.convert(model, "--trainable", "eps*")) == usual | {"epsilon"}
    assert parameters(importing.convert(model, "--train-constants")) == usual | {"bias"}
    assert "no weight" in importing.failure(2, model, "--trainable", "nothing*")


def test_a_freed_batch_treats_each_row_as_the_model_did(model):
    imported, x = importing.convert(model, "--shape", "in/x=batch,2,3"), torch.randn(3, 2, 3)
    rows = [importing.reference(model)([row[None]])[0] for row in x]
    support.assert_close(imported.run(x), [torch.cat(rows)])
    support.assert_close(support.convert(imported.path).run(x), [torch.cat(rows)])


def test_a_cut_drops_what_follows(model):
    imported, x = importing.convert(model, "--outputs", "features"), torch.randn(1, 2, 3)
    assert parameters(imported) == {"body/w:0"}
    support.assert_close(imported.run(x), [x.view(1, 6) @ imported.program.state_dict["body/w:0"].detach()])
    assert "nowhere" in importing.failure(2, model, "--outputs", "nowhere")


def test_inputs_by_keyword(model):
    x = torch.randn(1, 2, 3)
    support.assert_close(importing.convert(model, "--keyword-inputs").run(in_x=x), importing.reference(model)([x]))


def test_names_and_properties_survive_training_and_saving(model):
    onnx.helper.set_model_props(model, {"alphabet": "a\nß"})
    imported, x = importing.convert(model), torch.randn(1, 2, 3)
    imported.module(x).sum().backward()
    torch.optim.SGD(imported.module.parameters(), 0.1).step()
    torch.export.save(imported.program, "trained.pt2")
    back = support.convert(Path("trained.pt2").resolve())
    assert [port.name for port in (*back.model.graph.input, *back.model.graph.output)] == ["in/x", "y"]
    assert {weight.name for weight in back.model.graph.initializer} == {"body/w:0", "head", "epsilon"}
    assert {entry.key: entry.value for entry in back.model.metadata_props}["alphabet"] == "a\nß"
    support.assert_close(back.run(x), imported.run(x))
    assert not back.run(x)[0].allclose(importing.reference(model)([x])[0])
