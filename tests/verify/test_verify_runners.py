"""Runners that are another runtime or are broken, and the NumPy files that verify reads and writes."""

import shlex
import sys
import zipfile
from pathlib import Path

import importing
import numpy as np
import pytest
import support
import torch
from support import INVALID, ROOT, SYSTEM, USAGE
from verifying import failure, verify

pytestmark = pytest.mark.usefixtures("warm_python")
X, IDS = np.arange(8, dtype=np.float32).reshape(2, 4), np.array([1, 0])


def picker(operator="Tanh"):
    body = f"t = {operator}(x)  y = Gather<axis = 1>(t, ids)"
    return importing.saved(f"g (float[n, 4] x, int64[n] ids) => (float[n, n] y) {{ {body} }}")


def test_a_second_runtime_runs_b():
    runner = shlex.join([sys.executable, str(ROOT / "examples/reference_runner.py")])
    assert verify(picker(), picker(), "--runner", runner)["equivalent"]
    assert verify(picker(), picker("Sin"), "--runner", runner)["first_divergence"]["node"] == "t"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--python", "no-such-python"], "No such file"),
        (["--preload", "no_such_module"], "no_such_module"),
        (["--runner", "no-such-runner"], "not found"),
        (["--runner", "true"], "without an answer"),
        (["--runner", "kill -SEGV $$;"], "without an answer"),
        (["--runner", "sleep 300;", "--timeout", "8"], "no answer in 8 s"),
        (["--runner", """read line; echo '{"count": 1}'; :"""], "no outputs"),
        (["--runner", """read line; echo '{"count": 0}'; :"""], "no outputs"),
        (["--runner", "read line; echo '{oops'; :"], "cannot be read"),
    ],
)
def test_a_broken_runner_is_never_a_pass(flags, cause):
    assert cause in failure(SYSTEM, picker(), picker(), "--json", "report.json", *flags)
    assert not Path("report.json").exists()


def test_a_shape_must_name_an_input():
    assert "--shape z" in failure(USAGE, picker(), picker(), "--shape", "z=2,4")


def test_a_recording_stands_in_for_the_reference():
    assert support.command("verify", picker(), "--record", "runs.npz").returncode == 0
    assert verify(Path("runs.npz"), picker())["equivalent"]
    assert not verify(Path("runs.npz"), picker("Sin"))["equivalent"]
    np.savez_compressed("again.npz", **np.load("runs.npz"))
    assert verify(Path("again.npz"), picker())["equivalent"]
    np.savez("short.npz", **{name: x for name, x in np.load("runs.npz").items() if name != "run_1_input_1"})
    assert "`ids`" in failure(INVALID, "short.npz", picker())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f4")])
def test_given_inputs_are_used_as_numpy_wrote_them(save, x):
    save("inputs.npz", ids=IDS, x=x)
    assert verify(picker(), picker(), "--inputs", "inputs.npz", "--record", "runs.npz")["equivalent"]
    np.testing.assert_allclose(np.load("runs.npz")["run_0_output_0"], np.tanh(X)[:, IDS], rtol=1e-6)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": X}, ["`ids`", "missing"]),
        ({"x": X, "ids": IDS, "extra": X}, ["`extra`", "no such input"]),
        ({"x": X.astype(np.float64), "ids": IDS}, ["`x`", "float64", "float32"]),
        ({"x": X[0], "ids": IDS}, ["`x`", "rank"]),
        ({"x": X[:, :3], "ids": IDS}, ["`x`", "axis 1 must be 4"]),
        ({"x": X, "ids": IDS[:1]}, ["`ids`", "n is 2 elsewhere"]),
        ({"x": X, "ids": np.array([None, 1])}, ["`ids`", "Python objects"]),
        ({"x": X, "ids": np.array(["a", "b"])}, ["`ids`", "<U1"]),
        ({"x": X, "ids": IDS + 9}, ["does not run", "bounds"]),
    ],
)
def test_mismatched_inputs_are_named(arrays, words):
    np.savez("inputs.npz", **arrays)
    message = failure(INVALID, picker(), picker(), "--inputs", "inputs.npz")
    assert all(word in message for word in words), message


