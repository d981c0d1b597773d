"""Exports checkpoints from Hugging Face as their users would: with keywords, output classes and caches left in."""

import copy

import numpy as np
import onnx
import onnxruntime
import pytest
import support
import timm
import torch
import transformers
import verifying
from torch.utils._pytree import tree_leaves
from transformers.integrations.executorch import register_dynamic_cache_export_support

pytestmark = pytest.mark.usefixtures("warm_python")
DYNAMIC = torch.export.Dim.DYNAMIC
NEW_TOKENS = 20


class Converted:
    """A model beside its ONNX form. Inputs are dicts of keyword arguments."""

    def __init__(self, name, model, example, dynamic_shapes):
        self.name, self.model = name, model.eval()
        self.archive = support.save(model, (), kwargs=copy.deepcopy(example), dynamic_shapes=dynamic_shapes)
        self.path = self.archive.with_suffix(".onnx")
        done = support.command("export", self.archive, "-o", self.path)
        assert done.returncode == 0, done.stderr
        onnx.checker.check_model(self.path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3  # it warns of each weight that no node reads
        self.session = onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])

    def run(self, inputs):
        tensors = [leaf.contiguous() for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor)]
        feed = {port.name: support.to_runtime(x) for port, x in zip(self.session.get_inputs(), tensors, strict=True)}
        return [support.from_runtime(value) for value in self.session.run_with_ort_values(None, feed)]

    def check(self, cases, tolerance=1e-4):
        """`cases` has inputs by their sizes. An output may be off by `tolerance` times its largest element."""
        errors = []
        for inputs in cases.values():
            with torch.no_grad():
                expected = tree_leaves(self.model(**copy.deepcopy(inputs)))
            for got, want in zip(self.run(inputs), expected, strict=True):
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                errors.append(((got.double() - want.double()).abs().max().item(), want.abs().max().item()))
        largest, scale = max(errors)
        print(f"\n{self.name}: largest error {largest:.2g}, in an output of up to {scale:.3g}, at", *cases)
        assert all(error <= tolerance * scale for error, scale in errors), errors

        done = support.command("diff", self.archive, self.path)
        assert done.returncode == 0, done.stdout + done.stderr
        report = verifying.verify(self.archive, self.path)
        assert report["equivalent"], report["text"]
        assert all("last bit" in note for note in report["notes"])  # any other tells of something unchecked


def padding_mask(batch, length):
    """The last of several rows is half padding."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:][-1:, (length + 1) // 2 :] = 0
    return mask


def test_bert():
    name = "google-bert/bert-base-uncased"
    model = transformers.AutoModelForMaskedLM.from_pretrained(name)

    def inputs(batch, length):
        return {
            "input_ids": torch.randint(model.config.vocab_size, (batch, length)),
            "attention_mask": padding_mask(batch, length),
            "token_type_ids": torch.randint(2, (batch, length)),
        }

    example = inputs(2, 9)
    converted = Converted(name, model, example, dict.fromkeys(example, (DYNAMIC, DYNAMIC)))
    converted.check({sizes: inputs(*sizes) for sizes in [(2, 9), (1, 1), (3, 40), (1, 512)]})


def test_resnet():
    name = "timm/resnet50.a1_in1k"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True)

    def inputs(batch, height, width):
        return {"x": torch.randn(batch, 3, height, width)}

    converted = Converted(name, model, inputs(2, 224, 224), {"x": {0: DYNAMIC, 2: DYNAMIC, 3: DYNAMIC}})
    converted.check({sizes: inputs(*sizes) for sizes in [(2, 224, 224), (1, 288, 288), (3, 97, 161)]})


def test_whisper():
    name = "openai/whisper-tiny"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)

    def inputs(batch, length):
        sound = 0.1 * torch.randn(batch, 5 * extractor.sampling_rate)
        features = extractor(sound.numpy(), sampling_rate=extractor.sampling_rate, return_tensors="pt")
        tokens = torch.randint(model.config.vocab_size, (batch, length))
        return {"input_features": features.input_features, "decoder_input_ids": tokens, "use_cache": False}

    shapes = {"input_features": {0: DYNAMIC}, "decoder_input_ids": (DYNAMIC, DYNAMIC), "use_cache": None}
    converted = Converted(name, model, inputs(2, 5), shapes)
    # On the silence that pads a recording, the encoder magnifies rounding: PyTorch is 8e-4 from its own float64.
    converted.check({sizes: inputs(*sizes) for sizes in [(2, 5), (1, 1), (1, 448)]}, tolerance=1e-3)
    np.savez("sound.npz", **{key: x.numpy() for key, x in inputs(1, 5).items() if key != "use_cache"})
    report = verifying.verify(converted.archive, converted.path, "--inputs", "sound.npz")
    assert report["equivalent"], report["text"]


def test_detr():
    name = "facebook/detr-resnet-50"
    model = transformers.DetrForObjectDetection.from_pretrained(name)

    def inputs(batch, height, width):
        mask = padding_mask(batch, width)[:, None].repeat(1, height, 1)
        return {"pixel_values": torch.randn(batch, 3, height, width), "pixel_mask": mask}

    shapes = {"pixel_values": {0: DYNAMIC, 2: DYNAMIC, 3: DYNAMIC}, "pixel_mask": (DYNAMIC, DYNAMIC, DYNAMIC)}
    converted = Converted(name, model, inputs(2, 160, 224), shapes)
    converted.check({sizes: inputs(*sizes) for sizes in [(2, 160, 224), (3, 129, 97), (1, 480, 640)]})


def decoder_inputs(model, tokens, past):
    """With the cache that the model makes of `past` random tokens."""
    batch, length = tokens.shape
    with torch.no_grad():
        cache = model(torch.randint(model.config.vocab_size, (batch, past + 1))).past_key_values
    cache.crop(-1)
    return {"input_ids": tokens, "attention_mask": padding_mask(batch, past + length), "past_key_values": cache}


def generate(converted, prompt):
    """Greedily, from an empty cache, with each step's cache fed to the next."""
    tokens = new = prompt
    cache = tree_leaves(decoder_inputs(converted.model, prompt, 0)["past_key_values"])
    for _ in range(NEW_TOKENS):
        logits, *cache = converted.run([new, torch.ones_like(tokens), cache])
        new = logits[:, -1:].argmax(-1)
        tokens = torch.cat([tokens, new], 1)
    return tokens


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_language_model_generates_with_its_cache(name):
    register_dynamic_cache_export_support()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def inputs(batch, length, past):
        return decoder_inputs(model, torch.randint(model.config.vocab_size, (batch, length)), past)

    cache = [[{0: DYNAMIC, 2: DYNAMIC}] * model.config.num_hidden_layers] * 2
    shapes = {"input_ids": (DYNAMIC, DYNAMIC), "attention_mask": (DYNAMIC, DYNAMIC), "past_key_values": cache}
    converted = Converted(name, model, inputs(2, 3, 5), shapes)

    prompt = tokenizer("The three longest rivers in the world are", return_tensors="pt")
    expected = model.generate(**prompt, do_sample=False, max_new_tokens=NEW_TOKENS)
    assert generate(converted, prompt.input_ids).tolist() == expected.tolist()
    print(f"\n{name}: {tokenizer.decode(expected[0])!r}", end="")
    converted.check({sizes: inputs(*sizes) for sizes in [(2, 3, 5), (1, 17, 0), (1, 1, 200), (3, 8, 21)]})
