"""Files that earlier releases wrote open whole, and give the same answers."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from stored.make import Stored, inputs
from support import ROOT, Exported, assert_agrees, cloned, command, convert
from verifying import verify

FOLDER = ROOT / "tests/stored/version-1"
MODELS = ["imported.pt2", "exported.onnx", "archive.ir", "onnx.ir"]
REJECTED = {"range": inputs(rows=22), "guard": inputs(rows=7), "bound": inputs(count=5), "check": inputs(count=3)}


def run(*words):
    done = command(*words)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def as_archive(name):
    verb = {".pt2": "upgrade", ".onnx": "import", ".ir": "parse"}[Path(name).suffix]
    run(verb, FOLDER / name, "-o", "new.pt2")
    return Path("new.pt2").resolve()


@pytest.mark.parametrize("name", MODELS)
def test_pytorch_gets_the_weights_the_answers_and_the_writes(name):
    program, eager = torch.export.load(as_archive(name)), Stored()
    assert list(program.state_dict) == ["first.weight", "second.weight", "first.bias", "calls", "unused"]
    torch.testing.assert_close(program.state_dict, dict(eager.state_dict()), rtol=0, atol=0)
    torch.testing.assert_close(program.constants, {"offset": eager.offset, "scale": eager.scale}, rtol=0, atol=0)
    assert program.state_dict["first.weight"].data_ptr() == program.state_dict["second.weight"].data_ptr()
    module = program.module()
    for arguments in (inputs(), inputs(rows=20, count=0)):
        ours, theirs = cloned(arguments), cloned(arguments)
        with torch.no_grad():
            torch.testing.assert_close((module(*ours), ours, module.calls), (eager(*theirs), theirs, eager.calls))


@pytest.mark.parametrize("name", MODELS)
def test_export_gets_the_names_the_ranges_and_the_checks(name):
    archive = as_archive(name)
    ranges = json.loads(run("inspect", archive, "--json"))["ranges"]
    assert {(3, 20), (0, 4)} <= {(found["min"], found["max"]) for found in ranges}
    exported = convert(archive)
    assert_agrees(exported, Stored(), inputs(rows=5))
    if name != "archive.ir":  # which is older than the names
        first = exported.model.graph.input[0]
        assert (first.name, first.type.tensor_type.shape.dim[0].dim_param) == ("x.1", "rows")
    for arguments in REJECTED.values():
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            exported.run(*arguments)


def test_the_text_of_a_model_gives_that_model():
    run("parse", FOLDER / "onnx.ir", "-o", "new.onnx")
    assert run("print", "new.onnx", "--tensors") == run("print", FOLDER / "exported.onnx", "--tensors")
    assert_agrees(Exported(Path("new.onnx"), onnx.load("new.onnx"), ""), Stored(), inputs())


@pytest.mark.usefixtures("warm_python")
def test_the_recording_has_all_its_runs_and_tells_right_from_wrong():
    recording = FOLDER / "recording.npz"
    runs = json.loads(np.load(recording)["pt2bridge_recording"].tobytes())["runs"]
    for model in (FOLDER / "exported.onnx", FOLDER / "imported.pt2", convert(as_archive("imported.pt2")).path):
        report = verify(recording, model)
        assert report["equivalent"]
        assert [found["sizes"] for found in report["runs"]] == runs
    Path("other.ir").write_text((FOLDER / "onnx.ir").read_text().replace("onnx::Tanh", "onnx::Sin"))
    run("parse", "other.ir", "-o", "other.onnx")
    assert not verify(recording, Path("other.onnx"))["equivalent"]
