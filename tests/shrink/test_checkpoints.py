"""--state: weights from safetensors files."""

import json
import struct
from pathlib import Path

import pytest
import support
import torch
import transformers
from safetensors.torch import save_file, save_model
from torch import nn
from torch._subclasses import FakeTensorMode

IDS = torch.randint(10, (2, 3))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.head = nn.Embedding(10, 4), nn.BatchNorm1d(3), nn.Linear(4, 10)
        self.head.weight = self.table.weight
        self.turn = nn.Parameter(torch.randn(4, dtype=torch.complex64))
        self.register_buffer("calls", torch.zeros(()))
        self.eval()

    def forward(self, ids):
        self.calls.add_(1)
        return self.head(self.norm((self.table(ids) * self.turn).real))


def without_weights(make, ids=IDS, mode=None):
    with mode or torch.device("meta"):
        module, example = make(), torch.zeros(ids.shape, dtype=ids.dtype)
    return support.save(module, (example,))


def checkpoint(module, **changes):
    state = {key: x.clone() for key, x in module.state_dict().items() if key != "head.weight"} | changes
    save_file({key: x for key, x in state.items() if x is not None}, "state.safetensors")
    return "state.safetensors"


@pytest.mark.parametrize("kind", ["real", "meta", "fake"])
@pytest.mark.usefixtures("warm_python")
def test_the_file_is_that_of_a_model_with_those_weights(kind):
    module = Model()
    archive = {
        "real": lambda: support.save(Model(), (IDS,)),
        "meta": lambda: without_weights(Model),
        "fake": lambda: without_weights(Model, mode=FakeTensorMode()),
    }[kind]()
    exported = support.convert(archive, "--state", checkpoint(module), "--verify")
    expected = support.export(module, (IDS,)).initializers
    assert exported.initializers.keys() == expected.keys()
    assert all(torch.equal(x, expected[key]) for key, x in exported.initializers.items())
    support.assert_agrees(exported, module, (IDS,))


def test_save_model_may_keep_either_of_two_tied_keys():
    module = Model()
    save_model(module, "state.safetensors")
    support.assert_agrees(support.convert(without_weights(Model), "--state", "state.safetensors"), module, (IDS,))


class Logits(nn.Module):
    """Has the keys of the model inside."""

    def __init__(self, model):
        super().__init__()
        self._modules, self.call = model.eval()._modules, [model]

    def forward(self, ids):
        model = self.call[0]
        return model(ids, **{"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}).logits


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_shards_of_transformers_with_tied_keys(name):
    sizes = {"gpt2": {"n_embd": 16, "n_layer": 1, "n_head": 2}, "t5": {"d_model": 16, "num_layers": 1, "d_ff": 8}}
    config = transformers.AutoConfig.for_model(name, vocab_size=10, use_cache=False, **sizes[name])
    kind = transformers.AutoModelForCausalLM if name == "gpt2" else transformers.AutoModelForSeq2SeqLM
    model = kind.from_config(config)
    model.save_pretrained("folder", max_shard_size="8KB")
    archive = without_weights(lambda: Logits(kind.from_config(config)))
    index = Path("folder/model.safetensors.index.json")
    index.write_text("\ufeff" + index.read_text(), newline="\r\n")
    support.assert_close(support.convert(archive, "--state", index).run(IDS), [Logits(model)(IDS).detach()])


def test_reals_are_converted_as_load_state_dict_does():
    module = Model()
    narrow = module.head.bias.detach().bfloat16()
    exported = support.convert(without_weights(Model), "--state", checkpoint(module, **{"head.bias": narrow}))
    assert torch.equal(exported.initializers["head.bias"], narrow.float())


def test_all_keys_that_do_not_fit_are_named_at_once():
    changes = {"norm.bias": None, "head.bias": torch.zeros(9), "calls": torch.tensor(1), "spare": torch.zeros(3)}
    message = support.failure(4, without_weights(Model), "--state", checkpoint(Model(), **changes))
    for words in "`norm.bias` is missing", "`head.bias` is float32[9] there", "`calls` is int64[]", "lacks: `spare`":
        assert words in message


def test_a_missing_weight_is_not_taken_from_an_unrelated_one():
    def make():
        module = support.Function(nn.Linear(3, 3, bias=False))
        module.unused = nn.Linear(3, 3, bias=False)
        return module

    save_file({"unused.weight": torch.ones(3, 3)}, "state.safetensors")
    archive = without_weights(make, IDS.float())
    assert "`function.weight` is missing" in support.failure(4, archive, "--state", "state.safetensors")


def test_what_has_no_data_is_named():
    def make():
        module = Model()
        module.register_buffer("calls", torch.zeros(()), persistent=False)
        return module

    assert "--state" in support.failure(4, without_weights(Model))
    assert "`calls` has no data" in support.failure(4, without_weights(make), "--state", checkpoint(make()))


def header(size=8, **record):
    text = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | record}).encode()
    return struct.pack("<Q", len(text)) + text + bytes(size)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "neither a safetensors file"),
        (header()[:20], "cut short"),
        (header(7), "cut short"),
        (header(9), "do not fill it"),
        (header(shape=[3]), "another length"),
        (header(shape=[-2]), "negative"),
        (header(shape=[2**62, 4]), "limit"),
        (header(shape=[1] * 65), "limit of 64 axes"),
        (header(data_offsets=[8, 0]), "impossible offsets"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"PK\x03\x04" + bytes(20), "torch.save"),
        (b'{"weight_map": {"w": "../state"}}', "no plain file name"),
        (b'{"weight_map": {"w": "/etc/passwd"}}', "no plain file name"),
        (b'{"weight_map": {"w": "gone"}}', "`gone` is missing"),
        (b'{"weight_map": {"w": "state"}}', "neither a safetensors file"),
        (b'{"model_type": "bert"}', "weight_map"),
    ],
)
def test_a_bad_checkpoint_is_an_error_that_names_the_cause(content, words):
    Path("state").write_bytes(content)
    done = support.command("export", support.ROOT / "examples/tiny.pt2", "-o", "out.onnx", "--state", "state")
    assert (done.returncode, words in done.stderr) == (4, True), done.stderr


def test_the_output_does_not_replace_the_checkpoint():
    state = checkpoint(Model())
    assert support.command("export", without_weights(Model), "-o", state, "--state", state).returncode == 2
