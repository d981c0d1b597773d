"""Each way of installing converts and verifies a model, outside the checkout."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from installing import BUILD, complete, examples, run
from support import ROOT

pytestmark = pytest.mark.usefixtures("warm_python")


@pytest.fixture(autouse=True)
def model(fresh_start):
    shutil.copy(ROOT / "examples/tiny.pt2", "model.pt2")


def assert_converts_and_verifies(tool):
    run(tool, "export", "model.pt2", "-o", "model.onnx")
    run(tool, "import", "model.onnx", "-o", "back.pt2")
    assert "Equivalent" in run(tool, "verify", "model.onnx", "back.pt2")


def assert_works_in_a_clean_environment(requirement):
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/pip", "install", requirement)
    installed = re.findall(r"^[\w-]+", run("clean/bin/pip", "freeze"), re.MULTILINE)
    assert installed == ["pt2bridge"]
    assert_converts_and_verifies("clean/bin/pt2bridge")
    script = "import pt2bridge as p; p.to_onnx('model.pt2', 'm.onnx'); print(p.verify('model.pt2', 'm.onnx')['runs'])"
    assert "largest_error" in run("clean/bin/python", "-c", script)


def test_the_wheel_is_small_and_carries_its_libraries(wheel):
    assert wheel.stat().st_size < 2 << 20
    assert "pt2bridge/py.typed" in zipfile.ZipFile(wheel).namelist()
    assert_works_in_a_clean_environment(wheel)
    for binary in ("pt2bridge", "libpt2bridge.so"):
        [path] = Path("clean/lib").glob(f"*/site-packages/pt2bridge/native/{binary}")
        found = re.findall(r"(lib[\w-]+)\S* => (\S+)", run("ldd", path))
        assert {name for name, place in found if "/native/" not in place} <= {"libc", "libm", "libz", "libcrypto"}


def test_the_licence_and_the_notices_are_in_each_package(wheel, prefix):
    with zipfile.ZipFile(wheel) as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    assert b"License-Expression: Apache-2.0" in files["METADATA"]
    for name in ("LICENSE", "NOTICE"):
        assert files[name] == (prefix / "share/doc/pt2bridge" / name).read_bytes() == (ROOT / name).read_bytes()
    carried = {name.partition(".so")[0] for name in files if ".so" in name} - {"libpt2bridge"}
    titles = {"libprotobuf-c": "protobuf-c", "libjson-c": "json-c", "libisal": "ISA-L", "libbz2": "bzip2"}
    assert carried
    assert all(f"\n{titles.get(name, name)}\n---" in files["NOTICE"].decode() for name in carried)


def test_pip_installs_from_git():
    assert_works_in_a_clean_environment(f"git+file://{ROOT}")


def test_the_deb():
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    [package] = Path.cwd().glob("*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libzip", "libjson-c", "libprotobuf-c", "libisal"))
    run("dpkg-deb", "--extract", package, "root")
    assert Path("root/usr/include/pt2bridge.h").exists()
    assert_converts_and_verifies("root/usr/bin/pt2bridge")


def test_cmake_installs_the_command(prefix):
    assert_converts_and_verifies(prefix / "bin/pt2bridge")


def test_only_the_public_functions_are_exported(prefix):
    declared = re.findall(r"^(?!typedef)\w.*\b(p2b_\w+)\(", (prefix / "include/pt2bridge.h").read_text(), re.MULTILINE)
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", prefix / "lib/libpt2bridge.so").split()
    assert sorted(exported) == sorted(declared)


def test_the_c_example_builds_with_pkg_config_and_with_cmake(prefix):
    blocks = dict(examples("docs/library.md"))
    Path("example.c").write_text(blocks["c"])
    Path("CMakeLists.txt").write_text(blocks["cmake"])
    run("sh", "-ec", blocks["sh"], PKG_CONFIG_PATH=prefix / "lib/pkgconfig", LD_LIBRARY_PATH=prefix / "lib")
    assert Path("model.onnx.data").exists()
    Path("model.onnx").unlink()
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    run("build/example")
    assert "Equivalent" in run(prefix / "bin/pt2bridge", "verify", "model.pt2", "model.onnx")


def test_the_man_page_has_every_command_s_help(prefix):
    page = run("groff", "-man", "-Tascii", "-P-cbou", "-ww", prefix / "share/man/man1/pt2bridge.1")
    commands = re.findall(r"^  (\w+)  ", run(prefix / "bin/pt2bridge", "--help"), re.MULTILINE)
    assert len(commands) > 1
    for command in commands:
        assert " ".join(run(prefix / "bin/pt2bridge", command, "--help").split()) in " ".join(page.split())


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("i", ["import", "inspect"]),
        ("export model.pt2 --o", ["--opset", "--optimize", "--output", "--output-names"]),
        ("export --weights f", ["file"]),
        ("diff --k", ["--keys-only"]),
        ("export mod", []),  # which leaves file names to the shell
    ],
)
def test_completion(prefix, line, offers):
    assert complete(prefix, line) == offers
