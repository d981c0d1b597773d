"""The benchmark's steps that need PyTorch: each takes its name, a model or a file, and an output."""

import importlib
import json
import logging
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

Example = tuple[torch.nn.Module, torch.Tensor]


def decoder(width: int, inner: int, layers: int, heads: int, shared_heads: int, words: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": shared_heads,
        "vocab_size": words,
    }


DECODERS = {
    "llama": decoder(2048, 5632, 10, 32, 4, 32000),
    "narrow": decoder(16, 32, 100, 2, 2, 1000),
    "decoder": decoder(576, 1536, 8, 9, 3, 8000),
    "smol": decoder(576, 1536, 30, 9, 3, 49152) | {"tie_word_embeddings": True},  # the sizes of SmolLM2-135M
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        first: torch.Tensor = self.model(input_ids)[0]
        return first


def example(name: str) -> Example:
    # Imported here, so that the peer's time does not include them.
    import torchvision
    import transformers

    if name.startswith("resnet"):
        return torchvision.models.get_model(name), torch.randn(2, 3, 224, 224)
    tokens = torch.randint(1000, (2, 16))
    if name == "bert":
        return FirstOutput(transformers.BertModel(transformers.BertConfig())), tokens
    config = transformers.LlamaConfig(**DECODERS[name], use_cache=False)
    return FirstOutput(transformers.LlamaForCausalLM(config)), tokens


def make(name: str, target: Path) -> None:
    torch.manual_seed(0)
    model, inputs = example(name)
    dynamic = dict.fromkeys(range(1 if name.startswith("resnet") else 2), torch.export.Dim.AUTO)
    draft = target.with_name("draft.pt2")
    torch.export.save(torch.export.export(model.eval(), (inputs,), dynamic_shapes=(dynamic,)), draft)
    draft.rename(target)


def huge(state: str, target: Path) -> None:
    """Two layers, traced without weights, and a checkpoint that is a tenth larger than the machine's memory."""
    width, rows_at_once = 8192, 1024
    piece = torch.randn(rows_at_once, width).numpy().tobytes()
    pieces = int(0.55 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / len(piece))
    with torch.device("meta"):
        layers = [
            torch.nn.Embedding(pieces * rows_at_once, width),
            torch.nn.Linear(width, pieces * rows_at_once, False),
        ]
        torch.export.save(
            torch.export.export(torch.nn.Sequential(*layers), (torch.zeros(2, dtype=torch.long),)), target
        )
    size, shape = pieces * len(piece), [pieces * rows_at_once, width]
    records = {
        f"{i}.weight": {"dtype": "F32", "shape": shape, "data_offsets": [i * size, (i + 1) * size]} for i in (0, 1)
    }
    header = json.dumps(records).encode()
    with open(state, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.writelines([piece] * (2 * pieces))


def export(source: str, target: Path) -> None:
    torch.onnx.export(torch.export.load(source), f=target, verbose=False)


def from_module(exporter: str, name: str, target: Path) -> None:
    model, inputs = example(name)
    shapes = (dict.fromkeys(range(1 if name.startswith("resnet") else 2), torch.export.Dim.AUTO),)
    if exporter:
        importlib.import_module(exporter).export(model.eval(), (inputs,), target, dynamic_shapes=shapes, verbose=False)


def run_once(archive: str, model: Path) -> None:
    import onnxruntime

    images = torch.randn(2, 3, 224, 224)
    with torch.no_grad():
        torch.export.load(archive).module()(images)
    session = onnxruntime.InferenceSession(model)
    session.run(None, {session.get_inputs()[0].name: images.numpy()})


def trace(name: str, target: Path) -> None:
    """An ONNX model from elsewhere, at an opset that the peer knows."""
    torch.manual_seed(0)
    model, inputs = example(name)
    for name_in_model, buffer in model.named_buffers():
        if name_in_model.endswith("running_mean"):  # else the tracer shares equal biases, which the peer cannot read
            buffer.normal_(std=0.01)
    axes = {"input": {0: "batch"} if name.startswith("resnet") else {0: "batch", 1: "length"}}
    torch.onnx.export(
        model.eval(), (inputs,), target, dynamo=False, opset_version=14, input_names=["input"], dynamic_axes=axes
    )


def import_(source: str, target: Path) -> None:
    import onnx2torch

    inputs = torch.randn(2, 3, 224, 224) if "resnet" in source else torch.randint(1000, (2, 16))
    torch.export.save(torch.export.export(onnx2torch.convert(source).eval(), (inputs,)), target)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    steps: dict[str, Callable[[str, Path], None]] = {
        "make": make,
        "trace": trace,
        "huge": huge,
        "once": run_once,
        "export": export,
        "import": import_,
    }
    for step, exporter in ("module", ""), ("drop-in", "pt2bridge"), ("torch-onnx", "torch.onnx"):
        steps[step] = partial(from_module, exporter)
    try:
        steps[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
    except Exception as error:  # noqa: BLE001 - a peer fails in many ways, with pages of traceback
        sys.exit(f"{' '.join(sys.argv[1:3])}: {type(error).__name__}: {str(error).splitlines()[0]}")
