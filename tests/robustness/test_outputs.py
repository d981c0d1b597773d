"""Where an output may go: links, streams and odd names, and who may read it there."""

import json
import os
import pty
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch
from support import SYSTEM, TOOL, UNSUPPORTED, USAGE, command, save
from test_any_file import assert_all_fail

WRITERS = ["export in.pt2", "import in.onnx", "upgrade in.pt2"]
WITH_AND_WITHOUT_VERIFY = pytest.mark.parametrize("verify", [[], ["--verify"]], ids=["plain", "verified"])
X = torch.linspace(-1, 1, 200)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("original"))
        torch.manual_seed(0)
        layer = torch.nn.Linear(200, 400)  # more than a pipe holds
        return save(layer, (X,)), layer(X).detach()


@pytest.fixture(autouse=True)
def inputs(original, fresh_start, warm_python):
    earlier = os.umask(0o022)
    shutil.copy(original[0], "in.pt2")
    run("export in.pt2 -o in.onnx")
    yield
    os.umask(earlier)


def run(line, *words):
    done = command(*line.split(), *words)
    assert (done.returncode, done.stderr) == (0, "")


def piped(line, stdout=subprocess.PIPE):
    return subprocess.run([TOOL, *line.split()], stdout=stdout, stderr=subprocess.PIPE, timeout=100, check=False)


def assert_loads(path, original):
    onnx.checker.check_model(path)
    assert len(onnx.load(path).graph.initializer[0].raw_data) == 200 * 400 * 4
    [answer] = onnxruntime.InferenceSession(path).run(None, {"input": X.numpy()})
    torch.testing.assert_close(torch.from_numpy(answer), original[1])


def mode(path):
    return Path(path).stat().st_mode & 0o777


@WITH_AND_WITHOUT_VERIFY
@pytest.mark.parametrize(
    ("older", "expected"),
    [
        ({}, (0o644, 0o644)),
        ({"out": 0o600}, (0o600, 0o600)),
        ({"out": 0o640, "out.data": 0o644}, (0o640, 0o640)),
        ({"out": 0o664, "out.data": 0o600}, (0o664, 0o600)),
        ({"out.data": 0o600}, (0o644, 0o600)),
    ],
)
def test_the_weights_are_as_private_as_the_model_and_as_they_were(older, expected, verify):
    for name, permissions in older.items():
        Path(name).touch()
        Path(name).chmod(permissions)
    run("export in.pt2 -o out --weights=file", *verify)
    assert (mode("out"), mode("out.data")) == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can give a file away")
def test_the_same_people_may_read_the_new_files():
    anyone = 2**32 - 1
    entries = [(0x01, 6, anyone), (0x02, 4, 1234), (0x04, 0, anyone), (0x10, 4, anyone), (0x20, 0, anyone)]
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    for name in ("listed", "plain"):
        Path(name).touch(0o640)
        os.chown(name, 4321, 5678)
    try:
        os.setxattr("listed", "system.posix_acl_access", access_list)
    except OSError:
        pytest.skip("this file system has no access lists")
    os.setxattr(".", "system.posix_acl_default", access_list)
    for name in ("listed", "plain"):
        run(f"export in.pt2 -o {name} --weights=file")
    for name in ("listed", "listed.data", "plain", "plain.data"):
        assert (os.stat(name).st_uid, os.stat(name).st_gid, mode(name)) == (4321, 5678, 0o640)
        lists = [os.getxattr(name, key) for key in os.listxattr(name) if "posix_acl" in key]
        assert lists == [access_list] * name.startswith("listed")


@pytest.mark.parametrize("weights", ["file", "archive"])
def test_nobody_else_can_read_a_private_result_while_it_is_verified(weights):
    Path("out").touch(0o600)
    Path("tmp").mkdir()
    Path("python").write_text('#!/bin/sh\nfind . -name ".pt2bridge-*" -printf "%m\\n" >> modes\n')
    Path("python").chmod(0o700)
    line = f"export in.pt2 -o out --weights={weights} --verify --python ./python"
    assert command(*line.split(), env=os.environ | {"TMPDIR": "tmp"}).returncode == SYSTEM
    assert {"700"} <= set(Path("modes").read_text().split()) <= {"700", "600"}


@WITH_AND_WITHOUT_VERIFY
@pytest.mark.parametrize(
    ("name", "data"),
    [("a..b.onnx", "a%2E.b.onnx.data"), ("a.", "a%2E.data"), ("...", "%2E%2E%2E.data"), ("#é %", "#é %.data")],
)
def test_the_data_of_any_name_loads(name, data, verify, original):
    run("export in.pt2 --weights=file -o", name, *verify)
    assert set(os.listdir()) == {"in.pt2", "in.onnx", name, data}
    assert_loads(name, original)


def test_the_data_of_a_name_that_is_not_utf8_loads(original):
    run("export in.pt2 --weights=file -o", os.fsdecode(b"caf\xe9"))
    assert Path("caf%E9.data").exists()
    assert_loads(Path(os.fsdecode(b"caf\xe9")).rename("renamed"), original)


@pytest.mark.parametrize(
    ("make", "name", "cause"),
    [(shutil.copy, "a..b.pt2", "`..`"), (shutil.copy, os.fsdecode(b"\xe9"), "UTF-8"), (os.link, "twin", "hard links")],
)
def test_weights_stay_only_in_an_archive_that_onnx_would_read(make, name, cause):
    make("in.pt2", name)
    line = "export {} -o out --weights=archive"
    assert_all_fail(UNSUPPORTED, f"{cause}.*--weights file", [line, f"{line} --verify"], name)


