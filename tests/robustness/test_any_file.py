"""What every command promises: about damage, wrong kinds of file, files that were passed on, and its own inputs."""

import io
import json
import os
import re
import shutil
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import importing
import numpy as np
import onnx
import pytest
import torch
from support import INVALID, ROOT, SYSTEM, TOOL, USAGE, command, save
from test_damaged import WEIGHTS, saved_by
from test_import_damaged import with_functions
from test_import_reading import external, holder
from verifying import verify

OLD = ROOT / "tests/acceptance/archives/torch-2.4/constants.pt2"
NO_PYTHON = "--python false"
READERS = ["inspect {}", "print {}", "diff {} good.pt2", "diff good.pt2 {}", f"verify good.pt2 {{}} {NO_PYTHON}"]
ARCHIVE_READERS = ["export {} -o out", "upgrade {} -o out"]
ONNX_READERS = ["import {} -o out", "export good.pt2 --rules {} -o out"]
TEXT_READERS = ["parse {} -o out.pt2"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("original"))
        torch.manual_seed(0)
        return save(torch.nn.Sequential(torch.nn.Linear(20, 30)), (torch.ones(2, 20),))


@pytest.fixture
def entries(original):
    """Also puts good.pt2 and good.onnx in the test's folder."""
    shutil.copy(original, "good.pt2")
    assert command("export", "good.pt2", "-o", "good.onnx").returncode == 0
    with zipfile.ZipFile(original) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_all_fail(status, cause, lines, name=""):
    before = contents()
    for line in lines:
        done = command(*(word.format(name) for word in line.split()))
        assert done.returncode == status, (line, done.stderr)
        assert re.search(cause, done.stderr), (line, done.stderr)
        assert contents() == before, line


class Stream(io.BytesIO):
    """A zip file that is written to a pipe has its sizes after the data."""

    def seek(self, *_):
        raise OSError


def zipped(entries, root="model/", compression=zipfile.ZIP_STORED, zip64=False, kind=io.BytesIO, comment=b""):
    data = kind()
    with zipfile.ZipFile(data, "w", compression) as archive:
        archive.comment = comment
        for name, content in entries.items():
            with archive.open(root + name, "w", force_zip64=zip64) as entry:
                entry.write(content)
    return data.getvalue()


def with_zip64_directory(entries):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        return zipped(entries, zip64=True)


def by_finder(entries):
    forks = {f"__MACOSX/model/{Path(name).with_name('._' + Path(name).name)}": b"fork" for name in entries}
    clutter = {"model/": b"", "model/data/weights/": b"", "model/.DS_Store": b"x", "model/extra/._notes": b"x"}
    own = {f"model/{name}": content for name, content in reversed(entries.items())}
    return zipped(forks | clutter | own, "", zipfile.ZIP_DEFLATED, kind=Stream)


REPACKED = {
    "by Finder": by_finder,
    "added top folder": lambda entries: zipped(entries, "Téléchargements/mon modèle/"),
    "zip64": with_zip64_directory,
    "data descriptors": lambda entries: zipped(entries, kind=Stream, comment=b"sent by mail"),
}


def results_of(path, *lines):
    results = []
    for line in lines:
        Path("out").write_text("")
        done = command(*(word.format(path) for word in line.split()))
        assert done.returncode == 0, (line, done.stderr)
        results += [done.stdout, Path("out").read_bytes(), "=file" in line and Path("out.data").read_bytes()]
    return results


def elsewhere(data):
    path = Path("mes données (1)/-modèle e\u0301 final.zip.bin")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("change", REPACKED)
def test_a_repacked_archive_gives_the_same_results(entries, change, warm_python):
    path = elsewhere(REPACKED[change](entries))
    lines = [*ARCHIVE_READERS, "export {} -o out --weights=file", "inspect {} --json", "print {} --tensors"]
    assert results_of(path, *lines, "diff {} good.onnx") == results_of("good.pt2", *lines, "diff {} good.onnx")
    beside = path.with_name("modèle 2.onnx")
    assert "Equivalent" in command("export", path, "-o", beside, "--weights=archive", "--verify").stdout


def test_a_repacked_old_archive_gives_the_same_results():
    with zipfile.ZipFile(OLD) as archive:
        path = elsewhere(by_finder({name: archive.read(name) for name in archive.namelist()}))
    assert results_of(path, *ARCHIVE_READERS) == results_of(OLD, *ARCHIVE_READERS)


def test_a_renamed_model_or_text_gives_the_same_results(entries):
    lines = ["import {} -o out", "inspect {} --json", "print {} --tensors", "diff {} good.pt2"]
    assert results_of(elsewhere(Path("good.onnx").read_bytes()), *lines) == results_of("good.onnx", *lines)
    Path("good.ir").write_text(command("print", "good.pt2", "--tensors").stdout)
    assert command("parse", "good.ir", "-o", "a.pt2").returncode == 0
    assert command("parse", elsewhere(Path("good.ir").read_bytes()), "-o", "é b.PT2").returncode == 0
    assert Path("a.pt2").read_bytes() == Path("é b.PT2").read_bytes()


