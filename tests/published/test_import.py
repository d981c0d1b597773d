"""Imports models straight from the Hugging Face cache, with their sizes left dynamic, and compares with ONNX Runtime.

Two of them magnify the last bit of a few inner values. They are also run in lockstep: the archive's own value is
compared there and then replaced by ONNX Runtime's, so that every stretch of the graph is held to the usual tolerance.
"""

import json
from pathlib import Path

import importing
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import verifying
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.float16 import convert_float_to_float16

pytestmark = pytest.mark.usefixtures("warm_python")

aten = torch.ops.aten
MINILM = "Xenova/all-MiniLM-L6-v2"
TEXT_SIZES = [(1, 1), (3, 17), (2, 64), (1, 512)]
SENTENCE = "ðə bɹɪdʒ ɪz oʊpən."  # noqa: RUF001 - phonemes
TOLERANCE = 1e-4  # of a tensor's largest element
DRIFT_FACTOR = 3  # how far we may be from ONNX Runtime, over how far it is from itself


def download(repository, name):
    return Path(hf_hub_download(repository, name))


class Errors:
    """The largest absolute error of each comparison, with the largest element of its reference."""

    def __init__(self):
        self.pairs = []

    def add(self, got, want):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert got.isfinite().all() and want.isfinite().all()
        self.pairs.append(((got.double() - want.double()).abs().max().item(), want.abs().max().item()))

    @property
    def largest(self):
        return max(self.pairs)[0]

    def are_within(self, tolerance):
        return all(error <= tolerance * scale for error, scale in self.pairs)

    def __repr__(self):
        return "{:.2g} in values of up to {:.3g}".format(*max(self.pairs))


class Lockstep(torch.fx.Interpreter):
    """Runs an archive with given values for some nodes. `errors` gets how far the node's own value was."""

    def __init__(self, module, given, errors):
        super().__init__(module)
        self.given, self.errors = given, errors

    def run_node(self, n):
        own = super().run_node(n)
        if n in self.given:
            self.errors[n].add(own, self.given[n])
        return self.given.get(n, own)


def run_in_lockstep(imported, feed, errors, values):
    """`errors` has the nodes as its keys, in the order of `values`."""
    lockstep = Lockstep(imported.module, dict(zip(errors, values, strict=True)), errors)
    with torch.no_grad():
        return lockstep.run(*feed, enable_io_processing=False)[0]


def calls_of(imported, operator):
    return imported.module.graph.find_nodes(op="call_function", target=operator)


def reference_with(model, inner_names):
    """ONNX Runtime, with these values after the model's own outputs."""
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner_names)
    return importing.reference(model)


def assert_verified(imported, *flags):
    report = verifying.verify(imported.source, imported.path, "--timeout", 280, *flags)
    assert report["equivalent"], report["text"]
    return report


def saved_inputs(names, feed):
    np.savez("inputs.npz", **{name: x.numpy() for name, x in zip(names.split(), feed, strict=True)})
    return "inputs.npz"


