"""What every end-to-end test starts from: a fixed seed and an empty folder."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch

pytest.register_assert_rewrite("support")
torch.set_num_threads(1)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads, which no module has made it do yet


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_configure(config):
    if config.getoption("--full"):
        os.environ["PT2BRIDGE_FULL"] = "1"


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def warm_python():
    """Makes $PT2BRIDGE_PYTHON one that starts at once."""
    script = Path(__file__).parent / "support/warm_python.py"
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        python = Path(folder) / "python"
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}" "{folder}/socket" "$@"\n')
        python.chmod(0o700)
        patch.setenv("PT2BRIDGE_PYTHON", str(python))
        with subprocess.Popen(
            [sys.executable, "-I", script, "serve", f"{folder}/socket"], stdout=subprocess.PIPE
        ) as server:
            assert server.stdout.readline() == b"ready\n"
            yield python
            server.kill()
