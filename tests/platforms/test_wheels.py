"""Each wheel installs without a compiler, outside the checkout, and converts a real model in both directions."""

import re
import shutil
import stat
import struct
import sys
import zipfile
from pathlib import Path

import pytest
import torch
import torchvision
from emulation import ARM, MACOS, NATIVE, RELEASE, WINDOWS, built, checksum, run, succeed
from support import DIFFERENT, ROOT, save

BOTH_WAYS = "import pt2bridge as p; p.to_onnx('模型.pt2', 'model.onnx'); p.to_archive('model.onnx', 'back.pt2')"
FROM_A_MODULE = """import pt2bridge, torch
pt2bridge.export(torch.nn.Linear(4, 3), (torch.ones(2, 4),), "linear.onnx", verify=True)
print(pt2bridge.verify("linear.onnx", "linear.onnx")["equivalent"])"""
# Wine lacks parts of the C library that NumPy needs, so this takes Microsoft's, and of what OpenMP asks about cores.
FOR_PYTORCH = {"WINEDLLOVERRIDES": "ucrtbase=n,b", "KMP_AFFINITY": "disabled"}


@pytest.fixture
def expected(fresh_start, tools):
    """The checksums of the two files that BOTH_WAYS writes."""
    shutil.move(save(torchvision.models.resnet18().eval(), (torch.randn(1, 3, 64, 64),)), "模型.pt2")
    succeed(NATIVE, tools[NATIVE], "export", "模型.pt2", "-o", "expected.onnx")
    succeed(NATIVE, tools[NATIVE], "import", "expected.onnx", "-o", "expected.pt2")
    return [checksum("expected.onnx"), checksum("expected.pt2")]


def written():
    return [checksum("model.onnx"), checksum("back.pt2")]


def test_on_x86_linux(expected):
    succeed(NATIVE, sys.executable, "-m", "venv", "clean")
    bare = {"PATH": str(Path("clean/bin").resolve())}
    succeed(NATIVE, "clean/bin/pip", "install", "--no-index", built(NATIVE, "wheel"), **bare)
    succeed(NATIVE, "clean/bin/python", "-c", BOTH_WAYS, **bare)
    assert written() == expected
    for result in ("model.onnx", "back.pt2"):
        report = succeed(
            NATIVE, "clean/bin/pt2bridge", "verify", "模型.pt2", result, "--python", sys.executable, **bare
        )
        assert "Equivalent" in report


def test_on_arm_linux(expected, arm_python):
    succeed(ARM, arm_python, "-m", "pip", "install", "--no-index", "--target", "site", built(ARM, "wheel"))
    succeed(ARM, arm_python, "-c", BOTH_WAYS, PYTHONPATH="site")
    assert written() == expected
    command = "site/pt2bridge/native/pt2bridge"
    assert "Equivalent" in succeed(ARM, command, "verify", "模型.pt2", "model.onnx", "--python", sys.executable)


def test_on_windows(expected, windows_python, windows_packages):
    succeed(WINDOWS, windows_python, "-m", "venv", "clean")
    python, command = "clean/Scripts/python.exe", "clean/Scripts/pt2bridge.exe"
    succeed(WINDOWS, python, "-m", "pip", "install", "--no-index", built(WINDOWS, "wheel"))
    succeed(WINDOWS, python, "-c", BOTH_WAYS)
    assert written() == expected

    variables = FOR_PYTORCH | {"PYTHONPATH": str(windows_packages)}
    flags = ["--weights", "file", "--precision", "float16", "--verify"]
    assert "Equivalent" in succeed(WINDOWS, command, "export", "模型.pt2", "-o", "model.onnx", *flags, **variables)
    assert not list(Path().glob(".pt2bridge*"))
    done = run(WINDOWS, command, "verify", "expected.onnx", "model.onnx", "--atol=1e-9", "--rtol=0", **variables)
    assert done.returncode == DIFFERENT, done.stderr
    assert "True" in succeed(WINDOWS, python, "-c", FROM_A_MODULE, **variables)
    assert Path("linear.onnx").stat().st_mode & stat.S_IROTH  # although it was drafted in a private folder
    runner = f"{python} {ROOT / 'examples/reference_runner.py'}"
    succeed(WINDOWS, command, "export", ROOT / "examples/tiny.pt2", "-o", "a & b.onnx")
    report = succeed(WINDOWS, command, "verify", "a & b.onnx", "a & b.onnx", "--runner", runner, **variables)
    assert "Equivalent" in report


def test_the_files_for_macos_are_for_its_processor():
    """No machine here runs them."""
    with zipfile.ZipFile(built(MACOS, "wheel")) as wheel:
        for name in ("pt2bridge", "libpt2bridge.dylib"):
            assert struct.unpack_from("<II", wheel.read(f"pt2bridge/native/{name}")) == (0xFEEDFACF, 0x0100000C)
        command = wheel.read("pt2bridge/native/pt2bridge")
    libraries = re.findall(rb"[@/][\w/.-]+\.dylib", command)
    assert libraries == [b"@loader_path/libpt2bridge.dylib", b"/usr/lib/libSystem.B.dylib"]


@pytest.mark.parametrize("platform", [NATIVE, ARM, WINDOWS, MACOS])
def test_each_package_has_the_licence_and_the_notices(platform):
    shutil.unpack_archive(built(platform, "archive"), "archive")
    shutil.unpack_archive(built(platform, "wheel"), "wheel", "zip")
    for name in ("LICENSE", "NOTICE"):
        assert [path.read_bytes() for path in Path().rglob(name)] == [(ROOT / name).read_bytes()] * 2


def test_the_notices_name_every_library_that_is_linked_in():
    pinned = set(re.findall(r"/([\w-]+)/", (ROOT / "tools/release/sources.txt").read_text())) - {"cmocka"}
    assert pinned
    assert all(f"\n{name.replace('libisal', 'ISA-L')}\n---" in (ROOT / "NOTICE").read_text() for name in pinned)


def test_the_library_exports_only_the_public_functions():
    declared = re.findall(r"^(?!typedef)\w.*\b(p2b_\w+)\(", (ROOT / "bridge/pt2bridge.h").read_text(), re.MULTILINE)
    exported = succeed(NATIVE, "nm", "-D", "--defined-only", "--just-symbols", RELEASE / NATIVE / "libpt2bridge.so")
    assert sorted(exported.split()) == sorted(declared)