@pytest.mark.parametrize("line", [*WRITERS, "export in.pt2 --verify", "parse in.ir"])
@pytest.mark.parametrize("exists", [False, True])
def test_an_output_is_written_through_a_chain_of_links(line, exists):
    Path("in.ir").write_text(command("print", "in.onnx", "--tensors").stdout)
    Path("store").mkdir()
    Path("link.onnx").symlink_to("store/next")
    Path("store/next").symlink_to("real")
    if exists:
        Path("store/real").touch()
    run(f"{line} -o link.onnx")
    run(f"{line} -o plain.onnx")
    assert (os.readlink("link.onnx"), os.readlink("store/next")) == ("store/next", "real")
    assert Path("store/real").read_bytes() == Path("plain.onnx").read_bytes()


@WITH_AND_WITHOUT_VERIFY
@pytest.mark.parametrize("real", ["v1.onnx", "store/v1.onnx", "store/latest.onnx"])
def test_a_model_with_data_loads_by_its_link_and_by_its_own_name(real, verify, original):
    Path("store").mkdir()
    Path(real).touch(0o600)
    Path(f"{real}.data").write_bytes(bytes(1 << 20))
    Path("latest.onnx").symlink_to(real)
    run("export in.pt2 -o latest.onnx --weights=file", *verify)
    assert Path("latest.onnx").is_symlink()
    assert_loads("latest.onnx", original)
    assert_loads(real, original)
    found = {str(path): mode(path) for path in Path().rglob("*.data")}
    assert found == {f"{real}.data": 0o600, f"{Path(real).name}.data": 0o600}


def test_a_pair_of_links_leads_to_one_pair_of_files(original):
    Path("store").mkdir()
    for name in ("out", "out.data"):
        Path(name).symlink_to(f"store/{name}")
    run("export in.pt2 -o out --weights=file")
    assert Path("out").is_symlink() and Path("out.data").is_symlink()
    assert_loads("store/out", original)


def test_links_that_would_break_a_model_are_wrong_usage():
    Path("store").mkdir()
    Path("out.data").symlink_to("store/weights")
    assert_all_fail(USAGE, "out.data is a symbolic link", ["export in.pt2 -o out --weights=file"])
    Path("link").symlink_to("store/in.onnx")
    for verify in ("", "--verify"):
        assert_all_fail(USAGE, "those of in.onnx belong", [f"export in.pt2 -o link --weights=file {verify}"])
        assert_all_fail(USAGE, "same folder", [f"export in.pt2 -o link --weights=archive {verify}"])


@pytest.mark.parametrize("line", [*WRITERS, "export in.pt2 --verify"])
def test_a_stream_gets_the_bytes_of_the_file_and_nothing_else(line):
    run(f"{line} -o out")
    os.mkfifo("pipe")
    before, expected = set(os.listdir()), Path("out").read_bytes()
    done = piped(f"{line} -o -")
    assert (done.returncode, done.stdout) == (0, expected)
    assert (b"Equivalent" in done.stderr) == ("--verify" in line)
    with tempfile.TemporaryFile(buffering=0) as unnamed:
        unnamed.write(b"earlier")
        assert piped(f"{line} -o /dev/stdout", unnamed).returncode == 0
        assert os.pread(unnamed.fileno(), 1 << 20, 0) == b"earlier" + expected
    with subprocess.Popen([TOOL, *line.split(), "-o", "pipe"], stdout=subprocess.DEVNULL) as writer:
        assert Path("pipe").read_bytes() == expected
    assert writer.returncode == 0
    assert Path("pipe").is_fifo()
    assert set(os.listdir()) == before


def test_a_device_is_written_to():
    terminal, device = pty.openpty()
    with open(terminal, "rb", buffering=0) as screen, open(device, "wb") as output:
        for target in ("-", os.ttyname(device)):
            done = piped(f"export in.pt2 -o {target}", output)
            assert (done.returncode, b"is a terminal" in done.stderr) == (USAGE, True)
        run(f"verify in.onnx in.onnx --json {os.ttyname(device)}")
        assert screen.read(18) == b'{"equivalent":true'


def test_the_files_of_verify_may_go_to_standard_output():
    done = piped("verify in.onnx in.onnx --json -")
    assert json.loads(done.stdout)["equivalent"]
    assert b"Equivalent" in done.stderr
    Path("runs.npz").write_bytes(piped("verify in.onnx --record -").stdout)
    run("verify runs.npz in.onnx")
    assert_all_fail(USAGE, "are one file", ["verify in.onnx in.onnx --json - --junit -"])


def test_what_cannot_go_to_a_stream_says_why():
    lines = [f"export in.pt2 -o - --weights={mode} {flag}" for mode in ("file", "archive") for flag in ("", "--verify")]
    assert_all_fail(USAGE, "is a stream, so no weights can lie beside it", lines)
    assert_all_fail(USAGE, "tells its format", ["parse in.ir -o -"])


def test_a_stream_gets_nothing_of_a_damaged_model():
    data = bytearray(Path("in.pt2").read_bytes())
    data[300_000] ^= 1
    Path("in.pt2").write_bytes(data)
    done = piped("export in.pt2 -o -")
    assert (b"CRC" in done.stderr, done.stdout) == (True, b"")
