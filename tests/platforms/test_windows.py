"""The command on Windows, with paths as its users and its models spell them."""

import shutil
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from emulation import WINDOWS, run, succeed
from support import INVALID, ROOT, SYSTEM, USAGE


def on_drive(path):
    return "Z:" + str(Path(path).resolve()).replace("/", "\\")


def save_with_data_in(location):
    weight = onnx.numpy_helper.from_array(np.ones(2, np.float32), "w")
    Path("folder/inner").mkdir(parents=True)
    for path in ("secret", "folder/inner/data", "folder/con", "folder/nul.data"):
        Path(path).write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    model = onnx.parser.parse_model('<opset_import: ["": 18]> g (float[2] x) => (float[2] y) {y = Add(x, w)}')
    model.graph.initializer.append(weight)
    Path("folder/model.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize("location", ["inner/data", "inner\\data", ".\\INNER\\Data"])
def test_external_data_is_found_below_the_model(tools, location):
    save_with_data_in(location)
    succeed(WINDOWS, tools[WINDOWS], "import", on_drive("folder/model.onnx"), "-o", "Z:model.pt2")
    assert Path("model.pt2").exists()


@pytest.mark.parametrize(
    "location",
    ["..\\secret", "inner\\..\\..\\secret", "Z:secret", "DRIVE", "ROOT", "con", "nul.data", "inner/data:stream"],
)
def test_external_data_elsewhere_is_refused(tools, location):
    save_with_data_in({"DRIVE": on_drive("secret"), "ROOT": on_drive("secret")[2:]}.get(location, location))
    done = run(WINDOWS, tools[WINDOWS], "import", "folder\\model.onnx", "-o", "model.pt2")
    assert done.returncode == INVALID
    assert b"outside the model's folder" in done.stderr
    assert not Path("model.pt2").exists()


def test_a_shard_is_no_device(tools):
    Path("index.json").write_text('{"weight_map": {"w": "CON"}}')
    done = run(WINDOWS, tools[WINDOWS], "export", ROOT / "examples/tiny.pt2", "--state", "index.json", "-o", "m.onnx")
    assert done.returncode == INVALID
    assert b"no plain file name" in done.stderr


def test_the_input_is_known_under_any_spelling(tools):
    shutil.copy(ROOT / "examples/tiny.pt2", "model.pt2")
    done = run(WINDOWS, tools[WINDOWS], "export", "model.pt2", "-o", on_drive("MODEL.PT2."))
    assert done.returncode == USAGE
    assert b"would replace the input" in done.stderr


def test_a_model_and_its_data_replace_older_ones(tools):
    Path("模型").mkdir()
    shutil.copy(ROOT / "examples/tiny.pt2", "模型/é.pt2")
    for _ in range(2):
        succeed(WINDOWS, tools[WINDOWS], "export", "模型\\é.pt2", "-o", "模型\\é.onnx", "--weights", "file")
    assert sorted(path.name for path in Path("模型").iterdir()) == ["é.onnx", "é.onnx.data", "é.pt2"]
    succeed(WINDOWS, tools[WINDOWS], "diff", "模型\\é.pt2", "模型\\é.onnx")


def test_a_message_names_the_file_and_the_cause(tools):
    done = run(WINDOWS, tools[WINDOWS], "inspect", "模型.pt2")
    assert (done.returncode, done.stderr.decode()) == (
        SYSTEM,
        "pt2bridge: cannot read 模型.pt2: No such file or directory\n",
    )


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_replaced_model_and_its_data_keep_its_readers(tools, mode):
    """Wine shows an access list as permissions, of which only those for everyone are true to it."""
    Path("model.onnx").touch()
    Path("model.onnx").chmod(mode)
    succeed(WINDOWS, tools[WINDOWS], "export", ROOT / "examples/tiny.pt2", "-o", "model.onnx", "--weights", "file")
    for name in ("model.onnx", "model.onnx.data"):
        assert Path(name).stat().st_mode & stat.S_IROTH == mode & stat.S_IROTH


def test_weights_stay_in_an_archive_beside_the_model(tools):
    shutil.copy(ROOT / "examples/tiny.pt2", "Model.pt2")
    succeed(WINDOWS, tools[WINDOWS], "export", on_drive("model.pt2"), "-o", "model.onnx", "--weights", "archive")
    succeed(WINDOWS, tools[WINDOWS], "diff", "model.pt2", "model.onnx")
