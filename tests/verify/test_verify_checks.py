"""verify on models whose runs fail where PyTorch raises an error."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from support import INVALID, command, convert, save
from torch import nn
from torch.export import Dim
from verifying import failure, verify

pytestmark = pytest.mark.usefixtures("warm_python")
ROWS = ({0: Dim.DYNAMIC},)


def branching(x):
    return x.sin() if x.shape[0] > 10 and x.shape[0] % 3 == 0 else x.cos()


def positive(x):
    torch._assert_async((x > 0).all(), "x is positive")
    return x.log().sin()


def positive_sum(x):
    return positive(x.double()).sum().sin()


def counted(x, count):
    kept = count.item()
    torch._check(kept >= 12)
    torch._check(kept <= 15)
    return x[:kept].sin()


def saved(function):
    inputs = (torch.rand(18, 2) + 1, torch.tensor(13))[: function.__code__.co_argcount]
    return save(function, inputs, dynamic_shapes=None if function is counted else ROWS)


@pytest.mark.parametrize("function", [branching, positive, positive_sum, counted])
def test_inputs_pass_the_checks_and_a_fault_is_put_down_to_its_own_node(function):
    exported = convert(archive := saved(function))
    report = verify(archive, exported.path)
    assert report["equivalent"] and len(report["runs"]) >= 3
    assert "Equivalent" in command("import", exported.path, "-o", "back.pt2", "--verify").stdout
    *_, faulty = (node for node in exported.model.graph.node if node.op_type == "Sin")
    faulty.op_type = "Tanh"
    onnx.save(exported.model, "faulty.onnx")
    found = verify(archive, Path("faulty.onnx"))["first_divergence"]
    assert (found["node"], found["operator"]) == (faulty.name, "Tanh")
    assert found["reference_node"].startswith("sin")


def test_guards_hold_in_an_archive_without_examples():
    program = torch.export.load(saved(branching))
    program.example_inputs = None
    torch.export.save(program, "bare.pt2")
    assert verify(Path("bare.pt2"), convert(Path("bare.pt2")).path)["equivalent"]


def test_a_failed_check_is_named():
    checked = convert(saved(branching)).path
    report = verify(saved(lambda x: x.sin()), checked)
    check = report["problem"].removeprefix("A runs, but B does not: the check `").removesuffix("` fails")
    assert check in ("args_0.size(0)%3 == 0", "args_0.size(0) >= 11")  # the first size breaks both
    assert check in report["first_divergence"]["node"]
    np.savez("inputs.npz", args_0=-np.ones((3, 2), np.float32))
    model = convert(saved(positive)).path
    assert "the check `x is positive` fails" in failure(INVALID, model, model, "--inputs", "inputs.npz")


@pytest.mark.parametrize("dtype", [torch.int64, torch.int16])
def test_ids_that_wait_for_checks_still_cover_their_table(dtype):
    class Table(nn.Embedding):
        def forward(self, ids):
            return super().forward(ids.long())

    archive = save(Table(50, 4), (torch.ones(3, 2, dtype=dtype),), dynamic_shapes=({0: Dim("rows", min=3, max=9)},))
    assert command("verify", convert(archive).path, "--record", "runs.npz").returncode == 0
    recording = np.load("runs.npz")
    assert len(json.loads(recording["pt2bridge_recording"].tobytes())["runs"]) >= 3
    assert (recording["run_0_input_0"].min(), recording["run_0_input_0"].max()) == (0, 49)
