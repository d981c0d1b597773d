"""Each way of installing, done once, outside the checkout."""

import importlib
import os
import sys

import pytest
from installing import BUILD, run
from support import ROOT


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", ROOT, "--wheel-dir", folder)
    [path] = folder.iterdir()  # nothing else, since it depends on nothing
    return path


@pytest.fixture(scope="session")
def pt2bridge(wheel, tmp_path_factory):
    """The wheel's module in this process, and its command on the PATH."""
    folder = tmp_path_factory.mktemp("site")
    run(sys.executable, "-m", "pip", "install", wheel, "--target", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder))
        patch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        yield importlib.import_module("pt2bridge")


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture(scope="session")
def optimum(tmp_path_factory):
    """A folder for the Python path of another process."""
    folder, packages = tmp_path_factory.mktemp("optimum"), ROOT / "tests/packages/optimum.txt"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, "--requirement", packages)
    return str(folder)