def text(batch, length):
    """Tokens, a mask and segments. The last of several rows is half padding."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:][-1:, (length + 1) // 2 :] = 0
    return torch.randint(1000, 30000, (batch, length)) * mask, mask, torch.randint(2, (batch, length))


def test_minilm():
    imported = importing.convert(download(MINILM, "onnx/model.onnx"))
    reference, errors = importing.reference(imported.source), Errors()
    for feed in [text(*sizes) for sizes in TEXT_SIZES]:
        errors.add(*imported.run(*feed), *reference(feed))
    print(f"\n{MINILM}, float32: largest error {errors}, at", *TEXT_SIZES)
    assert errors.are_within(TOLERANCE)
    imported.check_types(*text(2, 5))
    assert not assert_verified(imported)["notes"]


def test_minilm_in_float16():
    """The published model_fp16.onnx is not on every mirror, so ONNX Runtime's converter makes one here.

    PyTorch rounds after each node, and ONNX Runtime computes in float32 between them, so they may be a few float16
    steps apart. The outputs are float32, so verify must be told that.
    """
    original = download(MINILM, "onnx/model.onnx")
    halved = convert_float_to_float16(onnx.load(original), keep_io_types=True, disable_shape_infer=True)
    imported = importing.convert(halved)
    reference, exact = importing.reference(imported.source), importing.reference(original)
    errors, ours, theirs = Errors(), Errors(), Errors()
    for feed in [text(*sizes) for sizes in TEXT_SIZES[:3]]:
        [got], [want], [truth] = imported.run(*feed), reference(feed), exact(feed)
        errors.add(got, want)
        ours.add(got, truth)
        theirs.add(want, truth)
    print(f"\n{MINILM}, float16: largest error {errors}, at", *TEXT_SIZES[:3])
    print(f"  from the float32 model: the archive {ours}; ONNX Runtime {theirs}")
    assert errors.are_within(4 * torch.finfo(torch.float16).eps)
    imported.check_types(*text(2, 5))
    assert not assert_verified(imported, "--atol", 2 * errors.largest)["notes"]


def test_minilm_quantised():
    """An activation on the edge between two of the 256 steps goes either way, and later layers spread that."""
    imported = importing.convert(download(MINILM, "onnx/model_quantized.onnx"))
    model = onnx.load(imported.source)
    reference = reference_with(model, [n.input[0] for n in model.graph.node if n.op_type == "DynamicQuantizeLinear"])
    optimised = onnxruntime.InferenceSession(imported.source, providers=["CPUExecutionProvider"])
    # Each quantiser flattens its input, to find the range.
    inner = {n.args[0]: Errors() for n in calls_of(imported, aten.flatten.using_ints)}
    free, locked, drift = Errors(), Errors(), Errors()
    for feed in [text(*sizes) for sizes in TEXT_SIZES]:
        want, *values = reference(feed)
        free.add(*imported.run(*feed), want)
        locked.add(run_in_lockstep(imported, feed, inner, values), want)
        named = {port.name: x.numpy() for port, x in zip(optimised.get_inputs(), feed, strict=True)}
        drift.add(torch.from_numpy(*optimised.run(None, named)), want)
    print(f"\n{MINILM}, quantised: largest error {free}, at", *TEXT_SIZES)
    print(f"  ONNX Runtime against itself, with and without its optimiser: {drift}")
    print(f"  in lockstep: {locked}; at the {len(inner)} quantisers {max(inner.values(), key=lambda e: e.largest)}")
    assert all(errors.are_within(TOLERANCE) for errors in (locked, *inner.values()))
    assert free.largest <= DRIFT_FACTOR * drift.largest
    imported.check_types(*text(2, 5))
    assert not assert_verified(imported, "--atol", DRIFT_FACTOR * drift.largest)["notes"]


def test_piper():
    """With both noise scales at 0, the random operators still run but add nothing."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    imported = importing.convert(download("rhasspy/piper-voices", name))
    numbers = json.loads(download("rhasspy/piper-voices", name + ".json").read_bytes())["phoneme_id_map"]

    def speech(phrases, slowness):
        rows = [torch.tensor([numbers[sign][0] for sign in "_".join(f"^{phrase}$")]) for phrase in phrases]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return padded, torch.tensor([len(row) for row in rows]), torch.tensor([0.0, slowness, 0.0])

    feeds = [speech([""], 1), speech([SENTENCE], 1), speech(["həloʊ", "noʊ"], 1.3)]
    reference, errors = importing.reference(imported.source), Errors()
    for feed in feeds:
        errors.add(*imported.run(*feed), *reference(feed))
    print(f"\npiper {Path(name).stem}: largest error {errors}, at", *(tuple(feed[0].shape) for feed in feeds))
    assert errors.are_within(10 * TOLERANCE)
    imported.check_types(*feeds[0])
    inputs = saved_inputs("input input_lengths scales", feeds[2])
    # One step of 16-bit sound. The default follows the median sample, and much of a padded batch is silence.
    assert not assert_verified(imported, "--inputs", inputs, "--atol", 2**-15)["notes"]
    assert "is random" in assert_verified(imported)["text"]


def test_kokoro():
    """The file has no random operator. The style is drawn here, in place of a voice.

    The vocoder takes the sine of a phase that it sums over the whole utterance, and then the angles of a spectrum whose
    empty bins hold only rounding errors. So the waveform changes with the last bit of the style, and the free run is
    held to that change.
    """
    name = "onnx-community/Kokoro-82M-v1.0-ONNX"
    imported = importing.convert(download(name, "onnx/model.onnx"))
    numbers = json.loads(download(name, "tokenizer.json").read_bytes())["model"]["vocab"]
    vocoder = "/decoder/decoder/generator/"
    inner_names = [vocoder + "m_source/l_sin_gen/Resize_1_output_0", vocoder + "STFT_output_0"]
    reference = reference_with(onnx.load(imported.source), inner_names)
    [phase], [parts] = calls_of(imported, aten.upsample_linear1d.vec), calls_of(imported, aten.view_as_real.default)
    spectrum = parts
    while spectrum.meta["val"].dtype != torch.float32:
        spectrum = spectrum.next
    inner = {phase: Errors(), spectrum: Errors()}

    def speech(phrase, speed):
        tokens = torch.tensor([[numbers[sign] for sign in f"${phrase}$"]])
        return tokens, 0.1 * torch.randn(1, 256), torch.tensor([speed])

    feeds = [speech("noʊ", 2.0), speech("həloʊ", 1.5), speech(SENTENCE, 1.0)]
    free, locked, drift, sizes, loudness = Errors(), Errors(), Errors(), [], []
    for tokens, style, speed in feeds:
        want, *values = reference((tokens, style, speed))
        [got] = imported.run(tokens, style, speed)
        free.add(got, want)
        loudness.append(round((got.abs().median() / want.abs().median()).item(), 2))
        locked.add(run_in_lockstep(imported, (tokens, style, speed), inner, values), want)
        drift.add(reference((tokens, style.nextafter(2 * style), speed))[0], want)
        sizes.append(f"{tokens.numel()} tokens to {want.numel()} samples")
    print(f"\n{name}: largest error {free}, at", ", ".join(sizes))
    print(f"  ONNX Runtime against itself, with the style's last bit changed: {drift}")
    print("  the median sample, over ONNX Runtime's:", *loudness)
    print(f"  in lockstep: {locked}; the phase {inner[phase]}; the spectrum {inner[spectrum]}")
    assert all(errors.are_within(TOLERANCE) for errors in (locked, *inner.values()))
    assert free.largest <= DRIFT_FACTOR * drift.largest
    assert loudness == pytest.approx([1] * len(feeds), abs=0.2)
    imported.check_types(*feeds[0])
    inputs = saved_inputs("input_ids style speed", feeds[2])
    report = verifying.verify(imported.source, imported.path, "--timeout", 280, "--inputs", inputs)
    assert "moves the output `waveform` of A itself" in report["text"]
