"""The module of the wheel."""

import io
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import onnx
import pytest
import torch
from installing import examples

pytestmark = pytest.mark.usefixtures("warm_python")


@torch.library.custom_op("packaged::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


twice.register_fake(torch.empty_like)


class Custom(torch.nn.Module):
    def forward(self, x):
        return twice(x) + twice(x + 1)


def program(*layers):
    module = torch.nn.Sequential(torch.nn.Linear(4, 300), *layers).eval()
    return torch.export.export(module, (torch.ones(2, 4),), dynamic_shapes=({0: torch.export.Dim("batch")},))


def test_live_programs_and_paths_in_both_directions(pt2bridge):
    live, model = program(), Path("modèle 1.onnx")
    names = {"input_names": ["rows"], "output_names": ["scores"], "dim_names": {"rows": {0: "n"}}}
    pt2bridge.to_onnx(live, model, opset=21, weights="file", verify=True, **names)
    assert onnx.load(model).opset_import[0].version == 21
    assert Path("modèle 1.onnx.data").exists()
    summary = pt2bridge.inspect(model)
    assert summary["inputs"] == [{"name": "rows", "dtype": "float32", "shape": ["n", 4]}]
    assert summary["outputs"][0]["name"] == "scores"

    pt2bridge.to_archive(model, "back.pt2", dims={"n": (None, 9)})
    assert [size["max"] for size in pt2bridge.inspect("back.pt2")["ranges"]] == [9]
    assert pt2bridge.diff(live, torch.export.load("back.pt2"), keys_only=True) == []
    report = pt2bridge.verify("back.pt2", model, dims={"n": 7}, rtol={"scores": 0.25}, junit="report.xml")
    assert {(run["sizes"].split(",")[0], run["outputs"][0]["rtol"]) for run in report["runs"]} == {("n=7", 0.25)}
    assert Path("report.xml").exists()
    pt2bridge.to_archive(model, "fixed.pt2", shapes={"rows": [5, None]})
    assert pt2bridge.inspect("fixed.pt2")["inputs"][0]["shape"] == [5, 4]


def test_differences(pt2bridge):
    first, second = program(), program()
    assert [found["name"] for found in pt2bridge.diff(first, second)] == ["0.weight", "0.bias"]
    with pytest.raises(pt2bridge.DifferentError) as raised:
        pt2bridge.verify(first, second)
    assert raised.value.report["first_divergence"]["node"] == "linear"


def test_a_failed_verify_reads_well_in_pytest(pt2bridge):
    pt2bridge.to_onnx(program(), "a.onnx")
    pt2bridge.to_onnx(program(), "b.onnx")
    Path("test_model.py").write_text("import pt2bridge\ndef test_it():\n    pt2bridge.verify('a.onnx', 'b.onnx')\n")
    shown = subprocess.run([sys.executable, "-m", "pytest", "test_model.py"], capture_output=True, check=False).stdout
    assert b"differs in" in shown
    assert b"linear" in shown
    assert b"_api.py" not in shown


def test_errors_say_what_went_wrong(pt2bridge):
    with pytest.raises(pt2bridge.UnsupportedError, match="2 uses") as raised:
        pt2bridge.to_onnx(program(Custom()), "model.onnx")
    assert pickle.loads(pickle.dumps(raised.value)).operators == ["packaged.twice.default"]
    Path("junk").write_text("version https://git-lfs.github.com/spec/v1\n")
    for error, words, call in [
        (pt2bridge.InvalidInputError, "LFS", lambda: pt2bridge.to_archive("junk", "model.pt2")),
        (pt2bridge.SystemFailureError, "absent", lambda: pt2bridge.inspect("absent")),
        (pt2bridge.UsageError, "opset", lambda: pt2bridge.to_onnx("junk", "model.onnx", opset=3)),
        (pt2bridge.UsageError, "zero byte", lambda: pt2bridge.inspect("junk\0.pt2")),
        (pt2bridge.UsageError, "live", lambda: pt2bridge.to_onnx(program(), "model.onnx", weights="archive")),
        (TypeError, "torch.export.export", lambda: pt2bridge.to_onnx(Custom(), "model.onnx")),
        (TypeError, "BytesIO", lambda: pt2bridge.to_onnx(program(), io.BytesIO())),
        (TypeError, "int", lambda: pt2bridge.to_archive("junk", 3)),
        (TypeError, "dict", lambda: pt2bridge.verify("junk", "junk", inputs={"x": [1]})),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert os.listdir() == ["junk"]


def test_warnings_are_python_s(pt2bridge):
    pt2bridge.to_onnx(torch.export.export(torch.nn.Identity(), (torch.ones(2, dtype=torch.uint32),)), "model.onnx")
    with pytest.warns(pt2bridge.ConversionWarning, match="uint32") as caught:
        pt2bridge.to_archive("model.onnx", "back.pt2")
    assert caught.pop(pt2bridge.ConversionWarning).filename == __file__


def test_ctrl_c_cancels_the_call_and_its_runner(pt2bridge):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
    pt2bridge.to_onnx(program(), "model.onnx")
    os.mkfifo("started")
    runner = []

    def interrupt():
        runner.append(int(Path("started").read_text()))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        pt2bridge.verify("model.onnx", "model.onnx", runner="read request; echo $$ >started; exec sleep 100 #")
    with pytest.raises(ProcessLookupError):
        os.kill(runner[0], 0)


def test_the_helper_for_pytest_leaves_the_inputs_and_a_page(pt2bridge):
    [test] = [code for kind, code in examples("docs/ci.md") if kind == "python"]
    Path("test_model.py").write_text(test)
    torch.export.save(program(), "model.pt2")
    for source, status in ("model.pt2", 0), (program(), 1):
        pt2bridge.to_onnx(source, "model.onnx")
        done = subprocess.run([sys.executable, "-m", "pytest", "test_model.py"], capture_output=True, check=False)
        assert (done.returncode, Path("reports/report.html").exists()) == (status, bool(status))
    assert b"--inputs reports/inputs.npz" in done.stdout
    with pytest.raises(pt2bridge.DifferentError, match="the given inputs"):
        pt2bridge.verify("model.pt2", "model.onnx", inputs="reports/inputs.npz")