def test_damaged_files_are_named():
    np.savez("inputs.npz", x=X, ids=IDS)
    np.save("one.npy", X)
    whole, one = Path("inputs.npz").read_bytes(), Path("one.npy").read_bytes()
    Path("cut.npz").write_bytes(whole[:200])
    Path("flipped.npz").write_bytes(whole.replace(X.tobytes(), X[::-1].tobytes()))
    for name, content in {
        "short": one[:-4],
        "header": one.replace(b"'shape'", b"'shope'"),
        "text": b"1, 2, 3, 4, 5, 6",
    }.items():
        with zipfile.ZipFile(f"{name}.npz", "w") as archive:
            archive.writestr("x.npy", content)
    causes = {
        "one.npy": "numpy.savez",
        "cut.npz": "cut short",
        "flipped.npz": "`x` is damaged",
        "short.npz": "`x` has more or less data",
        "header.npz": "`x` has a damaged header",
        "text.npz": "`x` is not in NumPy's format",
    }
    for name, cause in causes.items():
        assert cause in failure(INVALID, picker(), picker(), "--inputs", name)
    assert "not a recording" in failure(INVALID, "inputs.npz", picker())


@pytest.mark.parametrize("flag", ["--python", "--runner"])
@pytest.mark.parametrize("setting", [None, "0"])
def test_a_runner_starts_with_the_telemetry_of_onnx_runtime_off(flag, setting, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    if setting:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", setting)
    monkeypatch.setenv("OTHER", "kept")
    Path("runner").write_text('#!/bin/sh\necho "[$ORT_DISABLE_TELEMETRY $OTHER]" >&2\n')
    Path("runner").chmod(0o700)
    assert "[1 kept]" in failure(SYSTEM, picker(), picker(), flag, "./runner")


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "opencv", "tract", "reference"])
def test_each_runtime_runs_b_and_locates_a_fault(runtime):
    def model(operator):
        return importing.saved(f"g (float[n, 4] x) => (float[n, 4] y) {{ t = {operator}(x)  y = Mul(t, x) }}")

    assert verify(model("Tanh"), model("Tanh"), "--runtime", runtime)["equivalent"]
    assert verify(model("Tanh"), model("Sigmoid"), "--runtime", runtime)["first_divergence"]["node"] == "t"


def test_export_verifies_on_its_target_and_a_missing_package_is_named(monkeypatch):
    archive = support.save(torch.nn.Linear(4, 3), (torch.ones(2, 4),))
    assert "Equivalent" in support.command("export", archive, "-o", "m.onnx", "--target", "opencv", "--verify").stdout
    Path("sitecustomize.py").write_text("import sys\nsys.modules['cv2'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    message = support.failure(SYSTEM, archive, "--target", "opencv", "--verify", "--python", sys.executable)
    assert f"{sys.executable} -m pip install opencv-python-headless" in message
    assert "--runtime" in failure(USAGE, "m.onnx", archive, "--runtime", "tract")


def test_a_runner_that_dies_is_described():
    b = picker()
    message = failure(SYSTEM, picker(), b, "--runner", "read request; kill -SEGV $$;")
    assert all(words in message for words in (str(b), "signal 11", "float32[2, 4], int64[2]")), message


def test_inputs_that_end_the_process_of_a_are_passed_over():
    Path("fragile.py").write_text(
        "import numpy, os\n"
        "save = numpy.savez\n"
        "def savez(path, **arrays):\n"
        "    if len(arrays['output_0']) == 1:\n        os.abort()\n"
        "    save(path, **arrays)\n"
        "numpy.savez = savez\n"
    )
    Path("python").write_text(f'#!/bin/sh\nPYTHONPATH=. exec "{sys.executable}" "$@"\n')
    Path("python").chmod(0o700)
    report = verify(picker(), picker(), "--python", "./python", "--preload", "fragile")
    assert report["equivalent"]
    assert "signal 6" in report["notes"][0]
