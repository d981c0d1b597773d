"""The manual's fine-tune, as it stands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
from support import ROOT, TOOL


def interface(path):
    graph = onnx.load(path).graph
    return [port.name for port in (*graph.input, *graph.output)], {weight.name for weight in graph.initializer}


def test_from_an_onnx_file_to_an_onnx_file(monkeypatch):
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(Path(TOOL).parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    monkeypatch.setenv("PT2BRIDGE_PYTHON", sys.executable)
    names = {}
    for kind, code in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/fine-tuning.md").read_text(), re.DOTALL):
        if kind == "python":
            exec(code, names)
        else:
            subprocess.run(["sh", "-ec", code], check=True)
    print(f"\nThe loss falls from {names['losses'][0]:.2f} to {names['losses'][-1]:.2f}.")
    assert names["losses"][-1] < names["losses"][0] / 2
    assert interface("tuned.onnx") == interface("minilm/onnx/model.onnx")
