"""Archives of every PyTorch version from 2.1 on: upgrade, and the pickles that their weights are in."""

import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import support
import torch
from support import INVALID, ROOT, UNSUPPORTED, command
from torch.utils._pytree import tree_leaves

ARCHIVES = ROOT / "tests/acceptance/archives"
SAMPLES = sorted(ARCHIVES.glob("*/*.pt2"))
PROGRAM, STATE = "serialized_exported_program.json", "serialized_state_dict.pt"


def upgraded(archive):
    done = command("upgrade", archive, "-o", "new.pt2")
    assert (done.returncode, done.stderr) == (0, "")
    return Path("new.pt2")


def edited(sample, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(ARCHIVES / sample) as old, zipfile.ZipFile("old.pt2", "w", compression) as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changes).items():
            new.writestr(name, content)
    return Path("old.pt2").resolve()


def entry(sample, name):
    return zipfile.ZipFile(ARCHIVES / sample).read(name)


def saved(content, **options):
    torch.save(content, file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_upgraded_sample_loads_and_gives_its_outputs_and_keys(sample):
    program = torch.export.load(upgraded(sample))
    arrays = np.load(sample.with_suffix(".npz"))
    inputs, outputs = ([torch.tensor(arrays[k]) for k in sorted(arrays) if k.startswith(p)] for p in ("in", "out"))
    support.assert_close(tree_leaves(program.module()(*inputs)), outputs)
    assert list(program.state_dict) == sample.with_suffix(".keys").read_text().split()
    assert command("diff", sample, "new.pt2").returncode == 0


@pytest.mark.parametrize("version", ["2.1", "2.4", "2.8"])
def test_ranges_carry_over(version):
    module = torch.export.load(upgraded(ARCHIVES / f"torch-{version}/item.pt2")).module()
    with pytest.raises(RuntimeError):
        module(torch.ones(4), torch.tensor(17))
    ranges = json.loads(command("inspect", ARCHIVES / f"torch-{version}/item.pt2", "--json").stdout)["ranges"]
    assert {(found["min"], found["max"]) for found in ranges} == {(2, 16)}


def test_an_equality_constraint_makes_one_symbol():
    program = json.loads(entry("torch-2.1/item.pt2", PROGRAM))
    graph = program["graph_module"]["graph"]
    for name, symbol in (("arg0_1", "s0"), ("arg1_1", "s1")):
        size = {"as_expr": {"expr_str": symbol, "hint": 4}, "as_int": None}
        graph["tensor_values"][name]["meta"] |= {"sizes": [size], "strides": [{"as_int": 1}]}
        program["range_constraints"][symbol] = {"min_val": 2, "max_val": 2**63 - 2}
    program["equality_constraints"] = [[["arg1_1", 0], ["arg0_1", 0]]]
    report = json.loads(
        command("inspect", edited("torch-2.1/item.pt2", {PROGRAM: json.dumps(program)}), "--json").stdout
    )
    assert [port["shape"] for port in report["inputs"]] == [["s0"], ["s0"]]


def test_an_optional_tensor_may_be_a_bare_name():
    """As in the indices of x[:, picks], when PyTorch 2.1 saves them."""
    program = json.loads(entry("torch-2.1/item.pt2", PROGRAM))
    graph = program["graph_module"]["graph"]
    for name, sizes, strides in ("arg0_1", [1, 4], [4, 1]), ("arg1_1", [2], [1]), ("mul", [1, 2], [2, 1]):
        records = {"sizes": [{"as_int": n} for n in sizes], "strides": [{"as_int": n} for n in strides]}
        graph["tensor_values"][name]["meta"] |= records
    indices = [{"as_tensor": None, "as_none": []}, {"as_tensor": "arg1_1", "as_none": None}]
    inputs = [
        {"name": "self", "arg": {"as_tensor": {"name": "arg0_1"}}},
        {"name": "indices", "arg": {"as_optional_tensors": indices}},
    ]
    node = {"target": "torch.ops.aten.index.Tensor", "inputs": inputs, "outputs": graph["outputs"], "metadata": {}}
    graph["nodes"] = [node]
    module = torch.export.load(upgraded(edited("torch-2.1/item.pt2", {PROGRAM: json.dumps(program)}))).module()
    assert module(torch.tensor([[1.0, 2.0, 3.0, 4.0]]), torch.tensor([3, 0]))[0].tolist() == [[4.0, 1.0]]


def test_constants_in_the_branches_of_the_oldest_layout_are_constants():
    program = torch.export.load(upgraded(ARCHIVES / "torch-2.1/cond.pt2"))
    assert not program.state_dict
    assert [constant.tolist() for constant in program.constants.values()] == [[1.0, -2.0, 3.0, 0.5]] * 2


def test_unknown_operators_and_extra_files_pass_through():
    program = entry("torch-2.4/constants.pt2", PROGRAM).replace(b"aten.mul.Tensor", b"elsewhere.blend.default")
    archive = edited("torch-2.4/constants.pt2", {PROGRAM: program, "extra_files/notes.txt": "kept"})
    assert "elsewhere.blend" in support.failure(UNSUPPORTED, archive)
    with zipfile.ZipFile(upgraded(archive)) as new:
        assert b"elsewhere.blend.default" in new.read("model/models/model.json")
        assert new.read("model/extra/notes.txt") == b"kept"


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_weights_are_read_as_torch_saved_them(protocol, compression):
    state = torch.load(io.BytesIO(entry("torch-2.4/constants.pt2", STATE)))
    large, tagged = torch.randn(40, 50), torch.ones(2)
    tagged.notes = {"a": [None, 0.5]}
    more = {"large": large, "tied": large, "view": large[3:, 1::2].t(), "tagged": tagged, "half": large.bfloat16()}
    more["eight"] = large.to(torch.float8_e5m2)
    archive = edited("torch-2.4/constants.pt2", {STATE: saved(state | more, pickle_protocol=protocol)}, compression)
    found = torch.export.load(upgraded(archive)).state_dict
    assert all(torch.equal(found[key].float(), tensor.float()) for key, tensor in (state | more).items())
    assert found["tied"].data_ptr() == found["large"].data_ptr()
    assert torch.equal(support.convert(archive, "--weights", "archive").initializers["large"], large)


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("made-by-a-pickle",)


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (saved({"scale": Hostile()}), UNSUPPORTED, "mkdir"),
        (saved({"scale": torch.ones(3, device="meta")}), INVALID, "meta"),
        (saved([1, 2]), INVALID, "no dict"),
        (saved({})[:-30], INVALID, "cut short"),
        (pickle.dumps({}), INVALID, "damaged"),
    ],
    ids=["code", "meta", "list", "cut", "bare"],
)
def test_anything_but_tensors_is_refused_and_never_run(content, status, cause):
    archive = edited("torch-2.4/constants.pt2", {STATE: content})
    assert cause in support.failure(status, archive)
    assert command("upgrade", archive, "-o", "new.pt2").returncode == status
    assert os.listdir() == ["old.pt2"]


