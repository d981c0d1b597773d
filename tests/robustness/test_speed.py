"""What makes conversions and their results fast and small. The times themselves come from tools/benchmark."""

import runpy
import subprocess
from collections import Counter

import onnx
import onnxruntime
import pytest
import torch
import torchvision
import transformers
from support import ROOT, TOOL, command, export

GRAPHS = runpy.run_path(ROOT / "tools/benchmark/graphs.py")
SMALL = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 50}
MIB = 1 << 20


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model.eval()
        for parameter in self.parameters():  # a runtime drops an addition of zeros
            torch.nn.init.normal_(parameter)

    def forward(self, tokens):
        return self.model(tokens)[0]


def exported_language_model(model):
    dynamic = ({0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO},)
    return export(FirstOutput(model), (torch.randint(50, (2, 5)),), dynamic_shapes=dynamic)


def fused_operators(exported):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "fused.onnx"
    onnxruntime.InferenceSession(exported.path, options, ["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load("fused.onnx").graph.node)


def test_the_runtime_fuses_batch_norm_into_convolutions():
    fused = fused_operators(export(torchvision.models.resnet.BasicBlock(8, 8).eval(), (torch.randn(1, 8, 6, 6),)))
    assert fused["Conv"] + fused["FusedConv"] == 2
    assert "BatchNormalization" not in fused


def test_the_runtime_fuses_an_encoder():
    fused = fused_operators(exported_language_model(transformers.BertModel(transformers.BertConfig(**SMALL))))
    assert (fused["SkipLayerNormalization"], fused["BiasGelu"], fused["FusedMatMul"]) == (4, 2, 2)


def test_the_runtime_fuses_a_decoder_and_no_layer_adds_casts_or_size_arithmetic():
    configs = (transformers.LlamaConfig(**SMALL | {"num_hidden_layers": count}, use_cache=False) for count in (1, 2))
    one, two = (exported_language_model(transformers.LlamaModel(config)) for config in configs)
    fused = fused_operators(two)
    assert (fused["SimplifiedLayerNormalization"], fused["QuickGelu"], fused["FusedMatMul"]) == (5, 2, 2)
    assert not {"Cast", "Shape", "Gather", "Range"} & set(Counter(two.operators) - Counter(one.operators))


def test_a_round_trip_adds_no_work():
    layer = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.LayerNorm(8), torch.nn.SiLU())
    assert command("import", export(layer, (torch.randn(2, 3, 8),)).path, "-o", "back.pt2").returncode == 0
    calls = [str(node.target) for node in torch.export.load("back.pt2").graph.nodes if node.op == "call_function"]
    assert calls == [f"aten.{name}.default" for name in ("linear", "gelu", "layer_norm", "silu")]


def peak_bytes(*words):
    """GNU time reads it, since the peak of a child of ours would start at Python's."""
    subprocess.run(["time", "-f", "%M", "-o", "peak", TOOL, *words], stdout=subprocess.DEVNULL, check=True)
    with open("peak") as peak:
        return 1024 * int(peak.read())


def peaks_of_all_commands(model):
    steps = [
        f"import {model} -o a.pt2",
        "export a.pt2 -o b.onnx",
        "export a.pt2 -o c.onnx --weights file",
        "upgrade a.pt2 -o d.pt2",
        f"diff {model} a.pt2",
        "inspect a.pt2",
        "print a.pt2",
    ]
    return {step: peak_bytes(*step.split()) for step in steps}


def test_memory_does_not_grow_with_the_weights():
    peaks = []
    for width in (64, 4096):  # 64 MiB
        export(torch.nn.Linear(width, width), (torch.ones(1, width),)).path.rename("model.onnx")
        peaks.append(peaks_of_all_commands("model.onnx"))
    assert not [step for step, small in peaks[0].items() if peaks[1][step] > small + 16 * MIB], peaks


@pytest.mark.parametrize("form", GRAPHS["FORMS"])
@pytest.mark.parametrize("count", [100, pytest.param(3_000, marks=pytest.mark.full)])
def test_memory_grows_no_faster_than_the_graph(form, count):
    peaks = []
    for nodes in (12, count, 10 * count):
        onnx.save(GRAPHS["model"](form, nodes), "model.onnx")
        peaks.append(peaks_of_all_commands("model.onnx"))
    least, small, large = peaks
    assert not [step for step in least if large[step] - least[step] > 12 * (small[step] - least[step]) + 12 * MIB], (
        peaks
    )
