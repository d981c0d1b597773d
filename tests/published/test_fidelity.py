"""Shrinks published weights, with pt2bridge and with ONNX Runtime's own tools, and compares each with PyTorch."""

from pathlib import Path

import onnx
import pytest
import support
import torch
import transformers
import verifying
from onnxruntime import InferenceSession, quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

pytestmark = pytest.mark.usefixtures("warm_python")
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": transformers.AutoModel,
    "HuggingFaceTB/SmolLM2-135M-Instruct": transformers.AutoModelForCausalLM,
}
TEXT = (support.ROOT / "LICENSE").read_text()


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids)[0]


def to_half(source, target):
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def to_bytes(source, target):
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


def to_four_bits(source, target):
    """The embeddings stay float, as its default is."""
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


JOBS = [
    (to_half, "--precision float16 --keep-io-types --optimize"),
    (to_bytes, "--quantize int8"),
    (to_bytes, "--quantize int8 --target onnxruntime"),
    (to_four_bits, "--quantize int4 --keep-float *embed*"),
    (to_four_bits, "--quantize int4 --keep-float *embed* --target onnxruntime"),
]


def distance(path, ids, expected, has_logits):
    """The mean KL divergence of the next token, or the relative error of the hidden states."""
    got = torch.from_numpy(InferenceSession(path).run(None, {"ids": ids.numpy()})[0]).double()
    if not has_logits:
        return float((got - expected).norm() / expected.norm())
    want = expected.double().log_softmax(-1)
    return float((want.exp() * (want - got.log_softmax(-1))).sum(-1).mean())


@pytest.mark.parametrize("name", MODELS)
def test_fidelity_is_at_least_that_of_onnx_runtimes_tools(name):
    module = FirstOutput(MODELS[name].from_pretrained(name, dtype=torch.float32, use_cache=False).eval())
    tokens = transformers.AutoTokenizer.from_pretrained(name)(" ".join(TEXT.split()), return_tensors="pt").input_ids
    ids, has_logits = tokens[0, :1792].view(14, 128), module.model.can_generate()
    with torch.no_grad():
        expected = module(ids)
    archive = support.save(
        module, (ids[:2, :9].clone(),), dynamic_shapes=(dict.fromkeys((0, 1), torch.export.Dim.AUTO),)
    )
    exact = support.convert(archive, "--optimize", "--weights", "inline").path
    for convert, flags in JOBS:
        ours, theirs = Path("ours.onnx"), Path(f"{convert.__name__}.onnx")
        if not theirs.exists():
            convert(exact, theirs)
        assert not support.command("export", archive, "-o", ours, "--weights", "inline", *flags.split()).returncode
        own, other = (distance(path, ids, expected, has_logits) for path in (ours, theirs))
        sizes = [path.stat().st_size / 2**20 for path in (ours, theirs)]
        print(f"\n{name} {flags}: {own:.2g} in {sizes[0]:.1f} MiB, against {other:.2g} in {sizes[1]:.1f} MiB")
        assert own <= other * (1.5 if convert is to_half else 1)  # there the weights are the same
        assert sizes[0] <= 1.1 * sizes[1]
        if flags == JOBS[-1][1]:
            report = verifying.verify(archive, ours)
            assert report["equivalent"], report["text"]
        ours.unlink()