def test_a_flipped_bit_in_an_old_weight_is_found():
    state = entry("torch-2.4/constants.pt2", STATE)
    scale = torch.load(io.BytesIO(state))["scale"].numpy().tobytes()
    archive = edited("torch-2.4/constants.pt2", {STATE: state.replace(scale, bytes([scale[0] ^ 1]) + scale[1:])})
    assert "`scale`" in support.failure(INVALID, archive)
    assert command("upgrade", archive, "-o", "new.pt2").returncode == INVALID


def test_a_newer_minor_schema_reads_and_a_newer_major_one_is_refused():
    path = "constants/models/model.json"
    program = json.loads(entry("torch-2.13/constants.pt2", path))
    program["graph_module"]["graph"]["nodes"][0]["later"] = program["later"] = {"field": [1]}
    support.convert(
        edited("torch-2.13/constants.pt2", {path: json.dumps(program | {"schema_version": {"major": 8, "minor": 99}})})
    )
    newer = edited(
        "torch-2.13/constants.pt2", {path: json.dumps(program | {"schema_version": {"major": 9, "minor": 1}})}
    )
    for message in (support.failure(UNSUPPORTED, newer), command("upgrade", newer, "-o", "new.pt2").stderr):
        assert "9.1" in message and "8.x" in message


@pytest.mark.usefixtures("warm_python")
def test_verify_runs_an_archive_that_pytorch_no_longer_opens():
    assert command("export", ARCHIVES / "torch-2.1/constants.pt2", "-o", "model.onnx", "--verify").returncode == 0
