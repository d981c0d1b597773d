"""The commands from the archives, and a Python for each emulated platform."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from emulation import EMULATORS, RELEASE, WINDOWS, WINE, built


@pytest.fixture(scope="session", autouse=True)
def wine():
    """A server that stays, and the services that a first program starts: they would keep that one's pipes open."""
    quiet = {"env": os.environ | WINE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    Path(WINE["WINEPREFIX"]).mkdir(exist_ok=True)
    subprocess.run(["wineserver", "--persistent"], check=False, **quiet)
    subprocess.run([*EMULATORS[WINDOWS], "winecfg", "-v", "win10"], check=True, **quiet)
    yield
    subprocess.run(["wineserver", "--kill"], check=False, **quiet)


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    """Each platform's command."""
    found = {}
    for platform in EMULATORS:
        folder = tmp_path_factory.mktemp(platform)
        shutil.unpack_archive(built(platform, "archive"), folder)
        [found[platform]] = folder.glob("*/pt2bridge*")
    return found


def python_for(platform, *packages):
    """Its folder. It is kept between runs."""
    folder = RELEASE / "pythons" / "-".join((platform, *packages)).replace("=", "")
    if not shutil.which("micromamba"):
        pytest.skip("micromamba installs the Python of another platform")
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--platform", platform]
        subprocess.run([*create, "--prefix", folder, *packages], check=True)
        (folder / "ready").touch()
    return folder


@pytest.fixture(scope="session")
def arm_python():
    return python_for("linux-aarch64", "python=3.10", "pip") / "bin/python"


@pytest.fixture(scope="session")
def windows_python():
    return python_for("win-64", "python=3.11") / "python.exe"


@pytest.fixture(scope="session")
def windows_packages(tmp_path_factory):
    """A folder with PyTorch and ONNX Runtime."""
    folder = tmp_path_factory.mktemp("packages")
    choice = ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:", "--no-deps"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *choice, "--target", folder]
    subprocess.run([*pip, "--requirement", Path(__file__).with_name("windows.txt")], check=True)
    return folder