def blob_of(entries, key):
    return "data/weights/" + json.loads(entries[WEIGHTS])["config"][key]["path_name"]


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_flipped_bit_is_found_wherever_weights_are_copied_or_compared(entries, compression):
    data = bytearray(zipped(entries, compression=compression))
    data[data.index(blob_of(entries, "0.weight").encode()) + 1000] ^= 1
    Path("bad.pt2").write_bytes(data)
    lines = [f"export {{}} -o out --weights={mode}" for mode in ("inline", "file", "archive")]
    lines += ["upgrade {} -o out", "print {} --tensors", "diff {} good.onnx", "diff good.onnx {}"]
    lines += [f"verify {{}} good.onnx {NO_PYTHON}", f"verify good.onnx {{}} {NO_PYTHON}"]
    assert_all_fail(INVALID, "the weight `0.weight` is (damaged|cut short)", lines, "bad.pt2")


@pytest.mark.parametrize("size", [None, 0, 100])
def test_a_missing_or_short_weight_is_named_by_its_key(entries, size):
    blob = entries.pop(blob_of(entries, "0.weight"))
    Path("bad").write_bytes(zipped(entries | ({} if size is None else {blob_of(entries, "0.weight"): blob[:size]})))
    assert_all_fail(INVALID, "`0.weight`", READERS + ARCHIVE_READERS, "bad")


@pytest.mark.parametrize("location", ["absent", "short", "../good.pt2", "link"])
def test_external_data_is_checked_by_every_command(entries, location):
    Path("own").mkdir()
    Path("own/bad").write_bytes(holder(external("fc.weight", 2, location)).SerializeToString())
    Path("own/short").write_bytes(bytes(4))
    Path("own/link").symlink_to("../good.pt2")
    assert_all_fail(INVALID, "`fc.weight` .*(missing|cut short|outside)", [*READERS, ONNX_READERS[0]], "own/bad")


def test_a_truncated_file_is_damaged(entries):
    Path("good.ir").write_text(command("print", "good.pt2", "--tensors").stdout)
    for whole, cause, lines in [
        ("good.pt2", "its zip directory is missing", READERS + ARCHIVE_READERS),
        ("good.onnx", "cut short at byte", READERS + ONNX_READERS),
        ("good.ir", r"cut:\d+:\d+: ", TEXT_READERS),
    ]:
        Path("cut").write_bytes(Path(whole).read_bytes()[:2000])
        assert_all_fail(INVALID, cause, lines, "cut")


def safetensors(length):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).ljust(length)
    return struct.pack("<Q", length) + header.encode() + bytes(4)


def legacy_checkpoint():
    return saved_by(lambda *both: torch.save(*both, _use_new_zipfile_serialization=False), {"w": torch.ones(2)})


def tarred(layout):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=layout) as archive:
        archive.add("good.pt2")
    return data.getvalue()


