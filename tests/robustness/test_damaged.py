"""Archives that changed after PyTorch wrote them: harmless changes give the same model, and others a clear error."""

import copy
import gzip
import io
import json
import random
import zipfile
from pathlib import Path

import pytest
import torch
from support import INVALID, UNSUPPORTED, command, convert, failure, save
from torch import nn

GRAPH, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"


class Varied(nn.Module):
    """Has most of what an archive can hold: weights, a constant, sizes, a write to a view, and subgraphs."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 32, 3, padding=1)
        self.norm = nn.LayerNorm(32)
        self.register_buffer("calls", torch.zeros(2))
        self.offset = torch.rand(32)

    def forward(self, x):
        y = self.norm(self.conv(x).transpose(1, 2)) + self.offset
        with torch.no_grad():
            self.calls[1:].add_(1)
        y = torch.cat([y, y[:, ::2]], 1).reshape(x.shape[0] * 9, -1).softmax(-1) + torch.arange(32)
        return torch.cond(y.sum() > 0, lambda z: z.sin(), lambda z: z * 2, (y,))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("original"))
        torch.manual_seed(0)
        return save(Varied(), (torch.randn(3, 4, 6),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))


@pytest.fixture
def entries(original):
    with zipfile.ZipFile(original) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


def written(data):
    path = Path("changed.pt2").resolve()
    path.write_bytes(data)
    return path


def zipped(entries, root="model/", compression=zipfile.ZIP_STORED, separator="/"):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr((root + name).replace("/", separator), content)
    return written(data.getvalue())


def rewritten(entries, change):
    return {name: change(data) if name.endswith(".json") else data for name, data in entries.items()}


def edited(entries, name, change):
    document = json.loads(entries[name])
    change(document)
    return zipped(entries | {name: json.dumps(document)})


def indented(text):
    return json.dumps(json.loads(text), indent=1).replace("\n", "\r\n") + "\r\n"


HARMLESS = {
    "zipped again": zipped,
    "deflated": lambda entries: zipped(entries, compression=zipfile.ZIP_DEFLATED),
    "other root": lambda entries: zipped(entries, root="my models/modèle (1)/"),
    "no root": lambda entries: zipped(entries, root=""),
    "backslashes": lambda entries: zipped(entries, separator="\\"),
    "other order": lambda entries: zipped(dict(reversed(entries.items()))),
    "stray entries": lambda entries: zipped({"data/": b"", ".DS_Store": b"x"} | entries),
    "other line ends": lambda entries: zipped(rewritten(entries, indented)),
    "byte order mark": lambda entries: zipped(rewritten(entries, lambda text: b"\xef\xbb\xbf" + text)),
    "other suffix": lambda entries: zipped(entries).rename("model.bin"),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_repacking_gives_the_same_bytes(original, entries, change):
    assert convert(HARMLESS[change](entries)).path.read_bytes() == convert(original).path.read_bytes()


def test_deflated_weights_are_copied_out_of_the_archive(original, entries):
    exported = convert(zipped(entries, compression=zipfile.ZIP_DEFLATED), "--weights=archive")
    assert not exported.warnings
    assert exported.path.read_bytes() == convert(original).path.read_bytes()


@pytest.mark.parametrize("share", [0.001, 0.3, 0.9, 0.999])
def test_a_cut_archive(original, share):
    data = original.read_bytes()
    assert "damaged" in failure(INVALID, written(data[: int(len(data) * share)]))


@pytest.mark.parametrize("mode", ["inline", "file", "archive"])
@pytest.mark.parametrize("key", ["conv.weight", "conv.bias"])
def test_a_flipped_bit_names_its_weight(original, entries, key, mode):
    blob = entries["data/weights/" + json.loads(entries[WEIGHTS])["config"][key]["path_name"]]
    data = bytearray(original.read_bytes())
    data[data.index(blob) + len(blob) - 1] ^= 1
    message = failure(INVALID, written(data), "--weights", mode)
    assert key in message
    assert "CRC" in message


def test_a_flipped_bit_in_the_graph(original):
    assert "CRC" in failure(INVALID, written(original.read_bytes().replace(b"aten.sin.", b"aten.sio.")))


@pytest.mark.parametrize("name", [GRAPH, WEIGHTS, "data/weights/weight_0"])
def test_a_missing_or_cut_entry(entries, name):
    assert "changed.pt2" in failure(INVALID, zipped(entries | {name: entries[name][:100]}))
    del entries[name]
    assert "changed.pt2" in failure(INVALID, zipped(entries))


def test_a_weight_that_reaches_past_its_storage(entries):
    def shift(document):
        document["config"]["conv.bias"]["tensor_meta"]["storage_offset"] = {"as_int": 1}

    assert "conv.bias" in failure(INVALID, edited(entries, WEIGHTS, shift))


def test_a_newer_schema(entries):
    archive = edited(entries, GRAPH, lambda document: document["schema_version"].update(major=99))
    assert "schema version 99" in failure(UNSUPPORTED, archive)


def test_an_argument_that_no_rule_reads_refuses_the_node(entries):
    def add_argument(document):
        node = next(node for node in document["graph_module"]["graph"]["nodes"] if "softmax" in node["target"])
        node["inputs"].append({"name": "temperature", "arg": {"as_float": 2.0}, "kind": 2})

    message = failure(UNSUPPORTED, edited(entries, GRAPH, add_argument))
    assert "aten.softmax" in message
    assert "temperature" in message


def test_names_cannot_drive_the_terminal(entries):
    message = failure(UNSUPPORTED, zipped(entries | {GRAPH: entries[GRAPH].replace(b"aten.sin", b"aten.\\u001b[2J")}))
    assert "aten.?[2J" in message


def saved_by(write, value):
    data = io.BytesIO()
    write(value, data)
    return data.getvalue()


OTHER_KINDS = {
    "empty": lambda original: b"",
    "not a .pt2 archive": lambda original: b"Hello\n",
    "Git LFS": lambda original: b"version https://git-lfs.github.com/spec/v1\n",
    "gzip": lambda original: gzip.compress(original.read_bytes()),
    "checkpoint": lambda original: saved_by(torch.save, nn.Linear(2, 2).state_dict()),
    "TorchScript": lambda original: saved_by(torch.jit.save, torch.jit.trace(nn.ReLU(), torch.ones(1))),
    "ONNX model": lambda original: convert(original).path.read_bytes(),
    "a zip file, but": lambda original: zipped({"notes.txt": b"x"}).read_bytes(),
    "unpack it first": lambda original: zipped({"inner.pt2": original.read_bytes()}).read_bytes(),
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_other_kinds_of_file_are_named(original, kind):
    archive = written(OTHER_KINDS[kind](original))
    assert kind in failure(INVALID, archive).replace(str(archive), "")


def places(value):
    """Each container below `value`, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        if key != "metadata":  # only prose for messages
            yield value, key
            yield from places(value[key])


