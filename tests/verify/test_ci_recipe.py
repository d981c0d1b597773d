"""The commands of docs/ci.md, run as they stand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import support
import torch


def run_block(index):
    blocks = re.findall(r"```sh\n(.*?)```", (support.ROOT / "docs/ci.md").read_text(), re.DOTALL)
    path = os.pathsep.join([str(support.TOOL.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(["sh", "-ec", blocks[index]], env={**os.environ, "PATH": path}, check=False).returncode


def train(*layers):
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), *layers).eval()
    return support.save(module, (torch.ones(2, 4),), dynamic_shapes=({0: torch.export.Dim("batch")},))


@pytest.mark.usefixtures("warm_python")
def test_the_recipes_pass_a_right_model_and_stop_a_wrong_one():
    support.convert(train(), target="released.onnx")
    shutil.copy(train(), "model.pt2")
    assert [run_block(index) for index in range(3)] == [0, 0, 0]
    assert Path("verify.xml").exists()

    support.convert(train(), target="model.onnx")
    assert run_block(2) == support.DIFFERENT
    shutil.copy(train(torch.nn.BatchNorm1d(3)), "model.pt2")
    assert run_block(0) == support.DIFFERENT


def test_the_workflow_runs_the_recipe_s_commands():
    commands = re.findall(r"run: (pt2bridge verify .*)", (support.ROOT / "examples/check-model.yml").read_text())
    assert len(commands) == 2
    assert all(f"\n{command}\n" in (support.ROOT / "docs/ci.md").read_text() for command in commands)