COMPILED = {"data/aotinductor/model/kernel.wrapper.so": b"\x7fELF"}
NO_MODELS = [
    ("torch.save checkpoint.*torch.export.save", lambda: saved_by(torch.save, {"w": torch.ones(2)})),
    ("torch.save checkpoint.*torch.export.save", legacy_checkpoint),
    (
        "TorchScript.*torch.export.save",
        lambda: saved_by(torch.jit.save, torch.jit.trace(torch.nn.ReLU(), torch.ones(1))),
    ),
    ("AOTInductor.*torch.export.save", lambda: zipped(COMPILED | {"archive_format": b"pt2"})),
    ("AOTInductor.*torch.export.save", lambda: zipped(COMPILED, "")),
    ("safetensors.*torch.export.save", lambda: safetensors(0x108)),  # starts like ONNX
    ("safetensors.*torch.export.save", lambda: safetensors(0x4B50)),  # starts like a zip file
    ("LFS pointer.*git lfs pull", lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n"),
    ("tar file: unpack", lambda: tarred(tarfile.GNU_FORMAT)),
    ("tar file: unpack", lambda: tarred(tarfile.PAX_FORMAT)),
    ("web page.*download", lambda: b"<!DOCTYPE html>\n"),
    ("around an ONNX model: unpack", lambda: zipped({"model.onnx": Path("good.onnx").read_bytes()})),
]


@pytest.mark.parametrize(("advice", "make"), NO_MODELS)
def test_every_command_names_a_file_that_is_no_model(entries, advice, make):
    Path("file").write_bytes(make())
    assert_all_fail(INVALID, advice, READERS + ARCHIVE_READERS + ONNX_READERS + TEXT_READERS, "file")


def test_a_compression_that_cannot_be_read_is_named(entries):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in entries.items():
            archive.writestr(f"model/{name}", content)
            archive.getinfo(f"model/{name}").compress_type = 98  # PPMd
    Path("file").write_bytes(data.getvalue())
    assert_all_fail(INVALID, "zip it again with Deflate", ARCHIVE_READERS, "file")


@pytest.mark.parametrize("line", ["--help", "--version", "ops", "inspect good.pt2", "print good.pt2"])
def test_a_failed_write_to_standard_output_is_named(entries, line):
    with open("/dev/full", "w") as full:
        done = subprocess.run([TOOL, *line.split()], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr.count("cannot write")) == (5, 1)


def test_a_file_for_another_command_names_that_command(entries):
    Path("good.ir").write_text(command("print", "good.pt2").stdout)
    assert_all_fail(INVALID, "is a .pt2 archive.*pt2bridge export", ONNX_READERS, "good.pt2")
    assert_all_fail(INVALID, "is an ONNX model.*pt2bridge import", ARCHIVE_READERS, "good.onnx")
    assert_all_fail(INVALID, "is text.*pt2bridge parse", READERS + ARCHIVE_READERS + ONNX_READERS, "good.ir")
    for model in ("good.pt2", "good.onnx"):
        assert_all_fail(INVALID, "pt2bridge print", TEXT_READERS, model)


def test_verify_runs_a_model_in_a_download_cache(warm_python):
    Path("blobs").mkdir()
    Path("snapshots/main/onnx").mkdir(parents=True)
    text = "g (float[300] x) => (float[300] y) {{ t = Add(x, w)  u = {}(t)  y = Neg(u) }}"
    models = {name: importing.parse(text.format(name)) for name in ("Sin", "Cos")}
    np.arange(300, dtype=np.float32).tofile("blobs/data")
    Path("snapshots/main/onnx/model.onnx_data").symlink_to("../../../blobs/data")
    for name, model in models.items():
        model.graph.initializer.append(external("w", 300, "model.onnx_data"))
        Path("blobs", name).write_bytes(model.SerializeToString())
        Path("snapshots/main/onnx", name).symlink_to(f"../../../blobs/{name}")
    sin, cos = (Path("snapshots/main/onnx", name) for name in models)
    assert "Equivalent" in command("import", sin, "-o", "out.pt2", "--verify").stdout
    assert verify(sin, cos)["first_divergence"]["node"] == "u"


def test_no_output_replaces_an_input(entries, warm_python):
    assert command("export", "good.pt2", "-o", "split", "--weights=file").returncode == 0
    shutil.copy("good.pt2", "archive.data")
    onnx.save(with_functions([[importing.node("Neg", "x", "y")]]), "rules.data")
    Path("link").symlink_to("split.data")
    conversions = ["import split -o split.data", "import split -o link", "import split -o split"]
    conversions += ["export archive.data -o archive --weights=file"]
    conversions += [f"export good.pt2 --rules rules.data -o {name} --weights=file" for name in ("rules", "rules.data")]
    lines = [*conversions, *(f"{line} --verify" for line in conversions), "upgrade good.pt2 -o ./good.pt2"]
    lines += [f"verify split good.onnx --{flag} split.data" for flag in ("json", "junit", "record")]
    assert_all_fail(USAGE, "would replace", lines)
    assert_all_fail(USAGE, "are one file", ["verify split good.onnx --json report --junit ./report"])


def test_a_verified_result_replaces_only_regular_files_and_keeps_their_permissions(entries, warm_python):
    os.mkfifo("out.data")
    assert_all_fail(SYSTEM, "not a regular file", ["export good.pt2 -o out --weights=file --verify"])
    Path("out").touch(0o600)
    assert command("export", "good.pt2", "-o", "out", "--verify").returncode == 0
    assert Path("out").stat().st_mode & 0o777 == 0o600


def test_a_recording_alone_can_have_reports(entries, warm_python):
    assert command("verify", "good.onnx", "--record", "runs.npz", "--junit", "a", "--json", "b").returncode == 0


def test_the_library_can_neither_exit_nor_print():
    listing = subprocess.check_output(["nm", "--undefined-only", TOOL.with_name("libpt2bridge.a")], text=True)
    names = {re.sub("^_+|_chk$", "", name) for name in re.findall(r" U (\w+)", listing)}
    forbidden = (
        "exit Exit quick_exit abort assert_fail raise signal sigaction stdout stderr printf vprintf dprintf puts"
    )
    assert "calloc" in names
    assert not names & {*forbidden.split(), "putchar", "perror", "err", "errx", "warn", "warnx", "error", "syslog"}