def mutate(document, generator):
    everywhere = list(places(document))
    container, key = generator.choice(everywhere)
    namesakes = [other[key] for other, other_key in everywhere if other_key == key]
    odd = [-1, 0, 1, 2, 65, -(2**63), 2**63 - 1, 2**31] if type(container[key]) is int else [None, "", 1.5, [], {}]
    choice = generator.random()
    if choice < 0.15:
        del container[key]
    else:  # a value from a like place gets further than a wrong type does
        container[key] = copy.deepcopy(generator.choice(namesakes if choice < 0.65 else odd))


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 30))])
def test_mutated_json_never_crashes(entries, seed):
    generator, statuses = random.Random(seed), set()
    for _ in range(100):
        archive = edited(entries, generator.choice([GRAPH] * 7 + [WEIGHTS]), lambda tree: mutate(tree, generator))
        done = command("export", archive, "-o", "out.onnx")
        assert done.returncode == 0 or done.stderr.startswith("pt2bridge: ")
        statuses.add(done.returncode)
    assert {0, INVALID} <= statuses <= {0, UNSUPPORTED, INVALID}


def test_flipped_bytes_never_give_another_model(original):
    generator, data, expected = random.Random(0), original.read_bytes(), convert(original).path.read_bytes()
    directory = data.index(b"PK\x01\x02", data.rindex(b"PK\x03\x04"))
    for _ in range(100):
        changed = bytearray(data)
        changed[generator.randrange(generator.choice([0, directory]), len(data))] ^= 1 << generator.randrange(8)
        status = command("export", written(changed), "-o", "out.onnx").returncode
        assert status == INVALID or (status == 0 and Path("out.onnx").read_bytes() == expected)
